package read

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"pmdaib/internal/carry"
	"pmdaib/internal/config"
	"pmdaib/internal/device/attach"
	"pmdaib/internal/device/host"
	"pmdaib/internal/pace"
	"pmdaib/internal/snapshot"
	"pmdaib/internal/store"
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
	// Devices returns this machine's devices, or a simulator's.
	Devices func(include func(device string) bool, client mad.Options) Devices
	// The numbers of adapters, of local and configured ports, and of fabric ports.
	Adapters, Ports, FabricPorts *store.Numbers
	State                        store.Folder
	// EveryPort has the ports of switches swept even if they were never seen linked.
	EveryPort bool
	// OneSweep says that no other will follow. So the FEC blocks cannot take turns, and no tick is needed.
	OneSweep bool
	// Swept is told how long each sweep of a fabric took. It must be quick.
	Swept func(time.Duration)
	Log   *zap.Logger
}

// Devices is what a Monitor needs of an [attach.Source].
type Devices interface {
	Devices() ([]*host.Device, error)
	Open(*host.Port) (*attach.Conn, error)
	Read()
	KeepTotalsIn(*carry.Book)
	FollowWraps(wake pace.Signal) bool
	Close() error
}

// Monitor is everything that the agent watches. It matches the config against
// the devices that are present, as both change. It is safe for concurrent use.
//
// It owns a goroutine that looks for devices and follows their counts' wraps, one that saves the links of
// local and configured ports and one that saves the book of totals, all ended by Finish or Close.
type Monitor struct {
	*core
	options    Options
	collectors atomic.Pointer[[]*Collector]
	rescan     pace.Signal
	// closeBook saves the totals for the last time. It must follow the collectors, which leave their last readings there.
	closeBook func()
	finishing sync.Once

	// turn guards the rest. It is held for the whole of a session, and is taken before the core's lock.
	turn   pace.Turn
	config *config.Config
	key    mad.Key
	// portKeys has its problems logged once, by way of keyProblems.
	portKeys    config.PortKeys
	keyProblems string
	source      Devices
	scanned     time.Time
	scanErr     string
	relist      bool // the ports are to be listed again, whether or not a device has changed

	devices     []*host.Device
	generations []uint64 // of devices, which can change in place
	host        snapshot.Host
	ports       []*hostPort // in the order of host.Ports; changed under both locks
	uplinks     map[config.Via]*uplink
	unpolled    map[portID]*port // the local ports that take no MADs
	links       *store.HostLinks
}

// NewMonitor starts a monitor.
func NewMonitor(options Options, cfg *config.Config) *Monitor {
	m := &Monitor{
		core: newCore(context.Background()), options: options, turn: pace.NewTurn(), rescan: pace.NewSignal(),
		uplinks: map[config.Via]*uplink{}, unpolled: map[portID]*port{}, links: options.State.HostLinks(options.Log),
	}
	m.book = options.State.Totals(options.Log)
	m.Apply(cfg)
	ctx, stop := context.WithCancel(context.Background())
	var keeping sync.WaitGroup
	keeping.Go(func() { options.State.KeepTotals(ctx, m.book, options.Log) })
	m.closeBook = func() {
		stop()
		keeping.Wait()
	}
	m.tasks.Go(m.watchDevices)
	m.tasks.Go(m.keepSavingLinks)
	return m
}

// Apply changes the config. Ports that stay keep their totals.
func (m *Monitor) Apply(cfg *config.Config) {
	m.turn.Lock()
	defer m.turn.Unlock()
	m.config = cfg
	m.changeRules(func() { m.clear, m.interval = cfg.Clear, cfg.Sweep })

	key, err := cfg.ManagementKey()
	if err != nil { // What could be read still applies.
		m.options.Log.Warn("reading the M_Key", zap.Error(err))
	}
	if m.source == nil || key != m.key {
		m.closeSource()
		m.key = key
		m.source = m.options.Devices(func(device string) bool { return m.config.WantsDevice(device) }, mad.Options{MKey: key, Keyring: &m.portKeys.Ring})
		m.source.KeepTotalsIn(m.book)
	}
	m.locked(m.applyFabrics)
	m.relist = true
	m.scan()
	m.rescan.Send()
}

