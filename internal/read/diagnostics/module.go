package diagnostics

import (
	"math"
	"slices"

	"pmdaib/internal/snapshot"
	"pmdaib/internal/text/safetext"
	"pmdaib/mad"
)

// form is a kind of plug.
type form struct {
	name  string
	cmis  bool
	lanes int
}

// forms is indexed by ModuleForm.
var forms = [...]form{
	0: {"QSFP28", false, 4}, 1: {"QSFP+", false, 4}, 2: {"SFP28", false, 1}, 3: {"QSA", false, 1}, 4: {"backplane", false, 0},
	5: {"SFP-DD", true, 2}, 6: {"QSFP-DD", true, 8}, 7: {"QSFP (CMIS)", true, 4}, 8: {"OSFP", true, 8}, 10: {"DSFP", true, 2},
	11: {"QSFP splitter", false, 4},
}

func textOf(text mad.Text, data []byte) string { return safetext.Terminal(text.Get(data)) }

// modulePage is a copy of RegModule.
type modulePage []byte

func (p portVisit) readModule(into *snapshot.PortDiagnostics) {
	var kept [mad.RegisterBlockSize]byte
	page := modulePage(kept[:copy(kept[:], p.read(mad.RegModule))])
	into.Unplugged = mad.ModuleType.Get(page) == mad.ModuleUnplugged
	if len(page) == 0 || into.Unplugged {
		return
	}
	module := &snapshot.Module{Cable: page.cable()}
	if module.Medium == snapshot.UnknownMedium && module.Serial == "" && module.Part == "" {
		return
	}
	into.Module, into.LastCable = module, &module.Cable
	if module.Medium == snapshot.PassiveCopper {
		return
	}
	misses := p.misses
	module.Temperature = page.gauge(mad.ModuleTemperature, func(raw uint64) float64 { return float64(int16(raw)) / 256 })
	module.Voltage = page.gauge(mad.ModuleVoltage, func(raw uint64) float64 { return float64(raw) / 1e4 })
	if module.Medium != snapshot.ActiveCopper {
		rx, tx := p.lanesOf(page.form())
		page.readLight(module, rx, tx)
	}
	if p.misses > misses { // With no light, or that of other lanes, a dim one would seem mended.
		into.Module = nil
	}
}

// lanesOf returns the lanes of the module on which the port receives and sends,
// or none if it cannot be told from another port that shares the module.
func (p portVisit) lanesOf(plug form) (rx, tx []int) {
	data := p.read(mad.RegLanes)
	for lane := range int(min(mad.LanesWidth.Get(data), mad.ModuleLanes)) {
		rx, tx = append(rx, int(mad.LanesRx.Nth(lane, 32).Get(data))), append(tx, int(mad.LanesTx.Nth(lane, 32).Get(data)))
	}
	if mad.LanesSeparate.Get(data) == 0 {
		rx = tx
	}
	width := p.Link.Width.Lanes()
	if len(tx) == 0 && (width == plug.lanes || !p.Node.IsSwitch()) {
		tx = []int{0, 1, 2, 3, 4, 5, 6, 7}[:min(width, mad.ModuleLanes)]
		rx = tx
	}
	if slices.ContainsFunc(slices.Concat(rx, tx), func(lane int) bool { return lane >= mad.ModuleLanes }) {
		return nil, nil
	}
	// A lane that the link does not use may well be dark.
	if p.Link.Known() && width < len(tx) {
		return rx[:width], tx[:width]
	}
	return rx, tx
}

func (m modulePage) form() form {
	if code := mad.ModuleForm.Get(m); code < uint64(len(forms)) {
		return forms[code]
	}
	return form{}
}

func (m modulePage) medium() snapshot.Medium {
	// SFF-8636 has the technology in the high half of the byte, and CMIS in all of it.
	const firstCopper, lastCopper = 10, 15
	technology := mad.ModuleTechnology.Get(m)
	if !m.form().cmis {
		technology >>= 4
	}
	switch kind := mad.ModuleType.Get(m); {
	case kind == mad.ModulePassiveCopper:
		return snapshot.PassiveCopper
	case kind == mad.ModuleActiveCable && technology >= firstCopper && technology <= lastCopper:
		return snapshot.ActiveCopper
	case kind == mad.ModuleActiveCable:
		return snapshot.ActiveOptical
	case kind == mad.ModuleTransceiver:
		return snapshot.Transceiver
	}
	return snapshot.UnknownMedium
}

