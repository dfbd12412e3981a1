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

func TestASteadyFabricGetsFewSMPsAndNoSets(t *testing.T) {
	for name, traffic := range map[string]float64{"busy": 1e5, "idle": 0} {
		runAs(t, name, small, func(r *rig) {
			f := r.fabric
			f.SetModel(sim.ModelWideTraffic) // A node with 32-bit traffic counters is confirmed at each reading.
			for _, p := range f.LinkedPorts() {
				p.SetTraffic(traffic)
			}
			r.collect()
			r.requireWhole()
			f.ResetStats()
			time.Sleep(4 * time.Minute)
			perSweep := 7 // the local port, and the GUID of each switch
			if traffic == 0 {
				perSweep = 2 + 3*8 // the local port, and a look at eight quiet links
			}
			assert.LessOrEqual(r, f.Stats().SMPs, 24*perSweep)
			assert.Zero(r, f.Stats().Sets)
			assert.Equal(r, 24*2, f.Stats().SAQueries, "whether the subnet manager is there, and which others are")
			assert.Equal(r, 1, r.discoveries())
			time.Sleep(time.Minute)
			assert.Equal(r, 2, r.discoveries())
			assert.Empty(r, r.Logs.All())
		})
	}
}

func TestASilentSwitch(t *testing.T) {
	for _, name := range []string{"spine2", "leaf3"} {
		runAs(t, name, small, func(r *rig) {
			f := r.fabric
			r.collect()
			instances := r.instances()
			f.Node(name).SetSilence(sim.Silent)
			for _, wait := range []time.Duration{noticed, 20 * time.Minute} {
				time.Sleep(wait)
				own := 0
				for place, p := range r.ports() {
					if place.Node == f.Node(name).GUID {
						own++
					}
					assert.Equal(r, place.Node == f.Node(name).GUID, p.Silent, "%v", r.simulated(place))
					assert.NotEqual(r, mad.StateDown, p.State, "%v", r.simulated(place))
				}
				r.requireTruth(2*smallLinks - own)
				assert.EqualValues(r, 1, r.census().SilentNodes)
				assert.Zero(r, r.census().LinksDown)
				assert.Subset(r, []string{"unreachable"}, r.differences())
			}
			f.Node(name).SetSilence(sim.Answers)
			time.Sleep(time.Minute)
			r.requireWhole()
			assert.Equal(r, instances, r.instances())
		})
	}
}

func TestANewSMWithNewLIDs(t *testing.T) {
	run(t, small, func(r *rig) {
		f := r.fabric
		f.SetVariedLoad(1e-5, 1)
		r.collect()
		instances := r.instances()
		assert.Equal(r, "node01", r.snapshot().Manager.Name)
		f.NewSM(f.Port("node05:1"))
		r.requireTruth(2 * smallLinks)
		time.Sleep(noticed)
		sm := f.Port("node05:1")
		assert.Equal(r, snapshot.Manager{LID: sm.LID(), Known: true, GUID: sm.GUID, Name: "node05", Changes: 1}, r.snapshot().Manager)
		assert.Equal(r, f.Port("node12:1").LID(), r.port("node12:1").LID)
		assert.Equal(r, instances, r.instances())
		r.requireWhole()
	})
}

func TestNoSMAtTheStart(t *testing.T) {
	run(t, small, func(r *rig) {
		f := r.fabric
		f.Unconfigure()
		r.collect()
		time.Sleep(20 * time.Minute)
		assert.Len(r, r.ports(), 2*smallLinks)
		assert.Equal(r, mad.StateInit, r.port("leaf1:7").State)
		assert.Empty(r, sent(r.oneOff(snapshot.PerfData)))
		assert.Nil(r, r.differences(), "no baseline yet")
		assert.Less(r, r.discoveries(), 20)
		assert.Less(r, r.Logs.Len(), 3)

		f.StartSM(f.Port("node03:1"))
		time.Sleep(noticed)
		r.requireWhole()
		assert.Equal(r, []string{}, r.differences())
	})
}

// slowDiscovery returns early in a second full discovery that takes about 10 s, and has read leaf1 and its hosts.
func (r *rig) slowDiscovery() {
	r.collect("sweep = 1s", "rediscover = 1m")
	r.fabric.Node("leaf9").SetDelay(900 * time.Millisecond)
	time.Sleep(56 * time.Second)
	require.Equal(r, 1, r.discoveries())
}

