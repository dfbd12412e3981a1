package read

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"pmdaib/internal/snapshot"
	"pmdaib/internal/store"
	"pmdaib/mad"
)

// The agent may be killed at any time, so a port's record is saved soon after a
// carry has changed, or an error total that has one. Counting traffic saves nothing.

// mark changes whenever the record of some totals is due. They are these plus offset, which may be nil.
func (t *totals) mark(offset *[mad.NumCounters]uint64) (mark uint64) {
	if t.carries == nil && offset == nil {
		return 0
	}
	const prime = 1099511628211
	for counter := range mad.NumCounters {
		var beyond uint64
		if offset != nil {
			beyond = offset[counter]
		}
		if c := t.carries; c != nil {
			beyond += c.wide[counter] + c.floor[counter] + uint64(c.awaited>>counter&1)
			if counter < mad.NumNarrowCounters {
				beyond += c.narrow[counter]
			}
		}
		mark = mark*prime + beyond
		if beyond != 0 && !snapshot.Timed.Has(counter) {
			mark = mark*prime + t.total(counter)
		}
	}
	return mark
}

// saveIfMoved has a port's record saved if its totals no longer have a mark.
func (c *core) saveIfMoved(p *port, mark uint64) {
	if p.totals.mark(nil) != mark {
		c.saveCarries(p)
	}
}

func (c *core) saveCarries(p *port) {
	if p.is(watched) {
		p.watch.carried = nil
		c.unsaved.Send()
	}
	if p.is(discovered) && !p.Foreign && p.node.poller.collector != nil {
		collector := p.node.poller.collector
		collector.carries.add(p)
		collector.saveRecentIfDue()
	}
}

// carriedNow returns the same record until another is due, so that the file is left alone.
func (p *hostPort) carriedNow(last bool) *store.Carried {
	w := p.state.watch
	if last || w.carried == nil {
		w.carried = p.state.carried(last)
	}
	return w.carried
}

// settle saves the totals of a port that is no longer listed, in case it returns.
func (m *Monitor) settle(p *hostPort) {
	carried := p.state.carried(true)
	if carried != nil && p.state.is(discovered) { // Its own totals go on, in the collector's record.
		carried.Counters, carried.Groups = nil, nil
	}
	p.state.watch.carried = nil
	if p.state.State == 0 { // It may have no record yet.
		m.links.Remember(p.Name, p.GUID, store.Link{Number: p.Number, Seat: store.Seat(p.seat), Carried: carried}, true)
	}
	m.links.SetCarried(p.Name, p.GUID, p.Number, carried)
}

// minRecentRest keeps a fabric whose 32-bit counters are cleared all the time from keeping the disk busy too.
const minRecentRest = 15 * time.Second

// recentCarries spares a collector the rewriting of its whole file of links at
// each clear. A second file has the ports whose carries have changed since.
type recentCarries struct {
	ports   map[*port]struct{}
	unsaved bool
	// written counts the records that the second file has taken, over all its saves.
	written   int
	restUntil instant
	// linksOf is what the file of links was saved from, or nil if that is due in any case.
	linksOf *snapshot.Ports
}

func (r *recentCarries) add(p *port) {
	if r.ports == nil {
		r.ports = map[*port]struct{}{}
	}
	r.ports[p], r.unsaved = struct{}{}, true
}

func (c *Collector) recentIsDue() bool { return c.carries.unsaved && c.now() >= c.carries.restUntil }

func (c *Collector) saveRecentIfDue() {
	if c.recentIsDue() {
		c.toSave.Send()
	}
}

// saveLinks writes the smaller file if that will do, until it has cost as much as the whole one. It is called without the lock.
func (c *Collector) saveLinks(now *snapshot.Fabric) (err error) {
	var whole, recent bool
	r := &c.carries
	c.locked(func() {
		recent = c.recentIsDue()
		whole = now.Ports != r.linksOf || c.life.Err() != nil || recent && r.written > len(c.slots)
	})
	if !whole && !recent {
		return nil
	}
	asideErr := c.files.SetJournalAside()
	var ports []*port
	c.locked(func() {
		if whole {
			*r = recentCarries{}
			if c.sweeper.count > 0 { // Until then there are witnesses to come.
				r.linksOf = now.Ports
			}
		} else {
			ports = slices.Collect(maps.Keys(r.ports))
			r.unsaved, r.written, r.restUntil = false, r.written+len(ports), c.now()+max(minRecentRest, time.Duration(len(ports))*store.RestPerCarry)
		}
	})
	if whole {
		err = c.files.SaveLinks(c.linksToSave)
	} else {
		err = c.files.SaveRecent(c.carriesOf(ports))
	}
	if err != nil {
		c.locked(func() { r.linksOf, r.restUntil = nil, c.now()+store.SaveRetry })
	}
	return cmp.Or(err, asideErr)
}
