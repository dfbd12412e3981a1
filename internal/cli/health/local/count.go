package local

import (
	"maps"
	"slices"
	"time"

	"pmdaib/internal/finding"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// maxRises bounds the state, however often checks run.
const maxRises = 32

var (
	// symptoms leaves out discards, which mostly show congestion elsewhere in the fabric.
	symptoms = []finding.Symptom{
		finding.SymbolErrors, finding.ReceiveErrors, finding.Recoveries, finding.IntegrityErrors, finding.UncorrectableBlocks, finding.Flaps,
	}
	// wantedCounters has the packets too, whose fall shows a restart.
	wantedCounters = func() mad.CounterSet {
		set := mad.SetOf(mad.RcvPkts)
		for _, symptom := range symptoms {
			set |= finding.Symptoms[symptom].Counters
		}
		return set
	}()
	uncorrectableFields = func() []snapshot.Field {
		fields := []snapshot.Field{snapshot.RSUncorrectableBlocks}
		for lane := range mad.MaxLanes {
			fields = append(fields, snapshot.LaneUncorrectableBlocks.OfLane(lane))
		}
		return fields
	}()
)

func fieldName(field snapshot.Field) string {
	return snapshot.GroupLayouts[field.Group].Fields[field.Index].Name
}

// countersOf returns the names of the counters that add up to a symptom.
func countersOf(symptom finding.Symptom) (names []string) {
	for counter := range finding.Symptoms[symptom].Counters.All() {
		names = append(names, counter.String())
	}
	if symptom == finding.UncorrectableBlocks {
		for _, field := range uncorrectableFields {
			names = append(names, fieldName(field))
		}
	}
	return names
}

// count compares a link's counters with the last ones, and holds each symptom that passes its threshold.
func (c *checker) count(l *link) {
	now := c.report.At
	for end, held := range l.Holds {
		l.prolong(side(end), now)
		maps.DeleteFunc(held, func(name string, b burst) bool { return !c.isHeld(l, name, b) })
	}
	if !l.up() {
		return
	}
	for _, next := range l.seen.readings {
		if next != nil {
			next.At = now
		}
	}
	p := c.pastOf(l)
	c.followRun(l, p)
	// A link makes errors as it goes down and as it trains. That excuses a repair and all that may be a restart, but no link that goes on so.
	excused := p.restarted || p.retrained && (!p.witnessed || !l.Run.OutlastsRepair())
	for end, i := range p.intervals {
		for _, symptom := range symptoms {
			if !excused || symptom == finding.Flaps && !p.restarted {
				c.weigh(l, end, symptom, i.rise(symptom))
			}
		}
	}
	for end, next := range l.seen.readings {
		i, compared := p.intervals[side(end)]
		l.undated = l.undated || (!compared || excused) && c.hasErrors(next) || compared && !p.restarted && i.hasLostErrors()
		// An end that is silent now keeps its last reading, unless this is the only check to see that it is stale.
		if next != nil || p.restarted || p.retrained {
			l.Tallies[end].Last = next
		}
		if l.moved {
			l.Tallies[end].Rises = nil
		}
	}
	l.Boot, l.Interrupted, l.moved = c.bootID(), false, false
}

// followRun holds a link that keeps going down, however slowly. A restart starts afresh, as it may have been the repair.
func (c *checker) followRun(l *link, p past) {
	if p.restarted {
		l.Run = finding.Run{}
		return
	}
	l.Run.Follow(p.losses)
	if p.losses.Count == 0 {
		return
	}
	if !p.witnessed {
		l.Run.Unwitnessed++
	}
	if l.Run.IsTooLong(c.config.Thresholds[finding.Flaps]) {
		l.hold(p.lostAt, finding.RunName, l.Run.Losses)
	}
}

// mayBeRestarts reports whether a few restarts of the switch would explain the losses that this end has counted.
// Those must not drain all of its hosts. More than a run may have make the link unfit for jobs, whichever end is at fault.
func (c *checker) mayBeRestarts(l *link) bool {
	return l.Run.Unwitnessed > 0 && !l.Run.HasTooMany(c.config.Thresholds[finding.Flaps])
}

// prolong keeps a burst whose counter is full, since nothing then shows that it has ended.
func (l *link) prolong(end side, now time.Time) {
	for _, symptom := range symptoms {
		row := finding.Symptoms[symptom]
		b, held := l.Holds[end][row.Name]
		if held && l.seen != nil && l.seen.full[end]&row.Counters != 0 {
			b.Full = now
			l.Holds[end][row.Name] = b
		}
	}
}

// isHeld also ends a burst that lies far in the future, as after a clock was set back.
// A run is held until it ends, or the node would be drained and resumed at each loss.
func (c *checker) isHeld(l *link, name string, b burst) bool {
	if name == finding.RunName && l.up() && l.Run.IsTooLong(c.config.Thresholds[finding.Flaps]) {
		return true
	}
	return min(c.report.At.Sub(b.Latest.To).Abs(), c.report.At.Sub(b.Full).Abs()) < c.config.Hold
}

// weigh adds a rise to those before it, since checks may come much more often than a threshold's period.
func (c *checker) weigh(l *link, end side, symptom finding.Symptom, newest rise) {
	name, limit, t := finding.Symptoms[symptom].Name, c.config.Thresholds[symptom], &l.Tallies[end]
	if newest.Count == 0 {
		return
	}
	rises := slices.DeleteFunc(t.Rises[name], func(r rise) bool { return r.To.After(newest.To) || newest.To.Sub(r.To) >= limit.Period })
	rises = append(rises, newest)
	if len(rises) > maxRises {
		rises[1].From, rises[1].Count = rises[0].From, rises[0].Count+rises[1].Count
		rises = rises[1:]
	}
	if t.Rises == nil {
		t.Rises = map[string][]rise{}
	}
	t.Rises[name] = rises

	if symptom == finding.Flaps && end == near && c.mayBeRestarts(l) {
		return
	}
	if excess, found := findExcess(rises, limit); found {
		l.hold(end, name, excess)
	}
}

// findExcess returns the shortest run of the newest rises that is above a rate.
func findExcess(rises []rise, limit finding.Rate) (sum rise, found bool) {
	sum.To = rises[len(rises)-1].To
	for _, r := range slices.Backward(rises) {
		sum.From, sum.Count = r.From, sum.Count+r.Count
		if float64(sum.Count) > limit.In(sum.Span()) {
			return sum, true
		}
	}
	return sum, false
}

func (m *memory) hold(end side, symptom string, excess rise) {
	if m.Holds[end] == nil {
		m.Holds[end] = heldBursts{}
	}
	b, held := m.Holds[end][symptom]
	if !held {
		b.Since = excess.To
	}
	b.Latest = excess
	m.Holds[end][symptom] = b
}
