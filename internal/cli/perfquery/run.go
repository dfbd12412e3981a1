package perfquery

import (
	"context"
	"errors"
	"fmt"
	"io"

	"pmdaib/internal/cli/lookup"
	"pmdaib/internal/device/host"
	"pmdaib/mad"
)

// Local is the port that queries leave by.
type Local struct {
	Client *mad.Client
	Port   uint8
	// Address is called only when the query needs it, as it reads files.
	Address func() (mad.LID, host.GID)
	// Find is called only for a node that is given by name.
	Find lookup.Finder
}

// run is one execution of a query.
type run struct {
	Query
	client *mad.Client
	warn   func(message string)

	sl           uint8
	to           mad.GUID // of the port, if that is known
	capabilities mad.PMACapabilities
	node         *mad.NodeInfo // nil until asked for
	sum          bool          // add the ports up here, and print one report
}

// Run prints the report, and only then clears what the query asks to clear. If
// any port cannot be read, the text of those before it is printed and nothing is
// cleared. What goes wrong on the fabric is a [*Failure].
func (q Query) Run(ctx context.Context, local Local, out io.Writer, warn func(message string)) error {
	r := &run{Query: q, client: local.Client, warn: warn}
	if err := r.lookUpNames(ctx, local.Find); err != nil {
		return err
	}
	if err := r.resolve(ctx, local); err != nil {
		return err
	}
	if err := r.choosePorts(ctx); err != nil {
		return err
	}
	if !r.ResetOnly {
		readings, readErr := r.read(ctx)
		if readErr != nil && (r.sum || r.JSON) {
			return readErr
		}
		if r.sum {
			readings = []reading{sum(readings)}
		}
		if err := r.write(out, readings); err != nil {
			return err
		}
		if readErr != nil {
			return readErr
		}
	}
	return r.clear(ctx)
}

// lookUpNames turns names into LIDs. An adapter's name stands for its port too,
// if the query names none.
func (r *run) lookUpNames(ctx context.Context, find lookup.Finder) error {
	if r.SMName != "" {
		manager, err := find.One(ctx, r.SMName, 0)
		if err != nil {
			return unresolvedManager(r.SMName, err)
		}
		r.SM = manager.LID
	}
	if r.Name == "" {
		return nil
	}
	var port uint8
	if len(r.Ports) > 0 {
		port = r.Ports[0]
	}
	address, err := find.One(ctx, r.Name, port)
	if err != nil {
		return r.unresolved(err)
	}
	r.LID = address.LID
	if r.Ports == nil && !r.All {
		r.Ports = []uint8{address.Port}
	}
	return nil
}

// resolve finds the LID, and chooses the port if the query names none.
func (r *run) resolve(ctx context.Context, local Local) error {
	switch keys := r.client.Keyring(); {
	case r.GUID != 0:
		r.to = r.GUID
		_, from := local.Address()
		request := mad.PathToPort(from.Prefix, from.GUID, r.GUID)
		request.LID = r.SM
		reply, err := r.client.Do(ctx, request)
		if err != nil {
			return r.unresolved(fmt.Errorf("asking the subnet administrator for a path to port GUID %v: %w", r.GUID, err))
		}
		r.LID, r.sl = mad.LID(mad.PathDestinationLID.Get(reply.Data)), uint8(mad.PathSL.Get(reply.Data))
	case r.LID == 0:
		var own host.GID
		r.LID, own = local.Address()
		r.Ports, r.to = []uint8{local.Port}, own.GUID
		if !r.LID.Assigned() {
			return &Failure{capabilitiesFailure, mad.ErrNoSM}
		}
	case keys.VariesByPort(mad.ClassSMP) || keys.VariesByPort(mad.ClassPMA):
		reply, err := r.client.Do(ctx, mad.NodeByLID(r.LID))
		if err != nil {
			return &Failure{capabilitiesFailure, fmt.Errorf("asking the subnet administrator whose key LID %d needs: %w", r.LID, err)}
		}
		r.to = (*mad.NodeRecord)(reply.Data).Info().PortGUID()
	}
	if r.Ports == nil && r.All {
		r.Ports = []uint8{mad.AllPorts}
	} else if r.Ports == nil {
		r.Ports = []uint8{0}
	}
	return nil
}

const capabilitiesFailure = "classportinfo query"

