package health

import (
	"slices"
	"time"

	"go.uber.org/zap"

	"pmdaib/internal/finding"
	"pmdaib/internal/pace"
	"pmdaib/internal/store"
)

// cablesInterval bounds the readings of healthy cables that a crash can lose.
const cablesInterval = time.Hour

// cableFile says when the cables' records are to be saved. The watcher's lock guards it.
type cableFile struct {
	path string
	due  pace.Signal
	// dueAt is when due was last sent. It is zero as long as no cable has been watched, and nothing is saved then.
	dueAt time.Time
}

func (c *cableFile) load(log *zap.Logger) []finding.CableRecord {
	records, err := store.LoadCables(c.path)
	if err != nil {
		log.Error("the records of the cables are lost", zap.Error(err))
	}
	return records
}

// follow saves them along with a finding that rests on them.
func (c *cableFile) follow(changed []*finding.Finding, now time.Time) {
	if now.Sub(c.dueAt) >= cablesInterval || slices.ContainsFunc(changed, func(f *finding.Finding) bool { return f.Kind == finding.BER || f.Kind == finding.Optics }) {
		c.dueAt = now
		c.due.Send()
	}
}

func (w *Watcher) saveCables() error {
	var records []finding.CableRecord
	w.mu.Lock()
	if !w.cables.dueAt.IsZero() {
		records = w.tracker.CableRecords(time.Now())
	}
	w.mu.Unlock()
	if len(records) == 0 {
		return nil
	}
	return store.SaveCables(w.cables.path, records)
}
