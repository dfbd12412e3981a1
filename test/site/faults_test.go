package site

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/sim"
	"pmdaib/mad"
)

type fault struct {
	name    string
	prepare func(f *sim.Fabric)
	config  string
	plant   func(s *site, f *sim.Fabric)
	// fires gives each rule that must fire a part of the one instance that it names.
	fires map[string]string
	// may lists rules that depend on whether a sample falls inside the fault.
	may []string
	// repeats is a rule that fires at each sample for as long as the fault lasts.
	repeats string
}

// faults plants most troubles on the agent's own port, which is a local port
// and a fabric port at once.
func faults() []fault {
	const ownLink = " leaf1 port 1 - node01 port 1"
	both := func(host, fabric string) map[string]string {
		return map[string]string{"host." + host: localPort, "fabric." + fabric: ownLink}
	}
	return []fault{
		{
			name: "errors of every sort at both ends", config: "fabric_lanes = on\n",
			plant: func(_ *site, f *sim.Fabric) {
				for _, end := range []*sim.Port{f.Origin(), f.Origin().Peer()} {
					// A burst that is critical from the start cannot grow worse, which would be news.
					end.Add(mad.SymbolErrors, 5000)
					end.Add(mad.RcvErrors, 500)
					end.Add(mad.LinkErrorRecovery, 10)
					end.Add(mad.LocalLinkIntegrityErrors, 1)
					end.AddField(mad.ExtendedSpeedsRSFEC, mad.RSUncorrectableBlocks, 500)
				}
			},
			fires: map[string]string{
				"host.symbol_errors": localPort, "host.receive_errors": localPort, "host.fec_uncorrectable": localPort, "fabric.link_errors": ownLink,
				"host.link_recoveries": localPort, "host.integrity_errors": localPort,
			},
		},
		{
			name: "congestion", plant: func(_ *site, f *sim.Fabric) { f.Origin().SetStall(0.6) },
			fires: map[string]string{"host.congestion": localPort, "fabric.congestion": " leaf1"}, repeats: "host.congestion",
		},
		{name: "discards", plant: func(_ *site, f *sim.Fabric) { f.Origin().Add(mad.XmitDiscards, 500) }, fires: both("discards", "discards")},
		{
			name: "bad hardware", config: "diagnostics = 1s\n",
			prepare: func(f *sim.Fabric) { f.Port("leaf2:2").SetCable(sim.Cable{Kind: sim.AOC}) },
			plant: func(_ *site, f *sim.Fabric) {
				f.Port("leaf1:2").SetBER(sim.BER{Symbol: 1e-6})
				f.Port("leaf2:2").SetModuleTemperature(95)
				f.Node("leaf1").SetTemperature(sim.ChipLimit + 5)
			},
			fires: map[string]string{"fabric.ber": " leaf1 port 2 - node02 port 1", "fabric.optics": "leaf2 port 2", "fabric.switch_health": " leaf1"},
		},
		{
			name: "narrow link", config: "rediscover = 2s\n",
			plant: func(_ *site, f *sim.Fabric) { f.Origin().SetLink(mad.Link{Width: mad.Width1x, Speed: mad.HDR}) },
			fires: both("link_degraded", "link_degraded"),
		},
		{
			name: "full counter", config: "clear = none\n",
			prepare: func(f *sim.Fabric) { f.Origin().Node.SetModel(sim.ModelWideTraffic) },
			plant:   func(_ *site, f *sim.Fabric) { f.Origin().Add(mad.SymbolErrors, 1<<16) },
			fires:   map[string]string{"host.counter_saturated": localPort, "fabric.counter_saturated": "error counters are full"},
			may:     []string{"fabric.link_errors"},
		},
		{
			name: "flaps",
			plant: func(_ *site, f *sim.Fabric) {
				f.Origin().Add(mad.LinkDowned, 20)
				f.Origin().Peer().Add(mad.LinkDowned, 20)
			},
			fires: both("link_flapping", "link_flapping"),
			may:   []string{"host.link_bounced"},
		},
		{
			name: "one loss between two samples", plant: func(_ *site, f *sim.Fabric) { f.Origin().Add(mad.LinkDowned, 1) },
			fires: map[string]string{"host.link_bounced": localPort},
		},
		{
			name: "pulled cable", plant: func(_ *site, f *sim.Fabric) { f.Port("leaf2:2").Pull() },
			fires: map[string]string{"fabric.link_down": " leaf2 port 2 - node06 port 1"},
		},
		{
			name: "silent node", plant: func(_ *site, f *sim.Fabric) { f.Node("node06").SetSilence(sim.Silent) },
			fires: map[string]string{"fabric.node_silent": " node06 port 1 - leaf2 port 2"},
		},
		{
			name: "own cable pulled", plant: func(_ *site, f *sim.Fabric) { f.Origin().Pull() },
			fires: both("link_down", "unreachable"),
			may:   []string{"fabric.link_down"},
		},
		{
			name: "no subnet manager", plant: func(_ *site, f *sim.Fabric) { f.StopSM() },
			fires: map[string]string{"fabric.subnet_manager": "/subnet_manager/missing "},
		},
		{
			name: "new cable", config: "rediscover = 2s\n", plant: func(_ *site, f *sim.Fabric) { f.Port("leaf1:6").Connect(f.Port("spine1:8")) },
			fires: map[string]string{"fabric.topology_change": localPort + "/cable_added"},
		},
		{
			name: "swapped cables", config: "rediscover = 2s\n",
			plant: func(_ *site, f *sim.Fabric) {
				f.Port("leaf1:2").Connect(f.Port("node03"))
				f.Port("leaf1:3").Connect(f.Port("node02"))
			},
			fires: map[string]string{"fabric.miscabled": "leaf1 port 2"},
			may:   []string{"fabric.link_down", "fabric.node_silent"},
		},
		{
			name: "missing name map", plant: func(s *site, _ *sim.Fabric) {
				s.Reload(collectorConfig, s.webSetting(), "node_name_map = "+s.Path("missing.map"))
			},
			fires: map[string]string{"fabric.blind": "missing.map"},
		},
	}
}

