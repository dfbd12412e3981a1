package read

import (
	"time"

	"pmdaib/internal/snapshot"
	"pmdaib/internal/store"
	"pmdaib/mad"
)

// port is the working copy of a snapshot's port, and the totals behind it. A
// port that is both configured and discovered is one port with two roles.
type port struct {
	snapshot.Port
	node *node // nil if it is read from sysfs, or its GUID was never seen
	// far is the port at the other end of the cable, or nil.
	far *port

	// These are nil until they are needed, as most discovered ports never do.
	watch    *watch
	optional *optionalTotals
	clearing *clearing
	// saved is from before a restart, and is held against the first reading.
	saved *store.Witness

	// confirmedData is the sum of the hardware's data counters when the node's
	// GUID was last confirmed.
	confirmedData uint64
	// sending and receiving are the data units a second between the last two readings.
	sending, receiving float32
	// linkChangedAt is when the link was last found changed, other than by a discovery.
	linkChangedAt instant
	// lastSeen is when discovery last found the port.
	lastSeen instant

	slot int32
	// lost is that of snapshot.Status, for the next sweep.
	lost mad.CounterSet

	// quietCheck is the sweep after which the link was last looked at for being quiet, or 0.
	quietCheck uint16
	roles      role
	// mayBeForeign says that the node has been found at another LID since the last reading.
	mayBeForeign bool
	// checkLink asks for a look at the link's state. linkInDoubt also withholds that state meanwhile.
	checkLink, linkInDoubt bool
	downShownBy            witnessOfFlap
	fec                    fec

	// totals comes last, since the garbage collector stops at the last pointer.
	totals totals
}

// witnessOfFlap is needed since a link's going down shows in its state and in
// LinkDowned, in either order, and counts once. It says which has shown it alone so far.
type witnessOfFlap uint8

const (
	neither witnessOfFlap = iota
	stateAlone
	counterAlone
)

// role is a set of the reasons for which a port is known.
type role uint8

const (
	// watched ports are local or configured. They are polled in the background.
	watched role = 1 << iota
	// discovered ports belong to a collector, and are swept unless they are Foreign.
	discovered
	// neighbour ports are at the far end of a watched port's cable.
	neighbour
)

// watch is what a port has besides if it is watched or a neighbour.
type watch struct {
	timeout   time.Duration
	info      snapshot.Info
	infoAt    instant
	selection snapshot.Selection
	cable     cable
	// plane is that of snapshot.Sample.
	plane *snapshot.Info
	// overrun and waitClears are those of snapshot.Sample.
	overrun    time.Duration
	waitClears uint32
	// neighbourOf counts the watched ports whose cable leads here.
	neighbourOf int
	// carried is the record that was last saved, or nil if another is due.
	carried *store.Carried
	// served says that a client has had some total of the port's, and recalled that the host's or a collector's file has had its say.
	served, recalled bool
}

func (p *port) is(r role) bool { return p.roles&r != 0 }

func (p *port) ownWatch() *watch {
	if p.watch == nil {
		p.watch = &watch{timeout: mad.DefaultTimeout}
	}
	return p.watch
}

// swept reports whether sweeps read the port. One that has dropped out of sight
// is read for as long as it may still be there.
func (p *port) swept() bool {
	switch {
	case !p.is(discovered) || p.Foreign || p.node == nil:
		return false
	case p.Present && (p.IsSwitch() || p.node.local):
		return p.LID.Assigned()
	default:
		return p.Expected && !p.Down() && p.LID.Assigned()
	}
}

// borrowed reports whether sweeps read the errors of another collector's port,
// so that this one can judge the whole cable.
func (p *port) borrowed() bool {
	return p.Foreign && p.Present && p.LID.Assigned() && p.node != nil && p.far != nil && p.far.JudgesLink() && !p.node.poller.collector.excludes(p.Node)
}

