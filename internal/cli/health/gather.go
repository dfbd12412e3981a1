package health

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"pmdaib/internal/cli/collector"
	"pmdaib/internal/cli/rows"
	"pmdaib/internal/config"
	"pmdaib/internal/device/attach"
	"pmdaib/internal/finding"
	"pmdaib/internal/job"
	"pmdaib/internal/read"
	"pmdaib/internal/serve/fe"
	served "pmdaib/internal/serve/health"
	"pmdaib/internal/serve/jobs"
	"pmdaib/internal/text/hostlist"
	"pmdaib/internal/text/plural"
)

// Question is what is asked of each collector. Its Job may be empty.
type Question = jobs.HealthQuestion

// Direct reads the fabric itself.
func Direct(ctx context.Context, uplink *attach.Conn, cfg *config.Config, question Question) (*finding.Report, error) {
	f, err := read.Survey(ctx, uplink, cfg)
	if err != nil {
		return nil, err
	}
	if len(f.Problems) > 0 {
		return nil, errors.New(strings.Join(f.Problems, "; "))
	}
	answer, err := served.AnswerOnce(f, question.Question)
	if err != nil {
		return nil, err
	}
	return combine([]*served.Answer{answer}, question)
}

// Gather asks some collectors at once, each about all of its fabrics unless its
// target names one. One that fails is a finding, as long as another answers.
func Gather(ctx context.Context, targets []collector.Target, question Question) (*finding.Report, error) {
	if len(targets) > 1 { // The findings of several cannot be joined, or counted, from their shortlists.
		question.Most = 0
	}
	answers, failures := collector.AskAll(targets, func(target collector.Target) ([]*served.Answer, error) { return ask(ctx, target, question) })
	if !slices.Contains(failures, nil) {
		return nil, collector.JoinFailures(targets, failures)
	}
	for i, err := range failures {
		if err != nil {
			answers[i] = []*served.Answer{unanswered(targets[i].Host, err)}
		}
	}
	return combine(slices.Concat(answers...), question)
}

func ask(ctx context.Context, target collector.Target, question Question) (answers []*served.Answer, _ error) {
	err := target.EachFabric(ctx, func(client *fe.Client) error {
		answer, err := askOne(ctx, client, question)
		answers = append(answers, answer)
		return err
	})
	return answers, err
}

func askOne(ctx context.Context, client *fe.Client, question Question) (*served.Answer, error) {
	if question.Job != "" {
		return jobs.AskHealth(ctx, client, question)
	}
	return served.Ask(ctx, client, question.Question)
}

func unanswered(host string, cause error) *served.Answer {
	return &served.Answer{Verdict: finding.Unknown, Findings: []*finding.Finding{{
		ID: fmt.Sprintf("%s/collector/%s", finding.Blind, host), Kind: finding.Blind, Severity: finding.Critical, Since: time.Now(), Ends: []finding.End{},
		Text:     fmt.Sprintf("The collector on %s gives no answer.", host),
		Evidence: []finding.Figure{{Name: "answers", Text: cause.Error()}},
		Advice:   "Run `pmdaib check` there. Its part of the fabric is missing from this report.",
	}}}
}

// combine makes one report of the answers.
func combine(answers []*served.Answer, question Question) (*finding.Report, error) {
	if watching := slices.DeleteFunc(slices.Clone(answers), func(a *served.Answer) bool { return a.Standby && len(a.Findings) == 0 }); len(watching) > 0 {
		answers = watching
	}
	report := &finding.Report{At: time.Now().Truncate(time.Millisecond)}
	links, nodes, chosen, chosenPorts := 0, 0, 0, 0
	var unmatched [][]string
	for _, answer := range answers {
		report.Verdict = worse(report.Verdict, answer.Verdict)
		report.Findings, report.Notes = append(report.Findings, answer.Findings...), append(report.Notes, answer.Notes...)
		report.LeftOut = append(report.LeftOut, answer.LeftOut...)
		links, nodes = links+answer.Links, nodes+answer.Nodes
		chosen, chosenPorts = max(chosen, answer.Chosen), max(chosenPorts, answer.ChosenPorts)
		unmatched = append(unmatched, answer.Unmatched)
	}
	unknown := served.Unknown(unmatched)
	switch {
	case len(unknown) == 0:
	case question.Job == "":
		return nil, served.UnknownError(unknown)
	default: // A job may have nodes without InfiniBand, or ones whose adapters bear another name.
		report.Notes = append(report.Notes, fmt.Sprintf("The fabric has no host called %s, so this says nothing of that part of the job.", hostlist.Fold(unknown)))
		report.Verdict = worse(report.Verdict, finding.Unknown)
	}
	if len(answers) > 1 {
		slices.Sort(report.Notes)
		report.Notes = slices.Compact(report.Notes)
		report.Findings = joinEnds(report.Findings)
		slices.SortFunc(report.Findings, finding.WorstFirst)
	}
	report.Scope = fmt.Sprintf("%s and %s", plural.Of(links, "link"), plural.Of(nodes, "node"))
	if len(question.Nodes) > 0 {
		report.Scope = chosenScope(chosen, chosenPorts)
	}
	if !question.Since.IsZero() {
		report.Scope += period(question.Question)
	}
	if i := slices.IndexFunc(answers, func(a *served.Answer) bool { return a.Job != nil }); i >= 0 {
		report.Scope = jobScope(answers[i].Job, question.Question)
	}
	if missing := missingShares(answers); missing != "" {
		report.Notes = append(report.Notes, fmt.Sprintf("This lacks the part of the fabric that has share %s. Name every collector with -h.", missing))
		report.Scope += ", which is a part of the fabric"
		if len(question.Nodes) > 0 || question.Job != "" { // Any of their links may be in the rest.
			report.Verdict = worse(report.Verdict, finding.Unknown)
		}
	}
	return report, nil
}

