package fabric

import (
	"fmt"

	"pmdaib/internal/text/safetext"
	"pmdaib/mad"
)

// Cause is why a part of the fabric could not be seen.
type Cause uint8

// Causes. With Unread, the gap's port is itself the trouble; with the others,
// whatever its cable leads to.
const (
	Silent        Cause = iota + 1 // the link is up, but nothing answers behind it
	Unread                         // the node answered at first, but not about this port
	Avoided                        // the caller asked that no SMP be sent there
	TooFar                         // beyond the longest directed route
	DuplicateGUID                  // the node behind claims another's GUID
	Nonsense                       // the node behind gave an impossible NodeInfo
	Hidden                         // the SA does not tell what is behind
	Unplugged                      // the origin's own link is down
)

var causeNames = [...]string{
	Silent:        "no answer",
	Unread:        "stopped answering",
	Avoided:       "not asked",
	TooFar:        "over 63 hops away",
	DuplicateGUID: "duplicate GUID",
	Nonsense:      "invalid NodeInfo",
	Hidden:        "not shown by the SA",
	Unplugged:     "local link down",
}

func (c Cause) String() string { return causeNames[c] }

// Gap is a spot where discovery could see no further.
type Gap struct {
	// Port is the last port reached. For an Unread switch as a whole it is port 0.
	Port  *Port
	Cause Cause
	// Behind is the port at the far end of the cable, and Description its node's.
	// They come from an earlier topology, and are zero if there is none to tell.
	Behind      Place
	Description string

	behindLabel string
}

// String is [Gap.Describe] with no node name map.
func (g Gap) String() string { return g.Describe(nil) }

// Describe says in one printable line what is missing, where and why.
func (g Gap) Describe(names Names) string {
	near := describePort(g.Port, names)
	switch {
	case g.Cause == Unread || g.Cause == Unplugged:
		return fmt.Sprintf("%v at %s", g.Cause, near)
	case g.Behind.Node == 0:
		return fmt.Sprintf("%v behind %s", g.Cause, near)
	}
	return fmt.Sprintf("%v: %s, behind %s", g.Cause, describe(g.Behind, g.behindLabel, names.lookUp(g.Behind.Node, g.Description)), near)
}

func describe(place Place, label, name string) string {
	return fmt.Sprintf(`%s "%s"`, withLabel(place.String(), label), safetext.Terminal(name))
}

// withLabel adds a port's label, if it has one, to some other name for the port.
func withLabel(port, label string) string {
	if label == "" {
		return port
	}
	return port + " (" + label + ")"
}

func describePort(port *Port, names Names) string {
	return describe(port.Place(), port.Label(), names.Of(port.Node))
}

// gapHeading starts the comment that carries a gap in a report.
const gapHeading = "Unreachable:"

// gapLine is such a comment, before the nodes that it refers to are known.
type gapLine struct {
	at    Place
	cause Cause
}

// parseGap reads the start of "0x0002c903007b78b0:3 no answer ...". A comment
// of any other form is somebody's note.
func (p *parser) parseGap(line cursor) {
	guid, _ := line.hex()
	line.accept(":")
	number, _ := line.decimal(8)
	for cause := Silent; int(cause) < len(causeNames); cause++ {
		if line.accept(cause.String()) {
			p.gaps = append(p.gaps, gapLine{Place{mad.GUID(guid), uint8(number)}, cause})
			return
		}
	}
}
