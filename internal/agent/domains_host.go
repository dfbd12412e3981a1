package agent

import (
	"context"
	"strconv"

	"pmdaib/internal/monitor"
	"pmdaib/internal/port"
	"pmdaib/mad"
	"pmdaib/pmda"
)

func hostDomains() []instanceDomain {
	return []instanceDomain{
		{
			serial: adapterInDom,
			help:   "RDMA devices of this machine\nEach is named as in /sys/class/infiniband.",
			list: func(_ context.Context, a *Agent, list *pmda.InstanceList) {
				for _, adapter := range a.monitor.Adapters() {
					list.Add(adapter.Instance, adapter.Name)
				}
			},
			labels: adapterLabels,
		},
		{
			serial: portInDom,
			help:   "Local or configured ports\nThese are the ports that the config names or, if it names none, this machine's, as DEVICE:PORT.",
			list: func(_ context.Context, a *Agent, list *pmda.InstanceList) {
				for _, p := range a.monitor.Ports() {
					list.Add(p.Instance, p.Name)
				}
			},
			labels: func(_ context.Context, a *Agent, labels *pmda.Labels) {
				for _, p := range a.monitor.Ports() {
					labels.Begin(p.Instance)
					addPortLabels(labels, p)
				}
			},
		},
		{
			serial: markInDom,
			help:   "Narrow hardware counters\nThese are the counters of the PortCounters attribute, numbered by their select bit.",
			list: func(_ context.Context, _ *Agent, list *pmda.InstanceList) {
				for counter, name := range markNames {
					list.Add(int32(counter), name)
				}
			},
		},
		{
			serial: laneInDom,
			help:   "Active lanes of local or configured ports\nEach is named PORT/laneN. Only links at FDR or faster have lane counters.",
			list: func(ctx context.Context, a *Agent, list *pmda.InstanceList) {
				a.eachHostLane(ctx, func(p *monitor.Port, lane int) {
					list.Add(laneInstance(p.Instance, lane), laneName(p.Name, lane))
				})
			},
			labels: func(ctx context.Context, a *Agent, labels *pmda.Labels) {
				a.eachHostLane(ctx, func(p *monitor.Port, lane int) {
					labels.Begin(laneInstance(p.Instance, lane))
					addPortLabels(labels, p)
					labels.AddInt("lane", int64(lane))
				})
			},
		},
	}
}

func adapterLabels(_ context.Context, a *Agent, labels *pmda.Labels) {
	for _, adapter := range a.monitor.Adapters() {
		adapter.NodeGUID.Want()
	}
	a.monitor.ReadFiles()
	for _, adapter := range a.monitor.Adapters() {
		labels.Begin(adapter.Instance)
		labels.Add("device", adapter.Name)
		if guid, ok := adapter.NodeGUID.Get(); ok {
			labels.Add("guid", guid.String())
		}
	}
}

// addPortLabels gives a configured port the device that it is read through.
func addPortLabels(labels *pmda.Labels, p *monitor.Port) {
	labels.Add("device", p.Via.Device)
	labels.AddInt("port", int64(p.Number))
	if p.GUID != 0 {
		labels.Add("guid", p.GUID.String())
	}
}

// laneInstance numbers a lane from its port, so that it needs no cache of its own.
func laneInstance(port int32, lane int) int32 { return port<<4 | int32(lane) }

func laneName(port string, lane int) string { return port + "/lane" + strconv.Itoa(lane) }

// countedLanes returns how many lanes of a port have counters.
func countedLanes(state *port.Port) int {
	if state == nil || state.Node == nil || state.Link.Speed < mad.FDR {
		return 0
	}
	return state.Link.Width.Lanes()
}

func (a *Agent) eachHostLane(ctx context.Context, visit func(p *monitor.Port, lane int)) {
	ports := a.monitor.Ports()
	a.monitor.Refresh(ctx, ports, needs(port.PortInfo))
	a.monitor.State.Lock()
	defer a.monitor.State.Unlock()
	for _, p := range ports {
		for lane := range countedLanes(p.State) {
			visit(p, lane)
		}
	}
}
