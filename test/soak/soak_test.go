package soak

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"pmdaib/internal/collector"
	"pmdaib/internal/config"
	"pmdaib/internal/port"
	"pmdaib/internal/port/porttest"
	"pmdaib/internal/sim"
	"pmdaib/mad"
)

const (
	nodes = 60
	steps = 300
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

	uplink    *port.Uplink
	mu        sync.Mutex
	poller    *port.Poller
	watched   map[*sim.Port]*port.Port
	targets   []port.Target
	collector *collector.Collector
	client    int32

	// disturbed is when a port's counters were last zeroed behind the agent's back.
	disturbed map[*sim.Port]time.Time
	// masked is until when such a clear may hide errors in a switch's sum, as the manual says.
	masked map[*sim.Node]time.Time
	series map[seriesID]*sample
}

type seriesID struct {
	state   *port.Port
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
	fabric, err := sim.Irregular(nodes, seed)
	require.NoError(t, err)
	fabric.SetRoundTrip(200 * time.Microsecond)
	fabric.SetVariedLoad(0.3, seed)
	s := &soak{
		T: t, random: rand.New(rand.NewPCG(seed, 0)), fabric: fabric, ports: fabric.LinkedPorts(),
		watched: map[*sim.Port]*port.Port{}, disturbed: map[*sim.Port]time.Time{}, masked: map[*sim.Node]time.Time{},
		series: map[seriesID]*sample{},
	}
	policy := port.NewPolicy()
	policy.SetRules(port.Rules{ClearWatched: true, Marks: port.DefaultMarks()})
	s.poller = port.NewPoller(&s.mu, policy, zap.NewNop())
	s.mu.Lock()
	for _, p := range s.ports {
		if p == fabric.Origin() || s.random.IntN(2) == 0 {
			s.watched[p] = s.poller.Port(p.GUID, p.Number, port.Watched)
			s.targets = append(s.targets, port.Target{Port: s.watched[p], Want: port.PerfData | port.PortInfo | port.Switch})
		}
	}
	s.mu.Unlock()
	cfg := config.Default()
	cfg.NodeNameMap = ""
	s.collector = collector.New(collector.Options{
		Via: config.Via{Device: "sim", Port: 1}, Policy: policy, Numbers: &porttest.Numbers{}, Claims: &collector.Claims{},
		StateDir: t.TempDir(), Swept: func(time.Duration) {}, Log: zap.NewNop(),
	}, cfg)
	s.attach()
	t.Cleanup(func() {
		s.collector.Close()
		s.poller.Close()
		s.detach()
	})
	return s
}

func (s *soak) use(uplink *port.Uplink) {
	s.uplink = uplink
	s.collector.Attach(uplink)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.poller.Attach(uplink)
}

func (s *soak) attach() { s.use(porttest.Uplink(s.fabric.Origin(), mad.Options{})) }

func (s *soak) detach() {
	if old := s.uplink; old != nil {
		s.use(nil)
		require.NoError(s, old.Client.Close())
	}
}

func (s *soak) disturb(p *sim.Port) {
	s.disturbed[p], s.masked[p.Node] = time.Now(), time.Now().Add(time.Minute)
}

func (s *soak) run(steps int) {
	served := 0
	for range steps {
		// Some faults strike in the middle of a fetch.
		var striking sync.WaitGroup
		s.repairUntil(time.Now())
		if delay := time.Duration(s.random.Int64N(int64(4 * time.Millisecond))); s.random.IntN(2) == 0 {
			striking.Go(func() {
				time.Sleep(delay)
				s.strike()
			})
		}
		served += s.fetchWatched(&striking)
		served += s.fetchFabric()
		time.Sleep(time.Duration(s.random.Int64N(int64(4 * time.Second))))
	}
	require.Greater(s, served, steps*len(s.ports)/4, "too few values were served for the checks to mean much")

	// Once the faults are over, every port must come back by itself.
	s.repairUntil(time.Now().Add(time.Hour))
	s.fabric.StartSM(s.fabric.Origin())
	time.Sleep(2 * time.Minute)
	linked := s.fabric.LinkedPorts()
	wanted := 0
	for _, p := range linked {
		if s.watched[p] != nil {
			wanted++
		}
	}
	require.GreaterOrEqual(s, s.fetchWatched(&sync.WaitGroup{}), wanted)
	require.GreaterOrEqual(s, s.fetchFabric(), len(linked))
}

