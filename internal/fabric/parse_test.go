package fabric_test

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/fabric"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/internal/text/textfile"
	"pmdaib/mad"
)

func TestReportIsReadInFull(t *testing.T) {
	topology := mixed(t)
	assert.True(t, topology.Complete())
	assert.Equal(t, at(node1, 1), topology.Origin.Place())

	var order, aggregators []mad.GUID
	for _, node := range topology.Nodes {
		order = append(order, node.GUID)
		if node.IsAggregationNode() {
			aggregators = append(aggregators, node.GUID)
		}
	}
	assert.Equal(t, []mad.GUID{leaf1, leaf2, spine, oldSwitch, node1, node2, node3, node4, node5, aggregation, gateway}, order)
	assert.Equal(t, []mad.GUID{aggregation}, aggregators)
	assert.Len(t, slices.Collect(topology.Cables()), 16)
	assert.Equal(t, " node2 mlx5_0 ", topology.Node(node2).Description)
	assert.True(t, topology.Node(spine).EnhancedPort0)
	assert.False(t, topology.Node(oldSwitch).EnhancedPort0)
	assert.Equal(t, at(oldSwitch, 8), topology.Port(at(oldSwitch, 7)).Peer.Place())
	assert.Equal(t, mad.StateDown, topology.Port(at(oldSwitch, 4)).State)

	port := topology.Port(at(node4, 1))
	assert.Equal(t, []any{node4 + 1, mad.LID(22), uint8(1), "4xFDR10", mad.LID(4)},
		[]any{port.GUID, port.LID, port.LMC, port.Link.String(), port.Peer.LID})
}

func TestAHostCannotPassForAnAggregationNode(t *testing.T) {
	assert.False(t, mixed(t, "node4 mlx4_0", "Mellanox Technologies Aggregation Node").Node(node4).IsAggregationNode())
	assert.True(t, mixed(t, "0xcf09", "0x1").Node(aggregation).IsAggregationNode())
}

func TestEveryCorpusTopologyLoads(t *testing.T) {
	for name, want := range map[string][2]int{
		"ibtopotool/1.topo": {6, 7}, "ibtopotool/2.topo": {3, 2}, "ibtopotool/3.topo": {8, 10}, "ibtopotool/4.topo": {2, 1},
		"ufm_sdk/small_topo_file": {15, 16}, testenv.Selene: {666 + 4341, testenv.SeleneLinkedPorts / 2},
	} {
		topology, err := fabric.Load(testenv.Corpus(t, name))
		require.NoError(t, err)
		assert.Equal(t, want, [2]int{len(topology.Nodes), len(slices.Collect(topology.Cables()))}, name)
		assert.Empty(t, kinds(topology, parse(t, cache(t, topology)), fabric.AllChecks), name)
	}
}

func TestReportAsPeopleSaveIt(t *testing.T) {
	clean := mixedText(t)
	replace := func(pattern, with string) string { return regexp.MustCompile(pattern).ReplaceAllString(clean, with) }
	for name, text := range map[string]string{
		"CRLF and BOM":   "\ufeff" + replace("\n", "\r\n"),
		"tabs to spaces": replace("\t", "    "),
		"tabs dropped":   replace("\t", ""),
		"no-break space": replace("\t", "\u00a0"),
		"indented":       replace("(?m)^", "   "),
		"quoted in mail": replace("(?m)^", "> > "),
		"curly quotes":   replace(`"([^"]*)"`, "“$1”"),
		"no blank lines": replace("\n+", "\n"),
		"double spaced":  replace("\n", "\n\n"),
		"no last break":  strings.TrimSpace(clean),
		"capitals":       regexp.MustCompile(`(?m)^[^#]*|lid|lmc|enhanced port|\dx`).ReplaceAllStringFunc(clean, strings.ToUpper),
		"terminal":       "Switch 3 was replaced\n[root@head ~]# ibnetdiscover\n" + clean + "[1]+  Done\n[root@head ~]# \n",
		"warnings":       replace(`(?m)^\[2\]`, "ibwarn: [4211] mad_rpc: _do_madrpc failed; dport (DR path slid 0; dlid 0; 0,1)\n[2]"),
		"coloured":       replace(`(?m)^(Switch|Ca)`, "\x1b[01;31m\x1b[K$1\x1b[m\x1b[K"),
		"old header":     "# Max of 3 hops discovered\n\nNon-Chassis Nodes\n \n" + replace(`\n\nvendid`, "\nvendid"),
		"warning above":  "src/query_smp.c:1; umad (DR path slid 0; dlid 0; 0,1 Attr 0x11:0) bad status 110\n" + clean,
		"chassis": strings.NewReplacer("[7]", "[7][ext 12]", "\nvendid", "\nChassis 1 (guid 0x8f1)\n# Spine Nodes\nvendid",
			"a300\nswitchguid", "a300\t\t# Chassis 1\nswitchguid", "a300)\n", "a300)\t# ISR9288 Spine 1 Chip 1\n").Replace(clean),
	} {
		assert.Equal(t, report(t, mixed(t)), report(t, parse(t, text)), name)
	}
}

