package sim

import (
	"iter"

	"pmdaib/mad"
)

// recordKind describes one of the SA's tables.
type recordKind struct {
	stride int
	// components are the fields to match, by their bit in the component mask.
	components []mad.Field
	ignored    uint64 // components that select nothing
	subsets    uint64 // components that match if the record has all of their bits
	// candidates yields the addressed ports that may have records.
	candidates func(*query) iter.Seq[*Port]
	// write fills record with each of a port's records in turn, and emits it.
	write func(q *query, port *Port, record []byte, emit func([]byte))
}

func (k recordKind) understands(mask uint64) bool {
	for bit, field := range k.components {
		if field.Width > 0 {
			mask &^= 1 << bit
		}
	}
	return mask == 0
}

// PathRecord and PKeyTableRecord, which only other programs ask for.
var (
	pathDestinationPrefix = mad.Field{Offset: 64, Width: 64}
	pathDestinationGUID   = mad.Field{Offset: 128, Width: 64}
	pathSourcePrefix      = mad.Field{Offset: 192, Width: 64}
	pathSourceGUID        = mad.Field{Offset: 256, Width: 64}
	pathReversible        = mad.Field{Offset: 392, Width: 1}
	pathMTU               = mad.Field{Offset: 432, Width: 8}

	pKeyBlockNumber = mad.Field{Offset: 16, Width: 16}
	pKeyPort        = mad.Field{Offset: 32, Width: 8}
)

const (
	pathByDestinationGID = 1 << 2
	pathBySourceGID      = 1 << 3
	pathByDestinationLID = 1 << 4
	pathBySourceLID      = 1 << 5
	pathExactly          = 2 << 6

	pKeyTableOffset = 8
)

func recordKindOf(attribute mad.Attribute) (recordKind, bool) {
	kind := recordKind{candidates: (*query).byLID}
	switch attribute {
	case mad.AttrNodeRecord:
		kind.stride, kind.write, kind.candidates = 112, writeNodeRecord, (*query).byLIDOrGUID
		kind.components = []mad.Field{
			2: mad.InRecord(mad.NodeBaseVersion), mad.InRecord(mad.NodeClassVersion), mad.InRecord(mad.NodeTypeField),
			mad.InRecord(mad.NodePortCount), mad.InRecord(mad.NodeSystemGUID), mad.InRecord(mad.NodeGUID), mad.InRecord(mad.NodePortGUID),
			mad.InRecord(mad.NodePartitionCap), mad.InRecord(mad.NodeDeviceID), mad.InRecord(mad.NodeRevision),
			mad.InRecord(mad.NodeLocalPort), mad.InRecord(mad.NodeVendorID),
			{Offset: 8 * mad.NodeRecordDescriptionOffset, Width: 8 * mad.SMPDataSize},
		}
	case mad.AttrPortInfoRecord:
		const capabilityMask = 7
		kind.stride, kind.write, kind.ignored, kind.subsets = 72, writePortInfoRecords, mad.ByOptions, 1<<capabilityMask
		kind.components = []mad.Field{
			1: mad.RecordPort, 5: mad.InRecord(mad.PortLID), 6: mad.InRecord(mad.PortSMLID),
			capabilityMask: mad.InRecord(mad.PortCapabilityMask),
			15:             mad.InRecord(mad.PortStateField), 16: mad.InRecord(mad.PortPhysicalState),
		}
	case mad.AttrLinkRecord:
		kind.stride, kind.write = mad.LinkRecordSize, writeLinkRecords
		kind.components = []mad.Field{1: mad.RecordPort, mad.LinkToPort, mad.LinkToLID}
	case mad.AttrSwitchInfoRecord:
		kind.stride, kind.write = mad.SwitchInfoRecordSize, writeSwitchInfoRecord
	case mad.AttrSMInfoRecord:
		kind.stride, kind.write = 32, writeSMInfoRecord
		kind.components = []mad.Field{2: mad.InRecord(mad.SMGUID), 5: mad.InRecord(mad.SMPriority), mad.InRecord(mad.SMState)}
	case mad.AttrPKeyTableRecord:
		kind.stride, kind.write = pKeyTableOffset+mad.SMPDataSize, writePKeyTableRecord
		kind.components = []mad.Field{1: pKeyBlockNumber, pKeyPort}
	case mad.AttrPathRecord:
		kind.stride, kind.write, kind.candidates, kind.ignored = mad.PathRecordSize, writePathRecord, (*query).byPathEnds, ^uint64(0)
	default:
		return kind, false
	}
	return kind, true
}

