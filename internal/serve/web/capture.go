package web

import (
	"fmt"
	"slices"
	"time"

	"pmdaib/internal/analysis"
	"pmdaib/internal/fabric"
	"pmdaib/internal/snapshot"
	"pmdaib/internal/text/safetext"
	"pmdaib/mad"
)

// maxNotes bounds the lists of changes and of gaps.
const maxNotes = 1000

type capture struct {
	*Snapshot
	fabric    *snapshot.Fabric
	topology  *fabric.Topology
	image     *analysis.Image
	nodes     map[mad.GUID]int32
	firstPort []int32 // by node, and then the number of ports
	rates     map[mad.Link]int32
	// troubled holds the ports whose counters are worth a place in a saved page.
	troubled []fabric.Place
}

// of fills in all but Host and Simulated.
func (a About) of(f *snapshot.Fabric) About {
	a.Via, a.InTouch, a.SweepEvery = f.Via.String(), f.Reachable, f.Config.Sweep.Seconds()
	a.Discovered, a.DiscoveredWhole = f.Discovery.At, f.Discovery.WholeAt
	if f.Manager.Known {
		a.Manager = f.Manager.Name
	}
	return a
}

// newCapture makes the map from a snapshot. It fails with [analysis.ErrNotReady] before the second sweep.
func newCapture(admin *analysis.Administrator, f *snapshot.Fabric, about About) (*capture, error) {
	image, err := admin.OpenIn(f, analysis.ImageID{})
	if err != nil {
		return nil, err
	}
	if f.Discovery.Topology == nil {
		return nil, fmt.Errorf("%w: the first discovery of the fabric has not finished", analysis.ErrNotReady)
	}
	summary := image.Summary()
	c := &capture{
		Snapshot: &Snapshot{
			Format: format, About: about.of(f), Taken: time.Now(),
			Sweep:    Sweep{Swept: summary.Start.Add(summary.Duration), Interval: summary.Interval.Seconds(), Rates: []string{""}},
			Counters: map[int32][]Counter{},
		},
		fabric: f, topology: f.Discovery.Topology, image: image, nodes: make(map[mad.GUID]int32, len(f.Discovery.Topology.Nodes)),
		firstPort: []int32{0}, rates: map[mad.Link]int32{},
	}
	c.addNodes()
	c.addPorts()
	c.addMarks()
	if err := c.addScores(); err != nil {
		return nil, err
	}
	if err := c.addWorst(); err != nil {
		return nil, err
	}
	c.addNotes()
	c.addTiers()
	return c, nil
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

func (c *capture) place(port int32) fabric.Place {
	next, _ := slices.BinarySearch(c.firstPort, port+1)
	return fabric.Place{Node: c.Nodes.GUID[next-1], Port: uint8(port - c.firstPort[next-1] + 1)}
}

func (c *capture) rate(link mad.Link) int32 {
	index, known := c.rates[link]
	if !known && link.Known() {
		index = int32(len(c.Rates))
		c.Rates, c.rates[link] = append(c.Rates, link.String()), index
	}
	return index
}

var kinds = map[fabric.Role]Kind{fabric.Switch: Switch, fabric.CA: Host, fabric.Router: Router, fabric.Aggregation: Aggregation}

func (c *capture) addNodes() {
	nodes := &c.Nodes
	add := func(guid mad.GUID, name string, kind Kind, ports int) int32 {
		c.nodes[guid] = int32(len(nodes.GUID))
		nodes.GUID, nodes.Name = append(nodes.GUID, guid), append(nodes.Name, safetext.Terminal(name))
		nodes.Kind, nodes.Ports = append(nodes.Kind, kind), append(nodes.Ports, int32(ports))
		return c.nodes[guid]
	}
	nodes.PortGUIDs, nodes.Absent = map[int32][]mad.GUID{}, []int32{}
	for _, node := range c.topology.Nodes {
		index := add(node.GUID, c.fabric.Discovery.Names.Of(node), kinds[node.Role()], node.PortCount())
		for port := range node.LinkedPorts() {
			if port.GUID != 0 && port.GUID != node.GUID && !slices.Contains(nodes.PortGUIDs[index], port.GUID) {
				nodes.PortGUIDs[index] = append(nodes.PortGUIDs[index], port.GUID)
			}
		}
	}
	addAbsent := func(absent *snapshot.Node, number uint8) {
		node := c.node(absent.GUID)
		if node == None {
			node = add(absent.GUID, absent.Name, kinds[absent.Role], 0)
			nodes.Absent = append(nodes.Absent, node)
		}
		nodes.Ports[node] = max(nodes.Ports[node], int32(number))
	}
	for _, slot := range c.fabric.Ports.Listed {
		port := c.fabric.Ports.At(slot)
		if port.Present || !port.Expected {
			continue
		}
		addAbsent(port.Node, port.Number)
		// A peer that another collector reads has no port of its own here.
		if port.Peer != nil && port.PeerSlot == snapshot.NoSlot && c.topology.Node(port.Peer.GUID) == nil {
			addAbsent(port.Peer, port.PeerNumber)
		}
	}
	for node, ports := range nodes.Ports {
		c.firstPort = append(c.firstPort, c.firstPort[node]+ports)
	}
}

func (c *capture) addPorts() {
	count := int(c.firstPort[len(c.firstPort)-1])
	missing := func() []int32 { return slices.Repeat([]int32{None}, count) }
	c.Ports = Ports{
		Wiring{Peer: missing(), LID: make([]mad.LID, count), Labels: map[int32]string{}},
		Readings{
			Marks: make([]Marks, count), Rate: make([]int32, count), Best: map[int32]int32{},
			Sent: missing(), Stall: missing(), Measures: Measures{missing(), missing(), missing()},
		},
	}
	for n, node := range c.topology.Nodes {
		for number := 1; number < len(node.Ports); number++ {
			c.addPort(c.firstPort[n]+int32(number-1), &node.Ports[number])
		}
	}
}

func (c *capture) addPort(index int32, port *fabric.Port) {
	ports := &c.Ports
	ports.LID[index] = port.LID
	if label := port.Label(); label != "" {
		ports.Labels[index] = label
	}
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
		ports.Best[index] = c.rate(port.Best())
	}
}

