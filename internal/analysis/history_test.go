package analysis_test

import (
	"math/rand/v2"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/analysis"
	"pmdaib/internal/config"
	"pmdaib/internal/snapshot"
	"pmdaib/internal/testutil/patest"
	"pmdaib/mad"
)

// sweepOf tells a Troubled fabric's images apart by a counter that rises by 7 in each.
func sweepOf(f *patest.Fabric, id analysis.ImageID) (uint64, error) {
	image, err := f.Open(id)
	if err != nil {
		return 0, err
	}
	c, err := image.Counters(2, 8, analysis.Totals)
	if err != nil {
		return 0, err
	}
	return c.Values[mad.RcvSwitchRelayErrors] / 7, nil
}

func requireSweep(t *testing.T, f *patest.Fabric, id analysis.ImageID, want uint64) {
	t.Helper()
	got, err := sweepOf(f, id)
	require.NoError(t, err)
	require.Equal(t, want, got)
}

func requireNoImage(t *testing.T, f *patest.Fabric, id analysis.ImageID) {
	t.Helper()
	_, err := sweepOf(f, id)
	require.ErrorIs(t, err, analysis.ErrNoImage)
}

func TestImagesByNumberOffsetAndTime(t *testing.T) {
	f := patest.Troubled()
	third := newest(t, f).ID()
	f.Sweep(9)

	requireSweep(t, f, analysis.ImageID{}, 12)
	requireSweep(t, f, analysis.ImageID{Offset: -9}, 3)
	requireSweep(t, f, analysis.ImageID{Number: third.Number, Offset: 2}, 5)
	requireSweep(t, f, analysis.ImageID{Number: analysis.ByTime, Time: third.Time.Add(15 * time.Second)}, 4)
	requireSweep(t, f, analysis.ImageID{Number: analysis.ByTime, Time: time.Now()}, 12)
	requireNoImage(t, f, analysis.ImageID{Offset: 1})
	requireNoImage(t, f, analysis.ImageID{Offset: -10})
	requireNoImage(t, f, analysis.ImageID{Number: 5})
	requireNoImage(t, f, analysis.ImageID{Number: analysis.ByTime, Time: third.Time.Add(-2 * time.Second)})
	f.Sweep(1)
	requireNoImage(t, f, third)
}

func TestQueriesBeforeTwoSweepsSayWhy(t *testing.T) {
	f := patest.Small()
	_, err := f.Open(analysis.ImageID{})
	require.ErrorIs(t, err, analysis.ErrNotReady)
	f.Sweep(1)
	image := newest(t, f)
	_, err = image.Statistics(group(t, image, "All"))
	require.ErrorIs(t, err, analysis.ErrNotReady)
	_, err = image.Counters(1, 1, analysis.Deltas)
	require.ErrorIs(t, err, analysis.ErrNotAvailable)
}

func TestAFreezeLastsWhileItsLeaseIsRenewed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := patest.Troubled()
		frozen, err := f.Freeze(analysis.ImageID{})
		require.NoError(t, err)
		second, err := f.Freeze(frozen)
		require.NoError(t, err)
		require.NoError(t, f.Release(second))
		require.ErrorIs(t, f.Release(second), analysis.ErrNoImage)
		f.Sweep(30)

		time.Sleep(analysis.Lease - time.Second)
		require.NoError(t, f.Renew(frozen))
		time.Sleep(analysis.Lease - time.Second)
		requireSweep(t, f, frozen, 3)
		time.Sleep(analysis.Lease - time.Second)
		requireSweep(t, f, frozen, 3)
		time.Sleep(analysis.Lease + time.Second)
		requireNoImage(t, f, frozen)
		require.ErrorIs(t, f.Renew(frozen), analysis.ErrNoImage)
		require.ErrorIs(t, f.Renew(newest(t, f).ID()), analysis.ErrInvalid)
	})
}

func TestAFreezeKeepsItsRatesWhenTheHistoryGrows(t *testing.T) {
	f := patest.Troubled()
	f.Configure(func(c *config.Config) { c.Images = 2 })
	frozen, err := f.Freeze(analysis.ImageID{})
	require.NoError(t, err)
	f.Sweep(2)
	// The frozen sweep is now the oldest image, and the snapshot lacks the one before it.
	f.Configure(func(c *config.Config) { c.Images = 10 })
	_, err = open(t, f, frozen).Scores()
	require.NoError(t, err)
}

func TestFreezesAreLimitedAndMoveAtomically(t *testing.T) {
	f := patest.Troubled()
	f.Sweep(7)
	var frozen []analysis.ImageID
	for n := range int32(analysis.MaxFrozen) {
		id, err := f.Freeze(analysis.ImageID{Offset: -n})
		require.NoError(t, err)
		frozen = append(frozen, id)
	}
	oldest := analysis.ImageID{Offset: -9}
	_, err := f.Freeze(oldest)
	require.ErrorIs(t, err, analysis.ErrBusy)
	for range analysis.HoldersPerImage - 1 {
		_, err = f.Freeze(frozen[0])
		require.NoError(t, err)
	}
	_, err = f.Freeze(frozen[0])
	require.ErrorIs(t, err, analysis.ErrBusy)

	_, err = f.MoveFreeze(frozen[0], oldest)
	require.ErrorIs(t, err, analysis.ErrBusy, "others still hold that slot")
	_, err = f.MoveFreeze(frozen[0], analysis.ImageID{Offset: 1})
	require.ErrorIs(t, err, analysis.ErrNoImage)
	requireSweep(t, f, frozen[0], 10)

	moved, err := f.MoveFreeze(frozen[1], oldest)
	require.NoError(t, err)
	requireSweep(t, f, moved, 1)
	requireNoImage(t, f, frozen[1])
}

