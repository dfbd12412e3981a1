package store

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"go.etcd.io/bbolt"
	"go.uber.org/zap"

	"pmdaib/internal/finding"
)

// present is a copy of all that the file holds apart from the ended findings.
// The collector offers only changes, so a file that replaces a damaged one starts from this.
type present struct {
	// known is false until a file has been opened.
	known bool
	// open shares its findings with the collector, which never changes one.
	open map[string]*finding.Finding
	// state holds the JSON of the memory and of the mutes.
	state map[string][]byte
}

func newPresent() present {
	return present{open: map[string]*finding.Finding{}, state: map[string][]byte{}}
}

// begin fills a blank file.
func (h *History) begin(tx *bbolt.Tx) error {
	if err := createTables(tx, time.Now()); err != nil {
		return err
	}
	h.present.known = true
	return withTables(tx, func(t *tables) {
		for key, value := range h.present.state {
			t.setState(key, value)
		}
		for _, r := range h.encode(slices.Collect(maps.Values(h.present.open))) {
			t.store(r)
		}
	})
}

// load takes the present from a file that is not blank.
func (h *History) load(tx *bbolt.Tx) error {
	loaded := newPresent()
	err := withTables(tx, func(t *tables) {
		// Every row is read, since a look-up would take a damaged key for an absent one.
		for key, value := range t.rows(t.state, nil) {
			if name := string(key); name == memoryKey || name == mutesKey {
				loaded.state[name] = bytes.Clone(value)
			}
		}
		for key, text := range t.rows(t.open, nil) {
			if f := h.decode(text); f != nil {
				loaded.open[string(key)] = f
			}
		}
	})
	if err == nil {
		loaded.known = true
		h.present = loaded
	}
	return err
}

// decode returns nil for a finding that is whole but not understood, which is no reason to give up the others.
func (h *History) decode(text []byte) *finding.Finding {
	stored := storedFinding{Finding: new(finding.Finding)}
	if err := json.Unmarshal(text, &stored); err != nil {
		h.log.Warn("a stored finding is left out", zap.Error(err))
		return nil
	}
	if stored.Outline != nil {
		stored.MoreHeldUp = withOutline(&finding.Finding{ID: stored.ID}, stored.Outline).MoreHeldUp
	}
	return stored.Finding
}

// Recall returns the open findings, oldest first, with the memory and the mutes
// that were saved last. The memory is nil if none has ever been recorded.
func (h *History) Recall() (open []*finding.Finding, memory *finding.Memory, mutes []finding.Mute, err error) {
	err = h.use(func(*bbolt.DB) error {
		for _, key := range slices.Sorted(maps.Keys(h.present.open)) {
			open = append(open, h.present.open[key])
		}
		if text := h.present.state[memoryKey]; text != nil {
			if err := json.Unmarshal(text, &memory); err != nil {
				return err
			}
		}
		if text := h.present.state[mutesKey]; text != nil {
			return json.Unmarshal(text, &mutes)
		}
		return nil
	})
	if err != nil {
		return nil, nil, nil, err
	}
	return open, memory, mutes, nil
}

// SaveMutes replaces the mutes.
func (h *History) SaveMutes(mutes []finding.Mute) error {
	text, err := json.Marshal(mutes)
	if err != nil {
		return err
	}
	return h.update(func(t *tables) { t.setState(mutesKey, text) }, func() { h.present.state[mutesKey] = text })
}
