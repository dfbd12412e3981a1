// Package pace has the ways in which background work waits: for longer after
// each failure, until somebody has news for it, and for its turn.
package pace

import (
	"context"
	"time"
)

// Backoff spaces out attempts that keep failing. The zero value has not failed.
type Backoff struct {
	delay time.Duration
	until time.Time
}

// Fail starts a wait that is twice the last, between the two bounds.
func (b *Backoff) Fail(shortest, longest time.Duration) {
	b.delay = min(max(2*b.delay, shortest), longest)
	b.until = time.Now().Add(b.delay)
}

// Reset forgets the failures.
func (b *Backoff) Reset() { *b = Backoff{} }

// Failed reports whether there has been a failure since the last Reset.
func (b *Backoff) Failed() bool { return b.delay > 0 }

// Waiting reports whether it is too early for the next attempt.
func (b *Backoff) Waiting() bool { return b.Failed() && time.Now().Before(b.until) }

// Due reports whether the wait after a failure is over.
func (b *Backoff) Due() bool { return b.Failed() && !b.Waiting() }

// Delay returns the length of the latest wait.
func (b *Backoff) Delay() time.Duration { return b.delay }

// Until returns the end of the latest wait.
func (b *Backoff) Until() time.Time { return b.until }

// Signal wakes one goroutine. Several sends before it looks count as one.
type Signal chan struct{}

// NewSignal returns a signal that has not been sent.
func NewSignal() Signal { return make(Signal, 1) }

// Send never waits.
func (s Signal) Send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Wait returns at the signal, at the end of ctx, or at a time, which is zero
// for never. A nil Signal just sleeps.
func (s Signal) Wait(ctx context.Context, until time.Time) {
	var due <-chan time.Time
	if !until.IsZero() {
		due = time.After(time.Until(until))
	}
	select {
	case <-ctx.Done():
	case <-s:
	case <-due:
	}
}

// Turn is a lock that may be held while waiting for something else. Unlike a
// mutex, it lets the simulated clock of package synctest run meanwhile.
type Turn chan struct{}

// NewTurn returns a turn that nobody has.
func NewTurn() Turn { return make(Turn, 1) }

// Lock waits for the turn.
func (t Turn) Lock() { t <- struct{}{} }

// Unlock gives it up.
func (t Turn) Unlock() { <-t }

// Sleep returns after a while, or at the end of ctx.
func Sleep(ctx context.Context, length time.Duration) { Signal(nil).Wait(ctx, time.Now().Add(length)) }
