package read

import (
	"context"
	"slices"
	"time"

	"pmdaib/internal/fabric"
	"pmdaib/internal/pace"
	"pmdaib/internal/snapshot"
)

const (
	// secondSweep brings the first rates soon after the start.
	secondSweep = time.Second
	// longestVisit is about what a switch takes that only just answers in time.
	longestVisit = 30 * time.Second
	// Sweeps go on reading optional counters for optionalMemory after a client has asked for them.
	// After a first request they do so only for firstMemory, since most are a pminfo that wanted everything.
	firstMemory, optionalMemory = 70 * time.Second, 5 * time.Minute
)

// sweeper is the schedule of the goroutine that sweeps, and what it has made.
type sweeper struct {
	// started is sent at each sweep.
	wake, started pace.Signal
	count         uint64
	running       bool
	// began is when the last sweep did, and busy how long it and the one before
	// it took, without the waits for stragglers.
	began time.Time
	busy  [2]time.Duration
	// demands holds, for each kind of optional counter, how clients have asked for it.
	demands map[snapshot.Update]demand

	// These are what snapshots show. The slices are replaced, never changed.
	complete, recent []*snapshot.Sweep
	optional         []*snapshot.Optional
	delay            time.Duration
	spotLimit        int
	pause            snapshot.Pause
	// spotRestUntil is when reading on the spot has had no more than its share of the time.
	spotRestUntil instant
}

// demand is a run of requests, none more than optionalMemory after the one before.
type demand struct{ first, last time.Time }

func (d demand) renewed() demand {
	if time.Since(d.last) > optionalMemory {
		d.first = time.Now()
	}
	d.last = time.Now()
	return d
}

// lasts allows a client twice as long to come back as it has been asking.
func (d demand) lasts(sweep time.Duration) bool {
	return time.Since(d.last) < min(optionalMemory, max(firstMemory, 2*sweep, 2*d.last.Sub(d.first)))
}

func newSweeper() sweeper {
	return sweeper{wake: pace.NewSignal(), started: pace.NewSignal(), spotLimit: maxOnTheSpot, spotRestUntil: -never, demands: map[snapshot.Update]demand{}}
}

// keepSweeping fills at most half of the time.
func (c *Collector) keepSweeping() {
	s := &c.sweeper
	for c.life.Err() == nil {
		interval := c.config.Sweep
		if len(s.complete) == 1 {
			interval = min(interval, secondSweep)
		}
		switch due := s.began.Add(max(interval, 2*s.busy[0])); {
		case c.topology == nil || c.uplink == nil:
			c.await(c.life, s.wake, time.Time{})
		case time.Now().Before(due):
			c.await(c.life, s.wake, due)
		default:
			c.sweep()
		}
	}
}

// startVisits starts a sweep's round of visits to some nodes.
func (c *Collector) startVisits(nodes []*node, urgent bool) *round {
	r := &round{core: c.core, jobs: make([]job, len(nodes)), sweepWants: snapshot.PerfData, urgent: urgent}
	if c.config.FabricLanes {
		r.sweepWants |= snapshot.Lanes
	} else if c.options.OneSweep {
		r.sweepWants |= snapshot.Lanes | snapshot.OnlyBlocks
	}
	for update, d := range c.sweeper.demands {
		if d.lasts(c.config.Sweep) {
			r.sweepWants |= update
		}
	}
	for i, n := range nodes {
		n.judgeSpeed()
		r.jobs[i].node = n
	}
	return r.begin()
}

// visitAhead reads some nodes ahead of all others, and waits for the prompt ones.
func (c *Collector) visitAhead(nodes ...*node) {
	r := c.startVisits(nodes, true)
	r.wait(c.life, r.done, patience)
}

