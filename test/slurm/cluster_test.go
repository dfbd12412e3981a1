// Package slurm_test runs packaging/slurm-health, the following of jobs and topology.conf under a real Slurm.
package slurm_test

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/internal/text/hostlist"
)

// binaryVariable holds the path of pmdaib, and is set only within the namespaces.
const binaryVariable = "PMDAIB_SLURM_TEST_BINARY"

var nodes = []string{"node02", "node03", "node06"}

// isolated reports whether the test runs in namespaces of its own. If not, it
// runs the test there. No daemon can then outlive it, or reach one of the machine's.
func isolated(t *testing.T) bool {
	if os.Getenv(binaryVariable) != "" {
		return true
	}
	testenv.Slow(t)
	testenv.NeedRoot(t)
	for _, tool := range []string{"munged", "slurmctld", "slurmd", "scontrol", "sinfo", "sbatch", "squeue", "ip"} {
		testenv.Tool(t, tool)
	}
	command := exec.CommandContext(t.Context(), testenv.Tool(t, "unshare"), "--mount", "--net", "--pid", "--fork", "--mount-proc", "--kill-child",
		os.Args[0], "-test.run=^"+t.Name()+"$", "-test.v")
	command.Env = append(os.Environ(), binaryVariable+"="+ibtest.Binary(t))
	output, err := command.CombinedOutput()
	require.NoError(t, err, "%s", output)
	require.Contains(t, string(output), "--- PASS: "+t.Name())
	t.Logf("%s", output)
	return false
}

// agentFolder returns the path of the script, in a new folder such as it is installed in.
func agentFolder(t *testing.T) (script string) {
	script = filepath.Join(t.TempDir(), "slurm-health")
	require.NoError(t, os.Symlink(filepath.Join(testenv.Root(), "packaging", "slurm-health"), script))
	return script
}

// cluster is a Slurm whose nodes are hosts of a simulated fabric.
type cluster struct {
	t   *testing.T
	dir string
}

// The two ways to have Slurm run the script. With a check every second, the
// controller would never find time to ping a node that has been taken back.
const (
	asHealthCheck = "HealthCheckProgram=DIR/health\nHealthCheckInterval=2\n"
	asProlog      = "Prolog=DIR/health\n"
)

const slurmConf = `ClusterName=sim
SlurmctldHost=localhost
SlurmUser=root
AuthInfo=socket=DIR/munge.socket
StateSaveLocation=DIR/controller
SlurmctldPidFile=DIR/controller.pid
SlurmdSpoolDir=DIR/%n
SlurmdPidFile=DIR/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SlurmdParameters=config_overrides
ReturnToService=2
`

const nodeLines = `NodeName=%s NodeHostname=localhost Port=[17001-%d] CPUs=1
PartitionName=all Nodes=ALL Default=YES State=UP
`

// hook puts each node on its own adapter, and counts its runs.
const hook = `#!/bin/sh
export SLURM_CONF=DIR/slurm.conf SIM_HOST="$SLURMD_NODENAME"
%s --ibsim %s --state DIR/state --config DIR/config
status=$?
echo >>"DIR/$SLURMD_NODENAME.runs"
exit $status
`

func startCluster(t *testing.T, simulator, hookLines string) *cluster {
	c := prepareCluster(t, simulator, hookLines, nodes)
	c.startDaemons(nodes)
	return c
}

// prepareCluster starts all but Slurm's own daemons.
func prepareCluster(t *testing.T, simulator, settings string, nodes []string) *cluster {
	settings += fmt.Sprintf(nodeLines, hostlist.Fold(nodes), 17000+len(nodes))
	// A socket's path must be short, which that of t.TempDir is not.
	dir, err := os.MkdirTemp("", "slurm")
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	c, script := &cluster{t, dir}, agentFolder(t)
	require.NoError(t, os.Symlink(os.Getenv(binaryVariable), filepath.Join(filepath.Dir(script), "pmdaib")))
	for name, text := range map[string]string{
		"slurm.conf": slurmConf + settings, "cgroup.conf": "CgroupPlugin=cgroup/v1\n", "config": "",
		"munge.key": rand.Text() + rand.Text(), "health": fmt.Sprintf(hook, script, simulator),
	} {
		require.NoError(t, os.WriteFile(c.path(name), []byte(strings.ReplaceAll(text, "DIR/", dir+"/")), 0o700))
	}
	t.Setenv("SLURM_CONF", c.path("slurm.conf"))

	// Slurm resolves no name on a machine whose only address is 127.0.0.1.
	c.run("ip", "link", "set", "lo", "up")
	c.run("ip", "address", "add", "127.0.0.2/8", "dev", "lo")
	c.start("munged", "--foreground", "--force", "--socket", c.path("munge.socket"), "--key-file", c.path("munge.key"),
		"--pid-file", c.path("munge.pid"), "--seed-file", c.path("munge.seed"))
	require.True(t, testenv.Until(func() bool {
		_, err := os.Stat(c.path("munge.socket"))
		return err == nil
	}), "munged did not start")
	return c
}

func (c *cluster) startDaemons(nodes []string) {
	c.start("slurmctld", "-D")
	for _, node := range nodes {
		c.start("slurmd", "-D", "-N", node)
	}
}

func (c *cluster) path(name string) string { return filepath.Join(c.dir, name) }

func (c *cluster) start(tool string, args ...string) {
	log, err := os.CreateTemp(c.dir, "log")
	require.NoError(c.t, err)
	command := exec.CommandContext(c.t.Context(), testenv.Tool(c.t, tool), args...)
	command.Stdout, command.Stderr = log, log
	require.NoError(c.t, command.Start())
	c.t.Cleanup(func() {
		_ = command.Wait() // The end of the test has killed it.
		_ = log.Close()
		if text, _ := os.ReadFile(log.Name()); c.t.Failed() {
			c.t.Logf("%v:\n%s", command, text)
		}
	})
}

func (c *cluster) run(tool string, args ...string) string {
	c.t.Helper()
	output, err := exec.CommandContext(c.t.Context(), testenv.Tool(c.t, tool), args...).CombinedOutput()
	require.NoError(c.t, err, "%s", output)
	return string(output)
}

// await waits until the nodes have these states and reasons.
func (c *cluster) await(want ...string) {
	c.t.Helper()
	var got []byte
	testenv.Until(func() bool {
		// sinfo fails until the controller is up, and its output then differs.
		got, _ = exec.CommandContext(c.t.Context(), testenv.Tool(c.t, "sinfo"), "-h", "-N", "-o", "%T %E").Output()
		return string(got) == strings.Join(want, "\n")+"\n"
	})
	require.Equal(c.t, strings.Join(want, "\n")+"\n", string(got))
}

// awaitChecks returns once each node has begun and ended a check since the call.
func (c *cluster) awaitChecks() {
	c.t.Helper()
	runs := func(node string) int {
		lines, _ := os.ReadFile(c.path(node + ".runs")) // There is none before the first run.
		return len(lines)
	}
	before := map[string]int{}
	for _, node := range nodes {
		before[node] = runs(node)
	}
	for _, node := range nodes {
		require.True(c.t, testenv.Until(func() bool { return runs(node) >= before[node]+2 }), "%s is not checked", node)
	}
}
