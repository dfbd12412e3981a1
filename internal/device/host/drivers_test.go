package host

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/mad"
)

type totals = map[mad.Counter]uint64

// fromPMA returns what a port reports if every file of counters/ holds 1, and
// the driver fills only those named.
func fromPMA(dataUnit uint64, filled string) totals {
	want := totals{}
	for c, file := range counterFiles {
		if slices.Contains(strings.Fields(filled), file) {
			want[mad.Counter(c)] = 1
			if strings.HasSuffix(file, "_data") {
				want[mad.Counter(c)] = dataUnit
			}
		}
	}
	return want
}

func with(want, more totals) totals {
	maps.Copy(want, more)
	return want
}

const (
	packetFiles    = " port_xmit_packets port_rcv_packets"
	trafficFiles   = " port_xmit_data port_rcv_data" + packetFiles
	unicastFiles   = " unicast_xmit_packets unicast_rcv_packets"
	multicastFiles = " multicast_xmit_packets multicast_rcv_packets"
	linkFiles      = " link_error_recovery link_downed port_rcv_errors port_rcv_remote_physical_errors port_xmit_discards" +
		" local_link_integrity_errors excessive_buffer_overrun_errors"
)

// driverCase is a port as one driver shows it.
type driverCase struct {
	row, busDriver string
	nodeType       string
	linkLayer      string
	rate           string
	hasPMA         bool   // It has counters/, with 1 in every file.
	hw             string // These files of hw_counters hold 10, 20, 30 and so on.
	want           totals
	capacity       float64 // 0 if there must be none
}

func driverCases() []driverCase {
	const ca, rnic, ib, ethernet = "1: CA", "4: RNIC", "InfiniBand", "Ethernet"
	const qdr, edr = "40 Gb/sec (4X QDR)", "100 Gb/sec (4X EDR)"
	everyFile := strings.Join(counterFiles[:], " ") + " "
	everyCounter := func() totals { return fromPMA(4, everyFile) }
	traffic := func() totals { return totals{mad.XmitData: 10, mad.RcvData: 20, mad.XmitPkts: 30, mad.RcvPkts: 40} }
	return []driverCase{
		{
			"bnxt_re", "bnxt_en", ca, ethernet, edr, true, "tx_bytes rx_bytes tx_pkts rx_pkts tx_roce_discards rx_roce_errors",
			with(traffic(), totals{mad.XmitDiscards: 50, mad.RcvErrors: 60, mad.UnicastXmitPkts: 1, mad.UnicastRcvPkts: 1}), 12.5e9,
		},
		{"cxgb4", "cxgb4", rnic, ethernet, "40 Gb/sec (4X FDR10)", false, "ip4InSegs ip4OutSegs", totals{}, 5e9},
		{"efa", "efa", "7: unspecified", "Unknown", edr, false, "tx_bytes rx_bytes tx_pkts rx_pkts", traffic(), 0},
		{"erdma", "erdma", rnic, ethernet, "2.5 Gb/sec (1X SDR)", false, "tx_bytes_cnt rx_bytes_cnt tx_packets_cnt rx_packets_cnt", traffic(), 0},
		{
			"hfi1", "hfi1", ca, ib, edr, true, "",
			fromPMA(8, trafficFiles+multicastFiles+linkFiles+" port_xmit_constraint_errors port_rcv_constraint_errors"), 12.5e9,
		},
		{"hns", "hns3", ca, ethernet, "25 Gb/sec (1X EDR)", false, "tx_pkt rx_pkt rx_rc_pkt", totals{mad.XmitPkts: 10, mad.RcvPkts: 20}, 3.125e9},
		{
			"ionic", "ionic", ca, ethernet, "400 Gb/sec (4X NDR)", false,
			"tx_rdma_ucast_bytes tx_rdma_mcast_bytes rx_rdma_ucast_bytes rx_rdma_mcast_bytes " +
				"tx_rdma_ucast_pkts tx_rdma_mcast_pkts rx_rdma_ucast_pkts rx_rdma_mcast_pkts",
			totals{
				mad.XmitData: 10 + 20, mad.RcvData: 30 + 40, mad.XmitPkts: 50 + 60, mad.RcvPkts: 70 + 80,
				mad.UnicastXmitPkts: 50, mad.MulticastXmitPkts: 60, mad.UnicastRcvPkts: 70, mad.MulticastRcvPkts: 80,
			}, 50e9,
		},
		{
			"irdma", "ice", ca, ethernet, edr, false,
			"ip4OutOctets ip6OutOctets ip4InOctets ip6InOctets ip4OutPkts ip6OutPkts ip4InPkts ip6InPkts " +
				"ip4OutMcastPkts ip6OutMcastPkts ip4InMcastPkts ip6InMcastPkts",
			totals{
				mad.XmitData: 10 + 20, mad.RcvData: 30 + 40, mad.XmitPkts: 50 + 60, mad.RcvPkts: 70 + 80,
				mad.MulticastXmitPkts: 90 + 100, mad.MulticastRcvPkts: 110 + 120,
			}, 12.5e9,
		},
		{"mana", "mana", ca, ethernet, "200 Gb/sec (4X HDR)", false, "tx_bytes rx_bytes tx_packets rx_packets", traffic(), 25e9},
		{"mlx4", "mlx4_core", ca, ib, qdr, true, "", everyCounter(), 4e9},
		{"mlx4", "mlx4_core", ca, ethernet, "56 Gb/sec (4X FDR)", true, "", fromPMA(4, trafficFiles), 7e9},
		{"mlx5", "mlx5_core", ca, ethernet, qdr, true, "", everyCounter(), 5e9},
		{"mthca", "ib_mthca", ca, ib, "10 Gb/sec (4X SDR)", true, "", everyCounter(), 1e9},
		{"ocrdma", "be2net", ca, ethernet, "10 Gb/sec (1X QDR)", true, "", fromPMA(4, packetFiles), 1.25e9},
		{"qedr", "qede", ca, ethernet, "20 Gb/sec (4X DDR)", true, "", totals{}, 2.5e9},
		{
			"qib", "ib_qib", ca, ib, qdr, true, "",
			fromPMA(4, trafficFiles+unicastFiles+multicastFiles+linkFiles+" symbol_error VL15_dropped"), 4e9,
		},
		{
			"rxe", "rxe", ca, ethernet, "10 Gb/sec (1X FDR10)", true, "sent_bytes rcvd_bytes sent_pkts rcvd_pkts link_downed",
			with(traffic(), totals{mad.LinkDowned: 50}), 1.25e9,
		},
		{"siw", "siw", rnic, ethernet, "10 Gb/sec (1X FDR10)", false, "", totals{}, 1.25e9},
		{"usnic", "usnic_verbs", "6: usNIC UDP", ethernet, "40 Gb/sec (4X FDR10)", false, "", totals{}, 5e9},
		{"vmw_pvrdma", "vmw_pvrdma", ca, ethernet, "40 Gb/sec (4X QDR)", false, "", totals{}, 0},
		{"other", "future", ca, ethernet, edr, true, "tx_bytes rx_bytes tx_packets rx_packets", with(everyCounter(), traffic()), 12.5e9},
	}
}

