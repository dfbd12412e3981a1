package agent_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

func (a agent) instances() []string {
	a.t.Helper()
	return slices.Sorted(maps.Keys(a.fetch("port.guid")["port.guid"]))
}

func TestWrittenConfigServesBothAgents(t *testing.T) {
	fabric, _ := realFabric(t)
	a := newAgent(t)
	a.Configure()
	result := fabric.Pmdaib("-w", "-c", a.ConfigPath())
	require.Zero(t, result.Status, result.Stderr)
	written, err := os.ReadFile(a.ConfigPath())
	require.NoError(t, err)
	assert.Equal(t, "ibsim0:1 0x2c90300001101 1 via ibsim0:1\n", string(written))

	result = fabric.At("node2").Pmdaib("-w", "-c", a.ConfigPath())
	assert.NotZero(t, result.Status)
	assert.Contains(t, result.Stderr, "left as it is")

	a.startStock(fabric.Fabric)
	a.expect(local, map[string]string{"port.lid": "11"})
	a.start(fabric.Fabric)
	a.expect(local, map[string]string{"port.lid": "11"})
}

func TestBadLinesAreLoggedAndTheRestWork(t *testing.T) {
	f, fabric := small(t)
	good := lines(f, "node02:1", "node03:1")
	a := startAgent(t, fabric,
		good[0],
		"broken 0xZZ 1 via ibsim0:1",
		strings.Repeat("n", 300)+" 0x1 1 via ibsim0:1",
		"swep = 5s",
		"stranger 0x1234 1 via ibsim0:1",
		"elsewhere 0x1235 1 via mlx5_9:1",
		"beyond "+f.Port("leaf1").GUID.String()+" 99 via ibsim0:1",
		good[1])
	a.expect("", map[string]string{"agent.config_problems": "3"})
	for _, name := range []string{"node02:1", "node03:1"} {
		a.expect(name, map[string]string{"port.in.bytes": "0"})
	}
	for _, name := range []string{"stranger", "elsewhere", "beyond"} {
		a.expect(name, map[string]string{"port.in.bytes": none, "port.state": none, "port.flaps": none, "control.query_timeout": "1000"})
	}
	for _, message := range []string{a.ConfigPath() + ":2: ", "0xZZ", a.ConfigPath() + ":3: ", `:4: unknown setting "swep"`, "does not know this port GUID", "mlx5_9:1"} {
		assert.Contains(t, a.AgentLog(), message)
	}
}

func TestExecutableConfig(t *testing.T) {
	f, fabric := small(t)
	a := newAgent(t)
	ran := a.Path("ran")
	a.Configure("#!/bin/sh", "touch "+ran, "echo "+lines(f, "node05:1")[0])

	require.NoError(t, os.Chmod(a.ConfigPath(), 0o757))
	a.start(fabric)
	a.expect("", map[string]string{"agent.config_problems": "1"})
	assert.NoFileExists(t, ran, "anybody could have changed it")
	assert.Contains(t, a.AgentLog(), "users other than root can write")
	assert.Equal(t, []string{local}, a.instances())

	require.NoError(t, os.Chmod(a.ConfigPath(), 0o755))
	a.Restart()
	a.expect("node05:1", map[string]string{"port.node_desc": "node05"})
}

func TestSlowExecutableConfigDoesNotHoldPmcd(t *testing.T) {
	t.Parallel()
	f, fabric := small(t)
	a := newAgent(t)
	gate := a.Path("gate")
	a.Configure("#!/bin/sh", "until [ -e "+gate+" ]; do sleep 0.1; done", "echo "+lines(f, "node05:1")[0])
	require.NoError(t, os.Chmod(a.ConfigPath(), 0o755))
	a.start(fabric)
	assert.Empty(t, a.instances())
	require.NoError(t, os.WriteFile(gate, nil, 0o644))
	a.expect("node05:1", map[string]string{"port.node_desc": "node05"})
}

func TestStockFlags(t *testing.T) {
	f, fabric := small(t)
	a := newAgent(t)
	config, log := filepath.Join(t.TempDir(), "other"), filepath.Join(t.TempDir(), "log")
	require.NoError(t, os.WriteFile(config, []byte(lines(f, "leaf1:5")[0]), 0o644))
	require.NoError(t, os.WriteFile(log, []byte("earlier\n"), 0o644))
	a.start(fabric, "-d", "91", "-Dappl0,libpmda", "-c", config, "-l", log)
	a.expect("leaf1:5", map[string]string{"port.state": "Down", "port.peer.name": none})

	require.EventuallyWithT(t, func(c *assert.CollectT) {
		text, _ := os.ReadFile(log)
		assert.Contains(c, string(text), "DEBUG")
	}, testenv.Patience, testenv.Tick)
	previous, err := os.ReadFile(log + ".prev")
	require.NoError(t, err)
	assert.Equal(t, "earlier\n", string(previous))
	assert.Empty(t, a.AgentLog())

	assert.Contains(t, fabric.Pmdaib("-d", "511").Stderr, "from 1 to 510")
}

func TestSIGHUPAppliesAConfigAndKeepsTotals(t *testing.T) {
	f, fabric := small(t)
	a := startAgent(t, fabric)
	port, total := f.Origin(), 0
	// After the clear, only the agent's memory holds the total.
	grow := func(instance string) {
		t.Helper()
		port.Transfer(4000)
		total += 4000
		want := map[string]string{"port.out.bytes": fmt.Sprint(total), "port.switch.out.bytes": fmt.Sprint(total)}
		a.expect(instance, want)
		port.Clear(mad.AllCounters)
		port.Peer().Clear(mad.AllCounters)
		a.expect(instance, want)
	}
	grow(local)

	a.reload("config reloaded", lines(f, "node01:1", "node02:1")...)
	assert.Equal(t, []string{"node01:1", "node02:1"}, a.instances())
	grow("node01:1")

	a.reload("keeping the old config", append(lines(f, "node03:1"), "nonsense = 1")...)
	assert.Equal(t, []string{"node01:1", "node02:1"}, a.instances())
	a.expect("", map[string]string{"agent.config_problems": "1"})
	grow("node01:1")

	// A new key opens the device anew.
	key := filepath.Join(t.TempDir(), "key")
	require.NoError(t, os.WriteFile(key, []byte("0x77\n"), 0o600))
	sent := a.number("agent.mads_sent", "")
	a.reload("config reloaded", append(lines(f, "node01:1"), "mkey_file = "+key)...)
	assert.GreaterOrEqual(t, a.number("agent.mads_sent", ""), sent)
	a.expect("", map[string]string{"agent.config_problems": "0"})
	grow("node01:1")

	a.reload("config reloaded", "# the local ports again")
	grow(local)

	a.reload("config reloaded", "exclude_devices = ibsim*")
	assert.Empty(t, a.instances())
	a.reload("config reloaded", "# back")
	grow(local)
}
