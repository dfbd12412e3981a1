package snapshot_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

const interval = 10 * time.Second

var (
	origin = time.Unix(1_700_000_000, 0)
	// timed holds one counter for each of a reading's two times.
	timed = [...]mad.Counter{mad.XmitData, mad.XmitWait}
)

// reading is a counter's total at a time that counts from origin.
type reading struct {
	at    time.Duration
	total uint64
}

// recording is a fabric's sweeps, and the real readings that went into them.
type recording struct {
	*snapshot.Fabric
	readings []map[mad.Counter][]reading // by slot
}

// record makes sweeps that each miss some ports, and read the others at some
// time within the interval. rise says what a counter has counted in a span.
func record(random *rand.Rand, ports, sweeps int, rise func(slot int32, span time.Duration) uint64) recording {
	r := recording{Fabric: &snapshot.Fabric{Ports: next(&snapshot.Ports{}, distinct(1, ports)), Delay: interval * 3 / 2}}
	for range ports {
		r.readings = append(r.readings, map[mad.Counter][]reading{})
	}
	for n := range sweeps {
		start := time.Duration(n) * interval
		r.add(start, func(slot int32, c *snapshot.Counters) {
			for _, counter := range timed {
				readings, last := r.readings[slot][counter], reading{}
				if len(readings) > 0 {
					last = readings[len(readings)-1]
				}
				if n == 0 || random.IntN(4) > 0 {
					at := start + time.Duration(1+random.IntN(9000))*time.Millisecond
					last = reading{at, last.total + rise(slot, at-last.at)}
					r.readings[slot][counter], c.Read = append(readings, last), c.Read|1<<counter
				}
				c.Totals[counter], c.Known = last.total, c.Known|1<<counter
				if counter == mad.XmitWait {
					c.WaitAt = last.at - start
				} else {
					c.At = last.at - start
				}
			}
		})
	}
	return r
}

func (r recording) add(start time.Duration, read func(slot int32, c *snapshot.Counters)) {
	sweep := &snapshot.Sweep{Start: origin.Add(start), Ports: r.Ports}
	sweep.Fill(read)
	r.Sweeps, r.Recent = append(r.Sweeps, sweep), append(r.Recent, sweep)
}

// at returns what is served for a moment.
func (r recording) at(moment time.Duration) *snapshot.Replay {
	return r.Replay(origin.Add(moment+r.Delay), mad.AllCounters)
}

// each calls check with what is served of every port and timed counter, as time passes.
func (r recording) each(check func(moment time.Duration, slot int32, counter mad.Counter, total uint64, valid bool)) {
	var sample snapshot.Sample
	for moment := -interval; moment < time.Duration(len(r.Sweeps)+1)*interval; moment += 125 * time.Millisecond {
		replay := r.at(moment)
		for slot := range r.Ports.Len() {
			replay.Sample(slot, &sample)
			for _, counter := range timed {
				check(moment, slot, counter, sample.Totals[counter], sample.Valid().Has(counter))
			}
		}
	}
}

func TestAReplayLiesBetweenTwoRealReadingsAndNeverFalls(t *testing.T) {
	random := seeded(4)
	r := record(random, 40, 8, func(int32, time.Duration) uint64 { return random.Uint64() >> (4 + random.UintN(64)) })
	served := make([][mad.NumCounters]uint64, r.Ports.Len())
	r.each(func(moment time.Duration, slot int32, counter mad.Counter, total uint64, valid bool) {
		readings := r.readings[slot][counter]
		later := slices.IndexFunc(readings, func(r reading) bool { return r.at > moment })
		switch {
		case valid != (later > 0):
			t.Fatalf("at %v, %v of slot %d has a value: %v; its readings are %v", moment, counter, slot, valid, readings)
		case !valid:
		case total < readings[later-1].total || total > readings[later].total || total < served[slot][counter]:
			t.Fatalf("at %v, %v of slot %d is %d, after %d; its readings are %v", moment, counter, slot, total, served[slot][counter], readings)
		default:
			served[slot][counter] = total
		}
	})
}

func TestAReplayOfASteadyRateIsExact(t *testing.T) {
	// The fastest is 39 million bytes a millisecond. Its rise times a span in nanoseconds is far beyond 64 bits.
	steady := func(slot int32, span time.Duration) uint64 {
		return uint64(slot) * 1_000_003 * uint64(span.Milliseconds())
	}
	values := 0
	record(seeded(5), 40, 8, steady).each(func(moment time.Duration, slot int32, counter mad.Counter, total uint64, valid bool) {
		if valid {
			values++
			if total != steady(slot, moment) {
				t.Fatalf("at %v, %v of slot %d is %d in place of %d", moment, counter, slot, total, steady(slot, moment))
			}
		}
	})
	assert.Greater(t, values, 30_000)
}

