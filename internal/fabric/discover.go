package fabric

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"pmdaib/internal/progress"
	"pmdaib/mad"
)

// Options steer a discovery. The zero value will do.
type Options struct {
	// Previous, if any, names the nodes that have fallen silent since.
	Previous *Topology
	// Skip holds the cables to send no SMP through, each with the cause that its
	// gap is to have: Avoided where an M_Key is suspected, or Silent where the
	// caller already knows that nothing answers. Either end stands for a cable,
	// and port 0 for every cable to its node. Only the near end can be recognised
	// without Previous.
	Skip map[Place]Cause
	// EveryPort reads the PortInfo of both ends of each cable, where one would
	// tell the link's state, rate and health. It fills in every Offer and VLCap.
	EveryPort bool
	// UseSA sends no SMP at all.
	UseSA bool
	// LocalPort is the GUID of the client's port. It marks the origin in the SA's
	// tables, which cannot be used without it.
	LocalPort mad.GUID
}

// errNoSMPs marks the failure of the very first SMP, to the local port.
var errNoSMPs = errors.New("the local port answers no SMP")

// Discover maps the subnet by directed route, or asks the SA if the local port
// cannot send SMPs or will not answer them, or if each port has its own M_Key.
// Nodes that do not answer are no error: they leave [Topology.Gaps].
func Discover(ctx context.Context, client *mad.Client, options Options) (*Topology, error) {
	if options.UseSA || client.Keyring().VariesByPort(mad.ClassSMP) {
		return discoverFromSA(ctx, client, options)
	}
	topology, err := newExplorer(client, options).run(ctx)
	if !errors.Is(err, errNoSMPs) || options.LocalPort == 0 {
		return topology, err
	}
	topology, saErr := discoverFromSA(ctx, client, options)
	if saErr != nil {
		return nil, fmt.Errorf("%w; and %w", err, saErr)
	}
	return topology, nil
}

// scanAhead is how many switch ports are asked about at a time: enough to keep
// the client's window full, yet few enough that a cable is usually found from
// one end before the other end's turn comes.
const scanAhead = 3 * mad.DefaultSMPsInFlight

// maxFailures is how many unanswered queries show that a switch is gone.
const maxFailures = 3

// scan is the progress through one switch's ports.
type scan struct {
	node     *Node
	next     int
	failures int
}

// explorer walks the subnet breadth first. All of it runs in the callbacks of
// one batch.
type explorer struct {
	*builder
	options Options
	batch   *mad.Batch
	found   *progress.Step
	history history
	memory  *memory // nil unless rediscovering
	trials  map[mad.GUID]*trial

	scans    []*scan // a queue
	scanning int     // queries in flight on its behalf
	err      error   // ends the walk
}

func newExplorer(client *mad.Client, options Options) *explorer {
	return &explorer{builder: newBuilder(FromSMPs), options: options, batch: client.NewBatch(), history: newHistory(options.Previous), trials: map[mad.GUID]*trial{}}
}

func (e *explorer) run(ctx context.Context) (*Topology, error) {
	e.found = progress.Count(ctx, "discovering", 0, "nodes")
	defer e.found.End()
	e.batch.Go(mad.DirectedGet("", mad.AttrNodeInfo, 0), func(reply *mad.Reply, err error) {
		switch {
		case err == nil:
			e.start((*mad.NodeInfo)(reply.Data))
		case isNodesFault(err) || errors.Is(err, mad.ErrNoSMI):
			e.err = fmt.Errorf("%w: %w", errNoSMPs, err)
		default:
			e.err = err
		}
	})
	if err := e.batch.Wait(ctx); err != nil {
		return nil, err
	}
	if e.err != nil {
		return nil, e.err
	}
	e.closeGaps()
	return e.history.nameGaps(e.finish()), nil
}

// isNodesFault tells one node's failure from that of the local port.
func isNodesFault(err error) bool {
	_, refused := errors.AsType[mad.Status](err)
	return refused || errors.Is(err, mad.ErrTimeout) || errors.Is(err, mad.ErrMalformed)
}

