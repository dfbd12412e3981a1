package fabric

import (
	"context"
	"errors"
	"slices"

	"pmdaib/mad"
)

// maxAttempts is how often a rediscovery widens before it maps the whole subnet.
const maxAttempts = 3

// errStale ends an attempt that has found more changed than was suspected.
var errStale = errors.New("the previous topology is out of date")

// Rediscover returns options.Previous brought up to date around some nodes,
// whose links are in question. It probes their cables afresh, explores whatever
// is new behind them, and takes the rest on trust, LIDs included. Every route is
// worked out anew, and nodes that no route reaches any more are left out.
//
// Where the fabric contradicts what is trusted, it suspects those nodes too,
// and in the end falls back on [Discover]. So it does at once if Previous did
// not come from SMPs.
func Rediscover(ctx context.Context, client *mad.Client, suspects []mad.GUID, options Options) (*Topology, error) {
	previous := options.Previous
	if previous == nil || previous.Source != FromSMPs || options.UseSA {
		options.UseSA = options.UseSA || previous != nil && previous.Source == FromSA
		return Discover(ctx, client, options)
	}
	suspected := map[mad.GUID]bool{}
	for _, guid := range suspects {
		suspected[guid] = true
	}
	for _, gap := range previous.Gaps {
		if gap.Cause == Unread {
			suspected[gap.Port.Node.GUID] = true
		}
	}
	for range maxAttempts {
		e := newExplorer(client, options)
		e.memory = &memory{previous: previous, suspected: suspected}
		topology, err := e.run(ctx)
		if errors.Is(err, errNoSMPs) {
			break
		}
		if !errors.Is(err, errStale) {
			return topology, err
		}
	}
	return Discover(ctx, client, options)
}

// memory is the part of a previous topology that needs no SMPs: the nodes that
// are not suspected, and the cables between them.
type memory struct {
	previous  *Topology
	suspected map[mad.GUID]bool
	recalled  []*Node // switches whose cables are yet to be copied
}

func (m *memory) trusted(guid mad.GUID) *Node {
	if m == nil || m.suspected[guid] {
		return nil
	}
	return m.previous.Node(guid)
}

// recall copies a trusted node without its cables. It returns nil once the
// fabric is too large.
func (e *explorer) recall(old *Node, route mad.Route) *Node {
	node, err := e.addNode(old.GUID, old.Type, old.PortCount())
	if err != nil {
		e.err = err
		return nil
	}
	ports := node.Ports
	*node = *old
	node.Ports, node.Route = ports, route
	if node.IsSwitch() {
		node.Ports[0].copyState(&old.Ports[0])
		node.spreadPort0()
		e.memory.recalled = append(e.memory.recalled, node)
	}
	return node
}

func (p *Port) copyState(old *Port) {
	node, peer := p.Node, p.Peer
	*p = *old
	p.Node, p.Peer = node, peer
}

// spreadMemory copies all that trusted cables lead to, breadth first.
func (e *explorer) spreadMemory() {
	for m := e.memory; m != nil && len(m.recalled) > 0 && e.err == nil; m.recalled = m.recalled[1:] {
		node := m.recalled[0]
		old := m.previous.Node(node.GUID)
		for i := 1; i < len(node.Ports); i++ {
			if port := &node.Ports[i]; port.Peer == nil {
				e.recallCable(port, &old.Ports[i])
			}
		}
		if slices.ContainsFunc(node.Ports, func(port Port) bool { return port.State == 0 }) {
			e.confirmAndScan(node)
		}
	}
}

// recallCable copies a switch port and its peer, or leaves the port to be read
// if it faces a suspect.
func (e *explorer) recallCable(port, old *Port) {
	behind, _ := e.history.behind(port.Place())
	gap, hadGap := e.history.gaps[port.Place()]
	switch {
	case e.memory.suspected[behind.Node] && (old.Peer != nil || hadGap):
	case old.LinkUp() && e.skipCause(port) != 0:
		port.copyState(old)
		e.addGap(port, e.skipCause(port))
	case hadGap && (gap.Cause == Avoided || gap.Cause == TooFar), len(port.Node.Route) == mad.MaxHops:
	case hadGap && old.Peer == nil:
		port.copyState(old)
		gap.Port = port
		e.topology.Gaps = append(e.topology.Gaps, gap)
	case old.Peer == nil:
		port.copyState(old)
	default:
		node := e.topology.Node(behind.Node)
		if node == nil {
			node = e.recall(old.Peer.Node, port.Node.Route.Then(port.Number))
		}
		if node == nil {
			return
		}
		peer := node.Port(behind.Port)
		if peer == nil || peer.Peer != nil || peer.isLocal() {
			e.suspect(port.Node, node)
			return
		}
		connect(port, peer)
		port.copyState(old)
		peer.copyState(old.Peer)
	}
}

// confirmAndScan reads the remaining ports of a trusted switch, once it is sure
// that the route, which no SMP has tried yet, still leads there.
func (e *explorer) confirmAndScan(node *Node) {
	e.ask(node.Route, mad.AttrNodeInfo, 0, func(answer []byte) {
		if mad.GUID(mad.NodeGUID.Get(answer)) == node.GUID {
			e.scans = append(e.scans, &scan{node: node, next: 1})
			return
		}
		on := e.topology.Origin.Node
		for _, hop := range []byte(node.Route) {
			peer := on.Ports[hop].Peer
			if peer == nil {
				break
			}
			on = peer.Node
			e.suspect(on)
		}
		e.suspect(node)
	})
}

// contradictsMemory reports whether a probe has reached a trusted node by a
// port that was taken to be free, or cabled to another trusted node.
func (e *explorer) contradictsMemory(from, port *Port) bool {
	node := e.memory.trusted(port.Node.GUID)
	if node == nil || node.Port(port.Number) == nil {
		return false
	}
	old := node.Port(port.Number)
	switch {
	case old.Peer == nil && old.State == mad.StateDown:
	case old.Peer != nil && old.Peer.Place() != from.Place() && !e.memory.suspected[old.Peer.Node.GUID]:
	default:
		return false
	}
	e.suspect(node)
	return true
}

// suspect abandons this attempt, and has the next one check these nodes too.
func (e *explorer) suspect(nodes ...*Node) {
	for _, node := range nodes {
		e.memory.suspected[node.GUID] = true
	}
	e.err = errStale
}
