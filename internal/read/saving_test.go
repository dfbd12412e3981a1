package read_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/read"
	"pmdaib/internal/sim"
	"pmdaib/internal/snapshot"
	"pmdaib/internal/store"
	"pmdaib/internal/testutil/hosttest"
	"pmdaib/mad"
)

const hostLinks, fabricLinks, recentLinks, totalsFile = "infiniband.links", "infiniband.links.sim0.1", "infiniband.links.sim0.1.recent", "infiniband.totals"

// kill ends the agent without its last save, once it has had the time for any that was due.
func (r *rig) kill() {
	time.Sleep(2 * time.Second)
	r.machine.Kill(r.Stop)
}

// eachEnd runs a test with an agent that is stopped in good order, and with one that is killed.
func eachEnd(t *testing.T, test func(r *rig, end func(), killed bool)) {
	runAs(t, "stopped", sim.Small, func(r *rig) { test(r, func() { r.Stop() }, false) })
	runAs(t, "killed", sim.Small, func(r *rig) { test(r, r.kill, true) })
}

// writes returns a function that reports whether a file has been written since it was last called.
func (r *rig) writes(name string) func() bool {
	path, marked := filepath.Join(r.machine.Dir, name), time.Unix(1, 0)
	written := func() bool {
		info, err := os.Stat(path)
		return err == nil && !info.ModTime().Equal(marked) && os.Chtimes(path, marked, marked) == nil
	}
	written()
	return written
}

func (r *rig) fetched(p *sim.Port, counter mad.Counter) uint64 {
	r.fetch(snapshot.PerfData)
	return r.must(p, counter)
}

func TestErrorTotalsOutlastAKill(t *testing.T) {
	for _, name := range []string{"node02", "node09"} { // The second has only narrow counters.
		runAs(t, name, sim.Small, func(r *rig) {
			p := r.fabric.Port(name)
			after := func(symbols uint64) uint64 {
				p.Add(mad.SymbolErrors, symbols)
				return r.fetched(p, mad.SymbolErrors)
			}
			r.watch(p)
			after(500)
			p.Clear(mad.AllCounters)
			require.EqualValues(r, 540, after(40))
			r.kill()
			r.watch(p)
			assert.EqualValues(r, 547, after(7))

			time.Sleep(2 * time.Second)
			after(100)
			r.kill()
			p.Clear(mad.AllCounters)
			r.watch(p)
			assert.EqualValues(r, 650, after(3), "errors are saved as they rise")

			r.kill()
			p.Clear(mad.AllCounters)
			p.Add(mad.SymbolErrors, 10)
			r.watch(p)
			assert.EqualValues(r, 657, after(0), "a clear that cannot be seen makes the total low")
		})
	}
}

func TestTrafficOutlastsARestartAndAClearUnlessItsRecordIsStale(t *testing.T) {
	eachEnd(t, func(r *rig, end func(), killed bool) {
		p := r.fabric.Port("node02")
		after := func(gigabytes uint64) float64 {
			p.Transfer(gigabytes * 1e9)
			return float64(r.fetched(p, mad.XmitData)) / 1e9
		}
		r.watch(p)
		after(50)
		p.Clear(mad.AllCounters)
		after(10)
		time.Sleep(2 * time.Second)
		after(20)
		end()
		r.watch(p)
		assert.InDelta(r, 81, after(1), 0.01)

		time.Sleep(2 * time.Second)
		after(4)
		end()
		p.Clear(mad.AllCounters)
		r.watch(p)
		want := map[bool]float64{false: 87, true: 2}[killed] // A fall to anything more would pass for new traffic.
		assert.InDelta(r, want, after(2), 0.01)
	})
}

func TestARecordOfAnOrderlyStopServesOnlyOnce(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		p := r.fabric.Port("node02")
		p.Transfer(5e9)
		r.watch(p)
		r.fetch(snapshot.PerfData | snapshot.PortInfo)
		p.Node.SetSilence(sim.Silent) // The first save then has nothing but the old record.
		r.watch(p)
		time.Sleep(2 * time.Second)
		p.Node.SetSilence(0)
		p.Transfer(5e9)
		time.Sleep(noticed)
		require.Greater(r, r.fetched(p, mad.XmitData), uint64(9e9))
		r.kill()
		p.Clear(mad.AllCounters)
		r.watch(p)
		assert.Less(r, r.fetched(p, mad.XmitData), uint64(1e6))
	})
}

