package bench

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pmdaib/internal/analysis/diagnose"
	"pmdaib/internal/fabric"
	"pmdaib/internal/finding"
	"pmdaib/internal/sim"
	"pmdaib/internal/snapshot"
	"pmdaib/internal/testutil/readtest"
	"pmdaib/internal/testutil/testenv"
)

// BenchmarkCongestion times all the findings of one sweep of Selene: calm, with
// ten incasts, and with every host sending all it can to some other.
func BenchmarkCongestion(b *testing.B) {
	topology, err := fabric.Load(testenv.Corpus(b, testenv.Selene))
	require.NoError(b, err)
	simulated := sim.New(topology)
	hosts, random := simulated.Hosts(), rand.New(rand.NewPCG(1, 1))
	random.Shuffle(len(hosts), func(i, j int) { hosts[i], hosts[j] = hosts[j], hosts[i] })
	machine := readtest.NewMachine(b, hosts[0])
	collector := machine.Start(machine.FabricLine(0), "sweep = 1s").Collectors()[0]
	nextSweep := func() (f *snapshot.Fabric) {
		last := collector.Snapshot().LastSweep()
		require.Eventually(b, func() bool { f = collector.Snapshot(); return f.LastSweep() != last }, longestWait, 10*time.Millisecond)
		return f
	}
	var incasts []sim.Flow
	for i := range 10 {
		incasts = append(incasts, sim.Incast(hosts[20*i], hosts[20*i+1:20*i+20]...)...)
	}

	figures := map[string]float64{}
	for name, flows := range map[string][]sim.Flow{"calm": sim.Ring(0.01, hosts...), "incasts": incasts, "everywhere": sim.Ring(1, hosts...)} {
		started, tracker := simulated.StartFlows(flows...), diagnose.New(nil, nil)
		nextSweep()
		var board *diagnose.Board
		figures[name+"-ms"] = milliseconds(medianOf(9, func() time.Duration {
			f, start := nextSweep(), time.Now()
			board = tracker.Update(f, diagnose.Input{Now: start}).Board
			return time.Since(start)
		}))
		roots := board.Opened[finding.Congestion]
		require.Equal(b, name != "calm", roots > 0, name)
		figures[name+"-roots"] = float64(roots)
		started.Stop()
	}
	report(b, figures)
}
