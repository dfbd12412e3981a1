package snapshot

import (
	"time"

	"pmdaib/mad"
)

// BlocksInterval is how long sweeps take to read every port's uncorrectable FEC
// blocks, a few nodes at a time, where nobody wants its other lane counters.
const BlocksInterval = 5 * time.Minute

// Group is a run of optional counters that are read together.
type Group uint8

// The groups. A link has PlainLanes or RSLanes, according to its FEC.
const (
	BlockErrors Group = iota
	PlainLanes
	RSLanes
	RcvErrorDetails
	XmitDiscardDetails
	XmitLevels
	RcvLevels
	NumGroups
)

// GroupSet has bit 1<<group set for each member.
type GroupSet uint8

// LaneGroups holds the lane and FEC counters.
const LaneGroups GroupSet = 1<<BlockErrors | 1<<PlainLanes | 1<<RSLanes

// Has reports whether g is a member.
func (s GroupSet) Has(g Group) bool { return s&(1<<g) != 0 }

// GroupLayouts says where each group's counters stand.
var GroupLayouts = [NumGroups]struct {
	Fields []mad.CounterField
	// PerLane is how many of the first fields come in runs of one for each lane.
	PerLane int
	// ClearedIn is the attribute whose Set clears them. It is nil for the data of
	// service levels, which fills its 32 bits too fast for clears to be of use.
	ClearedIn *mad.Layout
}{
	BlockErrors:        {mad.ExtendedSpeeds.Fields[:mad.LaneErrorDetection], 0, mad.ExtendedSpeeds},
	PlainLanes:         {mad.ExtendedSpeeds.Fields[mad.LaneErrorDetection:], 3 * mad.MaxLanes, mad.ExtendedSpeeds},
	RSLanes:            {mad.ExtendedSpeedsRSFEC.Fields[mad.RSLaneCorrectedSymbols:], mad.MaxLanes, mad.ExtendedSpeedsRSFEC},
	RcvErrorDetails:    {mad.RcvErrorDetails.Fields, 0, mad.RcvErrorDetails},
	XmitDiscardDetails: {mad.XmitDiscardDetails.Fields, 0, mad.XmitDiscardDetails},
	XmitLevels:         {mad.XmitDataSL.Fields, 0, nil},
	RcvLevels:          {mad.RcvDataSL.Fields, 0, nil},
}

// Field names one optional counter.
type Field struct {
	Group Group
	Index int // in the group's Fields
}

// The optional counters with a meaning of their own. Those named for lanes are lane 0's.
var (
	SyncHeaderErrors        = Field{BlockErrors, mad.SyncHeaderErrors}
	UnknownBlocks           = Field{BlockErrors, mad.UnknownBlocks}
	LaneErrorDetection      = Field{PlainLanes, 0}
	LaneCorrectableBlocks   = Field{PlainLanes, mad.LaneCorrectableBlocks - mad.LaneErrorDetection}
	LaneUncorrectableBlocks = Field{PlainLanes, mad.LaneUncorrectableBlocks - mad.LaneErrorDetection}
	LaneCorrectedSymbols    = Field{RSLanes, 0}
	RSCorrectableBlocks     = Field{RSLanes, mad.RSCorrectableBlocks - mad.RSLaneCorrectedSymbols}
	RSUncorrectableBlocks   = Field{RSLanes, mad.RSUncorrectableBlocks - mad.RSLaneCorrectedSymbols}
	RSCorrectedSymbols      = Field{RSLanes, mad.RSCorrectedSymbols - mad.RSLaneCorrectedSymbols}
)

// Name returns the counter's name in its attribute.
func (f Field) Name() string { return GroupLayouts[f.Group].Fields[f.Index].Name }

// OfLane returns the same counter of another lane.
func (f Field) OfLane(lane int) Field { return Field{f.Group, f.Index + lane} }

// uncorrectable has, for each group, a bit for each field that counts uncorrectable blocks.
var uncorrectable = [NumGroups]uint64{PlainLanes: (1<<mad.MaxLanes - 1) << LaneUncorrectableBlocks.Index, RSLanes: 1 << RSUncorrectableBlocks.Index}

// UncorrectableFields has a bit for each of the group's counters of uncorrectable blocks.
func (g Group) UncorrectableFields() uint64 { return uncorrectable[g] }

// Optional holds the last reading of each group, or nil for one never read.
type Optional [NumGroups]*GroupReading

// GroupReading is the counters of one group.
type GroupReading struct {
	// Values are the hardware's.
	Values []uint32
	// Carried is what has been cleared away, or nil if that is nothing.
	Carried []uint64
	// Have and Full have a bit for each field. Have leaves out inactive lanes.
	Have, Full uint64
	// FromZero says that the agent has seen the uncorrectable blocks at 0, so that none is of unknown age.
	FromZero bool
}

// Total returns a counter's total, and whether it had a value when last read.
func (o *Optional) Total(field Field) (total uint64, valid bool) {
	if o == nil || o[field.Group] == nil {
		return 0, false
	}
	group := o[field.Group]
	total = uint64(group.Values[field.Index])
	if group.Carried != nil {
		total += group.Carried[field.Index]
	}
	return total, (group.Have&^group.Full)>>field.Index&1 != 0
}

// Full reports whether a counter was stuck at its maximum when last read.
func (o *Optional) Full(field Field) bool {
	return o != nil && o[field.Group] != nil && o[field.Group].Full>>field.Index&1 != 0
}

// FullLaneFields returns the lane and FEC counters that were stuck at their maximum when last read.
func (o *Optional) FullLaneFields() (full []Field) {
	if o == nil {
		return nil
	}
	for g, group := range o {
		if group == nil || group.Full == 0 || !LaneGroups.Has(Group(g)) {
			continue
		}
		for i := range GroupLayouts[g].Fields {
			if group.Full>>i&1 != 0 {
				full = append(full, Field{Group(g), i})
			}
		}
	}
	return full
}

// FullLaneCounters returns the names of [Optional.FullLaneFields].
func (o *Optional) FullLaneCounters() (names []string) {
	for _, field := range o.FullLaneFields() {
		names = append(names, field.Name())
	}
	return names
}

// Uncorrectable returns the blocks that FEC could not repair, in either layout and
// on every lane, and whether any such counter was ever read.
func (o *Optional) Uncorrectable() (blocks uint64, known bool) {
	if o == nil {
		return 0, false
	}
	blocks, _ = o.Total(RSUncorrectableBlocks)
	for lane := range mad.MaxLanes {
		count, _ := o.Total(LaneUncorrectableBlocks.OfLane(lane))
		blocks += count
	}
	return blocks, o[RSLanes] != nil || o[PlainLanes] != nil
}

// CountsFromZero reports whether every uncorrectable block has come while the agent was watching.
func (o *Optional) CountsFromZero() bool {
	return o != nil && (o[RSLanes] != nil && o[RSLanes].FromZero || o[PlainLanes] != nil && o[PlainLanes].FromZero)
}
