package pa

import (
	"cmp"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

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
	tracks   []track // indexed like the topology
	reading  Reading

	groups atomic.Pointer[[]*group]
	// Scores are worked out on demand, and kept for one image of each kind.
	newestScores, olderScores atomic.Pointer[scoreboard]
	user                      baselines

	// epoch keeps an image number from an earlier run, or from another fabric,
	// from naming one of these images.
	epoch uint64

	mu          sync.Mutex
	history     int
	ring        []*image // oldest first
	freezes     map[uint64]*freeze
	freezeCount uint16
	spare       samples // of an image that nobody holds any more
}

// track is what the next delta of one port is measured from.
type track struct {
	totals [mad.NumCounters]uint64
	known  mad.CounterSet
	at     time.Duration // since trackOrigin, which keeps the monotonic clock; 0 for never
}

var trackOrigin = time.Now()

// New returns an administrator that keeps so many images, or DefaultHistory for 0.
func New(history int) *Administrator {
	a := &Administrator{
		topology: &topology{},
		epoch:    uint64(1+rand.IntN(0x7FFF)) << epochShift,
		history:  cmp.Or(history, DefaultHistory),
		freezes:  map[uint64]*freeze{},
	}
	a.SetGroups(nil)
	return a
}

// Describe sets the ports of the sweeps to come, and keeps none of the slice.
// Ports may come, go and change places between calls. A description equal to
// the last costs only the comparison.
func (a *Administrator) Describe(ports []Port) {
	old := a.topology
	if old.describes(ports) {
		return
	}
	a.topology = newTopology(ports, old)

	moved := len(ports) != old.size
	for i := 0; i < len(ports) && !moved; i++ {
		moved = ports[i].id() != old.port(int32(i)).id()
	}
	if !moved {
		return
	}
	places := make(map[portID]int32, old.size)
	for i := range int32(old.size) {
		places[old.port(i).id()] = i
	}
	tracks := make([]track, len(ports))
	for i := range ports {
		if place, found := places[ports[i].id()]; found {
			tracks[i] = a.tracks[place]
		}
	}
	a.tracks = tracks
}

// Record adds a sweep as the newest image. It calls read once for each port of
// the description that is not Skipped, with a zeroed Reading to fill in.
func (a *Administrator) Record(sweep Sweep, read func(port int, reading *Reading)) {
	next := a.beginImage(sweep)
	for i := range a.tracks {
		a.reading = Reading{}
		if !a.topology.port(int32(i)).Skipped {
			read(i, &a.reading)
		}
		counters := a.tracks[i].advance(&a.reading)
		next.samples.add(&counters)
	}

	a.mu.Lock()
	defer a.mu.Unlock()
	a.expireFreezes()
	a.ring = append(a.ring, next)
	for len(a.ring) > a.history {
		a.release(a.ring[0])
		a.ring = append(a.ring[:0], a.ring[1:]...)
	}
}

func (a *Administrator) beginImage(sweep Sweep) *image {
	a.mu.Lock()
	next := &image{sweep: sweep, topology: a.topology, sequence: 1, holds: 1, samples: a.spare}
	a.spare = samples{}
	size := 0
	if len(a.ring) > 0 {
		newest := a.ring[len(a.ring)-1]
		next.sequence = newest.sequence + 1
		next.interval = sweep.Start.Sub(newest.sweep.Start)
		size = len(newest.samples.data)
	}
	a.mu.Unlock()
	next.samples.reset(a.topology.size, size)
	return next
}

// timed holds the counters whose deltas are set against the port's interval or
// against each other, so that all must span the same two readings. An error
// counter's delta may reach further back, so that no error goes uncounted.
const timed = mad.TrafficCounters | 1<<mad.XmitWait

// advance moves the track to a reading, and returns what the image keeps of it.
func (t *track) advance(reading *Reading) sample {
	var s sample
	at := reading.At.Sub(trackOrigin)
	if read := (reading.Valid | reading.Saturated) & Counters; read != 0 && (t.at == 0 || at > t.at) {
		s.saturated, s.cleared = reading.Saturated&Counters, reading.Cleared
		s.valid = read &^ s.saturated
		if t.at != 0 {
			s.interval = at - t.at
		}
		for c := range read.All() {
			total := reading.Totals[c]
			if s.saturated.Has(c) {
				total = max(total, t.totals[c])
			}
			if t.known.Has(c) && total >= t.totals[c] {
				s.deltas[c] = total - t.totals[c]
				s.hasDelta |= 1 << c
			}
			t.totals[c] = total
		}
		s.hasDelta &= s.valid
		t.known, t.at = t.known&^timed|s.valid, at
	}
	s.totals = t.totals
	return s
}

// Usage is the size of an administrator's history.
type Usage struct {
	History int // images kept
	Bytes   int // held by the images' counters, and by what the next one is measured from
}

// Usage returns the size of the history.
func (a *Administrator) Usage() Usage {
	a.mu.Lock()
	defer a.mu.Unlock()
	usage := Usage{History: a.history, Bytes: a.spare.size()}
	for _, held := range a.heldImages() {
		usage.Bytes += held.samples.size()
	}
	if len(a.ring) > 0 {
		usage.Bytes += a.ring[len(a.ring)-1].topology.size * int(unsafe.Sizeof(track{}))
	}
	return usage
}
