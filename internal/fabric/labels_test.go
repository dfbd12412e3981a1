package fabric_test

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/fabric"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

type labelsByPlace = map[fabric.Place]string

func labels(topology *fabric.Topology) labelsByPlace {
	found := labelsByPlace{}
	for _, node := range topology.Nodes {
		for i := range node.Ports {
			if port := &node.Ports[i]; port.Label() != "" {
				found[port.Place()] = port.Label()
			}
		}
	}
	return found
}

// The switch and the host of testdata/fabrics/labelled.topo.
const quantum, connectX mad.GUID = 0x0002c90300000100, 0x0002c90300000200

func TestIbdiagnetsReportKeepsItsLabels(t *testing.T) {
	topology := parse(t, fixture(t, "labelled.topo"))
	assert.Equal(t, labelsByPlace{at(quantum, 1): "1/1/1", at(connectX, 1): "B24D0F0/1/1/0"}, labels(topology))
	plain := parse(t, fixture(t, "labelled.topo", "(1/1/1)", "", "(65)", "", "(B24D0F0/1/1/0)", "", "(1)", ""))
	assert.Empty(t, labels(plain))
	assert.Empty(t, kinds(plain, topology, fabric.AllChecks))
	assert.Equal(t, quantum+8, topology.Port(at(quantum+8, 1)).GUID)
}

func TestWhatCountsAsALabel(t *testing.T) {
	for text, want := range map[string]string{
		"1/1/1/2": "1/1/1/2", "17/2": "17/2", "33": "33", "sw1p1": "sw1p1",
		"1": "", "": "", "N/A": "", "2c90300000100": "", "1/\x1b[2J": "", "1/é": "", strings.Repeat("1/", 17): "",
	} {
		topology := parse(t, fixture(t, "labelled.topo", "(1/1/1)", "("+text+")"))
		assert.Equal(t, want, topology.Port(at(quantum, 1)).Label(), text)
	}
}

func TestLabelsSurviveEverySavedForm(t *testing.T) {
	want := labels(labelled(t))
	require.Equal(t, "1/2/2", want[at(leaf1, 4)], "this port has no cable")
	var full strings.Builder
	require.NoError(t, labelled(t).WriteReport(&full, fabric.Style{Full: true}, time.Time{}))
	for _, saved := range []string{report(t, labelled(t)), full.String(), cache(t, labelled(t))} {
		assert.Equal(t, want, labels(parse(t, saved)))
	}
}

func TestACutLabelIsNoLabel(t *testing.T) {
	text := report(t, parse(t, fixture(t, "labelled.topo")))
	topology := parse(t, text[:strings.LastIndex(text, "/1/0)")])
	assert.Empty(t, topology.Port(at(connectX, 1)).Label())
}

func TestTheRealToolsReadLabelledFiles(t *testing.T) {
	testenv.Slow(t)
	fromCache, err := exec.Command(testenv.Tool(t, "ibnetdiscover"), "--load-cache", writeTemporary(t, cache(t, labelled(t)))).Output()
	require.NoError(t, err)
	assert.Equal(t, report(t, mixed(t, "4xFDR10", "4xQDR")), report(t, parse(t, string(fromCache))))

	simulate := func(topology *fabric.Topology) string {
		return report(t, parse(t, ibtest.StartIbsim(t, writeTemporary(t, report(t, topology))).Run("ibnetdiscover")))
	}
	assert.Equal(t, simulate(mixed(t)), simulate(labelled(t)))
}

func TestLabelsAreShownWhereverAPortIsNamed(t *testing.T) {
	before := labelled(t)
	after := mixed(t, "2xHDR", "1xHDR").WithLabels(before)
	differences := fabric.Diff(before, after, fabric.DefaultChecks, nil)
	require.Len(t, differences, 1)
	assert.Equal(t, `cable from 0x0002c9030000a100:2 (1/1/2) "leaf1" to 0x0002c90300001200:1 (B24D0F0/0/0/1) " node2 mlx5_0 " was 2x wide, and is now 1x`,
		differences[0].Text)
	assert.Contains(t, diffLines(t, before, after, fabric.DefaultChecks), " lid 16 1xHDR label(1/1/2) peer(B24D0F0/0/0/1)\n")

	var out strings.Builder
	require.NoError(t, fabric.WriteDifferencesJSON(&out, differences))
	require.NoError(t, after.WriteJSON(&out, fabric.Style{}))
	require.NoError(t, after.WritePorts(&out, fabric.Style{}))
	require.NoError(t, after.WriteGraphviz(&out, fabric.Style{}))
	for _, want := range []string{
		`{"kind":"width_changed","node":"0x0002c9030000a100","port":2,"label":"1/1/2",`,
		`{"port":3,"label":"1/2/1",`,
		`"peer":{"node":"0x0002c9030000a100","port":3,"label":"1/2/1"}`,
		`( 'leaf1' - 'node3 mlx5_0' ) label(1/2/1)`, `'leaf1' label(1/2/2)`,
		`[taillabel="3 (1/2/1)", headlabel=2,`,
	} {
		assert.Contains(t, out.String(), want)
	}
}

func TestALiveTopologyTakesLabels(t *testing.T) {
	onSubnet(t, sim.New(mixed(t)), func(t *testing.T, s *subnet) {
		s.meddle = func(_ mad.Attribute, route mad.Route, _ uint32, _ []byte) bool { return route != "\x01\x02" } // node2 is silent.
		live := s.discover(fabric.Options{Previous: mixed(t)})
		unlabelled := report(t, live)

		got := live.WithLabels(labelled(t))
		assert.Equal(t, unlabelled, report(t, live), "the original must not change")
		assert.Equal(t, unlabelled, regexp.MustCompile(`(?m)^# \[.*\n| (label|peer)?\(\w+/.*?\)`).ReplaceAllString(report(t, got), ""))
		require.Len(t, got.Gaps, 1)
		assert.Equal(t, `no answer: 0x0002c90300001200:1 (B24D0F0/0/0/1) " node2 mlx5_0 ", behind 0x0002c9030000a100:2 (1/1/2) "leaf1"`, got.Gaps[0].String())
		assert.Same(t, got.Port(at(node1, 1)), got.Origin)
		assert.Same(t, got.Port(at(leaf1, 1)), got.Origin.Peer)
		assert.Same(t, got.Node(leaf1), got.Origin.Peer.Node)

		assert.Same(t, got, got.WithLabels(labelled(t)), "nothing new costs no copy")
		assert.Same(t, got, got.WithLabels(mixed(t)))
		assert.Same(t, got, got.WithLabels(nil))
	})
}

func TestLabelsMergePortByPort(t *testing.T) {
	newer := mixed(t, "[1]\t\"H-0002c90300001100\"", "[1](9/9)\t\"H-0002c90300001100\"")
	older := labelled(t)
	merged := labels(older.WithLabels(newer))
	assert.Equal(t, []string{"9/9", "1/1/2"}, []string{merged[at(leaf1, 1)], merged[at(leaf1, 2)]})
	assert.Equal(t, labels(labelled(t)), labels(older))
}

func TestASwitchThatWasSplitTakesNoLabels(t *testing.T) {
	split := mixed(t, "Switch\t9", "Switch\t17").WithLabels(labelled(t))
	assert.Equal(t, labelsByPlace{at(node2, 1): "B24D0F0/0/0/1"}, labels(split))
}
