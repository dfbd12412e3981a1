package metrics

import (
	"slices"
	"time"

	"github.com/performancecopilot/speed/v4"

	"pmdaib/internal/finding"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
	"pmdaib/pmda"
)

// fetch is the work on one request. Each metric first arms what it needs, then
// all of that is read together, and then each metric emits its values.
type fetch struct {
	*View
	request *pmda.FetchRequest
	// The values go to result or, for Prometheus, to sink.
	result *pmda.Result
	sink   func(instance int32, v value)
	// reading gathers the local and configured ports, and what is needed of them.
	reading                snapshot.Request
	fabricNeeds            snapshot.Needs
	choseHost, choseFabric bool
	valueType              speed.MetricType // of the metric being emitted
	port                   portView         // the local or configured port that it is at
	readAt                 time.Time
	// These are nil until a metric needs them.
	remembered      *clientMemory
	news, briefNews map[int32]finding.Severity
}

// Fetch adds the values of the requested metrics to result.
func (v *View) Fetch(request *pmda.FetchRequest, result *pmda.Result) {
	f := &fetch{View: v, request: request, result: result}
	result.Reserve(f.prepare())
	f.read()
	for _, id := range request.PMIDs {
		if m, err := v.metric(id); err == nil {
			result.Begin(id)
			f.valueType = m.typeFor(v.numericGUIDs)
			m.emit(f)
		}
	}
}

// prepare arms the metrics, and returns how many totals of fabric ports they need.
func (f *fetch) prepare() (totals int) {
	for _, id := range f.request.PMIDs {
		if m, err := f.metric(id); err == nil && m.arm != nil {
			m.arm(f)
		}
	}
	f.reading.Client = snapshot.Client{Connection: f.request.Client.Slot, Context: f.request.Client.Context}
	for _, swept := range f.swept {
		if len(swept.wanted) > 0 && f.fabricNeeds.Update != 0 {
			f.reading.Fabrics = append(f.reading.Fabrics, swept.request(f.fabricNeeds))
			totals += len(swept.totals)
		}
	}
	return totals
}

func (f *fetch) read() {
	f.source.Read(f.ctx, &f.reading)
	f.readAt = time.Now()
}

func (f *fetch) selection(serial inDomSerial) *pmda.Selection {
	return f.request.Profile.Select(f.inDom(serial))
}

// wants returns the test for whether a port is wanted by some metric, for
// itself or for one of its lanes. It is nil if every port is.
func (f *fetch) wants(portDomain, laneDomain inDomSerial) func(instance int32) bool {
	var ports, lanes *pmda.Selection
	for _, id := range f.request.PMIDs {
		switch m, err := f.metric(id); {
		case err != nil:
		case m.inDom == portDomain:
			ports = f.selection(portDomain)
		case m.inDom == laneDomain:
			lanes = f.selection(laneDomain)
		}
	}
	if ports != nil && ports.All() || lanes != nil && lanes.All() {
		return nil
	}
	return func(instance int32) bool {
		wanted := ports != nil && ports.Has(instance)
		for lane := 0; !wanted && lanes != nil && lane < mad.MaxLanes; lane++ {
			wanted = lanes.Has(laneInstance(instance, lane))
		}
		return wanted
	}
}

// portView is a port as one fetch sees it, whether it is local, configured or
// discovered. It is valid only during the call that it is passed to.
type portView struct {
	*snapshot.Port
	snapshot.Status
	// totals holds those of the counters in held, in order.
	totals   []uint64
	held     mad.CounterSet
	optional *snapshot.Optional

	// These are set for a local or configured port,
	host   *snapshot.HostPort
	sample *snapshot.Sample
	// and these for a discovered one.
	fabric *fabricView
	slot   int32
}

func viewOf(sample *snapshot.Sample, host *snapshot.HostPort) portView {
	return portView{
		Port: &sample.Port, Status: sample.Status, totals: sample.Totals[:], held: mad.AllCounters,
		optional: sample.Optional, host: host, sample: sample,
	}
}

