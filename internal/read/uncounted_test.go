package read_test

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/device/host"
	"pmdaib/internal/read"
	"pmdaib/internal/sim"
	"pmdaib/internal/snapshot"
	"pmdaib/internal/testutil/hosttest"
	"pmdaib/mad"
)

// computeNode is an agent on node02, whose files in sysfs follow its simulated port.
type computeNode struct {
	*rig
	own  *sim.Port
	tree hosttest.Tree
}

func onComputeNode(t *testing.T, name string, test func(computeNode)) {
	runAs(t, name, sim.Small, func(r *rig) {
		n := computeNode{r, r.fabric.Port("node02:1"), hosttest.NewTree(r.T)}
		n.tree.Add("sim0", "mlx5_core", hosttest.Files{
			"ports/1/gids/0": "fe80:0000:0000:0000:" + n.own.GUID.Colons(), "ports/1/lid": fmt.Sprintf("%#x", uint16(n.own.LID())),
		})
		r.machine.Sysfs, r.machine.Adapters = n.tree.Root, []*sim.Port{n.own}
		n.count()
		test(n)
	})
}

// count has the port send a megabyte and see an error.
func (n computeNode) count() {
	n.own.Transfer(1 << 20)
	n.own.Add(mad.SymbolErrors, 1)
	n.tree.Write("sim0/ports/1/counters", hosttest.Files{
		"port_xmit_data": fmt.Sprint(n.own.Total(mad.XmitData)), "symbol_error": fmt.Sprint(n.own.Total(mad.SymbolErrors)),
	})
}

// expect fetches the port, whose traffic must be exact. It returns its symbol errors.
func (n computeNode) expect(byMAD bool) uint64 {
	n.Helper()
	n.fetch(snapshot.PerfData | snapshot.PortInfo | snapshot.PeerTraffic)
	sample := n.last.Host["sim0:1"]
	require.True(n, sample.Valid().Has(mad.XmitData) && sample.Valid().Has(mad.SymbolErrors))
	require.Equal(n, truth(n.own, mad.XmitData), sample.Totals[mad.XmitData])
	require.True(n, sample.StateKnown && sample.State == mad.StateActive)
	n.Serve(func(s read.Session) { require.Equal(n, byMAD, s.Host().Ports[0].ByMAD) })
	return sample.Totals[mad.SymbolErrors]
}

func TestLocalPortThatGivesNoCountersIsReadFromSysfs(t *testing.T) {
	for name, refuse := range map[string]func(*sim.Port){
		"limited member": func(p *sim.Port) { p.SetPKeys(0x7fff) },
		"PM_Key":         func(p *sim.Port) { p.Node.SetPMKey(7) },
	} {
		onComputeNode(t, name, func(n computeNode) {
			refuse(n.own)
			var ownQueries atomic.Int32
			n.sift(func(header mad.Header, packet *mad.Packet) bool {
				if header.Class == mad.ClassPMA && packet.LID == n.own.LID() {
					ownQueries.Add(1)
				}
				return false
			})
			n.start()
			assert.EqualValues(n, 1, n.expect(false), "the very first fetch has values")
			time.Sleep(10 * time.Minute)
			before := ownQueries.Load()
			for errors := range uint64(60) {
				time.Sleep(time.Minute)
				n.count()
				require.Equal(n, errors+2, n.expect(false))
				require.Less(n, n.last.Held(), 10*roundTrip)
				_, ofSwitch := valueOf(n.last.Host["sim0:1"].Far, mad.RcvData)
				require.True(n, ofSwitch, "the switch is a full member, and has no key")
			}
			assert.LessOrEqual(n, ownQueries.Load()-before, int32(2*trialSMPs), "each may raise a trap")
			assert.Equal(n, 1, n.Logs.FilterMessageSnippet("come from sysfs").Len())
		})
	}
}

func TestTotalsCarryOnAcrossAChangeOfSource(t *testing.T) {
	onComputeNode(t, "the subnet manager changes its mind", func(n computeNode) {
		n.start()
		time.Sleep(time.Second)
		errors := n.expect(true)
		for _, key := range []uint16{0x7fff, 0xffff, 0x7fff, 0xffff} {
			n.own.SetPKeys(key)
			n.own.Transfer(1 << 30)
			time.Sleep(time.Minute)
			n.count()
			assert.Equal(n, errors+1, n.expect(key == 0xffff), "the error that came between the two sources")
			n.count()
			errors += 2
			assert.Equal(n, errors, n.expect(key == 0xffff))
		}
		assert.Zero(n, n.Work().ClearsSeen)
	})
	onComputeNode(t, "ib_umad is loaded late", func(n computeNode) {
		var opens atomic.Int32
		loadedAt := time.Now().Add(10 * time.Minute)
		n.machine.OpenError = func() error {
			opens.Add(1)
			if time.Now().Before(loadedAt) {
				return host.ErrNoUmad
			}
			return nil
		}
		n.start()
		for time.Until(loadedAt) > time.Second {
			n.expect(false)
			time.Sleep(time.Second)
		}
		assert.Less(n, opens.Load(), int32(30), "a security module may log each attempt")
		time.Sleep(time.Minute)
		n.count()
		n.expect(true)
	})
}

