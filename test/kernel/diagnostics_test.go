package kernel

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
)

// testVendorMADs sends them across the fabric, and to the local adapter, which the kernel loops back.
func testVendorMADs(t *testing.T) {
	f, own := smallFabric()
	want := map[string]string{}
	for _, port := range f.LinkedPorts() {
		if cable, _ := port.Cable(); !port.Node.Firmware().NoRegisters {
			want[fmt.Sprintf("%s:%d", port.Node.GUID, port.Number)] = cable.Serial
		}
	}
	plugRelay(t, own, 0)
	startCollector(t, "diagnostics = 1m").await(values{"fabric.port.cable.serial": want})
	assert.Positive(t, own.Node.VendorStats().Registers)
	assert.Zero(t, own.Node.VendorStats().Harmful)
}
