package read_test

import (
	"math"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/fabric"
	"pmdaib/internal/sim"
	"pmdaib/internal/snapshot"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

// large has just too many ports to be read on the spot.
var large = loaded(fatTree(600))

// client fetches the traffic of the whole fabric at a steady interval.
type client struct {
	interval time.Duration
	// scrapes says that each fetch comes from a new client, as pmproxy's do.
	scrapes bool
	// lacks picks the ports that may go without a value. Nil picks none.
	lacks func(*sim.Port) bool
	// misses is the part of the others' values that may be missing, over all its fetches.
	misses float64
}

func every(intervals ...time.Duration) (clients []client) {
	for _, interval := range intervals {
		clients = append(clients, client{interval: interval})
	}
	return clients
}

// follow runs some clients side by side, and holds each fetch to the truth.
func (r *rig) follow(length time.Duration, clients ...client) {
	var running sync.WaitGroup
	for id, c := range clients {
		running.Go(func() {
			time.Sleep(time.Duration(id) * 137 * time.Millisecond)
			r.followOne(int32(id), c, time.Now().Add(length))
		})
	}
	running.Wait()
}

func (r *rig) followOne(id int32, c client, end time.Time) {
	var (
		before               map[fabric.Place]uint64
		beforeAt             time.Time
		allWanted, allServed int
	)
	for next := time.Now(); !next.After(end) && !r.Failed(); next = next.Add(c.interval) {
		time.Sleep(time.Until(next))
		fetch := r.FetchFabric(id, snapshot.PerfData)
		if c.scrapes {
			r.Departed(id)
		}
		now, wanted, served, worst := sent(fetch), 0, 0, 0.0
		for _, p := range r.fabric.LinkedPorts() {
			value, has := now[placeOf(p)]
			if c.lacks == nil || !c.lacks(p) {
				wanted++
				if has && fetch.Fabric[placeOf(p)].Valid().Has(mad.SymbolErrors) {
					served++
				}
			}
			if earlier, had := before[placeOf(p)]; has && had {
				rate := (float64(value) - float64(earlier)) / fetch.At.Sub(beforeAt).Seconds()
				worst = max(worst, math.Abs(rate/p.Traffic()-1))
			}
		}
		allWanted, allServed = allWanted+wanted, allServed+served
		when := fetch.Began.Format("04:05.000")
		assert.LessOrEqual(r, fetch.Held(), time.Second)
		assert.True(r, served == wanted || c.misses > 0, "%d of %d ports have values for the %v client at %s", served, wanted, c.interval, when)
		assert.LessOrEqual(r, worst, 0.02, "error in a rate for the %v client at %s", c.interval, when)
		before, beforeAt = now, fetch.At
	}
	assert.LessOrEqual(r, float64(allWanted-allServed), c.misses*float64(allWanted))
}

// jitter varies the fabric's round trip by a tenth either way, until the test ends.
func (r *rig) jitter(mean time.Duration) {
	ctx, random := r.Context(), rand.New(rand.NewPCG(1, 2))
	go func() {
		for {
			r.fabric.SetRoundTrip(time.Duration(float64(mean) * (0.9 + 0.2*random.Float64())))
			select {
			case <-ctx.Done():
				return
			case <-time.After(1700 * time.Millisecond):
			}
		}
	}()
}

// settle waits until the sweeps reach back over the delay.
func (r *rig) settle() {
	for r.snapshot().LastSweep() == nil {
		time.Sleep(time.Second)
	}
	time.Sleep(r.snapshot().Delay)
}

func TestAnyMixOfClientsGetsEveryPortAndTrueRates(t *testing.T) {
	const s = time.Second
	mix := append(every(s, 2*s, 10*s, 15*s, 60*s), client{interval: 15 * s, scrapes: true})
	for name, c := range map[string]struct {
		nodes     int
		roundTrip time.Duration
	}{
		"a sweep of over a second": {1000, 25 * time.Millisecond},
		"192 ports at 80 ms":       {55, 80 * time.Millisecond},
		"on the spot":              {200, roundTrip},
		"on the spot at 1 ms":      {200, time.Millisecond},
	} {
		runAs(t, name, loaded(fatTree(c.nodes)), func(r *rig) {
			length := 2 * time.Minute
			if testing.Short() {
				length = 16 * s
			}
			r.fabric.SetRoundTrip(c.roundTrip)
			r.jitter(c.roundTrip)
			r.collect()
			r.settle()
			if c.nodes == 1000 {
				require.Greater(r, r.snapshot().Sweeps[0].Duration, s)
			}
			r.follow(length, mix...)
			r.requireGentle()
		})
	}
}

func TestASmallFabricShowsAChangeWithinASecond(t *testing.T) {
	run(t, loaded(fatTree(200)), func(r *rig) {
		r.collect()
		p := r.fabric.Port("node7:1")
		p.SetLoad(0.9)
		before := sent(r.FetchFabric(1, snapshot.Traffic))[placeOf(p)]
		time.Sleep(time.Second)
		assert.InEpsilon(r, p.Traffic(), sent(r.FetchFabric(1, snapshot.Traffic))[placeOf(p)]-before, 0.02)
	})
}

func TestALargeFetchSendsNothingAndWaitsForNothing(t *testing.T) {
	run(t, large, func(r *rig) {
		r.collect()
		r.settle()
		r.fabric.ResetStats()
		fetch := r.oneOff(snapshot.PerfData)
		assert.Zero(r, fetch.Held())
		assert.Empty(r, r.fabric.Stats().MADs)
		require.Len(r, sent(fetch), len(r.fabric.LinkedPorts()))
		require.Equal(r, 15*time.Second, r.snapshot().Delay)
		for place, value := range sent(fetch) {
			p := r.simulated(place)
			require.InDelta(r, float64(truth(p, mad.XmitData))-15*p.Traffic(), value, p.Traffic()/1000, "%v", p)
		}
	})
}

func TestNoTotalFallsForAClientThatAsksBothWays(t *testing.T) {
	for name, fewFirst := range map[string]bool{"few first": true, "all first": false} {
		runAs(t, name, large, func(r *rig) {
			r.collect()
			r.settle()
			p, before, beforeAt := r.fabric.Port("node7:1"), uint64(0), time.Time{}
			for i := range 8 {
				var only []*sim.Port
				if fewFirst == (i%2 == 0) {
					only = append(only, p)
				}
				fetch := r.FetchFabric(1, snapshot.Traffic, only...)
				now := sent(fetch)
				require.Len(r, now, []int{len(r.fabric.LinkedPorts()), 1}[len(only)])
				if i > 0 {
					assert.InEpsilon(r, p.Traffic(), (float64(now[placeOf(p)])-float64(before))/fetch.At.Sub(beforeAt).Seconds(), 0.02)
				}
				before, beforeAt = now[placeOf(p)], fetch.At
				time.Sleep(3 * time.Second)
			}
			r.Departed(1)
			assert.InEpsilon(r, truth(p, mad.XmitData), sent(r.FetchFabric(1, snapshot.Traffic, p))[placeOf(p)], 0.001, "the next client starts afresh")
		})
	}
}

// anyPort lets a client go without values, so that only wrong rates fail.
func anyPort(*sim.Port) bool { return true }

func TestNoRateIsWrongWhenTheWayOrTheDelayChanges(t *testing.T) {
	testenv.Slow(t)
	for name, c := range map[string]struct {
		before []string
		change func(*rig)
	}{
		"a longer interval":     {nil, func(r *rig) { r.reload("sweep = 30s") }},
		"a shorter interval":    {nil, func(r *rig) { r.reload("sweep = 2s") }},
		"too many for the spot": {[]string{"exclude_nodes = type:ca"}, func(r *rig) { r.reload() }},
		"few enough again":      {nil, func(r *rig) { r.reload("exclude_nodes = type:ca") }},
		"a fabric that slows":   {[]string{"exclude_nodes = type:ca"}, func(r *rig) { r.fabric.SetRoundTrip(30 * time.Millisecond) }},
		"sweeps that overrun":   {[]string{"sweep = 1s"}, func(r *rig) { r.fabric.SetRoundTrip(50 * time.Millisecond) }},
	} {
		runAs(t, name, large, func(r *rig) {
			r.collect(c.before...)
			r.settle()
			changed := make(chan struct{})
			time.AfterFunc(20500*time.Millisecond, func() {
				defer close(changed)
				c.change(r)
			})
			r.follow(2*time.Minute, client{interval: 10 * time.Second, lacks: anyPort}, client{interval: time.Minute, scrapes: true, lacks: anyPort})
			<-changed
			listed := r.ports()
			r.follow(30*time.Second, client{interval: 3 * time.Second, lacks: func(p *sim.Port) bool { return listed[placeOf(p)] == nil }})
		})
	}
}

func TestASlowSwitchCostsOnlyItsOwnPorts(t *testing.T) {
	for _, delay := range []time.Duration{100 * time.Millisecond, 700 * time.Millisecond} {
		for name, build := range map[string]func() *sim.Fabric{"on the spot": loaded(fatTree(200)), "from the sweeps": large} {
			runAs(t, name+"/"+delay.String(), build, func(r *rig) {
				r.collect()
				r.settle()
				slow := r.fabric.Node("leaf3")
				slow.SetDelay(delay)
				r.follow(40*time.Second, client{interval: 2 * time.Second, lacks: func(p *sim.Port) bool { return p.Node == slow }})
				r.requireGentle()
				assert.Equal(r, 1, r.Logs.FilterMessageSnippet("answers slowly").Len())
				assert.Zero(r, r.census().SilentNodes)

				slow.Port(1).Add(mad.SymbolErrors, 5)
				time.Sleep(45 * time.Second)
				errors, known := valueOf(r.oneOff(snapshot.PerfData).Fabric[placeOf(slow.Port(1))], mad.SymbolErrors)
				assert.True(r, known, "the sweeps wait for it")
				assert.EqualValues(r, 5, errors)
			})
		}
	}
}

func TestRatesOutlastNodesThatFallSilent(t *testing.T) {
	testenv.Slow(t)
	for name, build := range map[string]func() *sim.Fabric{"on the spot": loaded(fatTree(200)), "from the sweeps": large} {
		runAs(t, name, build, func(r *rig) {
			r.collect("rediscover = 1m")
			r.settle()
			host, leaf := r.fabric.Node("node30"), r.fabric.Node("leaf5")
			time.AfterFunc(32*time.Second, func() { host.SetSilence(sim.Silent) })
			time.AfterFunc(93*time.Second, func() { leaf.SetSilence(sim.Silent) })
			r.follow(3*time.Minute, client{interval: 2 * time.Second, lacks: func(p *sim.Port) bool { return p.Node == host || p.Node == leaf }})
		})
	}
}

func TestLostMADsCostHardlyAnyValue(t *testing.T) {
	testenv.Slow(t)
	for name, build := range map[string]func() *sim.Fabric{"on the spot": loaded(fatTree(300)), "from the sweeps": large} {
		runAs(t, name, build, func(r *rig) {
			r.fabric.SetFaults(sim.Faults{Loss: 0.05, Seed: 1})
			r.collect()
			time.Sleep(time.Minute)
			r.follow(time.Minute, client{interval: 2 * time.Second, misses: 0.005})
			assert.EqualValues(r, len(r.fabric.LinkedPorts())/2, r.census().Links)
			assert.Zero(r, r.census().LinksDown)
		})
	}
}

func TestClientsCannotKeepTheFabricBusyForOverHalfOfTheTime(t *testing.T) {
	run(t, loaded(fatTree(200)), func(r *rig) {
		r.fabric.SetRoundTrip(4 * time.Millisecond)
		r.collect()
		r.fabric.ResetStats()
		one := r.oneOff(snapshot.PerfData).Held()
		queries := r.fabric.Stats().CounterQueries

		const length = 20 * time.Second
		r.fabric.ResetStats()
		for end := time.Now().Add(length); time.Now().Before(end); {
			require.Len(r, sent(r.oneOff(snapshot.PerfData)), len(r.fabric.LinkedPorts()))
		}
		busy := one.Seconds() * float64(r.fabric.Stats().CounterQueries) / float64(queries)
		assert.InDelta(r, 0.5, busy/length.Seconds(), 0.05)
		r.requireGentle()
	})
}

func TestSweepsReadOptionalCountersOnlyWhileAClientWantsThem(t *testing.T) {
	run(t, large, func(r *rig) {
		r.collect()
		p := r.fabric.Port("leaf1:1")
		hasLanes := func() bool { return r.oneOff(snapshot.Lanes).Fabric[placeOf(p)].Groups.Has(snapshot.RSLanes) }
		assert.False(r, hasLanes())
		time.Sleep(12 * time.Second)
		assert.True(r, hasLanes())
		time.Sleep(71 * time.Second)
		r.fabric.ResetStats()
		time.Sleep(20 * time.Second)
		inTurn := len(r.fabric.LinkedPorts()) * 20 / int(snapshot.BlocksInterval.Seconds())
		assert.InDelta(r, inTurn, r.fabric.Stats().Count(mad.ClassPMA, mad.ExtendedSpeeds.Attribute), 40, "only the turns at the FEC blocks")

		time.Sleep(time.Minute)
		assert.False(r, hasLanes())
		time.Sleep(4 * time.Minute)
		assert.True(r, hasLanes(), "a client that has come back is waited for")
	})
}

func TestSeveralSlowSwitchesLeaveFetchesTheirSMPs(t *testing.T) {
	run(t, loaded(fatTree(200)), func(r *rig) {
		r.collect()
		isSlow := func(p *sim.Port) bool {
			return p.Node.IsSwitch() && p.Node.Name() >= "leaf3" && p.Node.Name() <= "leaf8"
		}
		for _, p := range r.fabric.LinkedPorts() {
			if isSlow(p) {
				p.Node.SetDelay(700 * time.Millisecond)
				p.SetRate(mad.SymbolErrors, 1) // This has its link looked at after each reading.
			}
		}
		time.Sleep(90 * time.Second)
		r.follow(40*time.Second, client{interval: time.Second, lacks: isSlow})
	})
}

func TestSweepsThatOverrunFillHalfOfTheTimeAndLengthenTheDelay(t *testing.T) {
	run(t, large, func(r *rig) {
		r.fabric.SetRoundTrip(50 * time.Millisecond)
		r.collect("sweep = 1s")
		time.Sleep(3 * time.Minute)
		r.follow(time.Minute, every(2*time.Second)...)
		sweeps := r.snapshot().Sweeps
		require.Greater(r, len(sweeps), 5)
		var busy time.Duration
		for _, sweep := range sweeps[:len(sweeps)-1] {
			busy += sweep.Duration
		}
		assert.Less(r, busy, sweeps[len(sweeps)-1].Start.Sub(sweeps[0].Start)*35/60)
	})
}

func TestAFabricThatWasSlowIsReadOnTheSpotAgain(t *testing.T) {
	run(t, loaded(fatTree(100)), func(r *rig) {
		r.fabric.SetRoundTrip(30 * time.Millisecond)
		r.collect()
		r.settle()
		require.Equal(r, 8, r.snapshot().SpotLimit)
		time.AfterFunc(20*time.Second, func() { r.fabric.SetRoundTrip(roundTrip) })
		r.follow(2*time.Minute, client{interval: 15 * time.Second, scrapes: true, lacks: anyPort})
		r.requireTruth(len(r.fabric.LinkedPorts()))
	})
}
