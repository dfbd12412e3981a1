package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/mad"
)

// bareTarget is a port whose counters the bare exchange reads.
type bareTarget struct {
	lid  mad.LID
	port uint8
}

func bareTargets(ports []*sim.Port) []bareTarget {
	targets := make([]bareTarget, len(ports))
	for i, port := range ports {
		targets[i] = bareTarget{port.LID(), port.Number}
	}
	return targets
}

// bareExchange is the floor of the other benchmarks: the time to exchange that
// many counter queries straight over the transport, as many in flight as the
// client allows itself, with nothing decoded. It asks each target in turn for
// PortCountersExtended, then each for PortCounters, and so on.
func bareExchange(tb testing.TB, fabric ibtest.Fabric, targets []bareTarget, mads int) time.Duration {
	tb.Helper()
	conn := fabric.For(tb).Dial()
	defer conn.Close()
	watchdog := time.AfterFunc(time.Minute, func() { _ = conn.Close() }) // nothing here retries
	defer watchdog.Stop()
	attributes := []mad.Attribute{mad.AttrPortCountersExtended, mad.AttrPortCounters}
	window := make([]mad.Packet, mad.QueriesInFlight)
	for i := range window {
		window[i] = mad.Packet{Address: mad.Address{QP: 1, QKey: mad.DefaultQKey}, Data: make([]byte, mad.Size)}
	}

	start := time.Now()
	for sent, answered := 0, 0; answered < mads; {
		batch := window[:min(len(window)-(sent-answered), mads-sent)]
		for i := range batch {
			target, attribute := targets[sent%len(targets)], attributes[sent/len(targets)%len(attributes)]
			batch[i].LID = target.lid
			mad.Header{Class: mad.ClassPMA, Method: mad.MethodGet, Attribute: attribute, TID: uint64(sent)}.Put(batch[i].Data)
			mad.PortSelect.Set(batch[i].Data[mad.DataOffset:], uint64(target.port))
			sent++
		}
		if _, err := conn.Send(batch); err != nil {
			tb.Fatal(err)
		}
		replies, err := conn.Receive()
		if err != nil {
			tb.Fatal(err)
		}
		for i := range replies {
			if header, _ := mad.ParseHeader(replies[i].Data); replies[i].Lost || header.Status != 0 {
				tb.Fatalf("query %d failed: %+v", header.TID, header)
			}
		}
		answered += len(replies)
	}
	return time.Since(start)
}

// BenchmarkBare reads every port of the simulator with two MADs. With no round
// trip, it shows what the simulator and its socket cost a MAD.
func BenchmarkBare(b *testing.B) {
	for _, nodes := range []int{5000, sim.MaxNodes} {
		simulated, err := sim.FatTree(nodes)
		require.NoError(b, err)
		simulated.SetLoad(0.2)
		targets := bareTargets(simulated.LinkedPorts())
		for _, roundTrip := range []time.Duration{200 * time.Microsecond, 0} {
			b.Run(fmt.Sprintf("nodes=%d/rtt=%dus", nodes, roundTrip.Microseconds()), func(b *testing.B) {
				simulated.SetRoundTrip(roundTrip)
				fabric, mads := ibtest.Serve(b, simulated), 2*len(targets)
				var total time.Duration
				for b.Loop() {
					total += bareExchange(b, fabric, targets, mads)
				}
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(float64(mads), "MADs")
				b.ReportMetric(total.Seconds()/float64(b.N), "bare-s")
				b.ReportMetric(float64(total.Microseconds())/float64(b.N*mads), "us/MAD")
			})
		}
	}
}
