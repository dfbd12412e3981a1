package collector

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"go.uber.org/zap"

	"pmdaib/internal/config"
	"pmdaib/internal/fabric"
	"pmdaib/internal/port"
	"pmdaib/internal/safetext"
	"pmdaib/mad"
)

// When a link changes, the SM is sweeping and so is every other collector. So a
// rediscovery waits between one and two hold-offs, and rests after each one.
const (
	holdOff        = 500 * time.Millisecond
	minRest        = 2 * time.Second
	restPerBusy    = 3
	firstRetry     = 2 * time.Second
	keyCheckedGaps = 8
)

// discovery is the schedule of the goroutine that discovers.
type discovery struct {
	wake         signal
	reconfigured bool
	fullAt       time.Time // zero for at once
	localAt      time.Time // zero for never
	restUntil    time.Time
	suspects     map[mad.GUID]bool
	retry        time.Duration
	epoch        uint32 // the poller's, as far as a discovery is scheduled for
	takenAt      uint32 // the poller's epoch when the last full discovery began
	failing      bool
	problem      string
	useSA        bool
	avoid        map[fabric.Place]bool

	count    uint64
	duration time.Duration
}

// Discoveries returns how many there have been, and how long the last took. The
// lock must be held.
func (c *Collector) Discoveries() (uint64, time.Duration) {
	return c.discovery.count, c.discovery.duration
}

func heldOff(now time.Time) time.Time { return now.Add(holdOff + rand.N(holdOff)) }

func (d *discovery) suspect(node mad.GUID, at time.Time) {
	if d.suspects == nil {
		d.suspects = map[mad.GUID]bool{}
	}
	if d.suspects[node] = true; d.localAt.IsZero() || at.Before(d.localAt) {
		d.localAt = at
		d.wake.send()
	}
}

