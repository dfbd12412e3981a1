package read

import (
	"cmp"
	"fmt"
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

// followAdapters keeps each local port's record with its hardware, and returns the
// lines that would name the lost ports. When a card is missing at boot, its name
// and even its bus may pass to the next one.
func (m *Monitor) followAdapters() (lost []config.Port) {
	var kept []store.Link
	links := m.links.All()
	for _, link := range links {
		if link.Seat.Device == "" {
			kept = append(kept, link)
			continue
		}
		via, guid := config.Via{Device: link.Seat.Device, Port: link.Number}, mad.GUID(link.GUID)
		spareName := fmt.Sprintf("%s:%d", cmp.Or(link.Seat.Bus, guid.String()), link.Number)
		mayRename := len(m.config.Ports) == 0 && (link.Instance == via.String() || link.Instance == spareName)
		heir := m.successor(&link, links)
		failed := heir == nil && link.Expected && link.Seat.Fixed
		switch {
		case heir != nil && (heir.GUID != guid || heir.Number != link.Number):
			continue // It has been replaced.
		case !mayRename:
		case heir != nil:
			link.Instance, link.Seat = heir.String(), store.Seat(heir.Seat())
		case m.localPort(via) == nil:
		case failed:
			link.Instance = spareName
		default:
			continue // Its name is taken, and it is not missed.
		}
		kept = append(kept, link)
		if failed && m.config.WantsDevice(via.Device) {
			lost = append(lost, config.Port{Name: link.Instance, GUID: guid, Number: link.Number, Via: via})
		}
	}
	m.links.Replace(kept)
	slices.SortFunc(lost, func(a, b config.Port) int { return strings.Compare(a.Name, b.Name) })
	return lost
}

// successor returns the port that a record is of, or that has taken its place, or nil.
func (m *Monitor) successor(link *store.Link, all []store.Link) *host.Port {
	var byGUID, bySeat *host.Port
	for _, device := range m.devices {
		for _, local := range device.Ports {
			isOf := func(l store.Link) bool {
				return l.Seat.Device != "" && l.GUID != 0 && mad.GUID(l.GUID) == local.GUID && l.Number == local.Number
			}
			switch seated := local.Succeeds(host.Seat(link.Seat)); {
			case seated && isOf(*link): // The members of an Ethernet bond share a GUID.
				return local
			case isOf(*link):
				byGUID = local
			case slices.ContainsFunc(all, isOf): // A survivor replaces no other card.
			case seated && (bySeat == nil || local.Number == link.Number):
				bySeat = local
			}
		}
	}
	return cmp.Or(byGUID, bySeat)
}

// lose gives a lost port the state that it had, with its link down.
func (m *Monitor) lose(p *hostPort) {
	link, _ := m.links.Recall(p.Name, p.GUID, p.Number)
	p.seat, p.state = host.Seat(link.Seat), newUnpolledPort(p.Number)
	p.state.recall(&link, 0, true)
	i := slices.IndexFunc(m.ports, func(old *hostPort) bool { return old.Name == p.Name })
	if i >= 0 {
		p.state = m.ports[i].state
	}
	if i < 0 || !m.ports[i].lost {
		m.options.Log.Error("the port's adapter has gone, so its link has failed", zap.String("port", p.Name))
	}
	p.state.setLink(mad.StateDown, 0, mad.Link{})
}
