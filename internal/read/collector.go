package read

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"pmdaib/internal/config"
	"pmdaib/internal/fabric"
	"pmdaib/internal/pace"
	"pmdaib/internal/snapshot"
	"pmdaib/internal/store"
	"pmdaib/mad"
)

// publishRest gathers a burst of changes into one snapshot. A large fabric rests for longer.
const publishRest = 50 * time.Millisecond

// Collector watches the fabric behind one local port.
//
// It owns eight goroutines, all ended by close: one each to discover, to probe the
// gaps that discovery left, to sweep, to read the free ports, to ask after the subnet
// manager, to publish, to save and to keep the journal. A ninth waits for the SA's table
// of paths while that is being asked for, and another reads the diagnostics if the config asks for them.
type Collector struct {
	*poller
	via     config.Via
	options *Options
	files   store.FabricFiles
	created time.Time

	// life ends when the collector leaves the config.
	life       context.Context
	end        context.CancelFunc
	goroutines sync.WaitGroup
	// news says that there is something to publish, and toSave something to save.
	news, toSave pace.Signal
	published    atomic.Pointer[snapshot.Fabric]
	renewed      pace.Signal
	// ready is closed at the first sweep after a discovery, or when discovery fails.
	ready     pace.Signal
	markReady func()
	// clients belongs to whoever has the monitor's turn.
	clients map[snapshot.Client]*ways

	config *config.Config
	names  fabric.Names
	// problems describes, by kind of file, those that are of no use.
	problems [4][]string
	cabling  cabling
	// topology is nil until the first discovery, unless one was saved.
	topology *fabric.Topology
	manager  manager
	managers snapshot.Managers
	// awaitLevels is set while the SA is being asked for its paths.
	awaitLevels func()
	// restoring says that there are saved links which have yet to be taken up.
	restoring bool
	roster
	discovery discovery
	sweeper   sweeper
	baseline  baseline
	freePorts freePorts
	carries   recentCarries
	journal   journal
	// diagnostics is nil unless the config asks for them.
	diagnostics *diagnosticWatch
}

// Indexes of Collector.problems.
const (
	nameMapProblems = iota
	baselineProblems
	planFileProblems
	planMatchProblems
)

func newCollector(p *poller, via config.Via, options *Options, cfg *config.Config) *Collector {
	c := &Collector{
		poller: p, via: via, options: options, files: options.State.Fabric(via), created: time.Now(),
		ready: pace.NewSignal(), news: pace.NewSignal(), toSave: pace.NewSignal(), renewed: pace.NewSignal(), clients: map[snapshot.Client]*ways{},
		roster: newRoster(), discovery: newDiscovery(), sweeper: newSweeper(), freePorts: newFreePorts(), journal: journal{due: pace.NewSignal()},
	}
	c.life, c.end = context.WithCancel(p.ctx)
	c.markReady = sync.OnceFunc(func() { close(c.ready) })
	c.published.Store(&snapshot.Fabric{Ports: &snapshot.Ports{}})
	p.collector, c.restoring = c, c.files.HasLinks()
	c.apply(cfg)
	for _, task := range []func(){c.keepDiscovering, c.keepProbing, c.keepSweeping, c.keepReadingFreePorts, c.keepAskingManager, c.keepPublishing, c.keepSaving} {
		c.goroutines.Go(func() { c.locked(task) })
	}
	return c
}

func (c *Collector) close() {
	c.end()
	c.unlocked(c.goroutines.Wait)
	delete(c.claims, c)
	c.forget()
	c.collector, c.registers = nil, nil
}

// apply changes the config. The name map and the baseline are read again.
func (c *Collector) apply(cfg *config.Config) {
	if c.config == nil || c.config.Sweep != cfg.Sweep {
		c.setDelay(delayFor(cfg.Sweep))
	}
	c.config, c.discovery.reconfigured = cfg, true
	c.discovery.wake.Send()
	c.sweeper.wake.Send()
	c.applyDiagnostics()
	c.publish(c.describePorts())
}

// attached follows a change of the poller's uplink.
func (c *Collector) attached() {
	c.discovery.fullAt, c.discovery.fullRestUntil = 0, 0
	c.discovery.wake.Send()
	c.sweeper.wake.Send()
	c.news.Send()
}

// Snapshot returns the newest. It never waits.
func (c *Collector) Snapshot() *snapshot.Fabric { return c.published.Load() }

