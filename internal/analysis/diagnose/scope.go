package diagnose

import (
	"iter"
	"sync"
	"time"

	"pmdaib/internal/fabric"
	"pmdaib/internal/finding"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// Scope is some nodes, their own links, and the links that can carry traffic among them. It may also have the links at single ports.
type Scope struct {
	// Nodes holds the chosen ones.
	Nodes map[mad.GUID]finding.End
	// Ports holds those that are chosen without the rest of their nodes, and atPorts the nodes at both ends of their links.
	Ports   map[fabric.Place]bool
	atPorts map[mad.GUID]bool
	// Until, unless it is zero, leaves out the ports that joined a list after it.
	Until time.Time
	// paths is worked out only if some finding is about switches alone.
	paths func() *paths
}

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
		for _, node := range f.AllBehind() {
			offer(node)
		}
	}
	s.paths = sync.OnceValue(func() *paths { return NewAtlas(f).pathsAmong(s.Nodes) })
	return s
}

// ChoosePorts adds the links at some ports, among those that the fabric has or had.
func (s *Scope) ChoosePorts(f *snapshot.Fabric, chooses func(port finding.End) bool) {
	s.Ports, s.atPorts = map[fabric.Place]bool{}, map[mad.GUID]bool{}
	for end := range Ends(f) {
		if end.Port != 0 && chooses(end) && s.Nodes[end.GUID].GUID == 0 {
			s.Ports[end.Place()], s.atPorts[end.GUID] = true, true
		}
	}
	for slot := range f.Ports.Len() {
		if p := f.Ports.At(slot); p != nil && p.Peer != nil && (s.Ports[p.Place()] || s.Ports[p.PeerPlace()]) {
			s.atPorts[p.Node.GUID], s.atPorts[p.Peer.GUID] = true, true
		}
	}
}

// Covers reports whether a finding can touch the work of the nodes. One about a
// whole switch can, and so can one about a port whose far end is unknown.
func (s *Scope) Covers(f *finding.Finding) bool {
	chosen := func(end finding.End) bool {
		return s.Nodes[end.GUID].GUID != 0 || s.Ports[end.Place()] || end.Port == 0 && s.atPorts[end.GUID]
	}
	if f.ListsPorts() {
		return f.Names(func(end finding.End) bool {
			return (s.Until.IsZero() || !end.Since.After(s.Until)) && (chosen(end) || s.paths().has(end.GUID, end.GUID))
		})
	}
	if f.Kind == finding.SubnetManager || f.Kind == finding.Blind || len(f.Ends) == 0 || f.Names(chosen) {
		return true
	}
	for _, a := range f.Ends {
		for _, b := range f.Ends {
			if a.Role == fabric.Switch && b.Role == fabric.Switch && (a.GUID != b.GUID || len(f.Ends) == 1) && s.paths().has(a.GUID, b.GUID) {
				return true
			}
		}
	}
	return false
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
