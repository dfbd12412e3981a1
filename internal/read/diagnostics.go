package read

import (
	"context"
	"errors"
	"time"

	"pmdaib/internal/fabric"
	"pmdaib/internal/read/diagnostics"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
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
	n, lid := w.nodes[port.GUID], port.LID
	isThere := func() bool { return w.hasStranger(lid, port.GUID) }
	if n != nil {
		lid, isThere = n.lid, func() bool { return n.isAt(lid) }
	}
	if n == nil && !port.Foreign || !port.IsSwitch() && port.Down() {
		return false
	}
	if (n == nil || !n.confirmed()) && !isThere() || w.uplink == nil {
		return false
	}
	target.Client, target.LID, target.SL, target.PortGUID = w.uplink.Client, lid, w.levels[lid], port.GUID
	target.IsThere = func() (there bool) {
		w.locked(func() { there = isThere() })
		return there
	}
	return true
}

// isAt asks whether the node still has a LID.
func (n *node) isAt(lid mad.LID) bool {
	if n.state == silent || n.lid != lid || !lid.Assigned() || !n.reachable() {
		return false
	}
	err := new(visit).begin(n, nil, nil).confirm()
	if errors.Is(err, errOtherNode) && n.lid == lid {
		n.lose()
	}
	return err == nil
}

// hasStranger is [node.isAt] for a port of another share that no sweep visits. It asks the way that discovery did.
func (c *Collector) hasStranger(lid mad.LID, port mad.GUID) bool {
	if !c.reachable() {
		return false
	}
	if c.topology.Source != fabric.FromSMPs || c.keys.keyed.Failed() {
		reply, err := c.do(c.uplink, mad.NodeByLID(lid))
		return err == nil && (*mad.NodeRecord)(reply.Data).Info().PortGUID() == port
	}
	request := mad.SMPGet(lid, mad.AttrNodeInfo, 0)
	request.To = port
	reply, err := c.do(c.uplink, request)
	return err == nil && (*mad.NodeInfo)(reply.Data).PortGUID() == port
}
