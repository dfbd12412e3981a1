package read

import (
	"cmp"

	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// physicalErrors are those whose rise may come with a change of the link's state or rate.
const physicalErrors = mad.CounterSet(1<<mad.SymbolErrors | 1<<mad.LinkErrorRecovery | 1<<mad.LinkDowned)

// commit adds what the visit has read to the node and its ports.
func (v *visit) commit() error {
	n := v.node
	// A clear must add its own readings first, or its fall would pass for another tool's.
	for n.clearing != nil {
		clearing := n.clearing
		v.unlocked(func() { <-clearing })
	}
	if !v.commitIdentity() {
		return nil
	}
	if v.namedAt > n.namedAt {
		n.name, n.namedAt = v.name, v.namedAt
	}
	for i := range v.items {
		v.commitItem(&v.items[i])
	}
	v.commitSum()
	n.schedule()
	return nil
}

// commitIdentity reports false if the node has been lost or found
// elsewhere since the visit judged its readings.
func (v *visit) commitIdentity() bool {
	n := v.node
	if v.poller.uplink != v.uplink {
		return false
	}
	if v.confirmedAt > n.confirmedAt {
		n.locate(v.lid)
		n.confirm(v.confirmedAt)
	}
	if n.lid != v.lid || n.state == unlocated || n.state == silent {
		return false
	}
	n.kind, n.support = v.kind, v.support
	if v.newCapabilities {
		n.capabilities = v.capabilities
	}
	// A node may answer SMPs at once, and yet be slow to give its counters.
	if shortest := cmp.Or(v.shortestQuery, v.shortestSMP); shortest != 0 {
		n.roundTrips = [2]instant{shortest, n.roundTrips[0]}
	}
	if v.answered && !v.newCapabilities {
		n.retry.Reset()
	}
	return true
}

func (v *visit) commitItem(it *item) {
	p, port := v.poller, it.port
	if it.reading.narrowAt.taken() || it.reading.wideAt.taken() {
		if it.narrowAsBefore {
			it.reading.narrow = port.totals.last.narrow
		} else if port.watch != nil {
			port.watch.selection = it.selection
		}
		p.addReading(port, &it.reading, v.sources(), v.confirmedAt != 0, 0)
		if v.local {
			p.counted()
		}
	}
	if v.completeInfo(it) {
		p.addInfo(port, it)
	}
	if it.optional != nil {
		port.addOptional(it.optional, p.clearsAtHiwat(port))
	}
}

// commitUplink keeps the local port's state whatever becomes of the
// visit, since it was read without a LID.
func (v *visit) commitUplink() {
	it := &v.uplinkItem
	if !v.completeInfo(it) {
		return
	}
	v.node.portCapabilities = it.info.Base.Capabilities()
	mayBeFDR10 := v.nodeType == 0 && it.linkIn().Speed == mad.QDR
	for _, port := range v.node.ports {
		switch {
		case port.Number != it.number || mayBeFDR10:
		case !v.uplink.Planarized:
			v.addInfo(port, it)
		case port.watch != nil:
			port.watch.plane = new(it.info)
		}
	}
}

// addReading adds a reading to a port's totals. A fall of a counter
// outside ours is somebody else's clear.
func (p *poller) addReading(port *port, r *reading, from sources, confirmed bool, ours mad.CounterSet) {
	t := &port.totals
	defer p.saveIfMoved(port, t.mark(nil))
	port.meetSources(from)
	lastNarrow, lastNarrowAt, hadRead := t.last.narrow, t.last.narrowAt, t.last.narrowAt.taken() && t.hasDowned
	downed, physical, packets := t.total(mad.LinkDowned), port.physicalErrors(), t.total(mad.RcvPkts)
	// A node may have read its counters at any time between the query and the reply.
	_, _, before := t.sources.trafficIn(&t.last)
	if _, _, now := from.trafficIn(r); now.taken() && (now.length()-before.length()).Abs() > p.interval/50 && before.taken() {
		port.lost |= snapshot.Timed
	}
	if sending, receiving, ok := port.ratesTo(r); ok {
		port.sending, port.receiving = sending, receiving
	}

	wasFull, waits := t.saturated(), t.hardware(mad.XmitWait)
	cleared := t.add(r, from, port.foreignCounters(r)) &^ ours
	port.noteWaitClear(cleared, waits)
	if cleared != 0 && (before.taken() || lastNarrowAt.taken()) { // One that came before a restart is no news of this sweep.
		t.noteForeignClear(cleared)
		if port.is(watched | discovered) {
			p.work.ClearsSeen++
		}
	}
	port.lost |= t.saturated()
	if sent, received, at := from.trafficIn(r); at.taken() && confirmed {
		// XmitWait is among the narrow counters, and may still be another node's until they have been read too.
		port.confirmedData, port.mayBeForeign = sent+received, port.mayBeForeign && !r.narrowAt.taken()
	}
	if !r.narrowAt.taken() || t.last.narrowAt != r.narrowAt {
		return
	}

	elapsed := r.narrowAt.middle() - lastNarrowAt.middle()
	if port.watch != nil && lastNarrowAt.taken() && (wasFull | t.saturated()).Has(mad.XmitWait) {
		port.watch.overrun += elapsed
	}
	p.forecast(port, &lastNarrow, elapsed, hadRead)
	flaps := port.Flaps
	switch {
	case port.saved != nil:
		p.recalled(port, port.compareWithSaved())
	case hadRead:
		port.countDowned(t.total(mad.LinkDowned) - downed)
		received := t.total(mad.RcvPkts) != packets
		if p.collector != nil && port.is(discovered) && (port.physicalErrors() != physical || received && port.Down()) {
			p.collector.checkLink(port, t.total(mad.LinkDowned) != downed)
		}
	}
	if port.Flaps != flaps {
		p.changed()
	}
}

// noteWaitClear lets pass a clear of the narrow form alone, while the wide one counts on.
func (p *port) noteWaitClear(cleared mad.CounterSet, waitsBefore uint64) {
	if p.watch != nil && cleared.Has(mad.XmitWait) && p.totals.hardware(mad.XmitWait) < waitsBefore {
		p.watch.waitClears++
	}
}

func (p *port) physicalErrors() (sum uint64) {
	for counter := range physicalErrors.All() {
		sum += p.totals.total(counter)
	}
	return sum
}

// recalled follows the first reading of a port whose link was saved before a restart.
func (p *poller) recalled(port *port, unchanged bool) {
	switch {
	case p.collector == nil || !port.is(discovered) || port.StateKnown:
	case unchanged && port.State == mad.StateActive:
		port.StateKnown, port.Physical = true, mad.PhysicalLinkUp
	default:
		p.collector.checkLink(port, false)
	}
}

// addInfo takes a port's PortInfo, unless a later one has overtaken it.
func (p *poller) addInfo(port *port, it *item) {
	if w := port.watch; w != nil {
		if it.infoAt < w.infoAt {
			return
		}
		w.info, w.infoAt = it.info, it.infoAt
	}
	if it.infoAt < port.linkChangedAt {
		return
	}
	if port.Number == 0 || !port.node.isSwitch() {
		port.node.portCapabilities = it.info.Base.Capabilities()
	}
	before := port.Port
	port.checkLink, port.MTU = false, it.info.Port.ActiveMTU()
	wasInDoubt := port.linkInDoubt
	link := it.linkIn()
	if link.Speed == mad.QDR && !it.vendorRead && port.is(discovered) && port.Link.Speed == mad.FDR10 {
		link.Speed = mad.FDR10 // This end cannot tell the two apart, but discovery has asked the other.
	}
	news := port.setLink(it.info.Port.State(), it.info.Port.PhysicalState(), link)
	if news {
		port.linkChangedAt = it.infoAt
	}
	if news && p.collector != nil && port.is(discovered) {
		p.collector.linkChanged(port)
	}
	if wasInDoubt || port.Port != before {
		p.changed()
	}
}
