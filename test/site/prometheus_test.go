package site

import (
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/testutil/pcptest"
	"pmdaib/internal/testutil/testenv"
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

func TestPrometheusJoinsTwoCollectorsAndRaisesAnAlert(t *testing.T) {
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

	scraped := query(`count by (__name__) ({job="infiniband"})`)
	for _, name := range seriesName.FindAllString(read(t, central.Path("etc/prometheus/infiniband-rules.yml")), -1) {
		assert.Equal(t, name != "infiniband_fabric_port_fec_uncorrectable", strings.Contains(scraped, name+" "), name)
	}

	bad := f.Port("leaf1:2")
	bad.MakeBad()
	central.await("the alert", func() bool {
		return strings.Contains(query(`ALERTS{alertname="InfiniBandSymbolErrors", alertstate="firing"}`), key(bad))
	})
}
