package diagnose

import (
	"fmt"
	"math"
	"slices"

	"pmdaib/internal/finding"
	"pmdaib/internal/snapshot"
)

// A lane is dimming once each of its last readings is fallDB below the dimmest
// of some earlier day. So noise, however much there is, can only delay a finding.
const (
	fallDB, recentReadings = 2, 3
	// mendedReadings in a row end that, or the first after the link has been down, as it is for a cleaning.
	mendedReadings = 12
	// slackDB is how much light must come back for a finding to end.
	slackDB = 0.5
	// darkDBm is the level 0 of [finding.Light].
	darkDBm = -41
)

// recentLight is what an end has shown since its link last came up.
type recentLight struct {
	// readings has the newest first.
	readings [recentReadings]struct{ received, sent finding.Light }
	// falls holds the last that were seen, and mended counts the readings since.
	falls  []fault
	mended int
}

// judgedLanes leaves out those that are dark because an end has not enabled them.
func judgedLanes(p *snapshot.Port) int {
	return min(max(p.Link.Width.Lanes(), p.Best.Width.Lanes()), finding.CableLanes)
}

// allDark is true of no link that is up. Either it was down when it was read, or its module does not measure what it claims to.
func allDark(lanes []float64) bool {
	const darkest = 1e-4 // mW, and all that a reading of -40 dBm can be
	return !slices.ContainsFunc(lanes, func(value float64) bool { return value > darkest })
}

func lightOf(module *snapshot.Module, lanes int) (received, sent finding.Light) {
	levels := func(milliwatts []float64) (light finding.Light) {
		milliwatts = milliwatts[:min(lanes, len(milliwatts))]
		if allDark(milliwatts) {
			return light
		}
		for lane, value := range milliwatts {
			light[lane] = uint16(math.Round(100 * (snapshot.DBm(value) - darkDBm)))
		}
		return light
	}
	if module == nil {
		return received, sent
	}
	return levels(module.RxPower.Values), levels(module.TxPower.Values)
}

func dBmOf(level uint16) float64 { return float64(level)/100 + darkDBm }

func (e *cableEnd) addLight(module *snapshot.Module, lanes int) {
	if module == nil {
		return
	}
	received, sent := lightOf(module, lanes)
	readings := &e.recent.readings
	copy(readings[1:], readings[:])
	readings[0].received, readings[0].sent = received, sent
	dimmest := func(known, next uint16) uint16 {
		if known == 0 || next == 0 {
			return known + next
		}
		return min(known, next)
	}
	for lane := range finding.CableLanes {
		e.Today.Received[lane], e.Today.Sent[lane] = dimmest(e.Today.Received[lane], received[lane]), dimmest(e.Today.Sent[lane], sent[lane])
	}
}

// direction is the way that light goes through a module.
type direction struct {
	verb    string
	trouble *trouble
	of      func(received, sent finding.Light) finding.Light
}

var (
	sending   = direction{"sends", &fadingLaser, func(_, sent finding.Light) finding.Light { return sent }}
	receiving = direction{"receives", &fadingLight, func(received, _ finding.Light) finding.Light { return received }}
)

// fall returns by how many dB a lane is below its best day, and that day. It is 0 if there is no telling.
func (e *cableEnd) fall(way direction, lane int) (decibels float64, best finding.CableDay) {
	var brightest uint16
	readings := e.recent.readings[:]
	if e.had(finding.Optics) { // One is enough to show that a known fault is still there.
		readings = readings[:1]
	}
	for _, reading := range readings {
		level := way.of(reading.received, reading.sent)[lane]
		if level == 0 {
			return 0, best
		}
		brightest = max(brightest, level)
	}
	best = e.brightestDay(way, lane)
	return max(0, dBmOf(way.of(best.Received, best.Sent)[lane])-dBmOf(brightest)), best
}

// brightestDay returns the last of a lane's best days.
func (e *cableEnd) brightestDay(way direction, lane int) (best finding.CableDay) {
	for _, day := range e.Days {
		if way.of(day.Received, day.Sent)[lane] >= way.of(best.Received, best.Sent)[lane] {
			best = day
		}
	}
	return best
}

// measure is something that a module has limits for.
type measure struct {
	name, unit string
	// text completes "The module at A", and takes the value in words.
	text string
	read func(*snapshot.Module) snapshot.LaneGauge
	// perLane is false for what the two ports of one module share.
	perLane bool
	// slack is how far within its limits a value must come for the finding to end.
	slack     float64
	low, high *trouble
}

const dBm = "dBm"

func asLanes(gauge snapshot.Gauge) snapshot.LaneGauge {
	if !gauge.Known {
		return snapshot.LaneGauge{}
	}
	return snapshot.LaneGauge{Values: []float64{gauge.Value}, Limits: gauge.Limits}
}

