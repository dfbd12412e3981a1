// Package progress keeps one line of a terminal up to date with what a command
// is waiting for. The terminal travels in the context, so the code that does the
// work is the same for a command and for the agent, which shows nothing.
package progress

import (
	"context"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// interval is how often the line is drawn. Work that is quicker shows nothing.
const interval = 200 * time.Millisecond

// eraseRest clears the line from the cursor on.
const eraseRest = "\x1b[K"

// line shows the newest of the steps that are under way.
type line struct {
	terminal io.Writer

	mu    sync.Mutex
	steps []*Step
	// timer runs for as long as there is a step.
	timer *time.Timer
	drawn bool
}

type lineKey struct{}

// To returns a context whose steps are shown on a terminal.
func To(ctx context.Context, terminal io.Writer) context.Context {
	return context.WithValue(ctx, lineKey{}, &line{terminal: terminal})
}

// Step is some work that is under way. It is nil where nothing is shown, and its methods then do nothing.
type Step struct {
	line       *line
	what, unit string
	began      time.Time
	total      int
	done       atomic.Int64
}

// Begin starts a step that shows how long it has taken.
func Begin(ctx context.Context, what string) *Step { return Count(ctx, what, 0, "") }

// Count starts a step that shows how many of some unit are done. The total is 0 if it is unknown.
func Count(ctx context.Context, what string, total int, unit string) *Step {
	l, shown := ctx.Value(lineKey{}).(*line)
	if !shown {
		return nil
	}
	step := &Step{line: l, what: what, unit: unit, began: time.Now(), total: total}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.steps = append(l.steps, step)
	if l.timer == nil {
		l.timer = time.AfterFunc(interval, l.draw)
	}
	return step
}

// Add never waits, so that a stalled terminal delays no MAD.
func (s *Step) Add(done int) {
	if s != nil {
		s.done.Add(int64(done))
	}
}

// End ends the step. After the last one, the line is empty and free for other output.
func (s *Step) End() {
	if s == nil {
		return
	}
	l := s.line
	l.mu.Lock()
	defer l.mu.Unlock()
	l.steps = slices.DeleteFunc(l.steps, func(other *Step) bool { return other == s })
	if len(l.steps) > 0 || l.timer == nil {
		return
	}
	l.timer.Stop()
	if l.drawn {
		fmt.Fprint(l.terminal, "\r"+eraseRest)
	}
	l.timer, l.drawn = nil, false
}

func (s *Step) text() string {
	switch {
	case s.unit == "":
		return fmt.Sprintf("%s: %v", s.what, time.Since(s.began).Truncate(time.Second))
	case s.total == 0:
		return fmt.Sprintf("%s: %d %s", s.what, s.done.Load(), s.unit)
	}
	return fmt.Sprintf("%s: %d of %d %s", s.what, s.done.Load(), s.total, s.unit)
}

func (l *line) draw() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.steps) > 0 {
		fmt.Fprint(l.terminal, "\r"+l.steps[len(l.steps)-1].text()+eraseRest)
		l.drawn = true
		l.timer.Reset(interval)
	}
}
