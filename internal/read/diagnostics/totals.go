package diagnostics

import (
	"fmt"
	"maps"
	"time"

	"pmdaib/internal/carry"
	"pmdaib/mad"
)

// totals carries a port's counts across the clears of other tools, and across restarts of the device.
type totals struct {
	bits, bins, retransmissions carry.Tally
	// The bits had been counted for age when they were last read.
	at  time.Time
	age time.Duration

	inherited inheritance
}

// page is where a port's totals are kept across restarts of the agent, and shared with other readers.
type page struct {
	book   *carry.Book
	node   mad.GUID
	number uint8
	local  bool
	asked  time.Time // when the visit began
}

// series names one of the port's. The kind is stored, as part of the name.
func (p page) series(kind string) carry.Reading {
	return carry.Reading{Book: p.book, Name: fmt.Sprintf("%s:%d/%s", p.node, p.number, kind), Local: p.local, Asked: p.asked}
}

// leaveTotals lets the next reader see the clears that come before its first visit.
func (r *Reader) leaveTotals() {
	r.mu.Lock()
	devices := maps.Clone(r.devices)
	r.mu.Unlock()
	for node, d := range devices {
		d.turn.Lock()
		if d.totals != nil {
			r.Book.Leave(node.String(), d.readAt, packTotals(d.totals))
		}
		d.turn.Unlock()
	}
}

// packTotals gives each port's number and its three tallies. That layout is stored.
func packTotals(ports map[uint8]*totals) (packed []byte) {
	for number, t := range ports {
		packed = t.retransmissions.Pack(t.bins.Pack(t.bits.Pack(append(packed, number))))
	}
	return packed
}

func unpackTotals(packed []byte) map[uint8]*totals {
	ports := map[uint8]*totals{}
	for len(packed) > 0 {
		t := &totals{}
		ports[packed[0]] = t
		packed = t.retransmissions.Unpack(t.bins.Unpack(t.bits.Unpack(packed[1:])))
	}
	return ports
}

func (d *device) carry(port *portReading, kept page) {
	if d.totals == nil {
		d.totals = unpackTotals(kept.book.Take(kept.node.String()))
	}
	d.readAt = kept.asked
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
		bits := kept.series("bits")
		bits.Cleared = !t.at.IsZero() && e.Age != t.age && e.Age < port.At.Sub(t.at)
		cleared = t.bits.Add(bits, counts...)
		t.at, t.age = port.At, e.Age
	}
	counts := room[:0]
	for i := range port.Histogram {
		bin := &port.Histogram[i]
		bin.Total, counts = bin.SinceClear, append(counts, &bin.Total)
	}
	t.inherited.takeFrom(port.PortDiagnostics, cleared, t.bins.Add(kept.series("bins"), counts...))
	if r := port.Retransmissions; r != nil {
		t.retransmissions.Add(kept.series("retransmissions"), &r.Received, &r.Rejected, &r.Uncorrectable, &r.Sent, &r.Resent, &r.Events)
	}
}
