package read_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/read"
	"pmdaib/internal/sim"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// collectTwice has a second fabric line stand by on another port of the same fabric.
func (r *rig) collectTwice(second string, settings ...string) {
	r.fabric.StartSM(r.fabric.Port("node03:1"))
	r.machine.Adapters = append(r.machine.Adapters, r.fabric.Port(second))
	r.collect(settings...)
	r.Apply(r.machine.Config(append(settings, r.machine.FabricLine(0), r.machine.FabricLine(1))...))
	time.Sleep(5 * time.Second)
}

func TestCollectorYieldsWhileItProbesSilentCables(t *testing.T) {
	run(t, small, func(r *rig) {
		f := r.fabric
		for i := 4; i <= 12; i++ {
			f.Node(fmt.Sprintf("node%02d", i)).SetSilence(sim.Silent)
		}
		// With so short an interval the prober hardly rests, and so is waiting for a reply when the collector yields.
		r.collectTwice("node01:2", "rediscover = 10s")
		for range 4 {
			for _, local := range r.machine.Adapters {
				local.Pull()
				time.Sleep(time.Minute)
				local.Restore()
				time.Sleep(time.Minute)
				require.NotEqual(r, r.through(0).Reachable, r.through(1).Reachable, "one of them sweeps")
			}
		}
	})
}

// through returns the snapshot of the collector on an adapter.
func (r *rig) through(adapter int) *snapshot.Fabric {
	return r.Collectors()[adapter].Snapshot()
}

func TestTotalsAndFailedLinksOutlastAFailover(t *testing.T) {
	const first, second = "node01:1", "node06:1"
	// Each step lists the cables that are out.
	for name, steps := range map[string][][]string{
		"there and back":         {{first}, {}, {second}, {}, {first}},
		"back by way of no port": {{first}, {first, second}, {second}},
		"a split that heals":     {{"leaf1:7", "leaf1:8"}, {}, {second}},
	} {
		runAs(t, name, small, func(r *rig) {
			f := r.fabric
			r.collectTwice(second, append(r.machine.PortLines(f.Port("node11")), "rediscover = 30s")...)
			f.StartSM(f.Port("node07:1"))
			dead := []*sim.Port{f.Port("node10:1"), f.Port("node10:1").Peer()}
			dead[0].Pull()
			time.Sleep(noticed)

			// The hardware loses each count to another tool's clear, so only the agent has the total.
			busy := []*sim.Port{f.Port("node09"), f.Port("node11"), f.Port("leaf3:1")}
			check := func(out []string) {
				from := slices.IndexFunc(r.Collectors(), func(c *read.Collector) bool {
					return c.Snapshot().Reachable && portsOf(c.Snapshot())[placeOf(busy[0])].Present
				})
				if slices.Equal(out, []string{first, second}) {
					return
				}
				require.GreaterOrEqual(r, from, 0, "without %v", out)
				for _, p := range busy {
					p.Add(mad.SymbolErrors, 100)
					time.Sleep(noticed)
					p.Clear(mad.SetOf(mad.SymbolErrors))
				}
				time.Sleep(noticed)
				seen := r.through(from)
				for _, slot := range seen.Ports.Listed {
					port, counters := seen.Ports.At(slot), snapshot.Counters{}
					seen.LastSweep().Counters(slot, &counters)
					if p := r.simulated(port.Place()); slices.Contains(busy, p) {
						require.Equal(r, truth(p, mad.SymbolErrors), counters.Totals[mad.SymbolErrors], "%v without %v", p, out)
					}
				}
				for _, end := range dead {
					port := portsOf(seen)[placeOf(end)]
					require.True(r, port != nil && port.Failed() && port.Flaps == 1, "%v without %v: %+v", end, out, port)
				}
			}
			check(nil)
			var before []string
			for _, out := range steps {
				for _, name := range out {
					f.Port(name).Pull()
				}
				for _, name := range before {
					if !slices.Contains(out, name) {
						f.Port(name).Restore()
					}
				}
				before = out
				time.Sleep(2 * time.Minute)
				check(out)
			}
		})
	}
}

