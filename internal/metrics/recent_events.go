package metrics

import (
	"slices"
	"time"

	"github.com/performancecopilot/speed/v4"

	"pmdaib/internal/finding"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

const (
	// burstPeriod is that of the default max_flaps and max_link_recoveries, and of the rules for Prometheus.
	burstPeriod = 10 * time.Minute
	// burstGrain bounds what is kept for a client that fetches often: rises that are closer are kept as one.
	burstGrain = burstPeriod / 20
)

func flapsNeeds() snapshot.Needs {
	return snapshot.NeedsFor(mad.SetOf(mad.LinkDowned)).And(needs(snapshot.PortInfo))
}

// recentEventMetrics tell a client once of what has befallen each port since its last fetch.
func recentEventMetrics() []metric {
	burst := func(leaf string, item uint32, need snapshot.Needs, what string, get func(*portView) value) metric {
		help := what + " in 10 minutes, or 0 if none is new to this client\n" +
			"This gives a pmie rule a sliding window, and no repeat without a new event. It counts from a client's first fetch, which has no value."
		return recentMetric(hostPorts, leaf, item, instant(speed.Uint64Type, speed.OneUnit), need, help, get, burstOf)
	}
	recoveries := finding.Symptoms[finding.Recoveries].Counters
	return []metric{
		recentMetric(hostPorts, "bounced", 12, flagKind, flapsNeeds(),
			"1 if the link has gone down and come back since this client's last fetch\n"+
				"One that is still down shows in recent.failed instead. A client's first fetch reads 0.",
			func(v *portView) value { return flaps(v).when(v.stateKnown()) },
			func(v *portView, before, now *reading) value {
				return flag(!before.at.IsZero() && now.total > before.total && !v.Failed())
			}),
		newlyStuckMetric(13),
		burst("flap_burst", 16, flapsNeeds(), "Losses of the link", flaps),
		burst("recovery_burst", 17, snapshot.NeedsFor(recoveries), "Link error recoveries", func(v *portView) value { return v.sum(recoveries) }),
	}
}

// burstOf counts over several fetches, or a burst that one of them cuts in two would pass for two harmless ones.
func burstOf(_ *portView, before, now *reading) value {
	if before.at.IsZero() || now.total < before.total {
		return noValue
	}
	now.rises = slices.DeleteFunc(before.rises, func(rise finding.Rise) bool { return now.at.Sub(rise.To) >= burstPeriod })
	count := now.total - before.total
	if count == 0 {
		return number(count)
	}
	if len(now.rises) == 0 || now.at.Sub(now.rises[len(now.rises)-1].To) >= burstGrain {
		now.rises = append(now.rises, finding.Rise{To: now.at})
	}
	now.rises[len(now.rises)-1].Count += count
	var sum uint64
	for _, rise := range now.rises {
		sum += rise.Count
	}
	return number(sum)
}

// fullCounter is a counter that is at its maximum. One that has been cleared and
// has filled again has a greater total, and so is another.
type fullCounter struct {
	name  string
	total uint64
}

// fullAtFetch is a port's full counters at a client's last fetch.
type fullAtFetch struct {
	at time.Time
	// stuck says of each whether it was full at the fetch before, too.
	stuck map[fullCounter]bool
	// newlyStuck is what the client was given, for a request that names the metric twice.
	newlyStuck bool
}

// newlyStuckMetric waits for a second fetch, since a burst fills a counter that the agent then clears at once.
func newlyStuckMetric(item uint32) metric {
	return metric{
		name: hostPorts.prefix + "recent.saturated", id: metricID{recentCluster, item}, kind: flagKind, inDom: hostPorts.ports,
		help: "1 if a counter has stayed at its maximum since this client's last fetch\n" +
			"Each client is told only once. This lets a pmie rule name each port once, with no hold-off. A counter that has been cleared meanwhile does not count. A client's first fetch reads 0.",
		arm: hostPorts.arm(snapshot.NeedsFor(mad.AllCounters)),
		emit: func(f *fetch) {
			selection := f.selection(hostPorts.ports)
			hostPorts.each(f, func(v *portView) {
				if v.Read == 0 || !selection.Has(v.Instance) {
					return
				}
				ports := f.memory().full
				now := ports[v.Instance].followedBy(v, f.readAt)
				if len(now.stuck) > 0 {
					ports[v.Instance] = now
				} else {
					delete(ports, v.Instance)
				}
				f.add(v.Instance, flag(now.newlyStuck))
			})
		},
	}
}

func (before fullAtFetch) followedBy(v *portView, at time.Time) fullAtFetch {
	if before.at.Equal(at) {
		return before
	}
	now := fullAtFetch{at: at, stuck: map[fullCounter]bool{}}
	note := func(counter fullCounter) {
		wasStuck, wasFull := before.stuck[counter]
		now.stuck[counter] = wasFull
		now.newlyStuck = now.newlyStuck || wasFull && !wasStuck
	}
	for counter := range (v.Saturated & v.Read).All() {
		note(fullCounter{counter.String(), v.sample.Totals[counter]})
	}
	for _, field := range v.optional.FullLaneFields() {
		total, _ := v.optional.Total(field) // It is not valid while the counter is full, but still stands still.
		note(fullCounter{field.Name(), total})
	}
	return now
}
