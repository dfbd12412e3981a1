package query_test

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/sim"
	"pmdaib/internal/snapshot"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

type listedLink struct {
	Name      string
	LID       *mad.LID
	Value     *float64
	PeerValue *float64 `json:"peer_value"`
	PeerName  string   `json:"peer_name"`
	PeerPort  int      `json:"peer_port"`
	PeerLID   *mad.LID `json:"peer_lid"`
}

func (c *testCollector) links(line string) []listedLink {
	c.t.Helper()
	var encoded bytes.Buffer
	require.NoError(c.t, c.ask(line).WriteJSON(&encoded))
	var answer struct{ Links []listedLink }
	require.NoError(c.t, json.Unmarshal(encoded.Bytes(), &answer))
	return answer.Links
}

func TestScoresOfZeroDoNotPadAList(t *testing.T) {
	c := startCollector(t, nil)
	for _, focus := range []string{"integrity", "congestion", "smacongestion", "security", "routing"} {
		links := c.links("focusPorts focus=" + focus)
		require.NotEmpty(t, links, focus)
		for _, link := range links {
			assert.Positive(t, *link.Value+*link.PeerValue, focus)
		}
	}
	containsAll(t, c.text("focusPorts focus=integrity"), "No other link scores above 0")

	for _, port := range c.Ports {
		port.Counts = nil
	}
	c.Sweep(2)
	assert.Empty(t, c.links("focusPorts focus=routing"))
	containsAll(t, c.text("focusPorts focus=routing"), "No link scores above 0")
	assert.Len(t, c.links("focusPorts focus=utillow"), 6, "an idle link is worth listing")
}

func TestAnUnknownLIDHasNoValue(t *testing.T) {
	c := startCollector(t, nil)
	host, leaf := c.Port(13, 1), c.Port(2, 1)
	host.LID, host.Silent, leaf.LID = 0, true, 0
	c.Sweep(1)
	links := c.links("focusPorts focus=norespport")
	require.NotEmpty(t, links)
	assert.Equal(t, "node3", links[0].Name)
	assert.Nil(t, links[0].LID)
	assert.Nil(t, links[0].PeerLID)
	containsAll(t, c.text("groupConfig groupName=HFIs"), "- 1 0x0002c90300001300 node3")
}

// awaitSweepWith waits for a sweep in which a node's first port fits a description.
func (c *live) awaitSweepWith(name string, fits func(*snapshot.Port) bool) {
	require.True(c.t, testenv.Until(func() bool {
		ports := c.reader.Snapshot().LastSweep().Ports
		for _, slot := range ports.Listed {
			if port := ports.At(slot); port.Node.Name == name {
				return fits(port)
			}
		}
		return false
	}))
}

func TestAHostBehindADeadLeafKeepsItsLIDAndPeer(t *testing.T) {
	testenv.Slow(t)
	f := sim.Small()
	lid := f.Port("node09").LID()
	// The leaf is not this collector's to read, so its own ports go with it.
	c := startLive(t, f, "exclude_nodes = name:leaf3")
	f.Node("leaf3").PowerOff()
	c.awaitSweepWith("node09", func(p *snapshot.Port) bool { return !p.Present })
	assert.Contains(t, c.links("focusPorts focus=norespport"), listedLink{Name: "node09", LID: &lid, PeerName: "leaf3", PeerPort: 1})

	require.True(t, f.SwapLIDs(f.Port("node09"), f.Port("node02")))
	c.awaitSweepWith("node02", func(p *snapshot.Port) bool { return p.LID == lid })
	assert.Contains(t, c.links("focusPorts focus=norespport"), listedLink{Name: "node09", PeerName: "leaf3", PeerPort: 1})
	require.ErrorContains(t, c.failure("clrPortCounters lid=node09 portNumber=1 select=1"), "has no LID")
}

func TestAScoreWithAnUnknownTickIsCalledALowerBound(t *testing.T) {
	c := startCollector(t, nil)
	const list = "focusPorts focus=congestion"
	assert.NotContains(t, c.text(list)+c.text("groupInfo"), "lower bound")
	c.Port(1, 2).Tick = mad.Tick{}
	c.Sweep(1)
	assert.EqualValues(t, 304, *c.links(list)[0].Value)
	containsAll(t, c.text(list), "200 lower bound", "the least that it can be")
	containsAll(t, c.text(list+" groupName=HFIs"), "peer lower bound")
	containsAll(t, c.text("groupInfo"), "1 internal port is only a lower bound")
	containsAll(t, c.text("groupInfo groupName=HFIs"), "1 external port is only a lower bound")
	containsAll(t, c.text("vfInfo vfName=Default"), "1 internal port is only a lower bound")
	assert.NotContains(t, c.text("focusPorts focus=utilhigh"), "lower bound")
}
