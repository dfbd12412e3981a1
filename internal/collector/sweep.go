package collector

import (
	"context"
	"slices"
	"time"

	"pmdaib/internal/analysis"
	"pmdaib/internal/port"
)

const (
	// sweepSpotChecks is how many GUIDs a sweep confirms unprompted.
	sweepSpotChecks = 4
	// secondImage brings the first rates soon after the start.
	secondImage = time.Second
	// lanesMemory is how long sweeps go on reading lanes after a client asked for them.
	lanesMemory = 5 * time.Minute
)

// Sweep is one complete pass over the fabric's counters.
type Sweep struct {
	// Start is before any of its readings. From Reading to End it read the
	// traffic counters; before that it confirmed LIDs and read lanes.
	Start, Reading, End time.Time
	// Count is its number, from 1.
	Count uint64
	// Read is what it read of each port.
	Read port.Update

	spread time.Duration // 0 if it ran at full speed
	// turns says when it read each port. It is filled in for the first client.
	turns turns
}

func (s *Sweep) span() time.Duration { return s.End.Sub(s.Reading) }

// LastSweep returns the newest complete sweep, whose Count is 0 if there is
// none. The lock must be held.
func (c *Collector) LastSweep() Sweep { return c.sweeper.last }

// sweeper is the schedule of the goroutine that sweeps.
type sweeper struct {
	wake  signal
	swept chan struct{} // closed and replaced after each sweep

	last Sweep
	// running is when the sweep under way should end, or zero.
	running time.Time
	reads   port.Update
	// restUntil keeps sweeps from filling more than half of the time.
	restUntil time.Time
	// natural is how long the traffic counters take at full speed, and prelude what comes before.
	natural, prelude, lastPrelude time.Duration

	demanded   bool
	imageAt    time.Time // when the next sweep for the PA is due
	images     int
	extra      port.Update // lanes and details that clients have asked for
	extraUntil time.Time
	streams    map[StreamID]*stream
}

// length returns how long a sweep with that spread should take.
func (s *sweeper) length(spread time.Duration) time.Duration {
	return s.prelude + max(s.natural, spread)
}

func (s *sweeper) estimate() time.Duration { return s.length(0) }

// plan is the next sweep.
type plan struct {
	at     time.Time
	spread time.Duration
	stream *stream // whose next fetch it is timed for
}

func (s *sweeper) next(now time.Time, interval time.Duration) plan {
	earliest := latest(now, s.restUntil)
	if s.demanded {
		return plan{at: earliest}
	}
	ahead := s.nextForClients(earliest)
	// A background sweep gives way to a client's, which serves as well.
	background := plan{at: latest(earliest, s.imageAt)}
	if ahead.stream != nil && ahead.at.Before(background.at.Add(min(3*s.estimate(), max(interval, 2*s.estimate())))) {
		return ahead
	}
	return background
}

// nextForClients returns the leading stream's plan, or an earlier one that leaves room for it.
func (s *sweeper) nextForClients(earliest time.Time) plan {
	var (
		plans  []plan
		leader plan
	)
	for _, candidate := range s.streams {
		if p, ok := candidate.plan(s, earliest); ok {
			if plans = append(plans, p); leader.stream == nil || candidate.outranks(leader.stream) {
				leader = p
			}
		}
	}
	first := leader
	for _, p := range plans {
		if p.at.Before(first.at) && !p.at.Add(2*s.length(p.spread)).After(leader.at) {
			first = p
		}
	}
	return first
}

func (c *Collector) sweep(ctx context.Context) {
	s := &c.sweeper
	for ctx.Err() == nil {
		c.Lock()
		now := time.Now()
		next, ready := s.next(now, c.config.Sweep), c.topology != nil
		c.Unlock()
		switch {
		case !ready:
			s.wake.sleep(ctx, time.Time{})
		case next.at.After(now):
			s.wake.sleep(ctx, next.at)
		default:
			c.sweepOnce(ctx, next)
		}
	}
}

