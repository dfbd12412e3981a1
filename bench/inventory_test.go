package bench

import (
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/ibtest"
)

// BenchmarkInventory asks a collector that judges a fat tree's 12,000 cables for its findings and for all of the cables.
func BenchmarkInventory(b *testing.B) {
	simulated, err := sim.FatTree(4500)
	require.NoError(b, err)
	simulated.SetRoundTrip(yardstick)
	pmcd := startOurs(b, ibtest.Serve(b, simulated), fabricLine+"sweep = 2s\ndiagnostics = 20s\n")
	require.Eventually(b, func() bool {
		output, _ := health(b, pmcd)
		return strings.HasPrefix(output, "HEALTHY") && !strings.Contains(output, "not being watched")
	}, longestWait, time.Second)
	figures := map[string]float64{"health-ms": timeHealth(b, pmcd, "HEALTHY"), "judging-MB": peakMegabytes(pmcd)}
	figures["cables-ms"] = milliseconds(medianOf(3, func() time.Duration {
		command := exec.CommandContext(b.Context(), ibtest.Binary(b), "cables", "--csv", "--fabric", "ibsim0:1")
		command.Env = append(os.Environ(), pmcd.Env()...)
		start := time.Now()
		output, err := command.Output()
		require.NoError(b, err)
		require.Equal(b, len(simulated.LinkedPorts())+1, strings.Count(string(output), "\n"))
		return time.Since(start)
	}))
	figures["listing-MB"] = peakMegabytes(pmcd)
	report(b, figures)
}
