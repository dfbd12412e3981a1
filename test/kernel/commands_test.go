package kernel

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/mad"
)

// These tests run pmdaib's commands beside those of infiniband-diags.

// nodesIn returns the paragraphs of a topology report, less its heading, in an order that can be compared.
func nodesIn(report string) []string {
	paragraphs := strings.Split(strings.TrimSpace(report), "\n\n")
	return slices.Sorted(slices.Values(paragraphs[1:]))
}

func testDiscover(t *testing.T) {
	f, own := smallFabric()
	plugRelay(t, own, 0)
	want := nodesIn(run(t, "ibnetdiscover"))
	require.Len(t, want, len(f.Nodes()))
	assert.Equal(t, want, nodesIn(run(t, agentPath, "discover")))
	assert.Zero(t, f.Stats().SAQueries)
}

func testPerfquery(t *testing.T) {
	f, own := smallFabric()
	plugRelay(t, own, 0)
	far := f.Port("leaf2:3")
	lid := decimal(far.LID())
	for _, test := range []struct {
		args    []string
		port    *sim.Port
		counter mad.Counter
	}{
		// A query for the local port loops back to the kernel, which has the driver answer it.
		{nil, own, mad.SymbolErrors},
		{[]string{"-x"}, own, mad.XmitData},
		{[]string{lid, "3"}, far, mad.SymbolErrors},
		{[]string{"-x", lid, "3"}, far, mad.XmitData},
		{[]string{"-G", far.GUID.String(), "3"}, far, mad.SymbolErrors},
	} {
		want := run(t, "perfquery", test.args...)
		assert.Equal(t, decimal(test.port.Total(test.counter)), ibtest.Fields(want)[test.counter.String()], test.args)
		assert.Equal(t, want, run(t, agentPath, append([]string{"perfquery"}, test.args...)...), test.args)
	}

	// The mask means the same to both programs: SymbolErrorCounter alone.
	for name, command := range map[string][]string{"leaf2:1": {"perfquery"}, "leaf2:2": {agentPath, "perfquery"}} {
		port := f.Port(name)
		port.Add(mad.RcvErrors, 7)
		run(t, command[0], append(command[1:], "-R", lid, decimal(port.Number), "0x1")...)
		_, cleared := port.Sets()
		assert.Equal(t, mad.SetOf(mad.SymbolErrors), cleared, command)
		assert.Zero(t, port.Narrow(mad.SymbolErrors), command)
		assert.EqualValues(t, 7, port.Narrow(mad.RcvErrors), command)
	}
}

// valuesOf returns each value of one field in saquery's output.
func valuesOf(field, output string) (values []string) {
	for _, match := range regexp.MustCompile(`(?m)^\s*`+field+`\.+(.*)$`).FindAllStringSubmatch(output, -1) {
		values = append(values, match[1])
	}
	return values
}

func testSATables(t *testing.T) {
	f, err := sim.FatTree(150)
	require.NoError(t, err)
	adapter := plugRelay(t, f.Port("node2"), 0)
	var names []string
	for _, node := range f.Nodes() {
		names = append(names, node.Name())
	}

	assert.ElementsMatch(t, names, valuesOf("NodeDescription", run(t, "saquery", "NR")))
	// The kernel makes room for one segment, and then for 64 at a time.
	assert.Greater(t, adapter.LongestTable(), 65)
	assert.ElementsMatch(t, names, namesFromSA(t))
	assert.Len(t, askSA(t, "-o", "link"), len(f.LinkedPorts()))
	assert.Len(t, valuesOf("FromLID", run(t, "saquery", "LR")), len(f.LinkedPorts()))

	// These tables have one record and none.
	assert.Equal(t, []string{"leaf1"}, namesFromSA(t, "-l", decimal(f.Port("leaf1").LID())))
	assert.Empty(t, namesFromSA(t, "-l", "999"))

	want := nodesIn(run(t, "ibnetdiscover"))
	f.ResetStats()
	assert.Equal(t, want, nodesIn(run(t, agentPath, "discover", "--sa")))
	assert.Zero(t, f.Stats().SMPs)
}

func askSA(t *testing.T, args ...string) (records []map[string]any) {
	output := run(t, agentPath, append([]string{"query", "--json"}, args...)...)
	require.NoError(t, json.Unmarshal([]byte(output), &records), "%.500s", output)
	return records
}

func namesFromSA(t *testing.T, filter ...string) (names []string) {
	for _, record := range askSA(t, append([]string{"-o", "desc"}, filter...)...) {
		names = append(names, fmt.Sprint(record["Description"]))
	}
	return names
}
