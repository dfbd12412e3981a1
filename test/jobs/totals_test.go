package jobs

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/job"
	"pmdaib/internal/serve/jobs"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/readtest"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

func TestTotalsHoldWhereverAJobFallsAmongTheSweeps(t *testing.T) {
	run(t, func(s *site) {
		s.collect()
		random := rand.New(rand.NewPCG(1, 2))
		var all []*planted
		for _, length := range []time.Duration{400 * time.Millisecond, 3 * time.Second, 11 * time.Second, 27 * time.Second, 95 * time.Second} {
			p := s.startWith("node[02,05]", []sim.Flow{{From: s.fabric.Port("node02"), To: s.fabric.Port("node09"), Load: 0.1}, {From: s.fabric.Port("node10"), To: s.fabric.Port("node05"), Load: 0.1}})
			time.Sleep(length)
			p.end()
			time.Sleep(20*time.Second + time.Duration(random.Int64N(int64(10*time.Second))))
			all = append(all, p)
		}
		time.Sleep(settle)
		for _, p := range all {
			record := s.expectTruth(p)
			assert.Equal(s, []any{p.Run(), p.End.Unix(), p.Nodes}, []any{record.Run(), record.End.Unix(), record.Nodes})
			assert.Empty(s, record.Shared+record.Unseen)
		}
	})
}

func TestAHostsOwnTrafficIsNoJobs(t *testing.T) {
	run(t, func(s *site) {
		s.fabric.StartFlows(sim.Ring(0.3, s.ports("node[02-03]")...)...)
		s.collect()
		p := s.start("node[02-03]", 0.3)
		time.Sleep(72 * time.Second)
		p.end()
		time.Sleep(settle)
		s.expectTruth(p)
	})
}

func TestAQuietJobGetsLittleOfTheBusyOneBeforeIt(t *testing.T) {
	run(t, func(s *site) {
		s.collect()
		busy := s.start("node[02-03]", 0.9)
		time.Sleep(60*time.Second + 700*time.Millisecond)
		busy.end()
		quiet := s.start("node[02-03]", 0.01)
		time.Sleep(time.Minute)
		quiet.end()
		time.Sleep(settle)
		assert.Empty(s, s.expectTruth(busy).Shared, "the two never ran at once")
		s.expectTruth(quiet)
	})
}

func TestASharedNodeIsSaidToBeSo(t *testing.T) {
	run(t, func(s *site) {
		s.collect()
		first, alone := s.start("node[02-03]", 0.2), s.start("node[05-06]", 0.2)
		time.Sleep(time.Minute)
		second := s.start("node[03-04]", 0.2)
		time.Sleep(time.Minute)
		assert.Equal(s, 1, s.entry(first).SharedHosts)
		second.end()
		time.Sleep(2 * time.Minute)
		first.end()
		alone.end()
		time.Sleep(settle)
		assert.Equal(s, "node03", s.expectTruth(first).Shared)
		assert.Equal(s, "node03", s.expectTruth(second).Shared)
		assert.Empty(s, s.expectTruth(alone).Shared)
	})
}

func TestARunningJobHasTheRatesOfTheNewestSweep(t *testing.T) {
	run(t, func(s *site) {
		s.collect()
		from, to := s.fabric.Port("node02"), s.fabric.Port("node03")
		to.SetIntake(0.25)
		p := s.startWith("node[02,04],login1", sim.Incast(to, from))
		s.record(p)
		assert.Zero(s, s.entry(p).Measured, "no sweep lies within the job yet")
		time.Sleep(25 * time.Second)

		e := s.entry(p)
		assert.Equal(s, []int{3, 2, 2, 2}, []int{len(e.Hosts), e.Ports, e.Measured, e.Judged})
		assert.Equal(s, "login1", e.Unseen)
		assert.InEpsilon(s, from.Traffic(), e.OutRate, 0.01)
		assert.Less(s, e.InRate, e.OutRate/100)
		assert.InDelta(s, from.Stall(), e.WorstStall, 0.01)
		assert.InDelta(s, from.Stall()/2, e.Stall, 0.01)
		assert.Greater(s, e.Stall, 0.3)

		from.Node.SetSilence(sim.Silent)
		time.Sleep(25 * time.Second)
		assert.Equal(s, 1, s.entry(p).Measured, "a silent port's last rate is not served")
		from.Node.SetSilence(sim.Answers)
		time.Sleep(2 * time.Minute)
		p.end()
		time.Sleep(settle)
		record := s.record(p)
		assert.InEpsilon(s, p.out, record.OutBytes, tolerance, "its counters ran on")
		assert.InDelta(s, 0.375, record.Stalled/record.Judged, 0.08)
	})
}