func (d *discovery) next() time.Time {
	at := d.fullAt
	if !d.localAt.IsZero() && d.localAt.Before(at) {
		at = d.localAt
	}
	return latest(at, d.restUntil)
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func (c *Collector) discover(ctx context.Context) {
	for {
		c.Lock()
		d := &c.discovery
		reconfigured, cfg, uplink, next := d.reconfigured, c.config, c.uplink, d.next()
		d.reconfigured = false
		c.Unlock()

		switch {
		case ctx.Err() != nil:
			return
		case reconfigured:
			c.reconfigure(cfg)
		case uplink == nil:
			c.options.Claims.release(c)
			d.wake.sleep(ctx, time.Time{})
		case time.Now().Before(next):
			d.wake.sleep(ctx, next)
		default:
			c.discoverOnce(ctx, uplink)
		}
	}
}

// LoadNames reads the config's node name map. The default one need not exist.
func LoadNames(cfg *config.Config) (fabric.Names, error) {
	if cfg.NodeNameMap == "" {
		return nil, nil
	}
	names, err := fabric.LoadNames(cfg.NodeNameMap)
	if errors.Is(err, fs.ErrNotExist) && cfg.NodeNameMap == config.DefaultNodeNameMap {
		return nil, nil
	}
	return names, err
}

// reconfigure reads the files that the config names, and applies them to what is known.
func (c *Collector) reconfigure(cfg *config.Config) {
	names, err := LoadNames(cfg)
	c.Lock()
	if err == nil {
		c.names = names
	} else {
		c.log.Error("node name map not used", zap.Error(err))
	}
	topology := c.topology
	c.baseline.loaded = false
	if limit := c.discovered.Add(cfg.Rediscover); topology != nil && limit.Before(c.discovery.fullAt) {
		c.discovery.fullAt = limit
	}
	c.Unlock()
	if topology != nil {
		c.take(topology, nil)
	}
}

func (c *Collector) discoverOnce(ctx context.Context, uplink *port.Uplink) {
	d, start := &c.discovery, time.Now()
	c.Lock()
	full := !start.Before(d.fullAt) || c.topology == nil
	suspects := slices.Collect(maps.Keys(d.suspects))
	options := fabric.Options{Previous: c.topology, Avoid: c.placesToAvoid(), UseSA: d.useSA, LocalPort: uplink.GUID}
	d.suspects, d.localAt = nil, time.Time{}
	if full {
		d.epoch, d.fullAt = c.poller.Epoch(), start.Add(c.config.Rediscover)
	}
	epoch := d.epoch
	c.Unlock()

	var (
		topology *fabric.Topology
		err      error
	)
	if full {
		topology, err = fabric.Discover(ctx, uplink.Client, options)
	} else {
		topology, err = fabric.Rediscover(ctx, uplink.Client, suspects, options)
	}
	if err == nil {
		topology = c.aroundKeys(ctx, uplink.Client, topology, options)
		if owner := c.options.Claims.claim(c, topology); owner != nil {
			err = fmt.Errorf("this is the fabric that is already swept through %s", owner.Via())
		}
	}
	if ctx.Err() != nil {
		return
	}
	if err == nil {
		c.take(topology, func(now time.Time) {
			c.discovered, d.duration, d.failing = now, now.Sub(start), false
			if d.count++; full {
				d.takenAt = epoch
			}
		})
	}
	c.Lock()
	defer c.Unlock()
	c.scheduleAfter(start, topology, err)
}

// take adopts a topology and compares it with the baseline. found runs under the
// same hold of the lock.
func (c *Collector) take(topology *fabric.Topology, found func(now time.Time)) {
	expected := c.prepareBaseline(topology)
	c.Lock()
	now, first := time.Now(), c.topology == nil
	if !first {
		expected = nil
	}
	c.adopt(topology, expected, now)
	if found != nil {
		found(now)
	}
	// Still under the lock, so that no client sees a number that a crash would lose.
	c.options.Numbers.Save()
	c.findManager()
	c.Unlock()
	c.compare()
	c.sweeper.wake.send()
}

func (c *Collector) scheduleAfter(start time.Time, topology *fabric.Topology, err error) {
	d, now := &c.discovery, time.Now()
	d.restUntil = now.Add(min(max(minRest, restPerBusy*now.Sub(start)), c.config.Rediscover))
	var unfinished []mad.GUID
	problem := ""
	if err != nil {
		problem = err.Error()
	} else if unfinished = unfinishedNodes(topology); len(topology.Gaps) > 0 {
		problem = fmt.Sprintf("%d places could not be seen; the first: %s", len(topology.Gaps), topology.Gaps[0].Describe(c.names))
	}
	if problem != d.problem {
		if d.problem, d.retry = problem, 0; problem != "" {
			c.log.Warn("discovery is incomplete", zap.String("cause", problem))
		}
	}
	if d.failing = err != nil; err == nil && len(unfinished) == 0 {
		d.retry = 0
		return
	}
	d.retry = min(max(2*d.retry, firstRetry), c.config.Rediscover)
	if err != nil {
		d.fullAt, d.useSA = now.Add(d.retry), false
	}
	for _, node := range unfinished {
		d.suspect(node, now.Add(d.retry))
	}
}

// unfinishedNodes returns those next to a gap, and those that the SM has yet to bring up.
func unfinishedNodes(topology *fabric.Topology) []mad.GUID {
	var nodes []mad.GUID
	for _, gap := range topology.Gaps {
		if gap.Cause != fabric.Avoided {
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

func (c *Collector) placesToAvoid() map[fabric.Place]bool {
	avoid := map[fabric.Place]bool{}
	maps.Copy(avoid, c.discovery.avoid)
	if c.topology != nil && c.topology.Source == fabric.FromSMPs {
		for _, p := range c.ports {
			if p.State != nil && p.State.Node.RefusesSMPs() {
				avoid[fabric.Place{Node: p.Place.Node}] = true
			}
		}
	}
	return avoid
}

// aroundKeys deals with gaps that are nodes with an M_Key. It stops SMPs to
// them, since each raises a trap, and takes the SA's view if that sees more.
func (c *Collector) aroundKeys(ctx context.Context, client *mad.Client, topology *fabric.Topology, options fabric.Options) *fabric.Topology {
	var protected []fabric.Place
	checked := 0
	for _, gap := range topology.Gaps {
		if gap.Cause == fabric.Avoided {
			protected = append(protected, gap.Port.Place())
		} else if gap.Cause == fabric.Silent && checked < keyCheckedGaps {
			if checked++; refusesSMPs(ctx, client, gap.Port) {
				protected = append(protected, gap.Port.Place())
			}
		}
	}
	if len(protected) == 0 {
		return topology
	}
	options.UseSA = true
	fromSA, err := fabric.Discover(ctx, client, options)

	c.Lock()
	defer c.Unlock()
	d := &c.discovery
	if d.avoid == nil {
		d.avoid = map[fabric.Place]bool{}
	}
	for _, place := range protected {
		d.avoid[place] = true
	}
	if d.useSA = err == nil && len(fromSA.Nodes) >= len(topology.Nodes); !d.useSA {
		return topology
	}
	c.log.Warn("some nodes ignore SMPs, so the topology now comes from the SA; do they have an M_Key?")
	return fromSA
}

// refusesSMPs reports whether the node behind a port answers counter queries
// just before and just after it ignores an SMP.
func refusesSMPs(ctx context.Context, client *mad.Client, near *fabric.Port) bool {
	link, err := client.Do(ctx, mad.LinkFrom(near.LID, near.Number))
	if err != nil {
		return false
	}
	lid := mad.LID(mad.LinkToLID.Get(link.Data))
	answers := func(request mad.Request) bool {
		request.Timeout = 250 * time.Millisecond
		_, err := client.Do(ctx, request)
		return err == nil
	}
	query := mad.PMAGet(lid, mad.AttrClassPortInfo, 0)
	return answers(query) && !answers(mad.SMPGet(lid, mad.AttrNodeInfo, 0)) && answers(query)
}

// lookForChanges asks for a rediscovery around each sign of one that a sweep
// has shown. The lock must be held.
func (c *Collector) lookForChanges(now time.Time) {
	d, at := &c.discovery, heldOff(now)
	if epoch := c.poller.Epoch(); epoch != d.epoch {
		if d.epoch = epoch; at.Before(d.fullAt) {
			d.fullAt = at
			d.wake.send()
		}
	}
	for _, p := range c.ports {
		if p.State == nil || !p.showsChange() {
			continue
		}
		p.InQuestion = true
		d.suspect(p.Place.Node, at)
		if p.Peer != nil {
			d.suspect(p.Peer.GUID, at)
			if far := c.byPlace[fabric.Place{Node: p.Peer.GUID, Port: p.PeerPort}]; far != nil {
				far.InQuestion = true
			}
		}
	}
	c.findManager()
}

func (p *Port) showsChange() bool {
	silent, flaps, received := p.State.Node.Problem() != nil, p.State.History.Flaps(), p.State.Counters.Total(mad.RcvPkts)
	// A port that discovery has already written off is expected to fall silent.
	changed := silent != p.silent && (p.Present || !silent) || flaps != p.flaps ||
		p.Present && p.Logical == mad.StateDown && p.wasDown && received != p.received
	p.silent, p.flaps, p.received, p.wasDown = silent, flaps, received, p.Logical == mad.StateDown
	return changed
}

// findManager names the SM, from the LIDs of a discovery that no doubt has
// followed. The lock must be held.
func (c *Collector) findManager() {
	m := &c.manager
	m.LID, _ = c.poller.Subnet()
	if m.Known = m.LID.Assigned() && c.discovery.takenAt == c.poller.Epoch(); !m.Known {
		return
	}
	for p := range c.topology.LinkedPorts() {
		if p.LID == m.LID {
			if m.GUID != 0 && m.GUID != p.GUID {
				m.Changes++
			}
			m.GUID, m.Name = p.GUID, safetext.Terminal(c.names.Of(p.Node))
			return
		}
	}
	m.Known = false
}
