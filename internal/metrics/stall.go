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
	waits := func(v *portView) value { return number(v.sample.Totals[mad.XmitWait]).when(v.Read.Has(mad.XmitWait)) }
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
		hostPorts.metric("out.wait_overrun", metricID{stallCluster, 2}, counter(speed.DoubleType, speed.SecondUnit), need,
			"Time between readings in which a 32-bit PortXmitWait was full\nout.wait lacks some of the waiting in that time. "+
				"The rate of this is the most that the share worked out from out.wait can lack.",
			func(v *portView) value {
				return fraction(v.sample.Overrun.Seconds()).when(v.Valid().Has(mad.XmitWait) && v.Tick.Known())
			}),
		recentMetric(hostPorts, "stall", 8, instant(speed.DoubleType, nil), need,
			"Percentage of the time since this client's last fetch that the port had data and could not send\n"+
				stallHelp+" There is none either if PortXmitWait filled, or somebody else cleared it, or at a client's first fetch.",
			waits, func(v *portView, before, now *reading) value {
				return mostStalledSince(v, before, now).when(now.overrun == before.overrun)
			}),
		recentMetric(hostPorts, "stall_bound", 9, instant(speed.DoubleType, nil), need,
			"The most that recent.stall can be\n"+
				"The two are equal unless a 32-bit PortXmitWait filled between two readings. All the time between those then counts as stalled.",
			waits, mostStalledSince),
		recentMetric(hostPorts, "congestion", 18, instant(speed.DoubleType, nil), need,
			"The percentage of stalled time that an alert should go by\n"+
				"It is recent.stall_bound. Where the device's tick is unknown, or too long for the count, it is the least that the stall can be.",
			waits, stallForAlerts),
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

// waitsCompare reports whether the rise between two readings of XmitWait is of one link, and shows its waiting.
func waitsCompare(v *portView, before, now *reading) bool {
	switch {
	case before.at.IsZero() || now.total < before.total || now.overrun < before.overrun:
		return false
	case v.Changed >= before.at.Unix(): // Changed is in whole seconds.
		return false
	case now.waitClears != before.waitClears: // The waiting between a reading and the clear is lost.
		return false
	default: // A counter that stays full shows nothing.
		return !v.Saturated.Has(mad.XmitWait) || now.total != before.total
	}
}

func mostStalledSince(v *portView, before, now *reading) value {
	if !waitsCompare(v, before, now) {
		return noValue
	}
	return mostStalled(v, before, now)
}

// mostStalled is for readings that compare.
func mostStalled(v *portView, before, now *reading) value {
	elapsed := now.at.Sub(before.at)
	share, known := analysis.StallShare(now.total-before.total, elapsed, v.Tick, v.link())
	return fraction(100 * min(1, share+(now.overrun-before.overrun).Seconds()/elapsed.Seconds())).when(known)
}

func stallForAlerts(v *portView, before, now *reading) value {
	if !waitsCompare(v, before, now) {
		return noValue
	}
	if most := mostStalled(v, before, now); most.ok {
		return most
	}
	return fraction(100 * analysis.LeastStallShare(now.total-before.total, now.at.Sub(before.at), v.link())).when(v.link().Known())
}
