package fabric

import (
	"bufio"
	"fmt"
	"io"
	"time"

	"pmdaib/internal/text/safetext"
	"pmdaib/mad"
)

// spelling holds each format's word for a type of node.
type spelling struct{ heading, guidKey, idPrefix, list, ports, json string }

var spellings = [...]spelling{
	mad.NodeSwitch: {"Switch", "switchguid", "S", "Switch", "SW", "switch"},
	mad.NodeCA:     {"Ca", "caguid", "H", "Ca", "CA", "ca"},
	mad.NodeRouter: {"Rt", "rtguid", "R", "Router", "RT", "router"},
}

func (n *Node) spelling() *spelling { return &spellings[n.Type] }

// Style is how nodes and ports are written.
type Style struct {
	Names Names
	// Full adds the speed, width and VLCap codes to each cable, as ibnetdiscover's
	// -f does. They are all known only after a discovery with [Options.EveryPort].
	Full bool
}

func (s Style) name(node *Node) string { return safetext.Terminal(s.Names.Of(node)) }

// printer writes the lines of ibnetdiscover's formats, to the letter. Write
// errors are kept until Flush returns them.
type printer struct {
	*bufio.Writer
	Style
}

func newPrinter(w io.Writer, style Style) printer {
	return printer{bufio.NewWriterSize(w, writeBufferSize), style}
}

func (p printer) printf(format string, args ...any) { _, _ = fmt.Fprintf(p.Writer, format, args...) }

// WriteReport writes ibnetdiscover's report, dated now. Each gap is a comment.
func (t *Topology) WriteReport(w io.Writer, style Style, now time.Time) error {
	p := newPrinter(w, style)
	p.printf("#\n# Topology file: generated on %s\n#\n", now.Format(time.ANSIC))
	p.printf("# Initiated from node %016x port %016x\n", uint64(t.Origin.Node.GUID), uint64(t.Origin.GUID))
	p.gaps(t.Gaps)
	for _, node := range t.Nodes {
		p.block("", node)
		p.freePorts(node)
	}
	return p.Flush()
}

func (p printer) gaps(gaps []Gap) {
	for _, gap := range gaps {
		p.printf("# %s %v %s\n", gapHeading, gap.Port.Place(), gap.Describe(p.Names))
	}
}

func (p printer) block(prefix string, node *Node) {
	p.preamble(prefix, node)
	p.heading(prefix, node)
	for port := range node.LinkedPorts() {
		p.cable(prefix, port)
	}
}

// freePorts keeps the labels of ports that have no cable, and so no line.
func (p printer) freePorts(node *Node) {
	for i := range node.labels {
		if port := &node.Ports[i]; port.Peer == nil && port.Label() != "" {
			p.printf("# [%d]", port.Number)
			p.endLine(port)
		}
	}
}

// endLine ends the line of a port with its label and its peer's, if they have any.
func (p printer) endLine(port *Port) {
	if label := port.Label(); label != "" {
		p.printf(" %s%s)", ownLabelMark, label)
	}
	if port.Peer != nil && port.Peer.Label() != "" {
		p.printf(" %s%s)", peerLabelMark, port.Peer.Label())
	}
	p.printf("\n")
}

func (p printer) preamble(prefix string, node *Node) {
	p.printf("\n%svendid=0x%x\n%sdevid=0x%x\n", prefix, node.VendorID, prefix, node.DeviceID)
	if node.SystemGUID != 0 {
		p.printf("%ssysimgguid=0x%x\n", prefix, uint64(node.SystemGUID))
	}
	p.printf("%s%s=0x%x", prefix, node.spelling().guidKey, uint64(node.GUID))
	if node.IsSwitch() {
		p.printf("(%x)", uint64(node.Ports[0].GUID))
	}
	p.printf("\n")
}

func (p printer) heading(prefix string, node *Node) {
	words := node.spelling()
	p.printf("%s%s\t%d \"%s-%016x\"\t\t# ", prefix, words.heading, node.PortCount(), words.idPrefix, uint64(node.GUID))
	if !node.IsSwitch() {
		p.printf("\"%s\"\n", safetext.Terminal(node.Description)) // ibnetdiscover maps no name here
		return
	}
	kind := "base"
	if node.EnhancedPort0 {
		kind = "enhanced"
	}
	p.printf("\"%s\" %s port 0 lid %d lmc %d\n", p.name(node), kind, node.Ports[0].LID, node.Ports[0].LMC)
}

func (p printer) cable(prefix string, port *Port) {
	peer, onSwitch := port.Peer, port.Node.IsSwitch()
	p.printf("%s[%d]", prefix, port.Number)
	if !onSwitch {
		p.printf("(%x) ", uint64(port.GUID))
	}
	p.printf("\t\"%s-%016x\"[%d]", peer.Node.spelling().idPrefix, uint64(peer.Node.GUID), peer.Number)
	switch {
	case peer.Node.IsSwitch():
	case onSwitch:
		p.printf("(%x) ", uint64(peer.GUID))
	default:
		p.printf(" (%x) ", uint64(peer.GUID))
	}
	p.printf("\t\t# ")
	if !onSwitch {
		p.printf("lid %d lmc %d ", port.LID, port.LMC)
	}
	p.printf("\"%s\" lid %d %v", p.name(peer.Node), peer.LID, port.Link)
	if p.Full {
		p.printf(" s=%d w=%d v=%d", port.portInfo().Get(mad.PortSpeedActive), uint8(port.Link.Width), port.VLCap)
	}
	p.endLine(port)
}

// WriteNodes writes a line for each node of the given types, as ibnetdiscover's -l does.
func (t *Topology) WriteNodes(w io.Writer, style Style, types ...mad.NodeType) error {
	p := newPrinter(w, style)
	for _, nodeType := range types {
		for _, node := range t.Nodes {
			if node.Type == nodeType {
				p.printf("%s\t : %v ports %d devid 0x%x vendid 0x%x \"%s\"\n",
					node.spelling().list, node.GUID, node.PortCount(), node.DeviceID, node.VendorID, p.name(node))
			}
		}
	}
	return p.Flush()
}

// WritePorts writes a line for each port, cabled or not, as ibnetdiscover's -p does.
func (t *Topology) WritePorts(w io.Writer, style Style) error {
	p := newPrinter(w, style)
	address := func(port *Port) {
		p.printf("%s %5d %2d %v", port.Node.spelling().ports, port.LID, port.Number, port.GUID)
	}
	for _, node := range t.Nodes {
		for port := range node.knownPorts() {
			if port.Number == 0 {
				continue
			}
			address(port)
			p.printf(" %v %v", port.Link.Width, port.Link.Speed)
			if port.Peer == nil {
				p.printf("%36s'%s'", "", p.name(node))
			} else {
				p.printf(" - ")
				address(port.Peer)
				p.printf(" ( '%s' - '%s' )", p.name(node), p.name(port.Peer.Node))
			}
			p.endLine(port)
		}
	}
	return p.Flush()
}
