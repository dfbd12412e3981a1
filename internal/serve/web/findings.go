package web

import (
	"time"

	"pmdaib/internal/finding"
	"pmdaib/mad"
)

// mostOpen is how many open findings of a kind the page is sent. It says how many it lacks.
const mostOpen = 200

// Finding is what the page shows of a [finding.Finding]. It has only the GUIDs of the
// nodes behind it, whose names the page knows and which would be most of its size.
type Finding struct {
	ID string `json:"id"`
	finding.Class
	Since    time.Time        `json:"since"`
	Until    *time.Time       `json:"until"`
	Ends     []finding.End    `json:"ends"`
	Evidence []finding.Figure `json:"evidence"`
	Text     string           `json:"text"`
	Advice   string           `json:"advice"`
	Behind   []mad.GUID       `json:"behind,omitempty"`
}

func abridged(findings []*finding.Finding) []Finding {
	list := make([]Finding, len(findings))
	for i, f := range findings {
		list[i] = Finding{ID: f.ID, Class: f.Class(), Since: f.Since, Until: f.Until, Ends: f.Ends, Evidence: f.Evidence, Text: f.Text, Advice: f.Advice}
		for _, end := range f.Behind {
			list[i].Behind = append(list[i].Behind, end.GUID)
		}
	}
	return list
}

// Health is the verdict and the open findings, as `pmdaib health` gives them.
type Health struct {
	Verdict  finding.Verdict `json:"verdict"`
	Findings []Finding       `json:"findings"`
	LeftOut  []finding.Count `json:"leftOut"`
}

func (s Source) health() *Health {
	board, shortlist := s.Watcher.Board(), finding.Shortlist{Most: mostOpen}
	shortlist.Add(board.Open...)
	kept, leftOut := shortlist.Result()
	return &Health{Verdict: board.Verdict(board.Open), Findings: abridged(kept), LeftOut: leftOut}
}
