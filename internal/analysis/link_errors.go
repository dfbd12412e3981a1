package analysis

import "pmdaib/internal/snapshot"

// LinkErrorsOf returns how many of the errors that bear on a link's integrity the
// port in a slot of the later sweep has counted since the earlier. known is false
// unless it gave some of those counters, and none of them is stuck.
func LinkErrorsOf(before, after *snapshot.Sweep, slot int32) (count uint64, known bool) {
	var s sample
	image{before, after}.sample(slot, &s)
	for _, term := range terms {
		switch {
		case term.category != Integrity:
		case s.saturated.Has(term.counter):
			return 0, false
		case s.hasDelta.Has(term.counter):
			count, known = count+s.deltas[term.counter], true
		}
	}
	return count, known
}
