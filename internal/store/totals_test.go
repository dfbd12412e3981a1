package store

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"pmdaib/internal/carry"
	"pmdaib/internal/testutil/testenv"
)

// The sample of v5 is of another boot. In each file one local total is stale, and one is not.
const releasedBoot = "6f1c2a0e-5b7d-4c39-9e41-0a8d3f2b7c15"

var (
	releasedExact = Carry{
		Counter: "SymbolErrorCounter", Hardware: 40, Beyond: 500,
		Narrow: &carry.Count{Hardware: 40, Total: 540}, Wide: &carry.Count{},
	}
	releasedStale   = Carry{Counter: "PortXmitData", Hardware: 8, Beyond: 1 << 40, Wide: &carry.Count{Hardware: 8, Total: 1<<40 + 8, Stale: true}}
	releasedFar     = &Far{GUID: 0x2c9030000a100, Number: 7, Counters: []Carry{releasedStale}}
	releasedCarried = &Carried{
		Counters: []Carry{releasedExact, releasedStale}, Far: releasedFar,
		Groups: []GroupCarry{{Group: 0, Hardware: []uint32{1, 2}, Beyond: []uint64{3, 4}, Stale: true}},
	}
	releasedLocal  = Link{GUID: 0x2c90300001101, Number: 1, Instance: "mlx5_0:1", Seat: Seat{Device: "mlx5_0"}, Boot: releasedBoot, Carried: releasedCarried}
	releasedSeries = []savedSeries{
		{carry.Series{Name: "mlx5_0/ports/1/hw_counters/out_of_buffer", Counts: []carry.Count{{Hardware: 5, Total: 105}}, Local: true, ReadAt: 1_790_000_000}, releasedBoot},
		{carry.Series{Name: "mlx5_0/hw_counters/resets", Counts: []carry.Count{{Hardware: 5, Total: 205, Stale: true}}, Local: true, ReadAt: 1_790_000_000}, releasedBoot},
		{carry.Series{Name: "0x0002c9030000a100:7/bins", Counts: []carry.Count{{Hardware: 5, Total: 305, Stale: true}}, ReadAt: 1_790_000_000}, ""},
	}
)

func releasedV5(t *testing.T) Folder {
	folder := t.TempDir()
	require.NoError(t, os.CopyFS(folder, os.DirFS(testenv.Data("released/v5/state"))))
	return Folder(folder)
}

func TestTheReleasedSampleOfARunningAgentOpensWhole(t *testing.T) {
	folder := releasedV5(t)
	links, err := folder.PeekHostLinks()
	require.NoError(t, err)
	assert.Equal(t, []Link{releasedLocal}, links)

	series, err := totalsFile.load(folder.totalsPath())
	require.NoError(t, err)
	assert.Equal(t, releasedSeries, series)

	path := folder.file("infiniband.links.mlx5_0.1")
	saved := FabricFiles{Links: path, Recent: path + ".recent"}.Load(NewNumbers("", zap.NewNop()), zap.NewNop())
	want := releasedLinks[1]
	want.Carried = &Carried{Counters: []Carry{releasedExact}}
	assert.Equal(t, []Link{want}, allOf(&saved.Links))
}

func resumed(book *carry.Book, name string, hardware uint64) uint64 {
	first := []carry.Count{{Hardware: hardware, Total: hardware}}
	book.Carry(name, false, time.Now(), first)
	return first[0].Total
}

func TestARebootEndsTheStaleTotalsOfThisMachineAlone(t *testing.T) {
	folder := releasedV5(t)
	link, _ := folder.HostLinks(zap.NewNop()).Recall(releasedLocal.Instance, 0x2c90300001101, 1)
	assert.Equal(t, &Carried{Counters: []Carry{releasedExact}, Groups: []GroupCarry{}, Far: releasedFar}, link.Carried)

	book := folder.Totals(zap.NewNop())
	for i, want := range []uint64{106, 6, 306} {
		assert.Equal(t, want, resumed(book, releasedSeries[i].Series.Name, 6))
	}
}

func TestOnlyALocalPortsCarryIsOfOneBoot(t *testing.T) {
	links := Folder("").HostLinks(zap.NewNop())
	links.Remember("local", 1, Link{Seat: Seat{Device: "mlx5_0"}, Carried: releasedCarried}, false)
	links.Remember("configured", 2, Link{Carried: releasedCarried}, false)
	local, _ := links.Recall("local", 1, 0)
	configured, _ := links.Recall("configured", 2, 0)
	assert.Equal(t, []string{ThisBoot(), ""}, []string{local.Boot, configured.Boot})
}

func TestManyTotalsAreSavedRarelyAndUnreadOnesExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const many = 5000
		folder, book := Folder(t.TempDir()), carry.NewBook(nil)
		ctx, stop := context.WithCancel(t.Context())
		var keeping sync.WaitGroup
		keeping.Go(func() { folder.KeepTotals(ctx, book, zap.NewNop()) })
		defer keeping.Wait()
		defer stop()
		savedAfter := func(wait time.Duration) []savedSeries {
			time.Sleep(wait)
			saved, err := totalsFile.load(filepath.Join(string(folder), "infiniband.totals"))
			require.NoError(t, err)
			return saved
		}
		counts := []carry.Count{{Hardware: 1, Total: 2}}
		for i := range many {
			book.Carry(fmt.Sprint(i), false, time.Now(), counts)
		}
		require.Len(t, savedAfter(2*time.Second), many)
		book.Carry("late", false, time.Now(), counts)
		assert.Len(t, savedAfter(3*time.Second), many)
		assert.Len(t, savedAfter(2*time.Second), many+1)

		time.Sleep(91 * 24 * time.Hour)
		book.Carry("local", true, time.Now(), counts)
		saved := savedAfter(time.Second)
		require.Len(t, saved, 1)
		assert.Equal(t, ThisBoot(), saved[0].Boot)
	})
}
