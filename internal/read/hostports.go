package read

import (
	"cmp"
	"errors"
	"slices"

	"go.uber.org/zap"

	"pmdaib/internal/config"
	"pmdaib/internal/device/host"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// hostPort is a local or configured port.
type hostPort struct {
	*snapshot.HostPort
	state *port
	seat  host.Seat // of a local port
	// lost says that its adapter has dropped out of the machine.
	lost bool
}

// polled reports whether the port belongs to a poller, and so is read by MADs where they work.
func (p *hostPort) polled() bool { return p.state.node != nil && !p.lost }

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
	m.locked(m.rememberLinks)
	lines, lost := m.config.Ports, m.followAdapters()
	if len(lines) == 0 {
		lines = append(LocalLines(m.devices), lost...)
	}
	for _, u := range m.uplinks {
		u.inUse = false
	}
	var ports []*hostPort
	for _, line := range lines {
		if instance, ok := m.options.Ports.Number(line.Name); ok {
			p := &hostPort{HostPort: &snapshot.HostPort{Port: line, Instance: instance}}
			p.lost = slices.ContainsFunc(lost, func(other config.Port) bool {
				return other.Name == line.Name && other.GUID == line.GUID && other.Via == line.Via
			})
			if !p.lost {
				m.findLocal(p)
			}
			ports = append(ports, p)
		}
	}
	slices.SortFunc(ports, func(a, b *hostPort) int { return cmp.Compare(a.Instance, b.Instance) })
	m.locked(func() { m.replacePorts(ports) })
	for _, u := range m.uplinks {
		m.reopen(u)
	}
	m.locked(m.readUnpolledLinks)
}

// findLocal finds the port in sysfs, and gives it a state of its own if no MAD can ever read it.
func (m *Monitor) findLocal(p *hostPort) {
	local := m.localPort(p.Via)
	if local == nil || local.GUID != p.GUID || local.Number != p.Number {
		return
	}
	p.Local, p.seat = local, local.Seat()
	id, err := idOf(local, p.Via), host.ErrNotInfiniBand
	if m.unpolled[id] == nil && local.Kind == host.InfiniBand {
		err = m.connect(m.uplinkAt(p.Via))
	}
	if m.unpolled[id] == nil && (errors.Is(err, host.ErrNotInfiniBand) || errors.Is(err, host.ErrCaptured)) {
		m.unpolled[id] = newUnpolledPort(local.Number)
		m.options.Log.Info("reading the port from sysfs", zap.Stringer("port", local), zap.Stringer("kind", local.Kind), zap.NamedError("because", err))
	}
	p.state = m.unpolled[id]
}

func newUnpolledPort(number uint8) *port {
	p := &port{roles: watched}
	p.Number = number
	p.ownWatch()
	return p
}

// replacePorts forgets those that the config no longer names. A local port whose
// device has gone is kept, so that its totals carry on if it comes back.
func (m *Monitor) replacePorts(ports []*hostPort) {
	listed := make(map[*port]bool, len(ports))
	m.host.Ports = nil
	for _, p := range ports {
		if p.lost {
			m.lose(p)
		} else if p.state == nil {
			u := m.uplinkAt(p.Via)
			u.inUse, p.state = true, u.watch(p.GUID, p.Number)
		}
		if link, known := m.links.Recall(p.Name, p.GUID, p.Number); known {
			p.state.recall(&link, 0, true)
			p.state.watch.recalled = true
		}
		p.ByMAD, p.Timeout, listed[p.state] = p.polled(), p.state.watch.timeout, true
		m.host.Ports = append(m.host.Ports, p.HostPort)
	}
	for _, p := range m.ports {
		if !listed[p.state] {
			m.settle(p)
		}
		if p.polled() && !listed[p.state] && (p.Local == nil || m.localPort(p.Via) == p.Local) {
			m.uplinks[p.Via].unwatch(p.state)
		}
	}
	m.ports = ports
	m.unsaved.Send()
}
