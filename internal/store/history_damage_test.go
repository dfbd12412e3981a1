package store

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.etcd.io/bbolt"
	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"pmdaib/internal/finding"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

func bytesOf(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return content
}

// soundFile returns the bytes of a history whose trees have branches, and what it holds.
func soundFile(t *testing.T) ([]byte, contents) {
	h := newHistory(t)
	want := h.fill(60)
	require.NoError(t, h.Close())
	return bytesOf(t, h.path), want
}

func fileOf(t *testing.T, content []byte) string {
	path := filepath.Join(t.TempDir(), "findings")
	require.NoError(t, os.WriteFile(path, content, 0o600))
	return path
}

func TestADamagedFileIsKeptAndANewOneBegun(t *testing.T) {
	sound, _ := soundFile(t)
	meta, err := newestMeta(bytes.NewReader(sound))
	require.NoError(t, err)
	branch := 0
	for native.Uint16(sound[branch*historyPage+8:]) != branchPage {
		branch++
	}
	root, freelist, firstChild := int(meta.Root)*historyPage, int(meta.Freelist)*historyPage, branch*historyPage+pageHeaderSize
	ones := bytes.Repeat([]byte{0xff}, 4)
	with := func(offset int, patch []byte) []byte {
		return slices.Concat(sound[:offset], patch, sound[offset+len(patch):])
	}
	for name, damaged := range map[string][]byte{
		"some other file":             []byte("hello\n"),
		"cut in the header":           sound[:historyPage],
		"cut in the tree":             sound[:(meta.Pages-1)*historyPage],
		"the first header":            with(40, ones),
		"the second header":           with(historyPage+40, ones),
		"a page of zeroes":            with(root, make([]byte, historyPage)),
		"an endless page":             with(root+12, ones),
		"a branch to itself":          with(firstChild+8, native.AppendUint64(nil, uint64(branch))),
		"a branch's key":              with(firstChild+int(native.Uint32(sound[firstChild:]))+timeSize-1, ones[:1]),
		"a record of 4 GiB":           with(root+pageHeaderSize+12, ones),
		"a vast list of free pages":   with(freelist+10, slices.Concat(ones[:2], make([]byte, 4), native.AppendUint64(nil, 1<<36))),
		"a page both used and free":   with(freelist+pageHeaderSize, native.AppendUint64(nil, meta.Root)),
		"a page that nothing claims":  with(freelist+10, []byte{0, 0}),
		"a count that hides a record": with(branch*historyPage+10, []byte{sound[branch*historyPage+10] - 1}),
		"a count of nothing":          with(root+10, []byte{0, 0}),
		"the key of the mutes":        bytes.ReplaceAll(sound, []byte(mutesKey), []byte("mutez")),
		"a letter of a mute":          bytes.ReplaceAll(sound, []byte("new firmware"), []byte("few firmware")),
		"the version":                 bytes.ReplaceAll(sound, []byte(formatKey+"\x01"), []byte(formatKey+"\x09")),
	} {
		t.Run(name, func(t *testing.T) {
			h := historyAt(t, fileOf(t, damaged))
			assert.Equal(t, 1, h.logs.FilterMessageSnippet("all earlier findings and the mutes are lost").Len())
			assert.Equal(t, damaged, bytesOf(t, h.path+".damaged"))
			assert.Zero(t, h.contents())
			assert.Equal(t, h.fill(1), h.reopen().contents())
		})
	}
}

func TestRandomDamageIsHarmlessOrReported(t *testing.T) {
	sound, want := soundFile(t)
	meta, err := newestMeta(bytes.NewReader(sound))
	require.NoError(t, err)
	random := rand.New(rand.NewPCG(3, 4))
	trials, reported := 1000, 0
	if testing.Short() {
		trials = 60
	}
	path := fileOf(t, nil)
	for range trials {
		// Most of a page's structure is near its start.
		offset := random.IntN(int(meta.Pages))*historyPage + random.IntN(16<<random.IntN(10))
		damaged := bytes.Clone(sound)
		damaged[offset] ^= 1 << random.IntN(8)
		require.NoError(t, os.WriteFile(path, damaged, 0o600))
		h := historyAt(t, path)
		got := h.contents()
		if h.logs.Len() == 0 {
			require.Equal(t, want, got, "offset %d", offset)
		} else {
			reported++
			require.Empty(t, got.ended, "offset %d", offset)
		}
		h.record(series(500, 1)...)
		require.NoError(t, h.Close())
	}
	assert.Greater(t, reported, trials/4)
}

func TestDamageWhileRunningCostsOnlyTheEndedFindings(t *testing.T) {
	const lost = "the findings that have ended are lost"
	cut := func(t *testing.T, h testHistory) { require.NoError(t, os.Truncate(h.path, 3*historyPage)) }
	// unseen is damage that the file's size and time do not give away, as a failing disk's would not.
	unseen := func(damage func(*testing.T, testHistory)) func(*testing.T, testHistory) {
		return func(t *testing.T, h testHistory) {
			damage(t, h)
			h.file.left, _ = os.Stat(h.path)
		}
	}
	for name, c := range map[string]struct {
		damage func(*testing.T, testHistory)
		logged string
	}{
		"removed":             {func(t *testing.T, h testHistory) { require.NoError(t, os.Remove(h.path)) }, "changed or removed"},
		"cut":                 {cut, lost},
		"a fault in a page":   {unseen(cut), lost},
		"a fault in a header": {unseen(func(t *testing.T, h testHistory) { require.NoError(t, os.Truncate(h.path, 0)) }), lost},
		"a letter": {unseen(func(t *testing.T, h testHistory) {
			require.NoError(t, os.WriteFile(h.path, bytes.ReplaceAll(bytesOf(t, h.path), []byte("gpu00040"), []byte("gpu00041")), 0o600))
		}), lost},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHistory(t)
			want := h.fill(60)
			want.ended = nil
			damagedAt := time.Now()
			c.damage(t, h)
			assert.Equal(t, want, h.contents())
			assert.Equal(t, 1, h.logs.FilterMessageSnippet(c.logged).Len())
			assert.False(t, h.wholeFrom().Before(damagedAt))
			assert.Equal(t, want, h.reopen().contents())
		})
	}
}

