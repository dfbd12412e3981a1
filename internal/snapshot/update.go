package snapshot

import "pmdaib/mad"

// Update is a set of things to read about a port.
type Update uint16

// What can be read of the port itself.
const (
	PortInfo Update = 1 << iota
	Traffic
	Errors // XmitWait too
	Lanes
	Details
	Levels // data by service level
	Name
	// OnlyBlocks narrows Lanes down to the uncorrectable FEC blocks.
	OnlyBlocks

	PerfData = Traffic | Errors
	// OptionalData is what no capability bit announces.
	OptionalData = Lanes | Details | Levels
)

// What can be read of the port at the other end of its cable.
const (
	peerShift = 8

	PeerInfo    = PortInfo << peerShift
	PeerTraffic = Traffic << peerShift
	PeerErrors  = Errors << peerShift
	PeerName    = Name << peerShift
)

// Own returns the part that is about the port itself.
func (u Update) Own() Update { return u & (1<<peerShift - 1) }

// OfPeer returns the part that is about the far end, as that end's own update.
func (u Update) OfPeer() Update { return u >> peerShift }

// Counters returns the standard counters that the update reads.
func (u Update) Counters() (counters mad.CounterSet) {
	if u&Traffic != 0 {
		counters |= mad.TrafficCounters
	}
	if u&Errors != 0 {
		counters |= mad.AllCounters &^ mad.TrafficCounters
	}
	return counters
}

// Needs is what a fetch reads of its ports.
type Needs struct {
	Update Update
	// Counters narrows down Update where each counter has a cost of its own, as
	// a file in sysfs has.
	Counters mad.CounterSet
}

// NeedsFor returns what must be read for these counters.
func NeedsFor(counters mad.CounterSet) Needs {
	needs := Needs{Counters: counters}
	for _, update := range [...]Update{Traffic, Errors} {
		if counters&update.Counters() != 0 {
			needs.Update |= update
		}
	}
	return needs
}

// And returns what the two need together.
func (n Needs) And(other Needs) Needs {
	return Needs{n.Update | other.Update, n.Counters | other.Counters}
}
