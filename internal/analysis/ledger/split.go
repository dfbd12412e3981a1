package ledger

import (
	"math"
	"slices"
	"time"

	"pmdaib/internal/job"
)

// instant is a time in nanoseconds since 1970. Readings hold too many times for time.Time's size.
type instant int64

const never instant = math.MaxInt64

func instantOf(t time.Time) instant               { return instant(t.UnixNano()) }
func (i instant) add(d time.Duration) instant     { return i + instant(d) }
func (i instant) secondsTo(later instant) float64 { return time.Duration(later - i).Seconds() }

// stay is a job's time on one host.
type stay struct {
	*account
	from, until instant
}

func (s stay) covers(from, until instant) bool { return s.from <= from && until <= s.until }

// host is a node of the scheduler.
type host struct {
	meters []*meter
	// stays is in order of start.
	stays []stay
}

// arrange orders the stays, and calls shared for each that overlaps another. A job
// also gets the second in which it ended, unless that is when the next one began.
func (h *host) arrange(shared func(*account)) {
	slices.SortFunc(h.stays, func(a, b stay) int { return a.Start.Compare(b.Start) })
	var latest instant
	for i, s := range h.stays {
		if s.from < min(latest, s.until) || i+1 < len(h.stays) && h.stays[i+1].from < s.until {
			shared(s.account)
		}
		latest = max(latest, s.until)
	}
	for i, s := range h.stays {
		succeeds := func(next stay) bool { return next.from == s.until && next.account != s.account }
		if s.until != never && !slices.ContainsFunc(h.stays, succeeds) {
			h.stays[i].until = s.until.add(job.Resolution)
		}
	}
}

// settle gives the jobs all the traffic up to a time. An interval longer than
// patience says too little of its parts, and goes only to the jobs that span it.
func (h *host) settle(upTo instant, patience time.Duration) {
	for _, m := range h.meters {
		done := 0
		for ; done+1 < len(m.readings) && m.readings[done+1].at <= upTo; done++ {
			from, until := m.readings[done].at, m.readings[done+1].at
			used, known := m.readings[done+1].since(m.readings[done])
			cuts := h.cuts(from, until)
			switch {
			case !known:
			case len(cuts) == 0:
				m.lastRate = used.times(1 / from.secondsTo(until))
				if !h.credit(from, until, used) {
					m.idleRate = m.lastRate
				}
			case until > from.add(patience):
				h.credit(from, until, used)
			default:
				h.split(m, slices.Concat([]instant{from}, cuts, []instant{until}), used)
			}
			m.steady = known && len(cuts) == 0
		}
		m.readings = slices.Delete(m.readings, 0, done)
	}
}

// cuts returns the times within an interval at which a job began or ended, in order.
func (h *host) cuts(from, until instant) (cuts []instant) {
	for _, s := range h.stays {
		for _, at := range [...]instant{s.from, s.until} {
			if from < at && at < until {
				cuts = append(cuts, at)
			}
		}
	}
	slices.Sort(cuts)
	return slices.Compact(cuts)
}

// credit gives some traffic to every job that spans a time, and reports whether any does.
func (h *host) credit(from, until instant, used usage) (occupied bool) {
	for _, s := range h.stays {
		if s.covers(from, until) {
			occupied = true
			s.Add(job.Totals{
				InBytes: uint64(math.Round(used[in])), OutBytes: uint64(math.Round(used[out])),
				Counted: max(0, from.secondsTo(until)-used[cleared]),
				Stalled: used[stalled], Judged: used[judged], Overrun: min(used[overrun], from.secondsTo(until)),
			})
		}
	}
	return occupied
}

// split divides an interval's traffic among its parts. Dividing by time alone would
// give an idle host a share of its job's traffic, and a quiet job a share of the
// busy one before it. So an idle host, and jobs that are followed by others, are
// taken to keep their last rate. The other parts divide the rest by time.
func (h *host) split(m *meter, bounds []instant, used usage) {
	type part struct {
		from, until instant
		seconds     float64
		rate        *usage // nil if it is not known
	}
	var parts []part
	occupied := 0
	for i, from := range bounds[:len(bounds)-1] {
		p := part{from, bounds[i+1], from.secondsTo(bounds[i+1]), &m.idleRate}
		if slices.ContainsFunc(h.stays, func(s stay) bool { return s.covers(p.from, p.until) }) {
			p.rate, occupied = nil, occupied+1
		}
		parts = append(parts, p)
	}
	if parts[0].rate == nil && m.steady && occupied > 1 {
		parts[0].rate = &m.lastRate
	}
	var expected usage
	var otherSeconds float64
	for _, p := range parts {
		if p.rate == nil {
			otherSeconds += p.seconds
			continue
		}
		for i := range expected {
			expected[i] += p.rate[i] * p.seconds
		}
	}
	for _, p := range parts {
		var share usage
		for i := range share {
			switch {
			case p.rate == nil:
				share[i] = max(0, used[i]-expected[i]) * p.seconds / otherSeconds
			case expected[i] > 0:
				share[i] = p.rate[i] * p.seconds * min(1, used[i]/expected[i])
			}
		}
		share[stalled] = min(share[stalled], share[judged])
		h.credit(p.from, p.until, share)
	}
}
