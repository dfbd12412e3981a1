package web

import (
	"slices"
	"time"

	"pmdaib/internal/analysis"
	"pmdaib/internal/fabric"
	"pmdaib/internal/text/safetext"
	"pmdaib/mad"
)

// maxNotes bounds the lists of changes and of gaps.
const maxNotes = 1000

// Source is what a collector knows. Capture changes none of it.
type Source struct {
	About
	Topology *fabric.Topology
	Names    fabric.Names
	Image    *analysis.Image
	// Uncabled holds the ports that once had a cable, and where discovery now finds none.
	Uncabled []Uncabled
	// Silent and Saturated hold the ports that have those marks.
	Silent, Saturated []fabric.Place

	Differences []fabric.Difference
	HasBaseline bool
}

// Uncabled is a port whose link is down, or whose node or peer cannot be reached.
type Uncabled struct {
	fabric.Place
	Name string
	Kind Kind
	Down bool
	Peer fabric.Place // at the end of its last cable; zero if unknown
}

type capture struct {
	*Snapshot
	source    *Source
	nodes     map[mad.GUID]int32
	firstPort []int32 // by node, and then the number of ports
	rates     map[mad.Link]int32
}

// Capture makes a snapshot. It fails with [analysis.ErrNotReady] on a first image.
func Capture(source *Source) (*Snapshot, error) {
	summary := source.Image.Summary()
	c := capture{
		Snapshot: &Snapshot{
			Format: format, About: source.About, Taken: time.Now(),
			Swept: summary.Start.Add(summary.Duration), Interval: summary.Interval.Seconds(),
			Rates: []string{""}, Counters: map[int32][]Counter{},
		},
		source: source, nodes: make(map[mad.GUID]int32, len(source.Topology.Nodes)),
		firstPort: []int32{0}, rates: map[mad.Link]int32{},
	}
	c.addNodes()
	c.addPorts()
	c.addUncabled()
	if err := c.addScores(); err != nil {
		return nil, err
	}
	if err := c.addWorst(); err != nil {
		return nil, err
	}
	c.addNotes()
	c.addTiers()
	return c.Snapshot, nil
}

func (c *capture) node(guid mad.GUID) int32 {
	if node, known := c.nodes[guid]; known {
		return node
	}
	return None
}

func (c *capture) port(place fabric.Place) int32 {
	node := c.node(place.Node)
	if node == None || place.Port == 0 || int32(place.Port) > c.Nodes.Ports[node] {
		return None
	}
	return c.firstPort[node] + int32(place.Port) - 1
}

func (c *capture) rate(link mad.Link) int32 {
	index, known := c.rates[link]
	if !known && link.Known() {
		index = int32(len(c.Rates))
		c.Rates, c.rates[link] = append(c.Rates, link.String()), index
	}
	return index
}

func kindOf(node *fabric.Node) Kind {
	switch {
	case node.IsSwitch():
		return Switch
	case node.Type == mad.NodeRouter:
		return Router
	case node.IsAggregationNode():
		return Aggregation
	}
	return Host
}

func (c *capture) addNodes() {
	nodes := &c.Nodes
	add := func(guid mad.GUID, name string, kind Kind, ports int) int32 {
		c.nodes[guid] = int32(len(nodes.GUID))
		nodes.GUID, nodes.Name = append(nodes.GUID, guid), append(nodes.Name, safetext.Terminal(name))
		nodes.Kind, nodes.Ports = append(nodes.Kind, kind), append(nodes.Ports, int32(ports))
		return c.nodes[guid]
	}
	nodes.PortGUIDs, nodes.Absent = map[int32][]mad.GUID{}, []int32{}
	for _, node := range c.source.Topology.Nodes {
		index := add(node.GUID, c.source.Names.Of(node), kindOf(node), node.PortCount())
		for port := range node.LinkedPorts() {
			if port.GUID != 0 && port.GUID != node.GUID && !slices.Contains(nodes.PortGUIDs[index], port.GUID) {
				nodes.PortGUIDs[index] = append(nodes.PortGUIDs[index], port.GUID)
			}
		}
	}
	for _, port := range c.source.Uncabled {
		node := c.node(port.Node)
		if node == None {
			node = add(port.Node, port.Name, port.Kind, 0)
			nodes.Absent = append(nodes.Absent, node)
		}
		nodes.Ports[node] = max(nodes.Ports[node], int32(port.Port))
	}
	for node, ports := range nodes.Ports {
		c.firstPort = append(c.firstPort, c.firstPort[node]+ports)
	}
}

