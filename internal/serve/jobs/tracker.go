// Package jobs keeps a collector's jobs up to date, stores them, and answers
// `pmdaib jobs` and `pmdaib health --job`.
package jobs

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"pmdaib/internal/analysis/ledger"
	"pmdaib/internal/config"
	"pmdaib/internal/job"
	"pmdaib/internal/pace"
	"pmdaib/internal/serve/health"
	"pmdaib/internal/store"
)

const (
	// The scheduler is asked after every sweepsPerList sweeps, within these bounds.
	sweepsPerList, shortestRest, longestRest = 3, 10 * time.Second, 30 * time.Second
	// askedRest is the least time between two lists, however many commands want one.
	askedRest = 5 * time.Second
	// A scheduler that is slow to answer gets restPerList times as long to itself. The
	// bound is well within the five minutes for which Slurm remembers a job that has ended.
	restPerList, longestSlowRest = 10, 2 * time.Minute
	// staleAfter is the age at which a list no longer says what runs.
	staleAfter = 3 * time.Minute
	// glance is how often new sweeps are looked for.
	glance = time.Second
	// maxUnwritten bounds the ended jobs that wait for a disk that is full.
	maxUnwritten = 50_000
)

// Options are what a Tracker keeps for life.
type Options struct {
	// List asks the scheduler, and must soon return once its context has ended.
	List func(context.Context) ([]job.Job, error)
	// Watchers returns that of each fabric.
	Watchers func() []*health.Watcher
	// Path is the file of the jobs.
	Path string
	Log  *zap.Logger
}

// Tracker follows the jobs on all of a collector's fabrics. It is safe for concurrent use.
//
// It owns one goroutine, ended by Close, and starts another for each question to the
// scheduler. Close does not wait for that one, since squeue may hang on a file system.
type Tracker struct {
	Options
	store     *store.Jobs
	published atomic.Pointer[state]
	// wanted says that a command would like a newer list.
	wanted pace.Signal
	stop   func()

	// The rest belongs to the goroutine.
	ledger *ledger.Ledger
	config *config.Config
	// heard says that the scheduler has answered, and failing that the store has not.
	heard, failing bool
	logFaults      rate.Sometimes
}

// state is never changed once published.
type state struct {
	board *ledger.Board
	// unwritten holds the final records that the store has yet to take.
	unwritten []*job.Record
	// trouble is why the last question got no list, or nil.
	trouble error
	// nextList is the earliest time for another question, and listed is closed once that has had its outcome.
	nextList time.Time
	listed   chan struct{}
}

// listing is the outcome of one question to the scheduler.
type listing struct {
	jobs    []job.Job
	err     error
	askedAt time.Time
}

// Track starts a tracker.
func Track(options Options) *Tracker {
	t := &Tracker{
		Options: options, store: store.NewJobs(options.Path, options.Log), wanted: pace.NewSignal(),
		config: config.Default(), logFaults: rate.Sometimes{Interval: time.Hour},
	}
	t.published.Store(&state{board: &ledger.Board{}, listed: make(chan struct{})})
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	t.stop = sync.OnceFunc(func() {
		cancel()
		running.Wait()
	})
	running.Go(func() {
		t.recall(ctx)
		t.keepTracking(ctx)
		t.write()
		_ = t.store.Close() // All that was recorded is on the disk.
	})
	return t
}

// Close stores what is left, and ends the tracker.
func (t *Tracker) Close() { t.stop() }

// Board returns the jobs, and whether the scheduler has lately listed them. It never waits.
func (t *Tracker) Board() (board *ledger.Board, current bool) {
	board = t.published.Load().board
	return board, time.Since(board.ListedAt) < staleAfter
}

func (t *Tracker) recall(ctx context.Context) {
	var (
		open     []*job.Record
		listedAt time.Time
	)
	t.noteResult(store.WaitForLock(ctx, func() (err error) {
		open, listedAt, err = t.store.Recall()
		return err
	}))
	t.ledger = ledger.New(open, listedAt)
	t.safely(t.look)
}

func (t *Tracker) keepTracking(ctx context.Context) {
	listings := make(chan listing, 1)
	var due time.Time
	for asking := false; ; {
		if now := time.Now(); !asking && !now.Before(due) {
			asking = true
			go func() {
				jobs, err := t.List(ctx)
				listings <- listing{jobs, err, now}
			}()
		}
		wait := min(glance, t.config.Sweep)
		if !asking {
			wait = min(wait, time.Until(due))
		}
		select {
		case <-ctx.Done():
			return
		case <-t.wanted:
			due = t.published.Load().nextList
		case outcome := <-listings:
			if ctx.Err() != nil {
				return
			}
			rest := min(restPerList*time.Since(outcome.askedAt), longestSlowRest)
			asking, due = false, time.Now().Add(max(rest, min(max(sweepsPerList*t.config.Sweep, shortestRest), longestRest)))
			t.safely(func() { t.take(outcome, time.Now().Add(max(rest, askedRest))) })
		case <-time.After(wait):
			t.safely(t.look)
		}
	}
}

// safely survives a fault in the sums. The agent must not lose its totals for that.
func (t *Tracker) safely(work func()) {
	defer func() {
		if fault := recover(); fault != nil {
			t.logFaults.Do(func() {
				t.Log.Error("following the jobs met a fault of the agent", zap.Any("fault", fault), zap.Stack("stack"))
			})
		}
	}()
	work()
}

// observe reports whether there is a new sweep or finding.
func (t *Tracker) observe() bool {
	var fabrics []ledger.Watched
	for _, w := range t.Watchers() {
		f := w.Snapshot()
		fabrics, t.config = append(fabrics, ledger.Watched{Fabric: f, Findings: w.Board()}), f.Config
	}
	return t.ledger.Observe(fabrics)
}

func (t *Tracker) look() {
	last := t.published.Load()
	// Rates must not outlast sweeps that have stopped.
	if t.observe() || time.Since(last.board.At) > 2*t.config.Sweep {
		t.publish(*last)
	}
}

func (t *Tracker) take(outcome listing, nextList time.Time) {
	last := t.published.Load()
	next := state{unwritten: last.unwritten, trouble: outcome.err, nextList: nextList, listed: make(chan struct{})}
	t.observe()
	switch {
	case outcome.err == nil:
		t.heard = true
		next.unwritten = slices.Concat(last.unwritten[max(0, len(last.unwritten)-maxUnwritten):], t.ledger.List(outcome.jobs, outcome.askedAt))
		if last.trouble != nil {
			t.Log.Info("the scheduler lists the jobs again")
		}
	case last.trouble == nil:
		t.Log.Error("cannot learn the jobs; will keep trying", zap.Error(outcome.err))
	}
	t.publish(next)
	close(last.listed)
	if outcome.err == nil {
		t.write()
	}
}

func (t *Tracker) publish(next state) {
	next.board = t.ledger.Board(time.Now())
	t.published.Store(&next)
}

func (t *Tracker) write() {
	next := *t.published.Load()
	if !t.heard { // Nothing has changed, and the config may not be known yet.
		return
	}
	open := make([]*job.Record, len(next.board.Jobs))
	for i, entry := range next.board.Jobs {
		open[i] = entry.Record
	}
	err := t.store.Record(open, next.unwritten, next.board.ListedAt, t.config.History)
	t.noteResult(err)
	if err == nil {
		next.unwritten = nil
		t.published.Store(&next)
	}
}

func (t *Tracker) noteResult(err error) {
	if err != nil && !t.failing {
		t.Log.Error("jobs are not being stored; will keep trying", zap.Error(err))
	}
	t.failing = err != nil
}
