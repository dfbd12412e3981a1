// Package patest publishes made-up snapshots of a fabric, as a collector would,
// for the tests of what is worked out from them. It also runs Omni-Path's client.
package patest

import (
	"slices"
	"sync/atomic"
	"time"

	"pmdaib/internal/analysis"
	"pmdaib/internal/config"
	"pmdaib/internal/fabric"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// Interval is the time from one sweep to the next.
const Interval = 10 * time.Second

// HDR is the rate of every link, which carries 25,000 MB/s.
var HDR = mad.Link{Width: mad.Width4x, Speed: mad.HDR}

// Node is what a cable plugs into.
type Node struct {
	GUID mad.GUID
	Name string
	LID  mad.LID
	Role fabric.Role
}

// Counts holds what a port counts in one sweep.
type Counts map[mad.Counter]uint64

// Reading is what a port would answer if it were asked now.
type Reading struct {
	Totals [mad.NumCounters]uint64
	// Answers holds the counters that come back. Each of the others repeats its last reading.
	Answers         mad.CounterSet
	Saturated, Lost mad.CounterSet
	Cleared         bool
}

// Port is a port and its behaviour. A test may change any field between sweeps.
type Port struct {
	Node
	Number     uint8
	Link, Best mad.Link
	Tick       mad.Tick
	// Foreign and Silent are those of [snapshot.Port]. Such a port gives no readings.
	Down, Foreign, Silent bool

	Counts  Counts
	Reading Reading
	Late    time.Duration // how far into a sweep the port is read
	// Straggles has sweeps offer the last reading again, as they do for a slow node.
	Straggles bool

	peer *Port
	slot int32
	// last is the newest reading of each counter, and the two times are those of its timed ones.
	last       snapshot.Counters
	at, waitAt time.Time
}

// Fabric is a made-up fabric and its administrator.
type Fabric struct {
	*analysis.Administrator
	// Ports may be changed between sweeps. A port keeps its slot for as long as
	// it is here, and a new port takes the first vacant one.
	Ports []*Port
	Now   time.Time

	published atomic.Pointer[snapshot.Fabric]
	slots     []*Port
	// nodes gives equal nodes one pointer, so that their ports do not look changed.
	nodes map[snapshot.Node]*snapshot.Node
}

// New returns a fabric with no ports and the default config.
func New() *Fabric {
	f := &Fabric{Now: time.Now().Add(-time.Hour), nodes: map[snapshot.Node]*snapshot.Node{}}
	f.Administrator = analysis.New(f.published.Load)
	cfg := config.Default()
	cfg.Sweep = Interval
	f.published.Store(&snapshot.Fabric{
		Via: config.Via{Device: "ibsim0", Port: 1}, Config: cfg, Reachable: true, Ports: &snapshot.Ports{},
		Manager: snapshot.Manager{LID: 11, Known: true, GUID: 0x2c90300001101, Name: "node1"},
	})
	return f
}

// Cable adds both ends of a link.
func (f *Fabric) Cable(a Node, portOfA uint8, b Node, portOfB uint8) (*Port, *Port) {
	add := func(node Node, number uint8) *Port {
		port := &Port{Node: node, Number: number, Link: HDR, Best: HDR, Tick: mad.Tick{Code: 7}, Reading: Reading{Answers: mad.AllCounters}, slot: snapshot.NoSlot}
		f.Ports = append(f.Ports, port)
		return port
	}
	one, other := add(a, portOfA), add(b, portOfB)
	one.peer, other.peer = other, one
	return one, other
}

// Port returns the port at an address.
func (f *Fabric) Port(lid mad.LID, number uint8) *Port {
	return f.Ports[slices.IndexFunc(f.Ports, func(p *Port) bool { return p.LID == lid && p.Number == number })]
}

// Slot returns where the port stands in the newest snapshot, or [snapshot.NoSlot].
func (p *Port) Slot() int32 { return p.slot }

// Publish replaces the newest snapshot with an edited copy. Later snapshots keep the edit.
func (f *Fabric) Publish(edit func(*snapshot.Fabric)) {
	next := *f.Snapshot()
	edit(&next)
	f.published.Store(&next)
}

// Configure publishes an edited copy of the config.
func (f *Fabric) Configure(edit func(*config.Config)) {
	f.Publish(func(next *snapshot.Fabric) {
		next.Config = new(*next.Config)
		edit(next.Config)
	})
}

// Sweep describes the ports, and records so many sweeps.
func (f *Fabric) Sweep(times int) {
	f.Describe()
	for range times {
		f.Advance()
		f.Record()
	}
}

// Describe publishes the ports as they stand, as a discovery does between two sweeps.
func (f *Fabric) Describe() {
	f.assignSlots()
	var listed []int32
	for _, port := range f.Ports {
		if !port.Foreign {
			listed = append(listed, port.slot)
		}
	}
	f.Publish(func(next *snapshot.Fabric) {
		next.Ports = next.Ports.Next(int32(len(f.slots)), listed, func(slot int32, into *snapshot.Port) {
			if port := f.slots[slot]; port != nil {
				*into = f.describe(port)
			}
		})
	})
}

func (f *Fabric) assignSlots() {
	kept := make([]*Port, len(f.slots))
	for _, port := range f.Ports {
		if port.slot != snapshot.NoSlot {
			kept[port.slot] = port
		}
	}
	for slot, port := range f.slots {
		if port != nil && kept[slot] == nil {
			port.slot = snapshot.NoSlot
		}
	}
	vacant := 0
	for _, port := range f.Ports {
		if port.slot != snapshot.NoSlot {
			continue
		}
		for vacant < len(kept) && kept[vacant] != nil {
			vacant++
		}
		if vacant == len(kept) {
			kept = append(kept, nil)
		}
		kept[vacant], port.slot = port, int32(vacant)
	}
	f.slots = kept
}

func (f *Fabric) node(of *Port) *snapshot.Node {
	node := snapshot.Node{GUID: of.GUID, Name: of.Name, Role: of.Role}
	if f.nodes[node] == nil {
		f.nodes[node] = new(node)
	}
	return f.nodes[node]
}

func (f *Fabric) describe(p *Port) snapshot.Port {
	const mtu4096 = 5
	described := snapshot.Port{
		Node: f.node(p), Number: p.Number, LID: p.LID, Instance: p.slot,
		Peer: f.node(p.peer), PeerNumber: p.peer.Number, PeerSlot: p.peer.slot,
		State: mad.StateActive, Link: p.Link, Best: p.Best, MTU: mtu4096,
		StateKnown: true, LIDKnown: true, Expected: true, Present: true, Cabled: true, Silent: p.Silent, Foreign: p.Foreign,
		CountsLink: !p.Foreign && (p.peer.slot == snapshot.NoSlot || p.slot < p.peer.slot),
	}
	if p.Down { // Discovery still finds a switch's port without its cable, but no other.
		described.State, described.Link, described.Best = mad.StateDown, mad.Link{}, mad.Link{}
		described.Present, described.Cabled, described.Silent = p.Role == fabric.Switch, false, false
	}
	return described
}

// Advance lets one Interval pass.
func (f *Fabric) Advance() {
	f.Now = f.Now.Add(Interval)
	for _, port := range f.Ports {
		for counter, count := range port.Counts {
			port.Reading.Totals[counter] += count
		}
	}
}

// Record publishes a sweep of the ports that were last described.
func (f *Fabric) Record() {
	f.Publish(func(next *snapshot.Fabric) {
		sweep := &snapshot.Sweep{Count: 1, Start: f.Now, Duration: 250 * time.Millisecond, Ports: next.Ports, Manager: next.Manager}
		previous := next.LastSweep()
		if previous != nil {
			sweep.Count = previous.Count + 1
		}
		sweep.Fill(func(slot int32, counters *snapshot.Counters) {
			if port := f.slots[slot]; port != nil && !port.Foreign {
				port.read(f.Now, counters)
			}
		})
		// The oldest image needs the sweep before it too.
		next.Sweeps = slices.Concat(next.Sweeps[max(0, len(next.Sweeps)-next.Config.Images):], []*snapshot.Sweep{sweep})
	})
}

func (p *Port) read(start time.Time, counters *snapshot.Counters) {
	switch {
	case p.Silent:
		p.last.Read = 0
	case !p.Straggles:
		p.answer(start.Add(p.Late))
	}
	*counters = p.last
	counters.Tick = p.Tick
	if !p.at.IsZero() {
		counters.At = p.at.Sub(start)
	}
	if !p.waitAt.IsZero() {
		counters.WaitAt = p.waitAt.Sub(start)
	}
}

func (p *Port) answer(at time.Time) {
	now, last := &p.Reading, &p.last
	for counter := range now.Answers.All() {
		last.Totals[counter] = now.Totals[counter]
	}
	// What was full at the last reading has lost counts since, whatever it holds now.
	last.Lost = now.Lost | now.Saturated | last.Saturated
	last.Known, last.Read, last.Cleared = last.Known|now.Answers, now.Answers, now.Cleared
	last.Saturated = now.Saturated & last.Known
	if now.Answers&mad.TrafficCounters != 0 {
		p.at = at
	}
	if now.Answers.Has(mad.XmitWait) {
		p.waitAt = at
	}
}
