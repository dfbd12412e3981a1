package diagnose

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pmdaib/internal/finding"
)

// The readings come at uneven times, and each gives the whole counts so far of a steady rate.
func TestASteadyRatePassesOnlyAboveItsThreshold(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		threshold := finding.Rate{Count: 1 + random.Uint64N(1000), Period: time.Duration(10+random.IntN(600)) * time.Second}
		interval := time.Duration(100+random.IntN(60_000)) * time.Millisecond
		passes := func(inPeriod float64) (passed bool) {
			var (
				counts tally
				last   finding.Rise
				total  uint64
			)
			for elapsed := time.Duration(0); elapsed < 3*max(threshold.Period, interval); {
				elapsed += interval/2 + time.Duration(random.Int64N(int64(interval)))
				now, counted := time.Time{}.Add(elapsed), uint64(inPeriod*float64(elapsed)/float64(threshold.Period))
				last, total = finding.Rise{From: last.To, To: now, Count: counted - total}, counted
				passed = last.Count > 0 && counts.add(last, threshold, now) || passed
				require.LessOrEqual(t, len(counts.spans), 2*spansInPeriod+2)
			}
			return passed
		}
		require.False(t, passes(0.99*float64(threshold.Count)), "%v every %v", threshold, interval)
		require.True(t, passes(1.01*float64(threshold.Count)+2), "%v every %v", threshold, interval)
	}
}
