package diagnose

import (
	"slices"
	"time"

	"pmdaib/internal/fabric"
	"pmdaib/internal/finding"
	"pmdaib/internal/snapshot"
)

// runs holds the ports that have lost their link within a steady spell.
type runs map[fabric.Place]finding.Run

// resumeRuns takes up those of the findings that were open when the collector stopped.
func resumeRuns(open []*finding.Finding, stopped time.Time) runs {
	resumed := runs{}
	for _, f := range open {
		if i := slices.IndexFunc(f.Evidence, func(e finding.Figure) bool { return e.Name == finding.RunName }); i >= 0 {
			for _, end := range f.Ends {
				resumed[end.Place()] = finding.ResumedRun(uint64(f.Evidence[i].Value), stopped)
			}
		}
	}
	return resumed
}

func (r runs) follow(place fabric.Place, losses finding.Rise) {
	run := r[place]
	run.Follow(losses)
	r[place] = run
}

func (c *counts) neverSettles(p *snapshot.Port) bool {
	return c.runs[p.Place()].IsTooLong(c.thresholds[finding.Flaps])
}

// lostAgain reports whether a sweep shows one more loss than a reseating explains. Both ends
// must have counted it, since a node that restarts does not.
func (c *counts) lostAgain(p *snapshot.Port, sweep *snapshot.Sweep) bool {
	counted := func(run finding.Run) bool { return run.OutlastsRepair() && !run.Losses.To.Before(sweep.Start) }
	return p.Peer != nil && counted(c.runs[p.Place()]) && counted(c.runs[p.PeerPlace()])
}

// runOf returns the losses of a link that never settles, or 0. An end that has restarted has ended the run.
func (l *look) runOf(kind finding.Kind, ends link) uint64 {
	if kind != finding.LinkFlapping {
		return 0
	}
	c := &l.tracker.counts
	var counts []uint64
	for _, end := range ends {
		if p := l.portAt(end.Place()); p != nil && c.neverSettles(p) && l.farEndAgrees(p, c.neverSettles) {
			counts = append(counts, c.runs[p.Place()].Losses.Count)
		}
	}
	if len(counts) == 0 {
		return 0
	}
	return slices.Min(counts) // The other end has also counted this one's restarts.
}

// mayNeverSettle keeps a finding open from one loss to the next, even if they are further apart than the hold.
func mayNeverSettle(l *look, f *finding.Finding) bool { return l.runOf(f.Kind, f.Ends) > 0 }
