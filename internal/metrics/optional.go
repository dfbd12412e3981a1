package metrics

import (
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

const (
	laneHelp   = "\nOnly links at FDR or faster count this. There is no value while it is full."
	detailHelp = "\nThis counter is optional. There is no value while it is full."
)

func optionalMetrics() []metric { return optionalMetricsOf(hostPorts, optionalCluster) }

// optionalMetricsOf returns the lane, FEC and detail counters.
func optionalMetricsOf(ports portKind, cluster uint32) []metric {
	ofPort := func(leaf string, item uint32, update snapshot.Update, help string, get func(*portView) value) metric {
		return ports.metric(leaf, metricID{cluster, item}, countKind, needs(update), help, get)
	}
	ofLane := func(leaf string, item uint32, first snapshot.Field, help string) metric {
		return metric{
			name: ports.prefix + "lane." + leaf, id: metricID{cluster, item}, kind: countKind, inDom: ports.lanes,
			help: help + laneHelp, arm: ports.arm(needs(snapshot.Lanes)),
			emit: func(f *fetch) {
				selection := f.selection(ports.lanes)
				ports.each(f, func(v *portView) {
					for lane := range numberedLanes(v.Port) {
						instance := laneInstance(v.Instance, lane)
						f.add(instance, v.optionalTotal(first.OfLane(lane)).when(selection.Has(instance)))
					}
				})
			},
		}
	}

	metrics := []metric{
		ofPort("phy.sync_header_errors", 0, snapshot.Lanes, "Blocks received with an invalid sync header"+laneHelp, single(snapshot.SyncHeaderErrors)),
		ofPort("phy.unknown_blocks", 1, snapshot.Lanes, "Blocks received of an unknown type"+laneHelp, single(snapshot.UnknownBlocks)),
		ofPort("phy.detected_errors", 2, snapshot.Lanes, "Errors detected on all lanes together, on a link without RS-FEC"+laneHelp, sumOfLanes(snapshot.LaneErrorDetection)),
		ofPort("fec.correctable", 3, snapshot.Lanes, "Blocks that forward error correction repaired"+laneHelp, inEitherLayout(snapshot.LaneCorrectableBlocks, snapshot.RSCorrectableBlocks)),
		ofPort("fec.uncorrectable", 4, snapshot.Lanes, "Blocks that forward error correction could not repair"+laneHelp, uncorrectableBlocks),
		ofPort("fec.corrected_symbols", 5, snapshot.Lanes, "Symbols that RS-FEC repaired"+laneHelp, single(snapshot.RSCorrectedSymbols)),
		ofLane("detected_errors", 6, snapshot.LaneErrorDetection, "Errors detected on one lane of a link without RS-FEC"),
		ofLane("correctable", 7, snapshot.LaneCorrectableBlocks, "Blocks repaired on one lane of a link without RS-FEC"),
		ofLane("uncorrectable", 8, snapshot.LaneUncorrectableBlocks, "Blocks beyond repair on one lane of a link without RS-FEC"),
		ofLane("corrected_symbols", 9, snapshot.LaneCorrectedSymbols, "Symbols that RS-FEC repaired on one lane"),
		ports.metric("phy.saturated", metricID{cluster, 10}, flagKind, needs(snapshot.Lanes),
			"1 if any lane or FEC counter of the port is stuck at its maximum\nThe agent clears such a counter, unless the setting clear forbids it.",
			func(v *portView) value {
				return flag(len(v.optional.FullLaneCounters()) > 0).when(v.Groups.Has(snapshot.BlockErrors))
			}),
	}
	const firstDetailItem = 20
	for i, detail := range []struct{ leaf, help string }{
		{"in.detail.physical", "Packets received with a physical error"},
		{"in.detail.malformed", "Packets received with a bad length, version or virtual lane"},
		{"in.detail.overrun", "Packets lost because a receive buffer overran"},
		{"in.detail.dlid_mapping", "Packets that a switch could not forward because of their destination"},
		{"in.detail.vl_mapping", "Packets that a switch could not forward because of their virtual lane"},
		{"in.detail.looping", "Packets that a switch would have had to send back the way they came"},
		{"out.detail.inactive", "Packets discarded because the link was not Active"},
		{"out.detail.mtu", "Packets discarded as too long for the neighbour"},
		{"out.detail.lifetime", "Packets discarded after too long in the switch"},
		{"out.detail.head_of_queue", "Packets discarded after too long at the head of the queue"},
	} {
		field := snapshot.Field{Group: snapshot.RcvErrorDetails, Index: i}
		if received := len(mad.RcvErrorDetails.Fields); i >= received {
			field = snapshot.Field{Group: snapshot.XmitDiscardDetails, Index: i - received}
		}
		metrics = append(metrics, ofPort(detail.leaf, firstDetailItem+uint32(i), snapshot.Details, detail.help+detailHelp, single(field)))
	}
	return metrics
}

// optionalTotal has the total even where it has no value, for the sums that include it.
func (v *portView) optionalTotal(field snapshot.Field) value {
	total, valid := v.optional.Total(field)
	return number(total).when(valid && v.Groups.Has(field.Group))
}

func single(field snapshot.Field) func(*portView) value {
	return func(v *portView) value { return v.optionalTotal(field) }
}

// sumOfLanes keeps what lanes counted before they were lost, so that it does not fall.
func sumOfLanes(first snapshot.Field) func(*portView) value {
	return func(v *portView) value {
		sum := v.optionalTotal(first)
		for lane := 1; lane < mad.MaxLanes; lane++ {
			sum.bits += v.optionalTotal(first.OfLane(lane)).bits
			sum.ok = sum.ok && !v.optional.Full(first.OfLane(lane))
		}
		return sum
	}
}

var uncorrectableBlocks = inEitherLayout(snapshot.LaneUncorrectableBlocks, snapshot.RSUncorrectableBlocks)

// inEitherLayout adds what both layouts have counted, so that the total does not
// fall when a link retrains with another FEC mode.
func inEitherLayout(firstLane, rs snapshot.Field) func(*portView) value {
	plain := sumOfLanes(firstLane)
	return func(v *portView) value {
		ofLanes, whole := plain(v), v.optionalTotal(rs)
		return number(ofLanes.bits + whole.bits).when(ofLanes.ok || whole.ok)
	}
}
