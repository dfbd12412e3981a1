package bench

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pmdaib/internal/analysis"
	"pmdaib/internal/config"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/pcptest"
	"pmdaib/internal/testutil/testenv"
)

// seleneCollector is the agent under pmcd, sweeping a fabric as often as it may.
type seleneCollector struct {
	*pcptest.PMCD
	b *testing.B
}

func startSeleneCollector(b *testing.B, fabric ibtest.Fabric, settings string) seleneCollector {
	c := seleneCollector{startOurs(b, fabric, fabricLine+settings), b}
	c.await("-o", "focusPorts")
	return c
}

func (c seleneCollector) query(args ...string) (string, error) {
	command := exec.CommandContext(c.b.Context(), ibtest.Binary(c.b), append([]string{"query"}, args...)...)
	command.Env = append(os.Environ(), c.Env()...)
	output, err := command.CombinedOutput()
	return string(output), err
}

func (c seleneCollector) await(args ...string) {
	require.Eventually(c.b, func() bool {
		_, err := c.query(args...)
		return err == nil
	}, 5*time.Minute, 200*time.Millisecond)
}

// BenchmarkQuery sets the whole command for a top 20 beside the nearest thing
// that infiniband-diags has, on Selene in real ibsim at a 200 µs round trip.
func BenchmarkQuery(b *testing.B) {
	selene := ibtest.StartIbsim(b, testenv.Corpus(b, testenv.Selene)).At(testenv.SeleneHost)
	selene.OpenSM().Stop() // its sweeps would slow whichever run they met
	relay := selene.Relay(200 * time.Microsecond)

	cache := filepath.Join(b.TempDir(), "cache")
	selene.Run("ibnetdiscover", "--cache", cache)
	start := time.Now()
	report := relay.Try("ibqueryerrors", "--load-cache", cache, "--skip-sl")
	peer := time.Since(start)
	require.Contains(b, report.Stdout, "ports checked", report.Stderr)

	b.Run("top20", func(b *testing.B) {
		c := startSeleneCollector(b, relay.For(b), "")
		for _, focus := range analysis.Foci {
			if !focus.Ranks() {
				continue
			}
			b.Run(focus.Name, func(b *testing.B) {
				for b.Loop() {
					output, err := c.query("-o", "focusPorts", "-c", focus.Name, "-r", "20")
					require.NoError(b, err, output)
					if focus.Measure >= analysis.NumCategories { // No link of a healthy fabric has a score.
						require.Equal(b, 2*20, strings.Count(output, " 0x")-1)
					}
				}
				b.ReportMetric(peer.Seconds(), "ibqueryerrors-s")
				b.ReportMetric(peer.Seconds()*float64(b.N)/b.Elapsed().Seconds(), "times-faster")
			})
		}
	})

	// ibsim's counters stay small, so they pack better than a real fabric's.
	// BenchmarkHistoryMemory in internal/analysis has the figure for large ones.
	b.Run("memory", func(b *testing.B) {
		residentMB := func(images, freezes int) float64 {
			c := startSeleneCollector(b, selene.For(b), "sweep = 1s\nimages = "+strconv.Itoa(images))
			defer c.Stop()
			c.await("-o", "imageInfo", "-O", strconv.Itoa(1-images))
			for n := range freezes {
				output, err := c.query("-o", "freezeImage", "-O", strconv.Itoa(n+1-images))
				require.NoError(b, err, output)
			}
			// Long enough for the frozen images to leave the history.
			sweeps := func() uint64 {
				const metric = "infiniband.fabric.sweep.count"
				count, err := strconv.ParseUint(c.Info(metric)[metric]["ibsim0:1"], 10, 64)
				require.NoError(b, err)
				return count
			}
			until := sweeps() + analysis.MaxFrozen + 2
			require.Eventually(b, func() bool { return sweeps() >= until }, 5*time.Minute, 500*time.Millisecond)
			return float64(c.AgentRSS()) / 1e6
		}
		for b.Loop() {
			full := residentMB(config.Default().Images, analysis.MaxFrozen)
			b.ReportMetric(full, "resident-MB")
			b.ReportMetric(full-residentMB(1, 0), "MB-over-one-image")
		}
		b.ReportMetric(0, "ns/op")
	})
}
