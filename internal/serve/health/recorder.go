package health

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"pmdaib/internal/finding"
	"pmdaib/internal/pace"
	"pmdaib/internal/store"
)

const (
	// writeRest gathers a burst of changes into one transaction.
	writeRest  = 200 * time.Millisecond
	writeRetry = 5 * time.Second
	// maxUnwritten bounds the ended findings that wait for a disk that is full.
	maxUnwritten = 50_000
)

var errNoHistory = errors.New("the collector cannot use its history of findings; its log says why")

// recorder writes findings to the history, so that a slow disk never delays one.
type recorder struct {
	path string
	log  *zap.Logger
	wake pace.Signal

	mu sync.Mutex
	// history is nil until it has been opened.
	history *store.History
	// unwritten holds the newest form of each occurrence, until that is in the history.
	unwritten map[occurrence]*finding.Finding
	memory    *finding.Memory
	keep      time.Duration
	failing   bool
	// lostUntil is the end of the last finding for which there was no room.
	lostUntil time.Time
	// writtenAt is when the last transaction that succeeded began.
	writtenAt time.Time
}

type occurrence struct {
	id    string
	since int64
}

func occurrenceOf(f *finding.Finding) occurrence { return occurrence{f.ID, f.Since.UnixNano()} }

// recalled is what the history held when it was opened.
type recalled struct {
	open   []*finding.Finding
	memory *finding.Memory
	mutes  []finding.Mute
}

func newRecorder(path string, log *zap.Logger) *recorder {
	return &recorder{path: path, log: log, wake: pace.NewSignal(), unwritten: map[occurrence]*finding.Finding{}}
}

// openPatiently returns nothing if it fails. The writing goroutine then keeps trying.
func (r *recorder) openPatiently(ctx context.Context) (stored recalled) {
	if r.path == "" {
		return recalled{}
	}
	r.noteResult(store.WaitForLock(ctx, func() (err error) {
		stored, err = r.open()
		return err
	}))
	return stored
}

func (r *recorder) open() (stored recalled, err error) {
	history, err := store.OpenHistory(r.path, r.log)
	if err != nil {
		return stored, err
	}
	stored.open, stored.memory, stored.mutes, err = history.Recall()
	if err != nil {
		return recalled{}, errors.Join(err, history.Close())
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.history = history
	return stored, nil
}

func (r *recorder) opened() *store.History {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.history
}

func (r *recorder) noteResult(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil && !r.failing {
		r.log.Error("findings are not being stored; will keep trying", zap.Error(err))
	}
	r.failing = err != nil
}

func (r *recorder) troubles() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.failing {
		return []string{"its history of findings cannot be written, and its log says why"}
	}
	return nil
}

func (r *recorder) keepFor(keep time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.keep = keep
}

// add has findings written at the next wake.
func (r *recorder) add(findings ...*finding.Finding) {
	if r.path == "" {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, f := range findings {
		key := occurrenceOf(f)
		r.unwritten[key] = f
		// One that opened before the disk filled up is open in the file, and must be ended there.
		if !f.Open() && len(r.unwritten) > maxUnwritten && f.Since.After(r.writtenAt) {
			delete(r.unwritten, key)
			r.lostUntil = *f.Until
		}
	}
}

func (r *recorder) remember(memory *finding.Memory) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.memory = memory
	r.wake.Send()
}

// keepWriting writes once more at the end of ctx, and then closes the history.
func (r *recorder) keepWriting(ctx context.Context, openedLate func(recalled)) {
	var retry time.Time
	for last := r.path == ""; !last; {
		r.wake.Wait(ctx, retry)
		last = ctx.Err() != nil
		err := r.write(openedLate)
		r.noteResult(err)
		retry = time.Time{}
		if err != nil {
			retry = time.Now().Add(writeRetry)
		}
		pace.Sleep(ctx, writeRest)
	}
	if history := r.opened(); history != nil {
		_ = history.Close() // All that was recorded is on the disk.
	}
}

func (r *recorder) write(openedLate func(recalled)) error {
	if r.opened() == nil {
		stored, err := r.open()
		if err != nil {
			return err
		}
		openedLate(stored)
	}
	r.mu.Lock()
	history, batch, memory, keep, start := r.history, slices.Collect(maps.Values(r.unwritten)), r.memory, r.keep, time.Now()
	r.mu.Unlock()
	if keep == 0 { // There has been no look, and so there is nothing to write.
		return nil
	}
	if err := history.Record(batch, memory, keep); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, f := range batch {
		if r.unwritten[occurrenceOf(f)] == f {
			delete(r.unwritten, occurrenceOf(f))
		}
	}
	if r.memory == memory { // It may be large, and need not go with every later batch.
		r.memory = nil
	}
	r.writtenAt = start
	return nil
}

// ended is [store.History.Ended], with the findings that have yet to be written.
func (r *recorder) ended(since, until time.Time, wanted func(*finding.Finding) bool) (found []*finding.Finding, coverage store.Coverage, err error) {
	r.mu.Lock()
	history, unwritten, lostUntil := r.history, maps.Clone(r.unwritten), r.lostUntil
	r.mu.Unlock()
	if history == nil {
		return nil, coverage, errNoHistory
	}
	found, coverage, err = history.Ended(since, until, func(f *finding.Finding) bool { return unwritten[occurrenceOf(f)] == nil && wanted(f) })
	for _, f := range unwritten {
		if !f.Open() && f.During(since, until) && wanted(f) {
			found = append(found, f)
		}
	}
	if lostUntil.After(coverage.WholeFrom) {
		coverage = store.Coverage{WholeFrom: lostUntil, Lost: true}
	}
	return found, coverage, err
}
