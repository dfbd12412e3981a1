package read

import (
	"cmp"
	"math"
	"slices"

	"pmdaib/mad"
)

// The news of a link does not wait for a discovery. A sign in the counters has
// the port asked for its PortInfo at once, and what that shows is published for
// both ends. A rediscovery then follows, to see where the cable leads.

// quietChecks is how many ports that show no sign are looked at after each sweep.
const quietChecks = 8

// checkLink has a port's link read. wentDown says that it has been
// down or may be, so that its state and its peer are in doubt until then.
func (c *Collector) checkLink(port *port, wentDown bool) {
	if wentDown {
		port.linkInDoubt, port.Cabled, port.linkChangedAt = true, false, c.now()
		c.suspectLink(port)
		c.news.Send()
	}
	if port.node != nil && port.node.state != silent {
		port.checkLink = true
		port.node.schedule()
	}
}

// linkChanged follows a PortInfo that shows a new state or rate. The far
// end shares that, unless the cable may since have been moved.
func (c *Collector) linkChanged(port *port) {
	c.suspectLink(port)
	if port.Down() {
		port.Cabled = false
	}
	far := port.far
	switch {
	case far == nil || far.linkChangedAt > port.linkChangedAt && !far.linkInDoubt:
		return
	case port.Down():
		far.Cabled = false
		far.setLink(mad.StateDown, 0, mad.Link{})
	case port.Cabled:
		far.setLink(port.State, port.Physical, port.Link)
	case far.Down():
		far.StateKnown = false
	}
	far.linkChangedAt = max(far.linkChangedAt, port.linkChangedAt)
	if far.IsSwitch() && !port.Cabled {
		c.checkLink(far, false)
	}
}

// nodeChanged follows a node's falling silent, coming back, or being lost
// from its LID. The other ends of its cables may know why.
func (c *Collector) nodeChanged(n *node) {
	for _, port := range n.ports {
		if !port.is(discovered) || n.state == silent && (!port.Present || port.Down()) {
			continue // That was to be expected.
		}
		c.suspectLink(port)
		if far := port.far; n.state == silent && far != nil && far.Present && !far.Down() && far.node != nil && (far.IsSwitch() || far.node.local) {
			c.checkLink(far, true)
		}
		// Discovery still asks a switch, since it may only be deaf to counter queries, and has others behind it.
		if port.far != nil && n.state == silent && !n.isSwitch() && port.totals.last.narrowAt.taken() {
			c.discovery.silent[port.far.Place()] = true
		}
	}
}

// suspectLink has both ends of a link rediscovered, even if one was silent.
func (c *Collector) suspectLink(port *port) {
	delete(c.discovery.silent, port.Place())
	if port.Peer != nil {
		delete(c.discovery.silent, port.PeerPlace())
	}
	c.suspect(port)
}

// checkQuietLinks looks at the switch ports whose counters cannot show a
// change. A link that goes down raises LinkDowned and one that comes up receives
// packets, but a device may not count the first, and an idle link lacks the
// second. So a few ports that have received nothing are looked at in turn,
// those that have just gone quiet first, and all whose LinkDowned is full.
func (c *Collector) checkQuietLinks() {
	turns := make([]*port, 0, quietChecks+1)
	for _, port := range c.slots {
		if port == nil || !port.Present || !port.IsSwitch() || !port.swept() && !port.leadsToLostPort() {
			continue
		}
		switch {
		case port.receiving > 0:
			port.quietCheck = 0
		case port.node.state != confirmed || port.node.sweeping || port.node.refusesSMPs():
		case port.Cabled && port.far != nil && !port.far.IsSwitch() && !port.far.Foreign: // An adapter falls silent with its link.
		case port.totals.saturated().Has(mad.LinkDowned):
			c.checkLink(port, false)
		default:
			i, _ := slices.BinarySearchFunc(turns, port.quietCheck+1, compareQuietCheck)
			turns = slices.Insert(turns, i, port)
			turns = turns[:min(len(turns), quietChecks)]
		}
	}
	for _, port := range turns {
		port.quietCheck = uint16(c.sweeper.count) % math.MaxUint16
		c.checkLink(port, false)
	}
}

// leadsToLostPort reports whether another collector's port is all that can show the return of one of ours.
func (p *port) leadsToLostPort() bool {
	return p.Foreign && p.node != nil && p.Down() && p.far != nil && !p.far.Present && p.far.Expected
}

func compareQuietCheck(p *port, sweep uint16) int { return cmp.Compare(p.quietCheck, sweep) }