// The total of the two forms is the greater, and that may be the other one's after the restart.
func TestAClearOfOneFormAddsNothingOfTheOther(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		p := r.fabric.Port("node02")
		r.watch(p)
		p.Add(mad.SymbolErrors, 600)
		r.fetch(snapshot.PerfData)
		p.ClearFields(mad.PortCounters, 1<<mad.SymbolErrors)
		p.Add(mad.SymbolErrors, 400)
		require.EqualValues(r, 1000, r.fetched(p, mad.SymbolErrors))
		r.Stop()
		p.ClearFields(mad.PortCountersExtended, ^uint64(0))
		require.Equal(r, []uint64{400, 0}, []uint64{p.Narrow(mad.SymbolErrors), p.Wide(mad.SymbolErrors)})
		p.Add(mad.SymbolErrors, 5)
		r.watch(p)
		assert.EqualValues(r, 1005, r.fetched(p, mad.SymbolErrors))
	})
}

// rewriteLinks changes the saved links of local and configured ports.
func (r *rig) rewriteLinks(change func(*store.Link)) {
	path := filepath.Join(r.machine.Dir, hostLinks)
	links, err := store.LoadLinks(path)
	require.NoError(r, err)
	require.Len(r, links, 1)
	change(&links[0])
	require.NoError(r, store.SaveLinks(path, slices.Values([]*store.Link{&links[0]})))
}

func TestASmallFallAtTheSameLIDIsAClear(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		p := r.fabric.Port("node02")
		p.Transfer(8000)
		r.watch(p)
		r.fetch(snapshot.PerfData)
		r.Stop()
		p.Clear(mad.AllCounters)
		p.Transfer(4000)
		r.watch(p)
		assert.EqualValues(r, 12_000, r.fetched(p, mad.XmitData))
	})
}

func TestACarryOfAnEarlierReleaseIsTakenUp(t *testing.T) {
	for hardware, want := range map[uint64]uint64{47: 547, 3: 540} {
		runAs(t, fmt.Sprint(hardware), sim.Small, func(r *rig) {
			p := r.fabric.Port("node02")
			r.watch(p)
			r.fetch(snapshot.PortInfo)
			r.Stop()
			r.rewriteLinks(func(link *store.Link) {
				link.Carried = &store.Carried{Counters: []store.Carry{{Counter: mad.SymbolErrors.String(), Hardware: 40, Beyond: 500}}}
			})
			p.Add(mad.SymbolErrors, hardware)
			r.watch(p)
			assert.Equal(r, want, r.fetched(p, mad.SymbolErrors))
		})
	}
}

func TestAPortThatReturnsToTheConfigCarriesOn(t *testing.T) {
	for name, want := range map[string]snapshot.Update{"link known": snapshot.PerfData | snapshot.PortInfo, "link never fetched": snapshot.PerfData} {
		runAs(t, name, sim.Small, func(r *rig) {
			p, other := r.fabric.Port("node02"), r.fabric.Port("node03")
			list := func(p *sim.Port) { r.Apply(r.machine.Config(r.machine.PortLines(p)...)) }
			r.watch(p)
			p.Add(mad.SymbolErrors, 500)
			r.fetch(want)
			list(other)
			p.Clear(mad.AllCounters)
			p.Add(mad.SymbolErrors, 40)
			list(p)
			assert.EqualValues(r, 540, r.fetched(p, mad.SymbolErrors))
		})
	}
}

func TestFECTotalsOutlastAKill(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		p := r.fabric.Port("node02")
		r.watch(p)
		r.blocksAfter(p, 500)
		time.Sleep(2 * time.Second)
		p.ClearFields(mad.ExtendedSpeedsRSFEC, ^uint64(0))
		r.blocksAfter(p, 40)
		r.kill()
		r.watch(p)
		assert.EqualValues(r, 547, r.blocksAfter(p, 7))
		r.kill()
		p.ClearFields(mad.ExtendedSpeedsRSFEC, ^uint64(0))
		r.watch(p)
		assert.EqualValues(r, 3, r.blocksAfter(p, 3), "the record was stale")
	})
}

func TestTheSwitchPortsTotalsOutlastARestart(t *testing.T) {
	eachEnd(t, func(r *rig, end func(), _ bool) {
		p := r.fabric.Port("node02")
		after := func(symbols uint64) uint64 {
			p.Peer().Add(mad.SymbolErrors, symbols)
			time.Sleep(2 * time.Second)
			r.fetch(snapshot.PerfData | snapshot.PeerErrors)
			total, valid := r.peerValue(p, mad.SymbolErrors)
			require.True(r, valid)
			return total
		}
		r.watch(p)
		after(500)
		p.Peer().Clear(mad.AllCounters)
		after(40)
		end()
		r.watch(p)
		end() // This run has not been asked for them.
		r.watch(p)
		assert.EqualValues(r, 547, after(7))

		end()
		spare := r.fabric.Port("leaf2:6")
		spare.Add(mad.SymbolErrors, 9000)
		spare.Add(mad.RcvErrors, 9000)
		p.Connect(spare)
		r.watch(p)
		assert.EqualValues(r, 547, after(0), "the cable has been moved")
		end()
		r.watch(p)
		assert.EqualValues(r, 549, after(2))
		others, _ := r.peerValue(p, mad.RcvErrors)
		assert.Zero(r, others, "the new port's past is not this cable's")
	})
}

