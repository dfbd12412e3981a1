// Package snapshot is the one model of nodes, ports and links. Package read
// makes snapshots, and everything that is served comes from them.
//
// Nothing here changes once it is published, so any number of goroutines may
// read it without a lock. They must not change it either.
package snapshot

import (
	"strconv"
	"time"

	"pmdaib/internal/fabric"
	"pmdaib/mad"
)

// Node is a switch, an adapter or a router of a fabric.
type Node struct {
	GUID mad.GUID
	// Name is from the name map or else the node itself, and is safe for a terminal.
	Name string
	Role fabric.Role
}

// NoSlot is the PeerSlot of a port whose far end is not in the snapshot.
const NoSlot = -1

// Port is a port and its link, whether it is local, configured or discovered.
// Node, Peer and the fields that refer to discovery are set only for the last.
type Port struct {
	Node *Node
	// Peer is the node at the other end of the cable, or of the last one.
	Peer *Node
	GUID mad.GUID // of the port, which a switch's ports share; 0 if unknown
	// Changed is when the link's state, width or speed was last seen to change,
	// in seconds since 1970, or 0.
	Changed int64
	// Flaps counts the times that the link has gone down.
	Flaps    uint32
	Instance int32
	// PeerSlot is where the far end stands in the same [Ports], or NoSlot.
	PeerSlot int32

	LID                mad.LID // the last that it was known to have
	Number, PeerNumber uint8
	State              mad.PortState     // 0 if it was never known
	Physical           mad.PhysicalState // 0 if it was never known
	Link               mad.Link          // zero while the link is down
	Best               mad.Link          // that both ends have enabled; zero if unknown
	MTU                uint8             // PortInfo's code; 0 if unknown

	// StateKnown says that State, Physical and Link are those of the present.
	// LIDKnown and FlapsKnown say the same of their fields.
	StateKnown, LIDKnown, FlapsKnown bool
	// Expected says that the link has been up, and that nobody has accepted its loss.
	Expected bool
	// Present says that discovery finds the port, and Cabled that it finds Peer at the other end.
	Present, Cabled bool
	// Silent says that the node should answer and does not.
	Silent bool
	// Foreign marks a port that is described only so that its peer has a named
	// neighbour. Another collector reads it, or the config leaves it out.
	Foreign bool
	// CountsLink marks the one end at which a link is counted, so that the
	// totals of several collectors add up.
	CountsLink bool
}

// Place returns the identity of a discovered port.
func (p *Port) Place() fabric.Place { return fabric.Place{Node: p.Node.GUID, Port: p.Number} }

// PeerPlace returns the identity of the far end, which must be known.
func (p *Port) PeerPlace() fabric.Place { return fabric.Place{Node: p.Peer.GUID, Port: p.PeerNumber} }

// Key returns the first word of the instance name of the port at a place. It
// is what Place.String returns, at a fraction of the cost.
func Key(place fabric.Place) string {
	const digits = "0123456789abcdef"
	text := append(make([]byte, 0, len("0x0123456789abcdef:255")), "0x"...)
	for shift := 60; shift >= 0; shift -= 4 {
		text = append(text, digits[place.Node>>shift&0xf])
	}
	return string(strconv.AppendUint(append(text, ':'), uint64(place.Port), 10))
}

// IsSwitch reports whether a discovered port is a switch's.
func (p *Port) IsSwitch() bool { return p.Node.Role == fabric.Switch }

// Down reports whether the link was down when last seen.
func (p *Port) Down() bool { return p.State == mad.StateDown }

// Live reports whether the link is up, or should be for all that is known.
func (p *Port) Live() bool { return !p.Down() && (p.Present || p.Expected) }

// Failed reports whether the link should be Active and is not.
func (p *Port) Failed() bool { return p.State != mad.StateActive && (p.Expected || p.Link.Known()) }

// Degraded reports whether the link is narrower or slower than both of its ends
// have enabled. known is false if there is no link, or no telling.
func (p *Port) Degraded() (degraded, known bool) {
	known = p.Link.Known() && p.Best.Known()
	return known && p.Link.Below(p.Best), known
}

