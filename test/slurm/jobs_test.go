package slurm_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/pcptest"
	"pmdaib/internal/testutil/readtest"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/internal/text/hostlist"
	"pmdaib/mad"
)

const withTopology = "TopologyPlugin=topology/tree\n"

// hostileName tries to pass for a further job, and to reach a terminal and a label.
const hostileName = "a|b\n99|99|RUNNING|1|2|node12|root|all|\x1b[2J\"x\\"

// pmdaib runs the command, with some further environment.
func pmdaib(t *testing.T, env []string, args ...string) (stdout string, status int) {
	command := exec.CommandContext(t.Context(), os.Getenv(binaryVariable), args...)
	command.Env = append(os.Environ(), env...)
	output, _ := command.Output() // The status tells of a failure.
	return string(output), command.ProcessState.ExitCode()
}

// batchJob waits on its nodes while the test makes its traffic.
type batchJob struct {
	id      string
	ports   []*sim.Port
	flows   *sim.Flows
	in, out uint64
}

func (c *cluster) submit(nodes, name string) *batchJob {
	id := c.run("sbatch", "--parsable", "--nodelist="+nodes, "--job-name="+name, "--chdir="+c.dir, "--output=/dev/null",
		"--wrap=touch began.$SLURM_JOB_ID; until [ -e end.$SLURM_JOB_ID ]; do sleep 0.1; done")
	return &batchJob{id: strings.TrimSpace(id)}
}

// load starts a job's traffic once it runs, on the nodes that Slurm says it has.
func (c *cluster) load(f *sim.Fabric, j *batchJob, load float64) {
	require.True(c.t, testenv.Until(func() bool {
		_, err := os.Stat(c.path("began." + j.id))
		return err == nil
	}), "job %s does not start", j.id)
	nodes := strings.TrimSpace(c.run("squeue", "-h", "-j", j.id, "-o", "%N"))
	names, err := hostlist.Expand(nodes)
	require.NoError(c.t, err)
	require.Equal(c.t, strings.Fields(c.run("scontrol", "show", "hostnames", nodes)), names)
	for _, name := range names {
		j.ports = append(j.ports, f.Port(name))
	}
	j.in, j.out = j.totals()
	j.flows = f.StartFlows(sim.Ring(load, j.ports...)...)
}

func (j *batchJob) totals() (in, out uint64) {
	for _, port := range j.ports {
		in, out = in+readtest.Truth(port, mad.RcvData), out+readtest.Truth(port, mad.XmitData)
	}
	return in, out
}

func (c *cluster) end(j *batchJob) {
	j.flows.Stop()
	in, out := j.totals()
	j.in, j.out = in-j.in, out-j.out
	require.NoError(c.t, os.WriteFile(c.path("end."+j.id), nil, 0o600))
}

type listedJob struct {
	ID, User, Name, State, Nodes string
	InBytes                      uint64 `json:"in_bytes"`
	OutBytes                     uint64 `json:"out_bytes"`
	Shared                       bool
}

