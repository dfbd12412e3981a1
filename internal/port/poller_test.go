package port_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap/zaptest"

	"pmdaib/internal/port"
	"pmdaib/internal/port/porttest"
	"pmdaib/internal/sim"
	"pmdaib/mad"
)

const roundTrip = 200 * time.Microsecond

// rig is a poller on a simulated fabric, with a clock of its own.
type rig struct {
	*testing.T
	fabric *sim.Fabric
	policy *port.Policy
	poller *port.Poller
	mu     sync.Mutex
	ports  map[*sim.Port]*port.Port
	order  []port.Target
	since  time.Time
}

func run(t *testing.T, build func() *sim.Fabric, test func(*rig)) {
	runThrough(t, build, func(local *sim.Port) *port.Uplink { return porttest.Uplink(local, mad.Options{}) }, test)
}

func runThrough(t *testing.T, build func() *sim.Fabric, open func(*sim.Port) *port.Uplink, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, fabric: build(), policy: port.NewPolicy(), ports: map[*sim.Port]*port.Port{}}
		r.fabric.SetRoundTrip(roundTrip)
		r.policy.SetRules(port.Rules{ClearWatched: true, Marks: port.DefaultMarks()})
		uplink := open(r.fabric.Origin())
		defer uplink.Client.Close()
		r.poller = port.NewPoller(&r.mu, r.policy, zaptest.NewLogger(t))
		defer r.poller.Close()
		r.mu.Lock()
		r.poller.Attach(uplink)
		r.mu.Unlock()
		test(r)
	})
}

func fatTree(nodes int) func() *sim.Fabric {
	return func() *sim.Fabric {
		fabric, err := sim.FatTree(nodes)
		if err != nil {
			panic(err)
		}
		return fabric
	}
}

func (r *rig) watch(ports ...*sim.Port) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, p := range ports {
		r.ports[p] = r.poller.Port(p.GUID, p.Number, port.Watched)
		r.order = append(r.order, port.Target{Port: r.ports[p]})
	}
	r.poller.Wake()
}

// fetch reads every watched port as the agent does, and returns how long that took.
func (r *rig) fetch(want port.Update) time.Duration {
	ctx, cancel := context.WithTimeout(context.Background(), 950*time.Millisecond)
	defer cancel()
	for i := range r.order {
		r.order[i].Want = want
	}
	r.since = time.Now()
	port.RefreshTogether(ctx, []port.Group{{Poller: r.poller, Targets: r.order}}, port.Pace{Settle: 400 * time.Millisecond, SpotChecks: 32})
	return time.Since(r.since)
}

func (r *rig) valueOf(state *port.Port, counter mad.Counter) (uint64, bool) {
	if state == nil {
		return 0, false
	}
	return state.Counters.Total(counter), state.Counters.Fresh(r.since).Has(counter)
}

func (r *rig) value(p *sim.Port, counter mad.Counter) (uint64, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.valueOf(r.ports[p], counter)
}

func (r *rig) peerValue(p *sim.Port, counter mad.Counter) (uint64, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.valueOf(r.ports[p].Peer(), counter)
}

func (r *rig) must(p *sim.Port, counter mad.Counter) uint64 {
	r.Helper()
	total, ok := r.value(p, counter)
	require.True(r, ok, "%v of %v has no value", counter, p)
	return total
}

func TestOldAdapterAtLineRateLosesAlmostNothing(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		old := r.fabric.Port("node09")
		r.watch(old)
		r.fetch(port.Traffic)
		old.SetLoad(1)
		for range 10 {
			time.Sleep(time.Minute)
			r.fetch(port.Traffic)
			assert.InEpsilon(r, porttest.Truth(old, mad.XmitData), r.must(old, mad.XmitData), 0.001)
		}
		_, cleared := old.Sets()
		assert.Equal(r, mad.SetOf(mad.XmitData), cleared, "only the counter past its mark")
		assert.Zero(r, r.policy.ClearsSeen.Load(), "our own clears are not somebody else's")
	})
}

