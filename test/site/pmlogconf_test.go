package site

import (
	"encoding/binary"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/fabric"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

var (
	groupLine    = regexp.MustCompile(`(?m)^#\+ infiniband/([\w-]+):(\w):`)
	loggedMetric = regexp.MustCompile(`(?m)^\t(infiniband\.\S+)`)
	logInterval  = regexp.MustCompile(`(?m)^log advisory on (default|\d+ minutes)`)
)

// pmlogconf makes or refreshes the config, as pmlogger_check does.
func (s *site) pmlogconf() string {
	s.t.Helper()
	s.run("pmlogconf", "-c", "-r", "-q", s.Path("config.pmlogger"))
	return read(s.t, s.Path("config.pmlogger"))
}

// groupStates gives each group y for on, n for offered or x for left out.
func groupStates(config string) map[string]string {
	states := map[string]string{}
	for _, match := range groupLine.FindAllStringSubmatch(config, -1) {
		states[match[1]] = match[2]
	}
	return states
}

func loggedMetrics(config string) []string {
	var names []string
	for _, match := range loggedMetric.FindAllStringSubmatch(config, -1) {
		names = append(names, match[1])
	}
	return names
}

// record runs pmlogger on a config, faster than that asks.
func (s *site) record(name, config string, samples int) (archive string) {
	s.t.Helper()
	path := s.write(name+".config", logInterval.ReplaceAllString(config, "log advisory on 1 sec"))
	log := s.run("pmlogger", "-c", path, "-s", fmt.Sprint(samples), "-l", "-", s.Path(name))
	assert.NotRegexp(s.t, `(?i)warning|error`, log)
	return s.Path(name)
}

func (s *site) assertArchiveHolds(config string) {
	s.t.Helper()
	archive := s.record("archive", config, 8)
	s.run("pmlogcheck", archive)
	summary := s.run("pmdumplog", archive)
	for _, metric := range loggedMetrics(config) {
		hasValues := regexp.MustCompile(`\(` + regexp.QuoteMeta(metric) + `\):\s+(inst \[|value)`).MatchString(summary)
		// The simulator has no board, and no fault here is mended.
		assert.True(s.t, hasValues || metric == "infiniband.hca.board_id" || metric == "infiniband.finding.brief.severity", metric)
	}
}

func TestAHostLogsItsOwnPorts(t *testing.T) {
	t.Parallel()
	s := startSite(t, healthyFabric(), "")
	config := s.pmlogconf()
	assert.Equal(t, map[string]string{"host": "y", "host-identity": "y", "fabric-summary": "x", "fabric-ports": "x"}, groupStates(config))
	s.assertArchiveHolds(config)

	s.Configure(collectorConfig)
	s.Restart()
	assert.Equal(t, "y", groupStates(s.pmlogconf())["fabric-summary"], "a host that becomes a collector")
}

func TestACollectorLogsEveryPortOnlyIfChosen(t *testing.T) {
	t.Parallel()
	f := healthyFabric()
	_, err := f.Plant(1) // so that the lists of the worst links have entries
	require.NoError(t, err)
	s := startCollector(t, f, "")
	config := s.pmlogconf()
	assert.Equal(t, map[string]string{"host": "y", "host-identity": "y", "fabric-summary": "y", "fabric-ports": "n"}, groupStates(config))
	assert.NotContains(t, config, "infiniband.fabric.port.")

	s.write("config.pmlogger", strings.Replace(config, "fabric-ports:n:", "fabric-ports:y:", 1))
	config = s.pmlogconf()
	require.Equal(t, "y", groupStates(config)["fabric-ports"], "a choice must outlast the nightly refresh")
	require.Contains(t, config, "infiniband.fabric.port.out.bytes")
	s.assertArchiveHolds(config)
	assert.Regexp(t, `/link_errors/.* has errors`, s.run("pmrep", "-a", s.Path("archive"), "-S", "+1.5sec", ":ib-findings"))
}

func TestABurstBetweenTwoSamplesIsInTheArchive(t *testing.T) {
	t.Parallel()
	f := healthyFabric()
	s := startCollector(t, f, "")
	// The test takes the samples itself, so that the faults are sure to fall between them.
	config := s.write("burst.config", logInterval.ReplaceAllString(s.pmlogconf(), "log advisory on 1 hour"))
	sample := func(name string) string {
		s.run("pmlogger", "-c", config, "-T", "1sec", "-l", "-", s.Path(name))
		return s.Path(name)
	}
	before := sample("before")
	f.Port("leaf1:2").Add(mad.SymbolErrors, 40_000)
	s.bounce(f.Port("leaf2:2"))
	s.awaitOpen("link_errors", 1)
	s.run("pmlogextract", before, sample("after"), s.Path("archive"))

	assert.Regexp(t, `link_errors/.* leaf1 port 2 - node02 port 1"\] value "The link .* has errors`, s.run("pmdumplog", s.Path("archive"), "infiniband.finding.text"))
	assert.Regexp(t, `link_down/.* leaf2 port 2 - node06 port 1"\] value 2`, s.run("pmdumplog", s.Path("archive"), "infiniband.finding.brief.severity"))
	assert.Regexp(t, `(?s)/link_down"\] value 0\n.*/link_down"\] value 1\n`, s.run("pmdumplog", s.Path("archive"), "infiniband.finding.opened"))
}

// The collector's own adapter has no FEC counters here, so any query for them
// or for details has gone out to the fabric.
func TestDefaultsAddNoQueriesToASweep(t *testing.T) {
	t.Parallel()
	f := healthyFabric()
	f.Origin().SetLink(mad.Link{Width: mad.Width4x, Speed: mad.QDR})
	s := startCollector(t, f, "")

	p := s.startPmie()
	s.record("archive", s.pmlogconf(), 8)
	p.awaitFalse("host.congestion", "host.symbol_errors")

	stats, ports := f.Stats(), len(f.LinkedPorts())
	assert.Greater(t, stats.Count(mad.ClassPMA, mad.AttrPortCountersExtended), 2*ports)
	assert.Less(t, stats.Count(mad.ClassPMA, mad.ExtendedSpeeds.Attribute), ports, "only the turns at the FEC blocks")
	for _, layout := range []*mad.Layout{mad.RcvErrorDetails, mad.XmitDiscardDetails, mad.XmitDataSL, mad.RcvDataSL} {
		assert.Zero(t, stats.Count(mad.ClassPMA, layout.Attribute))
	}
}

// BenchmarkArchiveGrowth reports what each group adds to an archive in a day,
// before compression, on a host with one port and on Selene's collector.
func BenchmarkArchiveGrowth(b *testing.B) {
	topology, err := fabric.Load(testenv.Corpus(b, testenv.Selene))
	require.NoError(b, err)
	f := sim.New(topology)
	f.SetVariedLoad(0.2, 1)
	s := startCollector(b, f, "")
	for group, samplesPerDay := range map[string]int{"host": 1440, "fabric-summary": 1440, "fabric-ports": 288} {
		metrics := loggedMetrics(read(b, s.Path("var/config/pmlogconf/infiniband", group)))
		archive := s.record(group, "log mandatory on 4 sec {\n"+strings.Join(metrics, "\n")+"\n}\n", 5)
		sizes, metadata := recordSizes(read(b, archive+".0")), len(read(b, archive+".meta"))
		b.Logf("%s: records of %d bytes, and %d of metadata", group, sizes, metadata)
		b.ReportMetric(float64(slices.Max(sizes)*samplesPerDay+metadata)/1e6, group+"-MB/day")
	}
}

// recordSizes walks an archive's volume, in which each record starts with its length.
func recordSizes(volume string) []int {
	var sizes []int
	for rest := []byte(volume); len(rest) > 0; rest = rest[sizes[len(sizes)-1]:] {
		sizes = append(sizes, int(binary.BigEndian.Uint32(rest)))
	}
	return sizes
}
