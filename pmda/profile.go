package pmda

import (
	"slices"

	"pmdaib/internal/pcp/pdu"
)

// Profile says which instances a client wants. The zero value selects all.
//
// pmcd sends a profile again whenever the last one that it sent was different,
// even if that was another client's, so only the latest needs keeping.
type Profile struct {
	selections []Selection
	others     Selection // for instance domains without a selection
	unusable   bool
}

// Selection is a profile's choice within one instance domain.
type Selection struct {
	indom  InDom
	only   bool     // the listed instances are the wanted ones, not the exceptions
	length int      // of the list as sent
	listed []int32  // ascending, without repeats
	bitmap []uint64 // of listed, or empty if that is too sparse
}

// Select returns the choice within an instance domain. Call it once for a
// metric rather than once for each value.
func (p *Profile) Select(indom InDom) *Selection {
	if indom == NoInDom {
		return &everything
	}
	for i := range p.selections {
		if p.selections[i].indom == indom {
			return &p.selections[i]
		}
	}
	return &p.others
}

var everything Selection

// All reports whether every instance is wanted.
func (s *Selection) All() bool { return !s.only && len(s.listed) == 0 }

// Only returns the wanted instances in ascending order, if the client listed
// them; they need not exist. Otherwise it wants all, or all but some.
func (s *Selection) Only() (instances []int32, ok bool) {
	if !s.only {
		return nil, false
	}
	return s.listed, true
}

// Has reports whether an instance is wanted.
func (s *Selection) Has(instance int32) bool {
	if len(s.listed) == 0 {
		return !s.only
	}
	return s.lists(instance) == s.only
}

func (s *Selection) lists(instance int32) bool {
	if len(s.bitmap) == 0 {
		_, found := slices.BinarySearch(s.listed, instance)
		return found
	}
	word := int(uint32(instance) / 64)
	return word < len(s.bitmap) && s.bitmap[word]>>(uint32(instance)%64)&1 != 0
}

// decode replaces the profile, reusing its memory: with two clients, a profile
// comes before every fetch.
func (p *Profile) decode(body []byte) {
	const excludeByDefault, entrySize = 1, 16
	d := pdu.NewDecoder(body)
	d.Int32() // the context, which the fetch repeats
	p.others.only = d.Uint32() == excludeByDefault
	count := d.Count(entrySize)
	d.Uint32() // padding
	p.selections = slices.Grow(p.selections[:0], count)[:count]
	for i := range p.selections {
		s := &p.selections[i]
		s.indom, s.only, s.length = InDom(d.Uint32()), d.Uint32() == excludeByDefault, d.Count(4)
		d.Uint32() // padding
	}
	for i := range p.selections {
		p.selections[i].setList(d.Bytes(4 * p.selections[i].length))
	}
	p.unusable = d.Err() != nil
}

func (s *Selection) setList(words []byte) {
	s.listed, s.bitmap = s.listed[:0], s.bitmap[:0]
	if len(words) == 0 {
		return
	}
	d := pdu.NewDecoder(words)
	for range len(words) / 4 {
		s.listed = append(s.listed, d.Int32())
	}
	slices.Sort(s.listed)
	s.listed = slices.Compact(s.listed)

	// The bitmap's size follows the list's, whatever numbers a client sends.
	size := int(s.listed[len(s.listed)-1])/64 + 1
	if s.listed[0] < 0 || size > 4*len(s.listed) {
		return
	}
	s.bitmap = slices.Grow(s.bitmap, size)[:size]
	clear(s.bitmap)
	for _, instance := range s.listed {
		s.bitmap[instance/64] |= 1 << (instance % 64)
	}
}
