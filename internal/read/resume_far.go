package read

import (
	"pmdaib/internal/store"
	"pmdaib/mad"
)

// carried returns the record of the totals that are served for the far end, or nil. Even
// without a carry it says whose they were, or another port's past could pass for new counts.
func (c *cable) carried(last bool) *store.Far {
	if c.everServed == 0 {
		return c.savedEnd
	}
	far := &store.Far{}
	if c.peer != nil {
		far.GUID, far.Number, far.LID = uint64(c.peer.GUID), c.peer.Number, c.peer.readAt()
	}
	for counter := range (c.everServed | c.awaited).All() {
		saved := store.Carry{Counter: counter.String(), Hardware: c.served[counter]}
		switch {
		case c.awaited.Has(counter) && c.leadsToSavedEnd():
			saved = c.savedFor(counter)
		case c.awaited.Has(counter):
			saved.Hardware = c.savedFor(counter).Served()
		case c.peer != nil && !c.needsOffset.Has(counter):
			t := &c.peer.totals
			total := t.total(counter) + c.offset[counter]
			if !last && c.offset[counter] == 0 && total == t.hardware(counter)*t.unit(counter) {
				continue
			}
			saved = t.recordOf(counter, total, last)
		}
		if saved.Counter != "" {
			far.Counters = append(far.Counters, saved)
		}
	}
	return far
}

func (c *cable) leadsToSavedEnd() bool {
	return c.peer != nil && uint64(c.peer.GUID) == c.savedEnd.GUID && c.peer.Number == c.savedEnd.Number
}

// resume has the far end's totals carry on from what was saved, as they do when the cable is moved.
func (c *cable) resume(read mad.CounterSet) {
	var foreign mad.CounterSet
	if c.awaited&read != 0 && c.leadsToSavedEnd() {
		foreign = c.peer.totals.foreignIn(&c.resuming, c.suspectsAt(c.peer.LID))
	}
	for counter := range (c.awaited & read).All() {
		saved := c.take(counter)
		switch {
		case c.leadsToSavedEnd() && saved.Counter == "":
			continue
		case c.leadsToSavedEnd() && saved.HasForms():
			t := &c.peer.totals
			counted, served := t.continued(counter, saved, foreign)
			c.served[counter], c.offset[counter] = max(counted, served), counted-t.counted(counter)
			t.holdAt(counter, c.served[counter]-c.offset[counter])
			c.everServed, c.needsOffset = c.everServed|1<<counter, c.needsOffset&^(1<<counter)
			continue
		default:
			c.served[counter] = saved.Served()
		}
		c.needsOffset |= 1 << counter
	}
}

// resumeNeighbour adds its carries to a port that may have been read already. What is served for the far end of a cable stays as it was.
func (p *port) resumeNeighbour() {
	before := p.totals
	before.carries = new(*before.carries)
	p.totals.resume(false, p.totals.carries.suspectsAt(p.LID))
	for _, n := range p.node.poller.nodes {
		for _, near := range n.ports {
			if near.watch == nil || near.watch.cable.peer != p {
				continue
			}
			for counter := range mad.NumCounters {
				near.watch.cable.offset[counter] -= p.totals.total(counter) - before.total(counter)
			}
		}
	}
}
