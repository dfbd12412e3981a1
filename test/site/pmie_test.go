package site

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/sim"
	"pmdaib/mad"
)

var (
	ruleDefinition = regexp.MustCompile(`(?m)^infiniband\.(\S+) = $`)
	ruleValue      = regexp.MustCompile(`(?m)^infiniband\.(\S+): (true|false|unknown|\?)`)
	alertLine      = regexp.MustCompile(`(?m)^\w{3} \w{3} .{16}: InfiniBand [^:]+:(.*) infiniband\.(\S+) .*$`)
	shellAction    = regexp.MustCompile(`(?m)(?:->|&) shell .*$`)
)

// pmieconf applies commands, and returns the rules that it generates.
func (s *site) pmieconf(commands ...string) string {
	s.t.Helper()
	path := s.Path("config.pmie")
	s.run("pmieconf", "-f", path, "-F")
	for _, command := range commands {
		s.run("pmieconf", append([]string{"-f", path}, strings.Fields(command)...)...)
	}
	return read(s.t, path)
}

func ruleNames(config string) []string {
	var names []string
	for _, match := range ruleDefinition.FindAllStringSubmatch(config, -1) {
		names = append(names, match[1])
	}
	return names
}

type pmie struct {
	*site
	output *transcript
	rules  []string
}

// startPmie evaluates the rules each second. What is meant for the system log
// is printed instead.
func (s *site) startPmie(commands ...string) pmie {
	s.t.Helper()
	config := s.pmieconf(append([]string{"modify all delta 1sec", "modify all holdoff 0"}, commands...)...)
	path := s.write("printing.pmie", strings.ReplaceAll(config, " syslog ", " print "))
	return pmie{s, s.background("pmie", "-v", "-b", "-c", path), ruleNames(config)}
}

// awaitFalse waits until pmie has found each rule false, not merely unknown.
func (p pmie) awaitFalse(rules []string) {
	p.t.Helper()
	p.await("every rule to be false", func() bool {
		waiting := slices.Clone(rules)
		for _, match := range ruleValue.FindAllStringSubmatch(p.output.String(), -1) {
			waiting = slices.DeleteFunc(waiting, func(rule string) bool { return rule == match[1] && match[2] == "false" })
		}
		return len(waiting) == 0
	})
}

// alerts returns the instances that each rule has named so far.
func (p pmie) alerts() map[string]string {
	alerts := map[string]string{}
	for _, match := range alertLine.FindAllStringSubmatch(p.output.String(), -1) {
		alerts[match[2]] += match[1]
	}
	return alerts
}

func (p pmie) awaitAlerts(want map[string]string) {
	p.t.Helper()
	for rule, instance := range want {
		p.await(rule+" at "+instance, func() bool { return strings.Contains(p.alerts()[rule], "["+instance) })
	}
}

const allRules = "enable infiniband.fabric.fec_uncorrectable"

type fault struct {
	name    string
	prepare func(f *sim.Fabric)
	config  string
	plant   func(f *sim.Fabric)
	// fires gives each rule that must fire the start of an instance that it names.
	fires map[string]string
	// may lists rules that depend on whether a sample falls inside the fault.
	may []string
}

// faults plants most troubles on the agent's own port, which is a local port
// and a fabric port at once.
func faults() []fault {
	small := sim.Small()
	own, far := key(small.Origin()), key(small.Port("leaf2:2"))+" leaf2"
	both := func(rules ...string) map[string]string {
		fires := map[string]string{}
		for _, rule := range rules {
			fires["host."+rule], fires["fabric."+rule] = localPort, own
		}
		return fires
	}
	rising := func(counter mad.Counter) func(*sim.Fabric) {
		return func(f *sim.Fabric) { f.Origin().SetRate(counter, 5) }
	}
	degraded := both("link_degraded")
	degraded["fabric.topology_change"] = localPort + "/width_changed"

	return []fault{
		{name: "symbol errors", plant: rising(mad.SymbolErrors), fires: both("symbol_errors")},
		{name: "receive errors", plant: rising(mad.RcvErrors), fires: both("receive_errors")},
		{name: "congestion", plant: func(f *sim.Fabric) { f.Origin().MakeCongested() }, fires: both("congestion", "discards")},
		{
			name:  "uncorrectable blocks",
			plant: func(f *sim.Fabric) { f.Origin().SetFieldRate(mad.ExtendedSpeedsRSFEC, mad.RSUncorrectableBlocks, 1) },
			fires: both("fec_uncorrectable"),
		},
		{
			name: "narrow link", config: "rediscover = 2s\n",
			plant: func(f *sim.Fabric) { f.Origin().SetLink(mad.Link{Width: mad.Width1x, Speed: mad.HDR}) },
			fires: degraded,
		},
		{
			name: "full counter", config: "clear = none\n",
			prepare: func(f *sim.Fabric) { f.Origin().Node.SetModel(sim.ModelWideTraffic) },
			plant:   func(f *sim.Fabric) { f.Origin().Add(mad.VL15Dropped, 1<<16) },
			fires:   both("counter_saturated"),
		},
		{
			name: "flaps",
			plant: func(f *sim.Fabric) {
				for range 10 {
					f.Origin().Pull()
					f.Origin().Restore()
				}
			},
			fires: both("link_flapping"),
			may:   []string{"host.link_down", "fabric.unreachable"},
		},
		{
			name:  "pulled cable",
			plant: func(f *sim.Fabric) { f.Port("leaf2:2").Pull() },
			fires: map[string]string{"fabric.link_down": far, "fabric.topology_change": localPort + "/node_removed"},
			may:   []string{"fabric.node_silent"},
		},
		{
			name:  "silent node",
			plant: func(f *sim.Fabric) { f.Node("node06").SetSilence(sim.Silent) },
			fires: map[string]string{"fabric.node_silent": key(small.Port("node06"))},
			may:   []string{"fabric.topology_change"},
		},
		{
			name:  "own cable pulled",
			plant: func(f *sim.Fabric) { f.Origin().Pull() },
			fires: map[string]string{"host.link_down": localPort, "fabric.unreachable": localPort},
			may:   []string{"fabric.node_silent", "fabric.link_down", "fabric.topology_change"},
		},
	}
}

