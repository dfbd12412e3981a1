package jobs

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"pmdaib/internal/analysis/diagnose"
	"pmdaib/internal/fabric"
	"pmdaib/internal/finding"
	"pmdaib/internal/job"
	"pmdaib/internal/serve/health"
	"pmdaib/internal/text/hostlist"
)

const (
	// mostFeeders is how many of the jobs that fed one congestion are named, and mostSuspects how many are looked at.
	mostFeeders, mostSuspects = 10, 10_000
	// mostExplained is how many congestions have their feeders looked for.
	mostExplained = 20
	// Up to mostRelatives other runs, tasks and components of a job are looked for, back to relativesWithin before its start.
	mostRelatives, relativesWithin = 256, 24 * time.Hour
)

// HealthQuestion is what `pmdaib health --job` asks. Its period narrows the job's.
type HealthQuestion struct {
	health.Question
	Job string `json:"job"`
}

// Health answers for one fabric, about the latest run of the job that began in the period.
func (t *Tracker) Health(ctx context.Context, w *health.Watcher, asked HealthQuestion) (*health.Answer, error) {
	record, err := t.findOne(ctx, Question{IDs: []string{asked.Job}, Since: asked.Since, Until: asked.Until})
	if err != nil {
		return nil, err
	}
	record, notes, err := t.withRelatives(record, asked)
	if err != nil {
		return nil, err
	}
	question := health.Question{Nodes: hostlist.Split(record.Nodes), Since: latest(asked.Since, record.Start), Until: asked.Until, Most: asked.Most, Felt: true}
	if !record.Running() {
		// The fault that killed a job shows in the sweep after its end.
		question.Until = earliest(question.Until, record.End.Add(job.Resolution+w.Snapshot().Config.Sweep))
	}
	answer, err := w.Answer(question)
	if err != nil {
		return nil, err
	}
	answer.Job, answer.Notes = &record.Job, append(answer.Notes, notes...)
	if record.Vanished {
		answer.Notes = append(answer.Notes, fmt.Sprintf("Slurm gave no end for the job. It was last seen to run at %s.", record.Seen.Format(time.RFC3339)))
	}
	if doubt := t.doubt(); doubt != nil && record.Running() {
		answer.Notes = append(answer.Notes, fmt.Sprintf("The job may have ended: %v.", doubt))
	}
	atlas, explained := diagnose.NewAtlas(w.Snapshot()), 0
	for i, f := range answer.Findings {
		if f.Kind != finding.Congestion || explained == mostExplained {
			continue
		}
		explained++
		feeders, err := t.feeders(f, atlas, latest(question.Since, f.Since), earliest(cmp.Or(record.End, question.Until), f.Seen))
		if err != nil {
			return nil, err
		}
		told := *f
		told.Evidence = slices.Concat(f.Evidence, describeFeeders(feeders, record))
		answer.Findings[i] = &told
	}
	return answer, nil
}

// withRelatives gives the leader of a heterogeneous job the nodes of all its components,
// which run as one. Its notes name the other runs and tasks that the answer leaves out.
func (t *Tracker) withRelatives(record *job.Record, asked HealthQuestion) (_ *job.Record, notes []string, _ error) {
	since := latest(asked.Since, record.Start.Add(-relativesWithin))
	relatives, err := t.find(since, mostRelatives, func(j *job.Job) bool { return j.Matches(asked.Job) && j.Run() != record.Run() })
	whole, hosts := *record, hostsOf(&record.Job)
	var earlier, task *job.Record
	for _, other := range relatives {
		switch {
		case other.Number == record.Number && other.Start.Before(record.Start):
			earlier = cmp.Or(earlier, other)
		case other.Number == record.Number:
		case strings.Contains(other.ID, "_"):
			task = cmp.Or(task, other)
		case other.During(record.Start, cmp.Or(record.End, time.Now())):
			hosts = append(hosts, hostsOf(&other.Job)...)
			whole.ID, whole.Nodes = asked.Job, hostlist.Fold(hosts)
		}
	}
	if earlier != nil {
		notes = append(notes, fmt.Sprintf("The job has run before, on %.200s. For that run, give --until %s.",
			earlier.Nodes, record.Start.Add(-job.Resolution).Format(time.RFC3339)))
	}
	if task != nil {
		notes = append(notes, fmt.Sprintf("This is one task of an array. Ask for the others by their own IDs, such as %s.", task.ID))
	}
	return &whole, notes, err
}

