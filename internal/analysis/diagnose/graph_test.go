package diagnose

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"pmdaib/mad"
)

func TestPathsHoldJustTheEdgesOfShortestOnes(t *testing.T) {
	const switches, far = 14, 99
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		g := &graph{index: map[mad.GUID]int32{}, edges: map[[2]int32]int32{}}
		var hops [switches][switches]int
		var attached []int32
		for i := range hops {
			for j := range hops {
				hops[i][j] = far
			}
			hops[i][i] = 0
			if index := g.indexOf(mad.GUID(i)); random.IntN(4) == 0 {
				attached = append(attached, index)
			}
		}
		for range 20 {
			if a, b := random.IntN(switches), random.IntN(switches); a != b {
				g.addCable(mad.GUID(a), mad.GUID(b), true, true)
				hops[a][b], hops[b][a] = 1, 1
			}
		}
		for via := range hops {
			for i := range hops {
				for j := range hops {
					hops[i][j] = min(hops[i][j], hops[i][via]+hops[via][j])
				}
			}
		}

		found := newPaths(g)
		g.mark(found, attached, true)
		for edge := range g.edges {
			want := false
			for _, from := range attached {
				for _, to := range attached {
					want = want || hops[from][to] < far && hops[from][edge[0]]+1+hops[edge[1]][to] == hops[from][to]
				}
			}
			require.Equal(t, want, found.has(mad.GUID(edge[0]), mad.GUID(edge[1])), "%v among %v", edge, attached)
		}
	}
}