func TestJobsOfARealSlurm(t *testing.T) {
	if !isolated(t) {
		return
	}
	f := sim.Small()
	on := ibtest.Serve(t, f)
	all, err := hostlist.Expand("node[01-12]")
	require.NoError(t, err)
	c := prepareCluster(t, on.Name, withTopology, all)
	_, status := pmdaib(t, nil, "discover", "--ibsim", on.Name, "--slurm", c.path("topology.conf"))
	require.Zero(t, status)
	c.startDaemons(all)
	c.await(slices.Repeat([]string{idle}, len(all))...)
	assert.Equal(t, []string{
		"SwitchName=leaf1 Level=0 LinkSpeed=1 Nodes=node[02-04]", "SwitchName=leaf2 Level=0 LinkSpeed=1 Nodes=node[01,05-08]",
		"SwitchName=leaf3 Level=0 LinkSpeed=1 Nodes=node[09-12]", "SwitchName=spine1 Level=1 LinkSpeed=1 Nodes=node[01-12] Switches=leaf[1-3]",
	}, strings.Split(strings.TrimSpace(strings.ReplaceAll(c.run("scontrol", "show", "topology"), " \n", "\n")), "\n"))

	pmcd := pcptest.New(t)
	const collects = "fabric via ibsim0:1\nsweep = 1s"
	pmcd.Configure(collects)
	// A variable that would hide every job from the agent's squeue.
	pmcd.Start(pcptest.InfiniBand(t, []string{"SLURM_CONF=" + c.path("slurm.conf"), "SQUEUE_USERS=nobody"}, os.Getenv(binaryVariable), "--ibsim", on.Name))
	pmcd.AwaitLog("answering queries")
	_, status = pmdaib(t, pmcd.Env(), "health", "--job", "1")
	assert.Equal(t, 3, status, "no jobs are followed yet")
	pmcd.Reload(collects, "jobs = slurm")
	listed := map[string]listedJob{}
	awaitJobs := func(count int, state string) {
		require.True(t, testenv.Until(func() bool {
			var list []listedJob
			output, status := pmdaib(t, pmcd.Env(), "jobs", "--json")
			if status != 0 || json.Unmarshal([]byte(output), &list) != nil {
				return false
			}
			for _, j := range list {
				listed[j.ID] = j
			}
			time.Sleep(200 * time.Millisecond)
			return len(list) == count && !slices.ContainsFunc(list, func(j listedJob) bool { return j.State != state })
		}), "%+v", listed)
	}
	awaitJobs(0, "")

	// The hosts of the last have only narrow counters, which the collector must keep clearing.
	crosses, beside, old := c.submit("node[02-03,05]", "train"), c.submit("node[06-08]", hostileName), c.submit("node[09-12]", "old")
	c.load(f, crosses, 0.1)
	c.load(f, beside, 0.2)
	c.load(f, old, 0.1)
	f.Port("leaf1:7").SetRate(mad.SymbolErrors, 50)
	awaitJobs(3, "running")
	instance := crosses.id + " root"
	require.True(t, testenv.Until(func() bool {
		metrics := pmcd.Info("infiniband.job")
		return metrics["infiniband.job.findings"][instance] == "1" && metrics["infiniband.job.out.byte_rate"][instance] != ""
	}), pmcd.Run("pminfo", "-f", "infiniband.job"))
	assert.Equal(t, "0", pmcd.Info("infiniband.job.findings")["infiniband.job.findings"][beside.id+" root"])
	assert.Contains(t, pmcd.Run("pminfo", "-l", "infiniband.job.nodes"), `"job_name":"a|b 99|99|RUNNING|1|2|node12|root|all|?[2J?x?"`)
	time.Sleep(2 * time.Second)

	for _, j := range []*batchJob{crosses, beside, old} {
		c.end(j)
	}
	awaitJobs(3, "ended")
	for _, j := range []*batchJob{crosses, beside, old} {
		got := listed[j.id]
		t.Logf("job %s on %s: in %+.3f%%, out %+.3f%%", j.id, got.Nodes, 100*(float64(got.InBytes)/float64(j.in)-1), 100*(float64(got.OutBytes)/float64(j.out)-1))
		assert.InEpsilon(t, j.in, got.InBytes, 0.02)
		assert.InEpsilon(t, j.out, got.OutBytes, 0.02)
		assert.Equal(t, "root", got.User)
		assert.False(t, got.Shared)

		text, status := pmdaib(t, pmcd.Env(), "health", "--job", j.id)
		assert.Contains(t, text, fmt.Sprintf("in job %s of root on %s since", j.id, got.Nodes))
		assert.Equal(t, j == crosses, strings.Contains(text, "leaf1 port 7"), text)
		assert.Equal(t, j == crosses, status != 0, text)
		t.Log(text)
	}
	assert.Empty(t, pmcd.Info("infiniband.job.nodes")["infiniband.job.nodes"])
	_, status = pmdaib(t, pmcd.Env(), "jobs", "99")
	assert.Equal(t, 1, status, "the job that the name made up")
	text, _ := pmdaib(t, pmcd.Env(), "jobs")
	assert.Equal(t, 4, strings.Count(text, "\n"), text)

	pmcd.Reload(collects)
	require.True(t, testenv.Until(func() bool { return len(pmcd.Info("infiniband.job.running")["infiniband.job.running"]) == 0 }))
	pmcd.Reload(collects, "jobs = slurm")
	awaitJobs(3, "ended")
	t.Log(text)
}

// The controller refuses to start on a file that it finds fault with.
func TestSlurmAcceptsTheTopologyOfAnyCabling(t *testing.T) {
	if !isolated(t) {
		return
	}
	f, err := sim.Irregular(200, 1)
	require.NoError(t, err)
	on := ibtest.Serve(t, f)
	text, status := pmdaib(t, nil, "discover", "--ibsim", on.Name, "--slurm")
	require.Zero(t, status)
	var hosts []string
	for line := range strings.Lines(text) {
		if _, list, found := strings.Cut(line, " Nodes="); found {
			names, err := hostlist.Expand(list)
			require.NoError(t, err)
			hosts = append(hosts, names...)
		}
	}
	require.Greater(t, len(hosts), 100)
	c := prepareCluster(t, on.Name, withTopology, hosts[1:]) // The fabric has a host that Slurm does not.
	require.NoError(t, os.WriteFile(c.path("topology.conf"), []byte(text), 0o600))
	c.startDaemons(nil)
	var shown []byte
	require.True(t, testenv.Until(func() bool {
		shown, err = exec.CommandContext(t.Context(), testenv.Tool(t, "scontrol"), "show", "topology").Output()
		return err == nil
	}), text)
	assert.Equal(t, strings.Count(text, "SwitchName="), strings.Count(string(shown), "SwitchName="))
	assert.Contains(t, string(shown), "Nodes="+hostlist.Fold(hosts[1:])+" ")
}
