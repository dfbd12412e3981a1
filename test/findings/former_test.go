package findings

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/config"
	"pmdaib/internal/finding"
	"pmdaib/internal/read"
	"pmdaib/internal/serve/health"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/readtest"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

// pull takes out a cable, and returns the ID that it has if its far end was never seen.
func (s *site) pull(port string) string {
	s.fabric.Port(port).Pull()
	return finding.IDOf(finding.LinkDown, readtest.PlaceOf(s.fabric.Port(port)))
}

func (s *site) acceptBaseline() {
	s.Helper()
	require.NoError(s, s.collectors[0].Collectors()[0].AcceptBaseline(s.Context()))
	time.Sleep(time.Second)
}

// direct returns what `health --direct` finds.
func (s *site) direct(lines ...string) []*finding.Finding {
	s.Helper()
	c := s.collectors[0]
	f, err := read.Survey(s.Context(), c.Collectors()[0].Uplink(), c.machine.Config(lines...))
	require.NoError(s, err)
	answer, err := health.AnswerOnce(f, health.Question{})
	require.NoError(s, err)
	return answer.Findings
}

func TestACableThatWasDeadBeforeTheStartIsFound(t *testing.T) {
	run(t, "until it is mended", sim.Small, func(s *site) {
		id := s.pull("leaf3:1")
		s.collect()
		f, direct := s.expect(id)[0], s.direct()
		assert.Equal(s, "The link at leaf3 port 1 is down, and has been up.", f.Text)
		require.Equal(s, []string{id}, idsOf(direct))
		assert.Equal(s, direct[0].Evidence, f.Evidence)

		s.fabric.Port("leaf3:1").Clear(mad.SetOf(mad.LinkDowned))
		s.collect("rediscover = 30s")
		assert.Equal(s, f.Since.UTC(), s.expect(id)[0].Since.UTC(), "neither a clear nor a restart mends it")
		s.fabric.Node("leaf3").PowerOff()
		time.Sleep(promptly)
		s.expect(id, nodeID(finding.SwitchDown, s.fabric.Node("leaf3")))
		s.fabric.Node("leaf3").PowerOn()
		s.fabric.Port("leaf3:1").Restore()
		time.Sleep(time.Minute)
		s.expect()
	})
	run(t, "until it is accepted", sim.Small, func(s *site) {
		id := s.pull("leaf3:1")
		s.collect()
		s.expect(id)
		assert.Contains(s, s.collectors[0].Snapshot().Unaccepted(), "links down: 1 (leaf3:1)")
		s.acceptBaseline()
		s.expect()
		s.collect()
		s.expect()

		named := filepath.Join(s.TempDir(), "named")
		require.NoError(s, s.collectors[0].Snapshot().Discovery.Topology.Save(named))
		require.NoError(s, os.Chtimes(named, time.Time{}, time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC)))
		s.collect("baseline = " + named)
		s.expect()
	})
	run(t, "on a switch that was hung when the baseline was accepted", sim.Small, func(s *site) {
		id := s.pull("leaf3:1")
		s.fabric.Node("leaf3").SetSilence(sim.Silent)
		s.collect()
		s.acceptBaseline()
		s.fabric.Node("leaf3").SetSilence(sim.Answers)
		time.Sleep(time.Minute)
		s.expect(id)
		s.collect()
		s.expect(id)
		s.acceptBaseline()
		s.expect()
	})
	run(t, "by a collector that has a baseline already", sim.Small, func(s *site) {
		s.collect()
		s.fabric.Port("leaf3:5").Add(mad.LinkDowned, 1)
		s.collect()
		s.expect(s.pull("leaf3:5"))
	})
	run(t, "unless its switch is excluded", sim.Small, func(s *site) {
		s.pull("leaf3:1")
		s.collect("exclude_nodes = name:leaf3")
		s.expect()
	})
	run(t, "unless a plan lists the port as spare", sim.Small, func(s *site) {
		plan := filepath.Join(s.TempDir(), "plan.csv")
		require.NoError(s, os.WriteFile(plan, []byte("StartDevice,StartPort,EndDevice,EndPort\nleaf3,7,spine1,3\nleaf3,1,,\n,,leaf3,2\n"), 0o644))
		s.pull("leaf3:1")
		s.pull("leaf3:2")
		leftOut := s.pull("leaf3:3")
		s.collect("plan = " + plan)
		s.expect(leftOut)
	})
	run(t, "once, where a plan has it", sim.Small, func(s *site) {
		plan := filepath.Join(s.TempDir(), "plan.csv")
		require.NoError(s, os.WriteFile(plan, []byte("StartDevice,StartPort,EndDevice,EndPort\nleaf3,1,node09,1\nleaf3,7,spine1,3\n"), 0o644))
		s.pull("leaf3:1")
		s.pull("leaf3:7")
		s.collect("plan = " + plan)
		require.Len(s, s.open(), 2)
		for _, f := range s.open() {
			assert.Equal(s, finding.Miscabled, f.Kind)
		}
	})
}

