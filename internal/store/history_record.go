package store

import (
	"bytes"
	"encoding/json"
	"slices"
	"time"

	"go.uber.org/zap"

	"pmdaib/internal/finding"
)

// record is a finding that is ready to be stored.
type record struct {
	*finding.Finding
	key, text []byte
}

// storedFinding is the JSON of a row.
type storedFinding struct {
	*finding.Finding
	// Outline goes with an open finding that has held up more hosts than it shows, since JSON of those would be four times the size.
	Outline []byte `json:"outline,omitempty"`
}

// Record stores findings, and the memory unless it is nil, in one transaction.
// Each finding replaces any earlier one with its ID and Since, and must not be
// changed afterwards. Then the findings that ended more than keep ago are
// dropped, and as many more of the oldest as the bound on size requires.
func (h *History) Record(changed []*finding.Finding, memory *finding.Memory, keep time.Duration) error {
	records := h.encode(changed)
	remembered, err := json.Marshal(memory)
	if err != nil {
		return err
	}
	return h.update(func(t *tables) {
		for _, r := range records {
			t.store(r)
		}
		if memory != nil {
			t.setState(memoryKey, remembered)
		}
		t.prune(time.Now().Add(-keep), h.maxBytes)
	}, func() {
		for _, r := range records {
			if r.Open() {
				h.present.open[string(r.key)] = r.Finding
			} else {
				delete(h.present.open, string(r.key))
			}
		}
		if memory != nil {
			h.present.state[memoryKey] = remembered
		}
	})
}

// encode leaves out a finding that has no JSON, as it would fail every retry of the others too.
func (h *History) encode(findings []*finding.Finding) []record {
	records := make([]record, 0, len(findings))
	for _, f := range findings {
		stored := storedFinding{Finding: f}
		if f.Open() && len(f.MoreHeldUp) > 0 {
			stored.Outline = outlineOf(f)
		}
		text, err := json.Marshal(stored)
		if err != nil {
			h.log.Error("a finding cannot be stored", zap.String("id", f.ID), zap.Error(err))
			continue
		}
		records = append(records, record{Finding: f, key: keyOf(f), text: text})
	}
	// bbolt splits a page only at the commit, so a storm out of order would take quadratic time.
	slices.SortStableFunc(records, func(a, b record) int { return bytes.Compare(a.key, b.key) })
	return records
}

func (t *tables) store(r record) {
	t.remove(t.open, r.key)
	if r.Open() {
		t.forgetEnd(r.key)
		t.add(t.open, r.key, r.text)
		return
	}
	t.addEnded(r.key, *r.Until, r.text, outlineOf(r.Finding))
}

// addEnded replaces any row with the same key.
func (t *tables) addEnded(key []byte, end time.Time, text, outline []byte) {
	t.forgetEnd(key)
	until := timeBytes(end)
	t.add(t.ended, key, slices.Concat(until, text))
	t.add(t.outlines, slices.Concat(until, key), outline)
}

func (t *tables) forgetEnd(key []byte) {
	if earlier := t.get(t.ended, key); earlier != nil {
		t.removeEnded(slices.Concat(earlier[:timeSize], key))
	}
}

func (t *tables) removeEnded(outlineKey []byte) {
	t.remove(t.outlines, outlineKey)
	t.remove(t.ended, outlineKey[timeSize:])
}

// prune drops ended findings, oldest first, and notes from when the history is still whole.
func (t *tables) prune(before time.Time, maxBytes uint64) {
	var last []byte
	cursor := t.outlines.Cursor()
	// A deletion upsets the cursor, and First would cross every page emptied so far.
	for key, stored := cursor.First(); key != nil; key, stored = cursor.Seek(last) {
		if t.unseal(key, stored) == nil || t.err != nil || t.bytes <= maxBytes && !timeAt(key).Before(before) {
			break
		}
		last = bytes.Clone(key)
		t.removeEnded(last)
	}
	if last != nil && !timeAt(last).Before(t.coverage().WholeFrom) {
		t.setState(wholeFromKey, timeBytes(timeAt(last).Add(time.Nanosecond)))
		t.noteLoss()
	}
}
