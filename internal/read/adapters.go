package read

import (
	"context"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"pmdaib/internal/fabric"
	"pmdaib/internal/pace"
	"pmdaib/internal/read/diagnostics"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

const (
	// adapterShare is the part of [HoldLimit] that a fetch waits for the registers of
	// local adapters. It leaves most of slowShare to those whose it is.
	adapterShare = 300 * time.Millisecond
	// adapterAge is for how long a reading of an adapter may be served again. A
	// module, which hangs on a slow bus, is not read again until then.
	adapterAge = 5 * time.Second
	// moduleAge is for how long a module's last reading stands in for one that is
	// under way. A module slower than adapterShare would otherwise never have values.
	moduleAge = 10 * time.Minute
	// The other registers hold counters, and so are read for each fetch, up to these limits.
	adapterReadsPerSecond, adapterReadsAtOnce = 2, 10
)

// registers is what a poller has learnt by vendor MADs, for its collector and about its own adapter.
type registers struct {
	diagnostics.Reader
	allowance *rate.Limiter
	// fetching says that the adapter is being read, which may outlast the fetch.
	fetching bool
	// module is the last reading of that, and others the last of all else.
	module, others adapterReading
}

type adapterReading struct {
	device *snapshot.Device
	at     time.Time
}

// recent returns nil once the reading is too old to serve.
func (r adapterReading) recent(age time.Duration) *snapshot.Device {
	if time.Since(r.at) >= age {
		return nil
	}
	return r.device
}

func (p *poller) ownRegisters() *registers {
	if p.registers == nil {
		p.registers = &registers{allowance: rate.NewLimiter(adapterReadsPerSecond, adapterReadsAtOnce)}
		p.registers.Book = p.book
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
	reachable := map[*hostPort]*registers{}
	var underWay []pace.Signal
	m.locked(func() {
		for _, p := range ports {
			u := m.uplinks[p.Via]
			target, r := u.targetAt(p), u.ownRegisters()
			if target == nil {
				r.module, r.others = adapterReading{}, adapterReading{}
				continue
			}
			reachable[p] = r
			if p.state.Changed >= r.module.at.Unix() { // The cable may be another.
				r.module = adapterReading{}
			}
			withModule := request.Modules && r.module.recent(adapterAge) == nil
			if !r.fetching && (r.allowance.Allow() || withModule) {
				underWay = append(underWay, m.startAdapter(r, target, withModule))
			}
		}
	})
	for _, done := range underWay {
		done.Wait(ctx, time.Time{})
	}
	request.Readings = map[int32]*snapshot.Device{}
	m.locked(func() {
		for p, r := range reachable {
			request.Readings[p.Instance] = r.reading(p.Number)
		}
	})
}

// startAdapter reads the module last and apart, so that a slow one costs only its own values.
func (m *Monitor) startAdapter(r *registers, target *diagnostics.Target, withModule bool) (done pace.Signal) {
	read := func(parts diagnostics.Parts) (reading adapterReading) {
		target.Parts = parts
		m.unlocked(func() { reading = adapterReading{r.Peek(m.ctx, target), time.Now()} })
		return reading
	}
	r.fetching, done = true, pace.NewSignal()
	m.start(func() {
		r.others = read(diagnostics.Everything &^ diagnostics.Cables)
		if withModule {
			module := read(diagnostics.Cables)
			if port := module.device.Port(target.Ports[0].Number); port != nil && port.NewCable { // The ratios just read are the old cable's.
				r.others = read(diagnostics.Everything &^ diagnostics.Cables)
			}
			r.module = module
		}
		r.fetching = false
		done.Send()
	})
	return done
}

// reading joins the module to the rest.
func (r *registers) reading(number uint8) *snapshot.Device {
	others, withModule := r.others.recent(adapterAge), r.module.recent(moduleAge).Port(number)
	if others.Port(number) == nil || withModule == nil {
		return others
	}
	device, port := *others, *others.Port(number)
	port.Module, device.Ports = withModule.Module, slices.Clone(device.Ports)
	device.Ports[number] = &port
	return &device
}

// targetAt returns nil unless the port has a LID of its own now. After a fall, its last one may be another's.
func (u *uplink) targetAt(p *hostPort) *diagnostics.Target {
	vendor, _ := p.Local.Device.VendorID.Get()
	state, _ := p.Local.State.Get()
	lid, _ := p.Local.LID.Get()
	link, _ := p.Local.Link.Get()
	if u.uplink == nil || vendor != mad.VendorNVIDIA || state < mad.StateArmed || !lid.Assigned() {
		return nil
	}
	node := &fabric.Node{GUID: p.GUID, Type: mad.NodeCA, VendorID: vendor}
	target := &diagnostics.Target{Client: u.uplink.Client, LID: lid, PortGUID: p.GUID, Node: node, Ports: []diagnostics.Port{{Number: p.Number, Link: link}}}
	target.Local = true
	// It takes turns at the device with a collector, which knows that by its node GUID.
	if c := u.collector; c != nil && c.diagnostics != nil && c.topology != nil && c.topology.Origin.GUID == p.GUID && !c.topology.Origin.Node.IsSwitch() {
		target.Node = c.topology.Origin.Node
	}
	return target
}
