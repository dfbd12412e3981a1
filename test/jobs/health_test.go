package jobs

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/finding"
	"pmdaib/internal/serve/health"
	"pmdaib/internal/serve/jobs"
	"pmdaib/internal/sim"
	"pmdaib/mad"
)

func kindsOf(answer *health.Answer) (kinds []finding.Kind) {
	for _, f := range answer.Findings {
		kinds = append(kinds, f.Kind)
	}
	return kinds
}

func TestAJobHasTheFindingsOfItsLinksWhileItRan(t *testing.T) {
	run(t, func(s *site) {
		s.collect("hold = 1m")
		earlier := s.start("node[02,05]", 0.1)
		time.Sleep(30 * time.Second)
		earlier.end()
		crosses, beside, elsewhere := s.start("node[02,05]", 0.1), s.start("node[06-07]", 0.1), s.start("node[03,09]", 0.1)
		time.Sleep(30 * time.Second)
		uplink := s.fabric.Port("leaf2:7")
		uplink.SetRate(mad.SymbolErrors, 5)
		time.Sleep(30 * time.Second)
		for p, want := range map[*planted]int{crosses: 1, beside: 0, elsewhere: 0} {
			assert.Equal(s, want, s.entry(p).Findings, p.Nodes)
			assert.True(s, s.entry(p).FindingsKnown)
			assert.Len(s, s.health(p).Findings, want, p.Nodes)
			p.end()
		}
		uplink.SetRate(mad.SymbolErrors, 0)
		time.Sleep(2 * remembered)
		s.stop()
		s.collect()

		answer := s.health(crosses)
		require.Equal(s, []finding.Kind{finding.LinkErrors}, kindsOf(answer))
		assert.Contains(s, answer.Findings[0].Text, "leaf2 port 7")
		assert.Equal(s, finding.Verdict(finding.Warning), answer.Verdict)
		for _, p := range []*planted{earlier, beside, elsewhere} {
			assert.Equal(s, finding.Healthy, s.health(p).Verdict, p.Nodes)
		}
		_, err := s.tracker.Health(s.Context(), s.watchers[0], jobs.HealthQuestion{Job: "17"})
		assert.EqualError(s, err, `the collector knows of no job "17" that has run`)
	})
}

func TestTheCountOfAJobsFindingsFollowsTheCabling(t *testing.T) {
	run(t, func(s *site) {
		s.collect()
		p := s.start("node[02,05]", 0.1)
		s.fabric.Port("leaf3:7").SetRate(mad.SymbolErrors, 5)
		time.Sleep(time.Minute)
		require.Zero(s, s.entry(p).Findings)
		s.fabric.Port("leaf1:8").Pull()
		s.fabric.Port("leaf2:7").Pull()
		time.Sleep(time.Minute)
		assert.Equal(s, 3, s.entry(p).Findings, "the only way left is through leaf3")
	})
}

func TestAShorterWayTakesAJobOffItsOldLinks(t *testing.T) {
	run(t, func(s *site) {
		s.collect("rediscover = 20s")
		p := s.start("node[02,05]", 0.1)
		s.fabric.Port("leaf1:7").SetRate(mad.SymbolErrors, 5)
		time.Sleep(time.Minute)
		require.Equal(s, 1, s.entry(p).Findings)
		s.fabric.Port("leaf1:6").Connect(s.fabric.Port("leaf2:6"))
		time.Sleep(time.Minute)
		assert.Zero(s, s.entry(p).Findings)
	})
}

func TestTheFaultThatKilledAJobIsAmongItsFindings(t *testing.T) {
	run(t, func(s *site) {
		s.collect()
		p := s.start("node[02-03]", 0.1)
		assert.Equal(s, finding.Healthy, s.health(p).Verdict, "a job that is in no list yet is waited for")
		time.Sleep(time.Until(s.watchers[0].Snapshot().LastSweep().Start.Add(31 * time.Second)))
		s.fabric.Port("node03").Pull()
		p.end()
		time.Sleep(2 * settle)
		assert.Equal(s, []finding.Kind{finding.LinkDown}, kindsOf(s.health(p)))
		assert.True(s, s.record(p).Final)
	})
}

// feedersOf returns the numbers of the other jobs that fed the one congestion, and whether the job itself did.
func feedersOf(s *site, p *planted) (others []uint32, itself bool) {
	s.Helper()
	answer := s.health(p)
	require.Equal(s, []finding.Kind{finding.Congestion}, kindsOf(answer))
	for _, figure := range answer.Findings[0].Evidence {
		itself = itself || figure.Name == "fed_by_itself"
		if figure.Name == "fed_by_job" {
			others = append(others, uint32(figure.Value))
		}
	}
	return others, itself
}

// viaSpine1 sends all traffic between leaves by one spine, so that it shares its links.
func viaSpine1(s *site) {
	for _, leaf := range []string{"leaf1", "leaf2", "leaf3"} {
		for _, host := range s.fabric.Hosts() {
			if node := s.fabric.Node(leaf); host.Peer().Node != node {
				node.SetRoute(host, 7)
			}
		}
	}
}

