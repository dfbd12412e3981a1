package port

import (
	"time"

	"pmdaib/mad"
)

// Extra is one of the optional counters: lanes, FEC and details.
type Extra uint8

// The optional counters. Add the lane's number to those named for lanes, and the
// field's index in its mad layout to the details.
const (
	SyncHeaderErrors Extra = iota
	UnknownBlocks
	rsCorrectableBlocks
	rsUncorrectableBlocks
	CorrectedSymbols
	LaneErrorDetection

	LaneCorrectableBlocks   = LaneErrorDetection + mad.MaxLanes
	LaneUncorrectableBlocks = LaneCorrectableBlocks + mad.MaxLanes
	LaneCorrectedSymbols    = LaneUncorrectableBlocks + mad.MaxLanes
	RcvErrorDetails         = LaneCorrectedSymbols + mad.MaxLanes
	XmitDiscardDetails      = RcvErrorDetails + 6
	numExtras               = XmitDiscardDetails + 4
)

// extraSet has bit 1<<extra set for each member.
type extraSet uint64

const laneExtras extraSet = 1<<RcvErrorDetails - 1

// Optional holds the totals of a port's optional counters. They are never
// cleared, because their select bits have not been checked on hardware.
type Optional struct {
	raw   [numExtras]uint32
	total [numExtras]uint64
	// layout of the lane counters; nil until found out for the present link.
	layout    *mad.Layout
	have      extraSet
	full      extraSet
	lanes     int
	lanesAt   window
	detailsAt window
}

// Optional returns the optional counters, or nil if none was ever read.
func (p *Port) Optional() *Optional { return p.optional }

// Get returns a total, if it has a value read at or after since.
func (o *Optional) Get(extra Extra, since time.Time) (uint64, bool) {
	if o == nil {
		return 0, false
	}
	at := o.detailsAt
	if laneExtras&(1<<extra) != 0 {
		at = o.lanesAt
	}
	return o.total[extra], (o.have&^o.full)&(1<<extra) != 0 && at.received >= instantOf(since)
}

// LanesSaturated reports whether any lane counter is stuck, if they were read at or after since.
func (o *Optional) LanesSaturated(since time.Time) (saturated, known bool) {
	if o == nil {
		return false, false
	}
	return o.full&laneExtras != 0, o.have&laneExtras != 0 && o.lanesAt.received >= instantOf(since)
}

// CorrectableBlocks returns the whole port's count of FEC blocks repaired.
func (o *Optional) CorrectableBlocks(since time.Time) (uint64, bool) {
	return o.portWide(LaneCorrectableBlocks, rsCorrectableBlocks, since)
}

// UncorrectableBlocks returns the whole port's count of FEC blocks beyond repair.
func (o *Optional) UncorrectableBlocks(since time.Time) (uint64, bool) {
	return o.portWide(LaneUncorrectableBlocks, rsUncorrectableBlocks, since)
}

// DetectedErrors returns the sum of the lanes' error detection counters.
func (o *Optional) DetectedErrors(since time.Time) (uint64, bool) {
	return o.sumOfLanes(LaneErrorDetection, since)
}

// portWide adds what both layouts have counted, so that the total does not fall
// when a link retrains with another FEC mode.
func (o *Optional) portWide(lanes, rs Extra, since time.Time) (uint64, bool) {
	ofLanes, plainValid := o.sumOfLanes(lanes, since)
	whole, rsValid := o.Get(rs, since)
	return ofLanes + whole, plainValid || rsValid
}

func (o *Optional) sumOfLanes(first Extra, since time.Time) (sum uint64, valid bool) {
	if o == nil {
		return 0, false
	}
	valid = o.lanes > 0
	for lane := range mad.MaxLanes {
		total, ok := o.Get(first+Extra(lane), since)
		sum, valid = sum+total, valid && (ok || lane >= o.lanes)
	}
	return sum, valid
}

// optionalReading is what was read of one port, not yet believed.
type optionalReading struct {
	port               *Port
	epoch              uint32
	values             [numExtras]uint32
	have, full         extraSet
	layout             *mad.Layout
	lanes              int
	lanesAt, detailsAt window
}

func (r *optionalReading) take(data []byte, fields []mad.CounterField, first Extra) {
	for i, field := range fields {
		extra, value := first+Extra(i), field.Get(data)
		r.values[extra] = uint32(value)
		r.have |= 1 << extra
		if value == field.Max() {
			r.full |= 1 << extra
		}
	}
}

// takeLanes decodes the active lanes. Without a layout it keeps only the fields
// that both have.
func (r *optionalReading) takeLanes(reply *mad.Reply) {
	r.lanesAt = windowOf(reply)
	r.take(reply.Data, mad.ExtendedSpeeds.Fields[:mad.LaneErrorDetection], SyncHeaderErrors)
	run := func(field, count int, first Extra) { r.take(reply.Data, r.layout.Fields[field:][:count], first) }
	switch r.layout {
	case mad.ExtendedSpeeds:
		run(mad.LaneErrorDetection, r.lanes, LaneErrorDetection)
		run(mad.LaneCorrectableBlocks, r.lanes, LaneCorrectableBlocks)
		run(mad.LaneUncorrectableBlocks, r.lanes, LaneUncorrectableBlocks)
	case mad.ExtendedSpeedsRSFEC:
		run(mad.RSLaneCorrectedSymbols, r.lanes, LaneCorrectedSymbols)
		run(mad.RSCorrectableBlocks, 3, rsCorrectableBlocks)
	}
}

func (o *Optional) fallsTo(r *optionalReading) bool {
	for extra := range numExtras {
		if r.have&(1<<extra) != 0 && r.values[extra] < o.raw[extra] {
			return true
		}
	}
	return false
}

func (p *Poller) commitOptional(readings []optionalReading) {
	for i := range readings {
		if r := &readings[i]; r.epoch == p.epoch && r.have != 0 {
			o := r.port.optional
			if r.lanesAt.follows(o.lanesAt) {
				o.add(r, laneExtras)
				o.lanesAt, o.lanes = r.lanesAt, r.lanes
			}
			if r.detailsAt.follows(o.detailsAt) {
				o.add(r, ^laneExtras)
				o.detailsAt = r.detailsAt
			}
		}
	}
}

func (o *Optional) add(r *optionalReading, group extraSet) {
	o.have = o.have&^group | r.have&group
	o.full = o.full&^group | r.full&group
	for extra := range numExtras {
		if r.have&group&(1<<extra) != 0 {
			o.total[extra] += gain(uint64(o.raw[extra]), uint64(r.values[extra]))
			o.raw[extra] = r.values[extra]
		}
	}
}
