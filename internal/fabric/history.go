package fabric

import "pmdaib/mad"

// history is what an earlier topology, if there is one, can add to a discovery.
type history struct {
	previous *Topology
	gaps     map[Place]Gap
}

func newHistory(previous *Topology) history {
	if previous == nil {
		previous = &Topology{}
	}
	return history{previous, gapsByPlace(previous)}
}

func gapsByPlace(t *Topology) map[Place]Gap {
	gaps := make(map[Place]Gap, len(t.Gaps))
	for _, gap := range t.Gaps {
		gaps[gap.Port.Place()] = gap
	}
	return gaps
}

// behind returns where a port's cable led when it was last followed.
func (h history) behind(place Place) (far Place, description string) {
	if port := h.previous.Port(place); port != nil && port.Peer != nil {
		return port.Peer.Place(), port.Peer.Node.Description
	}
	gap := h.gaps[place]
	return gap.Behind, gap.Description
}

func (h history) description(guid mad.GUID) string {
	if node := h.previous.Node(guid); node != nil {
		return node.Description
	}
	return ""
}

// recabled reports whether a linked port was known before, with another peer or none.
func (h history) recabled(port *Port) bool {
	old := h.previous.Port(port.Place())
	return old != nil && (old.Peer == nil || old.Peer.Place() != port.Peer.Place())
}

// nameGaps says what lies behind each gap of a topology that is being finished.
func (h history) nameGaps(t *Topology) *Topology {
	for i := range t.Gaps {
		if gap := &t.Gaps[i]; gap.Cause == DuplicateGUID && t.Node(gap.Behind.Node) != nil {
			gap.Description = t.Node(gap.Behind.Node).Description
		} else if gap.Port.Peer == nil {
			gap.Behind, gap.Description = h.behind(gap.Port.Place())
		}
	}
	return t
}
