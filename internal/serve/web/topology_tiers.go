package web

import (
	"strings"

	"pmdaib/internal/fabric"
	"pmdaib/mad"
)

// TiersOf names the tier in which the map draws each switch, in one word such as leaf or spine.
func TiersOf(topology *fabric.Topology) map[mad.GUID]string {
	indexes := map[*fabric.Node]int{}
	for _, node := range topology.Nodes {
		if node.IsSwitch() {
			indexes[node] = len(indexes)
		}
	}
	switches := make([]vertex, len(indexes))
	for port := range topology.LinkedPorts() {
		if !port.Node.IsSwitch() {
			continue
		}
		switch near := &switches[indexes[port.Node]]; port.Peer.Node.Role() {
		case fabric.Switch:
			near.join(indexes[port.Peer.Node])
		case fabric.CA, fabric.Router:
			near.hosts++
		case fabric.Aggregation: // inside the switch, so it says nothing of its place
		}
	}
	names, tiers := assignTiers(switches), map[mad.GUID]string{}
	for node, index := range indexes {
		tiers[node.GUID] = strings.ReplaceAll(strings.ToLower(names[switches[index].tier]), " ", "_")
	}
	return tiers
}
