package bench

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"pmdaib/internal/collector"
	"pmdaib/internal/config"
	"pmdaib/internal/port"
	"pmdaib/internal/port/porttest"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/ibtest"
)

// BenchmarkSteadySweep runs a collector in this process, to count what a sweep
// allocates, on a fat tree of Selene's size and on one with ten times its ports.
func BenchmarkSteadySweep(b *testing.B) {
	for _, nodes := range []int{4700, 46000} {
		b.Run(fmt.Sprint("nodes=", nodes), func(b *testing.B) {
			simulated, err := sim.FatTree(nodes)
			require.NoError(b, err)
			simulated.SetVariedLoad(0.3, 1)
			simulated.SetRoundTrip(yardstick)
			uplink := porttest.UplinkThrough(simulated.Origin(), ibtest.Serve(b, simulated).Client())
			before := liveHeap()

			swept := make(chan time.Duration, 1000)
			cfg := config.Default()
			cfg.Sweep = time.Second
			c := collector.New(collector.Options{
				Policy: port.NewPolicy(), Numbers: &porttest.Numbers{}, Claims: &collector.Claims{}, StateDir: b.TempDir(),
				Swept: func(took time.Duration) { swept <- took }, Log: zap.NewNop(),
			}, cfg)
			defer c.Close()
			c.Attach(uplink)
			for range cfg.Images + 2 {
				<-swept
			}

			const sweeps = 7
			var start, end runtime.MemStats
			runtime.ReadMemStats(&start)
			took := medianOf(sweeps, func() time.Duration { return <-swept })
			runtime.ReadMemStats(&end)
			ports := float64(len(simulated.LinkedPorts()))
			report(b, map[string]float64{
				"ports": ports, "sweep-ms": milliseconds(took), "us/port": float64(took.Microseconds()) / ports,
				"live-B/port":        float64(liveHeap()-before) / ports,
				"allocated-kB/sweep": float64(end.TotalAlloc-start.TotalAlloc) / sweeps / 1e3,
			})
		})
	}
}

func liveHeap() uint64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}
