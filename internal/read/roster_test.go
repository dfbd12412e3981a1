package read_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/analysis"
	"pmdaib/internal/fabric"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

func TestExcludedNodesGetNoCounterQueries(t *testing.T) {
	run(t, small, func(r *rig) {
		f := r.fabric
		r.collect(fmt.Sprintf("exclude_nodes = name:node1* guid:%s", f.Node("spine2").GUID))
		assert.Equal(r, analysis.Census{Switches: 4, Hosts: 9, Links: smallLinks}, r.census())
		r.requireTruth(2*smallLinks - 6)
		for _, name := range []string{"node10", "spine2"} {
			_, queries := f.Node(name).Received()
			assert.Zero(r, queries, name)
		}
		r.reload("exclude_nodes = type:ca")
		assert.Equal(r, analysis.Census{Switches: 5, Links: smallLinks}, r.census())
		r.reload()
		r.requireWhole()
	})
}

func TestSharesCoverEachPortOnce(t *testing.T) {
	run(t, fatTree(100), func(r *rig) {
		f := r.fabric
		ports := len(f.LinkedPorts())
		var rigs []*rig
		for i := 1; i <= 3; i++ {
			rigs = append(rigs, newRig(r.T, f, f.Port(fmt.Sprintf("node%d:1", i))))
			rigs[i-1].collect(fmt.Sprintf("share = %d/3", i))
		}
		pulled := []string{"node11:1", "node12:1", "node13:1", "leaf1:40", "leaf2:39", "leaf3:38"}
		for _, name := range pulled {
			f.Port(name).Pull()
		}
		time.Sleep(2 * noticed)

		owners := map[fabric.Place]int{}
		var links, down uint32
		for _, r := range rigs {
			assert.NotEmpty(r, r.ports())
			for place := range r.ports() {
				owners[place]++
				assert.Equal(r, 1, owners[place])
			}
			links, down = links+r.census().Links, down+r.census().LinksDown
		}
		assert.Len(r, owners, ports)
		assert.EqualValues(r, ports/2-len(pulled), links)
		assert.EqualValues(r, len(pulled), down)
	})
}

func TestTwoFabrics(t *testing.T) {
	run(t, small, func(r *rig) {
		text, err := os.ReadFile(ibtest.SmallTopology())
		require.NoError(r, err)
		topology, err := fabric.Read("other GUIDs", strings.NewReader(strings.ReplaceAll(string(text), "2c903", "2c904")))
		require.NoError(r, err)
		second := sim.New(topology)
		r.machine.Adapters = append(r.machine.Adapters, second.Origin())
		r.start(r.machine.FabricLine(0), r.machine.FabricLine(1))
		time.Sleep(5 * time.Second)
		second.Port("leaf1:8").Pull()
		time.Sleep(noticed)
		other := r.Collectors()[1].Snapshot()
		assert.Equal(r, whole, r.census())
		assert.Equal(r, analysis.Census{Switches: 2, Hosts: 4, Links: 5, LinksDown: 1}, analysis.Count(other))
		assert.Equal(r, []string{}, r.differences())
		assert.Equal(r, []string{"cable_removed"}, differencesOf(other))
	})
}

func TestTheSameFabricNamedTwiceIsSweptOnce(t *testing.T) {
	run(t, small, func(r *rig) {
		f := r.fabric
		f.StartSM(f.Port("node03:1"))
		r.machine.Adapters = append(r.machine.Adapters, f.Port("node01:2"))
		r.collect()
		r.Apply(r.machine.Config(r.machine.FabricLine(0), r.machine.FabricLine(1)))
		second := r.Collectors()[1]
		time.Sleep(time.Hour)
		r.requireWhole()
		assert.Empty(r, portsOf(second.Snapshot()))
		assert.Equal(r, 1, r.Logs.FilterMessageSnippet("discovery").Len())

		f.Port("node01:1").Pull()
		time.Sleep(6 * time.Minute)
		assert.EqualValues(r, smallLinks-1, analysis.Count(second.Snapshot()).Links, "the other port takes over")
		f.Port("node01:1").Restore()
		time.Sleep(time.Minute)
		// Whichever is the first to find the other on its fabric yields.
		assert.ElementsMatch(r, []analysis.Census{whole, {}}, []analysis.Census{r.census(), analysis.Count(second.Snapshot())})
	})
}

func TestRoutersLoopsAndEveryGeneration(t *testing.T) {
	irregular := func() *sim.Fabric {
		f, err := sim.Irregular(150, 3)
		require.NoError(t, err)
		return f
	}
	run(t, irregular, func(r *rig) {
		f := r.fabric
		f.SetVariedLoad(1e-4, 1)
		r.collect()
		loops, routers := 0, map[*sim.Node]bool{}
		for _, p := range f.LinkedPorts() {
			if p.Peer().Node == p.Node {
				loops++
			}
			if p.Node.Type == mad.NodeRouter {
				routers[p.Node] = true
			}
		}
		require.Positive(r, loops*len(routers))
		assert.EqualValues(r, len(routers), r.census().Routers)
		assert.EqualValues(r, len(f.LinkedPorts())/2, r.census().Links)
		r.requireTruth(len(f.LinkedPorts()))
	})
}

func TestSeveralLIDsAPort(t *testing.T) {
	topology, err := fabric.Load(testenv.Data("fabrics/mixed.topo"))
	require.NoError(t, err)
	lmc := uint8(0)
	for p := range topology.LinkedPorts() {
		lmc = max(lmc, p.LMC)
	}
	require.Positive(t, lmc)
	run(t, loaded(func() *sim.Fabric { return sim.New(topology) }), func(r *rig) {
		r.collect()
		r.requireTruth(len(r.fabric.LinkedPorts()))
	})
}

func TestNames(t *testing.T) {
	run(t, small, func(r *rig) {
		r.write("names", fmt.Sprintf("\ufeff# Rack 1\r\n%s\t\"top of rack\"\r\n", r.fabric.Node("leaf1").GUID))
		r.collect("node_name_map = names")
		assert.Equal(r, "top of rack", r.port("leaf1:2").Node.Name)
		assert.Equal(r, "top of rack", r.port("node02:1").Peer.Name)
		assert.Zero(r, r.Work().ConfigProblems)

		instance := r.port("node02:1").Instance
		r.fabric.Node("node02").Rename("gpu7")
		r.write("names", "not a map")
		r.reload("node_name_map = names")
		time.Sleep(5 * time.Minute)
		assert.Equal(r, "gpu7", r.port("gpu7:1").Node.Name)
		assert.Equal(r, instance, r.port("gpu7:1").Instance)
		assert.Equal(r, "top of rack", r.port("leaf1:2").Node.Name, "a broken map leaves the last good one")
		assert.Equal(r, 1, r.Work().ConfigProblems)
	})
}

func TestVanishedNodesExpire(t *testing.T) {
	run(t, small, func(r *rig) {
		f := r.fabric
		r.collect("expire = 1h")
		instance := r.port("node02:1").Instance
		f.Node("node02").PowerOff()
		time.Sleep(55 * time.Minute)
		assert.Equal(r, mad.StateDown, r.port("node02:1").State)
		time.Sleep(11 * time.Minute)
		assert.NotContains(r, r.ports(), placeOf(f.Port("node02:1")))
		assert.Equal(r, mad.StateDown, r.port("leaf1:2").State)
		f.Node("node02").PowerOn()
		time.Sleep(2 * noticed)
		assert.Equal(r, instance, r.port("node02:1").Instance)
	})
}
