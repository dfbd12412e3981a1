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

// window encloses the moment at which a node read its counters.
type window struct {
	sent, received instant
}

// instant is a monotonic time in a third of the space of time.Time, which
// counts on a quarter of a million ports. 0 is never.
type instant int64

// origin is long enough ago to precede any clock, that of testing/synctest included.
var origin = time.Now().Add(-100 * 365 * 24 * time.Hour)

func instantOf(t time.Time) instant {
	if t.IsZero() {
		return 0
	}
	return instant(t.Sub(origin))
}

func (i instant) time() time.Time { return origin.Add(time.Duration(i)) }

func windowOf(reply *mad.Reply) window {
	return window{instantOf(reply.Sent), instantOf(reply.Received)}
}

// follows reports whether the window lies wholly after another.
func (w window) follows(other window) bool { return w.received != 0 && w.sent >= other.received }

// startsAfter is like follows, but the two may overlap. Either may then be the
// older reading, so a fall between them is no sign of a clear.
func (w window) startsAfter(other window) bool { return w.received != 0 && w.sent >= other.sent }

func noneFell[Raw uint32 | uint64](before, now []Raw) bool {
	for i := range before {
		if now[i] < before[i] {
			return false
		}
	}
	return true
}

// reading is what one round has learnt of a port's counters, not yet believed.
type reading struct {
	narrow           [mad.NumNarrowCounters]uint32
	wide             [mad.NumCounters]uint64
	narrowAt, wideAt window // zero if that attribute was not read
	// narrowUnchanged says that narrow is unset, and known to be as before.
	narrowUnchanged bool
	selection       Selection
}

// Selection is the PortSelect and CounterSelect fields of a reply.
type Selection struct {
	Port     uint8
	Counters uint16
}

func selectionIn(reply *mad.Reply) Selection {
	return Selection{uint8(mad.PortSelect.Get(reply.Data)), uint16(mad.PortCounters.CounterSelect.Get(reply.Data))}
}

func (r *reading) takeNarrow(reply *mad.Reply) {
	for c := range r.narrow {
		r.narrow[c] = uint32(mad.PortCounters.Fields[c].Get(reply.Data))
	}
	r.narrowAt, r.selection = windowOf(reply), selectionIn(reply)
}

func (r *reading) takeWide(reply *mad.Reply) {
	for c := range r.wide {
		r.wide[c] = mad.PortCountersExtended.Fields[c].Get(reply.Data)
	}
	r.wideAt, r.selection = windowOf(reply), selectionIn(reply)
}

// sources says which attribute is read for each counter. An error counter may
// be in both: some 64-bit ones stay at 0 while their narrow twin counts.
type sources struct {
	narrow, wide mad.CounterSet
}

func sourcesOf(capabilities mad.PMACapabilities) sources {
	wide := mad.PortCountersExtended.Supported(capabilities)
	// Where 64-bit traffic counters exist, the 32-bit ones may be left at 0.
	narrow := mad.PortCounters.Supported(capabilities) &^ (wide & mad.TrafficCounters)
	return sources{narrow, wide}
}

// needs returns which attributes must be read for an update.
func (s sources) needs(want Update) (narrow, wide bool) {
	var counters mad.CounterSet
	if want&Traffic != 0 {
		counters |= mad.TrafficCounters
	}
	if want&Errors != 0 {
		counters |= mad.AllCounters &^ mad.TrafficCounters
	}
	return s.narrow&counters != 0, s.wide&counters != 0
}

// Counters turns a port's hardware counters into totals that start from the
// hardware's values and never fall. The narrow and the wide form of a counter
// each have a total, and the greater is the answer.
type Counters struct {
	narrowRaw   [mad.NumNarrowCounters]uint32
	narrowTotal [mad.NumNarrowCounters]uint64
	wideRaw     [mad.NumCounters]uint64
	wideTotal   [mad.NumCounters]uint64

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

// Total returns a counter's total, with data in bytes. It means something only
// if the counter is Valid.
func (c *Counters) Total(counter mad.Counter) uint64 {
	if counter < mad.NumNarrowCounters {
		return max(c.narrowTotal[counter], c.wideTotal[counter])
	}
	return c.wideTotal[counter]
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
	return (c.sources.wide &^ c.wideUnusable).Has(counter) && c.wideTotal[counter]+lag >= c.narrowTotal[counter]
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

func unitOf(counter mad.Counter) uint64 {
	if mad.DataCounters.Has(counter) {
		return mad.DataUnit
	}
	return 1
}

// commit adds a reading that is known to be this port's, and returns the
// counters that fell.
func (c *Counters) commit(r *reading, from sources) (fell mad.CounterSet) {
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
		fell |= c.commitWide(r)
		c.wideAt, c.Selection = r.wideAt, r.selection
	}
	return fell
}

func (c *Counters) commitNarrow(r *reading) (fell mad.CounterSet) {
	c.narrowFull = 0
	for counter := range c.sources.narrow.All() {
		before, now := c.narrow(counter), uint64(r.narrow[counter])
		if c.rebaseNarrow || c.unverified.narrow && now < before {
			before = now
		}
		if now < before {
			fell |= 1 << counter
		}
		if now == mad.PortCounters.Fields[counter].Max() {
			c.narrowFull |= 1 << counter
		}
		c.narrowTotal[counter] += gain(before, now) * unitOf(counter)
	}
	c.narrowRaw, c.rebaseNarrow, c.unverified.narrow = r.narrow, false, false
	return fell
}

func (c *Counters) commitWide(r *reading) (fell mad.CounterSet) {
	c.wideFull, c.wideUnusable = 0, 0
	for counter := range c.sources.wide.All() {
		now := r.wide[counter]
		if now >= insane {
			c.wideUnusable |= 1 << counter
			if now == math.MaxUint64 {
				c.wideFull |= 1 << counter
			}
			continue
		}
		if c.rebaseWide || c.unverified.wide && now < c.wideRaw[counter] {
			c.wideRaw[counter] = now
		}
		fell |= c.addWide(counter, now, unitOf(counter))
	}
	c.rebaseWide, c.unverified.wide = false, false
	return fell
}

func (c *Counters) addWide(counter mad.Counter, now, unit uint64) (fell mad.CounterSet) {
	if now < c.wideRaw[counter] {
		fell = 1 << counter
	}
	c.wideTotal[counter] += gain(c.wideRaw[counter], now) * unit
	c.wideRaw[counter] = now
	return fell
}

// observe takes values from sysfs, where each counter has only one form.
func (c *Counters) observe(values *[mad.NumCounters]uint64, have, saturated mad.CounterSet, at time.Time) (cleared bool) {
	c.sources = sources{wide: have}
	c.wideFull, c.wideUnusable = saturated, saturated
	c.wideAt = window{instantOf(at), instantOf(at)}
	for counter := range (have &^ saturated).All() {
		cleared = c.addWide(counter, values[counter], 1) != 0 || cleared
	}
	return cleared
}

// rebase carries the totals over to another physical port, whose counts up to
// now are not ours.
func (c *Counters) rebase() {
	for counter := range mad.NarrowCounters.All() {
		total := c.Total(counter)
		c.narrowTotal[counter], c.wideTotal[counter] = total, total
	}
	c.rebaseNarrow = c.rebaseNarrow || c.narrowAt.received != 0
	c.rebaseWide = c.rebaseWide || c.wideAt.received != 0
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
