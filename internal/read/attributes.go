package read

import (
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// attribute is one thing that a visit can ask a node. Its functions run in the
// client's callbacks, so they touch only the visit and its items.
type attribute struct {
	request func(*visit, *item) mad.Request
	take    func(*visit, *item, *mad.Reply)
	// otherwise, if set, follows a query that failed.
	otherwise func(*visit)
	// optional is the attribute's row in the table of optional.go, if it has one.
	optional optionalID
}

// The attributes that every node has.
var (
	narrowCounters = attribute{
		request: func(v *visit, it *item) mad.Request { return mad.PortCounters.Get(v.lid, it.number) },
		take: func(v *visit, it *item, reply *mad.Reply) {
			v.takeNarrow(&it.reading, reply)
			it.selection = selectionIn(reply)
		},
	}
	wideCounters = attribute{
		request: func(v *visit, it *item) mad.Request { return mad.PortCountersExtended.Get(v.lid, it.number) },
		take: func(v *visit, it *item, reply *mad.Reply) {
			var values [mad.NumCounters]uint64
			for counter := range v.sources().wide.All() {
				values[counter] = mad.PortCountersExtended.Fields[counter].Get(reply.Data)
			}
			it.reading.wide, it.reading.wideAt, it.selection = wideValuesOf(&values), v.windowOf(reply), selectionIn(reply)
		},
	}
	portInfo = attribute{
		request: func(v *visit, it *item) mad.Request {
			if v.noSMPs && it != &v.uplinkItem {
				return mad.PortInfoRecordOf(v.lid, it.number)
			}
			return v.aboutPort(mad.AttrPortInfo, it)
		},
		take: takePortInfo,
	}
	nodeDescription = attribute{
		request: func(v *visit, _ *item) mad.Request {
			if v.noSMPs {
				return mad.NodeByLID(v.lid)
			}
			return mad.SMPGet(v.lid, mad.AttrNodeDescription, 0)
		},
		take: func(v *visit, _ *item, reply *mad.Reply) {
			text := reply.Data
			if reply.Class == mad.ClassSA {
				text = text[mad.NodeRecordDescriptionOffset:]
			}
			v.name, v.namedAt = mad.Description(text), v.windowOf(reply).sent
		},
	}
	nodeInfo = attribute{
		request: func(v *visit, _ *item) mad.Request { return mad.SMPGet(v.lid, mad.AttrNodeInfo, 0) },
		take: func(v *visit, _ *item, reply *mad.Reply) {
			v.info, v.escort = new(mad.NodeInfo(reply.Data)), v.windowOf(reply)
		},
	}
)

// aboutPort returns the request for an SMP attribute of a port. The local port
// is asked by directed route, which works before it has a LID.
func (v *visit) aboutPort(attribute mad.Attribute, it *item) mad.Request {
	if it == &v.uplinkItem {
		return mad.DirectedGet("", attribute, uint32(v.uplink.FirstHop))
	}
	return mad.SMPGet(v.lid, attribute, uint32(it.number))
}

func (v *visit) takeNarrow(r *reading, reply *mad.Reply) {
	for counter := range v.sources().narrow.All() {
		r.narrow[counter] = uint32(mad.PortCounters.Fields[counter].Get(reply.Data))
	}
	r.narrowAt = v.windowOf(reply)
}

func selectionIn(reply *mad.Reply) snapshot.Selection {
	return snapshot.Selection{Port: uint8(mad.PortSelect.Get(reply.Data)), Counters: uint16(mad.PortCounters.CounterSelect.Get(reply.Data))}
}

func takePortInfo(v *visit, it *item, reply *mad.Reply) {
	data := reply.Data
	if reply.Class == mad.ClassSA {
		data = data[mad.RecordInfoOffset:]
	}
	it.info.Port, it.infoAt = mad.PortInfo(data), v.windowOf(reply).sent
	if it == &v.uplinkItem {
		v.escort = v.windowOf(reply)
	}
	if it != &v.base {
		v.planOptional(followsPortInfo, it)
	}
}

func (v *visit) planCounters() {
	if !v.planSum() {
		v.planNarrow()
	}
	for i := range v.items {
		if it := &v.items[i]; !it.onlyForErrors {
			v.planWide(it)
		}
	}
}

// planNarrow asks for all that a switch's sum can spare.
func (v *visit) planNarrow() {
	for i := range v.items {
		it := &v.items[i]
		if v.sources().narrow&it.want.Counters() != 0 {
			v.plan(&narrowCounters, it)
		}
		if it.onlyForErrors {
			v.planWide(it)
		}
	}
}

func (v *visit) planWide(it *item) {
	if v.sources().wide&it.want.Counters() != 0 {
		v.plan(&wideCounters, it)
	}
}

// planPortInfo asks for that of each item which wants one of some updates, and lacks it.
func (v *visit) planPortInfo(updates snapshot.Update) {
	needsBase := false
	for i := range v.items {
		it := &v.items[i]
		if it.want&updates != 0 && it.infoAt == 0 && !v.isUplink(it) {
			v.plan(&portInfo, it)
			needsBase = true
		}
	}
	if needsBase && v.base.infoAt == 0 && v.isSwitch() {
		v.plan(&portInfo, &v.base)
	}
}

func (v *visit) isUplink(it *item) bool { return v.local && it.number == v.uplink.Port }

// planUplink asks the local port for its PortInfo, which holds its LID and the SM's.
func (v *visit) planUplink() {
	v.uplinkItem = item{number: v.uplink.Port}
	if !v.noSMPs {
		v.plan(&portInfo, &v.uplinkItem)
	}
}

// linkIn returns the width and speed in an item's PortInfo, once that has its base.
func (it *item) linkIn() mad.Link {
	link := it.info.Port.Link(it.info.Base.Capabilities())
	if it.runsFDR10 && link.Speed == mad.QDR {
		link.Speed = mad.FDR10
	}
	return link
}

// completeInfo gives an item's PortInfo its base, and reports whether it has both.
func (v *visit) completeInfo(it *item) bool {
	switch {
	case it.infoAt == 0:
		return false
	case !v.isSwitch() || it == &v.uplinkItem:
		it.info.Base = it.info.Port
	case v.base.infoAt == 0:
		return false
	default:
		it.info.Base = v.base.info.Port
	}
	return true
}