// Renewed is sent at each new snapshot. One goroutine may wait for it.
func (c *Collector) Renewed() pace.Signal { return c.renewed }

func (c *Collector) keepPublishing() {
	for c.life.Err() == nil {
		c.await(c.life, c.news, time.Time{})
		start := time.Now()
		c.publish(c.describePorts())
		c.await(c.life, nil, time.Now().Add(max(publishRest, min(10*time.Since(start), time.Second))))
	}
}

func (c *Collector) describePorts() *snapshot.Ports {
	return c.Snapshot().Ports.Next(int32(len(c.slots)), c.listed, func(slot int32, into *snapshot.Port) {
		if port := c.slots[slot]; port != nil {
			port.describe(into)
		} else {
			*into = snapshot.Port{}
		}
	})
}

func (c *Collector) publish(ports *snapshot.Ports) {
	d, s := &c.discovery, &c.sweeper
	next := &snapshot.Fabric{
		Via: c.via, Config: c.config, Reachable: c.reachable(), Ports: ports, Manager: c.nameManager(), Managers: c.managers,
		Discovery: snapshot.Discovery{Names: c.names, Count: d.count, At: d.endedAt, Duration: d.duration},
		Sweeps:    s.complete, Recent: s.recent, Optional: s.optional, Delay: s.delay, SpotLimit: s.spotLimit,
		Baseline: c.baseline.Topology, Differences: c.baseline.differences, Compared: c.baseline.compared, Miscabling: c.cabling.mismatches,
		Accepted: c.baseline.accepted, Downed: c.freePorts.downed, Spares: c.cabling.spares, Problems: slices.Concat(c.problems[:]...),
	}
	if c.topology != nil && c.topology.Source != fabric.FromFile {
		next.Discovery.Topology = c.topology
	}
	if d.fullBeganAt != 0 {
		next.Discovery.WholeAt = c.started.Add(d.fullBeganAt)
	}
	if c.diagnostics != nil {
		next.Diagnostics = c.diagnostics.readings
	}
	if !next.Reachable {
		next.Trouble, next.Standby = c.trouble()
	}
	last := c.Snapshot()
	c.pauseIfWayChanges(last, next)
	next.Pause = s.pause
	if next.Ports != last.Ports || next.Standby != last.Standby {
		c.toSave.Send()
	}
	c.saveRecentIfDue()
	c.published.Store(next)
	c.renewed.Send()
}

// reachable reports whether what is known of the links can be vouched for.
func (c *Collector) reachable() bool {
	switch {
	case c.topology == nil || c.uplink == nil || c.discovery.failing:
		return false
	case c.topology.Source == fabric.FromFile:
		return c.subnet.up && len(c.sweeper.complete) > 0
	default: // A sweep may have seen the local link go down since the discovery.
		return c.subnet.up || c.subnet.at < c.discovery.beganAt || c.topology.Origin.State == mad.StateInit
	}
}

// trouble says why the fabric is not reachable.
func (c *Collector) trouble() (_ string, standby bool) {
	switch d := &c.discovery; {
	case c.superseded:
		return "", true
	case c.uplink == nil:
		return "its port is missing or cannot be opened", false
	case d.failing && d.standby:
		return "", true
	case d.failing:
		return d.problem, false
	case c.subnet.at != 0 && !c.subnet.up && c.topology != nil:
		return errUnplugged.Error(), false
	}
	return "", false
}

// manager is the master subnet manager, and what it was worked out from.
type manager struct {
	snapshot.Manager
	from *fabric.Topology
}

// nameManager names the SM, from the LIDs of a discovery that no doubt has followed.
func (c *Collector) nameManager() snapshot.Manager {
	m := &c.manager
	trusted := c.topology != nil && c.subnet.sm.Assigned() && c.discovery.fullBeganAt >= c.doubtedAt
	if trusted && m.Known && m.from == c.topology && m.LID == c.subnet.sm {
		return m.Manager
	}
	m.LID, m.Known, m.from = c.subnet.sm, false, c.topology
	if !trusted {
		return m.Manager
	}
	for seen := range c.topology.LinkedPorts() {
		// After new LIDs, the local port may not have been asked for the subnet manager's yet.
		if seen.LID == m.LID && seen.Capabilities.Has(mad.PortIsSM) {
			if m.GUID != 0 && m.GUID != seen.GUID {
				m.Changes++
			}
			m.Known, m.GUID, m.Name = true, seen.GUID, c.describeNode(seen.Node).Name
			break
		}
	}
	return m.Manager
}
