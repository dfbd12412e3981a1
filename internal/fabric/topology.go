// Package fabric finds out how an InfiniBand subnet is cabled, reads and writes
// that in the formats of ibnetdiscover, reads it from ibdiagnet's files, and
// compares two such topologies.
//
// Nothing changes a [Topology] once it is returned, so any number of goroutines
// may read one. Callers must not change it either.
package fabric

import (
	"cmp"
	"fmt"
	"iter"
	"strings"

	"pmdaib/mad"
)

// Limits on one topology. A subnet has 49,151 LIDs, and so no more nodes.
const (
	MaxNodes = 1 << 16
	MaxPorts = 1 << 20 // cabled or not
)

// Source is where a topology came from.
type Source uint8

// Sources.
const (
	FromSMPs Source = iota + 1
	FromSA
	FromFile
)

func (s Source) String() string {
	return [...]string{"unknown", FromSMPs: "smp", FromSA: "sa", FromFile: "file"}[s]
}

// Topology is the nodes and cables of one subnet, at one time.
type Topology struct {
	// Nodes holds the switches, then the adapters, then the routers, each in
	// order of GUID.
	Nodes []*Node
	// Origin is the port that discovery started from: port 0 on a switch. For a
	// file that names none, it is the first port in the file.
	Origin *Port
	// Gaps lists what could not be seen, in the order of Nodes.
	Gaps   []Gap
	Source Source

	byGUID map[mad.GUID]*Node
	lacks  omissions
}

// omissions lists what a source does not record, which therefore must not show
// up as a difference. Caches store these values, so they can never change.
type omissions uint8

const (
	exactNames omissions = 1 << iota // unprintable characters were replaced
	fdr10                            // FDR10 shows as QDR
	lids                             // a net file may give no LIDs
)

// Node returns the node with that GUID, or nil.
func (t *Topology) Node(guid mad.GUID) *Node { return t.byGUID[guid] }

// Port returns the port at a place, or nil.
func (t *Topology) Port(place Place) *Port {
	if node := t.Node(place.Node); node != nil {
		return node.Port(place.Port)
	}
	return nil
}

// Complete reports whether every node answered and every cable was followed.
func (t *Topology) Complete() bool { return len(t.Gaps) == 0 }

// LinkedPorts yields every port that has a peer, in order.
func (t *Topology) LinkedPorts() iter.Seq[*Port] {
	return func(yield func(*Port) bool) {
		for _, node := range t.Nodes {
			for port := range node.LinkedPorts() {
				if !yield(port) {
					return
				}
			}
		}
	}
}

// Cables yields one end of each cable: the one that comes first in Nodes.
func (t *Topology) Cables() iter.Seq[*Port] {
	return func(yield func(*Port) bool) {
		for port := range t.LinkedPorts() {
			if comparePorts(port, port.Peer) < 0 && !yield(port) {
				return
			}
		}
	}
}

// Node is a switch, a channel adapter or a router.
type Node struct {
	GUID       mad.GUID
	SystemGUID mad.GUID // 0 if none
	// Description is chosen by the node, and may hold any bytes: see package safetext.
	Description string
	// Ports is indexed by port number. Only a switch has a real port 0.
	Ports []Port
	// Route leads to the node from the origin, in a topology [FromSMPs]. An
	// adapter's ports each have their own: see [Port.Route].
	Route         mad.Route
	VendorID      uint32
	DeviceID      uint16
	Type          mad.NodeType
	EnhancedPort0 bool // a switch's port 0 has counters

	localPort uint8    // 0 unless SMPs leave by a port of this adapter
	labels    []string // by port number, or nil if no port has one; see [Port.Label]
}

// IsSwitch reports whether the node forwards packets within the subnet.
func (n *Node) IsSwitch() bool { return n.Type == mad.NodeSwitch }

// IsAggregationNode reports whether the node is the SHARP engine inside a
// switch, which looks like an adapter but is no host. Any host can claim the
// description, so it counts only on a node that shares a switch's system GUID.
func (n *Node) IsAggregationNode() bool {
	const sharpDeviceID = 0xcf09
	if n.Type != mad.NodeCA {
		return false
	}
	peer := n.Ports[1].Peer
	inSwitch := peer != nil && peer.Node.IsSwitch() && n.SystemGUID != 0 && n.SystemGUID == peer.Node.SystemGUID
	return n.DeviceID == sharpDeviceID || inSwitch && strings.Contains(n.Description, "Aggregation Node")
}

// PortCount returns the number of physical ports.
func (n *Node) PortCount() int { return len(n.Ports) - 1 }

// Port returns the port with that number, or nil if the node has none.
func (n *Node) Port(number uint8) *Port {
	if int(number) >= len(n.Ports) || number == 0 && !n.IsSwitch() {
		return nil
	}
	return &n.Ports[number]
}

// LinkedPorts yields the ports that have a peer, in order.
func (n *Node) LinkedPorts() iter.Seq[*Port] {
	return func(yield func(*Port) bool) {
		for i := range n.Ports {
			if port := &n.Ports[i]; port.Peer != nil && !yield(port) {
				return
			}
		}
	}
}

