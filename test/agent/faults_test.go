package agent_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/device/ibsim"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

func TestSwappedLIDsGiveNoWrongValue(t *testing.T) {
	f, fabric := small(t)
	names := []string{"node01:1", "node02:1", "node03:1", "node05:1", "leaf1:2", "leaf2:2"}
	for i, name := range names {
		f.Port(name).Add(mad.SymbolErrors, uint64(100+i))
		f.Port(name).Peer().Add(mad.RcvErrors, uint64(200+i))
	}
	a := startAgent(t, fabric, lines(f, names...)...)
	check := func() {
		t.Helper()
		for i, name := range names {
			want := map[string]string{"port.total.errors.symbol": fmt.Sprint(100 + i), "port.node_desc": f.Port(name).Node.Name()}
			if !f.Port(name).Node.IsSwitch() {
				want["port.switch.errors.receive"] = fmt.Sprint(200 + i)
			}
			a.expect(name, want)
			a.expect(name, map[string]string{"port.lid": fmt.Sprint(f.Port(name).LID())})
		}
	}
	check()
	for _, pair := range [][2]string{
		{"node02", "node03"},
		{"node02", "node04"}, // one that is not monitored, and looks like a clear
		{"node01", "node05"},
		{"leaf1", "leaf2"},
	} {
		require.True(t, f.SwapLIDs(f.Port(pair[0]), f.Port(pair[1])))
		check()
	}
	f.NewSM(f.Port("node12"))
	check()
	a.expect("", map[string]string{"agent.clears_seen": "0", "agent.clears_made": "0"})
	assert.NotZero(t, a.number("agent.lid_doubts", ""))
}

func TestAnotherNodesFullCounterIsNeverCleared(t *testing.T) {
	f, fabric := small(t)
	a := startAgent(t, fabric, lines(f, "node09:1")...)
	a.expect("node09:1", map[string]string{"port.total.errors.symbol": "0"})
	f.Port("node10").Add(mad.SymbolErrors, 50_000)
	require.True(t, f.SwapLIDs(f.Port("node09"), f.Port("node10")))
	a.expect("node09:1", map[string]string{"port.total.errors.symbol": "0", "port.lid": fmt.Sprint(f.Port("node09").LID())})
	assert.Zero(t, f.Stats().Sets)
}

func TestSilentSwitchCostsOnlyItsOwnPorts(t *testing.T) {
	t.Parallel()
	f, fabric := small(t)
	f.SetRoundTrip(200 * time.Microsecond)
	f.Port("node02").SetTraffic(10e9)
	names := []string{"node02:1", "node05:1"}
	for number := 1; number <= 8; number++ {
		names = append(names, fmt.Sprint("leaf2:", number))
	}
	a := startAgent(t, fabric, lines(f, names...)...)
	client := a.Connect()
	metrics, err := client.Lookup("infiniband.port.out.bytes", "infiniband.port.state", "infiniband.port.switch.in.bytes", "infiniband.port.total.errors")
	require.NoError(t, err)
	leaf := f.Node("leaf2")
	whole := func() {
		leaf.SetSilence(sim.Answers)
		a.expect("leaf2:8", map[string]string{"port.out.bytes": "0", "port.state": "Active"})
		a.expect("node05:1", map[string]string{"port.switch.in.bytes": "0"})
	}

	// The fetch that meets the silence is the hard one. A loaded machine can
	// spoil a try, but cannot make a slow agent pass one.
	meetSilence := func() (took time.Duration, rate float64) {
		whole()
		first, err := client.Fetch(metrics)
		require.NoError(t, err)
		before, sent := first.Time, first.Uints(0)[0]
		leaf.SetSilence(sim.Silent)
		time.Sleep(time.Second) // the client's interval
		start := time.Now()
		second, err := client.Fetch(metrics)
		require.NoError(t, err)
		for instance := range second.Uints(0) {
			require.Less(t, instance, int32(2), "a silent port has no value")
		}
		return time.Since(start), (float64(second.Uints(0)[0]) - float64(sent)) / second.Time.Sub(before).Seconds()
	}
	took, rate := meetSilence()
	for try := 0; try < 4 && (took > time.Second || rate < 9.8e9 || rate > 10.2e9); try++ {
		took, rate = meetSilence()
	}
	assert.Less(t, took, time.Second)
	assert.InEpsilon(t, 10e9, rate, 0.02)

	a.expect("node05:1", map[string]string{"port.out.bytes": "0", "port.state": "Active", "port.switch.in.bytes": none})
	a.expect("leaf2:1", map[string]string{"port.out.bytes": none, "port.state": none, "port.rate": none, "port.flaps": none})
	assert.True(t, testenv.Until(func() bool { return a.number("agent.timeouts", "") > 0 }))
	f.Port("leaf2:3").Add(mad.SymbolErrors, 8)
	whole()
	a.expect("leaf2:3", map[string]string{"port.total.errors.symbol": "8"})
}

