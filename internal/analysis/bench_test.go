package analysis_test

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"pmdaib/internal/analysis"
	"pmdaib/internal/testutil/patest"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

func BenchmarkRecord(b *testing.B) {
	f := patest.Busy(testenv.SeleneLinkedPorts)
	f.Sweep(f.Snapshot().Config.Images + 3)
	b.ReportAllocs()
	for b.Loop() {
		b.StopTimer()
		f.Advance()
		b.StartTimer()
		f.Record()
	}
}

func BenchmarkQueries(b *testing.B) {
	f := patest.Busy(testenv.SeleneLinkedPorts)
	f.Sweep(4)
	image := newest(b, f)
	all := group(b, image, "All")
	for _, name := range []string{"utilhigh", "utillow", "integrity"} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				_, err := image.Focus(all, focusNamed(name), 0, 20)
				require.NoError(b, err)
			}
		})
	}
	b.Run("statistics", func(b *testing.B) {
		for b.Loop() {
			_, err := image.Statistics(all)
			require.NoError(b, err)
		}
	})
	b.Run("first query of an image", func(b *testing.B) {
		older := []*analysis.Image{open(b, f, analysis.ImageID{Offset: -1}), open(b, f, analysis.ImageID{Offset: -2})}
		for n := 0; b.Loop(); n++ {
			_, err := older[n%2].Focus(all, analysis.Foci[0], 0, 20)
			require.NoError(b, err)
		}
	})
}

func liveMB() float64 {
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	return float64(memory.HeapAlloc) / 1e6
}

// The worst case has every freeze in use, a link that changes in each sweep,
// and a baseline for every port.
func BenchmarkHistoryMemory(b *testing.B) {
	for b.Loop() {
		f := patest.Busy(testenv.SeleneLinkedPorts)
		before := liveMB()
		sweep := func(times int) {
			for range times {
				f.Ports[0].Down = !f.Ports[0].Down
				f.Sweep(1)
			}
			for _, id := range []analysis.ImageID{{}, {Offset: -1}} {
				image, err := f.Open(id)
				require.NoError(b, err)
				_, err = image.Scores()
				require.NoError(b, err)
			}
		}
		sweep(f.Snapshot().Config.Images + 2)
		b.ReportMetric(liveMB()-before, "MB")

		for n := range int32(analysis.MaxFrozen) {
			_, err := f.Freeze(analysis.ImageID{Offset: -n})
			require.NoError(b, err)
		}
		sweep(f.Snapshot().Config.Images + 2)
		newest(b, f).ClearAll(mad.AllCounters)
		b.ReportMetric(liveMB()-before, "worst-MB")
		runtime.KeepAlive(f)
	}
}
