package read

import (
	"cmp"
	"slices"
	"time"

	"pmdaib/internal/fabric"
	"pmdaib/internal/snapshot"
	"pmdaib/internal/store"
	"pmdaib/internal/text/safetext"
	"pmdaib/mad"
)

// merge is the work of bringing the roster in line with one topology.
type merge struct {
	*Collector
	// began is when the discovery did. Whatever has been read since is newer than the topology.
	began instant
	// whole says that it read every node itself, and took none on trust.
	whole     bool
	at        instant
	described map[*fabric.Node]*snapshot.Node
	// expected is a new baseline, whose links count as having been seen, or nil.
	expected *fabric.Topology
	// previous is the topology that this one replaces, or nil.
	previous *fabric.Topology
	sighted  *node
}

// mergeIn makes a topology the current one.
func (c *Collector) mergeIn(topology, expected *fabric.Topology, began instant, whole bool) {
	m := merge{c, began, whole, c.now(), make(map[*fabric.Node]*snapshot.Node, len(topology.Nodes)), expected, c.topology, nil}
	c.topology = topology
	m.inherit()
	for _, port := range c.slots {
		if port != nil {
			port.lastSeen = min(port.lastSeen, m.at-1)
		}
	}
	coversAll := true
	for _, node := range topology.Nodes {
		if !c.covers(m.node(node)) {
			coversAll = false
			continue
		}
		for i := 1; i < len(node.Ports); i++ {
			m.see(&node.Ports[i])
		}
	}
	m.addRemembered()
	if expected != nil {
		m.addExpected()
	}
	if !coversAll {
		m.addForeign()
	}
	for _, port := range c.slots {
		if port != nil && port.lastSeen != m.at {
			m.miss(port)
		}
	}
	m.joinCables()
	m.list()
}

// node returns a node's description. An unchanged one keeps its pointer, so
// that its ports do not look changed.
func (m *merge) node(node *fabric.Node) *snapshot.Node {
	if known := m.described[node]; known != nil {
		return known
	}
	described := new(m.describeNode(node))
	for i := 1; i < len(node.Ports); i++ {
		if port := m.portAt(node.Ports[i].Place()); port != nil {
			if *port.Node == *described {
				described = port.Node
			}
			break
		}
	}
	m.described[node] = described
	return described
}

// add returns a new port at a place, or nil if it can have no instance number.
func (m *merge) add(node *snapshot.Node, number uint8, guid mad.GUID, foreign bool) *port {
	place, instance := fabric.Place{Node: node.GUID, Port: number}, int32(-1)
	if !foreign {
		var numbered bool
		instance, numbered = m.options.FabricPorts.Number(snapshot.Key(place))
		if !numbered {
			return nil
		}
	}
	var added *port
	if guid != 0 {
		added = m.portOf(guid, number, discovered)
	} else {
		added = &port{roles: discovered}
	}
	added.Node, added.Number, added.Instance, added.Foreign, added.lastSeen = node, number, instance, foreign, m.at-1
	m.enter(added)
	if !foreign {
		m.recall(added)
	}
	return added
}

func savedNode(end *store.End) *snapshot.Node {
	return &snapshot.Node{GUID: mad.GUID(end.GUID), Name: safetext.Terminal(end.Name), Role: end.Role}
}

// see takes a port of the new topology that is this collector's to read.
func (m *merge) see(seen *fabric.Port) {
	switch {
	case seen.Peer != nil || seen.LinkUp(), m.options.EveryPort && seen.Node.IsSwitch():
	case !seen.Node.IsSwitch() && seen != m.topology.Origin: // Nothing leads to it.
		return
	case m.portAt(seen.Place()) == nil && !m.wasLinked(seen.Place()):
		return
	}
	m.update(seen, false)
}

