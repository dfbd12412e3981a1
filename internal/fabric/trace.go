package fabric

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"pmdaib/mad"
)

// Outcome is how a route ends. The values are those of `pmdaib trace --json`.
type Outcome string

// Outcomes.
const (
	Arrives Outcome = "arrives"
	// DeadEnd is a route on which packets are dropped, and Loop one on which they go round.
	DeadEnd Outcome = "dead_end"
	Loop    Outcome = "loop"
	// Untraced is a route that could not be followed to its end.
	Untraced Outcome = "unknown"
)

// Trace is the way that the switches' forwarding tables give from a port to a LID.
type Trace struct {
	From *Port
	LID  mad.LID
	// Hops holds the sending end of each link. A loop is gone round once.
	Hops []*Port

	Outcome Outcome
	// End is where the route ends: at a port, or at a switch's port 0.
	End *Port
	// Why says what End does that keeps packets from arriving, as words to follow its name.
	Why string
	// Adaptive holds the switches on the way that may choose another exit than their table's.
	Adaptive []*Node
}

// AddressedPorts yields the ports that can have a LID: a switch's port 0, and the cabled ports of other nodes.
func (t *Topology) AddressedPorts() iter.Seq[*Port] {
	return func(yield func(*Port) bool) {
		for _, node := range t.Nodes {
			for i := range node.Ports {
				if port := &node.Ports[i]; (node.IsSwitch() && i == 0 || !node.IsSwitch() && port.Peer != nil) && !yield(port) {
					return
				}
			}
		}
	}
}

// answersTo allows for the further LIDs that an LMC gives a port.
func (p *Port) answersTo(lid mad.LID) bool {
	return p.LID.Assigned() && p.LID>>p.LMC == lid>>p.LMC
}

// tracer follows routes. It sends its SMPs by directed route where it can,
// since the routes to the switches may be the very ones that are broken.
type tracer struct {
	client   *mad.Client
	topology *Topology
	// explorer is nil if the topology is whole. Otherwise it adds each cable as that is reached.
	explorer  *explorer
	lastEntry *entry
}

// TraceRoute follows the route from the port with one LID to another LID. known
// is a fresh discovery, or nil. Without one, it asks only the nodes on the way
// unless the route to the first LID is broken too.
func TraceRoute(ctx context.Context, client *mad.Client, known *Topology, options Options, from, to mad.LID) (*Trace, error) {
	t := &tracer{client: client, topology: known}
	var source *Port
	var err error
	if known == nil && !client.Keyring().VariesByPort(mad.ClassSMP) {
		source, err = t.walkTo(ctx, from)
		if err != nil && !errors.Is(err, errNoSMPs) {
			return nil, err
		}
	}
	if source == nil {
		source, err = t.search(ctx, known, options, from)
		if err != nil {
			return nil, err
		}
	}
	trace, err := t.follow(ctx, source, to)
	if err != nil {
		return nil, err
	}
	return trace, t.findAdaptive(ctx, trace)
}

// walkTo returns the port with a LID, or nil if the tables do not lead there.
func (t *tracer) walkTo(ctx context.Context, lid mad.LID) (_ *Port, err error) {
	t.explorer = newExplorer(t.client, Options{})
	t.explorer.scanning = scanAhead // This leaves no room to scan a switch's other ports.
	t.topology, err = t.explorer.run(ctx)
	if err != nil {
		return nil, err
	}
	approach, err := t.follow(ctx, t.topology.Origin, lid)
	if err != nil || approach.Outcome != Arrives {
		return nil, err
	}
	return approach.End, nil
}

// search looks for a LID in the whole fabric.
func (t *tracer) search(ctx context.Context, known *Topology, options Options, lid mad.LID) (_ *Port, err error) {
	t.topology, t.explorer = known, nil
	if known == nil {
		t.topology, err = Discover(ctx, t.client, options)
		if err != nil {
			return nil, err
		}
	}
	for port := range t.topology.AddressedPorts() {
		if port.answersTo(lid) {
			return port, nil
		}
	}
	return nil, fmt.Errorf("no port that answers has LID %d", lid)
}

