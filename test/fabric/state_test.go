package fabric_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/fabric"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/testenv"
)

func differences(count int) state { return state{whole: {"diff.total": fmt.Sprint(count)}} }

func (c collector) accept() (string, error) {
	return c.Try("pmstore", "-i", whole, prefix+"baseline.accept", "1")
}

func (c collector) mustAccept() {
	c.t.Helper()
	require.True(c.t, testenv.Until(func() bool {
		_, err := c.accept()
		return err == nil
	}))
}

func (c collector) stateDir() string { return c.Path("var/config/pmda") }

// stored returns the content of each file in the state folder.
func (c collector) stored() map[string]string {
	paths, err := filepath.Glob(filepath.Join(c.stateDir(), "*"))
	require.NoError(c.t, err)
	files := map[string]string{}
	for _, path := range paths {
		content, err := os.ReadFile(path)
		require.NoError(c.t, err)
		files[filepath.Base(path)] = string(content)
	}
	return files
}

func addHost(f *sim.Fabric, at string) *sim.Port {
	p := f.AddNode(sim.NodeSpec{Name: "newcomer"}).Port(1)
	p.Connect(f.Port(at))
	return p
}

func TestOnlyRootAcceptsABaseline(t *testing.T) {
	testenv.NeedRoot(t)
	f, c := startSmall(t)
	c.await(differences(0))
	f.Port("leaf3:7").Pull()
	c.Restart()
	c.await(differences(1))

	const nobody = 65534
	store := c.Command("pmstore", prefix+"baseline.accept", "1")
	store.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	output, err := store.CombinedOutput()
	require.Error(t, err)
	assert.Contains(t, string(output), "No permission")
	_, err = c.Try("pmstore", prefix+"baseline.accept", "2")
	require.Error(t, err)
	c.await(differences(1))

	c.mustAccept()
	for range 2 {
		c.await(state{whole: {"diff.total": "0", "links_down": "0", "links": "18"}, key(f.Port("leaf3:7")): down})
		c.Restart()
	}
}

func TestANamedBaseline(t *testing.T) {
	f, socket := small(t)
	report := socket.Run("ibnetdiscover")
	f.Port("leaf3:7").Pull()
	c := prepare(t, "baseline = cabling")
	path := c.Path("var/pmdas/infiniband/cabling")
	write := func(text string) { require.NoError(t, os.WriteFile(path, []byte(text), 0o644)) }
	write("\ufeff" + strings.ReplaceAll(report, "\n", "\r\n"))
	c.start(socket)
	c.await(state{whole: {"diff.total": "1", "links_down": "1"}, key(f.Port("leaf3:7")): down})

	write(report[:len(report)/2])
	c.reload("baseline = cabling")
	c.AwaitLog("baseline not used")
	assert.True(t, testenv.Until(func() bool {
		return c.Info("infiniband.agent.config_problems")["infiniband.agent.config_problems"][""] == "1"
	}))
	assert.Regexp(t, `cabling:\d+: `, c.AgentLog())
	c.await(differences(1))

	c.Restart()
	c.await(state{whole: {"reachable": "1", "diff.total": none}})
	write(socket.Run("ibnetdiscover"))
	c.reload("baseline = cabling")
	c.await(differences(0))
}

func TestKillingTheAgentDamagesNothing(t *testing.T) {
	testenv.NeedRoot(t)
	testenv.Slow(t)
	t.Parallel()
	f, err := sim.FatTree(200)
	require.NoError(t, err)
	c := prepare(t).start(ibtest.Serve(t, f))
	c.await(differences(0))
	seen, random := c.numbers(), rand.New(rand.NewPCG(1, 2))
	for round := range 20 {
		// Each start has a new port to number, and a baseline to write.
		addHost(f, fmt.Sprintf("leaf2:%d", 1+round%10))
		c.Restart()
		store := c.Command("pmstore", prefix+"baseline.accept", "1")
		require.NoError(t, store.Start())
		if round%4 == 0 {
			for name, number := range c.numbers() {
				if before, known := seen[name]; known {
					require.Equal(t, before, number, name)
				}
				seen[name] = number
			}
		}
		time.Sleep(time.Duration(random.Int64N(int64(150 * time.Millisecond))))
		c.KillAgent()
		_ = store.Wait() // It may not have got through.

		baselines, err := filepath.Glob(filepath.Join(c.stateDir(), "infiniband.baseline.*"))
		require.NoError(t, err)
		require.NotEmpty(t, baselines)
		for _, path := range baselines {
			topology, err := fabric.Load(path)
			require.NoError(t, err)
			require.Len(t, topology.Nodes, 200)
		}
	}
	c.Restart()
	c.await(state{whole: {"nodes": "200"}})
	owners := map[int32]string{}
	for name, number := range seen {
		owners[number] = name
	}
	for name, number := range c.numbers() {
		if _, known := seen[name]; known || owners[number] != "" {
			assert.Equal(t, owners[number], name)
		}
	}
}