// measures has causes before their effects.
var measures = []measure{
	{
		name: "temperature_c", unit: "°C", text: "is at %s", slack: 2, low: &failingModule, high: &hotModule,
		read: func(m *snapshot.Module) snapshot.LaneGauge { return asLanes(m.Temperature) },
	},
	{
		name: "voltage_v", unit: "V", text: "is supplied with %s", slack: 0.02, low: &badSupply, high: &badSupply,
		read: func(m *snapshot.Module) snapshot.LaneGauge { return asLanes(m.Voltage) },
	},
	{
		name: "bias_ma", unit: "mA", text: "drives its laser with %s", slack: 0.2, low: &failingModule, high: &failingModule, perLane: true,
		read: func(m *snapshot.Module) snapshot.LaneGauge { return m.Bias },
	},
	{
		name: "tx_power_dbm", unit: dBm, text: "sends %s", slack: slackDB, low: &darkLaser, high: &failingModule, perLane: true,
		read: func(m *snapshot.Module) snapshot.LaneGauge { return m.TxPower },
	},
	{
		name: "rx_power_dbm", unit: dBm, text: "receives %s", slack: slackDB, low: &tooLittleLight, high: &tooMuchLight, perLane: true,
		read: func(m *snapshot.Module) snapshot.LaneGauge { return m.RxPower },
	},
}

// judgeModule returns the faults that the last reading shows in the module's own measurements.
func (e *cableEnd) judgeModule(l *look, p *snapshot.Port, device *snapshot.Device) (faults []fault) {
	module := e.last.Module
	if module == nil {
		return nil
	}
	for _, m := range measures {
		found := e.judgeLimits(m, judgedLanes(p))
		switch {
		case len(found) == 0:
		case !m.perLane && l.isToldElsewhere(e, found[0].trouble):
		case found[0].trouble == &hotModule && l.overheats(p.Node.GUID, device): // That is one finding, however many modules it heats.
		default:
			faults = append(faults, found...)
		}
	}
	e.recent.mended++
	if falls := e.findFalls(judgedLanes(p)); len(falls) > 0 || e.recent.mended >= mendedReadings {
		e.recent.falls, e.recent.mended = falls, 0
	}
	return append(faults, e.recent.falls...)
}

func (e *cableEnd) findFalls(lanes int) (faults []fault) {
	least, newest := float64(fallDB), e.recent.readings[0]
	if e.last.Module.WholeDBm { // Rounding alone can make one.
		least++
	}
	if e.had(finding.Optics) {
		least -= slackDB
	}
	for _, way := range []direction{sending, receiving} {
		for lane := range lanes {
			if fall, best := e.fall(way, lane); fall >= least {
				now := dBmOf(way.of(newest.received, newest.sent)[lane])
				faults = append(faults, fault{way.trouble, lane, figure("light_lost_db", math.Round(10*fall)/10,
					"the module at %s %s %.1f dBm on lane %d, at least %.1f dB less than on %s", e.Where, way.verb, now, lane, fall, dateOf(startOf(best)))})
			}
		}
	}
	return faults
}

func (e *cableEnd) judgeLimits(m measure, lanes int) (faults []fault) {
	read := m.read(e.last.Module)
	limits, known := read.Limits.Get()
	values := read.Values[:min(lanes, len(read.Values))]
	if !known || m.perLane && allDark(values) {
		return nil
	}
	scale, slack := func(value float64) float64 { return value }, 0.0
	if m.unit == dBm {
		scale = snapshot.DBm
	}
	if e.had(finding.Optics) {
		slack = m.slack
	}
	for lane, value := range values {
		value, trouble, limit := scale(value), m.low, scale(limits.Low)
		if value > scale(limits.High)-slack {
			trouble, limit = m.high, scale(limits.High)
		} else if value >= limit+slack {
			continue
		}
		text := fmt.Sprintf(m.text, fmt.Sprintf("%.3g %s", value, m.unit))
		if m.perLane {
			text += fmt.Sprintf(" on lane %d", lane)
		}
		faults = append(faults, fault{trouble, lane, figure(m.name, math.Round(100*value)/100, "the module at %s %s; its own limit is %.3g %s", e.Where, text, limit, m.unit)})
	}
	return faults
}

// isToldElsewhere reports whether another port of the same module, which is still in use, already has a trouble.
func (l *look) isToldElsewhere(e *cableEnd, trouble *trouble) bool {
	return slices.ContainsFunc(l.tracker.cables.byID[e.ID], func(other *cableEnd) bool {
		p := l.portAt(other.Place)
		return other != e && !other.Removed && other.Place.Node == e.Place.Node && p != nil && p.Expected &&
			slices.ContainsFunc(other.faults, func(f fault) bool { return f.trouble == trouble })
	})
}
