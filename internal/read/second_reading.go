package read

import "pmdaib/mad"

// A GUID that is asked for after the counters shows who has the LID by then. The
// LID may have been elsewhere for the counters and have come back. A fall, a new
// error or a jump would then stay in a total for good, so the counters that show
// one are read once more, now that the node is known to be there.

// secondReading pairs an item with what it held before it was read again.
type secondReading struct {
	item  *item
	first reading
}

// checkSurprises follows a confirmation of the GUID. It keeps the first readings
// if the second bear them out, and otherwise has the second ones confirmed.
func (v *visit) checkSurprises() error {
	var again []secondReading
	v.queries = v.queries[:0]
	for i := range v.items {
		it := &v.items[i]
		if it.countersRisk(v.sources(), idle) != surprising {
			continue
		}
		again = append(again, secondReading{it, it.reading})
		if it.reading.narrowAt.taken() && !it.narrowAsBefore {
			v.plan(&narrowCounters, it)
		}
		if it.reading.wideAt.taken() {
			v.plan(&wideCounters, it)
		}
	}
	if len(again) == 0 {
		return nil
	}
	if err := v.exchange(); err != nil {
		return err
	}
	for _, second := range again {
		if !second.bearsOutFirst() {
			return v.confirm()
		}
	}
	for _, second := range again {
		second.item.reading = second.first
	}
	return nil
}

// bearsOutFirst reports whether each counter has gone on from the first reading,
// and is still below the port's last one if it was then.
func (s secondReading) bearsOutFirst() bool {
	last, first, second := &s.item.port.totals.last, &s.first, &s.item.reading
	follows := func(last, first, second uint64) bool {
		return first >= insane || first <= second && (first >= last || second < last)
	}
	for counter := range mad.NumCounters {
		if !follows(last.wide.of(counter), first.wide.of(counter), second.wide.of(counter)) {
			return false
		}
	}
	for counter, value := range first.narrow {
		if !follows(uint64(last.narrow[counter]), uint64(value), uint64(second.narrow[counter])) {
			return false
		}
	}
	return true
}
