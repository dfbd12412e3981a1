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
	"pmdaib/internal/text/safetext"
	"pmdaib/mad"
)

// When a link changes, the SM is sweeping and so is every other collector. So a
// rediscovery waits between one and two hold-offs, and rests after each one.
const (
	holdOff     = 500 * time.Millisecond
	minRest     = 2 * time.Second
	restPerBusy = 3
	firstRetry  = 2 * time.Second
	// unpluggedRetry is short because finding the local link down sends nothing to the fabric.
	unpluggedRetry = 10 * time.Second
)

var errUnplugged = errors.New("the local link is down")

// discovery is the schedule of the goroutine that discovers.
type discovery struct {
	wake         signal
	reconfigured bool
	fullAt       time.Time // zero for at once
	localAt      time.Time // zero for never
	restUntil    time.Time
	suspects     map[mad.GUID]bool
	quiet        []*Port // to be asked for their state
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
		quiet := d.quiet
		d.reconfigured, d.quiet = false, nil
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
			c.checkQuiet(ctx, uplink.Client, quiet)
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
		err = c.claim(topology)
	}
	if ctx.Err() != nil {
		return
	}
	if err == nil {
		c.take(topology, func(now time.Time) {
			c.discovered, d.duration, d.failing = now, now.Sub(start), false
			d.useSA = topology.Source == fabric.FromSA
			if d.count++; full {
				d.takenAt = epoch
			}
		})
	}
	c.Lock()
	defer c.Unlock()
	c.scheduleAfter(start, topology, err)
}

// claim says why a topology must not be adopted, if it must not.
func (c *Collector) claim(topology *fabric.Topology) error {
	if slices.ContainsFunc(topology.Gaps, func(gap fabric.Gap) bool { return gap.Cause == fabric.Unplugged }) {
		c.options.Claims.release(c)
		return errUnplugged
	}
	if owner := c.options.Claims.claim(c, topology); owner != nil {
		c.yield()
		return fmt.Errorf("this is the fabric that is already swept through %s", owner.Via())
	}
	return nil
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
	if errors.Is(err, errUnplugged) {
		d.retry = min(d.retry, unpluggedRetry)
	}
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

// findManager names the SM, from the LIDs of a discovery that no doubt has
// followed. The lock must be held.
func (c *Collector) findManager() {
	m := &c.manager
	m.LID, _ = c.poller.Subnet()
	if m.Known = c.topology != nil && m.LID.Assigned() && c.discovery.takenAt == c.poller.Epoch(); !m.Known {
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
