package fabric

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"pmdaib/mad"
)

// cableEnd is a port's line, whose far end may be described later.
type cableEnd struct {
	port     *Port
	peer     nodeRef
	peerPort int
	line     int
}

// enabledLink holds a net file's width=, speed= and extspeed= masks.
type enabledLink struct{ widths, speeds, extendedSpeeds uint8 }

// set reads the mask whose name starts with that letter.
func (e *enabledLink) set(initial byte, line *cursor) bool {
	mask, err := strconv.ParseUint(line.word(), 0, 8)
	switch initial {
	case 'w':
		e.widths = uint8(mask)
	case 's':
		e.speeds = uint8(mask)
	case 'e':
		e.extendedSpeeds = uint8(mask)
	}
	return err == nil
}

func (e enabledLink) offer() mad.Offer {
	return mad.Offer{
		Widths: mad.WidthSet(e.widths),
		Speeds: mad.SpeedSet(e.speeds&7)<<mad.SDR | mad.SpeedSet(e.extendedSpeeds&15)<<mad.FDR,
	}
}

// parseCable reads the rest of either of
//
//	[23]	"H-ec0d9a03007d7d0a"[1](ec0d9a03007d7d0a)	# "name" lid 9 4xEDR
//	[1](ec0d9a03007d7d0a)	"S-b8599f0300fc6de4"[23]	# lid 9 lmc 0 "name" lid 13 4xEDR
//
// ibdiagnet adds the port's label after its number, as in [3](1/2/1).
func (p *parser) parseCable(number int, line cursor) error {
	label := parseLeadingLabel(&line, p.node != nil && p.node.IsSwitch())
	guid := parsePortGUID(&line)
	id, ok := line.enclosed(`"`, `"`)
	switch {
	case !ok && guid == 0 && label == "" && !line.atEnd() && !line.accept(`"`) && !line.accept("("):
		return nil // such as a shell's "[1]+ Done"
	case !ok || id.rest == "":
		return errors.New("want the quoted ID of the node at the far end; is the line cut short?")
	case p.node == nil:
		return errors.New("a cable is listed with no Switch, Ca or Rt line above it")
	case number < 1 || number > p.node.PortCount():
		return fmt.Errorf("there is no port %d on a node with %d ports", number, p.node.PortCount())
	}
	port := &p.node.Ports[number]
	if port.LinkUp() {
		return fmt.Errorf("port %d is listed twice; is a Switch, Ca or Rt line missing?", number)
	}
	port.setUp()
	port.setLabel(label)
	if !p.node.IsSwitch() {
		port.GUID = cmp.Or(guid, p.node.GUID+mad.GUID(number))
	}

	end := cableEnd{port: port, peer: parseNodeRef(id.rest), line: p.line}
	inReport := end.peer.name == ""
	end.peerPort, ok = line.portNumber()
	if !ok {
		if inReport || line.accept("[") {
			return errors.New("want the far end's port number in brackets; is the line cut short?")
		}
		end.peerPort = 1
	}
	p.ends = append(p.ends, end)

	options, comment, _ := strings.Cut(line.rest, "#")
	if err := parseCableComment(port, comment); err != nil && inReport {
		return err
	}
	if port.Link.Known() || inReport && !strings.Contains(options, "=") {
		return nil
	}
	return p.parseLinkOptions(port, cursor{options})
}

// parseLinkOptions reads a net file's "w=2 s=4".
func (p *parser) parseLinkOptions(port *Port, line cursor) error {
	enabled := p.enabled
	parsePortGUID(&line)
	for !line.atEnd() {
		if key := line.letters(); key == "" || !line.accept("=") || !enabled.set(key[0], &line) {
			return errors.New("want only options such as w=2 or s=4, or a comment, after the far end")
		}
	}
	port.Offer = enabled.offer()
	port.Link = port.Offer.Best(port.Offer)
	return nil
}

func parseCableComment(port *Port, comment string) error {
	own, _, far, ok := splitAtName(comment)
	if !ok {
		if strings.Contains(comment, `"`) {
			return errCutShort
		}
		own, far = cursor{comment}, cursor{}
	}
	if !port.Node.IsSwitch() && !own.atEnd() && !parseAddress(port, &own) {
		return errCutShort
	}
	if !ok {
		return nil
	}
	if _, hasLID := far.numberAfter("lid", 16); !hasLID {
		return errCutShort
	}
	if far.atEnd() {
		return nil // early releases give no rate
	}
	var err error
	port.Link, err = parseLink(far.span(func(b byte) bool { return b > ' ' }))
	if err != nil {
		return err
	}
	if baseSpeed, _ := far.numberAfter("s=", 3); port.Link.Speed >= mad.FDR {
		port.baseSpeed = uint8(baseSpeed)
	}
	far.numberAfter("w=", 8)
	vlCap, _ := far.numberAfter("v=", 4)
	port.VLCap = uint8(vlCap)
	port.setLabel(parseTrailingLabel(&far))
	return nil
}

