package ibtest_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/testutil/ibtest"
)

const leaf1 = "S-0002c9030000a100"

func TestToolsSeeConsoleAndSubnetManager(t *testing.T) {
	fabric := ibtest.StartIbsim(t, ibtest.SmallTopology())
	sm := fabric.OpenSM()
	assert.Contains(t, fabric.Run("smpquery", "nodedesc", "13"), "node3")
	assert.Contains(t, fabric.At("node4").Run("smpquery", "-D", "nodedesc", "0"), "node4")

	fabric.SetCounter(leaf1, 2, "PortCounters.SymbolErrorCounter", 5)
	assert.Equal(t, "5", ibtest.Fields(fabric.Run("perfquery", "1", "2"))["SymbolErrorCounter"])

	fabric.Console(`Unlink "%s"[2]`, leaf1)
	sm.Sweep()
	assert.NotZero(t, fabric.Try("perfquery", "12", "1").Status)
	fabric.Console(`ReLink "%s"[2]`, leaf1)
	sm.Sweep()
	assert.Equal(t, "Active", ibtest.Fields(fabric.Run("smpquery", "portinfo", "12", "1"))["LinkState"])

	sm.RestartWithNewLIDs()
	assert.NotContains(t, fabric.Run("smpquery", "nodedesc", "13"), "node3")
	assert.Contains(t, fabric.Run("saquery", "NR", "13"), "NodeRecord")
}

func TestRelayDelaysAndCounts(t *testing.T) {
	const roundTrip = 2 * time.Millisecond
	relay := ibtest.StartIbsim(t, ibtest.SmallTopology()).Relay(roundTrip)
	assert.Contains(t, relay.Run("ibnetdiscover", "-o", "2"), `"node4"`)

	smps := relay.Load().SMPs
	assert.Equal(t, 2, smps.MostInFlight)
	assert.Greater(t, smps.Requests, 30)
	assert.GreaterOrEqual(t, smps.Last.Sub(smps.First), time.Duration(smps.Requests/2)*roundTrip)

	relay.SetRoundTrip(0)
	relay.OpenSM("--perfmgr", "--perfmgr_sweep_time_s", "1")
	require.Eventually(t, func() bool { return relay.Load().CounterQueries.Requests >= 12 }, time.Minute, 10*time.Millisecond)
}
