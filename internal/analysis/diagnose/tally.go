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
	spans []finding.Rise
	// excess is all that has been counted since the threshold was passed, and overAt when that last held.
	excess finding.Rise
	overAt time.Time
	// old says that excess was on the counter before it was first read.
	old, critical bool
}

// add takes a count, and reports whether that passes the threshold.
func (t *tally) add(next finding.Rise, threshold finding.Rate, now time.Time) bool {
	start := next.To.Add(-threshold.Period)
	t.spans = slices.DeleteFunc(t.spans, func(s finding.Rise) bool { return !s.To.After(start) })
	if last := len(t.spans) - 1; last >= 0 && next.To.Sub(t.spans[last].From) <= threshold.Period/spansInPeriod {
		t.spans[last].To, t.spans[last].Count = next.To, t.spans[last].Count+next.Count
	} else {
		t.spans = append(t.spans, next)
	}
	whole, within := finding.Rise{From: t.spans[0].From, To: next.To}, 0.0
	for _, s := range t.spans {
		share := 1.0
		if s.From.Before(start) { // Nothing says when in a span its counts came.
			share = float64(s.To.Sub(start)) / float64(s.Span())
		}
		whole.Count, within = whole.Count+s.Count, within+share*float64(s.Count)
	}
	wasOver := !t.overAt.IsZero() && !t.old
	if wasOver {
		t.excess.To, t.excess.Count = next.To, t.excess.Count+next.Count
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
	return t.overAt.IsZero() && (len(t.spans) == 0 || now.Sub(t.spans[len(t.spans)-1].To) > threshold.Period)
}