// sum adds up counters, if all of them have a value.
func (v *portView) sum(counters mad.CounterSet) value {
	if v.Valid()&counters != counters {
		return noValue
	}
	var total uint64
	for c := range counters.All() {
		total += v.totals[(v.held & (1<<c - 1)).Len()]
	}
	return number(total)
}

// portKind says which ports a metric is about, so that one row can serve both kinds.
type portKind struct {
	prefix       string
	ports, lanes inDomSerial
	// need chooses the ports in the client's profile, and adds to what is read of them.
	need func(*fetch, snapshot.Needs)
	each func(*fetch, func(*portView))
	// forgetLoss is the help that says how to give up on a link.
	forgetLoss string
}

var (
	hostPorts = portKind{
		"port.", portInDom, laneInDom, (*fetch).needOfHostPorts, (*fetch).eachHostPort,
		"Root may store 0 for a link that is not to come back.",
	}
	fabricPorts = portKind{
		"fabric.port.", fabricPortInDom, fabricLaneInDom, (*fetch).needOfFabricPorts, (*fetch).eachFabricPort,
		"Accepting a new baseline gives up on the links that are down.",
	}
)

func needs(update snapshot.Update) snapshot.Needs { return snapshot.Needs{Update: update} }

func (p portKind) arm(need snapshot.Needs) func(*fetch) { return func(f *fetch) { p.need(f, need) } }

// metric returns the row for a metric that has one value a port.
func (p portKind) metric(leaf string, id metricID, k kind, need snapshot.Needs, help string, get func(*portView) value) metric {
	return metric{
		name: p.prefix + leaf, id: id, kind: k, inDom: p.ports, help: help, arm: p.arm(need),
		emit: func(f *fetch) {
			selection := f.selection(p.ports)
			p.each(f, func(v *portView) {
				if selection.Has(v.Instance) {
					f.add(v.Instance, get(v))
				}
			})
		},
	}
}

func (f *fetch) needOfHostPorts(need snapshot.Needs) {
	f.reading.Needs = f.reading.Needs.And(need)
	if f.choseHost {
		return
	}
	f.choseHost = true
	wanted := f.wants(portInDom, laneInDom)
	for i, p := range f.source.Host().Ports {
		if wanted == nil || wanted(p.Instance) {
			f.reading.Ports = append(f.reading.Ports, i)
		}
	}
	f.samples = slices.Grow(f.samples[:0], len(f.reading.Ports))[:len(f.reading.Ports)]
	f.reading.Samples = f.samples
}

func (f *fetch) eachHostPort(visit func(*portView)) {
	ports := f.source.Host().Ports
	for i, index := range f.reading.Ports {
		f.port = viewOf(&f.reading.Samples[i], ports[index])
		visit(&f.port)
	}
}

func (f *fetch) needOfFabricPorts(need snapshot.Needs) {
	f.fabricNeeds = f.fabricNeeds.And(need)
	if f.choseFabric {
		return
	}
	f.choseFabric = true
	wanted := f.wants(fabricPortInDom, fabricLaneInDom)
	for _, swept := range f.fabrics() {
		swept.wanted = f.listed(swept)
		if wanted != nil {
			swept.wanted = slices.DeleteFunc(slices.Clone(swept.wanted), func(slot int32) bool { return !wanted(swept.Ports.At(slot).Instance) })
		}
	}
}

func (f *fetch) eachFabricPort(visit func(*portView)) {
	for _, swept := range f.fabrics() {
		v, columns := portView{fabric: swept, held: swept.held}, swept.held.Len()
		for i, slot := range swept.wanted {
			v.slot, v.Port = slot, swept.Ports.At(slot)
			if swept.statuses != nil {
				v.Status, v.totals = swept.statuses[i], swept.totals[i*columns:]
			}
			if swept.optional != nil {
				v.optional = swept.optional[i]
			}
			if swept.fresh != nil && swept.fresh[i] != nil {
				v.Port = swept.fresh[i]
			}
			visit(&v)
		}
	}
}
