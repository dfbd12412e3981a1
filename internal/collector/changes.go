package collector

import (
	"context"
	"slices"
	"time"

	"pmdaib/internal/fabric"
	"pmdaib/mad"
)

// lookForChanges asks for a rediscovery around each sign of one that a sweep
// has shown. The lock must be held.
func (c *Collector) lookForChanges(now time.Time) {
	d, at := &c.discovery, heldOff(now)
	if epoch := c.poller.Epoch(); epoch != d.epoch {
		if d.epoch = epoch; at.Before(d.fullAt) {
			d.fullAt = at
			d.wake.send()
		}
	}
	for _, p := range c.ports {
		if p.State != nil && p.showsChange() {
			c.question(p, at)
		}
	}
	c.findManager()
}

// question withholds the state of a link, and has both its ends rediscovered.
func (c *Collector) question(p *Port, at time.Time) {
	p.InQuestion = true
	c.discovery.suspect(p.Place.Node, at)
	if p.Peer != nil {
		c.discovery.suspect(p.Peer.GUID, at)
		if far := c.byPlace[fabric.Place{Node: p.Peer.GUID, Port: p.PeerPort}]; far != nil {
			far.InQuestion = true
		}
	}
}

func (p *Port) showsChange() bool {
	silent, flaps, received := p.State.Node.Problem() != nil, p.State.History.Flaps(), p.State.Counters.Total(mad.RcvPkts)
	// A port that discovery has already written off is expected to fall silent.
	changed := silent != p.silent && (p.Present || !silent) || flaps != p.flaps ||
		p.Present && p.Logical == mad.StateDown && p.wasDown && received != p.received
	if p.quiet = received == p.received; !p.quiet {
		p.checked = time.Time{}
	}
	p.silent, p.flaps, p.received, p.wasDown = silent, flaps, received, p.Logical == mad.StateDown
	return changed
}

// A link that goes down raises LinkDowned, and one that comes up receives
// packets, so a sweep notices both without an SMP. That fails where LinkDowned is
// full or not counted. So a few switch ports that receive nothing are asked for
// their state once in each sweep interval, those that have just gone quiet first.
const (
	quietChecks  = 8
	quietTimeout = 200 * time.Millisecond
)

// pickQuiet hands the next few quiet ports to the goroutine that discovers. The
// lock must be held.
func (c *Collector) pickQuiet(now time.Time) {
	picked := make([]*Port, 0, quietChecks+1)
	for _, p := range c.ports {
		if !p.quiet || !p.worthChecking() {
			continue
		}
		i := len(picked)
		for i > 0 && p.checked.Before(picked[i-1].checked) {
			i--
		}
		picked = slices.Insert(picked, i, p)
		picked = picked[:min(len(picked), quietChecks)]
	}
	for _, p := range picked {
		p.checked = now
	}
	if c.discovery.quiet = picked; len(picked) > 0 {
		c.discovery.wake.send()
	}
}

// worthChecking leaves out the links to adapters, which fall silent when they go down.
func (p *Port) worthChecking() bool {
	return p.Present && !p.InQuestion && p.Node.Type == mad.NodeSwitch && (!p.Cabled || p.Peer.Type == mad.NodeSwitch) &&
		p.State.Node.LID() != 0 && !p.State.Node.RefusesSMPs()
}

// checkQuiet asks the ports for their state, one at a time.
func (c *Collector) checkQuiet(ctx context.Context, client *mad.Client, ports []*Port) {
	for _, p := range ports {
		c.Lock()
		request := mad.SMPGet(p.LID, mad.AttrPortInfo, uint32(p.Place.Port))
		c.Unlock()
		request.Timeout, request.Urgent = quietTimeout, true
		reply, err := client.Do(ctx, request)
		if err != nil {
			return // sweeps find out why, and it may be an M_Key
		}
		c.Lock()
		if (*mad.PortInfo)(reply.Data).State() != p.Logical {
			c.question(p, heldOff(time.Now()))
		}
		c.Unlock()
	}
}
