package bench

import (
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/pcptest"
	"pmdaib/internal/testutil/testenv"
)

const firstRelease = testenv.FirstRelease

// release is a build of the agent.
type release struct{ name, program string }

// releases returns the first release, built from the history, and then today's.
func releases(b *testing.B) []release {
	dir := b.TempDir()
	script := `git -C .. archive "$1" | tar -x -C "$2" && cd "$2" && CGO_ENABLED=0 go build -o pmdaib ./cmd/pmdaib`
	output, err := exec.CommandContext(b.Context(), "sh", "-c", script, "sh", firstRelease, dir).CombinedOutput()
	require.NoError(b, err, "the first release is built from a clone's history: %s", output)
	return []release{{firstRelease, filepath.Join(dir, "pmdaib")}, {"pmdaib", ibtest.Binary(b)}}
}

func (r release) start(b *testing.B, fabric ibtest.Fabric, config string) *pcptest.PMCD {
	pmcd, agent := pcptest.New(b), pcptest.Simulated(b, fabric)
	agent.Command[0] = r.program
	pmcd.Configure(config)
	pmcd.Start(agent)
	return pmcd
}

// BenchmarkNewClient fetches 8 counters of all of Selene between two sweeps, as pminfo would.
func BenchmarkNewClient(b *testing.B) {
	s := startSelene(b)
	s.OpenSM()
	relay, names := s.Relay(yardstick), eightCounters("infiniband.fabric.port.")
	figures := map[string]float64{}
	for _, r := range releases(b) {
		pmcd := r.start(b, relay.Fabric, fabricLine+"sweep = 4s\nrediscover = 1h\n")
		awaitValues(b, pmcd, seleneLinkedPorts*len(names), names...)
		const fetches = 9
		took := medianOf(fetches, func() time.Duration {
			nextSweep(b, relay)
			relay.ResetLoad()
			took, values := fetchOnce(b, pmcd, names...)
			require.Equal(b, seleneLinkedPorts*len(names), values)
			figures[r.name+"-MADs"] += float64(relay.Load().CounterQueries.Requests+relay.Load().SMPs.Requests) / fetches
			return took
		})
		figures[r.name+"-ms"], figures[r.name+"-MB"] = milliseconds(took), peakMegabytes(pmcd)
		pmcd.Stop()
	}
	figures["times-faster"] = figures[firstRelease+"-ms"] / figures["pmdaib-ms"]
	report(b, figures)
}

// BenchmarkLargest runs a collector on the largest fat tree until its history is
// full and it has discovered the fabric three times. A client then fetches 8
// counters of every port, and the agent is restarted.
func BenchmarkLargest(b *testing.B) {
	simulated, err := sim.FatTree(sim.MaxNodes)
	require.NoError(b, err)
	simulated.SetVariedLoad(0.3, 1)
	simulated.SetRoundTrip(yardstick)
	served, ports := ibtest.Serve(b, simulated), len(simulated.LinkedPorts())
	figures := map[string]float64{"ports": float64(ports)}
	for _, r := range releases(b) {
		start := time.Now()
		pmcd := r.start(b, served, fabricLine+"rediscover = 90s\n")
		await := func(name string, count float64) {
			require.Eventually(b, func() bool { return fabricValue(b, pmcd, "infiniband.fabric."+name) >= count }, 10*time.Minute, 100*time.Millisecond)
		}
		awaitStatesAndErrors := func(what string) {
			await("sweep.count", 1)
			for values := 0; values < 2*ports; {
				require.Less(b, time.Since(start), longestWait)
				_, values = fetchOnce(b, pmcd, "infiniband.fabric.port.up", "infiniband.fabric.port.total.errors.symbol")
			}
			figures[r.name+"-"+what+"-s"] = time.Since(start).Seconds()
		}
		awaitStatesAndErrors("start")
		await("discovery.count", 3)
		figures[r.name+"-MB"] = peakMegabytes(pmcd)
		logger := newFetcher(b, pmcd, eightCounters("infiniband.fabric.port.")...)
		for range 3 {
			logger.fetch()
			time.Sleep(10 * time.Second)
		}
		figures[r.name+"-logged-MB"] = peakMegabytes(pmcd)
		pmcd.Stop()
		start = time.Now()
		pmcd.Restart()
		awaitStatesAndErrors("restart")
		pmcd.Stop()
	}
	report(b, figures)
}
