package mad

import (
	"errors"
	"iter"
	"time"
)

// Errors of an exchange. A refusal by the other side is a [Status].
var (
	ErrTimeout   = errors.New("no reply")
	ErrMalformed = errors.New("malformed reply")
	ErrTruncated = errors.New("the reply was cut short on the way, so the table is incomplete")
	ErrNoSM      = errors.New("no subnet manager has configured the local port")
	ErrNoLID     = errors.New("the destination has no LID")
	ErrTooLong   = errors.New("the request does not fit in a MAD")
)

// Request is one question to one node.
type Request struct {
	Class     Class
	Method    Method
	Attribute Attribute
	LID       LID // unused by a directed route; 0 sends an SA request to the SM
	SL        uint8
	// To is the port GUID of the destination, if known. It picks the key from the [Keyring].
	To GUID
	// Tries bounds how often the request is sent. 0 means DefaultTries.
	Tries uint8
	// Urgent puts the request ahead of others. Once a client has seen an urgent
	// SMP, it keeps a quarter of its places for SMPs free for such.
	Urgent bool
	// Slow marks a request that takes a node much longer than a round trip.
	Slow bool
	// anyPlane lets a Get of a NodeRecord match several, if they are all one port's.
	anyPlane bool
	Modifier uint32
	Route    Route
	// Data starts the attribute; the rest is zeros. It must not change until
	// the request is answered.
	Data          []byte
	ComponentMask uint64
	// SAKey makes an SA request a trusted one. OpenSM ignores a request with a wrong key.
	SAKey Key
	// Timeout runs from the first send, and covers every try. 0 means the client's.
	Timeout time.Duration
	// Tag comes back in the Reply, so that one callback can serve many requests.
	Tag int
}

// DirectedGet returns the request for an SMP attribute at the end of a route.
func DirectedGet(route Route, attribute Attribute, modifier uint32) Request {
	return Request{Class: ClassDirectedSMP, Method: MethodGet, Attribute: attribute, Modifier: modifier, Route: route}
}

// SMPGet returns the request for an SMP attribute at a LID.
func SMPGet(lid LID, attribute Attribute, modifier uint32) Request {
	return Request{Class: ClassSMP, Method: MethodGet, Attribute: attribute, Modifier: modifier, LID: lid}
}

// PMAGet returns the request for a performance attribute of one port. For
// AttrClassPortInfo the port is 0.
func PMAGet(lid LID, attribute Attribute, port uint8) Request {
	return Request{Class: ClassPMA, Method: MethodGet, Attribute: attribute, LID: lid, Data: portSelects[port][:]}
}

// SAGet returns the request for the one record that matches the template in
// the fields of mask.
func SAGet(attribute Attribute, mask uint64, template []byte) Request {
	return Request{Class: ClassSA, Method: MethodGet, Attribute: attribute, ComponentMask: mask, Data: template}
}

// SAGetTable is like SAGet, for every record that matches.
func SAGetTable(attribute Attribute, mask uint64, template []byte) Request {
	request := SAGet(attribute, mask, template)
	request.Method = MethodGetTable
	return request
}

func (r *Request) wantsTable() bool { return r.Method.Response() == MethodGetTableResp }

func (r *Request) check() error {
	if len(r.Route) > MaxHops || len(r.Data) > Size-r.Class.DataOffset() || r.Class.IsSMP() && len(r.Data) > SMPDataSize {
		return ErrTooLong
	}
	if r.Class != ClassDirectedSMP && !r.LID.Assigned() && !r.isForManager() {
		return ErrNoLID
	}
	return nil
}

// isForManager reports whether the request leaves it to the client to find the subnet manager.
func (r *Request) isForManager() bool { return r.Class == ClassSA && r.LID == 0 }

// encode writes the request as a whole MAD.
func (r *Request) encode(mad *[Size]byte, tid uint32, key Key) {
	clear(mad[:])
	Header{Class: r.Class, Method: r.Method, TID: uint64(tid), Attribute: r.Attribute, Modifier: r.Modifier}.Put(mad[:])
	copy(mad[r.Class.DataOffset():], r.Data)
	switch r.Class {
	case ClassDirectedSMP:
		SMPHopCount.Set(mad[:], uint64(len(r.Route)))
		SMPSourceLID.Set(mad[:], uint64(PermissiveLID))
		SMPDestLID.Set(mad[:], uint64(PermissiveLID))
		copy(mad[RouteOffset+1:], r.Route)
		fallthrough
	case ClassSMP:
		SMPKey.Set(mad[:], uint64(key))
	case ClassPMA:
		PMAKey.Set(mad[:], uint64(key))
	case ClassVendor:
		VSKey.Set(mad[:], uint64(key))
	case ClassSA:
		SAKey.Set(mad[:], uint64(r.SAKey))
		SAComponentMask.Set(mad[:], r.ComponentMask)
	}
}

// Reply is the outcome of a request.
type Reply struct {
	Request
	// Data is the attribute, in full: SMPDataSize, PMADataSize or SADataSize
	// bytes, or all the records of a table. It is nil after an error. The keys
	// in PortInfo, SMInfo and their records are blanked.
	Data []byte
	// Stride is the distance between a table's records.
	Stride int
	// Sent and Received enclose the moment at which the node read its state.
	Sent, Received time.Time
	// Sends is how often the request was sent. It is set after an error too.
	Sends int
}

// Records yields a table's records, or the one record of an SA Get. It yields
// none if they are shorter than size.
func (r *Reply) Records(size int) iter.Seq[[]byte] {
	stride := r.Stride
	if !r.wantsTable() {
		stride = len(r.Data)
	}
	return func(yield func([]byte) bool) {
		if stride < max(size, 1) {
			return
		}
		for rest := r.Data; len(rest) >= max(size, 1) && yield(rest[:min(stride, len(rest))]); {
			rest = rest[min(stride, len(rest)):]
		}
	}
}

// decode takes the attribute from a response with status 0.
func (r *Reply) decode(packet *Packet) error {
	mad := packet.Data
	switch {
	case r.wantsTable() && packet.Truncated:
		return ErrTruncated
	case r.wantsTable() && len(mad) >= SADataOffset:
		r.Data, r.Stride = mad[SADataOffset:], 8*int(SAStride.Get(mad))
		if r.anyPlane {
			return r.foldPlanes()
		}
	case len(mad) < Size:
		return ErrMalformed
	case r.Class.IsSMP():
		r.Data = mad[DataOffset : DataOffset+SMPDataSize]
	default:
		r.Data = mad[r.Class.DataOffset():Size]
	}
	r.blankKeys()
	return nil
}

// blankKeys removes the keys that a node or the SA reveals, so that no caller
// can store or print one.
func (r *Reply) blankKeys() {
	switch smp, sa := r.Class.IsSMP(), r.Class == ClassSA; {
	case smp && r.Attribute == AttrPortInfo:
		PortMKey.Set(r.Data, 0)
	case smp && r.Attribute == AttrSMInfo:
		SMKey.Set(r.Data, 0)
	case sa && r.Attribute == AttrPortInfoRecord:
		for record := range r.Records(PortInfoRecordSize) {
			PortMKey.Set(record[RecordInfoOffset:], 0)
		}
	case sa && r.Attribute == AttrSMInfoRecord:
		for record := range r.Records(SMInfoRecordSize) {
			SMKey.Set(record[RecordInfoOffset:], 0)
		}
	}
}
