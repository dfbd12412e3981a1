package query

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/patest"
	"pmdaib/internal/testutil/pcptest"
)

func TestTheCommandAsksAnExecutiveInItsOwnFormat(t *testing.T) {
	const omniPath, infiniBand, nodeRecord = 0x80, 1, 0x11
	executive := patest.StartExecutive(t)
	c := &collector{PMCD: pcptest.New(t), t: t}
	for flag, want := range map[string]struct {
		version             byte
		size, descriptionAt int
	}{"": {omniPath, 116, 52}, "-I": {infiniBand, 108, 44}} {
		node := make([]byte, want.size)
		copy(node[want.descriptionAt:], "gpu12 hfi1_0")
		executive.Hold(nodeRecord, node)
		assert.Equal(t, "gpu12 hfi1_0\n", c.query("-a %s -o desc %s", executive.Address, flag))
		requests := executive.TakeRequests()
		assert.Equal(t, want.version, requests[len(requests)-1][0])
	}
}

// The real ibsim's MTU is not that of our simulator or of any fixture.
func TestOpapaqueryIsToldTheRealMTU(t *testing.T) {
	simulator := ibtest.StartIbsim(t, ibtest.SmallTopology())
	simulator.OpenSM()
	socket := simulator.At("node2")
	mtu := ibtest.Fields(socket.Run("smpquery", "portinfo", "1", "1"))["NeighborMTU"]
	require.Equal(t, "2048", mtu)

	c := &collector{PMCD: pcptest.New(t), t: t, address: "127.0.0.1:" + pcptest.FreePort(t)}
	c.Configure("fabric via ibsim0:1\nsweep = 1s\nlisten = " + c.address)
	c.Start(pcptest.Simulated(t, socket))
	c.await("-o focusPorts")
	links := c.opapaquery("-o focusPorts -g All -f utilhigh -S 0 -r 20")
	assert.Contains(t, links, "MTU: "+mtu)
	assert.NotRegexp(t, `MTU: (0|4096)`, links)
}