// ask sends an SMP. The answer is nil if the node gave none.
func (e *explorer) ask(route mad.Route, attribute mad.Attribute, modifier uint8, handle func(answer []byte)) {
	e.send(mad.DirectedGet(route, attribute, uint32(modifier)), 0, handle)
}

// send repeats a request that found no place for a resend among those to dead
// nodes, so that one lost packet never makes a gap.
func (e *explorer) send(request mad.Request, sentBefore int, handle func(answer []byte)) {
	if e.err != nil {
		return
	}
	e.batch.Go(request, func(reply *mad.Reply, err error) {
		if errors.Is(err, mad.ErrTimeout) && sentBefore+reply.Sends < 2 {
			e.send(request, reply.Sends, handle)
			return
		}
		if e.err == nil && err != nil && !isNodesFault(err) {
			e.err = err
		}
		if e.err == nil {
			handle(reply.Data)
			e.advanceScans()
		}
	})
}

func plausible(info *mad.NodeInfo) bool {
	return info.GUID() != 0 && info.Type() >= mad.NodeCA && info.Type() <= mad.NodeRouter &&
		info.PortCount() > 0 && info.LocalPort() <= info.PortCount()
}

func (e *explorer) start(info *mad.NodeInfo) {
	if !plausible(info) || info.LocalPort() == 0 && info.Type() != mad.NodeSwitch {
		e.err = fmt.Errorf("%w: it gives an invalid NodeInfo", errNoSMPs)
		return
	}
	node := e.meet("", info)
	if node.IsSwitch() {
		e.topology.Origin = &node.Ports[0]
		e.spreadMemory()
		return
	}
	origin := &node.Ports[info.LocalPort()]
	origin.GUID, origin.Node.localPort, e.topology.Origin = info.PortGUID(), origin.Number, origin
	e.readPort(origin, func(ok bool) {
		switch {
		case ok && origin.LinkUp():
			e.probe(origin)
		case ok:
			e.addGap(origin, Unplugged)
		}
	})
}

// meet adds a node that has just answered, and asks for the rest of what there
// is to know about it. It returns nil once the fabric is too large.
func (e *explorer) meet(route mad.Route, info *mad.NodeInfo) *Node {
	if old := e.memory.trusted(info.GUID()); old != nil && old.Type == info.Type() && old.PortCount() == int(info.PortCount()) {
		return e.recall(old, route)
	}
	node, err := e.addNodeInfo(info)
	if err != nil {
		e.err = err
		return nil
	}
	node.Route = route
	e.found.Add(1)
	whole := &node.Ports[0] // stands for the node in a gap
	if !node.IsSwitch() {
		whole = &node.Ports[info.LocalPort()]
	}
	e.ask(route, mad.AttrNodeDescription, 0, func(answer []byte) {
		node.Description = mad.Description(answer)
		if answer == nil {
			node.Description = e.history.description(node.GUID)
			e.addGap(whole, Unread)
		}
	})
	if node.IsSwitch() {
		e.ask(route, mad.AttrSwitchInfo, 0, func(answer []byte) {
			node.EnhancedPort0 = mad.SwitchEnhancedPort0.Get(answer) != 0
			if answer == nil {
				e.addGap(whole, Unread)
			}
		})
		// The other ports' speeds cannot be decoded without port 0's capabilities.
		e.readPort(whole, func(ok bool) {
			if ok {
				e.scans = append(e.scans, &scan{node: node, next: 1})
			}
		})
	}
	return node
}

// advanceScans asks about the next switch ports that nothing is known of.
func (e *explorer) advanceScans() {
	for e.scanning < scanAhead && len(e.scans) > 0 {
		s := e.scans[0]
		if s.next == len(s.node.Ports) || s.failures >= maxFailures {
			e.scans = e.scans[1:]
			continue
		}
		port := &s.node.Ports[s.next]
		s.next++
		if port.State != 0 {
			continue
		}
		e.scanning++
		e.readPort(port, func(ok bool) {
			e.scanning--
			if ok {
				e.follow(port)
				return
			}
			s.failures++
			if s.failures == maxFailures {
				e.addGap(&s.node.Ports[0], Unread)
			}
		})
	}
}

