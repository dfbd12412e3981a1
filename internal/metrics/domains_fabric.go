package metrics

import (
	"strings"

	"pmdaib/internal/snapshot"
	"pmdaib/internal/text/safetext"
	"pmdaib/pmda"
)

func (v *View) eachListedPort(visit func(*snapshot.Port)) {
	for _, swept := range v.fabrics() {
		for _, slot := range v.listed(swept) {
			visit(swept.Ports.At(slot))
		}
	}
}

// fabricPortName returns a port's instance name.
func fabricPortName(p *snapshot.Port) string {
	return strings.TrimSpace(snapshot.Key(p.Place()) + " " + safetext.Label(p.Node.Name))
}

func addFabricPortLabels(labels *pmda.Labels, p *snapshot.Port) {
	labels.Add("guid", snapshot.Key(p.Place())[:guidLength])
	labels.AddInt("port", int64(p.Number))
	labels.Add("node_type", string(p.Node.Role))
	// Names and cables change, and must not start a new series in pmseries.
	labels.AddOptional("node_name", safetext.Label(p.Node.Name))
	if p.Peer != nil {
		labels.AddOptional("peer", snapshot.Key(p.PeerPlace()))
		labels.AddOptional("peer_name", safetext.Label(p.Peer.Name))
	}
}

const guidLength = len("0x0123456789abcdef")

func fabricDomains() []instanceDomain {
	return []instanceDomain{
		{
			serial: fabricPortInDom,
			help:   "Ports of the fabric that are or were linked\nEach is named 0xNODEGUID:PORT, followed by the node's name. It keeps its number for life.",
			list:   listFabricPorts,
			labels: func(v *View, labels *pmda.Labels) {
				v.eachListedPort(func(p *snapshot.Port) {
					labels.Begin(p.Instance)
					addFabricPortLabels(labels, p)
				})
			},
		},
		{
			serial: fabricLaneInDom,
			help:   "Active lanes of the fabric's ports\nEach is named 0xNODEGUID:PORT/laneN. Only links at FDR or faster have lane counters.",
			list: func(v *View, list *pmda.InstanceList) {
				v.eachListedPort(func(p *snapshot.Port) {
					for lane := range numberedLanes(p) {
						list.Add(laneInstance(p.Instance, lane), laneName(snapshot.Key(p.Place()), lane))
					}
				})
			},
			labels: func(v *View, labels *pmda.Labels) {
				v.eachListedPort(func(p *snapshot.Port) {
					for lane := range numberedLanes(p) {
						labels.Begin(laneInstance(p.Instance, lane))
						addFabricPortLabels(labels, p)
						labels.AddInt("lane", int64(lane))
					}
				})
			},
		},
		{
			serial: fabricInDom,
			help:   "Fabrics that the agent sweeps\nThere is one for each fabric line of the config, named for its local port.",
			list: func(v *View, list *pmda.InstanceList) {
				for _, swept := range v.fabrics() {
					list.Add(swept.instance, swept.name)
				}
			},
			labels: func(v *View, labels *pmda.Labels) {
				for _, swept := range v.fabrics() {
					labels.Begin(swept.instance)
					labels.Add("fabric", swept.name)
				}
			},
		},
	}
}

func listFabricPorts(v *View, list *pmda.InstanceList) {
	for _, swept := range v.fabrics() {
		slots := v.listed(swept)
		if instance, byNumber := list.WantedNumber(); byNumber {
			slots = swept.find(slots, instance)
		} else if name, byName := list.WantedName(); byName {
			instance, known := v.FabricPorts.Lookup(name)
			if !known {
				return
			}
			slots = swept.find(slots, instance)
		}
		for _, slot := range slots {
			p := swept.Ports.At(slot)
			list.Add(p.Instance, fabricPortName(p))
		}
	}
}