func (c *Collector) sweep() {
	s, start, previous := &c.sweeper, time.Now(), c.sweeper.began
	s.began, s.running = start, true
	c.visitAhead(c.local) // Its link decides whether anything else can be reached.
	s.started.Send()
	c.measure()
	order := c.sweepOrder
	if s.count == 0 {
		order = firstOrder(order)
	}
	r := c.startVisits(order, false)
	for !c.awaitSweep(r) {
		if c.life.Err() != nil {
			r.abandon()
			return
		}
		c.visitAhead(c.local)
		// A sweep that has mostly waited has met many newly silent nodes, and links must not wait for its end.
		if r.flow.busy() < min(c.config.Sweep, time.Since(start))/2 {
			c.visitAhead(slices.DeleteFunc(slices.Clone(c.sweepOrder), func(n *node) bool { return !n.isSwitch() })...)
		}
		c.record(start, false)
	}
	if len(s.complete) == 0 { // Totals are about to be served.
		c.unlocked(c.files.MarkOutdated)
	}
	s.running = false
	c.discovery.wake.Send()
	if c.topology == nil {
		return
	}
	s.busy = [2]time.Duration{r.flow.busy(), s.busy[0]}
	s.count++
	c.adaptToPace()
	c.checkQuietLinks()
	c.reviewKeys()
	if r.sweepWants&snapshot.Lanes == 0 && !previous.IsZero() {
		c.callForBlocks(previous, start)
	}
	c.record(start, true)
	c.options.Swept(time.Since(start))
	if s.count == 1 {
		for _, n := range c.sweepOrder {
			n.schedule() // Its tick is now due.
		}
	}
	if c.topology.Source != fabric.FromFile {
		c.markReady()
	}
}

// awaitSweep waits until a sweep is done, or until its readings must be published
// if they are to be in time for the delay. It reports false if more than
// stragglers are left then. Those are picked up by the next sweep.
func (c *Collector) awaitSweep(r *round) (over bool) {
	limited, cancel := context.WithTimeout(c.life, c.sweeper.delay*3/10)
	defer cancel()
	return r.wait(limited, r.done, never) || c.life.Err() == nil && r.next == len(r.jobs) && r.flow.quiet() > r.flow.stall
}

func (c *Collector) lastSweepStart() instant {
	if last := c.Snapshot().LastSweep(); last != nil {
		return c.instantOf(last.Start)
	}
	return 0
}

// record publishes the ports' totals as a sweep.
func (c *Collector) record(start time.Time, complete bool) {
	s := &c.sweeper
	sweep := &snapshot.Sweep{Count: s.count, Start: start, Duration: time.Since(start), Ports: c.describePorts(), Manager: c.nameManager()}
	origin, previous := c.instantOf(start), c.lastSweepStart()
	s.optional = nil
	sweep.Fill(func(slot int32, counters *snapshot.Counters) {
		port := c.slots[slot]
		if port == nil || port.Foreign && !port.borrowed() {
			return
		}
		// What a late sweep has yet to renew is from the sweep before, and a straggler's readings may be older still.
		since := origin
		if n := port.node; n != nil && (n.sweeping || n.slow) && n.reachable() {
			since = previous - longestVisit
		} else if !complete {
			since = previous
		}
		port.totals.describe(since, origin, counters)
		counters.Lost, counters.Cleared, counters.Groups = port.lost, port.totals.cleared != noneCleared, port.optional.readSince(since)
		counters.Tick, counters.DataCleared = port.node.tick(), port.totals.cleared == dataCleared
		if port.Foreign { // Its traffic is its own collector's to tell.
			counters.Known, counters.Read, counters.At = counters.Known&^snapshot.Timed, counters.Read&^snapshot.Timed, port.totals.last.narrowAt.middle()-origin
		}
		if port.node == nil || port.node.state == silent {
			counters.Read, counters.Groups = 0, 0
		}
		if complete && counters.Read != 0 {
			port.lost, port.totals.cleared = counters.Saturated, noneCleared
		}
		if optional := port.optional.snapshot(); optional != nil {
			if s.optional == nil {
				s.optional = make([]*snapshot.Optional, len(c.slots))
			}
			s.optional[slot] = optional
		}
	})

	// One sweep that ended before the delayed moment must stay, as the earlier of two readings.
	oldest := 0
	for oldest+1 < len(s.recent) && time.Since(s.recent[oldest+1].Start)-s.recent[oldest+1].Duration > s.delay {
		oldest++
	}
	s.recent = slices.Concat(s.recent[oldest:], []*snapshot.Sweep{sweep})
	if complete {
		// The oldest image needs the sweep before it too.
		s.complete = slices.Concat(s.complete[max(0, len(s.complete)-c.config.Images):], []*snapshot.Sweep{sweep})
		if s.count == 1 {
			c.toSave.Send() // There are witnesses to save.
		}
	}
	c.publish(sweep.Ports)
}
