package host

import (
	"slices"

	"pmdaib/mad"
)

// A driver is what one of the kernel's RDMA drivers does with the files that
// all of them share. The rows follow Linux 6.12 and 7.2.
type driver struct {
	// name is the driver's folder in the kernel's drivers/infiniband.
	name string
	// prefixes start the names of the bus drivers that it attaches to, and the
	// name that it gives its devices.
	prefixes []string

	// filled holds the files of counters/ that it keeps count in. The kernel
	// shows the whole set regardless, with 0 in the others.
	filled mad.CounterSet
	// emulated, if set, replaces filled on Ethernet ports and virtual functions.
	emulated mad.CounterSet

	// hw names the standard counters that it keeps in hw_counters. They win
	// over counters/, which is narrower, or missing on older kernels.
	hw hwFiles
	// hwRepeated means that every port shows the whole device's hw_counters.
	hwRepeated bool

	// rateIsNoLimit means that the reported rate is not that of a link.
	rateIsNoLimit bool
	// comesAndGoes means that its devices are made and removed in the normal course of things.
	comesAndGoes bool
}

// hwFiles lists the files that add up to each counter. Data is in bytes.
type hwFiles map[mad.Counter][]string

// Sets of counters that several drivers fill, or leave out.
const (
	packetCounters  mad.CounterSet = 1<<mad.XmitPkts | 1<<mad.RcvPkts
	unicastCounters mad.CounterSet = 1<<mad.UnicastXmitPkts | 1<<mad.UnicastRcvPkts
	dataAndPackets                 = mad.DataCounters | packetCounters
)

// otherDriver stands for a driver with no row. Its counters/ is believed, and
// its hw_counters is searched for the names of every row.
var otherDriver = &driver{name: "other", filled: mad.AllCounters}

