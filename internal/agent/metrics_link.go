package agent

import (
	"math/bits"
	"strings"

	"github.com/performancecopilot/speed/v4"

	"pmdaib/internal/monitor"
	"pmdaib/internal/port"
	"pmdaib/mad"
)

// Help that local and fabric ports share.
const (
	degradedHelp = "1 if the link is narrower or slower than both of its ends have enabled\nThere is no value while it is down."
	peerNameHelp = "Name of the node at the other end of the cable"
	peerGUIDHelp = "GUID of the node at the other end of the cable"
	peerPortHelp = "Number of the port at the other end of the cable"
)

// healthOfLink returns the metrics that local and fabric ports work out alike.
// status is what must be read to know a link's state.
func healthOfLink(ports portKind, cluster uint32, status port.Update, isUp func(*portView) value) []metric {
	history := monitor.Needs{Update: status | port.Errors, Counters: mad.SetOf(mad.LinkDowned)}
	// Discovery tells of a fabric port from the far end of its cable, but a
	// configured port that does not answer may be flapping unseen.
	seen := func(v *portView) bool {
		return v.state != nil && v.state.History.Known() && (v.fabric != nil || v.statusKnown())
	}
	return []metric{
		ports.metric("up", metricID{cluster, 0}, flagKind, needs(status),
			"1 if the link is Active, and 0 in any other state\nThis is the state as a number, for alerts and for pmproxy, which leaves out text.", isUp),
		ports.metric("failed", metricID{cluster, 20}, flagKind, needs(status),
			"1 if the link should be Active and is not\nEither it has gone down since the agent started, or it is trained and waits for a subnet manager. A port that was never cabled reads 0.",
			func(v *portView) value {
				up := isUp(v)
				cabled := v.link().Known() || seen(v) && v.state.History.Flaps() > 0
				return flag(up.bits == 0 && cabled).when(up.ok)
			}),
		ports.metric("flaps", metricID{cluster, 2}, countKind, history,
			"Times that the link has gone down since the agent started\nThe hardware's LinkDowned counter catches those between two samples.",
			func(v *portView) value {
				if !seen(v) {
					return noValue
				}
				return number(v.state.History.Flaps())
			}),
		ports.metric("last_change", metricID{cluster, 3}, instant(speed.Uint64Type, speed.SecondUnit), history,
			"When the link's state, width or speed was last seen to change\nThis is in seconds since 1970. There is no value if it has not changed since the agent started.",
			func(v *portView) value {
				if !seen(v) || v.state.History.Changed.IsZero() {
					return noValue
				}
				return number(v.state.History.Changed.Unix())
			}),
		ports.metric("capacity", metricID{cluster, 4}, instant(speed.DoubleType, speed.ByteUnit.Time(speed.SecondUnit, -1)), needs(status),
			"Most data that the link can carry in each direction, after line coding\nDivide the rate of in.bytes or out.bytes by this for the utilisation. A bond has no value, since it reports the rate of one member.",
			func(v *portView) value {
				bond := v.host != nil && v.host.Local != nil && v.host.Local.Bond
				return fraction(v.link().BytesPerSecond()).when(v.link().Known() && !bond)
			}),
		ports.metric("saturated", metricID{cluster, 5}, gaugeKind, needsCounters(mad.AllCounters),
			"Number of the port's standard counters that are stuck at their maximum\nThose have no value until they are cleared. saturated_counters names them.",
			saturation(func(set mad.CounterSet) value { return number(bits.OnesCount32(uint32(set))) })),
		ports.metric("saturated_counters", metricID{cluster, 6}, instant(speed.StringType, nil), needsCounters(mad.AllCounters),
			"Names of the standard counters that are stuck at their maximum, joined by commas",
			saturation(func(set mad.CounterSet) value {
				var names []string
				for c := range set.All() {
					names = append(names, c.String())
				}
				return text(strings.Join(names, ","))
			})),
	}
}

func saturation(convert func(mad.CounterSet) value) func(*portView) value {
	return func(v *portView) value {
		if v.state == nil {
			return noValue
		}
		read := v.state.Counters.Read(v.Since)
		return convert(v.state.Counters.Saturated() & read).when(read != 0)
	}
}

func linkMetrics() []metric {
	ofPeer := func(leaf string, item uint32, k kind, update port.Update, help string, get func(*portView, *port.Port) value) metric {
		return hostPorts.metric(leaf, metricID{linkCluster, item}, k, needs(port.PortInfo|update), help, func(v *portView) value {
			if peer := v.peer(); peer != nil && v.link().Known() {
				return get(v, peer)
			}
			return noValue
		})
	}
	return append(healthOfLink(hostPorts, linkCluster, port.PortInfo, hostState(func(s mad.PortState) value { return flag(s == mad.StateActive) })),
		ofPeer("degraded", 1, flagKind, port.PeerInfo, degradedHelp, func(v *portView, peer *port.Port) value {
			near, far := v.info(), peer.Info(v.Since)
			if near == nil || far == nil {
				return noValue
			}
			best := near.Offer().Best(far.Offer())
			return flag(v.link().Below(best)).when(best.Known())
		}),
		ofPeer("peer.name", 7, textKind, port.PeerName, peerNameHelp, nodeDescription),
		ofPeer("peer.guid", 8, textKind, port.PeerName, peerGUIDHelp,
			func(_ *portView, peer *port.Port) value {
				guid := peer.Node.Info().GUID()
				return text(guid.String()).when(guid != 0)
			}),
		ofPeer("peer.port", 9, discrete(speed.Uint32Type), port.PeerName, peerPortHelp,
			func(_ *portView, peer *port.Port) value { return number(peer.Number) }),
	)
}
