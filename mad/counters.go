package mad

import (
	"iter"
	"math/bits"
)

// Counter is one of a port's standard counters, whichever attribute holds it.
// Up to QP1Dropped, its value is its select bit in PortCounters.
type Counter uint8

// The standard counters.
const (
	SymbolErrors Counter = iota
	LinkErrorRecovery
	LinkDowned
	RcvErrors
	RcvRemotePhysicalErrors
	RcvSwitchRelayErrors
	XmitDiscards
	XmitConstraintErrors
	RcvConstraintErrors
	LocalLinkIntegrityErrors
	ExcessiveBufferOverruns
	VL15Dropped
	XmitData
	RcvData
	XmitPkts
	RcvPkts
	XmitWait
	QP1Dropped
	UnicastXmitPkts
	UnicastRcvPkts
	MulticastXmitPkts
	MulticastRcvPkts

	NumCounters       = MulticastRcvPkts + 1
	NumNarrowCounters = QP1Dropped + 1 // those that PortCounters holds too
)

var counterTable = [NumCounters]struct {
	name       string
	narrow     Field  // in PortCounters
	wideByte   uint16 // in PortCountersExtended
	wideSelect uint8
	needs      PMACapabilities // in either attribute
}{
	SymbolErrors:             {"SymbolErrorCounter", Field{32, 16}, 72, 16, 0},
	LinkErrorRecovery:        {"LinkErrorRecoveryCounter", Field{48, 8}, 80, 17, 0},
	LinkDowned:               {"LinkDownedCounter", Field{56, 8}, 88, 18, 0},
	RcvErrors:                {"PortRcvErrors", Field{64, 16}, 96, 19, 0},
	RcvRemotePhysicalErrors:  {"PortRcvRemotePhysicalErrors", Field{80, 16}, 104, 20, 0},
	RcvSwitchRelayErrors:     {"PortRcvSwitchRelayErrors", Field{96, 16}, 112, 21, 0},
	XmitDiscards:             {"PortXmitDiscards", Field{112, 16}, 120, 22, 0},
	XmitConstraintErrors:     {"PortXmitConstraintErrors", Field{128, 8}, 128, 23, 0},
	RcvConstraintErrors:      {"PortRcvConstraintErrors", Field{136, 8}, 136, 24, 0},
	LocalLinkIntegrityErrors: {"LocalLinkIntegrityErrors", Field{152, 4}, 144, 25, 0},
	ExcessiveBufferOverruns:  {"ExcessiveBufferOverrunErrors", Field{156, 4}, 152, 26, 0},
	VL15Dropped:              {"VL15Dropped", Field{176, 16}, 160, 27, 0},
	XmitData:                 {"PortXmitData", Field{192, 32}, 8, 0, 0},
	RcvData:                  {"PortRcvData", Field{224, 32}, 16, 1, 0},
	XmitPkts:                 {"PortXmitPkts", Field{256, 32}, 24, 2, 0},
	RcvPkts:                  {"PortRcvPkts", Field{288, 32}, 32, 3, 0},
	XmitWait:                 {"PortXmitWait", Field{320, 32}, 168, 28, PMAXmitWait},
	QP1Dropped:               {"QP1Dropped", Field{160, 16}, 176, 29, PMAQP1Dropped},
	UnicastXmitPkts:          {"PortUnicastXmitPkts", Field{}, 40, 4, PMAExtended},
	UnicastRcvPkts:           {"PortUnicastRcvPkts", Field{}, 48, 5, PMAExtended},
	MulticastXmitPkts:        {"PortMulticastXmitPkts", Field{}, 56, 6, PMAExtended},
	MulticastRcvPkts:         {"PortMulticastRcvPkts", Field{}, 64, 7, PMAExtended},
}

// The two attributes that hold the standard counters.
var (
	PortCounters = &Layout{
		Name: "PortCounters", Attribute: AttrPortCounters,
		CounterSelect: Field{16, 16}, CounterSelect2: Field{144, 8},
		Fields: narrowFields(),
	}
	PortCountersExtended = &Layout{
		Name: "PortCountersExtended", Attribute: AttrPortCountersExtended,
		CounterSelect: Field{16, 16}, CounterSelect2: Field{32, 32},
		Fields: wideFields(),
	}
)

func narrowFields() []CounterField {
	fields := make([]CounterField, NumNarrowCounters)
	for c := range fields {
		row := counterTable[c]
		fields[c] = CounterField{row.narrow, row.name, 1 << c, row.needs}
	}
	return fields
}

func wideFields() []CounterField {
	fields := make([]CounterField, NumCounters)
	for c, row := range counterTable {
		needs := row.needs | PMAExtendedNoIETF
		if !TrafficCounters.Has(Counter(c)) {
			needs |= PMAWideErrors
		}
		fields[c] = CounterField{Field{row.wideByte * 8, 64}, row.name, 1 << row.wideSelect, needs}
	}
	return fields
}

func (c Counter) String() string { return counterTable[c].name }

// CounterSet has bit 1<<counter set for each member. For narrow counters that
// is also their select mask in PortCounters.
type CounterSet uint32

// Sets of counters.
const (
	AllCounters     CounterSet = 1<<NumCounters - 1
	NarrowCounters  CounterSet = 1<<NumNarrowCounters - 1
	DataCounters    CounterSet = 1<<XmitData | 1<<RcvData // these count in DataUnit
	TrafficCounters CounterSet = DataCounters | 1<<XmitPkts | 1<<RcvPkts | AllCounters&^NarrowCounters
	ErrorCounters   CounterSet = AllCounters &^ TrafficCounters &^ (1 << XmitWait)
)

// SetOf returns the set with these members.
func SetOf(counters ...Counter) CounterSet {
	var set CounterSet
	for _, c := range counters {
		set |= 1 << c
	}
	return set
}

// Has reports whether c is a member.
func (s CounterSet) Has(c Counter) bool { return s&(1<<c) != 0 }

// Len returns the number of members.
func (s CounterSet) Len() int { return bits.OnesCount32(uint32(s)) }

// All yields the members in order.
func (s CounterSet) All() iter.Seq[Counter] {
	return func(yield func(Counter) bool) {
		for rest := uint32(s); rest != 0 && yield(Counter(bits.TrailingZeros32(rest))); {
			rest &= rest - 1
		}
	}
}

// Supported returns which counters of PortCounters or PortCountersExtended
// hold a value on an agent with these capabilities.
func (l *Layout) Supported(capabilities PMACapabilities) CounterSet {
	var set CounterSet
	for c, field := range l.Fields {
		if capabilities.Has(field.Needs) {
			set |= 1 << c
		}
	}
	return set
}
