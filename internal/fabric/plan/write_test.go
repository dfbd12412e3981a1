package plan_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/fabric"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

func assertReadsBackClean(t *testing.T, topology *fabric.Topology) {
	t.Helper()
	p, cables := read(t, written(t, topology)), 0
	for port := range topology.Cables() {
		if !port.Peer.Node.IsAggregationNode() {
			cables++
		}
	}
	assert.Equal(t, cables, p.Cables())
	assert.Empty(t, check(t, p, nil, topology))
}

func TestAWrittenPlanUsesNamesWhereItCan(t *testing.T) {
	text := written(t, wire("MF0;leaf1:MQM8700/U1:1=gpu1 mlx5_0:1", "MF0;leaf1:MQM8700/U1:2=twin~a:1", "MF0;leaf1:MQM8700/U1:3=twin~b:1").topology(t))
	assert.Contains(t, text, "\nleaf1,Port 1,gpu1,mlx5_0/P1,Data,,\n")
	assert.Contains(t, text, "\nleaf1,Port 2,"+guidOf("twin~a").String()+",Port 1,Data,,twin\n")
}

func TestAWrittenPlanHoldsNoFormula(t *testing.T) {
	for _, name := range []string{"=1+1", "+x", "-x", "@x", " =x", "a =x", "a @x", "a;=x", "a,+x", "a\t-x", "#x", "", "N/A", "0x12", "a\x1b\xff"} {
		topology := cluster().topology(t)
		topology.Node(guidOf("gpu3 mlx5_0")).Description, topology.Node(guidOf("spine1")).Description = name, name+" "
		for cell := range strings.FieldsFuncSeq(written(t, topology), func(r rune) bool { return strings.ContainsRune(",;\t\n\"", r) }) {
			assert.NotContains(t, "=+-@", cell[:1], name)
		}
		assertReadsBackClean(t, topology)
	}
}

func TestPlansOfSimulatedFabricsReadBackClean(t *testing.T) {
	tree, err := sim.FatTree(300)
	require.NoError(t, err)
	irregular, err := sim.Irregular(200, 1)
	require.NoError(t, err)
	for _, f := range []*sim.Fabric{sim.Small(), tree, irregular} {
		client := f.Origin().Client(mad.Options{})
		topology, err := fabric.Discover(t.Context(), client, fabric.Options{})
		require.NoError(t, err)
		require.NoError(t, client.Close())
		assertReadsBackClean(t, topology)
	}
	mixed, err := fabric.Load(testenv.Data("fabrics/mixed.db_csv"))
	require.NoError(t, err)
	assertReadsBackClean(t, mixed)
}

func TestPlansOfRealFabricsReadBackClean(t *testing.T) {
	for _, name := range []string{
		"ibtopotool/1.topo", "ibtopotool/2.topo", "ibtopotool/3.topo", "ibtopotool/4.topo", "ufm_sdk/small_topo_file", "ufm_sdk/selene.compute.txt",
	} {
		t.Run(name, func(t *testing.T) {
			topology, err := fabric.Load(testenv.Corpus(t, name))
			require.NoError(t, err)
			assertReadsBackClean(t, topology)
		})
	}
}
