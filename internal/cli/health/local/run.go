package local

import (
	"time"

	"pmdaib/internal/finding"
)

const (
	// steadySpell is how long a link must stay up to end a run of losses.
	steadySpell = time.Hour
	// excusedRetrains is what one reseating explains: a retrain for each end of the cable.
	excusedRetrains = 2
	// runAllowance is the time whose share of max_flaps a whole run may have. A link that
	// never settles is faulty, even if it stays below that rate.
	runAllowance = 30 * time.Minute
	// runName stands for a run that is too long, among the symptoms that are held.
	runName = "flaps_in_a_row"
)

// run is the losses of a link since it last stayed up for a steady spell.
type run struct {
	// Losses ends with the last check that found one.
	Losses rise `json:"losses"`
	// Retrains counts the checks that found any, since one reseating may bounce a link several times.
	Retrains int `json:"retrains"`
}

// follow takes in the losses between two checks, which may be none.
func (r *run) follow(losses rise) {
	// Nothing says when they came, but they cut the time into spells, of which one is at least the mean.
	steady := losses.To.Sub(r.Losses.To).Seconds() / float64(losses.Count+1)
	if steady >= steadySpell.Seconds() || losses.To.Before(r.Losses.To) {
		*r = run{}
	}
	if losses.Count == 0 {
		return
	}
	if r.Retrains == 0 {
		r.Losses.From = losses.From
	}
	r.Losses.To, r.Losses.Count, r.Retrains = losses.To, r.Losses.Count+losses.Count, r.Retrains+1
}

// outlastsRepair reports whether the link has retrained more often than one reseating explains.
func (r *run) outlastsRepair() bool { return r.Retrains > excusedRetrains }

func (r *run) isTooLong(limit finding.Rate) bool {
	return r.outlastsRepair() && float64(r.Losses.Count) > limit.In(runAllowance)
}