// describe fills in the port as a snapshot shows it.
func (p *port) describe(into *snapshot.Port) {
	*into = p.Port
	into.FlapsKnown = p.State != 0 && !p.totals.saturated().Has(mad.LinkDowned)
	into.StateKnown = p.StateKnown && !p.linkInDoubt
	if p.node == nil {
		return
	}
	into.LIDKnown = p.node.confirmed()
	unread := p.node.state == silent && !p.node.excused && p.swept()
	into.Silent = unread && !isSASilent(p.node.problem)
	if unread && !p.Down() {
		into.StateKnown = false
	}
}

// setLink records the state of the link, and reports whether that is news.
func (p *port) setLink(state mad.PortState, physical mad.PhysicalState, link mad.Link) (changed bool) {
	wasUp, up := p.State > mad.StateDown, state > mad.StateDown
	changed = p.State != 0 && (state != p.State || link != p.Link)
	if p.State != 0 && (up != wasUp || link != p.Link) {
		p.retrained()
	}
	if p.downShownBy == counterAlone {
		p.downShownBy = neither
	} else if wasUp && !up {
		p.Flaps, p.downShownBy = p.Flaps+1, stateAlone
	}
	p.State, p.Physical, p.Link = state, physical, link
	p.StateKnown, p.linkInDoubt = true, false
	p.Expected = p.Expected || up
	return changed
}

// countDowned records a rise of LinkDowned, or the lack of one.
func (p *port) countDowned(rise uint64) {
	if p.downShownBy == stateAlone && (rise > 0 || !p.Down()) { // A device that has not counted it by now never will.
		rise, p.downShownBy = rise-min(rise, 1), neither
	}
	if rise > 0 {
		p.Flaps, p.downShownBy, p.Expected = p.Flaps+uint32(rise), counterAlone, true
		p.retrained()
	}
}

// retrained forgets what a link's training decides.
func (p *port) retrained() {
	p.Changed = time.Now().Unix()
	p.fec = unknownFEC
	if p.watch != nil {
		p.watch.cable.doubt()
	}
}

// witness returns what will show, after a restart, whether the link has retrained.
func (p *port) witness() store.Witness {
	if p.saved != nil {
		return *p.saved
	}
	needed := mad.SetOf(mad.LinkDowned, mad.LinkErrorRecovery)
	return store.Witness{
		Valid:  p.totals.readSince(0)&^p.totals.saturated()&needed == needed,
		Downed: p.totals.hardware(mad.LinkDowned), Recoveries: p.totals.hardware(mad.LinkErrorRecovery),
		Packets: p.totals.hardware(mad.RcvPkts),
	}
}

// remember returns what is to outlast a restart.
func (p *port) remember() store.Link {
	return store.Link{
		GUID: uint64(p.GUID), Number: p.Number, State: p.State, Link: p.Link,
		Expected: p.Expected, Flaps: p.Flaps, Changed: p.Changed, Witness: p.witness(),
	}
}

// recall is the inverse of remember. A port may have been seen just before its collector had read its files.
// One with a past of its own keeps whatever it has seen. lid is as for resumeFrom.
func (p *port) recall(link *store.Link, lid mad.LID, hasPast bool) {
	seen := p.Port
	if seen.State != 0 && hasPast {
		return
	}
	p.State, p.Link, p.Expected, p.Flaps, p.Changed = link.State, link.Link, link.Expected, link.Flaps, link.Changed
	p.saved = new(link.Witness)
	p.resumeFrom(link.Carried, link.Last, lid, hasPast)
	if seen.State != 0 {
		p.setLink(seen.State, seen.Physical, seen.Link)
	}
}

// compareWithSaved counts the flaps since before the restart, and reports
// whether the link is shown to be as it was then.
func (p *port) compareWithSaved() (unchanged bool) {
	then := *p.saved
	p.saved = nil
	now := p.witness()
	if !then.Valid || !now.Valid || now.Packets < then.Packets || now.Downed < then.Downed {
		return false
	}
	p.countDowned(now.Downed - then.Downed)
	return now.Downed == then.Downed && now.Recoveries == then.Recoveries
}
