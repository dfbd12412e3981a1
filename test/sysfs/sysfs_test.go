// Package sysfs tests the agent on captured and made-up sysfs trees, through the real pmcd.
package sysfs

import (
	"fmt"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/device/host"
	"pmdaib/internal/testutil/hosttest"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/pcptest"
	"pmdaib/internal/testutil/testenv"
)

type (
	files  = hosttest.Files
	values = map[string]string
)

func start(t *testing.T, tree hosttest.Tree, args ...string) *pcptest.PMCD {
	testenv.Slow(t)
	command := append([]string{ibtest.Binary(t)}, args...)
	return pcptest.Start(t, pcptest.InfiniBand(t, []string{host.RootVariable + "=" + tree.Root}, command...))
}

// await polls until the metrics, named without "infiniband.", have these values.
func await(t *testing.T, pmcd *pcptest.PMCD, want pcptest.Metrics) {
	t.Helper()
	var names []string
	for name := range want {
		names = append(names, "infiniband."+name)
	}
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		got := pmcd.Info(names...)
		for name := range want {
			assert.Equal(c, want[name], got["infiniband."+name], name)
		}
	}, testenv.Patience, testenv.Tick)
}

// counterFiles lists the files of counters/ that each metric adds up.
var counterFiles = map[string]string{
	"in.bytes": "port_rcv_data", "in.data": "port_rcv_data", "out.bytes": "port_xmit_data", "out.data": "port_xmit_data",
	"in.packets": "port_rcv_packets", "out.packets": "port_xmit_packets", "out.wait": "port_xmit_wait",
	"in.ucast_packets": "unicast_rcv_packets", "out.ucast_packets": "unicast_xmit_packets",
	"in.mcast_packets": "multicast_rcv_packets", "out.mcast_packets": "multicast_xmit_packets",
	"in.errors.drop": "port_rcv_switch_relay_errors", "out.errors.drop": "port_xmit_discards",
	"in.errors.filter": "port_rcv_constraint_errors", "out.errors.filter": "port_xmit_constraint_errors",
	"in.errors.local": "port_rcv_errors", "in.errors.remote": "port_rcv_remote_physical_errors",
	"total.bytes": "port_rcv_data port_xmit_data", "total.packets": "port_rcv_packets port_xmit_packets",
	"total.errors.drop":   "port_rcv_switch_relay_errors port_xmit_discards",
	"total.errors.filter": "port_rcv_constraint_errors port_xmit_constraint_errors",
	"total.errors.link":   "link_downed", "total.errors.recover": "link_error_recovery",
	"total.errors.integrity": "local_link_integrity_errors", "total.errors.overrun": "excessive_buffer_overrun_errors",
	"total.errors.vl15": "VL15_dropped", "total.errors.symbol": "symbol_error",
}

// stuckAt is where the counters that are full in the samples stop.
var stuckAt = map[string]uint64{"excessive_buffer_overrun_errors": 15, "link_downed": 255}

// fromFiles works out every value that a sample host holds.
func fromFiles(tree hosttest.Tree) pcptest.Metrics {
	want := pcptest.Metrics{}
	set := func(name, instance string, value any) {
		name = "infiniband." + name
		if want[name] == nil {
			want[name] = values{}
		}
		want[name][instance] = fmt.Sprint(value)
	}
	for _, device := range tree.Glob("*") {
		set("hca.numports", device, len(tree.Glob(device+"/ports/*")))
		for leaf, file := range map[string]string{"ca_type": "hca_type", "fw_ver": "fw_ver", "board_id": "board_id"} {
			if text, ok := tree.Text(device + "/" + file); ok {
				set("hca."+leaf, device, text)
			}
		}
	}
	for _, dir := range tree.Glob("*/ports/*") {
		port := strings.Replace(dir, "/ports/", ":", 1)
		text := func(file string) string { text, _ := tree.Text(dir + "/" + file); return text }
		set("port.link_layer", port, text("link_layer"))
		set("port.failed", port, 0)
		set("port.state", port, values{"4: ACTIVE": "Active", "1: DOWN": "Down"}[text("state")])
		if text("state") != "1: DOWN" {
			rate := regexp.MustCompile(`\d+`).FindAllString(text("rate"), 2)
			set("port.rate", port, rate[0])
			set("port.linkwidth", port, rate[1])
		}
		for leaf, names := range counterFiles {
			if sum, ok := addFiles(tree, dir, names); ok {
				set("port."+leaf, port, sum)
			}
		}
		for _, file := range tree.Glob(dir + "/hw_counters/*") {
			if name := path.Base(file); name != "lifespan" {
				set("port.hw.counter", port+"/"+name, text("hw_counters/"+name))
				set("port.hw."+name, port, text("hw_counters/"+name))
			}
		}
	}
	return want
}

