package bench

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pmdaib/internal/fabric"
	"pmdaib/internal/read/diagnostics"
	"pmdaib/internal/sim"
	"pmdaib/internal/snapshot"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

// BenchmarkDiagnostics reads the cables and BER of all of Selene. It runs on our
// simulator, since real ibsim has no vendor MADs. The floor is the very same
// MADs straight over the transport, with no trial, no order and nothing decoded.
func BenchmarkDiagnostics(b *testing.B) {
	file, err := fabric.Load(testenv.Corpus(b, testenv.Selene))
	require.NoError(b, err)
	simulated := sim.New(file)
	served := ibtest.Serve(b, simulated)
	client := served.Client()
	topology, err := fabric.Discover(b.Context(), client, fabric.Options{})
	require.NoError(b, err)

	var packets []mad.Packet
	const parts = diagnostics.Cables | diagnostics.BER
	_, err = diagnostics.Read(b.Context(), client, topology, diagnostics.Options{Parts: parts, Record: func(_ *fabric.Node, reply *mad.Reply, _ mad.Status) {
		data := make([]byte, mad.Size)
		mad.Header{Class: mad.ClassVendor, Method: mad.MethodGet, Attribute: reply.Attribute, Modifier: reply.Modifier, TID: uint64(len(packets))}.Put(data)
		copy(data[mad.VendorDataOffset:], reply.Request.Data)
		packets = append(packets, mad.Packet{Address: mad.Address{LID: reply.LID, QP: 1, QKey: mad.DefaultQKey}, Data: data})
	}})
	require.NoError(b, err)

	for name, roundTrip := range map[string]time.Duration{"rtt=200us": 200 * time.Microsecond, "rtt=0": 0} {
		b.Run(name, func(b *testing.B) {
			simulated.SetRoundTrip(roundTrip)
			var ours, bare []time.Duration
			var found snapshot.Diagnostics
			for b.Loop() {
				for range 3 {
					bare = append(bare, bareReplay(b, served, packets))
					start := time.Now()
					found, err = diagnostics.Read(b.Context(), client, topology, diagnostics.Options{Parts: parts})
					ours = append(ours, time.Since(start))
					require.NoError(b, err)
				}
			}
			report(b, map[string]float64{
				"pmdaib-s": median(ours).Seconds(), "bare-s": median(bare).Seconds(), "times-bare": median(ours).Seconds() / median(bare).Seconds(),
				"MADs": float64(len(packets)), "ports": float64(countDiagnosed(b, topology, found)),
			})
		})
	}
}

// countDiagnosed requires a module and a BER at both ends of every cable.
func countDiagnosed(b *testing.B, topology *fabric.Topology, found snapshot.Diagnostics) (ports int) {
	for port := range topology.LinkedPorts() {
		if !port.Node.IsAggregationNode() && !port.Peer.Node.IsAggregationNode() {
			reading := found.Port(port.Place())
			require.True(b, reading != nil && reading.Module != nil && reading.Errors != nil, port.Place())
			ports++
		}
	}
	return ports
}

// bareReplay is [bareExchange] for any MADs.
func bareReplay(b *testing.B, served ibtest.Fabric, packets []mad.Packet) time.Duration {
	conn := served.For(b).Dial()
	defer conn.Close()
	watchdog := time.AfterFunc(time.Minute, func() { _ = conn.Close() }) // nothing here retries
	defer watchdog.Stop()
	start := time.Now()
	for sent, answered := 0, 0; answered < len(packets); {
		count, err := conn.Send(packets[sent:min(answered+mad.QueriesInFlight, len(packets))])
		if err != nil {
			b.Fatal(err)
		}
		replies, err := conn.Receive()
		if err != nil {
			b.Fatal(err)
		}
		sent, answered = sent+count, answered+len(replies)
	}
	return time.Since(start)
}
