package site

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

type dashboard struct {
	UID        string
	Templating struct {
		List []struct{ Name, Type, Query string }
	}
	Panels []struct {
		Title   string
		Targets []struct{ Expr, LegendFormat string }
	}
}

// series is one result of a query.
type series struct {
	Metric map[string]string
	Value  [2]json.Number
}

func (p prometheus) results(t *testing.T, expression string) []series {
	var answer struct{ Data struct{ Result []series } }
	require.NoError(t, json.Unmarshal([]byte(get(t, p.address+"/api/v1/query?query="+url.QueryEscape(expression))), &answer))
	return answer.Data.Result
}

// shown is a series that a panel must have: a text in its legend or its row, and the range of its value.
type shown struct {
	text      string
	low, high float64
}

func near(text string, value float64) shown { return shown{text, 0.9 * value, 1.1 * value} }

func (want shown) isAmong(results []series, legend string) bool {
	return slices.ContainsFunc(results, func(s series) bool {
		text := strings.Join(slices.Sorted(maps.Values(s.Metric)), "|")
		if legend != "" {
			text = regexp.MustCompile(`\{\{\w+}}`).ReplaceAllStringFunc(legend, func(label string) string { return s.Metric[strings.Trim(label, "{}")] })
		}
		value, err := strconv.ParseFloat(string(s.Value[1]), 64)
		return err == nil && strings.Contains(text, want.text) && value >= want.low && value <= want.high
	})
}

