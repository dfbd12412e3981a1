package agent_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/pcptest"
)

// These tests run on the real ibsim and OpenSM, which share none of our code.

// realPort is a port of ibtest.SmallTopology.
type realPort struct {
	name, node, guid string
	lid, number      int
	// The switch port at the other end of its cable, if it has one.
	switchLID, switchPort int
}

var (
	node1  = realPort{"node1", "H-0002c90300001100", "0x2c90300001101", 11, 1, 1, 1}
	node3  = realPort{"node3", "H-0002c90300001300", "0x2c90300001301", 13, 1, 2, 1}
	node4  = realPort{"node4", "H-0002c90300001400", "0x2c90300001401", 14, 1, 2, 2}
	trunk  = realPort{"trunk", "S-0002c9030000a200", "0x2c9030000a200", 2, 8, 1, 8}
	vacant = realPort{"vacant", "S-0002c9030000a200", "0x2c9030000a200", 2, 4, 0, 0}
)

func realLines(ports ...realPort) []string {
	var config []string
	for _, p := range ports {
		config = append(config, fmt.Sprintf("%s %s %d via %s", p.name, p.guid, p.number, local))
	}
	return config
}

func realFabric(t *testing.T) (*ibtest.Ibsim, *ibtest.OpenSM) {
	fabric := ibtest.StartIbsim(t, ibtest.SmallTopology())
	return fabric, fabric.OpenSM()
}

func perfquery[L, P any](fabric ibtest.Fabric, lid L, port P, flags ...string) map[string]string {
	return ibtest.Fields(fabric.Run("perfquery", append(flags, fmt.Sprint(lid), fmt.Sprint(port))...))
}

// errorMetrics maps perfquery's names to a port's metric and to its switch's.
var errorMetrics = []struct{ counter, own, ofSwitch string }{
	{"SymbolErrorCounter", "total.errors.symbol", "symbol"},
	{"LinkErrorRecoveryCounter", "total.errors.recover", "recover"},
	{"LinkDownedCounter", "total.errors.link", "link"},
	{"PortRcvErrors", "in.errors.local", "receive"},
	{"LocalLinkIntegrityErrors", "total.errors.integrity", "integrity"},
	{"ExcessiveBufferOverrunErrors", "total.errors.overrun", "overrun"},
	{"PortRcvRemotePhysicalErrors", "in.errors.remote", "remote"},
	{"PortRcvSwitchRelayErrors", "in.errors.drop", "relay"},
	{"PortXmitDiscards", "out.errors.drop", "discard"},
	{"PortXmitConstraintErrors", "out.errors.filter", "send_filter"},
	{"PortRcvConstraintErrors", "in.errors.filter", "receive_filter"},
	{"VL15Dropped", "total.errors.vl15", "vl15"},
}

// plantErrors gives each error counter a value of its own, below every mark.
func plantErrors(fabric *ibtest.Ibsim, node string, port int, base uint64) {
	for i, row := range errorMetrics {
		value := base + uint64(i)
		if row.ofSwitch == "integrity" || row.ofSwitch == "overrun" {
			value %= 8
		}
		fabric.SetCounter(node, port, "PortCounters."+row.counter, value)
	}
}

