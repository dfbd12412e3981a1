package metrics

import (
	"math"

	"github.com/performancecopilot/speed/v4"

	"pmdaib/internal/device/host"
	"pmdaib/internal/text/safetext"
	"pmdaib/mad"
)

// value is one value of a metric, of whatever type the metric has. The zero
// value is no value.
type value struct {
	bits uint64
	text string
	ok   bool
}

var noValue value

type integer interface {
	~int | ~int32 | ~int64 | ~uint8 | ~uint16 | ~uint32 | ~uint64
}

func number[N integer](n N) value { return value{bits: uint64(n), ok: true} }

func fraction(x float64) value { return value{bits: math.Float64bits(x), ok: true} }

func flag(set bool) value {
	if set {
		return number(1)
	}
	return number(0)
}

// text makes a string harmless, since much of ours comes from other hosts.
func text(s string) value { return value{text: safetext.Terminal(s), ok: true} }

// guid has both forms, for the metrics whose type depends on PCP's version.
func guid(g mad.GUID) value { return value{bits: uint64(g), text: g.Colons(), ok: g != 0} }

// when returns the value if it is known, and else none.
func (v value) when(known bool) value {
	v.ok = v.ok && known
	return v
}

// fromFile converts what was read from sysfs, if anything was.
func fromFile[T any](file *host.Value[T], convert func(T) value) value {
	if content, ok := file.Get(); ok {
		return convert(content)
	}
	return noValue
}

// add gives the client a value of the current metric. A total that outgrows a
// 32-bit type wraps, as PCP expects of counters.
func (f *fetch) add(instance int32, v value) {
	if !v.ok {
		return
	}
	if f.sink != nil {
		f.sink(instance, v)
		return
	}
	switch f.valueType {
	case speed.Uint64Type:
		f.result.Uint64(instance, v.bits)
	case speed.Int64Type:
		f.result.Int64(instance, int64(v.bits))
	case speed.Uint32Type:
		f.result.Uint32(instance, uint32(v.bits))
	case speed.Int32Type:
		f.result.Int32(instance, int32(v.bits))
	case speed.FloatType:
		f.result.Float(instance, float32(math.Float64frombits(v.bits)))
	case speed.DoubleType:
		f.result.Double(instance, math.Float64frombits(v.bits))
	case speed.StringType:
		f.result.String(instance, v.text)
	}
}
