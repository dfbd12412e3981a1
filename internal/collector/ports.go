package collector

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"pmdaib/internal/analysis"
	"pmdaib/internal/config"
	"pmdaib/internal/fabric"
	"pmdaib/internal/port"
	"pmdaib/internal/text/safetext"
	"pmdaib/mad"
)

// Port is a port that is or was linked. Instance and Place never change; the
// collector's lock guards the rest.
type Port struct {
	Instance int32
	Place    fabric.Place
	Node     *Node
	// State is nil for a port whose GUID was never seen.
	State *port.Port
	// Peer is the node at the other end of the cable, or was when there last was one.
	Peer     *Node
	PeerPort uint8
	// Cabled says that Peer is there now.
	Cabled bool

	LID      mad.LID
	Logical  mad.PortState     // 0 if unknown
	Physical mad.PhysicalState // 0 if unknown
	Best     mad.Link          // that both ends have enabled; zero if unknown
	// Degraded means something only if DegradedKnown is set.
	Degraded, DegradedKnown bool
	// Present is false once discovery no longer finds the port.
	Present bool
	// InQuestion is set from a sign that the link has changed until it is rediscovered.
	InQuestion bool

	name, peerKey string
	lastSeen      time.Time
	silent        bool
	wasDown       bool      // at the last sweep
	quiet         bool      // it received nothing between the last two sweeps
	checked       time.Time // when it was last asked for its state for being so
	flaps         uint64
	received      uint64 // packets, which show a link that has come up
	clears        uint32
	load          load
}

// Node is what a fabric port belongs to. A rename replaces it.
type Node struct {
	GUID mad.GUID
	// Name is from the name map or else the node itself, and is safe for a terminal.
	Name string
	Type mad.NodeType
	Role config.NodeType
}

// Key is the first word of the port's instance name, and its identity.
func Key(place fabric.Place) string { return place.String() }

// Name returns the instance name.
func (p *Port) Name() string { return p.name }

// PeerKey returns the Key of the port at the other end, or of the last one that was.
func (p *Port) PeerKey() string { return p.peerKey }

// setNode renames the instance only if it has to, as rediscoveries are many and renames few.
func (p *Port) setNode(node *Node) {
	if p.Node == nil || p.Node.Name != node.Name {
		p.name = strings.TrimSpace(Key(p.Place) + " " + safetext.Label(node.Name))
	}
	p.Node = node
}

func (p *Port) setPeer(node *Node, number uint8) {
	if p.Peer == nil || p.Peer.GUID != node.GUID || p.PeerPort != number {
		p.peerKey = Key(fabric.Place{Node: node.GUID, Port: number})
	}
	p.Peer, p.PeerPort = node, number
}

// Silent reports whether the port should answer and does not.
func (p *Port) Silent() bool { return p.Swept() && p.State.Node.Problem() != nil }

// Swept reports whether sweeps read the port. One that has dropped out of sight
// is read for as long as it may still be there.
func (p *Port) Swept() bool {
	return p.State != nil && (p.LID.Assigned() || !p.Present && p.Logical != mad.StateDown)
}

func roleOf(node *fabric.Node) config.NodeType {
	switch {
	case node.IsSwitch():
		return config.Switch
	case node.Type == mad.NodeRouter:
		return config.Router
	case node.IsAggregationNode():
		return config.Aggregation
	default:
		return config.CA
	}
}

// adoption is the work of bringing the ports in line with one topology.
type adoption struct {
	*Collector
	now   time.Time
	nodes map[*fabric.Node]*Node
}

