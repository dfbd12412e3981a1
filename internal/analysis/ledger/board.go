package ledger

import (
	"slices"
	"time"

	"pmdaib/internal/job"
)

// Board is the jobs whose totals are not final, at one time. It is never changed once published.
type Board struct {
	// Jobs is in the order of [job.NewestFirst].
	Jobs []*Entry
	// ListedAt is when the scheduler last gave its list, or zero.
	At, ListedAt time.Time
}

// Entry is a job, and what it did in the newest sweep.
type Entry struct {
	*job.Record
	// Hosts holds the names of the nodes that the job has now.
	Hosts []string
	// Ports counts their ports that are up. Measured counts those that the rates
	// cover, and Judged those that the stall shares do. That is none if one waited too much to be measured.
	Ports, Measured, Judged int
	// The rates are in bytes a second, and the shares from 0 to 1.
	InRate, OutRate, Stall, WorstStall float64
	// SharedHosts counts the nodes that have had another job at the same time.
	SharedHosts int
	// Findings counts the open ones that can touch the job, if FindingsKnown.
	Findings      int
	FindingsKnown bool

	present string // Hosts, as a hostlist
	overrun bool
}

// Board returns the jobs as they stand.
func (l *Ledger) Board(now time.Time) *Board {
	board := &Board{At: now, ListedAt: l.listedAt, Jobs: make([]*Entry, 0, len(l.accounts))}
	fresh := instantOf(now.Add(-l.patience()))
	for _, a := range l.accounts {
		e := &Entry{Record: l.record(a), Hosts: a.names, SharedHosts: len(a.shared), present: a.present}
		for _, h := range a.hosts {
			for _, m := range h.meters {
				e.add(m, max(fresh, instantOf(a.Start)))
			}
		}
		e.Stall /= float64(max(1, e.Judged))
		if e.overrun {
			e.Judged = 0
		}
		board.Jobs = append(board.Jobs, e)
	}
	l.countFindings(board.Jobs)
	slices.SortFunc(board.Jobs, func(a, b *Entry) int { return job.NewestFirst(a.Record, b.Record) })
	return board
}

// add takes a port's newest rates, unless they reach back beyond some time.
func (e *Entry) add(m *meter, earliest instant) {
	if m.downAt != never {
		return
	}
	e.Ports++
	if m.newestFrom == never || m.newestFrom < earliest {
		return
	}
	e.Measured++
	e.InRate, e.OutRate = e.InRate+m.newest[in], e.OutRate+m.newest[out]
	e.overrun = e.overrun || m.newest[overrun] > 0
	if m.newest[judged] > 0 {
		e.Judged++
		e.Stall, e.WorstStall = e.Stall+m.newest[stalled], max(e.WorstStall, m.newest[stalled])
	}
}
