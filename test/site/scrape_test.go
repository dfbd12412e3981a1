package site

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/job"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/slurmtest"
	"pmdaib/mad"
)

const (
	everything = "?include[]=infiniband"
	// markup would end a label, start a series or break the encoding if it were not kept as text.
	markup = "<b>\"} 7\nforged{a=\"\\\xffé"
	// markupAsText is how it reads once Prometheus has parsed it.
	markupAsText = `<b>"} 7 forged{a="\?é`
)

// slurmWith returns the environment in which squeue lists job 4242, with markup for a name.
func slurmWith(t *testing.T, nodes string) string {
	return slurmtest.NewSqueue(t, job.Job{Number: 4242, ID: "4242", Start: time.Now(), Nodes: nodes, User: "ada", Partition: "batch", Name: markup}).Env()
}

func (s *site) scrape(parameters string) string {
	return get(s.t, "http://"+s.web+"/metrics"+parameters)
}

func TestPromtoolHasNoRemarkOnTheAgentsOwnPages(t *testing.T) {
	t.Parallel()
	f := healthyFabric()
	f.Node("node06").Rename(markup)
	f.Node("spine1").Rename(markup)
	f.Port("leaf2:2").SetCable(sim.Cable{Kind: sim.AOC, Vendor: `a"\` + "\n\xff"})
	f.Port("leaf2:2").AddField(mad.ExtendedSpeedsRSFEC, mad.RSLaneCorrectedSymbols+3, 7)
	s := startCollector(t, f, "fabric_lanes = on\ndiagnostics = 1s\njobs = slurm\n", slurmWith(t, "node[01-03]"))
	f.Port("leaf2:2").Add(mad.SymbolErrors, 100)
	for _, name := range []string{
		"finding_info", "job_out_bytes_per_second", "fabric_port_cable_info", "fabric_port_module_rx_power_watts",
		"fabric_device_temperature_celsius", "fabric_port_lane_corrected_symbols_total", "port_out_packets_total",
	} {
		s.await(name, func() bool { return strings.Contains(s.scrape(everything), "\ninfiniband_"+name+"{") })
	}
	lane := fmt.Sprintf(`\ninfiniband_fabric_port_lane_corrected_symbols_total\{guid="%v",tier="\w+",port="2",lane="3"\} 7\n`, f.Node("leaf2").GUID)
	s.await("a lane's count", func() bool { return regexp.MustCompile(lane).MatchString(s.scrape(everything)) })
	for _, parameters := range []string{"", everything} {
		page := s.scrape(parameters)
		check := s.command("promtool", "check", "metrics")
		check.Stdin = strings.NewReader(page)
		remarks, err := check.CombinedOutput()
		assert.NoError(t, err)
		assert.Empty(t, string(remarks))

		seen := map[string]bool{}
		for line := range strings.Lines(page) {
			require.Regexp(t, `^(# (HELP|TYPE) )?infiniband_`, line)
			if series, _, labelled := strings.Cut(line, `"} `); labelled && !strings.HasSuffix(series, `\`) {
				require.False(t, seen[series], "twice: %s", line)
				seen[series] = true
			}
		}
	}
}

func TestTheDefaultPageHoldsEverySeriesOfPortsThatTheRulesRead(t *testing.T) {
	t.Parallel()
	s := startCollector(t, healthyFabric(), "")
	s.await("the host's ports", func() bool { return strings.Contains(s.scrape(""), "\ninfiniband_port_out_tick_seconds{") })
	page := s.scrape("")
	names := regexp.MustCompile(`infiniband_port_\w+_(total|seconds)\b`).FindAllString(read(t, s.Path("etc/prometheus/infiniband-rules.yml")), -1)
	require.NotEmpty(t, names)
	for _, name := range names {
		assert.True(t, strings.Contains(page, "\n"+name+"{"), "no series %s", name)
	}
}

func TestParametersChooseTheSeries(t *testing.T) {
	t.Parallel()
	s := startCollector(t, healthyFabric(), "")
	const packets, symbols = "\ninfiniband_fabric_port_out_packets_total{", "\ninfiniband_fabric_port_errors_symbol_total{"
	ports := len(healthyFabric().LinkedPorts())
	s.await("traffic", func() bool { return strings.Count(s.scrape(everything), packets) == ports })
	for parameters, want := range map[string][2]int{
		"": {0, ports},
		"?include[]=infiniband_fabric_port_out_packets":                                    {ports, ports},
		"?exclude[]=infiniband_fabric_port":                                                {0, 0},
		"?exclude[]=infiniband_fabric_port&include[]=infiniband_fabric_port_errors_symbol": {0, ports},
	} {
		page := s.scrape(parameters)
		assert.Equal(t, want, [2]int{strings.Count(page, packets), strings.Count(page, symbols)}, parameters)
		assert.Contains(t, page, "\ninfiniband_finding_verdict{", parameters)
	}

	client := http.Client{Transport: &http.Transport{DisableCompression: true, DisableKeepAlives: true}}
	for _, c := range []struct {
		parameters, accepted string
		status               int
		encoding, start      string
	}{
		{"", "", http.StatusOK, "", "# HELP"},
		{"", "gzip;q=0, identity", http.StatusOK, "", "# HELP"},
		{"", "br, gzip", http.StatusOK, "gzip", "\x1f\x8b"},
		{"?include[]=nothing", "", http.StatusBadRequest, "", "no series has a name"},
		{"?names=infiniband", "", http.StatusBadRequest, "", "unknown parameter"},
	} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+s.web+"/metrics"+c.parameters, nil)
		require.NoError(t, err)
		request.Header.Set("Accept-Encoding", c.accepted)
		response, err := client.Do(request)
		require.NoError(t, err)
		body, err := io.ReadAll(response.Body)
		response.Body.Close()
		require.NoError(t, err)
		assert.Equal(t, c.status, response.StatusCode, c)
		assert.Equal(t, c.encoding, response.Header.Get("Content-Encoding"), c)
		assert.True(t, strings.HasPrefix(string(body), c.start), "%v: %.80q", c, body)
	}
}

func TestScrapesSendNoMAD(t *testing.T) {
	t.Parallel()
	f := healthyFabric()
	s := startSite(t, f, "fabric via ibsim0:1\nsweep = 1h\nrediscover = 1h\n")
	s.AwaitLog("serving the web")
	const series = "\ninfiniband_fabric_port_errors_symbol_total{"
	ports := len(f.LinkedPorts())
	s.await("a sweep", func() bool { return strings.Count(s.scrape(""), series) == ports })
	received := func() (total int) {
		for _, node := range f.Nodes() {
			smps, counterQueries := node.Received()
			total += smps + counterQueries
		}
		return total
	}
	// The agent has work of its own now and then, so one silent burst is the proof.
	s.await("scrapes without a MAD", func() bool {
		before := received()
		var scrapes sync.WaitGroup
		for range 4 {
			scrapes.Go(func() {
				page := s.scrape(everything)
				assert.Equal(t, ports, strings.Count(page, series))
				assert.Contains(t, page, "\ninfiniband_port_out_bytes_total{")
			})
		}
		scrapes.Wait()
		return received() == before
	})
}

// The scrapes come at odd times, since counters that are not equally old give the right rate on a regular beat.
func TestAnyTwoScrapesGiveTheTrueRate(t *testing.T) {
	t.Parallel()
	f := healthyFabric()
	s := startCollector(t, f, "")
	for name, pattern := range map[string]string{
		"from the sweeps": `infiniband_fabric_port_out_bytes_total\{[^}]*host="node01"[^}]*port="1"\} (\d+)()\n`,
		"of a local port": `infiniband_port_out_bytes_total\{[^}]*\} (\d+) (\d+)\n`,
	} {
		// A sample has its own time, or else that of the request, which is known only to lie within it.
		sample := func() (bytes float64, at time.Time, found bool) {
			at = time.Now()
			match := regexp.MustCompile(pattern).FindStringSubmatch(s.scrape(""))
			if match == nil {
				return 0, at, false
			}
			if stamp, err := strconv.ParseInt(match[2], 10, 64); err == nil {
				at = time.UnixMilli(stamp)
			}
			bytes, err := strconv.ParseFloat(match[1], 64)
			return bytes, at, err == nil
		}
		// A busy machine can hold up any one request, so three right rates in a row are enough.
		right := 0
		s.await("true rates "+name, func() bool {
			first, start, hasFirst := sample()
			time.Sleep(1300 * time.Millisecond)
			last, end, hasLast := sample()
			right++
			if share := (last - first) / end.Sub(start).Seconds() / f.Origin().Traffic(); !hasFirst || !hasLast || !(share > 0.95 && share < 1.05) {
				right = 0
			}
			return right == 3
		})
	}
}

func TestNoTwoCablesShareALinkEvenIfAllNodesShareAName(t *testing.T) {
	t.Parallel()
	f := healthyFabric()
	for _, node := range f.Nodes() {
		node.Rename("twin")
	}
	ends := map[string]int{}
	page := startCollector(t, f, "").scrape("")
	for _, match := range regexp.MustCompile(`\ninfiniband_fabric_port_info\{.*link="(.*)"`).FindAllStringSubmatch(page, -1) {
		ends[match[1]]++
	}
	assert.Len(t, ends, len(f.LinkedPorts())/2)
	for link, count := range ends {
		assert.Equal(t, 2, count, link)
	}
}

func TestAHostWithoutAFabricLineServesItsOwnPorts(t *testing.T) {
	t.Parallel()
	s := startSite(t, healthyFabric(), "")
	s.AwaitLog("serving the web")
	page := s.scrape(everything)
	assert.Contains(t, page, "\ninfiniband_port_up{name=\""+localPort+`",device="ibsim0",port="1"} 1`)
	assert.NotContains(t, page, "infiniband_fabric_")
}
