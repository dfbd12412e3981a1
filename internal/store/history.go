package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"

	"go.etcd.io/bbolt"
	"go.uber.org/zap"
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

// History keeps one fabric's findings, its mutes and its collector's memory. It
// is safe for concurrent use. A write that fails changes nothing, so the caller
// should offer the same changes again.
type History struct {
	path     string
	log      *zap.Logger
	maxBytes uint64

	mu     sync.Mutex
	closed bool
	// file is nil after damage, for as long as no new one can be made.
	file    *historyFile
	present present
}

// OpenHistory opens or creates a history, without waiting for its lock. A damaged
// file is kept with .damaged after its name, and a new one is begun.
func OpenHistory(path string, log *zap.Logger) (*History, error) {
	h := &History{path: path, log: log.With(zap.String("file", path)), maxBytes: maxHistoryBytes, present: newPresent()}
	if err := h.use(func(*bbolt.DB) error { return nil }); err != nil {
		return nil, err
	}
	return h, nil
}

// Close releases the file. All that was recorded is on the disk already.
func (h *History) Close() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.closed = true
	return h.release()
}

// use runs work under the lock. If the file proves damaged, work runs again on a new one.
func (h *History) use(work func(*bbolt.DB) error) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		return fs.ErrClosed
	}
	err := h.try(work)
	if errors.Is(err, errDamaged) {
		err = h.setAside(err)
		if err == nil {
			err = h.try(work)
		}
	}
	if err != nil {
		return fmt.Errorf("the history of findings in %s: %w", h.path, err)
	}
	return nil
}

func (h *History) try(work func(*bbolt.DB) error) error {
	if h.file != nil && h.file.disturbed() {
		h.log.Warn("something else has changed or removed the history of findings, so it is opened afresh")
		_ = h.release() // Nothing is waiting to be written.
	}
	if h.file == nil {
		if err := h.open(); err != nil {
			return err
		}
	}
	return h.file.run(work)
}

func (h *History) open() (err error) {
	h.file, err = openHistoryFile(h.path)
	if err != nil {
		return err
	}
	err = h.file.run(func(db *bbolt.DB) error {
		if isBlank(db) {
			return db.Update(h.begin)
		}
		return db.View(h.load)
	})
	if err != nil {
		return errors.Join(err, h.release())
	}
	return nil
}

func (h *History) release() error {
	file := h.file
	h.file = nil
	if file == nil {
		return nil
	}
	return file.close()
}

func (h *History) setAside(damage error) error {
	_ = h.release() // Nothing more is wanted of this file.
	kept := h.path + ".damaged"
	if err := os.Rename(h.path, kept); err != nil {
		return errors.Join(damage, err)
	}
	lost := "all earlier findings and the mutes are lost"
	if h.present.known {
		lost = "the findings that have ended are lost, but not the open ones or the mutes"
	}
	h.log.Error("the history of findings starts again: "+lost, zap.String("kept_as", kept), zap.Error(damage))
	return nil
}
