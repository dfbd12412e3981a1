package read_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/sim"
	"pmdaib/internal/snapshot"
	"pmdaib/internal/testutil/readtest"
	"pmdaib/mad"
)

// Prometheus takes a fall for a start from 0, and so would count all that the hardware holds as new.
func TestAHostsTotalsCarryOnAcrossARestart(t *testing.T) {
	for _, name := range []string{"node02", "node09"} { // The second has only narrow counters.
		runAs(t, name, sim.Small, func(r *rig) {
			p := r.fabric.Port(name)
			count := func(symbols uint64) {
				p.Add(mad.SymbolErrors, symbols)
				p.Add(mad.LinkDowned, 1)
				r.fetch(snapshot.PerfData)
			}
			r.watch(p)
			count(500)
			p.Clear(mad.AllCounters)
			count(40)
			flaps := r.last.Configured(p).Flaps
			for _, want := range []uint64{540, 547} {
				r.watch(p)
				time.Sleep(2 * time.Second)
				r.fetch(snapshot.PerfData)
				assert.Equal(r, want, r.must(p, mad.SymbolErrors))
				assert.Equal(r, flaps, r.last.Configured(p).Flaps)
				p.Add(mad.SymbolErrors, 7)
			}

			r.Stop()
			p.Clear(mad.AllCounters)
			p.Add(mad.SymbolErrors, 3)
			r.watch(p)
			r.fetch(snapshot.PerfData)
			assert.EqualValues(r, 550, r.must(p, mad.SymbolErrors), "the 7 that nothing saw are lost")
		})
	}
}

// blocksAfter has a configured port count some uncorrectable blocks, and returns its total of them.
func (r *rig) blocksAfter(p *sim.Port, blocks uint64) uint64 {
	p.AddField(mad.ExtendedSpeedsRSFEC, mad.RSUncorrectableBlocks, blocks)
	r.fetch(snapshot.Lanes)
	total, valid := r.last.Configured(p).Optional.Total(snapshot.RSUncorrectableBlocks)
	require.True(r, valid)
	return total
}

func TestAHostsFECTotalsCarryOnAcrossARestart(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		p := r.fabric.Port("node02")
		r.watch(p)
		r.blocksAfter(p, 500)
		p.ClearFields(mad.ExtendedSpeedsRSFEC, ^uint64(0))
		require.EqualValues(r, 540, r.blocksAfter(p, 40))
		r.watch(p)
		assert.EqualValues(r, 547, r.blocksAfter(p, 7))
	})
}

func (r *rig) sweptTotal(p *sim.Port, counter mad.Counter) uint64 {
	r.Helper()
	total, valid := valueOf(r.oneOff(snapshot.PerfData).Fabric[placeOf(p)], counter)
	require.True(r, valid, "%v of %v has no value", counter, p)
	return total
}

func TestADiscoveredPortsTotalsOutlastAClearWhileItIsNotRead(t *testing.T) {
	const excluded = "exclude_nodes = name:node02 name:node09 name:leaf1"
	stop, exclude := func(r *rig) { r.Stop() }, func(r *rig) { r.reload(excluded) }
	start, reload := func(r *rig) { r.collect() }, func(r *rig) { r.reload() }
	for name, away := range map[string]struct{ leave, come func(*rig) }{
		"stopped":               {stop, start},
		"excluded":              {exclude, reload},
		"excluded then stopped": {exclude, start},
		"started while excluded": {stop, func(r *rig) {
			r.collect(excluded)
			r.kill()
			r.collect()
		}},
	} {
		runAs(t, name, sim.Small, func(r *rig) {
			// The second has only narrow counters, and the third is the local port's neighbour.
			ports := []*sim.Port{r.fabric.Port("node02"), r.fabric.Port("node09"), r.fabric.Origin().Peer()}
			count := func(bytes, symbols uint64) {
				for _, p := range ports {
					p.Transfer(bytes)
					p.Add(mad.SymbolErrors, symbols)
				}
			}
			count(1e9, 500)
			r.collect()
			away.leave(r)
			for _, p := range ports {
				p.Clear(mad.AllCounters)
			}
			count(4000, 3)
			away.come(r)
			for _, p := range ports {
				assert.EqualValues(r, 503, r.sweptTotal(p, mad.SymbolErrors), "%v", p)
				assert.EqualValues(r, 1e9+4000, r.sweptTotal(p, mad.XmitData), "%v", p)
			}
		})
	}
}

// A total that fell to anything but the hardware's value would pass for new traffic.
func TestADiscoveredPortsLastReadingServesOnlyOnce(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		p := r.fabric.Port("node02")
		p.Transfer(1e9)
		r.collect()
		r.collect()
		p.Transfer(1e9)
		time.Sleep(noticed)
		r.kill()
		p.Clear(mad.AllCounters)
		p.Transfer(4000)
		r.collect()
		assert.EqualValues(r, 4000, r.sweptTotal(p, mad.XmitData))
	})
}

