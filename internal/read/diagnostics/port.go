package diagnostics

import (
	"math"
	"time"

	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// portReading holds the hardware's own counts, until [device.carry] has made totals of them.
type portReading struct {
	*snapshot.PortDiagnostics
	number uint8
}

// portVisit is the part of a visit that is about one port.
type portVisit struct {
	*visit
	Port
	// local is the chip's own number for the port, or 0 if that is unknown.
	local uint8
}

func (v *visit) readPort(port Port) portReading {
	p, into := portVisit{v, port, v.localPort(port.Number)}, &snapshot.PortDiagnostics{}
	if v.Parts&Cables != 0 {
		p.readModule(into)
	}
	if v.Parts&Reasons != 0 {
		into.LinkDown = linkDownIn(p.read(mad.RegLinkDown))
	}
	if port.Link.Known() && v.Parts&(BER|Margins) != 0 {
		p.readErrors(into)
	}
	into.At = time.Now()
	return portReading{into, port.Number}
}

// localPort asks a switch for one local port after another, as NVIDIA's tools do, as far as it has to.
func (v *visit) localPort(number uint8) uint8 {
	if !v.Node.IsSwitch() {
		return number
	}
	l := &v.layout
	if l.localPorts == nil {
		l.localPorts = make(map[uint8]uint8, v.Node.PortCount())
	}
	// Each port that can be split has two numbers.
	for l.localPorts[number] == 0 && l.scanned < min(2*v.Node.PortCount(), math.MaxUint8-1) {
		local := uint8(l.scanned + 1)
		data, answered := v.ask(mad.RegIBPort, mad.RegIBPort.Get(v.LID, local))
		if !answered {
			break
		}
		l.scanned++
		if port := mad.IBPortNumber.Get(data); port != 0 && port <= math.MaxUint8 && l.localPorts[uint8(port)] == 0 {
			l.localPorts[uint8(port)] = local
		}
	}
	return l.localPorts[number]
}

// read prefers the local number, since only that is known to work on hardware.
func (p portVisit) read(register *mad.Register) (data []byte) {
	if p.local != 0 {
		return p.get(register, p.local)
	}
	if register.ByIBPort {
		data, _ = p.ask(register, register.GetByIBPort(p.LID, p.Number))
	}
	return data
}

func linkDownIn(data []byte) *snapshot.LinkDown {
	if data == nil {
		return nil
	}
	return &snapshot.LinkDown{
		Local: mad.DownReason(mad.DownLocalReason.Get(data)), Remote: mad.DownReason(mad.DownRemoteReason.Get(data)), Blame: mad.Blame(mad.DownBlame.Get(data)),
	}
}

func (p portVisit) readErrors(into *snapshot.PortDiagnostics) {
	if data := p.read(mad.RegLinkState); data != nil {
		into.FEC = snapshot.Some(mad.FEC(mad.LinkFEC.Get(data)))
	}
	if p.Parts&BER != 0 {
		into.Errors = bitErrorsIn(p.read(mad.RegBitErrors), p.hasEffectiveErrors)
	}
	if p.Parts&Margins != 0 && into.FEC.Value.Corrects() > 0 {
		into.Histogram = p.readHistogram()
	}
	if p.Parts&Margins != 0 && into.FEC.Value.HasPLR() {
		into.Retransmissions = retransmissionsIn(p.read(mad.RegPLR))
	}
}

// bitErrorsIn returns nil until a bit has been received, as firmware that does not count gives zeros.
func bitErrorsIn(data []byte, hasEffective bool) *snapshot.BitErrors {
	counts := snapshot.BitCounts{Received: mad.PhyReceivedBits.Get(data), Symbol: mad.PhySymbolErrors.Get(data)}
	if counts.Received == 0 {
		return nil
	}
	for lane := range counts.RawByLane {
		counts.RawByLane[lane] = mad.PhyRawErrors.Nth(lane, 64).Get(data)
	}
	if effective := mad.PhyEffectiveErrors.Get(data); hasEffective || effective > 0 {
		counts.Effective = snapshot.Some(effective)
	}
	const longest = math.MaxInt64 / uint64(time.Millisecond)
	return &snapshot.BitErrors{
		SinceClear: counts, Age: time.Duration(min(mad.PhyMilliseconds.Get(data), longest)) * time.Millisecond,
		Raw:       ratio(mad.PhyRawRatio.Get(data), snapshot.Some(counts.Raw()), counts.Received),
		Effective: ratio(mad.PhyEffectiveRatio.Get(data), counts.Effective, counts.Received),
		Symbol:    ratio(mad.PhySymbolRatio.Get(data), snapshot.Some(counts.Symbol), counts.Received),
	}
}

// ratio takes the firmware's own figure, which NVIDIA's tools show too. Without one it divides.
func ratio(code uint64, errors snapshot.Maybe[uint64], bits uint64) snapshot.Maybe[float64] {
	const noErrors = 255
	switch digit, magnitude := code&0xf, int(code>>8); {
	case magnitude == noErrors && errors.Value == 0:
		return snapshot.Some(0.0)
	case digit != 0 && magnitude != 0 && magnitude != noErrors:
		return snapshot.Some(float64(digit) / math.Pow10(magnitude))
	case errors.Known && errors.Value <= bits:
		return snapshot.Some(float64(errors.Value) / float64(bits))
	}
	return snapshot.Maybe[float64]{}
}

func (p portVisit) readHistogram() snapshot.Histogram {
	data := p.read(mad.RegBins)
	bins := make(snapshot.Histogram, min(mad.BinCount.Get(data), mad.MaxBins))
	for i := range bins {
		bins[i].Low, bins[i].High = uint8(mad.BinLow.Nth(i, 32).Get(data)), uint8(mad.BinHigh.Nth(i, 32).Get(data))
		if bins[i].High < bins[i].Low || i > 0 && bins[i].Low <= bins[i-1].High { // The rest are not in use.
			bins = bins[:i]
			break
		}
	}
	if len(bins) < 2 {
		return nil
	}
	data = p.read(mad.RegHistogram)
	if data == nil {
		return nil
	}
	for i := range bins {
		bins[i].SinceClear = mad.HistogramBin.Nth(i, 64).Get(data)
	}
	return bins
}

func retransmissionsIn(data []byte) *snapshot.Retransmissions {
	if data == nil {
		return nil
	}
	return &snapshot.Retransmissions{
		Received: mad.PLRReceived.Get(data), Rejected: mad.PLRRejected.Get(data), Uncorrectable: mad.PLRUncorrectable.Get(data),
		Sent: mad.PLRSent.Get(data), Resent: mad.PLRResent.Get(data), Events: mad.PLREvents.Get(data),
	}
}
