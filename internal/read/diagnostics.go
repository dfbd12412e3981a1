package read

import (
	"context"
	"errors"
	"time"

	"pmdaib/internal/read/diagnostics"
	"pmdaib/internal/snapshot"
)

// diagnosticWatch joins a collector to package diagnostics. It implements [diagnostics.Fabric].
type diagnosticWatch struct {
	*Collector
	every    time.Duration
	cancel   context.CancelFunc
	readings snapshot.Diagnostics
}

// applyDiagnostics starts, stops or retimes the watch.
func (c *Collector) applyDiagnostics() {
	every, w := c.config.Diagnostics, c.diagnostics
	switch {
	case w == nil && every == 0 || w != nil && w.every == every:
		return
	case w != nil:
		w.cancel()
	default:
		w = &diagnosticWatch{Collector: c, readings: snapshot.Diagnostics{}}
	}
	if every == 0 {
		c.diagnostics, c.registers = nil, nil
		return
	}
	ctx, cancel := context.WithCancel(c.life)
	c.diagnostics, w.every, w.cancel = w, every, cancel
	reader := c.ownRegisters()
	c.goroutines.Go(func() { reader.Watch(ctx, w, every) })
}

func (w *diagnosticWatch) Publish(readings snapshot.Diagnostics) {
	w.locked(func() { w.readings = readings })
	w.news.Send()
}

func (w *diagnosticWatch) Aim(port *snapshot.Port, target *diagnostics.Target) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	n := w.nodes[port.GUID]
	if n == nil || !port.IsSwitch() && port.Down() {
		return false
	}
	lid := n.lid
	isThere := func() bool {
		if n.state == silent || n.lid != lid || !lid.Assigned() || !n.reachable() {
			return false
		}
		err := new(visit).begin(n, nil, nil).confirm()
		if errors.Is(err, errOtherNode) && n.lid == lid {
			n.lose()
		}
		return err == nil
	}
	if !n.confirmed() && !isThere() || w.uplink == nil {
		return false
	}
	target.Client, target.LID, target.SL, target.PortGUID = w.uplink.Client, lid, w.levels[lid], n.guid
	target.IsThere = func() (there bool) {
		w.locked(func() { there = isThere() })
		return there
	}
	return true
}
