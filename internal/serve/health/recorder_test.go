package health

import (
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"pmdaib/internal/config"
	"pmdaib/internal/finding"
	"pmdaib/internal/pace"
	"pmdaib/internal/snapshot"
	"pmdaib/internal/store"
)

func TestFindingsThatWaitForAFullDiskAreBounded(t *testing.T) {
	r, start := newRecorder(filepath.Join(t.TempDir(), "findings"), zap.NewNop()), time.Now()
	r.writtenAt = start
	stored := &finding.Finding{ID: "stored", Since: start.Add(-time.Hour)}
	r.add(stored)
	for i := range maxUnwritten + 100 {
		f := finding.Finding{ID: fmt.Sprint(i), Since: start.Add(time.Second)}
		r.add(new(f))
		f.Until = new(start.Add(time.Minute))
		r.add(&f)
	}
	r.add(&finding.Finding{ID: "left a list", Since: start.Add(time.Second), Until: new(start.Add(time.Minute))})
	assert.Len(t, r.unwritten, maxUnwritten)
	assert.Equal(t, start.Add(time.Minute), r.lostUntil, "an answer must say that some are lost")

	r.add(&finding.Finding{ID: "open", Since: start.Add(time.Hour)})
	r.add(&finding.Finding{ID: stored.ID, Since: stored.Since, Until: &start})
	assert.Len(t, r.unwritten, maxUnwritten+1, "an open one is kept")
	assert.False(t, r.unwritten[occurrenceOf(stored)].Open(), "and so is the end of one that the file has open")
}

// source is a collector whose snapshots a test makes up.
type source struct {
	current atomic.Pointer[snapshot.Fabric]
	renewed pace.Signal
}

func (s *source) Snapshot() *snapshot.Fabric { return s.current.Load() }
func (s *source) Renewed() pace.Signal       { return s.renewed }

func (s *source) publish(f *snapshot.Fabric) {
	s.current.Store(f)
	s.renewed.Send()
	time.Sleep(2 * time.Second)
}

func unreachable() *snapshot.Fabric {
	return &snapshot.Fabric{Config: config.Default(), Ports: &snapshot.Ports{}, Trouble: "the local link is down"}
}

func watch(t *testing.T, path string) (*source, *Watcher) {
	s := &source{renewed: pace.NewSignal()}
	s.current.Store(unreachable())
	w := Watch(s, path, zap.NewNop())
	t.Cleanup(w.Close)
	time.Sleep(2 * time.Second)
	return s, w
}

func TestAFaultInARuleCostsOnlyThatLook(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, w := watch(t, "")
		require.Len(t, w.Board().Open, 1)
		s.publish(&snapshot.Fabric{Trouble: "no rule expects a snapshot without a config"})
		assert.Equal(t, finding.Unknown, w.Board().Verdict(nil))

		next := unreachable()
		next.Problems = []string{"a name map is missing"}
		s.publish(next)
		assert.Len(t, w.Board().Open, 2)
	})
}

func TestAKilledCollectorIsKnownToHaveWatchedUntilItsLastMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "findings")
		watch(t, path)
		time.Sleep(10*time.Minute + 5*time.Second)
		asKilled, err := os.ReadFile(path)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(path+".copy", asKilled, 0o600))

		history, err := store.OpenHistory(path+".copy", zap.NewNop())
		require.NoError(t, err)
		defer history.Close()
		_, memory, _, err := history.Recall()
		require.NoError(t, err)
		assert.WithinDuration(t, time.Now(), memory.At, 75*time.Second)
	})
}

// openLate returns a watcher whose history was locked at its start, with one finding open in it.
func openLate(t *testing.T, open *finding.Finding, memory *finding.Memory) *Watcher {
	path := filepath.Join(t.TempDir(), "findings")
	history, err := store.OpenHistory(path, zap.NewNop())
	require.NoError(t, err)
	require.NoError(t, history.Record([]*finding.Finding{open}, memory, time.Hour))
	_, w := watch(t, path)
	time.Sleep(writeRetry)
	require.Nil(t, w.recorder.opened())
	require.NoError(t, history.Close())
	time.Sleep(2 * writeRetry)
	return w
}

// pastOf returns the findings of the last hour that name a node.
func pastOf(t *testing.T, w *Watcher, node finding.End) []*finding.Finding {
	past, err := w.Past(time.Now().Add(-time.Hour), 10, func(f *finding.Finding) bool {
		return f.Names(func(end finding.End) bool { return end.GUID == node.GUID })
	})
	require.NoError(t, err)
	return past.Findings
}

func TestAHistoryThatOpensLateKeepsWhatAFindingHadNoRoomFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		open := &finding.Finding{ID: "miscabled/leaf1", Kind: finding.Miscabled, Severity: finding.Warning, Since: time.Now().Add(-time.Minute)}
		end, behind := finding.End{GUID: 1}, finding.End{GUID: 2}
		w := openLate(t, open, &finding.Memory{
			At: time.Now(), Unlisted: map[string][]finding.End{open.ID: {end}}, UnlistedBehind: map[string][]finding.End{open.ID: {behind}},
		})
		assert.Len(t, pastOf(t, w, end), 1)
		assert.Len(t, pastOf(t, w, behind), 1)
	})
}

func TestAHistoryThatOpensLateKeepsTheHostsThatWereHeldUpEarlier(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		now, since := time.Now(), time.Now().Add(-10*time.Minute)
		early, late := finding.End{GUID: 1}, finding.End{GUID: 2}
		w := openLate(t, &finding.Finding{
			ID: "congestion/leaf1", Kind: finding.Congestion, Severity: finding.Warning, Since: since, Seen: now, Behind: []finding.End{late},
			HeldUp: []finding.HeldUp{
				{End: late, Spells: []finding.Spell{{Since: now, Until: now}}},
				{End: early, Spells: []finding.Spell{{Since: since, Until: since}}},
			},
		}, &finding.Memory{At: now.Add(-time.Second)})
		assert.Len(t, pastOf(t, w, early), 1)
		assert.Len(t, pastOf(t, w, late), 1)
	})
}
