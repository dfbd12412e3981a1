package mad

import (
	"slices"
	"strconv"
)

// Where the groups of fields start in ExtendedSpeeds.Fields and in
// ExtendedSpeedsRSFEC.Fields. Add the lane number to those named for lanes.
const (
	SyncHeaderErrors = 0
	UnknownBlocks    = 1

	LaneErrorDetection      = 2
	LaneCorrectableBlocks   = LaneErrorDetection + MaxLanes
	LaneUncorrectableBlocks = LaneCorrectableBlocks + MaxLanes

	RSLaneCorrectedSymbols = 2
	RSCorrectableBlocks    = RSLaneCorrectedSymbols + MaxLanes
	RSUncorrectableBlocks  = RSCorrectableBlocks + 1
	RSCorrectedSymbols     = RSUncorrectableBlocks + 1
)

// The optional counter attributes. No capability bit announces them.
var (
	// ExtendedSpeeds and ExtendedSpeedsRSFEC share an attribute, and nothing
	// in a reply says which it is: see PMARSFEC and [RunsRSFEC].
	ExtendedSpeeds = &Layout{
		Name: "PortExtendedSpeedsCounters", Attribute: AttrExtendedSpeedsCounters, CounterSelect: Field{64, 64},
		Fields: slices.Concat(
			blockErrors(),
			consecutive(160, 16, 2, numbered("ErrorDetectionCounterLane", MaxLanes)...),
			consecutive(352, 32, 14, numbered("FECCorrectableBlockCtrLane", MaxLanes)...),
			consecutive(736, 32, 26, numbered("FECUncorrectableBlockCtrLane", MaxLanes)...),
		),
	}
	ExtendedSpeedsRSFEC = &Layout{
		Name: "PortExtendedSpeedsCounters with RS-FEC Active", Attribute: AttrExtendedSpeedsCounters, CounterSelect: Field{64, 64},
		Fields: slices.Concat(
			blockErrors(),
			consecutive(352, 32, 14, numbered("FECCorrectableSymbolCtrLane", MaxLanes)...),
			consecutive(1120, 32, 38, "PortFECCorrectableBlockCtr", "PortFECUncorrectableBlockCtr", "PortFECCorrectedSymbolCtr"),
		),
	}

	RcvErrorDetails = uniformLayout("PortRcvErrorDetails", AttrRcvErrorDetails, 16,
		"PortLocalPhysicalErrors", "PortMalformedPktErrors", "PortBufferOverrunErrors",
		"PortDLIDMappingErrors", "PortVLMappingErrors", "PortLoopingErrors")
	XmitDiscardDetails = uniformLayout("PortXmitDiscardDetails", AttrXmitDiscardDetails, 16,
		"PortInactiveDiscards", "PortNeighborMTUDiscards", "PortSwLifetimeLimitDiscards", "PortSwHOQLifetimeLimitDiscards")
	XmitDataSL = uniformLayout("PortXmitDataSL", AttrXmitDataSL, 32, numbered("XmtDataSL", 16)...)
	RcvDataSL  = uniformLayout("PortRcvDataSL", AttrRcvDataSL, 32, numbered("RcvDataSL", 16)...)
	VLXmitWait = uniformLayout("PortVLXmitWaitCounters", AttrVLXmitWait, 16, numbered("PortVLXmitWait", 16)...)
)

func blockErrors() []CounterField {
	return consecutive(128, 16, 0, "SyncHeaderErrorCounter", "UnknownBlockCounter")
}

// uniformLayout describes an attribute whose counters share a width and start at byte 4.
func uniformLayout(name string, attribute Attribute, width uint16, counters ...string) *Layout {
	return &Layout{Name: name, Attribute: attribute, CounterSelect: Field{16, 16}, Fields: consecutive(32, width, 0, counters...)}
}

// consecutive describes adjacent counters with adjacent select bits.
func consecutive(offset, width uint16, firstSelect int, names ...string) []CounterField {
	fields := make([]CounterField, len(names))
	for i, name := range names {
		fields[i] = CounterField{Field: Field{offset + uint16(i)*width, width}, Name: name, Select: 1 << (firstSelect + i)}
	}
	return fields
}

func numbered(prefix string, count int) []string {
	names := make([]string, count)
	for i := range names {
		names[i] = prefix + strconv.Itoa(i)
	}
	return names
}
