package read

import (
	"context"
	"errors"

	"pmdaib/internal/device/attach"
	"pmdaib/internal/fabric"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// Uplink returns the collector's port, or nil while that is not open.
func (c *Collector) Uplink() (uplink *attach.Conn) {
	c.locked(func() { uplink = c.uplink })
	return uplink
}

// LookAt has some nodes rediscovered on a hint that they have changed. That goes by directed
// route, as the subnet manager may have yet to mend the routes to their LIDs. It waits
// only for the last discovery's rest in proportion, unless it would take the SA's tables.
func (c *Collector) LookAt(nodes []mad.GUID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	d, at := &c.discovery, c.heldOff()
	if c.topology != nil && c.topology.Source == fabric.FromSMPs && c.needForSA() == noNeed {
		at, d.restUntil = c.now(), min(d.restUntil, d.beganAt+(1+restPerBusy)*d.duration)
	}
	for _, node := range nodes {
		c.suspectAt(node, at)
	}
}

// Ask exchanges one request through the collector's port, within the limits that its sweeps share.
func (c *Collector) Ask(ctx context.Context, request mad.Request) (*mad.Reply, error) {
	uplink := c.Uplink()
	if uplink == nil {
		return nil, errors.New("the collector's port is not open")
	}
	return uplink.Do(ctx, request)
}

// Identify asks a port for its NodeInfo. It returns nil if the node is silent,
// keyed or no longer at that LID, so that it is to get no further SMPs.
func (c *Collector) Identify(port *snapshot.Port) *mad.NodeInfo {
	c.mu.Lock()
	defer c.mu.Unlock()
	n := c.nodes[port.GUID]
	if n == nil || n.state == silent || n.lid != port.LID || n.refusesSMPs() {
		return nil
	}
	v := new(visit).begin(n, nil, nil)
	info, err := v.whoIsThere()
	if err != nil || v.noSMPs || info.PortGUID() != n.guid {
		return nil
	}
	return info
}

// ReadLevels reads a port's data counters by service level. The sample lacks
// them if the port does, or if it does not answer.
func (c *Collector) ReadLevels(ctx context.Context, place fabric.Place) *snapshot.Sample {
	c.mu.Lock()
	defer c.mu.Unlock()
	sample := &snapshot.Sample{}
	if port := c.portAt(place); port != nil && port.node != nil {
		spot := &spotRead{core: c.core, since: c.now(), patient: true, targets: []target{{port, snapshot.Levels}}}
		spot.read(ctx)
		spot.sample(port, sample)
	}
	return sample
}
