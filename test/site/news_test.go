package site

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/sim"
	"pmdaib/mad"
)

// configuredPorts returns the lines that name some ports, each for itself.
func configuredPorts(f *sim.Fabric, names ...string) string {
	var lines strings.Builder
	for _, name := range names {
		p := f.Port(name)
		fmt.Fprintf(&lines, "%s %v %d via %s\n", name, p.GUID, p.Number, localPort)
	}
	return lines.String()
}

func TestOneOutageDoesNotHideTheNext(t *testing.T) {
	t.Parallel()
	const rule, cable = "fabric.link_down", " leaf1 port 2 - node02 port 1"
	f := healthyFabric()
	p := startCollector(t, f, configuredPorts(f, "leaf1:2", "leaf1:3")).startPmie()
	p.awaitFalse("host.link_down")
	f.Port("leaf1:2").Pull()
	p.awaitNamed(rule, cable, 1)
	p.awaitNamed("host.link_down", "leaf1:2", 1)
	f.Node("leaf3").PowerOff()
	p.awaitNamed(rule, " leaf3", 1)

	// One finding takes another's place, so pmie sees as many instances as before.
	f.Port("leaf1:2").Restore()
	f.Port("leaf1:3").Pull()
	p.awaitNamed(rule, " leaf1 port 3 - node03 port 1", 1)
	p.awaitNamed("host.link_down", "leaf1:3", 1)
	p.awaitOpen("link_down", 1)
	f.Port("leaf1:2").Pull()
	p.awaitNamed(rule, cable, 2)

	p.awaitSamples(2)
	assert.Len(t, p.named(rule, ""), 4)
	assert.Len(t, p.named(rule, "/switch_down/"), 1)
	assert.Len(t, p.named("host.link_down", "leaf1:3"), 1)
	assert.Empty(t, p.named("host.link_bounced", ""), "the samples met each of these outages")
}

func TestAPortThatJoinsAListIsAnnouncedAndOneThatLeavesIsNot(t *testing.T) {
	t.Parallel()
	const rule = "fabric.link_down"
	f := healthyFabric()
	hosts := []string{"node09", "node10", "node11"}
	for _, host := range hosts {
		f.Node(host).SetSilence(sim.Silent)
	}
	s := startCollector(t, f, "")
	s.awaitOpen("node_silent", len(hosts))
	f.Port("leaf3:1").Pull()
	f.Port("leaf3:2").Pull()
	s.awaitOpen("node_silent", 1)
	p, servers := s.startPmie(), s.startPrometheuses()
	awaitAlerts := func(count int) {
		for _, server := range servers {
			s.await(fmt.Sprint(count, " alerts through ", server.name), func() bool { return len(server.fired(rule)) == count })
		}
	}
	p.awaitNamed(rule, "/link_down/several/watched", 1)
	awaitAlerts(1)

	f.Port("leaf3:3").Pull()
	p.awaitNamed(rule, " leaf3 port 3, listed at ", 1)
	awaitAlerts(2)

	for i, host := range hosts[:2] {
		f.Node(host).SetSilence(sim.Answers)
		f.Node("leaf3").Port(i + 1).Restore()
	}
	s.await("a list of one", func() bool {
		return strings.Contains(s.run("pminfo", "-f", "infiniband.finding.text"), "The link at leaf3 port 3 is down")
	})
	p.awaitSamples(4)
	assert.Len(t, p.named(rule, ""), 2)
	awaitAlerts(2)
}

// bounce pulls a cable, and restores it once that has made a finding.
func (s *site) bounce(p *sim.Port) {
	s.t.Helper()
	p.Pull()
	s.awaitOpen("link_down", 1)
	p.Restore()
	s.awaitOpen("link_down", 0)
}

func TestAFaultThatNoSampleMeetsIsAnnouncedOnce(t *testing.T) {
	t.Parallel()
	const missed = "leaf2 port 2 - node06 port 1"
	f := healthyFabric()
	s := startCollector(t, f, "")
	s.bounce(f.Port("leaf2:2"))
	p, servers := s.startPmie(), s.startPrometheuses()
	p.awaitNamed("fabric.brief", "/link_down/"+key(f.Port("leaf2:2"))+" "+missed, 1)

	// Every client meets this one while it is open.
	f.Port("leaf1:2").Pull()
	p.awaitNamed("fabric.link_down", "node02", 1)
	for _, server := range servers {
		p.await(server.name+"'s alert", func() bool { return len(server.fired("fabric.link_down")) == 1 })
	}
	f.Port("leaf1:2").Restore()
	for _, server := range servers {
		p.await(server.name+"'s scrape", func() bool { return strings.Count(server.query("infiniband_finding_brief_severity"), "=>") == 2 })
	}
	p.awaitSamples(2)
	assert.Len(t, p.named("fabric.brief", ""), 1)
	for _, server := range servers {
		if alerts := server.fired("fabric.brief"); assert.Len(t, alerts, 1, server.name) {
			assert.Contains(t, alerts[0], missed)
		}
	}
}

