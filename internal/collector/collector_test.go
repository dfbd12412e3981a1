package collector_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/collector"
	"pmdaib/internal/fabric"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

func (s *site) write(name, text string) {
	require.NoError(s.t, os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o644))
}

func (r *rig) reload(lines ...string) {
	r.Apply(r.site.config(lines...))
	synctest.Wait()
}

func TestAFullCounterIsNamedAndNotCleared(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := small()
		r := start(t, f)
		f.Port("node09:1").SetTraffic(1e9)
		time.Sleep(time.Minute)
		assert.Zero(t, f.Stats().Sets)
		assert.NotContains(t, r.fetch(1).values, placeOf(f.Port("node09:1")))
		assert.Equal(t, mad.SetOf(mad.XmitData), locked(r, r.port("node09:1").State.Counters.Saturated))
		assert.EqualValues(t, 2, r.totals().SaturatedPorts, "the sender and the receiver")
	})
}

func TestClearAllKeepsNarrowCountersGoing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := small()
		r := start(t, f, "clear = all")
		f.Port("node09:1").SetTraffic(3e9)
		time.Sleep(time.Minute)
		_, cleared := f.Port("node09:1").Sets()
		assert.Equal(t, mad.SetOf(mad.XmitData), cleared)
		sets, _ := f.Port("node10:1").Sets()
		assert.Zero(t, sets)
		r.requireWhole()
	})
}

func TestUtilisation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := small()
		f.Port("leaf1:7").SetLoad(0.6)
		f.Port("spine1:1").SetLoad(0.25)
		p := start(t, f).port("leaf1:7")
		in, out, known := p.Utilisation()
		assert.True(t, known)
		assert.InDeltaSlice(t, []float32{0.25, 0.6}, []float32{in, out}, 0.005)
	})
}

func TestExcludedNodesGetNoCounterQueries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := small()
		r := start(t, f, fmt.Sprintf("exclude_nodes = name:node1* guid:%s", f.Node("spine2").GUID))
		assert.Equal(t, collector.Totals{Switches: 4, Hosts: 9, Links: smallLinks}, r.totals())
		r.requireTruth(2*smallLinks - 6)
		for _, name := range []string{"node10", "spine2"} {
			_, queries := f.Node(name).Received()
			assert.Zero(t, queries, name)
		}
		r.reload("exclude_nodes = type:ca")
		assert.Equal(t, collector.Totals{Switches: 5, Links: smallLinks}, r.totals())
		r.reload()
		r.requireWhole()
	})
}

func TestSharesCoverEachPortOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, err := sim.FatTree(100)
		require.NoError(t, err)
		f.SetRoundTrip(200 * time.Microsecond)
		ports := len(f.LinkedPorts())
		var rigs []*rig
		for i := 1; i <= 3; i++ {
			rigs = append(rigs, newSite(t).collect(f, f.Port(fmt.Sprintf("node%d:1", i)), fmt.Sprintf("share = %d/3", i)))
		}
		time.Sleep(5 * time.Second)
		pulled := []string{"node11:1", "node12:1", "node13:1", "leaf1:40", "leaf2:39", "leaf3:38"}
		for _, name := range pulled {
			f.Port(name).Pull()
		}
		time.Sleep(2 * noticed)

		owners := map[fabric.Place]int{}
		var links, down uint32
		for _, r := range rigs {
			assert.NotEmpty(t, r.ports())
			for place := range r.ports() {
				owners[place]++
				assert.Equal(t, 1, owners[place])
			}
			links, down = links+r.totals().Links, down+r.totals().LinksDown
		}
		assert.Len(t, owners, ports)
		assert.EqualValues(t, ports/2-len(pulled), links)
		assert.EqualValues(t, len(pulled), down)
	})
}

func TestTwoFabrics(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, first := newSite(t), small()
		text, err := os.ReadFile(ibtest.SmallTopology())
		require.NoError(t, err)
		topology, err := fabric.Read("other GUIDs", strings.NewReader(strings.ReplaceAll(string(text), "2c903", "2c904")))
		require.NoError(t, err)
		second := sim.New(topology)
		a, b := s.collect(first, first.Origin()), s.collect(second, second.Origin())
		time.Sleep(5 * time.Second)
		second.Port("leaf1:8").Pull()
		time.Sleep(noticed)
		a.requireWhole()
		assert.Equal(t, collector.Totals{Switches: 2, Hosts: 4, Links: 5, LinksDown: 1}, b.totals())
		assert.Equal(t, []string{}, a.differences())
		assert.Equal(t, []string{"cable_removed"}, b.differences())
	})
}