func TestValuesAgreeWithTheRealTools(t *testing.T) {
	fabric, _ := realFabric(t)
	ports := []realPort{node1, node3, trunk}
	for i, p := range ports {
		base := uint64(13*i + 1)
		plantErrors(fabric, p.node, p.number, base)
		plantErrors(fabric, fmt.Sprintf("S-0002c9030000a%d00", p.switchLID), p.switchPort, base+50)
		fabric.SetCounter(p.node, p.number, "PortCounters.PortXmitWait", 1000*base)
		for j, counter := range []string{"XmitData", "RcvData", "XmitPkts", "RcvPkts", "UnicastXmitPkts", "UnicastRcvPkts", "MultiCastXmitPkts"} {
			fabric.SetCounter(p.node, p.number, "PortCountersExtended.Port"+counter, (base+uint64(j))<<36)
		}
	}
	a := startAgent(t, fabric.Fabric, realLines(ports...)...)

	for _, p := range ports {
		own, far := perfquery(fabric.Fabric, p.lid, p.number), perfquery(fabric.Fabric, p.switchLID, p.switchPort)
		sum := func(x, y string) string { return fmt.Sprint(parse(t, own[x]) + parse(t, own[y])) }
		want := map[string]string{
			"port.out.wait":            own["PortXmitWait"],
			"port.select":              own["PortSelect"],
			"port.total.errors.drop":   sum("PortRcvSwitchRelayErrors", "PortXmitDiscards"),
			"port.total.errors.filter": sum("PortRcvConstraintErrors", "PortXmitConstraintErrors"),
		}
		for _, row := range errorMetrics {
			want["port."+row.own], want["port.switch.errors."+row.ofSwitch] = own[row.counter], far[row.counter]
		}
		a.expect(p.name, want)

		// Each query is traffic too, so ours must lie between two of perfquery's.
		between := func(lid, port int, unit uint64, counters map[string]string) {
			before, ours := perfquery(fabric.Fabric, lid, port, "-x"), map[string]uint64{}
			for metric := range counters {
				ours[metric] = a.number("port."+metric, p.name)
			}
			after := perfquery(fabric.Fabric, lid, port, "-x")
			for metric, counter := range counters {
				assert.LessOrEqual(t, unit*parse(t, before[counter]), ours[metric], "%s of %s", metric, p.name)
				assert.GreaterOrEqual(t, unit*parse(t, after[counter]), ours[metric], "%s of %s", metric, p.name)
			}
		}
		between(p.lid, p.number, 4, map[string]string{"in.bytes": "PortRcvData", "in.data": "PortRcvData", "out.bytes": "PortXmitData", "out.data": "PortXmitData"})
		between(p.lid, p.number, 1, map[string]string{
			"in.packets": "PortRcvPkts", "out.packets": "PortXmitPkts", "in.ucast_packets": "PortUnicastRcvPkts",
			"out.ucast_packets": "PortUnicastXmitPkts", "out.mcast_packets": "PortMulticastXmitPkts",
		})
		between(p.switchLID, p.switchPort, 4, map[string]string{"switch.in.bytes": "PortXmitData", "switch.out.bytes": "PortRcvData"})
		between(p.switchLID, p.switchPort, 1, map[string]string{"switch.in.packets": "PortXmitPkts", "switch.out.packets": "PortRcvPkts"})

		smpquery := func(args ...string) map[string]string { return ibtest.Fields(fabric.Run("smpquery", args...)) }
		lid := fmt.Sprint(p.lid)
		info, base := smpquery("portinfo", lid, fmt.Sprint(p.number)), smpquery("portinfo", lid, "0")
		decimal := func(text string) string { return fmt.Sprint(parse(t, text)) }
		a.expect(p.name, map[string]string{
			"port.lid": base["Lid"], "port.sm_lid": base["SMLid"], "port.lmc": base["LMC"],
			"port.gid_prefix": decimal(base["GidPrefix"]), "port.capmask": decimal(base["CapMask"]),
			"port.state": info["LinkState"], "port.max_mtu": info["MtuCap"], "port.active_mtu": info["NeighborMTU"],
			"port.phystate":  strings.Replace(info["PhysLinkState"], "LinkUp", "Link Up", 1),
			"port.linkwidth": strings.TrimSuffix(info["LinkWidthActive"], "X"), "port.linkspeed": info["LinkSpeedExtActive"],
			"port.node_desc": smpquery("nodedesc", lid)["Node Description"],
			"port.peer.name": smpquery("nodedesc", fmt.Sprint(p.switchLID))["Node Description"],
			"port.peer.guid": smpquery("nodeinfo", fmt.Sprint(p.switchLID))["Guid"],
			"port.peer.port": fmt.Sprint(p.switchPort), "port.rate": "200",
		})
	}
	a.expect("", map[string]string{"agent.clears_made": "0", "agent.clears_seen": "0"})
}

func TestFetchingEverythingLeavesOpenSMAlive(t *testing.T) {
	fabric, sm := realFabric(t)
	a := startAgent(t, fabric.Fabric)
	a.expect(local, map[string]string{"port.in.detail.physical": "0", "port.fec.correctable": none})
	for name, instances := range a.Info("infiniband") {
		assert.NotContains(t, instances, pcptest.Failed, name)
	}
	require.Contains(t, fabric.Run("sminfo"), "SMINFO_MASTER")
	sm.Sweep()
}

func TestLocalPortReportsItsStateWithoutSMOrCable(t *testing.T) {
	fabric := ibtest.StartIbsim(t, ibtest.SmallTopology())
	a := startAgent(t, fabric.At("node2"))
	a.expect(local, map[string]string{
		"port.state": "Initializing", "port.phystate": "Link Up", "port.up": "0", "port.rate": "200", "port.sm_lid": none,
	})

	sm := fabric.OpenSM()
	a.await(local, map[string]string{"port.state": "Active", "port.sm_lid": "11", "port.total.errors.symbol": "0", "port.switch.errors.symbol": "0"})

	sm.Stop()
	a.expect(local, map[string]string{"port.state": "Active", "port.total.errors.symbol": "0", "port.switch.errors.symbol": "0"})

	fabric.Console(`Unlink "H-0002c90300001200"[1]`)
	a.expect(local, map[string]string{
		"port.state": "Down", "port.phystate": "Polling", "port.up": "0", "port.flaps": "1",
		"port.rate": none, "port.peer.name": none, "port.switch.in.bytes": none,
	})
}

