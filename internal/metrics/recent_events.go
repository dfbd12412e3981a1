package metrics

import (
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
		recentMetric(hostPorts, "saturated", 13, flagKind, snapshot.NeedsFor(mad.AllCounters),
			"1 if more of the port's counters are stuck at their maximum than at this client's last fetch\n"+
				"This lets a pmie rule name each port once, with no hold-off. A client's first fetch reads 1 if any is.",
			func(v *portView) value { return number(len(v.fullCounters())).when(v.Read != 0) }, hasRisen),
	}
}
