package fabric

import (
	"fmt"

	"pmdaib/internal/text/safetext"
)

// Kind is a kind of difference.
type Kind uint8

// Kinds, from 0 to KindCount-1.
const (
	NodeAdded Kind = iota
	NodeRemoved
	NodeChanged // its number of ports, or a port GUID
	Unreachable // a node or cable lies behind a gap, and may well still be there
	CableAdded
	CableRemoved
	CableMoved // one end stayed, and the other is now elsewhere
	WidthChanged
	SpeedChanged
	LIDChanged
	DescriptionChanged
	KindCount
)

// String returns a name such as node_added, fit for an instance or a label.
func (k Kind) String() string {
	return [...]string{
		"node_added", "node_removed", "node_changed", "unreachable", "cable_added", "cable_removed",
		"cable_moved", "width_changed", "speed_changed", "lid_changed", "description_changed",
	}[k]
}

// Difference is one change to a node or a cable.
type Difference struct {
	Kind Kind
	// Place is the port concerned, or port 0 for a whole node. No two differences
	// of one comparison share both Kind and Place.
	Place Place
	// Label is that port's, or "".
	Label string
	// Text is one printable line that says all of it.
	Text string
}

// Diff lists how after differs from before, in a stable order. A change to a
// cable is listed once, not for each end.
func Diff(before, after *Topology, checks Checks, names Names) []Difference {
	d := differ{comparison: newComparison(before, after, checks, names), moved: map[*Port]bool{}}
	for _, old := range before.Nodes {
		if now := d.after.node(old); now != nil {
			d.compareNode(old, now)
		} else if d.unreachable[old] {
			d.addNode(Unreachable, old, "is unreachable")
		} else {
			d.addNode(NodeRemoved, old, "is gone")
		}
	}
	for _, now := range after.Nodes {
		if d.before.node(now) == nil {
			d.addNode(NodeAdded, now, "is new")
		}
	}
	if checks.has(CheckPorts) {
		d.compareCables()
	}
	return d.found
}

type differ struct {
	*comparison
	found []Difference
	moved map[*Port]bool // ends of new cables that are accounted for
}

func (d *differ) add(kind Kind, place Place, format string, args ...any) {
	difference := Difference{Kind: kind, Place: place, Text: fmt.Sprintf(format, args...)}
	for _, port := range []*Port{d.after.Port(place), d.before.Port(place)} {
		if port != nil && difference.Label == "" {
			difference.Label = port.Label()
		}
	}
	d.found = append(d.found, difference)
}

func (d *differ) describeNode(node *Node) string {
	return fmt.Sprintf(`%s %v "%s"`, node.spelling().json, node.GUID, safetext.Terminal(d.names.Of(node)))
}

func (d *differ) describeCable(port *Port) string {
	return fmt.Sprintf("cable from %s to %s", describePort(port, d.names), describePort(port.Peer, d.names))
}

func (d *differ) addNode(kind Kind, node *Node, what string) {
	if d.checks.covers(node) {
		d.add(kind, Place{Node: node.GUID}, "%s %s", d.describeNode(node), what)
	}
}

// watches reports whether a port is checked, itself or as the far end of a cable.
func (d *differ) watches(old *Port) bool {
	return d.checks.covers(old.Node) ||
		d.checks.has(CheckPorts) && old.Peer != nil && d.checks.covers(old.Peer.Node) && d.after.hasCable(old)
}

func (d *differ) compareNode(old, now *Node) {
	if old.PortCount() != now.PortCount() && d.checks&^checkNodes != 0 {
		d.addNode(NodeChanged, old, fmt.Sprintf("had %d ports, and now has %d", old.PortCount(), now.PortCount()))
	}
	watched := d.checks.covers(old)
	for port := range old.LinkedPorts() {
		if !d.watches(port) {
			continue
		}
		watched = true
		if current := now.Port(port.Number); !old.IsSwitch() && current != nil && current.Peer != nil {
			d.compareAddress(port, current)
		}
	}
	if watched && old.IsSwitch() {
		d.compareAddress(&old.Ports[0], &now.Ports[0])
	}
	if watched && d.renamed(old, now) {
		d.add(DescriptionChanged, Place{Node: old.GUID}, `%s %v was described as "%s", and now as "%s"`,
			old.spelling().json, old.GUID, safetext.Terminal(old.Description), safetext.Terminal(now.Description))
	}
}