func TestADiscoveredPortsSavedReadingOfAnotherNodeIsNoClear(t *testing.T) {
	run(t, fatTree(60), func(r *rig) {
		p, other := r.fabric.Port("node20:1"), r.fabric.Port("node40:1")
		p.Transfer(5e9)
		other.Transfer(5e9)
		r.collect()
		require.True(r, r.fabric.SwapLIDs(p, other))
		other.Transfer(400_000)
		time.Sleep(noticed)
		require.EqualValues(r, 5e9+400_000, r.sweptTotal(p, mad.XmitData))
		r.collect()
		time.Sleep(noticed)
		p.Transfer(8 << 20)
		time.Sleep(noticed)
		assert.Equal(r, truth(p, mad.XmitData), r.sweptTotal(p, mad.XmitData))
	})
}

func TestADiscoveredPortsBlocksOutlastAClearWhileNoAgentRuns(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		p := r.fabric.Port("node02")
		var counted uint64
		for _, blocks := range []uint64{500, 3} {
			counted += blocks
			p.AddField(mad.ExtendedSpeedsRSFEC, mad.RSUncorrectableBlocks, blocks)
			r.collect()
			total, _ := r.oneOff(snapshot.Lanes, p).Fabric[placeOf(p)].Optional.Total(snapshot.RSUncorrectableBlocks)
			assert.Equal(r, counted, total)
			r.Stop()
			p.ClearFields(mad.ExtendedSpeedsRSFEC, ^uint64(0))
		}
	})
}

func TestACollectorsTotalsCarryOnAcrossARestart(t *testing.T) {
	run(t, small, func(r *rig) {
		p := r.fabric.Port("node02")
		total := func() uint64 { return sent(r.oneOff(snapshot.PerfData, p))[readtest.PlaceOf(p)] }
		r.collect()
		time.Sleep(time.Minute)
		p.Node.Reboot()
		time.Sleep(time.Minute)
		before, start := total(), time.Now()
		require.Greater(r, before, p.Wide(mad.XmitData)*mad.DataUnit)
		r.collect()
		assert.InEpsilon(r, p.Traffic(), (float64(total())-float64(before))/time.Since(start).Seconds(), 0.02)
	})
}

func TestNewFirmwareWhileNoAgentRunsLosesNoCounts(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		p := r.fabric.Port("node09") // It has only narrow counters.
		p.Transfer(1e9)
		p.Add(mad.SymbolErrors, 500)
		p.Add(mad.RcvErrors, 5)
		r.collect()
		r.Stop()
		p.Node.SetModel(sim.ModelNew)
		p.Clear(mad.AllCounters)
		p.Transfer(5e12)
		p.Add(mad.SymbolErrors, 3)
		p.Add(mad.RcvErrors, 300)
		for range 2 { // What the first start hid would be a jump at the second.
			r.collect()
			assert.EqualValues(r, 5e12, r.sweptTotal(p, mad.XmitData))
			assert.EqualValues(r, 503, r.sweptTotal(p, mad.SymbolErrors))
			assert.EqualValues(r, 300, r.sweptTotal(p, mad.RcvErrors))
		}
	})
}

// perfquery -R leaves the 64-bit data counters alone, so they do not show its clear.
func TestAClearOfXmitWaitIsNoOtherNodesCountWhenLIDsChangeToo(t *testing.T) {
	for name, port := range map[string]struct {
		traffic float64
		waits   uint64
	}{"idle": {100, 1e9}, "busy": {1e9, 1000}} {
		runAs(t, name, sim.Small, func(r *rig) {
			p := r.fabric.Port("node02")
			p.Node.SetModel(sim.ModelWideTraffic)
			p.SetTraffic(port.traffic)
			p.Add(mad.XmitWait, port.waits)
			r.collect()
			time.Sleep(noticed)
			r.Stop()
			p.ClearFields(mad.PortCounters, 1<<mad.XmitWait)
			require.True(r, r.fabric.SwapLIDs(p, r.fabric.Port("node03")))
			r.collect()
			time.Sleep(noticed)
			assert.Equal(r, truth(p, mad.XmitWait), r.sweptTotal(p, mad.XmitWait))
		})
	}
}

func TestAKillJustAfterAStartLeavesNoUseForTheStopsRecords(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		plain, carrying := r.fabric.Port("node02"), r.fabric.Port("node03")
		clearAndSend := func(p *sim.Port, bytes uint64) {
			p.Clear(mad.AllCounters)
			p.Transfer(bytes)
		}
		plain.Transfer(1e9)
		carrying.Transfer(1e9)
		r.collect()
		clearAndSend(carrying, 1e6)
		time.Sleep(noticed)
		r.Stop()
		plain.Transfer(1e9)
		carrying.Transfer(1e9)
		r.start(r.machine.FabricLine(0))
		require.EqualValues(r, 2e9, r.sweptTotal(plain, mad.XmitData))
		r.machine.Kill(r.Stop)
		clearAndSend(plain, 4000)
		clearAndSend(carrying, 4000)
		r.collect()
		assert.EqualValues(r, 4000, r.sweptTotal(plain, mad.XmitData))
		assert.EqualValues(r, 4000, r.sweptTotal(carrying, mad.XmitData))
	})
}

