package sim

import (
	"fmt"

	"pmdaib/mad"
)

// Limits on a generated fabric, switches included.
const (
	MinNodes = 2
	MaxNodes = 48_000
)

func link4x(speed mad.Speed) mad.Link { return mad.Link{Width: mad.Width4x, Speed: speed} }

func (f *Fabric) addSwitch(name string, ports int, speed mad.Speed) *Node {
	return f.addNode(NodeSpec{Name: name, Type: mad.NodeSwitch, Ports: ports, Link: link4x(speed), Model: ModelForSpeed(speed)})
}

func (f *Fabric) addHost(name string, ports int, link mad.Link) *Node {
	return f.addNode(NodeSpec{Name: name, Ports: ports, Link: link, Model: ModelForSpeed(link.Speed)})
}

// freePort returns the node's first port without a cable, or nil.
func (n *Node) freePort() *Port {
	for port := range portsWhere(n.ports[1:], func(p *Port) bool { return p.peer == nil }) {
		return port
	}
	return nil
}

func cable(a, b *Node) { a.freePort().connect(b.freePort()) }

// finish makes a host the origin, and starts the subnet manager there.
func (f *Fabric) finish(host *Node) *Fabric {
	f.origin = host.firstPort()
	f.startSM(f.origin)
	return f
}

// Small returns a fat tree of three generations of hardware. Each switch has 8
// ports. Ports 1 to 4 of a leaf lead to its hosts, and 7 and 8 to spine1 and
// spine2, where they arrive at the leaf's number.
//
//	spine1, spine2  HDR, ModelNew
//	leaf1           HDR, ModelNew: node01 to node03 4x HDR, node04 2x HDR
//	leaf2           EDR, ModelWideTraffic: node05 and node06 EDR, node07 FDR, node08 FDR10
//	leaf3           QDR, ModelOld: node09 to node12 QDR
//
// A host has its leaf's model. The origin is node01:1, and node01:2 leads to
// leaf2:5. The LIDs are node01:1 1, the switches 2 to 6 in the order above,
// node01:2 7, and node02 to node12 8 to 18.
func Small() *Fabric {
	f := newFabric()
	spines := []*Node{f.addSwitch("spine1", 8, mad.HDR), f.addSwitch("spine2", 8, mad.HDR)}
	var leaves []*Node
	for i, speed := range []mad.Speed{mad.HDR, mad.EDR, mad.QDR} {
		leaf := f.addSwitch(fmt.Sprint("leaf", i+1), 8, speed)
		leaf.ports[7].connect(spines[0].freePort())
		leaf.ports[8].connect(spines[1].freePort())
		leaves = append(leaves, leaf)
	}
	hdr, edr, qdr := link4x(mad.HDR), link4x(mad.EDR), link4x(mad.QDR)
	first := f.addHost("node01", 2, hdr)
	cable(first, leaves[0])
	for i, link := range []mad.Link{
		hdr, hdr, {Width: mad.Width2x, Speed: mad.HDR},
		edr, edr, link4x(mad.FDR), link4x(mad.FDR10),
		qdr, qdr, qdr, qdr,
	} {
		cable(f.addHost(fmt.Sprintf("node%02d", i+2), 1, link), leaves[(i+1)/4])
	}
	cable(first, leaves[1])
	return f.finish(first)
}

func checkSize(nodes int) error {
	if nodes < MinNodes || nodes > MaxNodes {
		return fmt.Errorf("a generated fabric has %d to %d nodes, not %d", MinNodes, MaxNodes, nodes)
	}
	return nil
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }

// tree is the size of a non-blocking fat tree.
type tree struct {
	half   int // of a switch's ports
	leaves int
}

// above returns how many switches take the uplinks of so many.
func (t tree) above(switches int) int { return ceilDiv(switches, 2) }

// pods returns 0 while two levels are enough.
func (t tree) pods() int {
	if t.leaves <= 2*t.half {
		return 0
	}
	return ceilDiv(t.leaves, t.half)
}

func (t tree) switches() int {
	switch pods := t.pods(); {
	case t.leaves == 1:
		return 1
	case pods == 0:
		return t.leaves + t.above(t.leaves)
	default:
		return t.leaves + t.half*(pods+t.above(pods))
	}
}