func (m *Monitor) changeRules(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
	for _, u := range m.uplinks {
		for _, n := range u.nodes {
			n.schedule()
		}
	}
}

func (m *Monitor) applyFabrics() {
	var collectors []*Collector
	for _, via := range m.config.Fabrics {
		if u := m.uplinkAt(via); u.collector == nil {
			newCollector(u.poller, via, &m.options, m.config)
		} else {
			u.collector.apply(m.config)
		}
		collectors = append(collectors, m.uplinks[via].collector)
	}
	m.collectors.Store(&collectors)
	for _, u := range m.uplinks {
		if u.collector != nil && !slices.Contains(collectors, u.collector) {
			u.collector.close()
		}
	}
}

// Collectors returns one for each fabric line, in the config's order. It never waits.
func (m *Monitor) Collectors() []*Collector { return *m.collectors.Load() }

// rescanIfDue notices devices that have come, gone or been reloaded.
func (m *Monitor) rescanIfDue() {
	broken := false
	for _, u := range m.uplinks {
		broken = broken || u.uplink != nil && u.uplink.Err() != nil
	}
	if m.ctx.Err() == nil && (broken || time.Since(m.scanned) >= rescanForClients) {
		m.scan()
	}
}

func (m *Monitor) scan() {
	m.scanned = time.Now()
	m.followKeys()
	devices, err := m.source.Devices()
	if err != nil && err.Error() != m.scanErr {
		m.options.Log.Warn("listing the devices", zap.Error(err))
	}
	m.scanErr = errorText(err)
	generations := make([]uint64, len(devices))
	for i, device := range devices {
		generations[i] = device.Generation
	}
	changed := m.relist || !slices.Equal(devices, m.devices) || !slices.Equal(generations, m.generations)
	m.devices, m.generations, m.relist = slices.Clone(devices), generations, false
	if changed {
		m.listAdapters()
	}
	for _, u := range m.uplinks {
		if changed {
			u.retry.Reset()
		}
		m.reopen(u)
	}
	if changed {
		m.listPorts()
	}
	m.options.Adapters.Save()
	m.options.Ports.Save()
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

func (m *Monitor) listAdapters() {
	var adapters []snapshot.Adapter
	for _, device := range m.devices {
		if instance, ok := m.options.Adapters.Number(device.Name); ok {
			adapters = append(adapters, snapshot.Adapter{Instance: instance, Device: device})
		}
	}
	slices.SortFunc(adapters, func(a, b snapshot.Adapter) int { return cmp.Compare(a.Instance, b.Instance) })
	m.host.Adapters = adapters
}

func (m *Monitor) watchDevices() {
	for m.ctx.Err() == nil {
		m.turn.Lock()
		m.rescanIfDue()
		period := rescanIdle
		if m.source.FollowWraps(m.rescan) {
			period = host.WrapInterval
		}
		for _, u := range m.uplinks {
			if u.collector != nil || u.inUse && u.uplink == nil && len(m.config.Ports) > 0 {
				period = rescanBusy
			}
		}
		m.turn.Unlock()
		m.rescan.Wait(m.ctx, time.Now().Add(period))
	}
}

// Finish ends all background work and saves what is to outlast a restart. It leaves the devices open.
func (m *Monitor) Finish() { m.finishing.Do(m.finish) }

// Close finishes, and closes the devices.
func (m *Monitor) Close() {
	m.Finish()
	m.turn.Lock()
	defer m.turn.Unlock()
	m.closeSource()
}

func (m *Monitor) finish() {
	m.close()
	m.turn.Lock()
	defer m.turn.Unlock()
	for _, c := range m.Collectors() {
		m.locked(c.close)
	}
	m.closeBook()
}

func (m *Monitor) closeSource() {
	for _, u := range m.uplinks {
		m.disconnect(u)
	}
	if m.source != nil {
		_ = m.source.Close() // Nothing was written through it.
	}
}
