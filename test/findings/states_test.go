package findings

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/finding"
	"pmdaib/internal/serve/health"
	"pmdaib/internal/sim"
	"pmdaib/mad"
)

var narrow = mad.Link{Width: mad.Width1x, Speed: mad.QDR}

func namesOf(ends []finding.End) (names []string) {
	for _, end := range ends {
		names = append(names, end.String())
	}
	return names
}

func TestADeadSwitchIsOneFindingWithWhatItTook(t *testing.T) {
	run(t, "a leaf", sim.Small, func(s *site) {
		leaf := s.fabric.Node("leaf3")
		s.collect("expire = 10m")
		leaf.PowerOff()
		time.Sleep(promptly)
		f := s.expect(nodeID(finding.SwitchDown, leaf))[0]
		assert.Equal(s, "Switch leaf3 is down, or cut off.", f.Text)
		assert.Equal(s, []string{"node09", "node10", "node11", "node12"}, namesOf(f.Behind))

		s.collect("expire = 10m")
		assert.Equal(s, f.Since.UTC(), s.expect(f.ID)[0].Since.UTC(), "after a restart")
		assert.Equal(s, f.Behind, s.open()[0].Behind)
		time.Sleep(16 * time.Minute)
		assert.Equal(s, f.Behind, s.expect(f.ID)[0].Behind, "once their ports have expired")
		assert.Len(s, s.ask(health.Question{Nodes: []string{"node10"}}).Findings, 1)
		leaf.PowerOn()
		time.Sleep(promptly)
		s.expect()
		assert.Zero(s, s.opened())
	})
}

func TestAFaultThatHidesAnotherDoesNotMendIt(t *testing.T) {
	run(t, "a dead leaf, and then the collector's own cable", sim.Small, func(s *site) {
		degraded, pulled, leaf := s.fabric.Port("leaf3:1"), s.fabric.Port("leaf3:2"), s.fabric.Node("leaf3")
		hidden := []string{linkID(finding.LinkDegraded, degraded), linkID(finding.LinkDown, pulled)}
		s.collect()
		degraded.Retrain(narrow)
		pulled.Pull()
		time.Sleep(promptly)
		s.expect(hidden...)
		leaf.PowerOff()
		time.Sleep(time.Minute)
		hidden = append(hidden, nodeID(finding.SwitchDown, leaf))
		s.expect(hidden...)
		s.fabric.Origin().Pull()
		time.Sleep(time.Minute)
		s.expect(append(hidden, "blind/unreachable")...)
		assert.Equal(s, 4, s.opened())
	})
}

func TestALinkThatIsDownIsNotAlsoDegraded(t *testing.T) {
	run(t, "and accepting it ends the finding", sim.Small, func(s *site) {
		port := s.fabric.Port("leaf3:1")
		down := linkID(finding.LinkDown, port)
		s.collect()
		port.Retrain(narrow)
		time.Sleep(promptly)
		assert.Equal(s, "The link from leaf3 port 1 to node09 port 1 runs at 1xQDR, and should at 4xQDR.", s.open()[0].Text)
		port.Pull()
		time.Sleep(promptly)
		s.expect(down)
		require.NoError(s, s.collectors[0].Collectors()[0].AcceptBaseline(s.Context()))
		time.Sleep(time.Second)
		s.expect()
	})
}

func TestALinkThatIsNeverActivatedIsDown(t *testing.T) {
	run(t, "unless there is no subnet manager at all", sim.Small, func(s *site) {
		s.collect()
		s.fabric.StopSM()
		bounce(s.fabric.Port("leaf3:1"), 1)
		time.Sleep(3 * time.Minute)
		s.expect("subnet_manager/missing")
	})
}

func TestANodeThatWasNeverSeenIsSilentAtItsPort(t *testing.T) {
	run(t, "from the start", sim.Small, func(s *site) {
		host := s.fabric.Node("node07")
		host.SetSilence(sim.Silent)
		s.collect()
		time.Sleep(sweep)
		require.Len(s, s.open(), 1)
		assert.Equal(s, "Nothing answers behind leaf2 port 3, although its link is up.", s.open()[0].Text)
		host.SetSilence(sim.Answers)
		time.Sleep(time.Minute)
		s.expect()
	})
	run(t, "unless it only has a key", sim.Small, func(s *site) {
		s.fabric.Node("node07").SetMKey(7, true)
		s.collect()
		time.Sleep(10 * time.Minute)
		assert.Zero(s, s.opened(), describe(s.open()))
	})
}

