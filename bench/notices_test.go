package bench

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pmdaib/internal/finding"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/testenv"
)

// BenchmarkPulledCable times the way from real ibsim, through OpenSM's notice, to a finding.
func BenchmarkPulledCable(b *testing.B) {
	ibsim := ibtest.StartIbsim(b, ibtest.SmallTopology())
	ibsim.OpenSM()
	pmcd := startOurs(b, ibsim.At("node2"), fabricLine+"sweep = 1m\nmax_flaps = 1000/1m\n")
	await := func(verdict finding.Verdict) (report finding.Report) {
		require.True(b, testenv.Until(func() bool {
			output, _ := health(b, pmcd, "--json")
			return json.Unmarshal([]byte(output), &report) == nil && report.Verdict == verdict
		}))
		return report
	}
	require.True(b, testenv.Until(func() bool { return strings.Contains(pmcd.AgentLog(), "subscribed") }))
	var delays []time.Duration
	// OpenSM mutes a switch's trap once it has come ten times in a row.
	for _, cable := range slices.Repeat([]string{`"S-0002c9030000a100"[8]`, `"H-0002c90300001300"[1]`}, 2) {
		await(finding.Healthy)
		time.Sleep(3 * time.Second)
		pulled := time.Now()
		ibsim.Console("Unlink %s", cable)
		delays = append(delays, await(finding.Verdict(finding.Critical)).Findings[0].Since.Sub(pulled))
		ibsim.Console("ReLink %s", cable)
	}
	report(b, map[string]float64{"median-ms": milliseconds(median(delays)), "worst-ms": milliseconds(slices.Max(delays))})
}
