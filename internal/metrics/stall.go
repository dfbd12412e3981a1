package metrics

import (
	"fmt"

	"github.com/performancecopilot/speed/v4"

	"pmdaib/internal/analysis"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

const (
	stallHelp = "There is no value where the device's tick is unknown."
	tickHelp  = "Time that one count of %s stands for\nThe rate of %[1]s times this is the share of time for which the port is stalled, from 0 to 1. " + stallHelp
)

func hostStallMetrics() []metric {
	need := snapshot.NeedsFor(mad.SetOf(mad.XmitWait)).And(needs(snapshot.PortInfo))
	return []metric{
		hostPorts.metric("out.tick", metricID{stallCluster, 0}, secondsKind, need, fmt.Sprintf(tickHelp, "out.wait"),
			func(v *portView) value { return tickOn(v, v.Tick) }),
		hostPorts.metric("switch.tick", metricID{stallCluster, 1}, secondsKind, needs(snapshot.PortInfo|snapshot.PeerErrors), fmt.Sprintf(tickHelp, "switch.wait"),
			func(v *portView) value {
				if v.sample.Far == nil || v.sample.Far.NodeType != mad.NodeSwitch {
					return noValue
				}
				return tickOn(v, v.sample.Far.Tick)
			}),
		recentMetric(hostPorts, "stall", 8, instant(speed.DoubleType, nil), need,
			"Percentage of the time since this client's last fetch for which the port had data to send and could not\n"+
				stallHelp+" A client's first fetch has none either.",
			func(v *portView) value { return v.sum(mad.SetOf(mad.XmitWait)) }, stalledSince),
	}
}

func fabricStallMetrics() []metric {
	return []metric{
		fabricPorts.metric("out.tick", metricID{stallCluster, 10}, secondsKind, snapshot.Needs{}, fmt.Sprintf(tickHelp, "out.wait"), func(v *portView) value {
			sweep := v.fabric.LastSweep()
			if sweep == nil || !v.fabric.Ports.Holds(v.slot, sweep.Ports) {
				return noValue
			}
			return tickOn(v, sweep.Status(v.slot).Tick)
		}),
		scoreMetric("out.stall", metricID{stallCluster, 11}, percentKind,
			"Percentage of the time for which the port had data to send and could not\nIt covers the time between the last two sweeps. "+
				stallHelp+" There is none either if PortXmitWait filled, or the link changed.",
			func(v *portView, near, _ *analysis.Score) value {
				share, known := near.Stall()
				return fraction(100 * float64(share)).when(known && v.fabric.Reachable && v.Live())
			}),
	}
}

func tickOn(v *portView, tick mad.Tick) value {
	perSecond := tick.PerSecond(v.link())
	return fraction(1 / perSecond).when(perSecond > 0)
}

func stalledSince(v *portView, before, now reading) value {
	// Changed is in whole seconds.
	if before.at.IsZero() || now.total < before.total || v.Changed >= before.at.Unix() {
		return noValue
	}
	share, known := analysis.StallShare(now.total-before.total, now.at.Sub(before.at), v.Tick, v.link())
	return fraction(100 * share).when(known)
}
