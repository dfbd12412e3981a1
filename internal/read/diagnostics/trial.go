package diagnostics

import (
	"sync/atomic"
	"time"

	"pmdaib/internal/pace"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

const (
	// A device that wants a VS_Key raises a trap for each MAD without it, so each rest is twice the last.
	firstRest, lastRest = 10 * time.Minute, 24 * time.Hour
	// secondLook comes before a device that used to answer is given a rest. After
	// a cable is pulled, it may be out of reach until the routes have been mended.
	secondLook = 5 * time.Second
	// silentInTrial is how many devices of a model may stay silent before the others are spared.
	silentInTrial = 3
)

// rest leaves a device or a model alone for a while, or until it has a new key.
type rest struct {
	pace.Backoff
	hasNewKey func(mad.GUID) bool
	port      mad.GUID
}

func (r *rest) begin(silent *Target) {
	r.Fail(firstRest, lastRest)
	r.hasNewKey, r.port = silent.Client.Keyring().Watch(mad.ClassVendor), silent.PortGUID
}

func (r *rest) waiting() bool { return r.Waiting() && !r.hasNewKey(r.port) }

// model is the devices that can be expected to behave alike: those of one chip
// when asked for GeneralInfo, and of one firmware too when asked for registers.
type model struct {
	deviceID  uint16
	firmware  snapshot.Firmware
	registers bool
}

// trial lets one device of a model be read at a time, until one has come through it.
type trial struct {
	passed atomic.Bool
	// turn guards the rest.
	turn   pace.Turn
	silent int
	rest   rest
}

func (r *Reader) trialOf(kind model) *trial {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.trials == nil {
		r.trials = map[model]*trial{}
	}
	if r.trials[kind] == nil {
		r.trials[kind] = &trial{turn: pace.NewTurn()}
	}
	return r.trials[kind]
}

// admit does a part of a visit, or reports false if the device is to be spared.
func (t *trial) admit(v *visit, work func()) bool {
	if !t.passed.Load() {
		t.turn.Lock()
		if !t.passed.Load() {
			defer t.turn.Unlock()
			return t.try(v, work)
		}
		t.turn.Unlock()
	}
	work()
	return true
}

func (t *trial) try(v *visit, work func()) bool {
	if t.rest.waiting() {
		return false
	}
	work()
	switch {
	case v.silent:
		t.silent++
		if t.silent%silentInTrial == 0 {
			t.rest.begin(v.Target)
		}
	case !v.cutOff:
		t.passed.Store(true)
	}
	return true
}
