package sim

import (
	"fmt"
	"time"

	"pmdaib/mad"
)

// Firmware is a device's version, and what goes with its age.
type Firmware struct {
	Major, Minor, Patch uint32
	// NoRegisters lacks the capability for them.
	NoRegisters bool
	// WholeDBm gives light in dBm, even when asked for µW.
	WholeDBm bool
}

// VendorStats counts the vendor MADs that have reached a node.
type VendorStats struct {
	Received, Registers int
	// Overlapping came before the last had been answered.
	Overlapping int
	// Harmful were no Get, or would clear or reset something.
	Harmful int
}

// Levels of a device's health.
const (
	// ChipLimit is where a chip warns, in °C.
	ChipLimit = 105
	// Fans is how many a switch has.
	Fans         = 6
	usualChip    = 48
	usualAmbient = 27
	usualRPM     = 5200
	slowestRPM   = 2000
)

// device is the side of a node that vendor MADs see.
type device struct {
	firmware    Firmware
	key         mad.Key
	moduleDelay time.Duration
	noise       float64
	chip, peak  float64
	fans        [Fans + 1]uint16
	bootedAt    time.Duration
	phys        []phy     // by port number
	recording   recording // nil unless it replays a real device
	stats       VendorStats
	busyUntil   time.Time
}

func (n *Node) device() *device {
	if n.vendor == nil {
		n.vendor = &device{firmware: usualFirmware(n.deviceID), chip: usualChip, peak: usualChip, bootedAt: -day}
		for i := range n.vendor.fans {
			n.vendor.fans[i] = usualRPM
		}
	}
	return n.vendor
}

func usualFirmware(deviceID uint16) Firmware {
	switch deviceID {
	case 0x673c, 0x1003, 0x1007:
		return Firmware{Major: 2, Minor: 42, Patch: 5000, NoRegisters: true}
	case 0xbd36, 0xc738:
		return Firmware{Major: 9, Minor: 4, Patch: 5110, NoRegisters: true}
	case 0xcb20, 0xcf08:
		return Firmware{Major: 15, Minor: 2008, Patch: 3328, WholeDBm: true}
	case 0xd2f0:
		return Firmware{Major: 27, Minor: 2012, Patch: 1010}
	case 0xd2f2, 0xd2f4:
		return Firmware{Major: 31, Minor: 2012, Patch: 4036}
	case 0x1021, 0x1023:
		return Firmware{Major: 28, Minor: 41, Patch: 1000}
	}
	return Firmware{Major: 20, Minor: 39, Patch: 2048}
}

// onDevice runs a change under the lock.
func (n *Node) onDevice(change func(*device)) {
	defer n.fabric.lock().Unlock()
	change(n.device())
}

// Firmware returns the node's. That of FDR and before has no registers, and an EDR switch's gives whole dBm.
func (n *Node) Firmware() (firmware Firmware) {
	n.onDevice(func(d *device) { firmware = d.firmware })
	return firmware
}

// SetFirmware replaces the node's firmware.
func (n *Node) SetFirmware(firmware Firmware) { n.onDevice(func(d *device) { d.firmware = firmware }) }

// SetVendorID makes the node another maker's, which ignores vendor MADs.
func (n *Node) SetVendorID(id uint32) { n.onDevice(func(*device) { n.vendorID = id }) }

// SetVSKey gives the node a VS_Key, or none for 0. It then ignores the vendor MADs that bear another.
func (n *Node) SetVSKey(key mad.Key) { n.onDevice(func(d *device) { d.key = key }) }

// SetModuleDelay makes each reading of a module take that much longer, as over a slow I2C bus.
func (n *Node) SetModuleDelay(delay time.Duration) {
	n.onDevice(func(d *device) { d.moduleDelay = delay })
}

// SetTemperature sets that of the node's chip, in °C.
func (n *Node) SetTemperature(celsius float64) {
	n.onDevice(func(d *device) { d.chip, d.peak = celsius, max(d.peak, celsius) })
}

// SetFan sets the speed of a switch's fan, from 1 to Fans.
func (n *Node) SetFan(number int, rpm uint16) { n.onDevice(func(d *device) { d.fans[number] = rpm }) }

// VendorStats returns the counts since the node was made.
func (n *Node) VendorStats() (stats VendorStats) {
	n.onDevice(func(d *device) { stats = d.stats })
	return stats
}

// boot starts the uptime and the physical layer's counts again.
func (n *Node) boot(now time.Duration) {
	n.device().bootedAt = now
	for i := range n.ports {
		n.ports[i].clearBitErrors()
	}
}

// vendorDelay returns how much longer than usual a vendor MAD takes, and notes when it will have been answered.
func (n *Node) vendorDelay(header mad.Header, message *[mad.Size]byte, now time.Time) (delay time.Duration) {
	d := n.device()
	register := mad.FindRegister(header.Modifier, message[mad.VendorDataOffset+mad.RegisterOffset:])
	if header.Attribute == mad.AttrRegister && register != nil && register.OverI2C {
		delay = d.moduleDelay
	}
	if now.Before(d.busyUntil) {
		d.stats.Overlapping++
	}
	d.busyUntil = now.Add(n.fabric.roundTrip + n.delay + delay)
	return delay
}

// answerVendor turns a vendor MAD's attribute into the reply's, in place, or reports false.
func (n *Node) answerVendor(header mad.Header, message *[mad.Size]byte) (mad.Status, bool) {
	const aggregationNode = 0xcf09
	d, data := n.device(), message[mad.VendorDataOffset:]
	d.stats.Received++
	if header.Attribute == mad.AttrRegister {
		d.stats.Registers++
	}
	if header.Method != mad.MethodGet {
		d.stats.Harmful++
	}
	switch {
	case n.silence == Silent || n.vendorID != mad.VendorNVIDIA:
		return 0, false
	case header.Attribute == mad.AttrClassPortInfo:
		putClassPortInfo(data, mad.ClassVendor)
		return 0, true
	case d.key != 0 && mad.Key(mad.VSKey.Get(message[:])) != d.key:
		n.violations++
		return 0, false
	case n.deviceID == aggregationNode:
		return mad.StatusBadVersion, true
	case header.Method != mad.MethodGet:
		return mad.StatusUnsupportedAttribute, true
	case d.recording != nil:
		return d.recording.answer(header, data)
	case header.Attribute == mad.AttrGeneralInfo:
		n.putGeneralInfo(data)
		return 0, true
	case header.Attribute == mad.AttrRegister && !d.firmware.NoRegisters:
		return n.answerRegister(header.Modifier, data), true
	}
	return mad.StatusUnsupportedAttribute, true
}

func (n *Node) putGeneralInfo(data []byte) {
	d := n.device()
	clear(data)
	mad.InfoDeviceID.Set(data, uint64(n.deviceID))
	mad.InfoUptime.Set(data, uint64((n.fabric.now()-d.bootedAt)/time.Second))
	mad.InfoPSID.Set(data, fmt.Sprintf("SIM_%010d", n.deviceID), 0)
	mad.InfoFirmwareMajor.Set(data, uint64(d.firmware.Major))
	mad.InfoFirmwareMinor.Set(data, uint64(d.firmware.Minor))
	mad.InfoFirmwarePatch.Set(data, uint64(d.firmware.Patch))
	if !d.firmware.NoRegisters {
		mad.InfoHasRegisters.Set(data, 1)
		mad.InfoHasEffectiveErrors.Set(data, 1)
	}
}
