package fabric

import "pmdaib/mad"

// Role is what a node is for. The values are those of the config's type:
// selector and of the node_type label.
type Role string

// The roles. Each node has exactly one.
const (
	Switch      Role = "switch"
	CA          Role = "ca"
	Router      Role = "router"
	Aggregation Role = "aggregation" // the SHARP adapter inside a switch
)

// Roles lists every Role.
var Roles = []Role{Switch, CA, Router, Aggregation}

// Role returns what the node is for.
func (n *Node) Role() Role {
	if n.IsAggregationNode() {
		return Aggregation
	}
	return RoleOf(n.Type)
}

// RoleOf returns the role of a node of which only the type is known.
func RoleOf(nodeType mad.NodeType) Role {
	switch nodeType {
	case mad.NodeSwitch:
		return Switch
	case mad.NodeRouter:
		return Router
	default:
		return CA
	}
}
