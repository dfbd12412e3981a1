package fe

import (
	"bytes"
	"strings"

	"pmdaib/internal/analysis"
	"pmdaib/internal/text/safetext"
	"pmdaib/mad"
)

// The structs of this file are the wire formats, packed and big-endian. Their
// fields marked "extension" follow the standard record, and are zero in a
// reply from anything but pmdaib.

// Name is text padded with NULs.
type Name [64]byte

// NameOf cuts text to fit. Other clients print a name as it comes, so it is made safe here.
func NameOf(text string) Name {
	var name Name
	text = safetext.Terminal(text)
	copy(name[:], strings.ToValidUTF8(text[:min(len(text), len(name))], ""))
	return name
}

// String returns text that is safe to print.
func (n Name) String() string {
	text, _, _ := bytes.Cut(n[:], []byte{0})
	return safetext.Terminal(string(text))
}

// MarshalText is String.
func (n Name) MarshalText() ([]byte, error) { return []byte(n.String()), nil }

// ImageID is an [analysis.ImageID], with its time in seconds since 1970.
type ImageID struct {
	Number uint64
	Offset int32
	Time   uint32
}

// ClassInfo says what a performance administrator can do.
type ClassInfo struct {
	BaseVersion, ClassVersion uint8
	Capabilities              uint16
	MoreAndResponseTime       uint32 // 27 more capabilities, then 5 bits of time
	_                         [72]byte
}

// CapabilityTimeQueries says that an image can be chosen by its time.
const CapabilityTimeQueries = 0x0100

// GroupRequest names a group in an image.
type GroupRequest struct {
	Name  Name
	Image ImageID
}

// VFRequest names a virtual fabric in an image.
type VFRequest struct {
	Name  Name
	_     uint64
	Image ImageID
}

// VFName is one virtual fabric.
type VFName struct {
	Name      Name
	Undecided uint32 // extension: end ports whose membership could not be read
}

// Traffic is an [analysis.Traffic].
type Traffic struct {
	TotalMBps, TotalKPps       uint64
	MeanMBps, MinMBps, MaxMBps uint32
	BucketCount                uint32
	Buckets                    [analysis.UtilisationBuckets]uint32
	MeanKPps, MinKPps, MaxKPps uint32
	Unanswered, Undescribed    uint16
}

// Categories holds a figure for each of [CategoryNames].
type Categories [6]uint32

// CategoryNames gives the order of [Categories].
var CategoryNames = [len(Categories{})]string{"integrity", "congestion", "smacongestion", "bubbles", "security", "routing"}

// Bubbles is the place of the one category that InfiniBand lacks.
const Bubbles = 3

// Trouble holds the scores of an [analysis.Side].
type Trouble struct {
	Worst                 Categories
	Utilisation, Discards uint16 // the highest, in tenths of a percent
	_                     [12]byte
	Buckets               [analysis.CategoryBuckets]Categories
}

// GroupStatistics is an [analysis.Statistics].
type GroupStatistics struct {
	GroupRequest
	InternalPorts, ExternalPorts     uint32
	Within, Sent, Received           Traffic
	Internal, External               Trouble
	FastestInternal, SlowestInternal mad.RateCode
	FastestExternal, SlowestExternal mad.RateCode
	// What the fastest link can carry.
	InternalMBps, ExternalMBps uint32

	InternalUntimed, ExternalUntimed uint32 // extension
}

// VFStatistics is the internal part of an [analysis.Statistics].
type VFStatistics struct {
	VFRequest
	Ports            uint32
	Traffic          Traffic
	Trouble          Trouble
	Fastest, Slowest mad.RateCode
	MBps             uint32 // that the fastest link can carry
	Untimed          uint32 // extension
}

// PortAddress names a port.
type PortAddress struct {
	LID  uint32
	Port uint8
	_    [3]byte
}

// Member is one port of a group or a virtual fabric.
type Member struct {
	Image ImageID
	GUID  mad.GUID
	Name  Name
	PortAddress
}

// Flags of a query for counters, and of its reply.
const (
	FlagDelta = 1 << iota
	FlagUnexpectedClear
	FlagSharedLane
	FlagUserCounters
)

// CountersRequest asks for the counters of a port.
type CountersRequest struct {
	PortAddress
	Flags uint32
	_     [12]byte
	Image ImageID
}

