package diagnose

import (
	"iter"
	"slices"
	"sync"

	"pmdaib/internal/fabric"
	"pmdaib/internal/finding"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// Scope is some nodes, their own links, and the links that can carry traffic among them.
type Scope struct {
	// Nodes holds the chosen ones.
	Nodes map[mad.GUID]finding.End
	// paths is worked out only if some finding is about switches alone.
	paths func() paths
}

// paths holds the switches on the shortest paths, as pairs of one switch, and the hops between them.
type paths map[[2]mad.GUID]bool

// NewScope chooses among the nodes that are or were in a fabric, or that its open findings name.
func NewScope(f *snapshot.Fabric, open []*finding.Finding, chooses func(node finding.End) bool) *Scope {
	s := &Scope{Nodes: map[mad.GUID]finding.End{}}
	offer := func(node finding.End) {
		if node.GUID != 0 && chooses(node) {
			s.Nodes[node.GUID] = node
		}
	}
	for node := range Nodes(f) {
		offer(node)
	}
	for _, f := range open {
		for _, node := range f.Behind {
			offer(node)
		}
	}
	s.paths = sync.OnceValue(func() paths { return s.findPaths(f) })
	return s
}

// Covers reports whether a finding can touch the work of the nodes. One about a
// whole switch can, and so can one about a port whose far end is unknown.
func (s *Scope) Covers(f *finding.Finding) bool {
	chosen := func(end finding.End) bool { return s.Nodes[end.GUID].GUID != 0 }
	if f.Kind == finding.SubnetManager || f.Kind == finding.Blind || len(f.Ends) == 0 || slices.ContainsFunc(f.Ends, chosen) || slices.ContainsFunc(f.Behind, chosen) {
		return true
	}
	for _, a := range f.Ends {
		for _, b := range f.Ends {
			if a.Role == fabric.Switch && b.Role == fabric.Switch && (a.GUID != b.GUID || len(f.Ends) == 1) && s.paths()[[2]mad.GUID{a.GUID, b.GUID}] {
				return true
			}
		}
	}
	return false
}

// findPaths takes the shortest paths as they are, and as they would be if no link were down.
func (s *Scope) findPaths(f *snapshot.Fabric) paths {
	g, found := graph{index: map[mad.GUID]int32{}, edges: map[[2]int32]bool{}, attached: map[int32]bool{}}, paths{}
	hosts := map[string]bool{}
	for _, node := range s.Nodes {
		hosts[fabric.HostName(node.Name)] = true
	}
	addCable := func(a, b mad.GUID, aIsSwitch, bIsSwitch bool) {
		switch {
		case aIsSwitch && bIsSwitch:
			g.join(a, b)
		case aIsSwitch && s.Nodes[b].GUID != 0:
			g.attached[g.indexOf(a)] = true
		case bIsSwitch && s.Nodes[a].GUID != 0:
			g.attached[g.indexOf(b)] = true
		}
	}
	for _, node := range s.Nodes {
		if node.Role == fabric.Switch {
			g.attached[g.indexOf(node.GUID)] = true
		}
	}
	if topology := f.Discovery.Topology; topology != nil {
		for port := range topology.Cables() {
			addCable(port.Node.GUID, port.Peer.Node.GUID, port.Node.IsSwitch(), port.Peer.Node.IsSwitch())
		}
	}
	g.mark(found, len(hosts) > 1)
	live := len(g.edges) + len(g.attached)
	for _, slot := range f.Ports.Listed {
		if p := f.Ports.At(slot); p.Peer != nil && p.Expected && !p.Cabled {
			addCable(p.Node.GUID, p.Peer.GUID, p.IsSwitch(), p.Peer.Role == fabric.Switch)
		}
	}
	if len(g.edges)+len(g.attached) > live {
		g.mark(found, len(hosts) > 1)
	}
	return found
}

// graph is the switches, and which of them the chosen nodes are attached to.
type graph struct {
	guids      []mad.GUID
	index      map[mad.GUID]int32
	neighbours [][]int32
	edges      map[[2]int32]bool
	attached   map[int32]bool
}

func (g *graph) indexOf(guid mad.GUID) int32 {
	if _, known := g.index[guid]; !known {
		g.index[guid] = int32(len(g.guids))
		g.guids, g.neighbours = append(g.guids, guid), append(g.neighbours, nil)
	}
	return g.index[guid]
}

func (g *graph) join(a, b mad.GUID) {
	i, j := g.indexOf(a), g.indexOf(b)
	if edge := [2]int32{min(i, j), max(i, j)}; !g.edges[edge] {
		g.edges[edge], g.neighbours[i], g.neighbours[j] = true, append(g.neighbours[i], j), append(g.neighbours[j], i)
	}
}

// mark adds the attached switches and, if there is traffic among them, every shortest path between two.
func (g *graph) mark(found paths, among bool) {
	used := make([][]bool, len(g.guids))
	for i := range used {
		used[i] = make([]bool, len(g.neighbours[i]))
	}
	distance, leadsOn, order := make([]int32, len(g.guids)), make([]bool, len(g.guids)), []int32(nil)
	for source := range g.attached {
		found[[2]mad.GUID{g.guids[source], g.guids[source]}] = true
		if !among {
			continue
		}
		clear(distance)
		distance[source], order = 1, append(order[:0], source)
		for next := 0; next < len(order); next++ {
			for _, far := range g.neighbours[order[next]] {
				if distance[far] == 0 {
					distance[far], order = distance[order[next]]+1, append(order, far)
				}
			}
		}
		for _, near := range slices.Backward(order) {
			leadsOn[near] = g.attached[near]
			for k, far := range g.neighbours[near] {
				if distance[far] == distance[near]+1 && leadsOn[far] {
					leadsOn[near], used[near][k] = true, true
				}
			}
		}
	}
	for near, hops := range used {
		for k, isUsed := range hops {
			if isUsed {
				found[[2]mad.GUID{g.guids[near], g.guids[g.neighbours[near][k]]}] = true
				found[[2]mad.GUID{g.guids[near], g.guids[near]}] = true
			}
		}
	}
}

// Nodes yields each node that is in a fabric or is remembered to have been, once.
func Nodes(f *snapshot.Fabric) iter.Seq[finding.End] {
	return func(yield func(finding.End) bool) {
		topology, gone := f.Discovery.Topology, map[mad.GUID]bool{}
		if topology == nil {
			return
		}
		for _, node := range topology.Nodes {
			if !yield(finding.EndOf(&node.Ports[0], f.Discovery.Names)) {
				return
			}
		}
		for _, slot := range f.Ports.Listed {
			p := f.Ports.At(slot)
			for _, node := range []*snapshot.Node{p.Node, p.Peer} {
				if p.Cabled || node == nil || gone[node.GUID] || topology.Node(node.GUID) != nil {
					continue
				}
				gone[node.GUID] = true
				if !yield(finding.End{GUID: node.GUID, Name: node.Name, Role: node.Role}) {
					return
				}
			}
		}
	}
}

// Ends yields each of [Nodes], and each port that those have or had.
func Ends(f *snapshot.Fabric) iter.Seq[finding.End] {
	return func(yield func(finding.End) bool) {
		for node := range Nodes(f) {
			ends, described := []finding.End{node}, f.Discovery.Topology.Node(node.GUID)
			if described == nil && f.Baseline != nil {
				described = f.Baseline.Node(node.GUID)
			}
			for i := 1; described != nil && i < len(described.Ports); i++ {
				ends = append(ends, finding.EndOf(&described.Ports[i], f.Discovery.Names))
			}
			for _, end := range ends {
				if !yield(end) {
					return
				}
			}
		}
	}
}
