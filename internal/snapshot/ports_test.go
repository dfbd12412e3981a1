package snapshot_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/fabric"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

func seeded(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 0)) }

// next returns the version after p that holds these ports, all of them listed.
func next(p *snapshot.Ports, ports []snapshot.Port) *snapshot.Ports {
	var listed []int32
	for slot, port := range ports {
		if port.Node != nil {
			listed = append(listed, int32(slot))
		}
	}
	return p.Next(int32(len(ports)), listed, func(slot int32, port *snapshot.Port) {
		if ports[slot].Node != nil {
			*port = ports[slot]
		}
	})
}

// distinct returns ports of so many nodes, whose GUIDs start at first.
func distinct(first mad.GUID, count int) []snapshot.Port {
	ports := make([]snapshot.Port, count)
	for i := range ports {
		ports[i] = snapshot.Port{Node: &snapshot.Node{GUID: first + mad.GUID(i)}, Number: 1}
	}
	return ports
}

func contents(p *snapshot.Ports) []snapshot.Port {
	ports := make([]snapshot.Port, p.Len())
	for slot := range p.Len() {
		if port := p.At(slot); port != nil {
			ports[slot] = *port
		}
	}
	return ports
}

func TestEachVersionKeepsItsPortsAndKnowsWhichItShares(t *testing.T) {
	random := seeded(1)
	ports, last := distinct(1, 300), &snapshot.Ports{}
	versions := map[*snapshot.Ports][]snapshot.Port{}
	for round := range 200 {
		before, slot := contents(last), random.IntN(len(ports))
		newcomers := distinct(mad.GUID(1000*(round+1)), 1+random.IntN(150))
		switch random.IntN(6) {
		case 0:
			ports[slot] = snapshot.Port{}
		case 1:
			ports[slot] = newcomers[0]
		case 2:
			ports = append(ports, newcomers...)
		case 3:
			ports = ports[:max(1, len(ports)-len(newcomers))]
		case 4:
			if ports[slot].Node != nil { // A new name makes no other port of it.
				ports[slot].Node = &snapshot.Node{GUID: ports[slot].Node.GUID, Name: fmt.Sprint(round)}
			}
		}
		version := next(last, ports)
		require.Equal(t, slices.Equal(before, ports), version == last, "round %d", round)
		for slot := int32(-1); version != last && slot <= max(version.Len(), last.Len()); slot++ {
			inBoth := slot >= 0 && int(slot) < min(len(before), len(ports)) && before[slot].Node != nil && ports[slot].Node != nil
			same := inBoth && before[slot].Node.GUID == ports[slot].Node.GUID
			if version.Holds(slot, last) != same || last.Holds(slot, version) != same {
				t.Fatalf("round %d, slot %d: Holds should be %v", round, slot, same)
			}
		}
		versions[version], last = slices.Clone(ports), version
	}
	for version, want := range versions {
		require.True(t, slices.Equal(want, contents(version)))
	}
}

func TestAChangeOfOnePortCopiesFewOthers(t *testing.T) {
	ports := distinct(1, 5000)
	first := next(&snapshot.Ports{}, ports)
	ports[2500].Flaps++
	second := next(first, ports)
	copied := 0
	for slot := range first.Len() {
		if first.At(slot) != second.At(slot) {
			copied++
		}
	}
	assert.Equal(t, []uint32{0, 1}, []uint32{first.At(2500).Flaps, second.At(2500).Flaps})
	assert.LessOrEqual(t, copied, 128)

	relisted := second.Next(second.Len(), second.Listed[1:], func(slot int32, port *snapshot.Port) { *port = ports[slot] })
	assert.Len(t, relisted.Listed, len(ports)-1)
	assert.Same(t, second.At(2500), relisted.At(2500))
}

func TestKeyIsThePlaceAsText(t *testing.T) {
	random := seeded(2)
	places := []fabric.Place{{}, {Node: math.MaxUint64, Port: math.MaxUint8}}
	for range 1000 {
		places = append(places, fabric.Place{Node: mad.GUID(random.Uint64() >> random.UintN(64)), Port: uint8(random.Uint32())})
	}
	for _, place := range places {
		require.Equal(t, place.String(), snapshot.Key(place))
	}
}
