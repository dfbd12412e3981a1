// Package bench times the product beside its peers, through the interfaces that
// users call. `make bench` runs it, and docs/performance.md explains it.
package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/pcptest"
)

const (
	yardstick   = 200 * time.Microsecond
	fabricLine  = "fabric via ibsim0:1\n"
	megabyte    = 1e6
	longestWait = 3 * time.Minute
)

// eightCounters is a typical request: traffic, and the errors that matter most.
func eightCounters(prefix string) []string {
	var names []string
	for _, leaf := range []string{
		"in.bytes", "out.bytes", "in.packets", "out.packets",
		"in.errors.local", "out.errors.drop", "total.errors.symbol", "total.errors.link",
	} {
		names = append(names, prefix+leaf)
	}
	return names
}

func writeConfig(b *testing.B, text string) string {
	b.Helper()
	path := filepath.Join(b.TempDir(), "config")
	require.NoError(b, os.WriteFile(path, []byte(text), 0o644))
	return path
}

func startOurs(b *testing.B, fabric ibtest.Fabric, config string) *pcptest.PMCD {
	b.Helper()
	return pcptest.StartSimulated(b, fabric, config)
}

// fetcher repeats one request on one connection.
type fetcher struct {
	b       *testing.B
	client  *pcptest.Client
	metrics []pcptest.Metric
}

func newFetcher(b *testing.B, pmcd *pcptest.PMCD, names ...string) *fetcher {
	b.Helper()
	client := pmcd.Connect()
	metrics, err := client.Lookup(names...)
	require.NoError(b, err)
	return &fetcher{b, client, metrics}
}

// fetch returns the time taken and the number of values.
func (f *fetcher) fetch() (took time.Duration, values int) {
	start := time.Now()
	sample, err := f.client.Fetch(f.metrics)
	took = time.Since(start)
	require.NoError(f.b, err)
	for i := range f.metrics {
		values += sample.Count(i)
	}
	return took, values
}

// fetchAll returns the time of a fetch that must have so many values.
func (f *fetcher) fetchAll(want int) time.Duration {
	took, values := f.fetch()
	require.Equal(f.b, want, values)
	return took
}

// fetchOnce is a fetch by a new client, as pminfo's is.
func fetchOnce(b *testing.B, pmcd *pcptest.PMCD, names ...string) (took time.Duration, values int) {
	f := newFetcher(b, pmcd, names...)
	defer f.client.Close()
	return f.fetch()
}

// awaitValues waits until a fetch has at least so many values.
func awaitValues(b *testing.B, pmcd *pcptest.PMCD, want int, names ...string) {
	b.Helper()
	require.Eventually(b, func() bool {
		_, values := fetchOnce(b, pmcd, names...)
		return values >= want
	}, longestWait, 100*time.Millisecond)
}

// fabricValue returns a metric that has one value a fabric.
func fabricValue(b *testing.B, pmcd *pcptest.PMCD, name string) (value float64) {
	b.Helper()
	_, _ = fmt.Sscan(pmcd.Info(name)[name]["ibsim0:1"], &value) // 0 if there is none yet
	return value
}

func median(samples []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(samples))[len(samples)/2]
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1e3 }

func peakMegabytes(pmcd *pcptest.PMCD) float64 {
	return float64(pmcd.AgentStatus("VmHWM")) * 1024 / megabyte
}

// privateMegabytes leaves out the pages of files, which the kernel can drop or share.
func privateMegabytes(pmcd *pcptest.PMCD) float64 {
	return float64(pmcd.AgentStatus("RssAnon")) * 1024 / megabyte
}

// report gives the figures of a benchmark that measures for itself.
func report(b *testing.B, figures map[string]float64) {
	b.ReportMetric(0, "ns/op")
	for unit, value := range figures {
		b.ReportMetric(value, unit)
	}
}