func TestASilentNodeIsOneFindingAcrossARestart(t *testing.T) {
	run(t, "a host", sim.Small, func(s *site) {
		host := s.fabric.Node("node07")
		s.collect()
		host.SetSilence(sim.Silent)
		time.Sleep(time.Minute)
		since := s.expect(nodeID(finding.NodeSilent, host))[0].Since
		s.collect()
		time.Sleep(time.Minute)
		assert.Equal(s, since.UTC(), s.expect(nodeID(finding.NodeSilent, host))[0].Since.UTC())
	})
}

func TestMiscabling(t *testing.T) {
	withPlan := func(s *site, cables string) {
		s.collect()
		require.NoError(s, os.WriteFile(filepath.Join(s.collectors[0].machine.Dir, "plan.csv"), []byte("StartDevice,StartPort,EndDevice,EndPort\n"+cables), 0o644))
		s.collect("plan = plan.csv")
	}
	run(t, "a cable that is moved is not also down", sim.Small, func(s *site) {
		s.collect()
		s.fabric.Port("leaf3:6").Connect(s.fabric.Port("node09:1"))
		time.Sleep(promptly)
		require.Len(s, s.open(), 1, describe(s.open()))
		assert.Equal(s, finding.Miscabled, s.open()[0].Kind)
		require.NoError(s, s.collectors[0].Collectors()[0].AcceptBaseline(s.Context()))
		time.Sleep(time.Second)
		s.expect()
	})
	run(t, "a swap against a plan, and its repair against the baseline", sim.Small, func(s *site) {
		withPlan(s, "leaf3,1,node10,1\nleaf3,2,node09,1\n")
		require.Len(s, s.open(), 1, describe(s.open()))
		assert.Contains(s, s.open()[0].Text, "swapped")
		s.fabric.Port("leaf3:1").Connect(s.fabric.Port("node10:1"))
		s.fabric.Port("leaf3:2").Connect(s.fabric.Port("node09:1"))
		time.Sleep(promptly)
		s.expect()
	})
	run(t, "a second node with a planned name", sim.Small, func(s *site) {
		withPlan(s, "leaf1,2,node02,1\n")
		s.fabric.Node("node12").Rename("node02")
		s.collect("plan = plan.csv")
		require.Len(s, s.open(), 1, describe(s.open()))
		assert.Equal(s, finding.Blind, s.open()[0].Kind)
	})
	run(t, "a planned cable is missing only if it was never up", sim.Small, func(s *site) {
		withPlan(s, "leaf3,1,node09,1\nleaf3,2,node10,1\nleaf3,6,node13,1\nleaf3,7,spine1,3\n")
		require.Len(s, s.open(), 1, describe(s.open()))
		missing, pulled := s.open()[0], s.fabric.Port("leaf3:1")
		assert.Contains(s, missing.Text, "node13")
		down := linkID(finding.LinkDown, pulled)
		pulled.Pull()
		time.Sleep(promptly)
		s.expect(missing.ID, down)
		s.fabric.Node("leaf3").PowerOff()
		time.Sleep(promptly)
		s.expect(missing.ID, down, nodeID(finding.SwitchDown, s.fabric.Node("leaf3")))
	})
}

