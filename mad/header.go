package mad

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// Sizes and offsets in bytes.
const (
	Size             = 256 // of every MAD but a reassembled SA table
	HeaderSize       = 24  // of the header that all classes share
	DataOffset       = 64  // of the attribute in an SMP or a PMA MAD
	SMPDataSize      = 64
	PMADataSize      = 192
	SADataOffset     = 56
	SADataSize       = 200
	VendorDataOffset = 32
	RouteOffset      = 128 // of a directed route, whose entry 0 is unused
)

// Class is a management class.
type Class uint8

// The classes that this package speaks.
const (
	ClassSMP         Class = 0x01
	ClassDirectedSMP Class = 0x81
	ClassSA          Class = 0x03
	ClassPMA         Class = 0x04
	ClassVendor      Class = 0x0A // as NVIDIA uses it; other makers have other uses for the number
)

// IsSMP reports whether the class travels on QP0 and VL15.
func (c Class) IsSMP() bool { return c == ClassSMP || c == ClassDirectedSMP }

// Version returns the class version to send and to register for.
func (c Class) Version() uint8 {
	if c == ClassSA || c == ClassCongestion {
		return 2
	}
	return 1
}

// DataOffset returns where the attribute starts in a MAD of this class.
func (c Class) DataOffset() int {
	switch c {
	case ClassSA:
		return SADataOffset
	case ClassVendor:
		return VendorDataOffset
	}
	return DataOffset
}

// Method is the operation that a MAD asks for or answers.
type Method uint8

// Methods.
const (
	MethodGet           Method = 0x01
	MethodSet           Method = 0x02
	MethodGetTable      Method = 0x12
	MethodGetTraceTable Method = 0x13
	MethodGetResp       Method = 0x81
	MethodGetTableResp  Method = 0x92
)

// IsResponse reports whether the response bit is set.
func (m Method) IsResponse() bool { return m&0x80 != 0 }

// Response returns the method that answers m.
func (m Method) Response() Method {
	if m == MethodGetTable || m == MethodGetTraceTable {
		return MethodGetTableResp
	}
	return MethodGetResp
}

// Attribute identifies what a MAD carries, within its class.
type Attribute uint16

// AttrClassPortInfo exists in every class but the SMPs.
const AttrClassPortInfo Attribute = 0x0001

// Status is a reply's status. Any but 0 is an error.
type Status uint16

// Statuses. Those from 0x0100 up are the SA's.
const (
	StatusBusy                 Status = 0x0001
	StatusRedirect             Status = 0x0002
	StatusBadVersion           Status = 0x0004
	StatusUnsupportedMethod    Status = 0x0008
	StatusUnsupportedAttribute Status = 0x000C
	StatusBadValue             Status = 0x001C
	StatusNoResources          Status = 0x0100
	StatusInvalidRequest       Status = 0x0200
	StatusNoRecords            Status = 0x0300
	StatusTooManyRecords       Status = 0x0400
	StatusBadGID               Status = 0x0500
	StatusTooFewComponents     Status = 0x0600

	// StatusReturning is the direction bit of a directed-route reply, and no error.
	StatusReturning Status = 0x8000
)

// Unsupported reports whether the node says that it will never answer such a request.
func (s Status) Unsupported() bool {
	return s == StatusBadVersion || s == StatusUnsupportedMethod || s == StatusUnsupportedAttribute
}

// IsRefusal reports whether an error is a node's own answer, and one that waiting will not change.
func IsRefusal(err error) bool {
	status, answered := errors.AsType[Status](err)
	return answered && status != StatusBusy
}

func (s Status) Error() string {
	meaning, known := map[Status]string{
		StatusBusy:                 "busy",
		StatusRedirect:             "redirected without end",
		StatusBadVersion:           "unsupported version",
		StatusUnsupportedMethod:    "unsupported method",
		StatusUnsupportedAttribute: "unsupported attribute",
		StatusBadValue:             "invalid value",
		StatusNoResources:          "out of resources",
		StatusInvalidRequest:       "invalid request",
		StatusNoRecords:            "no such record",
		StatusTooManyRecords:       "more than one record",
		StatusBadGID:               "invalid GID",
		StatusTooFewComponents:     "too few components",
	}[s]
	if !known {
		meaning = "refused"
	}
	return fmt.Sprintf("%s (MAD status 0x%04x)", meaning, uint16(s))
}

// Header is the start of every MAD. The versions follow from Class.
type Header struct {
	Class     Class
	Method    Method
	Status    Status // with StatusReturning, where the wire has it
	TID       uint64
	Attribute Attribute
	Modifier  uint32
}

// ParseHeader reads the header of a MAD, and reports false if it is cut short.
func ParseHeader(mad []byte) (Header, bool) {
	if len(mad) < HeaderSize {
		return Header{}, false
	}
	return Header{
		Class:     Class(mad[1]),
		Method:    Method(mad[3]),
		Status:    Status(binary.BigEndian.Uint16(mad[4:])),
		TID:       binary.BigEndian.Uint64(mad[8:]),
		Attribute: Attribute(binary.BigEndian.Uint16(mad[16:])),
		Modifier:  binary.BigEndian.Uint32(mad[20:]),
	}, true
}

// Put writes the header, leaving a directed route's hop pointer and count alone.
func (h Header) Put(mad []byte) {
	mad[0], mad[1], mad[2], mad[3] = 1, byte(h.Class), h.Class.Version(), byte(h.Method)
	binary.BigEndian.PutUint16(mad[4:], uint16(h.Status))
	binary.BigEndian.PutUint64(mad[8:], h.TID)
	binary.BigEndian.PutUint16(mad[16:], uint16(h.Attribute))
	binary.BigEndian.PutUint32(mad[20:], h.Modifier)
}

// Fields of the class headers, counted from the start of the MAD.
var (
	SMPHopCount  = Field{56, 8}
	SMPKey       = Field{192, 64}
	SMPSourceLID = Field{256, 16} // of a directed route
	SMPDestLID   = Field{272, 16} // of a directed route

	VSKey = Field{192, 64}

	SAKey           = Field{288, 64}
	SAStride        = Field{352, 16} // distance between records, in units of 8 bytes
	SAComponentMask = Field{384, 64}
)