// follow acts on a switch port that has just been read.
func (e *explorer) follow(port *Port) {
	peer := port.Peer
	switch {
	case port.LinkUp() && (peer == nil || peer.Node.IsSwitch() && (peer.State != mad.StateActive || e.history.recabled(port))):
		// A cable into a known switch may really lead to a twin with its GUID. A subnet
		// manager follows each cable from both ends, so one that it has activated does not.
		e.probe(port)
	case !port.LinkUp() && peer != nil:
		// A probe came in by this port. Either the link has just died, or that was a twin.
		port.Peer, peer.Peer = nil, nil
		e.readPort(peer, func(ok bool) {
			if ok && peer.LinkUp() {
				e.addDuplicate(peer, port)
			}
		})
	}
}

// skipCause returns why a port's cable is not to be followed, or 0.
func (e *explorer) skipCause(port *Port) Cause {
	skip := e.options.Skip
	if len(skip) == 0 {
		return 0
	}
	behind, _ := e.history.behind(port.Place())
	return cmp.Or(skip[port.Place()], skip[behind], skip[Place{Node: behind.Node}])
}

// probe finds out what a port's cable leads to.
func (e *explorer) probe(from *Port) {
	if cause := e.skipCause(from); cause != 0 {
		e.addGap(from, cause)
		return
	}
	if len(from.Node.Route) == mad.MaxHops {
		e.addGap(from, TooFar)
		return
	}
	conclude, mayAsk := e.joinTrial(from)
	if !mayAsk {
		return
	}
	route := from.Node.Route.Then(from.Number)
	e.ask(route, mad.AttrNodeInfo, 0, func(answer []byte) {
		defer conclude(answer != nil)
		if answer == nil {
			e.addGap(from, Silent)
		} else if info := (*mad.NodeInfo)(answer); !plausible(info) || info.LocalPort() == 0 {
			e.addGap(from, Nonsense)
		} else {
			e.arrive(from, route, info)
		}
	})
}

// arrive records the cable that a probe came through.
func (e *explorer) arrive(from *Port, route mad.Route, info *mad.NodeInfo) {
	node := e.topology.Node(info.GUID())
	if node == nil {
		node = e.meet(route, info)
		if node == nil {
			return
		}
	}
	if node.Type != info.Type() || node.PortCount() != int(info.PortCount()) {
		e.addDuplicate(from, node.portWithGUID(0))
		return
	}
	port := &node.Ports[info.LocalPort()]
	switch {
	case port.Peer == from: // probed from both ends at once
		return
	case e.contradictsMemory(from, port):
		return
	case port.Peer != nil || port == from:
		e.addDuplicate(from, port)
		return
	case from.Peer != nil: // The probe that seemed to come in by this port had entered a twin.
		from.Peer.Peer = nil
		e.addDuplicate(from.Peer, from)
	}
	connect(from, port)
	switch {
	case !node.IsSwitch():
		port.GUID = info.PortGUID()
		e.readPort(port, func(bool) {})
	case port.State != 0 && !port.LinkUp():
		e.readPort(port, func(ok bool) {
			if ok {
				e.follow(port)
			}
		})
	case port.State == 0 && e.tellsAll(from):
		port.mirror(from)
	}
	e.spreadMemory()
}

func (e *explorer) addDuplicate(from, claimed *Port) {
	e.topology.Gaps = append(e.topology.Gaps, Gap{Port: from, Cause: DuplicateGUID, Behind: claimed.Place()})
}

// closeGaps drops the gaps that were later seen across from the other side.
func (e *explorer) closeGaps() {
	open := e.topology.Gaps[:0]
	for _, gap := range e.topology.Gaps {
		port := gap.Port
		if port.Peer == nil || gap.Cause == DuplicateGUID || !port.Node.IsSwitch() {
			open = append(open, gap)
		}
	}
	e.topology.Gaps = open
	for port := range e.topology.LinkedPorts() {
		switch {
		case port.State != 0:
		case port.Node.IsSwitch():
			port.mirror(port.Peer)
		default: // its LID is still missing
			port.Link = port.Peer.Link
		}
	}
	for port := range e.topology.LinkedPorts() {
		if port.Link.Speed == mad.QDR && port.Peer.Link.Speed == mad.FDR10 {
			port.setFDR10(true, true)
		}
	}
}
