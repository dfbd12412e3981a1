package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/pcptest"
)

// BenchmarkLocalPort fetches every metric that the stock agent has, on one port.
func BenchmarkLocalPort(b *testing.B) {
	fabric := ibtest.StartIbsim(b, ibtest.SmallTopology())
	fabric.At("node4").OpenSM()
	relay := fabric.Relay(yardstick)
	stock, ours := pcptest.Start(b, pcptest.Stock(b, relay.Env())), startOurs(b, relay.Fabric, "")
	theirs := newFetcher(b, stock, "infiniband")
	var names []string
	for _, metric := range theirs.metrics {
		names = append(names, metric.Name)
	}
	mine := newFetcher(b, ours, names...)

	for _, roundTrip := range []time.Duration{yardstick, 0} {
		b.Run(fmt.Sprintf("rtt=%dus", roundTrip.Microseconds()), func(b *testing.B) {
			relay.SetRoundTrip(roundTrip)
			var ourTimes, stockTimes []time.Duration
			for range 500 {
				stockTime, stockValues := theirs.fetch()
				ourTime, ourValues := mine.fetch()
				require.Equal(b, stockValues+2, ourValues, "ours has two more high-water marks")
				ourTimes, stockTimes = append(ourTimes, ourTime), append(stockTimes, stockTime)
			}
			report(b, map[string]float64{
				"pmdaib-ms": milliseconds(median(ourTimes)), "stock-ms": milliseconds(median(stockTimes)),
				"times-faster": float64(median(stockTimes)) / float64(median(ourTimes)),
				"pmdaib-MB":    peakMegabytes(ours), "stock-MB": peakMegabytes(stock), "metrics": float64(len(names)),
				"pmdaib-private-MB": privateMegabytes(ours), "stock-private-MB": privateMegabytes(stock),
			})
		})
	}
}

// BenchmarkComputeNode measures an agent with no config, beside the first release.
func BenchmarkComputeNode(b *testing.B) {
	const idle, traffic = time.Minute, "infiniband.port.in.bytes"
	simulated := sim.Small()
	simulated.SetRoundTrip(yardstick)
	served, figures := ibtest.Serve(b, simulated), map[string]float64{}
	for _, r := range releases(b) {
		pmcd := r.start(b, served, "")
		figures[r.name+"-start-ms"] = milliseconds(medianOf(15, func() time.Duration {
			pmcd.Stop()
			start := time.Now()
			pmcd.Restart()
			for values := 0; values == 0; {
				require.Less(b, time.Since(start), longestWait)
				_, values = fetchOnce(b, pmcd, traffic)
			}
			return time.Since(start)
		}))
		time.Sleep(2 * time.Second)
		cpuBefore, runsBefore := scheduled(b, pmcd.AgentPID())
		time.Sleep(idle)
		cpu, runs := scheduled(b, pmcd.AgentPID())
		figures[r.name+"-%-of-a-core"], figures[r.name+"-wakeups/min"] = 100*float64(cpu-cpuBefore)/float64(idle), float64(runs-runsBefore)
		figures[r.name+"-private-MB"] = privateMegabytes(pmcd)
		pmcd.Stop()
	}
	report(b, figures)
}

// scheduled returns how long, and how many times, a process's threads have run.
func scheduled(b *testing.B, pid int) (cpu time.Duration, runs int64) {
	files, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	require.NoError(b, err)
	require.NotEmpty(b, files)
	for _, file := range files {
		text, err := os.ReadFile(file)
		require.NoError(b, err)
		var running, waiting, slices int64
		_, err = fmt.Sscan(string(text), &running, &waiting, &slices)
		require.NoError(b, err)
		cpu, runs = cpu+time.Duration(running), runs+slices
	}
	return cpu, runs
}
