package agent_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/hosttest"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

func TestASecondOfHDRIsCountedExactly(t *testing.T) {
	f, fabric := small(t)
	a := startAgent(t, fabric, lines(f, "node01:1", "node03:1")...)
	for _, name := range []string{"node01:1", "node03:1"} {
		a.expect(name, map[string]string{"port.out.bytes": "0", "port.switch.out.bytes": "0"})
		f.Port(name).Transfer(25e9)
		f.Port(name).Peer().Transfer(4096)
		a.expect(name, map[string]string{
			"port.out.bytes": "25000000000", "port.out.data": "25000000000", "port.switch.out.bytes": "25000000000",
			"port.in.bytes": "4096", "port.in.data": "4096", "port.switch.in.bytes": "4096",
			"port.total.bytes": "25000004096", "port.switch.total.bytes": "25000004096",
			"port.in.packets": "2", "port.in.ucast_packets": "2", "port.switch.in.packets": "2",
		})
	}
	assert.Zero(t, f.Stats().Sets)
}

func TestEachCounterHasItsOwnMetric(t *testing.T) {
	f, fabric := small(t)
	a := startAgent(t, fabric)
	want := map[string]string{}
	for metric, counter := range map[string]mad.Counter{
		"in.ucast_packets": mad.UnicastRcvPkts, "in.mcast_packets": mad.MulticastRcvPkts,
		"out.ucast_packets": mad.UnicastXmitPkts, "out.mcast_packets": mad.MulticastXmitPkts,
		"out.wait": mad.XmitWait, "total.errors.qp1": mad.QP1Dropped, "total.errors.vl15": mad.VL15Dropped,
	} {
		count := 1_000_000 + uint64(counter) // past what 16 bits hold
		f.Origin().Add(counter, count)
		want["port."+metric] = fmt.Sprint(count)
	}
	f.Origin().Peer().Add(mad.XmitWait, 1<<40)
	want["port.switch.wait"] = fmt.Sprint(1 << 40)
	a.expect(local, want)
	assert.Zero(t, f.Stats().Sets)
}

func TestA32BitMetricWrapsAndItsTotalDoesNot(t *testing.T) {
	f, fabric := small(t)
	a := startAgent(t, fabric, lines(f, "node02:1", "leaf1:2")...)
	f.Port("leaf1:2").Add(mad.SymbolErrors, 1<<32+5)
	a.expect("leaf1:2", map[string]string{"port.total.errors.symbol": "5"})
	a.expect("node02:1", map[string]string{"port.switch.errors.symbol": fmt.Sprint(1<<32 + 5)})
}

func TestOldAdapterIsWidenedAndLacksWhatItLacks(t *testing.T) {
	t.Parallel()
	f, fabric := small(t)
	port := f.Port("node09")
	a := startAgent(t, fabric.At("node09"))
	const step = 12e9 // past the mark, and short of full
	for total := uint64(step); total <= 3*step; total += step {
		port.Transfer(step)
		a.expect(local, map[string]string{"port.out.data": fmt.Sprint(total)})
		a.await("", map[string]string{"agent.clears_made": fmt.Sprint(total / step)})
	}
	_, cleared := port.Sets()
	assert.Equal(t, mad.SetOf(mad.XmitData), cleared)
	a.expect(local, map[string]string{
		"port.out.bytes": "36000000000", "port.out.packets": fmt.Sprint(port.Total(mad.XmitPkts)),
		"port.out.wait": none, "port.out.ucast_packets": none, "port.total.errors.qp1": none,
		"port.switch.out.bytes": none, // full, and not ours to clear
	})
	sets, _ := port.Peer().Sets()
	assert.Zero(t, sets)
}

func TestAFullCounterHasNoValue(t *testing.T) {
	f, fabric := small(t)
	port := f.Port("node09")
	port.Add(mad.SymbolErrors, 70_000)
	port.Add(mad.RcvErrors, 40_000)
	a := startAgent(t, fabric.At("node09"), "clear = none")
	a.expect(local, map[string]string{
		"port.total.errors.symbol": none, "port.in.errors.local": "40000",
		"port.saturated": "1", "port.saturated_counters": "SymbolErrorCounter",
	})
	assert.Zero(t, f.Stats().Sets)

	port.Clear(mad.SetOf(mad.SymbolErrors))
	port.Add(mad.SymbolErrors, 5)
	a.expect(local, map[string]string{"port.total.errors.symbol": "65540", "port.saturated": "0"})
}

