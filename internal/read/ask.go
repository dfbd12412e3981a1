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

// LookAt follows a hint that a node has changed. The switch ports among the given
// places have their links read at once, and the node is rediscovered as after any change.
func (c *Collector) LookAt(node mad.GUID, links []fabric.Place) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, place := range links {
		if port := c.portAt(place); port != nil && port.Present && port.IsSwitch() {
			c.checkLink(port, false)
		}
	}
	c.suspectAt(node, c.heldOff())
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