func TestNarrowCounterIsLeftAloneWhereAWideOneWorks(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		modern := r.fabric.Port("node02")
		modern.SetLoad(1)
		modern.SetRate(mad.XmitWait, 2e8)
		modern.Add(mad.SymbolErrors, 100_000)
		r.watch(modern)
		time.Sleep(2 * time.Minute)
		r.fetch(port.PerfData)
		assert.EqualValues(r, 100_000, r.must(modern, mad.SymbolErrors))
		assert.Zero(r, r.fabric.Stats().Sets)
	})
}

func TestFullCounterHasNoValueWhileClearingIsOff(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		r.policy.SetRules(port.Rules{Marks: port.DefaultMarks()})
		old := r.fabric.Port("node09")
		old.SetLoad(1)
		r.watch(old)
		time.Sleep(time.Minute)
		r.fetch(port.PerfData)
		_, ok := r.value(old, mad.XmitData)
		assert.False(r, ok)
		assert.Zero(r, r.must(old, mad.SymbolErrors))
		assert.Zero(r, r.fabric.Stats().Sets)
	})
}

func TestSwappedLIDsNeverMixCounters(t *testing.T) {
	run(t, fatTree(300), func(r *rig) {
		var hosts []*sim.Port
		for _, p := range r.fabric.LinkedPorts() {
			if !p.Node.IsSwitch() {
				p.Add(mad.SymbolErrors, uint64(len(hosts)))
				hosts = append(hosts, p)
			}
		}
		r.watch(hosts...)
		for i := range 20 {
			r.fetch(port.Errors)
			for want, p := range hosts {
				require.EqualValues(r, want, r.must(p, mad.SymbolErrors))
			}
			if time.Sleep(time.Second); i%5 == 4 {
				r.fabric.NewSM(hosts[i])
			} else {
				r.fabric.SwapLIDs(hosts[3*i+1], hosts[200-i])
			}
		}
	})
}

func TestSilentSwitchCostsOneFetchAndComesBack(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		r.fabric.SetLoad(0.5)
		quiet, healthy := r.fabric.Port("spine1:1"), r.fabric.Port("node02")
		r.watch(quiet, healthy)
		r.fetch(port.PerfData)
		quiet.Node.SetSilence(sim.Silent)
		for i := range 30 {
			time.Sleep(time.Second)
			took := r.fetch(port.PerfData)
			if assert.Less(r, took, time.Second/2); i > 0 {
				assert.Less(r, took, 5*roundTrip)
			}
			age := float64(porttest.Truth(healthy, mad.XmitData)-r.must(healthy, mad.XmitData)) / healthy.Traffic()
			assert.Less(r, age, 0.015, "seconds")
			_, ok := r.value(quiet, mad.XmitData)
			require.False(r, ok)
		}
		quiet.Node.SetSilence(sim.Answers)
		time.Sleep(35 * time.Second)
		r.fetch(port.PerfData)
		assert.InEpsilon(r, porttest.Truth(quiet, mad.XmitData), r.must(quiet, mad.XmitData), 0.001)
	})
}

func TestSlowNodeIsServedWithoutAgingTheOthers(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		r.fabric.SetLoad(0.5)
		slow, healthy := r.fabric.Port("spine1:1"), r.fabric.Port("node02")
		slow.Node.SetDelay(80 * time.Millisecond)
		r.watch(slow, healthy)
		for range 5 {
			time.Sleep(time.Second)
			r.fetch(port.Traffic)
			r.must(slow, mad.XmitData)
			age := float64(porttest.Truth(healthy, mad.XmitData)-r.must(healthy, mad.XmitData)) / healthy.Traffic()
			assert.Less(r, age, 0.015, "seconds")
		}
	})
}