func (t *tracer) follow(ctx context.Context, from *Port, lid mad.LID) (*Trace, error) {
	trace := &Trace{From: from, LID: lid}
	stop := func(outcome Outcome, at *Port, format string, args ...any) (*Trace, error) {
		trace.Outcome, trace.End, trace.Why = outcome, at, fmt.Sprintf(format, args...)
		return trace, nil
	}
	for at := from; ; {
		exit, node := at, at.Node
		if node.IsSwitch() {
			at = &node.Ports[0]
		}
		switch {
		case !node.IsSwitch() && at.answersTo(lid):
			return stop(Arrives, at, "")
		case !node.IsSwitch() && len(trace.Hops) > 0 && !at.LID.Assigned():
			return stop(Untraced, at, "gives no LID")
		case !node.IsSwitch() && len(trace.Hops) > 0:
			return stop(DeadEnd, at, "gets the packets for LID %d, and has LID %d", lid, at.LID)
		case slices.ContainsFunc(trace.Hops, func(hop *Port) bool { return hop.Node == node }):
			return stop(Loop, at, "gets back the packets for LID %d that it has sent on", lid)
		case node.IsSwitch():
			number, err := t.exitFor(ctx, node, lid)
			switch {
			case isNodesFault(err):
				return stop(Untraced, at, "does not give its forwarding table: %v", err)
			case err != nil:
				return nil, err
			case number == 0 && at.answersTo(lid):
				return stop(Arrives, at, "")
			case number == 0:
				return stop(DeadEnd, at, "keeps the packets for LID %d, and has LID %d", lid, at.LID)
			case number == mad.NoRoute:
				return stop(DeadEnd, at, "has no route to LID %d", lid)
			case node.Port(number) == nil:
				return stop(DeadEnd, at, "routes LID %d to port %d, which it does not have", lid, number)
			}
			exit = node.Port(number)
		}
		if err := t.cross(ctx, exit, lid); err != nil {
			return nil, err
		}
		switch {
		case exit.State == 0:
			return stop(Untraced, exit, "does not give its state")
		case exit.State != mad.StateActive:
			return stop(DeadEnd, exit, "is the way to LID %d, and its link is %v", lid, exit.State)
		case exit.Peer == nil:
			return stop(Untraced, exit, "leads to a node that does not answer")
		}
		trace.Hops, at = append(trace.Hops, exit), exit.Peer
	}
}

// cross looks at a link from both of its ends, unless that has been done. To take
// two round trips in all, it also asks a switch at the far end for its way to a LID.
func (t *tracer) cross(ctx context.Context, exit *Port, lid mad.LID) error {
	e := t.explorer
	if e == nil || exit.State != 0 {
		return nil
	}
	e.readPort(exit, func(bool) {})
	if route := exit.Node.Route.Then(exit.Number); exit.Peer == nil {
		e.ask(route, mad.AttrNodeInfo, 0, func(answer []byte) {
			if answer == nil {
				return
			}
			if info := (*mad.NodeInfo)(answer); plausible(info) && info.LocalPort() != 0 {
				e.arrive(exit, route, info)
			}
			if exit.Peer != nil && exit.Peer.Node.IsSwitch() {
				t.askForEntry(e.batch, exit.Peer.Node, lid)
			}
		})
	}
	return cmp.Or(e.batch.Wait(ctx), e.err)
}

func (t *tracer) request(node *Node, attribute mad.Attribute, modifier uint32) mad.Request {
	if t.topology.Source == FromSMPs {
		return mad.DirectedGet(node.Route, attribute, modifier)
	}
	request := mad.SMPGet(node.Ports[0].LID, attribute, modifier)
	request.To = node.Ports[0].GUID
	return request
}

// entry is what a switch's table says of a LID, and the highest LID for which the table counts.
type entry struct {
	node            *Node
	lid, top        mad.LID
	exit            uint8
	topErr, exitErr error
}

func (t *tracer) askForEntry(batch *mad.Batch, node *Node, lid mad.LID) {
	e := &entry{node: node, lid: lid}
	t.lastEntry = e
	batch.Go(t.request(node, mad.AttrSwitchInfo, 0), func(reply *mad.Reply, err error) {
		e.top, e.topErr = mad.LID(mad.SwitchLinearTop.Get(reply.Data)), err
	})
	batch.Go(t.request(node, mad.AttrLinearForwardingTable, mad.ForwardingBlock(lid)), func(reply *mad.Reply, err error) {
		e.exitErr = err
		if err == nil {
			e.exit = mad.ExitFor(lid, reply.Data)
		}
	})
}

// exitFor gives no route for a LID past the top of the table, whatever is left there from earlier.
func (t *tracer) exitFor(ctx context.Context, node *Node, lid mad.LID) (exit uint8, _ error) {
	if t.lastEntry == nil || t.lastEntry.node != node || t.lastEntry.lid != lid {
		batch := t.client.NewBatch()
		t.askForEntry(batch, node, lid)
		if err := batch.Wait(ctx); err != nil {
			return 0, err
		}
	}
	e := t.lastEntry
	if e.topErr == nil && lid > e.top {
		return mad.NoRoute, nil
	}
	return e.exit, cmp.Or(e.topErr, e.exitErr)
}

// findAdaptive takes a switch that does not answer to route statically.
func (t *tracer) findAdaptive(ctx context.Context, trace *Trace) error {
	adaptive, batch := map[*Node]bool{}, t.client.NewBatch()
	for _, hop := range trace.Hops {
		node := hop.Node
		if !node.IsSwitch() || node.VendorID != mad.VendorNVIDIA {
			continue
		}
		batch.Go(t.request(node, mad.AttrVendorGeneralInfo, mad.VendorCapabilitiesModifier), func(reply *mad.Reply, _ error) {
			if mad.VendorHasAdaptiveRouting.Get(reply.Data) != 0 {
				batch.Go(t.request(node, mad.AttrAdaptiveRoutingInfo, 0), func(reply *mad.Reply, _ error) {
					adaptive[node] = mad.AdaptiveRoutingEnabled.Get(reply.Data) != 0
				})
			}
		})
	}
	err := batch.Wait(ctx)
	for _, hop := range trace.Hops {
		if adaptive[hop.Node] {
			trace.Adaptive = append(trace.Adaptive, hop.Node)
		}
	}
	return err
}
