package analysis_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/analysis"
	"pmdaib/internal/fabric"
	"pmdaib/internal/read"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/patest"
	"pmdaib/internal/testutil/readtest"
	"pmdaib/mad"
)

func TestCensusCountsEachNodeAndLinkOnce(t *testing.T) {
	type census = analysis.Census
	for name, c := range map[string]struct {
		change func(*patest.Fabric)
		want   census
	}{
		"healthy": {func(*patest.Fabric) {}, census{Switches: 2, Hosts: 4, Links: 6}},
		"other roles": {
			func(f *patest.Fabric) { f.Port(13, 1).Role, f.Port(14, 1).Role = fabric.Router, fabric.Aggregation },
			census{Switches: 2, Hosts: 2, Routers: 1, AggregationNodes: 1, Links: 6},
		},
		"a cable between switches is pulled": {
			func(f *patest.Fabric) { f.Port(1, 7).Down, f.Port(2, 7).Down = true, true },
			census{Switches: 2, Hosts: 4, Links: 5, LinksDown: 1},
		},
		"a host is off": {
			func(f *patest.Fabric) { f.Port(2, 2).Down, f.Port(14, 1).Down = true, true },
			census{Switches: 2, Hosts: 3, Links: 5, LinksDown: 1},
		},
		"a degraded link is still a link": {
			func(f *patest.Fabric) { f.Port(1, 7).Link.Width, f.Port(2, 7).Link.Width = mad.Width1x, mad.Width1x },
			census{Switches: 2, Hosts: 4, Links: 6, LinksDegraded: 1},
		},
		"a silent switch is one node": {
			func(f *patest.Fabric) { f.Port(2, 1).Silent, f.Port(2, 2).Silent = true, true },
			census{Switches: 2, Hosts: 4, Links: 6, SilentNodes: 1},
		},
		"two full counters are one port": {
			func(f *patest.Fabric) { f.Port(1, 7).Reading.Saturated = mad.SetOf(mad.SymbolErrors, mad.XmitWait) },
			census{Switches: 2, Hosts: 4, Links: 6, SaturatedPorts: 1},
		},
	} {
		f := patest.Small()
		c.change(f)
		f.Sweep(1)
		assert.Equal(t, c.want, analysis.Count(f.Snapshot()), name)
	}
	assert.Zero(t, analysis.Count(patest.New().Snapshot()))
}

func TestCensusesOfSharesAddUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		subnet := sim.Small()
		// A node that was never seen is known only by the cable that leads to it.
		subnet.Node("node10").SetSilence(sim.Silent)
		subnet.StopSM()
		var collectors []*read.Collector
		for _, share := range []string{"1/1", "1/3", "2/3", "3/3"} {
			machine := readtest.NewMachine(t, subnet.Origin())
			collectors = append(collectors, machine.Start(machine.FabricLine(0), "share = "+share).Collectors()...)
		}
		time.Sleep(time.Minute)
		subnet.Port("leaf1:7").Pull()
		subnet.Port("leaf2:8").SetLink(mad.Link{Width: mad.Width1x, Speed: mad.EDR})
		time.Sleep(10 * time.Minute)

		want := analysis.Census{Switches: 5, Hosts: 11, Links: 18, LinksDown: 1, LinksDegraded: 1, SilentNodes: 1}
		assert.Equal(t, want, analysis.Count(collectors[0].Snapshot()))
		var sum analysis.Census
		for _, collector := range collectors[1:] {
			part := analysis.Count(collector.Snapshot())
			assert.Less(t, part.Links, want.Links)
			sum.Switches, sum.Hosts, sum.SilentNodes = sum.Switches+part.Switches, sum.Hosts+part.Hosts, sum.SilentNodes+part.SilentNodes
			sum.Links, sum.LinksDown, sum.LinksDegraded = sum.Links+part.Links, sum.LinksDown+part.LinksDown, sum.LinksDegraded+part.LinksDegraded
		}
		assert.Equal(t, want, sum)
	})
}

func TestCensusLeavesOutALossThatWasAccepted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		subnet := sim.Small()
		machine := readtest.NewMachine(t, subnet.Origin())
		collector := machine.Start(machine.FabricLine(0)).Collectors()[0]
		time.Sleep(time.Minute)
		subnet.Node("node02").PowerOff()
		time.Sleep(time.Minute)
		assert.Equal(t, analysis.Census{Switches: 5, Hosts: 11, Links: 18, LinksDown: 1}, analysis.Count(collector.Snapshot()))
		require.NoError(t, collector.AcceptBaseline(t.Context()))
		assert.Equal(t, analysis.Census{Switches: 5, Hosts: 11, Links: 18}, analysis.Count(collector.Snapshot()))
	})
}
