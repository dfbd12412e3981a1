package kernel

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/mad"
)

// These tests follow the agent's totals on an ordinary adapter.

func testLocalPort(t *testing.T) {
	f, own := smallFabric()
	plugRelay(t, own, 0)
	a := startAgent(t)
	a.await(localCounters(own, "mad"))
	a.await(switchPort(own))
	own.Transfer(1 << 20)
	a.await(localCounters(own, "mad"))
	a.await(switchPort(own))
	assert.Zero(t, f.Stats().Sets)
}

func testSweeps(t *testing.T) {
	f, own := smallFabric()
	plugRelay(t, own, 0)
	a := startCollector(t)
	a.await(wholeFabric(f))

	// A fetch of so few ports reads them on the spot, but pmdaib query answers from the sweeps.
	far := f.Port("leaf3:2")
	far.Add(mad.RcvErrors, 12345)
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		output, err := a.Try(agentPath, "query", "-o", "portCounters", "-l", decimal(far.LID()), "-N", "2", "-f", "0")
		assert.NoError(c, err, output)
		assert.Regexp(c, `\b12345\b`, output)
	}, patience, poll)

	cable := f.Port("leaf2:8")
	cable.Pull()
	a.await(ofLocal(map[string]string{"fabric.links_down": "1"}))
	require.True(t, cable.Restore())
	a.await(wholeFabric(f))
	assert.Zero(t, f.Stats().Sets)
}

func testClears(t *testing.T) {
	f, own := smallFabric()
	// The local port is cleared once it is half full, but a discovered one only once it is full.
	full, halfFull := f.Port("leaf3:2"), f.Port("leaf3:3")
	halfFull.Add(mad.SymbolErrors, 40_000)
	plugRelay(t, own, 0)
	a := startCollector(t)
	a.await(wholeFabric(f))

	meant := []*sim.Port{own, full}
	for _, port := range meant {
		port.Add(mad.RcvErrors, 7)
	}
	own.Add(mad.SymbolErrors, 40_000)
	full.Add(mad.SymbolErrors, 0xffff-full.Total(mad.SymbolErrors))
	a.await(values{"agent.clears_made": {"": "2"}})

	for _, port := range meant {
		counters := ibtest.Fields(run(t, "perfquery", decimal(port.LID()), decimal(port.Number)))
		assert.Equal(t, "0", counters["SymbolErrorCounter"], port)
		assert.Equal(t, "7", counters["PortRcvErrors"], port)
		_, cleared := port.Sets()
		assert.Equal(t, mad.SetOf(mad.SymbolErrors), cleared, port)
		port.Add(mad.SymbolErrors, 3)
	}
	a.await(wholeFabric(f))
	a.await(localCounters(own, "mad"))
	for _, port := range f.LinkedPorts() {
		if sets, _ := port.Sets(); port != own && port != full {
			assert.Zero(t, sets, port)
		}
	}
}

func testHotPlug(t *testing.T) {
	f, own := smallFabric()
	adapter := plugRelay(t, own, 0)
	a := startCollector(t)
	a.await(wholeFabric(f))
	a.await(localCounters(own, "mad"))

	require.NoError(t, adapter.Unplug())
	require.NoDirExists(t, relayDir)
	a.await(values{"port.out.bytes": {}, "fabric.reachable": {local: "0"}})

	// The adapter comes back with its counters at zero, and the totals carry on.
	own.Node.Reboot()
	own.Transfer(1 << 20)
	f.Port("leaf3:2").Transfer(1 << 20)
	plugRelay(t, own, 0)
	require.Equal(t, decimal(uint64(1<<20/mad.DataUnit)), readFile(t, relayDir+"/ports/1/counters/port_xmit_data"))
	a.await(localCounters(own, "mad"))
	a.await(switchPort(own))
	a.await(wholeFabric(f))
}
