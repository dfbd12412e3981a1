package health

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"pmdaib/internal/analysis"
	"pmdaib/internal/analysis/diagnose"
	"pmdaib/internal/config"
	"pmdaib/internal/finding"
	"pmdaib/internal/job"
	"pmdaib/internal/snapshot"
	"pmdaib/internal/store"
	"pmdaib/internal/text/plural"
)

// MaxOfOneKind is the most findings of one kind in an answer. It has room for all that can be open.
const MaxOfOneKind = diagnose.MaxOfOneKind + 1

// Question is what `pmdaib health` asks.
type Question struct {
	// Nodes holds words for [config.ParseTargets]. None stands for the whole fabric.
	Nodes []string `json:"nodes,omitempty"`
	// Since is zero for the findings that are open now. Until is zero for now.
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
	// Most is how many findings of a kind are wanted, or 0 for as many as can be.
	Most int `json:"most,omitempty"`
	// Felt leaves out congestion that had eased before Since, although its finding was still held open.
	Felt bool `json:"-"`
}

func (q Question) shortlist() *finding.Shortlist {
	if q.Most <= 0 || q.Most > MaxOfOneKind {
		return &finding.Shortlist{Most: MaxOfOneKind}
	}
	return &finding.Shortlist{Most: q.Most}
}

func (q Question) eased(f *finding.Finding) bool {
	return q.Felt && f.EasedBefore(q.Since)
}

// Answer is what is known of one fabric, or of one collector's share of it.
type Answer struct {
	Verdict  finding.Verdict    `json:"verdict"`
	Findings []*finding.Finding `json:"findings"`
	LeftOut  []finding.Count    `json:"left_out,omitempty"`
	Notes    []string           `json:"notes,omitempty"`

	Share config.Share `json:"share"`
	// Links and Nodes count those that are watched. Chosen and ChosenPorts count the nodes and the single ports that the question names.
	Links, Nodes, Chosen, ChosenPorts int
	// Unmatched holds the question's words that name no node here.
	Unmatched []string `json:"unmatched,omitempty"`
	// Standby says that another of the collector's ports watches this fabric.
	Standby bool `json:"standby,omitempty"`
	// Job is set if the question was about one.
	Job *job.Job `json:"job,omitempty"`
}

// Snapshot returns the newest of the watcher's fabric. It never waits.
func (w *Watcher) Snapshot() *snapshot.Fabric { return w.source.Snapshot() }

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
	shortlist, open := question.shortlist(), map[occurrence]*finding.Finding{}
	concerns := func(f *finding.Finding) bool { return wanted(f) && !question.eased(f) }
	for _, f := range board.Open {
		if during := f.AsDuring(since, until); f.During(since, until) && concerns(during) {
			open[occurrenceOf(f)] = f
			shortlist.Add(during)
		}
	}
	// Only outlines are read at first, since few of them will be shown. One that has ended since the look is among the open.
	_, coverage, err := w.recorder.ended(since, until, func(outline *finding.Finding) bool {
		if open[occurrenceOf(outline)] == nil && wanted(outline) {
			shortlist.Add(outline)
		}
		return false
	})
	if err != nil {
		return nil, err
	}
	answer.Findings, answer.LeftOut = shortlist.Result()
	answer.Findings, err = w.fillIn(answer.Findings, since, until)
	if err != nil {
		return nil, err
	}
	// An outline does not tell when a congestion held up whom. Of any other finding it tells more than what is shown.
	answer.Findings = slices.DeleteFunc(answer.Findings, func(f *finding.Finding) bool { return f.Kind == finding.Congestion && !concerns(f) })
	answer.Verdict, answer.Notes = judgePeriod(answer.Findings, since, until), nil
	answer.admitGap(coverage, since, until)
	return answer, nil
}

// admitGap keeps a period that the history does not cover from passing for a quiet one.
func (a *Answer) admitGap(coverage store.Coverage, since, until time.Time) {
	wholeFrom := coverage.WholeFrom.Format(time.RFC3339)
	switch {
	case coverage.LostSince(since):
		a.Notes = append(a.Notes, fmt.Sprintf("Findings that ended before %s are no longer in the history.", wholeFrom))
		if a.Verdict != finding.Verdict(finding.Critical) { // Any of them may have been worse than what is left.
			a.Verdict = finding.Unknown
		}
	case coverage.WholeFrom.After(since):
		a.Notes = append(a.Notes, fmt.Sprintf("The history is whole only from %s.", wholeFrom))
		if a.Verdict == finding.Healthy && !coverage.WholeFrom.Before(until) {
			a.Verdict = finding.Unknown
		}
	}
}

