// Package health keeps a collector's findings up to date, stores them, and
// answers `pmdaib health` and `pmdaib mute`.
package health

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"pmdaib/internal/analysis/diagnose"
	"pmdaib/internal/finding"
	"pmdaib/internal/pace"
	"pmdaib/internal/snapshot"
	"pmdaib/internal/store"
)

const (
	// heartbeat is how often the tracker's memory and the newest evidence are stored.
	heartbeat = time.Minute
	// restPerLook keeps a storm of changes from taking more than a part of a core.
	restPerLook, longestRest = 4, 500 * time.Millisecond
	// mostLogged bounds the log lines of one look.
	mostLogged = 20
)

// Source is a collector.
type Source interface {
	Snapshot() *snapshot.Fabric
	// Renewed is sent at each new snapshot.
	Renewed() pace.Signal
}

// Watcher follows the findings of one fabric. It is safe for concurrent use.
//
// It owns one goroutine that looks at snapshots, one that writes the history and one
// that saves the records of cables, all ended by Close.
type Watcher struct {
	source    Source
	log       *zap.Logger
	recorder  *recorder
	cables    cableFile
	board     atomic.Pointer[diagnose.Board]
	stop      func()
	logFaults rate.Sometimes

	mu           sync.Mutex
	tracker      *diagnose.Tracker
	mutes        mutes
	rememberedAt time.Time
	due          time.Time
}

// Watch starts a watcher, which keeps its history in a file unless the path is "".
func Watch(source Source, path string, log *zap.Logger) *Watcher {
	w := &Watcher{source: source, log: log, recorder: newRecorder(path, log), logFaults: rate.Sometimes{Interval: time.Hour}}
	w.cables = cableFile{path: store.CablesBeside(path), due: pace.NewSignal()}
	w.board.Store(&diagnose.Board{})
	ctx, cancel := context.WithCancel(context.Background())
	var goroutines sync.WaitGroup
	w.stop = sync.OnceFunc(func() {
		cancel()
		goroutines.Wait()
	})
	goroutines.Go(func() {
		w.recall(ctx)
		written, end := context.WithCancel(context.Background())
		defer end()
		goroutines.Go(func() { w.recorder.keepWriting(written, w.recallLate) })
		goroutines.Go(func() { store.Keep(written, w.cables.due, log, w.saveCables) })
		w.keepLooking(ctx)
	})
	return w
}

// Close stores what is left, and ends the watcher.
func (w *Watcher) Close() { w.stop() }

// Board returns the open findings. It never waits.
func (w *Watcher) Board() *diagnose.Board { return w.board.Load() }

func (w *Watcher) recall(ctx context.Context) {
	stored := w.recorder.openPatiently(ctx)
	records := w.cables.load(w.log)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.tracker, w.mutes = diagnose.New(stored.open, stored.memory), compileMutes(stored.mutes)
	w.tracker.RecallCables(records)
	w.noteAbsence(stored.memory)
}

// recallLate takes a history that could not be opened at the start. What was open there has since been found afresh.
func (w *Watcher) recallLate(stored recalled) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, f := range stored.open {
		ended := stored.memory.Whole(f).AsDuring(f.Since, time.Now())
		ended.Until = new(f.Since)
		if stored.memory != nil && stored.memory.At.After(f.Since) {
			ended.Until = new(stored.memory.At)
		}
		w.recorder.add(ended)
	}
	w.mutes = compileMutes(stored.mutes)
	w.source.Renewed().Send()
}

// noteAbsence keeps the time without a collector from passing for a healthy one.
func (w *Watcher) noteAbsence(memory *finding.Memory) {
	now := time.Now().Truncate(time.Millisecond)
	if memory == nil || now.Sub(memory.At) <= 2*heartbeat {
		return
	}
	w.recorder.add(&finding.Finding{
		ID: string(finding.Blind) + "/stopped", Kind: finding.Blind, Severity: finding.Critical, Since: memory.At, Until: &now,
		Ends: []finding.End{}, Fabric: w.source.Snapshot().Via.String(), Text: "The collector was not running.",
		Evidence: []finding.Figure{{Name: "seconds", Value: now.Sub(memory.At).Seconds(), Text: "nothing was watched for " + finding.Span(now.Sub(memory.At))}},
		Advice:   "A fault that began meanwhile is dated from the restart.",
	})
}

