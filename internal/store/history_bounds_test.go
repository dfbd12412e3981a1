package store

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.etcd.io/bbolt"

	"pmdaib/internal/finding"
)

func TestOldFindingsGoUnlessTheyAreOpen(t *testing.T) {
	h := newHistory(t)
	made := h.wholeFrom()
	ago := func(days time.Duration) time.Time { return made.UTC().Add(-days * 24 * time.Hour) }
	open, old, recent := opened(1, ago(50)), endedAt(opened(2, ago(40)), ago(31)), endedAt(opened(3, ago(40)), ago(29))
	require.NoError(t, h.Record([]*finding.Finding{open, old, recent}, nil, 30*24*time.Hour))
	assert.Equal(t, contents{open: []*finding.Finding{open}, ended: []*finding.Finding{recent}}, h.contents())
	assert.Equal(t, made, h.wholeFrom(), "it is never whole from before its making")
}

func TestTheOldestEndedFindingsMakeRoom(t *testing.T) {
	h := newHistory(t)
	h.maxBytes = 100 << 10
	all := h.fill(300)
	h = h.reopen()
	kept := h.contents()
	assert.InDelta(t, 100, len(kept.ended), 15)
	dropped := len(all.ended) - len(kept.ended)
	assert.Equal(t, all.ended[dropped:], kept.ended)
	assert.Equal(t, all.ended[dropped-1].Until.Add(1), h.wholeFrom().UTC())
	_, coverage, err := h.Ended(origin, origin, nil)
	require.NoError(t, err)
	assert.True(t, coverage.LostSince(*all.ended[dropped-1].Until))
	assert.False(t, coverage.LostSince(*all.ended[dropped].Until))

	h.maxBytes = 1
	h.record()
	all.ended = nil
	assert.Equal(t, all, h.reopen().contents())
}

// Storms, a trickle, long findings and very large ones are mixed, so as to scatter the free pages.
func TestTheFileStopsGrowingUnderChurn(t *testing.T) {
	h := newHistory(t)
	h.maxBytes = 1 << 20
	h.file.db.NoSync = true
	random := rand.New(rand.NewPCG(1, 2))
	var open []*finding.Finding
	for round := range 600 {
		var changed []*finding.Finding
		open = slices.DeleteFunc(open, func(f *finding.Finding) bool {
			ends := random.IntN(3) == 0
			if ends {
				changed = append(changed, endedAt(f, minute(round)))
			}
			return ends
		})
		count := 5
		if round%20 == 0 {
			count = 80 // This is to the bound as 10,000 are to the real one.
		}
		for _, n := range random.Perm(1000)[:count] {
			f := opened(n, minute(round))
			if n%200 == 0 {
				f.Behind = slices.Repeat(f.Ends, random.IntN(finding.MaxBehind/2))
			}
			open, changed = append(open, f), append(changed, f)
		}
		h.record(changed...)
		require.NoError(t, checkPages(h.file.file, h.size()), "a sound file is taken for damaged")
	}
	assert.Less(t, h.size(), int64(3*h.maxBytes))

	var stored int
	require.NoError(t, h.file.db.View(func(tx *bbolt.Tx) error {
		return withTables(tx, func(tables *tables) {
			for _, bucket := range []*bbolt.Bucket{tables.open, tables.ended, tables.outlines} {
				tables.fail(bucket.ForEach(func(key, value []byte) error { stored += len(key) + len(value); return nil }))
			}
			assert.EqualValues(t, stored, tables.bytes)
		})
	}))
	assert.InEpsilon(t, h.maxBytes, stored, 0.15)
}
