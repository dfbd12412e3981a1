package agent

import (
	"context"
	"hash/maphash"
	"sync"
	"time"

	"github.com/performancecopilot/speed/v4"

	"pmdaib/internal/collector"
	"pmdaib/internal/monitor"
	"pmdaib/internal/port"
	"pmdaib/mad"
	"pmdaib/pmda"
)

// fetch is the work on one request. Each metric first arms what it needs, then
// all of that is read together, and then each metric emits its values.
type fetch struct {
	agent   *Agent
	ctx     context.Context
	request *pmda.FetchRequest
	result  *pmda.Result
	start   time.Time

	host, fabric portSet
	readings     []*reading // one for each fabric with a wanted port
	totals       map[*collector.Collector]*collector.Totals
	scored       scoredFabrics
	valueType    speed.MetricType // of the metric being emitted
}

// portSet is the ports of one instance domain that a fetch wants.
type portSet struct {
	serial   inDomSerial
	lanes    inDomSerial
	selected bool
	views    []portView
	needs    monitor.Needs
}

// portView is a port as one fetch may see it. Metrics that local and fabric
// ports share use only state, since and fresh.
type portView struct {
	instance int32
	// fresh is the counters that have a value for this fetch.
	fresh mad.CounterSet
	state *port.Port // nil for a fabric port that was never reached
	*reading
	host   *monitor.Port
	fabric *collector.Port
}

// reading is what the ports of one source have in common.
type reading struct {
	collector.Served
	collector *collector.Collector // nil for local and configured ports
	inTouch   bool
	ports     []*collector.Port
}

// Fetch implements [pmda.Handler].
func (a *Agent) Fetch(request *pmda.FetchRequest, result *pmda.Result) error {
	start := time.Now()
	ctx, end := a.begin()
	defer end()
	f := &a.fetch
	*f = fetch{
		agent: a, ctx: ctx, request: request, result: result, start: start,
		host:   portSet{serial: portInDom, lanes: laneInDom, views: f.host.views[:0]},
		fabric: portSet{serial: fabricPortInDom, lanes: fabricLaneInDom, views: f.fabric.views[:0]},
	}
	for _, id := range request.PMIDs {
		if m, err := a.metric(id); err == nil && m.arm != nil {
			m.arm(f)
		}
	}
	f.read()

	unlock := a.lockState()
	f.host.markFresh()
	f.fabric.markFresh()
	for _, id := range request.PMIDs {
		if m, err := a.metric(id); err == nil {
			result.Begin(id)
			f.valueType = m.typeFor(a.numericGUIDs)
			m.emit(f)
		}
	}
	unlock()
	f.scored.close()
	a.timings.recordFetch(time.Since(start))
	return nil
}

// lockState holds still everything that changes in the background.
func (a *Agent) lockState() (unlock func()) {
	collectors := a.monitor.Collectors()
	for _, c := range collectors {
		c.Lock()
	}
	a.monitor.State.Lock()
	return func() {
		a.monitor.State.Unlock()
		for _, c := range collectors {
			c.Unlock()
		}
	}
}

func (f *fetch) selection(serial inDomSerial) *pmda.Selection {
	return f.request.Profile.Select(f.agent.inDom(serial))
}

// wants returns the test for whether a port is wanted by some metric, for
// itself or for one of its lanes.
func (f *fetch) wants(set *portSet) func(instance int32) bool {
	var ports, lanes *pmda.Selection
	for _, id := range f.request.PMIDs {
		switch m, err := f.agent.metric(id); {
		case err != nil:
		case m.inDom == set.serial:
			ports = f.selection(set.serial)
		case m.inDom == set.lanes:
			lanes = f.selection(set.lanes)
		}
	}
	return func(instance int32) bool {
		wanted := ports != nil && ports.Has(instance)
		for lane := 0; !wanted && lanes != nil && lane < mad.MaxLanes; lane++ {
			wanted = lanes.Has(laneInstance(instance, lane))
		}
		return wanted
	}
}

// hostPorts returns the local or configured ports in the client's profile.
func (f *fetch) hostPorts() *portSet {
	set := &f.host
	if !set.selected {
		set.selected = true
		wanted, shared := f.wants(set), &reading{Served: collector.Served{Since: f.start, Rates: true}}
		for _, p := range f.agent.monitor.Ports() {
			if wanted(p.Instance) {
				set.views = append(set.views, portView{instance: p.Instance, state: p.State, reading: shared, host: p})
			}
		}
	}
	return set
}