func latest(a, b time.Time) time.Time { return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare) }

// earliest takes the zero time for no bound.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// findOne waits for a newer list only if it must, since the job may have begun a moment ago.
func (t *Tracker) findOne(ctx context.Context, question Question) (*job.Record, error) {
	matches, err := question.test()
	if err != nil {
		return nil, err
	}
	wanted := func(j *job.Job) bool { return j.IsCalled(question.IDs[0]) && matches(j) }
	last := t.published.Load()
	found, err := t.find(question.Since, 1, wanted)
	if len(found) == 0 && last.trouble == nil {
		t.awaitList(ctx, last, longWait)
		found, err = t.find(question.Since, 1, wanted)
	}
	if len(found) > 0 {
		return found[0], nil
	}
	when := ""
	if !question.Since.IsZero() {
		when = " in that period"
	}
	return nil, cmp.Or(err, t.doubt(), fmt.Errorf("the collector knows of no job %.32q that has run%s", question.IDs[0], when))
}

// feeder is a job, and those of its hosts that put it under suspicion.
type feeder struct {
	*job.Record
	hosts    []string
	receives bool
}

// feeders returns the jobs that likely fed a congestion in some period.
//
// What fills a host's link is the job that runs there. Otherwise the feeders are
// among the jobs whose hosts wait to send, as are those that merely share their way.
// If some of them have hosts on both sides of the root, the rest are cleared.
func (t *Tracker) feeders(f *finding.Finding, atlas *diagnose.Atlas, since, until time.Time) ([]feeder, error) {
	var receivers []finding.End
	for i := 1; i < len(f.Ends); i += 2 {
		receivers = append(receivers, f.Ends[i])
	}
	found, err := t.jobsOn(receivers, since, until)
	for i := range found {
		found[i].receives = true
	}
	if len(found) > 0 || err != nil {
		return found, err
	}
	found, err = t.jobsOn(f.AllBehind(), since, until)
	root := &finding.Finding{Kind: f.Kind, Ends: f.Ends}
	crossing := slices.DeleteFunc(slices.Clone(found), func(suspect feeder) bool {
		hosts := hostsOf(&suspect.Job)
		return len(hosts) == 1 || !atlas.ScopeOf(hosts).Covers(root)
	})
	if len(crossing) > 0 {
		found = crossing
	}
	slices.SortStableFunc(found, func(a, b feeder) int { return len(b.hosts) - len(a.hosts) })
	return found, err
}

// jobsOn returns the jobs that had the hosts of some adapters in a period.
func (t *Tracker) jobsOn(ends []finding.End, since, until time.Time) (found []feeder, _ error) {
	hosts := map[string]bool{}
	for _, end := range ends {
		if end.Role == fabric.CA {
			hosts[strings.ToLower(fabric.HostName(end.Name))] = true
		}
	}
	if len(hosts) == 0 {
		return nil, nil
	}
	until = latest(since, cmp.Or(until, time.Now()))
	records, err := t.find(since, mostSuspects, func(j *job.Job) bool { return j.During(since, until) && len(hostsAmong(j, hosts)) > 0 })
	for _, record := range records {
		found = append(found, feeder{Record: record, hosts: hostsAmong(&record.Job, hosts)})
	}
	return found, err
}

func describeFeeders(feeders []feeder, asked *job.Record) (figures []finding.Figure) {
	for _, f := range feeders[:min(len(feeders), mostFeeders)] {
		name, who, why := "fed_by_job", fmt.Sprintf("job %s of %s (%s)", f.ID, f.User, f.Name), "which waited to send"
		if f.Run() == asked.Run() {
			name, who = "fed_by_itself", "this job itself"
		}
		if f.receives {
			why = "where the traffic ends"
		}
		figures = append(figures, finding.Figure{Name: name, Value: float64(f.Number), Text: fmt.Sprintf("%s likely fed it: it had %.200s, %s", who, hostlist.Fold(f.hosts), why)})
	}
	if more := len(feeders) - mostFeeders; more > 0 {
		figures = append(figures, finding.Figure{Name: "further_jobs", Value: float64(more), Text: fmt.Sprintf("further jobs that likely fed it: %d", more)})
	}
	return figures
}
