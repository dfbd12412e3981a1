package pa

import (
	"encoding/binary"
	"time"

	"pmdaib/mad"
)

// Counters holds those that an image keeps.
const Counters = mad.AllCounters &^ (1<<mad.QP1Dropped | 1<<mad.UnicastXmitPkts | 1<<mad.UnicastRcvPkts)

// sample is one port in one image. A counter that was not read keeps its last
// total, which only a clear looks at.
type sample struct {
	totals, deltas             [mad.NumCounters]uint64
	valid, hasDelta, saturated mad.CounterSet
	cleared                    bool
	interval                   time.Duration // since the port's previous reading
}

func (s *sample) answered() bool { return s.valid|s.saturated != 0 }

// samples packs an image's ports as varints, leaving out the counters that are
// still zero. A busy port takes about 80 bytes, against 370 unpacked.
type samples struct {
	offsets []uint32
	data    []byte
}

// reset empties s, with room for so many ports in about so many bytes.
func (s *samples) reset(ports, bytes int) {
	if cap(s.offsets) < ports {
		s.offsets = make([]uint32, 0, ports)
	}
	if cap(s.data) < bytes {
		s.data = make([]byte, 0, bytes+bytes/32)
	}
	s.offsets, s.data = s.offsets[:0], s.data[:0]
}

func (s *samples) size() int { return 4*cap(s.offsets) + cap(s.data) }

func (s *samples) add(port *sample) {
	var nonzero mad.CounterSet
	for c, total := range &port.totals {
		if total != 0 {
			nonzero |= 1 << c
		}
	}
	intervalAndCleared := uint64(port.interval.Microseconds()) << 1
	if port.cleared {
		intervalAndCleared |= 1
	}
	s.offsets = append(s.offsets, uint32(len(s.data)))
	data := s.data
	// The first two sets are stored as differences, which are mostly empty.
	for _, set := range [...]mad.CounterSet{Counters ^ port.valid, port.valid ^ port.hasDelta, port.saturated, nonzero} {
		data = binary.AppendUvarint(data, uint64(set))
	}
	data = binary.AppendUvarint(data, intervalAndCleared)
	for c := range nonzero.All() {
		data = binary.AppendUvarint(data, port.totals[c])
		data = binary.AppendUvarint(data, port.deltas[c])
	}
	s.data = data
}

// get leaves port zeroed for an index past the last.
func (s *samples) get(index int32, port *sample) {
	*port = sample{}
	if int(index) >= len(s.offsets) {
		return
	}
	data := s.data[s.offsets[index]:]
	next := func() uint64 {
		value, size := binary.Uvarint(data)
		data = data[size:]
		return value
	}
	port.valid = Counters ^ mad.CounterSet(next())
	port.hasDelta = port.valid ^ mad.CounterSet(next())
	port.saturated = mad.CounterSet(next())
	nonzero := mad.CounterSet(next())
	intervalAndCleared := next()
	port.interval, port.cleared = time.Duration(intervalAndCleared>>1)*time.Microsecond, intervalAndCleared&1 != 0
	for c := range nonzero.All() {
		port.totals[c] = next()
		port.deltas[c] = next()
	}
}
