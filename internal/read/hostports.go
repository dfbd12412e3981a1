package read

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"

	"pmdaib/internal/config"
	"pmdaib/internal/device/host"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// umadGrace is how long after a device appears its umad file may follow.
const umadGrace = 3 * time.Second

// hostPort is a local or configured port.
type hostPort struct {
	*snapshot.HostPort
	state *port
	// waiting says that it is read neither way, as its umad file may still be coming.
	waiting bool
}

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
	sysfs     *port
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
	var ports []*hostPort
	for _, line := range lines {
		if instance, ok := m.options.Ports.Number(line.Name); ok {
			ports = append(ports, m.newPort(instance, line))
		}
	}
	slices.SortFunc(ports, func(a, b *hostPort) int { return cmp.Compare(a.Instance, b.Instance) })
	m.locked(func() { m.replacePorts(ports) })
	for _, u := range m.uplinks {
		m.reopen(u)
	}
}

func (m *Monitor) newPort(instance int32, line config.Port) *hostPort {
	p := &hostPort{HostPort: &snapshot.HostPort{Port: line, Instance: instance}}
	p.ByMAD = true
	if local := m.localPort(line.Via); local != nil && local.GUID == line.GUID && local.Number == line.Number {
		choice := m.chooseSource(local, line.Via)
		p.Local, p.ByMAD, p.state, p.waiting = local, choice.byMAD, choice.sysfs, !choice.byMAD && choice.sysfs == nil
	}
	if p.waiting {
		p.state = newSysfsPort(line.Number)
	}
	return p
}

func newSysfsPort(number uint8) *port {
	p := &port{roles: watched}
	p.Number = number
	p.ownWatch()
	return p
}

// chooseSource prefers MADs. Its choice has neither source while a new device's
// umad file may still be on its way.
func (m *Monitor) chooseSource(local *host.Port, via config.Via) *sourceChoice {
	id := idOf(local, via)
	choice := m.sources[id]
	if choice == nil {
		choice = &sourceChoice{}
		if m.running {
			choice.firstSeen = time.Now()
		}
		m.sources[id] = choice
	}
	if choice.byMAD || choice.sysfs != nil {
		return choice
	}
	err := host.ErrNotInfiniBand
	if local.Kind == host.InfiniBand {
		err = m.connect(m.uplinkAt(via))
	}
	final := errors.Is(err, host.ErrNotInfiniBand) || errors.Is(err, host.ErrCaptured)
	switch {
	case err == nil:
		choice.byMAD = true
	case !final && (time.Since(choice.firstSeen) < umadGrace || m.options.Simulated):
		m.unsettled = true
	default:
		choice.sysfs = newSysfsPort(local.Number)
		m.options.Log.Info("reading the port from sysfs", zap.Stringer("port", local), zap.Stringer("kind", local.Kind), zap.NamedError("because", err))
	}
	return choice
}

// replacePorts forgets those that the config no longer names. A local port whose
// device has gone is kept, so that its totals carry on if it comes back.
func (m *Monitor) replacePorts(ports []*hostPort) {
	listed := make(map[*port]bool, len(ports))
	m.host.Ports = nil
	for _, p := range ports {
		if p.ByMAD {
			u := m.uplinkAt(p.Via)
			u.inUse, p.state = true, u.watch(p.GUID, p.Number)
		}
		if link, known := m.links.Recall(p.Name, p.GUID, p.Number); known {
			p.state.recall(&link)
		}
		p.Timeout, listed[p.state], m.host.Ports = p.state.watch.timeout, true, append(m.host.Ports, p.HostPort)
	}
	for _, p := range m.ports {
		if p.ByMAD && !listed[p.state] && (p.Local == nil || m.localPort(p.Via) == p.Local) {
			m.uplinks[p.Via].unwatch(p.state)
		}
	}
	m.ports = ports
}
