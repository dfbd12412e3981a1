package store

import (
	"encoding/binary"

	"pmdaib/mad"
)

// Reading is the last that a discovered port's hardware gave, from which a later clear shows.
type Reading struct {
	LID mad.LID // as in a [Carried]
	// Unconfirmed is what the two data counters had gained since the node last gave its GUID.
	Unconfirmed uint64
	// Narrow and Wide are the two forms of the counters.
	Narrow, Wide Form
}

// Form is the narrow or the wide counters, in the hardware's units.
type Form struct {
	Has    mad.CounterSet
	Values [mad.NumCounters]uint64
}

// PackedReading is a [Reading] in under 100 bytes as a rule, since most of its counters are 0. It is "" if there is none.
type PackedReading string

// Pack is the inverse of [PackedReading.Unpack].
func (r *Reading) Pack() PackedReading {
	packed := appendNumbers(make([]byte, 0, 128), uint64(r.LID), r.Unconfirmed)
	for _, form := range [...]*Form{&r.Narrow, &r.Wide} {
		var counting mad.CounterSet
		for counter, value := range form.Values {
			if value != 0 {
				counting |= 1 << counter
			}
		}
		packed = appendNumbers(packed, uint64(form.Has), uint64(counting))
		for counter := range counting.All() {
			packed = appendNumbers(packed, form.Values[counter])
		}
	}
	return PackedReading(packed)
}

// Unpack reports false if there is no reading.
func (p PackedReading) Unpack() (r Reading, ok bool) {
	in := unpacker{rest: []byte(p)}
	r.LID, r.Unconfirmed = mad.LID(in.number()), in.number()
	for _, form := range [...]*Form{&r.Narrow, &r.Wide} {
		form.Has = mad.CounterSet(in.number()) & mad.AllCounters
		for counter := range (mad.CounterSet(in.number()) & mad.AllCounters).All() {
			form.Values[counter] = in.number()
		}
	}
	r.Narrow.Has &= mad.NarrowCounters
	return r, !in.failed
}

// packs reports whether appendLink would keep all of a link, as it does for nearly every discovered port.
func (l *Link) packs() bool {
	return *l == Link{
		GUID: l.GUID, Number: l.Number, State: l.State, Link: l.Link,
		Expected: l.Expected, Flaps: l.Flaps, Changed: l.Changed, Witness: l.Witness, Last: l.Last,
	}
}

// appendLink adds the port's number, the length of the rest, and the rest.
func appendLink(packed []byte, l *Link) []byte {
	fields := appendNumbers(make([]byte, 0, 128),
		uint64(l.State), uint64(l.Link.Width), uint64(l.Link.Speed), bit(l.Expected), uint64(l.Flaps), uint64(l.Changed),
		bit(l.Witness.Valid), l.Witness.Downed, l.Witness.Recoveries, l.Witness.Packets)
	packed = appendNumbers(packed, uint64(l.Number), uint64(len(fields)+len(l.Last)))
	return append(append(packed, fields...), l.Last...)
}

// cutLink splits off the first link of those that appendLink has packed. Damage ends the list.
func cutLink(packed []byte) (number uint8, fields, rest []byte) {
	in := unpacker{rest: packed}
	number = uint8(in.number())
	length := min(in.number(), uint64(len(in.rest)))
	return number, in.rest[:length], in.rest[length:]
}

func unpackLink(guid uint64, number uint8, fields []byte) Link {
	in := unpacker{rest: fields}
	l := Link{
		GUID: guid, Number: number, State: mad.PortState(in.number()), Link: mad.Link{Width: mad.Width(in.number()), Speed: mad.Speed(in.number())},
		Expected: in.number() != 0, Flaps: uint32(in.number()), Changed: int64(in.number()),
		Witness: Witness{Valid: in.number() != 0, Downed: in.number(), Recoveries: in.number(), Packets: in.number()},
	}
	l.Last = PackedReading(in.rest)
	return l
}

func bit(set bool) uint64 {
	if set {
		return 1
	}
	return 0
}

func appendNumbers(packed []byte, numbers ...uint64) []byte {
	for _, number := range numbers {
		packed = binary.AppendUvarint(packed, number)
	}
	return packed
}

// unpacker reads what appendNumbers wrote. From its first failure on it gives zeros.
type unpacker struct {
	rest   []byte
	failed bool
}

func (u *unpacker) number() uint64 {
	number, length := binary.Uvarint(u.rest)
	if length <= 0 {
		u.rest, u.failed = nil, true
		return 0
	}
	u.rest = u.rest[length:]
	return number
}
