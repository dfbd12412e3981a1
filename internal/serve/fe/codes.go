package fe

import (
	"math"

	"pmdaib/internal/analysis"
	"pmdaib/mad"
)

// Selector is the code of one way to list links.
type Selector struct {
	Name string // that of a [analysis.Focus], unless only Omni-Path has it
	Code uint32
}

// Selectors lists them all.
var Selectors = [...]Selector{
	{"utilhigh", 0x20001}, {"utillow", 0x20101}, {"pktrate", 0x20082},
	{"integrity", 0x30001}, {"congestion", 0x30002}, {"smacongestion", 0x30003},
	{"bubbles", 0x30004}, {"security", 0x30005}, {"routing", 0x30006},
	{"unexpclrport", 0x10101}, {"norespport", 0x10102}, {"skippedport", 0x10103},
}

// Focus returns false if InfiniBand has no such list.
func (s Selector) Focus() (analysis.Focus, bool) {
	for _, focus := range analysis.Foci {
		if focus.Name == s.Name {
			return focus, true
		}
	}
	return analysis.Focus{}, false
}

// CounterField is one counter of a record.
type CounterField struct {
	Name    string
	Bit     uint8       // in the mask that clears it
	Counter mad.Counter // InfiniBand's counterpart, or noCounter
}

const noCounter = mad.NumCounters

// CounterFields lists [Counters.Wide], the three narrow fields after it, and
// two counters that only the extension holds, whose bits Omni-Path reserves.
var CounterFields = [...]CounterField{
	{"XmitFlits", 31, mad.XmitData}, {"RcvFlits", 30, mad.RcvData},
	{"XmitPkts", 29, mad.XmitPkts}, {"RcvPkts", 28, mad.RcvPkts},
	{"MulticastXmitPkts", 27, mad.MulticastXmitPkts}, {"MulticastRcvPkts", 26, mad.MulticastRcvPkts},
	{"LocalLinkIntegrityErrors", 11, mad.LocalLinkIntegrityErrors}, {"FMConfigErrors", 8, noCounter},
	{"RcvErrors", 10, mad.RcvErrors}, {"ExcessiveBufferOverruns", 9, mad.ExcessiveBufferOverruns},
	{"RcvConstraintErrors", 16, mad.RcvConstraintErrors}, {"RcvSwitchRelayErrors", 15, mad.RcvSwitchRelayErrors},
	{"XmitDiscards", 14, mad.XmitDiscards}, {"XmitConstraintErrors", 13, mad.XmitConstraintErrors},
	{"RcvRemotePhysicalErrors", 12, mad.RcvRemotePhysicalErrors}, {"CongestionDiscards", 24, noCounter},
	{"XmitWait", 25, mad.XmitWait}, {"RcvFECN", 23, noCounter}, {"RcvBECN", 22, noCounter},
	{"XmitTimeCongested", 21, noCounter}, {"XmitWastedBandwidth", 20, noCounter}, {"XmitWaitData", 19, noCounter},
	{"RcvBubble", 18, noCounter}, {"MarkFECN", 17, noCounter},

	{"LinkErrorRecovery", 7, mad.LinkErrorRecovery}, {"LinkDowned", 6, mad.LinkDowned}, {"UncorrectableErrors", 5, noCounter},

	{"SymbolErrors", 4, mad.SymbolErrors}, {"VL15Dropped", 3, mad.VL15Dropped},
}

// VFCounterFields lists [VFCounters.Wide].
var VFCounterFields = [...]CounterField{
	{"XmitFlits", 31, mad.XmitData}, {"RcvFlits", 30, mad.RcvData},
	{"XmitPkts", 29, noCounter}, {"RcvPkts", 28, noCounter}, {"XmitDiscards", 27, noCounter},
	{"CongestionDiscards", 26, noCounter}, {"XmitWait", 25, noCounter}, {"RcvFECN", 24, noCounter},
	{"RcvBECN", 23, noCounter}, {"XmitTimeCongested", 22, noCounter}, {"XmitWastedBandwidth", 21, noCounter},
	{"XmitWaitData", 20, noCounter}, {"RcvBubble", 19, noCounter}, {"MarkFECN", 18, noCounter},
}

// Values returns the standard counters, in the order of [CounterFields].
func (c *Counters) Values() []uint64 {
	return append(c.Wide[:], uint64(c.LinkErrorRecovery), uint64(c.LinkDowned), uint64(c.Uncorrectable))
}

func selectedCounters(fields []CounterField, mask uint32) mad.CounterSet {
	var set mad.CounterSet
	for _, field := range fields {
		if mask&(1<<field.Bit) != 0 && field.Counter != noCounter {
			set |= 1 << field.Counter
		}
	}
	return set
}

// flitSize is the bytes in Omni-Path's unit of data.
const flitSize = 8

// putCounters fills the fields that InfiniBand has, with data in flits.
func putCounters(wide []uint64, fields []CounterField, c *analysis.PortCounters) {
	for n, field := range fields[:len(wide)] {
		if field.Counter == noCounter {
			continue
		}
		wide[n] = c.Values[field.Counter]
		if mad.DataCounters.Has(field.Counter) {
			wide[n] /= flitSize
		}
	}
}

func clamp16(n int) uint16    { return uint16(min(n, math.MaxUint16)) }
func clamp32(n uint64) uint32 { return uint32(min(n, math.MaxUint32)) }
