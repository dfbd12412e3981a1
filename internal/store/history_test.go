package store

import (
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"pmdaib/internal/fabric"
	"pmdaib/internal/finding"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

const forever = 200 * 365 * 24 * time.Hour

// origin is later than the making of any test's file, so only pruning moves wholeFrom past it.
var origin = time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC)

func minute(n int) time.Time { return origin.Add(time.Duration(n) * time.Minute) }

// opened returns a finding of a usual size about the nth cable.
func opened(n int, since time.Time) *finding.Finding {
	ends := []finding.End{
		{GUID: mad.GUID(0x2c90300000000 + n), Port: 1, Name: fmt.Sprintf("gpu%05d mlx5_0", n), Role: fabric.CA},
		{GUID: mad.GUID(0x2c90400000000 + n/32), Port: uint8(1 + n%32), Name: fmt.Sprintf("leaf%d", n/32), Label: "3/1", Role: fabric.Switch},
	}
	return &finding.Finding{
		ID: finding.IDOf(finding.LinkErrors, ends[0].Place()), Kind: finding.LinkErrors, Severity: finding.Warning,
		Since: since, Seen: since, Ends: ends, Fabric: "mlx5_0:1",
		Evidence: []finding.Figure{{Name: "symbol_errors", Value: 40000, Text: "40000 symbol errors in 1m at " + ends[0].String()}},
		Text:     fmt.Sprintf("The link between %v and %v has errors.", ends[0], ends[1]),
		Advice:   "Reseat both ends of the cable. If the errors go on, clean or replace it.",
		Changes:  []finding.Change{{At: since, Severity: finding.Warning}},
	}
}

func endedAt(f *finding.Finding, until time.Time) *finding.Finding {
	ended := *f
	ended.Until = &until
	return &ended
}

// series returns ended findings, of which the nth lasts from minute n to the next.
func series(from, count int) (findings []*finding.Finding) {
	for n := from; n < from+count; n++ {
		findings = append(findings, endedAt(opened(n, minute(n)), minute(n+1)))
	}
	return findings
}

var (
	someMemory = &finding.Memory{
		At: origin, Master: 7, Managers: []mad.GUID{7, 8},
		Judged: []finding.Judged{{Place: fabric.Place{Node: 9, Port: 1}, Counts: map[string]uint64{"symbol_errors": 40000}}},
	}
	someMutes = []finding.Mute{{Number: 1, Targets: []string{"name:leaf1"}, Reason: "new firmware", Since: origin, Until: minute(120)}}
)

// testHistory fails its test at any error that the test does not look at itself.
type testHistory struct {
	*History
	t    testing.TB
	logs *observer.ObservedLogs
}

func historyAt(t testing.TB, path string) testHistory {
	t.Helper()
	core, logs := observer.New(zap.InfoLevel)
	h, err := OpenHistory(path, zap.New(core))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, h.Close()) })
	return testHistory{h, t, logs}
}

func newHistory(t testing.TB) testHistory {
	return historyAt(t, filepath.Join(t.TempDir(), "not yet made", "findings"))
}

func (h testHistory) reopen() testHistory {
	h.t.Helper()
	require.NoError(h.t, h.Close())
	again := historyAt(h.t, h.path)
	require.Empty(h.t, again.logs.All())
	again.maxBytes = h.maxBytes
	return again
}

func (h testHistory) record(findings ...*finding.Finding) {
	h.t.Helper()
	require.NoError(h.t, h.Record(findings, nil, forever))
}

// contents is all that a history holds. The findings are oldest first.
type contents struct {
	open, ended []*finding.Finding
	memory      *finding.Memory
	mutes       []finding.Mute
}

func (h testHistory) contents() (c contents) {
	h.t.Helper()
	var err error
	c.ended, _, err = h.Ended(time.Time{}, origin.Add(forever), nil)
	require.NoError(h.t, err)
	slices.SortStableFunc(c.ended, func(a, b *finding.Finding) int { return a.Since.Compare(b.Since) })
	c.open, c.memory, c.mutes, err = h.Recall()
	require.NoError(h.t, err)
	return c
}

// fill stores something of every sort, and returns it.
func (h testHistory) fill(ended int) contents {
	h.t.Helper()
	c := contents{open: []*finding.Finding{opened(1, minute(-2)), opened(2, minute(-1))}, ended: series(0, ended), memory: someMemory, mutes: someMutes}
	require.NoError(h.t, h.Record(slices.Concat(c.open, c.ended), c.memory, forever))
	require.NoError(h.t, h.SaveMutes(c.mutes))
	return c
}

func (h testHistory) wholeFrom() time.Time {
	h.t.Helper()
	_, coverage, err := h.Ended(origin, origin, nil)
	require.NoError(h.t, err)
	return coverage.WholeFrom
}