// FatTree returns a non-blocking HDR fat tree of ModelNew nodes, of up to three
// levels. The count includes the switches, which have 40 ports, or 64 above
// 16,000 nodes. The nodes are called node1, leaf1, spine1, core1 and so on, and
// the origin is node1.
func FatTree(nodes int) (*Fabric, error) {
	if err := checkSize(nodes); err != nil {
		return nil, err
	}
	size := tree{half: 20, leaves: 1}
	if nodes > 16_000 {
		size.half = 32
	}
	for size.leaves*size.half+size.switches() < nodes {
		size.leaves++
	}

	f, named := newFabric(), map[string]int{}
	level := func(name string, count int) (switches []*Node) {
		for range count {
			named[name]++
			switches = append(switches, f.addSwitch(fmt.Sprint(name, named[name]), 2*size.half, mad.HDR))
		}
		return switches
	}
	leaves := level("leaf", size.leaves)
	for i := range nodes - size.switches() {
		cable(f.addHost(fmt.Sprint("node", i+1), 1, link4x(mad.HDR)), leaves[i/size.half])
	}
	if size.pods() == 0 && size.leaves > 1 {
		size.join(leaves, level("spine", size.above(size.leaves)))
	}
	if size.pods() > 0 {
		planes := make([][]*Node, size.half)
		for pod := range size.pods() {
			spines := level("spine", size.half)
			size.join(leaves[pod*size.half:min((pod+1)*size.half, len(leaves))], spines)
			for i, spine := range spines {
				planes[i] = append(planes[i], spine)
			}
		}
		for _, plane := range planes {
			size.join(plane, level("core", size.above(len(plane))))
		}
	}
	return f.finish(f.nodes[size.leaves]), nil
}

// join deals the upper half of each lower switch's ports out to the upper ones.
func (t tree) join(lower, upper []*Node) {
	for i, node := range lower {
		for uplink := range t.half {
			node.ports[t.half+1+uplink].connect(upper[(i*t.half+uplink)%len(upper)].freePort())
		}
	}
}

// Irregular returns a random mesh of that many nodes, with every speed from DDR
// to XDR and the model that goes with each. It has switches of 12 to 128 ports,
// parallel and looped cables, two-port adapters, routers, and adapters that
// share a factory name. The origin is node1.
func Irregular(nodes int, seed uint64) (*Fabric, error) {
	if err := checkSize(nodes); err != nil {
		return nil, err
	}
	f, random := newFabric(), newRandom(seed)
	anySpeed := func() mad.Speed { return mad.DDR + mad.Speed(random.IntN(int(mad.XDR-mad.DDR)+1)) }

	// With one switch to 6 nodes and at least 12 ports on each, the tree takes 2
	// ports a switch, the hosts at most 6, and the further cables at most 2.
	var open []*Node
	anyPort := func() *Port {
		for {
			i := random.IntN(len(open))
			if port := open[i].freePort(); port != nil {
				return port
			}
			open[i], open = open[len(open)-1], open[:len(open)-1]
		}
	}
	switches := ceilDiv(nodes, 6)
	for i := range switches {
		node := f.addSwitch(fmt.Sprint("switch", i+1), []int{12, 12, 24, 36, 40, 128}[random.IntN(6)], anySpeed())
		if i > 0 {
			node.freePort().connect(anyPort())
		}
		open = append(open, node)
	}
	spareLIDs := lidCount - 1 - nodes
	for i := range nodes - switches {
		spec := NodeSpec{Name: fmt.Sprint("node", i+1), Link: link4x(anySpeed())}
		spec.Model = ModelForSpeed(spec.Link.Speed)
		switch i % 50 {
		case 3, 23, 43:
			if spareLIDs > 0 {
				spec.Ports, spareLIDs = 2, spareLIDs-1
			}
		case 5, 6:
			spec.Name = "MT4123 ConnectX6 Mellanox Technologies"
		case 7:
			spec.Name, spec.Type = fmt.Sprint("router", i+1), mad.NodeRouter
		}
		node := f.addNode(spec)
		for range node.PortCount() {
			node.freePort().connect(anyPort())
		}
	}
	for range switches {
		// Until it is connected, anyPort may return the same port again.
		a, b := anyPort(), anyPort()
		if a == b {
			b = a.Node.Port(int(a.Number) + 1)
		}
		if b != nil {
			a.connect(b)
		}
	}
	return f.finish(f.nodes[switches]), nil
}
