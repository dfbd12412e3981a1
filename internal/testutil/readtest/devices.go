package readtest

import (
	"fmt"

	"pmdaib/internal/device/attach"
	"pmdaib/internal/device/host"
	"pmdaib/internal/sim"
	"pmdaib/mad"
)

// devices is a machine's adapters. It implements [read.Devices].
type devices struct {
	*host.Host
	machine   *Machine
	client    mad.Options
	described []*host.Device // nil while they are unplugged
}

func newDevices(m *Machine, client mad.Options) *devices {
	return &devices{Host: host.New(m.Sysfs, nil), machine: m, client: client}
}

func deviceName(adapter int) string { return fmt.Sprint("sim", adapter) }

func (d *devices) Devices() ([]*host.Device, error) {
	if d.machine.Sysfs != "" {
		return d.Host.Devices()
	}
	d.machine.mu.Lock()
	defer d.machine.mu.Unlock()
	if d.machine.unplugged {
		d.described = nil
		return nil, nil
	}
	for i := len(d.described); i < len(d.machine.Adapters); i++ {
		port := d.machine.Adapters[i]
		d.described = append(d.described, d.Describe(&host.Adapter{
			Name: deviceName(i), Node: port.NodeInfo(),
			PortInfo: func() (mad.PortInfo, error) { return port.PortInfo(), nil },
			PKeys:    func() ([mad.SMPDataSize]byte, error) { return [mad.SMPDataSize]byte{0xff, 0xff}, nil },
		}))
	}
	return d.described, nil
}

func (d *devices) Open(local *host.Port) (*attach.Conn, error) {
	for i, port := range d.machine.Adapters {
		if deviceName(i) != local.Device.Name {
			continue
		}
		if d.machine.OpenError != nil {
			if err := d.machine.OpenError(); err != nil {
				return nil, err
			}
		}
		return d.open(local, port), nil
	}
	return nil, host.ErrCaptured
}

func (d *devices) open(local *host.Port, port *sim.Port) *attach.Conn {
	var transport mad.Transport
	if d.machine.Transport != nil {
		transport = d.machine.Transport(port)
	} else {
		transport = port.Attach()
	}
	options := d.client
	options.Manager = func() (mad.LID, uint8) {
		info := port.PortInfo()
		return info.SMLID(), 0
	}
	return &attach.Conn{
		Client: mad.NewClient(transport, options), Device: local.Device.Name, Port: port.Number, GUID: port.GUID,
		HasSMI: true, FirstHop: port.Number, Subnet: local.NewSubnet(), Planarized: d.machine.Planarized,
	}
}

func (*devices) Close() error { return nil }
