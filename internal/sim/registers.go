package sim

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"time"

	"pmdaib/mad"
)

// portRegisters fill in the registers that name a port.
var portRegisters = map[*mad.Register]func(p *Port, register []byte){
	mad.RegLinkState: func(p *Port, register []byte) { mad.LinkFEC.Set(register, uint64(p.vendorFEC())) },
	mad.RegModule:    (*Port).putModule,
	mad.RegLinkDown:  (*Port).putLinkDown,
	mad.RegBitErrors: (*Port).putBitErrors,
	mad.RegPLR:       (*Port).putPLR,
	mad.RegHistogram: (*Port).putHistogram,
	mad.RegBins:      (*Port).putBins,
	mad.RegIBPort:    func(p *Port, register []byte) { mad.IBPortNumber.Set(register, uint64(p.Number)) },
	mad.RegLanes:     (*Port).putLanes,
}

// answerRegister turns the request for one block of a register into the reply.
func (n *Node) answerRegister(id uint32, data []byte) mad.Status {
	var whole [2 * mad.RegisterBlockSize]byte
	block, asked := int(binary.BigEndian.Uint16(data)), data[mad.RegisterOffset:]
	register := mad.FindRegister(id, asked)
	if register == nil {
		return mad.StatusUnknownRegister
	}
	clears := register.Page == mad.CounterGroup && mad.CounterGroupClear.Get(asked) == 1
	if clears || register == mad.RegSensor && mad.SensorPeakReset.Get(asked) == 1 {
		n.device().stats.Harmful++
	}
	copy(whole[:], asked[:8])
	put, port := portRegisters[register], n.portNamedIn(register, asked)
	switch {
	case block > 1 || put != nil && port == nil:
		return mad.StatusBadValue
	case put != nil:
		put(port, whole[:])
	default:
		if status := n.putHealth(register, whole[:]); status != 0 {
			return status
		}
	}
	copy(asked, whole[block*mad.RegisterBlockSize:])
	return 0
}

// portNamedIn returns nil if there is no such port. A switch keeps every other
// local number for the second half of a split port, and counts from the far end.
func (n *Node) portNamedIn(register *mad.Register, asked []byte) *Port {
	number := int(mad.RegisterPort.Get(asked))
	byIBPort := register.ByIBPort && mad.RegisterNumbering.Get(asked) == 1
	if n.IsSwitch() && !byIBPort {
		if number%2 == 0 {
			return nil
		}
		number = n.PortCount() - number/2
	}
	if number == 0 {
		return nil
	}
	return n.Port(number)
}

func (n *Node) putHealth(register *mad.Register, data []byte) mad.Status {
	d := n.device()
	switch {
	case register == mad.RegProduct:
		mad.ProductSerial.Set(data, fmt.Sprintf("SD%05d", n.index), 0)
		mad.ProductPart.Set(data, fmt.Sprintf("SIM-%04X", n.deviceID), 0)
		mad.ProductName.Set(data, "Simulated device", 0)
	case register == mad.RegSensorList:
		mad.SensorsPresent.Set(data, 1<<n.sensors()-1)
	case register == mad.RegSensor:
		return n.putSensor(data)
	case !n.IsSwitch():
		return mad.StatusUnknownRegister
	case register == mad.RegFanList:
		mad.FansPresent.Set(data, (1<<Fans-1)<<1)
	case register == mad.RegFan:
		number := mad.FanNumber.Get(data)
		if number < 1 || number > Fans {
			return mad.StatusBadValue
		}
		mad.FanRPM.Set(data, uint64(d.fans[number]))
	case register == mad.RegFanAlarms:
		for number, rpm := range d.fans {
			if rpm < slowestRPM {
				mad.FansTooSlow.Set(data, mad.FansTooSlow.Get(data)|1<<number)
			}
		}
	}
	return 0
}

// sensors counts the chip's and, on a switch, one for the air.
func (n *Node) sensors() uint64 {
	if n.IsSwitch() {
		return 2
	}
	return 1
}

