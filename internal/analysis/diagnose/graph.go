package diagnose

import (
	"maps"
	"slices"

	"pmdaib/internal/finding"
	"pmdaib/mad"
)

// graph is the switches, and which of them each other node is attached to.
type graph struct {
	guids      []mad.GUID
	index      map[mad.GUID]int32
	neighbours [][]neighbour
	// edges numbers each pair of switches that any cables join, the lower index first.
	edges      map[[2]int32]int32
	switchesOf map[mad.GUID][]int32
}

type neighbour struct{ index, edge int32 }

// sameSwitches reports whether two graphs join the same switches, and number them and their edges alike.
func sameSwitches(a, b *graph) bool {
	return slices.Equal(a.guids, b.guids) && slices.EqualFunc(a.neighbours, b.neighbours, slices.Equal)
}

func (g *graph) indexOf(guid mad.GUID) int32 {
	index, known := g.index[guid]
	if !known {
		index = int32(len(g.guids))
		g.index[guid], g.guids, g.neighbours = index, append(g.guids, guid), append(g.neighbours, nil)
	}
	return index
}

func (g *graph) addCable(a, b mad.GUID, aIsSwitch, bIsSwitch bool) {
	switch {
	case aIsSwitch && bIsSwitch:
		i, j := g.indexOf(a), g.indexOf(b)
		pair, edge := [2]int32{min(i, j), max(i, j)}, int32(len(g.edges))
		if _, joined := g.edges[pair]; !joined {
			g.edges[pair] = edge
			g.neighbours[i] = append(g.neighbours[i], neighbour{j, edge})
			g.neighbours[j] = append(g.neighbours[j], neighbour{i, edge})
		}
	case aIsSwitch:
		g.switchesOf[b] = append(g.switchesOf[b], g.indexOf(a))
	case bIsSwitch:
		g.switchesOf[a] = append(g.switchesOf[a], g.indexOf(b))
	}
}

// attachedTo returns the switches that are among some nodes or are cabled to one, in order.
func (g *graph) attachedTo(nodes map[mad.GUID]finding.End) []int32 {
	attached := map[int32]bool{}
	for guid := range nodes {
		if index, isSwitch := g.index[guid]; isSwitch {
			attached[index] = true
		}
		for _, index := range g.switchesOf[guid] {
			attached[index] = true
		}
	}
	return slices.Sorted(maps.Keys(attached))
}

// mark adds some switches and, if there is traffic among them, every shortest path between two.
func (g *graph) mark(found *paths, attached []int32, among bool) {
	for _, source := range attached {
		found.switches.add(source)
	}
	if !among || len(attached) < 2 {
		return
	}
	// Paths are the same both ways, so each switch is a target only for those before it.
	isTarget := make([]bool, len(g.guids))
	for _, source := range attached {
		isTarget[source] = true
	}
	distance, leadsOn, order := make([]int32, len(g.guids)), make([]bool, len(g.guids)), []int32(nil)
	for i, source := range attached {
		clear(distance)
		distance[source], isTarget[source], order = 1, false, append(order[:0], source)
		// Once the last target has its distance, so has every switch that is nearer.
		for next, left := 0, len(attached)-i-1; next < len(order) && left > 0; next++ {
			for _, far := range g.neighbours[order[next]] {
				if distance[far.index] != 0 {
					continue
				}
				distance[far.index], order = distance[order[next]]+1, append(order, far.index)
				if isTarget[far.index] {
					left--
				}
			}
		}
		copy(leadsOn, isTarget)
		for _, far := range slices.Backward(order) {
			if !leadsOn[far] {
				continue
			}
			found.switches.add(far)
			for _, near := range g.neighbours[far] {
				if distance[near.index] != 0 && distance[near.index]+1 == distance[far] {
					leadsOn[near.index] = true
					found.edges.add(near.edge)
				}
			}
		}
	}
}

// paths holds the switches on some shortest paths, and the edges between them.
type paths struct {
	graph           *graph // which numbers them
	switches, edges bitset
}

func newPaths(g *graph) *paths {
	return &paths{g, newBitset(len(g.guids)), newBitset(len(g.edges))}
}

// has reports whether they hold the edge between two switches, or one switch that is given twice.
func (p *paths) has(a, b mad.GUID) bool {
	i, known := p.graph.index[a]
	if !known || !p.switches.has(i) {
		return false
	}
	j, known := p.graph.index[b]
	edge, joined := p.graph.edges[[2]int32{min(i, j), max(i, j)}]
	return a == b || known && joined && p.edges.has(edge)
}

type bitset []uint64

func newBitset(size int) bitset   { return make(bitset, size/64+1) }
func (s bitset) add(i int32)      { s[i/64] |= 1 << (i % 64) }
func (s bitset) has(i int32) bool { return s[i/64]&(1<<(i%64)) != 0 }