func (d *differ) compareAddress(old, now *Port) {
	if d.lidChanged(old, now) {
		d.add(LIDChanged, old.Place(), "%s had LID %d, and now has %d", describePort(now, d.names), old.LID, now.LID)
	}
	if old.GUID != now.GUID && d.checks.has(CheckPorts) && (old.Number != 0 || old.Node.PortCount() == now.Node.PortCount()) {
		d.add(NodeChanged, old.Place(), "%s had port GUID %v, and now has %v", describePort(now, d.names), old.GUID, now.GUID)
	}
}

func (d *differ) coversCable(port *Port) bool {
	return d.checks.covers(port.Node) || d.checks.covers(port.Peer.Node)
}

func (d *differ) compareCables() {
	for old := range d.before.Cables() {
		switch {
		case !d.coversCable(old):
		case d.after.hasCable(old):
			d.compareLink(old, d.after.port(old))
		case d.unseen(old):
			if !d.listedUnreachable(old.Node) && !d.listedUnreachable(old.Peer.Node) {
				d.add(Unreachable, old.Place(), "%s is unreachable", d.describeCable(old))
			}
		case !d.addMove(old) && !d.addMove(old.Peer):
			d.add(CableRemoved, old.Place(), "%s is gone", d.describeCable(old))
		}
	}
	for now := range d.after.Cables() {
		if d.coversCable(now) && !d.moved[now] && !d.before.hasCable(now) {
			d.add(CableAdded, now.Place(), "%s is new", d.describeCable(now))
		}
	}
	for _, gap := range d.newGaps() {
		if old := d.before.port(gap.Port); old == nil || old.Peer == nil || !d.unseen(old) {
			d.add(Unreachable, gap.Port.Place(), "%s", gap.Describe(d.names))
		}
	}
}

func (d *differ) listedUnreachable(node *Node) bool {
	return d.unreachable[node] && d.checks.covers(node)
}

// newGaps returns the gaps at checked ports that the earlier topology did not
// have. Each names the port that its cable led to in that topology.
func (c *comparison) newGaps() []Gap {
	var gaps []Gap
	for _, gap := range c.after.Gaps {
		if _, had := c.before.gaps[gap.Port.Place()]; !had && c.checks.has(CheckPorts) && c.checks.covers(gap.Port.Node) {
			if old := c.before.port(gap.Port); old != nil && old.Peer != nil && gap.Behind.Node == 0 {
				gap.Behind, gap.Description, gap.behindLabel = old.Peer.Place(), old.Peer.Node.Description, old.Peer.Label()
			}
			gaps = append(gaps, gap)
		}
	}
	return gaps
}

// addMove records a move if this end of a vanished cable now has another cable,
// and reports whether it did.
func (d *differ) addMove(old *Port) bool {
	now := d.after.port(old)
	if now == nil || now.Peer == nil || d.moved[now] {
		return false
	}
	d.moved[now], d.moved[now.Peer] = true, true
	d.add(CableMoved, old.Place(), "cable from %s led to %s, and now leads to %s",
		describePort(now, d.names), describePort(old.Peer, d.names), describePort(now.Peer, d.names))
	return true
}

func (d *differ) compareLink(old, now *Port) {
	if !d.linkChanged(old, now) || !d.checks.covers(old.Node) {
		// The ends of a cable can disagree in a file.
		old, now = old.Peer, now.Peer
		if !d.linkChanged(old, now) || !d.checks.covers(old.Node) {
			return
		}
	}
	was, is := d.comparableLinks(old, now)
	if was.Width != is.Width {
		d.add(WidthChanged, old.Place(), "%s was %v wide, and is now %v", d.describeCable(now), was.Width, is.Width)
	}
	if was.Speed != is.Speed {
		d.add(SpeedChanged, old.Place(), "%s ran at %v, and now at %v", d.describeCable(now), old.Link.Speed, now.Link.Speed)
	}
}
