package fe

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/analysis"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/pcptest"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

func newest(t *testing.T, f *Fabric) *analysis.Image {
	t.Helper()
	image, err := f.Admin.Open(analysis.ImageID{})
	require.NoError(t, err)
	return image
}

// resting is collecting, once the collector has finished all work of its own for the hour.
func resting(t *testing.T, subnet *sim.Fabric) *Fabric {
	f := collecting(t, subnet, "sweep = 1h", "rediscover = 1h")
	time.Sleep(time.Minute)
	synctest.Wait()
	return f
}

func TestPartitionsAreThoseOfOpenSM(t *testing.T) {
	testenv.Slow(t)
	rules := filepath.Join(t.TempDir(), "partitions.conf")
	require.NoError(t, os.WriteFile(rules, []byte(
		"Default=0x7fff : ALL=full ;\nstorage=0x0012, sl=3 : 0x2c90300001201=full, 0x2c90300001301=limited ;\n"), 0o600))
	subnet := ibtest.StartIbsim(t, ibtest.SmallTopology())
	subnet.OpenSM("--Pconfig", rules, "--qos")
	agent := pcptest.StartSimulated(t, subnet.Fabric, "fabric via ibsim0:1\nsweep = 1s\n")
	ctx := t.Context()
	var client *Client
	require.True(t, testenv.Until(func() bool {
		client, _ = Dial(ctx, "unix", SocketPath(agent.Path("run")), nil)
		return client != nil
	}))
	defer client.Close()
	require.True(t, testenv.Until(func() bool { return second(ImageInfo.One(ctx, client, ImageID{})) == nil }))

	names, err := VFList.Table(ctx, client, Empty{})
	require.NoError(t, err)
	assert.Equal(t, []VFName{{NameOf("Default"), 0}, {NameOf("0x0012"), 0}}, names)
	members, err := VFConfig.Table(ctx, client, VFRequest{Name: NameOf("0x8012")})
	require.NoError(t, err)
	var addresses []string
	for _, member := range members {
		addresses = append(addresses, fmt.Sprintf("%s/%d", member.Name, member.Port))
	}
	assert.Equal(t, []string{"leaf1/2", "leaf2/1", "node2/1", "node3/1"}, addresses)

	counters := func(lid uint32) error {
		request := VFCountersRequest{PortAddress: PortAddress{LID: lid, Port: 1}}
		request.Name = NameOf("0x12")
		return second(VFPortCounters.One(ctx, client, request))
	}
	require.ErrorIs(t, counters(12), analysis.ErrNotAvailable, "ibsim has no per-SL counters")
	require.ErrorContains(t, counters(12), "uses SL 3")
	require.ErrorIs(t, counters(14), analysis.ErrNoPort)
	require.ErrorIs(t, second(VFConfig.Table(ctx, client, VFRequest{Name: NameOf("0x13")})), analysis.ErrNoPartition)
}

func TestMembershipIsCachedAndSparesGuardedNodes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		subnet := sim.Small()
		subnet.StopSM()
		subnet.Port("node02").SetPKeys(0xFFFF, 0x8005)
		f := resting(t, subnet)
		guarded := subnet.Node("node03")
		guarded.SetMKey(7, true)
		list := func() []string {
			names, undecided, err := f.partitions.list(t.Context(), newest(t, f))
			require.NoError(t, err)
			assert.Equal(t, 1, undecided)
			return names
		}
		assert.Equal(t, []string{"Default", "0x0005"}, list())

		subnet.Port("node02").SetPKeys(0xFFFF, 0x8006)
		subnet.ResetStats()
		assert.Equal(t, []string{"Default", "0x0005"}, list())
		assert.Empty(t, subnet.Stats().MADs)
		time.Sleep(6 * time.Minute)
		violations := guarded.KeyViolations()
		assert.Equal(t, []string{"Default", "0x0006"}, list())
		assert.Equal(t, violations, guarded.KeyViolations())
	})
}

func TestAGuardedFabricGetsOnlyAFewSMPs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		subnet, err := sim.FatTree(200)
		require.NoError(t, err)
		f := resting(t, subnet)
		subnet.StopSM()
		for _, node := range subnet.Nodes() {
			node.SetMKey(7, true)
		}
		list := func() error {
			ctx, cancel := context.WithTimeout(t.Context(), answerTimeout)
			defer cancel()
			_, _, err := f.partitions.list(ctx, newest(t, f))
			return err
		}
		require.ErrorContains(t, list(), "M_Key")
		for range 2 {
			time.Sleep(time.Minute)
			require.Error(t, list())
		}
		// The collector's own trials of a key add to the SMPs, so it is the nodes that are counted.
		bothered := slices.DeleteFunc(slices.Clone(subnet.Nodes()), func(node *sim.Node) bool { return node.KeyViolations() == 0 })
		assert.LessOrEqual(t, len(bothered), 16)
	})
}

func TestPerSLCountersOnlyWhereTheyAreReal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		subnet := sim.Small()
		subnet.Node("node03").SetModel(sim.ModelMLX5Driver)
		subnet.Port("node03").Add(mad.SymbolErrors, 5)
		port := subnet.Port("node02")
		port.SetPKeys(0xFFFF, 0x8005)
		f := collecting(t, subnet)
		read := func(port *sim.Port, kind analysis.Kind) (*partitionCounters, error) {
			return f.partitions.counters(t.Context(), newest(t, f), "default", port.LID(), port.Number, kind)
		}

		port.Transfer(4e6)
		require.NoError(t, f.partitions.clear(t.Context(), newest(t, f), "Default", port.LID(), 1, mad.SetOf(mad.XmitData)))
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

// An image keeps the LIDs of its sweep, so after a swap it leads to the wrong node.
func TestPerSLCountersAreNeverAnotherNodes(t *testing.T) {
	for _, readBefore := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			subnet := sim.Small()
			quiet, busy := subnet.Port("node02"), subnet.Port("node03")
			quiet.Transfer(4e6)
			busy.Transfer(900e6)
			sent := map[mad.GUID]float64{quiet.Node.GUID: 4e6, busy.Node.GUID: 900e6}
			f := collecting(t, subnet)
			lids := []mad.LID{quiet.LID(), busy.LID()}
			// answered returns the nodes whose counters came, and checks that they are those nodes' own.
			answered := func() (nodes []mad.GUID) {
				for _, lid := range lids {
					c, err := f.partitions.counters(t.Context(), newest(t, f), "Default", lid, 1, analysis.Totals)
					if err == nil {
						assert.InDelta(t, sent[c.Port.Node.GUID], c.Values[mad.XmitData], 1e6, c.Port.Node.Name)
						nodes = append(nodes, c.Port.Node.GUID)
					}
				}
				return nodes
			}
			if readBefore {
				require.Equal(t, []mad.GUID{quiet.Node.GUID, busy.Node.GUID}, answered())
			}

			require.True(t, subnet.SwapLIDs(quiet, busy))
			for range 30 {
				answered()
				time.Sleep(time.Second)
			}
			assert.Equal(t, []mad.GUID{busy.Node.GUID, quiet.Node.GUID}, answered())
		})
	}
}
