package read_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"pmdaib/internal/sim"
	"pmdaib/internal/snapshot"
	"pmdaib/internal/testutil/hosttest"
	"pmdaib/mad"
)

// mixedHost has two adapters in sysfs, with active 4x HDR ports. Only sim0 takes MADs.
func (r *rig) mixedHost() hosttest.Tree {
	tree := hosttest.NewTree(r.T)
	tree.Add("mlx5_0", "mlx5_core", hosttest.Files{"ports/1/counters/port_rcv_packets": "100"})
	tree.Add("sim0", "mlx5_core", hosttest.Files{
		"ports/1/counters/port_rcv_packets": "100", "ports/1/gids/0": "fe80:0000:0000:0000:" + r.fabric.Origin().GUID.Colons(),
	})
	r.machine.Sysfs = tree.Root
	return tree
}

// packets fetches the local ports, and returns the totals that have a value.
func (r *rig) packets() map[string]uint64 {
	r.fetch(snapshot.Traffic | snapshot.PortInfo)
	totals := map[string]uint64{}
	for name, sample := range r.last.Host {
		if total, ok := valueOf(sample, mad.RcvPkts); ok {
			totals[name] = total
		}
	}
	return totals
}

func TestAStragglerAgesNoFile(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		tree := r.mixedHost()
		r.fabric.Origin().Add(mad.RcvPkts, 7)
		r.start()
		assert.Equal(r, map[string]uint64{"mlx5_0:1": 100, "sim0:1": 7}, r.packets())

		r.fabric.Origin().Node.SetSilence(sim.Silent)
		time.Sleep(100 * time.Millisecond)
		time.AfterFunc(50*time.Millisecond, func() {
			tree.Write("mlx5_0/ports/1/counters", hosttest.Files{"port_rcv_packets": "150"})
		})
		assert.Equal(r, map[string]uint64{"mlx5_0:1": 150}, r.packets())
		silent := r.last.Host["sim0:1"]
		assert.True(r, silent.StateKnown && silent.State == mad.StateActive, "a silent port has its state from the kernel")
	})
}

func TestPlanarizedPortHasTheLinkOfAllItsPlanes(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		r.mixedHost()
		r.fabric.Origin().SetLink(mad.Link{Width: mad.Width1x, Speed: mad.HDR})
		r.machine.Planarized = true
		r.start()
		assert.Len(r, r.packets(), 2)
		assert.Equal(r, mad.Link{Width: mad.Width4x, Speed: mad.HDR}, r.last.Host["sim0:1"].Link)
		r.fetch(snapshot.PortInfo | snapshot.PeerInfo)
		assert.Equal(r, mad.Link{Width: mad.Width4x, Speed: mad.HDR}, r.last.Host["sim0:1"].BestOfPlane(), "what the ends of the one plane have enabled")
	})
}

func TestRoCETotalSurvivesAReloadWithAnotherGID(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		tree := hosttest.NewTree(r.T)
		load := func(gid, packets string) {
			tree.Add("roce0", "mlx5_core", hosttest.Files{
				"ports/1/link_layer": "Ethernet", "ports/1/gids/0": gid, "ports/1/counters/port_rcv_packets": packets,
			})
		}
		load("fe80:0000:0000:0000:0202:c9ff:fe00:0001", "100")
		r.machine.Sysfs = tree.Root
		r.start()
		assert.Equal(r, map[string]uint64{"roce0:1": 100}, r.packets())

		tree.Remove("roce0")
		time.Sleep(time.Second)
		assert.Empty(r, r.packets())
		load("0000:0000:0000:0000:0000:0000:0000:0000", "5")
		time.Sleep(time.Second)
		assert.Equal(r, map[string]uint64{"roce0:1": 105}, r.packets())
	})
}
