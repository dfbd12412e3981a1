// Package analysis is the performance administrator. It keeps a fabric's last few
// sweeps as images, and says from them which links are hot or sick.
//
// A collector calls [Administrator.Describe] when its ports change and
// [Administrator.Record] after each sweep. Everything else is a query. An image
// never changes once recorded, so a query holds a lock only to find its image
// and cannot hold up the collector or another query.
package analysis

import (
	"time"

	"pmdaib/mad"
)

// NoPeer is the Peer of a port whose far end is not in the description.
const NoPeer = -1

// Port describes one port. GUID and Number are its identity.
type Port struct {
	GUID   mad.GUID // of the node
	Name   string   // of the node
	Peer   int32    // index of the cable's other end, or NoPeer
	LID    mad.LID  // on a switch, that of port 0
	Number uint8
	Type   mad.NodeType
	Link   mad.Link // active width and speed
	Best   mad.Link // the best that both ends have enabled; zero if unknown
	MTU    uint8    // PortInfo's code; 0 if unknown
	Down   bool
	// Aggregation marks the SHARP adapter inside a switch, which is no host.
	Aggregation bool
	// Skipped marks a port that this collector does not read. It is described
	// so that the port at the other end has a named neighbour.
	Skipped bool
}

type portID struct {
	guid   mad.GUID
	number uint8
}

func (p *Port) id() portID { return portID{p.GUID, p.Number} }

// LanesDown returns how many enabled lanes the link does without.
func (p *Port) LanesDown() int {
	if p.Down || !p.Link.Known() {
		return 0
	}
	return max(0, p.Best.Width.Lanes()-p.Link.Width.Lanes())
}

func (p *Port) slowed() bool { return !p.Down && p.Link.Known() && p.Link.Speed < p.Best.Speed }

// Reading is what one sweep learnt from one port. The zero Reading, or one no
// newer than the port's last, means that the port did not answer.
type Reading struct {
	// Totals never fall. Data is in bytes.
	Totals [mad.NumCounters]uint64
	// Valid names the counters that have a value.
	Valid mad.CounterSet
	// Saturated names those that are stuck at their maximum, whatever Valid
	// says. Their totals count as a lower bound.
	Saturated mad.CounterSet
	// Cleared says that somebody else cleared a counter since the last sweep.
	Cleared bool
	At      time.Time
}

// Sweep describes one pass over the ports.
type Sweep struct {
	Start    time.Time
	Duration time.Duration
	Managers []Manager // the master first; not to be changed afterwards
}

// Manager is a subnet manager.
type Manager struct {
	PortGUID mad.GUID
	Name     string
	LID      mad.LID
}
