package analysis_test

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/analysis"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/patest"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

func partitionsOf(t *testing.T, subnet *sim.Fabric) (*analysis.Partitions, *analysis.Image) {
	client := subnet.Origin().Client(mad.Options{})
	t.Cleanup(func() { client.Close() })
	f := patest.Like(subnet)
	f.Sweep(2)
	return analysis.NewPartitions(func() *mad.Client { return client }), newest(t, f)
}

func TestPartitionsAreThoseOfOpenSM(t *testing.T) {
	testenv.Slow(t)
	rules := filepath.Join(t.TempDir(), "partitions.conf")
	require.NoError(t, os.WriteFile(rules, []byte(
		"Default=0x7fff : ALL=full ;\nstorage=0x0012, sl=3 : 0x2c90300001201=full, 0x2c90300001301=limited ;\n"), 0o600))
	subnet := ibtest.StartIbsim(t, ibtest.SmallTopology())
	subnet.OpenSM("--Pconfig", rules, "--qos")
	client := subnet.Client()
	partitions, image := analysis.NewPartitions(func() *mad.Client { return client }), newest(t, patest.Troubled())

	names, undecided, err := partitions.List(t.Context(), image)
	require.NoError(t, err)
	assert.Equal(t, []string{"Default", "0x0012"}, names)
	assert.Zero(t, undecided)
	storage, err := partitions.Select(t.Context(), image, "0x8012")
	require.NoError(t, err)
	assert.Equal(t, []string{"leaf1/2", "leaf2/1", "node2/1", "node3/1"}, addresses(storage.Members()))

	_, err = partitions.Counters(t.Context(), image, "0x12", 12, 1, analysis.Totals)
	require.ErrorIs(t, err, analysis.ErrNotAvailable, "ibsim has no per-SL counters")
	require.ErrorContains(t, err, "uses SL 3")
	_, err = partitions.Counters(t.Context(), image, "0x12", 14, 1, analysis.Totals)
	require.ErrorIs(t, err, analysis.ErrNoPort)
	_, err = partitions.Select(t.Context(), image, "0x13")
	require.ErrorIs(t, err, analysis.ErrNoPartition)
}

func TestMembershipIsCachedAndSparesGuardedNodes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		subnet := sim.Small()
		subnet.StopSM()
		subnet.Port("node02").SetPKeys(0xFFFF, 0x8005)
		subnet.Node("node03").SetMKey(7, true)
		partitions, image := partitionsOf(t, subnet)
		list := func() []string {
			names, undecided, err := partitions.List(t.Context(), image)
			require.NoError(t, err)
			assert.Equal(t, 1, undecided)
			return names
		}
		assert.Equal(t, []string{"Default", "0x0005"}, list())
		violations := subnet.Node("node03").MKeyViolations()

		subnet.Port("node02").SetPKeys(0xFFFF, 0x8006)
		subnet.ResetStats()
		assert.Equal(t, []string{"Default", "0x0005"}, list())
		assert.Empty(t, subnet.Stats().MADs)
		time.Sleep(6 * time.Minute)
		assert.Equal(t, []string{"Default", "0x0006"}, list())
		assert.Equal(t, violations, subnet.Node("node03").MKeyViolations())
	})
}

func TestAGuardedFabricGetsOnlyAFewSMPs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		subnet, err := sim.FatTree(200)
		require.NoError(t, err)
		subnet.StopSM()
		for _, node := range subnet.Nodes() {
			node.SetMKey(7, true)
		}
		partitions, image := partitionsOf(t, subnet)
		for range 3 {
			_, _, err = partitions.List(t.Context(), image)
			require.ErrorContains(t, err, "M_Key")
			time.Sleep(time.Minute)
		}
		assert.LessOrEqual(t, subnet.Stats().SMPs, 16)
	})
}

func TestPerSLCountersOnlyWhereTheyAreReal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		subnet := sim.Small()
		subnet.Node("node03").SetModel(sim.ModelMLX5Driver)
		subnet.Port("node03").Add(mad.SymbolErrors, 5)
		port := subnet.Port("node02")
		port.SetPKeys(0xFFFF, 0x8005)
		partitions, image := partitionsOf(t, subnet)
		read := func(port *sim.Port, kind analysis.Kind) (*analysis.PartitionCounters, error) {
			return partitions.Counters(t.Context(), image, "default", port.LID(), port.Number, kind)
		}

		port.Transfer(4e6)
		require.NoError(t, partitions.Clear(t.Context(), image, "Default", port.LID(), 1, mad.SetOf(mad.XmitData)))
		port.Transfer(1e6)
		for kind, want := range map[analysis.Kind]float64{analysis.Totals: 5e6, analysis.UserTotals: 1e6} {
			c, err := read(port, kind)
			require.NoError(t, err)
			assert.InDelta(t, want, c.Values[mad.XmitData], 1e4)
			assert.Equal(t, mad.DataCounters, c.Valid)
			assert.True(t, c.Shared, "both partitions use SL 0")
		}
		assert.Zero(t, subnet.Stats().Sets)

		port.Transfer(20e9)
		c, err := read(port, analysis.Totals)
		require.NoError(t, err)
		assert.Equal(t, mad.SetOf(mad.XmitData), c.Saturated)

		_, err = read(port, analysis.Deltas)
		require.ErrorIs(t, err, analysis.ErrNotAvailable)
		for _, name := range []string{"node03", "node09"} {
			_, err = read(subnet.Port(name), analysis.Totals)
			require.ErrorIs(t, err, analysis.ErrNotAvailable, name)
			require.ErrorContains(t, err, "has no per-SL counters", name)
		}
	})
}
