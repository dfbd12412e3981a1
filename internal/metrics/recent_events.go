package metrics

import (
	"time"

	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// recentEventMetrics tell a client once of what has befallen each port since its last fetch.
func recentEventMetrics() []metric {
	return []metric{
		recentMetric(hostPorts, "bounced", 12, flagKind, snapshot.NeedsFor(mad.SetOf(mad.LinkDowned)).And(needs(snapshot.PortInfo)),
			"1 if the link has gone down and come back since this client's last fetch\n"+
				"One that is still down shows in recent.failed instead. A client's first fetch reads 0.",
			func(v *portView) value { return flaps(v).when(v.stateKnown()) },
			func(v *portView, before, now reading) value {
				return flag(!before.at.IsZero() && now.total > before.total && !v.Failed())
			}),
		newlyStuckMetric(13),
	}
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