func TestNearlyEveryPortHasAValueUnderLoss(t *testing.T) {
	run(t, fatTree(300), func(r *rig) {
		r.fabric.SetLoad(0.5)
		ports := r.fabric.LinkedPorts()
		r.watch(ports...)
		time.Sleep(time.Second)
		r.fabric.SetFaults(sim.Faults{Loss: 0.05, Seed: 1})
		for range 20 {
			time.Sleep(time.Second)
			assert.Less(r, r.fetch(port.PerfData), time.Second/2)
			answered := 0
			for _, p := range ports {
				if _, ok := r.value(p, mad.XmitData); ok {
					answered++
				}
			}
			assert.GreaterOrEqual(r, answered*100, len(ports)*99)
		}
		stats := r.fabric.Stats()
		assert.LessOrEqual(r, stats.MostSMPs, mad.DefaultSMPsInFlight)
		assert.LessOrEqual(r, stats.MostCounterQueries, mad.QueriesInFlight)
		assert.LessOrEqual(r, stats.MostToOneNode, mad.QueriesPerNode)
	})
}

func switchPorts(node *sim.Node) []*sim.Port {
	var ports []*sim.Port
	for number := 1; number <= node.PortCount(); number++ {
		ports = append(ports, node.Port(number))
	}
	return ports
}

func TestSumSparesQueriesAndHidesNoError(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		r.fabric.SetLoad(0.5)
		ports := switchPorts(r.fabric.Node("leaf2")) // its errors are narrow only
		r.watch(ports...)
		narrowQueries := func() int {
			time.Sleep(time.Second)
			r.fabric.ResetStats()
			r.fetch(port.PerfData)
			return r.fabric.Stats().Count(mad.ClassPMA, mad.AttrPortCounters)
		}
		narrowQueries()
		assert.Equal(r, 1, narrowQueries())

		for counter := range (mad.ErrorCounters&^mad.SetOf(mad.QP1Dropped) | mad.SetOf(mad.XmitWait)).All() {
			ports[2].Add(counter, 1)
			assert.Equal(r, 1+len(ports), narrowQueries())
			assert.EqualValues(r, 1, r.must(ports[2], counter))
		}

		// A full sum says nothing.
		for _, p := range ports[3:6] {
			p.Add(mad.LocalLinkIntegrityErrors, 5)
		}
		narrowQueries()
		ports[0].Add(mad.LocalLinkIntegrityErrors, 1)
		narrowQueries()
		assert.EqualValues(r, 1, r.must(ports[0], mad.LocalLinkIntegrityErrors))
	})
}

func TestErrorMaskedByAClearShowsWithinAMinute(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		ports := switchPorts(r.fabric.Node("leaf2"))
		ports[0].Add(mad.SymbolErrors, 3)
		r.watch(ports...)
		r.fetch(port.Errors)
		ports[0].Clear(mad.SetOf(mad.SymbolErrors))
		ports[1].Add(mad.SymbolErrors, 3)
		time.Sleep(time.Minute)
		r.fetch(port.Errors)
		assert.EqualValues(r, 3, r.must(ports[0], mad.SymbolErrors))
		assert.EqualValues(r, 3, r.must(ports[1], mad.SymbolErrors))
	})
}

func TestSwitchTotalsFollowAMovedCable(t *testing.T) {
	for _, name := range []string{"node01:1", "node02"} {
		run(t, sim.Small, func(r *rig) {
			host, spare := r.fabric.Port(name), r.fabric.Port("leaf1:6")
			spare.Add(mad.RcvPkts, 1_000_000)
			host.Peer().Add(mad.RcvPkts, 50)
			r.watch(host)
			r.fetch(port.Switch)
			total, ok := r.peerValue(host, mad.RcvPkts)
			require.True(r, ok)
			assert.EqualValues(r, 50, total)

			host.Connect(spare)
			time.Sleep(10 * time.Second)
			r.fetch(port.Switch)
			spare.Add(mad.RcvPkts, 7)
			r.fetch(port.Switch)
			total, ok = r.peerValue(host, mad.RcvPkts)
			require.True(r, ok)
			assert.EqualValues(r, 57, total)
		})
	}
}

