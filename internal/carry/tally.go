package carry

import (
	"encoding/binary"
	"slices"
	"time"
)

// Tally is one reader's totals of some counters that are cleared together. The zero value starts from the hardware's values.
type Tally struct {
	last []uint64
	// beyond is what clears have taken from each. It is nil until one has, as on most ports.
	beyond []uint64
}

// Reading says what has been read, and where its totals are kept across restarts and shared with other readers.
type Reading struct {
	Book *Book
	// Name, Local and Asked are as for [Book.Carry].
	Name  string
	Local bool
	Asked time.Time
	// Cleared tells of a clear even if the counts have passed their old values.
	Cleared bool
}

// Add turns the hardware's counts into totals, in place, and reports whether they have been cleared since this tally's last.
func (t *Tally) Add(r Reading, counts ...*uint64) (cleared bool) {
	if len(counts) == 0 {
		return false
	}
	t.last = grown(t.last, len(counts))
	both := make([]Count, 2*len(counts))
	earlier, later := both[:len(counts)], both[len(counts):]
	for i, count := range counts {
		earlier[i], later[i] = Count{Hardware: t.last[i], Total: t.last[i]}, Count{Hardware: *count, Total: *count}
		if i < len(t.beyond) {
			earlier[i].Total += t.beyond[i]
		}
	}
	cleared = follow(earlier, later, r.Cleared)
	r.Book.Carry(r.Name, r.Local, r.Asked, later)
	for i, count := range later {
		t.last[i], *counts[i] = count.Hardware, count.Total
		if count.Total != count.Hardware {
			t.beyond = grown(t.beyond, len(counts))
			t.beyond[i] = count.Beyond(false)
		}
	}
	return cleared
}

// Last returns what the hardware held of the first counter.
func (t *Tally) Last() uint64 {
	if len(t.last) == 0 {
		return 0
	}
	return t.last[0]
}

// Pack appends what the hardware held at the last reading.
func (t *Tally) Pack(packed []byte) []byte {
	packed = append(packed, uint8(len(t.last)))
	for _, count := range t.last {
		packed = binary.AppendUvarint(packed, count)
	}
	return packed
}

// Unpack is the inverse of Pack, and returns the rest. Damage ends the list, and leaves the tally as it is.
func (t *Tally) Unpack(packed []byte) (rest []byte) {
	if len(packed) == 0 {
		return nil
	}
	last, rest := make([]uint64, packed[0]), packed[1:]
	for i := range last {
		count, length := binary.Uvarint(rest)
		if length <= 0 {
			return nil
		}
		last[i], rest = count, rest[length:]
	}
	t.last = last
	return rest
}

// Wrap says that the first counter has reached a value since its last reading, and gone on from 0.
func (t *Tally) Wrap(at uint64) { t.last[0] = at }

// follow raises later totals to what earlier ones show, and reports whether the
// counters were cleared in between. A fall in any of them shows that.
func follow(earlier, later []Count, knownCleared bool) (cleared bool) {
	cleared = knownCleared || !slices.EqualFunc(earlier, later, func(then, now Count) bool { return then.Hardware <= now.Hardware })
	for i, then := range earlier {
		later[i].Total = max(later[i].Total, later[i].Hardware+then.Beyond(cleared))
	}
	return cleared
}

// grown pads a slice with zeros to a length.
func grown(values []uint64, length int) []uint64 {
	return append(values, make([]uint64, max(0, length-len(values)))...)
}
