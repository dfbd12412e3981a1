package read_test

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const planHeader = "StartDevice,StartPort,EndDevice,EndPort\n"

func (r *rig) swapUplinks() {
	a, b := r.fabric.Port("leaf3:7"), r.fabric.Port("leaf3:8")
	farA, farB := a.Peer(), b.Peer()
	a.Pull()
	b.Pull()
	a.Connect(farB)
	b.Connect(farA)
	time.Sleep(time.Minute)
}

func TestAcceptingTheBaselineEndsItsMiscabling(t *testing.T) {
	run(t, small, func(r *rig) {
		r.collect()
		r.swapUplinks()
		require.Len(r, r.snapshot().Miscabling, 1)
		require.NoError(r, r.collector().AcceptBaseline(r.Context()))
		assert.Empty(r, r.snapshot().Miscabling)
	})
}

func TestAPlanIsCheckedAndReloaded(t *testing.T) {
	run(t, small, func(r *rig) {
		setting := "plan = " + filepath.Join(r.machine.Dir, "plan.csv")
		reloadWith := func(text string) {
			r.write("plan.csv", text)
			r.reload(setting)
			time.Sleep(noticed)
		}
		r.write("plan.csv", planHeader+"leaf3,7,spine1,3\nleaf3,8,spine2,3\n")
		r.collect(setting)
		assert.Empty(r, r.snapshot().Miscabling)

		r.swapUplinks()
		require.NoError(r, r.collector().AcceptBaseline(r.Context()))
		require.Len(r, r.snapshot().Miscabling, 1)
		assert.Equal(r, "Swap the plugs in leaf3 port 7 and leaf3 port 8.", r.snapshot().Miscabling[0].Advice)

		reloadWith("damaged\n")
		assert.Len(r, r.snapshot().Miscabling, 1)
		assert.Len(r, r.snapshot().Problems, 1)

		reloadWith(planHeader + "far,1,away,1\n")
		require.Len(r, r.snapshot().Problems, 1)
		assert.Contains(r, r.snapshot().Problems[0], "none of the plan's names")
		time.Sleep(time.Hour)
		assert.Equal(r, 1, r.Logs.FilterMessage("plan not fully checked").Len())

		reloadWith(planHeader + "leaf3,8,spine1,3\nleaf3,7,spine2,3\n")
		assert.Empty(r, r.snapshot().Miscabling)
		assert.Empty(r, r.snapshot().Problems)
	})
}

func TestAnotherFabricsPlanIsNoProblem(t *testing.T) {
	run(t, small, func(r *rig) {
		r.write("plan.csv", planHeader+"far,1,away,1\n")
		r.start(r.machine.FabricLine(0), "fabric via mlx5_9:1", "plan = "+filepath.Join(r.machine.Dir, "plan.csv"))
		time.Sleep(noticed)
		require.Len(r, r.snapshot().Config.Fabrics, 2)
		require.NotNil(r, r.snapshot().Discovery.Topology)
		assert.Empty(r, r.snapshot().Problems)
	})
}