func TestSubnetManagers(t *testing.T) {
	run(t, "a standby of the first day is meant, and a later one is news", sim.Small, func(s *site) {
		s.fabric.SetOtherSM(s.fabric.Port("node02:1"), mad.SMStandby)
		s.collect()
		s.expect()
		later := s.fabric.Port("node03:1")
		s.fabric.SetOtherSM(later, mad.SMStandby)
		time.Sleep(promptly)
		assert.Equal(s, "A further subnet manager has started, on node03.", s.expect("subnet_manager/new/" + later.GUID.String())[0].Text)
		time.Sleep(hold)
		s.collect()
		s.expect()
	})
	for name, stopped := range map[string]bool{"a new master": false, "a new master while the agent is stopped": true} {
		run(t, name, sim.Small, func(s *site) {
			s.collect()
			if stopped {
				s.collectors[0].stop()
			}
			s.fabric.NewSM(s.fabric.Port("node06:1"))
			if stopped {
				s.collect()
			}
			time.Sleep(promptly)
			assert.Equal(s, "The master subnet manager has moved from node01 to node06.", s.expect("subnet_manager/changed")[0].Text)
			time.Sleep(hold)
			s.expect()
			assert.Equal(s, 1, s.opened())
		})
	}
	run(t, "none has ever run", sim.Small, func(s *site) {
		s.fabric.Unconfigure()
		s.collect()
		time.Sleep(3 * time.Minute)
		s.expect("subnet_manager/missing")
	})
}

func TestWhatCannotBeSeenIsAFinding(t *testing.T) {
	run(t, "the collector's cable", sim.Small, func(s *site) {
		s.collect()
		assert.Equal(s, finding.Healthy, s.ask(health.Question{}).Verdict)
		s.fabric.Origin().Pull()
		time.Sleep(promptly)
		assert.Contains(s, s.expect("blind/unreachable")[0].Text, "the local link is down")
		assert.Equal(s, finding.Unknown, s.ask(health.Question{}).Verdict)
		s.fabric.Origin().Restore()
		time.Sleep(2 * promptly)
		s.expect()
		assert.Equal(s, 1, s.opened())
	})
	run(t, "its adapter", sim.Small, func(s *site) {
		s.collect()
		s.collectors[0].machine.Unplug(true)
		time.Sleep(promptly)
		s.expect("blind/unreachable")
	})
	run(t, "a full counter that nobody clears", sim.Small, func(s *site) {
		s.collect("clear = ports", "max_symbol_errors = 100000/1m")
		s.fabric.Port("leaf2:2").Add(mad.SymbolErrors, 70_000)
		time.Sleep(4 * sweep)
		assert.Contains(s, describe(s.expect("blind/saturated")), "SymbolErrorCounter at leaf2 port 2")
	})
	run(t, "but not one that the collector clears", sim.Small, func(s *site) {
		s.collect("max_symbol_errors = 100000/1m")
		s.fabric.Port("leaf2:2").Add(mad.SymbolErrors, 70_000)
		time.Sleep(4 * sweep)
		assert.Zero(s, s.opened())
	})
	run(t, "what is too far for an SMP", sim.Small, func(s *site) {
		end := s.fabric.Port("leaf3:6")
		for i := range mad.MaxHops {
			next := s.fabric.AddNode(sim.NodeSpec{Name: fmt.Sprint("far", i), Type: mad.NodeSwitch, Ports: 2, Link: mad.Link{Width: mad.Width4x, Speed: mad.QDR}})
			end.Connect(next.Port(1))
			end = next.Port(2)
		}
		s.collect()
		time.Sleep(time.Minute)
		s.expect()
		time.Sleep(time.Minute)
		assert.Contains(s, describe(s.open()), "Discovery cannot see past far59 port 2")
	})
	run(t, "a damaged baseline", sim.Small, func(s *site) {
		s.collect("baseline = missing")
		require.Len(s, s.open(), 1)
		assert.Contains(s, s.open()[0].Text, "missing: no such file")
	})
	run(t, "a history that cannot be written", sim.Small, func(s *site) {
		s.collect()
		s.collectors[0].stop()
		path := filepath.Join(s.collectors[0].machine.Dir, "findings")
		require.NoError(s, os.Rename(path, path+".away"))
		require.NoError(s, os.Mkdir(path, 0o755))
		s.collect()
		port := s.fabric.Port("leaf3:1")
		id, start := linkID(finding.LinkDown, port), time.Now()
		port.Pull()
		time.Sleep(promptly)
		assert.Contains(s, describe(s.open()), "history of findings cannot be written")
		port.Restore()
		time.Sleep(promptly)
		require.NoError(s, os.Remove(path))
		require.NoError(s, os.Rename(path+".away", path))
		time.Sleep(2 * promptly)
		s.expect()
		s.collect()
		assert.Contains(s, idsOf(s.ask(health.Question{Since: start}).Findings), id, "what came meanwhile is written late")
	})
}
