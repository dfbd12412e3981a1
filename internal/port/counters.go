package port

import (
	"math"
	"time"

	"pmdaib/mad"
)

// insane is where a 64-bit counter stops being believable. No link gets there
// in a century, but firmware that subtracts below zero does.
const insane = 1 << 63

// gain returns what a hardware counter has counted between two readings.
// Counters stick rather than wrap, so a fall means that it was cleared.
func gain(before, now uint64) uint64 {
	if now < before {
		return now
	}
	return now - before
}

// Counters turns a port's hardware counters into totals that start from the
// hardware's values and never fall. The narrow and the wide form of a counter
// each have a total, and the greater is the answer.
type Counters struct {
	narrowRaw [mad.NumNarrowCounters]uint32
	wideRaw   [mad.NumCounters]uint64
	// carries is nil until a counter is cleared, as on most ports none ever is.
	carries *carries
	inBytes bool // the raw data counters are not in mad.DataUnit

	sources          sources
	narrowAt, wideAt window
	narrowFull       mad.CounterSet
	wideFull         mad.CounterSet
	wideUnusable     mad.CounterSet // full or insane
	// The next reading is of another physical port, and only sets the baseline.
	rebaseNarrow, rebaseWide bool
	// rate is the bytes a second, both ways together, between the last two readings.
	rate float32
	// unverified says that the last reading may have been another node's, so a fall
	// from it is no sign of a clear.
	unverified struct{ narrow, wide bool }
	// Selection is that of the latest reply.
	Selection Selection
	// Clears counts the readings that showed somebody else's clear.
	Clears uint32
}

// carries holds what each total has beyond the hardware's present value.
type carries struct {
	narrow [mad.NumNarrowCounters]uint64
	wide   [mad.NumCounters]uint64
}

func (c *Counters) ownCarries() *carries {
	if c.carries == nil {
		c.carries = &carries{}
	}
	return c.carries
}

func (c *Counters) clone() *Counters {
	clone := *c
	if c.carries != nil {
		clone.carries = new(*c.carries)
	}
	return &clone
}

func (c *Counters) narrowTotal(counter mad.Counter) uint64 {
	total := c.narrow(counter) * c.unit(counter)
	if c.carries != nil {
		total += c.carries.narrow[counter]
	}
	return total
}

func (c *Counters) wideTotal(counter mad.Counter) uint64 {
	total := c.wideRaw[counter] * c.unit(counter)
	if c.carries != nil {
		total += c.carries.wide[counter]
	}
	return total
}

// Total returns a counter's total, with data in bytes. It means something only
// if the counter is Valid.
func (c *Counters) Total(counter mad.Counter) uint64 {
	if counter < mad.NumNarrowCounters {
		return max(c.narrowTotal(counter), c.wideTotal(counter))
	}
	return c.wideTotal(counter)
}

// Saturated returns the counters that were stuck at their maximum when last read.
func (c *Counters) Saturated() mad.CounterSet {
	saturated := c.wideFull &^ c.sources.narrow
	for counter := range c.narrowFull.All() {
		if !c.wideKeepsUp(counter, 0) {
			saturated |= 1 << counter
		}
	}
	return saturated
}

// wideKeepsUp reports whether the 64-bit form is sane and at most lag behind the narrow one.
func (c *Counters) wideKeepsUp(counter mad.Counter, lag uint64) bool {
	return (c.sources.wide &^ c.wideUnusable).Has(counter) && c.wideTotal(counter)+lag >= c.narrowTotal(counter)
}

// wideReplaces allows the wide form some lag, as the two are read at different moments.
func (c *Counters) wideReplaces(counter mad.Counter) bool {
	return c.wideKeepsUp(counter, c.narrow(counter)/8)
}

// Clearable returns the narrow counters that no wide one replaces, and which
// therefore fill unless they are cleared.
func (c *Counters) Clearable() mad.CounterSet {
	var clearable mad.CounterSet
	for counter := range c.sources.narrow.All() {
		if !c.wideReplaces(counter) {
			clearable |= 1 << counter
		}
	}
	return clearable
}

// Valid returns the counters that had a value when last read.
func (c *Counters) Valid() mad.CounterSet { return c.Fresh(origin) }

// Fresh returns the counters that have a value read at or after since.
func (c *Counters) Fresh(since time.Time) mad.CounterSet {
	return c.Read(since) &^ c.Saturated() &^ (c.wideUnusable &^ c.sources.narrow)
}

// Read returns the counters that were read at or after since, with a value or not.
func (c *Counters) Read(since time.Time) mad.CounterSet {
	oldest := max(instantOf(since), 1)
	read := c.sources.narrow | c.sources.wide
	if c.narrowAt.sent < oldest {
		read &^= c.sources.narrow
	}
	if c.wideAt.sent < oldest {
		read &^= c.sources.wide
	}
	return read
}

// ReadAt returns when the traffic counters were last read, or the zero time.
func (c *Counters) ReadAt() time.Time {
	at := c.wideAt.received
	if c.sources.narrow.Has(mad.XmitData) {
		at = c.narrowAt.received
	}
	if at == 0 {
		return time.Time{}
	}
	return at.time()
}

