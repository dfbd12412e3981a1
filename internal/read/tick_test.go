package read_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"pmdaib/internal/sim"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

func TestEachNodeIsAskedForItsTickOnce(t *testing.T) {
	run(t, small, func(r *rig) {
		r.fabric.Node("node02").SetModel(sim.ModelMLX5Driver)
		r.start(r.machine.FabricLine(0))
		time.Sleep(time.Minute)
		got := r.FetchFabric(1, snapshot.PerfData).Fabric
		for name, want := range map[string]mad.Tick{
			"leaf1:1": {Code: 7}, "node03": {Code: 7}, "leaf2:1": {Code: 31, PerLane: true}, "node05": {Code: 31, PerLane: true},
			"node02": {}, "node09": {PerLane: true},
		} {
			assert.Equal(r, want, got[placeOf(r.fabric.Port(name))].Tick, name)
		}
		stats := r.fabric.Stats()
		const withXmitWait = 4 + 8 // switches, and ports of adapters
		assert.Equal(r, withXmitWait, stats.Count(mad.ClassPMA, mad.AttrPortSamplesControl))
		assert.Zero(r, stats.Sets)
	})
}
