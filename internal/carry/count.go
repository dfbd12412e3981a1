// Package carry takes a total across a restart of the agent. A total is the
// hardware's counter plus its carry, which is what clears and wraps took away.
//
// A record is only ever a lower bound: a clear that it cannot show makes the
// total low, and nothing makes it high.
package carry

// Count is a hardware counter and its total at one moment. It is stored, so no field may be renamed.
type Count struct {
	Hardware, Total uint64
	// Stale says that clients may since have been given a greater total.
	Stale bool
}

// Beyond returns the carry to go on with, given whether the hardware has been cleared since.
//
// After a clear a stale total would fall, however much were added. Prometheus takes a fall
// for a start from 0 and counts all that is left as new, which is true only of the hardware's own value.
func (c Count) Beyond(cleared bool) uint64 {
	switch {
	case !cleared:
		return c.Total - c.Hardware // This may wrap, and so subtract.
	case c.Stale:
		return 0
	}
	return c.Total
}

// At returns the total for a later value of the hardware's counter.
func (c Count) At(hardware uint64) uint64 { return hardware + c.Beyond(hardware < c.Hardware) }