func (b *bench) totals(p *Port) totals {
	got := totals{}
	for c, reading := range b.counters(p) {
		got[c] = reading.Value
	}
	return got
}

func TestEveryDriver(t *testing.T) {
	tested := map[*driver]bool{}
	for _, test := range driverCases() {
		t.Run(test.row+" on "+test.linkLayer, func(t *testing.T) {
			b := newBench(t)
			b.Add("renamed", test.busDriver, files{"node_type": test.nodeType, "ports/1/link_layer": test.linkLayer, "ports/1/rate": test.rate})
			for _, file := range counterFiles {
				if test.hasPMA && file != "" {
					b.Write("renamed/ports/1/counters", files{file: "1"})
				}
			}
			for i, file := range strings.Fields(test.hw) {
				b.Write("renamed/ports/1/hw_counters", files{file: strconv.Itoa(10 * (i + 1))})
			}
			p := b.port()
			require.Equal(t, test.row, p.driver.name)
			tested[p.driver] = true
			assert.Equal(t, test.want, b.totals(p))
			assert.Equal(t, test.capacity, b.capacity(p))
		})
	}
	for _, row := range drivers {
		assert.True(t, tested[row], "%s has no case", row.name)
	}
}

func TestDriverIsKnownWithoutItsLink(t *testing.T) {
	for want, device := range map[string]struct {
		name  string
		files files
	}{
		"hfi1":  {"opap1s0", files{"board_id": "Cornelis Omni-Path Host Fabric Interface"}},
		"irdma": {"irdma0", nil},
		"other": {"rocep1s0", nil},
	} {
		b := newBench(t)
		b.Add(device.name, "none", device.files)
		b.Remove(device.name + "/device/driver")
		assert.Equal(t, want, b.port().driver.name)
	}
}

func TestSoftRoCEIsNotTakenForTheCardBeneath(t *testing.T) {
	b := newBench(t)
	b.Add("soft0", "mlx5_core", files{"parent": "eth0", "ports/1/link_layer": "Ethernet", "ports/1/hw_counters/rcvd_pkts": "3"})
	assert.Equal(t, totals{mad.RcvPkts: 3}, b.totals(b.port()))
}

func TestCountsThatEveryPortRepeatsAreTakenOnce(t *testing.T) {
	b := newBench(t)
	b.Add("mana_0", "mana", nil)
	for _, dir := range []string{"mana_0/ports/1", "mana_0/ports/2"} {
		b.Write(dir, files{"link_layer": "Ethernet", "hw_counters/rx_bytes": "9"})
	}
	ports := b.port().Device.Ports
	assert.Equal(t, totals{mad.RcvData: 9}, b.totals(ports[0]))
	assert.Empty(t, b.totals(ports[1]))
}
