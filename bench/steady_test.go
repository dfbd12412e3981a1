package bench

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pmdaib/internal/device/ibsim"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/readtest"
	"pmdaib/mad"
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
			served := ibtest.Serve(b, simulated)
			before := liveHeap()

			swept := make(chan time.Duration, 1000)
			machine := readtest.NewMachine(b, simulated.Origin())
			machine.Transport = func(*sim.Port) mad.Transport {
				conn, err := ibsim.Dial(served.Name, "")
				require.NoError(b, err)
				return conn
			}
			machine.Swept = func(took time.Duration) { swept <- took }
			cfg := machine.Start("sweep = 1s", machine.FabricLine(0)).Collectors()[0].Snapshot().Config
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
