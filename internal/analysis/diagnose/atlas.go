package diagnose

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"pmdaib/internal/fabric"
	"pmdaib/internal/finding"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// mostRemembered bounds the paths that an atlas keeps for scopes to come. With more
// jobs than that, all of their paths would be searched for again at each change of a port.
const mostRemembered = 12_000

// Atlas is what the scopes of one fabric have in common, so that a thousand jobs
// can each have one. It and its scopes belong to one goroutine.
type Atlas struct {
	fabric *snapshot.Fabric
	// hosts is worked out when it is first needed.
	hosts func() map[string][]finding.End
	// graphs is that of an earlier snapshot, or nil, until it is drawn.
	graphs []*graph
	drawn  bool
	// paths holds those in the graphs by the switches at their ends, which many jobs share.
	paths map[string]*paths
}

// NewAtlas costs nothing until it is used.
func NewAtlas(f *snapshot.Fabric) *Atlas {
	a := &Atlas{fabric: f, paths: map[string]*paths{}}
	a.hosts = sync.OnceValue(a.findHosts)
	return a
}

// Next returns the atlas of a later snapshot, which is the same one if no node or
// cable has changed. Otherwise neither the old one nor its scopes may be used again.
func (a *Atlas) Next(f *snapshot.Fabric) *Atlas {
	if a.fabric.Discovery.Topology == f.Discovery.Topology && a.fabric.Ports == f.Ports {
		return a
	}
	next := NewAtlas(f)
	next.graphs, next.paths = a.graphs, a.paths
	return next
}

// ScopeOf returns the scope of the adapters of some hosts.
func (a *Atlas) ScopeOf(hosts []string) *Scope {
	s := &Scope{Nodes: map[mad.GUID]finding.End{}}
	for _, host := range hosts {
		for _, node := range a.hosts()[strings.ToLower(host)] {
			s.Nodes[node.GUID] = node
		}
	}
	s.paths = sync.OnceValue(func() *paths { return a.pathsAmong(s.Nodes) })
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
// The second only adds to the first, and so its numbers serve for both.
func (a *Atlas) drawGraphs() []*graph {
	draw := func() *graph {
		g := &graph{index: map[mad.GUID]int32{}, edges: map[[2]int32]int32{}, switchesOf: map[mad.GUID][]int32{}}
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
func (a *Atlas) pathsAmong(nodes map[mad.GUID]finding.End) *paths {
	if !a.drawn {
		graphs := a.drawGraphs()
		if !slices.EqualFunc(a.graphs, graphs, sameSwitches) {
			clear(a.paths)
		}
		a.graphs, a.drawn = graphs, true
	}
	if len(a.paths) >= mostRemembered {
		clear(a.paths)
	}
	graphs, hosts := a.graphs, map[string]bool{}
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
		a.paths[key] = newPaths(graphs[len(graphs)-1])
		for i, g := range graphs {
			// A host that is off costs the others no second search.
			if i == 0 || len(g.edges) > len(graphs[0].edges) || len(attached[i]) > len(attached[0]) {
				g.mark(a.paths[key], attached[i], among)
			}
		}
	}
	return a.paths[key]
}
