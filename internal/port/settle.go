package port

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"pmdaib/mad"
)

// Waits between attempts to reach a node, and to send it SMPs again.
const (
	firstRetry, lastRetry       = 250 * time.Millisecond, 30 * time.Second
	retrySpacing, slowestRetry  = 250 * time.Millisecond, 10 * time.Minute
	firstSMPRetry, lastSMPRetry = 15 * time.Minute, 24 * time.Hour
)

var (
	errOtherNode = errors.New("another node has its LID")
	errUnknown   = errors.New("the subnet manager does not know this port GUID")
)

// contact is one goroutine's conversation with one node. Its methods wait on
// the fabric, so they are called without the mutex.
type contact struct {
	poller  *Poller
	node    *Node
	uplink  *Uplink
	timeout time.Duration
	// background is set if no refresh is waiting for the outcome.
	background bool

	// Copied from the node, and changed as the conversation goes.
	epoch    uint32
	local    bool
	lid      mad.LID
	route    mad.Route
	hasRoute bool
	noSMPs   bool
}

// contact needs the mutex held, and the poller attached.
func (p *Poller) contact(node *Node, timeout time.Duration) *contact {
	return &contact{
		poller: p, node: node, uplink: p.uplink, timeout: timeout,
		epoch: p.epoch, local: node.local, lid: node.lid, route: node.route, hasRoute: node.hasRoute,
		noSMPs: node.RefusesSMPs(),
	}
}

func (c *contact) ask(ctx context.Context, request mad.Request) (*mad.Reply, error) {
	request.Timeout, request.Urgent = c.timeout, !c.background
	return c.uplink.Client.Do(ctx, request)
}

func (c *contact) locked(f func()) {
	c.poller.mu.Lock()
	defer c.poller.mu.Unlock()
	f()
}

// startSettling finds out in the background where a node is and what it can
// do. The mutex must be held.
func (p *Poller) startSettling(node *Node) {
	node.settling = true
	pool, reviving := &p.urgent, node.problem != nil
	if reviving {
		pool = &p.background
	}
	pool.add(func() {
		p.mu.Lock()
		if p.uplink == nil {
			node.settling = false
			p.mu.Unlock()
			return
		}
		c := p.contact(node, node.timeout())
		if c.background = reviving; !reviving { // a refresh may be waiting, so the long waits are left to the retry
			c.timeout = node.patience(c.timeout)
		}
		p.mu.Unlock()

		err := c.settle(p.ctx)
		c.locked(func() {
			node.settling = false
			if p.uplink == c.uplink {
				p.settled(node, err)
			}
		})
	})
}

func (p *Poller) settled(node *Node, err error) {
	switch {
	case err != nil:
		p.fail(node, err)
	case node.problem != nil:
		p.log.Info("node answers again", zap.Stringer("guid", node.GUID))
		node.problem = nil
		for _, port := range node.ports {
			port.linkChanged()
		}
		p.Wake()
	}
}

// fail leaves a node to the background until it answers again.
func (p *Poller) fail(node *Node, err error) {
	if node.problem == nil {
		p.log.Warn("no counters from node", zap.Stringer("guid", node.GUID), zap.Error(err))
	}
	node.problem, node.counting, node.sum = err, false, errorSum{}
	// With a whole hall switched off, each node waits longer for its turn.
	node.retry.fail(time.Now(), firstRetry, min(max(lastRetry, time.Duration(p.failing)*retrySpacing), slowestRetry))
	p.Wake()
}

// settle makes sure of the node's LID, looking it up if need be, and then reads
// its capabilities.
func (c *contact) settle(ctx context.Context) error {
	err := mad.ErrNoLID
	if c.lid.Assigned() || c.local {
		err = c.confirm(ctx, true)
	}
	if err != nil && !c.local {
		tried := c.lid
		if lookupErr := c.locate(ctx); lookupErr != nil && !tried.Assigned() {
			err = lookupErr
		} else if lookupErr == nil && c.lid != tried {
			err = c.confirm(ctx, true)
		}
	}
	if err != nil {
		return err
	}
	return c.readCapabilities(ctx)
}

// locate looks up the node's LID: by directed route where one is known, since
// that needs no SM, and else from the SA.
func (c *contact) locate(ctx context.Context) error {
	if c.hasRoute && !c.noSMPs && c.locateByRoute(ctx) {
		return nil
	}
	reply, err := c.ask(ctx, mad.NodeByPortGUID(c.node.GUID))
	if errors.Is(err, mad.StatusNoRecords) {
		return errUnknown
	}
	if err != nil {
		return fmt.Errorf("asking the subnet manager for its LID: %w", err)
	}
	c.lid = (*mad.NodeRecord)(reply.Data).LID()
	return nil
}

func (c *contact) locateByRoute(ctx context.Context) bool {
	reply, err := c.ask(ctx, mad.DirectedGet(c.route, mad.AttrNodeInfo, 0))
	if err != nil || (*mad.NodeInfo)(reply.Data).PortGUID() != c.node.GUID {
		return false
	}
	// Modifier 0 is port 0 of a switch, and the port that answers of an adapter.
	if reply, err = c.ask(ctx, mad.DirectedGet(c.route, mad.AttrPortInfo, 0)); err != nil {
		return false
	}
	c.lid = (*mad.PortInfo)(reply.Data).LID()
	return true
}

