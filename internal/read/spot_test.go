package read_test

import (
	"math"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/sim"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

func TestSilentSwitchCostsOneFetchAndComesBack(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		r.fabric.SetLoad(0.5)
		quiet, healthy := r.fabric.Port("spine1:1"), r.fabric.Port("node02")
		r.watch(quiet, healthy)
		r.fetch(snapshot.PerfData)
		quiet.Node.SetSilence(sim.Silent)
		for i := range 30 {
			time.Sleep(time.Second)
			took := r.fetch(snapshot.PerfData)
			assert.Less(r, took, time.Second/2)
			if i > 0 {
				assert.Less(r, took, 5*roundTrip)
			}
			age := float64(truth(healthy, mad.XmitData)-r.must(healthy, mad.XmitData)) / healthy.Traffic()
			assert.Less(r, age, 0.015, "seconds")
			_, ok := r.value(quiet, mad.XmitData)
			require.False(r, ok)
		}
		quiet.Node.SetSilence(sim.Answers)
		time.Sleep(35 * time.Second)
		r.fetch(snapshot.PerfData)
		assert.InEpsilon(r, truth(quiet, mad.XmitData), r.must(quiet, mad.XmitData), 0.001)
	})
}

func TestSlowNodeIsServedWithoutAgingTheOthers(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		r.fabric.SetLoad(0.5)
		slow, healthy := r.fabric.Port("spine1:1"), r.fabric.Port("node02")
		slow.Node.SetDelay(80 * time.Millisecond)
		r.watch(slow, healthy)
		for range 5 {
			time.Sleep(time.Second)
			r.fetch(snapshot.Traffic)
			r.must(slow, mad.XmitData)
			age := float64(truth(healthy, mad.XmitData)-r.must(healthy, mad.XmitData)) / healthy.Traffic()
			assert.Less(r, age, 0.015, "seconds")
		}
	})
}

func TestNearlyEveryPortHasAValueUnderLoss(t *testing.T) {
	run(t, fatTree(300), func(r *rig) {
		r.fabric.SetLoad(0.5)
		ports := r.fabric.LinkedPorts()
		r.watch(ports...)
		time.Sleep(time.Second)
		r.fabric.SetFaults(sim.Faults{Loss: 0.05, Seed: 1})
		const fetches = 20
		answered := 0
		for range fetches {
			time.Sleep(time.Second)
			assert.Less(r, r.fetch(snapshot.PerfData), time.Second/2)
			for _, p := range ports {
				if _, ok := r.value(p, mad.XmitData); ok {
					answered++
				}
			}
		}
		assert.GreaterOrEqual(r, answered*100, fetches*len(ports)*99)
		stats := r.fabric.Stats()
		assert.LessOrEqual(r, stats.MostSMPs, mad.DefaultSMPsInFlight)
		assert.LessOrEqual(r, stats.MostCounterQueries, mad.QueriesInFlight)
		assert.LessOrEqual(r, stats.MostToOneNode, mad.QueriesPerNode)
	})
}

// busyHosts watches the hosts of a fabric, and has each of them read once.
func (r *rig) busyHosts() []*sim.Port {
	r.fabric.SetLoad(0.5)
	hosts := slices.DeleteFunc(r.fabric.LinkedPorts(), func(p *sim.Port) bool { return p.Node.IsSwitch() || p == r.fabric.Origin() })
	r.watch(hosts...)
	time.Sleep(time.Second)
	r.fetch(snapshot.PerfData)
	time.Sleep(time.Second)
	return hosts
}

func TestUnansweredSMPsCostNoValuesOfNodesThatHaveGivenTheirGUIDs(t *testing.T) {
	run(t, fatTree(60), func(r *rig) {
		var smpsLeft atomic.Int64
		smpsLeft.Store(math.MaxInt64)
		r.sift(func(header mad.Header, _ *mad.Packet) bool {
			return header.Class == mad.ClassSMP && smpsLeft.Add(-1) < 0
		})
		hosts := r.busyHosts()
		confirmed := len(hosts) - mad.DefaultSMPsInFlight
		smpsLeft.Store(int64(confirmed))
		r.fetch(snapshot.PerfData)
		answered := 0
		for _, p := range hosts {
			if total, ok := r.value(p, mad.XmitData); ok {
				answered++
				assert.Less(r, float64(truth(p, mad.XmitData)-total)/p.Traffic(), 0.015, "age in seconds")
			}
		}
		assert.Equal(r, confirmed, answered)
	})
}

