package analysis_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/analysis"
	"pmdaib/internal/config"
	"pmdaib/internal/fabric"
	"pmdaib/internal/snapshot"
	"pmdaib/internal/testutil/patest"
	"pmdaib/mad"
)

func group(t testing.TB, image *analysis.Image, name string) *analysis.Selection {
	t.Helper()
	selection, err := image.Group(name)
	require.NoError(t, err)
	return selection
}

func statistics(t *testing.T, f *patest.Fabric, name string) *analysis.Statistics {
	t.Helper()
	image := newest(t, f)
	stats, err := image.Statistics(group(t, image, name))
	require.NoError(t, err)
	return stats
}

func focusNamed(name string) analysis.Focus {
	return analysis.Foci[slices.IndexFunc(analysis.Foci[:], func(f analysis.Focus) bool { return f.Name == name })]
}

// top returns such as "leaf1/7=900".
func top(t *testing.T, f *patest.Fabric, groupName, focusName string, start, count int) []string {
	t.Helper()
	image, focus := newest(t, f), focusNamed(focusName)
	rows, err := image.Focus(group(t, image, groupName), focus, start, count)
	require.NoError(t, err)
	listed := []string{}
	for _, row := range rows {
		listed = append(listed, fmt.Sprintf("%s/%d=%d", row.Port.Port.Node.Name, row.Port.Port.Number, valueOf(row.Port.Score, focus.Measure)))
	}
	return listed
}

func addresses(ports []*snapshot.Port) (list []string) {
	for _, port := range ports {
		list = append(list, fmt.Sprintf("%s/%d", port.Node.Name, port.Number))
	}
	return list
}

func TestGroupsFollowTheConfig(t *testing.T) {
	f := patest.Troubled()
	settings, problems, err := config.Parse("config", strings.NewReader("group left = name:*1 guid:0x2c90300001200\n"))
	require.NoError(t, err)
	require.Empty(t, problems)
	f.Configure(func(c *config.Config) { c.Groups = settings.Groups })
	f.Port(14, 1).Role = fabric.Aggregation
	f.Sweep(1)

	image := newest(t, f)
	assert.Equal(t, []string{"All", "HFIs", "SWs", "left"}, analysis.GroupNames(f.Snapshot()))
	assert.Equal(t, []string{"leaf1/1", "leaf1/2", "leaf1/7", "leaf1/8", "node1/1", "node2/1"}, addresses(group(t, image, "LEFT").Members()))
	assert.Equal(t, []string{"node1/1", "node2/1", "node3/1"}, addresses(group(t, image, "HFIs").Members()))
	_, err = image.Group("right")
	require.ErrorIs(t, err, analysis.ErrNoGroup)
}

func TestStatisticsSplitInternalFromExternalPorts(t *testing.T) {
	f := patest.Troubled()
	switches := statistics(t, f, "SWs")
	assert.Equal(t, analysis.Traffic{
		Data: analysis.Spread{Ports: 4, Total: 22500, Max: 22500}, Packets: analysis.Spread{Ports: 4, Total: 5500, Max: 5500},
		Buckets: [10]uint32{0: 3, 9: 1},
	}, switches.Within)
	assert.EqualValues(t, 5625, switches.Within.Data.Mean())
	assert.EqualValues(t, 800, switches.Sent.Data.Total)
	assert.Zero(t, switches.Received.Data.Total)
	assert.Equal(t, [5]uint32{3, 0, 0, 0, 1}, switches.Internal.Buckets[analysis.SMACongestion])

	hosts := statistics(t, f, "HFIs")
	assert.Equal(t, []int{0, 4}, []int{hosts.Internal.Ports, hosts.External.Ports})
	assert.EqualValues(t, 800, hosts.Received.Data.Total)
	assert.EqualValues(t, 500, valueOf(hosts.External.Worst, analysis.Integrity), "the worse end is the switch's")
	assert.Equal(t, [5]uint32{3, 1, 0, 0, 0}, hosts.External.Buckets[analysis.Security], "3 is in the second quarter of 10")
	assert.Equal(t, patest.HDR, hosts.External.Slowest)
}

func TestBucketsAreQuartersOfTheThreshold(t *testing.T) {
	f := patest.Small()
	for n, errors := range []uint64{0, 24, 25, 49, 50, 74, 75, 99, 100, 6400, 1 << 31, 1 << 40} {
		f.Ports[n].Counts = patest.Counts{mad.RcvSwitchRelayErrors: errors}
	}
	f.Sweep(2)
	assert.Equal(t, [5]uint32{2, 2, 2, 2, 4}, statistics(t, f, "All").Internal.Buckets[analysis.Routing])
}

func TestEachFocusFindsItsFault(t *testing.T) {
	f := patest.Troubled()
	for focus, want := range map[string]string{
		"utilhigh": "leaf1/7=900", "pktrate": "leaf1/7=5500", "integrity": "leaf2/1=500", "congestion": "leaf1/2=2000",
		"smacongestion": "leaf1/8=200", "security": "leaf2/2=3", "routing": "leaf2/8=7", "utillow": "leaf1/1=0",
	} {
		assert.Equal(t, []string{want}, top(t, f, "All", focus, 0, 1), focus)
	}
	assert.Equal(t, []string{"leaf1/2=32", "leaf1/1=0", "leaf1/8=0"}, top(t, f, "All", "utilhigh", 1, 3), "ties go to the lower LID")
	assert.Equal(t, []string{"node3/1=0"}, top(t, f, "HFIs", "integrity", 0, 1), "a link ranks by its worse end")
	assert.Empty(t, top(t, f, "All", "utilhigh", 6, 1<<31-1))

	image := newest(t, f)
	_, err := image.Focus(group(t, image, "All"), analysis.Foci[0], 0, 0)
	require.ErrorIs(t, err, analysis.ErrInvalid)
}

