package plan

import (
	"slices"

	"pmdaib/internal/fabric"
)

// chain is all that one mistake has touched. A port has at most one cable and
// should have at most one, so following the two in turn gives a ring or a line:
//
//	from ══ to ── from ══ to ── from ══ to      ══ should be there, ── is there
//
// A ring is a swap. Each end of a line is an empty port, or a cable to a port
// that should have none.
type chain struct {
	links []link
	ring  bool
}

// link is a wanted cable, in the direction of its chain.
type link struct {
	from, to socket
	*want
}

func (c chain) reversed() chain {
	links := make([]link, 0, len(c.links))
	for _, l := range slices.Backward(c.links) {
		links = append(links, link{l.to, l.from, l.want})
	}
	return chain{links, c.ring}
}

// plugged returns the far end of the cable that is in a wanted socket, or nil.
// To the baseline, a cable to a new node is none, and so is one that a plan asks for.
func (s *survey) plugged(at socket) *fabric.Port {
	if at.port == nil || at.port.Peer == nil {
		return nil
	}
	peer := at.port.Peer
	if s.wantAt[at.port].plan != nil || s.wantAt[peer] != nil {
		return peer
	}
	if old := s.baseline.Port(peer.Place()); old == nil || s.counterpart(old) == nil || s.planned[peer].plan != nil {
		return nil
	}
	return peer
}

// follow extends a chain past its last link, as far as it goes.
func (s *survey) follow(c chain) chain {
	for {
		peer := s.plugged(c.links[len(c.links)-1].to)
		next := s.wantAt[peer]
		if next == nil || next.judged {
			c.ring = next != nil
			return c
		}
		next.judged = true
		c.links = append(c.links, link{socket{port: peer}, next.across(peer), next})
	}
}

func (s *survey) chainOf(w *want) chain {
	w.judged = true
	c := s.follow(chain{links: []link{{w.ends[0], w.ends[1], w}}})
	if c.ring {
		return c
	}
	return s.follow(c.reversed())
}

// judge turns the wanted cables, and those that nobody wants, into mismatches.
func (s *survey) judge() (found []Mismatch) {
	explained := map[*fabric.Port]bool{}
	for _, w := range s.wants {
		if w.judged {
			continue
		}
		c := s.chainOf(w)
		first, last := s.plugged(c.links[0].from), s.plugged(c.links[len(c.links)-1].to)
		explained[first], explained[last] = true, true
		a, b := w.ends[0], w.ends[1]
		if a.absent != nil {
			a, b = b, a
		}
		switch empty := first == nil && last == nil; {
		case len(c.links) > 1, !empty && b.absent == nil:
			found = append(found, s.reportChain(c))
		case !empty && s.isNamed(a.port.Peer.Node):
			found = append(found, s.reportChain(c))
		case !empty:
			b.absent.usurped = append(b.absent.usurped, w)
		case w.plan == nil, a.absent != nil, s.blind(a.port), s.blind(b.port):
		case b.absent != nil:
			b.absent.vacant = append(b.absent.vacant, w)
		default:
			found = append(found, s.reportMissing(w))
		}
	}
	if len(s.named) == 0 {
		return found
	}
	for port := range s.current.Cables() {
		peer := port.Peer
		if !s.isPlanned(port) && !s.isPlanned(peer) && !explained[port] && !explained[peer] &&
			s.wantAt[port] == nil && s.wantAt[peer] == nil && s.covers(port.Node, peer.Node) {
			found = append(found, s.reportUnplanned(port))
		}
	}
	return append(found, s.judgeAbsent()...)
}

func (s *survey) isNamed(node *fabric.Node) bool { return s.covers(node, node) }

// orient turns a chain so that the repair is to move, for each link, the plug
// at the far end of the cable in from, over to to.
func (s *survey) orient(c chain) chain {
	other := c.reversed()
	first, last := s.plugged(c.links[0].from), s.plugged(other.links[0].from)
	switch {
	case c.ring || (first == nil) == (last == nil):
		if s.effort(other) < s.effort(c) {
			return other
		}
	case first == nil: // Only the other way round has a cable for each link.
		return other
	}
	return c
}

// effort is least for the repair that touches the fewest boxes, since that is
// most likely where the mistake was made. Between equals, it prefers switches.
func (s *survey) effort(c chain) int {
	boxes, adapters := map[string]bool{}, 0
	for _, l := range c.links {
		if peer := s.plugged(l.from); peer != nil {
			for _, port := range []*fabric.Port{peer, l.to.port} {
				boxes[s.boxOf(port)] = true
				if port == nil || !port.Node.IsSwitch() {
					adapters++
				}
			}
		}
	}
	return len(boxes)*(2*len(c.links)+1) + adapters
}

// boxOf is the same for all the adapters of a host.
func (s *survey) boxOf(port *fabric.Port) string {
	if port == nil {
		return ""
	}
	if key := shortKey(fold(s.names.Of(port.Node)), port.Node); isAdapterName(key.part) {
		return key.name
	}
	return port.Node.GUID.String()
}
