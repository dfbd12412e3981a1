// Package monitor decides what the agent watches. It matches the config against
// the devices that are present, as both change, and keeps a poller on each local
// port in use and a collector on each fabric.
package monitor

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"pmdaib/internal/collector"
	"pmdaib/internal/config"
	"pmdaib/internal/device/attach"
	"pmdaib/internal/device/host"
	"pmdaib/internal/port"
	"pmdaib/mad"
)

// How often the devices are listed: at most this often for clients, and in the
// background while some config line depends on one, or while none does.
const (
	rescanForClients = time.Second
	rescanBusy       = 2 * time.Second
	rescanIdle       = time.Minute
)

// Options are what a Monitor keeps for life.
type Options struct {
	// Ibsim names a simulator's socket, to use in place of this machine's devices.
	Ibsim string
	// The numbers of adapters, of local and configured ports, and of fabric ports.
	Adapters, Ports, FabricPorts collector.Numbers
	// StateDir is where baselines are kept.
	StateDir string
	// Swept is told how long each sweep of a fabric took.
	Swept func(time.Duration)
	Log   *zap.Logger
}

// Monitor is everything that the agent watches.
//
// It serves one caller at a time: hold Lock around the use of any other method
// but Close, and of the adapters and ports. The state of a port also changes in
// the background, under State. One goroutine, ended by Close, looks for devices.
type Monitor struct {
	sync.Mutex
	// State guards each Port.State. Take it after the monitor itself.
	State  sync.Mutex
	Policy *port.Policy

	options Options
	config  *config.Config
	key     mad.Key
	source  *attach.Source
	scanned time.Time
	scanErr string

	devices     []*host.Device
	generations []uint64 // of devices, which can change in place
	adapters    []*Adapter
	ports       []*Port
	uplinks     map[config.Via]*uplink
	collectors  []*collector.Collector
	claims      collector.Claims
	sources     map[portID]*sourceChoice
	retired     mad.Stats // of the clients that have been closed
	closed      bool
	unsettled   bool // a port is still waiting for its source
	started     bool // devices found from now on are new

	groups []port.Group
	stop   context.CancelFunc
	nudge  chan struct{}
	done   chan struct{}
}

// Adapter is an RDMA device of this machine.
type Adapter struct {
	Instance int32
	*host.Device
}

// New starts a monitor.
func New(options Options, cfg *config.Config) *Monitor {
	ctx, stop := context.WithCancel(context.Background())
	m := &Monitor{
		Policy: port.NewPolicy(), options: options,
		uplinks: map[config.Via]*uplink{}, sources: map[portID]*sourceChoice{},
		stop: stop, nudge: make(chan struct{}, 1), done: make(chan struct{}),
	}
	m.Apply(cfg)
	m.started = true
	go m.watchDevices(ctx)
	return m
}

// Apply changes the config. Ports that stay keep their totals.
func (m *Monitor) Apply(cfg *config.Config) {
	m.config = cfg
	rules := m.Policy.Rules()
	rules.ClearWatched, rules.ClearDiscovered = cfg.Clear >= config.ClearPorts, cfg.Clear == config.ClearAll
	m.SetRules(rules)

	if key := m.managementKey(); m.source == nil || key != m.key {
		m.closeSource()
		m.key = key
		m.source = attach.NewSource(attach.Options{
			Ibsim:   m.options.Ibsim,
			Include: func(device string) bool { return m.config.WantsDevice(device) },
			Client:  mad.Options{MKey: key},
		})
	}
	m.applyFabrics()
	m.scan(true)
	select {
	case m.nudge <- struct{}{}:
	default:
	}
}

// Config returns the config in force.
func (m *Monitor) Config() *config.Config { return m.config }

// SetRules changes when hardware counters are cleared.
func (m *Monitor) SetRules(rules port.Rules) {
	m.Policy.SetRules(rules)
	for _, u := range m.uplinks {
		u.poller.Wake()
	}
}

func (m *Monitor) managementKey() mad.Key {
	key, err := m.config.ManagementKey()
	if err != nil { // what could be read still applies
		m.options.Log.Warn("reading the M_Key", zap.Error(err))
	}
	return key
}

