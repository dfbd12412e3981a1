// Package jobs is `pmdaib jobs`: it gets the jobs and their totals from some collectors, and prints them.
package jobs

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"pmdaib/internal/cli/collector"
	"pmdaib/internal/config"
	"pmdaib/internal/job"
	served "pmdaib/internal/serve/jobs"
	"pmdaib/internal/text/hostlist"
	"pmdaib/internal/text/safetext"
	"pmdaib/mad"
)

// Question is what is asked of each collector.
type Question = served.Question

// List is the jobs, the newest first, and sentences about what they lack.
type List struct {
	Jobs  []*job.Record
	Notes []string
}

// Gather asks some collectors at once, and adds up what each has counted.
// It fails if any does, since the totals would then be wrong.
func Gather(ctx context.Context, targets []collector.Target, question Question) (*List, error) {
	answers, failures := collector.AskAll(targets, func(target collector.Target) (*served.Answer, error) { return ask(ctx, target, question) })
	if err := collector.JoinFailures(targets, failures); err != nil {
		return nil, err
	}
	list := combine(answers)
	for _, id := range question.IDs {
		if !slices.ContainsFunc(list.Jobs, func(r *job.Record) bool { return r.Matches(id) }) {
			list.Notes = append(list.Notes, fmt.Sprintf("No job %.32q is known to have run.", id))
		}
	}
	if len(question.IDs) > 0 && len(list.Jobs) == 0 {
		return nil, errors.New(safetext.Terminal(strings.Join(list.Notes, " ")))
	}
	return list, nil
}

func ask(ctx context.Context, target collector.Target, question Question) (*served.Answer, error) {
	client, err := target.Dial(ctx)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	return served.Ask(ctx, client, question)
}

// part is what one collector alone should read.
type part struct {
	fabric mad.GUID
	share  config.Share
}

// distinct drops the answers that repeat a part, and counts the collectors that it would take to have all parts.
func distinct(answers []*served.Answer) (kept []*served.Answer, needed int) {
	taken, counted := map[part]bool{}, map[string]bool{}
	for _, answer := range answers {
		if slices.ContainsFunc(answer.Fabrics, func(f mad.GUID) bool { return taken[part{f, answer.Share}] }) {
			continue
		}
		for _, f := range answer.Fabrics {
			taken[part{f, answer.Share}] = true
		}
		if fabrics := fmt.Sprint(answer.Fabrics); !counted[fabrics] {
			counted[fabrics], needed = true, needed+max(1, answer.Share.Count)
		}
		kept = append(kept, answer)
	}
	return kept, max(needed, len(kept))
}

func combine(all []*served.Answer) *List {
	list, runs, reports := &List{}, map[job.Run]*job.Record{}, map[job.Run]int{}
	answers, needed := distinct(all)
	if len(answers) < len(all) {
		list.Notes = append(list.Notes, "Some of the collectors read the same ports, and only the first of those is counted.")
	}
	if len(answers) < needed {
		list.Notes = append(list.Notes, fmt.Sprintf("The totals are of %d shares out of %d. Name every collector with -h.", len(answers), needed))
	}
	for _, answer := range answers {
		list.Notes = append(list.Notes, answer.Notes...)
		if answer.More {
			list.Notes = append(list.Notes, "Older jobs are left out; ask for a shorter time, or give --all.")
		}
		for _, record := range answer.Jobs {
			runs[record.Run()] = join(runs[record.Run()], record)
			reports[record.Run()]++
		}
	}
	// A collector that has said nothing of a job is taken to read as much of it as each of the others.
	for run, record := range runs {
		record.Due *= float64(needed) / float64(reports[run])
	}
	slices.Sort(list.Notes)
	list.Jobs, list.Notes = slices.SortedFunc(maps.Values(runs), job.NewestFirst), slices.Compact(list.Notes)
	return list
}

// join adds one collector's record of a job to that of others, which may be nil.
func join(sum, other *job.Record) *job.Record {
	if sum == nil {
		return other
	}
	sum.Add(other.Totals)
	sum.Final = sum.Final && other.Final
	if sum.Running() {
		sum.End, sum.Vanished = other.End, other.Vanished
	}
	theirs := map[string]bool{}
	for _, name := range expand(other.Unseen) {
		theirs[name] = true
	}
	sum.Unseen = hostlist.Fold(slices.DeleteFunc(expand(sum.Unseen), func(name string) bool { return !theirs[name] }))
	return sum
}

// expand gives nothing for a list that a collector should not have sent.
func expand(list string) []string {
	names, _ := hostlist.Expand(list)
	return names
}
