package bench

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"pmdaib/internal/config"
	"pmdaib/internal/fabric"
	"pmdaib/internal/finding"
	"pmdaib/internal/sim"
	"pmdaib/internal/store"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/pcptest"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

// health runs the whole command, whose status is a verdict.
func health(b *testing.B, pmcd *pcptest.PMCD, args ...string) (output string, took time.Duration) {
	command := exec.CommandContext(b.Context(), ibtest.Binary(b), append([]string{"health"}, args...)...)
	command.Env = append(os.Environ(), pmcd.Env()...)
	start := time.Now()
	text, _ := command.CombinedOutput()
	return string(text), time.Since(start)
}

// timeHealth waits for an answer that has some text, and then times it.
func timeHealth(b *testing.B, pmcd *pcptest.PMCD, want string, args ...string) float64 {
	require.Eventually(b, func() bool {
		output, _ := health(b, pmcd, args...)
		return strings.Contains(output, want)
	}, longestWait, 200*time.Millisecond, args)
	return milliseconds(medianOf(9, func() time.Duration {
		output, took := health(b, pmcd, args...)
		require.Contains(b, output, want)
		return took
	}))
}

func findingsFile(pmcd *pcptest.PMCD) string {
	return store.Folder(pmcd.Path("var/config/pmda")).Fabric(config.Via{Device: "ibsim0", Port: 1}).Findings
}

// recordMonth stores a bad month: a finding on some cable every two minutes.
func recordMonth(b *testing.B, path string, topology *fabric.Topology) (count int) {
	var month []*finding.Finding
	for at := time.Now().AddDate(0, 0, -30); at.Before(time.Now().Add(-time.Hour)); {
		for port := range topology.Cables() {
			at = at.Add(2 * time.Minute)
			ends := []finding.End{finding.EndOf(port, nil), finding.EndOf(port.Peer, nil)}
			if until := at.Add(15 * time.Minute); until.Before(time.Now()) {
				month = append(month, &finding.Finding{
					ID: finding.IDOf(finding.LinkErrors, port.Place()), Kind: finding.LinkErrors, Severity: finding.Warning, Since: at, Until: &until, Ends: ends,
					Text: fmt.Sprintf("The link from %v to %v has errors.", ends[0], ends[1]), Advice: strings.Repeat("Reseat it. ", 10),
					Evidence: []finding.Figure{{Name: "symbol_errors", Value: 40, Text: fmt.Sprintf("40 symbol errors at %v in 10s; the limit is 10 in 1m", ends[0])}},
					Changes:  []finding.Change{{At: at, Severity: finding.Warning}},
				})
			}
		}
	}
	history, err := store.OpenHistory(path, zap.NewNop())
	require.NoError(b, err)
	require.NoError(b, history.Record(month, nil, 90*24*time.Hour))
	require.NoError(b, history.Close())
	return len(month)
}

// BenchmarkHealth times the command on Selene in real ibsim, and --direct beside ibqueryerrors, which must discover the fabric too.
func BenchmarkHealth(b *testing.B) {
	s := startSelene(b)
	s.OpenSM()
	relay, figures := s.Relay(yardstick), map[string]float64{}
	topology, err := fabric.Load(testenv.Corpus(b, testenv.Selene))
	require.NoError(b, err)

	start := time.Now()
	theirs := relay.Try("ibqueryerrors", "--skip-sl")
	figures["ibqueryerrors-s"] = time.Since(start).Seconds()
	require.Contains(b, theirs.Stdout, "ports checked", theirs.Stderr)
	relay.ResetLoad()
	const runs = 3
	figures["direct-s"] = medianOf(runs, func() time.Duration {
		start := time.Now()
		ours := relay.Pmdaib("health", "--direct")
		require.Contains(b, ours.Stdout, fmt.Sprintf("in %d links", seleneLinkedPorts/2), ours.Stderr)
		return time.Since(start)
	}).Seconds()
	figures["direct-SMPs"], figures["direct-queries"] = float64(relay.Load().SMPs.Requests)/runs, float64(relay.Load().CounterQueries.Requests)/runs
	figures["times-faster"] = figures["ibqueryerrors-s"] / figures["direct-s"]

	pmcd := pcptest.New(b)
	figures["month-findings"] = float64(recordMonth(b, findingsFile(pmcd), topology))
	pmcd.Configure(fabricLine)
	pmcd.Start(pcptest.Simulated(b, relay.Fabric))
	figures["health-ms"] = timeHealth(b, pmcd, fmt.Sprintf("in %d links", seleneLinkedPorts/2))
	var hosts []string
	for i := len(topology.Nodes) - 1; len(hosts) < 256; i -= 16 {
		hosts = append(hosts, topology.Nodes[i].GUID.String())
	}
	figures["month-ms"] = timeHealth(b, pmcd, "link_errors", "--since", "31d")
	figures["month-of-256-nodes-ms"] = timeHealth(b, pmcd, "link_errors", "--since", "31d", "--nodes", strings.Join(hosts, ","))
	figures["256-nodes-ms"] = timeHealth(b, pmcd, "256 nodes", "--nodes", strings.Join(hosts, ","))
	report(b, figures)
}

// BenchmarkStorm gives errors to every one of a fat tree's 12,000 links at once.
func BenchmarkStorm(b *testing.B) {
	simulated, err := sim.FatTree(4500)
	require.NoError(b, err)
	simulated.SetRoundTrip(yardstick)
	pmcd := startOurs(b, ibtest.Serve(b, simulated), fabricLine+"sweep = 2s\n")
	figures := map[string]float64{"calm-ms": timeHealth(b, pmcd, "HEALTHY")}
	figures["calm-MB"] = peakMegabytes(pmcd)
	for _, port := range simulated.LinkedPorts() {
		port.SetRate(mad.SymbolErrors, 100)
	}
	figures["storm-ms"] = timeHealth(b, pmcd, ": 10001 ")
	time.Sleep(70 * time.Second) // The evidence is stored again each minute.
	output, _ := health(b, pmcd)
	_, instances := fetchOnce(b, pmcd, "infiniband.finding.severity")
	file, err := os.Stat(findingsFile(pmcd))
	require.NoError(b, err)
	figures["lines"], figures["instances"] = float64(strings.Count(output, "\n")), float64(instances)
	figures["storm-MB"], figures["file-MB"] = peakMegabytes(pmcd), float64(file.Size())/megabyte
	report(b, figures)
}
