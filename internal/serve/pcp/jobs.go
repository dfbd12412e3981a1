package pcp

import (
	"pmdaib/internal/analysis/ledger"
	"pmdaib/internal/serve/jobs"
	"pmdaib/internal/slurm"
)

// followJobs starts or ends the one tracker that serves all fabrics.
func (q *queries) followJobs(wanted bool) {
	switch tracker := q.jobs.Load(); {
	case wanted && tracker == nil:
		q.jobs.Store(jobs.Track(jobs.Options{List: slurm.Jobs, Watchers: q.allWatchers, Path: q.state.Jobs(), Log: q.log}))
	case !wanted && tracker != nil:
		q.jobs.Store(nil)
		tracker.Close()
	}
}

func (s source) Jobs() (board *ledger.Board, current bool) {
	if tracker := s.agent.queries.jobs.Load(); tracker != nil {
		return tracker.Board()
	}
	return nil, false
}
