package read_test

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/sim"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

func TestSwappedLIDsNeverMixCounters(t *testing.T) {
	run(t, fatTree(300), func(r *rig) {
		var hosts []*sim.Port
		for _, p := range r.fabric.LinkedPorts() {
			if !p.Node.IsSwitch() {
				p.Add(mad.SymbolErrors, uint64(len(hosts)))
				hosts = append(hosts, p)
			}
		}
		r.watch(hosts...)
		for i := range 20 {
			r.fetch(snapshot.Errors)
			for want, p := range hosts {
				require.EqualValues(r, want, r.must(p, mad.SymbolErrors))
			}
			time.Sleep(time.Second)
			if i%5 == 4 {
				r.fabric.NewSM(hosts[i])
			} else {
				r.fabric.SwapLIDs(hosts[3*i+1], hosts[200-i])
			}
		}
	})
}

func TestCapabilitiesAreNotTakenFromAnotherNode(t *testing.T) {
	for swapAt := roundTrip / 2; swapAt < 5*roundTrip; swapAt += roundTrip {
		run(t, sim.Small, func(r *rig) {
			modern, old := r.fabric.Port("node02"), r.fabric.Port("node09")
			modern.SetLoad(1)
			r.watch(modern)
			time.Sleep(swapAt)
			r.fabric.SwapLIDs(modern, old)
			time.Sleep(time.Minute)
			r.fetch(snapshot.Traffic)
			assert.InEpsilon(r, truth(modern, mad.XmitData), r.must(modern, mad.XmitData), 0.001)
			assert.Zero(r, r.fabric.Stats().Sets, "swapped after %v", swapAt)
		})
	}
}
func TestTotalsKeepCountingUnderNewFirmware(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		host := r.fabric.Port("node09")
		host.Add(mad.RcvPkts, 1_000_000)
		r.watch(host)
		r.fetch(snapshot.Traffic)

		host.Node.PowerOff()
		time.Sleep(20 * time.Second)
		host.Node.SetModel(sim.ModelNew)
		host.Node.PowerOn()
		time.Sleep(time.Minute)
		host.Add(mad.RcvPkts, 7)
		r.fetch(snapshot.Traffic)
		assert.EqualValues(r, 1_000_007, r.must(host, mad.RcvPkts))
	})
}

// The totals of two idle hosts are alike, so nothing in their first readings gives the swap away.
func TestTwoIdleHostsThatTradeLIDsKeepTheirOwnTotals(t *testing.T) {
	for _, nodes := range []int{60, 600} {
		for name, configured := range map[string]bool{"discovered": false, "configured": true} {
			runAs(t, fmt.Sprint(name, nodes), fatTree(nodes), func(r *rig) {
				one, other := r.fabric.Port("node20:1"), r.fabric.Port("node40:1")
				total := func(p *sim.Port) (uint64, bool) {
					return valueOf(r.oneOff(snapshot.PerfData).Fabric[placeOf(p)], mad.XmitData)
				}
				if configured {
					var hosts []*sim.Port
					for n := range nodes * 3 / 4 {
						hosts = append(hosts, r.fabric.Port(fmt.Sprintf("node%d:1", n+1)))
					}
					r.watch(hosts...)
					total = func(p *sim.Port) (uint64, bool) {
						r.fetch(snapshot.PerfData)
						return r.value(p, mad.XmitData)
					}
				} else {
					r.collect()
				}
				time.Sleep(20 * time.Second)
				require.True(r, r.fabric.SwapLIDs(one, other))
				time.Sleep(20 * time.Second)
				one.SetLoad(0.1)
				other.SetLoad(0.6)
				for range 12 {
					time.Sleep(5 * time.Second)
					for _, p := range []*sim.Port{one, other} {
						served, _ := total(p)
						require.LessOrEqual(r, served, truth(p, mad.XmitData), "%v", p)
					}
				}
				r.fabric.SetLoad(0)
				time.Sleep(30 * time.Second)
				for _, p := range []*sim.Port{one, other} {
					served, known := total(p)
					assert.True(r, known)
					assert.Equal(r, truth(p, mad.XmitData), served, "%v", p)
				}
			})
		}
	}
}

