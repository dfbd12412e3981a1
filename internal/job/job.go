// Package job is the one description of a scheduler's job, and of what it has sent and received.
//
// The JSON of a [Record] is how it is stored and how a collector sends it, so a
// field may be added, but none may be renamed or change its meaning.
package job

import (
	"cmp"
	"strconv"
	"strings"
	"time"
)

// Job is one run of a job, as the scheduler lists it. One that is requeued runs more than once.
type Job struct {
	// ID is what users see, such as 4242, 4242_7 or 4242+1. Number is unique even within an array.
	ID     string `json:"id"`
	Number uint32 `json:"number"`

	// These three are other people's text.
	User      string `json:"user"`
	Name      string `json:"name"`
	Partition string `json:"partition"`

	// Nodes is a hostlist.
	Nodes string `json:"nodes"`
	// The scheduler rounds both times down to a [Resolution]. End is zero while the job runs.
	Start time.Time `json:"start"`
	End   time.Time `json:"end,omitzero"`
	// Completing says that the job has ended, and that Nodes may lack those that it has left.
	Completing bool `json:"-"`
}

// Resolution is how closely a job's times are known.
const Resolution = time.Second

// Run names one run of a job.
type Run struct {
	Number uint32
	Start  int64 // in seconds since 1970
}

// Run returns the job's.
func (j *Job) Run() Run { return Run{j.Number, j.Start.Unix()} }

// Running reports whether the job has yet to end.
func (j *Job) Running() bool { return j.End.IsZero() }

// IsCalled reports whether a word is the job's ID or its number.
func (j *Job) IsCalled(word string) bool {
	return word == j.ID || word == strconv.FormatUint(uint64(j.Number), 10)
}

// Matches reports whether the job is called by a word, or is part of the array or the heterogeneous job that is.
func (j *Job) Matches(word string) bool {
	return j.IsCalled(word) || strings.HasPrefix(j.ID, word+"_") || strings.HasPrefix(j.ID, word+"+")
}

// During reports whether the job ran at any time from since to until.
func (j *Job) During(since, until time.Time) bool {
	return !j.Start.After(until) && (j.Running() || j.End.Add(Resolution).After(since))
}

// Record is a job and its totals. It is never changed once it is published.
type Record struct {
	Job
	// Seen is when the scheduler last listed the job as running, if it ever did.
	Seen time.Time `json:"seen,omitzero"`
	// Vanished says that the job left the list without an end, so that End is an estimate.
	Vanished bool `json:"vanished,omitempty"`
	// Final says that the job has ended, and that all of its sweeps are in the totals.
	Final bool `json:"final,omitempty"`

	// Shared lists the nodes that had another job at the same time, and Unseen
	// those of which the collector reads no port. Both are hostlists.
	Shared string `json:"shared,omitempty"`
	Unseen string `json:"unseen,omitempty"`
	Totals
}

// Totals are sums over the ports of a job's nodes. Those of several collectors add up.
type Totals struct {
	InBytes  uint64 `json:"in_bytes"`
	OutBytes uint64 `json:"out_bytes"`
	// Counted is the time that the bytes cover, and Due the time that they should.
	Counted float64 `json:"counted_port_seconds"`
	Due     float64 `json:"due_port_seconds"`
	// Stalled is the time that the ports waited to send, out of the time for which that is Judged.
	Stalled float64 `json:"stalled_port_seconds"`
	Judged  float64 `json:"judged_port_seconds"`
	// Overrun is further time, in which they waited more than their counters could hold.
	Overrun float64 `json:"overrun_port_seconds,omitempty"`
}

// Add adds the totals of other ports.
func (t *Totals) Add(other Totals) {
	t.InBytes, t.OutBytes = t.InBytes+other.InBytes, t.OutBytes+other.OutBytes
	t.Counted, t.Due = t.Counted+other.Counted, t.Due+other.Due
	t.Stalled, t.Judged, t.Overrun = t.Stalled+other.Stalled, t.Judged+other.Judged, t.Overrun+other.Overrun
}

// Stall returns the share of their time for which the ports waited to send, from 0 to 1.
// There is none if the waiting that was not measured could add more than a hundredth.
func (t *Totals) Stall() (share float64, known bool) {
	if t.Judged == 0 || t.Overrun > 0.01*t.Judged {
		return 0, false
	}
	return t.Stalled / t.Judged, true
}

// Coverage returns the share of the ports' time that the bytes cover, from 0 to 1.
func (t *Totals) Coverage() float64 {
	if t.Counted == 0 {
		return 0
	}
	return t.Counted / max(t.Due, t.Counted)
}

// NewestFirst orders jobs as they are shown: those that run by their start, and then the others by their end.
func NewestFirst(a, b *Record) int {
	if a.Running() != b.Running() {
		return a.End.Compare(b.End)
	}
	return cmp.Or(b.End.Compare(a.End), b.Start.Compare(a.Start), cmp.Compare(b.Number, a.Number))
}
