package attach

import (
	"errors"
	"fmt"
	"strings"

	"pmdaib/internal/device/host"
	"pmdaib/mad"
)

// ErrNoDevices reports a machine without RDMA hardware, or without its driver.
var ErrNoDevices = errors.New("no RDMA device")

// Find picks a port, where "" is any device and 0 is any port. It prefers the
// first InfiniBand port that is active, then one with a link, then any.
func (s *Source) Find(device string, number uint8) (*host.Port, error) {
	devices, err := s.Devices()
	if err != nil {
		return nil, err
	}
	if len(devices) == 0 {
		return nil, fmt.Errorf("%w in %s: load the adapter's driver (such as `modprobe mlx5_ib`), "+
			"or name a simulator with --ibsim", ErrNoDevices, s.host.DeviceDir())
	}
	var all, matching, usable []*host.Port
	for _, d := range devices {
		named := device == "" || device == d.Name || d.Twin != nil && device == d.Twin.Name
		for _, p := range d.Ports {
			all = append(all, p)
			if named && (number == 0 || number == p.Number) {
				matching = append(matching, p)
				if p.Kind == host.InfiniBand {
					usable = append(usable, p)
				}
			}
		}
	}
	switch {
	case len(matching) == 0:
		return nil, fmt.Errorf("no %s; there is %s", describeChoice(device, number), describePorts(all))
	case len(usable) == 0:
		return nil, fmt.Errorf("%w, and there is only %s", host.ErrNotInfiniBand, describePorts(matching))
	default:
		return s.best(usable), nil
	}
}

func (s *Source) best(ports []*host.Port) *host.Port {
	if len(ports) == 1 {
		return ports[0]
	}
	for _, p := range ports {
		p.State.Want()
	}
	s.Read()
	best := ports[0]
	for _, p := range ports {
		if rank(p) > rank(best) {
			best = p
		}
	}
	return best
}

func rank(p *host.Port) int {
	switch state, _ := p.State.Get(); state {
	case mad.StateActive:
		return 2
	case mad.StateInit, mad.StateArmed:
		return 1
	default:
		return 0
	}
}

func describeChoice(device string, number uint8) string {
	switch {
	case number == 0:
		return fmt.Sprintf("device %q", device)
	case device == "":
		return fmt.Sprintf("port %d on any device", number)
	default:
		return fmt.Sprintf("port %d on a device %q", number, device)
	}
}

func describePorts(ports []*host.Port) string {
	const most = 12
	var names []string
	for _, p := range ports[:min(len(ports), most)] {
		names = append(names, fmt.Sprintf("%s (%s)", p, p.Kind))
	}
	if len(ports) > most {
		names = append(names, fmt.Sprintf("and %d more", len(ports)-most))
	}
	return strings.Join(names, ", ")
}
