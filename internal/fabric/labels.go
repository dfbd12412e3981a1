package fabric

import (
	"slices"
	"strconv"
	"strings"

	"pmdaib/mad"
)

// maxLabelLength is several times that of any label seen.
const maxLabelLength = 32

// Label returns what the port is called on its node's front panel, such as
// 1/2/1, or "" if that is unknown or just its number. An adapter's label starts
// with its PCI address. Labels come from ibdiagnet's files, and are safe to print.
func (p *Port) Label() string {
	if p.Node.labels == nil {
		return ""
	}
	return p.Node.labels[p.Number]
}

// setLabel ignores text that adds nothing to the port's number, or that some
// format could not hold without escaping.
func (p *Port) setLabel(label string) {
	if p.Number == 0 || label == "" || label == "N/A" || label == strconv.Itoa(int(p.Number)) ||
		len(label) > maxLabelLength || strings.ContainsFunc(label, isForeignToLabels) {
		return
	}
	if p.Node.labels == nil {
		p.Node.labels = make([]string, len(p.Node.Ports))
	}
	p.Node.labels[p.Number] = strings.Clone(label)
}

func isForeignToLabels(r rune) bool {
	return r > 'z' || !isLetter(byte(r)) && !isDigit(byte(r)) && !strings.ContainsRune("/.:_-", r)
}

// WithLabels returns the topology with the port labels of another, which may be
// nil. They go by node GUID and port number, so they stay with the socket when a
// cable moves. A node whose number of ports has changed gets none, because
// splitting a switch's ports renumbers them. Its own labels remain wherever the
// other has none.
//
// The result is a copy, or t itself if nothing would change.
func (t *Topology) WithLabels(labelled *Topology) *Topology {
	if labelled == nil {
		return t
	}
	result := t
	writable := func() *Topology {
		if result == t {
			result = t.clone()
		}
		return result
	}
	for i, node := range t.Nodes {
		if labels := mergeLabels(node, labelled.Node(node.GUID)); !slices.Equal(labels, node.labels) {
			writable().Nodes[i].labels = labels
		}
	}
	for i, gap := range t.Gaps {
		if behind := labelled.Port(gap.Behind); behind != nil && behind.Label() != "" && behind.Label() != gap.behindLabel {
			writable().Gaps[i].behindLabel = behind.Label()
		}
	}
	return result
}

// mergeLabels returns a node's labels, overlaid with those of its counterpart.
func mergeLabels(node, counterpart *Node) []string {
	switch {
	case counterpart == nil || counterpart.labels == nil || counterpart.PortCount() != node.PortCount():
		return node.labels
	case node.labels == nil:
		return counterpart.labels
	}
	merged := slices.Clone(node.labels)
	for i, label := range counterpart.labels {
		if label != "" {
			merged[i] = label
		}
	}
	return merged
}

// clone returns a copy whose nodes, ports and gaps may be changed. It shares
// the slices of labels, which must be replaced rather than written to.
func (t *Topology) clone() *Topology {
	c := *t
	c.Nodes, c.Gaps, c.byGUID = make([]*Node, len(t.Nodes)), slices.Clone(t.Gaps), make(map[mad.GUID]*Node, len(t.Nodes))
	for i, old := range t.Nodes {
		node := new(*old)
		node.Ports = slices.Clone(old.Ports)
		c.Nodes[i], c.byGUID[node.GUID] = node, node
	}
	for _, node := range c.Nodes {
		for i := range node.Ports {
			port := &node.Ports[i]
			port.Node = node
			if port.Peer != nil {
				port.Peer = c.Port(port.Peer.Place())
			}
		}
	}
	for i := range c.Gaps {
		c.Gaps[i].Port = c.Port(c.Gaps[i].Port.Place())
	}
	c.Origin = c.Port(t.Origin.Place())
	return &c
}
