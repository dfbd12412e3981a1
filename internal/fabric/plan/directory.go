package plan

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"pmdaib/internal/fabric"
)

// directory finds the nodes of one topology by the names that plans use.
type directory struct {
	topology *fabric.Topology
	nodes    map[nodeKey][]*fabric.Node
	// parts lists the adapters of each host, and the chips of each director switch.
	parts map[string][]part
}

type nodeKey struct{ name, part string }

type part struct {
	name string
	node *fabric.Node
}

func newDirectory(topology *fabric.Topology, names fabric.Names) *directory {
	d := &directory{topology, make(map[nodeKey][]*fabric.Node, 2*len(topology.Nodes)), map[string][]part{}}
	for _, node := range topology.Nodes {
		d.enter(node, node.Description)
		if name := names.Of(node); name != node.Description {
			d.enter(node, name)
		}
	}
	return d
}

func (d *directory) enter(node *fabric.Node, name string) {
	whole := nodeKey{name: fold(name)}
	short := shortKey(whole.name, node)
	for _, key := range []nodeKey{whole, short} {
		// A node's names are entered together, so a repeat can only be the last.
		if known := d.nodes[key]; len(known) == 0 || known[len(known)-1] != node {
			d.nodes[key] = append(known, node)
			if key.part != "" {
				d.parts[key.name] = append(d.parts[key.name], part{key.part, node})
			}
		}
	}
}

// shortKey takes apart a folded name such as gpu003 mlx5_0, mf0;leaf1:mqm8700/u1
// or mf0;core:cs8500/l16/u2.
func shortKey(name string, node *fabric.Node) nodeKey {
	if !node.IsSwitch() {
		host, rest, _ := strings.Cut(name, " ")
		adapter, _, _ := strings.Cut(rest, " ")
		return nodeKey{host, adapter}
	}
	system, managed := strings.CutPrefix(name, "mf0;")
	if !managed {
		return nodeKey{name: name}
	}
	system, model, _ := strings.Cut(system, ":")
	_, chip, _ := strings.Cut(model, "/")
	if chip == "u1" {
		chip = ""
	}
	return nodeKey{system, plainChip(chip)}
}

// errAbsent says that the topology has no such node, which is no fault of the plan.
var errAbsent = errors.New("absent")

var errAmbiguous = errors.New("ambiguous name")

// find returns the port that an end means. highest is the highest port number
// that the plan gives the device without naming a part. The node is returned
// even if the port is not.
func (d *directory) find(e *end, highest uint8) (*fabric.Node, *fabric.Port, error) {
	if port := d.labelled(e); port != nil {
		return port.Node, port, nil
	}
	nodes, number := d.candidates(e, highest)
	switch {
	case len(nodes) > 1:
		return nil, nil, fmt.Errorf("%w: %q matches %d nodes, such as %v and %v; tell them apart in a node name map, or give the GUID",
			errAmbiguous, e.nodeName(), len(nodes), nodes[0].GUID, nodes[1].GUID)
	case len(nodes) == 0 && d.misspelt(e):
		return nil, nil, fmt.Errorf("%q has no port or adapter called %q", e.device, e.port)
	case len(nodes) == 0:
		return nil, nil, errAbsent
	}
	node := nodes[0]
	if e.panel != "" {
		number = panelNumber(node, e.panel)
	}
	port := node.Port(number)
	switch {
	case e.panel != "" && (number == 0 || port == nil):
		return node, nil, fmt.Errorf("%q has no port labelled %q; give the port's number, or a baseline that has labels", e.device, e.port)
	case port == nil:
		return node, nil, fmt.Errorf("%q has no port %d, only %d", e.nodeName(), number, node.PortCount())
	}
	return node, port, nil
}

// whole returns the nodes that the device's name stands for, leaving aside any part.
func (d *directory) whole(e *end) []*fabric.Node {
	if node := d.topology.Node(e.guid); node != nil {
		return []*fabric.Node{node}
	}
	return d.nodes[nodeKey{name: e.name}]
}

// has reports whether any part of the device is there.
func (d *directory) has(e *end) bool { return len(d.whole(e)) > 0 || len(d.parts[e.name]) > 0 }

func (d *directory) candidates(e *end, highest uint8) (nodes []*fabric.Node, number uint8) {
	whole, parts := d.whole(e), d.parts[e.name]
	if e.part == "" {
		switch {
		case len(whole) > 0 || e.panel != "":
			return whole, e.number
		case len(parts) == 1 && int(highest) <= parts[0].node.PortCount():
			return []*fabric.Node{parts[0].node}, e.number
		}
		return d.nthAdapter(e.name, e.number), 1
	}
	if named := d.nodes[nodeKey{e.name, e.part}]; len(named) > 0 {
		return named, e.number
	}
	// ibdm calls a system's chips U1, U2 and so on.
	chip, isChip := parseByte(strings.TrimPrefix(e.part, "u"))
	switch {
	case isChip && chip == 1 && len(whole) > 0:
		return whole, e.number
	case isChip:
		return d.nthAdapter(e.name, chip), e.number
	case isAdapterName(e.part) && len(whole) > 0 && !whole[0].IsSwitch() && (e.guid != 0 || ownPart(whole[0], e.part)):
		return whole, e.number
	}
	return nil, 0
}

// ownPart reports whether an adapter that goes by its host's name alone can be
// that part. If its description names no adapter, it is taken for the first.
func ownPart(node *fabric.Node, name string) bool {
	if own := shortKey(fold(node.Description), node).part; isAdapterName(own) {
		return own == name
	}
	return name == "mlx5_0" || name == "mlx4_0" || name == "hca-1"
}

// nthAdapter counts from 1, as a P2P workbook counts a host's ports.
func (d *directory) nthAdapter(host string, n uint8) []*fabric.Node {
	if nodes := d.nodes[nodeKey{host, "mlx5_" + strconv.Itoa(int(n)-1)}]; len(nodes) > 0 {
		return nodes
	}
	return d.nodes[nodeKey{host, "hca-" + strconv.Itoa(int(n))}]
}

// misspelt tells a port that means nothing from a part that may merely be
// absent, whose name is like those of the parts that are there.
func (d *directory) misspelt(e *end) bool {
	whole, parts := d.whole(e), d.parts[e.name]
	switch {
	case len(whole) > 0 && whole[0].IsSwitch():
		return true
	case !d.has(e) || isAdapterName(e.part):
		return false
	case e.part == "":
		return e.panel != "" || len(parts) > 0 && parts[0].node.IsSwitch()
	}
	stem := func(name string) string { return name[:strings.IndexAny(name+"0", "0123456789")] }
	isChip := stem(e.part) == "u" || strings.Contains(e.part, "/u")
	return !isChip && !slices.ContainsFunc(parts[:min(len(parts), maxSearched)], func(p part) bool { return stem(p.name) == stem(e.part) })
}

// maxSearched is more adapters than a host has. Thousands may share the first
// word of a factory description, and searching them all for each cable would take too long.
const maxSearched = 64

// labelled returns the port whose front-panel label the end gives, or nil.
func (d *directory) labelled(e *end) *fabric.Port {
	if e.panel == "" && !strings.Contains(e.port, "/") {
		return nil
	}
	if whole := d.whole(e); len(whole) == 1 {
		return portLabelled(whole[0], e)
	}
	parts := d.parts[e.name]
	for _, p := range parts[:min(len(parts), maxSearched)] {
		if p.node.IsSwitch() {
			break // Each chip of a director has the same labels.
		}
		if port := portLabelled(p.node, e); port != nil {
			return port
		}
	}
	return nil
}
