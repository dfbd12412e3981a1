package bench

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pmdaib/internal/testutil/ibtest"
)

// perfqueryRuns holds how long each run of a program took: as a whole, and from
// its first counter query to the last reply. The second leaves out start-up,
// which for the real tool includes the shim's building of a fake sysfs.
type perfqueryRuns struct{ whole, onWire []time.Duration }

func (r *perfqueryRuns) add(b *testing.B, relay ibtest.Relay, command *exec.Cmd, ports int) {
	relay.ResetLoad()
	start := time.Now()
	output, err := command.Output()
	r.whole = append(r.whole, time.Since(start))
	require.NoError(b, err)
	require.Equal(b, ports, bytes.Count(output, []byte("# Port counters")))
	queries := relay.Load().CounterQueries
	r.onWire = append(r.onWire, queries.Last.Sub(queries.First))
}

// BenchmarkPerfquery times both programs, whole and in turn, on a 40-port
// switch in real ibsim.
func BenchmarkPerfquery(b *testing.B) {
	const runs = 101 // each is too short to time alone
	topology := filepath.Join(b.TempDir(), "switch.topo")
	require.NoError(b, os.WriteFile(topology, []byte("Hca 1 \"host\"\n[1] \"switch\"[1]\n\nSwitch 40 \"switch\"\n[1] \"host\"[1]\n"), 0o600))
	fabric := ibtest.StartIbsim(b, topology)
	fabric.OpenSM().Stop()
	lid := ibtest.Fields(fabric.Run("smpquery", "-D", "portinfo", "0,1", "0"))["Lid"]
	first := releases(b)[0]

	for _, test := range []struct {
		roundTrip time.Duration
		args      string
		ports     int
	}{
		{200 * time.Microsecond, "-l -a " + lid, 40},
		{0, "-l -a " + lid, 40},
		{200 * time.Microsecond, lid + " 2", 1},
	} {
		b.Run(fmt.Sprintf("rtt=%dus/ports=%d", test.roundTrip.Microseconds(), test.ports), func(b *testing.B) {
			relay, args := fabric.For(b).Relay(test.roundTrip), strings.Fields(test.args)
			var ours, peer, released perfqueryRuns
			for b.Loop() {
				for range runs {
					peer.add(b, relay, relay.Command("perfquery", args...), test.ports)
					ours.add(b, relay, relay.PmdaibCommand(append([]string{"perfquery"}, args...)...), test.ports)
					older := relay.PmdaibCommand(append([]string{"perfquery"}, args...)...)
					older.Path = first.program
					released.add(b, relay, older, test.ports)
				}
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(milliseconds(median(ours.whole)), "pmdaib-ms")
			b.ReportMetric(milliseconds(median(peer.whole)), "perfquery-ms")
			b.ReportMetric(milliseconds(median(released.whole)), first.name+"-ms")
			b.ReportMetric(milliseconds(median(peer.whole))/milliseconds(median(ours.whole)), "times-faster")
			b.ReportMetric(milliseconds(median(ours.onWire)), "pmdaib-wire-ms")
			b.ReportMetric(milliseconds(median(peer.onWire)), "perfquery-wire-ms")
		})
	}
}