func TestLIDsSwappedDuringTheWaitForAStragglerMixNoCounters(t *testing.T) {
	run(t, fatTree(60), func(r *rig) {
		one, other := r.fabric.Port("node20:1"), r.fabric.Port("node40:1")
		other.Add(mad.XmitData, 1<<40)
		r.busyHosts()
		r.fabric.Node("node30").SetSilence(sim.Silent)
		time.AfterFunc(100*time.Millisecond, func() { r.fabric.SwapLIDs(one, other) })
		require.Greater(r, r.fetch(snapshot.PerfData), 100*time.Millisecond)
		for _, p := range []*sim.Port{one, other} {
			if total, ok := r.value(p, mad.XmitData); ok {
				assert.InDelta(r, truth(p, mad.XmitData), total, p.Traffic()/10)
			}
		}
	})
}

func TestFetchSendsOnlyWhatIsAskedFor(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		r.watch(r.fabric.Origin())
		time.Sleep(time.Second)
		r.fabric.ResetStats()
		assert.Equal(r, roundTrip, r.fetch(snapshot.Traffic))
		assert.Equal(r, map[sim.Kind]int{
			{Class: mad.ClassPMA, Attribute: mad.AttrPortCountersExtended}: 1,
			{Class: mad.ClassDirectedSMP, Attribute: mad.AttrPortInfo}:     1, // which vouches for the LID
		}, r.fabric.Stats().MADs)
	})
}

func TestAFewBusyNodesAreReadAndConfirmedInOneRoundTrip(t *testing.T) {
	run(t, loaded(sim.Small), func(r *rig) {
		r.watch(r.fabric.Port("node02"))
		r.fetch(snapshot.Traffic)
		time.Sleep(time.Second)
		assert.Equal(r, roundTrip, r.fetch(snapshot.Traffic))
	})
}

func TestOneUnansweredQueryDoesNotSilenceASwitch(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		r.sift(func(header mad.Header, packet *mad.Packet) bool {
			return header.Attribute == mad.AttrPortCountersExtended && header.Class == mad.ClassPMA && mad.PortSelect.Get(packet.Data[mad.DataOffset:]) == 7
		})
		r.collect()
		time.Sleep(time.Minute)
		assert.Zero(r, r.census().SilentNodes)
	})
}

func TestOneLateVisitMakesNoNodeSlow(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		r.watch(r.fabric.Port("node02"), r.fabric.Port("node03"), r.fabric.Port("node04"))
		for _, delay := range []time.Duration{0, 0, 50 * time.Millisecond, 0, 0} {
			r.fabric.Node("node02").SetDelay(delay)
			r.fetch(snapshot.PortInfo)
			r.fabric.Node("node02").SetDelay(0)
		}
		assert.Zero(r, r.Logs.Len())
	})
}

func TestANodeThatFallsSilentDuringAFetchGivesNoAgedValue(t *testing.T) {
	run(t, loaded(sim.Small), func(r *rig) {
		first, second := r.fabric.Port("node02"), r.fabric.Port("node03")
		r.watch(first, second)
		time.Sleep(time.Second)
		first.Node.SetSilence(sim.Silent)
		time.AfterFunc(100*time.Millisecond, func() { second.Node.SetSilence(sim.Silent) })
		r.fetch(snapshot.PerfData)
		assert.Equal(r, mad.SetOf(mad.SymbolErrors), r.last.Configured(second).Valid()&mad.SetOf(mad.XmitData, mad.SymbolErrors))
	})
}

// slowCounters delays each counter query to one LID, and no other MAD.
type slowCounters struct {
	mad.Transport
	lid   mad.LID
	delay time.Duration
}

func (s slowCounters) Send(packets []mad.Packet) (int, error) {
	for i, packet := range packets {
		if header, _ := mad.ParseHeader(packet.Data); header.Class == mad.ClassPMA && packet.LID == s.lid {
			packet.Data = slices.Clone(packet.Data)
			time.AfterFunc(s.delay, func() { _, _ = s.Transport.Send([]mad.Packet{packet}) }) // It may be closed by then.
		} else if _, err := s.Transport.Send(packets[i : i+1]); err != nil {
			return i, err
		}
	}
	return len(packets), nil
}

func TestANodeWithQuickSMPsAndSlowCountersIsStillCounted(t *testing.T) {
	run(t, small, func(r *rig) {
		slow := r.fabric.Port("node02")
		slow.Add(mad.SymbolErrors, 4)
		r.machine.Transport = func(local *sim.Port) mad.Transport {
			return slowCounters{local.Attach(), slow.LID(), 300 * time.Millisecond}
		}
		r.settings = r.machine.PortLines(slow)
		r.collect()
		for range 10 {
			time.Sleep(3 * time.Second)
			r.fetch(snapshot.PerfData)
		}
		assert.EqualValues(r, 4, r.must(slow, mad.SymbolErrors))
		assert.Zero(r, r.census().SilentNodes)
	})
}
