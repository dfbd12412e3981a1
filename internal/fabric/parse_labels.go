package fabric

import "strings"

// Our own reports keep labels in comments, so that every program that reads
// ibnetdiscover's report still reads ours:
//
//	[3]	"H-0002c90300000200"[1](2c90300000200)	# "node1" lid 2 4xNDR label(1/2/1) peer(B24D0F0/1/1/0)
//	# [4] label(1/2/2)
const (
	ownLabelMark  = "label("
	peerLabelMark = "peer(" // This one is for people; the peer's own line is what counts.
)

// parseLeadingLabel consumes the "(1/2/1)" that ibdiagnet puts after a port's
// number. Other tools put the port's GUID there, and a label may be a bare
// number too. A number is a label if the GUID follows it or, on a switch, if it is short.
func parseLeadingLabel(line *cursor, onSwitch bool) string {
	const maxBareLabel = len("255")
	ahead := *line
	inside, found := ahead.enclosed("(", ")")
	if !found {
		return ""
	}
	label := strings.TrimSpace(inside.rest)
	_, isNumber := inside.hex()
	next := ahead
	if isNumber && inside.atEnd() && !next.accept("(") && (!onSwitch || len(label) > maxBareLabel) {
		return ""
	}
	*line = ahead
	return label
}

// parseTrailingLabel consumes "label(1/2/1)", and returns "" if there is none.
func parseTrailingLabel(line *cursor) string {
	label, closed := line.enclosed(ownLabelMark, ")")
	if !closed {
		return ""
	}
	return label.rest
}

// parseFreePort reads the comment that keeps the label of a port with no cable.
// A comment of any other form is somebody's note.
func (p *parser) parseFreePort(comment cursor) {
	if number, ok := comment.portNumber(); ok && p.node != nil && number <= p.node.PortCount() {
		p.node.Ports[number].setLabel(parseTrailingLabel(&comment))
	}
}
