package mad

// word returns bits high to low of the 32-bit word at an offset, as NVIDIA's manuals count them.
func word(offset, high, low uint16) Field { return Field{8*offset + 31 - high, high - low + 1} }

func quad(offset uint16) Field { return Field{8 * offset, 64} }

// page is where a page starts within PDDR or PPCNT.
const page = 8

// Fields of GeneralInfo.
var (
	InfoDeviceID      = word(0x00, 15, 0)
	InfoUptime        = word(0x1C, 31, 0) // in seconds
	InfoShortVersion  = word(0x20, 23, 0) // a byte for each part, on devices that lack the next three
	InfoPSID          = Text{0x30, 16}
	InfoFirmwareMajor = word(0x44, 31, 0)
	InfoFirmwareMinor = word(0x48, 31, 0)
	InfoFirmwarePatch = word(0x4C, 31, 0)

	InfoHasRegisters       = word(0x80, 20, 20)
	InfoHasEffectiveErrors = word(0x84, 2, 2)
)

// Fields that pick what is read. These and all below count from the start of the register.
var (
	RegisterPort       = word(0x00, 23, 16)
	RegisterNumbering  = word(0x00, 15, 14) // 0 for the chip's own, 1 for InfiniBand's
	DiagnosticPage     = word(0x04, 7, 0)
	ModuleInMicrowatts = word(0x04, 30, 29) // older firmware ignores it, and gives whole dBm
	CounterGroup       = word(0x00, 5, 0)
	SensorNumber       = word(0x00, 11, 0)
	FanNumber          = word(0x00, 31, 24)
)

// Fields that change the device even in a Get.
var (
	CounterGroupClear = word(0x04, 31, 31)
	SensorPeakReset   = word(0x08, 30, 30)
)

// Fields of RegLinkState and RegLinkDown.
var (
	LinkFEC          = word(page+0x1C, 31, 16)
	DownBlame        = word(page+0x00, 3, 0)
	DownLocalReason  = word(page+0x04, 7, 0)
	DownRemoteReason = word(page+0x08, 7, 0)
)

// Fields of RegModule.
var (
	ModuleTechnology = word(page+0x00, 31, 24)
	ModuleType       = word(page+0x04, 31, 28)
	ModuleLength     = word(page+0x04, 23, 16)
	ModuleForm       = word(page+0x04, 15, 8)
	ModuleVendor     = Text{page + 0x14, 16}
	ModulePart       = Text{page + 0x24, 16}
	ModuleRevision   = Text{page + 0x34, 4}
	ModuleSerial     = Text{page + 0x3C, 16}
	ModuleWavelength = word(page+0x94, 15, 0)
	ModuleBiasScale  = word(page+0x98, 11, 10) // a power of two
	ModuleMonitors   = word(page+0x9C, 15, 8)

	ModuleTemperature = Monitor{word(page+0x4C, 31, 16), word(page+0x80, 31, 16), word(page+0x80, 15, 0), 1 << 0} // signed, in 1/256 °C
	ModuleVoltage     = Monitor{word(page+0x4C, 15, 0), word(page+0x84, 31, 16), word(page+0x84, 15, 0), 1 << 1}  // in 100 µV
	ModuleRxPower     = Monitor{word(page+0x50, 31, 16), word(page+0x88, 31, 16), word(page+0x88, 15, 0), 1 << 3}
	ModuleTxPower     = Monitor{word(page+0x60, 31, 16), word(page+0x8C, 31, 16), word(page+0x8C, 15, 0), 1 << 2}
	ModuleBias        = Monitor{word(page+0x70, 31, 16), word(page+0x90, 31, 16), word(page+0x90, 15, 0), 1 << 4} // in 2 µA, scaled
)

// ModuleLanes is how many lanes RegModule and RegBitErrors have room for.
const ModuleLanes = 8

// Monitor is something that a module measures, with its alarm limits.
type Monitor struct {
	Value, High, Low Field
	// Bit is set in ModuleMonitors if the module measures it.
	Bit uint64
}

// Lane returns the value of one lane, of a monitor that has lanes.
func (m Monitor) Lane(lane int) Field { return m.Value.Nth(lane, 16) }

// Values of ModuleType.
const (
	ModuleActiveCable   = 1
	ModuleTransceiver   = 2
	ModulePassiveCopper = 3
	ModuleUnplugged     = 4
)

// Fields of RegBitErrors. A ratio has a digit in its bits 3 to 0, and its negative power of ten in 15 to 8.
var (
	PhyMilliseconds    = quad(page + 0x00)
	PhyReceivedBits    = quad(page + 0x08)
	PhySymbolErrors    = quad(page + 0x10)
	PhyRawErrors       = quad(page + 0x20) // the first of ModuleLanes
	PhyRawRatio        = word(page+0x60, 15, 0)
	PhyEffectiveRatio  = word(page+0x64, 15, 0)
	PhySymbolRatio     = word(page+0x68, 15, 0)
	PhyEffectiveErrors = quad(page + 0x7C)
)

// Fields of RegPLR.
var (
	PLRReceived      = quad(page + 0x00)
	PLRRejected      = quad(page + 0x08)
	PLRUncorrectable = quad(page + 0x10)
	PLRSent          = quad(page + 0x18)
	PLRResent        = quad(page + 0x20)
	PLREvents        = quad(page + 0x28)
)

// MaxBins is the most that RegBins can describe.
const MaxBins = 19

// Fields of RegHistogram and RegBins. All but BinCount are the first of an array.
var (
	HistogramBin = quad(page + 0x00)
	BinCount     = word(0x04, 23, 16)
	BinLow       = word(0x10, 5, 0)
	BinHigh      = word(0x10, 21, 16)
)

// Fields of RegIBPort and RegLanes. The lanes are the first of an array of words.
var (
	IBPortNumber  = word(0x00, 9, 0)
	LanesWidth    = word(0x00, 7, 0)
	LanesSeparate = word(0x00, 31, 31) // unless set, LanesTx goes for both directions
	LanesModule   = word(0x04, 7, 0)
	LanesTx       = word(0x04, 19, 16)
	LanesRx       = word(0x04, 27, 24)
)

// Fields of the registers about a whole device. Temperatures are signed, in 1/8 °C.
var (
	ProductSerial = Text{0x00, 24}
	ProductPart   = Text{0x20, 20}
	ProductName   = Text{0x40, 64}

	SensorsPresent    = quad(0x08)
	SensorTemperature = word(0x04, 15, 0)
	SensorPeak        = word(0x08, 15, 0)
	SensorKeepsPeak   = word(0x08, 31, 31)
	SensorLimit       = word(0x0C, 15, 0)

	FansPresent = word(0x04, 31, 16)
	FanRPM      = word(0x04, 15, 0)
	FansTooSlow = word(0x00, 31, 16)
)