func TestALongSilenceIsNotDividedAmongJobs(t *testing.T) {
	run(t, func(s *site) {
		s.collect()
		host := s.fabric.Port("node02")
		s.fabric.StartFlows(sim.Flow{From: host, To: s.fabric.Port("node03"), Load: 0.5})
		host.Node.SetSilence(sim.Silent)
		time.Sleep(time.Minute)
		p := s.startWith("node02", nil)
		time.Sleep(time.Minute)
		host.Node.SetSilence(sim.Answers)
		time.Sleep(2 * time.Minute)
		p.end()
		time.Sleep(settle)
		assert.InDelta(s, 0.5, s.record(p).Coverage(), 0.17)
	})
}

func TestJobsOutlastARestart(t *testing.T) {
	run(t, func(s *site) {
		s.collect()
		before, across, within := s.start("node[02-03]", 0.5), s.start("node[05-06]", 0.5), s.start("node[09-10]", 0.5)
		time.Sleep(time.Minute)
		before.end()
		time.Sleep(2 * time.Minute)
		s.stop()
		unwatched := s.start("node[11-12]", 0.5)
		time.Sleep(time.Minute)
		within.end()
		unwatched.end()
		time.Sleep(time.Minute)
		s.collect()
		time.Sleep(3 * time.Minute)
		across.end()
		time.Sleep(settle)

		s.expectTruth(before)
		for _, p := range []*planted{across, within} {
			record := s.record(p)
			assert.True(s, record.Final)
			assert.InDelta(s, 0.7, record.Coverage(), 0.1)
			assert.InEpsilon(s, record.Coverage()*float64(p.in), record.InBytes, tolerance, "the totals say how much they lack")
		}
		assert.Zero(s, s.record(unwatched).Counted)
	})
}

func TestAnAbsentOrHungSchedulerCostsNothingElse(t *testing.T) {
	run(t, func(s *site) {
		s.collect()
		long := s.start("node[02-03]", 0.5)
		time.Sleep(time.Minute)
		s.locked(func() { s.hinder = func(context.Context) error { return errors.New("no controller") } })
		time.Sleep(4 * time.Minute)
		short := s.start("node[05-06]", 0.5)
		time.Sleep(45 * time.Second)
		short.end()

		_, current := s.tracker.Board()
		assert.False(s, current)
		assert.Equal(s, []string{"This may be out of date: the collector cannot learn the jobs: no controller."}, s.ask(jobs.Question{}).Notes)
		_, err := s.tracker.Answer(s.Context(), jobs.Question{IDs: []string{short.ID}})
		require.ErrorContains(s, err, "no controller", "an empty list would be wrong")
		assert.Equal(s, 1, s.logs.FilterMessageSnippet("cannot learn").Len())

		time.Sleep(time.Minute)
		s.locked(func() { s.hinder = nil })
		time.Sleep(time.Minute)
		long.end()
		time.Sleep(settle)
		s.expectTruth(long)
		s.expectTruth(short)

		released := make(chan struct{})
		defer close(released)
		s.locked(func() { s.asked, s.hinder = 0, func(context.Context) error { <-released; return nil } })
		time.Sleep(2 * time.Minute)
		start := time.Now()
		s.record(long)
		s.stop()
		assert.Less(s, time.Since(start), 2*time.Second)
		s.locked(func() { assert.Equal(s, 1, s.asked, "questions do not pile up") })
	})
}

func TestTheSchedulerIsAskedSeldom(t *testing.T) {
	run(t, func(s *site) {
		s.collect()
		askedDuring := func(work func()) (count int) {
			s.locked(func() { s.asked = 0 })
			for start := time.Now(); time.Since(start) < 2*time.Minute; time.Sleep(time.Second) {
				work()
			}
			s.locked(func() { count = s.asked })
			return count
		}
		assert.Equal(s, 4, askedDuring(func() {}))
		assert.InDelta(s, 24, askedDuring(func() { s.ask(jobs.Question{}) }), 1)
		s.locked(func() { s.hinder = func(context.Context) error { time.Sleep(6 * time.Second); return nil } })
		assert.LessOrEqual(s, askedDuring(func() { s.ask(jobs.Question{}) }), 2, "a slow one gets more rest")
	})
}

