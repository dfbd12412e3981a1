package port

import (
	"context"
	"time"

	"go.uber.org/zap"

	"pmdaib/mad"
)

// cableCheckAge is how long the SA's word on a remote cable stands, unless its
// link is seen to change. The local cable is checked at every reading.
const cableCheckAge = 5 * time.Second

// cable is what is known of the far end of a port's link.
type cable struct {
	// peer outlives any one neighbour, so that its totals never fall.
	peer    *Port
	current bool
	checked time.Time
	tracing bool
	retry   backOff
}

func (c *cable) doubt() { c.current, c.retry = false, backOff{} }

// farEnd is a port found at the other end of a cable.
type farEnd struct {
	info     mad.NodeInfo
	number   uint8
	lid      mad.LID // if the SA found it
	route    mad.Route
	hasRoute bool
}

// startTracing finds the far end of a port's cable in the background, unless
// it is known. The mutex must be held.
func (p *Poller) startTracing(port *Port, now time.Time) {
	if port.cable == nil {
		port.cable = &cable{}
	}
	if port.Number == 0 { // a switch's management port has no cable
		return
	}
	cable := port.cable
	// A peer that has gone quiet may have been replaced.
	known := cable.current && cable.peer.Node.problem == nil
	if known || cable.tracing || cable.retry.waiting(now) || !port.Node.local && !p.trusts(port.Node) {
		return
	}
	cable.tracing = true
	pool, timeout := &p.urgent, min(port.Timeout, patience)
	if cable.current || cable.retry.delay > 0 {
		pool, timeout = &p.background, port.Timeout
	}
	c := p.contact(port.Node, timeout)
	c.background = pool == &p.background
	peerRefusesSMPs := cable.peer != nil && cable.peer.Node.RefusesSMPs()
	pool.add(func() {
		end, err := c.trace(p.ctx, port.Number, peerRefusesSMPs)
		c.locked(func() {
			doubted := !cable.current
			cable.tracing, cable.current = false, err == nil && c.epoch == p.epoch
			if cable.current {
				p.connect(port, end)
				// It has just answered an SMP. Unless the link has changed, that
				// says nothing of its counters, and fetches must not wait for them again.
				if doubted && end.hasRoute {
					p.Retry(cable.peer.Node)
				}
			}
			if err != nil || cable.current && cable.peer.Node.problem != nil {
				cable.retry.fail(time.Now(), firstRetry, lastRetry)
				p.log.Debug("no neighbour", zap.Stringer("guid", port.Node.GUID), zap.Error(err))
			}
		})
	})
}

func (c *contact) trace(ctx context.Context, number uint8, avoidSMPs bool) (*farEnd, error) {
	if c.local && number == c.uplink.Number && !c.noSMPs && !avoidSMPs {
		route := c.uplink.toNeighbour()
		if reply, err := c.ask(ctx, mad.DirectedGet(route, mad.AttrNodeInfo, 0)); err == nil {
			info := mad.NodeInfo(reply.Data)
			return &farEnd{info: info, number: info.LocalPort(), route: route, hasRoute: true}, nil
		}
	}
	link, err := c.ask(ctx, mad.LinkFrom(c.lid, number))
	if err != nil {
		return nil, err
	}
	lid := mad.LID(mad.LinkToLID.Get(link.Data))
	record, err := c.ask(ctx, mad.NodeByLID(lid))
	if err != nil {
		return nil, err
	}
	return &farEnd{info: *(*mad.NodeRecord)(record.Data).Info(), number: uint8(mad.LinkToPort.Get(link.Data)), lid: lid}, nil
}

// connect makes end the port's peer.
func (p *Poller) connect(port *Port, end *farEnd) {
	cable, guid := port.cable, end.info.PortGUID()
	if old := cable.peer; old == nil || old.Node.GUID != guid || old.Number != end.number {
		peer := &Port{Number: end.number, Timeout: port.Timeout, role: neighbour}
		if old != nil {
			p.Drop(old)
			peer.Counters = *old.Counters.clone()
			peer.Counters.rebase()
		}
		peer.Node = p.node(guid)
		peer.Node.ports = append(peer.Node.ports, peer)
		cable.peer = peer
	}
	node := cable.peer.Node
	if end.hasRoute {
		node.route, node.hasRoute = end.route, true
	}
	if !node.identified {
		node.info = end.info
		if !node.lid.Assigned() {
			node.lid = end.lid
		}
	}
	cable.checked = time.Now()
}

// cableCheck returns a request that shows whether the peer is still at the far
// end, if one is due.
func (p *Poller) cableCheck(port *Port, now time.Time) (mad.Request, bool) {
	peer := port.cable.peer.Node
	if port.Node.local && port.Number == p.uplink.Number && peer.hasRoute && !peer.RefusesSMPs() {
		return mad.DirectedGet(p.uplink.toNeighbour(), mad.AttrNodeInfo, 0), true
	}
	if now.Sub(port.cable.checked) < cableCheckAge || p.saBan.waiting(now) || !p.trusts(port.Node) {
		return mad.Request{}, false
	}
	return mad.LinkFrom(port.Node.lid, port.Number), true
}

// showsPeer reports whether the reply to a cableCheck names this far end.
func showsPeer(reply *mad.Reply, guid mad.GUID, lid mad.LID, number uint8) bool {
	if reply.Class == mad.ClassSA {
		return mad.LID(mad.LinkToLID.Get(reply.Data)) == lid && uint8(mad.LinkToPort.Get(reply.Data)) == number
	}
	info := (*mad.NodeInfo)(reply.Data)
	return info.PortGUID() == guid && info.LocalPort() == number
}
