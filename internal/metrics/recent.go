package metrics

import (
	"time"

	"github.com/performancecopilot/speed/v4"

	"pmdaib/internal/device/host"
	"pmdaib/internal/finding"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

type readingKey struct {
	item     uint32
	instance int32
}

// reading is the last value that a port had in a client's fetches.
type reading struct {
	at    time.Time
	total uint64
	// overrun and waitClears are those of a local or configured port's sample.
	overrun    time.Duration
	waitClears uint32
	// rises is kept only by [burstOf].
	rises []finding.Rise
	// answer is what the client was given then, for a request that names the metric twice.
	answer value
}

// recentMetric returns the row for a metric that compares a port with the same
// port in the client's last fetch. pmie cannot: it drops the rates of all ports
// when one gains or loses a value, and has one hold-off for them all.
func recentMetric(ports portKind, leaf string, item uint32, k kind, need snapshot.Needs, help string,
	get func(*portView) value, compare func(v *portView, before, now *reading) value,
) metric {
	return metric{
		name: ports.prefix + "recent." + leaf, id: metricID{recentCluster, item}, kind: k, inDom: ports.ports, help: help, arm: ports.arm(need),
		emit: func(f *fetch) {
			selection := f.selection(ports.ports)
			ports.each(f, func(v *portView) {
				current := get(v)
				if !current.ok || !selection.Has(v.Instance) {
					return
				}
				memory, key := f.memory(), readingKey{item, v.Instance}
				if before := memory.readings[key]; !before.at.Equal(f.readAt) {
					now := reading{at: f.readAt, total: current.bits}
					if v.sample != nil {
						now.overrun, now.waitClears = v.sample.Overrun, v.sample.WaitClears
					}
					now.answer = compare(v, &before, &now)
					memory.readings[key] = now
				}
				f.add(v.Instance, memory.readings[key].answer)
			})
		},
	}
}

func perSecond(_ *portView, before, now *reading) value {
	if before.at.IsZero() || now.total < before.total {
		return noValue
	}
	return fraction(float64(now.total-before.total) / now.at.Sub(before.at).Seconds())
}

func hasRisen(_ *portView, before, now *reading) value { return flag(now.total > before.total) }

func recentMetrics() []metric {
	rate := func(ports portKind, leaf string, item uint32, need snapshot.Needs, what string, get func(*portView) value) metric {
		help := what + " a second since this client's last fetch\n" +
			"This is for pmie, whose own rates are lost whenever any port gains or loses a value. A client's first fetch has no value."
		return recentMetric(ports, leaf, item, instant(speed.DoubleType, speed.OneUnit.Time(speed.SecondUnit, -1)), need, help, get, perSecond)
	}
	counted := func(ports portKind, leaf string, item uint32, counters mad.CounterSet, what string) metric {
		return rate(ports, leaf, item, snapshot.NeedsFor(counters), what, func(v *portView) value { return v.sum(counters) })
	}
	state := func(leaf string, item uint32, update snapshot.Update, get func(*portView) value) metric {
		help := "1 if " + leaf + " is 1, and was not at this client's last fetch\n" +
			"This lets a pmie rule name each port once, with no hold-off. A client's first fetch gets the state itself."
		return recentMetric(hostPorts, leaf, item, flagKind, needs(update), help, get, hasRisen)
	}
	return []metric{
		state("failed", 0, snapshot.PortInfo, hasFailed),
		withFiles(state("degraded", 1, snapshot.PortInfo|snapshot.PeerInfo, degraded), (*host.Port).WantPlanes),
		rate(hostPorts, "flaps", 2, flapsNeeds(), "Losses of the link", flaps),
		counted(hostPorts, "symbol_errors", 3, mad.SetOf(mad.SymbolErrors), "Symbol errors"),
		counted(hostPorts, "receive_errors", 4, mad.SetOf(mad.RcvErrors), "Damaged packets"),
		counted(hostPorts, "discards", 5, mad.SetOf(mad.XmitDiscards), "Discarded packets"),
		counted(hostPorts, "wait", 6, mad.SetOf(mad.XmitWait), "Ticks of PortXmitWait"),
		rate(hostPorts, "uncorrectable_blocks", 7, needs(snapshot.Lanes), "Uncorrectable FEC blocks", uncorrectableBlocks),
		counted(hostPorts, "integrity_errors", 15, finding.Symptoms[finding.IntegrityErrors].Counters, "Link integrity errors and buffer overruns"),
		counted(fabricPorts, "wait", 20, mad.SetOf(mad.XmitWait), "Ticks of PortXmitWait"),
	}
}
