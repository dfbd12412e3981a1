package soak

import (
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"pmdaib/internal/fabric"
	"pmdaib/internal/sim"
	"pmdaib/internal/snapshot"
	"pmdaib/internal/testutil/readtest"
	"pmdaib/mad"
)

const (
	steps = 300
	// Every fourth seed has a fabric too large to be read on the spot, and every odd one has all that is optional read too.
	fewNodes, manyNodes = 60, 700
)

var checked = mad.SetOf(mad.XmitData, mad.RcvData, mad.XmitPkts, mad.SymbolErrors, mad.RcvErrors, mad.XmitDiscards, mad.LinkDowned)

// TestSoak runs seed after seed. synctest fails it if a goroutine is left behind.
func TestSoak(t *testing.T) {
	seeds, until := uint64(12), time.Time{}
	if testing.Short() {
		seeds = 2
	}
	if text := os.Getenv("PMDAIB_SOAK"); text != "" {
		length, err := time.ParseDuration(text)
		require.NoError(t, err)
		until = time.Now().Add(length)
	}
	for seed := uint64(1); seed <= seeds || time.Now().Before(until); seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { newSoak(t, seed).run(steps) })
		})
	}
}

// TestSoakKeepsNoMemory compares the live heap after one run of faults and after five more.
func TestSoakKeepsNoMemory(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	synctest.Test(t, func(t *testing.T) {
		s := newSoak(t, 99)
		liveObjects := func() float64 {
			s.run(steps)
			var stats runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&stats)
			return float64(stats.HeapObjects)
		}
		first := liveObjects()
		for range 4 {
			s.run(steps)
		}
		require.Less(t, liveObjects(), 1.25*first)
	})
}

type soak struct {
	*testing.T
	random  *rand.Rand
	fabric  *sim.Fabric
	ports   []*sim.Port
	repairs []repair

	machine    *readtest.Machine
	agent      *readtest.Agent
	configured []*sim.Port
	// past holds the truth at some earlier times, for what is served from the sweeps.
	past []*truths

	// disturbed is when a port's counters were last zeroed behind the agent's back.
	disturbed map[*sim.Port]time.Time
	// masked is until when such a clear may hide errors in a switch's sum, as the manual says.
	masked map[*sim.Node]time.Time
	series map[seriesID]*sample
}

// seriesID names what one client gets of one counter. Client 0 fetches the configured ports.
type seriesID struct {
	client  int32
	port    *sim.Port
	counter mad.Counter
}

// sample is a value that was served, between the truth before and after its fetch.
type sample struct {
	at               time.Time
	low, value, high uint64
}

func (s *sample) String() string {
	return fmt.Sprintf("%d, the truth being %d to %d, at %s", s.value, s.low, s.high, s.at.Format("15:04:05.000000"))
}

func newSoak(t *testing.T, seed uint64) *soak {
	nodes := fewNodes
	if seed%4 == 0 {
		nodes = manyNodes
	}
	subnet, err := sim.Irregular(nodes, seed)
	require.NoError(t, err)
	subnet.SetRoundTrip(200 * time.Microsecond)
	subnet.SetVariedLoad(0.3, seed)
	// Of every five seeds, one has an M_Key that the agent lacks on all nodes, and one on a quarter of them.
	for i, node := range subnet.Nodes() {
		if seed%5 == 3 || seed%5 == 0 && i%4 == 3 {
			node.SetMKey(0x1234, true)
		}
	}
	s := &soak{
		T: t, random: rand.New(rand.NewPCG(seed, 0)), fabric: subnet, ports: subnet.LinkedPorts(), machine: readtest.NewMachine(t, subnet.Origin()),
		disturbed: map[*sim.Port]time.Time{}, masked: map[*sim.Node]time.Time{}, series: map[seriesID]*sample{},
	}
	for _, p := range s.ports {
		if p == subnet.Origin() || s.random.IntN(len(s.ports)) < 100 {
			s.configured = append(s.configured, p)
		}
	}
	lines := append(s.machine.PortLines(s.configured...), s.machine.FabricLine(0))
	if seed%2 == 1 {
		lines = append(lines, "diagnostics = 1m", "fabric_lanes = on")
	}
	s.agent = s.machine.Start(lines...)
	return s
}

func (s *soak) disturb(p *sim.Port) {
	s.disturbed[p], s.masked[p.Node] = time.Now(), time.Now().Add(time.Minute)
}

// clients fetch the whole fabric, each at every so many steps.
var clients = [...]int{1, 3, 10}

