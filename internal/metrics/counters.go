package metrics

import (
	"strings"

	"github.com/performancecopilot/speed/v4"

	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// counterLeaf is a metric that is one hardware counter, or the sum of two. It
// exists for local ports and for fabric ports, and may for the neighbouring switch.
type counterLeaf struct {
	name      string
	item      uint32
	stockType speed.MetricType // of infiniband.port.*
	counters  mad.CounterSet
	help      string
}

func counterLeaves() []counterLeaf {
	const i32, i64, u64 = speed.Int32Type, speed.Int64Type, speed.Uint64Type
	of := mad.SetOf
	return []counterLeaf{
		{"in.bytes", 0, i64, of(mad.RcvData), "Bytes received\nThis includes packet headers, but not link-level flow control."},
		{"in.packets", 1, i64, of(mad.RcvPkts), "Packets received"},
		{"out.bytes", 2, i64, of(mad.XmitData), "Bytes sent\nThis includes packet headers, but not link-level flow control."},
		{"out.packets", 3, i64, of(mad.XmitPkts), "Packets sent"},
		{"in.errors.drop", 4, i32, of(mad.RcvSwitchRelayErrors), "Packets received that a switch could not forward\nThe usual cause is a destination with no route."},
		{"out.errors.drop", 5, i32, of(mad.XmitDiscards), "Packets discarded instead of sent\nThe link was down, or so congested that they outlived their time limit."},
		{"total.bytes", 6, i64, of(mad.RcvData, mad.XmitData), "Bytes received and sent"},
		{"total.packets", 7, i64, of(mad.RcvPkts, mad.XmitPkts), "Packets received and sent"},
		{"total.errors.drop", 8, i32, of(mad.RcvSwitchRelayErrors, mad.XmitDiscards), "Packets dropped in either direction"},
		{"in.errors.filter", 9, i32, of(mad.RcvConstraintErrors), "Packets received and refused by a partition or raw-packet check"},
		{"in.errors.local", 10, i32, of(mad.RcvErrors), "Packets received damaged or malformed"},
		{"in.errors.remote", 11, i32, of(mad.RcvRemotePhysicalErrors), "Packets received already marked as bad\nThe damage happened on an earlier link."},
		{"out.errors.filter", 12, i32, of(mad.XmitConstraintErrors), "Packets kept from being sent by a partition or raw-packet check"},
		{"total.errors.filter", 13, i32, of(mad.RcvConstraintErrors, mad.XmitConstraintErrors), "Packets refused by a partition or raw-packet check in either direction"},
		{"total.errors.link", 14, i32, of(mad.LinkDowned), "Times that the link failed to recover and went down"},
		{"total.errors.recover", 15, i32, of(mad.LinkErrorRecovery), "Times that the link recovered from errors by retraining"},
		{"total.errors.integrity", 16, i32, of(mad.LocalLinkIntegrityErrors), "Times that physical errors came faster than the port's threshold"},
		{"total.errors.vl15", 17, i32, of(mad.VL15Dropped), "Subnet management packets dropped for lack of buffers"},
		{"total.errors.overrun", 18, i32, of(mad.ExcessiveBufferOverruns), "Times that receive buffers kept overrunning past the port's threshold"},
		{"total.errors.symbol", 19, i32, of(mad.SymbolErrors), "Minor errors on the link's lanes\nA steady rise points to a bad cable or connector."},
		{"in.ucast_packets", 22, i64, of(mad.UnicastRcvPkts), "Unicast packets received"},
		{"in.mcast_packets", 23, i64, of(mad.MulticastRcvPkts), "Multicast packets received"},
		{"out.ucast_packets", 24, i64, of(mad.UnicastXmitPkts), "Unicast packets sent"},
		{"out.mcast_packets", 25, i64, of(mad.MulticastXmitPkts), "Multicast packets sent"},
		{"out.data", 26, i64, of(mad.XmitData), "Bytes sent, the same as out.bytes"},
		{"in.data", 27, i64, of(mad.RcvData), "Bytes received, the same as in.bytes"},
		{"out.wait", 28, u64, of(mad.XmitWait), "Ticks in which the port had data to send and could not\nThis is the sign of congestion. The length of a tick depends on the device, and is in out.tick."},
		{"total.errors.qp1", 29, u64, of(mad.QP1Dropped), "General management packets dropped for lack of resources"},
	}
}

func (l *counterLeaf) kind(valueType speed.MetricType) kind {
	if l.counters&mad.DataCounters != 0 {
		return counter(valueType, speed.ByteUnit)
	}
	return counter(valueType, speed.OneUnit)
}

// sourcesHelp names the hardware counters, as perfquery does.
func sourcesHelp(counters mad.CounterSet) string {
	var names []string
	for c := range counters.All() {
		names = append(names, c.String())
	}
	return "\nFrom " + strings.Join(names, " and ") + "."
}

func (l *counterLeaf) metric(ports portKind, cluster uint32, valueType speed.MetricType) metric {
	counters := l.counters
	return ports.metric(l.name, metricID{cluster, l.item}, l.kind(valueType), snapshot.NeedsFor(counters), l.help+sourcesHelp(counters),
		func(v *portView) value { return v.sum(counters) })
}

func counterMetrics() []metric {
	selection := func(leaf string, item uint32, help string, get func(snapshot.Selection) value) metric {
		return hostPorts.metric(leaf, metricID{counterCluster, item}, discrete(speed.Int64Type), needs(snapshot.Traffic), help, func(v *portView) value {
			return get(v.sample.Selection).when(v.host.ByMAD && v.Read != 0)
		})
	}
	metrics := []metric{
		selection("select", 20, "Port number in the reply that held the counters", func(s snapshot.Selection) value { return number(s.Port) }),
		selection("counter_select", 21, "CounterSelect field of the reply that held the counters", func(s snapshot.Selection) value { return number(s.Counters) }),
	}
	for _, leaf := range counterLeaves() {
		metrics = append(metrics, leaf.metric(hostPorts, counterCluster, leaf.stockType))
	}
	return append(metrics, hostStallMetrics()...)
}

// switchMetrics are the counters of the switch port at the other end of the cable.
func switchMetrics() []metric {
	row := func(leaf counterLeaf, name string) metric {
		update := snapshot.PeerTraffic
		if leaf.counters&mad.TrafficCounters == 0 {
			update = snapshot.PeerErrors
		}
		return hostPorts.metric("switch."+name, metricID{switchCluster, leaf.item}, leaf.kind(speed.Uint64Type), needs(update),
			leaf.help+sourcesHelp(leaf.counters)+" It is read at the switch port at the other end of this port's cable, and has no value if that is not a switch's.",
			func(v *portView) value {
				if v.sample.Far == nil || v.sample.Far.NodeType != mad.NodeSwitch {
					return noValue
				}
				far := viewOf(v.sample.Far, nil)
				return far.sum(leaf.counters)
			})
	}
	var metrics []metric
	of := mad.SetOf
	// The stock agent names traffic from this port's side: in is what the switch sent.
	for _, leaf := range []counterLeaf{
		{name: "in.bytes", item: 0, counters: of(mad.XmitData), help: "Bytes that the switch sent to this port"},
		{name: "in.packets", item: 1, counters: of(mad.XmitPkts), help: "Packets that the switch sent to this port"},
		{name: "out.bytes", item: 2, counters: of(mad.RcvData), help: "Bytes that the switch received from this port"},
		{name: "out.packets", item: 3, counters: of(mad.RcvPkts), help: "Packets that the switch received from this port"},
		{name: "total.bytes", item: 4, counters: of(mad.XmitData, mad.RcvData), help: "Bytes that the switch exchanged with this port"},
		{name: "total.packets", item: 5, counters: of(mad.XmitPkts, mad.RcvPkts), help: "Packets that the switch exchanged with this port"},
		{name: "wait", item: 6, counters: of(mad.XmitWait), help: "Ticks in which the switch had data for this port and could not send it"},
	} {
		metrics = append(metrics, row(leaf, leaf.name))
	}
	// Errors are named for the switch's own counters, so that in and out cannot mislead.
	const firstErrorItem = 10
	names := map[mad.Counter]string{
		mad.SymbolErrors: "symbol", mad.LinkErrorRecovery: "recover", mad.LinkDowned: "link", mad.RcvErrors: "receive",
		mad.RcvRemotePhysicalErrors: "remote", mad.RcvSwitchRelayErrors: "relay", mad.XmitDiscards: "discard",
		mad.XmitConstraintErrors: "send_filter", mad.RcvConstraintErrors: "receive_filter",
		mad.LocalLinkIntegrityErrors: "integrity", mad.ExcessiveBufferOverruns: "overrun", mad.VL15Dropped: "vl15", mad.QP1Dropped: "qp1",
	}
	for _, leaf := range counterLeaves() {
		for c := range mad.ErrorCounters.All() {
			if leaf.counters == of(c) {
				leaf.item, leaf.help = firstErrorItem+uint32(c), "At the switch: "+strings.ToLower(leaf.help[:1])+leaf.help[1:]
				metrics = append(metrics, row(leaf, "errors."+names[c]))
			}
		}
	}
	return metrics
}