func TestASwitchThatWasNeverSeenIsOneFinding(t *testing.T) {
	atSpines := []string{"spine1 port 3", "spine2 port 3"}
	run(t, "with or without a collector", sim.Small, func(s *site) {
		s.fabric.Node("leaf3").PowerOff()
		s.collect()
		for _, findings := range [][]*finding.Finding{s.open(), s.direct()} {
			require.Equal(s, []string{finding.ListID(finding.LinkDown)}, idsOf(findings))
			assert.Equal(s, atSpines, namesOf(findings[0].Ends))
			assert.Contains(s, describe(findings), "each of the 2 switches that leaf1 is cabled to has such a port")
		}
		assert.Equal(s, 1, s.opened())
	})
	run(t, "among collectors", sim.Small, func(s *site) {
		s.fabric.Node("spine2").PowerOff()
		s.share(s.fabric.Origin(), s.fabric.Port("node05:1"), s.fabric.Port("node09:1"))
		atLeaves := []string{"leaf1 port 8", "leaf2 port 8", "leaf3 port 8"}
		var named []string
		for _, f := range s.open() {
			named = append(named, namesOf(f.Ends)...)
		}
		assert.ElementsMatch(s, atLeaves, named, "each port is named once")
	})
	run(t, "if it is silent", sim.Small, func(s *site) {
		s.fabric.Node("leaf3").SetSilence(sim.Silent)
		s.fabric.Node("node07").SetSilence(sim.Silent)
		s.collect()
		time.Sleep(sweep)
		host := finding.IDOf(finding.NodeSilent, readtest.PlaceOf(s.fabric.Port("leaf2:3")))
		assert.ElementsMatch(s, idsOf(s.expect(host, finding.ListID(finding.NodeSilent))), idsOf(s.direct()))
	})
	run(t, "but other ports suggest no switch", sim.Small, func(s *site) {
		s.pull("leaf2:1")
		s.pull("leaf3:1")
		s.collect()
		assert.NotContains(s, describe(s.expect(finding.ListID(finding.LinkDown))), "switch")
		assert.Len(s, s.ask(health.Question{Nodes: []string{"node10"}}).Findings, 1, "it may have been an uplink")
		assert.Empty(s, s.ask(health.Question{Nodes: []string{"node02"}}).Findings)
		for _, port := range []string{"leaf2:1", "leaf3:1"} {
			assert.False(s, s.open()[0].Muted, "while one of its ports is not")
			_, err := health.Mute([]*health.Watcher{s.collectors[0].Watcher}, health.MuteRequest{Targets: []string{port}, For: time.Hour, Reason: "spare"})
			require.NoError(s, err)
		}
		assert.True(s, s.open()[0].Muted)
	})
}

// addManyFormerLinks adds 1,050 free ports that have been up.
func (s *site) addManyFormerLinks() {
	const switches, free = 5, 210
	for i := range switches {
		wide := s.fabric.AddNode(sim.NodeSpec{Name: fmt.Sprint("wide", i), Type: mad.NodeSwitch, Ports: free + 1})
		wide.Port(free + 1).Connect(s.fabric.Node("spine1").Port(4 + i))
		for port := range free {
			wide.Port(port+1).Add(mad.LinkDowned, 1)
		}
	}
}

func TestARecabledFabricIsOneFindingOfBoundedSize(t *testing.T) {
	run(t, "with more ports than it can list", sim.Small, func(s *site) {
		s.addManyFormerLinks()
		s.collect()
		f := s.expect(finding.ListID(finding.LinkDown))[0]
		assert.Len(s, f.Ends, finding.MaxBehind)
		assert.Contains(s, f.Text, "The links at 1,050 ports are down")
	})
	run(t, "with more cables than it can describe", fatTree(65), func(s *site) {
		for i := 2; i < 14; i++ {
			port := s.fabric.Node("leaf1").Port(i)
			port.SetCable(sim.Cable{Kind: sim.CMIS, Serial: fmt.Sprint("S", i)})
			port.Peer().Node.PowerOff()
		}
		s.collect()
		counts := map[string]int{}
		for _, figure := range s.direct("diagnostics = 5m")[0].Evidence {
			counts[figure.Name]++
		}
		assert.Equal(s, map[string]int{"far_ends_unknown": 1, "cable": 8, "down_reason": 8}, counts)
	})
}

