package store

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/finding"
)

func TestAQueryFindsWhatOverlapsItsPeriod(t *testing.T) {
	h := newHistory(t)
	brief, long := series(0, 10), endedAt(opened(99, minute(-1000)), minute(1000))
	h.record(append(brief, long, opened(98, minute(0)))...)

	found, _, err := h.Ended(minute(3), minute(5), nil)
	require.NoError(t, err)
	assert.Equal(t, []*finding.Finding{brief[5], brief[4], brief[3], brief[2], long}, found)

	found, _, err = h.Ended(minute(3).Add(1), minute(5).Add(-1), nil)
	require.NoError(t, err)
	assert.Equal(t, []*finding.Finding{brief[4], brief[3], long}, found)
}

func TestTheChooserSeesTheOutline(t *testing.T) {
	h := newHistory(t)
	f := series(0, 1)[0]
	f.Muted, f.Behind = true, opened(77, origin).Ends
	h.record(f)
	var seen finding.Finding
	_, _, err := h.Ended(origin, origin, func(outline *finding.Finding) bool { seen = *outline; return true })
	require.NoError(t, err)
	until := f.Until.Local()
	assert.Equal(t, finding.Finding{
		ID: f.ID, Kind: f.Kind, Severity: f.Severity, Muted: true, Since: f.Since.Local(), Until: &until, Ends: f.Ends, Behind: f.Behind, Fabric: f.Fabric,
	}, seen)
}

func TestAPanicInTheChooserIsNotDamage(t *testing.T) {
	h := newHistory(t)
	want := h.fill(3)
	_, _, err := h.Ended(origin, origin, func(*finding.Finding) bool { panic("a bug") })
	assert.ErrorContains(t, err, "a bug")
	assert.Equal(t, want, h.contents())
}

// BenchmarkAMonthOfHistory asks about 100,000 findings.
func BenchmarkAMonthOfHistory(b *testing.B) {
	const count, step = 100_000, 26 * time.Second
	h := newHistory(b)
	for first := 0; first < count; first += 1000 {
		var batch []*finding.Finding
		for n := first; n < first+1000; n++ {
			since := origin.Add(time.Duration(n) * step)
			batch = append(batch, endedAt(opened(n%10_000, since), since.Add(10*time.Minute)))
		}
		h.record(batch...)
	}
	oneHost := func(f *finding.Finding) bool {
		return slices.ContainsFunc(f.Ends, func(end finding.End) bool { return end.Name == "gpu00042 mlx5_0" })
	}
	b.Run("one host", func(b *testing.B) {
		for b.Loop() {
			found, _, err := h.Ended(origin, origin.Add(count*step), oneHost)
			require.NoError(b, err)
			require.Len(b, found, 10)
		}
	})
	b.Run("open", func(b *testing.B) {
		require.NoError(b, h.Close())
		for b.Loop() {
			require.NoError(b, historyAt(b, h.path).Close())
		}
		b.ReportMetric(float64(h.size())/(1<<20), "MiB")
	})
}

// BenchmarkAStorm opens and then ends 10,000 findings at once.
func BenchmarkAStorm(b *testing.B) {
	h := newHistory(b)
	for round := 0; b.Loop(); round++ {
		var open, ended []*finding.Finding
		for n := range 10_000 {
			f := opened(n, minute(round))
			open, ended = append(open, f), append(ended, endedAt(f, minute(round+1)))
		}
		h.record(open...)
		h.record(ended...)
	}
	b.ReportMetric(float64(h.size())/(1<<20), "MiB")
}

func TestAnOutlineHasTheTimesThatAFindingHasNoRoomFor(t *testing.T) {
	at := time.UnixMilli(1000)
	host := finding.HeldUp{End: finding.End{GUID: 2}, Spells: []finding.Spell{{Since: at, Until: at.Add(time.Millisecond)}}}
	// These bytes are what releases store, and the shorter ones what earlier releases did.
	const ends, times = "\x01\x00\x00\x00" + "\x01\x01\x00\x00\x00\x00" + "\x01\x02\x00\x00\x00\x00", "\xe8\x07" + "\x01\x01\xe8\x07\xe9\x07"
	f := &finding.Finding{ID: finding.ListID(""), Severity: finding.Warning, MoreEnds: []finding.End{{GUID: 1, Since: at}}, MoreHeldUp: []finding.HeldUp{host}}
	assert.Equal(t, ends+times, string(outlineOf(f)))
	key := slices.Concat(timeBytes(at), timeBytes(at), []byte(f.ID))
	read := readOutline(key, []byte(ends+times))
	assert.Equal(t, f.MoreEnds, read.Ends)
	assert.Equal(t, f.MoreHeldUp, read.MoreHeldUp)
	read = readOutline(key, []byte(ends))
	assert.Equal(t, []finding.End{{GUID: 1}}, read.Ends)
	assert.Equal(t, []finding.End{host.End}, read.Behind)
	assert.Empty(t, read.MoreHeldUp)
}
