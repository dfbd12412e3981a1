package diagnose

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"time"

	"pmdaib/internal/fabric"
	"pmdaib/internal/finding"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// What is on a counter when it is first read is of unknown age. It is a finding
// if it is more than its threshold allows in oldAge, and more than fewOld.
const (
	oldAge = time.Hour
	fewOld = 10
)

// counts follows the symptoms at every port, from one sweep to the next.
type counts struct {
	// sweep is the last that was taken in, and optional the lane counters as they stood then.
	sweep      *snapshot.Sweep
	optional   []*snapshot.Optional
	thresholds finding.Thresholds

	tallies map[tallyKey]*tally
	// passed holds the slots at which a symptom passed its threshold, until they have been sighted.
	passed map[finding.Kind][]int32
	// judged holds what an earlier run had seen of the ports that this one has yet to read.
	judged map[tallyKey]uint64
	// unread holds when ports last went without readings, and so may have missed a turn for their FEC blocks.
	unread   map[fabric.Place]finding.Rise
	full     fullCounters
	restarts restarts
	runs     runs
	// retraining holds the errors of this sweep that came with a retrain, until both ends' losses are known.
	retraining []retrainErrors
}

type retrainErrors struct {
	slot    int32
	symptom finding.Symptom
	errors  finding.Rise
}

type tallyKey struct {
	place   fabric.Place
	symptom finding.Symptom
}

var watchedCounters = func() (all mad.CounterSet) {
	for _, row := range finding.Symptoms {
		all |= row.Counters
	}
	return all
}()

func newCounts(judged []finding.Judged) counts {
	c := counts{tallies: map[tallyKey]*tally{}, judged: map[tallyKey]uint64{}, passed: map[finding.Kind][]int32{}}
	c.unread, c.restarts.wasDown = map[fabric.Place]finding.Rise{}, map[mad.GUID]time.Time{}
	for _, port := range judged {
		for symptom, row := range finding.Symptoms {
			if count := port.Counts[row.Name]; count > 0 {
				c.judged[tallyKey{port.Place, finding.Symptom(symptom)}] = count
			}
		}
	}
	return c
}

// reading is one port in one sweep.
type reading struct {
	snapshot.Counters
	port, far *snapshot.Port
	optional  *snapshot.Optional
	at        time.Time
	slot      int32
	// farIsRead says that the sweep has the counters of the other end too.
	farIsRead bool
}

func (r *reading) take(sweep *snapshot.Sweep, optional []*snapshot.Optional, slot int32) {
	sweep.Counters(slot, &r.Counters)
	r.port, r.optional, r.at, r.slot = sweep.Ports.At(slot), nil, sweep.Start.Add(r.At), slot
	r.far, r.farIsRead = sweep.Ports.At(r.port.PeerSlot), sweep.Status(r.port.PeerSlot).Known != 0
	if int(slot) < len(optional) {
		r.optional = optional[slot]
	}
}

// total returns how many of a symptom the port has counted, and whether it has ever said.
func (r *reading) total(symptom finding.Symptom) (total uint64, known bool) {
	if symptom == finding.UncorrectableBlocks {
		return r.optional.Uncorrectable()
	}
	counters := finding.Symptoms[symptom].Counters & r.Known
	for counter := range counters.All() {
		total += r.Totals[counter]
	}
	return total, counters != 0
}

// isClean reports whether the port has counted no symptom, as most never do.
func (r *reading) isClean() bool {
	var bits uint64
	for counter := range watchedCounters.All() {
		bits |= r.Totals[counter]
	}
	return bits == 0 && r.optional == nil
}

// retrainedSince reports whether the link may have gone down or come up between two readings.
// Pulling a cable and starting a host both make errors, and what is sent to a dead link is discarded.
func (r *reading) retrainedSince(before *reading) bool {
	return r.port.Down() || before.port.Down() || r.port.Flaps != before.port.Flaps ||
		r.far != nil && before.far != nil && r.far.Flaps != before.far.Flaps ||
		before.Read == 0 && r.port.Changed >= before.at.Unix()
}

// changedSince asks both ends, since a node that restarts forgets its own loss of the link.
func (r *reading) changedSince(at time.Time) bool {
	return r.port.Changed >= at.Unix() || r.far != nil && r.far.Changed >= at.Unix()
}

// restartedSince tells a node's start from another tool's clear, where the far end of its link can.
// A Foreign port's own collector may clear it at every sweep.
func (r *reading) restartedSince(before *reading) bool {
	return r.Cleared && !r.port.Foreign && (!r.farIsRead || r.retrainedSince(before))
}

