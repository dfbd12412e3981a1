package web

import (
	"maps"
	"slices"
	"time"

	"pmdaib/internal/fabric"
	"pmdaib/internal/finding"
)

const (
	// mostEnded is how many ended findings of a kind the page is sent.
	mostEnded = 100
	// laneSteps is how finely a [History] divides its period.
	laneSteps = 360
)

// History is the findings that have ended in some period.
type History struct {
	Since time.Time `json:"since"`
	Until time.Time `json:"until"`
	// WholeFrom is the time from which the store has lost nothing.
	WholeFrom time.Time       `json:"wholeFrom"`
	Findings  []Finding       `json:"findings"`
	LeftOut   []finding.Count `json:"leftOut"`
	// Lanes keeps the times of findings that are left out from looking healthy. For each such
	// kind it has the worst severity in each step of the period, 0 for none.
	Lanes map[finding.Kind]*[laneSteps]int `json:"lanes"`
	// Trouble says why the store could not be read.
	Trouble string `json:"trouble,omitempty"`
}

// history is about some ports, where port 0 stands for all of a node, or with none about the whole fabric.
func (s Source) history(period time.Duration, places []fabric.Place) *History {
	now := time.Now()
	h := &History{Since: now.Add(-period), Until: now, Lanes: map[finding.Kind]*[laneSteps]int{}}
	concerns := func(end finding.End) bool {
		return slices.ContainsFunc(places, func(p fabric.Place) bool {
			return p.Node == end.GUID && (p.Port == end.Port || p.Port == 0 || end.Port == 0)
		})
	}
	past, err := s.Watcher.Past(h.Since, mostEnded, func(f *finding.Finding) bool {
		wanted := len(places) == 0 || f.Names(concerns)
		if wanted {
			h.addToLane(f)
		}
		return wanted
	})
	if err != nil {
		return &History{Trouble: err.Error()}
	}
	h.WholeFrom, h.Findings, h.LeftOut = past.WholeFrom, abridged(past.Findings), past.LeftOut
	maps.DeleteFunc(h.Lanes, func(kind finding.Kind, _ *[laneSteps]int) bool {
		return !slices.ContainsFunc(h.LeftOut, func(c finding.Count) bool { return c.Kind == kind })
	})
	return h
}

func (h *History) addToLane(f *finding.Finding) {
	if h.Lanes[f.Kind] == nil {
		h.Lanes[f.Kind] = new([laneSteps]int)
	}
	stepAt := func(at time.Time) int {
		return min(max(0, int(at.Sub(h.Since)/(h.Until.Sub(h.Since)/laneSteps))), laneSteps-1)
	}
	lane := h.Lanes[f.Kind]
	for step := stepAt(f.Since); step <= stepAt(*f.Until); step++ {
		lane[step] = max(lane[step], int(f.Severity))
	}
}
