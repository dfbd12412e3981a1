package store

import (
	"context"
	"time"

	"go.uber.org/zap"

	"pmdaib/internal/pace"
)

const (
	// Saving rests for restPerSave times as long as it took, and at least minRest.
	restPerSave = 20
	minRest     = time.Second
	// SaveRetry is the wait after a save that has failed.
	SaveRetry = time.Minute
)

// Keep calls save after each signal, and once more at the end of ctx. A burst of
// changes is saved once, and a failure is logged once and then tried again quietly.
func Keep(ctx context.Context, changed pace.Signal, log *zap.Logger, save func() error) {
	keep(ctx, changed, log, func() (time.Duration, error) { return 0, save() })
}

// keep is Keep for a save that may ask for a longer rest.
func keep(ctx context.Context, changed pace.Signal, log *zap.Logger, save func() (time.Duration, error)) {
	var retry time.Time
	for rest, last := minRest, false; !last; {
		pace.Sleep(ctx, rest)
		changed.Wait(ctx, retry)
		last = ctx.Err() != nil
		start := time.Now()
		asked, err := save()
		if err != nil && retry.IsZero() {
			log.Error("cannot save what is to outlast a restart", zap.Error(err))
		}
		rest, retry = max(minRest, asked, restPerSave*time.Since(start)), time.Time{}
		if err != nil {
			retry = time.Now().Add(SaveRetry)
		}
	}
}
