package collector

import (
	"context"
	"maps"
	"time"

	"pmdaib/internal/fabric"
	"pmdaib/mad"
)

// keyCheckedGaps is how many gaps of one discovery are tested for an M_Key.
const keyCheckedGaps = 8

// placesToAvoid returns where an M_Key is suspected. The lock must be held.
func (c *Collector) placesToAvoid() map[fabric.Place]bool {
	avoid := map[fabric.Place]bool{}
	maps.Copy(avoid, c.discovery.avoid)
	if c.topology != nil && c.topology.Source == fabric.FromSMPs {
		for _, p := range c.ports {
			if p.State != nil && p.State.Node.RefusesSMPs() {
				avoid[fabric.Place{Node: p.Place.Node}] = true
			}
		}
	}
	return avoid
}

// aroundKeys deals with gaps that are nodes with an M_Key. It stops SMPs to
// them, since each raises a trap, and takes the SA's view if that sees more.
func (c *Collector) aroundKeys(ctx context.Context, client *mad.Client, topology *fabric.Topology, options fabric.Options) *fabric.Topology {
	var protected []fabric.Place
	checked := 0
	for _, gap := range topology.Gaps {
		if gap.Cause == fabric.Avoided {
			protected = append(protected, gap.Port.Place())
		} else if gap.Cause == fabric.Silent && checked < keyCheckedGaps {
			if checked++; refusesSMPs(ctx, client, gap.Port) {
				protected = append(protected, gap.Port.Place())
			}
		}
	}
	if len(protected) == 0 {
		return topology
	}
	options.UseSA = true
	fromSA, err := fabric.Discover(ctx, client, options)

	c.Lock()
	defer c.Unlock()
	d := &c.discovery
	if d.avoid == nil {
		d.avoid = map[fabric.Place]bool{}
	}
	for _, place := range protected {
		d.avoid[place] = true
	}
	if err != nil || len(fromSA.Nodes) < len(topology.Nodes) {
		return topology
	}
	c.log.Warn("some nodes ignore SMPs, so the topology now comes from the SA; do they have an M_Key?")
	return fromSA
}

// refusesSMPs reports whether the node behind a port answers counter queries
// just before and just after it ignores an SMP.
func refusesSMPs(ctx context.Context, client *mad.Client, near *fabric.Port) bool {
	link, err := client.Do(ctx, mad.LinkFrom(near.LID, near.Number))
	if err != nil {
		return false
	}
	lid := mad.LID(mad.LinkToLID.Get(link.Data))
	answers := func(request mad.Request) bool {
		request.Timeout = 250 * time.Millisecond
		_, err := client.Do(ctx, request)
		return err == nil
	}
	query := mad.PMAGet(lid, mad.AttrClassPortInfo, 0)
	return answers(query) && !answers(mad.SMPGet(lid, mad.AttrNodeInfo, 0)) && answers(query)
}
