package metrics

import (
	"slices"
	"strings"

	"github.com/performancecopilot/speed/v4"

	"pmdaib/internal/device/host"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
	"pmdaib/pmda"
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
func healthOfLink(ports portKind, cluster uint32, status snapshot.Update) []metric {
	history := snapshot.NeedsFor(mad.SetOf(mad.LinkDowned)).And(needs(status))
	everyCounter := snapshot.NeedsFor(mad.AllCounters)
	failed := ports.metric("failed", metricID{cluster, 20}, flagKind, needs(status),
		"1 if the link should be Active and is not\nEither it has been up and has gone down, or it is trained and waits for a subnet manager. "+
			"A port that was never cabled reads 0. A restart of the agent forgets nothing. "+ports.forgetLoss,
		hasFailed)
	capacity := ports.metric("capacity", metricID{cluster, 4}, instant(speed.DoubleType, speed.ByteUnit.Time(speed.SecondUnit, -1)), needs(status),
		"Most data that the link can carry in each direction, after line coding\nDivide the rate of in.bytes or out.bytes by this for the utilisation. A bond has no value, since it reports the rate of one member.",
		capacityOf)
	if ports.ports == portInDom {
		failed.store, capacity = storeFailed, withFiles(capacity, (*host.Port).WantCapacity)
	}
	return []metric{
		ports.metric("up", metricID{cluster, 0}, flagKind, needs(status),
			"1 if the link is Active, and 0 in any other state\nThis is the state as a number, for alerts and for pmproxy, which leaves out text.",
			func(v *portView) value { return flag(v.State == mad.StateActive).when(v.stateKnown()) }),
		failed,
		ports.metric("flaps", metricID{cluster, 2}, countKind, history,
			"Times that the link has gone down since the agent first saw it\nThe hardware's LinkDowned counter catches those between two samples, so there is no value while that is full. The count outlasts a restart.",
			flaps),
		ports.metric("last_change", metricID{cluster, 3}, instant(speed.Uint64Type, speed.SecondUnit), history,
			"When the link's state, width or speed was last seen to change\nThis is in seconds since 1970. There is no value if it has not changed since the agent first saw it.",
			func(v *portView) value { return number(v.Changed).when(v.Changed != 0 && v.changesSeen()) }),
		capacity,
		ports.metric("saturated", metricID{cluster, 5}, gaugeKind, everyCounter,
			"Number of the port's counters that are stuck at their maximum\nThose have no value until they are cleared. saturated_counters names them. Lane and FEC counters count once they have been read.",
			func(v *portView) value { return number(len(v.fullCounters())).when(v.Read != 0) }),
		ports.metric("saturated_counters", metricID{cluster, 6}, instant(speed.StringType, nil), everyCounter,
			"Names of the counters that are stuck at their maximum, joined by commas",
			func(v *portView) value { return text(strings.Join(v.fullCounters(), ",")).when(v.Read != 0) }),
	}
}

// changesSeen holds for a fabric port, which discovery tells of from the far end
// of its cable. A configured port that does not answer may be flapping unseen.
func (v *portView) changesSeen() bool { return v.fabric != nil || v.stateKnown() }

func hasFailed(v *portView) value { return flag(v.Failed()).when(v.stateKnown()) }

func flaps(v *portView) value { return number(v.Flaps).when(v.FlapsKnown && v.changesSeen()) }

func capacityOf(v *portView) value {
	if v.host != nil && v.host.Local != nil && !v.host.ByMAD {
		bytesPerSecond, known := v.host.Local.Capacity()
		return fraction(bytesPerSecond).when(known)
	}
	return fraction(v.link().BytesPerSecond()).when(v.link().Known())
}

func (v *portView) fullCounters() (names []string) {
	for c := range (v.Saturated & v.Read).All() {
		names = append(names, c.String())
	}
	return append(names, v.optional.FullLaneCounters()...)
}

func degraded(v *portView) value {
	if v.host != nil && v.host.Local != nil && v.host.Local.Device.Twin != nil {
		return anyPlaneDegraded(v.host.Local.PlaneRates(), v.sample.BestOfPlane()).when(v.link().Known())
	}
	below, known := v.Degraded()
	return flag(below).when(known && v.stateKnown())
}

// anyPlaneDegraded holds each plane against the fastest, and against what both ends of one have enabled.
func anyPlaneDegraded(rates []float64, enabled mad.Link) value {
	if len(rates) == 0 {
		return noValue
	}
	below := slices.Min(rates) < max(slices.Max(rates), enabled.Gbps())
	return flag(below).when(below || enabled.Known())
}

func storeFailed(v *View, stored pmda.Value) (func() error, error) {
	index, found := v.hostPortIndex(stored.Instance)
	if !found {
		return nil, pmda.ErrInstance
	}
	if stored.Uint != 0 {
		return nil, pmda.ErrBadStore
	}
	return func() error {
		v.source.AcceptLoss(index)
		return nil
	}, nil
}

func linkMetrics() []metric {
	ofPeer := func(leaf string, item uint32, k kind, help string, get func(far *snapshot.Sample) value) metric {
		return hostPorts.metric(leaf, metricID{linkCluster, item}, k, needs(snapshot.PortInfo|snapshot.PeerName), help, func(v *portView) value {
			if v.sample.Far == nil || !v.link().Known() {
				return noValue
			}
			return get(v.sample.Far)
		})
	}
	return append(healthOfLink(hostPorts, linkCluster, snapshot.PortInfo),
		withFiles(hostPorts.metric("degraded", metricID{linkCluster, 1}, flagKind, needs(snapshot.PortInfo|snapshot.PeerInfo),
			degradedHelp+" A port with several planes is degraded if any of them is.", degraded), (*host.Port).WantPlanes),
		ofPeer("peer.name", 7, textKind, peerNameHelp, nodeDescription),
		ofPeer("peer.guid", 8, textKind, peerGUIDHelp, func(far *snapshot.Sample) value { return text(far.NodeGUID.String()).when(far.NodeGUID != 0) }),
		ofPeer("peer.port", 9, discrete(speed.Uint32Type), peerPortHelp, func(far *snapshot.Sample) value { return number(far.Number) }),
	)
}
