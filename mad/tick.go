package mad

import "math"

// AttrPortSamplesControl holds the length of a tick. A Set of it would start a sample.
const AttrPortSamplesControl Attribute = 0x0010

// SamplesTick is one less than the byte times in a tick.
var SamplesTick = Field{16, 8}

// Tick is what one count of XmitWait is worth. The zero Tick is unknown.
type Tick struct {
	// Code is the value of SamplesTick.
	Code uint8
	// PerLane says that a tick is the time of so many bytes on one lane, as the
	// standard has it. NVIDIA's chips from HDR on count bytes of the whole link.
	PerLane bool
}

// ShortestTickBytes is the least that a link can carry in the tick of any chip, however that counts.
const ShortestTickBytes = 1

// LongestTick is the longest that SamplesTick can describe.
var LongestTick = Tick{Code: math.MaxUint8, PerLane: true}

// chipFamilies lists the devices whose way of counting XmitWait is known. The
// code is 0 where no source says what every chip of the family reports.
var chipFamilies = []struct {
	first, last uint16
	Tick
}{
	{0xbd36, 0xbd36, Tick{0, true}},  // InfiniScale IV
	{0xc738, 0xc73b, Tick{31, true}}, // SwitchX
	{0xcb20, 0xcb20, Tick{31, true}}, // Switch-IB
	{0xcf08, 0xcf08, Tick{31, true}}, // Switch-IB 2
	{0xd2f0, 0xd2f4, Tick{7, false}}, // Quantum to Quantum-3
	{0x673c, 0x673c, Tick{0, true}},  // ConnectX and ConnectX-2
	{0x1003, 0x101a, Tick{0, true}},  // ConnectX-3 to ConnectX-5
	{0x101b, 0x1020, Tick{0, false}}, // ConnectX-6
	{0x1021, 0x1021, Tick{7, false}}, // ConnectX-7
	{0x1023, 0x1023, Tick{0, false}}, // ConnectX-8
	{0xa2d6, 0xa2dc, Tick{0, false}}, // BlueField-2 and BlueField-3
}

// FamilyTick returns the tick of the chip with that DeviceID, and whether the
// chip is of a known family. If it is, the node's own Code completes or overrules it.
func FamilyTick(deviceID uint16) (Tick, bool) {
	for _, family := range chipFamilies {
		if deviceID >= family.first && deviceID <= family.last {
			return family.Tick, true
		}
	}
	return Tick{}, false
}

// Known reports whether counts can be turned into time. A Code of 0 is what an
// agent gives that leaves the field empty, so it does not count.
func (t Tick) Known() bool { return t.Code != 0 }

// Bytes returns what a link can carry in one tick, or 0 if the tick or the link is unknown.
func (t Tick) Bytes(link Link) int {
	if !t.Known() || !link.Known() {
		return 0
	}
	bytes := int(t.Code) + 1
	if t.PerLane {
		bytes *= link.Width.Lanes()
	}
	return bytes
}

// PerSecond returns the counts of a port that waits all the time, or 0 if the
// tick or the link is unknown.
func (t Tick) PerSecond(link Link) float64 {
	if bytes := t.Bytes(link); bytes > 0 {
		return link.BytesPerSecond() / float64(bytes)
	}
	return 0
}
