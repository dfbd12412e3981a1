package fabric

import (
	"io"
	"strconv"
	"strings"

	"pmdaib/mad"
)

// WriteGraphviz writes the topology as a graph in the DOT language. Degraded
// links are orange and gaps red.
func (t *Topology) WriteGraphviz(w io.Writer, style Style) error {
	p := newPrinter(w, style)
	// Graphviz gives a meaning to backslashes and to HTML entities in a label.
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "&", "&amp;").Replace
	shapes := [...]string{mad.NodeSwitch: "box", mad.NodeCA: "ellipse", mad.NodeRouter: "diamond"}

	p.printf("graph fabric {\n")
	for _, node := range t.Nodes {
		p.printf("\t\"%v\" [shape=%s, label=\"%s\\n%[1]v\"];\n", node.GUID, shapes[node.Type], escape(p.name(node)))
	}
	for port := range t.Cables() {
		colour := ""
		if degraded, _ := port.Degraded(); degraded {
			colour = ", color=orange"
		}
		p.printf("\t\"%v\" -- \"%v\" [taillabel=%s, headlabel=%s, label=\"%v\"%s];\n",
			port.Node.GUID, port.Peer.Node.GUID, graphvizPort(port), graphvizPort(port.Peer), port.Link, colour)
	}
	for _, gap := range t.Gaps {
		at := gap.Port.Place()
		p.printf("\t\"%v\" [shape=plaintext, fontcolor=red, label=\"%v\"];\n", at, gap.Cause)
		p.printf("\t\"%v\" -- \"%v\" [taillabel=%s, style=dashed, color=red];\n", at.Node, at, graphvizPort(gap.Port))
	}
	p.printf("}\n")
	return p.Flush()
}

// graphvizPort returns the text for one end of an edge.
func graphvizPort(port *Port) string {
	number := strconv.Itoa(int(port.Number))
	if port.Label() == "" {
		return number
	}
	return strconv.Quote(withLabel(number, port.Label()))
}
