package bench

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/ibtest"
)

// BenchmarkRates works out every port's rate as pmval does, on a fat tree of
// Selene's size that carries a known load.
func BenchmarkRates(b *testing.B) {
	const samples, load = 20, 0.5
	simulated, err := sim.FatTree(4700)
	require.NoError(b, err)
	simulated.SetLoad(load)
	simulated.SetRoundTrip(yardstick)
	ports := simulated.LinkedPorts()
	truth := ports[0].Traffic()
	const name = "infiniband.fabric.port.out.bytes"
	pmcd := startOurs(b, ibtest.Serve(b, simulated), fabricLine)
	awaitValues(b, pmcd, len(ports), name)

	for _, interval := range []time.Duration{time.Second, 3 * time.Second} {
		b.Run(fmt.Sprint("interval=", interval), func(b *testing.B) {
			f, ticker := newFetcher(b, pmcd, name), time.NewTicker(interval)
			defer f.client.Close()
			defer ticker.Stop()
			var (
				before       map[int32]uint64
				beforeAt     time.Time
				worst        float64
				values, gaps int
				held         time.Duration
			)
			for range samples {
				asked := <-ticker.C
				sample, err := f.client.Fetch(f.metrics)
				require.NoError(b, err)
				held = max(held, time.Since(asked))
				now := sample.Uints(0)
				values += len(now)
				if len(now) == 0 {
					gaps++
				}
				for instance, bytes := range now {
					if earlier, ok := before[instance]; ok {
						worst = max(worst, math.Abs(float64(bytes-earlier)/sample.Time.Sub(beforeAt).Seconds()/truth-1))
					}
				}
				before, beforeAt = now, sample.Time
			}
			report(b, map[string]float64{
				"worst-error-%": 100 * worst, "values-%": 100 * float64(values) / float64(samples*len(ports)),
				"empty-fetches": float64(gaps), "longest-hold-ms": milliseconds(held),
			})
		})
	}
}
