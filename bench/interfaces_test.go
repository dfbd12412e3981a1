package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/pcptest"
	"pmdaib/internal/testutil/testenv"
)

// BenchmarkInterfaces times all that a user can call, with everything on, on random
// meshes of mixed hardware that nothing has been tuned to. The largest has ten times
// the ports of the second, which has about as many nodes as Selene.
func BenchmarkInterfaces(b *testing.B) {
	b.Setenv("PCP_RUN_DIR", b.TempDir())
	for _, nodes := range []int{50, 4800, sim.MaxNodes} {
		b.Run(fmt.Sprint("nodes=", nodes), func(b *testing.B) {
			simulated, err := sim.Irregular(nodes, 7)
			require.NoError(b, err)
			simulated.SetVariedLoad(0.3, 7)
			simulated.SetRoundTrip(yardstick)
			timeInterfaces(b, simulated)
		})
		runtime.GC()
	}
}

func timeInterfaces(b *testing.B, simulated *sim.Fabric) {
	fabric, ports, jobs := ibtest.Serve(b, simulated), len(simulated.LinkedPorts()), fillWithJobs(simulated)
	// The simulator works out a table when it is first asked, and on the largest that takes longer than a query waits.
	hosts := simulated.Hosts()
	from, to := hosts[1], hosts[len(hosts)-1]
	require.True(b, testenv.Until(func() bool { return fabric.Pmdaib("trace", fmt.Sprint(from.LID()), fmt.Sprint(to.LID())).Status == 0 }))
	start := time.Now()
	collector := startEverything(b, fabric, jobs)
	pmcd := collector.PMCD
	require.Eventually(b, func() bool { return fabricValue(b, pmcd, "infiniband.fabric.sweep.count") > 0 }, longestWait, 20*time.Millisecond)
	startUp := time.Since(start)
	require.Eventually(b, func() bool { return fabricValue(b, pmcd, "infiniband.fabric.sweep.count") > 2 }, longestWait, time.Second)
	b.Run("agent", func(b *testing.B) {
		report(b, map[string]float64{
			"ports": float64(ports), "start-ms": milliseconds(startUp), "MB": peakMegabytes(pmcd),
			"sweep-ms": 1e3 * fabricValue(b, pmcd, "infiniband.fabric.sweep.duration"),
		})
	})

	// Each run starts with the agent at rest, as an operator would mostly find it.
	rest := time.Duration(2 * fabricValue(b, pmcd, "infiniband.fabric.sweep.duration") * float64(time.Second))
	timed := func(name string, run func(b *testing.B)) {
		b.Run(name, func(b *testing.B) {
			report(b, map[string]float64{"ms": milliseconds(medianOf(3, func() time.Duration {
				time.Sleep(rest)
				start := time.Now()
				run(b)
				return time.Since(start)
			}))})
		})
	}
	const port = "infiniband.fabric.port."
	for _, family := range []struct {
		name    string
		metrics []string
	}{
		{"host", []string{"infiniband.hca", "infiniband.port", "infiniband.agent"}},
		{"8-counters", eightCounters(port)},
		{"link", []string{port + "state", port + "rate", port + "degraded", port + "utilisation", port + "peer"}},
		{"scores", []string{port + "score"}},
		{"findings-and-jobs", []string{"infiniband.finding", "infiniband.job"}},
		{"cables", []string{port + "cable"}},
		{"summary", []string{"infiniband.fabric.links", "infiniband.fabric.diff", "infiniband.fabric.group", "infiniband.fabric.top"}},
	} {
		timed("fetch/"+family.name, func(b *testing.B) {
			_, values := fetchOnce(b, pmcd, family.metrics...)
			require.Positive(b, values)
		})
	}
	bytes := newFetcher(b, pmcd, port+"in.bytes")
	timed("instances", func(b *testing.B) {
		names, err := bytes.client.Instances(bytes.metrics[0].InDom)
		require.NoError(b, err)
		require.Len(b, names, ports)
	})
	timed("labels", func(b *testing.B) {
		command := pmcd.Command("pminfo", "-l", port+"up")
		require.NoError(b, command.Run())
		b.ReportMetric(milliseconds(command.ProcessState.UserTime()), "of-pminfo-itself-ms")
	})
	timed("pmlogger", func(*testing.B) { pmcd.Record(1, 10*time.Millisecond, eightCounters(port)...) })
	address := pmcd.StartProxy()
	for _, page := range [][2]string{
		{"pmproxy", "http://" + address + "/metrics?names=" + port + "in.packets"}, {"metrics", collector.url + "/metrics"}, {"page", collector.url + "/data"},
	} {
		timed(page[0], func(b *testing.B) { require.Greater(b, download(b, page[1]), int64(10*ports)) })
	}
	timeSubcommands(b, fabric, pmcd, timed, from.Node.Name(), to.Node.Name())
	b.Run("peak", func(b *testing.B) { report(b, map[string]float64{"MB": peakMegabytes(pmcd)}) })

	// Last, since asking for lanes adds them to the sweeps that follow.
	timed("fetch/lanes", func(b *testing.B) { fetchOnce(b, pmcd, port+"fec") })
}

