package read

import (
	"pmdaib/internal/fabric"
	"pmdaib/internal/snapshot"
	"pmdaib/internal/store"
	"pmdaib/internal/text/safetext"
	"pmdaib/mad"
)

// roster is a collector's ports: those that are or were linked, and their Foreign peers.
type roster struct {
	byNode map[mad.GUID][]*port // by node GUID, and then by port number
	slots  []*port              // nil where vacant
	vacant []int32
	// listed is snapshot.Ports.Listed, and sweepOrder the nodes to sweep. Both are replaced, never changed.
	listed     []int32
	sweepOrder []*node
	// remembered holds the records of ports that have no slot: from before a restart, or since they were excluded.
	remembered store.FabricLinks
	// superseded says that another collector has carried on from these ports.
	superseded bool
}

func newRoster() roster { return roster{byNode: map[mad.GUID][]*port{}} }

func (r *roster) portAt(place fabric.Place) *port {
	if ports := r.byNode[place.Node]; int(place.Port) < len(ports) {
		return ports[place.Port]
	}
	return nil
}

// enter gives a port a slot, and makes it the one at its place.
func (r *roster) enter(added *port) {
	added.slot = int32(len(r.slots))
	if last := len(r.vacant) - 1; last >= 0 {
		added.slot, r.vacant = r.vacant[last], r.vacant[:last]
	} else {
		r.slots = append(r.slots, nil)
	}
	ports := r.byNode[added.Node.GUID]
	ports = append(ports, make([]*port, max(0, int(added.Number)+1-len(ports)))...)
	r.slots[added.slot], ports[added.Number], r.byNode[added.Node.GUID] = added, added, ports
}

func (c *Collector) describeNode(node *fabric.Node) snapshot.Node {
	return snapshot.Node{GUID: node.GUID, Name: safetext.Terminal(c.names.Of(node)), Role: node.Role()}
}

func (c *Collector) excludes(node *snapshot.Node) bool {
	return c.config.ExcludeNodes.Match(node.Role, node.Name, node.GUID)
}

func (c *Collector) covers(node *snapshot.Node) bool {
	return c.config.Share.Owns(node.GUID) && !c.excludes(node)
}

func (c *Collector) drop(port *port) {
	c.byNode[port.Node.GUID][port.Number] = nil
	c.slots[port.slot], c.vacant = nil, append(c.vacant, port.slot)
	c.dropRole(port, discovered)
	// It may live on as a watched port.
	port.far, port.Present, port.Cabled, port.Foreign, port.checkLink, port.linkInDoubt = nil, false, false, false, false, false
}

// forget drops every port, and the sweeps that read them.
func (c *Collector) forget() {
	for _, port := range c.slots {
		if port != nil {
			c.drop(port)
		}
	}
	c.roster, c.topology = newRoster(), nil
	clear(c.discovery.silent)
	c.sweeper.complete, c.sweeper.recent, c.sweeper.optional = nil, nil, nil
	c.baseline.differences, c.baseline.compared = nil, false
}
