package local

import (
	"slices"

	"pmdaib/internal/finding"
	"pmdaib/internal/store"
	"pmdaib/mad"
)

// interval is two comparable readings of one end.
type interval struct {
	last, next *reading
	cleared    store.Cleared
}

// rise returns what a symptom has counted. After a clear that is a lower bound: what has
// counted since or, if the agent has recorded it, what had counted until then.
func (i interval) rise(symptom finding.Symptom) rise {
	r := rise{From: i.last.At, To: i.next.At}
	for _, name := range countersOf(symptom) {
		last, had := i.last.Counts[name]
		if !had {
			continue
		}
		count := since(last, i.next.Counts[name])
		for _, made := range i.cleared {
			if made.Counter == name && made.At.After(r.From) && !made.At.After(r.To) {
				count = max(count, since(last, made.Held))
			}
		}
		r.Count += count
	}
	return r
}

// since returns the least that a counter has counted between two values.
func since(last, next uint64) uint64 {
	if next < last {
		return next
	}
	return next - last
}

func (i interval) fell(counter string) bool {
	next, has := i.next.Counts[counter]
	return has && next < i.last.Counts[counter]
}

// hasLostErrors reports whether a clear has taken errors away, of which no one can say how many were new.
func (i interval) hasLostErrors() bool {
	return slices.ContainsFunc(symptoms, func(symptom finding.Symptom) bool {
		return symptom != finding.Flaps && slices.ContainsFunc(countersOf(symptom), i.fell)
	})
}

// showsNoLoss needs a counter that is seen to count, since a 0 would outlast a restart or a clear too.
func (i interval) showsNoLoss() bool {
	last := i.last.Counts[mad.LinkDowned.String()]
	return last > 0 && last == i.next.Counts[mad.LinkDowned.String()]
}

// past is what has happened to a link since its last check.
type past struct {
	// intervals has the ends whose readings can be compared.
	intervals map[side]interval
	// retrained says that the link may have gone down, and restarted that a node or the cable's place is new.
	restarted, retrained bool
	// losses is the greater count of the two ends, and lostAt that end.
	losses rise
	lostAt side
	// witnessed says that the far end has counted a loss, which it cannot have done for a restart of its own.
	witnessed bool
}

func (c *checker) pastOf(l *link) past {
	p := past{intervals: map[side]interval{}, losses: rise{To: c.report.At}}
	var packetsFell, lossesFell, vouched bool
	for _, end := range []side{near, far} {
		last, next := l.Tallies[end].Last, l.seen.readings[end]
		if last == nil || next == nil || last.Sysfs != next.Sysfs || last.At.After(next.At) {
			continue
		}
		i := interval{last: last, next: next, cleared: c.clearsAt(l, end)}
		p.intervals[end] = i
		losses := i.rise(finding.Flaps)
		if losses.Count > p.losses.Count {
			p.losses, p.lostAt = losses, end
		}
		p.witnessed = end == far && losses.Count > 0
		packetsFell, lossesFell = packetsFell || i.fell(mad.RcvPkts.String()), lossesFell || i.fell(mad.LinkDowned.String())
		vouched = vouched || i.showsNoLoss() && !l.seen.full[end].Has(mad.LinkDowned)
	}
	p.retrained = l.Interrupted || p.losses.Count > 0
	// Monitors clear these counters too. That is all that a fall shows, if the link is known to have stayed up.
	stayedUp := vouched && len(p.intervals) == 2 && !p.retrained
	p.restarted = l.Boot != c.bootID() || l.moved || packetsFell && !stayedUp
	p.retrained = p.retrained || lossesFell && !stayedUp
	return p
}

// clearsAt returns the clears that this host's agent has made at one end.
func (c *checker) clearsAt(l *link, end side) store.Cleared {
	if end == near {
		return l.agentCleared
	}
	return c.clearedElsewhere[l.seen.addresses[far]]
}
