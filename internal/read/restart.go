package read

import (
	"sync"

	"pmdaib/internal/device/attach"
	"pmdaib/internal/snapshot"
	"pmdaib/internal/store"
	"pmdaib/mad"
)

// A collector saves its links and its topology, and after a restart sweeps from
// them while the first discovery is still under way. A link's saved state is
// served once its counters have shown that it has not retrained meanwhile.

// restore reads what was saved. It runs before the first discovery.
func (c *Collector) restore(uplink *attach.Conn) {
	defer func() { c.restoring = false }()
	var saved store.Saved
	awaitLevels := c.askForLevels(uplink)
	c.unlocked(func() { saved = c.files.Load(c.options.FabricPorts, c.log) })
	c.remembered = saved.Links
	if saved.Topology != nil && saved.Topology.Origin.GUID == uplink.GUID && c.claim(saved.Topology) == nil {
		awaitLevels()
		c.mergeIn(saved.Topology, nil, 0, false)
		c.options.FabricPorts.Save()
		c.publish(c.describePorts())
		c.sweeper.running = true // The first discovery is to wait for it.
		c.sweeper.wake.Send()
	}
}

func (c *Collector) keepSaving() {
	var saved uint64 // the count of the discovery whose topology is in the file
	c.unlocked(func() {
		var journaling sync.WaitGroup
		journaling.Go(c.keepJournal)
		defer journaling.Wait()
		store.Keep(c.life, c.toSave, c.log, func() error {
			if c.life.Err() != nil { // No batch may follow the last save, which knows more.
				journaling.Wait()
			}
			now := c.Snapshot()
			if now.Standby { // After a restart, the line that knows more must be the one to claim the fabric.
				saved = 0
				c.locked(func() { c.carries = recentCarries{} })
				return c.files.Discard()
			}
			if now.LastSweep() == nil {
				return nil
			}
			err := c.saveLinks(now)
			if topology := now.Discovery.Topology; err == nil && topology != nil && now.Discovery.Count != saved {
				err = store.SaveTopology(c.files.Topology, topology)
				if err == nil {
					saved = now.Discovery.Count
				}
			}
			return err
		})
	})
}

// recall gives a new port what is remembered of its place.
func (m *merge) recall(added *port) {
	link, known := m.remembered.Take(added.Place())
	hasPast := false
	if w := added.watch; added.is(watched) {
		// A total that has been served must not jump. Only a port that was not watched has a last reading, so that is newer than the host's record.
		hasPast, w.recalled = w.served || w.recalled && link.Last == "", true
	}
	if !known {
		return
	}
	added.recall(&link, m.lidOf(added), hasPast)
	if link.Peer != nil {
		added.Peer, added.PeerNumber = savedNode(link.Peer), link.Peer.Number
	}
}

// awaitsRecord reports whether a watched port may be a discovered one whose totals are about to be raised to what its collector saved.
func (p *port) awaitsRecord() bool {
	if !p.is(watched) || p.watch.recalled || p.watch.served || p.node == nil {
		return false
	}
	c := p.node.poller.collector
	return c != nil && c.restoring && c.uplink != nil
}

// lidOf returns a port's LID in the new topology, or 0 if that lacks it.
func (m *merge) lidOf(port *port) mad.LID {
	if seen := m.topology.Port(port.Place()); seen != nil {
		return seen.LID
	}
	return 0
}

// setAside remembers a port that is no longer this collector's to read, in case it returns.
func (c *Collector) setAside(port *port) {
	if !port.Foreign {
		c.remembered.Put(new(c.remember(port, true)))
	}
}

// linksToSave takes the lock for one port or node at a time, so that a fetch never waits for the disk.
func (c *Collector) linksToSave(yield func(*store.Link) bool) {
	var link store.Link
	for slot, more := 0, true; more; slot++ {
		c.mu.Lock()
		more = slot < len(c.slots)
		listed := more && c.slots[slot] != nil && !c.slots[slot].Foreign
		if listed {
			link = c.remember(c.slots[slot], c.life.Err() != nil)
		}
		c.mu.Unlock()
		if listed && !yield(&link) {
			return
		}
	}
	var (
		nodes []mad.GUID
		aside []store.Link
	)
	c.locked(func() { nodes = c.remembered.Nodes() })
	for _, node := range nodes {
		c.locked(func() { aside = c.remembered.Of(node) })
		for i := range aside {
			if !yield(&aside[i]) {
				return
			}
		}
	}
}

// remember returns a port's record. last says that no more of its totals will be served.
func (c *Collector) remember(port *port, last bool) store.Link {
	end := func(node *snapshot.Node, number uint8) *store.End {
		return &store.End{GUID: uint64(node.GUID), Number: number, Name: node.Name, Role: node.Role}
	}
	link := port.remember()
	link.GUID = uint64(port.Node.GUID)
	link.Carried = port.carried(last)
	if last {
		link.Last = port.lastReading()
	}
	if !port.Present {
		link.Node, link.LastSeen = end(port.Node, port.Number), c.started.Add(port.lastSeen).Unix()
	}
	if port.Peer != nil && !port.Cabled {
		link.Peer = end(port.Peer, port.PeerNumber)
	}
	return link
}

// keepSavingLinks keeps those of local and configured ports.
func (m *Monitor) keepSavingLinks() {
	store.Keep(m.ctx, m.unsaved, m.options.Log, func() error {
		m.turn.Lock() // While the ports are being listed, their records may be ahead of their names.
		m.locked(m.rememberLinks)
		m.turn.Unlock()
		return m.links.Save()
	})
}

func (m *Monitor) rememberLinks() {
	last := m.ctx.Err() != nil
	for _, p := range m.ports {
		link := p.state.remember()
		link.Seat = store.Seat(p.seat)
		if c := p.state.clearing; c != nil {
			link.Cleared = c.made
		}
		link.Carried = p.carriedNow(last)
		m.links.Remember(p.Name, p.GUID, link, last)
	}
}