func TestEachRuleIsQuietUntilItsFaultAndThenFiresOnce(t *testing.T) {
	t.Parallel()
	for _, fault := range faults() {
		t.Run(fault.name, func(t *testing.T) {
			t.Parallel()
			f := healthyFabric()
			if fault.prepare != nil {
				fault.prepare(f)
			}
			p := startCollector(t, f, fault.config).startPmie()
			p.awaitFalse("host.symbol_errors", "host.link_flapping", "host.link_recoveries", "host.congestion")
			servers := p.startPrometheuses()
			for _, server := range servers {
				p.await("two scrapes of "+server.name, func() bool {
					return strings.Contains(server.query(`rate({__name__=~"infiniband_port_flaps(_total)?"}[1m])`), "=>")
				})
				require.NotContains(t, server.query("ALERTS"), "=>", server.name)
			}
			require.Empty(t, p.messages())

			fault.plant(p.site, f)
			for rule, instance := range fault.fires {
				p.awaitNamed(rule, instance, 1)
				for _, server := range servers {
					p.await(server.name+"'s alert for "+rule, func() bool { return len(server.fired(rule)) > 0 })
				}
			}
			p.awaitSamples(2)
			for rule, instance := range fault.fires {
				named := p.named(rule, "")
				if rule == fault.repeats {
					named = slices.Compact(named)
				}
				assert.Len(t, named, 1, rule)
				for _, server := range servers {
					if alerts := server.fired(rule); assert.Len(t, alerts, 1, "%s by %s", rule, server.name) && strings.Contains(instance, " port ") {
						// The agent's own page gives a cable one name, whichever end is at fault.
						for end := range strings.SplitSeq(strings.TrimSpace(instance), " - ") {
							assert.Contains(t, alerts[0], end, server.name)
						}
					}
				}
			}
			assert.Subset(t, slices.AppendSeq(fault.may, maps.Keys(fault.fires)), slices.Collect(maps.Keys(p.messages())))
		})
	}
}

func TestALostAdapterAndThenAStoppedAgentRaiseAlerts(t *testing.T) {
	t.Parallel()
	// No other rule announces stalled sweeps, so that one must not wait for pmie's slow default.
	p := startCollector(t, healthyFabric(), "").startPmie("modify infiniband.fabric.stale_sweep grace 2",
		"modify global delta 1hour", "modify infiniband.host delta 1sec")
	servers := p.startPrometheuses()
	awaitAlerts := func(rule string) {
		for _, server := range servers {
			p.await(server.name+"'s alert for "+rule, func() bool { return len(server.fired(rule)) == 1 })
		}
	}
	p.awaitFalse("fabric.stale_sweep", "host.agent_stopped")
	p.removeAdapter()
	p.awaitNamed("fabric.stale_sweep", localPort, 1)
	awaitAlerts("fabric.stale_sweep")
	assert.Empty(t, p.named("host.agent_stopped", ""))

	// pmcd starts a dead agent again at once, which must fail for it to stay stopped.
	p.write("agent.sh", "exit 1\n")
	p.KillAgent()
	p.awaitNamed("host.agent_stopped", "infiniband", 1)
	awaitAlerts("host.agent_stopped")
}

func TestEveryRuleHasAFault(t *testing.T) {
	t.Parallel()
	planted := map[string]string{"fabric.stale_sweep": "", "host.agent_stopped": "", "fabric.brief": ""}
	for _, fault := range faults() {
		maps.Copy(planted, fault.fires)
	}
	assert.ElementsMatch(t, ruleNames(startSite(t, healthyFabric(), "").pmieconf()), slices.Collect(maps.Keys(planted)))
}