func (c *Collector) sweepOnce(ctx context.Context, next plan) {
	s, start := &c.sweeper, time.Now()
	c.Lock()
	if next.stream != nil {
		next.stream.prepared = true
	}
	if start.After(s.extraUntil) {
		s.extra = 0
	}
	s.reads = port.PerfData | s.extra
	if c.config.FabricLanes {
		s.reads |= port.Lanes
	}
	s.demanded, s.running = false, start.Add(s.length(next.spread))
	targets, reads, natural := c.targets, s.reads, s.natural
	c.Unlock()

	if reads != port.PerfData {
		targets = slices.Clone(targets)
		for i := range targets {
			targets[i].Want = reads
		}
	}
	const settlePerPort = 100 * time.Microsecond
	pace := port.Pace{Settle: 250*time.Millisecond + settlePerPort*time.Duration(len(targets)), SpotChecks: sweepSpotChecks, Spread: next.spread, Sweep: true}
	var outcome port.Outcome
	if natural < quickSweep && next.spread == 0 {
		outcome = port.RefreshTogether(ctx, []port.Group{{Poller: c.poller, Targets: targets}}, pace)
	} else {
		outcome = c.poller.Refresh(ctx, targets, pace)
	}

	c.Lock()
	defer c.Unlock()
	c.finishSweep(Sweep{Start: start, Reading: outcome.Started, End: time.Now(), Read: reads, spread: next.spread}, outcome)
}

// quickSweep is one that costs less to repeat than to let age.
const quickSweep = 50 * time.Millisecond

func (c *Collector) finishSweep(sweep Sweep, outcome port.Outcome) {
	s := &c.sweeper
	s.running = time.Time{}
	close(s.swept)
	s.swept = make(chan struct{})
	if !outcome.Complete {
		s.restUntil = sweep.End.Add(max(sweep.End.Sub(sweep.Start), holdOff))
		c.lookForChanges(sweep.End)
		return
	}
	sweep.Count = s.last.Count + 1
	s.last = sweep
	s.learn(&sweep, outcome)
	s.restUntil = sweep.End.Add(s.length(sweep.spread))
	c.options.Swept(sweep.End.Sub(sweep.Start))

	for _, p := range c.ports {
		if p.State != nil {
			p.load.update(p.State, sweep.Start)
		}
	}
	c.lookForChanges(sweep.End)
	// A sweep that comes a little early for a client's sake still makes the image.
	if !sweep.Start.Before(s.imageAt.Add(-c.config.Sweep / 10)) {
		c.recordImage(&sweep)
		c.pickQuiet(sweep.End)
		interval := c.config.Sweep
		if s.images++; s.images == 1 {
			interval = min(interval, secondImage)
		}
		s.imageAt = sweep.Start.Add(interval)
	}
}

// learn updates the estimates, leaving out one-off waits for LIDs and stragglers.
func (s *sweeper) learn(sweep *Sweep, outcome port.Outcome) {
	prelude := sweep.Reading.Sub(sweep.Start)
	s.prelude, s.lastPrelude = min(prelude, s.lastPrelude), prelude

	took := sweep.span()
	if !outcome.Flowed.IsZero() {
		flowing := outcome.Flowed.Sub(sweep.Reading)
		took = min(took, flowing+flowing/4+time.Millisecond)
	}
	// One that kept its pace does not show how fast it could have gone.
	if sweep.spread == 0 || took > sweep.spread+s.natural {
		s.natural = took
	}
}

func (c *Collector) recordImage(sweep *Sweep) {
	var managers []analysis.Manager
	if m := c.manager; m.Known {
		managers = []analysis.Manager{{PortGUID: m.GUID, Name: m.Name, LID: m.LID}}
	}
	c.PA.Record(analysis.Sweep{Start: sweep.Start, Duration: sweep.End.Sub(sweep.Start), Managers: managers}, func(i int, reading *analysis.Reading) {
		p := c.described[i]
		if p == nil || p.State == nil {
			return
		}
		counters := &p.State.Counters
		read := counters.Read(sweep.Start)
		if read == 0 {
			return
		}
		for counter := range read.All() {
			reading.Totals[counter] = counters.Total(counter)
		}
		reading.Valid, reading.Saturated = counters.Fresh(sweep.Start), counters.Saturated()&read
		reading.At, reading.Cleared, p.clears = counters.ReadAt(), counters.Clears != p.clears, counters.Clears
	})
}
