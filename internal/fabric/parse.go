package fabric

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"

	"pmdaib/internal/text/textfile"
	"pmdaib/mad"
)

// guidDigits is the length of a GUID in hexadecimal.
const guidDigits = 16

// nodeRef is how a file refers to a node: a report by "S-<GUID>", and a net
// file by any name.
type nodeRef struct {
	guid mad.GUID
	name string
}

func parseNodeRef(text string) nodeRef {
	id := cursor{text}
	if len(text) == len("S-")+guidDigits && (id.accept("S-") || id.accept("H-") || id.accept("R-")) {
		if guid, ok := id.hex(); ok && id.atEnd() {
			return nodeRef{guid: mad.GUID(guid)}
		}
	}
	return nodeRef{name: text}
}

func (r nodeRef) String() string {
	if r.name != "" {
		return fmt.Sprintf("%q", r.name)
	}
	return r.guid.String()
}

// preamble holds the "key=value" lines above a node's heading.
type preamble struct {
	line               int // of the first of them; 0 if there are none
	vendorID, deviceID uint64
	systemGUID         mad.GUID
	guid, portGUID     mad.GUID
}

// parser reads ibnetdiscover's report and ibsim's net file, which share one
// grammar. A line that does not start like a part of it is a banner, a prompt
// or a warning, and is skipped. That hides no damage, since every cable is
// listed at both of its ends and the two must agree.
type parser struct {
	*builder
	file *textfile.File
	line int

	preamble preamble
	node     *Node // the node whose cables are being listed
	byName   map[string]*Node
	headings map[*Node]int // line numbers
	ends     []cableEnd
	gaps     []gapLine

	origin, originPort mad.GUID
	originLine         int

	// What a net file leaves out is filled in as ibsim does it.
	nextGUID map[mad.NodeType]mad.GUID
	enabled  enabledLink
}

// parseText reads the report of ibnetdiscover or ibdiagnet, or a net file in ibsim's form.
func parseText(file *textfile.File) (*Topology, error) {
	p := parser{
		builder:  newBuilder(FromFile),
		file:     file,
		byName:   map[string]*Node{},
		headings: map[*Node]int{},
		nextGUID: map[mad.NodeType]mad.GUID{mad.NodeCA: 0x100000, mad.NodeSwitch: 0x200000, mad.NodeRouter: 0x300000},
		enabled:  enabledLink{widths: uint8(mad.Width4x), speeds: 1},
	}
	p.topology.lacks = exactNames
	switch err := p.parseLines(); {
	case err == nil:
		return p.finish(), nil
	case len(p.topology.Nodes) == 0:
		return nil, cmp.Or(explainOtherForm(file), err)
	default:
		return nil, err
	}
}

func (p *parser) parseLines() error {
	for number, text := range p.file.Lines() {
		p.line = number
		if err := p.parseLine(cursor{plainPunctuation(text)}); err != nil {
			return p.file.Errorf(number, "%w", err)
		}
	}
	return p.resolve()
}

var colourCode = pattern(`\x1b\[[0-9;]*[mK]`)

// plainPunctuation undoes what mail programs and word processors do to spaces
// and quotes, and drops the colours that a terminal's log may hold.
func plainPunctuation(line string) string {
	if strings.Contains(line, "\x1b") {
		line = colourCode().ReplaceAllString(line, "")
	}
	line = strings.ReplaceAll(line, "\u00a0", " ")
	if strings.Contains(line, `"`) {
		return line
	}
	return strings.ReplaceAll(strings.ReplaceAll(line, "“", `"`), "”", `"`)
}

func (p *parser) parseLine(line cursor) error {
	for line.accept(">") { // quoted in a mail
	}
	if line.accept("#") {
		return p.parseComment(line)
	}
	if line.accept("<") && (line.accept("[") || line.accept("vendid=")) {
		return errors.New("this is the output of a diff, not a topology")
	}
	if number, ok := line.portNumber(); ok {
		return p.parseCable(number, line)
	}
	keyword := line.letters()
	if line.accept("=") {
		return p.parseSetting(keyword, line)
	}
	switch keyword {
	case "switch":
		return p.parseHeading(mad.NodeSwitch, line)
	case "ca", "hca":
		return p.parseHeading(mad.NodeCA, line)
	case "rt":
		return p.parseHeading(mad.NodeRouter, line)
	case "include":
		if line.accept(`"`) {
			return errors.New("include is not supported; join the files into one")
		}
	}
	return nil
}

func (p *parser) parseComment(line cursor) error {
	switch {
	case line.accept("Initiated from node"):
		if p.originLine != 0 && len(p.topology.Nodes) > 0 {
			return fmt.Errorf("a second report starts here, after the one at line %d; keep one in a file", p.originLine)
		}
		node, _ := line.hex()
		line.accept("port")
		port, _ := line.hex()
		p.origin, p.originPort, p.originLine = mad.GUID(node), mad.GUID(port), p.line
	case line.accept(gapHeading):
		p.parseGap(line)
	default:
		p.parseFreePort(line)
	}
	return nil
}

func (p *parser) parseSetting(key string, line cursor) error {
	var value uint64
	var ok bool
	switch key {
	case "width", "speed", "extspeed":
		if !p.enabled.set(key[0], &line) {
			return fmt.Errorf("%s= wants a number", key)
		}
		return nil
	case "vendid":
		p.preamble.vendorID, ok = line.hex()
		ok = ok && p.preamble.vendorID < 1<<24
	case "devid":
		p.preamble.deviceID, ok = line.hex()
		ok = ok && p.preamble.deviceID < 1<<16
	case "sysimgguid":
		value, ok = line.hex()
		p.preamble.systemGUID = mad.GUID(value)
	case "switchguid", "switchguids", "caguid", "hcaguids", "rtguid":
		value, ok = line.hex()
		p.preamble.guid = mad.GUID(value)
		p.preamble.portGUID = parsePortGUID(&line)
	default:
		return nil
	}
	if !ok {
		return fmt.Errorf("%s= wants a hexadecimal number of the right size", key)
	}
	if p.preamble.line == 0 {
		p.preamble.line = p.line
	}
	p.node = nil
	return nil
}