// narrow returns a counter's value in the hardware's PortCounters.
func (c *Counters) narrow(counter mad.Counter) uint64 { return uint64(c.narrowRaw[counter]) }

func (c *Counters) unit(counter mad.Counter) uint64 {
	if mad.DataCounters.Has(counter) && !c.inBytes {
		return mad.DataUnit
	}
	return 1
}

// commit adds a reading that is known to be this port's, and returns the
// counters that fell.
func (c *Counters) commit(r *reading, from sources) (fell mad.CounterSet) {
	if c.sources != from { // new firmware, whose forms need not agree with the old ones
		c.rebase()
	}
	c.sources = from
	if rate, ok := c.rateTo(r); ok {
		c.rate = float32(rate)
	}
	if r.narrowAt.follows(c.narrowAt) || r.narrowAt.startsAfter(c.narrowAt) && (r.narrowUnchanged || noneFell(c.narrowRaw[:], r.narrow[:])) {
		if !r.narrowUnchanged {
			fell |= c.commitNarrow(r)
			c.Selection = r.selection
		}
		c.narrowAt = r.narrowAt
	}
	if r.wideAt.follows(c.wideAt) || r.wideAt.startsAfter(c.wideAt) && noneFell(c.wideRaw[:], r.wide[:]) {
		fell |= c.commitWide(&r.wide, c.sources.wide)
		c.wideAt, c.Selection = r.wideAt, r.selection
	}
	return fell
}

func (c *Counters) commitNarrow(r *reading) (fell mad.CounterSet) {
	c.narrowFull = 0
	for counter := range c.sources.narrow.All() {
		before, now := c.narrow(counter), uint64(r.narrow[counter])
		if carry, cleared := carryOver(before, now, c.rebaseNarrow, c.unverified.narrow); carry != 0 {
			c.ownCarries().narrow[counter] += carry * c.unit(counter)
			fell |= setIf(cleared, counter)
		}
		c.narrowRaw[counter] = r.narrow[counter]
		c.narrowFull |= setIf(now == mad.PortCounters.Fields[counter].Max(), counter)
	}
	c.rebaseNarrow, c.unverified.narrow = false, false
	return fell
}

func (c *Counters) commitWide(values *[mad.NumCounters]uint64, counters mad.CounterSet) (fell mad.CounterSet) {
	c.wideFull, c.wideUnusable = 0, 0
	for counter := range counters.All() {
		now := values[counter]
		if now >= insane {
			c.wideUnusable |= 1 << counter
			c.wideFull |= setIf(now == math.MaxUint64, counter)
			continue
		}
		if carry, cleared := carryOver(c.wideRaw[counter], now, c.rebaseWide, c.unverified.wide); carry != 0 {
			c.ownCarries().wide[counter] += carry * c.unit(counter)
			fell |= setIf(cleared, counter)
		}
		c.wideRaw[counter] = now
	}
	c.rebaseWide, c.unverified.wide = false, false
	return fell
}

// carryOver returns what to add to a counter's carry, modulo 2^64, when the
// hardware goes from before to now.
func carryOver(before, now uint64, rebase, unverified bool) (carry uint64, cleared bool) {
	switch {
	case rebase || unverified && now < before: // the total stays as it is
		return before - now, false
	case now < before:
		return before, true
	default:
		return 0, false
	}
}

func setIf(member bool, counter mad.Counter) mad.CounterSet {
	if member {
		return 1 << counter
	}
	return 0
}

// observe takes values from sysfs, where each counter has only one form.
func (c *Counters) observe(values *[mad.NumCounters]uint64, have, saturated mad.CounterSet, at time.Time) (cleared bool) {
	c.sources, c.inBytes = sources{wide: have}, true
	c.wideAt = window{instantOf(at), instantOf(at)}
	cleared = c.commitWide(values, have&^saturated) != 0
	c.wideFull |= saturated
	c.wideUnusable |= saturated
	return cleared
}

// rebase carries the totals over to other hardware counters, whose counts up
// to now are not ours. They may be in a form that has not been read so far.
func (c *Counters) rebase() {
	if c.narrowAt.received == 0 && c.wideAt.received == 0 {
		return
	}
	for counter := range mad.NarrowCounters.All() {
		total, narrow, wide := c.Total(counter), c.narrowTotal(counter), c.wideTotal(counter)
		carries := c.ownCarries()
		carries.narrow[counter] += total - narrow
		carries.wide[counter] += total - wide
	}
	c.rebaseNarrow, c.rebaseWide = true, true
	c.narrowAt, c.wideAt = window{}, window{}
}

// overdue returns the narrow counters past their high-water mark that no wide
// counter replaces.
func (c *Counters) overdue(marks *Marks) mad.CounterSet {
	var over mad.CounterSet
	for counter := range c.sources.narrow.All() {
		if c.narrow(counter) > uint64(marks[counter]) && !c.wideReplaces(counter) {
			over |= 1 << counter
		}
	}
	return over | c.Saturated()&c.sources.narrow
}
