package read

import (
	"errors"
	"slices"
	"time"

	"pmdaib/internal/device/attach"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// target is a port and what to read of it.
type target struct {
	port *port
	want snapshot.Update
}

// visit is one goroutine's conversation with one node. Visits to a node may overlap.
type visit struct {
	*poller
	node   *node
	round  *round // nil in the background
	items  []item
	wanted snapshot.Update // by any item
	swept  []target        // is a buffer for a sweep's targets

	// These are copied at the start of the visit, for its callbacks, and so that it can tell what has changed.
	uplink       *attach.Conn
	lid          mad.LID
	level        uint8
	local, slow  bool
	noSMPs       bool
	timeout      time.Duration
	capabilities *capabilities
	support      *support
	kind

	exchanger
	findings
}

// findings is what one attempt has learnt of the node as a whole.
type findings struct {
	newCapabilities bool
	// confirmedAt is when the question was asked whose answer showed the node's
	// GUID, or 0. info is that answer, unless the node is the local one.
	confirmedAt instant
	info        *mad.NodeInfo
	// escort is when the answer was given, if that question travelled with the other
	// queries. lastByLID is when the last of those that went to the LID was sent, and the last was answered.
	escort, lastByLID window
	// base is a switch's port 0, and uplinkItem the local port.
	base, uplinkItem item
	name             string
	namedAt          instant
	sum              sumQuery
	// refused says that the node refused a query that its capabilities promise.
	refused    bool
	smpFailure error
	// These are the shortest round trips to the node's two agents, or 0.
	shortestQuery, shortestSMP time.Duration
}

// item is a visit's work on one port. Nothing in it is believed before the commit.
type item struct {
	target
	number  uint8
	reading reading
	// narrowAsBefore says that the narrow counters were not read, since the switch's sum shows no change.
	narrowAsBefore bool
	// onlyForErrors says that nothing needs the port's XmitWait, or its other wide counters while its errors stand still.
	onlyForErrors bool
	selection     snapshot.Selection
	info          snapshot.Info
	infoAt        instant
	// runsFDR10 is the vendor's word, if vendorRead is set.
	runsFDR10, vendorRead bool
	optional              *optionalReading
}

func (c *core) takeVisit() (v *visit) {
	last := len(c.spareVisits) - 1
	if last < 0 {
		return new(visit)
	}
	v, c.spareVisits = c.spareVisits[last], c.spareVisits[:last]
	return v
}

// giveBack keeps only a visit's buffers, so that a spare one keeps no round or fabric alive.
func (c *core) giveBack(v *visit) {
	clear(v.items[:cap(v.items)])
	clear(v.swept[:cap(v.swept)])
	clear(v.queries[:cap(v.queries)])
	*v = visit{items: v.items, swept: v.swept, exchanger: v.exchanger}
	c.spareVisits = append(c.spareVisits, v)
}

// begin readies a visit for a node. It keeps its buffers from the last one.
func (v *visit) begin(n *node, targets []target, r *round) *visit {
	*v = visit{
		poller: n.poller, node: n, round: r, items: slices.Grow(v.items[:0], len(targets)), swept: v.swept, exchanger: v.exchanger,
		uplink: n.poller.uplink, local: n.local, slow: n.slow, noSMPs: n.refusesSMPs(), capabilities: n.capabilities, support: n.support, kind: n.kind,
	}
	if n.state != unlocated {
		v.aim(n.lid)
	}
	for _, t := range targets {
		v.items = append(v.items, item{target: t, number: t.port.Number, onlyForErrors: t.port.Foreign && t.port.roles == discovered})
		v.wanted |= t.want
		if t.port.is(watched) {
			v.timeout = max(v.timeout, t.port.watch.timeout)
		}
	}
	v.prepareSum()
	return v
}

func (v *visit) sources() sources {
	if v.capabilities == nil {
		return sources{}
	}
	return v.capabilities.sources
}

// run makes the visit. If the node has moved, it follows once.
func (v *visit) run() {
	n := v.node
	err := v.attempt()
	if errors.Is(err, errOtherNode) {
		if n.lid == v.lid {
			n.lose()
			v.lid = 0
		} else {
			v.aim(n.lid)
		}
		v.forget()
		err = v.attempt()
	}
	if err != nil {
		v.fail(err)
	}
}

// retry is run for a silent node, which may also have been given another LID.
func (v *visit) retry() {
	v.wanted |= snapshot.Traffic // Even a node without ports must show that it answers counter queries.
	v.run()
	if tried := v.lid; v.node.state == silent && tried != 0 && v.node.isLookedUp() && v.locate() == nil && v.lid != tried {
		v.forget()
		v.run()
	}
}

// followUp does what a visit has shown the need for, and nobody is waiting for.
func (v *visit) followUp() {
	n := v.node
	var links []target
	for _, port := range n.ports {
		if port.checkLink {
			port.checkLink, links = false, append(links, target{port, snapshot.PortInfo})
		}
	}
	if len(links) > 0 && n.reachable() && n.state != silent {
		v.begin(n, links, nil).run()
	}
	n.tryKey()
	if n.local {
		v.tryCounting()
	}
}

// forget drops all that an attempt has read.
func (v *visit) forget() {
	v.capabilities, v.support, v.findings = nil, nil, findings{}
	for i := range v.items {
		v.items[i] = item{target: v.items[i].target, number: v.items[i].number, onlyForErrors: v.items[i].onlyForErrors}
	}
}

func (v *visit) attempt() error {
	// The optional counters come before the others, so that their many steps do not age the traffic.
	for _, step := range [...]func(*visit) error{
		(*visit).locateIfLost, (*visit).identify, (*visit).readCapabilities, (*visit).readOptional,
		(*visit).readStandard, (*visit).readFirstErrors, (*visit).confirmIfInDoubt, (*visit).commit,
	} {
		if err := step(v); err != nil {
			return err
		}
	}
	return nil
}

// readStandard reads all that every node offers, in one exchange.
func (v *visit) readStandard() error {
	asked := v.now()
	v.queries, v.escort = v.queries[:0], window{}
	v.planCounters()
	v.planPortInfo(snapshot.PortInfo)
	if v.wanted&snapshot.Name != 0 {
		v.plan(&nodeDescription, nil)
	}
	switch {
	case v.local:
		v.planUplink()
	case v.round != nil && v.round.tiny && !v.noSMPs:
		v.plan(&nodeInfo, nil)
	}
	if err := v.exchange(); err != nil {
		return err
	}
	switch {
	case v.local && v.takeUplink() != v.lid, v.info != nil && v.info.PortGUID() != v.node.guid:
		return errOtherNode
	case v.silent():
		return v.whySilent()
	case v.local || v.info != nil:
		v.confirmedAt = asked
	}
	return nil
}

func (v *visit) fail(err error) {
	switch n := v.node; {
	case v.ctx.Err() != nil || v.poller.uplink != v.uplink || v.uplink.Err() != nil || !n.reachable():
		// The fault is at this end.
	case errors.Is(err, errUnconfirmed), isSASilent(err) && v.round != nil:
		// Nothing is wrong with the node, and the next round asks again.
	case v.lid != 0 && v.lid != n.lid:
		// It has been found elsewhere meanwhile.
	case errors.Is(err, errOtherNode) && n.state != silent:
		n.lose()
	case errors.Is(err, mad.ErrNoLID) && n.state != silent:
		n.changed() // Only a discovery can find it.
	case n.local && v.subnet.up && v.lid != 0 && !errors.Is(err, errOtherNode):
		if !v.uncounted.trial.Failed() {
			v.stopCounting(err)
		}
	default:
		n.silence(err)
	}
}
