package read

import (
	"cmp"
	"slices"

	"pmdaib/internal/carry"
	"pmdaib/internal/snapshot"
	"pmdaib/internal/store"
	"pmdaib/mad"
)

// A total that has outlasted a clear is ahead of the hardware's counter. Falling back to that at a
// restart would give clients a wrong rate. So a port's record holds what its totals carry, and
// this file turns the one into the other. See package carry for the rule, and saving.go for when.

// resuming holds the carries from before a restart. Those in awaited have yet to meet a reading.
type resuming struct {
	saved   []store.Carry
	awaited mad.CounterSet
	lid     mad.LID // as in a [store.Carried]
}

func resumingFrom(saved []store.Carry, lid mad.LID) resuming {
	r := resuming{saved: saved, lid: lid}
	for counter := range mad.NumCounters {
		if r.savedFor(counter).Counter != "" {
			r.awaited |= 1 << counter
		}
	}
	return r
}

// readElsewhere reports whether counters that were saved with one LID may be another node's, given the LID that the port has now.
func readElsewhere(saved, now mad.LID) bool { return saved != now && saved != store.AnyLID }

// suspectsAt returns the counters whose saved readings may be another node's.
func (r *resuming) suspectsAt(lid mad.LID) mad.CounterSet {
	if readElsewhere(r.lid, lid) {
		return snapshot.Timed
	}
	return 0
}

// savedFor returns the zero value if nothing was carried.
func (r *resuming) savedFor(counter mad.Counter) store.Carry {
	if i := slices.IndexFunc(r.saved, func(saved store.Carry) bool { return saved.Counter == counter.String() }); i >= 0 {
		return r.saved[i]
	}
	return store.Carry{}
}

// take is savedFor, for a counter that is then awaited no longer.
func (r *resuming) take(counter mad.Counter) store.Carry {
	saved := r.savedFor(counter)
	r.awaited &^= 1 << counter
	if r.awaited == 0 {
		r.saved = nil
	}
	return saved
}

// carried returns nil if every total is the hardware's own, as on most ports. last says that
// no more will be served. The record then has every total that lastReading lacks, so as to show a later clear.
func (p *port) carried(last bool) *store.Carried {
	carried := store.Carried{Counters: p.totals.carried(last, last && p.is(watched)), Groups: p.optional.carried(last)}
	if p.watch != nil {
		carried.Far = p.watch.cable.carried(last)
	}
	if carried.Counters == nil && carried.Groups == nil && carried.Far == nil {
		return nil
	}
	carried.LID = p.readAt()
	return new(carried)
}

func (t *totals) carried(last, all bool) (carried []store.Carry) {
	if t.carries == nil && !all {
		return nil
	}
	for counter := range mad.NumCounters {
		if t.carries != nil && t.carries.awaited.Has(counter) {
			carried = append(carried, t.carries.savedFor(counter))
		} else if total := t.total(counter); total > t.hardware(counter)*t.unit(counter) || all && total > 0 {
			carried = append(carried, t.recordOf(counter, total, last))
		}
	}
	return carried
}

// forms returns the counters whose narrow and whose wide form hold the hardware's own values.
func (t *totals) forms() sources {
	forms := t.sources
	if t.fromFiles { // The sources are then only what the last fetch asked for.
		forms = sources{wide: mad.AllCounters}
		if !t.inBytes {
			forms = sources{narrow: narrowInSysfs, wide: mad.AllCounters &^ narrowInSysfs}
		}
	}
	if c := t.carries; c != nil {
		forms.narrow, forms.wide = forms.narrow&^c.rebaseNarrow, forms.wide&^c.rebaseWide
	}
	return forms
}

// recordOf returns the record of a total that moves with a counter's. The two
// forms are read and cleared apart, so each is only ever held against itself.
func (t *totals) recordOf(counter mad.Counter, total uint64, last bool) store.Carry {
	forms, unit := t.forms(), t.unit(counter)
	form := func(has mad.CounterSet, hardware, own uint64) *carry.Count {
		lag := t.total(counter) - own
		if !has.Has(counter) || lag > total {
			return nil
		}
		// Errors are saved as they rise, which would be too often for traffic.
		return &carry.Count{Hardware: hardware * unit, Total: total - lag, Stale: !last && snapshot.Timed.Has(counter)}
	}
	own := total - min(total, t.total(counter)-t.counted(counter))
	saved := store.Carry{Counter: counter.String(), Hardware: own}
	if own < total {
		saved.Floor = total
	}
	saved.Narrow, saved.Wide = form(forms.narrow, t.narrowValue(counter), t.narrowTotal(counter)), form(forms.wide, t.last.wide.of(counter), t.wideTotal(counter))
	if saved.HasForms() {
		saved.Hardware = min(own, t.hardware(counter)*unit)
		saved.Beyond = own - saved.Hardware
	}
	return saved
}

