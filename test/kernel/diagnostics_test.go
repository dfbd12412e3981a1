package kernel

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"

	"pmdaib/internal/sim"
)

// testVendorMADs sends them to the local adapter, which the kernel loops back, and across the fabric.
func testVendorMADs(t *testing.T) {
	f, own := smallFabric()
	own.SetCable(sim.Cable{Kind: sim.AOC, Serial: "RELAYED"})
	plugRelay(t, own, 0)
	startAgent(t).await(ofLocal(map[string]string{"port.cable.serial": "RELAYED", "port.ber.raw": "1e-08"}))
	assert.Contains(t, run(t, agentPath, "check", "--capture", filepath.Join(t.TempDir(), "capture")), "leaf1: firmware 27.2012.1010")
	assert.Zero(t, f.Stats().Sets)
}