// VFCountersRequest asks for a port's counters in a virtual fabric.
type VFCountersRequest struct {
	PortAddress
	Flags uint32
	_     [12]byte
	VFRequest
}

// ExactCounters is the extension of a counter record: an [analysis.PortCounters],
// which can hold InfiniBand's own counters and can tell none from zero.
type ExactCounters struct {
	GUID             mad.GUID
	Name             Name
	Valid, Saturated mad.CounterSet
	IntervalMicros   uint64
	Values           [mad.NumCounters]uint64
}

// Counters holds a port's counters in the order of [CounterFields].
type Counters struct {
	CountersRequest
	Wide                          [24]uint64
	LinkErrorRecovery, LinkDowned uint32
	Uncorrectable                 uint8
	LanesDownAndQuality           uint8 // four bits each
	_                             [6]byte
	Exact                         ExactCounters // extension
}

// VFCounters holds a port's counters in the order of [VFCounterFields].
type VFCounters struct {
	VFCountersRequest
	Wide  [14]uint64
	Exact ExactCounters // extension
	Level uint8         // extension: the partition's SL
	_     [7]byte
}

// Clear selects counters of one port to clear.
type Clear struct {
	PortAddress
	_      uint64
	Select uint32
}

// VFClear is Clear within a virtual fabric.
type VFClear struct {
	PortAddress
	_      uint64
	Name   Name
	_      uint64
	Select uint32
	_      uint32
}

// Settings describes how a performance administrator is set up.
type Settings struct {
	SweepSeconds, MaxClients, Images, FrozenImages, LeaseSeconds, Flags uint32

	Congestion struct {
		Wait, Discards, FECN, BECN, TimeCongested, MarkFECN uint8
		_                                                   uint16
	}
	Thresholds Categories
	Integrity  struct {
		LocalLinkIntegrity, RcvErrors, BufferOverruns, LinkErrorRecovery, LinkDowned uint8
		Uncorrectable, FMConfig, LinkQuality, LaneDown                               uint8
		_                                                                            [7]byte
	}
	MemoryBytes uint64

	Tries, TimeoutMillis, MinTimeoutMillis, ParallelNodes, QueriesPerNode uint32

	ErrorClear uint8
	_          [3]byte

	SymbolErrorWeight, VL15DroppedWeight uint8 // extension
	_                                    [6]byte
}

// Move asks to move a freeze, and reports where it went.
type Move struct{ From, To ImageID }

// Window chooses the order and the part of a list of links.
type Window struct{ Select, Start, Range uint32 }

// FocusRequest asks for a group's links.
type FocusRequest struct {
	GroupRequest
	Window
}

// VFFocusRequest asks for a virtual fabric's links.
type VFFocusRequest struct {
	VFRequest
	Window
}

// FocusEnd is one end of a listed link.
type FocusEnd struct {
	Value uint64
	GUID  mad.GUID
	Name  Name
}

// Doubts is the extension of a FocusEnd.
type Doubts struct{ NoValue, Saturated bool }

// FocusRow is an [analysis.Row].
type FocusRow struct {
	Image    ImageID
	LID      uint32
	Port     uint8
	Rate     mad.RateCode
	MTU      uint8
	Statuses uint8 // an [analysis.Status] in each half, the neighbour's in the low one
	End      FocusEnd

	NeighbourAddress PortAddress
	Neighbour        FocusEnd

	// Extension.
	Doubts, NeighbourDoubts Doubts
	Link                    mad.Link
	Degraded, Down          bool
	// These say that a value is only a lower bound. They come last, so that older clients find the rest in place.
	Untimed, NeighbourUntimed bool
}

// Manager is a subnet manager.
type Manager struct {
	LID              uint32
	PriorityAndState uint8 // four bits each
	Port             uint8
	_                uint16
	GUID             mad.GUID
	Name             Name
}

// ImageSummary is an [analysis.Summary].
type ImageSummary struct {
	Image          ImageID
	Start          uint64 // seconds since 1970
	DurationMicros uint32
	AdapterPorts   uint16
	_              uint32
	Switches       uint16

	SwitchPorts, Links, ManagerCount uint32
	UnansweredNodes, UnansweredPorts uint32
	SkippedNodes, SkippedPorts       uint32
	ClearedPorts, IntervalSeconds    uint32

	Managers [2]Manager
}
