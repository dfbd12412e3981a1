package collector

import "time"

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
	// joinedTolerance holds between two sweeps that each ended as their fetch was
	// answered. Their difference is noise in the fabric, which only a gross one excuses withholding for.
	joinedTolerance = 0.05
	minJoinedSlack  = 100 * time.Millisecond
	// ageDrift is how fast a stream's sweeps are stretched or shortened.
	ageDrift = 0.008

	// headroom is how much longer than it needs a timed sweep is given.
	headroom   = 1.25
	maxStreams = 256
)

// stream is the history of one StreamID.
type stream struct {
	arrived, answered time.Time
	// A client keeps either a steady period, or a steady pause after each answer.
	period, pause time.Duration
	keepsPause    bool
	// prepared says that a sweep has been started for the next fetch.
	prepared bool

	// What it was last given.
	served bool
	sweep  Sweep
	joined bool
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

// plan times a sweep to end just after the stream's next fetch arrives. It is
// spread over a set time, so that each port is equally old at every fetch even
// if the fabric's pace varies. A sweep too short to matter needs none of this.
func (s *stream) plan(sweeper *sweeper, earliest time.Time) (plan, bool) {
	worthwhile := sweeper.natural > share(s.period, ageTolerance) || sweeper.estimate() > holdLimit/2
	if s.prepared || s.period < time.Second/2 || !worthwhile {
		return plan{}, false
	}
	spread := share(sweeper.natural, headroom)
	if s.served {
		drift := share(s.period, ageDrift)
		spread = min(max(spread, s.sweep.span()-drift), s.sweep.span()+drift)
	}
	if 2*(sweeper.prelude+sweeper.natural) > s.period {
		return plan{}, false // no rest would be left
	}
	spread = min(spread, share(s.period, 0.45))
	margin := min(max(s.period/100, 5*time.Millisecond), 200*time.Millisecond)
	at := s.expected().Add(margin - sweeper.prelude - max(spread, sweeper.natural))
	// Starting a little late only holds the fetch a little longer.
	return plan{at: latest(at, earliest), spread: spread, stream: s}, at.Add(holdLimit / 2).After(earliest)
}

// answer records that the fetch is answered from a sweep, and reports whether
// the client would get right rates from it. If not, it must get no counters.
func (s *stream) answer(now time.Time, sweep Sweep, joined bool) bool {
	ok := s.suits(now, &sweep, joined)
	if s.answered, s.prepared, s.served = now, false, ok; ok {
		s.sweep, s.joined = sweep, joined
	}
	return ok
}

func (s *stream) suits(now time.Time, sweep *Sweep, joined bool) bool {
	if sweep.Count == s.sweep.Count {
		return false // the same values again would say that nothing has flowed
	}
	if !s.served {
		return true
	}
	interval := now.Sub(s.answered)
	tolerance := share(interval, ageTolerance)
	if joined && s.joined {
		if interval < 3*sweep.span() {
			return true // too often for any promise
		}
		tolerance = max(share(interval, joinedTolerance), minJoinedSlack)
	}
	// The first and the last port read stand for all.
	first, last := sweep.Reading.Sub(s.sweep.Reading), sweep.End.Sub(s.sweep.End)
	return (first-interval).Abs() <= tolerance && (last-interval).Abs() <= tolerance
}