func addFiles(tree hosttest.Tree, portDir, names string) (sum uint64, ok bool) {
	for name := range strings.FieldsSeq(names) {
		count, ok := tree.Number(portDir + "/counters/" + name)
		unfilled := strings.HasPrefix(portDir, "hfi1") && slices.Contains(hosttest.UnfilledByHfi1, name)
		if !ok || unfilled || count != 0 && count == stuckAt[name] {
			return 0, false
		}
		switch data := strings.HasSuffix(name, "_data"); {
		case data && strings.HasPrefix(portDir, "hfi1"):
			count *= 8
		case data:
			count *= 4
		}
		sum += count
	}
	return sum, true
}

func TestSampleHostsEqualTheirFiles(t *testing.T) {
	// These metrics are worked out, rather than copied from a file.
	derived := regexp.MustCompile(`^infiniband\.(hca\.node_guid|port\.(phystate|linkspeed|source|capacity|saturated|saturated_counters|flaps|up|recent\..*))$`)
	for _, name := range []string{hosttest.EightAdapters, hosttest.MixedDrivers} {
		hosttest.Sample(t, name, func(t *testing.T, tree hosttest.Tree) {
			want, got := fromFiles(tree), start(t, tree).Info("infiniband.hca", "infiniband.port")
			for name, values := range got {
				if len(values) == 0 || derived.MatchString(name) {
					delete(got, name)
				}
			}
			assert.Equal(t, want, got)
		})
	}
}

func TestBondHasNoCapacity(t *testing.T) {
	tree := hosttest.NewTree(t)
	tree.Add("mlx5_0", "mlx5_core", files{"ports/1/state": "1: DOWN", "ports/1/rate": "40 Gb/sec (4X QDR)"})
	tree.Add("mlx5_1", "mlx5_core", files{"ports/1/rate": "100 Gb/sec (2X HDR)"})
	tree.Add("mlx5_bond_0", "mlx5_core", files{"ports/1/link_layer": "Ethernet"})
	await(t, start(t, tree), pcptest.Metrics{
		"port.state":    {"mlx5_0:1": "Down", "mlx5_1:1": "Active", "mlx5_bond_0:1": "Active"},
		"port.rate":     {"mlx5_1:1": "100", "mlx5_bond_0:1": "200"},
		"port.capacity": {"mlx5_1:1": "12500000000"},
	})
}

func TestOneSlowOrLostPlaneDegradesItsPort(t *testing.T) {
	const noSMI, withSMI = "0xa751ec48", "0xa751e848"
	tree := hosttest.NewTree(t)
	for i, lastPlane := range []files{nil, {"rate": "100 Gb/sec (1X NDR)"}, {"state": "1: DOWN"}} {
		gid, twin := fmt.Sprint("fe80:0000:0000:0000:0002:c903:0000:000", i+1), fmt.Sprint("smi", i)
		tree.Add(fmt.Sprint("mlx5_", i), "mlx5_core", files{"ports/1/gids/0": gid, "ports/1/cap_mask": noSMI, "ports/1/rate": "800 Gb/sec (4X XDR)"})
		tree.Add(twin, "mlx5_core", nil)
		for plane := range 4 {
			tree.Write(fmt.Sprint(twin, "/ports/", plane+1),
				files{"link_layer": "InfiniBand", "state": "4: ACTIVE", "rate": "200 Gb/sec (1X XDR)", "gids/0": gid, "cap_mask": withSMI})
		}
		tree.Write(twin+"/ports/4", lastPlane)
	}
	// Without the far end, nothing says what rate four equal planes should have.
	degraded := values{"mlx5_1:1": "1", "mlx5_2:1": "1"}
	pmcd := start(t, tree)
	await(t, pmcd, pcptest.Metrics{"port.recent.degraded": degraded})
	await(t, pmcd, pcptest.Metrics{"port.degraded": degraded})
}