// adopt makes a topology the current one. A first one comes with the baseline,
// whose links count as having been seen. The lock must be held.
func (c *Collector) adopt(topology, baseline *fabric.Topology, now time.Time) {
	a := adoption{c, now, make(map[*fabric.Node]*Node, len(topology.Nodes))}
	c.topology = topology
	if baseline != nil {
		for seen := range baseline.LinkedPorts() {
			if a.wants(seen.Node) && c.byPlace[seen.Place()] == nil {
				a.remember(seen)
			}
		}
	}
	for _, node := range topology.Nodes {
		if a.wants(node) {
			for i := 1; i < len(node.Ports); i++ {
				a.see(&node.Ports[i])
			}
		}
	}
	for _, p := range c.byPlace {
		if !p.Present || !p.lastSeen.Equal(now) {
			a.miss(p)
		}
		if !a.keeps(p) {
			c.drop(p)
		}
	}
	c.listPorts()
	a.describe()
}

// yield forgets the fabric, which another collector has taken over.
func (c *Collector) yield() {
	c.Lock()
	defer c.Unlock()
	for _, p := range c.byPlace {
		c.drop(p)
	}
	c.topology, c.ports, c.targets = nil, nil, nil
}

func (c *Collector) drop(p *Port) {
	if delete(c.byPlace, p.Place); p.State != nil {
		c.poller.Drop(p.State)
	}
}

func (a *adoption) node(node *fabric.Node) *Node {
	known := a.nodes[node]
	if known == nil {
		known = &Node{GUID: node.GUID, Name: safetext.Terminal(a.names.Of(node)), Type: node.Type, Role: roleOf(node)}
		a.nodes[node] = known
	}
	return known
}

func (a *adoption) wants(node *fabric.Node) bool { return a.covers(a.node(node)) }

func (a *adoption) covers(node *Node) bool {
	return a.config.Share.Owns(node.GUID) && !a.config.ExcludeNodes.Match(node.Role, node.Name, node.GUID)
}

func (a *adoption) keeps(p *Port) bool {
	if node := a.topology.Node(p.Place.Node); node != nil {
		p.setNode(a.node(node))
	}
	return a.covers(p.Node) && a.now.Sub(p.lastSeen) <= a.config.Expire
}

// remember adds a port, as it is in some topology.
func (a *adoption) remember(seen *fabric.Port) *Port {
	instance, ok := a.options.Numbers.Number(Key(seen.Place()))
	if !ok {
		return nil
	}
	p := &Port{Instance: instance, Place: seen.Place(), lastSeen: a.now}
	p.setNode(a.node(seen.Node))
	if seen.Peer != nil {
		p.setPeer(a.node(seen.Peer.Node), seen.Peer.Number)
	}
	a.byPlace[p.Place] = p
	return p
}

// see takes a port of the new topology.
func (a *adoption) see(seen *fabric.Port) {
	linked := seen.Peer != nil || seen.LinkUp()
	if !linked && !seen.Node.IsSwitch() && seen != a.topology.Origin {
		return // nothing leads to it
	}
	p := a.byPlace[seen.Place()]
	if p == nil {
		if !linked { // it has a number only if an earlier run saw it linked
			if _, once := a.options.Numbers.Lookup(Key(seen.Place())); !once {
				return
			}
		}
		if p = a.remember(seen); p == nil {
			return
		}
	}
	returned := !p.Present
	// A sign of change that came while this topology was being found still stands.
	p.Present, p.InQuestion, p.lastSeen = true, p.InQuestion && a.discovery.suspects[p.Place.Node], a.now
	p.LID, p.Logical, p.Physical = seen.LID, seen.State, seen.Physical
	p.Degraded, p.DegradedKnown = seen.Degraded()
	p.Best = mad.Link{}
	if p.Cabled = seen.Peer != nil; p.Cabled {
		p.setPeer(a.node(seen.Peer.Node), seen.Peer.Number)
		p.Best = seen.Offer.Best(seen.Peer.Offer)
	}
	if seen.GUID != 0 {
		a.track(p, seen, returned)
	}
}