// LanesDown returns how many enabled lanes the link does without.
func (p *Port) LanesDown() int {
	if !p.Link.Known() {
		return 0
	}
	return max(0, p.Best.Width.Lanes()-p.Link.Width.Lanes())
}

// CountedLanes returns how many lanes have counters of their own. Links slower
// than FDR have none.
func (p *Port) CountedLanes() int {
	if p.Link.Speed < mad.FDR {
		return 0
	}
	return p.Link.Width.Lanes()
}

// Counters is a reading of a port's standard counters.
type Counters struct {
	// Totals start from the hardware's values and never fall. Data is in bytes.
	Totals [mad.NumCounters]uint64
	Status
	// At is when the traffic counters were last read, and WaitAt when XmitWait
	// was, each counted from the start of the sweep. Only a [Sweep] has them.
	At, WaitAt time.Duration
}

// Status says what the totals of a reading are worth.
type Status struct {
	// Known holds the counters that the port gave when it last answered.
	Known mad.CounterSet
	// Read holds those of Known that were read for this sweep or fetch.
	Read mad.CounterSet
	// Saturated holds those of Known that are stuck at their maximum.
	Saturated mad.CounterSet
	// Lost holds those that were stuck at some time since the sweep before, so
	// that their rise is only a lower bound, or whose time is too uncertain for a rate.
	Lost mad.CounterSet
	// Groups holds the optional counters that were read for this sweep or fetch.
	Groups GroupSet
	// Cleared says that somebody else has cleared a counter since the sweep before.
	// DataCleared says that it was one of the two that count bytes.
	Cleared, DataCleared bool
	// Tick is the unit of XmitWait.
	Tick mad.Tick
}

// Valid returns the counters that have a value.
func (s *Status) Valid() mad.CounterSet { return s.Read &^ s.Saturated }

// Timed holds the counters that are of use only as rates, and whose readings
// must therefore be equally old each time that they are served.
const Timed = mad.TrafficCounters | 1<<mad.XmitWait

// Sample is all that one fetch learns of a port.
type Sample struct {
	Port
	Counters
	// Optional is nil if no optional counter was ever read.
	Optional *Optional

	// The rest is set only by a reading on the spot, and only if it asked for that.

	Info *Info
	// Plane is set instead of Info for a local port with several planes. It is of the one that leads to Far.
	Plane     *Info
	NodeGUID  mad.GUID
	NodeType  mad.NodeType
	NodeName  string
	Named     bool // NodeName was read
	Selection Selection
	// Overrun adds up the times between two readings of which one found XmitWait full.
	// Its total lacks some of the waiting in those.
	Overrun time.Duration
	// WaitClears counts the clears by somebody else that have cost the total of XmitWait some of the waiting.
	WaitClears uint32
	// Far is the other end of the cable. Its totals carry on when the cable is moved.
	Far *Sample
}

// BestOfPlane returns what both ends of Plane have enabled, or zero.
func (s *Sample) BestOfPlane() mad.Link {
	if s.Plane == nil || s.Far == nil || s.Far.Info == nil {
		return mad.Link{}
	}
	return s.Plane.Offer().Best(s.Far.Info.Offer())
}

// Info is a port's PortInfo.
type Info struct {
	Port mad.PortInfo
	// Base holds the LID, the SM and the capabilities. It is the PortInfo of a
	// switch's port 0, and on an adapter equals Port.
	Base        mad.PortInfo
	OffersFDR10 bool
}

// Offer returns the widths and speeds that the port has enabled.
func (i *Info) Offer() mad.Offer {
	offer := i.Port.Enabled(i.Base.Capabilities())
	if i.OffersFDR10 {
		offer.Speeds |= 1 << mad.FDR10
	}
	return offer
}

// Selection is the PortSelect and CounterSelect fields of a reply.
type Selection struct {
	Port     uint8
	Counters uint16
}
