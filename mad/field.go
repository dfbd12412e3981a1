package mad

import "encoding/binary"

// Field is a run of at most 64 bits that does not straddle more than eight
// bytes. Offset counts from the most significant bit of byte 0, as the
// InfiniBand specification does.
type Field struct {
	Offset, Width uint16
}

// Max returns the field with every bit set, where a counter sticks.
func (f Field) Max() uint64 { return ^uint64(0) >> (64 - f.Width) }

// span returns the bytes that hold the field, and its distance in bits from
// their low end.
func (f Field) span() (first, end int, shift uint) {
	last := int(f.Offset) + int(f.Width)
	return int(f.Offset) / 8, (last + 7) / 8, uint(-last) & 7
}

// Get returns the field's value, or 0 if data ends before the field does.
func (f Field) Get(data []byte) uint64 {
	first, end, shift := f.span()
	if first+8 <= len(data) {
		return binary.BigEndian.Uint64(data[first:]) << (f.Offset & 7) >> (64 - f.Width)
	}
	if end > len(data) {
		return 0
	}
	var bits uint64
	for _, b := range data[first:end] {
		bits = bits<<8 | uint64(b)
	}
	return bits >> shift & f.Max()
}

// Set stores the low bits of value in the field, which data must cover.
func (f Field) Set(data []byte, value uint64) {
	first, end, shift := f.span()
	mask, bits := f.Max()<<shift, (value&f.Max())<<shift
	for i := end - 1; i >= first; i-- {
		data[i] = data[i]&^byte(mask) | byte(bits)
		mask, bits = mask>>8, bits>>8
	}
}
