package site

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"pmdaib/internal/sim"
	"pmdaib/mad"
)

func TestRulesForFindingsAreQuietAtTheAgentsThresholds(t *testing.T) {
	t.Parallel()
	f := healthyFabric()
	p := startCollector(t, f, "fabric_lanes = on\n").startPmie()
	limits := []struct {
		rule      string
		counter   mad.Counter
		most      uint64
		at, above string
	}{
		{"fabric.link_errors", mad.SymbolErrors, 10, "node02", "node03"},
		{"fabric.link_errors", mad.RcvErrors, 1, "node04", "node05"},
		{"fabric.discards", mad.XmitDiscards, 10, "node06", "node07"},
		{"fabric.link_flapping", mad.LinkDowned, 2, "node08", "node09"},
	}
	for _, limit := range limits {
		for host, count := range map[string]uint64{limit.at: limit.most, limit.above: limit.most + 1} {
			f.Port(host).Add(limit.counter, count)
			f.Port(host).Peer().Add(limit.counter, count)
		}
	}
	f.Port("leaf3:2").SetStall(0.18)
	f.Port("leaf3:3").SetStall(0.22)
	f.Port("node06").AddField(mad.ExtendedSpeedsRSFEC, mad.RSUncorrectableBlocks, 1)
	p.awaitNamed("fabric.link_errors", "node06", 1)
	for _, limit := range limits {
		p.awaitNamed(limit.rule, limit.above, 1)
	}
	p.awaitNamed("fabric.congestion", "node11", 1)
	p.awaitSamples(3)
	assert.Len(t, p.named("fabric.congestion", ""), 1)
	for _, limit := range limits {
		assert.Empty(t, p.named(limit.rule, limit.at))
		assert.Len(t, p.named(limit.rule, limit.above), 1)
	}
}

func TestRulesForRatesTellJustBelowTheirThresholdsFromJustAbove(t *testing.T) {
	t.Parallel()
	f := healthyFabric()
	below, above := f.Port("leaf1:2"), f.Port("leaf1:3")
	s := startCollector(t, f, configuredPorts(f, "leaf1:2", "leaf1:3", "leaf2:2", "leaf2:3"))
	// A sample must hold many counts for a twentieth to show, so all but congestion get 2,000 a second.
	p := s.startPmie("modify global holdoff 0",
		"modify infiniband.host.symbol_errors threshold 120000", "modify infiniband.host.receive_errors threshold 120000",
		"modify infiniband.host.discards threshold 120000", "modify infiniband.host.fec_uncorrectable threshold 120000",
		"modify infiniband.host.integrity_errors threshold 120000")
	for port, share := range map[*sim.Port]float64{below: 0.95, above: 1.05} {
		for _, counter := range []mad.Counter{mad.SymbolErrors, mad.RcvErrors, mad.XmitDiscards} {
			port.SetRate(counter, share*2000)
		}
		// These two add up.
		port.SetRate(mad.LocalLinkIntegrityErrors, share*1000)
		port.SetRate(mad.ExcessiveBufferOverruns, share*1000)
		port.SetFieldRate(mad.ExtendedSpeedsRSFEC, mad.RSUncorrectableBlocks, share*2000)
	}
	f.Port("leaf2:2").SetStall(0.19)
	f.Port("leaf2:3").SetStall(0.21)
	want := map[string]string{"host.congestion": "leaf2:3"}
	for _, rule := range []string{"symbol_errors", "receive_errors", "discards", "fec_uncorrectable", "integrity_errors"} {
		want["host."+rule] = "leaf1:3"
	}
	// A busy machine can put any one sample out by more than that.
	for rule, instance := range want {
		p.await(rule+" to name only "+instance+" three times", func() bool {
			return len(slices.DeleteFunc(p.messages()[rule], func(named []string) bool { return !slices.Equal(named, []string{instance}) })) >= 3
		})
	}
}

func TestAPortWithNoUsableTickIsJudgedByTheLeastThatItsStallCanBe(t *testing.T) {
	t.Parallel()
	f := healthyFabric()
	p := startCollector(t, f, configuredPorts(f, "leaf3:1", "leaf3:2")).startPmie()
	const bytesPerSecond = 4e9 // Both counts are more than the switch's own tick allows.
	f.Port("leaf3:1").SetRate(mad.XmitWait, 0.1*bytesPerSecond)
	f.Port("leaf3:2").SetRate(mad.XmitWait, 0.3*bytesPerSecond)
	p.awaitNamed("host.congestion", "leaf3:2", 2)
	assert.Empty(t, p.named("host.congestion", "leaf3:1"))
}

func TestALargeThresholdReachesPmieAsItWasTyped(t *testing.T) {
	t.Parallel()
	var commands []string
	for _, rule := range []string{
		"host.congestion", "host.symbol_errors", "host.receive_errors", "host.discards", "host.fec_uncorrectable", "host.link_flapping",
		"host.link_recoveries", "host.integrity_errors",
	} {
		commands = append(commands, "modify infiniband."+rule+" threshold 5000000")
	}
	// Each rule has its test twice: for the ports whose names may be mailed, and for all.
	assert.Equal(t, 2*len(commands), strings.Count(startSite(t, healthyFabric(), "").pmieconf(commands...), " 5000000 "))
}

func TestRulesForRatesFireWhileAnotherHostKeepsRebooting(t *testing.T) {
	t.Parallel()
	const samples = 6
	f := healthyFabric()
	f.Port("leaf1:2").SetRate(mad.SymbolErrors, 1000)
	f.Port("leaf1:2").SetStall(0.5)
	p := startCollector(t, f, configuredPorts(f, "leaf1:2", "node06:1")).startPmie()
	rules := []string{"host.symbol_errors", "host.congestion"}
	for _, rule := range rules {
		p.awaitNamed(rule, "leaf1", 1)
	}
	for range samples / 2 {
		f.Node("node06").PowerOff()
		p.awaitSamples(1)
		f.Node("node06").PowerOn()
		p.awaitSamples(1)
	}
	for _, rule := range rules {
		values := p.values(rule)
		fired := slices.DeleteFunc(slices.Clone(values[len(values)-samples:]), func(value string) bool { return value != "true" })
		// On a busy machine a reading can come too late for its fetch.
		assert.GreaterOrEqual(t, len(fired), samples-1, "%s: %v", rule, values)
	}
}

func TestRulesForBurstsAddUpWhatSeveralSamplesHaveFound(t *testing.T) {
	t.Parallel()
	f := healthyFabric()
	below, above := f.Port("leaf1:2"), f.Port("leaf1:3")
	p := startSite(t, f, configuredPorts(f, "leaf1:2", "leaf1:3")).startPmie()
	rules := []string{"host.link_flapping", "host.link_recoveries"}
	p.awaitFalse(rules...)
	for _, ports := range [][]*sim.Port{{below, above}, {above}, {below, above}} {
		for _, port := range ports {
			port.Add(mad.LinkDowned, 1)
			port.Add(mad.LinkErrorRecovery, 1)
		}
		p.awaitSamples(1)
	}
	for _, rule := range rules {
		p.awaitNamed(rule, "leaf1:3", 1)
	}
	p.awaitSamples(1)
	for _, rule := range rules {
		assert.Equal(t, []string{"leaf1:3"}, p.named(rule, ""), rule)
	}
}
