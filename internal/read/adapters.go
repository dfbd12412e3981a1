package read

import (
	"context"
	"time"

	"pmdaib/internal/fabric"
	"pmdaib/internal/pace"
	"pmdaib/internal/read/diagnostics"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// adapterShare is the part of [HoldLimit] that a fetch waits for the registers of local adapters.
const adapterShare = 500 * time.Millisecond

// registers is what a poller has learnt by vendor MADs, for its collector and about its own adapter.
type registers struct {
	diagnostics.Reader
	// fetching is held while the adapter is read, which may outlast the fetch.
	fetching pace.Turn
}

func (p *poller) ownRegisters() *registers {
	if p.registers == nil {
		p.registers = &registers{fetching: pace.NewTurn()}
	}
	return p.registers
}

// readAdapters reads the registers of local ports, all at once.
func (m *Monitor) readAdapters(ctx context.Context, request *snapshot.AdapterRequest) {
	ctx, cancel := context.WithTimeout(ctx, adapterShare)
	defer cancel()
	var ports []*hostPort
	for _, p := range m.ports {
		if p.Local != nil && p.polled() && request.Wants(p.HostPort) {
			ports = append(ports, p)
			p.Local.Device.VendorID.Want()
			wantStatus(&p.Local.Status)
		}
	}
	m.source.Read()
	type result struct {
		instance int32
		device   *snapshot.Device
	}
	results, started := make(chan result, len(ports)), 0
	m.locked(func() {
		for _, p := range ports {
			u, instance := m.uplinks[p.Via], p.Instance
			target, r := u.targetAt(p, request), u.ownRegisters()
			if target == nil || len(r.fetching) > 0 {
				continue
			}
			r.fetching.Lock()
			started++
			m.start(func() {
				m.unlocked(func() {
					device := r.Visit(m.ctx, target)
					r.fetching.Unlock()
					results <- result{instance, device}
				})
			})
		}
	})
	request.Readings = map[int32]*snapshot.Device{}
	for range started {
		select {
		case r := <-results:
			request.Readings[r.instance] = r.device
		case <-ctx.Done():
			return
		}
	}
}

// targetAt returns nil unless the port has a LID of its own now. After a fall, its last one may be another's.
func (u *uplink) targetAt(p *hostPort, request *snapshot.AdapterRequest) *diagnostics.Target {
	vendor, _ := p.Local.Device.VendorID.Get()
	state, _ := p.Local.State.Get()
	lid, _ := p.Local.LID.Get()
	link, _ := p.Local.Link.Get()
	if u.uplink == nil || vendor != mad.VendorNVIDIA || state < mad.StateArmed || !lid.Assigned() {
		return nil
	}
	node := &fabric.Node{GUID: p.GUID, Type: mad.NodeCA, VendorID: vendor}
	target := &diagnostics.Target{Client: u.uplink.Client, LID: lid, PortGUID: p.GUID, Node: node, Ports: []diagnostics.Port{{Number: p.Number, Link: link}}}
	if request.Modules {
		target.Parts |= diagnostics.Cables
	}
	if request.Links {
		target.Parts |= diagnostics.BER | diagnostics.Margins | diagnostics.Reasons
	}
	if request.Health {
		target.Parts |= diagnostics.Health
	}
	// A collector serves the same readings, and takes turns at the device.
	if c := u.collector; c != nil && c.diagnostics != nil && c.topology != nil && c.topology.Origin.GUID == p.GUID && !c.topology.Origin.Node.IsSwitch() {
		target.Node, target.Parts = c.topology.Origin.Node, diagnostics.Everything
	}
	return target
}