func TestAnIdleNeighboursFewCountsDoNotStay(t *testing.T) {
	run(t, fatTree(60), func(r *rig) {
		one, other := r.fabric.Port("node20:1"), r.fabric.Port("node40:1")
		r.collect()
		r.fabric.SwapLIDs(one, other)
		for _, step := range []struct {
			port  *sim.Port
			bytes uint64
		}{{other, 400_000}, {other, 8 << 20}, {one, 8 << 20}} {
			step.port.Transfer(step.bytes)
			time.Sleep(noticed)
		}
		r.requireTruth(len(r.fabric.LinkedPorts()))
	})
}

// mislead has a configured port served with the few counts of another idle node, which has taken its LID unnoticed.
func (r *rig) mislead() (misled *sim.Port, watched []*sim.Port) {
	watched = r.hosts(2, 20)
	misled, other := watched[0], r.fabric.Port("node30:1")
	misled.Transfer(100_000)
	other.Transfer(500_000)
	other.Add(mad.XmitPkts, 50_000)
	r.watch(watched...)
	time.Sleep(time.Second)
	require.True(r, r.fabric.SwapLIDs(misled, other))
	require.EqualValues(r, 500_000, r.fetched(misled, mad.XmitData))
	return misled, watched
}

func TestAnotherIdleNodesCountsLeaveATotalAgain(t *testing.T) {
	for name, steps := range map[string]struct{ found, restarted bool }{
		"found": {true, false}, "found before a restart": {true, true}, "found by a restart": {false, true},
	} {
		runAs(t, name, fatTree(60), func(r *rig) {
			p, watched := r.mislead()
			if steps.found {
				r.fetch(snapshot.PerfData | snapshot.Name)
			}
			if steps.restarted {
				r.watch(watched...)
			}
			r.fetch(snapshot.PerfData)
			_, served := r.value(p, mad.XmitData)
			assert.False(r, served, "it is known to be too high")
			r.must(p, mad.RcvData)

			p.Transfer(1 << 30)
			time.Sleep(time.Second)
			for _, counter := range []mad.Counter{mad.XmitData, mad.XmitPkts} {
				assert.Equal(r, truth(p, counter), r.fetched(p, counter), "%v", counter)
			}
		})
	}
}

func TestATotalThatIsTooHighHasNoValueAfterAKillEither(t *testing.T) {
	run(t, fatTree(60), func(r *rig) {
		carrying := r.hosts(2, 20)[0] // A port that has a record already gets a new one only when that is due.
		carrying.Add(mad.SymbolErrors, 5)
		r.watch(carrying)
		r.fetch(snapshot.PerfData)
		carrying.Clear(mad.AllCounters)
		p, watched := r.mislead()
		time.Sleep(2 * time.Second)
		r.fetch(snapshot.PerfData | snapshot.Name)
		r.kill()
		r.watch(watched...)
		r.fetch(snapshot.PerfData)
		_, served := r.value(p, mad.XmitData)
		assert.False(r, served)
	})
}

func TestAnotherNodesXmitWaitDoesNotStayIfTheDataIsReadFirst(t *testing.T) {
	run(t, fatTree(60), func(r *rig) {
		r.fabric.SetModel(sim.ModelWideTraffic)
		r.fabric.Port("node30:1").Add(mad.XmitWait, 700)
		p, _ := r.mislead()
		r.fetch(snapshot.Traffic | snapshot.Name)
		r.fetch(snapshot.PerfData)
		p.Add(mad.XmitWait, 1000)
		assert.EqualValues(r, 1000, r.fetched(p, mad.XmitWait))
	})
}

func TestAnotherNodesPacketsDoNotStayOnceItsDataIsOvertaken(t *testing.T) {
	run(t, fatTree(60), func(r *rig) {
		p, _ := r.mislead()
		p.Transfer(600_000)
		r.fetch(snapshot.PerfData | snapshot.Name)
		p.Add(mad.XmitPkts, 100_000)
		time.Sleep(time.Second)
		assert.Equal(r, truth(p, mad.XmitPkts), r.fetched(p, mad.XmitPkts))
	})
}

