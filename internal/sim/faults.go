package sim

import (
	"cmp"
	"time"
)

// Faults are the chances, from 0 to 1, of what may befall each MAD.
type Faults struct {
	// Loss is that of the request or, as often, of its reply.
	Loss float64
	// Late replies take LateBy longer, 1.5 s unless set.
	Late   float64
	LateBy time.Duration
	// Duplicate replies come twice.
	Duplicate float64
	// Reorder holds a reply back for up to two round trips and a millisecond.
	Reorder float64
	// Busy answers a counter query with BUSY.
	Busy float64
	Seed uint64
}

// SetFaults replaces the faults. The zero value has none.
func (f *Fabric) SetFaults(faults Faults) {
	defer f.lock().Unlock()
	faults.LateBy = cmp.Or(faults.LateBy, 1500*time.Millisecond)
	f.faults, f.random = faults, newRandom(faults.Seed)
}

// Faults returns the present faults.
func (f *Fabric) Faults() Faults {
	defer f.lock().Unlock()
	return f.faults
}

func (f *Fabric) chance(probability float64) bool {
	return probability > 0 && f.random.Float64() < probability
}

// lostOneWay is asked once for each direction, which together make up Loss.
func (f *Fabric) lostOneWay(returning bool) bool {
	half := f.faults.Loss / 2
	if returning {
		return f.chance(half / (1 - half))
	}
	return f.chance(half)
}

func (f *Fabric) jitter() time.Duration {
	return time.Duration(f.random.Int64N(int64(2*f.roundTrip + time.Millisecond)))
}
