package monitor

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"

	"pmdaib/internal/config"
	"pmdaib/internal/device/host"
	"pmdaib/internal/port"
	"pmdaib/mad"
)

// umadGrace is how long after a device appears its umad file may follow.
const umadGrace = 3 * time.Second

// Port is a local or configured port.
type Port struct {
	Instance int32
	Name     string
	GUID     mad.GUID // 0 if it has none
	Number   uint8
	Via      config.Via
	// Local is the port in sysfs. It is nil for a port of another node.
	Local *host.Port
	// State has no Node if the port is read from sysfs.
	State *port.Port

	poller *port.Poller // nil if it is read from sysfs
}

// ByMAD reports whether the counters come from MADs, as opposed to sysfs.
func (p *Port) ByMAD() bool { return p.poller != nil }

type portID struct {
	via  config.Via
	guid mad.GUID
	kind host.Kind
}

// idOf leaves out the GUID of any port but a physical InfiniBand one. Another's
// follows its addresses, and may be missing for a while after a driver reload.
func idOf(local *host.Port, via config.Via) portID {
	if local.Kind != host.InfiniBand {
		return portID{via: via, kind: local.Kind}
	}
	return portID{via, local.GUID, local.Kind}
}

// sourceChoice is where a local port's counters come from. It is made once: the
// two sources need not agree, so one series must never mix them.
type sourceChoice struct {
	firstSeen time.Time
	byMAD     bool
	sysfs     *port.Port
}

// LocalLines returns the config lines that name the local ports.
func LocalLines(devices []*host.Device) []config.Port {
	var lines []config.Port
	for _, device := range devices {
		for _, local := range device.Ports {
			via := config.Via{Device: device.Name, Port: local.Number}
			lines = append(lines, config.Port{Name: local.String(), GUID: local.GUID, Number: local.Number, Via: via})
		}
	}
	return lines
}

// listPorts works out the ports from the config and the devices.
func (m *Monitor) listPorts() {
	lines := m.config.Ports
	if len(lines) == 0 {
		lines = LocalLines(m.devices)
	}
	m.unsettled = false
	for _, u := range m.uplinks {
		u.inUse = false
	}
	before := m.ports
	m.ports = make([]*Port, 0, len(lines))
	for _, line := range lines {
		if instance, ok := m.options.Ports.Number(line.Name); ok {
			m.ports = append(m.ports, m.newPort(instance, line))
		}
	}
	slices.SortFunc(m.ports, func(a, b *Port) int { return cmp.Compare(a.Instance, b.Instance) })
	m.dropUnlisted(before)
	for _, u := range m.uplinks {
		m.reopen(u)
		u.poller.Wake()
	}
}

func (m *Monitor) newPort(instance int32, line config.Port) *Port {
	p := &Port{Instance: instance, Name: line.Name, GUID: line.GUID, Number: line.Number, Via: line.Via}
	if local := m.localPort(line.Via); local != nil && local.GUID == line.GUID && local.Number == line.Number {
		p.Local = local
		if choice := m.chooseSource(local, line.Via); !choice.byMAD {
			p.State = cmp.Or(choice.sysfs, &port.Port{Number: line.Number, Timeout: mad.DefaultTimeout})
			return p
		}
	}
	u := m.uplink(line.Via)
	u.inUse, p.poller = true, u.poller
	m.State.Lock()
	defer m.State.Unlock()
	p.State = u.poller.Port(line.GUID, line.Number, port.Watched)
	return p
}

// chooseSource prefers MADs. Its choice has neither source while a new device's
// umad file may still be on its way.
func (m *Monitor) chooseSource(local *host.Port, via config.Via) *sourceChoice {
	id := idOf(local, via)
	choice := m.sources[id]
	if choice == nil {
		choice = &sourceChoice{}
		if m.started {
			choice.firstSeen = time.Now()
		}
		m.sources[id] = choice
	}
	if choice.byMAD || choice.sysfs != nil {
		return choice
	}
	err := host.ErrNotInfiniBand
	if local.Kind == host.InfiniBand {
		err = m.connect(m.uplink(via))
	}
	final := errors.Is(err, host.ErrNotInfiniBand) || errors.Is(err, host.ErrCaptured)
	switch {
	case err == nil:
		choice.byMAD = true
	case !final && (time.Since(choice.firstSeen) < umadGrace || m.options.Ibsim != ""):
		m.unsettled = true
	default:
		choice.sysfs = &port.Port{Number: local.Number, Timeout: mad.DefaultTimeout}
		m.options.Log.Info("reading the port from sysfs", zap.Stringer("port", local), zap.Stringer("kind", local.Kind), zap.NamedError("because", err))
	}
	return choice
}

// dropUnlisted forgets the ports that the config no longer names. A local port
// whose device has gone is kept, so that its totals carry on if it comes back.
func (m *Monitor) dropUnlisted(before []*Port) {
	listed := make(map[*port.Port]bool, len(m.ports))
	for _, p := range m.ports {
		listed[p.State] = true
	}
	m.State.Lock()
	defer m.State.Unlock()
	for _, p := range before {
		if p.ByMAD() && !listed[p.State] && (p.Local == nil || m.localPort(p.Via) == p.Local) {
			p.poller.Drop(p.State)
		}
	}
}