func TestAJobThatLeavesTheListEndsBeforeTheNextOnItsNodes(t *testing.T) {
	run(t, func(s *site) {
		s.collect()
		requeued := s.start("node[02-03]", 0.5)
		time.Sleep(71*time.Second + 700*time.Millisecond)
		requeued.forget()
		next := s.start("node[02-03]", 0.2)
		time.Sleep(time.Minute)
		next.end()
		time.Sleep(settle)
		record := s.expectTruth(requeued)
		assert.True(s, record.Vanished)
		assert.True(s, record.End.Equal(next.Start))
		assert.Empty(s, s.expectTruth(next).Shared)
	})
}

func TestHostsThatAreLeftOutAreCountedAtTheirSwitches(t *testing.T) {
	run(t, func(s *site) {
		s.collect("exclude_nodes = type:ca")
		p := s.startWith("node[02-03]", append(sim.Ring(0.1, s.ports("node[02-03]")...), sim.Flow{From: s.fabric.Port("node02"), To: s.fabric.Port("node05"), Load: 0.3}))
		time.Sleep(time.Minute)
		p.end()
		time.Sleep(settle)
		assert.Zero(s, s.expectTruth(p).Judged, "a switch's wait is not the host's")
	})
}

func TestSharesAddUp(t *testing.T) {
	run(t, func(s *site) {
		shares := []*collector{s.collector, {machine: readtest.NewMachine(s, s.fabric.Port("node12"))}}
		for i, c := range shares {
			s.startCollector(c, fmt.Sprintf("share = %d/2", i+1))
		}
		p := s.start("node[01-12]", 0.1)
		time.Sleep(time.Minute)
		p.end()
		time.Sleep(settle)
		var sum job.Totals
		for _, s.collector = range shares {
			require.Less(s, s.record(p).InBytes, p.in*9/10)
			sum.Add(s.record(p).Totals)
		}
		assert.InEpsilon(s, p.in, sum.InBytes, tolerance)
	})
}

func TestTwoPortsOnOneFabricCountAJobOnce(t *testing.T) {
	run(t, func(s *site) {
		s.machine = readtest.NewMachine(s, s.fabric.Port("node01:1"), s.fabric.Port("node01:2"))
		s.collect("rediscover = 20s")
		p := s.start("node[02-03]", 0.5)
		time.Sleep(time.Minute)
		s.fabric.Port("node01:1").Pull()
		time.Sleep(2 * time.Minute)
		s.fabric.Port("node01:1").Restore()
		time.Sleep(2 * time.Minute)
		p.end()
		time.Sleep(settle)
		record := s.record(p)
		assert.Greater(s, record.Coverage(), 0.7)
		assert.InEpsilon(s, record.Coverage()*float64(p.in), record.InBytes, tolerance)
	})
}

func TestNarrowCountersGiveNoTotalThatIsWrong(t *testing.T) {
	run(t, func(s *site) {
		s.fabric = sim.Small()
		s.machine = readtest.NewMachine(s, s.fabric.Origin())
		s.collect("clear = none")
		p := s.start("node[09-10]", 0.02)
		time.Sleep(10 * time.Minute)
		p.end()
		time.Sleep(2 * settle)
		record := s.record(p)
		assert.InDelta(s, 0.3, record.Coverage(), 0.15, "the counters fill in under four minutes")
		assert.InEpsilon(s, record.Coverage()*float64(p.in), record.InBytes, tolerance)
	})
}

func TestTotalsSayWhatAnotherToolsClearsTookFromThem(t *testing.T) {
	run(t, func(s *site) {
		s.collect()
		p, errorsOnly := s.start("node[02-03]", 0.5), s.start("node[05-06]", 0.5)
		for range 6 {
			errorsOnly.ports[0].Add(mad.SymbolErrors, 1)
			time.Sleep(23 * time.Second)
			for _, port := range p.ports {
				port.Clear(mad.AllCounters)
			}
			errorsOnly.ports[0].Clear(mad.SetOf(mad.SymbolErrors))
			time.Sleep(10 * time.Second)
		}
		p.end()
		errorsOnly.end()
		time.Sleep(settle)
		s.expectTruth(errorsOnly)
		record := s.record(p)
		require.Less(s, float64(record.InBytes), 0.95*float64(p.in))
		assert.InDelta(s, 0.7, record.Coverage(), 0.05)
		assert.Greater(s, float64(record.InBytes), record.Coverage()*float64(p.in), "what was counted after each clear is kept")
	})
}

