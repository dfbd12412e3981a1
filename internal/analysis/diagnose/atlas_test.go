package diagnose

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"pmdaib/internal/finding"
	"pmdaib/mad"
)

func TestAnAtlasRemembersThePathsOfAllListedJobsAndNoMore(t *testing.T) {
	const spine, leaves, firstHost, listedJobs = 1000, 170, 2000, 10_000
	g := &graph{index: map[mad.GUID]int32{}, edges: map[[2]int32]int32{}, switchesOf: map[mad.GUID][]int32{}}
	for leaf := range mad.GUID(leaves) {
		g.addCable(leaf, spine, true, true)
		g.addCable(leaf, firstHost+leaf, true, false)
	}
	atlas := &Atlas{graphs: []*graph{g}, drawn: true, paths: map[string]*paths{}}
	between := func(a, b mad.GUID) *paths {
		return atlas.pathsAmong(map[mad.GUID]finding.End{firstHost + a: {Name: "a"}, firstHost + b: {Name: "b"}})
	}
	first, jobs := between(1, 0), 0
	for a := range mad.GUID(leaves) {
		for b := range a {
			between(a, b)
			jobs++
			if jobs == listedJobs {
				assert.Same(t, first, between(1, 0))
			}
		}
	}
	assert.Less(t, len(atlas.paths), jobs)
}
