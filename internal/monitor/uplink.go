package monitor

import (
	"errors"
	"strings"

	"go.uber.org/zap"

	"pmdaib/internal/collector"
	"pmdaib/internal/config"
	"pmdaib/internal/device/attach"
	"pmdaib/internal/device/host"
	"pmdaib/internal/port"
	"pmdaib/mad"
)

var errAbsent = errors.New("no such device or port; it is picked up if it appears")

// uplink is a local port through which MADs are sent. It outlives its device,
// so that totals carry on after a driver is reloaded. Its poller and its
// collector share one client, and so one set of limits.
type uplink struct {
	via       config.Via
	log       *zap.Logger
	poller    *port.Poller
	collector *collector.Collector // nil without a fabric line
	inUse     bool                 // by some port of the poller

	local      *host.Port // what conn was opened on
	generation uint64     // of its device, at that time
	conn       *attach.Conn
	attached   *port.Uplink
	problem    string
}

func (m *Monitor) uplink(via config.Via) *uplink {
	u := m.uplinks[via]
	if u == nil {
		u = &uplink{via: via, log: m.options.Log.With(zap.Stringer("via", via))}
		u.poller = port.NewPoller(&m.State, m.Policy, u.log)
		m.uplinks[via] = u
	}
	return u
}

func (u *uplink) wanted() bool { return u.inUse || u.collector != nil }

func (m *Monitor) missingUplink() bool {
	for _, u := range m.uplinks {
		if u.wanted() && u.conn == nil {
			return true
		}
	}
	return false
}

func (m *Monitor) localPort(via config.Via) *host.Port {
	for _, device := range m.devices {
		if device.Name == via.Device {
			return device.Port(via.Port)
		}
	}
	return nil
}

// reopen brings the uplink's connection in line with its device.
func (m *Monitor) reopen(u *uplink) {
	if u.conn != nil && (!u.wanted() || u.local != m.localPort(u.via) || u.local.Device.Generation != u.generation || u.conn.Err() != nil) {
		m.disconnect(u)
	}
	if !u.wanted() {
		return
	}
	err := m.connect(u)
	if text := errorText(err); text != u.problem {
		if u.problem = text; err != nil {
			u.log.Warn("cannot send MADs", zap.Error(err))
		}
	}
}

func (m *Monitor) connect(u *uplink) error {
	if u.conn != nil {
		return nil
	}
	local := m.localPort(u.via)
	if local == nil {
		return errAbsent
	}
	conn, err := m.source.Open(local)
	if err != nil {
		return err
	}
	u.local, u.generation, u.conn = local, local.Device.Generation, conn
	m.attach(u, NewUplink(conn, local))
	return nil
}

// NewUplink returns what a poller needs to send through a port that is open.
func NewUplink(conn *attach.Conn, local *host.Port) *port.Uplink {
	return &port.Uplink{
		Client: conn.Client, GUID: conn.GUID, Number: conn.Port, FirstHop: conn.FirstHop,
		Planarized: local.Device.Twin != nil,
		Subnet: func() (mad.LID, mad.LID) {
			lid, _ := conn.Subnet.Address()
			sm, _ := conn.Subnet.Manager()
			return lid, sm
		},
		ManagerChanged:       conn.Subnet.DoubtManager,
		Unanswered:           conn.Subnet.DoubtPKeys,
		UnadvertisedXmitWait: strings.HasPrefix(local.Device.Driver, "mlx5"),
	}
}

func (m *Monitor) disconnect(u *uplink) {
	if u.conn == nil {
		return
	}
	m.attach(u, nil)
	_ = u.conn.Close() // the device may already be gone
	m.retired = addStats(m.retired, u.conn.Stats())
	u.local, u.conn = nil, nil
}

func (m *Monitor) attach(u *uplink, attached *port.Uplink) {
	u.attached = attached
	m.State.Lock()
	u.poller.Attach(attached)
	m.State.Unlock()
	if u.collector != nil {
		u.collector.Attach(attached)
	}
}