// choosePorts reads the node's capabilities, and replaces port 255 with each
// port where the user asks for that or the node cannot sum them itself.
func (r *run) choosePorts(ctx context.Context) error {
	everyPort := r.Ports[0] == mad.AllPorts
	loop := r.Loop && (r.All || everyPort)

	// To save a round trip, the ports for -l are counted while the capabilities are being read.
	var capabilitiesErr, portsErr error
	batch := r.client.NewBatch()
	batch.Go(r.onPath(mad.PMAGet(r.LID, mad.AttrClassPortInfo, r.Ports[0])), func(reply *mad.Reply, err error) {
		r.capabilities, capabilitiesErr = mad.ParsePMACapabilities(reply.Data), err
		if err == nil && !loop && r.All && everyPort && !r.capabilities.Has(mad.PMAAllPorts) {
			r.warn("the node cannot sum its ports, so each is read and added up here")
			r.listPorts(batch, &portsErr)
		}
	})
	if loop {
		r.listPorts(batch, &portsErr)
	}
	if err := batch.Wait(ctx); err != nil {
		return err
	}

	switch {
	case capabilitiesErr != nil:
		return &Failure{capabilitiesFailure, fmt.Errorf("LID %d, ClassPortInfo: %w", r.LID, capabilitiesErr)}
	case everyPort && !r.All && !r.capabilities.Has(mad.PMAAllPorts):
		return &Failure{"AllPortSelect not supported", errors.New("this node has no port 255; -a reads all its ports")}
	case portsErr != nil:
		return &Failure{"smp query nodeinfo failed", fmt.Errorf("counting the ports of LID %d: %w", r.LID, portsErr)}
	}
	r.sum = r.All && !r.Loop && (len(r.Ports) > 1 || everyPort && r.Ports[0] != mad.AllPorts)
	return nil
}

// listPorts makes the batch set r.Ports to all the ports that have counters.
func (r *run) listPorts(batch *mad.Batch, failure *error) {
	setPorts := func(first int) {
		r.Ports = nil
		for port := first; port <= min(int(r.node.PortCount()), mad.AllPorts-1); port++ {
			r.Ports = append(r.Ports, uint8(port))
		}
	}
	onSwitchInfo := func(reply *mad.Reply, err error) {
		*failure = err
		if err == nil && (*mad.SwitchInfo)(reply.Data).EnhancedPort0() {
			setPorts(0)
		}
	}
	batch.Go(r.onPath(mad.SMPGet(r.LID, mad.AttrNodeInfo, 0)), func(reply *mad.Reply, err error) {
		*failure = err
		if err != nil {
			return
		}
		r.node = new(mad.NodeInfo(reply.Data))
		setPorts(1)
		if r.Ports == nil {
			*failure = errors.New("the node claims to have no ports")
		} else if r.node.Type() == mad.NodeSwitch {
			batch.Go(r.onPath(mad.SMPGet(r.LID, mad.AttrSwitchInfo, 0)), onSwitchInfo)
		}
	})
}

func (r *run) onPath(request mad.Request) mad.Request {
	request.SL, request.To = r.sl, r.to
	return request
}

// exchange sends requests together and returns the replies' data in order. If
// one fails, it returns the data before it, and drops the requests after it.
func (r *run) exchange(ctx context.Context, requests []mad.Request) ([][]byte, error) {
	waiting, giveUp := context.WithCancel(ctx)
	defer giveUp()
	var (
		data     = make([][]byte, len(requests))
		failures = make([]error, len(requests))
		storage  = make([]byte, 0, len(requests)*mad.PMADataSize)
		answered int // requests, counted from the first
	)
	keep := func(reply *mad.Reply, err error) {
		failures[reply.Tag] = err
		if err == nil {
			storage = append(storage, reply.Data...)
			data[reply.Tag] = storage[len(storage)-len(reply.Data):]
		}
		for answered < len(data) && data[answered] != nil {
			answered++
		}
		if answered < len(data) && failures[answered] != nil {
			giveUp()
		}
	}
	batch := r.client.NewBatch()
	for i, request := range requests {
		request.Tag = i
		batch.Go(r.onPath(request), keep)
	}
	err := batch.Wait(waiting)
	switch {
	case answered == len(data):
		return data, nil
	case failures[answered] != nil:
		return data[:answered], failures[answered]
	default:
		return data[:answered], err
	}
}
