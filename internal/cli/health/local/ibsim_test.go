package local

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"pmdaib/internal/finding"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/testenv"
)

func TestOnRealIbsim(t *testing.T) {
	testenv.Slow(t)
	ibsim, n := ibtest.StartIbsim(t, ibtest.SmallTopology()), newNode(t)
	n.Ibsim = ibsim.Name
	t.Setenv("SIM_HOST", "H-0002c90300001300")
	n.healthy().says("no subnet manager has activated")

	ibsim.OpenSM()
	assert.Empty(t, n.healthy().Notes)
	ibsim.SetCounter("S-0002c9030000a200", 1, "PortCounters.SymbolErrorCounter", 44)
	n.warns(finding.LinkErrors).says("leaf2 port 1 counted 44 symbol errors")
	ibsim.Console(`Unlink "H-0002c90300001300"[1]`)
	n.hasLost().says("is down, on the cable to leaf2 port 1")
}
