package fabric

import (
	"fmt"
	"slices"
	"strings"

	"pmdaib/mad"
)

// Checks is a set of things to compare. As in ibnetdiscover, cables, LIDs and
// descriptions are compared only for the types of node that are in the set too.
type Checks uint8

// Checks. With CheckPorts, the last two also cover the far end of each cable.
const (
	CheckSwitches Checks = 1 << iota
	CheckAdapters
	CheckRouters
	CheckPorts // where each cable leads, and its width and speed
	CheckLIDs
	CheckDescriptions

	checkNodes    = CheckSwitches | CheckAdapters | CheckRouters
	DefaultChecks = checkNodes | CheckPorts
	AllChecks     = DefaultChecks | CheckLIDs | CheckDescriptions
)

var checkNames = []string{"sw", "ca", "router", "port", "lid", "nodedesc"}

// ParseChecks reads a list such as "sw,ca,port". One that names no type of node
// is about all three, where ibnetdiscover would compare nothing.
func ParseChecks(list string) (Checks, error) {
	var checks Checks
	for word := range strings.FieldsFuncSeq(strings.ToLower(list), func(r rune) bool { return r == ',' || r == ' ' }) {
		bit := slices.Index(checkNames, word)
		if bit < 0 {
			return 0, fmt.Errorf("unknown check %q; choose from %s", word, strings.Join(checkNames, ", "))
		}
		checks |= 1 << bit
	}
	if checks == 0 {
		return 0, fmt.Errorf("no check named; choose from %s", strings.Join(checkNames, ", "))
	}
	if checks&checkNodes == 0 {
		checks |= checkNodes
	}
	return checks, nil
}

func (c Checks) has(check Checks) bool { return c&check != 0 }

func (c Checks) covers(node *Node) bool {
	return c.has(CheckSwitches << slices.Index(nodeTypes[:], node.Type))
}

// side is one of the two topologies being compared.
type side struct {
	*Topology
	gaps   map[Place]Gap
	unread map[*Node]bool // their descriptions and LIDs may be missing
}

func newSide(t *Topology) side {
	s := side{t, gapsByPlace(t), map[*Node]bool{}}
	for _, gap := range t.Gaps {
		if gap.Cause == Unread {
			s.unread[gap.Port.Node] = true
		}
	}
	return s
}

// node returns this side's counterpart of the other side's node, or nil.
func (s side) node(other *Node) *Node {
	if node := s.Node(other.GUID); node != nil && node.Type == other.Type {
		return node
	}
	return nil
}

// port returns this side's counterpart of the other side's port, or nil.
func (s side) port(other *Port) *Port {
	if node := s.node(other.Node); node != nil {
		return node.Port(other.Number)
	}
	return nil
}

// hasCable reports whether the cable in the other side's port is on this side too.
func (s side) hasCable(other *Port) bool {
	port := s.port(other)
	return port != nil && port.Peer != nil && port.Peer == s.port(other.Peer)
}

// blindAt reports whether this side could not tell where a port's cable leads.
func (s side) blindAt(other *Port) bool {
	port := s.port(other)
	if port == nil || port.Peer != nil {
		return false
	}
	_, atPort := s.gaps[port.Place()]
	_, atSwitch := s.gaps[Place{Node: port.Node.GUID}]
	return atPort || atSwitch && (port.State != mad.StateDown || s.Source == FromFile)
}

func (s side) knowsLID(port *Port) bool {
	return port.LID != 0 || s.lacks&lids == 0 && !s.unread[port.Node]
}

func (s side) knowsDescription(node *Node) bool { return node.Description != "" || !s.unread[node] }

// comparison answers the questions that both forms of a diff ask.
type comparison struct {
	before, after side
	checks        Checks
	names         Names
	unreachable   map[*Node]bool // nodes of before that lie behind a gap of after
}

func newComparison(before, after *Topology, checks Checks, names Names) *comparison {
	c := &comparison{newSide(before), newSide(after), checks, names, map[*Node]bool{}}
	if after.Complete() {
		return c
	}
	var front []*Port // ports of before whose cables could not be followed
	for port := range before.LinkedPorts() {
		if c.after.blindAt(port) {
			front = append(front, port)
		}
	}
	for ; len(front) > 0; front = front[1:] {
		node := front[0].Peer.Node
		if c.unreachable[node] || c.after.node(node) != nil {
			continue
		}
		c.unreachable[node] = true
		if node.IsSwitch() {
			front = slices.AppendSeq(front, node.LinkedPorts())
		}
	}
	return c
}

// unseen reports whether a cable is missing from the later topology only because
// discovery could not reach either of its ends.
func (c *comparison) unseen(old *Port) bool {
	mayBeThere := func(end *Port) bool {
		port := c.after.port(end)
		unvisited := port != nil && !port.Node.IsSwitch() && port.State == 0 && port.Peer == nil
		return c.unreachable[end.Node] || c.after.blindAt(end) || unvisited
	}
	return !c.after.Complete() && mayBeThere(old) && mayBeThere(old.Peer)
}

func (c *comparison) lidChanged(old, now *Port) bool {
	return c.checks.has(CheckLIDs) && old.LID != now.LID && c.before.knowsLID(old) && c.after.knowsLID(now)
}

func (c *comparison) linkChanged(old, now *Port) bool {
	was, is := c.comparableLinks(old, now)
	return was.Known() && is.Known() && was != is
}

func (c *comparison) comparableLinks(old, now *Port) (was, is mad.Link) {
	if (c.before.lacks|c.after.lacks)&fdr10 != 0 {
		return asQDR(old.Link), asQDR(now.Link)
	}
	return old.Link, now.Link
}

func asQDR(link mad.Link) mad.Link {
	if link.Speed == mad.FDR10 {
		link.Speed = mad.QDR
	}
	return link
}

func (c *comparison) renamed(old, now *Node) bool {
	a, b := old.Description, now.Description
	switch {
	case !c.checks.has(CheckDescriptions) || a == b || !c.before.knowsDescription(old) || !c.after.knowsDescription(now):
		return false
	case c.before.lacks&exactNames != 0 && c.printsAs(now, a), c.after.lacks&exactNames != 0 && c.printsAs(old, b):
		return false
	}
	return true
}

// printsAs reports whether a report may hold that text for the node. Reports
// map names, blank out what is not printable ASCII and drop the 64th byte, and
// mail squeezes runs of spaces.
func (c *comparison) printsAs(node *Node, text string) bool {
	words := func(text string) []string {
		return strings.FieldsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' || r == '?' })
	}
	whole := node.Description
	want := words(text)
	return slices.ContainsFunc([]string{whole, whole[:min(len(whole), mad.SMPDataSize-1)], c.names.Of(node)},
		func(form string) bool { return slices.Equal(words(form), want) })
}
