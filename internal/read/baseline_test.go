package read_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/read"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/readtest"
	"pmdaib/mad"
)

func TestTheFirstDiscoveryIsTheBaselineUntilAnotherIsAccepted(t *testing.T) {
	run(t, small, func(r *rig) {
		f := r.fabric
		r.collect()
		f.Port("leaf3:7").Pull()
		r.collect()
		assert.Equal(r, []string{"cable_removed"}, r.differences())
		assert.EqualValues(r, 1, r.census().LinksDown)

		f.Node("spine2").SetSilence(sim.Silent)
		time.Sleep(noticed)
		require.ErrorIs(r, r.collector().AcceptBaseline(r.Context()), read.ErrIncomplete)
		f.Node("spine2").SetSilence(sim.Answers)
		time.Sleep(time.Minute)
		require.NoError(r, r.collector().AcceptBaseline(r.Context()))
		for range 2 {
			assert.Equal(r, []string{}, r.differences())
			assert.Zero(r, r.census().LinksDown)
			assert.Equal(r, mad.StateDown, r.port("leaf3:7").State)
			r.collect()
		}
	})
}

func TestADamagedStoredBaselineIsNotReplacedUnasked(t *testing.T) {
	run(t, small, func(r *rig) {
		r.collect()
		r.Stop()
		stored, err := filepath.Glob(filepath.Join(r.machine.Dir, "*baseline*"))
		require.NoError(r, err)
		require.Len(r, stored, 1)
		require.NoError(r, os.Truncate(stored[0], 500))

		r.collect()
		time.Sleep(time.Hour)
		assert.Nil(r, r.differences())
		assert.Equal(r, 1, r.Logs.FilterMessage("baseline not used").Len())
		assert.Equal(r, 1, r.Work().ConfigProblems)
		require.NoError(r, r.collector().AcceptBaseline(r.Context()))
		assert.Equal(r, []string{}, r.differences())
		assert.Zero(r, r.Work().ConfigProblems)
	})
}

func TestAcceptingAtOnceTakesTheNewCabling(t *testing.T) {
	for name, recable := range map[string]func(*sim.Fabric){
		"a moved cable":           func(f *sim.Fabric) { f.Port("leaf3:6").Connect(f.Port("node09:1")) },
		"a cable in a spare port": func(f *sim.Fabric) { f.AddNode(sim.NodeSpec{Name: "newcomer"}).Port(1).Connect(f.Port("leaf3:6")) },
		"a pulled cable":          func(f *sim.Fabric) { f.Port("leaf3:7").Pull() },
	} {
		t.Run(name, func(t *testing.T) {
			run(t, small, func(r *rig) {
				r.collect()
				recable(r.fabric)
				require.NoError(r, r.collector().AcceptBaseline(r.Context()))
				time.Sleep(10 * time.Minute)
				assert.Equal(r, []string{}, r.differences())
				assert.Zero(r, r.census().LinksDown)
			})
		})
	}
}

func TestAnAcceptanceOutlastsItsRequest(t *testing.T) {
	run(t, small, func(r *rig) {
		r.collect()
		r.fabric.SetRoundTrip(5 * time.Millisecond)
		r.fabric.Port("leaf3:7").Pull()
		ctx, cancel := context.WithTimeout(r.Context(), time.Millisecond)
		defer cancel()
		require.NoError(r, r.collector().AcceptBaseline(ctx))
		assert.Zero(r, r.Logs.FilterMessage("the present state is the new baseline").Len(), "the request does not wait for a long discovery")
		time.Sleep(time.Minute)
		assert.Equal(r, []string{}, r.differences())
	})
}

func TestASilenceThatNoSweepHasMetIsNotAccepted(t *testing.T) {
	run(t, small, func(r *rig) {
		r.collect()
		r.fabric.Node("spine2").SetSilence(sim.Silent)
		require.ErrorIs(r, r.collector().AcceptBaseline(r.Context()), read.ErrIncomplete)
	})
}

