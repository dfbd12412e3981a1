package store

import (
	"context"
	"errors"
	"time"

	"go.etcd.io/bbolt"
	"go.uber.org/zap"

	"pmdaib/internal/pace"
)

// maxHistoryBytes bounds the stored findings. It is room for well over 100,000.
const maxHistoryBytes = 128 << 20

var (
	// ErrHistoryLocked means that another process has the file, such as an agent that is still ending.
	ErrHistoryLocked = errors.New("another process has it open")
	// ErrHistoryTooNew means that the file has a later format. It is left as it is.
	ErrHistoryTooNew = errors.New("a later release of pmdaib wrote it")

	errDamaged = errors.New("it is damaged")
)

// WaitForLock tries again for a short while if a history is locked, since an agent that is still ending may have it.
func WaitForLock(ctx context.Context, try func() error) error {
	const lockWait, lockRetry = 2 * time.Second, 100 * time.Millisecond
	err := try()
	for until := time.Now().Add(lockWait); errors.Is(err, ErrHistoryLocked) && time.Now().Before(until) && ctx.Err() == nil; {
		pace.Sleep(ctx, lockRetry)
		err = try()
	}
	return err
}

// History keeps one fabric's findings, its mutes and its collector's memory. It
// is safe for concurrent use. A write that fails changes nothing, so the caller
// should offer the same changes again.
type History struct {
	database
	present present
}

// OpenHistory opens or creates a history, without waiting for its lock. A damaged
// file is kept with .damaged after its name, and a new one is begun.
func OpenHistory(path string, log *zap.Logger) (*History, error) {
	h := &History{present: newPresent()}
	h.database = database{subject: "findings", schema: h, path: path, log: log.With(zap.String("file", path)), maxBytes: maxHistoryBytes}
	if err := h.use(func(*bbolt.DB) error { return nil }); err != nil {
		return nil, err
	}
	return h, nil
}

func (h *History) lost() string {
	if h.present.known {
		return "the findings that have ended are lost, but not the open ones or the mutes"
	}
	return "all earlier findings and the mutes are lost"
}