func TestEveryQueryOfTheDashboardsShowsWhatWasPlanted(t *testing.T) {
	t.Parallel()
	const (
		link, pulledLink = "leaf1 port 2 - node02 mlx5_0 port 1", "leaf2 port 2 - node06 port 1"
		hotLink          = "leaf1 port 3 - node03 port 1"
		capacity         = 25e9
	)
	f := healthyFabric()
	f.Node("node02").Rename("node02 mlx5_0")
	f.Node("node05").Rename(markup)
	bad, hot := f.Port("leaf1:2"), f.Port("leaf1:3").Peer()
	for _, p := range []*sim.Port{bad, hot} {
		p.SetOffer(mad.Offer{Widths: mad.WidthSet(mad.Width4x), Speeds: 1 << mad.HDR})
		p.Peer().SetOffer(mad.Offer{Widths: mad.WidthSet(mad.Width4x), Speeds: 1 << mad.HDR})
		p.SetLink(mad.Link{Width: mad.Width4x, Speed: mad.HDR})
	}
	bad.SetCable(sim.Cable{Kind: sim.AOC, Serial: "SN-BAD"})
	bad.SetTraffic(2e9)
	bad.Peer().SetTraffic(3e9)
	hot.SetTraffic(0.9 * capacity)
	s := startCollector(t, f, "diagnostics = 1s\nrediscover = 2s\njobs = slurm\n", slurmWith(t, "node[02-03]"))
	server := ownPage.startPrometheus(s)
	links := float64(len(f.LinkedPorts()) / 2)

	bad.SetRate(mad.SymbolErrors, 100)
	bad.SetRate(mad.RcvErrors, 20)
	bad.SetRate(mad.XmitDiscards, 50)
	bad.SetStall(0.6)
	bad.Peer().SetStall(0.1)
	bad.SetBER(sim.BER{Raw: 1e-5, Effective: 1e-7})
	bad.ClearBitErrors()
	bad.SetModuleTemperature(95)
	f.Port("leaf2:2").Pull()
	f.Port("leaf2:3").SetLink(mad.Link{Width: mad.Width1x, Speed: f.Port("leaf2:3").Link().Speed})
	f.Node("node09").SetSilence(sim.Silent)

	const atSwitch, atHost = "leaf1 port 2", "node02 mlx5_0 port 1"
	some := func(text string) shown { return shown{text, 1e-20, 1e20} }
	planted := map[string][]shown{
		"fabric/Verdict": {near("", 2)}, "fabric/Links up": {{"", links - 2, links - 1}}, "fabric/Links down": {near("", 1)},
		"fabric/Links degraded": {near("", 1)}, "fabric/Silent nodes": {near("", 1)}, "fabric/Age of the sweep": {{"", 0, 5}},
		"fabric/Open findings": {some(pulledLink)}, "fabric/Findings by kind": {near("link_down", 1)}, "fabric/Sent by each tier": {some("spine")},
		"fabric/Busiest links": {near(hotLink, 0.9)}, "fabric/Most stalled links": {near(link, 0.6)},
		"fabric/Symbol errors": {near(link, 6000)}, "fabric/Discarded packets": {near(link, 3000)},
		"fabric/Busiest hosts": {near("node03", 0.9*capacity)}, "fabric/Busiest jobs": {near(markupAsText, 0.9*capacity+3e9)},

		"link/Open findings": {some("optics")}, "link/Ends": {near("node02 mlx5_0", capacity)}, "link/Cable": {some("SN-BAD")},
		"link/Sent": {near(atHost, 3e9)}, "link/Stalled": {near(atSwitch, 0.6)}, "link/Errors a minute": {near(atSwitch, 6000), near(atSwitch, 1200)},
		"link/Discarded packets a minute": {near(atSwitch, 3000)}, "link/Past findings": {some("discards")},
		"link/Bit error ratio":    {near(atSwitch, 1e-5), near(atSwitch, 1e-7)},
		"link/Module temperature": {near(atSwitch, 95)}, "link/Light received": {{atSwitch + " lane 0", 1e-4, 1e-2}},

		"host/Open findings": {some("optics")}, "host/Ports": {near(link, capacity)},
		"host/Sent": {near("mlx5_0 port 1", 3e9)}, "host/Received": {near("mlx5_0 port 1", 2e9)},
		"host/The host waits for the fabric": {near("mlx5_0 port 1", 0.1)}, "host/The fabric waits for the host": {near(link, 0.6)},
		"host/Symbol errors a minute, at both ends": {near(link, 6000)}, "host/Discarded packets a minute, at both ends": {near(link, 3000)},
		"host/Jobs": {some("4242")}, "host/Firmware": {some("mlx5_0")},

		"job/Job": {some("node[02-03]")}, "job/Nodes": {near("", 2)}, "job/Ports": {near("", 2)}, "job/Findings": {some("")},
		"job/Open findings at its hosts": {some(link)}, "job/Traffic": {near("sent", 0.9*capacity+3e9), some("received")},
		"job/Stalled":          {near("mean", 0.05), near("worst port", 0.1)},
		"job/Hosts by traffic": {near("node02", 3e9)}, "job/Hosts by stall": {near("node02", 0.1)},
	}
	chosen := map[string]string{"instance": s.web, "link": link, "host": "node02", "job_id": "4242"}
	check := func(name, expression, legend string, want shown) {
		expression = regexp.MustCompile(`\$\w+`).ReplaceAllStringFunc(expression, func(variable string) string {
			if variable == "$__rate_interval" {
				return "12s"
			}
			return chosen[variable[1:]]
		})
		var results []series
		if !testenv.Until(func() bool {
			results = server.results(t, expression)
			return want.isAmong(results, legend)
		}) {
			require.Fail(t, fmt.Sprintf("%s lacks %v", name, want), "%s\n%v", expression, results)
		}
	}
	s.await("Prometheus", func() bool { return strings.Contains(server.query("up == 1"), "=>") })

	paths, err := filepath.Glob(s.Path("etc/grafana/*.json"))
	require.NoError(t, err)
	queries := map[string]string{}
	for _, path := range paths {
		var d dashboard
		require.NoError(t, json.Unmarshal([]byte(read(t, path)), &d))
		for _, variable := range d.Templating.List {
			if variable.Type == "query" {
				expression := regexp.MustCompile(`^label_values\((.*), (\w+)\)$`).ReplaceAllString(variable.Query, "group by ($2) ($1)")
				check(variable.Name, expression, "", some(chosen[variable.Name]))
			}
		}
		for _, panel := range d.Panels {
			name := strings.TrimPrefix(d.UID, "infiniband-") + "/" + panel.Title
			require.Len(t, planted[name], len(panel.Targets), name)
			for i, target := range panel.Targets {
				check(name, target.Expr, target.LegendFormat, planted[name][i])
				queries[name] = target.Expr
			}
		}
	}
	assert.Len(t, queries, len(planted))

	_, examples, _ := strings.Cut(read(t, filepath.Join(testenv.Root(), "docs/web.md")), "```promql\n")
	examples, _, found := strings.Cut(examples, "```")
	require.True(t, found)
	for example := range strings.Lines(examples) {
		if !strings.HasPrefix(example, "#") {
			check("an example in the manual", example, "", some(""))
		}
	}

	// A link that is down can still be looked up, and so can one whose name was made to end a query's string.
	chosen["link"], chosen["host"] = pulledLink, "node06"
	check("a pulled link's findings", queries["link/Open findings"], "", some("link_down"))
	check("its ends", queries["link/Ends"], "", shown{"node06", 0, 0})
	check("its host's findings", queries["host/Open findings"], "", some("link_down"))
	odd := server.results(t, `infiniband_fabric_port_info{host=~"<b>.*"}`)
	require.Len(t, odd, 1)
	chosen["link"], chosen["host"] = odd[0].Metric["link"], odd[0].Metric["host"]
	check("a link with markup", queries["link/Ends"], "", some(markupAsText))
	check("a host with markup", queries["host/Sent"], "", some(""))
}