func TestAStateFolderThatCannotBeWritten(t *testing.T) {
	testenv.NeedRoot(t)
	scripts := map[string]string{
		"read-only": `mount -o bind,ro "$state" "$state"`,
		"full": `cp -a "$state" "$state.copy" && mount -t tmpfs -o size=256k none "$state" && cp -a "$state.copy/." "$state" &&
			! cat /dev/zero >"$state/.filler" 2>/dev/null`,
	}
	for name, script := range scripts {
		t.Run(name, func(t *testing.T) {
			f, socket := small(t)
			c := prepare(t).start(socket)
			c.await(differences(0))
			c.fetch("links")
			numbers := c.numbers()
			c.Stop()
			files := c.stored()
			delete(files, "infiniband.findings.ibsim0.1") // It is written in place, where it has room.

			newcomer := addHost(f, "leaf1:5")
			wrapper := c.Path("wrapper.sh")
			require.NoError(t, os.WriteFile(wrapper, fmt.Appendf(nil, "state=%s\n%s && exec \"$@\"\n", c.stateDir(), script), 0o644))
			c.start(socket, testenv.Tool(t, "unshare"), "--mount", "sh", wrapper)
			c.await(state{whole: {"hosts": "13", "diff.total": "2"}, key(newcomer): active})
			c.awaitCounters(smallPorts + 2)
			assert.Subset(t, c.numbers(), numbers)
			_, err := c.accept()
			require.Error(t, err)
			c.AwaitLog("baseline not accepted")
			c.await(differences(2))
			assert.Equal(t, 1, strings.Count(c.AgentLog(), "will not outlast a restart"))
			for name, content := range files {
				// This is the folder as the agent sees it.
				now, err := os.ReadFile(fmt.Sprintf("/proc/%d/root%s/%s", c.AgentPID(), c.stateDir(), name))
				require.NoError(t, err)
				assert.Equal(t, content, string(now), name)
			}

			c.start(socket)
			c.await(differences(2))
			assert.Subset(t, c.numbers(), numbers)
		})
	}
}

func TestFailedOutlastsARestartButNotANewBaseline(t *testing.T) {
	f, c := startSmall(t)
	cable := f.Port("leaf2:2")
	ends := func(values map[string]string) state {
		return state{key(cable): values, key(f.Port("node06:1")): values}
	}
	cable.Pull()
	for range 2 {
		c.await(ends(map[string]string{"port.failed": "1", "port.flaps": "1"}))
		c.Restart()
	}
	c.await(state{whole: {"baseline.pending": "links down: 1 (leaf2:2 to node06:1); nodes gone: 1 (node06); differences: 2"}})
	c.mustAccept()
	c.AwaitLog("leaf2:2 to node06:1")
	for range 2 {
		c.await(ends(map[string]string{"port.failed": "0", "port.flaps": "1"}))
		c.Restart()
	}
}

func TestPortsHaveTheLabelsOfTheBaseline(t *testing.T) {
	path := testenv.Data("fabrics/labelled.topo")
	topology, err := fabric.Load(path)
	require.NoError(t, err)
	want := state{}
	for p := range topology.LinkedPorts() {
		want[p.Place().String()] = map[string]string{"port.label": p.Label()}
	}
	require.Contains(t, fmt.Sprint(want), "1/1/1")
	testenv.Slow(t)
	t.Parallel()
	socket := ibtest.Serve(t, sim.New(topology))
	socket.Host = "0x0002c90300000200"
	prepare(t, "baseline = "+path).start(socket).await(want)
}
