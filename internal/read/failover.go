package read

import (
	"pmdaib/internal/fabric"
	"pmdaib/internal/store"
	"pmdaib/mad"
)

// Two fabric lines may lead to one fabric, and their ports are the same instances.
// So a collector carries on from what the other knew of each port that it saw last.

// inherit comes first in a merge, which then takes those ports for its own.
func (m *merge) inherit() {
	if m.claims[m.Collector] == nil { // A reload is merging a topology that is out of date.
		return
	}
	for other, claim := range m.claims {
		if other == m.Collector || other.superseded || !other.knowsCable(m.topology.Origin) {
			continue
		}
		other.superseded = claim == nil
		other.news.Send()
		for _, theirs := range other.slots {
			if theirs != nil && !theirs.Foreign && m.covers(theirs.Node) {
				m.inheritPort(theirs)
			}
		}
		m.inheritRecords(&other.remembered)
	}
}

// inheritRecords takes those of the ports that the other does not read, such as excluded ones. It has swept last, so they are the newer.
func (m *merge) inheritRecords(theirs *store.FabricLinks) {
	for _, node := range theirs.Nodes() {
		for _, link := range theirs.Of(node) {
			if ours := m.portAt(link.Place()); ours == nil || ours.Foreign {
				m.remembered.Put(&link)
			}
		}
	}
}

// knowsCable reports whether the collector has seen both ends of a port's cable, and so that fabric.
func (c *Collector) knowsCable(p *fabric.Port) bool {
	knows := func(p *fabric.Port) bool { return c.portAt(p.Place()) != nil || c.topology.Port(p.Place()) != nil }
	return c.topology != nil && p.Peer != nil && knows(p) && knows(p.Peer)
}

func (m *merge) inheritPort(theirs *port) {
	ours := m.portAt(theirs.Place())
	sawItLast := ours == nil || ours.lastSeen < theirs.lastSeen
	if ours != nil && sawItLast && ours.GUID != theirs.GUID {
		m.drop(ours)
		ours = nil
	}
	if ours == nil {
		ours = m.add(theirs.Node, theirs.Number, theirs.GUID, false)
	}
	if ours == nil { // It can have no instance number.
		return
	}
	if sawItLast {
		ours.lastSeen, ours.Peer, ours.PeerNumber, ours.Expected = theirs.lastSeen, theirs.Peer, theirs.PeerNumber, theirs.Expected
	}
	ours.Flaps, ours.Changed = max(ours.Flaps, theirs.Flaps), max(ours.Changed, theirs.Changed)

	// A watched port is read even while its collector stands by, so ours may be the later reading.
	// A port that is new to us takes even totals that were never read, since they hold what was saved before a restart.
	isNew := ours.State == 0 && ours.totals.readSince(0) == 0
	earlier, theirsIsLater := theirs.totals, isNew || theirs.totals.last.narrowAt.sent > ours.totals.last.narrowAt.sent
	if theirsIsLater {
		earlier, ours.totals = ours.totals, theirs.totals
		if theirs.totals.carries != nil {
			ours.totals.carries = new(*theirs.totals.carries)
		}
		ours.saved, ours.confirmedData = theirs.saved, theirs.confirmedData
		ours.mayBeForeign = theirs.mayBeForeign || theirs.LID != m.lidOf(ours) // They may not have found a change of LID.
	}
	for counter := range mad.NumCounters {
		ours.totals.continueFrom(counter, earlier.counted(counter), earlier.total(counter))
	}
	if theirsIsLater || ours.State == 0 {
		ours.State, ours.Link, ours.downShownBy = theirs.State, theirs.Link, theirs.downShownBy
	}
	if theirs.optional != nil && (theirsIsLater || ours.optional == nil) {
		ours.optional = new(*theirs.optional)
	}
	if ours.is(watched) { // Its record is in the host's file, which a failover does not otherwise renew.
		m.saveCarries(ours)
	}
}
