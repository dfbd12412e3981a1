package snapshot

import "math"

// Medium is what carries the signal.
type Medium uint8

// Media.
const (
	UnknownMedium Medium = iota
	PassiveCopper
	ActiveCopper
	// ActiveOptical is one part with both of its ends, which share a serial number.
	ActiveOptical
	// Transceiver takes a separate fibre, so each end has a serial number of its own.
	Transceiver
)

func (m Medium) String() string {
	return [...]string{"unknown", "passive copper", "active copper", "active optical", "transceiver"}[m]
}

// Cable is what a module says that it is. Its text is the module's own: it is
// safe for a terminal, but for nothing else, and "" if the module has none.
type Cable struct {
	Medium Medium
	// Form is the plug, such as QSFP28 or OSFP.
	Form                           string
	Vendor, Part, Revision, Serial string
	Length                         Maybe[float64] // in metres
	Wavelength                     Maybe[uint16]  // in nm
}

// Module is the end of a cable, as one port sees it. Ports that share a module
// have the same Cable, and each its own lanes.
type Module struct {
	Cable
	Temperature, Voltage Gauge     // in °C and V
	RxPower, TxPower     LaneGauge // in mW
	Bias                 LaneGauge // in mA
	// WholeDBm says that the firmware has rounded the powers and their limits to whole dBm.
	WholeDBm bool
}

// Limits are those past which a module raises its own alarm.
type Limits struct{ Low, High float64 }

// Gauge is something that a module measures once.
type Gauge struct {
	Maybe[float64]
	Limits Maybe[Limits]
}

// LaneGauge is something that a module measures on each lane.
type LaneGauge struct {
	// Values is in the order of the port's lanes. It is nil if the module does
	// not measure this, as copper has no light. A dark lane is 0.
	Values []float64
	Limits Maybe[Limits]
}

// DBm converts a power from mW. Darkness is -40 dBm, the least that a module can tell.
func DBm(milliwatts float64) float64 { return max(-40, 10*math.Log10(milliwatts)) }
