package port

import (
	"context"
	"sync"
	"time"
)

// Group is the targets that one poller reads.
type Group struct {
	Poller  *Poller
	Targets []Target
}

const (
	// maxAging is how long readings may lie waiting for a straggler: a little
	// over 1% of the shortest interval at which rates are promised.
	maxAging  = 12 * time.Millisecond
	maxPasses = 3
)

// RefreshTogether refreshes several pollers at once, so that all readings are
// fresh when it returns. A client divides by the time at which it gets them,
// so if a straggler has let the others age, they are read again, this time
// without it.
func RefreshTogether(ctx context.Context, groups []Group, pace Pace) Outcome {
	var outcome Outcome
	for range maxPasses {
		outcome = refreshEach(ctx, groups, pace)
		flowing := outcome.Flowed.Sub(outcome.Started)
		if outcome.Flowed.IsZero() || time.Since(outcome.Flowed) <= max(maxAging, flowing/4) || !outcome.Complete {
			break
		}
		if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) < 2*flowing+verifyReserve {
			break
		}
		pace = Pace{SkipSlow: true, Sweep: pace.Sweep}
	}
	return outcome
}

// refreshEach returns the outcome of the group whose readings are oldest.
func refreshEach(ctx context.Context, groups []Group, pace Pace) Outcome {
	if len(groups) == 1 {
		return groups[0].Poller.Refresh(ctx, groups[0].Targets, pace)
	}
	outcomes := make([]Outcome, len(groups))
	var running sync.WaitGroup
	for i, group := range groups {
		running.Go(func() { outcomes[i] = group.Poller.Refresh(ctx, group.Targets, pace) })
	}
	running.Wait()
	var oldest Outcome
	for _, outcome := range outcomes {
		if !outcome.Flowed.IsZero() && (oldest.Flowed.IsZero() || outcome.Flowed.Before(oldest.Flowed)) {
			oldest = outcome
		}
	}
	return oldest
}
