package collector_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/collector"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/testenv"
)

// paced is a busy fabric whose sweep takes a given time.
type paced struct {
	*rig
	roundTrip time.Duration
	portCount int
}

func startPaced(t *testing.T, sweep time.Duration) *paced {
	nodes := 400
	if sweep > time.Second {
		nodes = 800
	}
	f, err := sim.FatTree(nodes)
	require.NoError(t, err)
	f.SetVariedLoad(0.4, 1)
	const trial = time.Millisecond
	f.SetRoundTrip(trial)
	r := &paced{rig: start(t, f, "rediscover = 1d"), portCount: len(f.LinkedPorts())}
	r.roundTrip = time.Duration(float64(trial) * float64(sweep) / float64(r.longestSweep()))
	f.SetRoundTrip(r.roundTrip)
	require.InEpsilon(t, sweep, r.longestSweep(), 0.15, "the sweep's time at a round trip of %v", r.roundTrip)
	return r
}

// longestSweep watches for long enough to see each switch read port by port.
func (r *rig) longestSweep() (longest time.Duration) {
	for range 7 {
		time.Sleep(10 * time.Second)
		last := locked(r, r.LastSweep)
		longest = max(longest, last.End.Sub(last.Reading))
	}
	return longest
}

// jitter varies the fabric's pace by a tenth either way, until the test ends.
func (r *paced) jitter() {
	ctx, random := r.t.Context(), rand.New(rand.NewPCG(1, 2))
	go func() {
		for {
			r.fabric.SetRoundTrip(time.Duration(float64(r.roundTrip) * (0.9 + 0.2*random.Float64())))
			select {
			case <-ctx.Done():
				return
			case <-time.After(1700 * time.Millisecond):
			}
		}
	}()
}

// client is a steady user of the whole fabric, and what it may expect.
type client struct {
	interval time.Duration
	pauses   bool          // for the interval after each answer, and keeps no period
	delay    time.Duration // before its first fetch
	fetches  int
	settling int     // fetches that may go without values
	gaps     int     // later fetches that may too
	coverage float64 // the share of ports with a value after that; 0 for all
}

func (r *paced) run(clients ...client) {
	var running sync.WaitGroup
	for id, c := range clients {
		running.Go(func() { r.follow(int32(id), c) })
	}
	running.Wait()
}

func (r *paced) follow(id int32, c client) {
	time.Sleep(c.delay)
	var before sample
	for i, next := 0, time.Now(); i < c.fetches; i++ {
		time.Sleep(time.Until(next))
		now := r.fetch(id)
		if next = next.Add(c.interval); c.pauses {
			next = now.at.Add(c.interval)
		}
		assert.LessOrEqual(r.t, now.held, time.Second)
		if wanted := r.portCount; len(now.values) == 0 && c.gaps > 0 {
			c.gaps--
		} else if i >= c.settling {
			if c.coverage != 0 {
				wanted = int(math.Ceil(c.coverage * float64(wanted)))
			}
			assert.GreaterOrEqual(r.t, len(now.values), wanted, "ports with a value for client %d at fetch %d", id, i)
		}
		assert.LessOrEqual(r.t, r.worstError(before, now), 0.02, "error in a rate for client %d at fetch %d", id, i)
		before = now
	}
}

func (r *paced) worstError(before, now sample) float64 {
	worst := 0.0
	for place, value := range now.values {
		if earlier, ok := before.values[place]; ok {
			rate := (float64(value) - float64(earlier)) / now.at.Sub(before.at).Seconds()
			worst = max(worst, math.Abs(rate/r.fabric.NodeByGUID(place.Node).Port(int(place.Port)).Traffic()-1))
		}
	}
	return worst
}

func TestRatesOnASlowFabric(t *testing.T) {
	const second = time.Second
	steady := client{interval: 10 * second, fetches: 12, settling: 3}
	after := func(delay time.Duration) client {
		return client{interval: 10 * second, delay: delay, fetches: 12, settling: 4}
	}
	cases := map[string][]client{
		"period":            {steady},
		"pause":             {{interval: 10 * second, pauses: true, delay: 4 * second, fetches: 12, settling: 3}},
		"three sweep times": {{interval: 9 * second, delay: 7 * second, fetches: 12, settling: 3, coverage: 0.99}},
		"a minute":          {{interval: time.Minute, delay: 2 * second, fetches: 5, settling: 3}},
		"2 s out of phase":  {steady, after(2 * second)},
		"5 s out of phase":  {steady, after(5 * second)},
		"8 s out of phase":  {steady, after(8 * second)},
		"logger and alerts": {{interval: 10 * second, fetches: 24, settling: 3}, {interval: 30 * second, delay: 7 * second, fetches: 8, settling: 3}},
	}
	for name, clients := range cases {
		for _, jitter := range []bool{false, true} {
			bubble(t, fmt.Sprintf("%s/jitter=%v", name, jitter), func(t *testing.T) {
				if name != "period" || !jitter {
					testenv.Slow(t)
				}
				r := startPaced(t, 3*second)
				if jitter {
					r.jitter()
				}
				r.run(clients...)
			})
		}
	}
}