func TestALaterFormatIsLeftAlone(t *testing.T) {
	sound, _ := soundFile(t)
	for name, c := range map[string]struct {
		options bbolt.Options
		format  byte
	}{
		"a later version":       {format: historyFormat + 1},
		"no list of free pages": {bbolt.Options{NoFreelistSync: true}, historyFormat},
	} {
		path := fileOf(t, sound)
		db, err := bbolt.Open(path, 0, &c.options)
		require.NoError(t, err)
		require.NoError(t, db.Update(func(tx *bbolt.Tx) error {
			bucketsOf(tx).setState(formatKey, []byte{c.format})
			return tx.DeleteBucket([]byte("outlines"))
		}))
		require.NoError(t, db.Close())
		before := bytesOf(t, path)

		for range 2 { // The first try must not keep the lock.
			_, err = OpenHistory(path, zap.NewNop())
			assert.ErrorIs(t, err, ErrHistoryTooNew, name)
		}
		assert.Equal(t, before, bytesOf(t, path), name)
	}
}

func TestASecondAgentIsRefusedUntilTheFirstHasEnded(t *testing.T) {
	h := newHistory(t)
	want := h.fill(1)
	_, err := OpenHistory(h.path, zap.NewNop())
	assert.ErrorIs(t, err, ErrHistoryLocked)
	assert.Equal(t, want, h.reopen().contents())

	info, err := os.Stat(h.path)
	require.NoError(t, err)
	assert.EqualValues(t, 0o600, info.Mode(), "whoever can read the file can take its lock")
}

func TestOnlyARegularFileIsOpened(t *testing.T) {
	folder := t.TempDir()
	target, link, pipe := filepath.Join(folder, "target"), filepath.Join(folder, "link"), filepath.Join(folder, "pipe")
	require.NoError(t, os.Symlink(target, link))
	_, err := OpenHistory(link, zap.NewNop())
	assert.ErrorIs(t, err, unix.ELOOP)
	assert.NoFileExists(t, target)

	require.NoError(t, unix.Mkfifo(pipe, 0o600))
	_, err = OpenHistory(pipe, zap.NewNop())
	assert.ErrorContains(t, err, "not a regular file")
}

// releasedHistory is what the sample holds. It sets every field that its release had.
func releasedHistory() contents {
	at := func(minute int) time.Time { return time.Date(2027, 1, 2, 2, minute, 0, 0, time.UTC) }
	until := at(40)
	host := finding.End{GUID: 0x2c90300000100, Port: 1, Name: "node01 mlx5_0", Role: "ca"}
	leaf := finding.End{GUID: 0x2c90300000400, Port: 5, Name: "leaf1", Label: "3/1", Role: "switch"}
	return contents{
		open: []*finding.Finding{{
			ID: "link_errors/0x0002c90300000100:1", Kind: "link_errors", Severity: finding.Warning, Since: at(20), Seen: at(45),
			Ends: []finding.End{host, leaf}, Evidence: []finding.Figure{{Name: "symbol_errors", Value: 400, Text: "400 symbol errors in 1m"}},
			Text: "A link has errors.", Advice: "Reseat the cable.", Fabric: "ibsim0:1",
		}},
		ended: []*finding.Finding{{
			ID: "switch_down/0x0002c90300000400:0", Kind: "switch_down", Severity: finding.Critical, Muted: true, Since: at(10), Until: &until,
			Ends: []finding.End{leaf.Node()}, Behind: []finding.End{host}, Text: "leaf1 is down.", Advice: "Check its power.", Fabric: "ibsim0:1",
			Changes: []finding.Change{{At: at(10), Severity: finding.Critical}, {At: at(15), Severity: finding.Critical, Muted: true}},
		}},
		memory: &finding.Memory{
			At: at(50), Master: host.GUID, Managers: []mad.GUID{host.GUID},
			Judged: []finding.Judged{{Place: host.Place(), Counts: map[string]uint64{"symbol_errors": 400}}},
		},
		mutes: []finding.Mute{{Number: 1, Targets: []string{"name:leaf1"}, Reason: "new firmware", Since: at(15), Until: at(59)}},
	}
}

// This fails if a stored field is renamed, or if a key or an outline changes its layout.
func TestTheReleasedHistoryOpensWhole(t *testing.T) {
	h := historyAt(t, fileOf(t, bytesOf(t, testenv.Data("released/v2/state/infiniband.findings.ibsim0.1"))))
	want := releasedHistory()
	assert.Equal(t, want, h.contents())
	ended := want.ended[0]
	found, _, err := h.Ended(*ended.Until, *ended.Until, func(outline *finding.Finding) bool {
		return finding.WorstFirst(outline, ended) == 0 && slices.Equal(outline.Ends, ended.Ends) && slices.Equal(outline.Behind, ended.Behind)
	})
	require.NoError(t, err)
	assert.Equal(t, want.ended, found)
	assert.Empty(t, h.logs.All())
}
