package read_test

import (
	"math"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/sim"
	"pmdaib/internal/snapshot"
	"pmdaib/internal/store"
	"pmdaib/mad"
)

func TestOldAdapterAtLineRateLosesAlmostNothing(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		old := r.fabric.Port("node09")
		r.watch(old)
		r.fetch(snapshot.Traffic)
		old.SetLoad(1)
		for range 10 {
			time.Sleep(time.Minute)
			r.fetch(snapshot.Traffic)
			assert.InEpsilon(r, truth(old, mad.XmitData), r.must(old, mad.XmitData), 0.001)
		}
		_, cleared := old.Sets()
		assert.Equal(r, mad.SetOf(mad.XmitData), cleared, "only the counter past its mark")
		assert.Zero(r, r.Work().ClearsSeen, "our own clears are not somebody else's")
	})
}

func TestNarrowCounterIsLeftAloneWhereAWideOneWorks(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		modern := r.fabric.Port("node02")
		modern.SetLoad(1)
		modern.SetRate(mad.XmitWait, 2e8)
		modern.Add(mad.SymbolErrors, 100_000)
		r.watch(modern)
		time.Sleep(2 * time.Minute)
		r.fetch(snapshot.PerfData)
		assert.EqualValues(r, 100_000, r.must(modern, mad.SymbolErrors))
		assert.Zero(r, r.fabric.Stats().Sets)
	})
}

func TestFullCounterHasNoValueWhileClearingIsOff(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		r.settings = []string{"clear = none"}
		old := r.fabric.Port("node09")
		old.SetLoad(1)
		r.watch(old)
		time.Sleep(time.Minute)
		r.fetch(snapshot.PerfData)
		_, ok := r.value(old, mad.XmitData)
		assert.False(r, ok)
		assert.Zero(r, r.must(old, mad.SymbolErrors))
		assert.Zero(r, r.fabric.Stats().Sets)
	})
}

func TestClearsOfErrorsAreSavedWithTheLink(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		old := r.fabric.Port("node09")
		old.SetLoad(1)
		r.watch(old)
		r.fetch(snapshot.PortInfo)
		time.Sleep(time.Minute)
		burst := time.Now()
		old.Add(mad.LocalLinkIntegrityErrors, 100)
		old.Add(mad.SymbolErrors, 40_000)
		time.Sleep(15 * time.Second)

		links, err := store.Folder(r.machine.Dir).PeekHostLinks()
		require.NoError(r, err)
		require.Len(r, links, 1)
		require.NotNil(r, links[0].Cleared)
		held := map[string]uint64{}
		for _, made := range *links[0].Cleared {
			held[made.Counter] = made.Held
			assert.WithinRange(r, made.At, burst, time.Now())
		}
		assert.Equal(r, map[string]uint64{"LocalLinkIntegrityErrors": 15, "SymbolErrorCounter": 40_000}, held)
	})
}

func TestUnansweredClearsAreSpacedOut(t *testing.T) {
	var lost atomic.Int32
	var heeded atomic.Bool
	ignoreSets := func(header mad.Header, _ *mad.Packet) bool {
		return header.Method == mad.MethodSet && !heeded.Load() && lost.Add(1) > 0
	}
	run(t, sim.Small, func(r *rig) {
		r.sift(ignoreSets)
		host := r.fabric.Port("node05")
		host.Add(mad.SymbolErrors, 40_000)
		r.watch(host)
		time.Sleep(10 * time.Minute)
		assert.Less(r, lost.Load(), int32(25))

		heeded.Store(true)
		time.Sleep(70 * time.Second)
		assert.Zero(r, host.Narrow(mad.SymbolErrors))
	})
}

func TestOneLostClearIsSoonRepeated(t *testing.T) {
	var sets atomic.Int32
	loseFirst := func(header mad.Header, _ *mad.Packet) bool { return header.Method == mad.MethodSet && sets.Add(1) == 1 }
	run(t, sim.Small, func(r *rig) {
		r.sift(loseFirst)
		host := r.fabric.Port("node05")
		host.Add(mad.SymbolErrors, 40_000)
		r.watch(host)
		time.Sleep(time.Second)
		assert.Zero(r, host.Narrow(mad.SymbolErrors))
	})
}

