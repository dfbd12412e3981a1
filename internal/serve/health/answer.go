package health

import (
	"fmt"
	"slices"
	"time"

	"pmdaib/internal/analysis"
	"pmdaib/internal/analysis/diagnose"
	"pmdaib/internal/config"
	"pmdaib/internal/finding"
	"pmdaib/internal/snapshot"
)

// MaxEnded is the most findings from the history in one answer.
const MaxEnded = 10_000

// Question is what `pmdaib health` asks.
type Question struct {
	// Nodes holds words for [config.ParseTargets]. None stands for the whole fabric.
	Nodes []string `json:"nodes,omitempty"`
	// Since is zero for the findings that are open now. Until is zero for now.
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
}

// Answer is what is known of one fabric, or of one collector's share of it.
type Answer struct {
	Verdict  finding.Verdict    `json:"verdict"`
	Findings []*finding.Finding `json:"findings"`
	Notes    []string           `json:"notes,omitempty"`

	Share config.Share `json:"share"`
	// Links and Nodes count those that are watched. Chosen counts the nodes that the question names.
	Links, Nodes, Chosen int
	// Unmatched holds the question's words that name no node here.
	Unmatched []string `json:"unmatched,omitempty"`
	// Standby says that another of the collector's ports watches this fabric.
	Standby bool `json:"standby,omitempty"`
}

// Answer answers from the newest snapshot.
func (w *Watcher) Answer(question Question) (*Answer, error) {
	f, board, _ := w.look()
	answer, wanted, err := begin(f, board, question)
	if err != nil || question.Since.IsZero() {
		return answer, err
	}
	since, until, now := question.Since, question.Until, time.Now()
	if until.IsZero() || until.After(now) {
		until = now
	}
	ended, more, wholeFrom, err := w.recorder.ended(since, until, wanted, MaxEnded)
	if err != nil {
		return nil, err
	}
	// One that has ended since the look is in both lists.
	isEnded := map[occurrence]bool{}
	for _, f := range ended {
		isEnded[occurrenceOf(f)] = true
	}
	open := slices.DeleteFunc(answer.Findings, func(f *finding.Finding) bool { return !f.During(since, until) || isEnded[occurrenceOf(f)] })
	answer.Findings, answer.Notes = slices.SortedFunc(slices.Values(append(open, ended...)), finding.WorstFirst), nil
	answer.Verdict = judgePeriod(answer.Findings, since, until)
	if more > 0 {
		answer.Notes = append(answer.Notes, fmt.Sprintf("%d lesser or older findings are left out; ask for a shorter time.", more))
	}
	if wholeFrom.After(since) {
		answer.Notes = append(answer.Notes, fmt.Sprintf("The history is whole only from %s.", wholeFrom.Format(time.RFC3339)))
	}
	if answer.Verdict == finding.Healthy && !wholeFrom.Before(until) {
		answer.Verdict = finding.Unknown
	}
	return answer, nil
}

// judgePeriod takes blindness for a warning, unless it lasted throughout.
func judgePeriod(findings []*finding.Finding, since, until time.Time) finding.Verdict {
	var counted []*finding.Finding
	for _, f := range findings {
		if f.Kind == finding.Blind && (f.Since.After(since) || !f.Open() && f.Until.Before(until)) {
			f = &finding.Finding{Kind: f.Kind, Severity: finding.Warning, Muted: f.Muted}
		}
		counted = append(counted, f)
	}
	return finding.Judge(counted)
}

// AnswerOnce judges a fabric that has been swept for this one question.
func AnswerOnce(f *snapshot.Fabric, question Question) (*Answer, error) {
	tracker := diagnose.New(nil, nil)
	tracker.OneLook = true
	answer, _, err := begin(f, tracker.Update(f, diagnose.Input{Now: time.Now()}).Board, question)
	return answer, err
}

// begin answers with the open findings, and returns the test for those that the question is about.
func begin(f *snapshot.Fabric, board *diagnose.Board, question Question) (*Answer, func(*finding.Finding) bool, error) {
	census, wanted := analysis.Count(f), func(*finding.Finding) bool { return true }
	answer := &Answer{
		Share: f.Config.Share, Standby: f.Standby, Links: int(census.Links + census.LinksDown),
		Nodes: int(census.Switches + census.Hosts + census.Routers + census.AggregationNodes),
	}
	if len(question.Nodes) > 0 && f.Discovery.Topology != nil {
		targets, err := config.ParseTargets(question.Nodes)
		if err != nil {
			return nil, nil, err
		}
		matched := map[string]bool{}
		scope := diagnose.NewScope(f, func(node finding.End) bool {
			words := targets.Matching(node.Role, node.Name, node.GUID, 0, "")
			for _, word := range words {
				matched[word] = true
			}
			return len(words) > 0
		})
		answer.Chosen, answer.Unmatched = len(scope.Nodes), slices.DeleteFunc(targets.Words(), func(word string) bool { return matched[word] })
		// A fabric that has none of the nodes is no concern of theirs.
		wanted = func(f *finding.Finding) bool { return len(scope.Nodes) > 0 && scope.Covers(f) }
	}
	answer.Findings = slices.DeleteFunc(slices.Clone(board.Open), func(f *finding.Finding) bool { return !wanted(f) })
	answer.Verdict = board.Verdict(answer.Findings)
	if !board.Watching && f.Trouble == "" && !f.Standby {
		answer.Notes = append(answer.Notes, fmt.Sprintf("The first sweep through %v has not ended.", f.Via))
	}
	return answer, wanted, nil
}
