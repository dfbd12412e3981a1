package snapshot

import (
	"fmt"
	"strings"
	"time"

	"pmdaib/internal/config"
	"pmdaib/internal/fabric"
	"pmdaib/internal/fabric/plan"
	"pmdaib/internal/text/safetext"
	"pmdaib/mad"
)

// Fabric is all that a collector knows at one time.
type Fabric struct {
	Via    config.Via
	Config *config.Config
	// Reachable says that the local port is up and that discovery works. Without
	// that, nothing that is known of the links can be vouched for.
	Reachable bool
	// Trouble says why the fabric is not Reachable. It is "" while the collector
	// starts, and while it is on Standby for another that sweeps the same fabric.
	Trouble string
	Standby bool

	Ports     *Ports
	Manager   Manager
	Managers  Managers
	Discovery Discovery

	// Sweeps holds the last few complete sweeps, the oldest first.
	Sweeps []*Sweep
	// Recent holds the sweeps that reach back over Delay, the oldest first. A
	// sweep that ran late also stands there as it was at times before its end.
	Recent []*Sweep
	// Optional holds, by slot, the newest optional counters. It may be short.
	Optional []*Optional
	// Diagnostics is nil unless the config asks for them.
	Diagnostics Diagnostics

	// Delay is the age of the traffic that is served from the sweeps.
	Delay time.Duration
	// SpotLimit is the most ports that a fetch may have read on the spot.
	SpotLimit int
	Pause     Pause

	// Baseline is the cabling that the fabric is compared with, or nil.
	Baseline *fabric.Topology
	// Accepted is the state that an operator accepted last, or nil. A named file may since have become the Baseline.
	Accepted *fabric.Topology
	// Downed holds the LinkDowned counter, if it is not 0, of each free switch port that no sweep reads. It was read once.
	Downed map[fabric.Place]uint64
	// Spares holds the ports that a plan lists as free.
	Spares map[fabric.Place]bool
	// Differences says how the fabric differs from its baseline, if Compared is set.
	Differences []fabric.Difference
	Compared    bool
	// Miscabling says where the fabric departs from its plans or, where they are silent, from its baseline.
	Miscabling []plan.Mismatch
	// Problems describes each file that the config names and that is of no use.
	Problems []string
}

// Manager is the fabric's master subnet manager.
type Manager struct {
	LID mad.LID
	// Known says that GUID, which is its port's, and Name are up to date.
	Known   bool
	GUID    mad.GUID
	Name    string
	Changes uint64
}

// Managers is what the master subnet manager last said of itself and of others.
type Managers struct {
	// Missing says that it did not answer. It means nothing until Asked is set.
	Asked, Missing bool
	Listed         []ListedManager
}

// ListedManager is a subnet manager that the master knows of.
type ListedManager struct {
	GUID     mad.GUID // of its port
	Priority uint8
	IsMaster bool
}

// Discovery is the outcome of the last one.
type Discovery struct {
	// Topology is nil until Count is 1. A topology that was saved before a
	// restart shows only in the ports.
	Topology *fabric.Topology
	Names    fabric.Names
	Count    uint64
	At       time.Time
	Duration time.Duration
	// WholeAt is when the last one began that took nothing on trust, or zero. Names and rates may be that old.
	WholeAt time.Time
}

// Pause withholds counters after the age of what some fetches get has changed.
// A client that took one sample before the change and the next after it would
// work out a wrong rate, and might see a total fall.
type Pause struct {
	Until    time.Time
	Counters mad.CounterSet
	// The fetches concerned are those of more than Above ports, and at most UpTo.
	Above, UpTo int
}

// Withholds returns the counters that a fetch of so many ports does not get.
func (p Pause) Withholds(ports int, now time.Time) mad.CounterSet {
	if ports > p.Above && ports <= p.UpTo && now.Before(p.Until) {
		return p.Counters
	}
	return 0
}

// LastSweep returns the newest complete sweep, or nil.
func (f *Fabric) LastSweep() *Sweep {
	if len(f.Sweeps) == 0 {
		return nil
	}
	return f.Sweeps[len(f.Sweeps)-1]
}

// OptionalAt returns the newest optional counters of a slot, or nil.
func (f *Fabric) OptionalAt(slot int32) *Optional {
	if int(slot) >= len(f.Optional) {
		return nil
	}
	return f.Optional[slot]
}

// Saturated reports whether any counter of the port in a slot was stuck when last read.
func (f *Fabric) Saturated(slot int32) bool {
	sweep := f.LastSweep()
	if sweep == nil || !f.Ports.Holds(slot, sweep.Ports) {
		return false
	}
	return sweep.Status(slot).Saturated != 0 || len(f.OptionalAt(slot).FullLaneCounters()) > 0
}

// Unaccepted says in words what accepting the present state as the baseline would give up on.
func (f *Fabric) Unaccepted() string {
	const mostNamed = 20
	var links, nodes []string
	left := map[mad.GUID]bool{}
	for _, slot := range f.Ports.Listed {
		switch port := f.Ports.At(slot); {
		case !port.Expected:
		case port.CountsLink && port.Down() && port.Peer != nil:
			links = append(links, fmt.Sprintf("%s:%d to %s:%d", port.Node.Name, port.Number, port.Peer.Name, port.PeerNumber))
		case !port.Present && !left[port.Node.GUID] && f.Discovery.Topology != nil && f.Discovery.Topology.Node(port.Node.GUID) == nil:
			left[port.Node.GUID], nodes = true, append(nodes, port.Node.Name)
		}
	}
	for _, former := range f.FormerLinks() {
		links = append(links, fmt.Sprintf("%s:%d", safetext.Terminal(f.Discovery.Names.Of(former.Port.Node)), former.Port.Number))
	}
	list := func(what string, names []string) string {
		text := fmt.Sprintf("%s: %d", what, len(names))
		switch {
		case len(names) > mostNamed:
			return text + " (" + strings.Join(names[:mostNamed], ", ") + " and more)"
		case len(names) > 0:
			return text + " (" + strings.Join(names, ", ") + ")"
		}
		return text
	}
	return fmt.Sprintf("%s; %s; differences: %d", list("links down", links), list("nodes gone", nodes), len(f.Differences))
}

// PKeys holds the P_Key table of each end port that could be read.
type PKeys map[fabric.Place][]uint16
