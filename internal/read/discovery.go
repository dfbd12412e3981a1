package read

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"go.uber.org/zap"

	"pmdaib/internal/config"
	"pmdaib/internal/device/attach"
	"pmdaib/internal/fabric"
	"pmdaib/internal/pace"
	"pmdaib/mad"
)

// When a link changes, the SM is sweeping and so is every other collector. So a
// rediscovery waits between one and two hold-offs, and rests after each one.
const (
	holdOff     = 500 * time.Millisecond
	minRest     = 2 * time.Second
	restPerBusy = 3
	// maxLocalRest is there since a local rediscovery that takes long has mostly waited for slow or hung nodes.
	maxLocalRest   = time.Minute
	discoveryRetry = 2 * time.Second
	// unpluggedRetry is short because finding the local link down sends nothing to the fabric.
	unpluggedRetry = 10 * time.Second
	// saRetry is the longest wait for an SA without which keyed nodes hide a part of the fabric.
	saRetry = time.Minute
)

var (
	errUnplugged = errors.New("the local link is down")
	errSwept     = errors.New("this is the fabric that is already swept")
)

// discovery is the schedule of the goroutine that discovers.
type discovery struct {
	wake         pace.Signal
	reconfigured bool
	// A full discovery is due at fullAt, and one around the suspects at localAt.
	fullAt, localAt          instant
	fullRestUntil, restUntil instant
	suspects                 map[mad.GUID]bool
	retry                    pace.Backoff
	failing, standby         bool
	problem                  string
	// acceptance is nil unless one is waiting for its discovery.
	acceptance *acceptance
	gaps

	count uint64
	// beganAt is when the last successful discovery began, and fullBeganAt the last full one.
	beganAt, fullBeganAt instant
	endedAt              time.Time
	duration             time.Duration
}

func newDiscovery() discovery {
	return discovery{localAt: never, wake: pace.NewSignal(), suspects: map[mad.GUID]bool{}, gaps: gaps{silent: map[fabric.Place]bool{}, wakeProber: pace.NewSignal()}}
}

func (c *Collector) heldOff() instant { return c.now() + holdOff + rand.N(holdOff) }

// suspect has the nodes at both ends of a port's cable rediscovered.
func (c *Collector) suspect(p *port) {
	c.suspectAt(p.Node.GUID, c.heldOff())
	if p.Peer != nil {
		c.discovery.suspects[p.Peer.GUID] = true
	}
}

func (c *Collector) suspectAt(node mad.GUID, at instant) {
	c.discovery.suspects[node], c.discovery.localAt = true, min(c.discovery.localAt, at)
	c.discovery.wake.Send()
}

func (c *Collector) rediscoverAll() {
	c.discovery.fullAt = min(c.discovery.fullAt, c.heldOff())
	c.discovery.wake.Send()
}

// next returns when the next discovery is due, and whether it is a full one.
func (d *discovery) next(now instant) (at instant, full bool) {
	at = max(d.fullAt, d.fullRestUntil)
	if local := max(d.localAt, d.restUntil); !d.failing && max(local, now) < at {
		return local, false
	}
	return at, true
}

func (c *Collector) keepDiscovering() {
	d := &c.discovery
	for restored := false; c.life.Err() == nil; {
		switch due, full := d.next(c.now()); {
		case d.reconfigured:
			d.reconfigured = false
			c.reconfigure(c.config)
		case d.acceptance != nil && !c.sweeper.running:
			c.discoverAndAccept()
		case c.uplink == nil:
			c.claims[c] = nil
			c.await(c.life, d.wake, time.Time{})
		case !restored:
			c.restore(c.uplink)
			restored = true
		case c.now() < due:
			c.await(c.life, d.wake, c.started.Add(due))
		case c.sweeper.running: // It finds the nodes that have fallen silent thirty times as fast.
			c.await(c.life, d.wake, time.Time{})
		default:
			c.discover(c.uplink, full)
		}
	}
}

// reconfigure reads the files that the config names, and applies them to what is known.
func (c *Collector) reconfigure(cfg *config.Config) {
	var (
		names fabric.Names
		err   error
	)
	c.unlocked(func() { names, err = cfg.LoadNames() })
	c.problems[nameMapProblems], c.baseline.loaded = nil, false
	if err == nil {
		c.names = names
	} else {
		c.log.Error("node name map not used", zap.Error(err))
		c.problems[nameMapProblems] = []string{err.Error()}
	}
	c.loadPlans(cfg)
	c.news.Send()
	if d, topology := &c.discovery, c.Snapshot().Discovery.Topology; topology != nil {
		d.fullAt = min(d.fullAt, d.fullBeganAt+cfg.Rediscover)
		c.take(topology, 0, false)
	}
}