func TestASwitchsManagementPortHasNoNeighbour(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := sim.Small()
		local := f.Origin().Peer().Node.Port(0)
		r := &rig{T: t, ports: map[*sim.Port]*port.Port{}}
		uplink := porttest.Uplink(local, mad.Options{})
		defer uplink.Client.Close()
		r.poller = port.NewPoller(&r.mu, port.NewPolicy(), zaptest.NewLogger(t))
		defer r.poller.Close()
		r.mu.Lock()
		r.poller.Attach(uplink)
		r.mu.Unlock()

		r.watch(local)
		r.fetch(port.Traffic)
		r.must(local, mad.XmitData)
		r.fetch(port.Switch)
		assert.Zero(t, f.Stats().SAQueries, "the far end is not sought, since ibsim answers with the switch itself")
		_, ok := r.peerValue(local, mad.XmitData)
		assert.False(t, ok)
	})
}

func TestProtectedNodeIsSparedFurtherSMPs(t *testing.T) {
	for _, name := range []string{"node02", "node01:1"} {
		run(t, sim.Small, func(r *rig) {
			protected := r.fabric.Port(name)
			protected.Node.SetMKey(0x1234, true)
			protected.Add(mad.SymbolErrors, 9)
			r.watch(protected)
			time.Sleep(10 * time.Second)
			r.fetch(port.PerfData | port.PortInfo)
			violations := protected.Node.MKeyViolations()
			assert.LessOrEqual(r, violations, 3*mad.DefaultTries)
			for range 60 {
				time.Sleep(5 * time.Second)
				assert.Less(r, r.fetch(port.PerfData|port.PortInfo), 5*roundTrip)
				assert.EqualValues(r, 9, r.must(protected, mad.SymbolErrors))
			}
			assert.Equal(r, violations, protected.Node.MKeyViolations())
		})
	}
}

func TestFetchSendsOnlyWhatIsAskedFor(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		r.watch(r.fabric.Origin())
		time.Sleep(time.Second)
		r.fabric.ResetStats()
		assert.Equal(r, roundTrip, r.fetch(port.Traffic))
		assert.Equal(r, map[sim.Kind]int{
			{Class: mad.ClassPMA, Attribute: mad.AttrPortCountersExtended}: 1,
			{Class: mad.ClassDirectedSMP, Attribute: mad.AttrPortInfo}:     1, // which vouches for the LID
		}, r.fabric.Stats().MADs)
	})
}

func TestNeighbourThatIsSilentFromTheStartDelaysFewFetches(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		local := r.fabric.Origin()
		local.Peer().Node.SetSilence(sim.Silent)
		r.watch(local)
		delayed := 0
		for range 30 {
			if r.fetch(port.Traffic|port.Switch) > 5*roundTrip {
				delayed++
			}
			r.must(local, mad.XmitData)
			time.Sleep(300 * time.Millisecond)
		}
		assert.LessOrEqual(r, delayed, 2, "one to trace the cable, and one to try the switch")
	})
}

func TestQDRIsDegradedWhereBothEndsOfferFDR10(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		host := r.fabric.Port("node08")
		host.SetLink(mad.Link{Width: mad.Width4x, Speed: mad.QDR})
		r.watch(host)
		r.fetch(port.PortInfo)
		r.mu.Lock()
		defer r.mu.Unlock()
		assert.Equal(r, mad.FDR10, r.ports[host].Info(r.since).Offer().Speeds.Fastest())
	})
}

func TestCapabilitiesAreNotTakenFromAnotherNode(t *testing.T) {
	for swapAt := roundTrip / 2; swapAt < 5*roundTrip; swapAt += roundTrip {
		run(t, sim.Small, func(r *rig) {
			modern, old := r.fabric.Port("node02"), r.fabric.Port("node09")
			modern.SetLoad(1)
			r.watch(modern)
			time.Sleep(swapAt)
			r.fabric.SwapLIDs(modern, old)
			time.Sleep(time.Minute)
			r.fetch(port.Traffic)
			assert.InEpsilon(r, porttest.Truth(modern, mad.XmitData), r.must(modern, mad.XmitData), 0.001)
			assert.Zero(r, r.fabric.Stats().Sets, "swapped after %v", swapAt)
		})
	}
}
