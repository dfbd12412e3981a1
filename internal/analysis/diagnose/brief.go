package diagnose

import (
	"slices"
	"time"

	"pmdaib/internal/fabric"
	"pmdaib/internal/finding"
)

// BriefFor is how long every finding can be seen, counting from when it became news.
// That is several samples of pmie, pmlogger or Prometheus, as their shipped files have them.
const BriefFor = 5 * time.Minute

// briefFindings returns those that have ended within [BriefFor] of becoming news, and so may have
// fallen between a client's samples. opened and ended hold those that have done so in this look.
func (l *look) briefFindings(opened, ended []*finding.Finding) []*finding.Finding {
	brief := slices.Concat(l.tracker.board.Brief, l.unreplaced(ended, opened))
	brief = slices.DeleteFunc(brief, func(f *finding.Finding) bool {
		// A fault that has returned speaks for itself.
		return l.Now.Sub(f.BecameNews()) >= BriefFor || l.tracker.open[f.ID] != nil || l.Muted != nil && l.Muted(f)
	})
	slices.SortFunc(brief, finding.WorstFirst)
	return brief
}

// unreplaced leaves out the findings that ended only because another has taken their
// place, as a dead switch does that of its last link. Nothing has been mended there.
func (l *look) unreplaced(ended, opened []*finding.Finding) []*finding.Finding {
	if len(ended) == 0 || l.Standby {
		return nil
	}
	taken := map[fabric.Place]bool{}
	for _, f := range opened {
		for _, end := range f.Ends {
			taken[end.Place()] = true
		}
	}
	isTaken := func(end finding.End) bool { return taken[end.Place()] || taken[end.Node().Place()] }
	return slices.DeleteFunc(ended, func(f *finding.Finding) bool { return l.explained[f.ID] || slices.ContainsFunc(f.Ends, isTaken) })
}
