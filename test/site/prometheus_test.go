package site

import (
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/pcptest"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

var seriesName = regexp.MustCompile(`infiniband_\w+`)

func get(t *testing.T, url string) string {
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

func TestPrometheusRulesPassTheirUnitTests(t *testing.T) {
	t.Parallel()
	testenv.Slow(t)
	dir := filepath.Join(testenv.Root(), "pcp/prometheus")
	for _, args := range [][]string{{"check", "config", "infiniband-scrape.yml"}, {"test", "rules", "testdata/rules_test.yml"}} {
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
	f.Port("leaf2:2").Add(mad.SymbolErrors, 100)
	s.awaitOpen("link_errors", 1)
	page := get(t, "http://"+s.StartProxy()+"/metrics?names=infiniband")

	for _, name := range seriesName.FindAllString(read(t, s.Path("etc/prometheus/infiniband-rules.yml")), -1) {
		assert.True(t, strings.Contains(page, "\n"+name+"{"), "no series %s", name)
	}
	check := s.command("promtool", "check", "metrics")
	check.Stdin = strings.NewReader(page)
	remarks, _ := check.CombinedOutput()
	// The page must parse. The only remarks allowed are advice on names, such as _total for counters.
	for line := range strings.Lines(string(remarks)) {
		assert.Regexp(t, `^infiniband_\w+ .* should (not )?(have "_\w+" suffix|include type)`, line)
	}
}

func TestPrometheusJoinsTwoCollectorsAndRaisesOneAlertForEachFinding(t *testing.T) {
	t.Parallel()
	f := healthyFabric()
	shares := startShares(t, f)
	central, port := shares[0], pcptest.FreePort(t)
	config := strings.NewReplacer(
		`"localhost:44322"`, `"`+shares[0].StartProxy()+`", "`+shares[1].StartProxy()+`"`,
		"scrape_interval: 1m", "scrape_interval: 3s", "scrape_timeout: 50s", "scrape_timeout: 3s",
	).Replace(read(t, central.Path("etc/prometheus/infiniband-scrape.yml")))
	require.NotContains(t, config, "localhost")
	central.background("prometheus", "--web.listen-address=127.0.0.1:"+port, "--storage.tsdb.path="+central.Path("tsdb"),
		"--config.file="+central.write("etc/prometheus/test.yml", config+"global: {evaluation_interval: 1s}\n"))
	pcptest.AwaitListener(t, port)
	query := func(expression string) string {
		output, _ := central.Try("promtool", "query", "instant", "http://127.0.0.1:"+port, expression)
		return output
	}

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
	for _, name := range seriesName.FindAllString(read(t, central.Path("etc/prometheus/infiniband-rules.yml")), -1) {
		assert.Contains(t, scraped, name+" ")
	}

	for _, s := range shares {
		s.mute("--end", planned.Node.Name())
	}
	awaitAlert("InfiniBandLinkErrors", linkOf(planned))
}