// worse ranks Unknown above a warning, and below a critical finding.
func worse(a, b finding.Verdict) finding.Verdict {
	if critical := finding.Verdict(finding.Critical); a == critical || b == critical {
		return critical
	}
	return max(a, b)
}

func chosenScope(nodes, ports int) string {
	among, at := "of and among "+plural.Of(nodes, "node"), "at "+plural.Of(ports, "port")
	switch {
	case ports == 0:
		return "the links " + among
	case nodes == 0:
		return "the links " + at
	}
	return "the links " + among + ", and " + at
}

// jobScope gives the time that the job ran, unless the question has narrowed it.
func jobScope(j *job.Job, question served.Question) string {
	if question.Since.Before(j.Start) {
		question.Since = j.Start
	}
	if !j.Running() && (question.Until.IsZero() || question.Until.After(j.End)) {
		question.Until = j.End
	}
	return fmt.Sprintf("job %s of %s on %.200s%s", j.ID, j.User, j.Nodes, period(question))
}

func period(question served.Question) (text string) {
	if question.Since.Unix() > 0 {
		text = " since " + rows.Time(question.Since).String()
	}
	if !question.Until.IsZero() {
		text += " until " + rows.Time(question.Until).String()
	}
	return text
}

// samePlace leaves out what only one collector may know of an end, such as its cable's serial number.
func samePlace(a, b finding.End) bool { return a.Place() == b.Place() }

// joinEnds makes one finding of those that two collectors have of one cable, each from the counters of its own end.
func joinEnds(findings []*finding.Finding) (joined []*finding.Finding) {
	byID := map[string][]*finding.Finding{}
	for _, f := range findings {
		until := time.Now()
		if !f.Open() {
			until = *f.Until
		}
		i := slices.IndexFunc(byID[f.ID], func(other *finding.Finding) bool {
			return len(f.Ends) > 0 && slices.EqualFunc(f.Ends, other.Ends, samePlace) && other.During(f.Since, until)
		})
		if i < 0 {
			joined, byID[f.ID] = append(joined, f), append(byID[f.ID], f)
			continue
		}
		into := byID[f.ID][i]
		into.Severity, into.Muted = max(into.Severity, f.Severity), into.Muted && f.Muted
		for _, figure := range f.Evidence {
			if !slices.Contains(into.Evidence, figure) {
				into.Evidence = append(into.Evidence, figure)
			}
		}
		if f.Since.Before(into.Since) {
			into.Since = f.Since
		}
		if !into.Open() && (f.Open() || f.Until.After(*into.Until)) {
			into.Until = f.Until
		}
	}
	return joined
}

func missingShares(answers []*served.Answer) string {
	const mostNamed = 8
	var missing []string
	count := slices.MaxFunc(answers, func(a, b *served.Answer) int { return a.Share.Count - b.Share.Count }).Share.Count
	for share := (config.Share{Index: 1, Count: count}); count > 1 && share.Index <= count && len(missing) < mostNamed; share.Index++ {
		if !slices.ContainsFunc(answers, func(a *served.Answer) bool { return a.Share == share }) {
			missing = append(missing, share.String())
		}
	}
	return strings.Join(missing, " or ")
}
