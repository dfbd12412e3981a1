package metrics

import (
	"slices"
	"strconv"
	"strings"

	"pmdaib/internal/fabric"
	"pmdaib/internal/finding"
	"pmdaib/internal/snapshot"
	"pmdaib/internal/text/safetext"
	"pmdaib/mad"
	"pmdaib/pmda"
)

// labelSet is labels as they stand between a series' braces.
type labelSet string

var labelEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// appendLabels adds names and values in turn. To Prometheus an empty label is none.
func appendLabels(text []byte, pairs []string) []byte {
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] == "" {
			continue
		}
		if len(text) > 0 {
			text = append(text, ',')
		}
		text = append(append(text, pairs[i]...), '=', '"')
		text = append(append(text, labelEscaper.Replace(safetext.Terminal(pairs[i+1]))...), '"')
	}
	return text
}

func (l labelSet) with(pairs ...string) labelSet {
	var room [256]byte
	return labelSet(appendLabels(append(room[:0], l...), pairs))
}

func labelsOf(pairs ...string) labelSet { return labelSet("").with(pairs...) }

// instanceLabels holds the labels of an instance domain.
type instanceLabels map[int32]labelSet

// labellers has an entry for each domain that makes series, but see [labelsBy]. Of the others,
// PromQL does the work of ranks and buckets, and findings that of differences.
var labellers = map[inDomSerial]func(*pageWriter, instanceLabels){
	singular: func(_ *pageWriter, labels instanceLabels) { labels[pmda.NoInstance] = "" },
	adapterInDom: func(w *pageWriter, labels instanceLabels) {
		for _, adapter := range w.source.Host().Adapters {
			labels[adapter.Instance] = labelsOf("device", adapter.Name)
		}
	},
	portInDom: func(w *pageWriter, labels instanceLabels) {
		for _, p := range w.source.Host().Ports {
			labels[p.Instance] = labelsOf("name", p.Name, "device", p.Via.Device, "port", strconv.Itoa(int(p.Number)))
		}
	},
	fabricPortInDom: func(w *pageWriter, labels instanceLabels) {
		w.eachListedPort(func(p *snapshot.Port) {
			labels[p.Instance] = w.nodeLabels(p.Node).with("port", strconv.Itoa(int(p.Number)))
		})
	},
	fabricInDom: func(w *pageWriter, labels instanceLabels) {
		for _, swept := range w.fabrics() {
			labels[swept.instance] = labelsOf("fabric", swept.name)
		}
	},
	differenceKindInDom: func(w *pageWriter, labels instanceLabels) {
		w.eachDifferenceKind(func(swept *fabricView, kind fabric.Kind) {
			labels[kindInstance(swept, kind)] = labelsOf("fabric", swept.name, "kind", kind.String())
		})
	},
	groupInDom: func(w *pageWriter, labels instanceLabels) {
		for _, g := range w.groups() {
			labels[g.instance] = labelsOf("fabric", g.fabric.name, "group", g.group)
		}
	},
	findingInDom: func(w *pageWriter, labels instanceLabels) { w.labelFindings(w.findings(), labels) },
	briefInDom:   func(w *pageWriter, labels instanceLabels) { w.labelFindings(w.briefFindings(), labels) },
	findingKindInDom: func(w *pageWriter, labels instanceLabels) {
		w.eachFindingKind(func(instance int32, swept *fabricView, kind finding.Kind) {
			labels[instance] = labelsOf("fabric", swept.name, "kind", string(kind))
		})
	},
	jobInDom: func(w *pageWriter, labels instanceLabels) {
		for _, e := range w.jobs().listed {
			labels[jobInstance(e)] = labelsOf("job_id", e.ID, "job_name", e.Name, "partition", e.Partition, "user", e.User)
		}
	},
	deviceInDom: wholeDevices.addSeriesLabels,
	sensorInDom: sensors.addSeriesLabels,
	fanInDom:    fans.addSeriesLabels,
}

// labelsBy returns the domain that holds the labels of another's instances. A
// lane has those of its port and its own number, since lanes are too many to keep a set for each.
func labelsBy(domain inDomSerial) inDomSerial {
	if domain == fabricLaneInDom {
		return fabricPortInDom
	}
	return domain
}

func (p *deviceParts) addSeriesLabels(w *pageWriter, labels instanceLabels) {
	p.each(w.View, func(instance int32, d fabricDevice, i int) {
		labels[instance] = w.nodeLabels(d.node)
		if p.label != "" {
			labels[instance] = labels[instance].with(p.label, strconv.Itoa(int(p.number(d.Device, i))))
		}
	})
}