func TestOnePortsAlertDoesNotHideAnothers(t *testing.T) {
	t.Parallel()
	f := healthyFabric()
	f.Node("leaf2").SetModel(sim.ModelWideTraffic)
	p := startSite(t, f, configuredPorts(f, "leaf1:2", "leaf1:3", "leaf2:2", "leaf2:3")+"clear = none\n").startPmie()
	p.awaitFalse("host.congestion", "host.counter_saturated")
	for _, port := range []string{":2", ":3"} {
		f.Port("leaf1" + port).SetStall(0.6)
		f.Port("leaf2"+port).Add(mad.SymbolErrors, 1<<16)
		p.awaitNamed("host.congestion", "leaf1"+port, 1)
		p.awaitNamed("host.counter_saturated", "leaf2"+port, 1)
	}
	p.awaitSamples(2)
	assert.Equal(t, []string{"leaf2:2", "leaf2:3"}, p.named("host.counter_saturated", ""))
}

func TestACounterThatTheAgentClearsIsNotCalledStuck(t *testing.T) {
	t.Parallel()
	f := healthyFabric()
	own := f.Origin()
	own.Node.SetModel(sim.ModelWideTraffic)
	p := startSite(t, f, "").startPmie()
	p.awaitFalse("host.counter_saturated", "host.symbol_errors")
	for bursts := 1; bursts <= 2; bursts++ {
		own.Add(mad.SymbolErrors, 1<<16)
		p.await("the burst to be read", func() bool { return len(p.named("host.symbol_errors", localPort)) >= bursts })
	}
	p.awaitSamples(2)
	assert.Empty(t, p.named("host.counter_saturated", ""))
}

func TestAFindingIsAnnouncedWhenItsMuteEndsAndWhenItGrowsWorse(t *testing.T) {
	t.Parallel()
	f := healthyFabric()
	p := startCollector(t, f, "").startPmie()
	p.mute("leaf3", "--for", "1h", "--reason", "new firmware")
	f.Node("leaf3").PowerOff()
	p.awaitOpen("switch_down", 1)
	f.Port("leaf1:2").Add(mad.SymbolErrors, 20)
	p.awaitNamed("fabric.link_errors", "node02", 1)
	p.awaitSamples(2)
	require.Len(t, p.messages(), 1, "planned work is silent")

	f.Port("leaf1:2").Add(mad.SymbolErrors, 5000)
	p.awaitNamed("fabric.link_errors", "node02", 2)
	p.mute("--end", "leaf3")
	p.awaitNamed("fabric.link_down", " leaf3", 1)
	p.awaitSamples(2)
	assert.Len(t, p.named("fabric.link_down", ""), 1)
	assert.Len(t, p.named("fabric.link_errors", ""), 2)
}

func TestNoClientTakesAnothersNewsAndFindingsSendNothing(t *testing.T) {
	t.Parallel()
	const news = "infiniband.finding.news"
	f := healthyFabric()
	f.Port("leaf1:2").Add(mad.SymbolErrors, 5000)
	s := startSite(t, f, "fabric via "+localPort+"\nsweep = 1h\n")
	s.awaitOpen("link_errors", 1)
	// Each pminfo is given the slot of the one before it.
	for range 3 {
		require.Len(t, s.Info(news)[news], 1)
		for _, severity := range s.Info(news)[news] {
			assert.Equal(t, "1", severity)
		}
	}
	assert.Equal(t, map[string]string{localPort: "1"}, s.Info("infiniband.finding.verdict")["infiniband.finding.verdict"])
	// The collector's own work may fall within one try, but not within all.
	s.await("a fetch during which nothing is sent", func() bool {
		f.ResetStats()
		s.run("pminfo", "-fl", "infiniband.finding")
		return len(f.Stats().MADs) == 0
	})
	p := s.startPmie()
	p.awaitNamed("fabric.link_errors", "node02", 1)
	// A new agent cannot know what pmie has been told, and errs on the side of telling.
	s.Restart()
	p.awaitNamed("fabric.link_errors", "node02", 2)
}

func TestAStormIsAnnouncedInMessagesThatTheLogCanHold(t *testing.T) {
	t.Parallel()
	const rule, bad, listed = "fabric.link_errors", 1100, 1000
	f, err := sim.FatTree(1300)
	require.NoError(t, err)
	hosts := slices.DeleteFunc(f.LinkedPorts(), func(p *sim.Port) bool { return p.Node.IsSwitch() })
	for i, p := range hosts[:bad] {
		p.Node.Rename(fmt.Sprintf("%064d", i))
		p.Add(mad.SymbolErrors, 5000)
	}
	s := startSite(t, f, "fabric via "+localPort+"\nsweep = 3s\n")
	s.awaitOpen("link_errors", bad)
	p := s.startPmie("disable infiniband.fabric", "enable infiniband."+rule, "modify infiniband."+rule+" delta 0.1sec")
	p.awaitNamed(rule, "", listed+1)
	hosts[bad].Add(mad.SymbolErrors, 20)
	p.awaitNamed(rule, "", listed+2)
	p.awaitSamples(1)

	named := p.named(rule, "")
	assert.Contains(t, strings.Join(p.messages()[rule][0], ""), "/link_errors/unlisted ")
	assert.Contains(t, named[len(named)-1], hosts[bad].Node.Name())
	assert.Len(t, slices.Compact(slices.Sorted(slices.Values(named))), listed+2)
	assert.Len(t, named, listed+2)
	for _, line := range alertLine.FindAllString(p.output.String(), -1) {
		assert.Less(t, len(line), 8000)
	}
}
