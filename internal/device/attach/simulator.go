package attach

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"pmdaib/internal/device/host"
	"pmdaib/internal/device/ibsim"
	"pmdaib/mad"
)

// SimulatedDevice is the name of the adapter that stands for a simulator's node.
const SimulatedDevice = "ibsim0"

// simulator is the backend of an ibsim socket. ibsim has just ten slots for
// clients, so the first port that is opened shares the slot that describes the device.
type simulator struct {
	host    *host.Host
	options Options
	node    string

	conn   *ibsim.Conn // nil while detached
	lent   bool
	gone   *atomic.Bool // a control call on conn has failed
	device *host.Device
}

func (s *simulator) devices() ([]*host.Device, error) {
	if s.options.Include != nil && !s.options.Include(SimulatedDevice) {
		return nil, nil
	}
	if s.conn != nil {
		s.device.Ports[0].State.Want()
		s.host.Read()
		if s.gone.Load() {
			// The simulator has gone, so an error from closing says nothing new.
			_ = s.close()
		}
	}
	if s.conn == nil {
		if err := s.attach(); err != nil {
			return nil, err
		}
	}
	return []*host.Device{s.device}, nil
}

func (s *simulator) attach() error {
	adapter, err := s.identify()
	if err != nil {
		return err
	}
	conn, err := ibsim.Dial(s.options.Ibsim, s.node)
	if err != nil {
		return err
	}
	gone := new(atomic.Bool)
	adapter.PortInfo = func() (mad.PortInfo, error) {
		info, err := conn.PortInfo(0)
		if err != nil {
			gone.Store(true)
		}
		return info, err
	}
	adapter.PKeys = conn.PKeys
	s.conn, s.lent, s.gone, s.device = conn, false, gone, s.host.Describe(adapter)
	return nil
}

// identify asks who the node is. Only SMPs tell its description, and which of
// its ports this is; a node that guards them with an M_Key is attached anyway.
func (s *simulator) identify() (adapter *host.Adapter, err error) {
	conn, err := ibsim.Dial(s.options.Ibsim, s.node)
	if err != nil {
		return nil, err
	}
	client := mad.NewClient(conn, mad.Options{MKey: s.options.Client.MKey, Keyring: s.options.Client.Keyring})
	defer client.Close()

	vendor, vendorErr := conn.Vendor()
	node, nodeErr := conn.NodeInfo()
	if err := errors.Join(vendorErr, nodeErr); err != nil {
		return nil, fmt.Errorf("ibsim socket %q: %w", s.options.Ibsim, err)
	}
	adapter = &host.Adapter{
		Name: SimulatedDevice, Model: "simulator", Node: node,
		Firmware: fmt.Sprintf("%x", vendor.Firmware), Revision: fmt.Sprintf("%x", vendor.Revision),
	}
	info, description := mad.DirectedGet("", mad.AttrNodeInfo, 0), mad.DirectedGet("", mad.AttrNodeDescription, 0)
	info.To, description.To = node.PortGUID(), node.PortGUID()
	// A node with an M_Key counts each refused try as a violation, so there are few.
	description.Tries = 2
	batch := client.NewBatch()
	batch.Go(info, func(reply *mad.Reply, err error) {
		if err == nil {
			adapter.Node = mad.NodeInfo(reply.Data)
		}
	})
	batch.Go(description, func(reply *mad.Reply, _ error) { adapter.Description = mad.Description(reply.Data) })
	return adapter, batch.Wait(context.Background()) // the client's timeout bounds it
}

func (s *simulator) open(port *host.Port) (Link, error) {
	conn := s.conn
	if conn == nil || s.lent {
		var err error
		conn, err = ibsim.Dial(s.options.Ibsim, s.node)
		if err != nil {
			return Link{}, err
		}
	}
	s.lent = true
	return Link{transport: conn, firstHop: port.Number, openForReports: s.openForReports}, nil
}

// openForReports never takes the place that a subnet manager at this node needs.
func (s *simulator) openForReports(subnet *host.Subnet) (mad.Transport, error) {
	own, _ := subnet.Address()
	if manager, _ := subnet.Manager(); manager == own || !manager.Assigned() {
		return nil, errors.New("a simulator gives notices only to another node than the subnet manager's")
	}
	return ibsim.DialForReports(s.options.Ibsim, s.node)
}

func (s *simulator) close() error {
	conn := s.conn
	if conn == nil {
		return nil
	}
	s.conn = nil
	return conn.Close()
}
