package web_test

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/analysis"
	"pmdaib/internal/fabric"
	"pmdaib/internal/serve/web"
	"pmdaib/internal/sim"
	"pmdaib/internal/snapshot"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/patest"
	"pmdaib/internal/testutil/readtest"
)

func TestLongListsAreCutAndCounted(t *testing.T) {
	source := sourceOf(t, sim.Small())
	source.Publish(func(f *snapshot.Fabric) { f.Compared, f.Differences = true, make([]fabric.Difference, 5000) })
	changes := capture(t, source).Changes
	assert.Equal(t, 5000, changes.Count)
	assert.Len(t, changes.First, 1000)
}

func TestCaptureSaysWhatItIsWaitingFor(t *testing.T) {
	topology, err := fabric.Load(ibtest.SmallTopology())
	require.NoError(t, err)
	source := patest.Like(topology)
	refuses := func(reason string) {
		t.Helper()
		_, err := web.Capture(source.Administrator, web.About{})
		require.ErrorIs(t, err, analysis.ErrNotReady)
		require.ErrorContains(t, err, reason)
	}
	refuses("first sweep")
	source.Sweep(1)
	refuses("two sweeps")
	source.Sweep(1)
	assert.Len(t, capture(t, source).Nodes.GUID, 6)

	// After a restart there are sweeps of the saved ports before there is a topology.
	source.Publish(func(f *snapshot.Fabric) { f.Discovery.Topology = nil })
	refuses("first discovery")
}

func TestALossThatWasAcceptedIsNoLongerMarked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := sim.Small()
		machine := readtest.NewMachine(t, f.Origin())
		collector := machine.Start(machine.FabricLine(0)).Collectors()[0]
		captureLater := func() *web.Snapshot {
			time.Sleep(time.Minute)
			s, err := web.Capture(analysis.New(collector.Snapshot), web.About{})
			require.NoError(t, err)
			return s
		}
		require.Empty(t, captureLater().Nodes.Absent)
		f.Node("leaf3").PowerOff()
		s := captureLater()
		assert.Len(t, s.Nodes.Absent, 5, "the switch and its hosts")
		assert.Equal(t, web.Down, s.Ports.Marks[indexOf(s, f.Port("spine1:3"))])

		require.NoError(t, collector.AcceptBaseline(t.Context()))
		s = captureLater()
		assert.Empty(t, s.Nodes.Absent)
		assert.Equal(t, []web.Marks{0, web.Up}, slices.Compact(slices.Sorted(slices.Values(s.Ports.Marks))))
	})
}

func TestAHostBehindADeadLeafKeepsItsLIDAndPeer(t *testing.T) {
	for _, setting := range []string{"", "exclude_nodes = name:leaf3"} {
		synctest.Test(t, func(t *testing.T) {
			f := sim.Small()
			host, leaf, lid := f.Port("node10"), f.Port("leaf3:2"), f.Port("node10").LID()
			machine := readtest.NewMachine(t, f.Origin())
			collector := machine.Start(machine.FabricLine(0), setting).Collectors()[0]
			time.Sleep(time.Minute)
			f.Node("leaf3").PowerOff()
			time.Sleep(time.Minute)
			s, err := web.Capture(analysis.New(collector.Snapshot), web.About{})
			require.NoError(t, err)
			assert.Equal(t, lid, s.Ports.LID[indexOf(s, host)], setting)
			require.Len(t, s.Nodes.Absent, 5, setting)
			assert.EqualValues(t, indexOf(s, leaf), s.Ports.Peer[indexOf(s, host)], setting)
		})
	}
}

func TestALinkThatIsBackBeforeTheNextDiscoveryIsUp(t *testing.T) {
	f := sim.Small()
	source, port := sourceOf(t, f), f.Port("leaf1:7")
	port.Pull()
	without := sourceOf(t, f).Snapshot().Discovery.Topology
	source.Publish(func(f *snapshot.Fabric) { f.Discovery.Topology = without })
	s := capture(t, source)
	assert.Equal(t, web.Up, s.Ports.Marks[indexOf(s, port)])
	assert.Equal(t, "4xHDR", s.Rates[s.Ports.Rate[indexOf(s, port)]])
}
