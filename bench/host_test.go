package bench

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pmdaib/internal/device/host"
	"pmdaib/internal/testutil/hosttest"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/pcptest"
)

// BenchmarkEightAdapters times a fetch of every metric through pmcd, in turn
// with a plain read of each file of the captured tree.
func BenchmarkEightAdapters(b *testing.B) {
	const runs = 301
	tree := hosttest.Captured(b, hosttest.EightAdapters)
	var paths []string
	for _, pattern := range []string{"*/*_*", "*/ports/*/*ate", "*/ports/*/link_layer", "*/ports/*/*counters/*"} {
		for _, file := range tree.Glob(pattern) {
			paths = append(paths, tree.Path(file))
		}
	}
	pmcd := pcptest.Start(b, pcptest.InfiniBand(b, []string{host.RootVariable + "=" + tree.Root}, ibtest.Binary(b)))
	client := pmcd.Connect()
	metrics, err := client.Lookup("infiniband")
	require.NoError(b, err)

	var fetches, reads []time.Duration
	values := 0
	for b.Loop() {
		for range runs {
			start := time.Now()
			sample, err := client.Fetch(metrics)
			fetches = append(fetches, time.Since(start))
			require.NoError(b, err)
			values = 0
			for i := range metrics {
				values += sample.Count(i)
			}
			require.Greater(b, values, len(paths))

			start = time.Now()
			for _, path := range paths {
				if _, err := os.ReadFile(path); err != nil {
					b.Fatal(err)
				}
			}
			reads = append(reads, time.Since(start))
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(len(paths)), "files")
	b.ReportMetric(float64(values), "values")
	b.ReportMetric(milliseconds(median(fetches)), "fetch-ms")
	b.ReportMetric(milliseconds(median(reads)), "read-ms")
	b.ReportMetric(float64(median(fetches))/float64(median(reads)), "fetch/read")
	b.ReportMetric(float64(pmcd.AgentRSS())/1e6, "agent-MB")
}
