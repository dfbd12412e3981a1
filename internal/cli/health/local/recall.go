package local

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"pmdaib/internal/device/host"
	"pmdaib/internal/finding"
	"pmdaib/internal/read"
	"pmdaib/internal/store"
	"pmdaib/mad"
)

// link is a port to judge: what is remembered of it, and what is seen now.
type link struct {
	*memory
	// seen is nil if the port's adapter has gone.
	seen *sighting
	// moved says that the cable leads elsewhere than it did.
	moved bool
	// undated says that the link has errors, of which no earlier reading shows the age.
	undated bool
}

func (l *link) String() string { return fmt.Sprintf("%s:%d", l.Seat.Device, l.Number) }
func (l *link) up() bool       { return l.seen != nil && l.seen.up() }
func (l *link) unknown() bool  { return l.seen != nil && l.seen.state == 0 && !l.seen.up() }
func (l *link) down() bool     { return !l.up() && !l.unknown() }

// is follows a port whose device has been renamed, but not a name that has passed to other hardware.
func (m *memory) is(device string, number uint8, guid mad.GUID) bool {
	if m.GUID != 0 && guid != 0 {
		return m.Number == number && m.GUID == guid
	}
	return m.Number == number && m.Seat.Device == device
}

// recall pairs the ports with their memories, and brings all but the counters up to date.
func (c *checker) recall(found []*sighting) (links []*link) {
	c.heedAgent()
	unclaimed := c.state.Ports
	c.state.Ports = nil
	var newcomers []*host.Port
	for _, s := range found {
		p, m := s.port, &memory{}
		i := slices.IndexFunc(unclaimed, func(m *memory) bool { return m.is(p.Device.Name, p.Number, p.GUID) })
		if i >= 0 {
			m = unclaimed[i]
			unclaimed = slices.Delete(unclaimed, i, i+1)
		} else {
			newcomers = append(newcomers, p)
		}
		if i >= 0 || s.checked {
			c.state.Ports = append(c.state.Ports, m)
		}
		if s.checked {
			links = append(links, &link{memory: m, seen: s})
		}
	}
	for _, m := range unclaimed {
		if !m.Seat.Fixed {
			continue
		}
		// Only a new card replaces one, since a survivor may inherit a missing card's name and bus.
		// The memory stays, to overrule an agent that has not seen the change.
		if slices.ContainsFunc(newcomers, func(p *host.Port) bool { return p.Succeeds(host.Seat(m.Seat)) }) {
			m.forget()
		}
		c.state.Ports = append(c.state.Ports, m)
		if c.wantsPort(m.Seat.Device, m.Number) {
			links = append(links, &link{memory: m})
		}
	}
	for _, l := range links {
		if c.Forget {
			l.forget()
		}
		l.update(c.report.At)
	}
	return links
}

func (m *memory) forget() {
	*m = memory{Seat: m.Seat, Number: m.Number, GUID: m.GUID, Own: m.Own, Forgotten: true}
}

// heedAgent adds what the agent has saved, since it may have seen a link that no check did.
func (c *checker) heedAgent() {
	if c.Agent.State == "" {
		return
	}
	saved, err := c.Agent.State.PeekHostLinks()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		c.note("The agent's saved links were not read: %v.", err)
	}
	c.clearedElsewhere = map[read.Address]store.Cleared{}
	for _, its := range saved {
		guid := mad.GUID(its.GUID)
		i := slices.IndexFunc(c.state.Ports, func(m *memory) bool { return m.is(its.Seat.Device, its.Number, guid) })
		switch {
		case its.Seat.Device == "": // It is a port of another node.
			if its.Cleared != nil {
				c.clearedElsewhere[read.Address{GUID: guid, Number: its.Number}] = *its.Cleared
			}
		case i >= 0:
			c.state.Ports[i].heed(&its)
		default:
			m := &memory{Seat: its.Seat, Number: its.Number, GUID: guid, Own: finding.End{GUID: guid, Port: its.Number, Name: its.Seat.Device}}
			m.heed(&its)
			c.state.Ports = append(c.state.Ports, m)
		}
	}
}

func (m *memory) heed(its *store.Link) {
	if its.Cleared != nil {
		m.agentCleared = *its.Cleared
	}
	changed := time.Unix(its.Changed, 0)
	switch {
	case its.Expected && !m.Forgotten && m.LastUp.IsZero():
		m.LastUp = changed
	case !its.Expected && its.Changed >= m.LastUp.Unix():
		// The agent saw the link go, and an operator has since told it to give up on it.
		m.LastUp = time.Time{}
	}
}

func (l *link) update(now time.Time) {
	s, present := l.seen, mad.Link{}
	if s != nil {
		l.Seat, l.Number, l.GUID = store.Seat(s.port.Seat()), s.port.Number, s.port.GUID
		if l.unknown() {
			return
		}
		l.Own, present = s.ends[near], s.link
	}
	if present != l.Link || l.Changed.IsZero() {
		l.Link, l.Changed = present, now
	}
	if !l.up() {
		l.Interrupted = true
		return
	}
	l.LastUp, l.Forgotten = now, false
	if peer := s.ends[far]; peer.GUID != 0 {
		l.moved = l.Peer.GUID != 0 && l.Peer.Place() != peer.Place()
		l.Peer = peer
	}
	if s.best.Known() {
		l.Best = s.best
	} else if l.moved || s.link.Gbps() > l.Best.Gbps() {
		l.Best = s.link
	}
}
