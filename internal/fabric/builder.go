package fabric

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"pmdaib/mad"
)

// ErrTooLarge refuses a fabric past [MaxNodes] or [MaxPorts].
var ErrTooLarge = errors.New("the fabric is too large")

func errTooLarge() error {
	return fmt.Errorf("%w: the limits are %d nodes and %d ports", ErrTooLarge, MaxNodes, MaxPorts)
}

// builder is a topology while it may still change.
type builder struct {
	topology *Topology
	ports    int
}

func newBuilder(source Source) *builder {
	return &builder{topology: &Topology{Source: source, byGUID: map[mad.GUID]*Node{}}}
}

func (b *builder) addNode(guid mad.GUID, nodeType mad.NodeType, ports int) (*Node, error) {
	t := b.topology
	switch {
	case guid == 0:
		return nil, errors.New("a node has GUID 0")
	case t.byGUID[guid] != nil:
		return nil, fmt.Errorf("two nodes have GUID %v", guid)
	case nodeType < mad.NodeCA || nodeType > mad.NodeRouter:
		return nil, fmt.Errorf("node %v is of unknown type %d", guid, nodeType)
	case ports < 1 || ports > math.MaxUint8:
		return nil, fmt.Errorf("node %v has %d ports; want 1 to %d", guid, ports, math.MaxUint8)
	case len(t.Nodes) == MaxNodes || b.ports+ports > MaxPorts:
		return nil, errTooLarge()
	}
	node := &Node{GUID: guid, Type: nodeType, Ports: make([]Port, ports+1)}
	for i := range node.Ports {
		node.Ports[i] = Port{Node: node, Number: uint8(i)}
	}
	t.Nodes, t.byGUID[guid] = append(t.Nodes, node), node
	b.ports += ports
	return node, nil
}

func (b *builder) addNodeInfo(info *mad.NodeInfo) (*Node, error) {
	node, err := b.addNode(info.GUID(), info.Type(), int(info.PortCount()))
	if err != nil {
		return nil, err
	}
	node.SystemGUID = info.SystemGUID()
	node.VendorID, node.DeviceID = uint32(info.Get(mad.NodeVendorID)), uint16(info.Get(mad.NodeDeviceID))
	if node.IsSwitch() {
		node.Ports[0].GUID = info.PortGUID()
		node.spreadPort0()
	}
	return node, nil
}

// Info returns the NodeInfo that the node gives through this port.
func (p *Port) Info() *mad.NodeInfo {
	var info mad.NodeInfo
	info.Set(mad.NodeBaseVersion, 1)
	info.Set(mad.NodeClassVersion, 1)
	info.Set(mad.NodeTypeField, uint64(p.Node.Type))
	info.Set(mad.NodePortCount, uint64(p.Node.PortCount()))
	info.Set(mad.NodeSystemGUID, uint64(p.Node.SystemGUID))
	info.Set(mad.NodeGUID, uint64(p.Node.GUID))
	info.Set(mad.NodePortGUID, uint64(p.GUID))
	info.Set(mad.NodeDeviceID, uint64(p.Node.DeviceID))
	info.Set(mad.NodeLocalPort, uint64(p.Number))
	info.Set(mad.NodeVendorID, uint64(p.Node.VendorID))
	return &info
}

func connect(a, b *Port) { a.Peer, b.Peer = b, a }

func (b *builder) addGap(port *Port, cause Cause) {
	b.topology.Gaps = append(b.topology.Gaps, Gap{Port: port, Cause: cause})
}

// addLooseEnds makes a gap of each link that is up and leads nowhere.
func (b *builder) addLooseEnds(cause Cause) {
	for _, node := range b.topology.Nodes {
		for i := 1; i < len(node.Ports); i++ {
			if port := &node.Ports[i]; port.LinkUp() && port.Peer == nil {
				b.addGap(port, cause)
			}
		}
	}
}

// addUnknownPorts makes a gap of each port whose state should be known and is not.
func (b *builder) addUnknownPorts(cause Cause) {
	for _, node := range b.topology.Nodes {
		for i := range node.Ports {
			if port := &node.Ports[i]; port.State == 0 && (node.IsSwitch() || port.Peer != nil) {
				b.addGap(port, cause)
			}
		}
	}
}

// addOriginGap makes a gap of an origin that went unread, or whose link is down.
func (b *builder) addOriginGap() {
	switch origin := b.topology.Origin; {
	case origin.State == 0:
		b.addGap(origin, Unread)
	case origin.State == mad.StateDown && !origin.Node.IsSwitch():
		b.addGap(origin, Unplugged)
	}
}

// finish sorts the topology into its stable order, and keeps only the first gap of each port.
func (b *builder) finish() *Topology {
	t := b.topology
	slices.SortFunc(t.Nodes, compareNodes)
	slices.SortStableFunc(t.Gaps, func(a, b Gap) int { return comparePorts(a.Port, b.Port) })
	t.Gaps = slices.CompactFunc(t.Gaps, func(a, b Gap) bool { return a.Port == b.Port })
	return t
}

// nodeTypes is the order of a report.
var nodeTypes = [...]mad.NodeType{mad.NodeSwitch, mad.NodeCA, mad.NodeRouter}

func compareNodes(a, b *Node) int {
	if a.Type != b.Type {
		return slices.Index(nodeTypes[:], a.Type) - slices.Index(nodeTypes[:], b.Type)
	}
	return cmp.Compare(a.GUID, b.GUID)
}

func comparePorts(a, b *Port) int {
	return cmp.Or(compareNodes(a.Node, b.Node), cmp.Compare(a.Number, b.Number))
}