func TestSwitchesVouchForBusyAdapters(t *testing.T) {
	run(t, large, func(r *rig) {
		r.collect()
		time.Sleep(20 * time.Second)
		r.fabric.ResetStats()
		time.Sleep(10 * time.Second)
		stats := r.fabric.Stats()
		forFEC := stats.Count(mad.ClassSMP, mad.AttrPortInfoExtended)
		assert.LessOrEqual(r, stats.SMPs-forFEC, int(r.census().Switches)+3)
		assert.Less(r, forFEC, len(r.fabric.LinkedPorts())/20)
	})
}

func TestBusyHostsThatTradeLIDsAreFoundOutByTheirSwitches(t *testing.T) {
	run(t, large, func(r *rig) {
		one, other := r.fabric.Port("node20:1"), r.fabric.Port("node40:1")
		r.fabric.SetLoad(0)
		r.collect()
		// At the next sweep each has a total that the other could have reached.
		one.SetLoad(0.3)
		other.SetLoad(0.4)
		time.Sleep(7 * time.Second)
		r.fabric.SwapLIDs(one, other)
		time.Sleep(20 * time.Second)
		r.fabric.SetLoad(0)
		time.Sleep(30 * time.Second)
		r.requireTruth(len(r.fabric.LinkedPorts()))
	})
}

func TestCountsByServiceLevelAreNeverAnotherNodes(t *testing.T) {
	run(t, small, func(r *rig) {
		one, other := r.fabric.Port("node02:1"), r.fabric.Port("node03:1")
		r.fabric.SetLoad(0)
		other.AddField(mad.XmitDataSL, 3, 1000)
		r.collect()
		level := func() (uint64, bool) {
			sample := r.collector().ReadLevels(r.Context(), placeOf(one))
			total, valid := sample.Optional.Total(snapshot.Field{Group: snapshot.XmitLevels, Index: 3})
			return total, valid && sample.Groups.Has(snapshot.XmitLevels)
		}
		level()
		r.fabric.SwapLIDs(one, other)
		total, known := level()
		assert.True(r, known)
		assert.Zero(r, total)
	})
}

func TestATrickleOfAnotherNodesTrafficIsFoundOut(t *testing.T) {
	run(t, fatTree(60), func(r *rig) {
		hosts := r.hosts(2, 20)
		r.watch(hosts...)
		time.Sleep(time.Second)
		r.fabric.SwapLIDs(hosts[0], r.fabric.Port("node30:1"))
		for range 10 {
			r.fabric.Port("node30:1").Transfer(500_000)
			r.fetch(snapshot.Traffic)
			time.Sleep(time.Second)
		}
		_, served := r.value(hosts[0], mad.XmitData)
		assert.False(r, served)
	})
}

func TestAnIdleNodesNameAndPortsAreNeverAnothers(t *testing.T) {
	for name, want := range map[string]snapshot.Update{"name": snapshot.Name, "a port that the other lacks": snapshot.Traffic} {
		runAs(t, name, fatTree(60), func(r *rig) {
			port := r.fabric.Port("leaf2:30")
			r.watch(append(r.hosts(2, 20), port)...)
			time.Sleep(time.Second)
			require.True(r, r.fabric.SwapLIDs(port.Node.Port(0), r.fabric.Port("node30:1")))
			r.fetch(want)
			if want == snapshot.Name {
				assert.Equal(r, "leaf2", r.last.Configured(port).NodeName)
			} else {
				r.must(port, mad.XmitData)
			}
		})
	}
}

func TestAClearAlongWithANewLIDIsAClear(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		p := r.fabric.Port("node06:1")
		p.SetLoad(0.5)
		p.Peer().SetLoad(0.5)
		r.collect()
		time.Sleep(time.Minute)
		p.Clear(mad.SetOf(mad.RcvData))
		r.fabric.SwapLIDs(p, r.fabric.Port("node07:1"))
		time.Sleep(2 * noticed)
		received := func() uint64 {
			total, ok := valueOf(r.FetchFabric(1, snapshot.Traffic).Fabric[placeOf(p)], mad.RcvData)
			require.True(r, ok)
			return total
		}
		before := received()
		time.Sleep(time.Second)
		assert.InEpsilon(r, p.Peer().Traffic(), received()-before, 0.02)
	})
}