// confirm checks that the node is the one at its LID, and records the outcome.
// With persist, it works out whether a node that ignores SMPs is alive.
func (c *contact) confirm(ctx context.Context, persist bool) error {
	asked, started := c.lid, time.Now()
	info, err := c.identify(ctx, persist)
	if err == nil && info.PortGUID() != c.node.GUID {
		err = errOtherNode
	}
	c.locked(func() {
		p, node := c.poller, c.node
		switch {
		case errors.Is(err, errOtherNode):
			if node.lid == asked {
				p.moved(node)
			}
			c.epoch, c.lid = p.epoch, 0
		case err != nil:
			node.identified = false
		default:
			if c.local { // its LID was read after any doubt that reading it raised
				c.epoch = p.epoch
			} else if node.lid != c.lid && node.lid != 0 {
				p.moved(node)
				c.epoch = p.epoch
			}
			node.lid, node.info, node.latency = c.lid, *info, time.Since(started)
			node.identified, node.epoch = true, c.epoch
		}
	})
	return err
}

// stillThere reports whether the node has the LID that the conversation began with.
func (c *contact) stillThere(ctx context.Context) bool {
	lid := c.lid
	return c.confirm(ctx, false) == nil && c.lid == lid
}

// identify returns the NodeInfo of whoever is at the LID.
func (c *contact) identify(ctx context.Context, persist bool) (*mad.NodeInfo, error) {
	if c.local {
		return c.identifyLocal(ctx)
	}
	if !c.noSMPs {
		request := mad.SMPGet(c.lid, mad.AttrNodeInfo, 0)
		reply, err := c.ask(ctx, request)
		if errors.Is(err, mad.ErrTimeout) && persist && c.answersQueries(ctx) {
			// It may just have come back, or be slow, so only one more failure after a full wait shows a refusal.
			c.locked(func() { c.timeout = max(c.timeout, c.node.timeout()) })
			if reply, err = c.ask(ctx, request); errors.Is(err, mad.ErrTimeout) && c.answersQueries(ctx) {
				err = mad.ErrNoSMI
			}
		}
		if err == nil {
			return (*mad.NodeInfo)(reply.Data), nil
		}
		if !errors.Is(err, mad.ErrNoSMI) {
			return nil, err
		}
		c.banSMPs()
	}
	reply, err := c.ask(ctx, mad.NodeByLID(c.lid))
	if errors.Is(err, mad.StatusNoRecords) {
		return nil, errOtherNode
	}
	if err != nil {
		return nil, fmt.Errorf("asking the subnet manager who has its LID: %w", err)
	}
	return (*mad.NodeRecord)(reply.Data).Info(), nil
}

// identifyLocal asks the local port for its LID, which needs no SM.
func (c *contact) identifyLocal(ctx context.Context) (*mad.NodeInfo, error) {
	var (
		view subnetView
		info mad.NodeInfo
	)
	if !c.noSMPs {
		reply, err := c.ask(ctx, c.uplink.localPortInfo())
		if err == nil {
			view = viewOf((*mad.PortInfo)(reply.Data))
			reply, err = c.ask(ctx, mad.DirectedGet("", mad.AttrNodeInfo, 0))
		}
		switch {
		case err == nil:
			info = mad.NodeInfo(reply.Data)
		case errors.Is(err, mad.ErrTimeout) || errors.Is(err, mad.ErrNoSMI):
			view = c.uplink.kernelView()
			if c.lid = view.lid; c.answersQueries(ctx) {
				c.banSMPs()
			}
		default:
			return nil, err
		}
	}
	if !view.known {
		view = c.uplink.kernelView()
	}
	info.Set(mad.NodePortGUID, uint64(c.node.GUID))
	c.locked(func() { c.poller.seeSubnet(view) })
	if c.lid = view.lid; !c.lid.Assigned() {
		return nil, mad.ErrNoSM
	}
	return &info, nil
}

func (c *contact) answersQueries(ctx context.Context) bool {
	_, err := c.ask(ctx, mad.PMAGet(c.lid, mad.AttrClassPortInfo, 0))
	return err == nil
}

// banSMPs stops SMPs to a node that refuses them, as each one raises a trap.
func (c *contact) banSMPs() {
	c.noSMPs = true
	c.locked(func() { c.node.smpBan.fail(time.Now(), firstSMPRetry, lastSMPRetry) })
	c.poller.log.Warn("node answers counter queries but not SMPs, so it gets no more of those; does it have an M_Key?",
		zap.Stringer("guid", c.node.GUID))
}

// readCapabilities is skipped for a node that has answered all along. One that
// was silent may have come back with new firmware.
func (c *contact) readCapabilities(ctx context.Context) error {
	var known bool
	if c.locked(func() { known = c.node.counting }); known {
		return nil
	}
	reply, err := c.ask(ctx, mad.PMAGet(c.lid, mad.AttrClassPortInfo, 0))
	if err != nil {
		c.uplink.Unanswered()
		return fmt.Errorf("asking for its counters' capabilities: %w", err)
	}
	capabilities := mad.ParsePMACapabilities(reply.Data)
	if c.local && c.uplink.UnadvertisedXmitWait {
		capabilities |= mad.PMAXmitWait
	}
	c.locked(func() {
		if node := c.node; c.poller.trusts(node) && node.lid == c.lid {
			node.counting, node.capabilities, node.sources = true, capabilities, sourcesOf(capabilities)
			node.optional = optionalSupport{}
		}
	})
	return nil
}
