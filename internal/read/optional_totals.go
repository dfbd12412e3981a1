package read

import (
	"slices"

	"pmdaib/internal/pace"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// fec says how a link's lane counters are laid out.
type fec uint8

const (
	unknownFEC fec = iota
	plainFEC
	rsFEC
	unpublishedFEC
)

var fecByLayout = map[*mad.Layout]fec{mad.ExtendedSpeeds: plainFEC, mad.ExtendedSpeedsRSFEC: rsFEC, nil: unpublishedFEC}

// optionalReading is what one visit has read of a port's optional counters.
type optionalReading struct {
	lanes  int
	fec    fec
	groups snapshot.Optional
	at     [snapshot.NumGroups]window
}

// rulesOut reports whether a link with this FEC lacks a group.
func (f fec) rulesOut(g snapshot.Group) bool {
	return g == snapshot.PlainLanes && f != plainFEC || g == snapshot.RSLanes && f != rsFEC
}

// take decodes a group, unless the link's FEC gives the reply another layout.
func (r *optionalReading) take(g snapshot.Group, data []byte, at window) {
	if r.fec.rulesOut(g) {
		return
	}
	layout := &snapshot.GroupLayouts[g]
	group := &snapshot.GroupReading{Values: make([]uint32, len(layout.Fields))}
	for i, field := range layout.Fields {
		if i < layout.PerLane && i%mad.MaxLanes >= r.lanes {
			continue
		}
		value := field.Get(data)
		group.Values[i] = uint32(value)
		group.Have |= 1 << i
		if value == field.Max() {
			group.Full |= 1 << i
		}
	}
	r.groups[g], r.at[g] = group, at
}

// addOptional takes a reading of a port's optional counters.
func (p *port) addOptional(r *optionalReading, atHiwat bool) {
	// A port that has been read since its link came up, and has nothing to show for it, had no blocks.
	hadNone := p.fec != unknownFEC && p.optional == nil
	p.fec = r.fec
	if r.groups == (snapshot.Optional{}) {
		return
	}
	if p.optional == nil {
		p.optional = &optionalTotals{}
	}
	for _, group := range r.groups {
		if group != nil {
			group.FromZero = hadNone
		}
	}
	p.addGroups(r, atHiwat)
}

func (p *port) addGroups(r *optionalReading, atHiwat bool) {
	recarried := p.optional.add(r, atHiwat)
	if recarried {
		p.node.poller.saveCarries(p)
	}
}

// optionalTotals is a port's optional counters. Nil has none.
type optionalTotals struct {
	// current is replaced, never changed, as snapshots share it.
	current *snapshot.Optional
	at      [snapshot.NumGroups]window
	// resumed is from before a restart. No snapshot shows it, or all that has come since would pass for recent.
	resumed snapshot.Optional
	stale   snapshot.GroupSet // of resumed
	// overdue has a bit for each field that is to be cleared, and retry spaces out clears that fail.
	overdue [snapshot.NumGroups]uint64
	retry   pace.Backoff
}

func (o *optionalTotals) snapshot() *snapshot.Optional {
	if o == nil {
		return nil
	}
	return o.current
}

func (o *optionalTotals) readSince(since instant) (read snapshot.GroupSet) {
	if o == nil {
		return 0
	}
	for g, at := range o.at {
		if at.taken() && at.sent >= since {
			read |= 1 << g
		}
	}
	return read
}

func (o *optionalTotals) risk(r *optionalReading) risk {
	if r == nil {
		return idle
	}
	worst, last := idle, o.snapshot()
	for g, now := range r.groups {
		if now == nil {
			continue
		}
		if last == nil || last[g] == nil {
			return surprising
		}
		for i, before := range last[g].Values {
			if now.Have>>i&1 == 0 || now.Values[i] == before {
				continue
			}
			if now.Values[i] < before {
				return surprising
			}
			worst = max(worst, ordinary)
		}
	}
	return worst
}

// add reports whether what is carried has changed.
func (o *optionalTotals) add(r *optionalReading, atHiwat bool) (recarried bool) {
	var next snapshot.Optional
	if o.current != nil {
		next = *o.current
	}
	for g, now := range r.groups {
		last := next[g]
		switch {
		case r.at[g].supersedes(o.at[g], true):
			if last == nil {
				recarried = recarried || o.resumed[g] != nil
				next[g] = o.resume(snapshot.Group(g), now)
			} else {
				next[g] = following(last, now)
				recarried = recarried || !slices.Equal(last.Carried, next[g].Carried)
			}
			o.at[g] = r.at[g]
			o.overdue[g] = overdueFields(snapshot.Group(g), last, next[g], atHiwat)
		case now == nil && last != nil && last.Have != 0 && r.groups[snapshot.BlockErrors] != nil && r.fec.rulesOut(snapshot.Group(g)):
			// The link no longer has this layout. What it counted stays in the sums of both.
			next[g], o.overdue[g] = &snapshot.GroupReading{Values: last.Values, Carried: last.Carried}, 0
		}
	}
	if o.current == nil || next != *o.current {
		o.current = &next
	}
	return recarried
}

// following gives a new reading what the last one carried, and what has been
// cleared since. It returns the last one if nothing has changed.
func following(last, now *snapshot.GroupReading) *snapshot.GroupReading {
	now.Carried, now.FromZero = slices.Clone(last.Carried), last.FromZero
	for i, before := range last.Values {
		switch {
		case now.Have>>i&1 == 0:
			now.Values[i] = before
		case now.Values[i] < before:
			if now.Carried == nil {
				now.Carried = make([]uint64, len(now.Values))
			}
			now.Carried[i] += uint64(before)
		}
	}
	if now.Have == last.Have && slices.Equal(now.Values, last.Values) {
		return last
	}
	return now
}
