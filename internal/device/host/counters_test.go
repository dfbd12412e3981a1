package host

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"pmdaib/mad"
)

func TestCounters(t *testing.T) {
	type readings = map[mad.Counter]Reading
	for name, test := range map[string]struct {
		driver string
		port   files
		want   readings
	}{
		"unreadable is absent": {"mlx5_core", files{
			"counters/symbol_error": "N/A (no PMA)", "counters/link_downed": "", "counters/port_rcv_errors": "-1", "counters/VL15_dropped": "0",
		}, readings{mad.VL15Dropped: {}}},
		"a word is 4 bytes on a 2x link": {"mlx5_core", files{
			"rate": "100 Gb/sec (2X HDR)", "counters/port_xmit_data": "10", "counters/port_xmit_packets": "10",
		}, readings{mad.XmitData: {Value: 40}, mad.XmitPkts: {Value: 10}}},
		"a flit is 8": {"hfi1", files{"counters/port_rcv_data": "10"}, readings{mad.RcvData: {Value: 80}}},
		"all ones is saturated": {"ib_qib", files{
			"counters/symbol_error": "65535", "counters/link_downed": "254", "counters/local_link_integrity_errors": "15",
			"counters/port_rcv_packets": "4294967295", "counters/port_xmit_packets": "4294967296",
		}, readings{
			mad.SymbolErrors: {65535, true}, mad.LinkDowned: {254, false}, mad.LocalLinkIntegrityErrors: {15, true},
			mad.RcvPkts: {1<<32 - 1, true}, mad.XmitPkts: {1 << 32, false},
		}},
		"64 bits pass through 32 ones": {"mlx5_core", files{
			"counters/port_rcv_packets": "4294967295", "counters/unicast_xmit_packets": "18446744073709551615",
		}, readings{mad.RcvPkts: {1<<32 - 1, false}, mad.UnicastXmitPkts: {1<<64 - 1, true}}},
		"mlx4 fakes zeros on Ethernet": {"mlx4_core", files{
			"link_layer": "Ethernet", "counters/port_rcv_data": "1", "counters/symbol_error": "0", "counters/unicast_rcv_packets": "0",
		}, readings{mad.RcvData: {Value: 4}}},
		"bnxt_re counts bytes": {"bnxt_en", files{
			"link_layer": "Ethernet", "hw_counters/tx_bytes": "7", "hw_counters/rx_pkts": "3", "counters/port_xmit_data": "N/A (no PMA)",
		}, readings{mad.XmitData: {Value: 7}, mad.RcvPkts: {Value: 3}}},
		"EFA counts on the device": {"efa", files{"link_layer": "Unknown", "../../hw_counters/rx_bytes": "9"}, readings{mad.RcvData: {Value: 9}}},
		"irdma counts each IP version": {"ice", files{
			"link_layer": "Ethernet", "hw_counters/ip4InOctets": "5", "hw_counters/ip6InOctets": "6", "hw_counters/ip4OutOctets": "7",
		}, readings{mad.RcvData: {Value: 11}}},
	} {
		b := newBench(t)
		b.Add("renamed", test.driver, nil)
		b.Write("renamed/ports/1", test.port)
		assert.Equal(t, test.want, b.counters(b.port()), name)
	}
}

func TestHWCounters(t *testing.T) {
	b := newBench(t)
	b.Add("hfi1_0", "hfi1", files{"hw_counters/RxTidFLGMs,32": "4", "hw_counters/lifespan": "10", "ports/1/hw_counters/lifespan": "10"})
	p := b.port()
	assert.Empty(t, p.HW.All)
	assert.Len(t, p.Device.HW.All, 1)
	assert.Equal(t, uint64(4), get(b, p.Device.HW.Find("RxTidFLGMs,32")))
	assert.Nil(t, get(b, p.HW.Find("rq_num_dup")))
}

func TestConnectionManagerInEitherPlace(t *testing.T) {
	b := newBench(t)
	b.Add("mlx4_0", "mlx4_core", files{"ports/1/cm_tx_msgs/req": "5000000000"})
	b.Write("../infiniband_cm/mlx4_0/1", files{"cm_rx_msgs/rep": "2"})
	p := b.port()
	assert.Equal(t, uint64(5000000000), get(b, p.CM("cm_tx_msgs", "req")))
	assert.Equal(t, uint64(2), get(b, p.CM("cm_rx_msgs", "rep")))
	assert.Nil(t, get(b, p.CM("cm_rx_msgs", "req")))
}