func (a *adoption) track(p *Port, seen *fabric.Port, returned bool) {
	if p.State != nil && p.State.Node.GUID != seen.GUID {
		a.poller.Drop(p.State)
		p.State = nil
	}
	if p.State == nil {
		p.State = a.poller.Port(seen.GUID, seen.Number, port.Discovered)
	}
	sighting := port.Sighting{LID: seen.LID, Capabilities: seen.Capabilities}
	if a.topology.Source == fabric.FromSA {
		sighting.FromSA = seen.Info()
	} else {
		sighting.Route, sighting.HasRoute = seen.Route(), true
	}
	if a.poller.Sight(p.State.Node, sighting); returned {
		a.poller.Retry(p.State.Node)
	}
	if seen.State != 0 {
		p.setLink(seen.LinkUp(), seen.Link, a.now)
	}
}

// setLink records what discovery found. A flap that only this shows needs no
// rediscovery, but one that the counters have shown meanwhile still does.
func (p *Port) setLink(up bool, link mad.Link, at time.Time) {
	before := p.State.History.Flaps()
	p.State.SetLink(up, link, at)
	p.flaps += p.State.History.Flaps() - before
}

// miss takes a port that the new topology lacks. It is Down if the other end of
// its cable is, or leads elsewhere; otherwise there is no telling.
func (a *adoption) miss(p *Port) {
	wasDown := !p.Present && p.Logical == mad.StateDown
	p.Present, p.Cabled, p.InQuestion, p.DegradedKnown = false, false, false, false
	p.LID, p.Logical, p.Physical, p.Best = 0, 0, 0, mad.Link{}
	var far *fabric.Port
	if p.Peer != nil {
		far = a.topology.Port(fabric.Place{Node: p.Peer.GUID, Port: p.PeerPort})
	}
	if far == nil && wasDown || far != nil && (far.State == mad.StateDown || far.Peer != nil) {
		if p.Logical = mad.StateDown; p.State != nil {
			p.setLink(false, mad.Link{}, a.now)
		}
	}
}

func (c *Collector) listPorts() {
	ports := make([]*Port, 0, len(c.byPlace))
	for _, p := range c.byPlace {
		ports = append(ports, p)
	}
	slices.SortFunc(ports, func(a, b *Port) int { return cmp.Compare(a.Instance, b.Instance) })
	// Instance order keeps each port's turn in the sweep steady as others come and
	// go. Switches come last, as the time that one takes varies, and delays what follows.
	targets := make([]port.Target, 0, len(ports))
	for _, switches := range []bool{false, true} {
		for _, p := range ports {
			if p.Swept() && switches == (p.Node.Type == mad.NodeSwitch) {
				targets = append(targets, port.Target{Port: p.State, Want: port.PerfData})
			}
		}
	}
	c.ports, c.targets = ports, targets
}

// describe tells the PA of the ports, and of their peers that others read.
func (a *adoption) describe() {
	ports := make([]analysis.Port, 0, len(a.ports))
	index := make(map[fabric.Place]int32, len(a.ports))
	a.described = slices.Clone(a.ports)
	add := func(node *Node, number uint8, description analysis.Port) {
		index[fabric.Place{Node: node.GUID, Port: number}] = int32(len(ports))
		description.GUID, description.Name, description.Type = node.GUID, node.Name, node.Type
		description.Number, description.Peer, description.Aggregation = number, analysis.NoPeer, node.Role == config.Aggregation
		ports = append(ports, description)
	}
	for _, p := range a.ports {
		description := analysis.Port{LID: p.LID, Best: p.Best, Down: p.Logical == mad.StateDown}
		if p.State != nil {
			description.Link = p.State.Link
		}
		add(p.Node, p.Place.Port, description)
	}
	for i, p := range a.ports {
		seen := a.topology.Port(p.Place)
		if seen == nil || seen.Peer == nil {
			continue
		}
		far := seen.Peer
		if _, listed := index[far.Place()]; !listed {
			add(a.node(far.Node), far.Number, analysis.Port{LID: far.LID, Link: far.Link, Best: p.Best, Skipped: true})
			a.described = append(a.described, nil)
		}
		peer := index[far.Place()]
		ports[i].Peer, ports[peer].Peer = peer, int32(i)
	}
	a.PA.Describe(ports)
}