func TestALossThatItsCollectorSawIsNoFormerLinkToTheFirst(t *testing.T) {
	run(t, "after a restart", sim.Small, func(s *site) {
		s.share(s.fabric.Origin(), s.fabric.Port("node05:1"), s.fabric.Port("node09:1"))
		var ids []string
		for _, port := range []string{"leaf1:2", "leaf2:2", "leaf3:2", "leaf2:7"} {
			ids = append(ids, linkID(finding.LinkDown, s.fabric.Port(port)))
			s.pull(port)
		}
		time.Sleep(promptly)
		s.start(s.collectors[0], "share = 1/3")
		time.Sleep(promptly)
		s.expect(ids...)
	})
}

func TestADeadLinkIsOneFindingWhicheverCollectorHasSeenIt(t *testing.T) {
	testenv.Slow(t)
	const first, owner = 1, 3
	for name, witness := range map[string]int{"only its own": owner, "only another": first} {
		run(t, name, sim.Small, func(s *site) {
			for _, at := range []*sim.Port{s.fabric.Origin(), s.fabric.Port("node05:1"), s.fabric.Port("node09:1")} {
				s.collectors = append(s.collectors, &collector{machine: readtest.NewMachine(s, at)})
			}
			start := func(share int) {
				s.start(s.collectors[share-1], fmt.Sprintf("share = %d/3", share))
				time.Sleep(promptly)
			}
			nodes := s.fabric.Nodes()
			owned := slices.IndexFunc(nodes, func(n *sim.Node) bool { return n.IsSwitch() && config.Share{Index: owner, Count: 3}.Owns(n.GUID) })
			port := nodes[owned].Port(6)
			s.fabric.AddNode(sim.NodeSpec{Name: "doomed"}).Port(1).Connect(port)
			start(witness)
			port.Pull()
			time.Sleep(promptly)
			for share := range 3 {
				start(share + 1)
			}
			require.Len(s, s.open(), 1, describe(s.open()))
			assert.Equal(s, witness == owner, s.open()[0].Severity == finding.Critical)
		})
	}
}

func TestAHungNodeThatIsSwitchedOffIsALinkDown(t *testing.T) {
	run(t, "apart from the ports that were down before", sim.Small, func(s *site) {
		s.pull("leaf1:2")
		s.pull("leaf1:3")
		s.fabric.Node("node09").SetSilence(sim.Silent)
		s.fabric.Node("node10").SetSilence(sim.Silent)
		s.collect()
		older, id := finding.ListID(finding.LinkDown), s.pull("leaf3:1")
		time.Sleep(promptly)
		s.expect(older, id, finding.IDOf(finding.NodeSilent, readtest.PlaceOf(s.fabric.Port("leaf3:2"))))
		s.pull("leaf3:2")
		time.Sleep(promptly)
		s.expect(older, older+"/watched")
		s.collect()
		s.expect(older, older+"/watched")
	})
	run(t, "although it was never seen", sim.Small, func(s *site) {
		s.fabric.Node("node09").SetSilence(sim.Silent)
		s.collect()
		s.acceptBaseline()
		id := s.pull("leaf3:1")
		time.Sleep(promptly)
		s.expect(id)
		s.acceptBaseline()
		s.expect()
	})
}

func TestAPortThatLeavesAListTakesNothingOfItAlong(t *testing.T) {
	run(t, "when its collector forgets having seen it up", sim.Small, func(s *site) {
		s.fabric.Node("node09").SetSilence(sim.Silent)
		s.fabric.Node("node10").SetSilence(sim.Silent)
		s.collect()
		id := s.pull("leaf3:1")
		s.pull("leaf3:2")
		_, err := health.Mute([]*health.Watcher{s.collectors[0].Watcher}, health.MuteRequest{Targets: []string{"leaf3:1"}, For: time.Hour, Reason: "work"})
		require.NoError(s, err)
		time.Sleep(promptly)
		s.expect(finding.ListID(finding.LinkDown) + "/watched")
		s.collectors[0].stop()
		s.fabric.Node("node10").SetSilence(0)
		s.fabric.Port("leaf3:2").Restore()
		s.fabric.Port("leaf3:1").Clear(mad.AllCounters)
		require.NoError(s, os.Remove(filepath.Join(s.collectors[0].machine.Dir, "infiniband.links.sim0.1")))
		s.collect()
		end := s.expect(id)[0].Ends[0]
		assert.Zero(s, end.Since)
		assert.False(s, end.Muted)
	})
}