type truths map[*sim.Port]*[mad.NumCounters]uint64

func (s *soak) truths() truths {
	all := truths{}
	for _, p := range s.ports {
		all[p] = new([mad.NumCounters]uint64)
		for counter := range checked.All() {
			all[p][counter] = porttest.Truth(p, counter)
		}
	}
	return all
}

// fetchWatched returns how many ports had values.
func (s *soak) fetchWatched(striking *sync.WaitGroup) (served int) {
	ctx, cancel := context.WithTimeout(context.Background(), collector.HoldLimit)
	defer cancel()
	before, since := s.truths(), time.Now()
	port.RefreshTogether(ctx, []port.Group{{Poller: s.poller, Targets: s.targets}}, port.Pace{Settle: 400 * time.Millisecond, SpotChecks: 32})
	require.LessOrEqual(s, time.Since(since), time.Second)
	striking.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	for p, state := range s.watched {
		served += s.check(p, state, since, before)
	}
	return served
}

func (s *soak) fetchFabric() (served int) {
	ctx, cancel := context.WithTimeout(context.Background(), collector.HoldLimit)
	defer cancel()
	c := s.collector
	c.Lock()
	ports := c.Ports()
	c.Unlock()
	s.client++
	before, start := s.truths(), time.Now()
	answer := c.Read(ctx, collector.StreamID{Client: s.client}, ports, port.PerfData)
	c.Departed(s.client)
	require.LessOrEqual(s, time.Since(start), time.Second)
	if answer.Since.Before(start) { // an older sweep, of which only the upper bound is known
		before = nil
	}
	c.Lock()
	defer c.Unlock()
	for _, p := range ports {
		if p.State != nil && answer.Rates {
			served += s.check(s.fabric.NodeByGUID(p.Place.Node).Port(int(p.Place.Port)), p.State, answer.Since, before)
		}
	}
	return served
}

// check holds a port's values to the truth, and returns 1 if it had any.
func (s *soak) check(p *sim.Port, state *port.Port, since time.Time, before truths) int {
	fresh := state.Counters.Fresh(since) & checked
	// Our own clears of 32-bit traffic counters lose a little, or a lot if the node was out of reach.
	lossy := !p.Node.Model().Capabilities.Has(mad.PMAExtendedNoIETF)
	for counter := range fresh.All() {
		now := &sample{at: since, value: state.Counters.Total(counter), high: porttest.Truth(p, counter)}
		if before != nil {
			now.low = before[p][counter]
		}
		fail := func(why string, last *sample) {
			sets, _ := p.Sets()
			s.Fatalf("%v of %v (%s, %d Sets, watched: %t) %s:\n%v\nafter %v", counter, p, p.Node.Model().Name, sets, s.watched[p] == state, why, now, last)
		}
		last, disturbed := s.series[seriesID{state, counter}], s.disturbed[p]
		if mad.ErrorCounters.Has(counter) && p.Node.IsSwitch() && s.masked[p.Node].After(since) {
			now.low = 0
		}
		switch exact := !lossy || !mad.TrafficCounters.Has(counter); {
		case now.value > now.high:
			fail("exceeds the truth", last)
		case exact && disturbed.IsZero() && now.value < now.low:
			fail("is below the truth", last)
		case last == nil:
		case now.value < last.value:
			fail("fell", last)
		case exact && disturbed.Before(last.at) && now.low > last.high && now.value-last.value < now.low-last.high:
			fail("rose too little", last)
		case disturbed.Before(last.at) && now.value-last.value > now.high-last.low:
			fail("rose too much", last)
		}
		s.series[seriesID{state, counter}] = now
	}
	return int(min(fresh, 1))
}
