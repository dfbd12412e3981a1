package diagnostics

import (
	"context"
	"errors"
	"iter"
	"time"

	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

const (
	// No figure is published for how long a module takes to answer.
	moduleTimeout = 2 * time.Second
	// mostIgnored is how often a device may ignore a register that it has never given.
	mostIgnored = 4
	// layoutAge is how long a refused or ignored register is not asked for again.
	layoutAge = 6 * time.Hour
)

// layout is what a device has shown of itself since it started.
type layout struct {
	at       time.Time
	firmware snapshot.Firmware
	uptime   time.Duration
	// localPorts holds the chip's own number for each InfiniBand port among its first scanned ones.
	localPorts map[uint8]uint8
	scanned    int
	offers     map[*mad.Register]offer
	givesAny   bool
}

// offer is how a device has met the requests for one register.
type offer struct {
	given   bool
	ignored uint8
}

// visit is one conversation with a device.
type visit struct {
	*Target
	*device

	found                            snapshot.Device
	ports                            []portReading
	hasRegisters, hasEffectiveErrors bool
	// silent says that the device has stopped answering, and cutOff that the local port or the context has ended.
	// One that is absent is no longer at its LID, and counts as cut off.
	silent, cutOff, absent bool
	timeouts               int
	// misses counts the registers that the device has, and has not given this time.
	misses int

	send  func(mad.Request) bool
	reply *mad.Reply
	err   error
}

// converse runs work, in which each exchange looks like a call. Work runs as a
// coroutine of the client's callbacks, so that a reply leads to the next request
// without a goroutine being woken. Like a callback, it must not block.
func (v *visit) converse(ctx context.Context, work func()) {
	next, stop := iter.Pull(func(send func(mad.Request) bool) {
		v.send = send
		work()
	})
	defer stop()
	batch := v.Client.NewBatch()
	var resume mad.Callback
	resume = func(reply *mad.Reply, err error) {
		v.reply, v.err = reply, err
		if request, more := next(); more {
			batch.Go(request, resume)
		}
	}
	resume(nil, nil)
	if batch.Wait(ctx) != nil {
		v.cutOff = true
	}
}

// exchange returns an attribute, which is valid until the next exchange. It
// does its own resending, since the client's would not wait for a slow module.
func (v *visit) exchange(request mad.Request) ([]byte, error) {
	request.To, request.SL, request.Tries, request.Slow = v.PortGUID, v.SL, 1, true
	for range 2 {
		if v.silent || v.cutOff || !v.send(request) {
			return nil, mad.ErrClosed
		}
		if errors.Is(v.err, mad.ErrTimeout) {
			continue
		}
		status, refused := errors.AsType[mad.Status](v.err)
		v.cutOff = v.err != nil && !refused && !errors.Is(v.err, mad.ErrMalformed)
		if v.Record != nil && (v.err == nil || refused) {
			v.Record(v.reply, status)
		}
		return v.reply.Data, v.err
	}
	return nil, mad.ErrTimeout
}

// get returns a register, or nil if the device does not give it.
func (v *visit) get(register *mad.Register, index uint8) []byte {
	data, _ := v.ask(register, register.Get(v.LID, index))
	return data
}

// ask also reports whether the device has answered, if only that it has no such port or sensor.
func (v *visit) ask(register *mad.Register, request mad.Request) (data []byte, answered bool) {
	offered := v.layout.offers[register]
	if offered.ignored >= mostIgnored {
		return nil, false
	}
	if register.OverI2C {
		request.Timeout = moduleTimeout
	}
	data, err := v.exchange(request)
	status, refused := errors.AsType[mad.Status](err)
	if status == mad.StatusBusy || offered.given && errors.Is(err, mad.ErrTimeout) {
		v.misses++
	}
	switch {
	case err == nil:
		if !offered.given {
			v.layout.offers[register], v.layout.givesAny = offer{given: true}, true
		}
		return data[mad.RegisterOffset:], true
	case refused && (status.Unsupported() || status == mad.StatusUnknownRegister) && !offered.given:
		v.layout.offers[register] = offer{ignored: mostIgnored}
	case errors.Is(err, mad.ErrTimeout):
		if !offered.given {
			v.layout.offers[register] = offer{ignored: offered.ignored + 1}
		}
		v.timeouts++
		v.silent = v.timeouts == mostIgnored && !v.layout.givesAny
		// One stuck module is no reason to give up on the others.
		v.askGeneralInfo()
	}
	return nil, status == mad.StatusBadValue
}

func (v *visit) askGeneralInfo() []byte {
	data, err := v.exchange(mad.GeneralInfoGet(v.LID))
	v.silent = v.silent || errors.Is(err, mad.ErrTimeout)
	v.cutOff = v.cutOff || errors.Is(err, mad.StatusBusy)
	return data
}

func (v *visit) readGeneralInfo() {
	data := v.askGeneralInfo()
	if data == nil {
		return
	}
	firmware := snapshot.Firmware{
		Major: uint32(mad.InfoFirmwareMajor.Get(data)), Minor: uint32(mad.InfoFirmwareMinor.Get(data)), Patch: uint32(mad.InfoFirmwarePatch.Get(data)),
	}
	if short := uint32(mad.InfoShortVersion.Get(data)); firmware == (snapshot.Firmware{}) {
		firmware = snapshot.Firmware{Major: short >> 16, Minor: short >> 8 & 0xff, Patch: short & 0xff}
	}
	uptime := time.Duration(mad.InfoUptime.Get(data)) * time.Second
	v.found = snapshot.Device{
		At: v.reply.Received, PSID: textOf(mad.InfoPSID, data), Firmware: firmware, Uptime: snapshot.Maybe[time.Duration]{Value: uptime, Known: uptime > 0},
	}
	v.hasRegisters, v.hasEffectiveErrors = mad.InfoHasRegisters.Get(data) == 1, mad.InfoHasEffectiveErrors.Get(data) == 1
	// A switch numbers its ports anew when it starts with some of them split.
	if l := &v.layout; firmware != l.firmware || uptime < l.uptime || v.found.At.Sub(l.at) > layoutAge {
		*l = layout{at: v.found.At, firmware: firmware}
	}
	v.layout.uptime = uptime
}

func (v *visit) readRegisters() {
	if v.layout.offers == nil {
		v.layout.offers = map[*mad.Register]offer{}
	}
	if v.Parts&Health != 0 {
		v.readHealth()
		v.found.Partial = v.misses > 0
	}
	v.ports = make([]portReading, len(v.Ports))
	for i, port := range v.Ports {
		v.ports[i] = v.readPort(port)
	}
	if v.timeouts > 0 && !v.layout.givesAny {
		v.silent, v.layout = true, layout{}
	}
}
