package read

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"

	"pmdaib/internal/config"
	"pmdaib/internal/fabric"
	"pmdaib/internal/pace"
	"pmdaib/internal/snapshot"
	"pmdaib/internal/store"
)

// ErrIncomplete refuses to make a baseline of a fabric that was not seen whole.
var ErrIncomplete = errors.New("some node that is cabled does not answer, some link is not yet active, or a change is still being looked into")

// baseline is the cabling that the fabric is compared with. Only the goroutine that discovers changes it.
type baseline struct {
	loaded   bool
	topology *fabric.Topology // nil if there is none, or it cannot be read
	// vacant says that there is none, so the first complete discovery becomes it.
	vacant, unsaved bool
	differences     []fabric.Difference
	compared        bool
}

// acceptance is a request to make the next discovery the baseline.
type acceptance struct {
	// done is closed once err is set.
	done pace.Signal
	err  error
}

func wholeAndActive(topology *fabric.Topology) bool {
	return topology != nil && topology.Complete() && len(unfinishedNodes(topology)) == 0
}

// AcceptBaseline makes the present state the baseline, and gives up on the links
// that are down and the nodes that have left. A file that the config names is
// left as it is, and counts again once it is the newer of the two.
//
// The last discovery may be from before a change that no sweep has shown yet, so
// a new one is made. If ctx ends first, the work goes on and only the log has its outcome.
func (c *Collector) AcceptBaseline(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.seenWhole() {
		return c.refuse(ErrIncomplete)
	}
	d := &c.discovery
	if d.acceptance == nil {
		d.acceptance = &acceptance{done: pace.NewSignal()}
		d.wake.Send()
	}
	request := d.acceptance
	c.await(ctx, request.done, time.Time{})
	return request.err
}

func (c *Collector) seenWhole() bool {
	return c.reachable() && wholeAndActive(c.Snapshot().Discovery.Topology) && !slices.ContainsFunc(c.slots, unsettled)
}

func (c *Collector) refuse(cause error) error {
	c.log.Warn("baseline not accepted", zap.Error(cause))
	return cause
}

// discoverAndAccept carries out the request that is waiting. One that comes meanwhile gets a discovery of its own.
func (c *Collector) discoverAndAccept() {
	request := c.discovery.acceptance
	c.discovery.acceptance = nil
	defer close(request.done)
	if c.uplink != nil {
		c.discover(c.uplink, true)
	}
	if err := c.accept(); err != nil {
		request.err = c.refuse(err)
	}
}

func (c *Collector) accept() (err error) {
	if c.life.Err() != nil || !c.seenWhole() {
		return ErrIncomplete
	}
	b, topology := &c.baseline, c.Snapshot().Discovery.Topology
	c.unlocked(func() { err = store.SaveTopology(c.files.AcceptedBaseline, topology) })
	if err != nil {
		return err
	}
	c.log.Warn("the present state is the new baseline", zap.String("accepted", c.Snapshot().Unaccepted()))
	b.topology, b.differences, c.problems[baselineProblems] = topology, nil, nil
	b.loaded, b.compared, b.vacant, b.unsaved = true, true, false, false
	for _, port := range c.slots {
		if port == nil {
			continue
		}
		if seen := topology.Port(port.Place()); seen == nil || seen.Peer == nil {
			port.Expected, port.Peer, port.PeerNumber, port.far, port.PeerSlot = false, nil, 0, nil, snapshot.NoSlot
			port.CountsLink = port.Present && !port.Foreign
		}
	}
	c.checkCabling(topology, topology)
	c.publish(c.describePorts())
	return nil
}

// unsettled reports whether the last discovery is out of date about a port.
func unsettled(p *port) bool {
	return p != nil && p.Present && (p.linkInDoubt || !p.Cabled && !p.Down() || p.swept() && p.node.state == silent)
}

// compare sets a topology against the baseline, after loading or making that if
// need be. It returns the topology with the baseline's port labels, and the
// baseline if its links have yet to be merged.
func (c *Collector) compare(current *fabric.Topology) (labelled, fresh *fabric.Topology) {
	b := &c.baseline
	before, names := b.topology, c.names
	if !b.loaded {
		c.loadBaseline(current, c.config)
	}
	wasUnsaved := b.unsaved
	if b.vacant && wholeAndActive(current) {
		b.topology, b.vacant, b.unsaved = current, false, true
	}
	var (
		differences []fabric.Difference
		err         error
	)
	c.unlocked(func() {
		if b.unsaved {
			err = store.SaveTopology(c.files.FirstBaseline, b.topology)
		}
		labelled = current.WithLabels(b.topology)
		if b.topology != nil && b.topology != labelled {
			differences = fabric.Diff(b.topology, labelled, fabric.AllChecks, names)
		}
	})
	c.checkCabling(b.topology, labelled)
	if err != nil && !wasUnsaved {
		c.log.Error("the baseline will not outlast a restart", zap.Error(err))
	}
	b.differences, b.compared, b.unsaved = differences, b.topology != nil, err != nil
	if b.topology != before || c.topology == nil {
		fresh = b.topology
	}
	return labelled, fresh
}

// loadBaseline leaves the one in force if a file is damaged.
func (c *Collector) loadBaseline(current *fabric.Topology, cfg *config.Config) {
	var (
		loaded *fabric.Topology
		errs   []error
		others []store.FabricFiles
	)
	for _, via := range cfg.Fabrics {
		if via != c.via {
			others = append(others, c.options.State.Fabric(via))
		}
	}
	c.unlocked(func() { loaded, errs = c.files.LoadBaseline(current, cfg.Baselines, others) })
	c.problems[baselineProblems] = nil
	for _, err := range errs {
		c.log.Error("baseline not used", zap.Error(err))
		c.problems[baselineProblems] = append(c.problems[baselineProblems], err.Error())
	}
	b := &c.baseline
	b.loaded, b.vacant = true, len(errs) == 0 && loaded == nil && !b.unsaved
	if loaded != nil || b.vacant {
		b.topology, b.unsaved = loaded, false
	}
}
