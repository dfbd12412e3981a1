package read

import (
	"sync"
	"time"
)

// flow follows the replies of a round, to tell the fabric's own pace
// from the time that goes on stragglers and on stalls of this machine.
type flow struct {
	// stall is the longest round trip that is prompt, and the longest pause
	// between prompt replies that is no stall.
	stall time.Duration

	mu          sync.Mutex // Callbacks write the rest.
	began, last time.Time  // last is when the latest prompt reply came.
	waited      time.Duration
}

func newFlow(roundTrip time.Duration) *flow {
	return &flow{stall: slowBeyond(roundTrip), began: time.Now(), last: time.Now()}
}

func slowBeyond(typical time.Duration) time.Duration { return max(minSlow, 4*typical) }

func (f *flow) note(received time.Time, roundTrip time.Duration) {
	if roundTrip > f.stall {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if pause := received.Sub(f.last); pause > f.stall {
		f.waited += pause
	}
	f.last = received
}

// quiet returns for how long there has been no prompt reply.
func (f *flow) quiet() time.Duration {
	f.mu.Lock()
	defer f.mu.Unlock()
	return time.Since(f.last)
}

// busy returns for how long replies have been flowing.
func (f *flow) busy() time.Duration {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.last.Sub(f.began) - f.waited
}
