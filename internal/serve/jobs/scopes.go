package jobs

import (
	"slices"

	"pmdaib/internal/analysis/diagnose"
	"pmdaib/internal/analysis/ledger"
	"pmdaib/internal/job"
	"pmdaib/internal/serve/health"
)

// scopes remembers, for each fabric, which of its links can carry each job's traffic.
type scopes map[*health.Watcher]*fabricScopes

type fabricScopes struct {
	atlas *diagnose.Atlas
	// counted holds the findings as they were last counted.
	counted *diagnose.Board
	jobs    map[placement]*diagnose.Scope
}

// placement changes when a job grows or shrinks.
type placement struct {
	job.Run
	nodes string
	hosts int
}

// current reports whether no finding has changed since they were counted.
func (s scopes) current(watchers []*health.Watcher) bool {
	return !slices.ContainsFunc(watchers, func(w *health.Watcher) bool { return s[w] == nil || s[w].counted != w.Board() })
}

// countFindings completes a board that has yet to be published.
func (s *scopes) countFindings(board *ledger.Board, watchers []*health.Watcher) {
	next, watching := scopes{}, len(watchers) > 0
	for _, w := range watchers {
		f, known := w.Snapshot(), (*s)[w]
		if known == nil || !known.atlas.Serves(f) {
			known = &fabricScopes{atlas: diagnose.NewAtlas(f)}
		}
		next[w] = known.count(board, w.Board())
		watching = watching && (next[w].counted.Watching || f.Standby)
	}
	*s = next
	for _, entry := range board.Jobs {
		entry.FindingsKnown = watching
	}
}

// count forgets the jobs that have ended.
func (s *fabricScopes) count(board *ledger.Board, findings *diagnose.Board) *fabricScopes {
	next := &fabricScopes{atlas: s.atlas, counted: findings, jobs: map[placement]*diagnose.Scope{}}
	for _, entry := range board.Jobs {
		if len(findings.Open) == 0 || !entry.Running() {
			continue
		}
		key := placement{entry.Run(), entry.Nodes, len(entry.Hosts)}
		scope := s.jobs[key]
		if scope == nil {
			scope = s.atlas.ScopeOf(entry.Hosts)
		}
		next.jobs[key] = scope
		for _, f := range findings.Open {
			if len(scope.Nodes) > 0 && !f.Muted && !f.EasedBefore(entry.Start) && scope.Covers(f) {
				entry.Findings++
			}
		}
	}
	return next
}
