package read

import (
	"math"

	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// insane is where a 64-bit counter stops being believable. No link gets there
// in a century, but firmware that subtracts below zero does.
const insane = 1 << 63

// totals turns a port's hardware counters into totals that start from the
// hardware's values and never fall. The narrow and the wide form of a counter
// each have a total, and the greater is the answer.
type totals struct {
	// carries is nil until a counter is cleared, as on most ports none ever is.
	carries *carries
	last    reading
	sources sources

	narrowFull, wideFull mad.CounterSet
	wideUnusable         mad.CounterSet // full or insane
	inBytes              bool           // the data counters are not in mad.DataUnit
	fromFiles            bool           // the last values came from sysfs
	hasDowned            bool           // LinkDowned has been read, which a fetch from sysfs need not do
	cleared              foreignClear   // since the last sweep
}

// foreignClear says how much of a port somebody else has cleared.
type foreignClear uint8

const (
	noneCleared foreignClear = iota
	someCleared
	dataCleared
)

func (t *totals) noteForeignClear(counters mad.CounterSet) {
	t.cleared = max(t.cleared, someCleared)
	if counters&mad.DataCounters != 0 {
		t.cleared = dataCleared
	}
}

// carries holds what each total has beyond the hardware's present value.
type carries struct {
	narrow [mad.NumNarrowCounters]uint64
	wide   [mad.NumCounters]uint64
	// floor holds totals that were served and then found to include another
	// node's counts. The total has no value until the port's own have caught up.
	floor [mad.NumCounters]uint64
	rebasing
	resuming
}

// raise adds to both forms of a counter, since either may be the greater.
func (c *carries) raise(counter mad.Counter, by uint64) {
	c.wide[counter] += by
	if counter < mad.NumNarrowCounters {
		c.narrow[counter] += by
	}
}

// rebasing holds the counters whose next reading comes from other hardware counters, and only sets the start.
type rebasing struct{ rebaseNarrow, rebaseWide mad.CounterSet }

// takeRebasing returns what is to be rebased, and forgets the part that is now being read.
func (t *totals) takeRebasing(narrow, wide mad.CounterSet) (due rebasing) {
	if c := t.carries; c != nil {
		due, c.rebasing = c.rebasing, rebasing{c.rebaseNarrow &^ narrow, c.rebaseWide &^ wide}
	}
	return due
}

func (t *totals) ownCarries() *carries {
	if t.carries == nil {
		t.carries = &carries{}
	}
	return t.carries
}

func (t *totals) unit(counter mad.Counter) uint64 {
	if mad.DataCounters.Has(counter) && !t.inBytes {
		return mad.DataUnit
	}
	return 1
}

func (t *totals) narrowTotal(counter mad.Counter) uint64 {
	if counter >= mad.NumNarrowCounters {
		return 0
	}
	total := uint64(t.last.narrow[counter]) * t.unit(counter)
	if t.carries != nil {
		total += t.carries.narrow[counter]
	}
	return total
}

func (t *totals) wideTotal(counter mad.Counter) uint64 {
	total := t.last.wide.of(counter) * t.unit(counter)
	if t.carries != nil {
		total += t.carries.wide[counter]
	}
	return total
}

// counted returns what the port itself has counted, with data in bytes.
func (t *totals) counted(counter mad.Counter) uint64 {
	return max(t.narrowTotal(counter), t.wideTotal(counter))
}

// total is counted, but never less than has been served.
func (t *totals) total(counter mad.Counter) uint64 {
	if t.carries == nil {
		return t.counted(counter)
	}
	return max(t.counted(counter), t.carries.floor[counter])
}

// holdAt keeps a total from falling below what has been served.
func (t *totals) holdAt(counter mad.Counter, served uint64) {
	if served > t.total(counter) {
		t.ownCarries().floor[counter] = served
	}
}

func (t *totals) narrowValue(counter mad.Counter) uint64 {
	if counter >= mad.NumNarrowCounters {
		return 0
	}
	return uint64(t.last.narrow[counter])
}

// hardware returns what the hardware itself holds of a counter.
func (t *totals) hardware(counter mad.Counter) uint64 {
	return max(t.narrowValue(counter), t.last.wide.of(counter))
}

// saturated returns the counters that were stuck at their maximum when last read.
func (t *totals) saturated() mad.CounterSet {
	saturated := t.wideFull &^ t.sources.narrow
	for counter := range t.narrowFull.All() {
		if !t.wideKeepsUp(counter, 0) {
			saturated |= 1 << counter
		}
	}
	return saturated
}

// wideKeepsUp reports whether the 64-bit form is sane and at most lag behind the narrow one.
func (t *totals) wideKeepsUp(counter mad.Counter, lag uint64) bool {
	return (t.sources.wide &^ t.wideUnusable).Has(counter) && t.wideTotal(counter)+lag >= t.narrowTotal(counter)
}

// wideReplaces allows the wide form an eighth of lag, as the two are read at different moments.
func (t *totals) wideReplaces(counter mad.Counter) bool {
	return t.wideKeepsUp(counter, uint64(t.last.narrow[counter])/8)
}

// clearable returns the narrow counters that no wide one replaces, and which
// therefore fill unless they are cleared.
func (t *totals) clearable() mad.CounterSet {
	clearable := t.sources.narrow
	for counter := range (t.sources.narrow & t.sources.wide).All() {
		if t.wideReplaces(counter) {
			clearable &^= 1 << counter
		}
	}
	return clearable
}

// readSince returns the counters that were read at or after a time, full or not.
func (t *totals) readSince(since instant) mad.CounterSet {
	read := t.sources.narrow | t.sources.wide&^(t.wideUnusable&^t.wideFull)
	if t.last.narrowAt.sent < since || !t.last.narrowAt.taken() {
		read &^= t.sources.narrow
	}
	if t.last.wideAt.sent < since || !t.last.wideAt.taken() {
		read &^= t.sources.wide
	}
	return read
}

// ahead returns the totals that wait at their floor for the port's own count.
func (t *totals) ahead() (ahead mad.CounterSet) {
	if t.carries == nil {
		return 0
	}
	for counter := range snapshot.Timed.All() {
		if t.carries.floor[counter] > t.counted(counter) {
			ahead |= 1 << counter
		}
	}
	return ahead
}

// describe fills in a snapshot of the totals. Its times count from origin.
func (t *totals) describe(since, origin instant, counters *snapshot.Counters) {
	ahead := t.ahead() // Such a total is too high, and would read as a rate of 0.
	counters.Known, counters.Read = t.readSince(0)&^ahead, t.readSince(since)&^ahead
	counters.Saturated = t.saturated() & counters.Known
	counters.Totals = t.last.wide.all()
	for counter := range mad.NumCounters {
		// Most counters of most ports are at 0, and this runs for each of them in every sweep.
		if t.carries != nil || counters.Totals[counter] != 0 || t.narrowValue(counter) != 0 {
			counters.Totals[counter] = t.total(counter)
		}
	}
	_, _, trafficAt := t.sources.trafficIn(&t.last)
	waitAt := t.last.narrowAt
	if t.wideReplaces(mad.XmitWait) {
		waitAt = t.last.wideAt
	}
	counters.At, counters.WaitAt = trafficAt.middle()-origin, waitAt.middle()-origin
}

// add takes a reading that is known to be this port's, and returns the counters
// that have been cleared. A fall of one in foreign is no clear, but shows that
// the reading before was another node's.
func (t *totals) add(r *reading, from sources, foreign mad.CounterSet) (cleared mad.CounterSet) {
	switch {
	case t.sources == from && !t.fromFiles:
	case max(r.narrowAt.sent, r.wideAt.sent) < t.last.wideAt.received:
		return 0
	case t.fromFiles:
		t.rebase(mad.TrafficCounters &^ t.moveTraffic(from.narrow, true))
	case t.sources == (sources{}) && t.carries == nil: // The first reading has nothing to carry over.
	default: // The forms of new firmware need not agree with the old ones.
		t.rebase(mad.AllCounters)
	}
	defer t.resume(t.hasDowned, foreign)
	t.sources, t.fromFiles = from, false
	if r.narrowAt.supersedes(t.last.narrowAt, anyFell(t.last.narrow[:], r.narrow[:])) {
		cleared |= t.addNarrow(&r.narrow, foreign)
		t.last.narrowAt, t.hasDowned = r.narrowAt, true
	}
	if before, now := t.last.wide.all(), r.wide.all(); r.wideAt.supersedes(t.last.wideAt, anyFell(before[:], now[:])) {
		cleared |= t.addWide(&now, from.wide, foreign)
		t.last.wideAt = r.wideAt
	}
	return cleared
}

func (t *totals) addNarrow(values *[mad.NumNarrowCounters]uint32, foreign mad.CounterSet) (cleared mad.CounterSet) {
	rebase := t.takeRebasing(t.sources.narrow, 0).rebaseNarrow
	if *values == t.last.narrow && rebase == 0 {
		return 0
	}
	t.narrowFull &^= t.sources.narrow
	for counter := range t.sources.narrow.All() {
		before, now := uint64(t.last.narrow[counter]), uint64(values[counter])
		if now < before || rebase.Has(counter) {
			cleared |= t.carryOver(counter, &t.ownCarries().narrow[counter], before, now, rebase, foreign)
		}
		if now == mad.PortCounters.Fields[counter].Max() {
			t.narrowFull |= 1 << counter
		}
		t.last.narrow[counter] = values[counter]
	}
	return cleared
}

func (t *totals) addWide(values *[mad.NumCounters]uint64, counters, foreign mad.CounterSet) (cleared mad.CounterSet) {
	t.wideFull, t.wideUnusable = 0, 0
	kept := t.last.wide.all()
	for counter := range counters.All() {
		before, now := kept[counter], values[counter]
		if now >= insane {
			t.wideUnusable |= 1 << counter
			if now == math.MaxUint64 {
				t.wideFull |= 1 << counter
			}
			continue
		}
		rebase := t.takeRebasing(0, 1<<counter).rebaseWide
		if now < before || rebase.Has(counter) {
			cleared |= t.carryOver(counter, &t.ownCarries().wide[counter], before, now, rebase, foreign)
		}
		kept[counter] = now
	}
	t.last.wide = wideValuesOf(&kept)
	return cleared
}

// carryOver keeps a total from falling with the hardware's counter, or from
// jumping with it in a rebase. It returns the counter if that was cleared.
func (t *totals) carryOver(counter mad.Counter, carry *uint64, before, now uint64, rebase, foreign mad.CounterSet) mad.CounterSet {
	switch {
	case rebase.Has(counter):
		*carry = t.counted(counter) - now*t.unit(counter) // This may wrap, and so subtract.
	case foreign.Has(counter):
		t.carries.floor[counter] = t.total(counter)
	default:
		*carry += before * t.unit(counter)
		return 1 << counter
	}
	return 0
}

// addFiles takes values from sysfs, where data is in bytes, and returns the
// counters that have been cleared. Those in narrow are the very ones that
// PortCounters shows, so nothing is lost or counted twice when MADs take over.
func (t *totals) addFiles(values [mad.NumCounters]uint64, have, narrow, saturated mad.CounterSet, at instant) mad.CounterSet {
	if !t.fromFiles {
		t.rebase(mad.TrafficCounters &^ t.moveTraffic(t.sources.narrow, false))
	}
	t.sources, t.fromFiles = sources{narrow: have & narrow, wide: have &^ narrow}, true
	t.last.narrowAt, t.last.wideAt = window{at, at}, window{at, at}
	for counter := range mad.DataCounters.All() {
		values[counter] /= t.unit(counter)
	}
	narrowValues := t.last.narrow
	for counter := range t.sources.narrow.All() {
		narrowValues[counter] = uint32(min(values[counter], mad.PortCounters.Fields[counter].Max()))
		if !saturated.Has(counter) {
			t.standInForWide(counter)
		}
	}
	cleared := t.addNarrow(&narrowValues, 0) | t.addWide(&values, t.sources.wide&^saturated, 0)
	t.wideFull |= saturated & t.sources.wide
	t.wideUnusable |= saturated & t.sources.wide
	t.resume(t.hasDowned, 0)
	return cleared
}

// moveTraffic hands the totals of 32-bit traffic counters from sysfs to MADs or back, and returns those that it has.
// Sysfs shows these very counters but not their width, so its values are kept as the wide form.
func (t *totals) moveTraffic(narrow mad.CounterSet, toMADs bool) (moved mad.CounterSet) {
	wide := t.last.wide.all()
	for counter := range (narrow & mad.TrafficCounters).All() {
		value, total := t.hardware(counter), t.counted(counter)
		if total == 0 || value > math.MaxUint32 {
			continue
		}
		c, carry := t.ownCarries(), total-value*t.unit(counter)
		t.last.narrow[counter], c.narrow[counter], wide[counter], c.wide[counter] = 0, 0, value, carry
		if toMADs {
			t.last.narrow[counter], c.narrow[counter], wide[counter], c.wide[counter] = uint32(value), carry, 0, 0
		}
		t.narrowFull &^= 1 << counter
		if toMADs && value == math.MaxUint32 {
			t.narrowFull |= 1 << counter
		}
		moved |= 1 << counter
	}
	t.last.wide = wideValuesOf(&wide)
	return moved
}

// standInForWide has the narrow form of a counter carry its total on, until the wide one is read again.
func (t *totals) standInForWide(counter mad.Counter) {
	if wide, narrow := t.wideTotal(counter), t.narrowTotal(counter); wide > narrow {
		t.ownCarries().narrow[counter] += wide - narrow
	}
	t.ownCarries().rebaseWide |= 1 << counter
}

// byMAD reports whether the last values came from MADs.
func (t *totals) byMAD() bool { return t.sources.narrow != 0 && !t.fromFiles }

// rebase carries some totals over to other forms of their counters, whose counts
// up to now are not ours. A total that is still 0 starts from the hardware's
// value, and the 64-bit traffic counters are the same whoever reads them.
func (t *totals) rebase(counters mad.CounterSet) {
	for counter := range counters.All() {
		if t.total(counter) == 0 {
			continue
		}
		t.ownCarries().rebaseNarrow |= 1 << counter
		// While traffic comes from the narrow form, any wide value is left from an earlier spell of sysfs.
		if !mad.TrafficCounters.Has(counter) || t.sources.narrow.Has(counter) || t.last.wide.of(counter) == 0 {
			t.ownCarries().rebaseWide |= 1 << counter
		}
	}
	t.narrowFull &^= counters
	t.last.narrowAt, t.last.wideAt = window{}, window{}
}