func TestDriverCounters(t *testing.T) {
	tree := hosttest.NewTree(t)
	tree.Add("bnxt_re0", "bnxt_en", files{
		"ports/1/link_layer": "Ethernet", "ports/1/hw_counters/rx_bytes": "1001",
		"ports/1/hw_counters/active_qps": "3", "ports/1/hw_counters/to_retransmits": "2",
	})
	tree.Add("hfi1_0", "hfi1", files{"hw_counters/RxTidFLGMs,32": "4", "hw_counters/lifespan": "10", "hw_counters/Odd name": "5"})
	pmcd := start(t, tree)
	await(t, pmcd, pcptest.Metrics{
		"port.in.bytes":                 {"bnxt_re0:1": "1001"},
		"port.hw.counter":               {"bnxt_re0:1/rx_bytes": "1001", "bnxt_re0:1/to_retransmits": "2"},
		"port.hw.level":                 {"bnxt_re0:1/active_qps": "3"},
		"port.hw.local_ack_timeout_err": {"bnxt_re0:1": "2"},
		"hca.hw.counter":                {"hfi1_0/RxTidFLGMs,32": "4", "hfi1_0/Odd_name": "5"},
	})
	assert.Regexp(t, `"counter":"rx_bytes","device":"bnxt_re0".*"port":1`, pmcd.Run("pminfo", "-l", "infiniband.port.hw.counter"))

	numbered := regexp.MustCompile(`inst \[\d+ or "bnxt_re0:1/rx_bytes"\]`)
	before := numbered.FindString(pmcd.Run("pminfo", "-f", "infiniband.port.hw.counter"))
	require.NotEmpty(t, before)
	tree.Add("a_first", "efa", files{"ports/1/hw_counters/rx_drops": "0"})
	pmcd.Restart()
	assert.Contains(t, pmcd.Run("pminfo", "-f", "infiniband.port.hw.counter"), before)
}

func TestEachDriversNamesReachTheCommonMetrics(t *testing.T) {
	tree, want := hosttest.NewTree(t), pcptest.Metrics{}
	for device, driver := range map[string]string{"bnxt_re0": "bnxt_en", "ionic_0": "ionic"} {
		tree.Add(device, driver, files{"ports/1/link_layer": "Ethernet"})
	}
	for i, row := range []struct{ device, file, metric string }{
		{"bnxt_re0", "tx_cnp_pkts", "np_cnp_sent"},
		{"bnxt_re0", "rx_cnp_pkts", "rp_cnp_handled"},
		{"bnxt_re0", "rx_ecn_marked_pkts", "np_ecn_marked_roce_packets"},
		{"bnxt_re0", "rx_out_of_buffer", "out_of_buffer"},
		{"bnxt_re0", "dup_req", "duplicate_request"},
		{"bnxt_re0", "oos_drop_count", "out_of_sequence"},
		{"bnxt_re0", "rx_read_req", "rx_read_requests"},
		{"bnxt_re0", "rx_write_req", "rx_write_requests"},
		{"bnxt_re0", "rx_atomic_req", "rx_atomic_requests"},
		{"ionic_0", "tx_rdma_retx_pkts", "retrans_pkts"},
	} {
		count := strconv.Itoa(i + 1)
		tree.Write(row.device+"/ports/1/hw_counters", files{row.file: count})
		want["port.hw."+row.metric] = values{row.device + ":1": count}
	}
	await(t, start(t, tree), want)
}

func TestTotalsOutlastAClearAndAReload(t *testing.T) {
	tree := hosttest.NewTree(t)
	add := func(packets int) {
		tree.Add("mlx5_0", "mlx5_core", files{"ports/1/counters/port_rcv_packets": strconv.Itoa(packets)})
	}
	add(100)
	pmcd := start(t, tree)
	await(t, pmcd, pcptest.Metrics{"port.in.packets": {"mlx5_0:1": "100"}})
	add(20)
	await(t, pmcd, pcptest.Metrics{"port.in.packets": {"mlx5_0:1": "120"}})
	tree.Remove("mlx5_0")
	await(t, pmcd, pcptest.Metrics{"hca.numports": {}, "port.in.packets": {}})
	add(3)
	await(t, pmcd, pcptest.Metrics{"port.in.packets": {"mlx5_0:1": "123"}})
}

