package finding

import (
	"fmt"
	"slices"
	"time"
)

// Report is the answer to "what is wrong?".
type Report struct {
	Verdict Verdict `json:"verdict"`
	// Scope says what was looked at, such as "19 links and 17 nodes".
	Scope string    `json:"scope"`
	At    time.Time `json:"at"`
	// Findings are in the order of [WorstFirst].
	Findings []*Finding `json:"findings"`
	// LeftOut counts those that there was no room for.
	LeftOut []Count `json:"left_out,omitempty"`
	// Notes are sentences about what the answer does not cover.
	Notes []string `json:"notes,omitempty"`
}

// Class is what findings are counted by.
type Class struct {
	Kind     Kind     `json:"kind"`
	Severity Severity `json:"severity"`
	Muted    bool     `json:"muted"`
}

// Class returns the finding's.
func (f *Finding) Class() Class { return Class{f.Kind, f.Severity, f.Muted} }

// Count is a number of findings.
type Count struct {
	Class
	Count int `json:"count"`
}

// Shortlist keeps the worst findings of each kind, and counts the others.
type Shortlist struct {
	// Most is how many of a kind it keeps.
	Most int

	kept    map[Kind][]*Finding
	leftOut map[Class]int
}

// Add offers some findings.
func (s *Shortlist) Add(findings ...*Finding) {
	if s.kept == nil {
		s.kept, s.leftOut = map[Kind][]*Finding{}, map[Class]int{}
	}
	for _, f := range findings {
		s.kept[f.Kind] = append(s.kept[f.Kind], f)
		if len(s.kept[f.Kind]) > 2*s.Most {
			s.trim(f.Kind)
		}
	}
}

func (s *Shortlist) trim(kind Kind) {
	kept := s.kept[kind]
	slices.SortFunc(kept, WorstFirst)
	for _, f := range kept[min(len(kept), s.Most):] {
		s.leftOut[f.Class()]++
	}
	s.kept[kind] = kept[:min(len(kept), s.Most)]
}

// Result returns what was kept, in the order of [WorstFirst], and what was not.
func (s *Shortlist) Result() (kept []*Finding, leftOut []Count) {
	for kind := range s.kept {
		s.trim(kind)
		kept = append(kept, s.kept[kind]...)
	}
	for class, count := range s.leftOut {
		leftOut = append(leftOut, Count{class, count})
	}
	slices.SortFunc(kept, WorstFirst)
	slices.SortFunc(leftOut, func(a, b Count) int {
		return WorstFirst(&Finding{Kind: a.Kind, Severity: a.Severity, Muted: a.Muted}, &Finding{Kind: b.Kind, Severity: b.Severity, Muted: b.Muted})
	})
	return kept, leftOut
}

// Verdict sums up a report. Its number is the exit status of `pmdaib health`.
type Verdict uint8

// Verdicts. Those between the two are the severities.
const (
	Healthy Verdict = 0
	Unknown Verdict = 3
)

var verdictNames = []string{Healthy: "healthy", Warning: "warning", Critical: "critical", Unknown: "unknown"}

func (v Verdict) String() string { return verdictNames[v] }

// MarshalText implements [encoding.TextMarshaler].
func (v Verdict) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (v *Verdict) UnmarshalText(text []byte) error {
	index := slices.Index(verdictNames, string(text))
	if index < 0 {
		return fmt.Errorf("unknown verdict %.32q", text)
	}
	*v = Verdict(index)
	return nil
}

// Judge returns the verdict on some findings, of which the muted do not count.
// A critical blindness makes it Unknown, unless something else is known to be critical.
func Judge(findings []*Finding) Verdict {
	worst, blind := Healthy, false
	for _, f := range findings {
		switch {
		case f.Muted:
		case f.Kind == Blind && f.Severity == Critical:
			blind = true
		default:
			worst = max(worst, Verdict(f.Severity))
		}
	}
	if blind && worst < Verdict(Critical) {
		return Unknown
	}
	return worst
}
