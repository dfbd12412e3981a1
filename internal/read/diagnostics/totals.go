package diagnostics

import (
	"fmt"
	"time"

	"pmdaib/internal/carry"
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
type series struct {
	last []uint64
	// cleared is what clears have taken from each. It is nil until one has, as on most ports.
	cleared []uint64
}

// grown pads a slice with zeros to a length.
func grown(values []uint64, length int) []uint64 {
	return append(values, make([]uint64, max(0, length-len(values)))...)
}

// page is where a port's totals are kept across restarts of the agent, and shared with other readers.
type page struct {
	book   *carry.Book
	node   mad.GUID
	number uint8
	local  bool
	asked  time.Time // when the visit began
}

// carry turns the hardware's counts into totals, in place, and reports whether they were cleared. A fall in any of them shows that.
// The kind is stored, as part of the series' name.
func (p page) carry(kind string, s *series, wasCleared bool, counts ...*uint64) bool {
	if len(counts) == 0 {
		return false
	}
	s.last = grown(s.last, len(counts))
	for i, count := range counts {
		wasCleared = wasCleared || *count < s.last[i]
	}
	totals := make([]carry.Count, len(counts))
	for i, count := range counts {
		totals[i] = carry.Count{Hardware: *count, Total: *count}
		if i < len(s.cleared) {
			totals[i].Total += s.cleared[i]
		}
		if wasCleared {
			totals[i].Total += s.last[i]
		}
	}
	p.book.Carry(fmt.Sprintf("%s:%d/%s", p.node, p.number, kind), p.local, p.asked, totals)
	for i, total := range totals {
		s.last[i], *counts[i] = total.Hardware, total.Total
		if total.Total != total.Hardware {
			s.cleared = grown(s.cleared, len(counts))
			s.cleared[i] = total.Beyond(false)
		}
	}
	return wasCleared
}

func (d *device) carry(port *portReading, kept page) {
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
		cleared = kept.carry("bits", &t.bits, e.Age != t.age && e.Age < port.At.Sub(t.at), counts...)
		t.at, t.age = port.At, e.Age
	}
	counts := room[:0]
	for i := range port.Histogram {
		bin := &port.Histogram[i]
		bin.Total, counts = bin.SinceClear, append(counts, &bin.Total)
	}
	t.inherited.takeFrom(port.PortDiagnostics, cleared, kept.carry("bins", &t.bins, false, counts...))
	if r := port.Retransmissions; r != nil {
		kept.carry("retransmissions", &t.retransmissions, false, &r.Received, &r.Rejected, &r.Uncorrectable, &r.Sent, &r.Resent, &r.Events)
	}
}
