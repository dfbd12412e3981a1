package read_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"pmdaib/internal/sim"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

func TestEachNodeIsAskedForItsTickOnce(t *testing.T) {
	run(t, small, func(r *rig) {
		r.fabric.Node("node02").SetModel(sim.ModelMLX5Driver)
		r.start(r.machine.FabricLine(0))
		time.Sleep(time.Minute)
		got := r.FetchFabric(1, snapshot.PerfData).Fabric
		for name, want := range map[string]mad.Tick{
			"leaf1:1": {Code: 7}, "node03": {Code: 7}, "leaf2:1": {Code: 31, PerLane: true}, "node05": {Code: 31, PerLane: true},
			"node02": {}, "node09": {PerLane: true},
		} {
			assert.Equal(r, want, got[placeOf(r.fabric.Port(name))].Tick, name)
		}
		stats := r.fabric.Stats()
		const withXmitWait = 4 + 8 // switches, and ports of adapters
		assert.Equal(r, withXmitWait, stats.Count(mad.ClassPMA, mad.AttrPortSamplesControl))
		assert.Zero(r, stats.Sets)
	})
}

func TestAWatchedPortKnowsForHowLongItsXmitWaitSaysTooLittle(t *testing.T) {
	run(t, small, func(r *rig) {
		r.fabric.Node("leaf1").SetModel(sim.ModelWideTraffic)
		bursty, steady := r.fabric.Port("leaf1:2"), r.fabric.Port("leaf1:3")
		steady.SetStall(0.05)
		r.start(r.machine.PortLines(bursty, steady)...)
		time.Sleep(time.Minute)
		before := r.FetchHost(snapshot.NeedsFor(mad.SetOf(mad.XmitWait)).Update)
		bursty.SetStall(1)
		time.Sleep(3 * time.Second)
		bursty.SetStall(0)
		after := r.FetchHost(snapshot.NeedsFor(mad.SetOf(mad.XmitWait)).Update)
		assert.InDelta(r, 3, (after.Configured(bursty).Overrun - before.Configured(bursty).Overrun).Seconds(), 0.1)
		assert.Zero(r, after.Configured(steady).Overrun)
	})
}

func TestAVisitEndsWithItsAdapter(t *testing.T) {
	run(t, small, func(r *rig) {
		p := r.fabric.Port("leaf2:2")
		p.Node.SetDelay(200 * time.Millisecond)
		p.Add(mad.SymbolErrors, 65_000) // Its clear comes between the first reading and the query for the tick.
		r.watch(p)
		for start := time.Now(); r.fabric.Stats().Sets == 0 && time.Since(start) < noticed; {
			time.Sleep(10 * time.Millisecond)
		}
		assert.Equal(r, 1, r.fabric.Stats().Sets)
		r.machine.Unplug(true)
		r.fetch(snapshot.PerfData)
		time.Sleep(noticed)
		r.machine.Unplug(false)
		time.Sleep(noticed)
		r.fetch(snapshot.PerfData)
		time.Sleep(noticed)
		r.fetch(snapshot.PerfData)
		assert.EqualValues(r, 65_000, r.must(p, mad.SymbolErrors))
		assert.Equal(r, 1, r.fabric.Stats().Count(mad.ClassPMA, mad.AttrPortSamplesControl))
	})
}

func TestTicksWaitForTheFirstSweepAndHaveNoValueUntilThen(t *testing.T) {
	run(t, fatTree(300), func(r *rig) {
		ticks := func() (known int) {
			sweep := r.snapshot().LastSweep()
			for _, slot := range sweep.Ports.Listed {
				if sweep.Status(slot).Tick.Known() {
					known++
				}
			}
			return known
		}
		r.restartAfter(r.stallDiscovery)
		assert.LessOrEqual(r, ticks(), 1, "the local port is watched")
		time.Sleep(500 * time.Millisecond)
		assert.Equal(r, 300, r.fabric.Stats().Count(mad.ClassPMA, mad.AttrPortSamplesControl), "they are ready for the second sweep")
		time.Sleep(time.Second)
		assert.Equal(r, len(r.ports()), ticks())
	})
}
