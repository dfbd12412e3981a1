package site

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/pcptest"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

// proxiedSeries returns the names in the rules, less those that they use only for the agent's own page.
func (s *site) proxiedSeries() []string {
	names := regexp.MustCompile(`infiniband_\w+`).FindAllString(read(s.t, s.Path("etc/prometheus/infiniband-rules.yml")), -1)
	return slices.DeleteFunc(names, regexp.MustCompile(`_(total|seconds|per_second|differences|config_problems)$`).MatchString)
}

func get(t testing.TB, url string) string {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	require.NoError(t, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, response.StatusCode, "%s", body)
	return string(body)
}

// prometheus runs on the first of the sites that it scrapes.
type prometheus struct {
	*site
	name, address string
}

// exporter is one of the two pages that Prometheus can scrape.
type exporter struct {
	name, scrapeFile string
	address          func(*site) string
}

var (
	pmproxy = exporter{"pmproxy", "infiniband-scrape.yml", (*site).StartProxy}
	ownPage = exporter{"web", "infiniband-web-scrape.yml", func(s *site) string { return s.web }}
)

// startPrometheus uses the shipped files, with minutes cut down to seconds.
func (e exporter) startPrometheus(sites ...*site) prometheus {
	s := sites[0]
	s.t.Helper()
	var targets []string
	for _, each := range sites {
		targets = append(targets, strconv.Quote(e.address(each)))
	}
	rules := strings.NewReplacer("[5m]", "[10s]", "[10m]", "[20s]", " + 60", " + 2").Replace(read(s.t, s.Path("etc/prometheus/infiniband-rules.yml")))
	s.write("etc/prometheus/"+e.name+"-rules.yml", regexp.MustCompile(`for: \d+m`).ReplaceAllString(rules, "for: 1s"))
	config := strings.NewReplacer(
		"infiniband-rules.yml", e.name+"-rules.yml", "scrape_interval: 1m", "scrape_interval: 2s", "scrape_timeout: 50s", "scrape_timeout: 2s",
	).Replace(read(s.t, s.Path("etc/prometheus/"+e.scrapeFile)))
	config = regexp.MustCompile(`"localhost:\d+"`).ReplaceAllString(config, strings.Join(targets, ", "))
	require.NotContains(s.t, config, "localhost")
	port := pcptest.FreePort(s.t)
	s.background("prometheus", "--web.listen-address=127.0.0.1:"+port, "--storage.tsdb.path="+s.Path("tsdb-"+e.name),
		"--config.file="+s.write("etc/prometheus/"+e.name+".yml", config+"global: {evaluation_interval: 1s}\n"))
	pcptest.AwaitListener(s.t, port)
	return prometheus{s, e.name, "http://127.0.0.1:" + port}
}

// startPrometheuses starts one for each exporter, so that neither can raise the other's alerts.
func (s *site) startPrometheuses() []prometheus {
	return []prometheus{pmproxy.startPrometheus(s), ownPage.startPrometheus(s)}
}

func (p prometheus) query(expression string) string {
	output, _ := p.Try("promtool", "query", "instant", p.address, expression)
	return output
}

// alertFor gives, for each pmie rule, the alert that stands for it in Prometheus.
var alertFor = map[string]string{
	"link_down": "LinkDown", "link_flapping": "LinkFlapping", "link_degraded": "LinkDegraded", "link_errors": "LinkErrors",
	"symbol_errors": "SymbolErrors", "receive_errors": "ReceiveErrors", "fec_uncorrectable": "UncorrectableFEC", "discards": "Discards",
	"node_silent": "NodeSilent", "miscabled": "Miscabled", "subnet_manager": "SubnetManager", "unreachable": "FabricUnreachable",
	"counter_saturated": "CounterSaturated", "blind": "Blind", "congestion": "Congestion", "topology_change": "TopologyChange",
	"stale_sweep": "StaleSweep", "agent_stopped": "AgentGone", "ber": "BitErrors", "optics": "Optics", "switch_health": "SwitchHealth",
	"brief": "BriefFault", "link_bounced": "LinkBounced", "link_recoveries": "LinkRecoveries", "integrity_errors": "IntegrityErrors",
}

// fired returns a line for each alert that there has been in place of a pmie rule.
func (p prometheus) fired(rule string) []string {
	side, name, _ := strings.Cut(rule, ".")
	isFromFinding := `id=""`
	if side == "fabric" && name != "topology_change" && name != "stale_sweep" {
		isFromFinding = `id!=""`
	}
	answer := p.query(fmt.Sprintf(`count_over_time(ALERTS{alertname="InfiniBand%s", alertstate="firing", %s}[1h])`, alertFor[name], isFromFinding))
	return slices.DeleteFunc(strings.Split(answer, "\n"), func(line string) bool { return !strings.Contains(line, "=>") })
}

func TestEveryAlertStandsForAPmieRule(t *testing.T) {
	rules := read(t, filepath.Join(testenv.Root(), "pcp/prometheus/infiniband-rules.yml"))
	alerts := map[string]bool{}
	for _, match := range regexp.MustCompile(`- alert: InfiniBand(\w+)`).FindAllStringSubmatch(rules, -1) {
		alerts[match[1]] = true
	}
	assert.ElementsMatch(t, slices.Collect(maps.Values(alertFor)), slices.Collect(maps.Keys(alerts)))
}

