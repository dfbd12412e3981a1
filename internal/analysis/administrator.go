package analysis

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"pmdaib/mad"
)

// Limits of the history.
const (
	DefaultHistory  = 10
	MaxFrozen       = 5  // images
	HoldersPerImage = 64 // freezes of one image
	Lease           = time.Minute
)

// Administrator keeps the history of one fabric. One goroutine at a time calls
// Describe and Record; any number may query.
type Administrator struct {
	// These belong to the collector.
	topology *topology
	tracks   []track // indexed like the newest image
	reading  Reading

	groups atomic.Pointer[[]*group]
	// Scores are worked out on demand, and kept for one image of each kind.
	newestScores, olderScores atomic.Pointer[scoreboard]
	index                     atomic.Pointer[portIndex] // of the topology last asked about
	user                      baselines

	// epoch keeps an image number from an earlier run, or from another fabric,
	// from naming one of these images.
	epoch uint64

	mu          sync.Mutex
	history     int
	ring        []*image // oldest first
	freezes     map[uint64]*freeze
	freezeCount uint16
	spare       *block // one that nobody holds any more
}

// track says which of a port's last totals a delta can start from, and from when.
type track struct {
	known mad.CounterSet
	at    time.Duration // since trackOrigin, which keeps the monotonic clock; 0 for never
}

var trackOrigin = time.Now()

// New returns an administrator that keeps so many images, or DefaultHistory for 0.
func New(history int) *Administrator {
	a := &Administrator{
		topology: &topology{},
		epoch:    uint64(1+rand.IntN(0x7FFF)) << epochShift,
		freezes:  map[uint64]*freeze{},
	}
	a.SetHistory(history)
	a.SetGroups(nil)
	return a
}

// SetHistory changes how many images are kept, from the next Record on.
func (a *Administrator) SetHistory(history int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.history = cmp.Or(history, DefaultHistory)
}

// Describe sets the ports of the sweeps to come, and keeps none of the slice.
// Ports may come, go and change places between calls. A description equal to
// the last costs only the comparison.
func (a *Administrator) Describe(ports []Port) {
	if !a.topology.describes(ports) {
		a.topology = newTopology(ports, a.topology)
	}
}

// Record adds a sweep as the newest image. It calls read once for each port of
// the description that is not Skipped, with a zeroed Reading to fill in.
func (a *Administrator) Record(sweep Sweep, read func(port int, reading *Reading)) {
	next, previous := a.beginImage(sweep)
	if next.moves = a.topology.placesIn(previous); next.moves != nil {
		tracks := make([]track, a.topology.size)
		for i, place := range next.moves {
			if place != nowhere {
				tracks[i] = a.tracks[place]
			}
		}
		a.tracks = tracks
	}
	var counters sample
	for i := range a.tracks {
		a.reading = Reading{}
		if !a.topology.port(int32(i)).Skipped {
			read(i, &a.reading)
		}
		next.before.get(next.formerPlace(int32(i)), &counters)
		a.tracks[i].advance(&counters, &a.reading)
		next.after.add(&counters)
	}

	a.mu.Lock()
	defer a.mu.Unlock()
	a.expireFreezes()
	a.ring = append(a.ring, next)
	for len(a.ring) > a.history {
		a.release(a.ring[0])
		a.ring = slices.Delete(a.ring, 0, 1)
	}
}

// beginImage returns an empty image, and the topology of the one before it.
func (a *Administrator) beginImage(sweep Sweep) (next *image, previous *topology) {
	next, previous = &image{sweep: sweep, topology: a.topology, sequence: 1, holds: 1, before: &block{}}, &topology{}
	a.mu.Lock()
	if len(a.ring) > 0 {
		newest := a.ring[len(a.ring)-1]
		next.sequence, next.interval = newest.sequence+1, sweep.Start.Sub(newest.sweep.Start)
		next.before, previous = newest.after, newest.topology
	}
	next.before.holds++
	next.after, a.spare = a.spare, nil
	a.mu.Unlock()
	if next.after == nil {
		next.after = &block{}
	}
	next.after.reset(a.topology.size, len(next.before.data))
	return next, previous
}

// timed holds the counters whose deltas are set against the port's interval or
// against each other, so that all must span the same two readings. An error
// counter's delta may reach further back, so that no error goes uncounted.
const timed = mad.TrafficCounters | 1<<mad.XmitWait

// advance turns a port's last sample into its next.
func (t *track) advance(s *sample, reading *Reading) {
	s.state = state{}
	at := reading.At.Sub(trackOrigin)
	read := (reading.Valid | reading.Saturated) & Counters
	if read == 0 || t.at != 0 && at <= t.at {
		return
	}
	s.saturated, s.cleared = reading.Saturated&Counters, reading.Cleared
	s.valid = read &^ s.saturated
	if t.at != 0 {
		s.interval = at - t.at
	}
	for c := range read.All() {
		total := reading.Totals[c]
		if s.saturated.Has(c) {
			total = max(total, s.totals[c])
		}
		if t.known.Has(c) && total >= s.totals[c] {
			s.continued |= 1 << c
		}
		s.totals[c] = total
	}
	t.known, t.at = t.known&^timed|s.valid, at
}

// Usage is the size of an administrator's history.
type Usage struct {
	History int // images kept
	Bytes   int // held by the images' counters
}

// Usage returns the size of the history.
func (a *Administrator) Usage() Usage {
	a.mu.Lock()
	defer a.mu.Unlock()
	blocks := map[*block]bool{}
	for _, held := range a.heldImages() {
		blocks[held.before], blocks[held.after] = true, true
	}
	usage := Usage{History: a.history}
	for b := range blocks {
		usage.Bytes += 4*cap(b.offsets) + cap(b.data)
	}
	return usage
}
