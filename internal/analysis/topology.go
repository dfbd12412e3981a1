package analysis

import (
	"cmp"
	"slices"
	"sort"

	"pmdaib/mad"
)

// pageSize is how many ports two topologies share or differ by. A flapping
// link then costs each image two pages, not a copy of the fabric.
const pageSize = 128

// topology is an immutable description of the ports.
type topology struct {
	size  int
	pages [][]Port
	// byAddress holds the ports' indexes in order of LID and port number.
	byAddress []int32
	// links holds each cable once, in order of its lower address.
	links []link
	// ends counts the ports and the far ends that are not among them.
	ends int
}

// link holds the indexes of a cable's ends. A far end that is not described
// has an index past the ports: it has scores, from what the near end received.
type link struct{ near, far int32 }

func newTopology(ports []Port, previous *topology) *topology {
	t := &topology{size: len(ports), ends: len(ports), byAddress: make([]int32, len(ports))}
	for page := range slices.Chunk(ports, pageSize) {
		if n := len(t.pages); n < len(previous.pages) {
			t.pages = append(t.pages, shareOrClone(page, previous.pages[n]))
		} else {
			t.pages = append(t.pages, slices.Clone(page))
		}
	}
	for i := range t.byAddress {
		t.byAddress[i] = int32(i)
	}
	slices.SortFunc(t.byAddress, func(a, b int32) int {
		return cmp.Or(cmp.Compare(ports[a].address(), ports[b].address()), cmp.Compare(a, b))
	})
	linked := make([]bool, len(ports))
	for _, i := range t.byAddress {
		switch peer := ports[i].Peer; {
		case linked[i]:
		case peer >= 0 && int(peer) < len(ports) && peer != i && ports[peer].Peer == i:
			t.links = append(t.links, link{i, peer})
			linked[peer] = true
		default:
			t.links = append(t.links, link{i, int32(t.ends)})
			t.ends++
		}
	}
	t.byAddress = shareOrClone(t.byAddress, previous.byAddress)
	t.links = shareOrClone(t.links, previous.links)
	return t
}

func shareOrClone[T comparable](fresh, old []T) []T {
	if slices.Equal(fresh, old) {
		return old
	}
	return slices.Clone(fresh)
}

func (t *topology) describes(ports []Port) bool {
	if len(ports) != t.size {
		return false
	}
	for n, page := range t.pages {
		if !slices.Equal(page, ports[n*pageSize:][:len(page)]) {
			return false
		}
	}
	return true
}

// port returns nil for a far end that is not described.
func (t *topology) port(i int32) *Port {
	if int(i) >= t.size {
		return nil
	}
	return &t.pages[i/pageSize][i%pageSize]
}

func (p *Port) address() uint32 { return uint32(p.LID)<<8 | uint32(p.Number) }

// find returns the indexes of the port at an address, or for [mad.AllPorts] of
// all those with the LID.
func (t *topology) find(lid mad.LID, number uint8) []int32 {
	if !lid.Assigned() {
		return nil
	}
	first, last := Port{LID: lid, Number: number}, Port{LID: lid, Number: number}
	if number == mad.AllPorts {
		first.Number = 0
	}
	from := func(address uint32) int {
		return sort.Search(t.size, func(n int) bool { return t.port(t.byAddress[n]).address() >= address })
	}
	return t.byAddress[from(first.address()):from(last.address()+1)]
}

func (t *topology) down(l link) bool {
	far := t.port(l.far)
	return t.port(l.near).Down || far != nil && far.Down
}

// nowhere is the place of a port that a topology lacks.
const nowhere = -1

// placesIn returns the index that each port has in another topology, or nil if
// both hold the same ports in the same order.
func (t *topology) placesIn(other *topology) []int32 {
	same := t.size == other.size
	for i := int32(0); t != other && same && int(i) < t.size; i++ {
		same = t.port(i).id() == other.port(i).id()
	}
	if same {
		return nil
	}
	indexes := other.places()
	places := make([]int32, t.size)
	for i := range places {
		place, found := indexes[t.port(int32(i)).id()]
		if places[i] = place; !found {
			places[i] = nowhere
		}
	}
	return places
}

func (t *topology) places() map[portID]int32 {
	places := make(map[portID]int32, t.size)
	for i := range int32(t.size) {
		places[t.port(i).id()] = i
	}
	return places
}