// savedForm is one form of a counter as it was saved, and what that form holds now.
type savedForm struct {
	carry.Count
	now uint64
}

// formsOf returns the forms that were saved and have been read again.
func (t *totals) formsOf(counter mad.Counter, saved store.Carry) (both []savedForm) {
	forms, unit := t.forms(), t.unit(counter)
	if saved.Narrow != nil && forms.narrow.Has(counter) {
		both = append(both, savedForm{*saved.Narrow, t.narrowValue(counter) * unit})
	}
	if saved.Wide != nil && (forms.wide &^ t.wideUnusable).Has(counter) {
		both = append(both, savedForm{*saved.Wide, t.last.wide.of(counter) * unit})
	}
	return both
}

// foreignIn is [falls.foreign] for those of the saved counters that are suspect.
func (t *totals) foreignIn(r *resuming, suspects mad.CounterSet) mad.CounterSet {
	var fell falls
	for counter := range suspects.All() {
		for _, form := range t.formsOf(counter, r.savedFor(counter)) {
			fell.note(counter, form.Hardware/t.unit(counter), form.now/t.unit(counter))
		}
	}
	return suspects & fell.foreign()
}

// continued returns the most that a port is known to have counted by the last reading, or 0, and the most that is known to have been served.
func (t *totals) continued(counter mad.Counter, saved store.Carry, foreign mad.CounterSet) (counted, served uint64) {
	least, served := saved.Exact(), saved.Served()
	if !saved.HasForms() { // A fall may then be a change of form, and so adds nothing.
		counted = t.hardware(counter)*t.unit(counter) + saved.Beyond
	}
	for _, form := range t.formsOf(counter, saved) {
		switch {
		case form.now >= form.Hardware:
			counted, served = max(counted, form.At(form.now)), max(served, saved.Floor)
		case !foreign.Has(counter):
			counted = max(counted, form.At(form.now))
		case !form.Stale:
			counted, least = max(counted, form.now+form.Beyond(false)), 0
		}
	}
	return max(counted, least), served
}

// continueFrom raises a total to what is known from elsewhere. What was served beyond the port's own count is never added, only waited for.
func (t *totals) continueFrom(counter mad.Counter, counted, served uint64) (raised bool) {
	own := t.counted(counter)
	if counted > own {
		t.ownCarries().raise(counter, counted-own)
	}
	t.holdAt(counter, served)
	return counted > own
}

// lastReading returns what shows a later clear of a discovered port. A
// fabric has too many of those to give each a record of every counter.
func (p *port) lastReading() store.PackedReading {
	t := &p.totals
	if p.is(watched) || !t.byMAD() || t.inBytes {
		return ""
	}
	sent, received, _ := t.sources.trafficIn(&t.last)
	saved := store.Reading{LID: p.readAt(), Unconfirmed: sent + received - p.confirmedData}
	forms := t.forms()
	saved.Narrow.Has, saved.Wide.Has = t.sources.narrow, t.sources.wide
	for counter := range forms.narrow.All() {
		saved.Narrow.Values[counter] = t.narrowValue(counter)
	}
	for counter := range forms.wide.All() {
		saved.Wide.Values[counter] = t.last.wide.of(counter)
	}
	return saved.Pack()
}

// totalsAt returns totals whose last reading is a saved one. That was never
// taken in this run, so nothing serves it, and the first that is shows any clear as usual.
func totalsAt(saved *store.Reading) (t totals) {
	t.sources = sources{narrow: saved.Narrow.Has, wide: saved.Wide.Has}
	var narrow [mad.NumNarrowCounters]uint32
	for counter := range narrow {
		narrow[counter] = uint32(saved.Narrow.Values[counter])
	}
	t.addNarrow(&narrow, 0)
	t.last.wide = wideValuesOf(&saved.Wide.Values)
	return t
}

// meetSources turns a saved last reading into records if the node has since got firmware with
// other forms of its counters. A rebase would hide all that it has counted meanwhile, until the next restart.
func (p *port) meetSources(from sources) {
	if t := &p.totals; t.byMAD() && t.sources != from && !t.last.narrowAt.taken() && !t.last.wideAt.taken() {
		*t = totals{carries: &carries{resuming: resumingFrom(t.carried(true, true), p.readAt())}}
	}
}

