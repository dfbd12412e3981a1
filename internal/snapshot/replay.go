package snapshot

import (
	"math/bits"
	"slices"
	"time"

	"pmdaib/mad"
)

// Replay serves counters from the sweeps. Traffic and XmitWait are given as they
// stood [Fabric.Delay] ago, between the two real readings around that moment, so
// that every fetch gets them equally old and any two give a true rate. Errors
// are the newest readings. A Replay belongs to one goroutine.
type Replay struct {
	fabric *Fabric
	wanted mad.CounterSet
	sweeps []*Sweep        // the oldest first
	starts []time.Duration // of each sweep, counted from the moment that is served
	// around is the last sweep to have started by that moment. It holds one of
	// the two readings of nearly every port.
	around int

	// readings caches what has been unpacked of one slot.
	readings []Counters
	slotOf   []int32
}

// Replay returns the wanted counters as they are served at a time.
func (f *Fabric) Replay(now time.Time, wanted mad.CounterSet) *Replay {
	r := &Replay{fabric: f, wanted: wanted, sweeps: f.Recent}
	if len(f.Sweeps) < 2 { // The delay is not settled before the second sweep.
		r.wanted &^= Timed
	}
	moment := now.Add(-f.Delay)
	for i, sweep := range r.sweeps {
		r.starts = append(r.starts, sweep.Start.Sub(moment))
		if r.starts[i] <= 0 {
			r.around = i
		}
	}
	r.readings, r.slotOf = make([]Counters, len(r.sweeps)), slices.Repeat([]int32{NoSlot}, len(r.sweeps))
	return r
}

// Sample fills in the counters of the port in a slot. A port without a reading
// on each side of the moment has no traffic.
func (r *Replay) Sample(slot int32, sample *Sample) {
	sample.Counters, sample.Optional = Counters{}, nil
	if len(r.sweeps) == 0 {
		return
	}
	newest := len(r.sweeps) - 1
	sample.Counters = *r.reading(newest, slot)
	if r.fabric.Ports.Holds(slot, r.sweeps[newest].Ports) {
		sample.Optional = r.fabric.OptionalAt(slot)
	}
	// A full counter stays among those read, so that it can be named.
	sample.Read &^= Timed &^ sample.Saturated
	if traffic := r.wanted & mad.TrafficCounters; traffic != 0 {
		r.interpolate(slot, traffic, func(c *Counters) time.Duration { return c.At }, &sample.Counters)
	}
	if r.wanted.Has(mad.XmitWait) {
		r.interpolate(slot, mad.SetOf(mad.XmitWait), func(c *Counters) time.Duration { return c.WaitAt }, &sample.Counters)
	}
}

func (r *Replay) reading(sweep int, slot int32) *Counters {
	reading := &r.readings[sweep]
	if r.slotOf[sweep] != slot {
		r.slotOf[sweep] = slot
		if r.fabric.Ports.Holds(slot, r.sweeps[sweep].Ports) {
			r.sweeps[sweep].Counters(slot, reading)
		} else {
			*reading = Counters{}
		}
	}
	return reading
}

// interpolate relies on a sweep that misses a port repeating its last reading,
// so that a port's readings never go back in time from one sweep to the next.
func (r *Replay) interpolate(slot int32, counters mad.CounterSet, readAt func(*Counters) time.Duration, into *Counters) {
	timeOf := func(sweep int) time.Duration { return r.starts[sweep] + readAt(r.reading(sweep, slot)) }
	later := r.around
	for later > 0 && timeOf(later) > 0 && timeOf(later-1) > 0 {
		later--
	}
	for later < len(r.sweeps) && timeOf(later) <= 0 {
		later++
	}
	if later == 0 || later == len(r.sweeps) {
		return
	}
	before, after := r.reading(later-1, slot), r.reading(later, slot)
	passed, span := uint64(-timeOf(later-1)), uint64(timeOf(later)-timeOf(later-1))
	counters &= before.Known &^ before.Saturated & after.Known &^ after.Saturated &^ after.Lost
	for c := range counters.All() {
		if after.Totals[c] < before.Totals[c] { // The port has been made anew in its old slot.
			counters &^= 1 << c
			continue
		}
		high, low := bits.Mul64(after.Totals[c]-before.Totals[c], passed)
		rise, _ := bits.Div64(high, low, span)
		into.Totals[c] = before.Totals[c] + rise
	}
	into.Read |= counters
}
