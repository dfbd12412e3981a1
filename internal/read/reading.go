package read

import (
	"time"
	"unique"

	"pmdaib/mad"
)

// instant is a time, counted from the start of the poller. 0 is never.
type instant = time.Duration

// window encloses the moment at which a node read its counters.
type window struct {
	sent, received instant
}

func (w window) taken() bool { return w.received != 0 }

func (w window) middle() instant { return (w.sent + w.received) / 2 }

func (w window) length() time.Duration { return w.received - w.sent }

// supersedes reports whether a reading is to replace the last one. If the two
// overlap, either may be the older, so a fall between them is no sign of a clear.
func (w window) supersedes(last window, anyFell bool) bool {
	return w.taken() && (w.sent >= last.received || w.sent >= last.sent && !anyFell)
}

func anyFell[Raw uint32 | uint64](before, now []Raw) bool {
	for i := range before {
		if now[i] < before[i] {
			return true
		}
	}
	return false
}

// reading is the hardware's standard counters of one port, as it gave them.
type reading struct {
	narrow           [mad.NumNarrowCounters]uint32
	wide             wideValues
	narrowAt, wideAt window // zero if that attribute was not read
}

// wideValues holds a port's 64-bit counters. The errors come first, and are the
// same on most ports, which share one copy of them.
type wideValues struct {
	errors unique.Handle[[mad.XmitData]uint64] // zero if they all are
	others [mad.NumCounters - mad.XmitData]uint64
}

func wideValuesOf(all *[mad.NumCounters]uint64) (w wideValues) {
	if errors := [mad.XmitData]uint64(all[:]); errors != [mad.XmitData]uint64{} {
		w.errors = unique.Make(errors)
	}
	copy(w.others[:], all[mad.XmitData:])
	return w
}

func (w *wideValues) all() (all [mad.NumCounters]uint64) {
	if w.errors != (wideValues{}).errors {
		*(*[mad.XmitData]uint64)(all[:]) = w.errors.Value()
	}
	copy(all[mad.XmitData:], w.others[:])
	return all
}

func (w *wideValues) of(counter mad.Counter) uint64 {
	switch {
	case counter >= mad.XmitData:
		return w.others[counter-mad.XmitData]
	case w.errors == wideValues{}.errors:
		return 0
	default:
		return w.errors.Value()[counter]
	}
}

// sources says which attribute is read for each counter. An error counter may
// be in both, since some 64-bit ones stay at 0 while their narrow twin counts.
type sources struct {
	narrow, wide mad.CounterSet
}

func sourcesOf(capabilities mad.PMACapabilities) sources {
	wide := mad.PortCountersExtended.Supported(capabilities)
	// Where 64-bit traffic counters exist, the 32-bit ones may be left at 0.
	narrow := mad.PortCounters.Supported(capabilities) &^ (wide & mad.TrafficCounters)
	return sources{narrow, wide}
}

func (s sources) narrowTraffic() bool { return s.narrow.Has(mad.XmitData) }

// trafficIn returns a reading's data counters, and when they were read.
func (s sources) trafficIn(r *reading) (sent, received uint64, at window) {
	if s.narrowTraffic() {
		return uint64(r.narrow[mad.XmitData]), uint64(r.narrow[mad.RcvData]), r.narrowAt
	}
	return r.wide.of(mad.XmitData), r.wide.of(mad.RcvData), r.wideAt
}