func TestUnsoundWideErrorCountersYieldToNarrowOnes(t *testing.T) {
	f, fabric := small(t)
	f.Node("node02").SetModel(sim.ModelStuckErrors)
	f.Node("node03").SetModel(sim.ModelWildErrors)
	a := startAgent(t, fabric, lines(f, "node02:1", "node03:1")...)
	for _, name := range []string{"node02:1", "node03:1"} {
		f.Port(name).Add(mad.RcvErrors, 17)
		a.expect(name, map[string]string{"port.in.errors.local": "17"})
	}
}

func TestLocalPortTwo(t *testing.T) {
	f, fabric := small(t)
	a := startAgent(t, fabric.At("node01:2"))
	f.Port("node01:1").Transfer(8000)
	f.Port("node01:2").Transfer(4000)
	a.expect("ibsim0:2", map[string]string{
		"port.lid": "7", "port.out.bytes": "4000", "port.switch.out.bytes": "4000", "port.peer.name": "leaf2", "port.peer.port": "5",
	})
}

func TestAFetchAsksOnlyForWhatItNames(t *testing.T) {
	f, fabric := small(t)
	a := startAgent(t, fabric, lines(f, "node02:1", "node03:1")...)
	a.expect("node03:1", map[string]string{"port.in.bytes": "0"})
	client := a.Connect()
	metrics, err := client.Lookup("infiniband.port.in.bytes")
	require.NoError(t, err)
	require.NoError(t, client.Restrict(metrics[0].InDom, 0))

	// The background poll may fall into any one try.
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		f.ResetStats()
		sample, err := client.Fetch(metrics)
		require.NoError(c, err)
		assert.Equal(c, map[int32]uint64{0: 0}, sample.Uints(0))
		assert.Equal(c, 1, f.Stats().CounterQueries)
		smps, queries := f.Node("node03").Received()
		assert.Zero(c, smps+queries)
	}, testenv.Patience, testenv.Tick)
}

func TestPortWithoutMADsIsReadFromSysfs(t *testing.T) {
	a := newAgent(t)
	tree := hosttest.NewTree(t)
	tree.Add("roce0", "mlx5_core", hosttest.Files{
		"ports/1/link_layer": "Ethernet", "ports/1/lid": "0x0", "ports/1/lid_mask_count": "0", "ports/1/cap_mask": "0x00014000",
		"ports/1/counters/port_xmit_data": "6250000000", "ports/1/counters/symbol_error": "N/A (no PMA)",
		"ports/1/cm_tx_msgs/req": "5000000000", "ports/1/hw_counters/sq_num_to": "6000000000",
	})
	for i := range 20 {
		tree.Add(fmt.Sprint("vf", i), "mlx5_core", hosttest.Files{"ports/1/state": "1: DOWN", "ports/1/phys_state": "3: Disabled"})
	}
	a.run([]string{"IB_STATSPATH=" + tree.Root})
	a.expect("roce0:1", map[string]string{
		"port.source": "sysfs", "port.state": "Active", "port.rate": "200", "port.link_layer": "Ethernet",
		"port.out.bytes": "25000000000", "port.cm.tx_msgs.req": "5000000000", "port.diag.sq.to": "6000000000",
		"port.in.bytes": none, "port.total.errors.symbol": none, "port.cm.tx_msgs.rep": none, "port.diag.sq.bre": none,
		"port.lid": none, "port.lmc": none, "port.switch.in.bytes": none, "port.select": none,
	})
	a.expect("roce0:1", map[string]string{"port.capabilities": "ExtendedSpeeds,CommunicationManagement", "port.capmask": "81920"})
	a.expect("roce0", map[string]string{"hca.transport": "InfiniBand", "hca.board_id": none})
	a.expect("vf19:1", map[string]string{"port.state": "Down", "port.phystate": "Disabled", "port.rate": none})

	logged := a.AgentLog()
	a.fetch("port", "hca")
	assert.Equal(t, logged, a.AgentLog(), "a missing file is not news")

	tree.Write("roce0", hosttest.Files{"ports/1/counters/port_xmit_data": "1"})
	a.expect("roce0:1", map[string]string{"port.out.bytes": "25000000004"})
	tree.Add("late0", "mlx5_core", nil)
	a.expect("late0:1", map[string]string{"port.state": "Active"})
	tree.Remove("roce0")
	a.await("roce0:1", map[string]string{"port.state": none, "port.out.bytes": none})
}