func TestCounterThatWillNotClearHoldsUpNoOther(t *testing.T) {
	keepSymbolErrors := func(header mad.Header, packet *mad.Packet) bool {
		if data := packet.Data[mad.DataOffset:]; header.Method == mad.MethodSet {
			mad.PortCounters.SetSelect(data, mad.PortCounters.Select(data)&^uint64(mad.SetOf(mad.SymbolErrors)))
		}
		return false
	}
	run(t, sim.Small, func(r *rig) {
		r.sift(keepSymbolErrors)
		busy, idle := r.fabric.Port("node09"), r.fabric.Port("node10")
		busy.Add(mad.SymbolErrors, 40_000)
		idle.Add(mad.SymbolErrors, 40_000)
		r.watch(busy, idle)
		r.fetch(snapshot.Traffic)
		busy.SetLoad(1)
		time.Sleep(5 * time.Minute)
		r.fetch(snapshot.Traffic)
		assert.InEpsilon(r, truth(busy, mad.XmitData), r.must(busy, mad.XmitData), 0.001)
		sets, _ := idle.Sets()
		assert.LessOrEqual(r, sets, 6)
	})
}

func TestClearPortsLeavesAFabricsFullCounterAlone(t *testing.T) {
	run(t, small, func(r *rig) {
		r.collect("clear = ports")
		old := r.fabric.Port("node09:1")
		old.SetTraffic(1e9)
		time.Sleep(time.Minute)
		assert.Zero(r, r.fabric.Stats().Sets)
		sample := r.oneOff(snapshot.PerfData).Fabric[placeOf(old)]
		assert.False(r, sample.Valid().Has(mad.XmitData))
		assert.Equal(r, mad.SetOf(mad.XmitData), sample.Saturated)
		assert.EqualValues(r, 2, r.census().SaturatedPorts, "the sender and the receiver")
	})
}

func TestClearAllKeepsNarrowCountersGoing(t *testing.T) {
	run(t, small, func(r *rig) {
		f := r.fabric
		r.collect("clear = all")
		f.Port("node09:1").SetTraffic(3e9)
		time.Sleep(time.Minute)
		_, cleared := f.Port("node09:1").Sets()
		assert.Equal(r, mad.SetOf(mad.XmitData), cleared)
		sets, _ := f.Port("node10:1").Sets()
		assert.Zero(r, sets)
		r.requireWhole()
	})
}

func TestFastCountersOfAFabricDoNotVanish(t *testing.T) {
	run(t, small, func(r *rig) {
		edr, old := r.fabric.Port("leaf2:1"), r.fabric.Port("node09:1")
		r.collect()
		edr.SetRate(mad.XmitWait, 2e8)
		edr.SetRate(mad.SymbolErrors, 1000)
		old.SetLoad(1)
		time.Sleep(time.Minute) // A counter that starts at full speed may fill once.
		watched := map[mad.Counter]*sim.Port{mad.XmitWait: edr, mad.SymbolErrors: edr, mad.XmitData: old, mad.RcvData: old.Peer()}
		lacking := func() map[mad.Counter]float64 {
			lacks, fetch := map[mad.Counter]float64{}, r.oneOff(snapshot.PerfData)
			for counter, p := range watched {
				total, known := valueOf(fetch.Fabric[placeOf(p)], counter)
				require.True(r, known, "%v of %v", counter, p)
				lacks[counter] = float64(truth(p, counter) - total)
			}
			return lacks
		}
		atFirst := lacking()
		for range 20 {
			time.Sleep(29 * time.Second)
			for counter, lacks := range lacking() {
				require.InDelta(r, atFirst[counter], lacks, float64(truth(watched[counter], counter))/1000, "%v", counter)
			}
			require.Zero(r, r.census().SaturatedPorts)
		}
		_, cleared := edr.Sets()
		assert.Equal(r, mad.SetOf(mad.XmitWait, mad.SymbolErrors), cleared)
		assert.Zero(r, r.Work().ClearsSeen)
	})
}