func TestAStopBeforeTheFirstSweepKeepsTheLastReadings(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		p := r.fabric.Port("node02")
		p.Transfer(1e9)
		r.collect()
		r.start(r.machine.FabricLine(0))
		for r.snapshot().Ports.Len() == 0 {
			time.Sleep(roundTrip)
		}
		require.Nil(r, r.snapshot().LastSweep())
		r.Stop()
		p.Clear(mad.AllCounters)
		r.collect()
		assert.EqualValues(r, 1e9, r.sweptTotal(p, mad.XmitData))
	})
}

func TestAClearWhileNoAgentRunsIsNeitherNewsNorDoneAgain(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		p := r.fabric.Port("node09")
		p.Add(mad.SymbolErrors, 1<<16)
		r.collect("clear = none")
		r.Stop()
		p.Clear(mad.AllCounters)
		r.collect()
		first := countersIn(r.snapshot().Sweeps[0], p)
		assert.EqualValues(r, 1<<16-1, first.Totals[mad.SymbolErrors])
		assert.False(r, first.Cleared)
		assert.Zero(r, r.fabric.Stats().Sets)
	})
}

func TestAPortThatBecomesConfiguredDuringARestartCarriesOn(t *testing.T) {
	eachEnd(t, func(r *rig, end func(), killed bool) {
		p := r.fabric.Port("node02")
		r.collect()
		p.Flap(0)
		p.Add(mad.SymbolErrors, 500)
		time.Sleep(time.Minute)
		if !killed { // The port then has nothing but its last reading.
			end()
		}
		p.Clear(mad.SetOf(mad.SymbolErrors))
		p.Add(mad.SymbolErrors, 3)
		if killed {
			time.Sleep(time.Minute)
			end()
		}
		r.collectLate(p, func() {})
		assert.EqualValues(r, 503, r.sweptTotal(p, mad.SymbolErrors))
		assert.EqualValues(r, 1, r.port("node02").Flaps)
		assert.EqualValues(r, 503, r.fetched(p, mad.SymbolErrors))
	})
}

func TestAConfiguredPortsTotalDoesNotJumpOnceItHasBeenServed(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		p := r.fabric.Port("node02")
		p.Add(mad.SymbolErrors, 500)
		r.collect()
		r.Stop()
		p.Clear(mad.AllCounters)
		r.collectLate(p, func() { require.Zero(r, r.fetched(p, mad.SymbolErrors)) })
		assert.Zero(r, r.fetched(p, mad.SymbolErrors))
	})
}

// collectLate has a configured port polled before the collector has read its files, as on a large fabric.
func (r *rig) collectLate(p *sim.Port, meanwhile func()) {
	r.watch(p)
	time.Sleep(noticed)
	meanwhile()
	r.reload(r.machine.PortLines(p)...)
	time.Sleep(noticed)
}

func TestANewlyConfiguredPortHasNoTotalsUntilItsCollectorHasReadItsRecord(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		p := r.fabric.Port("node02")
		p.Add(mad.SymbolErrors, 500)
		r.collect()
		r.Stop()
		p.Clear(mad.AllCounters)
		var starting atomic.Bool
		starting.Store(true)
		// The SA gives the port's LID, but not the table of paths that the collector waits for.
		r.sift(func(header mad.Header, _ *mad.Packet) bool {
			return header.Class == mad.ClassSA && header.Method == mad.MethodGetTable && starting.Load()
		})
		r.start(append(r.machine.PortLines(p), r.machine.FabricLine(0))...)
		r.fetch(snapshot.PerfData | snapshot.PortInfo)
		require.Zero(r, r.snapshot().Ports.Len())
		require.True(r, r.last.Configured(p).StateKnown)
		assert.Zero(r, r.last.Configured(p).Valid())
		assert.False(r, r.last.Configured(p).FlapsKnown)
		starting.Store(false)
		time.Sleep(time.Minute)
		assert.EqualValues(r, 500, r.fetched(p, mad.SymbolErrors))
	})
}

func TestAFetchThatGaveNoTotalsDoesNotCostAPortItsRecord(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		p := r.fabric.Port("node02")
		p.Add(mad.SymbolErrors, 500)
		r.collect()
		r.Stop()
		p.Clear(mad.AllCounters)
		r.fabric.StopSM() // Nobody can tell the port's LID.
		r.collectLate(p, func() {
			r.fetch(snapshot.PerfData)
			require.Zero(r, r.last.Configured(p).Valid())
			r.fabric.StartSM(r.fabric.Origin())
			time.Sleep(time.Minute)
		})
		assert.EqualValues(r, 500, r.fetched(p, mad.SymbolErrors))
	})
}
