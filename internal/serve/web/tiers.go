package web

import (
	"fmt"
	"slices"
)

// vertex is a switch.
type vertex struct {
	hosts      int
	neighbours []int // each switch once, however many cables lead there

	distance int  // from the nearest leaf; None until reached
	folded   bool // it lies below the switches that it was reached through
	tier     int
}

func (v *vertex) join(neighbour int) {
	if !slices.Contains(v.neighbours, neighbour) {
		v.neighbours = append(v.neighbours, neighbour)
	}
}

// maxTiers is more than any fat tree has. A deeper fabric is a mesh.
const maxTiers = 5

// assignTiers sets each switch's tier from the cabling alone, and returns the
// names of the tiers from the hosts up.
//
// In a tree the tier is the distance from the nearest leaf, with two exceptions.
// A few hosts, such as a subnet manager on a spine, do not make a leaf. And a
// switch that is cabled like one two tiers down, such as a leaf whose hosts are
// off, belongs beside it.
func assignTiers(switches []vertex) []string {
	order := measureDistances(switches)
	shared := make([]int, len(switches))
	top := 0
	for _, index := range order {
		place(switches, &switches[index], shared)
		top = max(top, switches[index].tier)
	}
	if top >= maxTiers || isMesh(switches) {
		for i := range switches {
			switches[i].tier = 0
			if switches[i].hosts == 0 {
				switches[i].tier = 1
			}
		}
		return []string{"Switches with hosts", "Switches without hosts"}
	}
	if top == 0 {
		return []string{"Switches"}
	}
	names := []string{"Leaf", "Spine", "Core"}
	for len(names) <= top {
		names = append(names, fmt.Sprint("Tier ", len(names)+1))
	}
	return names[:top+1]
}

// usualHosts returns the median over the switches that have any.
func usualHosts(switches []vertex) int {
	var counts []int
	for _, v := range switches {
		if v.hosts > 0 {
			counts = append(counts, v.hosts)
		}
	}
	if len(counts) == 0 {
		return 0
	}
	slices.Sort(counts)
	return counts[len(counts)/2]
}

// measureDistances returns the switches, nearest to a leaf first. One that no
// leaf leads to counts as a leaf.
func measureDistances(switches []vertex) (order []int) {
	usual := usualHosts(switches)
	for i := range switches {
		switches[i].distance = None
		if 3*switches[i].hosts >= usual {
			switches[i].distance, order = 0, append(order, i)
		}
	}
	for next := 0; next < len(order); next++ {
		from := &switches[order[next]]
		for _, neighbour := range from.neighbours {
			if switches[neighbour].distance == None {
				switches[neighbour].distance, order = from.distance+1, append(order, neighbour)
			}
		}
	}
	return order
}

// place sets the tier of v, once those nearer to a leaf have theirs. shared is
// scratch space, by switch.
func place(switches []vertex, v *vertex, shared []int) {
	v.tier = v.distance
	if v.distance < 2 {
		return
	}
	clear(shared)
	var nearer, unfolded, mostShared, foldedTier int
	for _, index := range v.neighbours {
		via := &switches[index]
		if via.distance != v.distance-1 {
			continue
		}
		nearer++
		if via.folded {
			foldedTier = via.tier
			continue
		}
		unfolded++
		for _, twin := range via.neighbours {
			if switches[twin].distance == v.distance-2 {
				shared[twin]++
				mostShared = max(mostShared, shared[twin])
			}
		}
	}
	// One shared neighbour proves nothing about a switch that leads further.
	hasTwin := 4*mostShared >= 3*unfolded && (mostShared > 1 || nearer == len(v.neighbours))
	switch {
	case unfolded == 0:
		v.tier, v.folded = max(0, foldedTier-1), true
	case hasTwin:
		v.tier, v.folded = v.distance-2, true
	}
}

// isMesh reports whether many neighbours share a tier, as none do in a tree.
func isMesh(switches []vertex) bool {
	var level, all int
	for _, v := range switches {
		for _, neighbour := range v.neighbours {
			all++
			if switches[neighbour].tier == v.tier {
				level++
			}
		}
	}
	return 5*level > all
}
