package read

import (
	"math"

	"pmdaib/internal/snapshot"
	"pmdaib/internal/store"
	"pmdaib/mad"
)

// A query goes to a LID, and the SM may give that LID to another node at any
// time. Asking every node for its GUID after every reading would settle whose
// counters they are, at the price of an SMP a node. So a reading is ranked by
// the harm that it would do if it were another node's.
type risk uint8

const (
	// idle is a reading that has hardly moved since the GUID was confirmed. It is believed.
	idle risk = iota
	// ordinary is traffic that the link could have carried. The far end of the
	// cable can vouch for it, and so can an SMP that travels with the queries and ends last,
	// or one that confirmed the same fetch's first reading.
	ordinary
	// surprising is a first reading, a fall, a new error or an impossible jump.
	// The GUID is asked for afterwards; see also second_reading.go.
	surprising
)

const (
	// idleData is the most traffic, in data units, that passes for idle: 1 MiB.
	// It is some thousands of management packets, and bounds what another node
	// can add to a total unnoticed.
	idleData = 1 << 20 / mad.DataUnit
	// cableTolerance is how far the two ends of a cable may disagree on its
	// traffic, since they are read at different moments.
	cableTolerance = 0.01
)

// fastestLink bounds the traffic of a link whose rate is unknown.
var fastestLink = mad.Link{Width: mad.Width12x, Speed: mad.XDR}

func (v *visit) confirmIfInDoubt() error {
	risk := v.risk()
	if !v.inDoubt(risk) {
		return nil
	}
	confirm := v.confirm
	if risk != surprising && v.isRationed() {
		confirm = v.confirmOnRation
	}
	if err := confirm(); err != nil {
		return err
	}
	return v.checkSurprises()
}

// inDoubt reports whether the node must be asked for its GUID before the visit's readings are believed.
func (v *visit) inDoubt(risk risk) bool {
	switch n := v.node; {
	case risk == surprising || n.lid != v.lid:
		return true
	case v.confirmedAt > v.doubtedAt:
		return v.outlastsEscort()
	case !n.confirmed() || v.newCapabilities || v.readsIdentity():
		return true
	default:
		return risk == ordinary && !v.repeatsConfirmedReading() && !v.farEndsAgree()
	}
}

// outlastsEscort reports whether a query went out or came back after the SMP that
// travelled with it, as one that is sent again does. The LID may have changed hands between the two.
func (v *visit) outlastsEscort() bool {
	return v.escort.taken() && (v.lastByLID.sent > v.escort.sent || v.lastByLID.received > v.escort.received)
}

// repeatsConfirmedReading reports whether the node has already given its GUID in
// a fetch that now reads it again. That fetch has met stragglers, whose SMPs may
// hold every place until they time out, so asking again could cost all its values.
func (v *visit) repeatsConfirmedReading() bool {
	return v.round != nil && v.round.repeats != 0 && v.node.confirmedAt >= v.round.repeats
}

// readsIdentity reports whether the visit has read anything that no counter could vouch for.
func (v *visit) readsIdentity() bool {
	return v.wanted&(snapshot.PortInfo|snapshot.Name|snapshot.Levels) != 0
}

func (v *visit) risk() risk {
	if v.refused || v.smpFailure != nil {
		return surprising
	}
	worst := idle
	for i := range v.items {
		it := &v.items[i]
		worst = max(worst, it.countersRisk(v.sources(), surprising), it.port.optional.risk(it.optional))
	}
	return worst
}

func (it *item) countersRisk(from sources, first risk) risk {
	port, now, last := it.port, &it.reading, &it.port.totals.last
	if now.narrowAt.taken() && !last.narrowAt.taken() || now.wideAt.taken() && !last.wideAt.taken() {
		return first
	}
	// Packets are longer than one data unit, so one bound serves both.
	unitsPerNanosecond := port.mostDataPerNanosecond()
	worst := idle
	step := func(counter mad.Counter, before, after uint64, elapsed instant) {
		switch {
		case after == before:
		case after < before, mad.ErrorCounters.Has(counter):
			worst = surprising
		case counter != mad.XmitWait && float64(after-before) > unitsPerNanosecond*float64(elapsed):
			worst = surprising
		case after-before > idleData:
			worst = max(worst, ordinary)
		}
	}
	if now.narrowAt.supersedes(last.narrowAt, false) && !it.narrowAsBefore && now.narrow != last.narrow {
		for counter := range from.narrow.All() {
			step(counter, uint64(last.narrow[counter]), uint64(now.narrow[counter]), now.narrowAt.received-last.narrowAt.sent)
		}
	}
	if now.wideAt.supersedes(last.wideAt, false) {
		for counter := range from.wide.All() {
			if value := now.wide.of(counter); value < insane {
				step(counter, last.wide.of(counter), value, now.wideAt.received-last.wideAt.sent)
			}
		}
	}
	if sent, received, at := from.trafficIn(now); at.taken() && sent+received-port.confirmedData > idleData {
		worst = max(worst, ordinary)
	}
	return worst
}