func TestLocalPortWithoutALIDStillHasAState(t *testing.T) {
	f, fabric := small(t)
	f.Unconfigure()
	a := startAgent(t, fabric)
	a.expect(local, map[string]string{
		"port.state": "Initializing", "port.phystate": "Link Up", "port.rate": "200", "port.up": "0",
		"port.lid": none, "port.sm_lid": none, "port.in.bytes": none, "control.query_timeout": "1000",
	})
	f.StartSM(f.Port("node12"))
	a.expect(local, map[string]string{"port.state": "Active", "port.in.bytes": "0", "port.switch.in.bytes": "0"})
}

func TestRebootedNodeKeepsItsTotals(t *testing.T) {
	f, fabric := small(t)
	port := f.Port("node02")
	a := startAgent(t, fabric, lines(f, "node02:1")...)
	port.Transfer(8000)
	a.expect("node02:1", map[string]string{"port.out.bytes": "8000"})
	port.Node.PowerOff()
	a.expect("node02:1", map[string]string{"port.out.bytes": none, "port.state": none, "port.up": none})
	port.Node.PowerOn()
	port.Transfer(400)
	a.expect("node02:1", map[string]string{"port.out.bytes": "8400", "port.up": "1"})
}

func TestLossyBusyAndRedirectingFabricGivesExactValues(t *testing.T) {
	f, fabric := small(t)
	names := []string{"node01:1", "node02:1", "node06:1", "leaf1:7"}
	f.Node("node02").SetRedirect(true)
	f.SetFaults(sim.Faults{Loss: 0.1, Late: 0.02, LateBy: 100 * time.Millisecond, Duplicate: 0.1, Reorder: 0.2, Busy: 0.1, Seed: 1})
	a := startAgent(t, fabric, lines(f, names...)...)
	for round := 1; round <= 5; round++ {
		for _, name := range names {
			f.Port(name).Transfer(4e6)
			f.Port(name).Add(mad.RcvErrors, 3)
			a.expect(name, map[string]string{"port.out.bytes": fmt.Sprint(round * 4e6), "port.in.errors.local": fmt.Sprint(round * 3)})
		}
	}
	a.expect("", map[string]string{"agent.clears_seen": "0"})
	assert.NotZero(t, a.number("agent.retries", ""))
}

func TestSimulatorMayComeLateAndRestart(t *testing.T) {
	t.Parallel()
	f, name := sim.Small(), ibtest.SocketName()
	a := startAgent(t, ibtest.Socket(t, name))
	for metric, instances := range a.fetch("port", "hca") {
		assert.Empty(t, instances, metric)
	}
	var total uint64
	for _, bytes := range []uint64{8000, 4000, 2000} {
		f.Origin().Transfer(bytes)
		total += bytes
		server, err := ibsim.Listen(name, f)
		require.NoError(t, err)
		a.expect(local, map[string]string{"port.out.bytes": fmt.Sprint(total), "port.switch.out.bytes": fmt.Sprint(total)})
		require.NoError(t, server.Close())
		a.expect(local, map[string]string{"port.out.bytes": none, "port.state": none})
		f.Origin().Clear(mad.AllCounters)
	}
}

func protect(f *sim.Fabric, key mad.Key) {
	for _, node := range f.Nodes() {
		node.SetMKey(key, true)
	}
}

func TestMKeyIsSentAndNeverShown(t *testing.T) {
	const key = 0x5ec2e7c0ffee1234
	f, fabric := small(t)
	protect(f, key)
	file := filepath.Join(t.TempDir(), "key")
	require.NoError(t, os.WriteFile(file, fmt.Appendf(nil, "%#x\n", key), 0o600))
	a := newAgent(t)
	config := append(lines(f, "node01:1", "node05:1", "leaf3:1"), "mkey_file = "+file)
	a.Configure(config...)
	a.start(fabric, "-Dall")
	for name, peer := range map[string]string{"node01:1": "leaf1", "node05:1": "leaf2", "leaf3:1": "node09"} {
		a.expect(name, map[string]string{"port.state": "Active", "port.in.bytes": "0", "port.peer.name": peer})
	}
	a.reload("config reloaded", config...)
	shown := strings.ToLower(a.Run("pminfo", "-fl", "infiniband") + a.AgentLog() + a.Log())
	assert.NotContains(t, shown, fmt.Sprintf("%x", key))
	assert.NotContains(t, shown, fmt.Sprint(key))
	for _, node := range f.Nodes() {
		assert.Zero(t, node.KeyViolations(), node.Name())
	}
}

func TestWithoutTheMKeyCountersFlowAndSMPsStop(t *testing.T) {
	t.Parallel()
	f, fabric := small(t)
	protect(f, 0x77)
	a := startAgent(t, fabric, lines(f, "node01:1", "node05:1")...)
	check := func() (violations int) {
		for name, peer := range map[string]string{"node01:1": "leaf1", "node05:1": "leaf2"} {
			a.expect(name, map[string]string{"port.state": "Active", "port.in.bytes": "0", "port.switch.in.bytes": "0", "port.peer.name": peer})
		}
		a.fetch("port")
		for _, node := range f.Nodes() {
			violations += node.KeyViolations()
		}
		return violations
	}
	settled := check()
	for range 3 {
		assert.Equal(t, settled, check(), "each refused SMP raises a trap")
	}
	assert.Contains(t, a.AgentLog(), "M_Key")
}
