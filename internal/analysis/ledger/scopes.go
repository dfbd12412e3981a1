package ledger

import (
	"slices"

	"pmdaib/internal/analysis/diagnose"
	"pmdaib/internal/config"
	"pmdaib/internal/job"
	"pmdaib/internal/snapshot"
)

// Watched is a fabric and its findings.
type Watched struct {
	*snapshot.Fabric
	Findings *diagnose.Board
}

// scopes remembers which links of one fabric can carry each job's traffic.
type scopes struct {
	atlas *diagnose.Atlas
	// counted holds the findings as they were last counted.
	counted *diagnose.Board
	jobs    map[placement]*diagnose.Scope
}

// placement changes when a job grows or shrinks.
type placement struct {
	job.Run
	nodes string
}

// findingsChanged reports whether any have since they were counted.
func (l *Ledger) findingsChanged() bool {
	return slices.ContainsFunc(l.fabrics, func(f Watched) bool { return l.scopes[f.Via].counted != f.Findings })
}

// countFindings completes the entries of a board that has yet to be published.
func (l *Ledger) countFindings(entries []*Entry) {
	next, watching := map[config.Via]scopes{}, len(l.fabrics) > 0
	for _, f := range l.fabrics {
		known := l.scopes[f.Via]
		if known.atlas == nil {
			known.atlas = diagnose.NewAtlas(f.Fabric)
		}
		if atlas := known.atlas.Next(f.Fabric); atlas != known.atlas {
			known = scopes{atlas: atlas}
		}
		next[f.Via] = known.count(entries, f.Findings)
		watching = watching && (f.Findings.Watching || f.Standby)
	}
	l.scopes = next
	for _, e := range entries {
		e.FindingsKnown = watching
	}
}

// count returns the scopes of the jobs that still run.
func (s scopes) count(entries []*Entry, findings *diagnose.Board) scopes {
	next := scopes{atlas: s.atlas, counted: findings, jobs: map[placement]*diagnose.Scope{}}
	for _, e := range entries {
		if len(findings.Open) == 0 || !e.Running() {
			continue
		}
		key := placement{e.Run(), e.present}
		scope := s.jobs[key]
		if scope == nil {
			scope = s.atlas.ScopeOf(e.Hosts)
		}
		next.jobs[key] = scope
		for _, f := range findings.Open {
			if len(scope.Nodes) > 0 && !f.Muted && !f.EasedBefore(e.Start) && scope.Covers(f) {
				e.Findings++
			}
		}
	}
	return next
}