func writeNodeRecord(_ *query, port *Port, record []byte, emit func([]byte)) {
	clear(record)
	info := port.nodeInfo()
	mad.RecordLID.Set(record, uint64(port.lid))
	copy(record[mad.RecordInfoOffset:mad.NodeRecordDescriptionOffset], info[:])
	copy(record[mad.NodeRecordDescriptionOffset:mad.NodeRecordSize], port.Node.name)
	emit(record)
}

// represented returns the ports that share an addressed port's LID.
func (p *Port) represented() []Port {
	if p.Node.IsSwitch() {
		return p.Node.ports
	}
	return p.Node.ports[p.Number : p.Number+1]
}

func writePortInfoRecords(_ *query, owner *Port, record []byte, emit func([]byte)) {
	ports := owner.represented()
	for i := range ports {
		info := ports[i].portInfo()
		info.Set(mad.PortMKey, 0)
		mad.RecordLID.Set(record, uint64(owner.lid))
		mad.RecordPort.Set(record, uint64(ports[i].Number))
		copy(record[mad.RecordInfoOffset:], info[:])
		emit(record)
	}
}

func writeLinkRecords(q *query, owner *Port, record []byte, emit func([]byte)) {
	for port := range portsWhere(owner.represented(), (*Port).linkUp) {
		if q.sees(port.peer) {
			mad.RecordLID.Set(record, uint64(owner.lid))
			mad.RecordPort.Set(record, uint64(port.Number))
			mad.LinkToPort.Set(record, uint64(port.peer.Number))
			mad.LinkToLID.Set(record, uint64(port.peer.addressee().lid))
			emit(record)
		}
	}
}

func writeSwitchInfoRecord(_ *query, port *Port, record []byte, emit func([]byte)) {
	if port.Node.IsSwitch() {
		info := port.Node.switchInfo()
		mad.RecordLID.Set(record, uint64(port.lid))
		copy(record[mad.RecordInfoOffset:], info[:])
		emit(record)
	}
}

func writeSMInfoRecord(_ *query, port *Port, record []byte, emit func([]byte)) {
	if port.runsSM() {
		info := port.smInfo()
		mad.RecordLID.Set(record, uint64(port.lid))
		copy(record[mad.RecordInfoOffset:], info[:])
		emit(record)
	}
}

func writePKeyTableRecord(_ *query, port *Port, record []byte, emit func([]byte)) {
	block := port.pKeyBlock()
	mad.RecordLID.Set(record, uint64(port.lid))
	pKeyPort.Set(record, uint64(port.Number))
	copy(record[pKeyTableOffset:], block[:])
	emit(record)
}

func writePathRecord(q *query, port *Port, record []byte, emit func([]byte)) {
	pathDestinationPrefix.Set(record, subnetPrefix)
	pathDestinationGUID.Set(record, uint64(port.GUID))
	mad.PathDestinationLID.Set(record, uint64(port.lid))
	pathSourcePrefix.Set(record, subnetPrefix)
	pathSourceGUID.Set(record, uint64(q.from.GUID))
	mad.PathSourceLID.Set(record, uint64(q.from.lid))
	pathReversible.Set(record, 1)
	mad.PathPKey.Set(record, managementPKey)
	mad.PathSL.Set(record, uint64(port.pathSL))
	pathMTU.Set(record, pathExactly|mtu4096)
	emit(record)
}
