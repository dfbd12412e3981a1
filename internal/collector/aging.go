package collector

import "time"

// turns holds, by instance, how far into a sweep each port was read, or 0 if it was not.
type turns []time.Duration

// noteTurns fills in the turns of the newest sweep. The lock must be held.
func (c *Collector) noteTurns() {
	sweep := &c.sweeper.last
	if sweep.turns != nil || len(c.ports) == 0 {
		return
	}
	sweep.turns = make(turns, c.ports[len(c.ports)-1].Instance+1)
	for _, p := range c.ports {
		if state := p.State.AsSwept(); state != nil {
			sweep.turns[p.Instance] = max(state.Counters.ReadAt().Sub(sweep.Reading), 0)
		}
	}
}

// aging compares the age of each port's reading at two fetches. The zero value
// has nothing to compare with.
type aging struct {
	before, now turns
	// shift is how much younger the later sweep's start is.
	shift, tolerance time.Duration
}

// steady reports whether a port's reading is about as old as it was.
func (a *aging) steady(instance int) bool {
	if instance >= min(len(a.before), len(a.now)) || a.before[instance] == 0 || a.now[instance] == 0 {
		return true
	}
	return (a.shift + a.now[instance] - a.before[instance]).Abs() <= a.tolerance
}

// mostlySteady tells a few stragglers from a sweep that came at the wrong time.
func (a *aging) mostlySteady() bool {
	read, amiss := 0, 0
	for instance, turn := range a.now {
		if turn != 0 {
			if read++; !a.steady(instance) {
				amiss++
			}
		}
	}
	return amiss <= read/20
}
