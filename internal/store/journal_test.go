package store

import (
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/config"
	"pmdaib/internal/testutil/testenv"
)

func TestTheReleasedJournalOpensUpToItsFirstDamage(t *testing.T) {
	want := [][]Link{{{GUID: 0x400, Number: 7, Carried: releasedCarried}}, {{GUID: 0x400, Number: 8, Carried: &Carried{Counters: []Carry{releasedExact}}}}}
	sound := bytesOf(t, testenv.Data("released/v7/state/infiniband.links.mlx5_0.1.journal"))
	assert.Equal(t, want, slices.Collect(journalAt(fileOf(t, sound))))
	assert.Equal(t, want[:1], slices.Collect(journalAt(fileOf(t, sound[:len(sound)-1]))))
}

func TestASaveReplacesOnlyTheJournalFromBeforeIt(t *testing.T) {
	files := Folder(t.TempDir()).Fabric(config.Via{})
	record := func(number uint8, beyond uint64) Link {
		return Link{GUID: 1, Number: number, Carried: &Carried{Counters: []Carry{{Beyond: beyond}}}}
	}
	require.NoError(t, files.SaveLinks(each([]Link{record(1, 10), record(2, 10)})))
	require.NoError(t, files.AppendToJournal(each([]Link{record(1, 20), record(2, 20)})))
	require.NoError(t, files.SetJournalAside())
	require.NoError(t, files.AppendToJournal(each([]Link{record(2, 30)})))
	assert.ElementsMatch(t, []Link{record(1, 20), record(2, 30)}, files.loadLinks().Of(1), "a kill during the save")
	require.NoError(t, files.SaveRecent(each([]Link{record(1, 25)})))
	assert.ElementsMatch(t, []Link{record(1, 25), record(2, 30)}, files.loadLinks().Of(1))
}

func TestTheJournalOutlastsSavesThatFail(t *testing.T) {
	files := Folder(t.TempDir()).Fabric(config.Via{})
	require.NoError(t, files.SaveLinks(each([]Link{{GUID: 1, Number: 1}, {GUID: 1, Number: 2}})))
	var want []Link
	for number := range uint8(2) {
		want = append(want, Link{GUID: 1, Number: number + 1, Carried: &Carried{Counters: []Carry{{Beyond: 10}}}})
		require.NoError(t, files.AppendToJournal(each(want[number:])))
		require.NoError(t, files.SetJournalAside())
	}
	assert.ElementsMatch(t, want, files.loadLinks().Of(1))
	assert.NoFileExists(t, files.Journal)
}

func TestTheJournalIsBounded(t *testing.T) {
	files := FabricFiles{Journal: fileOf(t, nil)}
	require.NoError(t, os.Truncate(files.Journal, maxJournal-1))
	require.NoError(t, files.AppendToJournal(each([]Link{{GUID: 1}})))
	info, err := os.Stat(files.Journal)
	require.NoError(t, err)
	assert.EqualValues(t, maxJournal-1, info.Size())
}
