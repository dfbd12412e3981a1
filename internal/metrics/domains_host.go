package metrics

import (
	"math"
	"strconv"

	"pmdaib/internal/snapshot"
	"pmdaib/pmda"
)

func hostDomains() []instanceDomain {
	return []instanceDomain{
		{
			serial: adapterInDom,
			help:   "RDMA devices of this machine\nEach is named as in /sys/class/infiniband.",
			list: func(v *View, list *pmda.InstanceList) {
				for _, adapter := range v.source.Host().Adapters {
					list.Add(adapter.Instance, adapter.Name)
				}
			},
			labels: adapterLabels,
		},
		{
			serial: portInDom,
			help:   "Local or configured ports\nThese are the ports that the config names or, if it names none, this machine's, as DEVICE:PORT.",
			list: func(v *View, list *pmda.InstanceList) {
				for _, p := range v.source.Host().Ports {
					list.Add(p.Instance, p.Name)
				}
			},
			labels: func(v *View, labels *pmda.Labels) {
				for _, p := range v.source.Host().Ports {
					labels.Begin(p.Instance)
					addPortLabels(labels, p)
				}
			},
		},
		{
			serial: hiwatInDom,
			help:   "Narrow hardware counters\nThese are the counters of the PortCounters attribute, numbered by their select bit.",
			list: func(_ *View, list *pmda.InstanceList) {
				for counter, name := range hiwatNames {
					list.Add(int32(counter), name)
				}
			},
		},
		{
			serial: laneInDom,
			help:   "Active lanes of local or configured ports\nEach is named PORT/laneN. Only links at FDR or faster have lane counters.",
			list: func(v *View, list *pmda.InstanceList) {
				v.eachHostLane(func(p *snapshot.HostPort, lane int) {
					list.Add(laneInstance(p.Instance, lane), laneName(p.Name, lane))
				})
			},
			labels: func(v *View, labels *pmda.Labels) {
				v.eachHostLane(func(p *snapshot.HostPort, lane int) {
					labels.Begin(laneInstance(p.Instance, lane))
					addPortLabels(labels, p)
					labels.AddInt("lane", int64(lane))
				})
			},
		},
	}
}

func adapterLabels(v *View, labels *pmda.Labels) {
	for _, adapter := range v.source.Host().Adapters {
		adapter.NodeGUID.Want()
	}
	v.source.Read(v.ctx, &snapshot.Request{})
	for _, adapter := range v.source.Host().Adapters {
		labels.Begin(adapter.Instance)
		labels.Add("device", adapter.Name)
		if guid, ok := adapter.NodeGUID.Get(); ok {
			labels.Add("guid", guid.String())
		}
	}
}

// addPortLabels gives a configured port the device that it is read through.
func addPortLabels(labels *pmda.Labels, p *snapshot.HostPort) {
	labels.Add("device", p.Via.Device)
	labels.AddInt("port", int64(p.Number))
	if p.GUID != 0 {
		labels.Add("guid", p.GUID.String())
	}
}

const laneBits = 4

// laneInstance numbers a lane from its port, so that it needs no cache of its own.
func laneInstance(port int32, lane int) int32 { return port<<laneBits | int32(lane) }

func laneName(port string, lane int) string { return port + "/lane" + strconv.Itoa(lane) }

// numberedLanes returns how many lanes of a port are instances. That is none
// for a port whose own number, from somebody else's cache, leaves no room for them.
func numberedLanes(p *snapshot.Port) int {
	if p.Instance > math.MaxInt32>>laneBits {
		return 0
	}
	return p.CountedLanes()
}

func (v *View) eachHostLane(visit func(p *snapshot.HostPort, lane int)) {
	ports := v.source.Host().Ports
	request := snapshot.Request{Samples: make([]snapshot.Sample, len(ports)), Needs: needs(snapshot.PortInfo)}
	for i := range ports {
		request.Ports = append(request.Ports, i)
	}
	v.source.Read(v.ctx, &request)
	for i, p := range ports {
		for lane := 0; p.ByMAD && lane < numberedLanes(&request.Samples[i].Port); lane++ {
			visit(p, lane)
		}
	}
}