func TestNewLIDsFromOpenSMGiveNoWrongValue(t *testing.T) {
	fabric, sm := realFabric(t)
	ports := []realPort{node1, node3, node4}
	symbols := func(p realPort) string { return fmt.Sprint(100 * p.lid) }
	for _, p := range ports {
		fabric.SetCounter(p.node, p.number, "PortCounters.SymbolErrorCounter", parse(t, symbols(p)))
	}
	a := startAgent(t, fabric.Fabric, realLines(ports...)...)
	check := func() {
		for _, p := range ports {
			a.expect(p.name, map[string]string{"port.total.errors.symbol": symbols(p), "port.node_desc": p.name})
		}
	}
	check()
	sm.RestartWithNewLIDs()
	check()
	assert.NotEqual(t, uint64(node3.lid), a.number("port.lid", node3.name))
	a.expect("", map[string]string{"agent.clears_seen": "0"})
}

func TestSwitchPortsHaveTheirPeersDespiteAnLMC(t *testing.T) {
	fabric := ibtest.StartIbsim(t, ibtest.SmallTopology())
	fabric.OpenSM("--lmc", "2", "-r")
	// OpenSM gives the switches consecutive LIDs, so it rounds that of at least one down.
	var config []string
	rounded := 0
	for name, route := range map[string]string{"leaf1": "0,1", "leaf2": "0,1,7"} {
		lid := ibtest.Fields(fabric.Run("smpquery", "-D", "portinfo", route, "0"))["Lid"]
		if parse(t, lid)%4 != 0 {
			require.Empty(t, fabric.Run("saquery", "LR", lid), "if OpenSM finds these links, the rest proves nothing")
			rounded++
		}
		links := fabric.Pmdaib("query", "-o", "link", "-l", lid, "--json")
		require.Zero(t, links.Status, links.Stderr)
		var records []struct{ FromLID, FromPort uint64 }
		require.NoError(t, json.Unmarshal([]byte(links.Stdout), &records))
		var ports []uint64
		for _, record := range records {
			assert.Equal(t, parse(t, lid), record.FromLID)
			ports = append(ports, record.FromPort)
		}
		assert.ElementsMatch(t, []uint64{1, 2, 7, 8}, ports, name)
		guid := ibtest.Fields(fabric.Run("smpquery", "nodeinfo", lid))["PortGuid"]
		config = append(config, fmt.Sprintf("%s %s 8 via %s", name, guid, local))
	}
	require.Positive(t, rounded)

	a := startAgent(t, fabric.Fabric, config...)
	a.expect("leaf1", map[string]string{"port.peer.name": "leaf2", "port.peer.port": "8", "port.switch.errors.symbol": "0"})
	a.expect("leaf2", map[string]string{"port.peer.name": "leaf1", "port.peer.port": "8", "port.switch.errors.symbol": "0"})
}

func TestPerfqueryClearsWithoutLoweringTotals(t *testing.T) {
	fabric, _ := realFabric(t)
	a := startAgent(t, fabric.Fabric, realLines(node3)...)
	fabric.SetCounter(node3.node, 1, "PortCounters.SymbolErrorCounter", 500)
	fabric.SetCounter(node3.node, 1, "PortCountersExtended.PortXmitData", 25e9/4)
	a.expect(node3.name, map[string]string{"port.total.errors.symbol": "500"})
	before := a.number("port.out.bytes", node3.name)

	perfquery(fabric.Fabric, node3.lid, 1, "-R")
	perfquery(fabric.Fabric, node3.lid, 1, "-R", "-x")
	fabric.SetCounter(node3.node, 1, "PortCounters.SymbolErrorCounter", 3)
	a.expect(node3.name, map[string]string{"port.total.errors.symbol": "503"})
	after := a.number("port.out.bytes", node3.name)
	assert.Greater(t, after, before)
	assert.InDelta(t, 25e9, after, 1e6, "only queries have added to it")
	assert.NotZero(t, a.number("agent.clears_seen", ""))
}

func TestOnlyTheCounterPastItsMarkIsCleared(t *testing.T) {
	fabric, _ := realFabric(t)
	fabric.SetCounter(node3.node, 1, "PortCounters.SymbolErrorCounter", 40000)
	fabric.SetCounter(node3.node, 1, "PortCounters.PortRcvErrors", 9)
	fabric.SetCounter(node3.node, 1, "PortCounters.PortXmitWait", 77)
	fabric.SetCounter(node3.node, 1, "PortCounters.PortXmitData", 3e9) // which the 64-bit counter replaces
	a := startAgent(t, fabric.Fabric, realLines(node3)...)
	a.await("", map[string]string{"agent.clears_made": "1"})

	hardware := perfquery(fabric.Fabric, node3.lid, 1)
	assert.Subset(t, hardware, map[string]string{"SymbolErrorCounter": "0", "PortRcvErrors": "9", "PortXmitWait": "77"})
	assert.GreaterOrEqual(t, parse(t, hardware["PortXmitData"]), uint64(3e9))
	a.expect(node3.name, map[string]string{"port.total.errors.symbol": "40000", "port.in.errors.local": "9"})
}