func TestEachRuleIsQuietUntilItsFault(t *testing.T) {
	t.Parallel()
	for _, fault := range faults() {
		t.Run(fault.name, func(t *testing.T) {
			t.Parallel()
			f := healthyFabric()
			if fault.prepare != nil {
				fault.prepare(f)
			}
			p := startCollector(t, f, fault.config).startPmie(allRules)
			rules := p.rules
			if fault.prepare != nil { // an older model has no FEC counters
				rules = slices.DeleteFunc(rules, func(rule string) bool { return rule == "host.fec_uncorrectable" })
			}
			p.awaitFalse(rules)
			require.Empty(t, p.alerts())

			fault.plant(f)
			p.awaitAlerts(fault.fires)
			assert.Subset(t, slices.AppendSeq(fault.may, maps.Keys(fault.fires)), slices.Collect(maps.Keys(p.alerts())))
		})
	}
}

func TestSweepsGoStaleWithoutTheAdapter(t *testing.T) {
	t.Parallel()
	s := startCollector(t, healthyFabric(), "")
	p := s.startPmie("modify infiniband.fabric.stale_sweep grace 2")
	p.awaitFalse([]string{"fabric.stale_sweep"})
	s.removeAdapter()
	p.awaitAlerts(map[string]string{"fabric.stale_sweep": localPort})
}

func TestEveryRuleHasAFault(t *testing.T) {
	t.Parallel()
	planted := map[string]string{"fabric.stale_sweep": localPort}
	for _, fault := range faults() {
		maps.Copy(planted, fault.fires)
	}
	rules := ruleNames(startSite(t, healthyFabric(), "").pmieconf(allRules))
	assert.ElementsMatch(t, rules, slices.Collect(maps.Keys(planted)))
}

func TestAPortThatWasNeverCabledRaisesNoAlert(t *testing.T) {
	t.Parallel()
	f := healthyFabric()
	leaf := f.Port("leaf2").GUID.String()
	s := startSite(t, f, "unused "+leaf+" 6 via ibsim0:1\nused "+leaf+" 2 via ibsim0:1\n")
	require.Equal(t, "0", s.Info("infiniband.port.up")["infiniband.port.up"]["unused"])

	p := s.startPmie()
	p.awaitFalse([]string{"host.link_down"})
	assert.Empty(t, p.alerts())

	f.Port("leaf2:2").Pull()
	p.awaitAlerts(map[string]string{"host.link_down": "used]"})
	assert.NotContains(t, p.alerts()["host.link_down"], "unused")
}

func TestAHostWithoutAFabricLineLogsNothing(t *testing.T) {
	t.Parallel()
	p := startSite(t, healthyFabric(), "").startPmie()
	p.awaitFalse(slices.DeleteFunc(p.rules, func(rule string) bool { return strings.HasPrefix(rule, "fabric.") }))
	for line := range strings.Lines(p.output.String()) {
		if strings.TrimSpace(line) != "" {
			assert.Regexp(t, `^infiniband\.\S+: (false|unknown|\?)`, line)
		}
	}
}

func TestNodeDescriptionsReachNoShellAndForgeNoLine(t *testing.T) {
	t.Parallel()
	f := healthyFabric()
	hostile := f.Port("node06")
	hostile.Node.Rename(hostileName)
	s := startCollector(t, f, "")

	config := s.pmieconf(allRules, "modify global user_action yes", "modify global email_action yes", "modify global pcplog_action yes")
	actions := shellAction.FindAllString(config, -1)
	require.Len(t, actions, 3*len(ruleNames(config)))
	for _, action := range actions {
		assert.NotContains(t, action, "%i")
	}

	// Only the user action, which just echoes, is safe to run in a test.
	p := s.startPmie("modify global email_action no", "modify global pcplog_action no")
	hostile.SetRate(mad.SymbolErrors, 5)
	p.awaitAlerts(map[string]string{"fabric.symbol_errors": key(hostile) + " x"})
	assert.Regexp(t, `(?m)^infiniband\.fabric\.symbol_errors [\d.]+@`, p.output.String())
	assert.Contains(t, p.alerts()["fabric.symbol_errors"], "Jan 1 forged]")
	assert.NoFileExists(t, s.Path("tmp/hit"))
}