func TestAJobLearnsWhichOtherFedItsCongestion(t *testing.T) {
	run(t, func(s *site) {
		viaSpine1(s)
		s.collect()
		port := s.fabric.Port
		port("node05").SetIntake(0.1)
		feeder := s.startWith("node[02,05,09]", sim.Incast(port("node05"), port("node02"), port("node09")))
		victim := s.startWith("node[03,06]", []sim.Flow{{From: port("node03"), To: port("node06"), Load: 0.5}})
		apart := s.start("node[11-12]", 0.5)
		time.Sleep(2 * time.Minute)
		feeder.end()
		victim.end()
		time.Sleep(30 * time.Second)
		later := s.start("node[03,05]", 0.01)
		time.Sleep(settle)

		others, itself := feedersOf(s, victim)
		assert.Equal(s, []uint32{feeder.Number}, others)
		assert.False(s, itself)
		others, itself = feedersOf(s, feeder)
		assert.Empty(s, others, "a victim is no feeder")
		assert.True(s, itself)
		assert.Empty(s, s.health(apart).Findings)
		require.Len(s, s.watchers[0].Board().Open, 1)
		assert.Empty(s, s.health(later).Findings, "the congestion had eased, though its finding is still open")
		assert.Zero(s, s.entry(later).Findings)
	})
}

func TestACongestionThatOutlastsJobsKnowsWhichItHeldUp(t *testing.T) {
	run(t, func(s *site) {
		s.collect("hold = 5m")
		server := s.fabric.Port("node05")
		server.SetIntake(0.1)
		spend := func(jobs ...*planted) {
			time.Sleep(2 * time.Minute)
			for _, p := range jobs {
				p.end()
			}
			time.Sleep(15 * time.Second)
		}
		write := func(host string) *planted { return s.startWith(host, sim.Incast(server, s.fabric.Port(host))) }
		first, idleBefore := write("node02"), s.startWith("node09", nil)
		spend(first, idleBefore)
		second, idleBetween := write("node09"), s.startWith("node02", nil)
		spend(second, idleBetween)
		third := write("node02")
		spend(third)
		for _, open := range []int{1, 0} {
			require.Len(s, s.watchers[0].Board().Open, open)
			for _, p := range []*planted{first, second, third} {
				others, itself := feedersOf(s, p)
				assert.Empty(s, others)
				assert.True(s, itself)
			}
			assert.Empty(s, s.health(idleBefore).Findings)
			assert.Empty(s, s.health(idleBetween).Findings)
			time.Sleep(6 * time.Minute)
		}
	})
}

func TestAnIDMayStandForSeveralJobs(t *testing.T) {
	ask := func(s *site, question jobs.HealthQuestion) *health.Answer {
		answer, err := s.tracker.Health(s.Context(), s.watchers[0], question)
		require.NoError(s, err)
		return answer
	}
	run(t, func(s *site) {
		s.collect()
		leader, component := s.start("node02", 0), s.start("node05", 0)
		task, lastTask := s.start("node09", 0), s.start("node10", 0)
		s.locked(func() { leader.ID, component.ID, task.ID, lastTask.ID = "4242+0", "4242+1", "4245_1", "4245_2" })
		s.fabric.Port("leaf1:7").SetRate(mad.SymbolErrors, 50)
		time.Sleep(time.Minute)
		assert.Equal(s, []finding.Kind{finding.LinkErrors}, kindsOf(ask(s, jobs.HealthQuestion{Job: "4242"})), "a link between its components")
		assert.Empty(s, s.health(leader).Findings)
		answer := ask(s, jobs.HealthQuestion{Job: "4245"})
		assert.Equal(s, "node10", answer.Job.Nodes)
		assert.Equal(s, []string{"This is one task of an array. Ask for the others by their own IDs, such as 4245_1."}, answer.Notes)
		assert.Empty(s, s.health(lastTask).Notes)
	})
	run(t, func(s *site) {
		s.collect()
		killed := s.start("node[02-03]", 0)
		time.Sleep(time.Minute)
		s.fabric.Port("node03").Pull()
		time.Sleep(15 * time.Second)
		killed.forget()
		again := s.start("node[05-06]", 0)
		s.locked(func() { again.ID, again.Number = killed.ID, killed.Number })
		time.Sleep(settle)
		answer := s.health(again)
		assert.Empty(s, answer.Findings)
		require.Len(s, answer.Notes, 1)
		words := strings.Fields(strings.TrimSuffix(answer.Notes[0], "."))
		until, err := time.Parse(time.RFC3339, words[len(words)-1])
		require.NoError(s, err)
		answer = ask(s, jobs.HealthQuestion{Job: again.ID, Question: health.Question{Since: time.Unix(0, 0), Until: until}})
		assert.Equal(s, []finding.Kind{finding.LinkDown}, kindsOf(answer), "the period that the note gives")
	})
}

func TestTheFeedersOfAFullUplinkAreTheJobsThatCrossIt(t *testing.T) {
	run(t, func(s *site) {
		viaSpine1(s)
		s.collect()
		port := s.fabric.Port
		flow := func(from, to string, load float64) sim.Flow {
			return sim.Flow{From: port(from), To: port(to), Load: load}
		}
		one := s.startWith("node[02,05]", []sim.Flow{flow("node02", "node05", 1)})
		two := s.startWith("node[06-07,09,11]", []sim.Flow{flow("node09", "node06", 1), flow("node11", "node07", 1)})
		victim := s.startWith("node[03,10]", []sim.Flow{flow("node03", "node10", 0.9)})
		time.Sleep(2 * time.Minute)
		others, itself := feedersOf(s, victim)
		assert.ElementsMatch(s, []uint32{one.Number, two.Number}, others)
		assert.False(s, itself)
	})
}