var drivers = []*driver{
	{
		name: "bnxt_re", prefixes: []string{"bnxt"},
		// Its errors in counters/ wrap at 8 or 16 bits, where they should stick.
		filled: dataAndPackets | unicastCounters,
		hw: hwFiles{
			mad.XmitData: {"tx_bytes"}, mad.RcvData: {"rx_bytes"},
			mad.XmitPkts: {"tx_pkts"}, mad.RcvPkts: {"rx_pkts"},
			mad.XmitDiscards: {"tx_roce_discards"}, mad.RcvErrors: {"rx_roce_errors"},
		},
	},
	// Its only traffic counts are of TCP segments, for all that the adapter offloads.
	{name: "cxgb4", prefixes: []string{"cxgb4"}},
	{
		name: "efa", prefixes: []string{"efa"},
		hw: hwFiles{
			mad.XmitData: {"tx_bytes"}, mad.RcvData: {"rx_bytes"},
			mad.XmitPkts: {"tx_pkts"}, mad.RcvPkts: {"rx_pkts"},
		},
		// The rate is 100 Gb/s on every adapter or, in later kernels, rounded down.
		rateIsNoLimit: true,
	},
	{
		name: "erdma", prefixes: []string{"erdma"},
		hw: hwFiles{
			mad.XmitData: {"tx_bytes_cnt"}, mad.RcvData: {"rx_bytes_cnt"},
			mad.XmitPkts: {"tx_packets_cnt"}, mad.RcvPkts: {"rx_packets_cnt"},
		},
	},
	{
		name: "hfi1", prefixes: []string{"hfi1"},
		filled: mad.AllCounters &^ unicastCounters &^
			mad.SetOf(mad.SymbolErrors, mad.RcvSwitchRelayErrors, mad.VL15Dropped, mad.XmitWait),
	},
	{name: "hns", prefixes: []string{"hns"}, hw: hwFiles{mad.XmitPkts: {"tx_pkt"}, mad.RcvPkts: {"rx_pkt"}}},
	{
		// The firmware supplies these names, so the kernel's source lacks them.
		name: "ionic", prefixes: []string{"ionic"},
		hw: hwFiles{
			mad.XmitData:        {"tx_rdma_ucast_bytes", "tx_rdma_mcast_bytes"},
			mad.RcvData:         {"rx_rdma_ucast_bytes", "rx_rdma_mcast_bytes"},
			mad.XmitPkts:        {"tx_rdma_ucast_pkts", "tx_rdma_mcast_pkts"},
			mad.RcvPkts:         {"rx_rdma_ucast_pkts", "rx_rdma_mcast_pkts"},
			mad.UnicastXmitPkts: {"tx_rdma_ucast_pkts"}, mad.UnicastRcvPkts: {"rx_rdma_ucast_pkts"},
			mad.MulticastXmitPkts: {"tx_rdma_mcast_pkts"}, mad.MulticastRcvPkts: {"rx_rdma_mcast_pkts"},
		},
	},
	{
		name: "irdma", prefixes: []string{"irdma", "i40e", "i40iw", "ice", "idpf"},
		hw: hwFiles{
			mad.XmitData: {"ip4OutOctets", "ip6OutOctets"}, mad.RcvData: {"ip4InOctets", "ip6InOctets"},
			mad.XmitPkts: {"ip4OutPkts", "ip6OutPkts"}, mad.RcvPkts: {"ip4InPkts", "ip6InPkts"},
			mad.MulticastXmitPkts: {"ip4OutMcastPkts", "ip6OutMcastPkts"},
			mad.MulticastRcvPkts:  {"ip4InMcastPkts", "ip6InMcastPkts"},
		},
	},
	{
		name: "mana", prefixes: []string{"mana"}, comesAndGoes: true,
		hw: hwFiles{
			mad.XmitData: {"tx_bytes"}, mad.RcvData: {"rx_bytes"},
			mad.XmitPkts: {"tx_packets"}, mad.RcvPkts: {"rx_packets"},
		},
		hwRepeated: true,
	},
	{name: "mlx4", prefixes: []string{"mlx4"}, filled: mad.AllCounters, emulated: dataAndPackets},
	{name: "mlx5", prefixes: []string{"mlx5"}, filled: mad.AllCounters},
	{name: "mthca", prefixes: []string{"mthca", "ib_mthca"}, filled: mad.AllCounters},
	// It fills the data counters too, but they wrap every 16 GiB, which is seconds.
	{name: "ocrdma", prefixes: []string{"ocrdma", "be2net"}, filled: packetCounters},
	// It has a counters/ folder, and refuses every read of it.
	{name: "qedr", prefixes: []string{"qedr", "qede"}},
	{
		name: "qib", prefixes: []string{"qib", "ib_qib"},
		filled: mad.AllCounters &^
			mad.SetOf(mad.RcvSwitchRelayErrors, mad.XmitConstraintErrors, mad.RcvConstraintErrors, mad.XmitWait),
	},
	{
		name: "rxe", prefixes: []string{"rxe"}, comesAndGoes: true,
		filled: dataAndPackets | 1<<mad.LinkDowned,
		hw: hwFiles{
			mad.XmitData: {"sent_bytes"}, mad.RcvData: {"rcvd_bytes"},
			mad.XmitPkts: {"sent_pkts"}, mad.RcvPkts: {"rcvd_pkts"},
			mad.LinkDowned: {"link_downed"},
		},
	},
	{name: "siw", prefixes: []string{"siw"}, comesAndGoes: true},
	{name: "usnic", prefixes: []string{"usnic"}},
	// The rate is the hypervisor's, for a device that has no link of its own.
	{name: "vmw_pvrdma", prefixes: []string{"vmw_pvrdma"}, rateIsNoLimit: true},
}

// findDriver returns the row of the port's driver. Its Kind must be known.
func (p *Port) findDriver() *driver {
	matches := func(row *driver) bool { return slices.ContainsFunc(row.prefixes, p.Device.drivenBy) }
	switch {
	case p.Kind == OmniPath:
		matches = func(row *driver) bool { return row.name == "hfi1" }
	case exists(p.Device.dir + "/parent"):
		// Its user names a soft-RoCE device, and older kernels link it to the
		// driver of the network card beneath.
		matches = func(row *driver) bool { return row.name == "rxe" }
	}
	if i := slices.IndexFunc(drivers, matches); i >= 0 {
		return drivers[i]
	}
	return otherDriver
}

// fills reports whether the driver keeps count in that file of counters/.
func (p *Port) fills(c mad.Counter) bool {
	if p.driver.emulated != 0 && (p.Kind == RoCE || p.Kind == VirtualFunction) {
		return p.driver.emulated.Has(c)
	}
	return p.driver.filled.Has(c)
}

// hwChoices returns the sets of files in hw_counters that may hold a counter.
func (p *Port) hwChoices(c mad.Counter) [][]string {
	if p.driver.hwRepeated && p.Number > 1 {
		return nil
	}
	var choices [][]string
	for _, row := range drivers {
		if (row == p.driver || p.driver == otherDriver) && row.hw[c] != nil {
			choices = append(choices, row.hw[c])
		}
	}
	return choices
}
