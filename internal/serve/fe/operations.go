package fe

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"pmdaib/mad"
)

// Operation describes one query, for the client and the server alike.
type Operation[Request, Record any] struct {
	method    mad.Method
	attribute mad.Attribute
	size      int // of a Record without its extension
}

// Empty is the request of an operation that takes none.
type Empty struct{}

// The operations of a performance administrator.
var (
	ClassPortInfo     = Operation[Empty, ClassInfo]{mad.MethodGet, mad.AttrClassPortInfo, 80}
	GroupList         = Operation[Empty, Name]{mad.MethodGetTable, 0xA0, 64}
	GroupInfo         = Operation[GroupRequest, GroupStatistics]{mad.MethodGetTable, 0xA1, 684}
	GroupConfig       = Operation[GroupRequest, Member]{mad.MethodGetTable, 0xA2, 96}
	PortCounters      = Operation[CountersRequest, Counters]{mad.MethodGet, 0xA3, 248}
	ClearPortCounters = Operation[Clear, Clear]{mad.MethodSet, 0xA4, 20}
	ClearAllCounters  = Operation[uint32, uint32]{mad.MethodSet, 0xA5, 4}
	PMConfig          = Operation[Empty, Settings]{mad.MethodGet, 0xA6, 104}
	FreezeImage       = Operation[ImageID, ImageID]{mad.MethodSet, 0xA7, 16}
	ReleaseImage      = Operation[ImageID, ImageID]{mad.MethodSet, 0xA8, 16}
	RenewImage        = Operation[ImageID, ImageID]{mad.MethodSet, 0xA9, 16}
	FocusPorts        = Operation[FocusRequest, FocusRow]{mad.MethodGetTable, 0xAA, 192}
	ImageInfo         = Operation[ImageID, ImageSummary]{mad.MethodGetTable, 0xAB, 232}
	MoveFreeze        = Operation[Move, Move]{mad.MethodSet, 0xAC, 32}
	VFList            = Operation[Empty, VFName]{mad.MethodGetTable, 0xAD, 64}
	VFInfo            = Operation[VFRequest, VFStatistics]{mad.MethodGetTable, 0xAE, 346}
	VFConfig          = Operation[VFRequest, Member]{mad.MethodGetTable, 0xAF, 96}
	VFPortCounters    = Operation[VFCountersRequest, VFCounters]{mad.MethodGet, 0xB0, 224}
	ClearVFCounters   = Operation[VFClear, VFClear]{mad.MethodSet, 0xB1, 96}
	VFFocusPorts      = Operation[VFFocusRequest, FocusRow]{mad.MethodGetTable, 0xB2, 192}

	// fabricList names a collector's fabrics, in the order that the modifier counts them.
	fabricList = Operation[Empty, Name]{mad.MethodGetTable, FirstVendorAttribute - 1, 64}
)

// FirstVendorAttribute is the lowest attribute for [Server.Handle].
const FirstVendorAttribute mad.Attribute = 0xFF01

// Table asks for all of an operation's records.
func (op Operation[Request, Record]) Table(ctx context.Context, c *Client, request Request) ([]Record, error) {
	payload, err := binary.Append(nil, binary.BigEndian, &request)
	if err != nil {
		return nil, err
	}
	// Omni-Path's clients send a whole record where only its start is the request.
	reply, err := c.exchange(ctx, paRequest(op.method, op.attribute, padded(payload, op.size)))
	if err != nil {
		return nil, err
	}
	return op.decode(reply)
}

// One asks for an operation's only record.
func (op Operation[Request, Record]) One(ctx context.Context, c *Client, request Request) (*Record, error) {
	records, err := op.Table(ctx, c, request)
	if err != nil {
		return nil, err
	}
	if len(records) != 1 {
		return nil, fmt.Errorf("%w: %d records in place of one", mad.ErrMalformed, len(records))
	}
	return &records[0], nil
}

func (op Operation[Request, Record]) decode(reply *frame) ([]Record, error) {
	if len(reply.payload) == 0 {
		return nil, nil
	}
	stride := 8 * int(reply.Stride)
	if reply.Method != mad.MethodGetTableResp {
		stride = len(reply.payload)
	}
	if stride < op.size {
		return nil, fmt.Errorf("%w: records of %d bytes in place of %d", mad.ErrMalformed, stride, op.size)
	}
	var records []Record
	scratch := make([]byte, binary.Size(new(Record)))
	for data := range slices.Chunk(reply.payload, stride) {
		if len(data) < op.size {
			return nil, fmt.Errorf("%w: the last record is cut short", mad.ErrMalformed)
		}
		if !reply.signed() {
			data = data[:op.size]
		}
		clear(scratch[copy(scratch, data):])
		var record Record
		if _, err := binary.Decode(scratch, binary.BigEndian, &record); err != nil {
			return nil, err
		}
		records = append(records, record)
	}
	return records, nil
}

func (op Operation[Request, Record]) encode(records []Record, reply *frame) (err error) {
	stride := binary.Size(new(Record))
	if op.method == mad.MethodGetTable {
		reply.Stride = uint16((stride + 7) / 8)
		stride = 8 * int(reply.Stride)
	}
	reply.payload = make([]byte, stride*len(records))
	for n := 0; n < len(records) && err == nil; n++ {
		_, err = binary.Encode(reply.payload[n*stride:], binary.BigEndian, &records[n])
	}
	return err
}

func padded(data []byte, size int) []byte {
	return append(data, make([]byte, max(0, size-len(data)))...)
}
