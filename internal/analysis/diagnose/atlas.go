package diagnose

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"pmdaib/internal/fabric"
	"pmdaib/internal/finding"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// Atlas is what the scopes of one fabric have in common, so that a thousand jobs
// can each have one. It and its scopes belong to one goroutine.
type Atlas struct {
	fabric *snapshot.Fabric
	// Each of these is worked out when it is first needed.
	hosts  func() map[string][]finding.End
	graphs func() []*graph
	// paths holds them by the switches at their ends, which many jobs share.
	paths map[string]paths
}

// NewAtlas costs nothing until it is used.
func NewAtlas(f *snapshot.Fabric) *Atlas {
	a := &Atlas{fabric: f, paths: map[string]paths{}}
	a.hosts, a.graphs = sync.OnceValue(a.findHosts), sync.OnceValue(a.drawGraphs)
	return a
}

// Serves reports whether another snapshot of the fabric has the same nodes and cables.
func (a *Atlas) Serves(f *snapshot.Fabric) bool {
	return a.fabric.Discovery.Topology == f.Discovery.Topology && a.fabric.Ports == f.Ports
}

// ScopeOf returns the scope of the adapters of some hosts.
func (a *Atlas) ScopeOf(hosts []string) *Scope {
	s := &Scope{Nodes: map[mad.GUID]finding.End{}}
	for _, host := range hosts {
		for _, node := range a.hosts()[strings.ToLower(host)] {
			s.Nodes[node.GUID] = node
		}
	}
	s.paths = sync.OnceValue(func() paths { return a.pathsAmong(s.Nodes) })
	return s
}

func (a *Atlas) findHosts() map[string][]finding.End {
	hosts := map[string][]finding.End{}
	for node := range Nodes(a.fabric) {
		if node.Role == fabric.CA {
			name := strings.ToLower(fabric.HostName(node.Name))
			hosts[name] = append(hosts[name], node)
		}
	}
	return hosts
}

// drawGraphs returns the cabling as it is and, if that differs, as it would be if no link were down.
func (a *Atlas) drawGraphs() []*graph {
	draw := func() *graph {
		g := &graph{index: map[mad.GUID]int32{}, edges: map[[2]int32]bool{}, switchesOf: map[mad.GUID][]int32{}}
		if topology := a.fabric.Discovery.Topology; topology != nil {
			for port := range topology.Cables() {
				g.addCable(port.Node.GUID, port.Peer.Node.GUID, port.Node.IsSwitch(), port.Peer.Node.IsSwitch())
			}
		}
		return g
	}
	graphs := []*graph{draw()}
	for _, slot := range a.fabric.Ports.Listed {
		if p := a.fabric.Ports.At(slot); p.Peer != nil && p.Expected && !p.Cabled {
			if len(graphs) == 1 {
				graphs = append(graphs, draw())
			}
			graphs[1].addCable(p.Node.GUID, p.Peer.GUID, p.IsSwitch(), p.Peer.Role == fabric.Switch)
		}
	}
	return graphs
}

// pathsAmong takes the shortest paths in each of the graphs.
func (a *Atlas) pathsAmong(nodes map[mad.GUID]finding.End) paths {
	graphs, hosts := a.graphs(), map[string]bool{}
	for _, node := range nodes {
		hosts[fabric.HostName(node.Name)] = true
	}
	attached := make([][]int32, len(graphs))
	for i, g := range graphs {
		attached[i] = g.attachedTo(nodes)
	}
	among := len(hosts) > 1
	key := fmt.Sprint(among, attached)
	if a.paths[key] == nil {
		a.paths[key] = paths{}
		for i, g := range graphs {
			// The graphs number their switches alike, so a host that is off costs the others no second search.
			if i == 0 || len(g.edges) > len(graphs[0].edges) || len(attached[i]) > len(attached[0]) {
				g.mark(a.paths[key], attached[i], among)
			}
		}
	}
	return a.paths[key]
}

// graph is the switches, and which of them each other node is attached to.
type graph struct {
	guids      []mad.GUID
	index      map[mad.GUID]int32
	neighbours [][]int32
	edges      map[[2]int32]bool
	switchesOf map[mad.GUID][]int32
}

func (g *graph) indexOf(guid mad.GUID) int32 {
	index, known := g.index[guid]
	if !known {
		index = int32(len(g.guids))
		g.index[guid], g.guids, g.neighbours = index, append(g.guids, guid), append(g.neighbours, nil)
	}
	return index
}

func (g *graph) addCable(a, b mad.GUID, aIsSwitch, bIsSwitch bool) {
	switch {
	case aIsSwitch && bIsSwitch:
		i, j := g.indexOf(a), g.indexOf(b)
		if edge := [2]int32{min(i, j), max(i, j)}; !g.edges[edge] {
			g.edges[edge], g.neighbours[i], g.neighbours[j] = true, append(g.neighbours[i], j), append(g.neighbours[j], i)
		}
	case aIsSwitch:
		g.switchesOf[b] = append(g.switchesOf[b], g.indexOf(a))
	case bIsSwitch:
		g.switchesOf[a] = append(g.switchesOf[a], g.indexOf(b))
	}
}

// attachedTo returns the switches that are among some nodes or are cabled to one, in order.
func (g *graph) attachedTo(nodes map[mad.GUID]finding.End) []int32 {
	attached := map[int32]bool{}
	for guid := range nodes {
		if index, isSwitch := g.index[guid]; isSwitch {
			attached[index] = true
		}
		for _, index := range g.switchesOf[guid] {
			attached[index] = true
		}
	}
	return slices.Sorted(maps.Keys(attached))
}

// mark adds some switches and, if there is traffic among them, every shortest path between two.
func (g *graph) mark(found paths, attached []int32, among bool) {
	for _, source := range attached {
		found[[2]mad.GUID{g.guids[source], g.guids[source]}] = true
	}
	if !among || len(attached) < 2 {
		return
	}
	isAttached, used := make([]bool, len(g.guids)), make([][]bool, len(g.guids))
	for _, source := range attached {
		isAttached[source] = true
	}
	distance, leadsOn, order := make([]int32, len(g.guids)), make([]bool, len(g.guids)), []int32(nil)
	for _, source := range attached {
		clear(distance)
		distance[source], order = 1, append(order[:0], source)
		// No shortest path goes further than the last of the attached switches.
		for next, left := 0, len(attached); next < len(order) && left > 0; next++ {
			if isAttached[order[next]] {
				left--
			}
			for _, far := range g.neighbours[order[next]] {
				if distance[far] == 0 {
					distance[far], order = distance[order[next]]+1, append(order, far)
				}
			}
		}
		copy(leadsOn, isAttached)
		for _, far := range slices.Backward(order) {
			if !leadsOn[far] {
				continue
			}
			if used[far] == nil {
				used[far] = make([]bool, len(g.neighbours[far]))
			}
			for k, near := range g.neighbours[far] {
				if distance[near] != 0 && distance[near]+1 == distance[far] {
					leadsOn[near], used[far][k] = true, true
				}
			}
		}
	}
	for far, hops := range used {
		for k, isUsed := range hops {
			if isUsed {
				found[[2]mad.GUID{g.guids[g.neighbours[far][k]], g.guids[far]}] = true
				found[[2]mad.GUID{g.guids[far], g.guids[far]}] = true
			}
		}
	}
}
