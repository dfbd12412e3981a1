package bench

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// BenchmarkDiscover times both commands, whole, on Selene in real ibsim.
func BenchmarkDiscover(b *testing.B) {
	selene := startSelene(b)
	selene.OpenSM().Stop() // its sweeps would slow whichever run they met

	for _, test := range []struct {
		name      string
		roundTrip time.Duration
		peerArgs  []string
	}{
		{"rtt=200us/peer=default", 200 * time.Microsecond, nil},
		{"rtt=200us/peer=8-in-flight", 200 * time.Microsecond, []string{"-o", "8"}},
		{"rtt=0/peer=default", 0, nil},
	} {
		b.Run(test.name, func(b *testing.B) {
			relay := selene.For(b).Relay(test.roundTrip)
			measure := func(total *time.Duration, run func() string) (smps float64) {
				relay.ResetLoad()
				start := time.Now()
				report := run()
				*total += time.Since(start)
				require.Equal(b, seleneLinkedPorts, strings.Count(report, "\n["))
				return float64(relay.Load().SMPs.Requests)
			}
			var ours, peer time.Duration
			var ourSMPs, peerSMPs float64
			for b.Loop() {
				peerSMPs = measure(&peer, func() string { return relay.Run("ibnetdiscover", test.peerArgs...) })
				ourSMPs = measure(&ours, func() string { return relay.Pmdaib("discover").Stdout })
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(ours.Seconds()/float64(b.N), "pmdaib-s")
			b.ReportMetric(peer.Seconds()/float64(b.N), "ibnetdiscover-s")
			b.ReportMetric(peer.Seconds()/ours.Seconds(), "times-faster")
			b.ReportMetric(ourSMPs, "pmdaib-SMPs")
			b.ReportMetric(peerSMPs, "ibnetdiscover-SMPs")
			b.ReportMetric(float64(relay.Load().SMPs.MostInFlight), "pmdaib-in-flight")
		})
	}
}