func TestAnIdleNodeThatRestartsAtANewLIDKeepsItsTotal(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		p := r.fabric.Port("node02:1")
		p.Transfer(8000)
		r.watch(p)
		time.Sleep(time.Second)
		p.Node.Reboot()
		p.Transfer(4000)
		r.fabric.SwapLIDs(p, r.fabric.Port("node03:1"))
		time.Sleep(noticed)
		r.fetch(snapshot.Traffic)
		assert.EqualValues(r, 12_000, r.must(p, mad.XmitData))
	})
}

func TestATotalThatIsFarAheadHasNoValueUntilItIsTrueAgain(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		one, other := r.fabric.Port("node02:1"), r.fabric.Port("node03:1")
		one.Transfer(1 << 50)
		other.Transfer(1<<50 + 8<<20)
		r.collect()
		// Each then seems to have sent what its switch counted, within the tolerance.
		r.fabric.SwapLIDs(one, other)
		one.Transfer(4 << 30)
		other.Transfer(4 << 30)
		time.Sleep(10 * time.Second)
		require.Greater(r, countersIn(r.snapshot().LastSweep(), one).Totals[mad.XmitData], truth(one, mad.XmitData))

		r.oneOff(snapshot.Traffic, one) // So small a fetch asks for the GUID.
		time.Sleep(noticed)
		assert.NotContains(r, sent(r.oneOff(snapshot.Traffic)), placeOf(one))
		one.Transfer(16 << 20)
		r.requireTruth(2 * smallLinks)
	})
}

func TestALIDThatComesBackBringsNoCountsWithIt(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		one, other := r.fabric.Port("node02:1"), r.fabric.Port("node03:1")
		one.Add(mad.SymbolErrors, 5)
		var isAway atomic.Bool
		oldLID := one.LID()
		r.sift(func(header mad.Header, packet *mad.Packet) bool {
			if header.Class == mad.ClassPMA && header.Attribute == mad.AttrPortCounters && packet.LID == oldLID && isAway.Swap(false) {
				time.AfterFunc(roundTrip*3/4, func() { r.fabric.SwapLIDs(one, other) })
			}
			return false
		})
		r.watch(one)
		time.Sleep(time.Second)
		r.machine.Unplug(true)
		time.Sleep(noticed)
		r.fetch(snapshot.Errors) // The adapter is missed, which puts every LID in doubt.
		r.fabric.SwapLIDs(one, other)
		isAway.Store(true)
		r.machine.Unplug(false)
		time.Sleep(noticed)
		r.fetch(snapshot.Errors)
		assert.EqualValues(r, 5, r.must(one, mad.SymbolErrors))
	})
}

func TestALocalPortWithANewLIDIsReadAtOnceAfterADriverReload(t *testing.T) {
	run(t, small, func(r *rig) {
		local, other := r.fabric.Origin(), r.fabric.Port("node05")
		r.watch(local)
		r.fetch(snapshot.PerfData)
		r.machine.Unplug(true)
		time.Sleep(noticed)
		r.fetch(snapshot.PerfData)
		r.fabric.SwapLIDs(local, other)
		other.Node.SetSilence(sim.Silent) // Nothing answers at the old LID.
		r.machine.Unplug(false)
		time.Sleep(2 * time.Second)
		r.fetch(snapshot.PerfData)
		assert.InDelta(r, truth(local, mad.XmitData), r.must(local, mad.XmitData), local.Traffic())
	})
}

func TestALIDThatIsAwayForOneReadingBringsNoCountsWithIt(t *testing.T) {
	for name, counts := range map[string]struct {
		counter    mad.Counter
		own, other uint64
	}{
		"fewer errors": {mad.SymbolErrors, 5, 0},
		"more errors":  {mad.SymbolErrors, 5, 9},
		"less traffic": {mad.RcvPkts, 1 << 40, 1},
		"more traffic": {mad.RcvPkts, 1, 1 << 40},
	} {
		runAs(t, name, fatTree(60), func(r *rig) {
			one, other := r.fabric.Port("node20:1"), r.fabric.Port("node40:1")
			r.fabric.SetLoad(0)
			one.Add(counts.counter, counts.own)
			other.Add(counts.counter, counts.other)
			var isAway atomic.Bool
			lid := one.LID()
			r.sift(func(header mad.Header, packet *mad.Packet) bool {
				if header.Attribute == mad.AttrNodeInfo && packet.LID == lid && isAway.Swap(false) {
					r.fabric.SwapLIDs(one, other)
				}
				return false
			})
			r.watch(r.hosts(15, 30)...)
			time.Sleep(time.Second)
			r.fabric.SwapLIDs(one, other)
			isAway.Store(true)
			for range 2 {
				r.fetch(snapshot.PerfData)
				require.False(r, isAway.Load())
				assert.Equal(r, truth(one, counts.counter), r.must(one, counts.counter))
			}
		})
	}
}

