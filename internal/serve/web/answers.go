package web

import (
	"context"
	"fmt"
	"sync"
	"time"
	"weak"

	"golang.org/x/sync/semaphore"

	"pmdaib/internal/analysis"
	"pmdaib/internal/analysis/diagnose"
	"pmdaib/internal/pace"
	"pmdaib/internal/snapshot"
)

const (
	// longestQueue is how long a question waits for its turn.
	longestQueue = 3 * time.Second
	// mostKept bounds the bytes of the answers that are kept.
	mostKept = 8 << 20
)

var errBusy = fmt.Errorf("%w: the collector is answering other viewers; try again", analysis.ErrBusy)

// answers works out what viewers ask about one link, period or job. It takes one
// question at a time and then rests, and keeps each answer until there is news.
type answers struct {
	turn *semaphore.Weighted
	// rested belongs to whoever has the turn.
	rested time.Time

	mu    sync.Mutex
	kept  map[question]*body
	bytes int
}

// question is an address, and the state of the fabric in which it was asked.
type question struct {
	address string
	sweep   weak.Pointer[snapshot.Sweep]
	board   weak.Pointer[diagnose.Board]
}

func newAnswers() *answers {
	return &answers{turn: semaphore.NewWeighted(1), kept: map[question]*body{}}
}

func (a *answers) get(ctx context.Context, source Source, address string, work func() (any, error)) (*body, error) {
	asked := question{address, weak.Make(source.Admin.Snapshot().LastSweep()), weak.Make(source.Watcher.Board())}
	if kept := a.recall(asked); kept != nil {
		return kept, nil
	}
	ctx, cancel := context.WithTimeout(ctx, longestQueue)
	defer cancel()
	if a.turn.Acquire(ctx, 1) != nil {
		return nil, errBusy
	}
	defer a.turn.Release(1)
	if kept := a.recall(asked); kept != nil {
		return kept, nil
	}
	pace.Sleep(ctx, time.Until(a.rested))
	if ctx.Err() != nil {
		return nil, errBusy
	}
	start := time.Now()
	defer func() { a.rested = time.Now().Add(restPerWork * time.Since(start)) }()
	value, err := work()
	if err != nil {
		return nil, err
	}
	answer, err := jsonBody(value)
	if err == nil {
		a.keep(asked, answer)
	}
	return answer, err
}

func (a *answers) recall(asked question) *body {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.kept[asked]
}

// keep starts afresh once it is full, as most of what it has is by then out of date.
func (a *answers) keep(asked question, answer *body) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.bytes > mostKept {
		a.kept, a.bytes = map[question]*body{}, 0
	}
	a.kept[asked] = answer
	a.bytes += len(asked.address) + len(answer.plain) + cap(answer.compressed)
}
