package jobs

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"pmdaib/internal/config"
	"pmdaib/internal/job"
	"pmdaib/internal/text/hostlist"
	"pmdaib/mad"
)

const (
	// MaxListed is the most jobs in an answer.
	MaxListed = 100_000
	// A command waits briefWait for a newer list, and longWait if it names a job that is in no list yet.
	briefWait, longWait = time.Second, askedRest + 2*time.Second
)

// Question is what `pmdaib jobs` asks. A job must meet every part of it that is not empty.
type Question struct {
	IDs  []string `json:"ids,omitempty"`
	User string   `json:"user,omitempty"`
	// Nodes is a hostlist, of which a job must have had some host.
	Nodes string `json:"nodes,omitempty"`
	// Since and Until bound a period in which it ran.
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
	// Most is how many are wanted, or 0 for as many as can be.
	Most int `json:"most,omitempty"`
}

// Answer is the jobs that one collector knows of.
type Answer struct {
	// Jobs is in the order of [job.NewestFirst]. More says that there was no room for some.
	Jobs []*job.Record `json:"jobs"`
	More bool          `json:"more,omitempty"`
	// Fabrics has the GUID of the first switch of each that the totals are from, and Share is the part of them that is read.
	Fabrics []mad.GUID   `json:"fabrics"`
	Share   config.Share `json:"share"`
	Notes   []string     `json:"notes,omitempty"`
}

// test returns whether a job meets the question.
func (q Question) test() (func(*job.Job) bool, error) {
	hosts, err := hostSet(q.Nodes)
	if q.Until.IsZero() {
		q.Until = time.Now().Add(time.Hour) // The scheduler's clock may be ahead.
	}
	return func(j *job.Job) bool {
		return j.During(q.Since, q.Until) && (q.User == "" || q.User == j.User) &&
			(len(q.IDs) == 0 || slices.ContainsFunc(q.IDs, j.Matches)) && (q.Nodes == "" || len(hostsAmong(j, hosts)) > 0)
	}, err
}

// hostSet holds the names in lower case.
func hostSet(list string) (map[string]bool, error) {
	names, err := hostlist.Expand(strings.ToLower(list))
	set := make(map[string]bool, len(names))
	for _, name := range names {
		set[name] = true
	}
	return set, err
}

func hostsOf(j *job.Job) []string {
	names, _ := hostlist.Expand(j.Nodes) // Every list was checked as it came from the scheduler.
	return names
}

func hostsAmong(j *job.Job, set map[string]bool) []string {
	return slices.DeleteFunc(hostsOf(j), func(name string) bool { return !set[strings.ToLower(name)] })
}

// Answer first asks the scheduler again, unless that has just been done.
func (t *Tracker) Answer(ctx context.Context, question Question) (*Answer, error) {
	wanted, err := question.test()
	if err != nil {
		return nil, err
	}
	if last := t.published.Load(); last.trouble == nil && !time.Now().Before(last.nextList) {
		t.awaitList(ctx, last, briefWait)
	}
	if question.Most <= 0 || question.Most > MaxListed {
		question.Most = MaxListed
	}
	answer := &Answer{}
	answer.Jobs, err = t.find(question.Since, question.Most+1, wanted)
	if err != nil {
		answer.Notes = append(answer.Notes, fmt.Sprintf("Jobs that have ended are missing: %v.", err))
	}
	if len(answer.Jobs) > question.Most {
		answer.Jobs, answer.More = answer.Jobs[:question.Most], true
	} else if len(question.IDs) == 0 || len(answer.Jobs) < len(question.IDs) {
		answer.Notes = append(answer.Notes, t.lossSince(question.Since)...)
	}
	for _, w := range t.Watchers() {
		f := w.Snapshot()
		answer.Share = f.Config.Share
		if topology := f.Discovery.Topology; topology != nil && !f.Standby {
			answer.Fabrics = append(answer.Fabrics, topology.Nodes[0].GUID)
		}
	}
	slices.Sort(answer.Fabrics)
	doubt := t.doubt()
	switch {
	case doubt == nil:
	case len(answer.Jobs) == 0:
		return nil, doubt
	default:
		answer.Notes = append(answer.Notes, fmt.Sprintf("This may be out of date: %v.", doubt))
	}
	return answer, nil
}

// lossSince returns a note if jobs of a period have been dropped or lost to damage.
func (t *Tracker) lossSince(since time.Time) []string {
	coverage, err := t.store.Coverage()
	if err != nil || !coverage.LostSince(since) { // The search for the jobs has met any error too, and tells of it.
		return nil
	}
	return []string{fmt.Sprintf("Jobs that ended before %s are no longer in the history.", coverage.WholeFrom.Format(time.RFC3339))}
}

// awaitList asks for the list that follows a state, as soon as the scheduler may be troubled again.
func (t *Tracker) awaitList(ctx context.Context, last *state, longest time.Duration) {
	t.wanted.Send()
	select {
	case <-last.listed:
	case <-ctx.Done():
	case <-time.After(longest):
	}
}

// doubt returns why the newest list may not say what runs, or nil.
func (t *Tracker) doubt() error {
	switch last := t.published.Load(); {
	case last.trouble != nil:
		return fmt.Errorf("the collector cannot learn the jobs: %w", last.trouble)
	case last.nextList.IsZero() || time.Since(last.board.ListedAt) >= staleAfter:
		return errUnanswered
	}
	return nil
}

// find returns up to most of the jobs that wanted accepts, the newest first.
// If the store fails, they are those in memory.
func (t *Tracker) find(since time.Time, most int, wanted func(*job.Job) bool) (found []*job.Record, err error) {
	last, inMemory := t.published.Load(), map[job.Run]bool{}
	offer := func(record *job.Record) {
		if !inMemory[record.Run()] && wanted(&record.Job) {
			found, inMemory[record.Run()] = append(found, record), true
		}
	}
	for _, entry := range last.board.Jobs {
		offer(entry.Record)
	}
	if len(found) < most || !found[most-1].Running() { // Nothing that is stored comes before a job that runs.
		for _, record := range slices.Backward(last.unwritten) {
			offer(record)
		}
		var stored []*job.Record
		stored, err = t.store.Ended(since.Add(-job.Resolution), most, func(j *job.Job) bool { return !inMemory[j.Run()] && wanted(j) })
		found = append(found, stored...)
	}
	slices.SortFunc(found, job.NewestFirst)
	return found[:min(len(found), most)], err
}
