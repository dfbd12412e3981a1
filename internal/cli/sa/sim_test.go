package sa_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/cli/sa"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/mad"
)

func TestLongTablesArriveWhole(t *testing.T) {
	fabric, err := sim.Irregular(600, 1)
	require.NoError(t, err)
	client := ibtest.Serve(t, fabric).Client()

	var guids []string
	types := map[mad.NodeType]int{}
	for _, node := range fabric.Nodes() {
		guids = append(guids, node.GUID.String())
		types[node.Type]++
	}
	assert.ElementsMatch(t, guids, strings.Fields(printed(t, ask(t, client, "nodeguid"))))
	assert.Equal(t, types[mad.NodeSwitch], ask(t, client, "swinfo").Len())
	assert.Equal(t, types[mad.NodeSwitch], ask(t, client, "node", "type", "sw").Len())

	linked := fabric.LinkedPorts()
	want, got := map[string]bool{}, map[string]bool{}
	for _, port := range linked {
		want[fmt.Sprintf("%d %d %d %d", port.LID(), port.Number, port.Peer().LID(), port.Peer().Number)] = true
	}
	for _, link := range objects(t, ask(t, client, "link")) {
		got[fmt.Sprintf("%s %s %s %s", link["FromLID"], link["FromPort"], link["ToLID"], link["ToPort"])] = true
	}
	assert.Equal(t, want, got)
	assert.GreaterOrEqual(t, ask(t, client, "portinfo").Len(), len(linked))

	summary := objects(t, ask(t, client, "fabricinfo"))[0]
	for name, count := range map[string]int{
		"Adapters": types[mad.NodeCA], "Switches": types[mad.NodeSwitch], "Routers": types[mad.NodeRouter],
		"Links": len(linked) / 2, "LinksToUnknownNodes": 0,
	} {
		assert.EqualValues(t, fmt.Sprint(count), summary[name], name)
	}
}

func TestPartitionsAndPathsOnTheSimulator(t *testing.T) {
	fabric := sim.Small()
	fabric.Port("node02").SetPKeys(0xFFFF, 0x8005)
	fabric.Port("node03").SetPKeys(0x7FFF, 0x0005, 0x8005)
	fabric.Port("node04").SetPKeys(0x7FFF, 0x0005)
	client := fabric.Origin().Client(mad.Options{})
	defer client.Close()

	assert.Equal(t, "Name,Index,PKey,SL,MTU,RateGbps,FullMembers,LimitedMembers\nDefault,0,0x7fff,,,,16,2\n0x0005,1,0x0005,,,,2,1\n",
		printed(t, ask(t, client, "vfinfocsv", "smkey", "1")))

	query, err := sa.Prepare("path", map[string]string{"portguid": fabric.Port("node09").GUID.String()})
	require.NoError(t, err)
	paths, err := query.Run(t.Context(), client, sa.NewGID(0xfe80<<48, fabric.Origin().GUID))
	require.NoError(t, err)
	assert.Equal(t, []string{"1"}, column(t, paths, "SourceLID"))
	assert.Equal(t, []string{fmt.Sprint(fabric.Port("node09").LID())}, column(t, paths, "DestinationLID"))
}
