package read

import (
	"slices"
	"strings"

	"go.uber.org/zap"

	"pmdaib/internal/config"
	"pmdaib/internal/device/host"
	"pmdaib/internal/store"
	"pmdaib/mad"
)

// An adapter that drops out of sysfs has failed, if a link of its was up. Its
// ports stay listed, as down, until it is back or the loss is accepted.

// lostPorts returns the lines that would name such ports.
func (m *Monitor) lostPorts() (lines []config.Port) {
	for _, link := range m.links.All() {
		if link.Expected && link.Seat.Fixed && m.config.WantsDevice(link.Seat.Device) && !m.isSucceeded(&link) {
			via := config.Via{Device: link.Seat.Device, Port: link.Number}
			lines = append(lines, config.Port{Name: link.Instance, GUID: mad.GUID(link.GUID), Number: link.Number, Via: via})
		}
	}
	slices.SortFunc(lines, func(a, b config.Port) int { return strings.Compare(a.Name, b.Name) })
	return lines
}

// isSucceeded reports whether a present device has taken the place of a link's.
func (m *Monitor) isSucceeded(link *store.Link) bool {
	for _, device := range m.devices {
		for _, local := range device.Ports {
			if local.Succeeds(host.Seat(link.Seat), mad.GUID(link.GUID)) {
				return true
			}
		}
	}
	return false
}

// lose gives a lost port the state that it had, with its link down.
func (m *Monitor) lose(p *hostPort) {
	link, _ := m.links.Recall(p.Name, p.GUID, p.Number)
	p.seat, p.state = host.Seat(link.Seat), newUnpolledPort(p.Number)
	p.state.recall(&link)
	i := slices.IndexFunc(m.ports, func(old *hostPort) bool { return old.Name == p.Name })
	if i >= 0 {
		p.state = m.ports[i].state
	}
	if i < 0 || !m.ports[i].lost {
		m.options.Log.Error("the port's adapter has gone, so its link has failed", zap.String("port", p.Name))
	}
	p.state.setLink(mad.StateDown, 0, mad.Link{})
	m.unsaved.Send()
}