func TestADiscoveryDoesNotUndoNewsThatCameWhileItRan(t *testing.T) {
	runAs(t, "of a link", loaded(fatTree(200)), func(r *rig) {
		r.slowDiscovery()
		r.fabric.Port("leaf1:5").Pull()
		time.Sleep(2 * time.Second)
		for r.discoveries() < 3 {
			require.True(r, r.port("leaf1:5").Down())
			time.Sleep(100 * time.Millisecond)
		}
	})
	runAs(t, "of a link that is back", loaded(fatTree(200)), func(r *rig) {
		r.collect("sweep = 1s", "rediscover = 1m")
		host := r.fabric.Port("node4:1")
		host.Pull()
		r.fabric.Node("leaf9").SetDelay(900 * time.Millisecond)
		time.Sleep(56 * time.Second)
		before := r.discoveries()
		host.Restore()
		time.Sleep(2 * time.Second)
		require.Equal(r, before, r.discoveries())
		for r.discoveries() < before+2 {
			seen := r.port("node4:1")
			require.False(r, seen.StateKnown && seen.Down())
			time.Sleep(100 * time.Millisecond)
		}
		assert.Equal(r, mad.StateActive, r.port("node4:1").State)
	})
	runAs(t, "of a LID", loaded(fatTree(200)), func(r *rig) {
		r.slowDiscovery()
		hosts := r.hosts(4, 5)
		r.fabric.SwapLIDs(hosts[0], hosts[1])
		r.within(time.Minute, "the discovery", func() bool { return r.discoveries() == 2 })
		assert.Equal(r, hosts[0].LID(), r.port("node4:1").LID)
	})
}

func TestDiscoveriesFillAtMostAQuarterOfTheTime(t *testing.T) {
	run(t, fatTree(200), func(r *rig) {
		r.fabric.SetRoundTrip(20 * time.Millisecond)
		r.collect()
		time.Sleep(time.Minute)
		took, before := r.snapshot().Discovery.Duration, r.discoveries()
		for n := range 60 {
			r.fabric.StartSM(r.hosts(2, 3)[n%2])
			time.Sleep(2 * time.Second)
		}
		assert.InDelta(r, 2*time.Minute/4/took, r.discoveries()-before, 2)
	})
}

func TestARediscoveryThatWaitedForSlowNodesDoesNotPutOffTheNextForLong(t *testing.T) {
	run(t, loaded(fatTree(400)), func(r *rig) {
		r.collect()
		var hosts []*sim.Port
		for leaf := 2; leaf <= 12; leaf++ {
			hosts = append(hosts, r.fabric.Port(fmt.Sprintf("leaf%d:1", leaf)).Peer())
		}
		for _, host := range hosts {
			host.Peer().Node.SetDelay(900 * time.Millisecond)
			host.Pull()
		}
		r.within(3*time.Minute, "a slow rediscovery", func() bool { return r.snapshot().Discovery.Duration > 30*time.Second })
		for _, host := range hosts {
			host.Restore()
			host.Peer().Node.SetDelay(0)
		}
		time.Sleep(time.Minute + noticed)
		for _, host := range hosts {
			assert.True(r, r.ports()[placeOf(host)].Cabled, "%v", host)
		}
	})
}

func TestHostsThatWereHungFromTheStartHoldUpOnlyTheFirstDiscovery(t *testing.T) {
	run(t, fatTree(200), func(r *rig) {
		for _, p := range r.hosts(2, 40) {
			p.Node.SetSilence(sim.Silent)
		}
		r.collect("rediscover = 1m")
		time.Sleep(3 * time.Minute)
		assert.EqualValues(r, 39, r.census().SilentNodes)
		assert.Less(r, r.snapshot().Discovery.Duration, time.Second)
	})
}

func TestAHostThatAnswersOnlySMPsStaysInTheTopology(t *testing.T) {
	run(t, small, func(r *rig) {
		var deaf atomic.Bool
		lid := r.fabric.Port("node06").LID()
		r.sift(func(header mad.Header, packet *mad.Packet) bool {
			return deaf.Load() && header.Class == mad.ClassPMA && packet.LID == lid
		})
		r.collect("rediscover = 1m")
		deaf.Store(true)
		time.Sleep(30 * time.Second)
		for range 300 {
			time.Sleep(time.Second)
			require.True(r, r.port("node06:1").Present && r.port("node06:1").Silent)
		}
	})
}
