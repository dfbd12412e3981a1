package snapshot

import "slices"

// pageSize is how many ports two versions of a fabric share or differ by. A
// flapping link then costs each version two pages, not a copy of the fabric.
const pageSize = 128

// Ports is the ports of a fabric at one time. A port keeps its slot from one
// version to the next, so that their readings can be compared by position. A
// slot whose Node is nil is vacant.
type Ports struct {
	// Listed holds the slots of the ports that are not Foreign, in order of instance.
	Listed []int32

	pages [][]Port
	size  int32
}

// Len returns the number of slots.
func (p *Ports) Len() int32 { return p.size }

// At returns the port in a slot, or nil if there is none.
func (p *Ports) At(slot int32) *Port {
	if slot < 0 || slot >= p.size {
		return nil
	}
	port := &p.pages[slot/pageSize][slot%pageSize]
	if port.Node == nil {
		return nil
	}
	return port
}

// Holds reports whether a slot has the same port as it has in another version.
func (p *Ports) Holds(slot int32, other *Ports) bool {
	if p == other {
		return true
	}
	here, there := p.At(slot), other.At(slot)
	return here != nil && there != nil && here.Place() == there.Place()
}

// Next returns the version with so many slots, each of which describe gets zeroed
// and fills in. It shares what has not changed, and is p itself if nothing has.
func (p *Ports) Next(size int32, listed []int32, describe func(slot int32, port *Port)) *Ports {
	next := &Ports{Listed: listed, size: size, pages: make([][]Port, 0, size/pageSize+1)}
	changed := size != p.size || !slices.Equal(listed, p.Listed)
	var scratch [pageSize]Port
	for first := int32(0); first < size; first += pageSize {
		page := scratch[:min(pageSize, size-first)]
		clear(page)
		for i := range page {
			describe(first+int32(i), &page[i])
		}
		if n := len(next.pages); n < len(p.pages) && slices.Equal(page, p.pages[n]) {
			next.pages = append(next.pages, p.pages[n])
		} else {
			next.pages, changed = append(next.pages, slices.Clone(page)), true
		}
	}
	if !changed {
		return p
	}
	return next
}