func (m modulePage) cable() snapshot.Cable {
	cable := snapshot.Cable{
		Medium: m.medium(), Form: m.form().name, Vendor: textOf(mad.ModuleVendor, m), Part: textOf(mad.ModulePart, m),
		Revision: textOf(mad.ModuleRevision, m), Serial: textOf(mad.ModuleSerial, m),
	}
	code := mad.ModuleLength.Get(m)
	metres := float64(code)
	if m.form().cmis {
		metres = float64(code&0x3f) * math.Pow10(int(code>>6)) / 10
	}
	// A transceiver, which does not know the length of its fibre, gives 0.
	if metres > 0 && m.form().name != "" {
		cable.Length = snapshot.Some(metres)
	}
	// Copper keeps its attenuation where light has its wavelength.
	if nm := uint16(mad.ModuleWavelength.Get(m)); nm > 0 && cable.Medium >= snapshot.ActiveOptical {
		cable.Wavelength = snapshot.Some(nm)
	}
	return cable
}

// measures goes by whether there are limits where the firmware is too old to say.
func (m modulePage) measures(monitor mad.Monitor) bool {
	if measured := mad.ModuleMonitors.Get(m); measured != 0 {
		return measured&monitor.Bit != 0
	}
	return monitor.High.Get(m) != monitor.Low.Get(m)
}

func (m modulePage) limits(monitor mad.Monitor, convert func(uint64) float64) snapshot.Maybe[snapshot.Limits] {
	if low, high := convert(monitor.Low.Get(m)), convert(monitor.High.Get(m)); low < high {
		return snapshot.Some(snapshot.Limits{Low: low, High: high})
	}
	return snapshot.Maybe[snapshot.Limits]{}
}

func (m modulePage) gauge(monitor mad.Monitor, convert func(uint64) float64) snapshot.Gauge {
	raw := monitor.Value.Get(m)
	if !m.measures(monitor) || raw == 0 {
		return snapshot.Gauge{}
	}
	return snapshot.Gauge{Maybe: snapshot.Some(convert(raw)), Limits: m.limits(monitor, convert)}
}

func (m modulePage) laneGauge(monitor mad.Monitor, lanes []int, convert func(uint64) float64) snapshot.LaneGauge {
	if !m.measures(monitor) || len(lanes) == 0 {
		return snapshot.LaneGauge{}
	}
	values := make([]float64, len(lanes))
	for i, lane := range lanes {
		values[i] = convert(monitor.Lane(lane).Get(m))
	}
	return snapshot.LaneGauge{Values: values, Limits: m.limits(monitor, convert)}
}

func (m modulePage) readLight(into *snapshot.Module, rx, tx []int) {
	if scale := mad.ModuleBiasScale.Get(m); scale <= 2 {
		into.Bias = m.laneGauge(mad.ModuleBias, tx, func(raw uint64) float64 { return float64(raw<<scale) / 500 })
	}
	convert := func(raw uint64) float64 { return float64(raw) / 1000 }
	switch m.powerUnit() {
	case unknownUnit:
		return
	case wholeDBm:
		into.WholeDBm, convert = true, fromDBm
	}
	into.RxPower, into.TxPower = m.laneGauge(mad.ModuleRxPower, rx, convert), m.laneGauge(mad.ModuleTxPower, tx, convert)
}

// A module measures from 0.1 µW to 6.5 mW, which is -40 to 8 dBm.
const darkDBm, brightestDBm = -40, 20

func fromDBm(raw uint64) float64 {
	if int16(raw) <= darkDBm {
		return 0
	}
	return math.Pow(10, float64(int16(raw))/10)
}

type powerUnit uint8

const (
	unknownUnit powerUnit = iota
	microwatts
	wholeDBm
)

// powerUnit tells by the figures themselves whether the firmware has heeded the
// request for µW. In dBm none is large, and in µW none is negative. The high
// limits are always large in µW, and the low ones always negative in dBm.
func (m modulePage) powerUnit() powerUnit {
	var least, most int16
	for _, monitor := range [...]mad.Monitor{mad.ModuleRxPower, mad.ModuleTxPower} {
		least, most = min(least, int16(monitor.Low.Get(m))), max(most, int16(monitor.High.Get(m)))
		for lane := range mad.ModuleLanes {
			value := int16(monitor.Lane(lane).Get(m))
			least, most = min(least, value), max(most, value)
		}
	}
	switch large, negative := most > brightestDBm, least < 0; {
	case large && !negative:
		return microwatts
	case negative && !large:
		return wholeDBm
	}
	return unknownUnit
}