// knownPorts yields the ports of which anything is known, a switch's port 0 included.
func (n *Node) knownPorts() iter.Seq[*Port] {
	return func(yield func(*Port) bool) {
		for i := range n.Ports {
			if port := &n.Ports[i]; (port.State != 0 || port.Peer != nil) && !yield(port) {
				return
			}
		}
	}
}

// spreadPort0 copies the GUID, LID, LMC and capabilities of a switch's port 0 to its other ports.
func (n *Node) spreadPort0() {
	port0 := &n.Ports[0]
	for i := range n.Ports {
		port := &n.Ports[i]
		port.GUID, port.LID, port.LMC, port.Capabilities = port0.GUID, port0.LID, port0.LMC, port0.Capabilities
	}
}

// Place identifies a port by what never changes: its node's GUID and its number.
type Place struct {
	Node mad.GUID
	Port uint8
}

func (p Place) String() string { return fmt.Sprintf("%v:%d", p.Node, p.Port) }

// ComparePlaces orders by node, and then by port.
func ComparePlaces(a, b Place) int {
	return cmp.Or(cmp.Compare(a.Node, b.Node), cmp.Compare(a.Port, b.Port))
}

// Port is one port of a node. A zero field is not known. Nothing is known of an
// adapter's port that no cable of this subnet leads to.
type Port struct {
	Node *Node
	Peer *Port // the other end of the cable, or nil

	// On a switch, these four are port 0's.
	GUID         mad.GUID
	Capabilities mad.PortCapabilities
	LID          mad.LID
	LMC          uint8

	Number   uint8
	State    mad.PortState
	Physical mad.PhysicalState
	Link     mad.Link // zero unless the link is up
	// Offer and VLCap are missing from a text file, and from a switch port whose
	// peer already told all else about the link.
	Offer mad.Offer
	VLCap uint8
	// MTU is the code of the one in use. Only a discovery tells it.
	MTU uint8

	baseSpeed  uint8 // LinkSpeedActive, whose value on a faster link is up to the device
	vendorRead bool  // the vendor's PortInfo was read too
}

// isLocal reports whether SMPs leave by this port.
func (p *Port) isLocal() bool { return p.Number != 0 && p.Number == p.Node.localPort }

// Place returns the port's node GUID and number.
func (p *Port) Place() Place { return Place{p.Node.GUID, p.Number} }

// LinkUp reports whether the link is trained. It may still lead to a [Gap].
func (p *Port) LinkUp() bool { return p.Physical == mad.PhysicalLinkUp }

// Route returns the directed route at whose end an SMP about this port is
// answered, in a topology [FromSMPs]. Adapters and routers do not forward, so
// each of their ports is reached by its own cable.
func (p *Port) Route() mad.Route {
	if p.Node.IsSwitch() || p.Peer == nil || p.isLocal() {
		return p.Node.Route
	}
	return p.Peer.Node.Route.Then(p.Peer.Number)
}

// Degraded reports whether the link is narrower or slower than both of its ends
// have enabled. known is false if there is no link, or too little is known of its ends.
func (p *Port) Degraded() (degraded, known bool) {
	best := p.Best()
	return best.Known() && p.Link.Below(best), best.Known()
}

// Best returns the best link that both ends have enabled. It is not Known if
// there is no link, or no telling.
func (p *Port) Best() mad.Link {
	if p.Peer == nil || !p.Link.Known() {
		return mad.Link{}
	}
	best := p.Offer.Best(p.Peer.Offer)
	if !best.Known() && (p.atItsBest() || p.Peer.atItsBest()) {
		return p.Link
	}
	return best
}

// atItsBest reports whether no peer could give this port a better link.
func (p *Port) atItsBest() bool {
	best := p.Offer.Best(p.Offer)
	return best.Known() && p.Link.Known() && !p.Link.Below(best)
}

func (p *Port) setUp() { p.State, p.Physical = mad.StateActive, mad.PhysicalLinkUp }

func (p *Port) setDown() { p.State, p.Physical = mad.StateDown, mad.PhysicalPolling }

// setInfo takes in a PortInfo. A switch's port 0 must come before its others.
func (p *Port) setInfo(info *mad.PortInfo) {
	if !p.Node.IsSwitch() || p.Number == 0 {
		p.LID, p.LMC, p.Capabilities = info.LID(), info.LMC(), info.Capabilities()
	}
	if p.Number == 0 {
		p.Node.spreadPort0()
	}
	p.State, p.Physical, p.VLCap = info.State(), info.PhysicalState(), uint8(info.Get(mad.PortVLCap))
	if p.Number == 0 && p.State == 0 {
		p.setUp() // A base port 0 may report no state, which here would mean that it is unread.
	}
	p.Link, p.Offer, p.MTU = info.Link(p.Capabilities), info.Enabled(p.Capabilities), info.ActiveMTU()
	p.baseSpeed, p.vendorRead = 0, false
	if p.Link.Speed >= mad.FDR {
		p.baseSpeed = uint8(info.Get(mad.PortSpeedActive))
	}
}