func TestAJobWhoseXmitWaitFillsHasNoStallShare(t *testing.T) {
	run(t, func(s *site) {
		s.fabric.SetModel(sim.ModelWideTraffic)
		s.collect()
		bursty, steady := s.start("node[02-03]", 0.1), s.start("node[05-06]", 0.1)
		steady.ports[0].SetStall(0.04)
		for range 6 { // Each is over before a sweep.
			time.Sleep(16500 * time.Millisecond)
			bursty.ports[0].SetStall(1)
			time.Sleep(3500 * time.Millisecond)
			bursty.ports[0].SetStall(0)
		}
		time.Sleep(8 * time.Second)
		assert.Zero(s, s.entry(bursty).Judged)
		assert.NotZero(s, s.entry(steady).Judged)
		_, known := s.record(bursty).Stall()
		assert.False(s, known)
		share, _ := s.record(steady).Stall()
		assert.InDelta(s, 0.02, share, 0.001)
	})
}

func TestQuestionsChooseJobs(t *testing.T) {
	run(t, func(s *site) {
		s.collect("history = 1h")
		old := s.start("node[02-03]", 0.1)
		time.Sleep(10 * time.Second)
		old.end()
		time.Sleep(time.Minute)
		between := time.Now()
		task := s.start("node[03-04]", 0.1)
		s.locked(func() { task.ID, task.User = "4200_7", "bo" })
		time.Sleep(10 * time.Second)
		task.end()
		running := s.start("node05", 0)
		time.Sleep(settle)
		for _, c := range []struct {
			question jobs.Question
			want     []string
		}{
			{jobs.Question{}, []string{running.ID, task.ID, old.ID}},
			{jobs.Question{Most: 2}, []string{running.ID, task.ID}},
			{jobs.Question{IDs: []string{"4200_7", old.ID}}, []string{task.ID, old.ID}},
			{jobs.Question{IDs: []string{fmt.Sprint(task.Number)}}, []string{task.ID}},
			{jobs.Question{IDs: []string{"4200"}}, []string{task.ID}},
			{jobs.Question{IDs: []string{"420"}}, nil},
			{jobs.Question{User: "bo"}, []string{task.ID}},
			{jobs.Question{Nodes: "NODE[01-02],node05"}, []string{running.ID, old.ID}},
			{jobs.Question{Since: between}, []string{running.ID, task.ID}},
			{jobs.Question{Until: between.Add(-time.Second)}, []string{old.ID}},
		} {
			answer := s.ask(c.question)
			assert.Equal(s, c.want, idsOf(answer.Jobs), "%+v", c.question)
			assert.Equal(s, c.question.Most > 0, answer.More)
		}
		s.stop()
		time.Sleep(time.Hour)
		s.collect("history = 1h")
		assert.Equal(s, []string{running.ID}, idsOf(s.ask(jobs.Question{}).Jobs))
		assert.Contains(s, fmt.Sprint(s.ask(jobs.Question{Since: between}).Notes), "no longer in the history")
		assert.Empty(s, s.ask(jobs.Question{Since: time.Now().Add(-time.Minute)}).Notes)
		assert.Empty(s, s.ask(jobs.Question{IDs: []string{running.ID}}).Notes)
	})
}

func TestAFileThatCannotBeWrittenLosesNoJob(t *testing.T) {
	testenv.Slow(t)
	run(t, func(s *site) {
		path := filepath.Join(s.machine.Dir, "jobs")
		require.NoError(s, os.Mkdir(path, 0o700))
		s.collect()
		p := s.start("node[02-03]", 0.5)
		time.Sleep(time.Minute)
		p.end()
		time.Sleep(2 * remembered)
		s.expectTruth(p)
		assert.Equal(s, 1, s.logs.FilterMessageSnippet("not being stored").Len())
		require.NoError(s, os.Remove(path))
		s.stop()
		s.collect()
		s.expectTruth(p)
	})
}