func (m *merge) wasLinked(place fabric.Place) bool {
	if m.expected != nil && m.expected.Port(place) != nil && m.expected.Port(place).Peer != nil {
		return true
	}
	_, numbered := m.options.FabricPorts.Lookup(snapshot.Key(place))
	return numbered
}

// portFor returns the roster's port for one of the topology, made anew if it has become another.
func (m *merge) portFor(seen *fabric.Port, foreign bool) *port {
	old := m.portAt(seen.Place())
	if old != nil && old.Foreign == foreign && (seen.GUID == 0 || old.node != nil && old.GUID == seen.GUID) {
		return old
	}
	if old != nil && foreign {
		m.setAside(old)
	}
	if old != nil {
		m.drop(old)
	}
	added := m.add(m.node(seen.Node), seen.Number, seen.GUID, foreign)
	if old != nil && added != nil && added.State == 0 {
		added.State, added.Link, added.Expected, added.Flaps, added.Changed = old.State, old.Link, old.Expected, old.Flaps, old.Changed
		added.Peer, added.PeerNumber, added.saved = old.Peer, old.PeerNumber, old.saved
		if old.node == nil { // It has been away since before a restart.
			added.resumeFrom(old.carried(false), old.lastReading(), seen.LID, added.is(watched))
		}
	}
	return added
}

func (m *merge) update(seen *fabric.Port, foreign bool) {
	port := m.portFor(seen, foreign)
	if port == nil {
		return
	}
	if !port.Present && port.node != nil && m.isNewlyLinked(seen) {
		port.node.excuse()
	}
	port.Node, port.Present, port.lastSeen = m.node(seen.Node), true, m.at
	if port.node != nil {
		m.sight(port.node, seen)
	}
	if port.linkChangedAt > m.began {
		m.suspect(port)
		return
	}
	port.Cabled, port.Best = seen.Peer != nil, seen.Best()
	if port.Cabled {
		port.Peer, port.PeerNumber, port.Expected = m.node(seen.Peer.Node), seen.Peer.Number, true
	}
	switch {
	case m.topology.Source == fabric.FromFile:
		port.Cabled = port.Cabled && port.State == seen.State && port.Link == seen.Link
	case seen.State == 0:
		port.StateKnown = false
	default:
		port.setLink(seen.State, seen.Physical, seen.Link)
		port.MTU = cmp.Or(seen.MTU, port.MTU)
	}
}

// isNewlyLinked reports whether the last discovery found no working cable that led to a port.
func (m *merge) isNewlyLinked(seen *fabric.Port) bool {
	if m.previous == nil || seen.Peer == nil {
		return false
	}
	far := m.previous.Port(seen.Peer.Place())
	return far == nil || !far.LinkUp()
}

// sight tells the poller where discovery found a node.
func (m *merge) sight(n *node, seen *fabric.Port) {
	source := m.topology.Source
	if n != m.sighted { // A switch's ports come in a row.
		m.sighted, n.kind = n, kindIn(seen.Info())
	}
	n.portCapabilities = seen.Capabilities
	n.route, n.hasRoute = seen.Route(), source == fabric.FromSMPs
	// A LID that was taken on trust, or before the last confirmation, may be out of date.
	if !seen.LID.Assigned() || n.confirmed() && (!m.whole || n.confirmedAt > m.began) {
		return
	}
	if seen.LID != n.lid {
		n.unconfirm() // This discovery has every new LID, so there is no need for another.
	}
	n.locate(seen.LID)
	if m.whole && n.state != silent && m.began >= m.doubtedAt {
		n.confirm(m.began)
	}
}

// addRemembered adds the ports that had left the fabric before the restart.
func (m *merge) addRemembered() {
	for _, link := range m.remembered.Departed() {
		if m.portAt(link.Place()) != nil || !m.covers(savedNode(link.Node)) {
			continue
		}
		if port := m.add(savedNode(link.Node), link.Number, 0, false); port != nil {
			port.lastSeen = min(time.Unix(link.LastSeen, 0).Sub(m.started), m.at-1)
		}
	}
	m.remembered.Expire(m.topology, m.config.Expire)
}