func TestPrometheusRulesPassTheirUnitTests(t *testing.T) {
	t.Parallel()
	testenv.Slow(t)
	dir := filepath.Join(testenv.Root(), "pcp/prometheus")
	for _, args := range [][]string{{"check", "config", pmproxy.scrapeFile, ownPage.scrapeFile}, {"test", "rules", "testdata/rules_test.yml"}} {
		cmd := exec.CommandContext(t.Context(), testenv.Tool(t, "promtool"), args...)
		cmd.Dir = dir
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", output)
	}
	cases := read(t, filepath.Join(dir, "testdata/rules_test.yml"))
	for _, match := range regexp.MustCompile(`- alert: (\w+)`).FindAllStringSubmatch(read(t, filepath.Join(dir, "infiniband-rules.yml")), -1) {
		assert.Contains(t, cases, "alertname: "+match[1]+"\n")
	}
}

func TestPromtoolAcceptsMetricsThatHoldEverySeriesOfTheRules(t *testing.T) {
	t.Parallel()
	f := healthyFabric()
	f.Node("node06").Rename(hostileName)
	s := startCollector(t, f, "fabric_lanes = on\n")
	s.bounce(f.Port("leaf3:1"))
	f.Port("leaf2:2").Add(mad.SymbolErrors, 100)
	s.awaitOpen("link_errors", 1)
	page := get(t, "http://"+s.StartProxy()+"/metrics?names=infiniband")

	for _, name := range s.proxiedSeries() {
		assert.True(t, strings.Contains(page, "\n"+name+"{"), "no series %s", name)
	}
	check := s.command("promtool", "check", "metrics")
	check.Stdin = strings.NewReader(page)
	remarks, _ := check.CombinedOutput()
	// The page must parse. The only remarks allowed are advice on names, such as _total for counters.
	for line := range strings.Lines(string(remarks)) {
		assert.Regexp(t, `^infiniband_\w+ (.* should (not )?(have "_\w+" suffix|include type)|use base unit "bytes" instead of "bits")`, line)
	}
}

func TestPrometheusJoinsTwoCollectorsAndRaisesOneAlertForEachFinding(t *testing.T) {
	t.Parallel()
	f := healthyFabric()
	shares := startShares(t, f)
	central := pmproxy.startPrometheus(shares...)
	query := central.query

	central.await("two scrapes of both", func() bool {
		return strings.Count(query("count by (instance) (rate(infiniband_fabric_port_out_bytes[1m]))"), "=>") == 2
	})
	assert.ElementsMatch(t, keys(f.LinkedPorts()), portKey.FindAllString(query("count by (instname, instance) (infiniband_fabric_port_out_bytes)"), -1))
	assert.NotContains(t, query("ALERTS"), "=>")

	// The ends of these cables fall to different collectors.
	var shared []*sim.Port
	const portMetric = "infiniband.fabric.port.up"
	first := portKey.FindAllString(fmt.Sprint(central.Info(portMetric)[portMetric]), -1)
	for _, p := range f.LinkedPorts() {
		if !p.Node.IsSwitch() && p.Node != f.Origin().Node && slices.Contains(first, key(p)) != slices.Contains(first, key(p.Peer())) {
			shared = append(shared, p)
		}
	}
	require.GreaterOrEqual(t, len(shared), 3)
	bad, planned, atLimit := shared[0], shared[1], shared[2]
	for _, s := range shares {
		s.mute(planned.Node.Name(), "--for", "1h", "--reason", "new cable")
	}
	for port, count := range map[*sim.Port]uint64{bad: 11, planned: 11, atLimit: 10} {
		port.Add(mad.SymbolErrors, count)
		port.Peer().Add(mad.SymbolErrors, count)
	}
	awaitAlert := func(name, link string) {
		central.await(name+" at "+link, func() bool {
			return strings.Contains(query(`ALERTS{alertname="`+name+`", alertstate="firing"}`), link)
		})
	}
	linkOf := func(host *sim.Port) string {
		return fmt.Sprintf(`link="%s port %d - %s port 1"`, host.Peer().Node.Name(), host.Peer().Number, host.Node.Name())
	}
	central.await("two findings", func() bool { return strings.Count(query("infiniband_finding_severity"), "=>") == 2 })
	awaitAlert("InfiniBandLinkErrors", linkOf(bad))
	pulled := linkOf(atLimit)
	atLimit.Pull()
	awaitAlert("InfiniBandLinkDown", pulled)
	assert.Equal(t, 2, strings.Count(query("count_over_time(ALERTS[1h])"), "=>"), "every alert that there has been")

	scraped := query(`count by (__name__) ({job="infiniband"})`)
	for _, name := range central.proxiedSeries() {
		assert.True(t, strings.Contains(scraped, name+" ") || name == "infiniband_finding_brief_severity", name) // Nothing has been mended.
	}

	for _, s := range shares {
		s.mute("--end", planned.Node.Name())
	}
	awaitAlert("InfiniBandLinkErrors", linkOf(planned))
}
