package agent

import (
	"slices"

	"github.com/performancecopilot/speed/v4"

	"pmdaib/internal/collector"
	"pmdaib/internal/monitor"
	"pmdaib/internal/port"
	"pmdaib/mad"
)

func fabricPortMetrics() []metric {
	var counters []metric
	for _, leaf := range counterLeaves() {
		counters = append(counters, leaf.metric(fabricPorts, fabricCounterCluster, speed.Uint64Type))
	}
	// A link's state comes from discovery, so these send nothing.
	known := func(get func(*collector.Port) value) func(*portView) value {
		return func(v *portView) value { return get(v.fabric).when(v.statusKnown()) }
	}
	row := func(leaf string, cluster, item uint32, k kind, help string, get func(*portView) value) metric {
		return fabricPorts.metric(leaf, metricID{cluster, item}, k, monitor.Needs{}, help, get)
	}
	ofPeer := func(get func(*collector.Port) value) func(*portView) value {
		return func(v *portView) value {
			if p := v.fabric; p.Peer != nil && p.Cabled && v.statusKnown() {
				return get(p)
			}
			return noValue
		}
	}
	utilisation := func(leaf string, item uint32, what string, pick func(in, out float32) float32) metric {
		return fabricPorts.metric(leaf, metricID{fabricLinkCluster, item}, instant(speed.FloatType, nil), monitor.Needs{},
			"Percentage of the link's capacity that was used "+what+"\nIt covers the time between the last two sweeps.",
			func(v *portView) value {
				in, out, known := v.fabric.Utilisation()
				return fraction(100 * float64(pick(in, out))).when(known && v.inTouch && v.fabric.Swept())
			})
	}
	const identity, link = fabricIdentityCluster, fabricLinkCluster

	return slices.Concat(
		counters,
		rateMetrics(fabricPorts, identity, monitor.Needs{}),
		healthOfLink(fabricPorts, link, 0, known(func(p *collector.Port) value { return flag(p.Logical == mad.StateActive) })),
		optionalMetricsOf(fabricPorts, fabricOptionalCluster),
		[]metric{
			row("guid", identity, 7, textKind, "GUID of the port\nA switch's ports share one.", func(v *portView) value {
				if v.state == nil {
					return noValue
				}
				return text(v.state.Node.GUID.String())
			}),
			row("lid", identity, 9, discrete(speed.Int32Type), lidHelp, func(v *portView) value { return assignedLID(currentLID(v.state)) }),
			row("state", identity, 10, textKind, stateHelp+" A port that cannot be reached has no value, unless the other end of its cable shows it to be Down.",
				known(func(p *collector.Port) value { return text(p.Logical.String()) })),
			row("phystate", identity, 11, textKind, physicalHelp,
				known(func(p *collector.Port) value { return text(p.Physical.String()).when(p.Physical != 0) })),
			row("node_desc", identity, 33, textKind, "Name of the port's node, from the node name map or else from the node itself",
				func(v *portView) value { return text(v.fabric.Node.Name) }),
			row("degraded", link, 1, flagKind, degradedHelp, known(func(p *collector.Port) value { return flag(p.Degraded).when(p.DegradedKnown) })),
			row("peer.name", link, 7, textKind, peerNameHelp, ofPeer(func(p *collector.Port) value { return text(p.Peer.Name) })),
			row("peer.guid", link, 8, textKind, peerGUIDHelp, ofPeer(func(p *collector.Port) value { return text(p.PeerKey()[:guidLength]) })),
			row("peer.port", link, 9, discrete(speed.Uint32Type), peerPortHelp, ofPeer(func(p *collector.Port) value { return number(p.PeerPort) })),
			row("silent", link, 10, flagKind, "1 if the port's node does not answer although its link is not known to be down",
				func(v *portView) value { return flag(v.fabric.Silent()).when(v.inTouch) }),
			utilisation("utilisation", 11, "in the busier direction", func(in, out float32) float32 { return max(in, out) }),
			utilisation("in.utilisation", 12, "to receive", func(in, _ float32) float32 { return in }),
			utilisation("out.utilisation", 13, "to send", func(_, out float32) float32 { return out }),
		},
	)
}

const guidLength = len("0x0123456789abcdef")

func currentLID(state *port.Port) mad.LID {
	if state == nil {
		return 0
	}
	return state.Node.LID()
}