// parseLink reads such as 4xHDR. Question marks stand for a code that the
// report's writer did not know.
func parseLink(text string) (link mad.Link, err error) {
	line := cursor{text}
	if !line.accept("??") {
		lanes, _ := line.decimal(8)
		link.Width = mad.WidthOf(int(lanes))
		if link.Width == 0 || !line.accept("x") {
			return link, fmt.Errorf("%.20q is not a width and speed such as 4xHDR", text)
		}
	}
	link.Speed = mad.ParseSpeed(line.rest)
	if link.Speed == 0 && line.rest != "???" {
		return link, fmt.Errorf("%.20q does not end in a speed from SDR to XDR; is the line cut short?", text)
	}
	return link, nil
}

// resolve joins the ends of the cables, and checks that nothing is missing.
func (p *parser) resolve() error {
	switch {
	case p.preamble.line != 0:
		return p.file.Errorf(p.preamble.line, "the file ends before this node's Switch, Ca or Rt line; is it cut short?")
	case len(p.topology.Nodes) == 0:
		return p.file.Errorf(0, "no Switch, Ca or Rt line: this is no report or cache of ibnetdiscover, and no db_csv of ibdiagnet")
	}
	for _, end := range p.ends {
		if err := p.findPeer(end); err != nil {
			return p.file.Errorf(end.line, "%w", err)
		}
	}
	for _, end := range p.ends {
		if end.port.Peer.Peer != end.port {
			return p.file.Errorf(end.line, "port %d of node %v, at line %d, does not lead back here; is the file cut short?",
				end.peerPort, end.peer, p.headings[end.port.Peer.Node])
		}
	}
	if err := p.checkEnding(); err != nil {
		return err
	}
	p.topology.lacks |= lids
	for _, end := range p.ends {
		negotiate(end.port, end.port.Peer)
		if end.port.LID != 0 {
			p.topology.lacks &^= lids
		}
	}
	for _, gap := range p.gaps {
		if port := p.topology.Port(gap.at); port != nil {
			p.addGap(port, gap.cause)
		}
	}
	return p.findOrigin()
}

func (p *parser) findPeer(end cableEnd) error {
	node := p.byName[end.peer.name]
	if end.peer.name == "" {
		node = p.topology.Node(end.peer.guid)
	}
	switch {
	case node == nil:
		return fmt.Errorf("the cable leads to node %v, which the file does not describe; is it cut short?", end.peer)
	case end.peerPort < 1 || end.peerPort > node.PortCount():
		return fmt.Errorf("the cable leads to port %d of node %v, which has %d ports", end.peerPort, end.peer, node.PortCount())
	case &node.Ports[end.peerPort] == end.port:
		return errors.New("the cable leads from a port to itself")
	}
	end.port.Peer = &node.Ports[end.peerPort]
	return nil
}

// checkEnding catches a file that is cut short although every cable has both
// ends. That happens if the cut is within the last line, or before the first cable.
func (p *parser) checkEnding() error {
	if len(p.ends) == 0 {
		if len(p.gaps) > 0 {
			return nil
		}
		return p.file.Errorf(p.headings[p.topology.Nodes[0]], "the file lists no cable; is it cut short?")
	}
	last := p.ends[len(p.ends)-1]
	own, far := last.port.Link, last.port.Peer.Link
	if own == (mad.Link{}) && far.Known() || own.Speed == mad.FDR && far.Speed == mad.FDR10 {
		return p.file.Errorf(last.line, "%w", errCutShort)
	}
	return nil
}

// negotiate settles a link that the file gives at one end only, or as masks.
func negotiate(port, peer *Port) {
	switch best := port.Offer.Best(peer.Offer); {
	case best.Known():
		port.Link = best
	case port.Link == (mad.Link{}):
		port.Link = peer.Link
	}
}

func (p *parser) findOrigin() error {
	t := p.topology
	node := t.Nodes[0]
	if p.origin != 0 {
		node = t.Node(p.origin)
		if node == nil {
			return p.file.Errorf(p.originLine, "the file does not describe node %v, where discovery began; is it cut short?", p.origin)
		}
	}
	t.Origin = node.portWithGUID(p.originPort)
	return nil
}

// portWithGUID returns port 0 of a switch. Of other nodes it returns the port
// with that GUID, or failing that the first that is cabled, or the first.
func (n *Node) portWithGUID(guid mad.GUID) *Port {
	if n.IsSwitch() {
		return &n.Ports[0]
	}
	found := &n.Ports[1]
	for i := 1; i < len(n.Ports); i++ {
		port := &n.Ports[i]
		if guid != 0 && port.GUID == guid {
			return port
		}
		if found.Peer == nil && port.Peer != nil {
			found = port
		}
	}
	return found
}
