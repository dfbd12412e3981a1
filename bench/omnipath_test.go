package bench

import (
	"bytes"
	"net"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/patest"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

// BenchmarkOmniPath times both programs, whole, on the tables that a stand-in
// for the Fabric Executive has for a fabric of 4,000 hosts.
func BenchmarkOmniPath(b *testing.B) {
	executive := patest.StartExecutive(b)
	host, port, err := net.SplitHostPort(executive.Address)
	require.NoError(b, err)
	plain := patest.Parameters(b, "")
	for _, table := range []struct {
		name        string
		attribute   mad.Attribute
		size, count int
	}{{"node", mad.AttrNodeRecord, 116, 4300}, {"link", mad.AttrLinkRecord, 12, 16000}, {"portinfo", mad.AttrPortInfoRecord, 378, 16000}} {
		b.Run(table.name, func(b *testing.B) {
			// The link-down log of a port stays empty, as it is on most.
			record := append(bytes.Repeat([]byte{0, 1}, min(table.size, 250)/2), make([]byte, max(0, table.size-250))...)
			executive.Hold(table.attribute, slices.Repeat([][]byte{record}, table.count)...)
			timed := func(program string, args ...string) time.Duration {
				return medianOf(5, func() time.Duration {
					start := time.Now()
					output, err := exec.CommandContext(b.Context(), program, append(args, "-T", plain, "-o", table.name)...).Output()
					took := time.Since(start)
					require.NoError(b, err)
					require.GreaterOrEqual(b, bytes.Count(output, []byte("LID")), table.count)
					return took
				})
			}
			var ours, peer time.Duration
			for b.Loop() {
				peer = timed(testenv.Tool(b, "opasaquery"), "-b", host, "-p", port, "--timeout", "20000")
				ours = timed(ibtest.Binary(b), "query", "-a", executive.Address)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(milliseconds(ours), "pmdaib-ms")
			b.ReportMetric(milliseconds(peer), "opasaquery-ms")
			b.ReportMetric(milliseconds(peer)/milliseconds(ours), "times-faster")
		})
	}
}
