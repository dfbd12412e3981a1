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
	// Baseline has no Topology if there is none, or it cannot be read.
	store.Baseline
	// accepted is the state that was accepted last, even if a named file has since replaced it, or nil.
	accepted *fabric.Topology
	loaded   bool
	// vacant says that there is none, so the settled part of a discovery becomes it.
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

// seenWhole passes over the nodes that have never answered, since a baseline loses nothing by lacking them.
func (c *Collector) seenWhole() bool {
	topology := c.Snapshot().Discovery.Topology
	if !c.reachable() || topology == nil || len(unfinishedNodes(topology)) > 0 {
		return false
	}
	unknown := map[fabric.Place]bool{}
	for _, gap := range topology.Gaps {
		if gap.Cause != fabric.Silent || c.knowsWhatIsBehind(gap) {
			return false
		}
		unknown[gap.Port.Place()] = true
	}
	return !slices.ContainsFunc(c.slots, func(p *port) bool { return unsettled(p) && !unknown[p.Place()] })
}

func (c *Collector) knowsWhatIsBehind(gap fabric.Gap) bool {
	place, inBaseline := gap.Port.Place(), c.baseline.Topology
	return gap.Behind.Node != 0 || c.portAt(place) != nil && c.portAt(place).Peer != nil ||
		inBaseline != nil && inBaseline.Port(place) != nil && inBaseline.Port(place).Peer != nil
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
	b.Baseline, b.accepted = store.Baseline{Topology: topology, Accepted: true, Path: c.files.AcceptedBaseline}, topology
	b.differences, c.problems[baselineProblems] = nil, nil
	b.loaded, b.compared, b.vacant, b.unsaved = true, true, false, false
	for _, port := range c.slots {
		if port == nil {
			continue
		}
		if seen := topology.Port(port.Place()); seen == nil || seen.Peer == nil && !seen.LinkUp() {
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

// compare sets a topology against the baseline, after loading, making or filling
// that if need be. It returns the topology with the baseline's port labels, and the
// baseline if its links have yet to be merged.
func (c *Collector) compare(current *fabric.Topology) (labelled, fresh *fabric.Topology) {
	b := &c.baseline
	before, names := b.Topology, c.names
	if !b.loaded {
		c.loadBaseline(current, c.config)
	}
	var first *fabric.Topology
	if b.vacant {
		c.unlocked(func() { first = current.SettledPart() })
	}
	if first != nil {
		b.Baseline, b.vacant = store.Baseline{Topology: first, Path: c.files.FirstBaseline}, false
		c.saveBaseline()
	} else if filled := c.filledBaseline(current, true); filled != b.Topology {
		if before == b.Topology { // What has joined it is in the current topology too.
			before = filled
		}
		b.Topology = filled
		c.saveBaseline()
	} else if b.unsaved {
		c.saveBaseline()
	}
	// What will join the baseline once it is Active is no change meanwhile.
	expected := c.filledBaseline(current, false)
	var differences []fabric.Difference
	c.unlocked(func() {
		labelled = current.WithLabels(expected)
		if expected != nil && expected != labelled {
			differences = fabric.Diff(expected, labelled, fabric.AllChecks, names)
		}
	})
	c.checkCabling(b.Topology, labelled)
	b.differences, b.compared = differences, b.Topology != nil
	if b.Accepted {
		b.accepted = b.Topology
	}
	if b.Topology != before || c.topology == nil {
		fresh = b.Topology
	}
	return labelled, fresh
}

// filledBaseline returns the baseline with what a topology shows in its gaps. A named file is taken as it is.
func (c *Collector) filledBaseline(current *fabric.Topology, onlySettled bool) *fabric.Topology {
	filled := c.baseline.Topology
	if filled != nil && !c.baseline.Named {
		c.unlocked(func() { filled = filled.Filled(current, onlySettled) })
	}
	return filled
}

func (c *Collector) saveBaseline() {
	var err error
	b := &c.baseline
	c.unlocked(func() { err = b.Amend() })
	if err != nil && !b.unsaved {
		c.log.Error("the baseline will not outlast a restart", zap.Error(err))
	}
	b.unsaved = err != nil
}

// loadBaseline leaves the one in force if a file is damaged.
func (c *Collector) loadBaseline(current *fabric.Topology, cfg *config.Config) {
	var (
		loaded, stored store.Baseline
		errs           []error
		others         []store.FabricFiles
	)
	for _, via := range cfg.Fabrics {
		if via != c.via {
			others = append(others, c.options.State.Fabric(via))
		}
	}
	c.unlocked(func() {
		loaded, errs = c.files.LoadBaseline(current, cfg.Baselines, others)
		stored = loaded
		if loaded.Named || len(errs) > 0 {
			stored, _ = c.files.LoadBaseline(current, nil, others) // It is not in force, so its damage is no problem.
		}
	})
	c.problems[baselineProblems] = nil
	for _, err := range errs {
		c.log.Error("baseline not used", zap.Error(err))
		c.problems[baselineProblems] = append(c.problems[baselineProblems], err.Error())
	}
	b := &c.baseline
	b.loaded, b.vacant = true, len(errs) == 0 && loaded.Topology == nil && !b.unsaved
	if loaded.Topology != nil || b.vacant {
		b.Baseline, b.accepted, b.unsaved = loaded, nil, false
	}
	if stored.Accepted {
		b.accepted = stored.Topology
	}
}
