package fabric_test

import (
	"fmt"
	"io"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pmdaib/internal/fabric"
	"pmdaib/internal/sim"
	"pmdaib/mad"
)

// ringOfLeaves has 20 adapters on each switch, and 40 more cables to the next
// two: about five linked ports a node, as in a three-level fat tree.
func ringOfLeaves(nodes int) []cable {
	var cables []cable
	switches := nodes / 21
	for i := range switches {
		name := fmt.Sprint("s", i)
		for port := 1; port <= 20; port++ {
			cables = append(cables,
				cable{fmt.Sprint("h", i, "-", port), 1, name, port},
				cable{name, 20 + port, fmt.Sprint("s", (i+1)%switches), 40 + port},
				cable{name, 60 + port, fmt.Sprint("s", (i+2)%switches), 80 + port})
		}
	}
	return cables
}

func heapInUse() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// BenchmarkScale shows a cost per node that stays level as the fabric grows.
func BenchmarkScale(b *testing.B) {
	for _, nodes := range []int{480, 4800, 48000} {
		net := netFile(100, ringOfLeaves(nodes)...)
		text := report(b, parse(b, net))
		empty := heapInUse()
		topology := parse(b, text)
		bytesPerNode := (heapInUse() - empty) / float64(nodes)
		binary, slower := cache(b, topology), parse(b, strings.ReplaceAll(text, "4xSDR", "1xSDR"))

		run := func(name string, work func(b *testing.B)) {
			b.Run(fmt.Sprintf("%s/nodes=%d", name, nodes), func(b *testing.B) {
				for b.Loop() {
					work(b)
				}
				b.ReportMetric(float64(b.Elapsed())/float64(b.N*nodes), "ns/node")
				b.ReportMetric(bytesPerNode, "kept-B/node")
			})
		}
		run("load-report", func(b *testing.B) { parse(b, text) })
		run("load-cache", func(b *testing.B) { parse(b, binary) })
		run("write-report", func(b *testing.B) { require.NoError(b, topology.WriteReport(io.Discard, fabric.Style{}, time.Time{})) })
		run("write-cache", func(b *testing.B) { require.NoError(b, topology.WriteCache(io.Discard)) })
		run("write-json", func(b *testing.B) { require.NoError(b, topology.WriteJSON(io.Discard, fabric.Style{})) })
		run("diff-same", func(b *testing.B) { require.Empty(b, fabric.Diff(topology, topology, fabric.AllChecks, nil)) })
		run("diff-all", func(b *testing.B) { require.NotEmpty(b, fabric.Diff(topology, slower, fabric.AllChecks, nil)) })
	}
}

// BenchmarkDiscover is the processor's time for both us and the simulator.
func BenchmarkDiscover(b *testing.B) {
	for _, nodes := range []int{480, 4800, 48000} {
		simulated, err := sim.FatTree(nodes)
		require.NoError(b, err)
		client := simulated.Origin().Client(mad.Options{})
		previous, err := fabric.Discover(b.Context(), client, fabric.Options{})
		require.NoError(b, err)
		for _, scope := range []struct {
			name     string
			previous *fabric.Topology
		}{{"whole", nil}, {"one-leaf", previous}} {
			b.Run(fmt.Sprintf("%s/nodes=%d", scope.name, nodes), func(b *testing.B) {
				simulated.ResetStats()
				for b.Loop() {
					topology, err := fabric.Rediscover(b.Context(), client, []mad.GUID{simulated.Node("leaf2").GUID}, fabric.Options{Previous: scope.previous})
					require.NoError(b, err)
					require.Len(b, topology.Nodes, nodes)
				}
				b.ReportMetric(float64(b.Elapsed())/float64(b.N*nodes), "ns/node")
				b.ReportMetric(float64(simulated.Stats().SMPs)/float64(b.N), "SMPs")
			})
		}
		require.NoError(b, client.Close())
	}
}
