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
	// Notes are sentences about what the answer does not cover.
	Notes []string `json:"notes,omitempty"`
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