func (c *Collector) discover(uplink *attach.Conn, full bool) {
	d, start, suspects := &c.discovery, c.now(), slices.Collect(maps.Keys(c.discovery.suspects))
	options := fabric.Options{Previous: c.topology, Skip: c.cablesToSkip(), UseSA: c.needForSA() != noNeed, LocalPort: uplink.GUID}
	full = full || c.topology == nil || c.topology.Source != fabric.FromSMPs || options.UseSA
	d.suspects, d.localAt, d.askedSA = map[mad.GUID]bool{}, never, options.UseSA
	if full {
		d.fullAt = start + c.config.Rediscover
	}
	var (
		topology *fabric.Topology
		err      error
	)
	awaitLevels := func() {}
	if full || len(c.levels) > 0 { // Any change of cabling may change them.
		awaitLevels = c.askForLevels(uplink)
	}
	c.unlocked(func() { topology, err = explore(c.life, uplink.Client, full, suspects, options) })
	awaitLevels()
	if err == nil {
		err = c.claim(topology)
	}
	if err == nil && topology.Source == fabric.FromSA && !options.UseSA { // Not even the local port answered.
		c.keys.keyed.Fail(firstKeyTrial, lastKeyTrial)
	}
	if err == nil {
		c.take(topology, start, full)
		d.noteGaps(topology, options.Skip)
	}
	if c.life.Err() == nil {
		c.scheduleDiscovery(start, full, topology, err)
	}
	if err != nil {
		c.publish(c.describePorts())
		c.markReady()
	}
}

func explore(ctx context.Context, client *mad.Client, full bool, suspects []mad.GUID, options fabric.Options) (*fabric.Topology, error) {
	if !full {
		return fabric.Rediscover(ctx, client, suspects, options)
	}
	topology, err := fabric.Discover(ctx, client, options)
	if err != nil && options.UseSA { // What can be seen around the keyed nodes is better than nothing.
		options.UseSA = false
		return fabric.Discover(ctx, client, options)
	}
	return topology, err
}

// claim says why a topology must not be taken, if it must not.
func (c *Collector) claim(topology *fabric.Topology) error {
	c.claims[c] = nil
	if slices.ContainsFunc(topology.Gaps, func(gap fabric.Gap) bool { return gap.Cause == fabric.Unplugged }) {
		return errUnplugged
	}
	for owner, theirs := range c.claims {
		if theirs == nil {
			continue
		}
		if origin := theirs.Port(topology.Origin.Place()); origin != nil && origin.Peer != nil {
			c.forget()
			return fmt.Errorf("%w through %s", errSwept, owner.via)
		}
	}
	if c.superseded || c.topology == nil { // Another line may have accepted a baseline meanwhile.
		c.baseline.loaded = false
	}
	c.claims[c], c.superseded = topology, false
	return nil
}

// take merges a topology and compares it with the baseline. began is when its
// discovery did, or 0 if it is the current one again.
func (c *Collector) take(topology *fabric.Topology, began instant, full bool) {
	topology, expected := c.compare(topology)
	d := &c.discovery
	if began != 0 {
		d.count, d.beganAt, d.failing = d.count+1, began, false
		d.endedAt, d.duration = time.Now(), c.now()-began
	}
	if full {
		d.fullBeganAt = began
	}
	c.mergeIn(topology, expected, d.beganAt, full)
	c.options.FabricPorts.Save() // before any client sees a number that a crash would lose
	c.publish(c.describePorts())
	c.sweeper.wake.Send()
	c.freePorts.wake.Send()
	if len(c.sweeper.complete) > 0 {
		c.markReady()
	}
}

func (c *Collector) scheduleDiscovery(start instant, full bool, topology *fabric.Topology, err error) {
	d, now := &c.discovery, c.now()
	rest := min(max(minRest, restPerBusy*(now-start)), c.config.Rediscover)
	d.restUntil = now + min(rest, maxLocalRest)
	if full { // A change of cabling need not wait out the long rest after a full discovery.
		d.fullRestUntil, d.restUntil = now+rest, now+min(rest, minRest)
	}
	var (
		unfinished []mad.GUID
		problem    string
	)
	switch {
	case err != nil:
		problem = err.Error()
	case len(topology.Gaps) > 0:
		problem = fmt.Sprintf("%d places could not be seen; the first: %s", len(topology.Gaps), topology.Gaps[0].Describe(c.names))
		fallthrough
	default:
		unfinished = unfinishedNodes(topology)
	}
	lacksSA := err == nil && d.askedSA && topology.Source != fabric.FromSA
	if lacksSA {
		unfinished = append(unfinished, topology.Origin.Node.GUID)
	}
	if problem != d.problem && problem != "" {
		c.log.Warn("discovery is incomplete", zap.String("cause", problem))
	}
	if problem != d.problem || err == nil && len(unfinished) == 0 {
		d.retry.Reset()
	}
	d.problem, d.failing, d.standby = problem, err != nil, errors.Is(err, errSwept)
	longest := c.config.Rediscover
	switch {
	case errors.Is(err, errUnplugged):
		longest = min(longest, unpluggedRetry)
	case lacksSA:
		longest = min(longest, saRetry)
	}
	if err != nil || len(unfinished) > 0 {
		d.retry.Fail(discoveryRetry, longest)
	}
	if err != nil {
		d.fullAt = c.instantOf(d.retry.Until())
	}
	for _, node := range unfinished {
		c.suspectAt(node, c.instantOf(d.retry.Until()))
	}
}

// unfinishedNodes returns those that the SM has yet to bring up, and those next
// to a gap that another discovery may close. Silent and keyed nodes are left to gaps.go.
func unfinishedNodes(topology *fabric.Topology) []mad.GUID {
	var nodes []mad.GUID
	for _, gap := range topology.Gaps {
		if gap.Cause != fabric.Avoided && gap.Cause != fabric.Silent {
			nodes = append(nodes, gap.Port.Node.GUID)
		}
	}
	for p := range topology.LinkedPorts() {
		if !p.LID.Assigned() || p.State != mad.StateActive {
			nodes = append(nodes, p.Node.GUID)
		}
	}
	return nodes
}