// fabricPorts returns the fabric ports in the client's profile.
func (f *fetch) fabricPorts() *portSet {
	set := &f.fabric
	if !set.selected {
		set.selected = true
		wanted, readings := f.wants(set), map[*collector.Collector]*reading{}
		var shared *reading
		for _, entry := range f.agent.fabricIndex(f.ctx) {
			if !wanted(entry.Instance) {
				continue
			}
			if shared == nil || shared.collector != entry.collector {
				if shared = readings[entry.collector]; shared == nil {
					shared = &reading{collector: entry.collector}
					readings[entry.collector] = shared
					f.readings = append(f.readings, shared)
				}
			}
			shared.add(entry.Port)
			set.views = append(set.views, portView{instance: entry.Instance, reading: shared, fabric: entry.Port})
		}
	}
	return set
}

// add keeps just enough of the wanted ports for the collector to tell few from many.
func (r *reading) add(p *collector.Port) {
	if len(r.ports) <= collector.MaxDirect {
		r.ports = append(r.ports, p)
	}
}

// read does the reading that the metrics have armed. A sweep can take most of a
// second, so the local ports come after it, lest they age meanwhile.
func (f *fetch) read() {
	if want := f.fabric.needs.Update; want != 0 {
		ctx := f.ctx
		if f.host.needs.Update != 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithDeadline(ctx, f.start.Add(collector.HoldLimit-hostReserve))
			defer cancel()
		}
		stream := collector.StreamID{Client: f.request.Client.Slot, Request: f.signature()}
		var reading sync.WaitGroup
		for _, r := range f.readings {
			reading.Go(func() { r.Served = r.collector.Read(ctx, stream, r.ports, want) })
		}
		reading.Wait()
	}
	ports := f.agent.hostScratch[:0]
	for i := range f.host.views {
		ports = append(ports, f.host.views[i].host)
	}
	f.agent.hostScratch = ports
	f.agent.monitor.Refresh(f.ctx, ports, f.host.needs)
}

// hostReserve is the part of a fetch's time that a sweep leaves to the local ports.
const hostReserve = 200 * time.Millisecond

var signatureSeed = maphash.MakeSeed()

// signature is the same for each repeat of a client's request.
func (f *fetch) signature() uint64 {
	var hash maphash.Hash
	hash.SetSeed(signatureSeed)
	maphash.WriteComparable(&hash, f.request.Client.Context)
	for _, id := range f.request.PMIDs {
		maphash.WriteComparable(&hash, id)
	}
	if !f.selection(fabricPortInDom).All() && len(f.fabric.views) > 0 {
		maphash.WriteComparable(&hash, f.fabric.views[0].instance)
	}
	return hash.Sum64()
}

// markFresh needs the state locked.
func (s *portSet) markFresh() {
	var last *reading
	for i := range s.views {
		view := &s.views[i]
		switch {
		case view.fabric != nil:
			if view.state, view.fresh = view.Of(view.fabric); view.reading != last {
				last, view.inTouch = view.reading, view.collector.InTouch()
			}
		case view.state != nil && s.needs.Update != 0:
			view.fresh = view.state.Counters.Fresh(view.Since)
		}
	}
}

// portKind says which ports a metric is about, so that one row can serve both.
type portKind struct {
	prefix string
	ports  inDomSerial
	lanes  inDomSerial
	choose func(*fetch) *portSet
}

var (
	hostPorts   = portKind{"port.", portInDom, laneInDom, (*fetch).hostPorts}
	fabricPorts = portKind{"fabric.port.", fabricPortInDom, fabricLaneInDom, (*fetch).fabricPorts}
)

func needs(update port.Update) monitor.Needs { return monitor.Needs{Update: update} }

func needsCounters(counters mad.CounterSet) monitor.Needs {
	return monitor.Needs{Update: port.UpdateFor(counters), Counters: counters}
}

func (p portKind) arm(need monitor.Needs) func(*fetch) {
	return func(f *fetch) {
		set := p.choose(f)
		set.needs.Update |= need.Update
		set.needs.Counters |= need.Counters
	}
}

// metric returns the row for a metric that has one value a port.
func (p portKind) metric(leaf string, id metricID, k kind, need monitor.Needs, help string, get func(*portView) value) metric {
	return metric{
		name: p.prefix + leaf, id: id, kind: k, inDom: p.ports, help: help, arm: p.arm(need),
		emit: func(f *fetch) {
			views, selection := p.choose(f).views, f.selection(p.ports)
			all := selection.All()
			for i := range views {
				if view := &views[i]; all || selection.Has(view.instance) {
					f.add(view.instance, get(view))
				}
			}
		},
	}
}