func TestDescriptionsStayWhole(t *testing.T) {
	for _, name := range []string{``, `"`, `a "b" # c`, `x" lid 9 4xSDR`, `lid 7 lmc 2`, ` [1] "S-0" `, `größe`, strings.Repeat("n", 64)} {
		topology := parse(t, report(t, mixed(t, "leaf2", name, "node3 mlx5_0", name)))
		assert.Equal(t, name, topology.Node(leaf2).Description)
		assert.Equal(t, name, topology.Node(node3).Description)
		assert.Empty(t, kinds(mixed(t), topology, fabric.DefaultChecks|fabric.CheckLIDs), name)
	}
}

func TestEveryCutIsRefused(t *testing.T) {
	for _, text := range []string{strings.TrimSpace(report(t, mixed(t, "4xSDR", "4xFDR10"))), cache(t, mixed(t)), cache(t, labelled(t))} {
		for size := range len(text) {
			_, err := fabric.Read("saved", strings.NewReader(text[:size]))
			_, located := errors.AsType[*textfile.Error](err)
			require.True(t, located, "%v, cut after %q", err, text[max(size-60, 0):size])
		}
	}
}

func TestFaultsNameTheirLine(t *testing.T) {
	const pair = "Switch 8 \"s\"\n[1] \"h\"[1]\n\nHca 1 \"h\"\n[1] \"s\"[1]\n"
	for text, want := range map[string]string{
		"":                                        "saved: no Switch, Ca or Rt line",
		pair + "[2] \"s\"[2]":                     "saved:6: there is no port 2 on a node with 1 ports",
		pair + "[1] \"s\"[2]":                     "saved:6: port 1 is listed twice",
		pair + pair:                               `saved:6: node "s" is already described at line 1`,
		pair + "Switch 8 \"t\"\n[1] \"s\"[1]":     `saved:7: port 1 of node "s", at line 1, does not lead back`,
		pair + "Switch 8 \"t\"\n[1] \"s\"[9]":     "saved:7: the cable leads to port 9",
		pair + "Switch 8 \"t\"\n[1] \"u\"[1]":     `saved:7: the cable leads to node "u", which the file does not describe`,
		pair + "Switch 8 \"t\"\n[1] \"t\"[1]":     "saved:7: the cable leads from a port to itself",
		pair + "Switch 256 \"t\"":                 "saved:6: node 0x0000000000200001 has 256 ports",
		pair + "devid=0x12345":                    "saved:6: devid= wants",
		pair + "include \"more\"":                 "saved:6: include is not supported",
		"[1] \"s\"[1]":                            "saved:1: a cable is listed with no Switch",
		"Switch 8 \"s\"\n< [1] \"h\"[1]":          "saved:2: this is the output of a diff",
		"Ca 1 \"H-0000000000000000\"":             "saved:1: a node has GUID 0",
		"caguid=0x5\nCa 1 \"H-000000000000000a\"": "saved:2: node 0x000000000000000a follows the GUID line of",
		mixedText(t, "2xHDR", "3xHDR"):            `saved:21: "3xHDR" is not a width and speed`,
		mixedText(t, " lid 16 2x", "\nlid 16 2x"): "saved:21: the line is cut short or wrapped",
		mixedText(t) + mixedText(t):               "a second report starts here",
	} {
		_, err := fabric.Read("saved", strings.NewReader(text))
		assert.ErrorContains(t, err, want)
	}
}

