package fabric_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/job"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/pcptest"
	"pmdaib/internal/testutil/slurmtest"
	"pmdaib/internal/testutil/testenv"
)

const (
	pulledLink = "link_down leaf3:1 node09:1"
	cablesFile = "infiniband.findings.ibsim0.1.cables"
)

// stores gives each file of a collector with everything on, and what its log says when that is damaged.
var stores = map[string]string{
	"infiniband.findings.ibsim0.1": "the history of findings starts again",
	cablesFile:                     "the records of the cables are lost",
	"infiniband.links.ibsim0.1":    "the history of the links is lost",
	"infiniband.jobs":              "the jobs that have ended are lost",
}

// startWithEverything returns a collector that has a dead link and a job, and has written each of its
// stores. restart starts it again, behind a wrapper's words if there are any.
func startWithEverything(t *testing.T) (f *sim.Fabric, c collector, restart func(wrapper ...string)) {
	f, socket := small(t)
	squeue := slurmtest.NewSqueue(t, job.Job{ID: "7", Number: 7, User: "ada", Nodes: "node[09-10]", Start: time.Now()})
	c = prepare(t, "diagnostics = 10s", "jobs = slurm")
	restart = func(wrapper ...string) {
		agent := pcptest.Simulated(t, socket)
		agent.Command, agent.Env = append(wrapper, agent.Command...), append(agent.Env, squeue.Env())
		c.Start(agent)
	}
	restart()
	c.await(healthy)
	f.Port("node09:1").Pull()
	c.awaitHealth("--job 7", 2, pulledLink)
	c.Stop()
	// A cable has no record until it has been watched for a while.
	records, err := os.ReadFile(testenv.Data("released/v2/state/" + cablesFile))
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(c.stateDir(), cablesFile), records, 0o644))
	for name := range stores {
		require.FileExists(t, filepath.Join(c.stateDir(), name))
	}
	return f, c, restart
}

func TestDamagedStoresAreKeptAndReported(t *testing.T) {
	for name, damage := range map[string]func([]byte) []byte{
		"cut short":   func(content []byte) []byte { return content[:len(content)/5] },
		"overwritten": func(content []byte) []byte { return []byte(strings.Repeat("x", len(content))) },
	} {
		t.Run(name, func(t *testing.T) {
			_, c, restart := startWithEverything(t)
			files := c.stored()
			for name := range stores {
				files[name] = string(damage([]byte(files[name])))
				require.NoError(t, os.WriteFile(filepath.Join(c.stateDir(), name), []byte(files[name]), 0o600))
			}
			restart()
			c.awaitHealth("--nodes node[09-10]", 2, pulledLink)
			for name, lost := range stores {
				c.AwaitLog(lost)
				kept, err := os.ReadFile(filepath.Join(c.stateDir(), name+".damaged"))
				require.NoError(t, err)
				assert.True(t, files[name] == string(kept), "%s has changed", name)
			}
			assert.Contains(t, c.pmdaib("jobs").Stdout, "node[09-10]")
		})
	}
}

func TestKillingTheAgentLosesNoStore(t *testing.T) {
	f, c, restart := startWithEverything(t)
	restart()
	since := c.awaitHealth("", 2, pulledLink).Findings[0].Since
	random := rand.New(rand.NewPCG(3, 4))
	for range 8 {
		// These give it links and findings to write.
		other := f.Port("leaf1:7")
		other.Pull()
		time.Sleep(time.Duration(random.Int64N(int64(time.Second))))
		c.KillAgent()
		other.Restore()
		c.Restart()
		assert.Equal(t, since, c.awaitHealth("--nodes node[09-10]", 2, pulledLink).Findings[0].Since)
	}
	damaged, err := filepath.Glob(filepath.Join(c.stateDir(), "*.damaged"))
	require.NoError(t, err)
	assert.Empty(t, damaged)
}

func TestAFullDiskIsAFindingUntilThereIsRoom(t *testing.T) {
	testenv.NeedRoot(t)
	_, c, restart := startWithEverything(t)
	wrapper := c.Path("wrapper.sh")
	script := `state=%s
		mv "$state" "$state.copy" && mkdir "$state" && mount -t tmpfs -o size=1m none "$state" && cp "$state.copy"/*baseline* "$state"
		cat /dev/zero >"$state/.filler" 2>/dev/null
		exec "$@"`
	require.NoError(t, os.WriteFile(wrapper, fmt.Appendf(nil, script, c.stateDir()), 0o644))
	restart(testenv.Tool(t, "unshare"), "--mount", "sh", wrapper)
	c.AwaitLog("jobs are not being stored")
	require.True(t, testenv.Until(func() bool { return strings.Contains(c.pmdaib("health").Stdout, "cannot be written") }))
	assert.Contains(t, c.pmdaib("health").Stdout, "leaf3 port 1 to node09 port 1 is down")
	assert.Contains(t, c.pmdaib("jobs").Stdout, "node[09-10]")

	// This is the folder as the agent sees it.
	require.NoError(t, os.Remove(fmt.Sprintf("/proc/%d/root%s/.filler", c.AgentPID(), c.stateDir())))
	c.awaitHealth("", 2, pulledLink)
	assert.NotContains(t, c.AgentLog(), "damaged")
}