func (m *merge) addExpected() {
	for seen := range m.expected.LinkedPorts() {
		port := m.portAt(seen.Place())
		if port == nil && m.covers(m.node(seen.Node)) {
			port = m.add(m.node(seen.Node), seen.Number, 0, false)
		}
		if port != nil && port.Peer == nil {
			port.Peer, port.PeerNumber, port.Expected = m.node(seen.Peer.Node), seen.Peer.Number, true
		}
	}
}

// addForeign adds the far ends of the cables that leave this collector's part of the fabric.
func (m *merge) addForeign() {
	for _, port := range m.slots {
		if port == nil || port.Foreign || port.Peer == nil {
			continue
		}
		if far := m.topology.Port(port.PeerPlace()); far != nil && (far.Peer != nil || far.Node.IsSwitch()) && !m.covers(m.node(far.Node)) {
			m.update(far, true)
		}
	}
}

// miss takes a port that the new topology lacks. It is Down if the other end of
// its cable is, or leads elsewhere; otherwise there is no telling.
func (m *merge) miss(port *port) {
	if node := m.topology.Node(port.Node.GUID); node != nil {
		port.Node = m.node(node)
	}
	if !m.covers(port.Node) {
		m.setAside(port)
	}
	if port.Foreign || !m.covers(port.Node) || m.at-port.lastSeen > m.config.Expire {
		m.drop(port)
		return
	}
	wasDown, knownDown := port.Down() && !port.Present, port.Down() && port.StateKnown && !port.linkInDoubt
	port.Present, port.Cabled, port.Best, port.linkInDoubt = false, false, mad.Link{}, false
	var far *fabric.Port
	if port.Peer != nil {
		far = m.topology.Port(port.PeerPlace())
	}
	switch {
	case port.linkChangedAt > m.began: // The topology is older than the news of this link.
		port.StateKnown = knownDown
	case far == nil && wasDown, far != nil && (far.State == mad.StateDown || far.Peer != nil):
		port.setLink(mad.StateDown, 0, mad.Link{})
	case port.Down(): // Its switch port is up again, and it may be there.
		port.State, port.StateKnown = 0, false
	default:
		port.StateKnown = false
	}
}

// joinCables points each port at its far end, and decides which of the two counts the link.
func (m *merge) joinCables() {
	for _, port := range m.slots {
		if port == nil {
			continue
		}
		port.far, port.PeerSlot, port.CountsLink = nil, snapshot.NoSlot, port.Present && !port.Foreign
		if port.Peer == nil {
			continue
		}
		far := m.portAt(port.PeerPlace())
		if far == nil || far.Peer != nil && far.PeerPlace() != port.Place() {
			continue
		}
		port.far, port.PeerSlot, port.Peer = far, far.slot, far.Node
		if far.Present && !m.excludes(far.Node) && fabric.ComparePlaces(far.Place(), port.Place()) < 0 {
			port.CountsLink = false
		}
	}
}

func (m *merge) list() {
	listed, order := make([]int32, 0, len(m.slots)), []*node(nil)
	ordered := map[*node]bool{}
	for _, port := range m.slots {
		if port == nil || port.Foreign && !port.borrowed() {
			continue
		}
		if !port.Foreign {
			listed = append(listed, port.slot)
		}
		if n := port.node; n != nil && !n.local && !ordered[n] {
			ordered[n], order = true, append(order, n)
			n.schedule() // A silent one may have a link again.
		}
	}
	slices.SortFunc(listed, func(a, b int32) int { return cmp.Compare(m.slots[a].Instance, m.slots[b].Instance) })
	slices.SortStableFunc(order, func(a, b *node) int { return visitOrder(a) - visitOrder(b) })
	if !slices.Equal(listed, m.listed) {
		m.listed = listed
	}
	m.sweepOrder = order
}