func TestActiveAdapterThatDropsOutHasFailed(t *testing.T) {
	tree := hosttest.NewTree(t)
	counting := files{"ports/1/counters/port_rcv_packets": "5"}
	tree.Add("adapter", "mlx5_core", counting)
	tree.Add("steady", "mlx5_core", counting)
	tree.Add("virtual", "mlx5_core", files{"device/physfn": ""})
	pmcd := start(t, tree)
	await(t, pmcd, pcptest.Metrics{"port.failed": {"adapter:1": "0", "steady:1": "0", "virtual:1": "0"}})

	tree.Remove("adapter")
	tree.Remove("virtual")
	await(t, pmcd, pcptest.Metrics{
		"port.failed": {"adapter:1": "1", "steady:1": "0"}, "port.up": {"adapter:1": "0", "steady:1": "1"},
		"port.state": {"adapter:1": "Down", "steady:1": "Active"}, "port.in.packets": {"steady:1": "5"},
	})
	assert.Regexp(t, `adapter has gone.*adapter:1`, pmcd.AgentLog())
	assert.NotRegexp(t, `adapter has gone.*virtual:1`, pmcd.AgentLog())

	tree.Add("adapter", "mlx5_core", counting)
	await(t, pmcd, pcptest.Metrics{"port.failed": {"adapter:1": "0", "steady:1": "0"}, "port.in.packets": {"adapter:1": "5", "steady:1": "5"}})
}

// A virtual function is given its GUID after it appears, and a first read can fail.
func TestPortThatChangesInPlace(t *testing.T) {
	tree := hosttest.NewTree(t)
	tree.Add("mlx5_0", "mlx5_core", files{"device/physfn": "", "ports/1/counters/port_rcv_packets": "5"})
	tree.Refuse("mlx5_0/ports/1/link_layer")
	pmcd := start(t, tree)
	await(t, pmcd, pcptest.Metrics{"port.state": {"mlx5_0:1": "Active"}, "port.guid": {}})
	tree.Write("mlx5_0/ports/1", files{"link_layer": "InfiniBand", "gids/0": "fe80:0000:0000:0000:0000:0000:0000:0007"})
	await(t, pmcd, pcptest.Metrics{"port.in.packets": {"mlx5_0:1": "5"}})
	assert.Contains(t, pmcd.Run("pminfo", "-l", "infiniband.port.state"), `"guid":"0x0000000000000007"`)
}

func TestBadFilesCostOnlyThemselves(t *testing.T) {
	tree := hosttest.NewTree(t)
	for _, device := range []string{"good", "odd", "excluded"} {
		tree.Add(device, "mlx5_core", files{"ports/1/counters/symbol_error": "1", "ports/1/counters/port_rcv_errors": "2", "fw_ver": "3"})
	}
	tree.Hang("odd/ports/1/counters/symbol_error")
	tree.Hang("odd/fw_ver")
	tree.Refuse("odd/ports/1/rate")
	tree.Write("good", files{"ports/1/counters/port_rcv_errors": "N/A (no PMA)"})
	config := tree.Root + "/config"
	require.NoError(t, os.WriteFile(config, []byte("exclude_devices = ex*\n"), 0o600))

	pmcd := start(t, tree, "-c", config)
	want := pcptest.Metrics{
		"port.total.errors.symbol": {"good:1": "1"}, "port.in.errors.local": {"odd:1": "2"},
		"hca.fw_ver": {"good": "3"}, "port.rate": {"good:1": "200"}, "port.state": {"good:1": "Active", "odd:1": "Active"},
	}
	await(t, pmcd, want)
	log := pmcd.AgentLog()
	for range 5 {
		await(t, pmcd, want)
	}
	assert.Equal(t, log, pmcd.AgentLog())
}