// parsePortGUID consumes "(2c903007b78b0)", and returns 0 if there is none.
func parsePortGUID(line *cursor) mad.GUID {
	inside, _ := line.enclosed("(", ")")
	guid, _ := inside.hex()
	return mad.GUID(guid)
}

// parseHeading reads the rest of
//
//	Switch 36 "S-0002c903007b78b0" # "name" enhanced port 0 lid 19 lmc 0
func (p *parser) parseHeading(nodeType mad.NodeType, line cursor) error {
	ports, ok := line.decimal(32)
	if !ok || !strings.Contains(line.rest, `"`) && p.preamble.line == 0 {
		return nil // a sentence that happens to start with "Switch"
	}
	id, ok := line.enclosed(`"`, `"`)
	if !ok || id.rest == "" || strings.Contains(id.rest, "#") {
		return errors.New("want the node's quoted ID after its number of ports; is the line cut short?")
	}
	ref := parseNodeRef(id.rest)
	guid, err := p.guidFor(ref, nodeType, int(ports))
	if err != nil {
		return err
	}
	for _, earlier := range []*Node{p.topology.Node(guid), p.byName[ref.name]} {
		if earlier != nil {
			return fmt.Errorf("node %v is already described at line %d", ref, p.headings[earlier])
		}
	}
	node, err := p.addNode(guid, nodeType, int(ports))
	if err != nil {
		return err
	}
	node.VendorID, node.DeviceID = uint32(p.preamble.vendorID), uint16(p.preamble.deviceID)
	node.SystemGUID, node.Description = p.preamble.systemGUID, id.rest
	if ref.name != "" {
		p.byName[ref.name] = node
	}
	if err := parseHeadingComment(node, line, ref.name == ""); err != nil {
		return err
	}
	node.Description = strings.Clone(node.Description)
	if node.IsSwitch() {
		if p.preamble.portGUID == 0 {
			p.preamble.portGUID = guid
		}
		initSwitchPorts(node, p.preamble.portGUID)
	}
	p.node, p.headings[node], p.preamble = node, p.line, preamble{}
	return nil
}

// initSwitchPorts sets every port down, which it is unless a cable is listed.
func initSwitchPorts(node *Node, portGUID mad.GUID) {
	for i := range node.Ports {
		node.Ports[i].GUID = portGUID
		node.Ports[i].setDown()
	}
	node.Ports[0].setUp()
	node.spreadPort0()
}

func (p *parser) guidFor(ref nodeRef, nodeType mad.NodeType, ports int) (mad.GUID, error) {
	guid := p.preamble.guid
	switch {
	case ref.name == "" && guid != 0 && guid != ref.guid:
		return 0, fmt.Errorf("node %v follows the GUID line of %v; are lines missing?", ref, guid)
	case ref.name == "":
		return ref.guid, nil
	case guid == 0:
		guid = p.nextGUID[nodeType]
	}
	p.nextGUID[nodeType] = guid + 1
	if nodeType != mad.NodeSwitch {
		p.nextGUID[nodeType] += mad.GUID(ports)
	}
	return guid, nil
}

// splitAtName splits a comment around a quoted description. The description is
// not escaped, so it runs from the first quote to the last.
func splitAtName(comment string) (before cursor, name string, after cursor, ok bool) {
	first, last := strings.IndexByte(comment, '"'), strings.LastIndexByte(comment, '"')
	if first == last {
		return cursor{}, "", cursor{}, false
	}
	return cursor{comment[:first]}, comment[first+1 : last], cursor{comment[last+1:]}, true
}

var errCutShort = errors.New("the line is cut short or wrapped")

// parseHeadingComment reads the description, and a switch's port 0. In a
// report the comment has a fixed form; in a net file it may be anything.
func parseHeadingComment(node *Node, line cursor, inReport bool) error {
	if !line.accept("#") || line.atEnd() {
		return nil
	}
	_, name, rest, quoted := splitAtName(line.rest)
	if !quoted {
		if inReport && strings.Contains(line.rest, `"`) {
			return errCutShort
		}
		name, rest = splitBareName(line.rest)
	}
	node.Description = name
	if !node.IsSwitch() || rest.atEnd() {
		return nil
	}
	node.EnhancedPort0 = rest.accept("enhanced")
	rest.accept("base")
	rest.numberAfter("port", 8)
	if !parseAddress(&node.Ports[0], &rest) && inReport {
		return errCutShort
	}
	return nil
}

// splitBareName handles early releases, which did not quote descriptions.
func splitBareName(comment string) (name string, rest cursor) {
	for _, mark := range []string{" enhanced port 0", " base port 0", " lid "} {
		if at := strings.LastIndex(comment, mark); at >= 0 {
			return comment[:at], cursor{comment[at:]}
		}
	}
	return strings.TrimSpace(comment), cursor{}
}

// parseAddress reads "lid 19 lmc 0", and reports whether all of it was there.
func parseAddress(port *Port, line *cursor) bool {
	lid, hasLID := line.numberAfter("lid", 16)
	lmc, hasLMC := line.numberAfter("lmc", 3)
	port.LID, port.LMC = mad.LID(lid), uint8(lmc)
	return hasLID && hasLMC
}

// pattern compiles an expression on first use, which spares every command that reads no topology.
func pattern(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}
