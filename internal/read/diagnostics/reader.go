// Package diagnostics reads modules, bit errors and the health of NVIDIA's
// devices, by vendor MAD. [Read] does so once, and [Reader.Watch] for a collector.
//
// None of this has met hardware, so it is wary. It sends only Gets, and one at
// a time to a device. It asks for registers only where GeneralInfo offers them.
// One device of each model goes first, and one that stays silent is left alone.
package diagnostics

import (
	"context"
	"slices"
	"sync"
	"time"

	"pmdaib/internal/carry"
	"pmdaib/internal/fabric"
	"pmdaib/internal/pace"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// Parts says what to read.
type Parts uint8

// The parts.
const (
	// Cables is the modules and their light.
	Cables Parts = 1 << iota
	// BER is the FEC mode and the bit errors.
	BER
	// Margins is the FEC mode, its histogram and the retransmissions.
	Margins
	// Reasons is why each link last went down.
	Reasons
	// Health is the serial number, temperatures and fans. The firmware is always read.
	Health

	Everything = Cables | BER | Margins | Reasons | Health
)

// portsPerVisit keeps a visit short, so that a switch's processor is never busy for long.
const portsPerVisit = 8

// Target is a device, the way to it, and what one visit is to read there.
type Target struct {
	Client *mad.Client
	LID    mad.LID
	SL     uint8
	// PortGUID is that of the port with the LID.
	PortGUID mad.GUID
	Node     *fabric.Node
	Parts    Parts
	// Local says that it is an adapter of this machine.
	Local bool
	// Without Ports, only the firmware is read.
	Ports []Port
	// IsThere, if set, reports whether the LID is still the device's. No vendor MAD says who has answered it.
	IsThere func() bool
	// Record, if set, is shown each reply. It must be quick, and keep nothing that it is given.
	Record func(reply *mad.Reply, status mad.Status)
}

func (t *Target) isThere() bool { return t.IsThere == nil || t.IsThere() }

// Port is a port to read.
type Port struct {
	Number uint8
	// Link is zero while it is down.
	Link mad.Link
}

// Reader remembers what it has learnt of devices and their models. The zero
// value is ready, and is safe for concurrent use.
type Reader struct {
	// Book, if set before the first visit, has the totals outlast the reader.
	Book *carry.Book

	mu      sync.Mutex
	devices map[mad.GUID]*device
	trials  map[model]*trial
	changes uint64
}

// device is what is kept from one visit to the next.
type device struct {
	latest *snapshot.Device // guarded by the reader's lock

	// turn is held throughout a visit, and guards the rest.
	turn     pace.Turn
	answered bool // at its last visit
	rest     rest
	layout   layout
	totals   map[uint8]*totals
	readAt   time.Time // of totals
}

func (r *Reader) deviceOf(guid mad.GUID) *device {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.devices == nil {
		r.devices = map[mad.GUID]*device{}
	}
	if r.devices[guid] == nil {
		r.devices[guid] = &device{turn: pace.NewTurn()}
	}
	return r.devices[guid]
}

// Snapshot returns the newest reading of each device.
func (r *Reader) Snapshot() snapshot.Diagnostics {
	r.mu.Lock()
	defer r.mu.Unlock()
	all := make(snapshot.Diagnostics, len(r.devices))
	for guid, d := range r.devices {
		if d.latest != nil {
			all[guid] = d.latest
		}
	}
	return all
}

// Visit reads a device, and returns all that is now known of it, or nil if ctx has ended.
func (r *Reader) Visit(ctx context.Context, target *Target) *snapshot.Device {
	d := r.deviceOf(target.Node.GUID)
	d.turn.Lock()
	defer d.turn.Unlock()
	found := r.visit(ctx, d, target)
	if found == nil {
		return nil
	}
	return r.store(d, *found, target.Parts)
}

// Peek is [Reader.Visit] for one asker alone. It returns only what it has read, and leaves the snapshot as it is.
func (r *Reader) Peek(ctx context.Context, target *Target) *snapshot.Device {
	d := r.deviceOf(target.Node.GUID)
	d.turn.Lock()
	defer d.turn.Unlock()
	return r.visit(ctx, d, target)
}

func (r *Reader) visit(ctx context.Context, d *device, target *Target) *snapshot.Device {
	v, began := &visit{Target: target, device: d}, time.Now()
	access := r.read(ctx, v)
	if (v.silent || v.absent) && d.answered {
		pace.Sleep(ctx, secondLook)
		v = &visit{Target: target, device: d}
		if ctx.Err() == nil && target.isThere() {
			access = r.read(ctx, v)
		}
	}
	if v.silent {
		d.rest.begin(target)
	}
	if access >= snapshot.NoRegisters && !target.isThere() {
		access, d.layout = snapshot.Unanswered, layout{}
	}
	d.answered = access >= snapshot.NoRegisters
	if ctx.Err() != nil {
		return nil
	}
	if access != snapshot.Readable {
		v.ports = nil
	}
	if access < snapshot.NoRegisters || v.found.At.IsZero() {
		v.found = snapshot.Device{At: time.Now()}
	}
	v.found.Access = access
	for _, port := range v.ports {
		d.carry(&port, page{r.Book, target.Node.GUID, port.number, target.Local, began})
		v.found.Ports = withPort(v.found.Ports, int(port.number), port.PortDiagnostics)
	}
	return new(v.found)
}

func withPort(ports []*snapshot.PortDiagnostics, number int, port *snapshot.PortDiagnostics) []*snapshot.PortDiagnostics {
	ports = append(ports, make([]*snapshot.PortDiagnostics, max(0, number+1-len(ports)))...)
	ports[number] = port
	return ports
}

// read holds the device and its model to their rests and trials.
func (r *Reader) read(ctx context.Context, v *visit) snapshot.Access {
	switch {
	case v.Node.VendorID != mad.VendorNVIDIA:
		return snapshot.OtherVendor
	case v.Client == nil || !v.LID.Assigned() || v.rest.waiting():
		return snapshot.Unanswered
	}
	step := func(kind model, work func()) bool {
		return r.trialOf(kind).admit(v, func() {
			v.converse(ctx, work)
			if v.silent && !v.isThere() { // That says nothing of its firmware or its key, and so earns no rest.
				v.silent, v.absent, v.cutOff = false, true, true
			}
		})
	}
	admitted := step(model{deviceID: v.Node.DeviceID}, v.readGeneralInfo)
	if admitted && v.hasRegisters && len(v.Ports) > 0 {
		admitted = step(model{v.Node.DeviceID, v.found.Firmware, true}, v.readRegisters)
	}
	switch {
	case !admitted:
		return snapshot.Spared
	case v.silent || v.cutOff:
		return snapshot.Unanswered
	}
	v.rest = rest{}
	if !v.hasRegisters {
		return snapshot.NoRegisters
	}
	return snapshot.Readable
}

// store puts a visit's readings in place of those before. A device that is not readable loses all of them.
func (r *Reader) store(d *device, next snapshot.Device, parts Parts) *snapshot.Device {
	r.mu.Lock()
	defer r.mu.Unlock()
	if last, fresh := d.latest, next.Ports; last != nil {
		next.Ports = slices.Clone(last.Ports)
		if next.Access != snapshot.Readable {
			keepOnlyCables(next.Ports, next.At)
		} else if parts&Health == 0 {
			next.Serial, next.Part, next.Product, next.Sensors, next.Fans = last.Serial, last.Part, last.Product, last.Sensors, last.Fans
			next.Partial = last.Partial
		}
		for number, port := range fresh {
			if port == nil {
				continue
			}
			if before := last.Port(uint8(number)); before != nil && port.LastCable == nil {
				port.LastCable = before.LastCable
			}
			next.Ports = withPort(next.Ports, number, port)
		}
	}
	d.latest = &next
	r.changes++
	return d.latest
}

func keepOnlyCables(ports []*snapshot.PortDiagnostics, now time.Time) {
	for number, port := range ports {
		if port != nil {
			ports[number] = &snapshot.PortDiagnostics{At: now, LastCable: port.LastCable}
		}
	}
}
