package monitor

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap/zaptest"

	"pmdaib/internal/config"
	"pmdaib/internal/device/host"
	"pmdaib/internal/port"
	"pmdaib/internal/port/porttest"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/hosttest"
	"pmdaib/mad"
)

// mixedHost has two adapters in sysfs, with active 4x HDR ports. The second also takes MADs.
type mixedHost struct {
	*Monitor
	tree           hosttest.Tree
	fabric         *sim.Fabric
	bySysfs, byMAD *Port
}

func newMonitor(t *testing.T) *Monitor {
	return New(Options{Adapters: &porttest.Numbers{}, Ports: &porttest.Numbers{}, Log: zaptest.NewLogger(t)}, config.Default())
}

func onMixedHost(t *testing.T, planarized bool, test func(*testing.T, *mixedHost)) {
	tree := hosttest.NewTree(t)
	for _, device := range []string{"mlx5_0", "mlx5_1"} {
		tree.Add(device, "mlx5_core", hosttest.Files{"ports/1/counters/port_rcv_packets": "100"})
	}
	t.Setenv(host.RootVariable, tree.Root)
	synctest.Test(t, func(t *testing.T) {
		m := newMonitor(t)
		defer m.Close()
		synctest.Wait()
		m.Lock()
		defer m.Unlock()
		require.Len(t, m.Ports(), 2)
		h := &mixedHost{Monitor: m, tree: tree, fabric: sim.Small(), bySysfs: m.Ports()[0], byMAD: m.Ports()[1]}

		origin := h.fabric.Origin()
		attached := porttest.Uplink(origin, mad.Options{})
		defer attached.Client.Close()
		attached.Planarized = planarized
		u := m.uplink(h.byMAD.Via)
		m.attach(u, attached)
		m.State.Lock()
		h.byMAD.poller, h.byMAD.State = u.poller, u.poller.Port(origin.GUID, origin.Number, port.Watched)
		m.State.Unlock()
		test(t, h)
	})
}

// packets fetches both ports, and returns the totals that have a value.
func (h *mixedHost) packets(t *testing.T) map[string]uint64 {
	since := time.Now()
	h.Refresh(t.Context(), h.Ports(), Needs{Update: port.Traffic | port.PortInfo, Counters: mad.SetOf(mad.RcvPkts)})
	h.State.Lock()
	defer h.State.Unlock()
	totals := map[string]uint64{}
	for _, p := range h.Ports() {
		if p.State.Counters.Fresh(since).Has(mad.RcvPkts) {
			totals[p.Name] = p.State.Counters.Total(mad.RcvPkts)
		}
	}
	return totals
}

func TestEachPortKeepsToItsSourceAndAStragglerAgesNoFile(t *testing.T) {
	onMixedHost(t, false, func(t *testing.T, h *mixedHost) {
		h.fabric.SetRoundTrip(200 * time.Microsecond)
		h.fabric.Origin().Add(mad.RcvPkts, 7)
		assert.Equal(t, map[string]uint64{"mlx5_0:1": 100, "mlx5_1:1": 7}, h.packets(t))

		h.fabric.Origin().Node.SetSilence(sim.Silent)
		time.Sleep(100 * time.Millisecond)
		time.AfterFunc(50*time.Millisecond, func() {
			h.tree.Write("mlx5_0/ports/1/counters", hosttest.Files{"port_rcv_packets": "150"})
		})
		assert.Equal(t, map[string]uint64{"mlx5_0:1": 150}, h.packets(t))
		_, up, known := h.byMAD.SysfsLink()
		assert.True(t, up && known, "a silent port has its state from the kernel")
	})
}

func TestPlanarizedPortHasTheLinkOfAllItsPlanes(t *testing.T) {
	onMixedHost(t, true, func(t *testing.T, h *mixedHost) {
		h.fabric.Origin().SetLink(mad.Link{Width: mad.Width1x, Speed: mad.HDR})
		assert.Len(t, h.packets(t), 2)
		h.State.Lock()
		defer h.State.Unlock()
		assert.Equal(t, mad.Link{Width: mad.Width4x, Speed: mad.HDR}, h.byMAD.State.Link)
	})
}

func TestRoCETotalSurvivesAReloadWithAnotherGID(t *testing.T) {
	tree := hosttest.NewTree(t)
	load := func(gid, packets string) {
		tree.Add("roce0", "mlx5_core", hosttest.Files{
			"ports/1/link_layer": "Ethernet", "ports/1/gids/0": gid, "ports/1/counters/port_rcv_packets": packets,
		})
	}
	load("fe80:0000:0000:0000:0202:c9ff:fe00:0001", "100")
	t.Setenv(host.RootVariable, tree.Root)
	h := &mixedHost{Monitor: newMonitor(t)}
	defer h.Close()
	h.Lock()
	defer h.Unlock()
	assert.Equal(t, map[string]uint64{"roce0:1": 100}, h.packets(t))

	tree.Remove("roce0")
	h.scan(false)
	load("0000:0000:0000:0000:0000:0000:0000:0000", "5")
	h.scan(false)
	assert.Equal(t, map[string]uint64{"roce0:1": 105}, h.packets(t))
}
