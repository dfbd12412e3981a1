package metrics

import (
	"slices"

	"pmdaib/internal/analysis"
	"pmdaib/internal/snapshot"

	"github.com/performancecopilot/speed/v4"
)

func fabricPortMetrics() []metric {
	var counters []metric
	for _, leaf := range counterLeaves() {
		counters = append(counters, leaf.metric(fabricPorts, fabricCounterCluster, speed.Uint64Type))
	}
	// A link's state comes from the snapshot, so these send nothing.
	row := func(leaf string, cluster, item uint32, k kind, help string, get func(*portView) value) metric {
		return fabricPorts.metric(leaf, metricID{cluster, item}, k, snapshot.Needs{}, help, get)
	}
	ofPeer := func(get func(*portView) value) func(*portView) value {
		return func(v *portView) value {
			if v.Peer == nil || !v.Cabled || !v.stateKnown() {
				return noValue
			}
			return get(v)
		}
	}
	utilisation := func(leaf string, item uint32, what string, pick func(in, out float32) float32) metric {
		return scoreMetric(leaf, metricID{fabricLinkCluster, item}, percentKind,
			"Percentage of the link's capacity that was used "+what+"\nIt covers the time between the last two sweeps.",
			func(v *portView, near, far *analysis.Score) value {
				in, knowsIn := far.Load()
				out, knowsOut := near.Load()
				return fraction(100 * float64(pick(in, out))).when(knowsIn && knowsOut && v.fabric.Reachable && v.Live())
			})
	}
	const identity, link = fabricIdentityCluster, fabricLinkCluster

	return slices.Concat(
		counters,
		fabricStallMetrics(),
		rateMetrics(fabricPorts, identity, snapshot.Needs{}),
		healthOfLink(fabricPorts, link, 0),
		optionalMetricsOf(fabricPorts, fabricOptionalCluster),
		[]metric{
			row("guid", identity, 7, textKind, "GUID of the port\nA switch's ports share one.",
				func(v *portView) value { return text(v.GUID.String()).when(v.GUID != 0) }),
			row("lid", identity, 9, discrete(speed.Int32Type), lidHelp, func(v *portView) value { return assignedLID(v.LID).when(v.LIDKnown) }),
			row("state", identity, 10, textKind, stateHelp+" A port that cannot be reached has no value, unless the other end of its cable shows it to be Down.", stateText),
			row("phystate", identity, 11, textKind, physicalHelp,
				func(v *portView) value { return text(v.Physical.String()).when(v.Physical != 0 && v.stateKnown()) }),
			row("node_desc", identity, 33, textKind, "Name of the port's node, from the node name map or else from the node itself",
				func(v *portView) value { return text(v.Node.Name) }),
			row("label", identity, 35, textKind, "What the port is called on its node's front panel, such as 1/2/1\nThere is a value only if the baseline is a file from ibdiagnet that has one.", frontPanelLabel),
			row("degraded", link, 1, flagKind, degradedHelp, degraded),
			row("peer.name", link, 7, textKind, peerNameHelp, ofPeer(func(v *portView) value { return text(v.Peer.Name) })),
			row("peer.guid", link, 8, textKind, peerGUIDHelp, ofPeer(func(v *portView) value { return text(snapshot.Key(v.PeerPlace())[:guidLength]) })),
			row("peer.port", link, 9, discrete(speed.Uint32Type), peerPortHelp, ofPeer(func(v *portView) value { return number(v.PeerNumber) })),
			row("silent", link, 10, flagKind, "1 if the port's node does not answer although its link is not known to be down",
				func(v *portView) value { return flag(v.Silent).when(v.fabric.Reachable) }),
			utilisation("utilisation", 11, "in the busier direction", func(in, out float32) float32 { return max(in, out) }),
			utilisation("in.utilisation", 12, "to receive", func(in, _ float32) float32 { return in }),
			utilisation("out.utilisation", 13, "to send", func(_, out float32) float32 { return out }),
		},
	)
}

func frontPanelLabel(v *portView) value {
	if topology := v.fabric.Discovery.Topology; topology != nil {
		if port := topology.Port(v.Place()); port != nil && port.Label() != "" {
			return text(port.Label())
		}
	}
	return noValue
}
