package snapshot

import (
	"encoding/binary"
	"math/bits"
	"time"
	"unsafe"

	"pmdaib/mad"
)

// Sweep is one reading of every port of a fabric.
type Sweep struct {
	// Count numbers a collector's sweeps, from 1.
	Count    uint64
	Start    time.Time
	Duration time.Duration
	Ports    *Ports
	Manager  Manager

	// A busy port's reading is packed into 35 to 45 bytes, against 220 unpacked.
	pages   []page
	offsets []uint16 // in its page, by slot
	bytes   int
	shapes  []shape
}

// TimeResolution is how closely a sweep keeps the times of its readings.
const TimeResolution = time.Microsecond

// page holds the readings of pageSize slots. Each is the index of its shape, as a varint, and then its
// numbers other than zeros. A number takes as many bits as the largest of its kind in the page.
type page struct {
	data   []byte
	widths [len(numbers{})]uint8
	// origin is what the times count from. A page's ports are read at about the same time.
	origin time.Duration
}

// shape is the part of a reading that most ports have in common.
type shape struct {
	Status
	// nonzero has a bit for each of the numbers that is stored.
	nonzero uint32
}

// numbers is a reading as it is stored: the totals, and then the two times.
type numbers [mad.NumCounters + 2]uint64

const atIndex, waitAtIndex = mad.NumCounters, mad.NumCounters + 1

// unicasts lists the counters that are nearly the difference of two others,
// and so are stored as their distance from it.
var unicasts = [...]struct{ unicast, all, multicast mad.Counter }{
	{mad.UnicastXmitPkts, mad.XmitPkts, mad.MulticastXmitPkts},
	{mad.UnicastRcvPkts, mad.RcvPkts, mad.MulticastRcvPkts},
}

// fold maps a small number of either sign to a small unsigned one, and unfold back.
func fold(n int64) uint64   { return uint64(n<<1) ^ uint64(n>>63) }
func unfold(n uint64) int64 { return int64(n>>1) ^ -int64(n&1) }

// blockSize is the memory that a large sweep takes at a time. Blocks of one size
// can be used again by later sweeps, where whole sweeps would leave holes.
const blockSize = 256 << 10

// Fill stores the readings, before the sweep is published. It calls read with
// zeroed Counters for each slot in turn.
func (s *Sweep) Fill(read func(slot int32, counters *Counters)) {
	size := s.Ports.Len()
	s.offsets, s.pages = make([]uint16, size), make([]page, (size+pageSize-1)/pageSize)
	var (
		counters      Counters
		packed, block []byte
	)
	readings, indexes := make([]unpacked, min(size, pageSize)), map[shape]uint64{}
	for i := range s.pages {
		p, first := &s.pages[i], int32(i)*pageSize
		readings = readings[:min(pageSize, size-first)]
		for j := range readings {
			counters = Counters{}
			read(first+int32(j), &counters)
			if j == 0 {
				p.origin = counters.At.Truncate(TimeResolution)
			}
			r := &readings[j]
			r.shape = shape{counters.Status, r.numbers.set(&counters, p.origin)}
			if j > 0 && r.shape == readings[j-1].shape {
				r.index = readings[j-1].index
			} else {
				r.index = s.indexOf(r.shape, indexes)
			}
		}
		packed = p.pack(packed[:0], readings, s.offsets[first:])
		if len(packed) > cap(block) {
			block = make([]byte, 0, min(blockSize, len(packed)*(len(s.pages)-i)))
			s.bytes += cap(block)
		}
		block = append(block, packed...)
		p.data, block = block, block[len(block):]
	}
}

// unpacked is a reading on its way into a page. index is that of its shape.
type unpacked struct {
	shape   shape
	index   uint64
	numbers numbers
}

func (s *Sweep) indexOf(wanted shape, indexes map[shape]uint64) uint64 {
	index, known := indexes[wanted]
	if !known {
		index = uint64(len(s.shapes))
		indexes[wanted], s.shapes = index, append(s.shapes, wanted)
	}
	return index
}

