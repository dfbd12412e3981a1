package mad

import "slices"

// Subnet administration attributes.
const (
	AttrNodeRecord       Attribute = 0x0011
	AttrPortInfoRecord   Attribute = 0x0012
	AttrSwitchInfoRecord Attribute = 0x0014
	AttrSMInfoRecord     Attribute = 0x0018
	AttrLinkRecord       Attribute = 0x0020
	AttrPKeyTableRecord  Attribute = 0x0033
	AttrPathRecord       Attribute = 0x0035
)

// NodeRecord, PortInfoRecord, SwitchInfoRecord and SMInfoRecord are a LID, a
// few more bytes, and then the SMP attribute at RecordInfoOffset.
const (
	RecordInfoOffset = 4

	NodeRecordSize       = 108
	PortInfoRecordSize   = 68
	SwitchInfoRecordSize = 24
	SMInfoRecordSize     = 25
	LinkRecordSize       = 8

	NodeRecordDescriptionOffset = 44
)

// Fields of the records that describe the topology.
var (
	RecordLID     = Field{0, 16}
	RecordPort    = Field{16, 8} // of PortInfoRecord and LinkRecord
	RecordOptions = Field{24, 8} // of PortInfoRecord

	LinkToPort = Field{24, 8}
	LinkToLID  = Field{32, 16}
)

// Bits of the component mask.
const (
	ByLID     = 1 << 0
	ByPort    = 1 << 1 // of PortInfoRecord and LinkRecord
	ByOptions = 1 << 2 // of PortInfoRecord

	ByNodeGUID = 1 << 7 // of NodeRecord
	ByPortGUID = 1 << 8 // of NodeRecord
)

// ExtendedSpeedsOption in RecordOptions stops the SA from disguising faster links as QDR.
const ExtendedSpeedsOption = 0x80

// NodeRecord is the SA's view of one port that has a LID. Convert a record
// with NodeRecord(data).
type NodeRecord [NodeRecordSize]byte

// LID returns the port's base LID.
func (r *NodeRecord) LID() LID { return LID(RecordLID.Get(r[:])) }

// Info returns the NodeInfo as seen through that port.
func (r *NodeRecord) Info() *NodeInfo {
	var info NodeInfo
	copy(info[:], r[RecordInfoOffset:NodeRecordDescriptionOffset])
	return &info
}

// Description returns the node description.
func (r *NodeRecord) Description() string { return Description(r[NodeRecordDescriptionOffset:]) }

// NodeByLID returns the request for the NodeRecord of a LID.
func NodeByLID(lid LID) Request {
	template := make([]byte, 2)
	RecordLID.Set(template, uint64(lid))
	return nodeBy(ByLID, template)
}

// NodeByPortGUID returns the request for the NodeRecord of a port.
func NodeByPortGUID(guid GUID) Request {
	template := make([]byte, NodeRecordDescriptionOffset)
	NodePortGUID.Set(template[RecordInfoOffset:], uint64(guid))
	return nodeBy(ByPortGUID, template)
}

// nodeBy allows for an SA that lists an adapter once for each of its planes. Such
// an SA refuses a Get, so the client then asks for the table of the same records.
func nodeBy(mask uint64, template []byte) Request {
	request := SAGet(AttrNodeRecord, mask, template)
	request.anyPlane = true
	return request
}

// foldPlanes turns a table of NodeRecords into the reply to a Get. It refuses
// those of different ports, since a LID that two nodes claim identifies neither.
func (r *Reply) foldPlanes() error {
	records := slices.Collect(r.Records(NodeRecordSize))
	r.Method, r.Data, r.Stride = MethodGet, nil, 0
	if len(records) == 0 {
		return StatusNoRecords
	}
	first := (*NodeRecord)(records[0])
	for _, record := range records[1:] {
		if other := (*NodeRecord)(record); other.LID() != first.LID() || other.Info().PortGUID() != first.Info().PortGUID() {
			return StatusTooManyRecords
		}
	}
	r.Data = make([]byte, SADataSize)
	copy(r.Data, first[:])
	return nil
}

// LinkFrom returns the request for the LinkRecord of the cable in a port.
func LinkFrom(lid LID, port uint8) Request {
	return SAGet(AttrLinkRecord, ByLID|ByPort, portTemplate(lid, port))
}

// PortInfoRecordOf returns the request for the SM's copy of a PortInfo.
func PortInfoRecordOf(lid LID, port uint8) Request {
	template := portTemplate(lid, port)
	RecordOptions.Set(template, ExtendedSpeedsOption)
	return SAGet(AttrPortInfoRecord, ByLID|ByPort|ByOptions, template)
}

func portTemplate(lid LID, port uint8) []byte {
	template := make([]byte, RecordInfoOffset)
	RecordLID.Set(template, uint64(lid))
	RecordPort.Set(template, uint64(port))
	return template
}

// InRecord moves a field of an SMP attribute to its place in the SA's record.
func InRecord(field Field) Field { return Field{field.Offset + 8*RecordInfoOffset, field.Width} }