func TestAReportOfOldHardwareNeedsNoSystemGUIDs(t *testing.T) {
	topology := parse(t, regexp.MustCompile(`sysimgguid=.*\n`).ReplaceAllString(mixedText(t), ""))
	assert.Zero(t, topology.Node(leaf1).SystemGUID)
	assert.NotContains(t, report(t, topology), "sysimgguid")
	assert.Empty(t, kinds(mixed(t), topology, fabric.AllChecks))
}

func TestOtherOutputsAreNamed(t *testing.T) {
	var ports, nodes strings.Builder
	require.NoError(t, mixed(t, "node1 mlx5_0", `node "1"`).WritePorts(&ports, fabric.Style{}))
	require.NoError(t, mixed(t).WriteNodes(&nodes, fabric.Style{}, mad.NodeCA))
	for text, want := range map[string]string{
		fixture(t, "ports-report.txt"):          "saved:1: this list of ports was saved with -p",
		"$ ibnetdiscover -p\n" + ports.String(): "saved:2: this list of ports was saved with -p",
		nodes.String():                          "saved:1: this list of nodes was saved with -l",
		"{ SW Ports:08 SystemGUID:0002c9030000a100 NodeGUID:0002c9030000a100": "saved:1: this is the .lst file",
		"Switch: 0x0002c9030000a100 leaf1:\n    1    1[  ] ==( 4X":            "saved:1: this is the output of iblinkinfo",
	} {
		_, err := fabric.Read("saved", strings.NewReader(text))
		assert.ErrorContains(t, err, want)
	}
}

func TestNetFileGetsIbsimsDefaults(t *testing.T) {
	topology := parse(t, `speed=7
Hca 2 "h1"
[2] "s1"[1]   # to "rack 3"
Switch 8 "s1"
[1] "h1"[2]
[2] "h2" w=1 s=3
Hca 1 "h2"  # the second host
[1] "s1"[2] w=3
`)
	assert.Equal(t, at(0x100000, 2), topology.Origin.Place())
	assert.Equal(t, mad.GUID(0x100002), topology.Origin.GUID)
	assert.Equal(t, "4xQDR", topology.Origin.Link.String())
	assert.Equal(t, "s1", topology.Node(0x200000).Description)
	assert.Equal(t, "the second host", topology.Node(0x100003).Description)
	assert.Equal(t, "1xDDR", topology.Port(at(0x100003, 1)).Link.String())
}

func TestTooManyPortsAreRefused(t *testing.T) {
	var text strings.Builder
	for i := range fabric.MaxPorts/255 + 1 {
		fmt.Fprintf(&text, "Switch 255 \"s%d\"\n", i)
	}
	_, err := fabric.Read("saved", strings.NewReader(text.String()))
	assert.ErrorIs(t, err, fabric.ErrTooLarge)
}

// FuzzRead checks that whatever loads can be written in every form, and is
// then the same topology again.
func FuzzRead(f *testing.F) {
	pair := netFile(2, cable{"h", 1, "s", 1})
	for _, seed := range []string{mixedText(f), pair, report(f, parse(f, pair)), cache(f, parse(f, pair)), fixture(f, "labelled.topo")} {
		f.Add(seed)
	}
	fuzzRead(f)
}

func fuzzRead(f *testing.F) {
	pair := netFile(2, cable{"h", 1, "s", 1})
	f.Fuzz(func(t *testing.T, text string) {
		topology, err := fabric.Read("saved", strings.NewReader(text))
		if err != nil {
			return
		}
		for port := range topology.LinkedPorts() {
			require.Same(t, port, port.Peer.Peer)
		}
		require.NoError(t, topology.WriteJSON(io.Discard, fabric.Style{}))
		require.NoError(t, topology.WriteGraphviz(io.Discard, fabric.Style{}))
		require.NoError(t, topology.WritePorts(io.Discard, fabric.Style{}))
		require.NoError(t, fabric.WriteDiff(io.Discard, parse(t, pair), topology, fabric.AllChecks, fabric.Style{}))
		require.NotEmpty(t, report(t, topology))
		require.Empty(t, kinds(topology, topology, fabric.AllChecks))
		cached := parse(t, cache(t, topology))
		require.Empty(t, kinds(topology, cached, fabric.AllChecks))
		require.Equal(t, labels(topology), labels(cached))
	})
}
