package snapshot

import (
	"fmt"
	"time"

	"pmdaib/internal/fabric"
	"pmdaib/mad"
)

// Maybe is a value that a device may not have given.
type Maybe[T any] struct {
	Value T
	Known bool
}

// Some returns a value that is known.
func Some[T any](value T) Maybe[T] { return Maybe[T]{value, true} }

// Get returns the value, and whether there is one.
func (m Maybe[T]) Get() (T, bool) { return m.Value, m.Known }

// Diagnostics is what NVIDIA's devices say of themselves and of their cables,
// by node GUID. A device that has had no turn yet is missing. A device or port
// that has not been read again is the same pointer in the next snapshot.
type Diagnostics map[mad.GUID]*Device

// Port returns the newest reading of a port, or nil.
func (d Diagnostics) Port(place fabric.Place) *PortDiagnostics { return d[place.Node].Port(place.Port) }

// Access says how much of a device could be read.
type Access uint8

// Kinds of access.
const (
	// OtherVendor is not NVIDIA's, and is sent nothing.
	OtherVendor Access = iota
	// Spared is sent nothing for now, since those of its model that were tried stayed silent.
	Spared
	// Unanswered ignores vendor MADs, as it would for want of its VS_Key, or is out of reach.
	Unanswered
	// NoRegisters has firmware that does not offer them. It may have told its version.
	NoRegisters
	// Readable offers its registers.
	Readable
)

func (a Access) String() string {
	return [...]string{"not NVIDIA's", "not asked, as others of its model do not answer", "no answer", "not offered by its firmware", "readable"}[a]
}

// Device is a switch or an adapter. Text in it is safe for a terminal, and "" if unknown.
type Device struct {
	At     time.Time
	Access Access
	// PSID names the board that a firmware image is built for.
	PSID                  string
	Firmware              Firmware
	Uptime                Maybe[time.Duration] // as of At
	Serial, Part, Product string
	// Sensors and Fans hold those that gave a reading, in order of number.
	Sensors []Sensor
	Fans    []Fan
	// Partial says that the device was busy or silent when asked for some of them.
	Partial bool
	// Ports is indexed by port number, and may be short or hold nil.
	Ports []*PortDiagnostics
}

// Port returns the newest reading of a port, or nil. The device may be nil.
func (d *Device) Port(number uint8) *PortDiagnostics {
	if d == nil || int(number) >= len(d.Ports) {
		return nil
	}
	return d.Ports[number]
}

// Firmware is a version. It is zero if unknown.
type Firmware struct{ Major, Minor, Patch uint32 }

// String returns the version as NVIDIA writes it, or "".
func (f Firmware) String() string {
	if f == (Firmware{}) {
		return ""
	}
	return fmt.Sprintf("%d.%d.%04d", f.Major, f.Minor, f.Patch)
}

// ChipSensor is the number of the sensor in the chip. The others are on the board.
const ChipSensor = 0

// Sensor is a thermometer, in °C.
type Sensor struct {
	Number      uint8
	Temperature float64
	// Limit is where the firmware itself starts to warn.
	Peak, Limit Maybe[float64]
}

// Fan is one tachometer. They count from 1.
type Fan struct {
	Number uint8
	RPM    uint16
	// TooSlow is the firmware's own verdict.
	TooSlow Maybe[bool]
}

// PortDiagnostics is one reading of a port. Each part is nil if it has no value.
type PortDiagnostics struct {
	At time.Time
	// Module is nil for an empty cage too, which Unplugged tells.
	Module    *Module
	Unplugged bool
	// NewCable says that this reading is the first to show another serial number.
	NewCable bool
	// LastCable is that of Module, or else the last that was seen in the port.
	LastCable *Cable
	LinkDown  *LinkDown

	// The rest is read only while the link is up.

	FEC             Maybe[mad.FEC]
	Errors          *BitErrors
	Histogram       Histogram
	Retransmissions *Retransmissions
}

// LinkDown is why the link last went down. The far end's reason is known only once it is up again.
type LinkDown struct {
	Local, Remote mad.DownReason
	Blame         mad.Blame
}