// resumeFrom takes what was saved before a restart, unless the port has a past of its own and has been read since.
// lid is where the port is thought to be now, and matters only with a last reading.
func (p *port) resumeFrom(carried *store.Carried, last store.PackedReading, lid mad.LID, hasPast bool) {
	if hasPast && p.totals.readSince(0) != 0 || p.optional != nil {
		return
	}
	switch saved, ok := last.Unpack(); {
	case !ok:
	case p.totals.sources == (sources{}) && !p.is(watched):
		p.totals = totalsAt(&saved)
		sent, received, _ := p.totals.sources.trafficIn(&p.totals.last)
		p.confirmedData, p.mayBeForeign = sent+received-saved.Unconfirmed, readElsewhere(saved.LID, lid)
	default: // It has been read already, or may be read from sysfs.
		then := totalsAt(&saved)
		carried = cmp.Or(carried, &store.Carried{LID: saved.LID})
		carried.Counters = append(carried.Counters, then.carried(true, true)...)
	}
	if carried == nil {
		return
	}
	p.totals.ownCarries().resuming, p.optional = resumingFrom(carried.Counters, carried.LID), resumeGroups(carried.Groups)
	if p.is(neighbour) || p.is(watched) && !hasPast {
		p.resumeNeighbour()
	}
	if w := p.watch; w != nil {
		w.carried = nil
		if far := carried.Far; far != nil {
			w.cable.savedEnd, w.cable.resuming = far, resuming{far.Counters, mad.AllCounters, far.LID}
		}
	}
}

// resume adds its carry to each total that has just had its first reading. hadDowned says
// that losses of the link are being counted already, so that a carry would pass for new ones.
func (t *totals) resume(hadDowned bool, suspects mad.CounterSet) {
	c := t.carries
	if c == nil || c.awaited == 0 {
		return
	}
	foreign := t.foreignIn(&c.resuming, suspects)
	for counter := range (c.awaited & t.readSince(0)).All() {
		counted, served := t.continued(counter, c.take(counter), foreign)
		if counter == mad.LinkDowned && hadDowned {
			continue
		}
		raised := t.continueFrom(counter, counted, served)
		if raised { // A wide form that comes to its senses holds what has just been added.
			c.rebaseWide |= t.wideUnusable & t.sources.narrow & (1 << counter)
		}
	}
}

func (o *optionalTotals) carried(last bool) (carried []store.GroupCarry) {
	if o == nil {
		return nil
	}
	for g, group := range o.resumed {
		stale := o.stale.Has(snapshot.Group(g))
		if group == nil && o.current != nil && o.current[g] != nil && (o.current[g].Carried != nil || last && slices.Max(o.current[g].Values) > 0) {
			group, stale = o.current[g], !last
		}
		if group != nil {
			carried = append(carried, store.GroupCarry{Group: g, Hardware: group.Values, Beyond: group.Carried, Stale: stale})
		}
	}
	return carried
}

// resumeGroups returns nil if none is of use.
func resumeGroups(groups []store.GroupCarry) (o *optionalTotals) {
	for _, saved := range groups {
		if saved.Group < 0 || saved.Group >= int(snapshot.NumGroups) {
			continue
		}
		if fields := len(snapshot.GroupLayouts[saved.Group].Fields); len(saved.Hardware) != fields || saved.Beyond != nil && len(saved.Beyond) != fields {
			continue
		}
		o = cmp.Or(o, &optionalTotals{})
		o.resumed[saved.Group] = &snapshot.GroupReading{Values: saved.Hardware, Carried: saved.Beyond}
		if saved.Stale {
			o.stale |= 1 << saved.Group
		}
	}
	return o
}

// resume gives a group's first reading what was saved.
func (o *optionalTotals) resume(g snapshot.Group, now *snapshot.GroupReading) *snapshot.GroupReading {
	saved := o.resumed[g]
	if saved == nil {
		return now
	}
	carried := make([]uint64, len(saved.Values))
	copy(carried, saved.Carried)
	for i, then := range saved.Values {
		if now.Have>>i&1 == 0 {
			now.Values[i] = then
		}
		count := carry.Count{Hardware: uint64(then), Total: uint64(then) + carried[i], Stale: o.stale.Has(g)}
		carried[i] = count.Beyond(now.Values[i] < then)
	}
	if slices.Max(carried) > 0 {
		now.Carried = carried
	}
	now.FromZero, o.resumed[g] = false, nil
	return now
}
