package diagnose

import (
	"maps"
	"slices"

	"pmdaib/internal/fabric"
	"pmdaib/internal/finding"
	"pmdaib/internal/snapshot"
)

// runs holds the ports that have lost their link within a steady spell.
type runs map[fabric.Place]portRun

type portRun struct {
	finding.PortRun
	// witness is the other end, or zero if that is not read.
	witness fabric.Place
}

// resumeRuns takes up the stored runs. Earlier releases stored none, and kept only the count in an open finding.
func resumeRuns(open []*finding.Finding, memory *finding.Memory) runs {
	resumed := runs{}
	for _, f := range open {
		if i := slices.IndexFunc(f.Evidence, func(e finding.Figure) bool { return e.Name == finding.RunName }); i >= 0 && len(memory.Runs) == 0 {
			for _, end := range f.Ends {
				resumed[end.Place()] = portRun{PortRun: finding.PortRun{Place: end.Place(), Run: finding.ResumedRun(uint64(f.Evidence[i].Value), memory.At)}}
			}
		}
	}
	for _, run := range memory.Runs {
		resumed[run.Place] = portRun{PortRun: run}
	}
	return resumed
}

// toStore leaves out the losses that the other end has not counted. They never make a
// finding, and each host that reboots has one, so a whole cluster's would be stored every minute.
func (r runs) toStore() (stored []finding.PortRun) {
	for _, place := range slices.SortedFunc(maps.Keys(r), fabric.ComparePlaces) {
		if run := r[place]; run.witness == (fabric.Place{}) || r[run.witness].Retrains > 0 {
			stored = append(stored, run.PortRun)
		}
	}
	return stored
}

// addLosses reports whether the port is now flapping. total is its count of losses, with these.
func (c *counts) addLosses(l *look, now *reading, losses finding.Rise, total uint64) bool {
	place := now.port.Place()
	run := c.runs[place]
	run.Follow(losses)
	run.Place, run.Total, run.witness = place, total, fabric.Place{}
	if now.farIsRead {
		run.witness = now.port.PeerPlace()
	}
	c.runs[place], l.sawLoss = run, true
	return c.add(l, tallyKey{place, finding.Flaps}, losses) || c.neverSettles(now.port)
}

func (c *counts) neverSettles(p *snapshot.Port) bool {
	return c.runs[p.Place()].IsTooLong(c.thresholds[finding.Flaps])
}

// lostAgain reports whether a sweep shows one more loss than a reseating explains. Both ends
// must have counted it, since a node that restarts does not.
func (c *counts) lostAgain(p *snapshot.Port, sweep *snapshot.Sweep) bool {
	counted := func(run portRun) bool { return run.OutlastsRepair() && !run.Losses.To.Before(sweep.Start) }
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
