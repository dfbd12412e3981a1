// Package collector watches one whole fabric: it discovers the ports, sweeps
// their counters at the right moments, and compares the cabling with a baseline.
package collector

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"

	"pmdaib/internal/analysis"
	"pmdaib/internal/config"
	"pmdaib/internal/fabric"
	"pmdaib/internal/port"
	"pmdaib/mad"
)

// Numbers gives each instance a number for life. It is safe for concurrent use,
// and reports its own failures.
type Numbers interface {
	Number(name string) (int32, bool)
	Lookup(name string) (int32, bool)
	Save()
}

// Options are what a Collector keeps for life.
type Options struct {
	Via     config.Via
	Policy  *port.Policy
	Numbers Numbers
	Claims  *Claims
	// StateDir is where the baseline is kept.
	StateDir string
	// Swept is told how long each sweep took.
	Swept func(time.Duration)
	Log   *zap.Logger
}

// Collector watches the fabric behind one local port.
//
// It owns a goroutine that discovers and one that sweeps, both ended by Close.
// Its lock guards all that they find. Methods say if they need it held.
type Collector struct {
	sync.Mutex
	// PA answers queries about the recent sweeps. It needs no lock.
	PA *analysis.Administrator

	options Options
	log     *zap.Logger
	poller  *port.Poller
	stop    context.CancelFunc
	tasks   sync.WaitGroup
	created time.Time

	config *config.Config
	uplink *port.Uplink
	names  fabric.Names

	topology   *fabric.Topology // nil until the first discovery
	discovered time.Time
	byPlace    map[fabric.Place]*Port
	ports      []*Port       // in order of instance; replaced, never changed
	targets    []port.Target // those that a sweep reads; replaced, never changed
	described  []*Port       // by their index in the PA's description; nil where skipped
	manager    Manager

	discovery discovery
	sweeper   sweeper
	baseline  baseline
}

// Manager is the fabric's master subnet manager.
type Manager struct {
	LID mad.LID
	// Known says that GUID, which is its port's, and Name are up to date.
	Known   bool
	GUID    mad.GUID
	Name    string
	Changes uint64
}

// New starts a collector, which waits to be attached.
func New(options Options, cfg *config.Config) *Collector {
	ctx, stop := context.WithCancel(context.Background())
	c := &Collector{
		PA: analysis.New(cfg.Images), options: options, log: options.Log, stop: stop, created: time.Now(),
		byPlace:   map[fabric.Place]*Port{},
		discovery: discovery{wake: newSignal()},
		sweeper:   sweeper{wake: newSignal(), swept: make(chan struct{}), streams: map[StreamID]*stream{}},
	}
	c.poller = port.NewPoller(&c.Mutex, options.Policy, options.Log)
	c.Apply(cfg)
	c.tasks.Go(func() { c.discover(ctx) })
	c.tasks.Go(func() { c.sweep(ctx) })
	return c
}

// Close ends the collector's work.
func (c *Collector) Close() {
	c.stop()
	c.tasks.Wait()
	c.poller.Close()
	c.options.Claims.release(c)
}

// Via returns the local port that the collector uses.
func (c *Collector) Via() config.Via { return c.options.Via }

// Apply changes the config. The name map and the baseline are read again.
func (c *Collector) Apply(cfg *config.Config) {
	c.PA.SetGroups(cfg.Groups)
	c.PA.SetHistory(cfg.Images)
	c.Lock()
	defer c.Unlock()
	c.config, c.discovery.reconfigured = cfg, true
	c.discovery.wake.send()
	c.sweeper.wake.send()
}

// Attach gives the collector its local port, or takes it away with nil.
func (c *Collector) Attach(uplink *port.Uplink) {
	c.Lock()
	defer c.Unlock()
	c.uplink = uplink
	c.poller.Attach(uplink)
	c.discovery.fullAt, c.discovery.useSA, c.discovery.avoid = time.Time{}, false, nil
	c.discovery.wake.send()
}

// Client returns the MAD client, or nil while the local port is not open.
func (c *Collector) Client() *mad.Client {
	c.Lock()
	defer c.Unlock()
	if c.uplink == nil {
		return nil
	}
	return c.uplink.Client
}

// Ports returns the monitored ports in order of instance. The lock must be held.
// The slice never changes; a new one takes its place.
func (c *Collector) Ports() []*Port { return c.ports }

// Topology returns the last discovery, or nil, and its time. The lock must be held.
func (c *Collector) Topology() (*fabric.Topology, time.Time) { return c.topology, c.discovered }

// Names returns the node name map. The lock must be held.
func (c *Collector) Names() fabric.Names { return c.names }

// Manager returns the subnet manager. The lock must be held.
func (c *Collector) Manager() Manager { return c.manager }

// InTouch reports whether what was last discovered can still be vouched for.
// The lock must be held.
func (c *Collector) InTouch() bool {
	if c.topology == nil || c.uplink == nil || c.discovery.failing {
		return false
	}
	// A sweep may have seen the local link go down since.
	_, up := c.poller.Subnet()
	return up || c.topology.Origin.State == mad.StateInit || c.sweeper.last.End.Before(c.discovered)
}

// signal wakes a goroutine without ever waiting for it.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// sleep waits for the signal, for the end of ctx, or until a time, which may be zero for never.
func (s signal) sleep(ctx context.Context, until time.Time) {
	var due <-chan time.Time
	if !until.IsZero() {
		due = time.After(time.Until(until))
	}
	select {
	case <-ctx.Done():
	case <-s:
	case <-due:
	}
}

// Claims keeps two collectors of one agent from sweeping the same fabric, as
// they would if both ports of an adapter were named and cabled to it.
type Claims struct {
	mu     sync.Mutex
	owners map[*Collector]*fabric.Topology
}

// claim returns the collector that has the fabric already, or nil if c may take it.
func (claims *Claims) claim(c *Collector, topology *fabric.Topology) *Collector {
	claims.mu.Lock()
	defer claims.mu.Unlock()
	for other, theirs := range claims.owners {
		if origin := theirs.Port(topology.Origin.Place()); other != c && origin != nil && origin.Peer != nil {
			delete(claims.owners, c)
			return other
		}
	}
	if claims.owners == nil {
		claims.owners = map[*Collector]*fabric.Topology{}
	}
	claims.owners[c] = topology
	return nil
}

func (claims *Claims) release(c *Collector) {
	claims.mu.Lock()
	defer claims.mu.Unlock()
	delete(claims.owners, c)
}
