package read

import (
	"errors"

	"go.uber.org/zap"

	"pmdaib/internal/config"
	"pmdaib/internal/device/host"
	"pmdaib/internal/pace"
	"pmdaib/mad"
)

var errAbsent = errors.New("no such device or port; it is picked up if it appears")

// uplink is a local port through which MADs are sent. Its watched ports and its
// collector share one poller, and so one set of totals and of limits.
type uplink struct {
	*poller
	via   config.Via
	inUse bool // by some port of the poller

	opened     *host.Port // what the poller's uplink was opened on
	generation uint64     // of its device, at that time
	problem    string
	// retry spaces out the attempts to open it, each of which a security module may log.
	retry pace.Backoff
}

func (m *Monitor) uplinkAt(via config.Via) *uplink {
	if m.uplinks[via] == nil {
		m.uplinks[via] = &uplink{poller: newPoller(m.core, m.options.Log.With(zap.Stringer("via", via))), via: via}
	}
	return m.uplinks[via]
}

func (u *uplink) wanted() bool { return u.inUse || u.collector != nil }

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
	if u.uplink != nil && (!u.wanted() || u.opened != m.localPort(u.via) || u.opened.Device.Generation != u.generation || u.uplink.Err() != nil) {
		m.disconnect(u)
	}
	if !u.wanted() || u.retry.Waiting() {
		return
	}
	err := m.connect(u)
	if err != nil {
		u.retry.Fail(firstRetry, lastRetry)
	}
	if err != nil && err.Error() != u.problem {
		u.log.Warn("cannot send MADs", zap.Error(err))
	}
	u.problem = errorText(err)
}

func (m *Monitor) connect(u *uplink) error {
	if u.uplink != nil {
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
	u.opened, u.generation = local, local.Device.Generation
	u.retry.Reset()
	m.locked(func() { u.attach(conn) })
	return nil
}

func (m *Monitor) disconnect(u *uplink) {
	if conn := u.uplink; conn != nil {
		m.locked(func() { u.attach(nil) })
		_ = conn.Close() // The device may already be gone.
		m.locked(func() { m.work.Stats = addStats(m.work.Stats, conn.Stats()) })
	}
}

func addStats(a, b mad.Stats) mad.Stats {
	return mad.Stats{Sent: a.Sent + b.Sent, SMPs: a.SMPs + b.SMPs, Retries: a.Retries + b.Retries, Timeouts: a.Timeouts + b.Timeouts}
}