func TestTotalsFromSysfsOutlastARestart(t *testing.T) {
	eachEnd(t, func(r *rig, end func(), killed bool) {
		tree := hosttest.NewTree(r.T)
		r.machine.Sysfs = tree.Root
		files := func(count int) hosttest.Files {
			return hosttest.Files{
				"ports/1/counters/port_rcv_packets": fmt.Sprint(count), "ports/1/hw_counters/out_of_buffer": fmt.Sprint(count), "hw_counters/resets": fmt.Sprint(count),
			}
		}
		expect := func(count int, want uint64) {
			r.Helper()
			synctest.Wait() // A file is missing while it is written, and the agent may be following its wraps.
			tree.Write("mlx5_0", files(count))
			assert.Equal(r, want, r.packets()["mlx5_0:1"])
			r.Serve(func(s read.Session) {
				local := s.Host().Ports[0].Local
				ofPort, ofDevice := local.HW.Find("out_of_buffer"), local.Device.HW.Find("resets")
				ofPort.Want()
				ofDevice.Want()
				s.Read(r.Context(), &snapshot.Request{})
				first, _ := ofPort.Get()
				second, _ := ofDevice.Get()
				assert.Equal(r, []uint64{want, want}, []uint64{first, second})
			})
		}
		tree.Add("mlx5_0", "mlx5_core", files(0))
		r.start()
		expect(100, 100)
		time.Sleep(2 * time.Second)
		expect(20, 120)
		time.Sleep(2 * time.Second)
		links, totals := r.writes(hostLinks), r.writes(totalsFile)
		expect(25, 125)
		time.Sleep(time.Minute)
		assert.False(r, links() || totals(), "counting alone writes nothing")
		end()
		r.start()
		expect(30, 130)
		end()
		r.start()
		expect(4, map[bool]uint64{false: 134, true: 4}[killed])
	})
}

func TestAHostWritesNothingWhileNoCarryChanges(t *testing.T) {
	run(t, small, func(r *rig) {
		p := r.fabric.Origin()
		fetch := func() { r.fetch(snapshot.PerfData | snapshot.PortInfo | snapshot.PeerTraffic) }
		r.start()
		time.Sleep(time.Minute)
		fetch()
		p.Clear(mad.AllCounters)
		p.Peer().Clear(mad.AllCounters)
		written := r.writes(hostLinks)
		fetch()
		time.Sleep(2 * time.Second)
		require.True(r, written())
		for range 10 {
			fetch()
			time.Sleep(time.Minute)
		}
		assert.False(r, written())
		assert.NoFileExists(r, filepath.Join(r.machine.Dir, totalsFile))
	})
}

// fill has the collector clear a counter of a port that has no wide form of it.
func (r *rig) fill(p *sim.Port) {
	p.Add(mad.SymbolErrors, 1<<16-1)
	time.Sleep(noticed)
	require.Zero(r, p.Narrow(mad.SymbolErrors))
}

func TestACollectorSavesAClearWithoutItsFileOfLinks(t *testing.T) {
	run(t, small, func(r *rig) {
		p := r.fabric.Port("node09")
		r.collect()
		time.Sleep(noticed)
		links, recent := r.writes(fabricLinks), r.writes(recentLinks)
		r.fill(p)
		assert.True(r, recent())
		time.Sleep(time.Minute)
		assert.False(r, links() || recent())
		for range 2 { // The second start has only the file of links.
			r.kill()
			r.collect()
			assert.Equal(r, truth(p, mad.SymbolErrors), r.sweptTotal(p, mad.SymbolErrors))
			assert.NoFileExists(r, filepath.Join(r.machine.Dir, recentLinks))
		}
	})
}

func TestRecentCarriesJoinTheLinksOnceTheyHaveCostAsMuch(t *testing.T) {
	run(t, small, func(r *rig) {
		r.collect()
		time.Sleep(noticed)
		links := r.writes(fabricLinks)
		var written []bool
		for range 3 {
			for _, p := range r.fabric.LinkedPorts() {
				p.Clear(mad.TrafficCounters)
			}
			r.oneOff(snapshot.PerfData)
			time.Sleep(noticed)
			written = append(written, links())
		}
		assert.False(r, written[0])
		assert.Contains(r, written, true)
	})
}

func TestEndlessClearsDoNotKeepACollectorsDiskBusy(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		r.fabric.Port("node09").SetLoad(1) // Its 32-bit traffic counters fill within seconds.
		r.collect()
		time.Sleep(noticed)
		written, saves := r.writes(recentLinks), 0
		for range 60 {
			time.Sleep(time.Second)
			if written() {
				saves++
			}
		}
		assert.InDelta(r, 4, saves, 1)
	})
}