// slotsRead yields this collector's ports, and the far ends that it reads of cables which it shares with another.
func slotsRead(sweep *snapshot.Sweep) iter.Seq[int32] {
	return func(yield func(int32) bool) {
		for slot := range sweep.Ports.Len() {
			if p := sweep.Ports.At(slot); p != nil && (!p.Foreign || sweep.Status(slot).Known != 0) && !yield(slot) {
				return
			}
		}
	}
}

// judges leaves a cable that two collectors share to one of them. While discovery
// cannot find the end that would judge it, that is the collector of the other.
func (l *look) judges(r *reading) bool {
	if r.port.Foreign {
		return r.far != nil && r.far.Present
	}
	return r.far == nil || !r.far.Foreign || l.excludes(r.far.Node) || r.port.JudgesLink()
}

// follow takes in the newest sweep, even one that is still under way.
func (c *counts) follow(l *look) {
	clear(c.passed)
	c.restarts.noteOpen(l)
	if !l.watching || l.newestSweep() == c.sweep {
		return
	}
	sweep := l.newestSweep()
	c.thresholds, c.full = l.Config.Thresholds, fullCounters{}
	maps.DeleteFunc(c.tallies, func(key tallyKey, t *tally) bool { return t.expire(c.thresholds[key.symptom], l.hold(), l.Now) })
	maps.DeleteFunc(c.unread, func(_ fabric.Place, gap finding.Rise) bool { return gap.To.Before(l.turnBefore(sweep.Start)) })
	maps.DeleteFunc(c.runs, func(_ fabric.Place, run portRun) bool {
		return sweep.Start.Sub(run.Losses.To) >= finding.SteadySpell
	})
	var now, before reading
	for slot := range slotsRead(sweep) {
		now.take(sweep, l.Optional, slot)
		if now.Read == 0 && now.Known != 0 { // Before its first reading, a port has no turn to miss.
			c.noteUnread(now.port.Place(), sweep)
		}
		if now.isClean() {
			continue
		}
		if full := now.Saturated & watchedCounters; full != 0 && now.port.Present && !now.port.Down() && !now.port.Foreign {
			c.full.add(func() finding.End { return l.end(now.port.Node, now.port.Number) }, full)
		}
		before = reading{}
		if c.sweep != nil && sweep.Ports.Holds(slot, c.sweep.Ports) {
			before.take(c.sweep, c.optional, slot)
		}
		for symptom := range finding.NumSymptoms {
			if c.passes(l, symptom, &before, &now) {
				c.notePassed(l, symptom, &now)
			}
		}
	}
	c.weighRetraining(l, sweep)
	c.restarts.follow(l, c.sweep, sweep)
	c.sweep, c.optional = sweep, l.Optional
}

func (c *counts) notePassed(l *look, symptom finding.Symptom, r *reading) {
	if l.judges(r) && l.Ports.Holds(r.slot, l.newestSweep().Ports) {
		kind := finding.Symptoms[symptom].Kind
		c.passed[kind] = append(c.passed[kind], r.slot)
	}
}

// weighRetraining counts the errors of the retrains that no repair explains, unless a finding of flaps stands for them.
func (c *counts) weighRetraining(l *look, sweep *snapshot.Sweep) {
	var r reading
	for _, e := range c.retraining {
		r.take(sweep, l.Optional, e.slot)
		isFlapping := c.flapsTooOften(r.port) && r.far != nil && c.flapsTooOften(r.far)
		if c.lostAgain(r.port, sweep) && !isFlapping && c.add(l, tallyKey{r.port.Place(), e.symptom}, e.errors) {
			c.notePassed(l, e.symptom, &r)
		}
	}
	c.retraining = nil
}

// noteUnread lengthens a port's gap, or starts one if the sweep before did read it.
func (c *counts) noteUnread(place fabric.Place, sweep *snapshot.Sweep) {
	gap := c.unread[place]
	if c.sweep == nil || gap.To.Before(c.sweep.Start) {
		gap.From = sweep.Start
	}
	c.unread[place] = finding.Rise{From: gap.From, To: sweep.Start}
}

