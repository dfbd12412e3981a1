package host

import (
	"encoding/binary"

	"pmdaib/mad"
)

// An Adapter is a device that has no sysfs, such as a simulator's node. It is
// described by InfiniBand's attributes instead.
type Adapter struct {
	Name, Description         string
	Model, Firmware, Revision string
	Node                      mad.NodeInfo // as seen from the port to use
	// PortInfo returns that port's attribute as it is now. It may be called
	// from several goroutines at once.
	PortInfo func() (mad.PortInfo, error)
	// PKeys likewise returns the first block of its P_Key table.
	PKeys func() ([mad.SMPDataSize]byte, error)
}

// Describe returns the adapter as a device with one port, whose values the
// host's Read loads like any other.
func (h *Host) Describe(a *Adapter) *Device {
	q := &queue{reader: h.reader}
	d := &Device{
		Name:        a.Name,
		NodeType:    constant(NodeType(a.Node.Type())),
		Model:       constant(a.Model),
		Firmware:    constant(a.Firmware),
		Revision:    constant(a.Revision),
		NodeGUID:    constant(a.Node.GUID()),
		SystemGUID:  constant(a.Node.SystemGUID()),
		Description: constant(a.Description),
		VendorID:    constant(uint32(a.Node.Get(mad.NodeVendorID))),
		host:        h,
		queue:       q,
	}
	d.Ports = []*Port{{
		Device: d, Number: a.Node.LocalPort(), Kind: InfiniBand, GUID: a.Node.PortGUID(), LinkLayer: "InfiniBand",
		Status: a.status(q), adapter: a, driver: otherDriver,
	}}
	h.renew(d)
	return d
}

// status returns values that share one reading of PortInfo.
func (a *Adapter) status(q *queue) Status {
	info := &source{queue: q, backoff: backoff{limit: firstBackoff}, load: func(buf []byte) (int, error) {
		info, err := a.PortInfo()
		return copy(buf, info[:]), err
	}}
	guid := a.Node.PortGUID()
	return Status{
		State:         infoField(info, (*mad.PortInfo).State),
		PhysicalState: infoField(info, (*mad.PortInfo).PhysicalState),
		Link:          infoField(info, func(p *mad.PortInfo) mad.Link { return p.Link(p.Capabilities()) }),
		GID:           infoField(info, func(p *mad.PortInfo) GID { return GID{p.Get(mad.PortGIDPrefix), guid} }),
		LID:           infoField(info, (*mad.PortInfo).LID),
		SMLID:         infoField(info, (*mad.PortInfo).SMLID),
		LMC:           infoField(info, (*mad.PortInfo).LMC),
		SMSL:          infoField(info, func(p *mad.PortInfo) uint8 { return uint8(p.Get(mad.PortSMSL)) }),
		Capabilities:  infoField(info, (*mad.PortInfo).Capabilities),
	}
}

// pkeys returns values that share one reading of the table.
func (a *Adapter) pkeys(q *queue) []*Value[uint16] {
	block := &source{queue: q, backoff: backoff{limit: firstBackoff}, load: func(buf []byte) (int, error) {
		block, err := a.PKeys()
		return copy(buf, block[:]), err
	}}
	entries := make([]*Value[uint16], mad.SMPDataSize/2)
	for i := range entries {
		entries[i] = &Value[uint16]{block, func(text []byte) (uint16, bool) { return binary.BigEndian.Uint16(text[2*i:]), true }}
	}
	return entries
}

// constant returns a Value that needs no reading, or nil for a zero one.
func constant[T comparable](value T) *Value[T] {
	var zero T
	if value == zero {
		return nil
	}
	// It is marked as already wanted, so Want never adds it to a queue.
	return &Value[T]{&source{wanted: true, valid: true}, func([]byte) (T, bool) { return value, true }}
}

func infoField[T any](info *source, get func(*mad.PortInfo) T) *Value[T] {
	return &Value[T]{info, func(text []byte) (T, bool) { return get((*mad.PortInfo)(text)), true }}
}