// onePort returns sweeps of one port, each read at its start. Every counter rises by 100 in each, before edit.
func onePort(sweeps int, edit func(sweep int, c *snapshot.Counters)) recording {
	r := recording{Fabric: &snapshot.Fabric{Ports: next(&snapshot.Ports{}, distinct(1, 1)), Delay: interval * 3 / 2}}
	for n := range sweeps {
		r.add(time.Duration(n)*interval, func(_ int32, c *snapshot.Counters) {
			c.Known, c.Read = mad.AllCounters, mad.AllCounters
			for counter := range c.Totals {
				c.Totals[counter] = uint64(100 * (n + 1))
			}
			edit(n, c)
		})
	}
	return r
}

const noValue = -1

// halfway returns what is served of a counter in the middle between each two sweeps.
func (r recording) halfway(counter mad.Counter) (values []int) {
	var sample snapshot.Sample
	for n := range len(r.Sweeps) - 1 {
		r.at(time.Duration(n)*interval+interval/2).Sample(0, &sample)
		values = append(values, noValue)
		if sample.Valid().Has(counter) {
			values[n] = int(sample.Totals[counter])
		}
	}
	return values
}

func TestAReplayHasNoValueAcrossABadReading(t *testing.T) {
	for _, counter := range timed {
		for name, c := range map[string]struct {
			spoil func(*snapshot.Counters)
			want  []int
		}{
			"lost":      {func(c *snapshot.Counters) { c.Lost = 1 << counter }, []int{150, noValue, 350, 450}},
			"saturated": {func(c *snapshot.Counters) { c.Saturated = 1 << counter }, []int{150, noValue, noValue, 450}},
			"unknown":   {func(c *snapshot.Counters) { c.Known &^= 1 << counter }, []int{150, noValue, noValue, 450}},
			// A port that is made anew in its old slot starts again from the hardware's values.
			"restarted": {func(c *snapshot.Counters) { c.Totals[counter] = 0 }, []int{150, noValue, 200, 450}},
		} {
			r := onePort(5, func(sweep int, counters *snapshot.Counters) {
				if sweep == 2 {
					c.spoil(counters)
				}
			})
			assert.Equal(t, c.want, r.halfway(counter), "%s %v", name, counter)
			assert.Equal(t, []int{150, 250, 350, 450}, r.halfway(mad.RcvData), "%s %v", name, counter)
		}
	}
}

func TestAReplayServesTheNewestErrorsAndNamesAFullCounter(t *testing.T) {
	r := onePort(3, func(sweep int, c *snapshot.Counters) {
		if sweep == 2 {
			c.Saturated = mad.SetOf(mad.XmitWait)
		}
	})
	assert.Equal(t, []int{300, 300}, r.halfway(mad.SymbolErrors))
	assert.Equal(t, []int{noValue, noValue}, r.halfway(mad.XmitWait))

	var sample snapshot.Sample
	r.Replay(origin.Add(2*interval), mad.SetOf(mad.SymbolErrors)).Sample(0, &sample)
	assert.Equal(t, mad.SetOf(mad.XmitWait), sample.Read&sample.Saturated)
	assert.Zero(t, sample.Valid()&snapshot.Timed, "the newest traffic must not pass for the delayed")
}

func TestAReplayHasNoTrafficBeforeTheSecondSweep(t *testing.T) {
	r := onePort(2, func(int, *snapshot.Counters) {})
	r.Sweeps = r.Sweeps[:1] // The second is still under way.
	sample := snapshot.Sample{}
	r.at(interval/2).Sample(0, &sample)
	assert.Equal(t, mad.AllCounters&^snapshot.Timed, sample.Valid())

	r.Sweeps, r.Recent = nil, nil
	r.at(interval/2).Sample(0, &sample)
	assert.Zero(t, sample)
}

func TestAPortInheritsNoCountersWithItsSlot(t *testing.T) {
	r := onePort(3, func(_ int, c *snapshot.Counters) { c.Saturated = mad.SetOf(mad.SymbolErrors) })
	r.Optional = []*snapshot.Optional{{}}
	var sample snapshot.Sample
	r.at(interval).Sample(0, &sample)
	require.NotNil(t, sample.Optional)
	require.True(t, r.Saturated(0))

	r.Ports = next(r.Ports, distinct(2, 2))
	for slot := range r.Ports.Len() {
		r.at(interval).Sample(slot, &sample)
		assert.Zero(t, sample)
		assert.False(t, r.Saturated(slot))
	}

	r.add(3*interval, func(_ int32, c *snapshot.Counters) {
		c.Known, c.Read, c.Totals[mad.XmitData] = mad.AllCounters, mad.AllCounters, 900
	})
	assert.Equal(t, []int{noValue, noValue, noValue}, r.halfway(mad.XmitData))
}
