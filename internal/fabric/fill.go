package fabric

import (
	"slices"

	"pmdaib/mad"
)

// SettledPart returns what can be reached by cables that the subnet manager has brought up, without
// the nodes that share a GUID. The rest is left as gaps. It is nil if the origin's own cables are among the rest.
func (t *Topology) SettledPart() *Topology {
	if t.settled() {
		return t
	}
	seed := new(*t)
	seed.Nodes, seed.Gaps, seed.byGUID = nil, nil, map[mad.GUID]*Node{}
	f := filler{builder: builder{topology: seed}}
	f.addBareNode(t.Origin.Node)
	seed.Origin = seed.Port(t.Origin.Place())
	seed.Origin.copyState(t.Origin)
	f.addGap(seed.Origin, Silent)
	if part := seed.Filled(t, true); len(part.Nodes) > 1 {
		return part
	}
	return nil
}

func (t *Topology) settled() bool {
	for port := range t.LinkedPorts() {
		if !port.settled() {
			return false
		}
	}
	return len(t.sharedGUIDs()) == 0
}

func (t *Topology) sharedGUIDs() map[mad.GUID]bool {
	shared := map[mad.GUID]bool{}
	for _, gap := range t.Gaps {
		if gap.Cause == DuplicateGUID {
			shared[gap.Behind.Node] = true
		}
	}
	return shared
}

// settled gives the benefit of the doubt to what went unread, since that is a gap.
func (p *Port) settled() bool {
	lidUnread := p.Node.IsSwitch() && p.Node.Ports[0].State == 0
	return p.Peer == nil || p.State == 0 || p.State == mad.StateActive && (p.LID.Assigned() || lidUnread)
}

// Filled returns the topology with what a later one shows in its gaps. Nothing
// that it knew is changed, so a known cable that has moved into a gap stays where
// it was. onlySettled leaves out the cables that the subnet manager has yet to bring up,
// and those of nodes that share a GUID, since either may be the one that is to stay.
//
// The result is a copy, or t itself if there is nothing to add.
func (t *Topology) Filled(later *Topology, onlySettled bool) *Topology {
	if t.Complete() {
		return t
	}
	f := filler{
		builder: builder{topology: t}, original: t, later: later, onlySettled: onlySettled,
		unread: newSide(t).unread, unreadLater: newSide(later).unread, shared: later.sharedGUIDs(),
	}
	for _, gap := range t.Gaps {
		f.queue = append(f.queue, gap.Port.Node.GUID)
	}
	for f.queue = slices.Compact(f.queue); len(f.queue) > 0; f.queue = f.queue[1:] {
		f.fillNode(f.queue[0])
	}
	if f.topology == t {
		return t
	}
	f.topology.Gaps, f.topology.lacks = nil, t.lacks|later.lacks
	f.addLooseEnds(Silent)
	f.addUnknownPorts(Unread)
	for _, node := range f.topology.Nodes {
		if node.IsSwitch() {
			node.spreadPort0()
		}
		if f.lacksDescription(node) {
			f.addGap(node.portWithGUID(0), Unread)
		}
	}
	return f.finish()
}

// filler goes by places, since its topology is copied at the first change.
type filler struct {
	builder
	original, later     *Topology
	onlySettled         bool
	unread, unreadLater map[*Node]bool
	shared              map[mad.GUID]bool
	// queue holds the nodes whose ports may have gaps.
	queue []mad.GUID
}

func (f *filler) writable() *Topology {
	if f.topology == f.original {
		f.topology = f.original.clone()
	}
	return f.topology
}

func sameShape(a, b *Node) bool { return a.Type == b.Type && a.PortCount() == b.PortCount() }

func (f *filler) lacksDescription(node *Node) bool {
	if old := f.original.Node(node.GUID); old != nil {
		return node.Description == "" && f.unread[old]
	}
	return node.Description == "" && f.unreadLater[f.later.Node(node.GUID)]
}

func (f *filler) fillNode(guid mad.GUID) {
	node, seen := f.topology.Node(guid), f.later.Node(guid)
	if seen == nil || !sameShape(node, seen) {
		return
	}
	if f.lacksDescription(node) && seen.Description != "" {
		f.writable().Node(guid).Description = seen.Description
	}
	for i := range seen.Ports {
		if port := seen.Port(uint8(i)); port != nil && (!f.onlySettled || f.isSettled(port) && (port.Peer == nil || f.isSettled(port.Peer))) {
			f.fillPort(port)
		}
	}
}

func (f *filler) isSettled(seen *Port) bool { return seen.settled() && !f.shared[seen.Node.GUID] }

func (f *filler) fillPort(seen *Port) {
	port := f.topology.Port(seen.Place())
	if port.mayHaveUnseenCable() && seen.Peer != nil && (port.Node.IsSwitch() || port.LinkUp()) {
		f.addCable(seen)
		port = f.topology.Port(seen.Place())
	}
	if port.State == 0 && seen.State != 0 && (port.Node.IsSwitch() || port.Peer != nil) {
		port = f.writable().Port(seen.Place())
		port.copyState(seen)
		if port.State == mad.StateDown {
			port.Physical = 0 // This is what WasDownAtFirst goes by.
		}
	}
}

// WasDownAtFirst reports whether a port was seen to be down before any gap was filled.
func (t *Topology) WasDownAtFirst(place Place) bool {
	port := t.Port(place)
	return port != nil && port.State == mad.StateDown && port.Physical != 0
}

func (p *Port) mayHaveUnseenCable() bool { return p.Peer == nil && (p.State == 0 || p.LinkUp()) }

// addCable passes over one whose far end is known to have been free, or to have led elsewhere.
func (f *filler) addCable(seen *Port) {
	far := seen.Peer
	switch known := f.topology.Node(far.Node.GUID); {
	case known == nil:
		f.addBareNode(far.Node)
	case !sameShape(known, far.Node) || !known.Ports[far.Number].mayHaveUnseenCable():
		return
	}
	a, b := f.writable().Port(seen.Place()), f.topology.Port(far.Place())
	a.copyState(seen)
	b.copyState(far)
	connect(a, b)
}

// addBareNode adds a node of whose ports nothing is known yet.
func (f *filler) addBareNode(seen *Node) {
	t, node := f.writable(), new(*seen)
	node.Ports = make([]Port, len(seen.Ports))
	for i := range node.Ports {
		node.Ports[i] = Port{Node: node, Number: uint8(i)}
	}
	if node.IsSwitch() {
		node.Ports[0].copyState(&seen.Ports[0])
	}
	t.Nodes, t.byGUID[node.GUID], f.queue = append(t.Nodes, node), node, append(f.queue, node.GUID)
}
