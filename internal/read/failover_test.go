package read_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pmdaib/internal/sim"
	"pmdaib/internal/snapshot"
)

// collectTwice has a second fabric line stand by on another port of the same fabric.
func (r *rig) collectTwice(second string, settings ...string) {
	r.fabric.StartSM(r.fabric.Port("node03:1"))
	r.machine.Adapters = append(r.machine.Adapters, r.fabric.Port(second))
	r.collect(settings...)
	r.Apply(r.machine.Config(append(settings, r.machine.FabricLine(0), r.machine.FabricLine(1))...))
	time.Sleep(5 * time.Second)
}

func TestCollectorYieldsWhileItProbesSilentCables(t *testing.T) {
	run(t, small, func(r *rig) {
		f := r.fabric
		for i := 4; i <= 12; i++ {
			f.Node(fmt.Sprintf("node%02d", i)).SetSilence(sim.Silent)
		}
		// With so short an interval the prober hardly rests, and so is waiting for a reply when the collector yields.
		r.collectTwice("node01:2", "rediscover = 10s")
		for range 4 {
			for _, local := range r.machine.Adapters {
				local.Pull()
				time.Sleep(time.Minute)
				local.Restore()
				time.Sleep(time.Minute)
				require.NotEqual(r, r.through(0).Reachable, r.through(1).Reachable, "one of them sweeps")
			}
		}
	})
}

// through returns the snapshot of the collector on an adapter.
func (r *rig) through(adapter int) *snapshot.Fabric {
	return r.Collectors()[adapter].Snapshot()
}
