package read_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/sim"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

func TestSwitchTotalsFollowAMovedCable(t *testing.T) {
	for _, name := range []string{"node01:1", "node02"} {
		run(t, sim.Small, func(r *rig) {
			host, spare := r.fabric.Port(name), r.fabric.Port("leaf1:6")
			spare.Add(mad.RcvPkts, 1_000_000)
			host.Peer().Add(mad.RcvPkts, 50)
			r.watch(host)
			r.fetch(snapshot.PeerTraffic)
			total, ok := r.peerValue(host, mad.RcvPkts)
			require.True(r, ok)
			assert.EqualValues(r, 50, total)

			host.Connect(spare)
			time.Sleep(10 * time.Second)
			r.fetch(snapshot.PeerTraffic)
			spare.Add(mad.RcvPkts, 7)
			r.fetch(snapshot.PeerTraffic)
			total, ok = r.peerValue(host, mad.RcvPkts)
			require.True(r, ok)
			assert.EqualValues(r, 57, total)
		})
	}
}

func TestASwitchsManagementPortHasNoNeighbour(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := sim.Small()
		local := f.Origin().Peer().Node.Port(0)
		r := newRig(t, f, local)
		r.watch(local)
		r.fetch(snapshot.Traffic)
		r.must(local, mad.XmitData)
		r.fetch(snapshot.PeerTraffic)
		assert.Zero(t, f.Stats().SAQueries, "the far end is not sought, since ibsim answers with the switch itself")
		_, ok := r.peerValue(local, mad.XmitData)
		assert.False(t, ok)
	})
}

func TestNeighbourThatIsSilentFromTheStartDelaysFewFetches(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		local := r.fabric.Origin()
		local.Peer().Node.SetSilence(sim.Silent)
		r.watch(local)
		delayed := 0
		for range 30 {
			if r.fetch(snapshot.Traffic|snapshot.PeerTraffic) > 5*roundTrip {
				delayed++
			}
			r.must(local, mad.XmitData)
			time.Sleep(300 * time.Millisecond)
		}
		assert.LessOrEqual(r, delayed, 2, "one to trace the cable, and one to try the switch")
	})
}

func TestQDRIsDegradedWhereBothEndsOfferFDR10(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		host := r.fabric.Port("node08")
		host.SetLink(mad.Link{Width: mad.Width4x, Speed: mad.QDR})
		r.watch(host)
		r.fetch(snapshot.PortInfo)
		assert.Equal(r, mad.FDR10, r.last.Configured(host).Info.Offer().Speeds.Fastest())
	})
}

// A switch behaves so towards a host that lacks its partition or its PM_Key.
func TestNeighbourThatAnswersOnlySMPsDelaysFewFetches(t *testing.T) {
	onlyOwnCounters := func(header mad.Header, packet *mad.Packet) bool {
		return header.Class == mad.ClassPMA && packet.LID != 1
	}
	run(t, sim.Small, func(r *rig) {
		r.sift(onlyOwnCounters)
		local := r.fabric.Origin()
		r.watch(local)
		var waited time.Duration
		for range 60 {
			waited += r.fetch(snapshot.Traffic | snapshot.PeerTraffic)
			r.must(local, mad.XmitData)
			time.Sleep(time.Second)
		}
		assert.Less(r, waited, time.Second/2)
	})
}

func TestSwitchTotalsDoNotJumpBetweenGenerations(t *testing.T) {
	for host, spare := range map[string]string{"node09": "leaf1:6", "node02": "leaf3:6"} {
		run(t, sim.Small, func(r *rig) {
			host, spare := r.fabric.Port(host), r.fabric.Port(spare)
			spare.Add(mad.RcvPkts, 1_000_000)
			host.Peer().Add(mad.RcvPkts, 50)
			r.watch(host)
			r.fetch(snapshot.PeerTraffic)

			host.Connect(spare)
			time.Sleep(10 * time.Second)
			r.fetch(snapshot.PeerTraffic)
			spare.Add(mad.RcvPkts, 7)
			r.fetch(snapshot.PeerTraffic)
			total, ok := r.peerValue(host, mad.RcvPkts)
			require.True(r, ok)
			assert.EqualValues(r, 57, total)
		})
	}
}

func TestAConfiguredPortsCableIsCheckedWithTheSAOnlyNowAndThen(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		r.watch(r.fabric.Port("node05"), r.fabric.Node("leaf1").Port(0))
		r.fetch(snapshot.PeerTraffic)
		r.fabric.ResetStats()
		for range 20 {
			time.Sleep(time.Second)
			r.fetch(snapshot.PeerTraffic)
		}
		assert.Equal(r, 4, r.fabric.Stats().Count(mad.ClassSA, mad.AttrLinkRecord), "every 5 s, and never for a management port")
	})
}

func TestTheFirstFetchAfterTheLocalCableIsMovedReadsTheNewPort(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		local := r.fabric.Origin()
		r.fabric.StartSM(r.fabric.Port("node03:1"))
		r.watch(local)
		r.fetch(snapshot.PeerTraffic)
		local.Connect(r.fabric.Port("leaf1:6"))
		r.fetch(snapshot.PeerTraffic)
		_, known := r.peerValue(local, mad.RcvPkts)
		assert.True(r, known)
		assert.EqualValues(r, 6, r.last.Configured(local).Far.Number)
	})
}

func TestAnotherIdleSwitchsCountsLeaveTheFarEndsTotal(t *testing.T) {
	for name, steps := range map[string]struct{ found, restarted bool }{
		"found": {true, false}, "found before a restart": {true, true}, "found by a restart": {false, true},
	} {
		runAs(t, name, fatTree(60), func(r *rig) {
			watched := r.hosts(2, 20) // A fetch of only a few ports asks each node for its GUID.
			host, otherLeaf := watched[0], r.fabric.Port("node50:1").Peer().Node
			far, other := host.Peer(), otherLeaf.Port(int(host.Peer().Number))
			far.Add(mad.XmitPkts, 1000)
			other.Add(mad.XmitPkts, 5000)
			other.Transfer(4000)
			packets := func() (uint64, bool) {
				time.Sleep(time.Second)
				r.fetch(snapshot.Traffic | snapshot.PeerTraffic)
				return r.peerValue(host, mad.XmitPkts)
			}
			r.watch(watched...)
			packets()
			packets()
			require.True(r, r.fabric.SwapLIDs(far.Node.Port(0), other.Node.Port(0)))
			total, _ := packets()
			require.Equal(r, truth(other, mad.XmitPkts), total)
			if steps.found {
				other.Add(mad.XmitPkts, 1e12) // The agent asks for the GUID after such a jump.
				packets()
				time.Sleep(noticed)
				packets()
			}
			if steps.restarted {
				r.watch(watched...)
			}
			_, served := packets()
			assert.False(r, served, "it is known to be too high")

			far.Add(mad.XmitPkts, 10_000)
			total, served = packets()
			assert.True(r, served)
			assert.Equal(r, truth(far, mad.XmitPkts), total)
		})
	}
}
