package agent

import (
	"time"

	"pmdaib/internal/port"
)

const (
	laneHelp   = "\nOnly links at FDR or faster count this. The agent never clears it, so it has no value once it is full."
	detailHelp = "\nThis counter is optional. The agent never clears it, so it has no value once it is full."
)

func optionalMetrics() []metric { return optionalMetricsOf(hostPorts, optionalCluster) }

// optionalMetricsOf returns the lane, FEC and detail counters.
func optionalMetricsOf(ports portKind, cluster uint32) []metric {
	type getter = func(*port.Optional, time.Time) (uint64, bool)
	read := func(v *portView, get getter) value {
		if v.state == nil || !v.Rates {
			return noValue
		}
		total, ok := get(v.state.Optional(), v.Since)
		return number(total).when(ok)
	}
	single := func(extra port.Extra) getter {
		return func(o *port.Optional, since time.Time) (uint64, bool) { return o.Get(extra, since) }
	}
	ofPort := func(leaf string, item uint32, update port.Update, help string, get getter) metric {
		return ports.metric(leaf, metricID{cluster, item}, countKind, needs(update), help, func(v *portView) value { return read(v, get) })
	}
	ofLane := func(leaf string, item uint32, first port.Extra, help string) metric {
		return metric{
			name: ports.prefix + "lane." + leaf, id: metricID{cluster, item}, kind: countKind, inDom: ports.lanes,
			help: help + laneHelp, arm: ports.arm(needs(port.Lanes)),
			emit: func(f *fetch) {
				views, selection := ports.choose(f).views, f.selection(ports.lanes)
				for i := range views {
					for lane := range countedLanes(views[i].state) {
						if instance := laneInstance(views[i].instance, lane); selection.Has(instance) {
							f.add(instance, read(&views[i], single(first+port.Extra(lane))))
						}
					}
				}
			},
		}
	}

	metrics := []metric{
		ofPort("phy.sync_header_errors", 0, port.Lanes, "Blocks received with an invalid sync header"+laneHelp, single(port.SyncHeaderErrors)),
		ofPort("phy.unknown_blocks", 1, port.Lanes, "Blocks received of an unknown type"+laneHelp, single(port.UnknownBlocks)),
		ofPort("phy.detected_errors", 2, port.Lanes, "Errors detected on all lanes together, on a link without RS-FEC"+laneHelp, (*port.Optional).DetectedErrors),
		ofPort("fec.correctable", 3, port.Lanes, "Blocks that forward error correction repaired"+laneHelp, (*port.Optional).CorrectableBlocks),
		ofPort("fec.uncorrectable", 4, port.Lanes, "Blocks that forward error correction could not repair"+laneHelp, (*port.Optional).UncorrectableBlocks),
		ofPort("fec.corrected_symbols", 5, port.Lanes, "Symbols that RS-FEC repaired"+laneHelp, single(port.CorrectedSymbols)),
		ofLane("detected_errors", 6, port.LaneErrorDetection, "Errors detected on one lane of a link without RS-FEC"),
		ofLane("correctable", 7, port.LaneCorrectableBlocks, "Blocks repaired on one lane of a link without RS-FEC"),
		ofLane("uncorrectable", 8, port.LaneUncorrectableBlocks, "Blocks beyond repair on one lane of a link without RS-FEC"),
		ofLane("corrected_symbols", 9, port.LaneCorrectedSymbols, "Symbols that RS-FEC repaired on one lane"),
		ports.metric("phy.saturated", metricID{cluster, 10}, flagKind, needs(port.Lanes),
			"1 if any lane or FEC counter of the port is stuck at its maximum\nClear them with pmdaib perfquery -T -R.",
			func(v *portView) value {
				if v.state == nil {
					return noValue
				}
				saturated, known := v.state.Optional().LanesSaturated(v.Since)
				return flag(saturated).when(known)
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
		metrics = append(metrics, ofPort(detail.leaf, firstDetailItem+uint32(i), port.Details, detail.help+detailHelp, single(port.RcvErrorDetails+port.Extra(i))))
	}
	return metrics
}
