package read

import (
	"slices"
	"time"

	"pmdaib/internal/snapshot"
)

// FEC hides a bad link from the standard counters, and reading its own in every
// sweep would double the queries. So the nodes take turns, in the background, and
// only the uncorrectable blocks are kept.

// callForBlocks schedules the nodes whose turns fall between the starts of two sweeps.
// A node's turn goes by its first port's slot, which spreads the ports evenly.
func (c *Collector) callForBlocks(since, until time.Time) {
	turnAt := func(at time.Time) int {
		return int(float64(len(c.slots)) * float64(c.instantOf(at)) / float64(snapshot.BlocksInterval))
	}
	for turn := max(turnAt(since), turnAt(until)-len(c.slots)); turn < turnAt(until); turn++ {
		if port := c.slots[turn%len(c.slots)]; port != nil && port.node != nil && port.isFirstDiscovered() {
			port.node.blocksDue = true
			port.node.schedule()
		}
	}
}

func (p *port) isFirstDiscovered() bool {
	return p == p.node.ports[slices.IndexFunc(p.node.ports, func(other *port) bool { return other.is(discovered) })]
}

// readBlocks takes the node's turn, if it has come.
func (v *visit) readBlocks() {
	n := v.node
	var targets []target
	for _, port := range n.ports {
		// A swept port with a full lane counter is read in every sweep.
		if n.blocksDue && port.CountedLanes() > 0 && (port.borrowed() || port.swept() && len(port.optional.snapshot().FullLaneCounters()) == 0) {
			targets = append(targets, target{port, snapshot.Lanes | snapshot.OnlyBlocks})
		}
	}
	n.blocksDue = false
	if len(targets) > 0 && n.confirmed() {
		v.begin(n, targets, nil).run()
	}
}

// keepOnlyBlocks drops the other counters, which fill within days on a healthy link.
// It drops all if there is nothing to remember, so that such a link costs no memory.
func (r *optionalReading) keepOnlyBlocks(remembered bool) {
	blocks, _ := r.groups.Uncorrectable()
	for g, group := range r.groups {
		fields := snapshot.Group(g).UncorrectableFields()
		switch {
		case group == nil || !snapshot.LaneGroups.Has(snapshot.Group(g)):
		case fields == 0 || blocks == 0 && !remembered:
			r.groups[g], r.at[g] = nil, window{}
		default:
			group.Have, group.Full = group.Have&fields, group.Full&fields
		}
	}
}
