package snapshot

import (
	"slices"

	"pmdaib/internal/fabric"
	"pmdaib/mad"
)

// FormerLink is a switch port that is down and has been up, with nothing to tell what it led to.
type FormerLink struct {
	Port *fabric.Port
	// Downed is how often it is known to have gone down.
	Downed uint64
}

// FormerLinks returns those that nobody has given up on, in order of place.
func (f *Fabric) FormerLinks() (former []FormerLink) {
	if f.Discovery.Topology == nil || len(f.Recent) == 0 {
		return nil
	}
	add := func(place fabric.Place, listed *Port, downed uint64) {
		if port := f.Discovery.Topology.Port(place); port != nil && f.MayBeFormerLink(port, listed) {
			former = append(former, FormerLink{port, downed})
		}
	}
	var counters Counters
	sweep, swept := f.Recent[len(f.Recent)-1], map[fabric.Place]bool{}
	for _, slot := range f.Ports.Listed {
		p := f.Ports.At(slot)
		if len(f.Downed) > 0 && f.Downed[p.Place()] > 0 {
			swept[p.Place()] = true
		}
		if p.Peer != nil || !p.Down() {
			continue
		}
		downed := uint64(p.Flaps)
		if f.Ports.Holds(slot, sweep.Ports) {
			sweep.Counters(slot, &counters)
			downed = max(downed, counters.Totals[mad.LinkDowned])
		}
		if downed > 0 {
			add(p.Place(), p, downed)
		}
	}
	for place, downed := range f.Downed {
		if !swept[place] {
			add(place, nil, downed)
		}
	}
	slices.SortFunc(former, func(a, b FormerLink) int { return fabric.ComparePlaces(a.Port.Place(), b.Port.Place()) })
	return former
}

// MayBeFormerLink reports whether a port of the topology is one, if it has ever been up.
// listed is the same port among [Fabric.Ports], or nil.
func (f *Fabric) MayBeFormerLink(port *fabric.Port, listed *Port) bool {
	switch {
	case !port.Node.IsSwitch() || port.Peer != nil || port.LinkUp():
		return false
	case listed != nil && listed.Peer != nil: // It is known where it led.
		return false
	case listed != nil && listed.Expected: // It has been up since any acceptance.
		return true
	case f.Spares[port.Place()]:
		return false
	}
	// An acceptance gives up only on the ports that could be seen at the time.
	return f.Accepted == nil || !f.Accepted.WasDownAtFirst(port.Place())
}
