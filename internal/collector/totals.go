package collector

import (
	"cmp"

	"pmdaib/internal/config"
	"pmdaib/internal/fabric"
	"pmdaib/mad"
)

// Totals counts a collector's part of the fabric. A link belongs to the lower
// of its two ends, so that the totals of several collectors add up.
type Totals struct {
	Switches, Hosts, Routers, AggregationNodes uint32
	Links, LinksDown, LinksDegraded            uint32
	SilentNodes, SaturatedPorts                uint32
}

// Totals counts the fabric as it is now. The lock must be held.
func (c *Collector) Totals() Totals {
	var totals Totals
	byRole := map[config.NodeType]*uint32{
		config.Switch: &totals.Switches, config.CA: &totals.Hosts,
		config.Router: &totals.Routers, config.Aggregation: &totals.AggregationNodes,
	}
	present, silent := map[mad.GUID]bool{}, map[mad.GUID]bool{}
	for _, p := range c.ports {
		if p.Present && !present[p.Place.Node] {
			present[p.Place.Node] = true
			*byRole[p.Node.Role]++
		}
		if p.Silent() {
			silent[p.Place.Node] = true
		}
		if p.State != nil && p.Present && p.State.Counters.Saturated() != 0 {
			totals.SaturatedPorts++
		}
		switch {
		case !c.standsForLink(p):
		case p.Logical == mad.StateDown:
			totals.LinksDown++
		case p.Logical != 0:
			if totals.Links++; p.Degraded && p.DegradedKnown {
				totals.LinksDegraded++
			}
		}
	}
	totals.SilentNodes = uint32(len(silent))
	for _, gap := range c.topology.Gaps {
		if gap.Cause == fabric.Silent && gap.Behind.Node == 0 && c.config.Share.Owns(gap.Port.Node.GUID) {
			totals.SilentNodes++ // never seen, so known only by its cable
		}
	}
	return totals
}

// standsForLink reports whether the link is counted at this end.
func (c *Collector) standsForLink(p *Port) bool {
	if p.Peer == nil {
		return p.Present && p.Logical != mad.StateDown
	}
	far := fabric.Place{Node: p.Peer.GUID, Port: p.PeerPort}
	seen := c.topology.Port(far)
	switch {
	case !p.Present:
		return false
	case seen == nil || seen.State == 0 || seen.State != mad.StateDown && p.Logical == mad.StateDown,
		c.config.ExcludeNodes.Match(p.Peer.Role, p.Peer.Name, p.Peer.GUID):
		return true
	default:
		return cmp.Or(cmp.Compare(p.Place.Node, far.Node), cmp.Compare(p.Place.Port, far.Port)) < 0
	}
}