func TestAnSMPDoesNotVouchForAQueryThatIsAnsweredAfterIt(t *testing.T) {
	for _, name := range []string{"node01:1", "node02:1"} { // The first is the local port.
		runAs(t, name, sim.Small, func(r *rig) {
			one, other := r.fabric.Port(name), r.fabric.Port("node03:1")
			r.fabric.SetModel(sim.ModelNew)
			r.fabric.SetLoad(0)
			r.watch(one)
			r.fetch(snapshot.Traffic)
			time.Sleep(time.Second)
			other.Add(mad.XmitData, 1<<24)
			for _, counter := range []mad.Counter{mad.RcvData, mad.XmitPkts, mad.RcvPkts} {
				other.Add(counter, 1<<16)
			}
			one.Node.SetBusy(1) // The query is sent again, and by then the LID is the other's.
			time.AfterFunc(roundTrip*3/4, func() { r.fabric.SwapLIDs(one, other) })
			r.fetch(snapshot.Traffic)
			time.Sleep(time.Second)
			r.fetch(snapshot.Traffic)
			assert.Equal(r, truth(one, mad.XmitData), r.must(one, mad.XmitData))
		})
	}
}

func TestAnSMPDoesNotVouchForAnIdleReadingThatIsAnsweredAfterIt(t *testing.T) {
	for _, name := range []string{"node01:1", "node02:1"} {
		runAs(t, name, sim.Small, func(r *rig) {
			one, twin := r.fabric.Port(name), r.fabric.Port("node03:1")
			r.fabric.SetModel(sim.ModelNew)
			r.fabric.SetLoad(0)
			for _, p := range []*sim.Port{one, twin} {
				p.Add(mad.XmitData, 1<<32)
				p.Add(mad.RcvData, 1<<32)
			}
			r.watch(one)
			r.fetch(snapshot.Traffic)
			time.Sleep(time.Second)
			for _, counter := range []mad.Counter{mad.XmitData, mad.RcvData, mad.XmitPkts, mad.RcvPkts} {
				twin.Add(counter, 1<<14)
			}
			one.Node.SetBusy(1)
			time.AfterFunc(roundTrip*3/4, func() { r.fabric.SwapLIDs(one, twin) })
			r.fetch(snapshot.Traffic)
			twin.Add(mad.XmitData, 1<<24)
			for range 2 { // Had the twin's count been taken as confirmed, the port's own would now pass for a clear.
				time.Sleep(time.Second)
				r.fetch(snapshot.Traffic)
			}
			assert.Equal(r, truth(one, mad.XmitData), r.must(one, mad.XmitData))
		})
	}
}

func TestAnSMPDoesNotVouchForANameThatIsAnsweredAfterIt(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		one, other := r.fabric.Port("node02:1"), r.fabric.Port("node03:1")
		r.fabric.SetLoad(0)
		var losesNext atomic.Bool
		r.sift(func(h mad.Header, _ *mad.Packet) bool {
			loses := h.Attribute == mad.AttrNodeDescription && h.Class.IsSMP() && losesNext.Swap(false)
			if loses {
				time.AfterFunc(time.Millisecond, func() { r.fabric.SwapLIDs(one, other) })
			}
			return loses
		})
		r.watch(one)
		r.fetch(snapshot.Name)
		time.Sleep(time.Second)
		losesNext.Store(true)
		r.fetch(snapshot.Name)
		require.False(r, losesNext.Load())
		assert.Contains(r, r.last.Configured(one).NodeName, "node02")
	})
}
