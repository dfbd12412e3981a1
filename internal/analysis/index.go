package analysis

import (
	"cmp"
	"slices"
	"sort"
	"sync"

	"pmdaib/internal/fabric"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// index finds the ports and the links of one version of a fabric.
type index struct {
	ports *snapshot.Ports
	// byAddress holds the slots in order of LID and port number.
	byAddress []int32
	// links holds each cable once, in order of its lower address.
	links []link
	// ends counts the slots and the far ends that have none.
	ends int32
	// byPlace is made on first use.
	byPlace func() map[fabric.Place]int32
}

// link holds the slots of a cable's ends. A far end that is not in the snapshot
// has a number past the slots: it has scores, from what the near end received.
type link struct{ near, far int32 }

func address(lid mad.LID, number uint8) uint32 { return uint32(lid)<<8 | uint32(number) }

func newIndex(ports *snapshot.Ports) *index {
	x := &index{ports: ports, ends: ports.Len(), byAddress: make([]int32, 0, ports.Len())}
	keys := make([]uint64, 0, ports.Len())
	for slot := range ports.Len() {
		if port := ports.At(slot); port != nil {
			keys = append(keys, uint64(address(port.LID, port.Number))<<32|uint64(slot))
		}
	}
	slices.SortFunc(keys, cmp.Compare)
	linked := make([]bool, ports.Len())
	for _, key := range keys {
		slot := int32(uint32(key))
		x.byAddress = append(x.byAddress, slot)
		far := ports.At(slot).PeerSlot
		switch peer := ports.At(far); {
		case linked[slot]:
		case peer != nil && far != slot && peer.PeerSlot == slot:
			x.links, linked[far] = append(x.links, link{slot, far}), true
		default:
			x.links = append(x.links, link{slot, x.ends})
			x.ends++
		}
	}
	x.byPlace = sync.OnceValue(func() map[fabric.Place]int32 {
		slots := make(map[fabric.Place]int32, len(x.byAddress))
		for _, slot := range x.byAddress {
			slots[ports.At(slot).Place()] = slot
		}
		return slots
	})
	return x
}

// find returns the slots of the port at an address, or for [mad.AllPorts] of
// all those with the LID.
func (x *index) find(lid mad.LID, number uint8) []int32 {
	if !lid.Assigned() {
		return nil
	}
	first, last := address(lid, number), address(lid, number)
	if number == mad.AllPorts {
		first = address(lid, 0)
	}
	from := func(wanted uint32) int {
		return sort.Search(len(x.byAddress), func(n int) bool {
			port := x.ports.At(x.byAddress[n])
			return address(port.LID, port.Number) >= wanted
		})
	}
	return x.byAddress[from(first):from(last+1)]
}

func (x *index) down(l link) bool {
	far := x.ports.At(l.far)
	return !x.ports.At(l.near).Live() || far != nil && !far.Live()
}

// memo keeps what was last worked out, for whatever it was worked out from.
// It is safe for concurrent use.
type memo[Key comparable, Value any] struct {
	mu    sync.Mutex
	key   Key
	value *Value
}

func (m *memo[Key, Value]) get(key Key, work func() *Value) *Value {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.value == nil || m.key != key {
		m.key, m.value = key, nil // The old one may be large.
		m.value = work()
	}
	return m.value
}
