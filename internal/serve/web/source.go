package web

import (
	"slices"
	"time"

	"pmdaib/internal/analysis"
	"pmdaib/internal/fabric"
	"pmdaib/internal/job"
	"pmdaib/internal/serve/health"
	"pmdaib/internal/serve/jobs"
)

// Limits on what the page is sent. It says how many it lacks.
const (
	mostJobs = 2000
	// A saved page holds the history of savedPeriod, and the details of savedLinks.
	savedPeriod, savedLinks = 24 * time.Hour, 200
)

// Source is one of a collector's fabrics. Nothing that the page does with it sends a MAD.
type Source struct {
	// About needs only its Host and Simulated.
	About   About
	Admin   *analysis.Administrator
	Watcher *health.Watcher
	// Jobs is nil unless the collector follows them.
	Jobs *jobs.Tracker
}

// Jobs is those that run.
type Jobs struct {
	Count int   `json:"count"`
	First []Job `json:"first"`
	// Current is false if the scheduler has not answered of late.
	Current bool `json:"current"`
}

// Job is one that runs, and what its hosts did in the newest sweep. Figures are [None] if unknown.
type Job struct {
	job.Job
	Sent  int64 `json:"sent"`  // MB/s
	Stall int32 `json:"stall"` // of its worst port, in tenths of a percent
	// Partial says that Sent lacks some ports, and Shared that it includes another job's traffic.
	Partial  bool `json:"partial"`
	Shared   bool `json:"shared"`
	Findings int  `json:"findings"`
}

// Report makes all the data of a saved page. It fails with [analysis.ErrNotReady] before the second sweep.
func Report(source Source) (*Snapshot, error) {
	f := source.Admin.Snapshot()
	c, err := newCapture(source.Admin, f, source.About)
	if err != nil {
		return nil, err
	}
	c.addCounters()
	c.Health, c.Jobs, c.History = source.health(), source.jobs(), source.history(savedPeriod, nil)
	c.Ends = endsOf(source.Admin, f, c.likeliestOpened())
	return c.Snapshot, nil
}

// likeliestOpened returns both ends of the worst links, and of those that findings name.
func (c *capture) likeliestOpened() (places []fabric.Place) {
	ports := slices.Concat(c.Worst.Errors, c.Worst.Congestion, c.Worst.Utilisation)
	for _, f := range c.Health.Findings {
		if len(f.Ends) > 0 && c.port(f.Ends[0].Place()) != None {
			ports = append(ports, c.port(f.Ends[0].Place()))
		}
	}
	for _, port := range ports[:min(len(ports), savedLinks)] {
		places = append(places, c.place(port))
		if peer := c.Ports.Peer[port]; peer != None {
			places = append(places, c.place(peer))
		}
	}
	return places
}

func (s Source) jobs() *Jobs {
	if s.Jobs == nil {
		return nil
	}
	board, current := s.Jobs.Board()
	list := &Jobs{Current: current, First: []Job{}}
	for _, entry := range board.Jobs {
		if !entry.Running() {
			continue
		}
		list.Count++
		if len(list.First) == mostJobs {
			continue
		}
		row := Job{Job: entry.Job, Sent: None, Stall: None, Findings: None, Partial: entry.Measured < entry.Ports, Shared: entry.SharedHosts > 0}
		if entry.Measured > 0 {
			row.Sent = int64(entry.OutRate/1e6 + 0.5)
		}
		if entry.Judged > 0 {
			row.Stall = tenthsOfPercent(entry.WorstStall)
		}
		if entry.FindingsKnown {
			row.Findings = entry.Findings
		}
		list.First = append(list.First, row)
	}
	return list
}