func (c *capture) mark(place fabric.Place, marks Marks) {
	if index := c.port(place); index != None {
		c.Ports.Marks[index] |= marks
	}
}

// addMarks adds what the collector has learnt since the discovery, or beyond it.
func (c *capture) addMarks() {
	for _, slot := range c.fabric.Ports.Listed {
		port := c.fabric.Ports.At(slot)
		index := c.port(port.Place())
		if index == None || !port.Expected && !port.Live() { // Its loss has been accepted.
			continue
		}
		marks := &c.Ports.Marks[index]
		if port.Peer != nil && c.Ports.Peer[index] == None {
			c.Ports.Peer[index] = c.port(port.PeerPlace())
		}
		if !port.Present && c.Ports.LID[index] == 0 {
			c.Ports.LID[index] = c.image.LID(port)
		}
		if *marks&Up == 0 && port.Present && port.StateKnown && !port.Down() { // It has come back since the discovery.
			*marks, c.Ports.Rate[index] = Up, c.rate(port.Link)
			if port.State != mad.StateActive {
				*marks |= Inactive
			}
		}
		switch degraded, _ := port.Degraded(); {
		case port.Down():
			*marks, c.Ports.Rate[index] = Down, 0
		case port.Silent || *marks&Up == 0:
			*marks |= Silent
		case degraded:
			*marks, c.Ports.Rate[index], c.Ports.Best[index] = *marks|Degraded, c.rate(port.Link), c.rate(port.Best)
		}
		if port.Present && c.fabric.Saturated(slot) {
			*marks |= Saturated
		}
	}
	for _, gap := range c.topology.Gaps {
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
	c.Gaps = notes(c.topology.Gaps, func(gap fabric.Gap) Note {
		return note("", gap.Describe(c.fabric.Discovery.Names), gap.Port.Place())
	})
	if c.fabric.Compared {
		c.Changes = new(notes(c.fabric.Differences, func(d fabric.Difference) Note { return note(d.Kind.String(), d.Text, d.Place) }))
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