// nodeLabels are on every series of a node and its ports. A switch's name is long and
// it has many ports, so that is left to the info series.
func (w *pageWriter) nodeLabels(node *snapshot.Node) labelSet {
	labels, known := w.nodes[node.GUID]
	if known {
		return labels
	}
	labels = labelsOf("guid", node.GUID.String())
	switch node.Role {
	case fabric.CA:
		_, adapter, _ := strings.Cut(strings.TrimSpace(node.Name), " ")
		labels = labels.with("host", hostLabel(node.Name), "adapter", strings.TrimSpace(adapter), "tier", hostTier)
	case fabric.Switch:
		for _, swept := range w.fabrics() {
			if tier := w.tiers(swept.Fabric)[node.GUID]; tier != "" {
				labels = labels.with("tier", tier)
				break
			}
		}
	case fabric.Router, fabric.Aggregation:
		labels = labels.with("tier", string(node.Role))
	}
	w.nodes[node.GUID] = labels
	return labels
}

const hostTier = "host"

// hostLabel, like the name of a link, has no quotation marks or backslashes.
// Dashboards paste both into queries, where those could change the meaning.
func hostLabel(nodeName string) string { return safetext.Label(fabric.HostName(nodeName)) }

// linkNamer names cables as findings do, but so that no two have one name.
type linkNamer struct {
	// owners holds the node that has each name, or 0 if several do.
	owners map[string]mad.GUID
	swept  *fabricView
}

func newLinkNamer(swept *fabricView) *linkNamer {
	n := &linkNamer{owners: map[string]mad.GUID{}, swept: swept}
	note := func(guid mad.GUID, name string) {
		name = safetext.Label(name)
		if owner, taken := n.owners[name]; !taken {
			n.owners[name] = guid
		} else if owner != guid {
			n.owners[name] = 0
		}
	}
	// The topology has the nodes of other shares too, so that collectors agree.
	if topology := swept.Discovery.Topology; topology != nil {
		for _, node := range topology.Nodes {
			note(node.GUID, swept.Discovery.Names.Of(node))
		}
	}
	for _, slot := range swept.Ports.Listed {
		node := swept.Ports.At(slot).Node
		note(node.GUID, node.Name)
	}
	return n
}

// name gives the same for both ends of a cable, with a switch before an adapter.
func (n *linkNamer) name(p *snapshot.Port) string {
	if p.Peer == nil {
		return n.end(p.Node, p.Number)
	}
	near, far := n.end(p.Node, p.Number), n.end(p.Peer, p.PeerNumber)
	if peerIsSwitch := p.Peer.Role == fabric.Switch; p.IsSwitch() == peerIsSwitch && far < near || peerIsSwitch && !p.IsSwitch() {
		near, far = far, near
	}
	return near + " - " + far
}

func (n *linkNamer) end(node *snapshot.Node, number uint8) string {
	end := finding.End{GUID: node.GUID, Port: number, Name: safetext.Label(node.Name)}
	if n.owners[end.Name] != node.GUID {
		end.Name = ""
	}
	if topology := n.swept.Discovery.Topology; topology != nil {
		if port := topology.Port(end.Place()); port != nil {
			end.Label = safetext.Label(port.Label())
		}
	}
	return end.String()
}

func (w *pageWriter) linkNamer(swept *fabricView) *linkNamer {
	if w.namers[swept] == nil {
		w.namers[swept] = newLinkNamer(swept)
	}
	return w.namers[swept]
}

func (w *pageWriter) labelFindings(findings []listedFinding, labels instanceLabels) {
	for _, listed := range findings {
		labels[listed.instance] = labelsOf("fabric", listed.fabric, "id", listed.ID, "kind", string(listed.Kind), "link", w.linkOfFinding(listed))
	}
}

// linkOfFinding gives a finding about a cable, or about one of its ends, the label of that cable's ports.
func (w *pageWriter) linkOfFinding(listed listedFinding) string {
	if len(listed.Ends) == 0 || len(listed.Ends) > 2 || listed.ListsPorts() {
		return listed.link
	}
	for _, swept := range w.fabrics() {
		if swept.name != listed.fabric {
			continue
		}
		if p := w.portAt(swept, listed.Ends[0].Place()); p != nil && (len(listed.Ends) == 1 || p.Peer != nil && p.PeerPlace() == listed.Ends[1].Place()) {
			return w.linkNamer(swept).name(p)
		}
	}
	return listed.link
}

// portAt finds a port that a finding names, whichever collector reads it.
func (w *pageWriter) portAt(swept *fabricView, place fabric.Place) *snapshot.Port {
	if w.named[swept] == nil {
		ports := map[fabric.Place]*snapshot.Port{}
		for _, listed := range slices.Concat(w.findings(), w.briefFindings()) {
			if len(listed.Ends) > 0 {
				ports[listed.Ends[0].Place()] = nil
			}
		}
		note := func(p *snapshot.Port) {
			if _, wanted := ports[p.Place()]; wanted {
				ports[p.Place()] = p
			}
		}
		for _, slot := range swept.Ports.Listed {
			p := swept.Ports.At(slot)
			note(p)
			if p.PeerSlot != snapshot.NoSlot {
				note(swept.Ports.At(p.PeerSlot))
			}
		}
		w.named[swept] = ports
	}
	return w.named[swept][place]
}
