package health

import (
	"time"

	"pmdaib/internal/finding"
)

// Past is some of the findings that have ended.
type Past struct {
	// Findings are in the order of [finding.WorstFirst], each as bad as it ever was.
	Findings []*finding.Finding
	LeftOut  []finding.Count
	// WholeFrom is the time from which the history has lost nothing.
	WholeFrom time.Time
}

// Past returns up to most of each kind that have ended since some time, and whose outline
// is wanted. Unlike Answer, it never holds up the working out of new findings.
func (w *Watcher) Past(since time.Time, most int, wanted func(outline *finding.Finding) bool) (past Past, err error) {
	shortlist, now := finding.Shortlist{Most: most}, time.Now()
	_, coverage, err := w.recorder.ended(since, now, func(outline *finding.Finding) bool {
		if wanted(outline) {
			shortlist.Add(outline)
		}
		return false
	})
	if err != nil {
		return Past{}, err
	}
	past.WholeFrom = coverage.WholeFrom
	past.Findings, past.LeftOut = shortlist.Result()
	past.Findings, err = w.fillIn(past.Findings, since, now)
	return past, err
}
