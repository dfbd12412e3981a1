package collector

import (
	"cmp"
	"time"
)

// StreamID tells one client's repeated fetch of the same values from any other.
type StreamID struct {
	Client  int32
	Request uint64
}

// A client divides the change in a counter by the time between its fetches. That
// is right whatever the age of the readings, as long as the age is the same each
// time. These are the shares of its interval by which the age may differ.
const (
	// ageTolerance is the promise on rates, less a little for encoding.
	ageTolerance = 0.018
	// looseTolerance holds where no sweep can be timed for the fetch. The
	// difference is then noise, and only a gross one is worth a gap.
	looseTolerance = 0.05
	minLooseSlack  = 100 * time.Millisecond
)

const (
	// headroom is how much longer than it needs a timed sweep is given, within
	// maxSpread of the client's interval. Reading errors port by port can double the work.
	headroom   = 2
	maxSpread  = 0.4
	maxStreams = 256
)

// stream is the history of one StreamID.
type stream struct {
	began, arrived, answered time.Time
	// A client keeps either a steady period, or a steady pause after each answer.
	period, pause time.Duration
	keepsPause    bool
	// prepared says that the next fetch needs no further sweep to be started for it.
	prepared bool

	// The newest sweep at its last fetch, whether it was given that, and whether it waited for it to end.
	sweep          Sweep
	served, joined bool
}

func share(d time.Duration, fraction float64) time.Duration {
	return time.Duration(float64(d) * fraction)
}

// arrive records a fetch.
func (s *stream) arrive(now time.Time) {
	if !s.arrived.IsZero() {
		period, pause := now.Sub(s.arrived), now.Sub(s.answered)
		s.keepsPause = s.period != 0 && (pause-s.pause).Abs() < (period-s.period).Abs()
		s.period, s.pause = period, pause
	}
	s.arrived, s.prepared = now, true
}

// expected returns when the next fetch should come.
func (s *stream) expected() time.Time {
	if s.keepsPause {
		return s.answered.Add(s.pause)
	}
	return s.arrived.Add(s.period)
}

// timed reports whether sweeps are worth planning for the stream. One that is
// too short to matter is simply made when the fetch comes.
func (s *stream) timed(sweeper *sweeper) bool {
	return s.period >= time.Second/2 && (sweeper.natural > share(s.period, ageTolerance) || sweeper.estimate() > HoldLimit/2)
}

// outranks settles who gets the sweep when there is no room for two. The
// shorter period leads, since a longer one can often ride on its sweeps.
func (s *stream) outranks(other *stream) bool {
	return cmp.Or(cmp.Compare(s.period.Round(time.Second), other.period.Round(time.Second)), s.began.Compare(other.began)) < 0
}

// plan times a sweep to be as old at the next fetch as the last one was. For a
// stream with no age to keep, it ends shortly before, and is spread over a set
// time, so that each port's turn stays put even if the fabric's pace varies.
func (s *stream) plan(sweeper *sweeper, earliest time.Time) (plan, bool) {
	if s.prepared || !s.timed(sweeper) || 2*sweeper.estimate() > s.period {
		return plan{}, false
	}
	spread := min(share(sweeper.natural, headroom), share(s.period, maxSpread))
	// The last switch is still being read when the spread ends, and GUIDs are confirmed after that.
	age, slack := spread+sweeper.natural, sweeper.natural/2
	// A long sweep at full speed is too unsteady to be worth repeating.
	if s.served && (s.sweep.spread != 0 || sweeper.estimate() < HoldLimit) {
		spread, age, slack = s.sweep.spread, s.answered.Sub(s.sweep.Reading), 0
	}
	at := s.expected().Add(-age - sweeper.prelude)
	// Starting a little late only holds the fetch a little.
	return plan{at: latest(at, earliest), spread: spread, stream: s}, at.Add(slack + HoldLimit/2).After(earliest)
}

// ripeAt returns when, from now on, a sweep is best given to the stream: once it
// is nearly as old as the last one was. That holds for one that ended too late to
// be given too, as others will.
func (s *stream) ripeAt(now time.Time, sweep *Sweep) time.Time {
	if !s.served && !s.joined {
		return now
	}
	return latest(now, s.answered.Add(share(sweep.Reading.Sub(s.sweep.Reading), 1-ageTolerance/4)))
}

// answer records that the fetch is answered from the newest sweep, and returns
// which ports would give the client a right rate. It must get no others.
func (s *stream) answer(now time.Time, sweeper *sweeper, joined bool) (aging, bool) {
	aging, ok := s.judge(now, sweeper, joined)
	s.answered, s.prepared = now, false
	s.sweep, s.served, s.joined = sweeper.last, ok, joined
	return aging, ok
}

// judge compares the newest sweep with the stream's last, and reports whether it will do.
func (s *stream) judge(now time.Time, sweeper *sweeper, joined bool) (aging, bool) {
	sweep, interval := &sweeper.last, now.Sub(s.answered)
	a := aging{
		before: s.sweep.turns, now: sweep.turns,
		shift: sweep.Reading.Sub(s.sweep.Reading) - interval, tolerance: share(interval, ageTolerance),
	}
	switch tooOften := max(interval, s.period) < share(sweeper.natural, 1/maxSpread); {
	case sweep.Count == s.sweep.Count:
		return aging{}, false // the same values again would say that nothing has flowed
	case !s.served, joined && s.joined && tooOften:
		return aging{}, true
	case tooOften, joined && !s.timed(sweeper):
		a.tolerance = max(share(interval, looseTolerance), minLooseSlack)
	}
	return a, a.mostlySteady()
}
