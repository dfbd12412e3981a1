package fabric

import (
	"encoding/json"
	"io"
	"strings"

	"pmdaib/internal/text/safetext"
	"pmdaib/mad"
)

type jsonPlace struct {
	Node mad.GUID `json:"node"`
	Port uint8    `json:"port"`
}

type jsonPort struct {
	Number   uint8      `json:"port"`
	GUID     mad.GUID   `json:"guid"`
	LID      mad.LID    `json:"lid"`
	LMC      uint8      `json:"lmc"`
	State    string     `json:"state"`
	Physical string     `json:"physical_state"`
	Lanes    int        `json:"lanes,omitempty"`
	Speed    string     `json:"speed,omitempty"`
	Gbps     float64    `json:"gbps,omitempty"`
	Degraded *bool      `json:"degraded,omitempty"`
	Peer     *jsonPlace `json:"peer,omitempty"`
}

type jsonNode struct {
	GUID        mad.GUID   `json:"guid"`
	Type        string     `json:"type"`
	Name        string     `json:"name"`
	Description string     `json:"description"`
	SystemGUID  mad.GUID   `json:"system_guid,omitempty"`
	VendorID    uint32     `json:"vendor_id"`
	DeviceID    uint16     `json:"device_id"`
	Aggregation bool       `json:"aggregation_node,omitempty"`
	PortCount   int        `json:"port_count"`
	Ports       []jsonPort `json:"ports"`
}

type jsonGap struct {
	jsonPlace
	Cause  string     `json:"cause"`
	Behind *jsonPlace `json:"behind,omitempty"`
	Text   string     `json:"text"`
}

type jsonDifference struct {
	Kind string `json:"kind"`
	jsonPlace
	Text string `json:"text"`
}

// writeJSONList writes one item a line, so that a large fabric is never held twice.
func writeJSONList[Item, Form any](p printer, key string, items []Item, convert func(Item) Form) error {
	p.printf("%q: [", key)
	separator := ""
	for _, item := range items {
		text, err := json.Marshal(convert(item))
		if err != nil {
			return err
		}
		p.printf("%s\n%s", separator, text)
		separator = ","
	}
	p.printf("\n]")
	return nil
}

// WriteJSON writes the topology as one JSON object.
func (t *Topology) WriteJSON(w io.Writer, style Style) error {
	p := newPrinter(w, style)
	p.printf("{\"source\": %q, \"complete\": %t, \"origin\": {\"node\": %q, \"port\": %d},\n",
		t.Source, t.Complete(), t.Origin.Node.GUID, t.Origin.Number)
	if err := writeJSONList(p, "unreachable", t.Gaps, p.jsonGap); err != nil {
		return err
	}
	p.printf(",\n")
	if err := writeJSONList(p, "nodes", t.Nodes, p.jsonNode); err != nil {
		return err
	}
	p.printf("}\n")
	return p.Flush()
}

// WriteDifferencesJSON writes the result of [Diff] as one JSON object.
func WriteDifferencesJSON(w io.Writer, differences []Difference) error {
	p := newPrinter(w, Style{})
	p.printf("{")
	err := writeJSONList(p, "differences", differences, func(d Difference) jsonDifference {
		return jsonDifference{d.Kind.String(), jsonPlace(d.Place), d.Text}
	})
	if err != nil {
		return err
	}
	p.printf("}\n")
	return p.Flush()
}

func (p printer) jsonGap(gap Gap) jsonGap {
	form := jsonGap{jsonPlace: jsonPlace(gap.Port.Place()), Cause: gap.Cause.String(), Text: gap.Describe(p.Names)}
	if gap.Behind.Node != 0 {
		form.Behind = new(jsonPlace(gap.Behind))
	}
	return form
}

func (p printer) jsonNode(node *Node) jsonNode {
	form := jsonNode{
		GUID: node.GUID, Type: node.spelling().json, Name: p.name(node), Description: safetext.Terminal(node.Description),
		SystemGUID: node.SystemGUID, VendorID: node.VendorID, DeviceID: node.DeviceID,
		Aggregation: node.IsAggregationNode(), PortCount: node.PortCount(), Ports: []jsonPort{},
	}
	for port := range node.knownPorts() {
		form.Ports = append(form.Ports, newJSONPort(port))
	}
	return form
}

func newJSONPort(port *Port) jsonPort {
	form := jsonPort{
		Number: port.Number, GUID: port.GUID, LID: port.LID, LMC: port.LMC,
		State: port.State.String(), Physical: port.Physical.String(),
	}
	if port.Link.Known() && port.Number != 0 {
		form.Lanes, form.Speed, form.Gbps = port.Link.Width.Lanes(), port.Link.Speed.String(), port.Link.Gbps()
	}
	if degraded, known := port.Degraded(); known {
		form.Degraded = &degraded
	}
	if port.Peer != nil {
		form.Peer = new(jsonPlace(port.Peer.Place()))
	}
	return form
}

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
		p.printf("\t\"%v\" -- \"%v\" [taillabel=%d, headlabel=%d, label=\"%v\"%s];\n",
			port.Node.GUID, port.Peer.Node.GUID, port.Number, port.Peer.Number, port.Link, colour)
	}
	for _, gap := range t.Gaps {
		at := gap.Port.Place()
		p.printf("\t\"%v\" [shape=plaintext, fontcolor=red, label=\"%v\"];\n", at, gap.Cause)
		p.printf("\t\"%v\" -- \"%v\" [taillabel=%d, style=dashed, color=red];\n", at.Node, at, at.Port)
	}
	p.printf("}\n")
	return p.Flush()
}
