package analysis

import (
	"encoding/binary"
	"time"

	"pmdaib/mad"
)

// Counters holds those that an image keeps.
const Counters = mad.AllCounters &^ (1<<mad.QP1Dropped | 1<<mad.UnicastXmitPkts | 1<<mad.UnicastRcvPkts)

// sample is one port in one image.
type sample struct {
	state
	// A counter that was not read keeps its last total, for a later delta to start from.
	totals [mad.NumCounters]uint64

	// Only image.sample fills these. The delta of a saturated counter is a
	// lower bound, and is not in hasDelta.
	deltas   [mad.NumCounters]uint64
	hasDelta mad.CounterSet
}

// state is how one sweep went for a port.
type state struct {
	valid, saturated mad.CounterSet
	continued        mad.CounterSet // those that can be set against their last total
	cleared          bool
	interval         time.Duration // since the port's previous reading
}

func (s *state) answered() bool { return s.valid|s.saturated != 0 }

// block packs one sweep's ports as varints, leaving out the counters that are
// still zero. A busy port takes about 60 bytes, against 200 unpacked.
type block struct {
	offsets []uint32
	data    []byte
	holds   int // by images; guarded by the administrator's lock
}

// reset readies b for one image, with room for so many ports in about so many bytes.
func (b *block) reset(ports, bytes int) {
	if cap(b.offsets) < ports {
		b.offsets = make([]uint32, 0, ports)
	}
	if cap(b.data) < bytes {
		b.data = make([]byte, 0, bytes+bytes/32)
	}
	b.offsets, b.data, b.holds = b.offsets[:0], b.data[:0], 1
}

func (b *block) add(port *sample) {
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
	b.offsets = append(b.offsets, uint32(len(b.data)))
	data := b.data
	// The first two sets are stored as differences, which are mostly empty.
	for _, set := range [...]mad.CounterSet{Counters ^ port.valid, port.valid ^ port.continued, port.saturated, nonzero} {
		data = binary.AppendUvarint(data, uint64(set))
	}
	data = binary.AppendUvarint(data, intervalAndCleared)
	for c := range nonzero.All() {
		data = binary.AppendUvarint(data, port.totals[c])
	}
	b.data = data
}

// get fills in a port's state and totals, with zeros if there is none at that index.
func (b *block) get(index int32, port *sample) {
	port.state, port.totals = state{}, [mad.NumCounters]uint64{}
	if index == nowhere || int(index) >= len(b.offsets) {
		return
	}
	data := b.data[b.offsets[index]:]
	next := func() uint64 {
		value, size := binary.Uvarint(data)
		data = data[size:]
		return value
	}
	port.valid = Counters ^ mad.CounterSet(next())
	port.continued = port.valid ^ mad.CounterSet(next())
	port.saturated = mad.CounterSet(next())
	nonzero := mad.CounterSet(next())
	intervalAndCleared := next()
	port.interval, port.cleared = time.Duration(intervalAndCleared>>1)*time.Microsecond, intervalAndCleared&1 != 0
	for c := range nonzero.All() {
		port.totals[c] = next()
	}
}

// formerPlace returns a port's index in the image before.
func (i *image) formerPlace(index int32) int32 {
	if int(index) < len(i.moves) {
		return i.moves[index]
	}
	return index
}

// sample fills in all of a port, or of a far end that is not described.
func (i *image) sample(index int32, port *sample) {
	i.before.get(i.formerPlace(index), port)
	port.deltas = port.totals
	i.after.get(index, port)
	for c := range mad.NumCounters {
		if port.deltas[c] = port.totals[c] - port.deltas[c]; !port.continued.Has(c) {
			port.deltas[c] = 0
		}
	}
	port.hasDelta = port.continued & port.valid
}