func (h testHistory) size() int64 {
	h.t.Helper()
	info, err := os.Stat(h.path)
	require.NoError(h.t, err)
	return info.Size()
}

func TestANewHistoryIsEmptyAndWholeFromItsMaking(t *testing.T) {
	before := time.Now()
	h := newHistory(t)
	after := time.Now()
	h = h.reopen()
	assert.Zero(t, h.contents())
	assert.WithinRange(t, h.wholeFrom(), before, after)
}

func TestAHistoryOutlastsARestart(t *testing.T) {
	h := newHistory(t)
	want := h.fill(50)
	h.record() // A nil memory leaves the earlier one.
	assert.Equal(t, want, h.contents())
	h = h.reopen()
	assert.Equal(t, want, h.contents())
	require.NoError(t, h.SaveMutes(nil))
	assert.Empty(t, h.reopen().contents().mutes)
}

func TestAFindingReplacesItsEarlierForm(t *testing.T) {
	first, worse, again := opened(1, minute(0)), opened(1, minute(0)), opened(1, minute(9))
	worse.Severity = finding.Critical
	list := func(findings ...*finding.Finding) []*finding.Finding { return findings }
	h := newHistory(t)
	for _, step := range []struct {
		what                 string
		changed, open, ended []*finding.Finding
	}{
		{"it opens", list(first), list(first), nil},
		{"it changes", list(worse), list(worse), nil},
		{"it ends", list(endedAt(worse, minute(1))), nil, list(endedAt(worse, minute(1)))},
		{"its end moves", list(endedAt(worse, minute(2))), nil, list(endedAt(worse, minute(2)))},
		{"it opens again", list(first), list(first), nil},
		{"the last form in a batch wins", list(again, worse, endedAt(first, minute(3))), list(again), list(endedAt(first, minute(3)))},
	} {
		h.record(step.changed...)
		want := contents{open: step.open, ended: step.ended}
		assert.Equal(t, want, h.contents(), step.what)
		h = h.reopen()
		assert.Equal(t, want, h.contents(), step.what)
	}
}

func TestAFindingThatCannotBeWrittenOrReadCostsNoOther(t *testing.T) {
	h := newHistory(t)
	findings := series(0, 3)
	findings[0].Evidence[0].Value = math.Inf(1)
	findings[1].Severity = 0
	h.record(findings...)
	assert.Equal(t, findings[2:], h.contents().ended)
	assert.Equal(t, 2, h.logs.Len())
}

func TestAClosedHistoryStaysClosed(t *testing.T) {
	h := newHistory(t)
	require.NoError(t, h.Close())
	assert.ErrorIs(t, h.Record(nil, nil, forever), fs.ErrClosed)
}

func TestAHistoryServesSeveralGoroutines(t *testing.T) {
	h := newHistory(t)
	var all sync.WaitGroup
	for n := range 8 {
		all.Go(func() {
			assert.NoError(t, h.Record(series(10*n, 10), someMemory, forever))
			assert.NoError(t, h.SaveMutes(someMutes))
			found, _, err := h.Ended(minute(10*n+1), minute(10*n+9), nil)
			assert.NoError(t, err)
			assert.Len(t, found, 10)
		})
	}
	all.Wait()
	assert.Equal(t, series(0, 80), h.contents().ended)
}

func TestAnOpenCongestionIsStoredWithEveryHostThatItHasHeldUp(t *testing.T) {
	host := func(guid mad.GUID, name string) []finding.HeldUp {
		spell := finding.Spell{Since: time.UnixMilli(1_790_000_000_000).UTC(), Until: time.UnixMilli(1_790_000_030_500).UTC()}
		return []finding.HeldUp{{End: finding.End{GUID: guid, Port: 1, Name: name, Role: fabric.CA}, Spells: []finding.Spell{spell}}}
	}
	f := &finding.Finding{
		ID: "congestion/0x0000000000000400:2", Kind: finding.Congestion, Severity: finding.Warning, Since: origin,
		HeldUp: host(0x500, "node05"), MoreHeldUp: host(0x600, "node06"),
	}
	h := newHistory(t)
	require.NoError(t, h.Record([]*finding.Finding{f}, nil, forever))
	h = h.reopen()
	open, _, _, err := h.Recall()
	require.NoError(t, err)
	require.Len(t, open, 1)
	for _, got := range []*finding.Finding{open[0], h.decode(bytesOf(t, testenv.Data("released/v7/open_congestion.json")))} {
		require.Len(t, got.MoreHeldUp, 1)
		spell := &got.MoreHeldUp[0].Spells[0]
		spell.Since, spell.Until = spell.Since.UTC(), spell.Until.UTC()
		assert.Equal(t, f.AllHeldUp(), got.AllHeldUp())
	}
}
