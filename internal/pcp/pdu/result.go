package pdu

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"time"

	"github.com/performancecopilot/speed/v4"
)

// The formats of a value set.
const (
	Inline  = 0 // each value is a word beside its instance
	InBlock = 1 // that word is the offset of a block, in words from the PDU's start
)

// MaxBlock is the longest block, its own header word included.
const MaxBlock = 1<<24 - 1

// ErrType reports a value that is not of its metric's type.
var ErrType = errors.New("value is not of the metric's type")

// Format returns the format in which values of a type travel.
func Format(t speed.MetricType) uint32 {
	if t == speed.Int32Type || t == speed.Uint32Type {
		return Inline
	}
	return InBlock
}

// BlockHeader returns the word that opens a block of size bytes of data.
func BlockHeader(t speed.MetricType, size int) uint32 { return uint32(t)<<24 | uint32(4+size) }

// ValueSet is a view of one metric's values within a result.
type ValueSet struct {
	PMID   uint32
	Count  int // of values, or a negative error code
	format uint32
	pairs  []byte
	body   []byte
}

// Value is one decoded value. Its metric's type says which field is set.
type Value struct {
	Instance int32
	Int      int64
	Uint     uint64
	Float    float64
	Text     []byte // part of the PDU
}

// DecodeResult appends a result's value sets to sets, and returns its time.
func DecodeResult(body []byte, sets []ValueSet) (time.Time, []ValueSet, error) {
	d := NewDecoder(body)
	stamp := time.Unix(int64(d.Uint32()), int64(d.Uint32())*int64(time.Microsecond))
	for range d.Count(8) {
		set := ValueSet{PMID: d.Uint32(), Count: int(d.Int32()), body: body}
		if set.Count > 0 {
			set.format = d.Uint32()
			set.pairs = d.Bytes(8 * min(set.Count, len(body)))
		}
		sets = append(sets, set)
	}
	return stamp, sets, d.Err()
}

// Value decodes the i-th value of a set whose metric is of type t.
func (s *ValueSet) Value(i int, t speed.MetricType) (Value, error) {
	v := Value{Instance: int32(binary.BigEndian.Uint32(s.pairs[8*i:]))}
	data := s.pairs[8*i+4:][:4]
	if (s.format == Inline) != (Format(t) == Inline) {
		return v, ErrType
	}
	if s.format != Inline {
		var err error
		data, err = s.block(binary.BigEndian.Uint32(data), t)
		if err != nil {
			return v, err
		}
	}
	switch {
	case t == speed.StringType:
		v.Text, _, _ = bytes.Cut(data, []byte{0})
	case t == speed.Int32Type:
		v.Int = int64(int32(binary.BigEndian.Uint32(data)))
	case t == speed.Uint32Type:
		v.Uint = uint64(binary.BigEndian.Uint32(data))
	case t == speed.Int64Type && len(data) == 8:
		v.Int = int64(binary.BigEndian.Uint64(data))
	case t == speed.Uint64Type && len(data) == 8:
		v.Uint = binary.BigEndian.Uint64(data)
	case t == speed.FloatType && len(data) == 4:
		v.Float = float64(math.Float32frombits(binary.BigEndian.Uint32(data)))
	case t == speed.DoubleType && len(data) == 8:
		v.Float = math.Float64frombits(binary.BigEndian.Uint64(data))
	default:
		return v, ErrMalformed
	}
	return v, nil
}

func (s *ValueSet) block(offset uint32, t speed.MetricType) ([]byte, error) {
	d := NewDecoder(s.body)
	d.Bytes(4*int(min(offset, math.MaxInt32/4)) - HeaderSize)
	header := d.Uint32()
	data := d.Bytes(int(header&MaxBlock) - 4)
	if d.Err() == nil && speed.MetricType(header>>24) != t {
		return nil, ErrType
	}
	return data, d.Err()
}
