package sim

import (
	"errors"
	"slices"

	"pmdaib/mad"
)

// routing is the forwarding tables. They take the fewest hops, and are worked
// out when they are needed, so that a fabric which nobody traces pays nothing.
type routing struct {
	// The next three describe the present cabling, and are dropped when it changes.
	ranks     map[*Node]int // of each switch, in a slice of distances
	tiers     distances     // from the nearest switch that has a host
	distances map[*Node]distances

	planted  map[entry]uint8
	adaptive map[*Node]bool
}

// entry is one destination in one switch's table.
type entry struct {
	at *Node
	to *Port
}

// distances holds the hops from each switch to a goal, plus one. 0 is out of reach.
type distances []uint16

// reroute follows a change in which links are active.
func (f *Fabric) reroute() {
	f.routing.ranks, f.routing.distances = nil, nil
	f.flows.unsettled = true
}

func (f *Fabric) rankSwitches() {
	r := &f.routing
	r.ranks, r.distances = map[*Node]int{}, map[*Node]distances{}
	var leaves []*Node
	for _, node := range f.nodes {
		if !node.IsSwitch() {
			continue
		}
		r.ranks[node] = len(r.ranks)
		for port := range node.linked() {
			if !port.peer.Node.IsSwitch() {
				leaves = append(leaves, node)
				break
			}
		}
	}
	r.tiers = r.measure(leaves)
}

func (r *routing) measure(goals []*Node) distances {
	hops := make(distances, len(r.ranks))
	for _, goal := range goals {
		hops[r.ranks[goal]] = 1
	}
	for queue := goals; len(queue) > 0; queue = queue[1:] {
		next := hops[r.ranks[queue[0]]] + 1
		for port := range queue[0].linked() {
			if rank, isSwitch := r.ranks[port.peer.Node]; port.active && isSwitch && hops[rank] == 0 {
				hops[rank], queue = next, append(queue, port.peer.Node)
			}
		}
	}
	return hops
}

// exit returns the port by which the switch forwards to an addressed port. Path
// says which of its LIDs is meant, counted from the first.
func (n *Node) exit(to *Port, path int) uint8 {
	r := &n.fabric.routing
	if number, planted := r.planted[entry{n, to}]; planted {
		return number
	}
	last := to
	if !to.Node.IsSwitch() {
		if !to.active || !to.peer.Node.IsSwitch() {
			return mad.NoRoute
		}
		last = to.peer
	}
	if last.Node == n {
		return last.Number
	}
	if _, ranked := r.ranks[n]; !ranked {
		n.fabric.rankSwitches()
	}
	hops := r.distances[last.Node]
	if hops == nil {
		hops = r.measure([]*Node{last.Node})
		r.distances[last.Node] = hops
	}
	var nearer []uint8
	own := hops[r.ranks[n]]
	for port := range n.linked() {
		if rank, isSwitch := r.ranks[port.peer.Node]; port.active && isSwitch && hops[rank] < own {
			nearer = append(nearer, port.Number)
		}
	}
	if len(nearer) == 0 {
		return mad.NoRoute
	}
	// Each tier chooses by another digit of the destination, as in fat-tree routing.
	turn := to.Node.index + path
	if r.tiers[r.ranks[n]] > 1 {
		turn /= len(nearer)
	}
	return nearer[turn%len(nearer)]
}

// route returns the sending end of each link from a port to an addressed one,
// and whether they get there.
func (p *Port) route(to *Port) (senders []*Port, arrives bool) {
	for at := p; at.addressee() != to; {
		sender := at
		if at.Node.IsSwitch() {
			sender = at.Node.Port(int(at.Node.exit(to, 0)))
		}
		if sender == nil || !sender.active || slices.Contains(senders, sender) {
			return senders, false
		}
		senders, at = append(senders, sender), sender.peer
		if !at.Node.IsSwitch() {
			return senders, at == to
		}
	}
	return senders, true
}

// Route returns the sending end of each link on the way to a port's first LID,
// and whether they get there. A loop is gone round once.
func (p *Port) Route(to *Port) (senders []*Port, arrives bool) {
	defer p.fabric().lock().Unlock()
	return p.route(to.addressee())
}

// SetRoute makes a switch forward what is bound for a port by that exit.
// mad.NoRoute makes a dead end. Flows obey, but MADs still arrive.
func (n *Node) SetRoute(to *Port, exit uint8) {
	defer n.fabric.lock().Unlock()
	n.setRoute(to.addressee(), exit)
}

func (n *Node) setRoute(to *Port, exit uint8) {
	r := &n.fabric.routing
	if r.planted == nil {
		r.planted = map[entry]uint8{}
	}
	r.planted[entry{n, to}] = exit
	n.fabric.flows.unsettled = true
}

// MakeLoop has the second switch on the way to a port send its packets back to the first.
func (p *Port) MakeLoop(to *Port) error {
	defer p.fabric().lock().Unlock()
	senders, _ := p.route(to.addressee())
	for _, sender := range senders {
		if back := sender.peer; sender.Node.IsSwitch() && back.Node.IsSwitch() {
			back.Node.setRoute(to.addressee(), back.Number)
			return nil
		}
	}
	return errors.New("a loop needs a route through two switches")
}

// ResetRoutes undoes every SetRoute and MakeLoop.
func (f *Fabric) ResetRoutes() {
	defer f.lock().Unlock()
	f.routing.planted, f.flows.unsettled = nil, true
}

// SetAdaptiveRouting sets whether a switch says that it routes adaptively.
// Flows keep to its table.
func (n *Node) SetAdaptiveRouting(on bool) {
	defer n.fabric.lock().Unlock()
	r := &n.fabric.routing
	if r.adaptive == nil {
		r.adaptive = map[*Node]bool{}
	}
	r.adaptive[n] = on
}

// topLID returns the highest LID that a port has.
func (s *subnet) topLID() int {
	top := len(s.owners) - 1
	for top > 0 && s.owners[top] == nil {
		top--
	}
	return top
}

// answerAboutRoutes writes a switch's reply for one of the attributes in mad/forwarding.go.
func (n *Node) answerAboutRoutes(header mad.Header, data *[mad.SMPDataSize]byte) mad.Status {
	switch {
	case header.Attribute == mad.AttrLinearForwardingTable:
		return n.forwardingBlock(header.Modifier, data)
	case n.vendorID != mellanox:
		return mad.StatusUnsupportedAttribute
	case header.Attribute == mad.AttrAdaptiveRoutingInfo:
		if n.fabric.routing.adaptive[n] {
			mad.AdaptiveRoutingEnabled.Set(data[:], 1)
		}
	case header.Modifier != mad.VendorCapabilitiesModifier:
		return mad.StatusBadValue
	default:
		const secondRevision = 2
		mad.VendorHasAdaptiveRouting.Set(data[:], secondRevision)
	}
	return 0
}

func (n *Node) forwardingBlock(block uint32, data *[mad.SMPDataSize]byte) mad.Status {
	if block >= lidCount/mad.LIDsPerBlock {
		return mad.StatusBadValue
	}
	for i := range data {
		lid := mad.LID(int(block)*mad.LIDsPerBlock + i)
		data[i] = mad.NoRoute
		if to := n.fabric.subnet.owner(lid); to != nil {
			data[i] = n.exit(to, int(lid-to.lid))
		}
	}
	return 0
}