func TestTheSameFabricNamedTwiceIsSweptOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, f := newSite(t), small()
		f.StartSM(f.Port("node03:1"))
		first := s.collect(f, f.Port("node01:1"))
		time.Sleep(time.Second)
		second := s.collect(f, f.Port("node01:2"))
		time.Sleep(time.Hour)
		first.requireWhole()
		assert.Empty(t, second.ports())
		assert.Equal(t, 1, second.logs.FilterMessageSnippet("discovery").Len())

		f.Port("node01:1").Pull()
		time.Sleep(6 * time.Minute)
		assert.EqualValues(t, smallLinks-1, second.totals().Links, "the other port takes over")
		f.Port("node01:1").Restore()
		time.Sleep(time.Minute)
		assert.Equal(t, whole, second.totals())
		assert.Empty(t, first.ports())
	})
}

func TestRoutersLoopsAndEveryGeneration(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, err := sim.Irregular(150, 3)
		require.NoError(t, err)
		f.SetRoundTrip(200 * time.Microsecond)
		f.SetVariedLoad(1e-4, 1)
		r := start(t, f)
		loops, routers := 0, map[*sim.Node]bool{}
		for _, p := range f.LinkedPorts() {
			if p.Peer().Node == p.Node {
				loops++
			}
			if p.Node.Type == mad.NodeRouter {
				routers[p.Node] = true
			}
		}
		require.Positive(t, loops*len(routers))
		assert.EqualValues(t, len(routers), r.totals().Routers)
		assert.EqualValues(t, len(f.LinkedPorts())/2, r.totals().Links)
		r.requireTruth(len(f.LinkedPorts()))
	})
}

func TestSeveralLIDsAPort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		topology, err := fabric.Load(testenv.Data("fabrics/mixed.topo"))
		require.NoError(t, err)
		lmc := uint8(0)
		for p := range topology.LinkedPorts() {
			lmc = max(lmc, p.LMC)
		}
		require.Positive(t, lmc)
		f := sim.New(topology)
		f.SetVariedLoad(0.3, 1)
		start(t, f).requireTruth(len(f.LinkedPorts()))
	})
}

func TestNames(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, f := newSite(t), small()
		s.write("names", fmt.Sprintf("\ufeff# Rack 1\r\n%s\t\"top of rack\"\r\n", f.Node("leaf1").GUID))
		r := s.collect(f, f.Origin(), "node_name_map = names")
		time.Sleep(time.Second)
		name := func(port string) string {
			p := r.port(port)
			return p.Name()
		}
		assert.Equal(t, fmt.Sprintf("%s:2 top of rack", f.Node("leaf1").GUID), name("leaf1:2"))
		assert.Equal(t, "top of rack", r.port("node02:1").Peer.Name)

		instance := r.port("node02:1").Instance
		f.Node("node02").Rename("gpu7")
		s.write("names", "not a map")
		r.reload("node_name_map = names")
		time.Sleep(5 * time.Minute)
		assert.Equal(t, fmt.Sprintf("%s:1 gpu7", f.Node("gpu7").GUID), name("gpu7:1"))
		assert.Equal(t, instance, r.port("gpu7:1").Instance)
		assert.Equal(t, "top of rack", r.port("leaf1:2").Node.Name, "a broken map leaves the last good one")
	})
}

func TestTheFirstDiscoveryIsTheBaselineUntilAnotherIsAccepted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := small()
		r := start(t, f)
		restart := func() {
			r.stop()
			r = r.site.collect(f, f.Origin())
			time.Sleep(time.Second)
		}
		f.Port("leaf3:7").Pull()
		restart()
		assert.Equal(t, []string{"cable_removed"}, r.differences())
		assert.EqualValues(t, 1, r.totals().LinksDown)

		f.Node("spine2").SetSilence(sim.Silent)
		time.Sleep(noticed)
		require.ErrorIs(t, r.AcceptBaseline(), collector.ErrIncomplete)
		f.Node("spine2").SetSilence(sim.Answers)
		time.Sleep(time.Minute)
		require.NoError(t, r.AcceptBaseline())
		for range 2 {
			assert.Equal(t, []string{}, r.differences())
			assert.Zero(t, r.totals().LinksDown)
			assert.Equal(t, mad.StateDown, r.port("leaf3:7").Logical)
			restart()
		}
	})
}

func TestADamagedStoredBaselineIsNotReplacedUnasked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := small()
		r := start(t, f)
		r.stop()
		stored, err := filepath.Glob(filepath.Join(r.site.dir, "*baseline*"))
		require.NoError(t, err)
		require.Len(t, stored, 1)
		require.NoError(t, os.Truncate(stored[0], 500))

		r = r.site.collect(f, f.Origin())
		time.Sleep(time.Hour)
		assert.Nil(t, r.differences())
		assert.Equal(t, 1, r.logs.FilterMessage("baseline not used").Len())
		require.NoError(t, r.AcceptBaseline())
		assert.Equal(t, []string{}, r.differences())
	})
}
