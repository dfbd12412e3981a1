package diagnose

import (
	"slices"
	"time"

	"pmdaib/internal/finding"
)

const (
	// spansInPeriod bounds the memory of a tally, however short the sweeps are.
	spansInPeriod = 8
	// criticalExcess is how many times its threshold makes a rate of errors critical.
	criticalExcess = 100
)

// tally follows one symptom at one port. It exists only while there is something to remember.
type tally struct {
	// spans holds what was counted within the threshold's period, the oldest first.
	spans []span
	// excess is all that has been counted since the threshold was passed, and overAt when that last held.
	excess span
	overAt time.Time
	// old says that excess was on the counter before it was first read.
	old, critical bool
}

// span is a count between two readings.
type span struct {
	from, to time.Time
	count    uint64
}

// add takes a count, and reports whether that passes the threshold.
func (t *tally) add(next span, threshold finding.Rate, now time.Time) bool {
	start := next.to.Add(-threshold.Period)
	t.spans = slices.DeleteFunc(t.spans, func(s span) bool { return !s.to.After(start) })
	if last := len(t.spans) - 1; last >= 0 && next.to.Sub(t.spans[last].from) <= threshold.Period/spansInPeriod {
		t.spans[last].to, t.spans[last].count = next.to, t.spans[last].count+next.count
	} else {
		t.spans = append(t.spans, next)
	}
	whole, within := span{from: t.spans[0].from, to: next.to}, 0.0
	for _, s := range t.spans {
		share := 1.0
		if s.from.Before(start) { // Nothing says when in a span its counts came.
			share = float64(s.to.Sub(start)) / float64(s.to.Sub(s.from))
		}
		whole.count, within = whole.count+s.count, within+share*float64(s.count)
	}
	wasOver := !t.overAt.IsZero() && !t.old
	if wasOver {
		t.excess.to, t.excess.count = next.to, t.excess.count+next.count
	}
	if threshold.Count > 0 && within < float64(threshold.Count+1) {
		return false
	}
	if !wasOver {
		t.excess, t.old = whole, false
	}
	t.overAt, t.critical = now, t.critical || within > criticalExcess*float64(max(1, threshold.Count))
	return true
}

// expire forgets an excess whose finding has ended, and reports whether nothing is left.
func (t *tally) expire(threshold finding.Rate, hold time.Duration, now time.Time) bool {
	if now.Sub(t.overAt) >= hold {
		*t = tally{spans: t.spans}
	}
	return t.overAt.IsZero() && (len(t.spans) == 0 || now.Sub(t.spans[len(t.spans)-1].to) > threshold.Period)
}
