package bench

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pmdaib/internal/fabric"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/pcptest"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

const seleneLinkedPorts = testenv.SeleneLinkedPorts

// selene is NVIDIA's Selene in real ibsim, whose ports count the MADs that cross them as traffic.
type selene struct {
	*ibtest.Ibsim
}

func startSelene(b *testing.B) selene {
	s := selene{ibtest.StartIbsim(b, testenv.Corpus(b, testenv.Selene))}
	s.Host = testenv.SeleneHost
	ibtest.Binary(b)
	return s
}

// ports discovers the linked ports, whose GUIDs and LIDs in ibsim are not all the file's.
func (s selene) ports(b *testing.B) []*fabric.Port {
	client := s.Client()
	defer client.Close()
	topology, err := fabric.Discover(b.Context(), client, fabric.Options{})
	require.NoError(b, err)
	return slices.Collect(topology.LinkedPorts())
}

func bareTargetsOf(ports []*fabric.Port) []bareTarget {
	targets := make([]bareTarget, len(ports))
	for i, port := range ports {
		targets[i] = bareTarget{port.LID, port.Number}
	}
	return targets
}

func medianOf(count int, measure func() time.Duration) time.Duration {
	samples := make([]time.Duration, count)
	for i := range samples {
		samples[i] = measure()
	}
	return median(samples)
}

// BenchmarkConfiguredPorts fetches 8 counters of 2,400 ports named in the config.
func BenchmarkConfiguredPorts(b *testing.B) {
	const count = 2400
	s := startSelene(b)
	s.OpenSM()
	linked, built := s.ports(b), releases(b)
	for _, nodeType := range []mad.NodeType{mad.NodeSwitch, mad.NodeCA} {
		b.Run(nodeType.String(), func(b *testing.B) {
			var (
				config strings.Builder
				ports  []*fabric.Port
			)
			for _, port := range linked {
				if port.Node.Type == nodeType && len(ports) < count {
					fmt.Fprintf(&config, "port%d %v %d via ibsim0:1\n", len(ports), port.GUID, port.Number)
					ports = append(ports, port)
				}
			}
			relay, names := s.For(b).Relay(0), eightCounters("infiniband.port.")
			theirs := newFetcher(b, pcptest.Start(b, pcptest.Stock(b, relay.Env(), "-c", writeConfig(b, config.String()))), names...)
			resolveInSteps(b, theirs, count)
			fetchers, figures := map[string]*fetcher{"stock": theirs}, map[string]float64{}
			var newest *pcptest.PMCD
			for _, r := range built {
				newest = r.start(b, relay.Fabric, config.String())
				awaitValues(b, newest, count*len(names), names...)
				fetchers[r.name] = newFetcher(b, newest, names...)
			}
			for _, roundTrip := range []time.Duration{yardstick, 0} {
				relay.SetRoundTrip(roundTrip)
				times, at := map[string][]time.Duration{}, fmt.Sprintf("@%dus", roundTrip.Microseconds())
				for range 15 {
					for name, each := range fetchers {
						times[name] = append(times[name], each.fetchAll(count*len(names)))
					}
				}
				for name, took := range times {
					figures[name+"-ms"+at] = milliseconds(median(took))
				}
				figures["times-faster"+at] = figures["stock-ms"+at] / figures["pmdaib-ms"+at]
			}
			figures["pmdaib-MB"] = peakMegabytes(newest)
			report(b, figures)
		})
	}
}

// resolveInSteps lets the stock agent look up its LIDs without pmcd timing it out.
func resolveInSteps(b *testing.B, f *fetcher, count int) {
	const step = 100
	for first := 0; first < count; first += step {
		instances := make([]int32, step)
		for i := range instances {
			instances[i] = int32(first + i)
		}
		require.NoError(b, f.client.Restrict(f.metrics[0].InDom, instances...))
		f.fetch()
	}
	require.NoError(b, f.client.Restrict(f.metrics[0].InDom))
}

// BenchmarkSweep times background sweeps of Selene beside OpenSM's PerfMgr, each
// from its first query to its last reply.
func BenchmarkSweep(b *testing.B) {
	const interval = 4
	s := startSelene(b)
	relay := s.Relay(0)
	sm := relay.OpenSM("--perfmgr", "--perfmgr_sweep_time_s", fmt.Sprint(interval), "--sweep", "0")
	relay.SetRoundTrip(yardstick)
	nextSweep(b, relay) // the first also asks for capabilities
	perfMgr, perfMgrMADs := typicalSweep(b, relay, func() {})
	sm.Stop()
	linked := s.ports(b)

	// One port's XmitWait changes its switch's sum just as every port's would.
	var wait uint64
	congest := func() {
		wait++
		for i, port := range linked {
			if port.Node.IsSwitch() && (i == 0 || linked[i-1].Node != port.Node) {
				s.SetCounter(fmt.Sprintf("S-%016x", uint64(port.Node.GUID)), int(port.Number), "PortCounters.PortXmitWait", wait)
			}
		}
	}
	names := eightCounters("infiniband.fabric.port.")
	for _, r := range releases(b) {
		pmcd := r.start(b, relay.Fabric, fmt.Sprintf("%ssweep = %ds\nrediscover = 1h\n", fabricLine, interval))
		awaitValues(b, pmcd, seleneLinkedPorts*len(names), names...)
		sweeps := func(between func()) func(*testing.B) {
			return func(b *testing.B) {
				took, mads := typicalSweep(b, relay, between)
				nextSweep(b, relay) // so that the agent is at rest
				floor := medianOf(3, func() time.Duration { return bareExchange(b, relay.Fabric, bareTargetsOf(linked), mads) })
				report(b, map[string]float64{
					"ms": milliseconds(took), "MADs": float64(mads),
					"perfmgr-ms": milliseconds(perfMgr), "perfmgr-MADs": float64(perfMgrMADs),
					"times-faster": float64(perfMgr) / float64(took), "times-bare": float64(took) / float64(floor),
				})
			}
		}
		b.Run(r.name+"/traffic", sweeps(func() {}))
		b.Run(r.name+"/congested", sweeps(congest))
		pmcd.Stop()
	}
}

func typicalSweep(b *testing.B, relay ibtest.Relay, between func()) (took time.Duration, mads int) {
	took = medianOf(7, func() time.Duration {
		between()
		flow := nextSweep(b, relay)
		mads += flow.Requests
		return flow.Last.Sub(flow.First)
	})
	return took, mads / 7
}

// nextSweep waits for a whole burst of counter queries, with quiet before and after.
func nextSweep(b *testing.B, relay ibtest.Relay) ibtest.Flow {
	const quiet = 500 * time.Millisecond
	await := func(done func(ibtest.Flow) bool) {
		require.Eventually(b, func() bool { return done(relay.Load().CounterQueries) }, longestWait, 50*time.Millisecond)
	}
	await(func(flow ibtest.Flow) bool { return time.Since(flow.Last) > quiet })
	for {
		relay.ResetLoad()
		await(func(flow ibtest.Flow) bool { return !flow.Last.IsZero() && time.Since(flow.Last) > quiet })
		if flow := relay.Load().CounterQueries; flow.Requests >= seleneLinkedPorts {
			return flow
		}
	}
}
