package fabric

import (
	"encoding/json"
	"io"

	"pmdaib/internal/text/safetext"
	"pmdaib/mad"
)

type jsonPlace struct {
	Node  mad.GUID `json:"node"`
	Port  uint8    `json:"port"`
	Label string   `json:"label,omitempty"`
}

type jsonPort struct {
	Number   uint8      `json:"port"`
	Label    string     `json:"label,omitempty"`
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

type jsonTopology struct {
	Source      string     `json:"source"`
	Complete    bool       `json:"complete"`
	Origin      jsonPlace  `json:"origin"`
	Unreachable []jsonGap  `json:"unreachable"`
	Nodes       []jsonNode `json:"nodes"`
}

type jsonDifference struct {
	Kind string `json:"kind"`
	jsonPlace
	Text string `json:"text"`
}

// jsonList converts a list. The result is never nil, which JSON would show as null.
func jsonList[Item, Form any](items []Item, convert func(Item) Form) []Form {
	forms := make([]Form, len(items))
	for i, item := range items {
		forms[i] = convert(item)
	}
	return forms
}

// WriteJSON writes the topology as one JSON object.
func (t *Topology) WriteJSON(w io.Writer, style Style) error {
	return json.NewEncoder(w).Encode(jsonTopology{
		Source: t.Source.String(), Complete: t.Complete(), Origin: newJSONPlace(t.Origin),
		Unreachable: jsonList(t.Gaps, style.jsonGap), Nodes: jsonList(t.Nodes, style.jsonNode),
	})
}

// WriteDifferencesJSON writes the result of [Diff] as one JSON object.
func WriteDifferencesJSON(w io.Writer, differences []Difference) error {
	return json.NewEncoder(w).Encode(map[string][]jsonDifference{
		"differences": jsonList(differences, func(d Difference) jsonDifference {
			return jsonDifference{d.Kind.String(), jsonPlace{d.Place.Node, d.Place.Port, d.Label}, d.Text}
		}),
	})
}

func newJSONPlace(port *Port) jsonPlace { return jsonPlace{port.Node.GUID, port.Number, port.Label()} }

func (s Style) jsonGap(gap Gap) jsonGap {
	form := jsonGap{jsonPlace: newJSONPlace(gap.Port), Cause: gap.Cause.String(), Text: gap.Describe(s.Names)}
	if gap.Behind.Node != 0 {
		form.Behind = &jsonPlace{gap.Behind.Node, gap.Behind.Port, gap.behindLabel}
	}
	return form
}

func (s Style) jsonNode(node *Node) jsonNode {
	form := jsonNode{
		GUID: node.GUID, Type: node.spelling().json, Name: s.name(node), Description: safetext.Terminal(node.Description),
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
		Number: port.Number, Label: port.Label(), GUID: port.GUID, LID: port.LID, LMC: port.LMC,
		State: port.State.String(), Physical: port.Physical.String(),
	}
	if port.Link.Known() && port.Number != 0 {
		form.Lanes, form.Speed, form.Gbps = port.Link.Width.Lanes(), port.Link.Speed.String(), port.Link.Gbps()
	}
	if degraded, known := port.Degraded(); known {
		form.Degraded = &degraded
	}
	if port.Peer != nil {
		form.Peer = new(newJSONPlace(port.Peer))
	}
	return form
}