// pack sets the page's widths, appends its data, and records where each reading begins.
func (p *page) pack(data []byte, readings []unpacked, offsets []uint16) []byte {
	for i := range readings {
		for left := readings[i].shape.nonzero; left != 0; left &= left - 1 {
			kind := bits.TrailingZeros32(left)
			p.widths[kind] = max(p.widths[kind], uint8(bits.Len64(readings[i].numbers[kind])))
		}
	}
	for i := range readings {
		r := &readings[i]
		offsets[i] = uint16(len(data))
		data = binary.AppendUvarint(data, r.index)
		var word, used uint64
		for left := r.shape.nonzero; left != 0; left &= left - 1 {
			kind := bits.TrailingZeros32(left)
			number, width := r.numbers[kind], uint64(p.widths[kind])
			word |= number << used
			if used+width >= 64 {
				data, word = binary.LittleEndian.AppendUint64(data, word), number>>(64-used)
			}
			used = (used + width) % 64
		}
		data = binary.LittleEndian.AppendUint64(data, word)[:len(data)+int(used+7)/8]
	}
	return append(data, make([]byte, 8)...) // Unpacking looks at nine bytes at a time.
}

func (n *numbers) set(counters *Counters, origin time.Duration) (nonzero uint32) {
	copy(n[:], counters.Totals[:])
	for _, row := range unicasts {
		if counters.Known.Has(row.unicast) {
			n[row.unicast] = fold(int64(n[row.unicast] - n[row.all] + n[row.multicast]))
		}
	}
	at := int64(counters.At / TimeResolution)
	n[atIndex], n[waitAtIndex] = fold(at-int64(origin/TimeResolution)), fold(int64(counters.WaitAt/TimeResolution)-at)
	for i, number := range n {
		if number != 0 {
			nonzero |= 1 << i
		}
	}
	return nonzero
}

// reading returns the shape of the reading in a slot, and the data from its first number on.
func (s *Sweep) reading(slot int32) (*shape, []byte) {
	data := s.pages[slot/pageSize].data[s.offsets[slot]:]
	index, size := binary.Uvarint(data)
	return &s.shapes[index], data[size:]
}

// Status returns the status of the reading in a slot, which is quicker than all of it.
func (s *Sweep) Status(slot int32) Status {
	if slot < 0 || int(slot) >= len(s.offsets) {
		return Status{}
	}
	shape, _ := s.reading(slot)
	return shape.Status
}

// Counters fills in the reading in a slot, which is empty if there is no such slot.
func (s *Sweep) Counters(slot int32, counters *Counters) {
	if slot < 0 || int(slot) >= len(s.offsets) {
		*counters = Counters{}
		return
	}
	var n numbers
	p := &s.pages[slot/pageSize]
	shape, data := s.reading(slot)
	for left, bit := shape.nonzero, uint(0); left != 0; left &= left - 1 {
		kind, from := bits.TrailingZeros32(left), data[bit/8:]
		word := binary.LittleEndian.Uint64(from)>>(bit%8) | uint64(from[8])<<(64-bit%8)
		n[kind] = word & (1<<p.widths[kind] - 1)
		bit += uint(p.widths[kind])
	}
	for _, row := range unicasts {
		if shape.Known.Has(row.unicast) {
			n[row.unicast] = n[row.all] - n[row.multicast] + uint64(unfold(n[row.unicast]))
		}
	}
	copy(counters.Totals[:], n[:])
	counters.Status, counters.At = shape.Status, p.origin+time.Duration(unfold(n[atIndex]))*TimeResolution
	counters.WaitAt = counters.At + time.Duration(unfold(n[waitAtIndex]))*TimeResolution
}

// Bytes returns the memory that the readings take.
func (s *Sweep) Bytes() int {
	return 2*cap(s.offsets) + cap(s.pages)*int(unsafe.Sizeof(page{})) + s.bytes
}