func (n *Node) putSensor(data []byte) mad.Status {
	number := mad.SensorNumber.Get(data)
	if number >= n.sensors() {
		return mad.StatusBadValue
	}
	now, peak := float64(usualAmbient), float64(usualAmbient)
	if number == 0 {
		now, peak = n.device().chip, n.device().peak
		setScaled(data, mad.SensorLimit, ChipLimit*8)
	}
	setScaled(data, mad.SensorTemperature, now*8)
	setScaled(data, mad.SensorPeak, peak*8)
	mad.SensorKeepsPeak.Set(data, 1)
	return 0
}

// setScaled rounds a value, which may be negative.
func setScaled(data []byte, field mad.Field, value float64) {
	field.Set(data, uint64(int64(math.Round(value))))
}

func (p *Port) putModule(data []byte) {
	if p.peer == nil {
		mad.ModuleType.Set(data, mad.ModuleUnplugged)
		return
	}
	cable := p.cable()
	codes := [...]struct{ kind, technology, form uint64 }{
		Copper: {mad.ModulePassiveCopper, 0xa0, 0}, ActiveCopper: {mad.ModuleActiveCable, 0x0c, 7},
		AOC: {mad.ModuleActiveCable, 0, 0}, CMIS: {mad.ModuleTransceiver, 0, 8},
	}[cable.Kind]
	mad.ModuleType.Set(data, codes.kind)
	mad.ModuleTechnology.Set(data, codes.technology)
	mad.ModuleForm.Set(data, codes.form)
	mad.ModuleLength.Set(data, lengthCode(cable.Metres, codes.form != 0))
	mad.ModuleVendor.Set(data, cable.Vendor, ' ')
	mad.ModulePart.Set(data, cable.Part, ' ')
	mad.ModuleRevision.Set(data, "\x00\x00A1", 0)
	mad.ModuleSerial.Set(data, cable.Serial, ' ')
	if cable.Kind == Copper {
		return
	}
	putMonitor(data, mad.ModuleTemperature, 0, cmp.Or(p.phy().temperature, 42.5), -10, 80, times(256))
	putMonitor(data, mad.ModuleVoltage, 0, 3.28, 3.1, 3.5, times(1e4))
	if cable.Kind != ActiveCopper {
		p.putLight(data, cable.Kind)
	}
}

// lengthCode is in metres, but for CMIS in the finest power of ten that six bits allow.
func lengthCode(metres float64, cmis bool) uint64 {
	if !cmis {
		return uint64(min(math.Round(metres), 255))
	}
	count, power := metres*10, uint64(0)
	for ; math.Round(count) > 63 && power < 3; power++ {
		count /= 10
	}
	return power<<6 | uint64(min(math.Round(count), 63))
}

func times(factor float64) func(float64) float64 {
	return func(value float64) float64 { return value * factor }
}

func putMonitor(data []byte, monitor mad.Monitor, lane int, value, low, high float64, encode func(float64) float64) {
	setScaled(data, monitor.Lane(lane), encode(value))
	setScaled(data, monitor.Low, encode(low))
	setScaled(data, monitor.High, encode(high))
	mad.ModuleMonitors.Set(data, mad.ModuleMonitors.Get(data)|monitor.Bit)
}

// putLight leaves dark the lanes that are another port's.
func (p *Port) putLight(data []byte, kind CableKind) {
	const dark = -40
	power := func(dBm float64) float64 { return 1000 * math.Pow(10, dBm/10) }
	if p.Node.device().firmware.WholeDBm || mad.ModuleInMicrowatts.Get(data) != 1 {
		power = times(1)
	}
	lanes, biasSteps := 4, 500.0
	if kind == CMIS {
		lanes, biasSteps = mad.ModuleLanes, 250
		mad.ModuleBiasScale.Set(data, 1)
	}
	mad.ModuleWavelength.Set(data, 850)
	_, first := p.cage(kind)
	for lane := range lanes {
		rx, tx, bias := float64(dark), float64(dark), 0.0
		if own := lane - first; own >= 0 && own < p.lanes() {
			tx, bias = 1+0.1*float64(own), 7+0.1*float64(own)
			if p.linkUp() {
				rx = max(dark, -p.loss(own, p.fabric().now()))
			}
		}
		putMonitor(data, mad.ModuleRxPower, lane, rx, -FatalLoss-1, 5, power)
		putMonitor(data, mad.ModuleTxPower, lane, tx, -8, 5, power)
		putMonitor(data, mad.ModuleBias, lane, bias, 3, 12, times(biasSteps))
	}
}

