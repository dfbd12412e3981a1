package diagnose

import (
	"fmt"

	"pmdaib/internal/fabric"
	"pmdaib/internal/finding"
	"pmdaib/mad"
)

// mark is what a switch that was never seen leaves in a tree: a port on each neighbour of a twin that is cabled as it is.
type mark struct {
	twin       *fabric.Node // nil if there is none
	neighbours map[mad.GUID]bool
}

// markOfSwitch returns the widest among some ports. One neighbour alone makes none.
func (l *look) markOfSwitch(ports []finding.End) (widest mark) {
	if len(ports) == 0 {
		return widest
	}
	marked := map[mad.GUID]bool{}
	for _, port := range ports {
		marked[port.GUID] = true
	}
	for _, node := range l.topology.Nodes {
		if !node.IsSwitch() {
			continue
		}
		if neighbours := neighboursAmong(node, marked); len(neighbours) > max(1, len(widest.neighbours)) {
			widest = mark{node, neighbours}
		}
	}
	return widest
}

// neighboursAmong returns the switches that a node is cabled to, or nil unless all of them are marked.
func neighboursAmong(node *fabric.Node, marked map[mad.GUID]bool) map[mad.GUID]bool {
	neighbours := map[mad.GUID]bool{}
	for port := range node.LinkedPorts() {
		switch far := port.Peer.Node; {
		case !far.IsSwitch():
		case !marked[far.GUID]:
			return nil
		default:
			neighbours[far.GUID] = true
		}
	}
	return neighbours
}

func (l *look) describeMark(m mark) finding.Figure {
	return figure("like_a_switch", len(m.neighbours), "each of the %d switches that %v is cabled to has such a port, as if they led to a switch like it",
		len(m.neighbours), finding.EndOf(&m.twin.Ports[0], l.Discovery.Names))
}

// listID keeps apart the lists of several collectors, which hold different ports.
func (l *look) listID(kind finding.Kind) string {
	if l.Config.Share.Index > 1 {
		return fmt.Sprint(finding.ListID(kind), "/", l.Config.Share.Index)
	}
	return finding.ListID(kind)
}