func TestSilentAndDeadLinksAreNotIdle(t *testing.T) {
	f := patest.Troubled()
	f.Port(1, 1).Silent, f.Port(11, 1).Silent = true, true
	f.Port(2, 2).Down, f.Port(14, 1).Down, f.Port(14, 1).Silent = true, true, true
	f.Port(2, 2).Counts = patest.Counts{mad.LinkDowned: 1}
	f.Port(1, 8).Reading.Cleared = true
	f.Sweep(1)

	assert.Equal(t, []string{"node2/1=0", "leaf2/7=0", "leaf1/8=0", "leaf2/1=0"}, top(t, f, "All", "utillow", 0, 9))
	assert.Equal(t, []string{"leaf2/1=500", "leaf2/2=25"}, top(t, f, "All", "integrity", 0, 2))
	assert.Equal(t, []string{"leaf1/1=-1"}, top(t, f, "All", "norespport", 0, 9))
	assert.Equal(t, []string{"leaf1/8=0"}, top(t, f, "All", "unexpclrport", 0, 9))

	all := statistics(t, f, "All")
	assert.Equal(t, []int{10, 8, 2}, []int{all.Internal.Ports, all.Within.Data.Ports, all.Within.Unanswered})
	summary := newest(t, f).Summary()
	assert.Equal(t, analysis.Summary{
		Start: f.Now, Duration: 250 * time.Millisecond, Manager: f.Snapshot().Manager,
		Interval: patest.Interval, Switches: 2, SwitchPorts: 7, AdapterPorts: 3, Links: 5,
		UnansweredNodes: 2, UnansweredPorts: 2, ClearedPorts: 1,
	}, summary)
}

func TestASenderWithAFullCounterCountsAsUnanswered(t *testing.T) {
	f := patest.Troubled()
	sender, receiver := f.Port(1, 7), f.Port(2, 7)
	within := func() []int {
		f.Sweep(1)
		traffic := statistics(t, f, "SWs").Within
		return []int{traffic.Data.Ports, int(traffic.Data.Total), traffic.Unanswered}
	}
	sender.Reading.Saturated = mad.SetOf(mad.XmitData)
	assert.Equal(t, []int{4, 22500, 0}, within(), "the receiver has counted what was sent")
	receiver.Reading.Saturated = mad.SetOf(mad.RcvData)
	assert.Equal(t, []int{3, 0, 1}, within())
	sender.Reading.Saturated, receiver.Reading.Saturated = 0, 0
	assert.Equal(t, []int{3, 0, 1}, within(), "the first rise after a clear is only a lower bound")
	assert.Equal(t, []int{4, 22500, 0}, within())

	sender.Reading.Lost, receiver.Reading.Lost = mad.DataCounters, mad.DataCounters
	assert.Equal(t, []int{2, 0, 2}, within(), "they filled and were cleared between two sweeps")
}

func TestAShareOfThePortsStillShowsBothDirections(t *testing.T) {
	for name, leaveOut := range map[string]func(*patest.Fabric){
		"skipped": func(f *patest.Fabric) {
			for _, port := range f.Ports {
				port.Foreign = port.Name != "leaf2"
			}
		},
		"not described": func(f *patest.Fabric) {
			f.Ports = slices.DeleteFunc(f.Ports, func(port *patest.Port) bool { return port.Name != "leaf2" })
		},
	} {
		f := patest.Troubled()
		leaveOut(f)
		f.Sweep(1)
		image := newest(t, f)
		assert.Len(t, group(t, image, "All").Members(), 4, name)
		rows, err := image.Focus(group(t, image, "All"), focusNamed("utilhigh"), 0, 9)
		require.NoError(t, err)
		require.Len(t, rows, 4, name)
		assert.Equal(t, []string{"leaf2/7"}, addresses([]*snapshot.Port{rows[0].Port.Port}), name)
		assert.EqualValues(t, 900, valueOf(rows[0].Neighbour.Score, analysis.Utilisation), name)
	}
}

func TestAnyWindowIsASliceOfTheFullSort(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	f := patest.Busy(600)
	for _, port := range f.Ports {
		port.Counts[mad.RcvSwitchRelayErrors] = random.Uint64N(40)
	}
	f.Sweep(2)
	var worst []uint64
	for pair := range slices.Chunk(f.Ports, 2) {
		worst = append(worst, max(pair[0].Counts[mad.RcvSwitchRelayErrors], pair[1].Counts[mad.RcvSwitchRelayErrors]))
	}
	slices.SortFunc(worst, func(a, b uint64) int { return cmp.Compare(b, a) })
	all := top(t, f, "All", "routing", 0, 1000)
	require.Len(t, all, len(worst))
	for n, row := range all {
		require.True(t, strings.HasSuffix(row, fmt.Sprint("=", worst[n])), row)
	}
	for range 50 {
		start, count := random.IntN(60), 1+random.IntN(60)
		require.Equal(t, all[start:start+count], top(t, f, "All", "routing", start, count))
	}
}