func TestASilentPartJoinsTheBaselineWhenItIsFirstSeen(t *testing.T) {
	for _, name := range []string{"node07", "leaf3", "spine2"} {
		runAs(t, name, small, func(r *rig) {
			f := r.fabric
			f.Node(name).SetSilence(sim.Silent)
			r.collect()
			require.Equal(r, []string{}, r.differences())
			stored := filepath.Join(r.machine.Dir, "infiniband.baseline.sim0.1.first")
			made := time.Now().Add(-time.Hour)
			require.NoError(r, os.Chtimes(stored, made, made))

			r.Stop()
			f.Port("leaf1:6").Connect(f.Port("node02:1"))
			r.collect()
			assert.Equal(r, []string{"cable_moved"}, r.differences())
			f.Node(name).SetSilence(sim.Answers)
			time.Sleep(time.Minute)
			assert.Equal(r, []string{"cable_moved"}, r.differences())
			assert.True(r, r.snapshot().Baseline.Complete())
			info, err := os.Stat(stored)
			require.NoError(r, err)
			assert.WithinDuration(r, made, info.ModTime(), time.Second, "its age ranks it among other baselines")

			r.Stop()
			f.Node(name).PowerOff()
			r.collect()
			assert.Contains(r, r.differences(), "node_removed")
		})
	}
}

func TestTheGapsOfANamedBaselineAreNotFilled(t *testing.T) {
	run(t, small, func(r *rig) {
		r.fabric.Node("node07").SetSilence(sim.Silent)
		r.collect()
		named := filepath.Join(r.TempDir(), "named")
		require.NoError(r, r.snapshot().Baseline.Save(named))
		before, err := os.ReadFile(named)
		require.NoError(r, err)
		r.fabric.Node("node07").SetSilence(sim.Answers)
		r.collect("baseline = " + named)
		after, err := os.ReadFile(named)
		require.NoError(r, err)
		assert.Equal(r, before, after)
	})
}

func TestAKnownCableDoesNotJoinTheBaselineInAGap(t *testing.T) {
	run(t, small, func(r *rig) {
		r.fabric.Node("node07").SetSilence(sim.Silent)
		r.collect()
		r.fabric.Port("leaf2:3").Connect(r.fabric.Port("node02:1"))
		time.Sleep(time.Minute)
		assert.Nil(r, r.snapshot().Baseline.Port(placeOf(r.fabric.Port("leaf2:3"))).Peer)
		assert.Equal(r, []string{"cable_moved"}, r.differences())
	})
}

func TestANodeJoinsTheBaselineOnlyOnceItIsActive(t *testing.T) {
	run(t, small, func(r *rig) {
		node := r.fabric.Node("node07")
		node.SetSilence(sim.Silent)
		r.collect()
		r.fabric.StopSM()
		node.SetSilence(sim.Answers)
		node.Reboot()
		time.Sleep(time.Minute)
		require.NotNil(r, r.snapshot().Discovery.Topology.Node(node.GUID))
		assert.Nil(r, r.snapshot().Baseline.Node(node.GUID))
		assert.Equal(r, []string{}, r.differences())
		r.fabric.StartSM(r.fabric.Origin())
		time.Sleep(2 * time.Minute)
		assert.NotNil(r, r.snapshot().Baseline.Node(node.GUID))
		assert.Equal(r, []string{}, r.differences())
	})
}

func TestANodeThatAnswersInPartJoinsTheBaselineLater(t *testing.T) {
	for _, name := range []string{"node07", "leaf3"} {
		for _, attribute := range []mad.Attribute{mad.AttrPortInfo, mad.AttrNodeDescription} {
			runAs(t, fmt.Sprint(name, attribute), small, func(r *rig) {
				var answers atomic.Bool
				r.collect()
				route := r.snapshot().Discovery.Topology.Node(r.fabric.Node(name).GUID).Route
				r.Stop()
				r.machine.Dir = r.TempDir()
				r.sift(func(header mad.Header, packet *mad.Packet) bool {
					const hopCount, path = 7, 129
					leadsThere := int(packet.Data[hopCount]) == len(route) && packet.Data[path+len(route)-1] == route[len(route)-1]
					return !answers.Load() && header.Class.IsSMP() && header.Attribute == attribute && leadsThere
				})
				r.collect()
				time.Sleep(noticed)
				require.NotNil(r, r.snapshot().Baseline)
				require.False(r, r.snapshot().Baseline.Complete())
				r.collect()
				answers.Store(true)
				time.Sleep(time.Minute)
				assert.Equal(r, []string{}, r.differences())
				assert.True(r, r.snapshot().Baseline.Complete())
				assert.Len(r, r.snapshot().Baseline.Nodes, len(r.fabric.Nodes()))
			})
		}
	}
}