// ratesTo returns the data units a second that a reading implies, or false if
// it cannot be set against the last.
func (p *port) ratesTo(r *reading) (sending, receiving float32, ok bool) {
	from := p.totals.sources
	sentBefore, receivedBefore, before := from.trafficIn(&p.totals.last)
	sent, received, now := from.trafficIn(r)
	if !before.taken() || now.middle() <= before.middle() || sent < sentBefore || received < receivedBefore {
		return 0, 0, false
	}
	seconds := float32((now.middle() - before.middle()).Seconds())
	return float32(sent-sentBefore) / seconds, float32(received-receivedBefore) / seconds, true
}

// farEndsAgree reports whether each port of an adapter has sent what its switch port
// received in the same round, and the other way round. The switch has had its own GUID confirmed for that.
func (v *visit) farEndsAgree() bool {
	if v.isSwitch() || v.round == nil {
		return false
	}
	for i := range v.items {
		it := &v.items[i]
		far := it.port.far
		if far == nil || far.node == nil || !far.node.isSwitch() || !far.totals.readSince(v.instantOf(v.round.flow.began)).Has(mad.XmitData) {
			return false
		}
		sending, receiving, ok := it.port.ratesTo(&it.reading)
		if !ok || !agree(sending, far.receiving) || !agree(receiving, far.sending) {
			return false
		}
	}
	return true
}

func agree(one, other float32) bool {
	const managementTraffic = 1000 // data units a second
	return math.Abs(float64(one-other)) <= cableTolerance*float64(max(one, other))+managementTraffic
}

// falls holds the counters that are lower after a change of LID than before it.
type falls struct {
	all mad.CounterSet
	// far holds those that have fallen by more than another idle node could have added unnoticed.
	far mad.CounterSet
}

// note takes two values of a counter in the hardware's units.
func (f *falls) note(counter mad.Counter, before, now uint64) {
	if now < before {
		f.all |= 1 << counter
	}
	if now < before && before-now > idleData {
		f.far |= 1 << counter
	}
}

// foreign returns the counters whose fall is no clear, but shows that the reading before was another node's.
// The data decides for all, if it has fallen. If not, the port's own may have overtaken the other node's, or
// the rest may have been cleared apart, as by perfquery -R. Taken for another node's, those might never have a value again.
func (f *falls) foreign() mad.CounterSet {
	switch {
	case f.far&mad.DataCounters != 0:
		return 0
	case f.all&mad.DataCounters != 0:
		return snapshot.Timed
	default:
		return snapshot.Timed &^ f.far
	}
}

// foreignCounters is [falls.foreign] for the first reading after a change of LID. It knows
// more than a saved record does: what was last confirmed, and how much can have come since.
func (p *port) foreignCounters(r *reading) mad.CounterSet {
	t := &p.totals
	if t.sources == (sources{}) && t.carries != nil { // The reading before is in a saved record.
		return t.carries.suspectsAt(p.LID)
	}
	sentBefore, receivedBefore, before := t.sources.trafficIn(&t.last)
	sent, received, at := t.sources.trafficIn(r)
	if !p.mayBeForeign || !at.taken() || sent+received < p.confirmedData {
		return 0
	}
	var fell falls
	for counter := range snapshot.Timed.All() {
		if r.narrowAt.taken() && t.sources.narrow.Has(counter) {
			fell.note(counter, t.narrowValue(counter), uint64(r.narrow[counter]))
		}
		if r.wideAt.taken() && t.sources.wide.Has(counter) {
			fell.note(counter, t.last.wide.of(counter), r.wide.of(counter))
		}
	}
	if sentBefore+receivedBefore-p.confirmedData > idleData { // The last reading was too busy to go unchecked.
		fell.far |= 1 << mad.XmitWait
	}
	// A cleared counter holds no more than can have come since. A reading from before a restart may be of any age.
	mostSince := p.mostDataPerNanosecond() * float64(at.received-before.sent)
	for counter := range mad.DataCounters.All() {
		if before.taken() && float64(max(uint64(r.narrow[counter]), r.wide.of(counter))) > mostSince {
			fell.far &^= 1 << counter
		}
	}
	return fell.foreign()
}

// readAt returns the LID that the last reading came from, as a [store.Carried] has it.
func (p *port) readAt() mad.LID {
	t := &p.totals
	switch sent, received, _ := t.sources.trafficIn(&t.last); {
	case t.sources == (sources{}) && t.carries != nil:
		return t.carries.lid
	case t.fromFiles || sent+received == p.confirmedData:
		return store.AnyLID
	case p.mayBeForeign:
		return 0
	}
	return p.LID
}

// mostDataPerNanosecond is in data units, and has a margin.
func (p *port) mostDataPerNanosecond() float64 {
	const margin = 1.1
	return p.linkOr(fastestLink).BytesPerSecond() / mad.DataUnit * margin / 1e9
}
