package read

import (
	"time"

	"go.uber.org/zap"

	"pmdaib/internal/device/attach"
	"pmdaib/internal/pace"
	"pmdaib/internal/snapshot"
	"pmdaib/internal/store"
	"pmdaib/mad"
)

// cableCheckAge is how long the SA's word on a cable stands, unless its link is
// seen to change. The local cable needs no SA, and is checked at every fetch.
const cableCheckAge = 5 * time.Second

func toNeighbour(uplink *attach.Conn) mad.Route { return mad.Route("").Then(uplink.FirstHop) }

// cable is what is known of the far end of a watched port's link.
type cable struct {
	peer *port // the last that was found there, or nil
	// known says that peer is there now.
	known bool
	// checkedAt is when that was last found, and movedAt when it was news.
	checkedAt, movedAt instant
	retry              pace.Backoff
	following          bool

	// The far end's totals are its own plus an offset, so that they carry on
	// from what was last served when the cable is moved.
	served, offset [mad.NumCounters]uint64
	everServed     mad.CounterSet
	needsOffset    mad.CounterSet
	// savedEnd is from before a restart, or nil. mark changes when the record is due.
	savedEnd *store.Far
	resuming
	mark uint64
}

func (c *cable) doubt() {
	c.known = false
	c.retry.Reset()
}

// farEnd is a port found at the other end of a cable.
type farEnd struct {
	guid   mad.GUID
	kind   kind
	number uint8
	lid    mad.LID // 0 if it was found by directed route
}

// asksNeighbour reports whether the far end can be asked who it is, without the SA.
func (p *port) asksNeighbour() bool {
	n, c := p.node, &p.watch.cable
	if !n.local || n.refusesSMPs() || p.Number != n.poller.uplink.Port || n.poller.hasPortKeys() {
		return false
	}
	return c.peer == nil || !c.peer.node.refusesSMPs() && (c.peer.node.state != silent || !c.known)
}

// cableIsDue reports whether a fetch is to follow the port's cable. After a
// failure it starts that in the background, where no fetch waits for it.
func (p *port) cableIsDue() bool {
	switch n, c := p.node, &p.watch.cable; {
	case p.Number == 0: // A switch's management port has no cable.
	case !n.reachable() || n.poller.subnet.at != 0 && !n.poller.subnet.up || n.state == silent && !n.local:
	case c.following || c.retry.Waiting() || c.known && !p.asksNeighbour() && n.poller.now()-c.checkedAt < cableCheckAge:
	case c.retry.Failed():
		v := new(visit).begin(n, nil, nil)
		c.following = true
		v.start(func() { v.followCable(p) })
	default:
		return true
	}
	return false
}

// followCable finds the far end of a port's cable.
func (v *visit) followCable(port *port) {
	c, end, err := &port.watch.cable, farEnd{}, mad.ErrNoSMI
	c.following = true
	if port.asksNeighbour() {
		end, err = v.askNeighbour()
	}
	if err != nil {
		end, err = v.askSAForFarEnd(port)
	}
	c.following, c.known = false, err == nil && port.is(watched)
	if !c.known {
		c.retry.Fail(firstRetry, lastRetry)
		v.log.Debug("no neighbour", zap.Stringer("guid", port.GUID), zap.Error(err))
		return
	}
	c.checkedAt = v.now()
	c.retry.Reset()
	if c.peer == nil || c.peer.GUID != end.guid || c.peer.Number != end.number {
		peer := v.portOf(end.guid, end.number, neighbour)
		peer.ownWatch().neighbourOf++
		v.disconnect(c)
		c.peer, c.movedAt, c.needsOffset = peer, v.now(), c.everServed
	}
	n := c.peer.node
	n.kind = end.kind
	if end.lid == 0 {
		n.route, n.hasRoute = toNeighbour(v.uplink), true
	} else if n.state == unlocated {
		n.locate(end.lid)
	}
}

func (v *visit) askNeighbour() (farEnd, error) {
	reply, err := v.ask(mad.DirectedGet(toNeighbour(v.uplink), mad.AttrNodeInfo, 0))
	if err != nil {
		return farEnd{}, err
	}
	info := (*mad.NodeInfo)(reply.Data)
	return farEnd{guid: info.PortGUID(), kind: kindIn(info), number: info.LocalPort()}, nil
}

func (v *visit) askSAForFarEnd(port *port) (farEnd, error) {
	if err := v.locateIfLost(); err != nil {
		return farEnd{}, err
	}
	far, err := v.linkFrom(v.uplink, linkEnd{v.lid, port.Number}, v.instantOf(time.Unix(port.Changed, 0)))
	if err != nil {
		return farEnd{}, err
	}
	record, err := v.ask(mad.NodeByLID(far.lid))
	if err != nil {
		return farEnd{}, err
	}
	info := (*mad.NodeRecord)(record.Data).Info()
	if n := v.nodes[info.PortGUID()]; n == nil || n.lid != far.lid {
		v.learnLevel(far.lid)
	}
	return farEnd{info.PortGUID(), kindIn(info), far.number, far.lid}, nil
}

// disconnect lets go of a cable's last peer.
func (p *poller) disconnect(c *cable) {
	if c.peer == nil {
		return
	}
	c.peer.watch.neighbourOf--
	if c.peer.watch.neighbourOf == 0 {
		p.dropRole(c.peer, neighbour)
	}
	c.peer = nil
}

// sampleFar adds the other end of the cable to a port's sample.
func (s *spotRead) sampleFar(p *port, sample *snapshot.Sample) {
	c := &p.watch.cable
	if !c.known {
		return
	}
	far := &snapshot.Sample{}
	s.sample(c.peer, far)
	c.resume(far.Valid())
	far.Read &^= c.peer.totals.ahead() // What was saved may have shown that only now.
	for counter := range far.Valid().All() {
		if c.needsOffset.Has(counter) {
			c.offset[counter] = c.served[counter] - far.Totals[counter]
		}
		far.Totals[counter] += c.offset[counter]
		c.served[counter] = far.Totals[counter]
	}
	c.needsOffset &^= far.Valid()
	c.everServed |= far.Valid()
	sample.Far = far
	if mark := c.peer.totals.mark(&c.offset) + uint64(c.movedAt) + uint64(c.awaited); mark != c.mark {
		c.mark = mark
		s.saveCarries(p)
	}
}
