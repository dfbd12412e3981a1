package kernel

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/sim"
	"pmdaib/mad"
	"pmdaib/test/kernel/relay"
)

// testInfiniBand runs all that needs the relay, each test on a fabric of its own.
func testInfiniBand(t *testing.T) {
	run(t, "insmod", "/modules/ib_relay")
	t.Run("sysfs", testSysfs)
	t.Run("strictness", testStrictness)
	t.Run("discover", testDiscover)
	t.Run("perfquery", testPerfquery)
	t.Run("SA tables", testSATables)
	t.Run("local port", testLocalPort)
	t.Run("sweeps", testSweeps)
	t.Run("clears", testClears)
	t.Run("hot plug", testHotPlug)
	t.Run("right M_Key", testRightMKey)
	t.Run("no M_Key", testNoMKey)
	t.Run("P_Key at index 1", testPKeyAtIndex1)
	t.Run("no QP0", testPortWithoutQP0)
	t.Run("SMPs refused", testSMPsRefused)
	t.Run("GRH required", testGRHRequired)
	t.Run("limited member", testLimitedMember)
	t.Run("local health", testLocalHealth)
	t.Run("vendor MADs", testVendorMADs)
	run(t, "rmmod", "ib_relay")

	const oopsOrWarning = 1<<7 | 1<<9
	taint, err := strconv.Atoi(readFile(t, "/proc/sys/kernel/tainted"))
	require.NoError(t, err)
	assert.Zero(t, taint&oopsOrWarning, "the kernel has reported a bug on the console")
}

const (
	relayDir = "/sys/class/infiniband/relay0"
	// local is the instance of the relay's port, and of the fabric behind it.
	local = "relay0:1"
)

// smallFabric returns sim.Small as a compute node sees it. The local adapter has
// one port and answers as the mlx5 driver does, and the subnet manager is elsewhere.
// No traffic flows, but every port has counts of its own, so values are exact.
func smallFabric() (*sim.Fabric, *sim.Port) {
	f := sim.Small()
	own := f.Port("node02:1")
	own.Node.SetModel(sim.ModelMLX5Driver)
	for i, port := range f.LinkedPorts() {
		port.Transfer(uint64(i+1) * sim.PacketSize)
		port.Add(mad.SymbolErrors, uint64(i+1))
	}
	// This takes the local port past what 32 bits hold.
	own.Transfer(1 << 36)
	return f, own
}

// plugRelay creates relay0 until the end of the test, which fails if a packet
// has been dropped for a mistake.
func plugRelay(t *testing.T, port *sim.Port, quirks relay.Quirks) *relay.Adapter {
	t.Helper()
	adapter, err := relay.Plug(port, quirks)
	require.NoError(t, err)
	t.Cleanup(func() {
		assert.NoError(t, adapter.Unplug())
		assert.Empty(t, adapter.TakeMistakes())
	})
	return adapter
}

func decimal[Number ~uint8 | ~uint16 | ~uint64](n Number) string {
	return strconv.FormatUint(uint64(n), 10)
}