func timeSubcommands(b *testing.B, fabric ibtest.Fabric, pmcd *pcptest.PMCD, timed func(string, func(*testing.B)), from, to string) {
	cache := filepath.Join(b.TempDir(), "cache")
	for _, command := range [][]string{
		{"query", "query", "-o", "focusPorts", "-g", "All", "-c", "utilhigh", "-r", "20"},
		{"health", "health"},
		{"health-since", "health", "--since", "1h"},
		{"health-job", "health", "--job", "1"},
		{"health-local", "health", "--local", "--ibsim", fabric.Name},
		{"jobs", "jobs"},
		{"cables", "cables", "--csv", "--fabric", "ibsim0:1"},
		{"trace", "trace", from, to, "--ibsim", fabric.Name},
		{"report", "report"},
		{"check", "check", "-c", writeConfig(b, fabricLine), "--ibsim", fabric.Name},
		{"perfquery", "perfquery", "--ibsim", fabric.Name},
		{"sa-nodes", "query", "-o", "node", "--ibsim", fabric.Name},
		{"discover", "discover", "--cache", cache, "--ibsim", fabric.Name},
		{"diff", "discover", "--load-cache", cache, "--diff", cache},
	} {
		timed(command[0], func(b *testing.B) {
			run := pmcd.Server.Command(b.Context(), ibtest.Binary(b), command[1:]...)
			run.Stderr = os.Stderr
			if err := run.Run(); command[1] != "health" || run.ProcessState.ExitCode() > 2 { // Up to that, its status is a verdict.
				require.NoError(b, err)
			}
		})
	}
}

// BenchmarkSilentSwitches compares fetches before and after a tenth of the switches fall silent.
func BenchmarkSilentSwitches(b *testing.B) {
	simulated, err := sim.FatTree(5000)
	require.NoError(b, err)
	simulated.SetLoad(0.3)
	simulated.SetRoundTrip(yardstick)
	pmcd, names := startOurs(b, ibtest.Serve(b, simulated), fabricLine), eightCounters("infiniband.fabric.port.")
	awaitValues(b, pmcd, len(simulated.LinkedPorts())*len(names), names...)
	fetch := func() time.Duration {
		time.Sleep(time.Second)
		took, _ := fetchOnce(b, pmcd, names...)
		return took
	}
	usual := medianOf(7, fetch)
	switches := 0
	for _, node := range simulated.Nodes() {
		if node.IsSwitch() {
			switches++
			if switches%10 == 0 {
				node.SetSilence(sim.Silent)
			}
		}
	}
	first, later := fetch(), medianOf(7, fetch)
	report(b, map[string]float64{
		"usual-ms": milliseconds(usual), "first-ms": milliseconds(first), "later-ms": milliseconds(later), "times-usual": float64(later) / float64(usual),
	})
}
