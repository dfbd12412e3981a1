package bench

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pmdaib/internal/analysis/diagnose"
	"pmdaib/internal/analysis/ledger"
	"pmdaib/internal/fabric"
	"pmdaib/internal/finding"
	"pmdaib/internal/job"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/pcptest"
	"pmdaib/internal/testutil/readtest"
	"pmdaib/internal/testutil/slurmtest"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/internal/text/hostlist"
	"pmdaib/mad"
)

const (
	runningJobs, widestJob = 1000, 512
	badUplinks             = 20
)

// busySelene is Selene with traffic, some bad uplinks, an incast and a thousand jobs. Its 470
// hosts are too few for the widest job, so each is taken for two, with half of its adapters.
func busySelene(b *testing.B) (f *sim.Fabric, jobs []job.Job) {
	topology, err := fabric.Load(testenv.Corpus(b, testenv.Selene))
	require.NoError(b, err)
	adapters, isHost := map[string]int{}, map[string]bool{}
	for _, node := range topology.Nodes {
		if host := fabric.HostName(node.Description); node.Role() == fabric.CA && strings.HasPrefix(host, "luna-") {
			adapters[host]++
			node.Description = string(rune('a'+adapters[host]%2)) + node.Description
			isHost[fabric.HostName(node.Description)] = true
		}
	}
	f = sim.New(topology)
	random, hosts, ports := rand.New(rand.NewPCG(1, 2)), slices.Sorted(maps.Keys(isHost)), f.Hosts()
	f.SetVariedLoad(0.2, 1)
	f.StartFlows(sim.Incast(ports[2000], ports[100:116]...)...)
	uplinks := slices.DeleteFunc(f.LinkedPorts(), func(p *sim.Port) bool { return !p.Node.IsSwitch() || !p.Peer().Node.IsSwitch() })
	for range badUplinks {
		uplinks[random.IntN(len(uplinks))].SetRate(mad.SymbolErrors, 10)
	}
	for number := 1; number <= runningJobs; number++ {
		size := 1 << random.IntN(5)
		if number == 1 {
			size = widestJob
		}
		first := random.IntN(len(hosts) - size)
		jobs = append(jobs, job.Job{ID: fmt.Sprint(number), Number: uint32(number), User: "ada", Nodes: hostlist.Fold(hosts[first : first+size]), Start: time.Now()})
	}
	return f, jobs
}

// BenchmarkJobAnalysis times all that follows a sweep: the findings, congestion among them, and the
// jobs' totals, rates and findings. Every sweep is given a new list of jobs, where the agent gets one in three.
// The slowest is the first to show a bad uplink, which has every job's paths worked out.
func BenchmarkJobAnalysis(b *testing.B) {
	f, jobs := busySelene(b)
	machine := readtest.NewMachine(b, f.Origin())
	collector := machine.Start(machine.FabricLine(0), "sweep = 2s").Collectors()[0]
	tracker, accounts := diagnose.New(nil, nil), ledger.New(nil, time.Time{})
	var findings, ofJobs, all []time.Duration
	var open []*finding.Finding
	var board *ledger.Board
	for count := uint64(1); count <= 14; count++ {
		require.Eventually(b, func() bool {
			last := collector.Snapshot().LastSweep()
			return last != nil && last.Count >= count
		}, longestWait, 10*time.Millisecond)
		if count == 10 {
			f.Hosts()[3000].Pull()
		}
		snapshot, start := collector.Snapshot(), time.Now()
		found := tracker.Update(snapshot, diagnose.Input{Now: start}).Board
		between := time.Now()
		accounts.Observe([]ledger.Watched{{Fabric: snapshot, Findings: found}})
		accounts.List(jobs, start)
		board, open = accounts.Board(start), found.Open
		findings, ofJobs, all = append(findings, between.Sub(start)), append(ofJobs, time.Since(between)), append(all, time.Since(start))
	}
	require.Len(b, board.Jobs, runningJobs)
	require.True(b, slices.ContainsFunc(open, func(f *finding.Finding) bool { return f.Kind == finding.Congestion }))
	require.False(b, slices.ContainsFunc(board.Jobs, func(e *ledger.Entry) bool { return e.InBytes == 0 || e.Measured == 0 }))
	report(b, map[string]float64{
		"findings": float64(len(open)), "findings-ms": milliseconds(median(findings)), "jobs-ms": milliseconds(median(ofJobs)),
		"sweep-ms": milliseconds(median(all)), "slowest-ms": milliseconds(slices.Max(all)),
	})
}

// BenchmarkJobHealth times the whole command, for a job of 512 hosts among a thousand.
func BenchmarkJobHealth(b *testing.B) {
	f, jobs := busySelene(b)
	f.SetRoundTrip(yardstick)
	pmcd, agent := pcptest.New(b), pcptest.Simulated(b, ibtest.Serve(b, f))
	agent.Env = append(agent.Env, slurmtest.NewSqueue(b, jobs...).Env())
	pmcd.Configure(fabricLine, "jobs = slurm")
	pmcd.Start(agent)
	figures := map[string]float64{"health-ms": timeHealth(b, pmcd, "likely fed it", "--job", "1")}
	took, values := fetchOnce(b, pmcd, "infiniband.job.out.byte_rate")
	require.Equal(b, runningJobs, values)
	figures["fetch-ms"], figures["MB"] = milliseconds(took), peakMegabytes(pmcd)
	report(b, figures)
}

// BenchmarkTrace times both whole commands between two LIDs of Selene, in real ibsim.
func BenchmarkTrace(b *testing.B) {
	b.Setenv("PCP_RUN_DIR", b.TempDir())
	s := startSelene(b)
	s.OpenSM()
	hosts := slices.DeleteFunc(s.ports(b), func(p *fabric.Port) bool { return !strings.HasPrefix(p.Node.Description, "luna-") })
	relay, from, to := s.Relay(yardstick), fmt.Sprint(hosts[len(hosts)/3].LID), fmt.Sprint(hosts[len(hosts)-1].LID)
	figures := map[string]float64{}
	for name, run := range map[string]func() ibtest.Result{
		"ibtracert": func() ibtest.Result { return relay.Try("ibtracert", from, to) },
		"trace":     func() ibtest.Result { return relay.Pmdaib("trace", from, to) },
	} {
		figures[name+"-ms"] = milliseconds(medianOf(9, func() time.Duration {
			relay.ResetLoad()
			start := time.Now()
			result := run()
			require.Zero(b, result.Status, result.Stdout+result.Stderr)
			return time.Since(start)
		}))
		figures[name+"-SMPs"] = float64(relay.Load().SMPs.Requests)
	}
	figures["times-faster"] = figures["ibtracert-ms"] / figures["trace-ms"]
	report(b, figures)
}