// OpenSM's PerfMgr clears at three quarters, so it gets there first.
func TestAFabricsSlowCounterIsClearedOnlyWhenNearlyFull(t *testing.T) {
	run(t, small, func(r *rig) {
		edr := r.fabric.Port("leaf2:1")
		edr.SetRate(mad.SymbolErrors, 100)
		r.collect()
		highest := uint64(0)
		for range 700 {
			time.Sleep(time.Second)
			highest = max(highest, edr.Narrow(mad.SymbolErrors))
		}
		assert.Greater(r, highest, uint64(63_000))
		assert.Less(r, highest, uint64(65_535))
		assert.Equal(r, 1, r.fabric.Stats().Sets)
	})
}

func TestAFullLaneCounterCountsAsSaturatedUntilItIsCleared(t *testing.T) {
	run(t, small, func(r *rig) {
		p := r.fabric.Port("leaf1:7")
		p.AddField(mad.ExtendedSpeedsRSFEC, mad.RSCorrectableBlocks, math.MaxUint32)
		r.collect("clear = none")
		assert.Len(r, r.oneOff(snapshot.Lanes, p).Fabric[placeOf(p)].Optional.FullLaneCounters(), 1)
		time.Sleep(noticed)
		assert.EqualValues(r, 1, r.census().SaturatedPorts)
		p.ClearFields(mad.ExtendedSpeedsRSFEC, math.MaxUint64)
		time.Sleep(noticed)
		assert.Zero(r, r.census().SaturatedPorts)
	})
}

func TestAnIdleOldPortThatIsNearlyFullIsReadOnceASecondAtMost(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		r.fabric.Port("node09:1").Add(mad.XmitData, 1<<32-1000)
		r.collect("exclude_nodes = type:switch name:node0[1-8] name:node1*")
		assert.InDelta(r, 20, r.sentIn(20*time.Second).CounterQueries, 10)
	})
}

func TestACounterThatSpeedsUpALittleIsStillClearedInTime(t *testing.T) {
	run(t, small, func(r *rig) {
		edr, rate := r.fabric.Port("leaf2:1"), 2000.0
		r.collect()
		for range 120 {
			rate *= 1.01
			edr.SetRate(mad.SymbolErrors, rate)
			time.Sleep(time.Second)
		}
		total, _ := valueOf(r.oneOff(snapshot.Errors).Fabric[placeOf(edr)], mad.SymbolErrors)
		assert.InDelta(r, truth(edr, mad.SymbolErrors), total, 50)
	})
}

func TestLIDsThatMoveDuringAClearHarmNeitherNode(t *testing.T) {
	// The LIDs are swapped just before the first, the second or the third query after the GUID's confirmation.
	for before := range 3 {
		run(t, sim.Small, func(r *rig) {
			host, other := r.fabric.Port("node05"), r.fabric.Port("node06")
			host.Add(mad.SymbolErrors, 40_000)
			other.Add(mad.SymbolErrors, 5)
			other.Add(mad.RcvErrors, 7)
			var queries atomic.Int32
			r.sift(func(header mad.Header, _ *mad.Packet) bool {
				if header.Class == mad.ClassPMA && header.Attribute == mad.AttrPortCounters && int(queries.Add(1)) == 2+before {
					r.fabric.SwapLIDs(host, other)
				}
				return false
			})
			r.watch(host)
			time.Sleep(noticed)
			r.fetch(snapshot.Errors)
			assert.EqualValues(r, 40_000, r.must(host, mad.SymbolErrors))
			assert.Zero(r, r.must(host, mad.RcvErrors))
			// Nothing can stop a Set whose LID moves in the one round trip after the last look.
			assert.True(r, before == 1 || other.Narrow(mad.SymbolErrors) == 5)
		})
	}
}
