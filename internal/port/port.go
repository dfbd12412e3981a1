// Package port keeps the state of monitored ports, and refreshes it over MADs.
// Local, configured and discovered ports are the same Port, read by the same
// [Poller].
//
// One mutex, given to the poller, guards every Port and Node that it made.
// Methods of these two types need it held; the poller's own say so if they do.
package port

import (
	"time"

	"pmdaib/mad"
)

// Update is a set of things to read about a port.
type Update uint16

// What can be read of the port itself.
const (
	PortInfo Update = 1 << iota
	Traffic
	Errors // XmitWait too
	Lanes
	Details
	Name

	PerfData = Traffic | Errors
)

// What can be read of the port at the other end of its cable.
const (
	peerShift = 8

	PeerInfo     = PortInfo << peerShift
	Switch       = Traffic << peerShift
	SwitchErrors = Errors << peerShift
	PeerName     = Name << peerShift
)

func (u Update) own() Update    { return u & (1<<peerShift - 1) }
func (u Update) ofPeer() Update { return u >> peerShift }

// UpdateFor returns the flags that refresh these counters.
func UpdateFor(counters mad.CounterSet) Update {
	var update Update
	if counters&mad.TrafficCounters != 0 {
		update |= Traffic
	}
	if counters&^mad.TrafficCounters != 0 {
		update |= Errors
	}
	return update
}

// Role says why a port is monitored, which decides what may be done to it.
type Role uint8

// Roles.
const (
	// Watched ports are local or configured. They are polled in the background.
	Watched Role = iota
	// Discovered ports are read by sweeps, and their link comes from discovery.
	Discovered
	// neighbour ports are read only for the sake of the port they are cabled to.
	neighbour
)

// Port is one port: a GUID and a number, never a LID or a name.
type Port struct {
	Node   *Node // nil if the counters come from sysfs
	Number uint8
	// Timeout is the longest wait for any reply about this port.
	Timeout time.Duration

	Counters Counters
	History  History
	// Link is the zero Link while the port is down.
	Link mad.Link

	role       Role
	badClears  uint8          // clears in a row that went unanswered
	stubborn   mad.CounterSet // the counters on which a clear had no effect
	stubbornAt instant
	info       *Info
	optional   *Optional
	cable      *cable
	swept      *Counters // as the last sweep left them, if they have been read since
	fellAt     instant   // when a reading last showed a clear
	clearAfter instant   // no clear is tried before then
	polled     instant   // the last background poll, answered or not
}

// Info is a port's PortInfo, and that of its switch's port 0.
type Info struct {
	Port mad.PortInfo
	// Base holds the LID, the SM and the capabilities. On an adapter it equals Port.
	Base        mad.PortInfo
	at          time.Time
	offersFDR10 bool
}

// Offer returns the widths and speeds that the port has enabled.
func (i *Info) Offer() mad.Offer {
	offer := i.Port.Enabled(i.Base.Capabilities())
	if i.offersFDR10 {
		offer.Speeds |= 1 << mad.FDR10
	}
	return offer
}

// Info returns the PortInfo if it was read at or after since, and else nil.
func (p *Port) Info(since time.Time) *Info {
	if p.info == nil || p.info.at.Before(since) {
		return nil
	}
	return p.info
}

// Peer returns the port at the other end of the cable, or nil if it is unknown.
func (p *Port) Peer() *Port {
	if p.cable == nil || !p.cable.current {
		return nil
	}
	return p.cable.peer
}

// SetLink records the state of the link, as found at the given time.
func (p *Port) SetLink(up bool, link mad.Link, at time.Time) {
	if p.History.observe(up, link != p.Link, at) {
		p.linkChanged()
	}
	p.Link = link
}

// linkChanged forgets what a link's training decides.
func (p *Port) linkChanged() {
	if p.optional != nil {
		p.optional.layout = nil
	}
	if p.cable != nil {
		p.cable.doubt()
	}
}

// afterReading does the bookkeeping that follows any change to the counters.
func (p *Port) afterReading(at time.Time) {
	if p.Counters.Valid().Has(mad.LinkDowned) && p.History.observeDowned(p.Counters.Total(mad.LinkDowned), at) {
		p.linkChanged()
	}
}

// Observe takes counters that were read some other way than by MAD, with data
// in bytes. It reports whether any had been cleared.
func (p *Port) Observe(values *[mad.NumCounters]uint64, have, saturated mad.CounterSet, at time.Time) bool {
	cleared := p.Counters.observe(values, have, saturated, at)
	p.afterReading(at)
	return cleared
}

// History remembers how a link has behaved since it was first seen.
type History struct {
	// Changed is when a change of state, width or speed was last noticed.
	Changed time.Time

	known, up     bool
	seenDown      uint64
	counting      bool
	downedAtFirst uint64
	downed        uint64
}

// Flaps returns how often the link has gone down. LinkDowned catches the flaps
// between two samples, and the samples catch those of a device that does not count.
func (h *History) Flaps() uint64 { return max(h.seenDown, h.downed) }

// Known reports whether the link has been seen at all.
func (h *History) Known() bool { return h.known || h.counting }

func (h *History) observe(up, retrained bool, at time.Time) (changed bool) {
	changed = h.known && (up != h.up || retrained)
	if changed {
		h.Changed = at
		if h.up && !up {
			h.seenDown++
		}
	}
	h.known, h.up = true, up
	return changed
}

func (h *History) observeDowned(total uint64, at time.Time) (changed bool) {
	if !h.counting {
		h.counting, h.downedAtFirst = true, total
	}
	if changed = total-h.downedAtFirst != h.downed; changed {
		h.downed, h.Changed = total-h.downedAtFirst, at
	}
	return changed
}