func (m *Monitor) applyFabrics() {
	var collectors []*collector.Collector
	for _, via := range m.config.Fabrics {
		u := m.uplink(via)
		if u.collector == nil {
			u.collector = collector.New(collector.Options{
				Via: via, Policy: m.Policy, Numbers: m.options.FabricPorts, Claims: &m.claims,
				StateDir: m.options.StateDir, Swept: m.options.Swept, Log: u.log,
			}, m.config)
			u.collector.Attach(u.attached)
		} else {
			u.collector.Apply(m.config)
		}
		collectors = append(collectors, u.collector)
	}
	for _, u := range m.uplinks {
		if u.collector != nil && !slices.Contains(collectors, u.collector) {
			u.collector.Close()
			u.collector = nil
		}
	}
	m.collectors = collectors
}

// Adapters returns the devices in order of instance.
func (m *Monitor) Adapters() []*Adapter { return m.adapters }

// Ports returns the local or configured ports in order of instance.
func (m *Monitor) Ports() []*Port { return m.ports }

// Collectors returns one collector for each fabric line, in the config's order.
// The slice never changes, and they may be used without the monitor's lock.
func (m *Monitor) Collectors() []*collector.Collector { return m.collectors }

// ReadFiles loads the sysfs values that have been wanted.
func (m *Monitor) ReadFiles() { m.source.Read() }

// Stats returns the MAD counts of all clients, past and present.
func (m *Monitor) Stats() mad.Stats {
	total := m.retired
	for _, u := range m.uplinks {
		if u.conn != nil {
			total = addStats(total, u.conn.Stats())
		}
	}
	return total
}

func addStats(a, b mad.Stats) mad.Stats {
	return mad.Stats{Sent: a.Sent + b.Sent, SMPs: a.SMPs + b.SMPs, Retries: a.Retries + b.Retries, Timeouts: a.Timeouts + b.Timeouts}
}

// Rescan notices devices that have come, gone or been reloaded. Call it before
// wanting sysfs values.
func (m *Monitor) Rescan() {
	broken := false
	for _, u := range m.uplinks {
		broken = broken || u.conn != nil && u.conn.Err() != nil
	}
	if !m.closed && (broken || time.Since(m.scanned) >= rescanForClients) {
		m.scan(false)
	}
}

func (m *Monitor) scan(configChanged bool) {
	m.scanned = time.Now()
	devices, err := m.source.Devices()
	if text := errorText(err); text != m.scanErr {
		if m.scanErr = text; err != nil {
			m.options.Log.Warn("listing the devices", zap.Error(err))
		}
	}
	generations := make([]uint64, len(devices))
	for i, device := range devices {
		generations[i] = device.Generation
	}
	changed := configChanged || !slices.Equal(devices, m.devices) || !slices.Equal(generations, m.generations)
	if m.devices, m.generations = slices.Clone(devices), generations; changed {
		m.listAdapters()
	}
	for _, u := range m.uplinks {
		m.reopen(u)
	}
	if changed || m.unsettled {
		m.listPorts()
	}
	for _, numbers := range []collector.Numbers{m.options.Adapters, m.options.Ports} {
		numbers.Save()
	}
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

func (m *Monitor) listAdapters() {
	m.adapters = nil
	for _, device := range m.devices {
		if instance, ok := m.options.Adapters.Number(device.Name); ok {
			m.adapters = append(m.adapters, &Adapter{instance, device})
		}
	}
	slices.SortFunc(m.adapters, func(a, b *Adapter) int { return cmp.Compare(a.Instance, b.Instance) })
}

func (m *Monitor) watchDevices(ctx context.Context) {
	defer close(m.done)
	for {
		m.Lock()
		m.Rescan()
		period := rescanIdle
		if len(m.collectors) > 0 || m.unsettled || m.missingUplink() {
			period = rescanBusy
		}
		m.Unlock()
		select {
		case <-ctx.Done():
			return
		case <-m.nudge:
		case <-time.After(period):
		}
	}
}

// Close ends all background work and closes the devices. The lock must not be held.
func (m *Monitor) Close() {
	m.stop()
	<-m.done
	m.Lock()
	defer m.Unlock()
	m.closed = true
	for _, u := range m.uplinks {
		if u.collector != nil {
			u.collector.Close()
			u.collector = nil
		}
		u.poller.Close()
	}
	m.closeSource()
}

func (m *Monitor) closeSource() {
	for _, u := range m.uplinks {
		m.disconnect(u)
	}
	if m.source != nil {
		_ = m.source.Close() // nothing was written through it
	}
}
