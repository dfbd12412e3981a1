package port

import (
	"time"

	"pmdaib/mad"
)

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