func (p *Port) putLanes(data []byte) {
	var kind CableKind
	if p.peer != nil {
		kind = p.cable().Kind
	}
	module, first := p.cage(kind)
	mad.LanesWidth.Set(data, uint64(p.lanes()))
	for lane := range p.lanes() {
		mad.LanesModule.Nth(lane, 32).Set(data, uint64(module))
		mad.LanesTx.Nth(lane, 32).Set(data, uint64(first+lane))
	}
}

func (p *Port) putLinkDown(data []byte) {
	local, remote, blame := p.downReason(), mad.DownNever, mad.BlameUnknown
	if p.linkUp() {
		remote = p.peer.downReason()
	}
	switch {
	case local != mad.DownUnknown && remote == mad.DownUnknown:
		blame = mad.BlameLocal
	case local == mad.DownUnknown && remote != mad.DownUnknown:
		blame = mad.BlameRemote
	}
	mad.DownLocalReason.Set(data, uint64(local))
	mad.DownRemoteReason.Set(data, uint64(remote))
	mad.DownBlame.Set(data, uint64(blame))
}

func (p *Port) putBitErrors(data []byte) {
	now := p.fabric().now()
	p.settle(now)
	phy, raw := p.phy(), 0.0
	mad.PhyMilliseconds.Set(data, uint64((now-phy.cleared)/time.Millisecond))
	mad.PhyReceivedBits.Set(data, uint64(phy.bits))
	mad.PhyEffectiveErrors.Set(data, uint64(phy.effective))
	mad.PhySymbolErrors.Set(data, uint64(phy.symbol))
	for lane, errors := range phy.raw {
		mad.PhyRawErrors.Nth(lane, 64).Set(data, uint64(errors))
		raw += math.Floor(errors)
	}
	mad.PhyRawRatio.Set(data, ratioCode(raw, phy.bits))
	mad.PhyEffectiveRatio.Set(data, ratioCode(phy.effective, phy.bits))
	mad.PhySymbolRatio.Set(data, ratioCode(phy.symbol, phy.bits))
}

// ratioCode keeps one digit. Real ports give 15E-255 for no errors.
func ratioCode(errors, bits float64) uint64 {
	if errors < 1 {
		return 255<<8 | 15
	}
	ratio := math.Floor(errors) / bits
	magnitude := math.Ceil(-math.Log10(ratio / 0.95))
	return uint64(magnitude)<<8 | uint64(math.Round(ratio*math.Pow(10, magnitude)))
}

// blockBits is about the size of a codeword.
const blockBits = 5440

func (p *Port) putPLR(data []byte) {
	p.settle(p.fabric().now())
	if !p.vendorFEC().HasPLR() || p.peer == nil {
		return
	}
	p.peer.settle(p.fabric().now())
	here, far := p.phy(), p.peer.phy()
	mad.PLRReceived.Set(data, uint64(here.bits/blockBits))
	mad.PLRRejected.Set(data, uint64(here.effective))
	mad.PLRUncorrectable.Set(data, uint64(here.effective))
	mad.PLRSent.Set(data, uint64(here.bits/blockBits))
	mad.PLRResent.Set(data, 4*uint64(far.effective))
	mad.PLREvents.Set(data, uint64(far.effective))
}

func (p *Port) putBins(data []byte) {
	if most := p.vendorFEC().Corrects(); most > 0 {
		mad.BinCount.Set(data, uint64(most+1))
		for bin := range most + 1 {
			mad.BinLow.Nth(bin, 32).Set(data, uint64(bin))
			mad.BinHigh.Nth(bin, 32).Set(data, uint64(bin))
		}
	}
}

// putHistogram has each bin hold a twentieth of the one before, up to the worst block.
func (p *Port) putHistogram(data []byte) {
	p.settle(p.fabric().now())
	phy := p.phy()
	mad.HistogramBin.Set(data, uint64(phy.bits/blockBits))
	blocks := phy.raw[0] + phy.raw[1] + phy.raw[2] + phy.raw[3]
	for bin := 1; bin <= min(phy.worstBlock, p.vendorFEC().Corrects()); bin++ {
		mad.HistogramBin.Nth(bin, 64).Set(data, uint64(math.Ceil(blocks)))
		blocks /= 20
	}
}
