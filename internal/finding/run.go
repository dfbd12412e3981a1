package finding

import (
	"fmt"
	"time"
)

const (
	// RunName stands for a run that is too long, in a finding's evidence.
	RunName = "flaps_in_a_row"
	// SteadySpell is how long a link must stay up to end a run of losses.
	SteadySpell = time.Hour
	// excusedRetrains is what one reseating explains: a retrain for each end of the cable.
	excusedRetrains = 2
	// runAllowance is the time whose share of max_flaps a whole run may have. A link that
	// never settles is faulty, even if it stays below that rate.
	runAllowance = 30 * time.Minute
)

// Rise is a count that came at some time between two readings.
type Rise struct {
	From  time.Time `json:"from"`
	To    time.Time `json:"to"`
	Count uint64    `json:"count"`
}

// Span returns the time between the readings.
func (r Rise) Span() time.Duration { return r.To.Sub(r.From) }

// Run is the losses of a link since it last stayed up for a steady spell. It is stored as JSON.
type Run struct {
	// Losses ends with the last reading that found one.
	Losses Rise `json:"losses"`
	// Retrains counts the readings that found any, since one reseating may bounce a link several times.
	Retrains int `json:"retrains"`
	// Unwitnessed counts those of the retrains that only one end bears out. A restart of the other end looks the same.
	Unwitnessed int `json:"unwitnessed,omitempty"`
}

// ResumedRun returns a run that had been found too long at some time, and of which only the count was kept.
func ResumedRun(losses uint64, at time.Time) Run {
	return Run{Losses: Rise{From: at.Add(-runAllowance), To: at, Count: losses}, Retrains: excusedRetrains + 1}
}

// Follow takes in the losses between two readings, which may be none.
func (r *Run) Follow(losses Rise) {
	// Nothing says when they came, but they cut the time into spells, of which one is at least the mean.
	steady := losses.To.Sub(r.Losses.To).Seconds() / float64(losses.Count+1)
	if steady >= SteadySpell.Seconds() || losses.To.Before(r.Losses.To) {
		*r = Run{}
	}
	if losses.Count == 0 {
		return
	}
	if r.Retrains == 0 {
		r.Losses.From = losses.From
	}
	r.Losses.To, r.Losses.Count, r.Retrains = losses.To, r.Losses.Count+losses.Count, r.Retrains+1
}

// OutlastsRepair reports whether the link has retrained more often than one reseating and restarts of the other end explain.
func (r Run) OutlastsRepair() bool { return r.Retrains-r.Unwitnessed > excusedRetrains }

// HasTooMany reports whether the link has been lost more often than a whole run may be, whatever the cause.
func (r Run) HasTooMany(limit Rate) bool { return float64(r.Losses.Count) > limit.In(runAllowance) }

// IsTooLong reports whether the link never settles. A short burst is left to the rate itself, whose finding ends sooner.
func (r Run) IsTooLong(limit Rate) bool {
	return r.Retrains > excusedRetrains && r.Losses.Span() >= runAllowance && r.HasTooMany(limit)
}

// RunLimit words the most losses that a run may have.
func RunLimit(limit Rate) string {
	return fmt.Sprintf("%d without a steady %s", uint64(limit.In(runAllowance)), Span(SteadySpell))
}