func TestRatesOnAQuickFabricFromTheFirstFetch(t *testing.T) {
	const ms = time.Millisecond
	for _, sweep := range []time.Duration{5 * ms, 100 * ms, 500 * ms} {
		for _, interval := range []time.Duration{time.Second, 2 * time.Second, time.Minute} {
			for _, pauses := range []bool{false, true} {
				bubble(t, fmt.Sprintf("%v every %v/pauses=%v", sweep, interval, pauses), func(t *testing.T) {
					if sweep != 100*ms || interval != time.Second || pauses {
						testenv.Slow(t)
					}
					fetches := 40
					if interval == time.Minute {
						fetches = 5
					}
					startPaced(t, sweep).run(client{interval: interval, pauses: pauses, delay: 300 * ms, fetches: fetches})
				})
			}
		}
	}
}

func TestAnUnsteadyQuickFabricGivesNoWrongRate(t *testing.T) {
	testenv.Slow(t)
	synctest.Test(t, func(t *testing.T) {
		r := startPaced(t, 500*time.Millisecond)
		r.jitter()
		r.run(client{interval: 2 * time.Second, fetches: 80, gaps: 1, coverage: 0.95})
	})
}

func TestRatesOutlastChangesInTheFabric(t *testing.T) {
	testenv.Slow(t)
	synctest.Test(t, func(t *testing.T) {
		r := startPaced(t, 500*time.Millisecond)
		r.reload("rediscover = 1m")
		time.AfterFunc(32*time.Second, func() { r.fabric.Node("node30").SetSilence(sim.Silent) })
		time.AfterFunc(93*time.Second, func() { r.fabric.Node("leaf5").SetSilence(sim.Silent) })
		r.run(client{interval: 5 * time.Second, fetches: 40, gaps: 2, coverage: 0.95})
	})
}

func TestReadingOnePortDoesNotSpoilTheSweep(t *testing.T) {
	testenv.Slow(t)
	synctest.Test(t, func(t *testing.T) {
		r := startPaced(t, 3*time.Second)
		watched := []*sim.Port{r.fabric.Port("leaf1:1"), r.fabric.Port("node700:1")}
		var running sync.WaitGroup
		running.Go(func() {
			for range 80 {
				assert.Len(t, r.fetch(9, watched...).values, len(watched))
				time.Sleep(1300 * time.Millisecond)
			}
		})
		r.run(client{interval: 10 * time.Second, fetches: 10, settling: 3}, client{interval: 10 * time.Second, delay: 3 * time.Second, fetches: 10, settling: 4})
		running.Wait()
	})
}

func TestAOneOffClientGetsTheNewestSweep(t *testing.T) {
	testenv.Slow(t)
	synctest.Test(t, func(t *testing.T) {
		r := startPaced(t, 3*time.Second)
		for range 12 {
			time.Sleep(1900 * time.Millisecond)
			s := r.fetch(1)
			r.Departed(1)
			require.Len(t, s.values, r.portCount)
			assert.Less(t, s.held, time.Second)
			assert.Less(t, time.Since(locked(r.rig, r.LastSweep).End), 10*time.Second)
		}
	})
}

func TestFetchingTooOftenGivesNoWrongRate(t *testing.T) {
	testenv.Slow(t)
	synctest.Test(t, func(t *testing.T) {
		startPaced(t, 3*time.Second).run(client{interval: time.Second, fetches: 40, settling: 40})
	})
}

func TestTwentyClientsStayWithinTheLimits(t *testing.T) {
	testenv.Slow(t)
	for _, sweep := range []time.Duration{20 * time.Millisecond, 300 * time.Millisecond} {
		bubble(t, sweep.String(), func(t *testing.T) {
			r := startPaced(t, sweep)
			began, busy := time.Now(), locked(r.rig, func() time.Duration { return r.busy })
			var running sync.WaitGroup
			for id := range int32(20) {
				running.Go(func() {
					for time.Since(began) < 10*time.Second {
						time.Sleep(time.Duration(100+37*id) * time.Millisecond)
						assert.Less(t, r.fetch(id).held, time.Second)
					}
				})
			}
			running.Wait()
			busy = locked(r.rig, func() time.Duration { return r.busy }) - busy
			assert.LessOrEqual(t, busy, time.Since(began)/2+sweep)
			assert.Greater(t, busy, time.Since(began)/10)
			stats := r.fabric.Stats()
			assert.LessOrEqual(t, stats.MostSMPs, 8)
			assert.LessOrEqual(t, stats.MostCounterQueries, 128)
			assert.LessOrEqual(t, stats.MostToOneNode, 4)
		})
	}
}

func TestLostMADsCostHardlyAnyValue(t *testing.T) {
	testenv.Slow(t)
	for _, interval := range []time.Duration{time.Second, 10 * time.Second} {
		bubble(t, interval.String(), func(t *testing.T) {
			f, err := sim.FatTree(300)
			require.NoError(t, err)
			f.SetVariedLoad(0.4, 1)
			f.SetRoundTrip(200 * time.Microsecond)
			f.SetFaults(sim.Faults{Loss: 0.05, Seed: 1})
			r := &paced{rig: start(t, f), portCount: len(f.LinkedPorts())}
			time.Sleep(time.Minute)
			r.run(client{interval: interval, fetches: 30, coverage: 0.99})
			assert.Equal(t, collector.Totals{Switches: r.totals().Switches, Hosts: 300 - r.totals().Switches, Links: uint32(r.portCount / 2)}, r.totals())
		})
	}
}