func TestANodeThatHasNeverAnsweredDoesNotHoldUpAnAcceptance(t *testing.T) {
	run(t, small, func(r *rig) {
		r.fabric.Node("node07").SetSilence(sim.Silent)
		r.collect()
		r.fabric.Port("leaf3:7").Pull()
		require.NoError(r, r.collector().AcceptBaseline(r.Context()))
		assert.True(r, r.port("leaf2:3").Expected, "its link is up, and so is not given up on")
		r.fabric.Node("node07").SetSilence(sim.Answers)
		time.Sleep(time.Minute)
		assert.Equal(r, []string{}, r.differences())

		r.fabric.Node("node07").SetSilence(sim.Silent)
		r.collect()
		assert.Equal(r, []string{"unreachable"}, r.differences())
		require.ErrorIs(r, r.collector().AcceptBaseline(r.Context()), read.ErrIncomplete)
	})
}

func TestTwinsWithOneGUIDAreLeftOutOfTheFirstBaseline(t *testing.T) {
	for _, stays := range []string{"node07", "twin"} {
		runAs(t, stays, small, func(r *rig) {
			f := r.fabric
			nodes := map[string]*sim.Node{"node07": f.Node("node07")}
			guid := nodes["node07"].GUID
			nodes["twin"] = f.AddNode(sim.NodeSpec{Name: "twin", GUID: guid})
			nodes["twin"].Port(1).Connect(f.Port("leaf3:6"))
			r.collect()
			require.Equal(r, []string{}, r.differences())
			assert.Nil(r, r.snapshot().Baseline.Node(guid), "either may be the one that is to stay")

			r.Stop()
			f.Port("leaf1:6").Connect(f.Port("node02:1"))
			r.collect()
			assert.Equal(r, []string{"cable_moved"}, r.differences())
			for name, node := range nodes {
				if name != stays {
					node.PowerOff()
				}
			}
			time.Sleep(6 * time.Minute)
			assert.Equal(r, []string{"cable_moved"}, r.differences())
			require.NotNil(r, r.snapshot().Baseline.Node(guid))
			assert.Equal(r, stays, r.snapshot().Baseline.Node(guid).Description[:len(stays)])
		})
	}
}

func TestALinkThatIsNotActiveDoesNotHoldUpTheFirstBaseline(t *testing.T) {
	for _, name := range []string{"leaf2:3", "leaf3:7"} {
		runAs(t, name, small, func(r *rig) {
			f := r.fabric
			f.StopSM()
			f.Port(name).Pull()
			f.Port(name).Restore()
			r.collect()
			require.Equal(r, []string{}, r.differences())
			place := readtest.PlaceOf(f.Port(name))
			assert.Nil(r, r.snapshot().Baseline.Port(place).Peer)

			r.Stop()
			f.Port("leaf1:6").Connect(f.Port("node02:1"))
			r.collect()
			assert.Equal(r, []string{"cable_moved"}, r.differences())
			assert.Len(r, r.snapshot().Miscabling, 1)
			f.StartSM(f.Origin())
			time.Sleep(2 * time.Minute)
			assert.Equal(r, []string{"cable_moved"}, r.differences())
			assert.NotNil(r, r.snapshot().Baseline.Port(place).Peer)
			assert.True(r, r.snapshot().Baseline.Complete())
		})
	}
}