func TestDamagedCarriesAreKeptAndCostNothingElse(t *testing.T) {
	run(t, small, func(r *rig) {
		p := r.fabric.Port("node09")
		r.collect()
		r.fill(p)
		r.Stop()
		r.write(recentLinks, "garbled")
		r.write(totalsFile, "garbled")
		r.collect()
		assert.Equal(r, truth(p, mad.SymbolErrors), r.sweptTotal(p, mad.SymbolErrors))
		assert.FileExists(r, filepath.Join(r.machine.Dir, recentLinks+".damaged"))
		assert.FileExists(r, filepath.Join(r.machine.Dir, totalsFile+".damaged"))
		assert.Equal(r, 2, r.Logs.FilterMessageSnippet("totals").Len())
	})
}

func TestASwitchPortThatIsFetchedBeforeItsCollectorHasStartedKeepsItsPast(t *testing.T) {
	run(t, small, func(r *rig) {
		local := r.fabric.Origin()
		far := local.Peer()
		r.collect()
		far.Add(mad.SymbolErrors, 500)
		local.Flap(0)
		time.Sleep(time.Minute)
		far.Clear(mad.SetOf(mad.SymbolErrors))
		far.Add(mad.SymbolErrors, 40)
		time.Sleep(time.Minute)
		r.Stop()

		var starting atomic.Bool
		starting.Store(true)
		r.sift(func(header mad.Header, _ *mad.Packet) bool { return header.Class == mad.ClassSA && starting.Load() })
		r.start(append(r.machine.PortLines(local), r.machine.FabricLine(0))...)
		asNeighbour := func() uint64 {
			r.fetch(snapshot.PeerErrors | snapshot.PeerInfo)
			total, valid := r.peerValue(local, mad.SymbolErrors)
			require.True(r, valid)
			return total
		}
		require.EqualValues(r, 40, asNeighbour())
		require.Zero(r, r.collector().Snapshot().Ports.Len())
		starting.Store(false)
		time.Sleep(time.Minute)

		assert.EqualValues(r, 40, asNeighbour())
		sample := r.oneOff(snapshot.PerfData).Fabric[placeOf(far)]
		total, _ := valueOf(sample, mad.SymbolErrors)
		assert.EqualValues(r, 540, total)
		assert.EqualValues(r, 1, sample.Flaps)
	})
}

func TestAHostThatIsAwayDuringARestartCarriesOn(t *testing.T) {
	run(t, small, func(r *rig) {
		p := r.fabric.Port("node09")
		r.collect()
		r.fill(p)
		p.Pull()
		time.Sleep(time.Minute)
		r.collect()
		p.Restore()
		time.Sleep(time.Minute)
		assert.Equal(r, truth(p, mad.SymbolErrors), r.sweptTotal(p, mad.SymbolErrors))
	})
}

func TestWhatAConfiguredPortInheritsOutlastsAKill(t *testing.T) {
	run(t, small, func(r *rig) {
		p := r.fabric.Port("node11")
		r.collectTwice("node06:1", r.machine.PortLines(p)...)
		first, second := r.machine.Adapters[0], r.machine.Adapters[1]
		count := func() {
			p.Add(mad.SymbolErrors, 100)
			time.Sleep(noticed)
			p.Clear(mad.SetOf(mad.SymbolErrors))
			time.Sleep(noticed)
		}
		count()
		first.Pull()
		time.Sleep(time.Minute)
		count()
		first.Restore()
		second.Pull()
		time.Sleep(2 * time.Minute)
		require.EqualValues(r, 200, r.fetched(p, mad.SymbolErrors))
		r.kill()
		r.collect(r.machine.PortLines(p)...)
		assert.EqualValues(r, 200, r.fetched(p, mad.SymbolErrors))
	})
}

func TestACollectorsOwnClearOutlastsAKillWhileItsSavingRests(t *testing.T) {
	run(t, small, func(r *rig) {
		p := r.fabric.Port("node09")
		fill := func() {
			for p.Add(mad.SymbolErrors, 1<<16-1); p.Narrow(mad.SymbolErrors) != 0; {
				time.Sleep(100 * time.Millisecond)
			}
			time.Sleep(100 * time.Millisecond)
		}
		r.collect()
		time.Sleep(noticed)
		fill()
		recent := r.writes(recentLinks)
		fill()
		require.False(r, recent())
		synctest.Wait()
		r.machine.Kill(r.Stop)
		r.collect()
		assert.Equal(r, truth(p, mad.SymbolErrors), r.sweptTotal(p, mad.SymbolErrors))

		fill()
		fill()
		r.Stop()
		journals, err := filepath.Glob(filepath.Join(r.machine.Dir, "*journal*"))
		require.NoError(r, err)
		assert.Empty(r, journals, "a save takes their place")
	})
}
