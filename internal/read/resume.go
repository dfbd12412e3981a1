package read

import (
	"cmp"
	"slices"

	"pmdaib/internal/snapshot"
	"pmdaib/internal/store"
	"pmdaib/mad"
)

// A total that has outlasted a clear is ahead of the hardware's counter. Falling back to that at a
// restart would give clients a wrong rate: Prometheus takes a fall for a start from 0, and so counts
// the whole counter as new. So what each total carries is saved when the agent stops.
//
// It is saved at no other time. An older record could not show whether the hardware has been cleared since.

// resuming holds the carries from before a restart. Those in awaited have yet to meet a reading.
type resuming struct {
	saved   []store.Carry
	awaited mad.CounterSet
}

// carried returns nil if every total is the hardware's own, as on most ports.
func (p *port) carried() *store.Carried {
	counters, groups := p.totals.carried(), p.optional.carried()
	if counters == nil && groups == nil {
		return nil
	}
	return &store.Carried{Counters: counters, Groups: groups}
}

func (t *totals) carried() (carried []store.Carry) {
	if t.carries == nil {
		return nil
	}
	for counter := range mad.NumCounters {
		hardware := t.hardware(counter) * t.unit(counter)
		if t.carries.awaited.Has(counter) {
			carried = append(carried, t.carries.savedFor(counter))
		} else if total := t.total(counter); total > hardware {
			carried = append(carried, store.Carry{Counter: counter.String(), Hardware: hardware, Beyond: total - hardware})
		}
	}
	return carried
}

func (o *optionalTotals) carried() (carried []store.GroupCarry) {
	if o == nil {
		return nil
	}
	for g, group := range o.resumed {
		if o.current != nil {
			group = cmp.Or(o.current[g], group)
		}
		if group != nil && group.Carried != nil {
			carried = append(carried, store.GroupCarry{Group: g, Hardware: group.Values, Beyond: group.Carried})
		}
	}
	return carried
}

// savedFor returns the zero value if nothing was carried.
func (r *resuming) savedFor(counter mad.Counter) store.Carry {
	if i := slices.IndexFunc(r.saved, func(carry store.Carry) bool { return carry.Counter == counter.String() }); i >= 0 {
		return r.saved[i]
	}
	return store.Carry{}
}

// resumeFrom takes what was carried before a restart, unless the port has been read since.
func (p *port) resumeFrom(carried *store.Carried) {
	if carried == nil || p.totals.readSince(0) != 0 || p.optional != nil {
		return
	}
	c := p.totals.ownCarries()
	c.saved = carried.Counters
	for counter := range mad.NumCounters {
		if c.savedFor(counter).Beyond != 0 {
			c.awaited |= 1 << counter
		}
	}
	var groups snapshot.Optional
	for _, saved := range carried.Groups {
		if saved.Group < 0 || saved.Group >= len(groups) {
			continue
		}
		if fields := len(snapshot.GroupLayouts[saved.Group].Fields); len(saved.Hardware) == fields && len(saved.Beyond) == fields {
			groups[saved.Group] = &snapshot.GroupReading{Values: saved.Hardware, Carried: saved.Beyond}
		}
	}
	if groups != (snapshot.Optional{}) {
		p.optional = &optionalTotals{resumed: groups}
	}
}

// resume adds its carry to each total that has just had its first reading. hadDowned says
// that losses of the link are being counted already, so that a carry would pass for new ones.
func (t *totals) resume(hadDowned bool) {
	c := t.carries
	if c == nil || c.awaited == 0 {
		return
	}
	for counter := range (c.awaited & t.readSince(0)).All() {
		c.awaited &^= 1 << counter
		saved := c.savedFor(counter)
		// After a clear in the meantime all that the hardware holds is new, and a fall to that is the truth.
		if t.hardware(counter)*t.unit(counter) >= saved.Hardware && (counter != mad.LinkDowned || !hadDowned) {
			c.raise(counter, saved.Beyond)
		}
	}
}
