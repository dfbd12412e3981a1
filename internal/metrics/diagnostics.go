package metrics

import (
	"fmt"
	"slices"

	"github.com/performancecopilot/speed/v4"

	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// measureKind is for what PCP has no unit for, so each help names its own.
var measureKind = instant(speed.DoubleType, nil)

func diagnosticMetrics() []metric {
	return slices.Concat(
		diagnosed{&hostPorts, diagnosticCluster}.metrics(), diagnosed{&fabricPorts, fabricDiagnosticCluster}.metrics(), deviceMetrics(),
	)
}

// diagnosed makes the rows of what vendor MADs tell of one kind of port.
type diagnosed struct {
	*portKind
	cluster uint32
}

func (d diagnosed) metrics() []metric { return slices.Concat(d.moduleMetrics(), d.errorMetrics()) }

// row returns a metric of ports that have a reading. Those of a fabric come from its snapshot, and send nothing.
func (d diagnosed) row(leaf string, item uint32, k kind, want func(*snapshot.AdapterRequest), help string, emit func(*fetch, *portView, *snapshot.PortDiagnostics)) metric {
	return metric{
		name: d.prefix + leaf, id: metricID{d.cluster, item}, kind: k, inDom: d.ports, help: help,
		arm: func(f *fetch) {
			d.need(f, snapshot.Needs{})
			if d.portKind == &hostPorts {
				want(f.adapterRequest())
			}
		},
		emit: func(f *fetch) {
			d.each(f, func(v *portView) {
				if reading := f.diagnosticsOf(v); reading != nil {
					emit(f, v, reading)
				}
			})
		},
	}
}

func (d diagnosed) ofPort(leaf string, item uint32, k kind, want func(*snapshot.AdapterRequest), help string, get func(*snapshot.PortDiagnostics) value) metric {
	return d.row(leaf, item, k, want, help, func(f *fetch, v *portView, reading *snapshot.PortDiagnostics) {
		f.add(v.Instance, get(reading).when(f.selection(d.ports).Has(v.Instance)))
	})
}

func (d diagnosed) ofLane(leaf string, item uint32, k kind, want func(*snapshot.AdapterRequest), help string, get func(*snapshot.PortDiagnostics, int) value) metric {
	m := d.row(leaf, item, k, want, help, func(f *fetch, v *portView, reading *snapshot.PortDiagnostics) {
		selection := f.selection(d.lanes)
		for lane := range numberedLanes(v.Port) {
			instance := laneInstance(v.Instance, lane)
			f.add(instance, get(reading, lane).when(selection.Has(instance)))
		}
	})
	arm := m.arm
	m.inDom, m.arm = d.lanes, func(f *fetch) {
		arm(f)
		if d.portKind == &hostPorts { // The link's width says which lanes there are.
			d.need(f, needs(snapshot.PortInfo))
		}
	}
	return m
}

func wantModules(r *snapshot.AdapterRequest) { r.Modules = true }
func wantLinks(r *snapshot.AdapterRequest)   { r.Links = true }

// adapterRequest asks for the local ports that are in the client's profile, or whose adapter is.
func (f *fetch) adapterRequest() *snapshot.AdapterRequest {
	if f.reading.Adapters != nil {
		return f.reading.Adapters
	}
	request := &snapshot.AdapterRequest{}
	request.Wants = func(p *snapshot.HostPort) bool {
		host := f.source.Host()
		chosen := slices.ContainsFunc(f.reading.Ports, func(index int) bool { return host.Ports[index] == p })
		return chosen && (request.Modules || request.Links) || request.Health && slices.ContainsFunc(host.Adapters, func(a snapshot.Adapter) bool {
			return a.Device == p.Local.Device && f.selection(adapterInDom).Has(a.Instance)
		})
	}
	f.reading.Adapters = request
	return request
}

func (f *fetch) diagnosticsOf(v *portView) *snapshot.PortDiagnostics {
	if v.host != nil {
		return f.reading.Adapters.Readings[v.Instance].Port(v.host.Number)
	}
	if !v.fabric.Reachable {
		return nil
	}
	return v.fabric.Diagnostics.Port(v.Place())
}

func measured(m snapshot.Maybe[float64]) value { return fraction(m.Value).when(m.Known) }

func textIfAny(s string) value { return text(s).when(s != "") }

func (d diagnosed) moduleMetrics() []metric {
	type module = snapshot.Module
	row := func(leaf string, item uint32, k kind, help string, get func(*module) value) metric {
		return d.ofPort(leaf, item, k, wantModules, help, func(p *snapshot.PortDiagnostics) value {
			if p.Module == nil {
				return noValue
			}
			return get(p.Module)
		})
	}
	metrics := []metric{
		row("cable.type", 0, textKind, "Kind of cable: passive copper, active copper, active optical or transceiver",
			func(m *module) value { return text(m.Medium.String()).when(m.Medium != snapshot.UnknownMedium) }),
		row("cable.form", 1, textKind, "Kind of plug, such as QSFP28 or OSFP", func(m *module) value { return textIfAny(m.Form) }),
		row("cable.vendor", 2, textKind, "Maker of the cable or transceiver", func(m *module) value { return textIfAny(m.Vendor) }),
		row("cable.part", 3, textKind, "Part number of the cable or transceiver", func(m *module) value { return textIfAny(m.Part) }),
		row("cable.revision", 4, textKind, "Revision of the cable or transceiver", func(m *module) value { return textIfAny(m.Revision) }),
		row("cable.serial", 5, textKind, "Serial number of the cable or transceiver", func(m *module) value { return textIfAny(m.Serial) }),
		row("cable.length", 6, discrete(speed.DoubleType), "Length of the cable, in metres\nA transceiver does not know that of its fibre.",
			func(m *module) value { return measured(m.Length) }),
		row("cable.wavelength", 7, discrete(speed.Uint32Type), "Wavelength of the light, in nm",
			func(m *module) value { return number(m.Wavelength.Value).when(m.Wavelength.Known) }),
	}
	limits := func(leaf string, item uint32, what string, get func(*module) snapshot.Maybe[snapshot.Limits]) {
		metrics = append(metrics,
			row("module.limit."+leaf+".low", item+1, discrete(speed.DoubleType), "The module's lower alarm limit for "+what,
				func(m *module) value { return fraction(get(m).Value.Low).when(get(m).Known) }),
			row("module.limit."+leaf+".high", item+2, discrete(speed.DoubleType), "The module's upper alarm limit for "+what,
				func(m *module) value { return fraction(get(m).Value.High).when(get(m).Known) }))
	}
	gauge := func(leaf string, item uint32, what, help string, get func(*module) *snapshot.Gauge) {
		metrics = append(metrics, row("module."+leaf, item, measureKind, help, func(m *module) value { return measured(get(m).Maybe) }))
		limits(leaf, item, what, func(m *module) snapshot.Maybe[snapshot.Limits] { return get(m).Limits })
	}
	lanes := func(leaf string, item uint32, what, help string, get func(*module) *snapshot.LaneGauge) {
		metrics = append(metrics, d.ofLane("module."+leaf, item, measureKind, wantModules, help, func(p *snapshot.PortDiagnostics, lane int) value {
			if p.Module == nil || lane >= len(get(p.Module).Values) {
				return noValue
			}
			return fraction(get(p.Module).Values[lane])
		}))
		limits(leaf, item, what, func(m *module) snapshot.Maybe[snapshot.Limits] { return get(m).Limits })
	}
	const lightHelp = "\nCopper has no value, and a dark lane is 0. Older firmware rounds it to whole dBm."
	gauge("temperature", 10, "its temperature, in degrees Celsius", "Temperature of the module, in degrees Celsius", func(m *module) *snapshot.Gauge { return &m.Temperature })
	gauge("voltage", 13, "its supply, in volts", "Supply of the module, in volts", func(m *module) *snapshot.Gauge { return &m.Voltage })
	lanes("rx_power", 16, "light received, in mW", "Light received on one lane, in mW"+lightHelp, func(m *module) *snapshot.LaneGauge { return &m.RxPower })
	lanes("tx_power", 19, "light sent, in mW", "Light sent on one lane, in mW"+lightHelp, func(m *module) *snapshot.LaneGauge { return &m.TxPower })
	lanes("bias", 22, "a laser's current, in mA", "Current through the laser of one lane, in mA", func(m *module) *snapshot.LaneGauge { return &m.Bias })
	return metrics
}

func (d diagnosed) errorMetrics() []metric {
	type (
		port   = snapshot.PortDiagnostics
		errors = snapshot.BitErrors
		plr    = snapshot.Retransmissions
	)
	row := func(leaf string, item uint32, k kind, help string, get func(*port) value) metric {
		return d.ofPort(leaf, item, k, wantLinks, help, get)
	}
	bits := func(leaf string, item uint32, k kind, help string, get func(*errors) value) metric {
		return row("ber."+leaf, item, k, help, whereSet(func(p *port) *errors { return p.Errors }, get))
	}
	resends := func(leaf string, item uint32, help string, get func(*plr) uint64) metric {
		return row("plr."+leaf, item, countKind, help, whereSet(func(p *port) *plr { return p.Retransmissions }, func(r *plr) value { return number(get(r)) }))
	}
	down := func(leaf string, item uint32, help string, get func(*snapshot.LinkDown) value) metric {
		return row("last_down."+leaf, item, textKind, help, whereSet(func(p *port) *snapshot.LinkDown { return p.LinkDown }, get))
	}
	const (
		ratioHelp = "\nThis is the firmware's own figure, to one digit, since the port's counts were last cleared. " +
			"Once the agent has seen the cable replaced, it is worked out from the counts since then. " +
			"For any other period, divide the rise in errors by that in ber.received_bits."
		plrHelp = "\nOnly a link whose FEC goes with physical layer retransmission has a value."
	)
	metrics := []metric{
		bits("raw", 30, measureKind, "Bit error ratio before FEC"+ratioHelp, func(e *errors) value { return measured(e.Raw) }),
		bits("effective", 31, measureKind, "Bit error ratio after FEC"+ratioHelp, func(e *errors) value { return measured(e.Effective) }),
		bits("symbol", 32, measureKind, "Bit error ratio after FEC and retransmission"+ratioHelp, func(e *errors) value { return measured(e.Symbol) }),
		bits("period", 33, secondsKind, "Time that the bit error ratios and the FEC margin cover", func(e *errors) value { return fraction(e.Age.Seconds()) }),
		bits("received_bits", 34, countKind, "Bits that the physical layer has received, traffic or not", func(e *errors) value { return number(e.Total.Received) }),
		bits("raw_errors", 35, countKind, "Bits received wrongly, before FEC", func(e *errors) value { return number(e.Total.Raw()) }),
		bits("effective_errors", 36, countKind, "Errors that FEC has not corrected",
			func(e *errors) value { return number(e.Total.Effective.Value).when(e.Total.Effective.Known) }),
		bits("symbol_errors", 37, countKind, "Errors that neither FEC nor retransmission has corrected", func(e *errors) value { return number(e.Total.Symbol) }),
		d.ofLane("ber.lane_errors", 38, countKind, wantLinks, "Bits received wrongly on one lane, before FEC", func(p *port, lane int) value {
			if p.Errors == nil || lane >= len(p.Errors.Total.RawByLane) {
				return noValue
			}
			return number(p.Errors.Total.RawByLane[lane])
		}),
		row("ber.fec_mode", 39, textKind, "Forward error correction of the link, such as RS(544,514)",
			func(p *port) value { return text(p.FEC.Value.String()).when(p.FEC.Known) }),
		row("ber.fec_margin", 40, gaugeKind, "How many more bad symbols the worst FEC block could have had and still been corrected",
			func(p *port) value {
				margin, known := p.Margin()
				return number(margin).when(known)
			}),
		resends("received", 50, "Codewords received"+plrHelp, func(r *plr) uint64 { return r.Received }),
		resends("rejected", 51, "Codewords received and rejected"+plrHelp, func(r *plr) uint64 { return r.Rejected }),
		resends("uncorrectable", 52, "Codewords received that FEC could not correct"+plrHelp, func(r *plr) uint64 { return r.Uncorrectable }),
		resends("sent", 53, "Codewords sent"+plrHelp, func(r *plr) uint64 { return r.Sent }),
		resends("resent", 54, "Codewords sent again"+plrHelp, func(r *plr) uint64 { return r.Resent }),
		resends("events", 55, "Times that the port began to send codewords again"+plrHelp, func(r *plr) uint64 { return r.Events }),
		down("reason", 60, "Why the link last went down, as this end saw it\nIt is none for a link that never has.",
			func(l *snapshot.LinkDown) value { return text(l.Local.String()) }),
		down("peer_reason", 61, "Why the link last went down, as the other end has told it", func(l *snapshot.LinkDown) value { return text(l.Remote.String()) }),
		down("blame", 62, "Whose receiver last took the link down: local or remote", func(l *snapshot.LinkDown) value {
			if l.Blame == mad.BlameLocal {
				return text("local")
			}
			return text("remote").when(l.Blame == mad.BlameRemote)
		}),
	}
	const firstBinItem, mostCorrected = 70, 15
	for symbols := range uint8(mostCorrected + 1) {
		metrics = append(metrics, row(fmt.Sprint("ber.histogram.symbols", symbols), firstBinItem+uint32(symbols), countKind,
			"FEC blocks in which this many symbols were corrected\nA bin that spans several numbers is served under its highest.",
			func(p *port) value {
				if i := slices.IndexFunc(p.Histogram, func(bin snapshot.Bin) bool { return bin.High == symbols }); i >= 0 {
					return number(p.Histogram[i].Total)
				}
				return noValue
			}))
	}
	if d.portKind == &fabricPorts {
		metrics = append(metrics, row("ber.age", 41, secondsKind, "Time since the port's cable and bit errors were read",
			func(p *port) value { return ageOf(p.At).when(p.Module != nil || p.Errors != nil) }))
	}
	return metrics
}

// whereSet has no value where a part of a reading is missing.
func whereSet[Part any](part func(*snapshot.PortDiagnostics) *Part, get func(*Part) value) func(*snapshot.PortDiagnostics) value {
	return func(p *snapshot.PortDiagnostics) value {
		if set := part(p); set != nil {
			return get(set)
		}
		return noValue
	}
}