func TestNarrowTrafficKeepsRisingInEverySpellOfSysfs(t *testing.T) {
	onComputeNode(t, "32-bit counters", func(n computeNode) {
		n.own.Node.SetModel(sim.ModelOld)
		served := func() uint64 {
			n.tree.Write("sim0/ports/1/counters", hosttest.Files{"port_xmit_data": fmt.Sprint(n.own.Narrow(mad.XmitData))})
			n.fetch(snapshot.PerfData)
			total, ok := valueOf(n.last.Host["sim0:1"], mad.XmitData)
			require.True(n, ok)
			return total
		}
		n.own.SetTraffic(1e8)
		n.start()
		for range 3 {
			time.Sleep(5 * time.Minute) // The counter is cleared several times.
			n.own.SetPKeys(0x7fff)
			time.Sleep(20 * time.Second)
			before := served()
			time.Sleep(10 * time.Second)
			assert.InEpsilon(n, 1e9, float64(served()-before), 0.01)
			assert.InEpsilon(n, truth(n.own, mad.XmitData), served(), 0.001, "nothing is lost between the sources")
			n.own.SetPKeys(0xffff)
		}
	})
}

func TestFullNarrowTrafficStaysFullAcrossAChangeOfSource(t *testing.T) {
	onComputeNode(t, "32-bit counters", func(n computeNode) {
		n.settings = []string{"clear = none"}
		n.own.Node.SetModel(sim.ModelOld)
		for _, counter := range []mad.Counter{mad.XmitData, mad.RcvData, mad.XmitPkts, mad.RcvPkts} {
			n.own.Add(counter, 1<<40)
		}
		n.tree.Write("sim0/ports/1/counters", hosttest.Files{"port_xmit_data": fmt.Sprint(n.own.Narrow(mad.XmitData))})
		n.start()
		for _, key := range []uint16{0xffff, 0x7fff, 0xffff} {
			n.own.SetPKeys(key)
			time.Sleep(time.Minute)
			n.fetch(snapshot.PerfData)
			assert.True(n, n.last.Host["sim0:1"].Saturated.Has(mad.XmitData), "with P_Key %#x", key)
		}
	})
}

func TestFlapsAreCountedAcrossAChangeOfSource(t *testing.T) {
	onComputeNode(t, "to sysfs and back", func(n computeNode) {
		flap := func(times uint64) {
			n.own.Add(mad.LinkDowned, times)
			n.tree.Write("sim0/ports/1/counters", hosttest.Files{"link_downed": fmt.Sprint(n.own.Narrow(mad.LinkDowned))})
		}
		flap(5)
		n.start()
		time.Sleep(time.Second)
		for i, key := range []uint16{0x7fff, 0xffff, 0x7fff} {
			n.own.SetPKeys(key)
			time.Sleep(time.Minute)
			flap(2)
			n.expect(key == 0xffff)
			assert.EqualValues(n, 2*(i+1), n.last.Host["sim0:1"].Flaps)
		}
	})
	onComputeNode(t, "but not those from before the first reading", func(n computeNode) {
		n.own.Add(mad.LinkDowned, 5)
		n.own.SetPKeys(0x7fff)
		n.start()
		n.expect(false) // The files lack LinkDowned.
		n.own.SetPKeys(0xffff)
		time.Sleep(time.Minute)
		n.expect(true)
		assert.Zero(n, n.last.Host["sim0:1"].Flaps)
	})
}

func TestPortThatAnswersOnlyTheTrialIsTriedEverMoreRarely(t *testing.T) {
	onComputeNode(t, "no ClassPortInfo", func(n computeNode) {
		var queries atomic.Int32
		var mended atomic.Bool
		n.sift(func(header mad.Header, packet *mad.Packet) bool {
			if header.Class != mad.ClassPMA || packet.LID != n.own.LID() {
				return false
			}
			queries.Add(1)
			return header.Attribute == mad.AttrClassPortInfo && !mended.Load()
		})
		n.start()
		time.Sleep(10 * time.Minute)
		queries.Store(0)
		time.Sleep(time.Hour)
		n.expect(false)
		assert.Less(n, queries.Load(), int32(20))
		assert.Equal(n, 1, n.Logs.FilterMessageSnippet("come from sysfs").Len())
		assert.Zero(n, n.Logs.FilterMessageSnippet("queries again").Len())

		mended.Store(true)
		time.Sleep(time.Hour + time.Minute)
		n.expect(true)
		assert.Equal(n, 1, n.Logs.FilterMessageSnippet("queries again").Len())
	})
}