func (s *soak) run(steps int) {
	served := 0
	for step := range steps {
		// Some faults strike in the middle of a fetch.
		var striking sync.WaitGroup
		s.repairUntil(time.Now())
		if delay := time.Duration(s.random.Int64N(int64(4 * time.Millisecond))); s.random.IntN(2) == 0 {
			striking.Go(func() {
				time.Sleep(delay)
				s.strike()
			})
		}
		s.fetchConfigured(&striking)
		for i, every := range clients {
			if step%every == 0 {
				served += s.fetchFabric(int32(i + 1))
			}
		}
		time.Sleep(time.Duration(s.random.Int64N(int64(4 * time.Second))))
	}
	require.Greater(s, served, steps*len(s.ports)/4, "too few values were served for the checks to mean much")

	// Once the faults are over, every port must come back by itself.
	s.repairUntil(time.Now().Add(time.Hour))
	s.fabric.StartSM(s.fabric.Origin())
	time.Sleep(2 * time.Minute)
	linked := s.fabric.LinkedPorts()
	host, swept := s.agent.FetchHost(snapshot.PerfData), s.agent.FetchFabric(1, snapshot.PerfData)
	for _, p := range linked {
		for _, got := range []*snapshot.Sample{host.Configured(p), swept.Fabric[readtest.PlaceOf(p)]} {
			require.True(s, got == nil || got.Valid().Has(mad.XmitData), "%v (%s) has no traffic: %+v", p, p.Node.Model().Name, got)
		}
	}
	s.checkLinks(linked)
}

// checkLinks holds the states of a fabric that has settled to the truth.
func (s *soak) checkLinks(linked []*sim.Port) {
	f, up := s.agent.Collectors()[0].Snapshot(), 0
	for _, slot := range f.Ports.Listed {
		port := f.Ports.At(slot)
		if p := s.simulated(port.Place()); port.StateKnown {
			require.Equal(s, slices.Contains(linked, p), port.State == mad.StateActive, "the state of %v", p)
			up += int(min(port.State-mad.StateDown, 1))
		}
	}
	require.Equal(s, len(linked), up, "ports known to be up")
}

func (s *soak) simulated(place fabric.Place) *sim.Port {
	return s.fabric.NodeByGUID(place.Node).Port(int(place.Port))
}

type truths struct {
	at     time.Time
	totals map[*sim.Port]*[mad.NumCounters]uint64
}

func (s *soak) truths(ports []*sim.Port) *truths {
	all := &truths{time.Now(), make(map[*sim.Port]*[mad.NumCounters]uint64, len(ports))}
	for _, p := range ports {
		all.totals[p] = new([mad.NumCounters]uint64)
		for counter := range checked.All() {
			all.totals[p][counter] = readtest.Truth(p, counter)
		}
	}
	return all
}

func (s *soak) fetchConfigured(striking *sync.WaitGroup) {
	before := s.truths(s.configured)
	fetch := s.agent.FetchHost(snapshot.PerfData | snapshot.PortInfo | snapshot.PeerTraffic)
	require.LessOrEqual(s, fetch.Held(), time.Second)
	striking.Wait()
	for _, p := range s.configured {
		s.check(0, p, fetch.Configured(p), before, before)
	}
}

func (s *soak) fetchFabric(client int32) (served int) {
	// A value from the sweeps comes from readings up to the delay and two sweeps old.
	const oldest = time.Minute
	before := s.truths(s.ports)
	s.past = append(s.past, before)
	for len(s.past) > 1 && time.Since(s.past[1].at) > oldest {
		s.past = s.past[1:]
	}
	fetch := s.agent.FetchFabric(client, snapshot.PerfData)
	require.LessOrEqual(s, fetch.Held(), time.Second)
	long := s.past[0]
	if time.Since(long.at) < oldest {
		long = &truths{}
	}
	if len(fetch.Fabric) > s.agent.Collectors()[0].Snapshot().SpotLimit {
		before = long
	}
	for place, got := range fetch.Fabric {
		served += s.check(client, s.simulated(place), got, before, long)
	}
	return served
}

// check holds a port's values to the truth, and returns 1 if it had any. Its
// traffic must have been read after one set of truths, and its errors after another.
func (s *soak) check(client int32, p *sim.Port, got *snapshot.Sample, traffic, errors *truths) int {
	// Our own clears of 32-bit traffic counters lose a little, or a lot if the node was out of reach.
	lossy := !p.Node.Model().Capabilities.Has(mad.PMAExtendedNoIETF)
	for counter := range (got.Valid() & checked).All() {
		before := traffic
		if mad.ErrorCounters.Has(counter) {
			before = errors
		}
		now := &sample{at: before.at, value: got.Totals[counter], high: readtest.Truth(p, counter)}
		mayBeMasked := mad.ErrorCounters.Has(counter) && p.Node.IsSwitch() && s.masked[p.Node].After(before.at)
		if before.totals[p] != nil && !mayBeMasked {
			now.low = before.totals[p][counter]
		}
		id := seriesID{client, p, counter}
		last, disturbed := s.series[id], s.disturbed[p]
		fail := func(why string) {
			sets, _ := p.Sets()
			s.Fatalf("%v of %v (%s, %d Sets, client %d) %s:\n%v\nafter %v", counter, p, p.Node.Model().Name, sets, client, why, now, last)
		}
		switch exact := !lossy || !mad.TrafficCounters.Has(counter); {
		case now.value > now.high:
			fail("exceeds the truth")
		case exact && disturbed.IsZero() && now.value < now.low:
			fail("is below the truth")
		case last == nil:
		case now.value < last.value:
			fail("fell")
		case exact && disturbed.Before(last.at) && now.low > last.high && now.value-last.value < now.low-last.high:
			fail("rose too little")
		case disturbed.Before(last.at) && now.value-last.value > now.high-last.low:
			fail("rose too much")
		}
		s.series[id] = now
	}
	return int(min(got.Valid()&mad.TrafficCounters, 1))
}