func TestTwoLinesToOneFabricShareItsBaseline(t *testing.T) {
	run(t, small, func(r *rig) {
		f := r.fabric
		r.collectTwice("node06:1", "rediscover = 30s")
		f.AddNode(sim.NodeSpec{Name: "newcomer"}).Port(1).Connect(f.Port("leaf3:6"))
		first, second := r.machine.Adapters[0], r.machine.Adapters[1]
		first.Pull()
		time.Sleep(time.Minute)
		require.Contains(r, differencesOf(r.through(1)), "node_added", "the line that takes over compares with the same baseline")
		require.NoError(r, r.Collectors()[1].AcceptBaseline(r.Context()))

		second.Pull()
		first.Restore()
		time.Sleep(time.Minute)
		require.True(r, r.through(0).Reachable)
		newcomer := f.Node("newcomer").GUID
		require.NotNil(r, r.through(0).Baseline.Node(newcomer), "what one has accepted holds for the other")
	})
}

func TestTotalsOutlastARestartWhicheverLineSweeps(t *testing.T) {
	run(t, small, func(r *rig) {
		r.collectTwice("node06:1", "rediscover = 10s")
		r.fabric.StartSM(r.fabric.Port("node07:1"))
		p, first, second := r.fabric.Port("node09"), r.machine.Adapters[0], r.machine.Adapters[1]
		for i, whileStopped := range []func(){
			first.Pull,
			func() {},
			func() { first.Restore() },
			second.Pull,
		} {
			p.Add(mad.SymbolErrors, 100)
			time.Sleep(noticed)
			p.Clear(mad.SetOf(mad.SymbolErrors))
			time.Sleep(noticed)
			r.Stop()
			saved, _ := filepath.Glob(filepath.Join(r.machine.Dir, "infiniband.topology.*"))
			require.Len(r, saved, 1, "or else the lines would race to claim the fabric")
			whileStopped()
			r.start("rediscover = 10s", r.machine.FabricLine(0), r.machine.FabricLine(1))
			time.Sleep(2 * noticed)
			var totals []uint64
			for _, c := range r.Collectors() {
				if f := c.Snapshot(); f.Reachable {
					slot := slices.IndexFunc(f.Ports.Listed, func(slot int32) bool { return f.Ports.At(slot).Place() == placeOf(p) })
					var counters snapshot.Counters
					f.LastSweep().Counters(f.Ports.Listed[slot], &counters)
					totals = append(totals, counters.Totals[mad.SymbolErrors])
				}
			}
			require.Equal(r, []uint64{truth(p, mad.SymbolErrors)}, totals, "after restart %d", i+1)
		}
	})
}

func TestAnotherIdleNodesCountsLeaveATotalAfterAFailover(t *testing.T) {
	for name, found := range map[string]bool{"found before": true, "found by the failover": false} {
		runAs(t, name, sim.Small, func(r *rig) {
			p, other := r.fabric.Port("node02"), r.fabric.Port("node04")
			other.Node.SetModel(p.Node.Model())
			p.Transfer(5e9)
			other.Transfer(5e9)
			r.collectTwice("node06:1")
			require.True(r, r.fabric.SwapLIDs(p, other))
			other.Transfer(400_000)
			time.Sleep(noticed)
			require.EqualValues(r, 5e9+400_000, r.sweptTotal(p, mad.XmitData))
			if found {
				r.oneOff(snapshot.Name, p)
				time.Sleep(noticed)
			}
			r.fabric.Origin().Pull()
			swept := func() snapshot.Counters {
				time.Sleep(time.Minute)
				return countersIn(r.through(1).LastSweep(), p)
			}
			require.Equal(r, mad.SetOf(mad.RcvData), swept().Read&mad.DataCounters, "what it has sent is known to be too high")
			p.Transfer(8 << 20)
			counters := swept()
			require.True(r, counters.Read.Has(mad.XmitData))
			require.Equal(r, truth(p, mad.XmitData), counters.Totals[mad.XmitData])
		})
	}
}

func TestAnExcludedPortsRecordOutlastsAFailover(t *testing.T) {
	run(t, small, func(r *rig) {
		p := r.fabric.Port("node09")
		apply := func(lines ...string) {
			r.Apply(r.machine.Config(append(lines, r.machine.FabricLine(0), r.machine.FabricLine(1))...))
			time.Sleep(noticed)
		}
		r.collectTwice("node06:1")
		p.Add(mad.SymbolErrors, 500)
		time.Sleep(noticed)
		apply("exclude_nodes = name:node09")
		p.Clear(mad.AllCounters)
		r.machine.Adapters[0].Pull()
		time.Sleep(2 * time.Minute)
		apply()
		assert.EqualValues(r, 500, countersIn(r.through(1).LastSweep(), p).Totals[mad.SymbolErrors])
	})
}
