package analysis

import (
	"pmdaib/internal/fabric"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// Census counts a collector's part of the fabric. A link belongs to one of its
// two ends, so that the totals of several collectors add up.
type Census struct {
	Switches, Hosts, Routers, AggregationNodes uint32
	Links, LinksDown, LinksDegraded            uint32
	SilentNodes, SaturatedPorts                uint32
}

// Nodes counts those of every role.
func (c *Census) Nodes() uint32 { return c.Switches + c.Hosts + c.Routers + c.AggregationNodes }

// Count returns the census of a snapshot.
func Count(f *snapshot.Fabric) Census {
	var census Census
	byRole := map[fabric.Role]*uint32{
		fabric.Switch: &census.Switches, fabric.CA: &census.Hosts,
		fabric.Router: &census.Routers, fabric.Aggregation: &census.AggregationNodes,
	}
	present, silent := map[mad.GUID]bool{}, map[mad.GUID]bool{}
	for _, slot := range f.Ports.Listed {
		p := f.Ports.At(slot)
		if p.Present && !present[p.Node.GUID] {
			present[p.Node.GUID] = true
			*byRole[p.Node.Role]++
		}
		if p.Silent {
			silent[p.Node.GUID] = true
		}
		if p.Present && f.Saturated(slot) {
			census.SaturatedPorts++
		}
		degraded, _ := p.Degraded()
		switch {
		case !p.CountsLink || p.State == 0 || p.Down() && !p.Expected:
		case p.Down():
			census.LinksDown++
		case degraded:
			census.LinksDegraded++
			fallthrough
		default:
			census.Links++
		}
	}
	census.SilentNodes = uint32(len(silent))
	if topology := f.Discovery.Topology; topology != nil {
		for _, gap := range topology.Gaps {
			if gap.Cause == fabric.Silent && gap.Behind.Node == 0 && f.Config.Share.Owns(gap.Port.Node.GUID) {
				census.SilentNodes++ // It was never seen, so it is known only by its cable.
			}
		}
	}
	return census
}
