package collector

import (
	"context"
	"time"

	"pmdaib/internal/port"
	"pmdaib/mad"
)

const (
	// HoldLimit is the longest that a request keeps pmcd, and so all its clients, waiting.
	HoldLimit = 950 * time.Millisecond
	// MaxDirect is the most ports that a fetch reads by itself, not from a sweep.
	MaxDirect = 64
	// scrapeGap joins one client's fetches of different metrics into one visit.
	scrapeGap = 500 * time.Millisecond
	// startUp is how long after the start a request waits for the first results.
	startUp = 3 * time.Second
)

var directPace = port.Pace{Settle: 400 * time.Millisecond, SpotChecks: sweepSpotChecks}

// Served says which readings a fetch may be given.
type Served struct {
	// Since is the age of the oldest.
	Since time.Time
	// Rates is false if counters would give the client a wrong rate.
	Rates bool

	swept bool
	aging aging
}

// Of returns a port's state as the fetch may see it, which is nil if the port was
// never reached, and the counters that have a value. The lock must be held.
func (s *Served) Of(p *Port) (*port.Port, mad.CounterSet) {
	state := p.State
	if s.swept {
		state = state.AsSwept()
	}
	if state == nil || !s.Rates || !s.aging.steady(int(p.Instance)) {
		return state, 0
	}
	return state, state.Counters.Fresh(s.Since)
}

// AwaitStart waits for the first sweep, but only just after the start, so that
// a small fabric has its ports in the very first reply.
func (c *Collector) AwaitStart(ctx context.Context) {
	c.Lock()
	swept, waiting := c.sweeper.swept, c.sweeper.last.Count == 0 && c.uplink != nil && !c.discovery.failing
	c.Unlock()
	if left := startUp - time.Since(c.created); waiting && left > 0 {
		select {
		case <-swept:
		case <-ctx.Done():
		case <-time.After(left):
		}
	}
}

// Read refreshes some of the collector's ports for a fetch. A few are read on
// the spot. More come from a sweep: a new one if there is time before ctx ends,
// and otherwise the newest.
func (c *Collector) Read(ctx context.Context, id StreamID, ports []*Port, want port.Update) Served {
	c.Lock()
	if len(ports) > MaxDirect || len(ports) >= len(c.ports) {
		defer c.Unlock()
		return c.readFromSweep(ctx, id, want)
	}
	var targets []port.Target
	for _, p := range ports {
		if p.Swept() {
			targets = append(targets, port.Target{Port: p.State, Want: want})
		}
	}
	c.Unlock()
	since := time.Now()
	port.RefreshTogether(ctx, []port.Group{{Poller: c.poller, Targets: targets}}, directPace)
	return Served{Since: since, Rates: true}
}

// readFromSweep holds the lock, except while it waits.
func (c *Collector) readFromSweep(ctx context.Context, id StreamID, want port.Update) Served {
	s, now := &c.sweeper, time.Now()
	visiting := s.visiting(id.Client, now)
	stream := s.stream(id)
	stream.arrive(now)
	if extra := want &^ port.PerfData; extra != 0 {
		s.extra, s.extraUntil = s.extra|extra, now.Add(max(lanesMemory, 2*stream.period))
	}

	c.noteTurns()
	covers := func(read port.Update) bool { return read&want == want }
	reuse := covers(s.last.Read) && s.last.Count != stream.sweep.Count &&
		(now.Sub(s.last.Reading) < stream.period/100 || visiting && s.estimate() > quickSweep || s.isReadyFor(ctx, stream))
	before := s.last.Count
	for waits := 0; !reuse && waits < 2 && c.topology != nil && (s.last.Count == before || !covers(s.last.Read)); waits++ {
		if !c.awaitSweep(ctx, covers) {
			break
		}
	}
	joined := s.last.Count != before
	if ripe := stream.ripeAt(time.Now(), &s.last); stream.timed(s) && inTime(ctx, ripe) && ripe.After(time.Now()) {
		c.Unlock()
		time.Sleep(time.Until(ripe))
		c.Lock()
	}
	defer s.wake.send()
	c.noteTurns()
	if aging, rates := stream.answer(time.Now(), s, joined); s.last.Count > 0 && c.uplink != nil {
		return Served{Since: s.last.Start, Rates: rates, swept: true, aging: aging}
	}
	return Served{Since: time.Now()}
}

// isReadyFor reports whether the newest sweep is the best that a timed stream can get.
func (s *sweeper) isReadyFor(ctx context.Context, stream *stream) bool {
	ripe, stretched := stream.ripeAt(time.Now(), &s.last), s.last.spread != 0
	if !stream.timed(s) || !stream.served && !stretched || !inTime(ctx, ripe) {
		return false
	}
	// A sweep made on the spot cannot stand in for a stretched one, as its turns differ.
	_, ok := stream.judge(ripe, s, false)
	return ok || stream.sweep.spread != 0 && s.running.IsZero()
}

func inTime(ctx context.Context, at time.Time) bool {
	deadline, ok := ctx.Deadline()
	return !ok || !at.After(deadline)
}

// awaitSweep waits for the end of the sweep under way or of a new one, if that
// should come in time.
func (c *Collector) awaitSweep(ctx context.Context, covers func(port.Update) bool) bool {
	s := &c.sweeper
	end := s.running
	switch {
	case end.IsZero():
		end = latest(time.Now(), s.restUntil).Add(s.estimate())
	case !covers(s.reads):
		end = end.Add(2 * s.estimate())
	}
	if !inTime(ctx, end) {
		return false
	}
	if s.running.IsZero() {
		s.demanded = true
		s.wake.send()
	}
	swept := s.swept
	c.Unlock()
	defer c.Lock()
	select {
	case <-swept:
		return true
	case <-ctx.Done():
		return false
	}
}

// visiting reports whether a client has only just been answered, as when it
// works through the metrics a few at a time.
func (s *sweeper) visiting(client int32, now time.Time) bool {
	for id, stream := range s.streams {
		if id.Client == client && stream.sweep.Count == s.last.Count && now.Sub(stream.answered) < scrapeGap {
			return true
		}
	}
	return false
}

func (s *sweeper) stream(id StreamID) *stream {
	if known := s.streams[id]; known != nil {
		return known
	}
	if len(s.streams) >= maxStreams {
		var oldest StreamID
		oldestAt := time.Now()
		for other, stream := range s.streams {
			if stream.arrived.Before(oldestAt) {
				oldest, oldestAt = other, stream.arrived
			}
		}
		delete(s.streams, oldest)
	}
	s.streams[id] = &stream{began: time.Now()}
	return s.streams[id]
}

// Departed forgets a client.
func (c *Collector) Departed(client int32) {
	c.Lock()
	defer c.Unlock()
	for id := range c.sweeper.streams {
		if id.Client == client {
			delete(c.sweeper.streams, id)
		}
	}
}