// fillIn replaces the outlines among some findings by what the history has of them.
func (w *Watcher) fillIn(findings []*finding.Finding, since, until time.Time) ([]*finding.Finding, error) {
	outlined := map[occurrence]bool{}
	for _, f := range findings {
		outlined[occurrenceOf(f)] = !f.Open()
	}
	ended, _, err := w.recorder.ended(since, until, func(f *finding.Finding) bool { return outlined[occurrenceOf(f)] })
	findings = slices.DeleteFunc(findings, func(f *finding.Finding) bool { return !f.Open() })
	for _, f := range ended {
		findings = append(findings, f.AsDuring(since, until))
	}
	slices.SortFunc(findings, finding.WorstFirst)
	return findings, err
}

// judgePeriod takes blindness for a warning, unless it lasted throughout. Then no mute makes the period healthy.
func judgePeriod(findings []*finding.Finding, since, until time.Time) finding.Verdict {
	var counted []*finding.Finding
	for _, f := range findings {
		switch {
		case f.Kind != finding.Blind || f.Severity != finding.Critical:
		case f.Since.After(since) || !f.Open() && f.Until.Before(until):
			f = &finding.Finding{Kind: f.Kind, Severity: finding.Warning, Muted: f.Muted}
		default:
			f = &finding.Finding{Kind: f.Kind, Severity: f.Severity}
		}
		counted = append(counted, f)
	}
	return finding.Judge(counted)
}

// AnswerOnce judges a fabric that has been swept for this one question, and says what that cannot show.
func AnswerOnce(f *snapshot.Fabric, question Question) (*Answer, error) {
	answer, _, err := begin(f, lookOnce(f), question)
	if err != nil || !f.Reachable {
		return answer, err
	}
	answer.Notes = append(answer.Notes, "One sweep cannot show congestion, a slow trickle of errors, or discards on a link that has ever been down. A collector can.")
	if len(f.Config.Baselines) == 0 {
		answer.Notes = append(answer.Notes, "Without --baseline, a moved cable is not noticed, nor a dead link whose counters have been cleared since.")
	}
	return answer, nil
}

// begin answers with the open findings, and returns the test for those that the question is about.
func begin(f *snapshot.Fabric, board *diagnose.Board, question Question) (*Answer, func(*finding.Finding) bool, error) {
	census, wanted := analysis.Count(f), func(*finding.Finding) bool { return true }
	answer := &Answer{
		Share: f.Config.Share, Standby: f.Standby, Links: int(census.Links + census.LinksDown),
		Nodes: int(census.Nodes()),
	}
	if len(question.Nodes) > 0 && f.Discovery.Topology != nil {
		targets, err := config.ParseTargets(question.Nodes)
		if err != nil {
			return nil, nil, err
		}
		words := newTally(targets)
		scope := diagnose.NewScope(f, board.Open, func(node finding.End) bool { return words.picks(node.Node()) })
		scope.Until = question.Until
		// There are many more ports than nodes, so they are looked at only if some word may name one.
		if slices.ContainsFunc(words.unmatched(), func(word string) bool { return strings.Contains(word, ":") }) {
			scope.ChoosePorts(f, words.picks)
		}
		answer.Chosen, answer.ChosenPorts, answer.Unmatched = len(scope.Nodes), len(scope.Ports), words.unmatched()
		// A fabric that has none of the nodes is no concern of theirs.
		wanted = func(f *finding.Finding) bool { return len(scope.Nodes)+len(scope.Ports) > 0 && scope.Covers(f) }
	}
	shortlist := question.shortlist()
	shortlist.Add(slices.DeleteFunc(slices.Clone(board.Open), func(f *finding.Finding) bool { return !wanted(f) })...)
	answer.Findings, answer.LeftOut = shortlist.Result()
	answer.Verdict = board.Verdict(answer.Findings)
	if !board.Watching && f.Trouble == "" && !f.Standby {
		answer.Notes = append(answer.Notes, fmt.Sprintf("The first sweep through %v has not ended.", f.Via))
	}
	if note := diagnose.Unwatched(f); note != "" && board.Watching {
		answer.Notes = append(answer.Notes, note)
	}
	if board.MayBeStalled > 0 && board.Watching {
		answer.Notes = append(answer.Notes, fmt.Sprintf("Congestion may be missed at %s with much XmitWait and an unknown tick. "+
			"See `pmdaib query -o focusPorts -c congestion`.", plural.Of(board.MayBeStalled, "port")))
	}
	return answer, wanted, nil
}
