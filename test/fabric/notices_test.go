package fabric_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/testenv"
)

// Sweeps are an hour apart here, so only OpenSM's notices can bring the news.
func TestNoticesFromOpenSM(t *testing.T) {
	t.Parallel()
	ibsim := ibtest.StartIbsim(t, ibtest.SmallTopology())
	sm := ibsim.OpenSM()
	subscribed := func() bool { return strings.Contains(ibsim.Run("saquery", "IIR"), "InformInfoRecord") }
	c := prepare(t, "sweep = 1h", "rediscover = 2h").start(ibsim.At("node2"))
	c.awaitHealth("", 0)
	require.True(t, testenv.Until(subscribed))
	require.True(t, testenv.Until(func() bool { return c.fetch("sweep.count")[whole]["sweep.count"] == "2" }))

	for cable, want := range map[string]string{
		`"S-0002c9030000a100"[8]`: "link_down leaf1:8 leaf2:8", `"H-0002c90300001300"[1]`: "link_down leaf2:1 node3:1", `"S-0002c9030000a200"`: "switch_down leaf2:0",
	} {
		ibsim.Console("Unlink %s", cable)
		c.awaitHealth("", 2, want)
		ibsim.Console("ReLink %s", cable)
		c.awaitHealth("", 0)
	}

	assert.Len(t, parseReport(t, c.pmdaib("health", "--json", "--since", "1h")).Findings, 3, "a notice comes before the routes are mended, and no node must seem silent for that")
	c.Reload("")
	assert.True(t, testenv.Until(func() bool { return !subscribed() }))
	assert.NotContains(t, sm.Log(), "osm_report_notice: ERR")
}