// passes takes in one symptom of one port, and reports whether it has just been above its threshold.
func (c *counts) passes(l *look, symptom finding.Symptom, before, now *reading) bool {
	total, known := now.total(symptom)
	earlier, wasKnown := before.total(symptom)
	key, from := tallyKey{now.port.Place(), symptom}, before.at
	if symptom == finding.UncorrectableBlocks && before.port != nil && before.Groups&snapshot.LaneGroups == 0 { // They are being read in turns.
		wasKnown, from = wasKnown || now.optional.CountsFromZero(), l.turnBefore(cmp.Or(c.unread[key.place].From, now.at))
	}
	rise := finding.Rise{From: from, To: now.at, Count: total - min(earlier, total)}
	switch {
	case !known || total == 0:
		return false
	case from != before.at && now.changedSince(from): // The link has retrained since the last turn.
		return false
	case !wasKnown && symptom == finding.Flaps && c.runs[key.place].Total > 0:
		run := c.runs[key.place] // It is from before a restart, and so knows which of the losses are new.
		return total > run.Total && c.addLosses(l, now, finding.Rise{From: run.Losses.To, To: now.at, Count: total - run.Total}, total)
	case !wasKnown:
		return c.passesAsOld(l, key, total, now)
	case symptom == finding.Flaps && now.restartedSince(before):
		delete(c.tallies, key)
		delete(c.runs, key.place)
		return false
	case rise.Count == 0:
		return false
	case symptom == finding.Flaps:
		return c.addLosses(l, now, rise, total)
	case now.retrainedSince(before):
		if finding.Symptoms[symptom].Kind == finding.LinkErrors {
			c.retraining = append(c.retraining, retrainErrors{now.slot, symptom, rise})
		}
		return false
	case symptom == finding.Recoveries && total == earlier+1 && now.port.Link != before.port.Link: // That is how a link changes its rate.
		return false
	}
	return c.add(l, key, rise)
}

func (c *counts) add(l *look, key tallyKey, next finding.Rise) bool {
	if c.tallies[key] == nil {
		c.tallies[key] = &tally{}
	}
	return c.tallies[key].add(next, c.thresholds[key.symptom], l.Now)
}

// turnBefore returns the earliest that a port which answers can last have had its FEC blocks read.
func (l *look) turnBefore(at time.Time) time.Time {
	return at.Add(-snapshot.BlocksInterval - l.Config.Sweep)
}

func (c *counts) passesAsOld(l *look, key tallyKey, total uint64, now *reading) bool {
	unseen := total - min(total, c.judged[key])
	delete(c.judged, key)
	if !c.isMany(key.symptom, unseen) || now.port.Down() || key.symptom == finding.DiscardedPackets && now.Totals[mad.LinkDowned] > 0 {
		return false
	}
	c.tallies[key] = &tally{excess: finding.Rise{Count: unseen}, overAt: l.Now, old: true}
	return true
}

// flapsTooOften goes by a port's own count of losses.
func (c *counts) flapsTooOften(p *snapshot.Port) bool {
	return c.passesMaxFlaps(p) || c.neverSettles(p)
}

func (c *counts) passesMaxFlaps(p *snapshot.Port) bool {
	t := c.tallies[tallyKey{p.Place(), finding.Flaps}]
	return t != nil && !t.overAt.IsZero()
}

func (c *counts) isMany(symptom finding.Symptom, count uint64) bool {
	return count > fewOld && float64(count) > c.thresholds[symptom].In(oldAge)
}

// judgedSoFar returns the counts that a later run must not take for new ones.
func (c *counts) judgedSoFar() []finding.Judged {
	byPlace := map[fabric.Place]map[string]uint64{}
	add := func(key tallyKey, count uint64) {
		if byPlace[key.place] == nil {
			byPlace[key.place] = map[string]uint64{}
		}
		byPlace[key.place][finding.Symptoms[key.symptom].Name] = count
	}
	if c.sweep == nil {
		for key, count := range c.judged {
			add(key, count)
		}
	} else {
		var r reading
		for slot := range slotsRead(c.sweep) {
			r.take(c.sweep, c.optional, slot)
			for symptom := range finding.NumSymptoms {
				key := tallyKey{r.port.Place(), symptom}
				total, known := r.total(symptom)
				if !known && len(c.judged) > 0 {
					total = c.judged[key]
				}
				if c.isMany(symptom, total) {
					add(key, total)
				}
			}
		}
	}
	var judged []finding.Judged
	for _, place := range slices.SortedFunc(maps.Keys(byPlace), fabric.ComparePlaces) {
		judged = append(judged, finding.Judged{Place: place, Counts: byPlace[place]})
	}
	return judged
}
