package diagnostics

import (
	"time"

	"pmdaib/mad"
)

// totals carries a port's counts across the clears of other tools, and across restarts of the device.
type totals struct {
	bits, bins, retransmissions series
	// The bits had been counted for age when they were last read.
	at  time.Time
	age time.Duration

	inherited inheritance
}

// series is a group of counters that are cleared together.
type series []struct{ last, cleared uint64 }

// carry turns the hardware's counts into totals, in place, and reports whether they were cleared. A fall in any of them shows that.
func (s *series) carry(wasCleared bool, counts ...*uint64) bool {
	*s = append(*s, make(series, max(0, len(counts)-len(*s)))...)
	for i, count := range counts {
		wasCleared = wasCleared || *count < (*s)[i].last
	}
	for i, count := range counts {
		counter := &(*s)[i]
		if wasCleared {
			counter.cleared += counter.last
		}
		counter.last = *count
		*count += counter.cleared
	}
	return wasCleared
}

func (d *device) carry(port *portReading) {
	if d.totals == nil {
		d.totals = map[uint8]*totals{}
	}
	t := d.totals[port.number]
	if t == nil {
		t = &totals{}
		d.totals[port.number] = t
	}
	var room [mad.MaxBins]*uint64
	cleared := false
	if e := port.Errors; e != nil {
		e.Total = e.SinceClear
		counts := append(room[:0], &e.Total.Received, &e.Total.Effective.Value, &e.Total.Symbol)
		for lane := range e.Total.RawByLane {
			counts = append(counts, &e.Total.RawByLane[lane])
		}
		// The age tells of a clear after which the counts have passed their old values.
		cleared = t.bits.carry(e.Age != t.age && e.Age < port.At.Sub(t.at), counts...)
		t.at, t.age = port.At, e.Age
	}
	counts := room[:0]
	for i := range port.Histogram {
		bin := &port.Histogram[i]
		bin.Total, counts = bin.SinceClear, append(counts, &bin.Total)
	}
	t.inherited.takeFrom(port.PortDiagnostics, cleared, t.bins.carry(false, counts...))
	if r := port.Retransmissions; r != nil {
		t.retransmissions.carry(false, &r.Received, &r.Rejected, &r.Uncorrectable, &r.Sent, &r.Resent, &r.Events)
	}
}