func (c *capture) addPorts() {
	count := int(c.firstPort[len(c.firstPort)-1])
	missing := func() []int32 { return slices.Repeat([]int32{None}, count) }
	c.Ports = Ports{
		Marks: make([]Marks, count), LID: make([]mad.LID, count), Rate: make([]int32, count), Best: map[int32]int32{},
		Peer: missing(), Sent: missing(), Measures: Measures{missing(), missing(), missing()},
	}
	for n, node := range c.source.Topology.Nodes {
		for number := 1; number < len(node.Ports); number++ {
			c.addPort(c.firstPort[n]+int32(number-1), &node.Ports[number])
		}
	}
	for _, place := range c.source.Silent {
		c.mark(place, Silent)
	}
	for _, place := range c.source.Saturated {
		c.mark(place, Saturated)
	}
}

func (c *capture) addPort(index int32, port *fabric.Port) {
	ports := &c.Ports
	ports.LID[index] = port.LID
	if port.Peer == nil && !port.LinkUp() {
		return
	}
	ports.Marks[index], ports.Rate[index] = Up, c.rate(port.Link)
	if port.Peer != nil {
		ports.Peer[index] = c.port(port.Peer.Place())
	}
	if port.State != 0 && port.State != mad.StateActive {
		ports.Marks[index] |= Inactive
	}
	if degraded, _ := port.Degraded(); degraded {
		ports.Marks[index] |= Degraded
		ports.Best[index] = c.rate(port.Offer.Best(port.Peer.Offer))
	}
}

func (c *capture) mark(place fabric.Place, marks Marks) {
	if index := c.port(place); index != None {
		c.Ports.Marks[index] |= marks
	}
}

func (c *capture) addUncabled() {
	for _, port := range c.source.Uncabled {
		index := c.port(port.Place)
		if index == None || c.Ports.Peer[index] != None {
			continue // a later discovery than the topology's took its cable
		}
		c.Ports.Peer[index] = c.port(port.Peer)
		switch {
		case c.Ports.Marks[index]&Up != 0:
		case port.Down:
			c.Ports.Marks[index] = Down
		default:
			c.Ports.Marks[index] |= Silent
		}
	}
	for _, gap := range c.source.Topology.Gaps {
		if gap.Cause == fabric.Silent && c.port(gap.Behind) == None {
			c.mark(gap.Port.Place(), Silent) // the node behind has no port of its own to mark
		}
	}
}

func notes[T any](items []T, note func(T) Note) Notes {
	list := Notes{Count: len(items), First: make([]Note, min(len(items), maxNotes))}
	for i := range list.First {
		list.First[i] = note(items[i])
	}
	return list
}

func (c *capture) addNotes() {
	note := func(kind, text string, place fabric.Place) Note {
		return Note{Kind: kind, Text: text, Node: c.node(place.Node), Port: c.port(place)}
	}
	c.Gaps = notes(c.source.Topology.Gaps, func(gap fabric.Gap) Note {
		return note("", gap.Describe(c.source.Names), gap.Port.Place())
	})
	if c.source.HasBaseline {
		c.Changes = new(notes(c.source.Differences, func(d fabric.Difference) Note { return note(d.Kind.String(), d.Text, d.Place) }))
	}
}

// addTiers counts cables that are down too, so that a fault moves no switch.
func (c *capture) addTiers() {
	nodeOf := make([]int32, 0, len(c.Ports.Peer))
	for node, ports := range c.Nodes.Ports {
		for range ports {
			nodeOf = append(nodeOf, int32(node))
		}
	}
	c.Nodes.Tier = slices.Repeat([]int32{None}, len(c.Nodes.Kind))
	var switches []vertex
	vertexOf := make([]int, len(c.Nodes.Kind))
	for node, kind := range c.Nodes.Kind {
		if kind == Switch {
			vertexOf[node], switches = len(switches), append(switches, vertex{})
		}
	}
	for port, peer := range c.Ports.Peer {
		if peer == None || c.Nodes.Kind[nodeOf[port]] != Switch || nodeOf[peer] == nodeOf[port] {
			continue
		}
		switch near, far := &switches[vertexOf[nodeOf[port]]], nodeOf[peer]; c.Nodes.Kind[far] {
		case Switch:
			near.join(vertexOf[far])
		case Host, Router:
			near.hosts++
		case Aggregation: // inside the switch, so it says nothing of its place
		}
	}
	c.Tiers = assignTiers(switches)
	for node, kind := range c.Nodes.Kind {
		if kind == Switch {
			c.Nodes.Tier[node] = int32(switches[vertexOf[node]].tier)
		}
	}
}