func TestAnOpenImageNeverChanges(t *testing.T) {
	f := patest.Troubled()
	var readers sync.WaitGroup
	for range 3 {
		readers.Go(func() {
			for range 300 {
				image, err := f.Open(analysis.ImageID{Offset: -1})
				if !assert.NoError(t, err) {
					return
				}
				first, _ := image.Counters(1, 7, analysis.Totals)
				runtime.Gosched()
				again, _ := image.Counters(1, 7, analysis.Totals)
				assert.Equal(t, first, again)
				_, err = image.Scores()
				assert.NoError(t, err)
			}
		})
	}
	for range 300 {
		f.Sweep(11)
		runtime.Gosched()
	}
	readers.Wait()
}

func TestImagesKeepAnyCounterExactly(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	f := patest.Busy(200)
	f.Sweep(1)
	for _, port := range f.Ports {
		port.Reading.Answers = mad.CounterSet(random.Uint32())&mad.AllCounters | 1
		for counter := range analysis.Counters.All() {
			port.Counts[counter] = random.Uint64() >> (1 + random.UintN(64))
		}
	}
	f.Sweep(1)
	image := newest(t, f)
	for _, port := range f.Ports {
		totals, err := image.Counters(port.LID, port.Number, analysis.Totals)
		require.NoError(t, err)
		deltas, err := image.Counters(port.LID, port.Number, analysis.Deltas)
		require.NoError(t, err)
		require.Equal(t, port.Reading.Answers&analysis.Counters, totals.Valid)
		for counter := range totals.Valid.All() {
			require.Equal(t, port.Reading.Totals[counter], totals.Values[counter])
			require.Equal(t, port.Counts[counter], deltas.Values[counter])
		}
	}
}

func TestClearingMovesOnlyTheUsersBaseline(t *testing.T) {
	f := patest.Troubled()
	value := func(lid mad.LID, number uint8, kind analysis.Kind, counter mad.Counter) uint64 {
		c, err := newest(t, f).Counters(lid, number, kind)
		require.NoError(t, err)
		return c.Values[counter]
	}
	require.NoError(t, newest(t, f).Clear(2, mad.AllPorts, mad.SetOf(mad.SymbolErrors, mad.RcvSwitchRelayErrors)))
	f.Sweep(1)
	assert.EqualValues(t, 30, value(2, 1, analysis.UserTotals, mad.SymbolErrors))
	assert.EqualValues(t, 7, value(2, 8, analysis.UserTotals, mad.RcvSwitchRelayErrors))
	assert.EqualValues(t, 8, value(2, 1, analysis.UserTotals, mad.RcvErrors), "not selected")
	assert.EqualValues(t, 120, value(2, 1, analysis.Totals, mad.SymbolErrors))

	f.Port(1, 8).Silent = true
	f.Sweep(1)
	_, err := newest(t, f).Counters(1, 8, analysis.Totals)
	require.ErrorIs(t, err, analysis.ErrNoAnswer)
	newest(t, f).ClearAll(mad.AllCounters)
	f.Port(1, 8).Silent = false
	f.Sweep(1)
	assert.EqualValues(t, 4, value(1, 8, analysis.UserTotals, mad.VL15Dropped), "a silent port counts from its last reading")

	require.ErrorIs(t, newest(t, f).Clear(1, 5, mad.AllCounters), analysis.ErrNoPort)
	_, err = open(t, f, analysis.ImageID{Offset: -1}).Counters(2, 1, analysis.UserTotals)
	require.ErrorIs(t, err, analysis.ErrInvalid)
}

func TestAnImageGoesStaleAfterThreeMissedSweeps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := patest.Small()
		f.Now = time.Now().Add(-patest.Interval)
		f.Sweep(1)
		time.Sleep(3 * patest.Interval)
		assert.False(t, newest(t, f).Stale())
		time.Sleep(patest.Interval)
		assert.True(t, newest(t, f).Stale())
	})
}

func TestAnOldImageIsNotOfferedAsThePresentOfALostFabric(t *testing.T) {
	f := patest.Troubled() // Its sweeps were an hour ago.
	last := newest(t, f).ID()
	f.Publish(func(next *snapshot.Fabric) { next.Reachable, next.Trouble = false, "its port is missing" })
	_, err := f.Open(analysis.ImageID{})
	require.ErrorIs(t, err, analysis.ErrNotReady)
	require.ErrorContains(t, err, "its port is missing")
	assert.Equal(t, last, open(t, f, last).ID(), "it can still be asked for by number")
}
