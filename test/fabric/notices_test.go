package fabric_test

import (
	"strings"
	"testing"
	"time"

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
	// ibsim cuts a table to one MAD, which has room for two of these records.
	subscribed := func() bool { return strings.Contains(ibsim.Run("saquery", "IIR"), "InformInfoRecord") }
	c := prepare(t, "sweep = 1h", "rediscover = 2h").start(ibsim.At("node2"))
	c.awaitHealth("", 0)
	require.True(t, testenv.Until(subscribed))
	require.True(t, testenv.Until(func() bool { return c.fetch("sweep.count")[whole]["sweep.count"] == "2" }))

	for cable, want := range map[string]string{`"S-0002c9030000a100"[8]`: "link_down leaf1:8 leaf2:8", `"H-0002c90300001300"[1]`: "link_down leaf2:1 node3:1"} {
		pulled := time.Now()
		ibsim.Console("Unlink %s", cable)
		t.Logf("%s after %v", want, c.awaitHealth("", 2, want).Findings[0].Since.Sub(pulled))
		ibsim.Console("ReLink %s", cable)
		c.awaitHealth("", 0)
	}

	c.Reload("")
	assert.True(t, testenv.Until(func() bool { return !subscribed() }))
	assert.NotContains(t, sm.Log(), "osm_report_notice: ERR")
}
