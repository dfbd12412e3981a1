package snapshot

import (
	"encoding/binary"
	"math/bits"
	"time"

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

	// The readings are packed as varints, without the counters that are still
	// zero. A busy port takes about 50 bytes, against 220 unpacked.
	pages   [][]byte
	offsets []uint16 // in its page, by slot
	bytes   int
	shapes  []shape
}

// TimeResolution is how closely a sweep keeps the times of its readings.
const TimeResolution = time.Microsecond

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
	s.offsets = make([]uint16, s.Ports.Len())
	indexes := map[shape]uint64{}
	var (
		stored      numbers
		counters    Counters
		last        shape
		lastIndex   uint64
		page, block []byte
	)
	for slot := range s.Ports.Len() {
		counters = Counters{}
		read(slot, &counters)
		next := shape{counters.Status, stored.set(&counters)}
		if slot == 0 || next != last {
			if _, known := indexes[next]; !known {
				indexes[next] = uint64(len(s.shapes))
				s.shapes = append(s.shapes, next)
			}
			last, lastIndex = next, indexes[next]
		}
		s.offsets[slot] = uint16(len(page))
		page = binary.AppendUvarint(page, lastIndex)
		for left := next.nonzero; left != 0; left &= left - 1 {
			page = binary.AppendUvarint(page, stored[bits.TrailingZeros32(left)])
		}
		if left := s.Ports.Len() - slot - 1; left == 0 || (slot+1)%pageSize == 0 {
			if len(page) > cap(block) {
				block = make([]byte, 0, min(blockSize, len(page)*int(1+left/pageSize)))
				s.bytes += cap(block)
			}
			block = append(block, page...)
			s.pages, block, page = append(s.pages, block), block[len(block):], page[:0]
		}
	}
}

func (n *numbers) set(counters *Counters) (nonzero uint32) {
	copy(n[:], counters.Totals[:])
	for _, row := range unicasts {
		if counters.Known.Has(row.unicast) {
			n[row.unicast] = fold(int64(n[row.unicast] - n[row.all] + n[row.multicast]))
		}
	}
	at := int64(counters.At / TimeResolution)
	n[atIndex], n[waitAtIndex] = fold(at), fold(int64(counters.WaitAt/TimeResolution)-at)
	for i, number := range n {
		if number != 0 {
			nonzero |= 1 << i
		}
	}
	return nonzero
}

func (s *Sweep) from(slot int32) []byte {
	return s.pages[slot/pageSize][s.offsets[slot]:]
}

// Status returns the status of the reading in a slot, which is quicker than all of it.
func (s *Sweep) Status(slot int32) Status {
	if slot < 0 || int(slot) >= len(s.offsets) {
		return Status{}
	}
	index, _ := binary.Uvarint(s.from(slot))
	return s.shapes[index].Status
}

// Counters fills in the reading in a slot, which is empty if there is no such slot.
func (s *Sweep) Counters(slot int32, counters *Counters) {
	if slot < 0 || int(slot) >= len(s.offsets) {
		*counters = Counters{}
		return
	}
	var n numbers
	data := s.from(slot)
	index, size := binary.Uvarint(data)
	shape := &s.shapes[index]
	for left := shape.nonzero; left != 0; left &= left - 1 {
		data = data[size:]
		n[bits.TrailingZeros32(left)], size = binary.Uvarint(data)
	}
	for _, row := range unicasts {
		if shape.Known.Has(row.unicast) {
			n[row.unicast] = n[row.all] - n[row.multicast] + uint64(unfold(n[row.unicast]))
		}
	}
	copy(counters.Totals[:], n[:])
	counters.Status, counters.At = shape.Status, time.Duration(unfold(n[atIndex]))*TimeResolution
	counters.WaitAt = counters.At + time.Duration(unfold(n[waitAtIndex]))*TimeResolution
}

// Bytes returns the memory that the readings take.
func (s *Sweep) Bytes() int { return 2*cap(s.offsets) + s.bytes }
