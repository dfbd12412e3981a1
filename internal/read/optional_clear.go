package read

import (
	"time"

	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// Lane, FEC and detail counters are cleared by the same rules as the standard ones,
// once something has read them. Their select bits have never met hardware, so only
// the reading after the Set says what was cleared, and a port that does not obey
// is asked again ever more rarely, without holding up its standard counters.
const lastGroupClearRetry = time.Hour

// overdueFields has a bit for each counter of a group's new reading that is to be cleared.
func overdueFields(g snapshot.Group, last, now *snapshot.GroupReading, atHiwat bool) (overdue uint64) {
	for i, field := range snapshot.GroupLayouts[g].Fields {
		value, limit, rise := float64(now.Values[i]), float64(field.Max()), 0.0
		if last != nil {
			rise = value - float64(last.Values[i])
		}
		if value == limit || atHiwat && value > limit/2 || value > nearlyFull*limit && rise > fillMargin*(limit-value) {
			overdue |= 1 << i
		}
	}
	return overdue & now.Have
}

// overdueGroups waits, after a link has retrained, for a reading that shows its layout.
func (p *poller) overdueGroups(port *port) (groups snapshot.GroupSet) {
	if port.optional == nil || !p.clearsWhenFull(port) {
		return 0
	}
	for g := range snapshot.NumGroups {
		if port.optional.overdue[g] != 0 && snapshot.GroupLayouts[g].ClearedIn != nil && !port.fec.rulesOut(g) {
			groups |= 1 << g
		}
	}
	return groups
}

func (v *visit) appendGroupClears(clears []*portClear, port *port) []*portClear {
	groups := v.overdueGroups(port)
	if groups == 0 || port.optional.retry.Waiting() {
		return clears
	}
	for g := range snapshot.NumGroups {
		if groups.Has(g) {
			clears = append(clears, v.groupClear(port, g))
		}
	}
	return clears
}

func (v *visit) groupClear(port *port, g snapshot.Group) *portClear {
	layout, totals := &snapshot.GroupLayouts[g], port.optional
	last, overdue := totals.current[g], totals.overdue[g]
	before := optionalReading{lanes: mad.MaxLanes, fec: port.fec}
	after := before
	take := func(r *optionalReading, reply *mad.Reply) (fallen uint64) {
		r.take(g, reply.Data, v.windowOf(reply))
		now := r.groups[g]
		now.Have, now.Full = last.Have, now.Full&last.Have
		for i, value := range now.Values {
			if value < last.Values[i] {
				fallen |= 1 << i
			}
		}
		return fallen & last.Have
	}
	var cleared uint64
	c := &portClear{
		number: port.Number, layout: layout.ClearedIn,
		mayGoAhead: func(reply *mad.Reply) bool { return take(&before, reply) == 0 },
		takeAfter:  func(reply *mad.Reply) { cleared = take(&after, reply) },
		commit: func(believed, _ bool) {
			if believed {
				port.addGroups(&before, v.clearsAtHiwat(port))
				port.addGroups(&after, v.clearsAtHiwat(port))
			}
			if believed && cleared != 0 {
				v.noteOwnClear(port)
			}
			if v.overdueGroups(port) == 0 {
				totals.retry.Reset()
			} else if totals.overdue[g] != 0 {
				totals.retry.Fail(minPoll, lastGroupClearRetry)
			}
		},
	}
	for i, field := range layout.Fields {
		if overdue>>i&1 != 0 {
			c.selected |= field.Select
		}
	}
	return c
}