func (w *Watcher) keepLooking(ctx context.Context) {
	for ctx.Err() == nil {
		start := time.Now()
		due := w.lookSafely()
		pace.Sleep(ctx, min(restPerLook*time.Since(start), longestRest))
		w.source.Renewed().Wait(ctx, due)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.remember(time.Now())
}

// lookSafely survives a fault in a rule. The agent must not lose its totals for
// that, and the board then says that nothing is being watched.
func (w *Watcher) lookSafely() (due time.Time) {
	defer func() {
		if fault := recover(); fault != nil {
			w.logFaults.Do(func() {
				w.log.Error("working out the findings met a fault of the agent", zap.Any("fault", fault), zap.Stack("stack"))
			})
			board := *w.Board()
			board.Watching, due = false, time.Now().Add(heartbeat)
			w.board.Store(&board)
		}
	}()
	_, _, due = w.look()
	return due
}

// look brings the findings up to date, and returns them with their snapshot and the time for the next look.
func (w *Watcher) look() (*snapshot.Fabric, *diagnose.Board, time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f, now, before := w.source.Snapshot(), time.Now(), w.Board()
	if w.tracker == nil {
		return f, before, now
	}
	w.mutes = w.mutes.after(now)
	outcome := w.tracker.Update(f, diagnose.Input{Now: now, Muted: w.mutes.cover, Troubles: w.recorder.troubles()})
	w.board.Store(outcome.Board)
	w.logChanges(outcome.Changed)
	w.recorder.keepFor(f.Config.History)
	w.recorder.add(outcome.Left...)
	w.recorder.add(outcome.Reworded...)
	w.recorder.add(outcome.Changed...)
	if len(outcome.Changed) > 0 {
		w.recorder.wake.Send()
	}
	if f.Config.Diagnostics > 0 {
		w.cables.follow(outcome.Changed, now)
	}
	memoryHasNews := outcome.SawLoss || len(outcome.Left) > 0 || slices.ContainsFunc(outcome.Changed, restsOnMemory)
	if memoryHasNews || now.Sub(w.rememberedAt) >= heartbeat || outcome.Board.Watching && !before.Watching {
		w.remember(now)
	}
	if due := w.mutes.firstEnd(outcome.Due); !due.Equal(w.due) {
		if due.Before(w.due) && w.due.After(now) { // A query has looked, and the goroutine is to wake sooner.
			w.source.Renewed().Send()
		}
		w.due = due
	}
	return f, outcome.Board, w.due
}

// restsOnMemory picks the findings that are stored with the counts or unlisted ports behind them, or after a kill those would be found again.
func restsOnMemory(f *finding.Finding) bool {
	return f.Open() && (f.Kind == finding.LinkErrors || f.Kind == finding.LinkFlapping || f.Kind == finding.Discards || f.ListsPorts() ||
		len(f.MoreEnds)+len(f.MoreBehind) > 0)
}

func (w *Watcher) remember(now time.Time) {
	w.rememberedAt = now
	w.recorder.remember(w.tracker.Memory(now))
}

func (w *Watcher) logChanges(changed []*finding.Finding) {
	for _, f := range changed[:min(len(changed), mostLogged)] {
		what := fmt.Sprintf("%v finding", f.Severity)
		if !f.Open() {
			what = "finding has ended"
		}
		w.log.Info(what, zap.String("id", f.ID), zap.Bool("muted", f.Muted), zap.String("text", f.Text))
	}
	if len(changed) > mostLogged {
		w.log.Info("further findings have changed", zap.Int("count", len(changed)-mostLogged))
	}
}
