package findings

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/config"
	"pmdaib/internal/finding"
	"pmdaib/internal/serve/health"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

// threeLeaves has node2 to node5 on leaf1, node6 to node9 on leaf2, and node10 to
// node13 on leaf3. Ports 5 and 6 of each lead to spine1 and spine2.
func threeLeaves(speed mad.Speed, model sim.Model) func() *sim.Fabric {
	return treeShape{pods: 1, leaves: 3, spines: 2, hosts: 4, cables: 1, link: link4x(speed), hostLink: link4x(speed), model: model}.build
}

// congested runs a test on threeLeaves, idle and with a collector.
func congested(t *testing.T, name string, test func(*site)) {
	run(t, name, threeLeaves(mad.HDR, sim.ModelNew), func(s *site) {
		s.fabric.SetLoad(0)
		s.forgetful = true
		s.collect()
		test(s)
	})
}

// lasting lets a part of a sweep pass, and then three whole ones.
const lasting = 4 * sweep

func (s *site) ports(names string) (ports []*sim.Port) {
	for name := range strings.FieldsSeq(names) {
		ports = append(ports, s.fabric.Port(name))
	}
	return ports
}

func (s *site) incast(to, from string) *sim.Flows {
	return s.fabric.StartFlows(sim.Incast(s.fabric.Port(to), s.ports(from)...)...)
}

func (s *site) slowReceiver(to, from string) *sim.Flows {
	s.fabric.Port(to).SetIntake(0.25)
	return s.incast(to, from)
}

// measure makes a port count as if it sent and waited for those shares of the time.
func (s *site) measure(name string, load, stall float64) {
	s.fabric.Port(name).SetLoad(load)
	s.fabric.Port(name).SetStall(stall)
}

func (s *site) rootAt(name string) string { return linkID(finding.Congestion, s.fabric.Port(name)) }

func (s *site) rootIn(name string) string { return nodeID(finding.Congestion, s.fabric.Node(name)) }

func endNames(ends []finding.End) (names []string) {
	for _, end := range ends {
		names = append(names, end.String())
	}
	return names
}

func evidence(f *finding.Finding, name string) (values []float64) {
	for _, figure := range f.Evidence {
		if figure.Name == name {
			values = append(values, figure.Value)
		}
	}
	return values
}

func TestCongestionNamesItsRootOnce(t *testing.T) {
	congested(t, "incast", func(s *site) {
		began := time.Now()
		flows := s.incast("node6", "node2 node3 node7 node10")
		time.Sleep(2 * sweep)
		s.expect()
		time.Sleep(sweep)
		f := s.expect(s.rootAt("node6"))[0]
		assert.Equal(s, "The likely root of congestion is the link from leaf2 port 1 to node6 port 1, which is full.", f.Text)
		assert.WithinDuration(s, began, f.Since, sweep)
		assert.ElementsMatch(s, []string{"node2", "node3", "node7", "node10"}, endNames(f.Behind))
		assert.Equal(s, []float64{7}, evidence(f, "victims"), "four hosts, two uplinks and one link down")
		assert.Equal(s, []float64{75, 75, 75, 75, 75}, evidence(f, "victim_stall_percent"))
		assert.Len(s, s.ask(health.Question{Nodes: []string{"node10"}}).Findings, 1)
		assert.Empty(s, s.ask(health.Question{Nodes: []string{"node11"}}).Findings)

		flows.Stop()
		time.Sleep(hold - sweep)
		s.expect(f.ID)
		time.Sleep(3 * sweep)
		s.expect()
	})
	congested(t, "slow receiver", func(s *site) {
		s.slowReceiver("node6", "node2")
		s.fabric.StartFlows(sim.Flow{From: s.fabric.Port("node3"), To: s.fabric.Port("node8"), Load: 0.3})
		time.Sleep(lasting)
		f := s.expect(s.rootAt("node6"))[0]
		assert.Contains(s, f.Text, "node6 port 1, which takes packets from leaf2 port 1 too slowly")
		assert.Equal(s, []float64{75}, evidence(f, "root_stall_percent"))
		assert.Equal(s, []string{"node2", "node3"}, endNames(f.Behind), "node3 only shares the way")
	})
	congested(t, "full uplinks", func(s *site) {
		for i, to := range s.ports("node6 node7 node8 node9") {
			s.fabric.StartFlows(sim.Incast(to, s.ports("node2 node3 node4 node5")[i])...)
		}
		time.Sleep(lasting)
		f := s.expect(s.rootIn("leaf1"))[0]
		assert.Equal(s, []string{"leaf1 port 5", "spine1 port 1", "leaf1 port 6", "spine2 port 1"}, endNames(f.Ends))
	})
	congested(t, "degraded link", func(s *site) {
		route, _ := s.fabric.Port("node2").Route(s.fabric.Port("node6"))
		route[2].Retrain(mad.Link{Width: mad.Width1x, Speed: mad.HDR})
		s.incast("node6", "node2")
		time.Sleep(lasting + sweep)
		found := s.expect(linkID(finding.LinkDegraded, route[2]), linkID(finding.Congestion, route[2]))
		assert.Contains(s, found[1].Text, "runs at 1xHDR and should at 4xHDR")
	})
	congested(t, "two roots, each with its own hosts", func(s *site) {
		s.slowReceiver("node6", "node2")
		s.incast("node10", "node11 node12")
		time.Sleep(lasting)
		found := s.expect(s.rootAt("node6"), s.rootAt("node10"))
		assert.Equal(s, []string{"node11", "node12"}, endNames(found[0].Behind))
		assert.Equal(s, []string{"node2"}, endNames(found[1].Behind))
	})
	congested(t, "what descends does not climb again", func(s *site) {
		s.slowReceiver("node6", "node2")
		s.slowReceiver("node11", "node7")
		time.Sleep(lasting)
		for _, f := range s.expect(s.rootAt("node6"), s.rootAt("node11")) {
			assert.Equal(s, f.ID == s.rootAt("node6"), slices.Contains(endNames(f.Behind), "node2"))
		}
	})
}

func TestWhatIsMerelyBusyIsNoRoot(t *testing.T) {
	congested(t, "every link full", func(s *site) {
		s.fabric.SetLoad(1)
		time.Sleep(lasting)
		s.expect()
	})
	congested(t, "a stream at full rate beside a slow host", func(s *site) {
		s.slowReceiver("node6", "node2")
		s.incast("node8", "node7")
		time.Sleep(lasting)
		s.expect(s.rootAt("node6"))
	})
	congested(t, "a link with a little room beside a full one", func(s *site) {
		s.incast("node2", "node3 node4")
		s.measure("leaf1:4", 0.99, 0)
		time.Sleep(lasting)
		s.expect(s.rootAt("node2"))
	})
	congested(t, "a full link that waits a little, and its continuation", func(s *site) {
		s.measure("node2", 0.5, 0.5)
		s.measure("leaf1:5", 0.995, 0.005)
		s.measure("spine1:2", 0.995, 0.005)
		time.Sleep(lasting)
		s.expect(s.rootIn("leaf1"))
	})
	congested(t, "a nearly full link before a slow host", func(s *site) {
		s.measure("node2", 0.5, 0.5)
		s.measure("leaf1:5", 0.995, 0.005)
		s.measure("spine1:2", 0.4, 0.6)
		s.measure("leaf2:1", 0.4, 0.6)
		time.Sleep(lasting)
		s.expect(s.rootAt("node6"))
	})
	congested(t, "two full ports, of which one entrance shows the root", func(s *site) {
		s.incast("node2", "node3 node4")
		s.measure("node5", 1, 0)
		s.measure("leaf1:2", 1, 0)
		time.Sleep(lasting)
		s.expect(s.rootAt("node2"))
	})
	congested(t, "a stream at full rate beside bursts", func(s *site) {
		s.incast("node5", "node4")
		s.measure("node2", 0.2, 0.4)
		s.measure("leaf1:2", 0.6, 0)
		time.Sleep(lasting)
		s.expect(s.rootIn("leaf1"))
	})
	congested(t, "either side of the threshold", func(s *site) {
		s.measure("leaf1:1", 0.5, 0.19)
		s.measure("leaf1:2", 0.5, 0.21)
		time.Sleep(lasting)
		s.expect(s.rootAt("leaf1:2"))
	})
	congested(t, "either side of a threshold from the config", func(s *site) {
		s.measure("leaf1:1", 0.3, 0.04)
		s.measure("leaf1:2", 0.3, 0.06)
		s.collect("max_stall = 5%")
		time.Sleep(lasting)
		assert.Contains(s, s.expect(s.rootAt("leaf1:2"))[0].Text, "too slowly", "a link at 30% is not full")
	})
	congested(t, "a raised threshold", func(s *site) {
		s.collect("max_stall = 80%")
		s.slowReceiver("node6", "node2")
		time.Sleep(lasting)
		s.expect()
	})
	congested(t, "two sweeps, again and again", func(s *site) {
		time.Sleep(sweep - 4*time.Second) // A sweep is about to begin.
		for range 3 {
			flows := s.slowReceiver("node6", "node2")
			time.Sleep(2 * sweep)
			flows.Stop()
			time.Sleep(sweep)
		}
		assert.Zero(s, s.opened())
	})
}

func TestCongestionTellsFullFromBusyAtTheEdges(t *testing.T) {
	type shares struct{ load, stall float64 }
	waits := shares{0.5, 0.5}
	for name, test := range map[string]struct {
		ports  map[string]shares
		narrow string
		want   []string // in the texts of the findings, one each
	}{
		"a host that hardly holds its link up": {
			ports: map[string]shares{"node2": waits, "leaf1:2": {0.95, 0.05}}, want: []string{"node3 port 1, which is full"},
		},
		"a full link shows less than its rate": {
			ports: map[string]shares{"node2": waits, "leaf1:2": {0.985, 0}, "leaf1:3": {0.7, 0}}, want: []string{"node3 port 1, which is full"},
		},
		"the one full port under a steady backlog": {
			ports: map[string]shares{"node2": waits, "node5": {1, 0}, "leaf1:2": {1, 0}, "leaf1:3": {0.7, 0}}, want: []string{"node3 port 1, which is full"},
		},
		"slight waits in bursts lead on": {
			ports: map[string]shares{"node2": {0.1, 0.3}, "leaf1:5": {0.4, 0.1}, "spine1:2": {0.5, 0}}, want: []string{"from spine1 port 2"},
		},
		"a stream that others top up": {
			ports: map[string]shares{"node2": waits, "leaf1:2": waits, "node4": {0.95, 0}, "leaf1:4": {1, 0}}, want: []string{"too slowly"},
		},
		"a link with a little room beside a slow host": {
			ports: map[string]shares{"node2": waits, "leaf1:2": waits, "leaf1:5": {0.998, 0}, "leaf3:1": {1, 0}}, want: []string{"too slowly"},
		},
		"a link beside a slow host that is as full as any gets": {
			ports: map[string]shares{"node2": waits, "leaf1:2": waits, "leaf1:5": {0.99, 0}, "leaf3:1": {0.99, 0}}, want: []string{"too slowly", "from leaf1 port 5"},
		},
		"what comes down fills no uplink": {
			ports: map[string]shares{"node2": waits, "leaf1:2": waits, "spine2:1": {1, 0}, "leaf1:5": {1, 0}}, want: []string{"too slowly", "from leaf1 port 5"},
		},
		"a degraded link that anything could fill": {
			ports: map[string]shares{"node2": waits, "leaf1:2": waits, "node4": {0.5, 0}, "leaf1:5": {1, 0}}, narrow: "leaf1:5",
			want: []string{"too slowly", "which runs at 1xHDR", "runs at 1xHDR, and should"},
		},
	} {
		congested(t, name, func(s *site) {
			for _, port := range s.ports(test.narrow) {
				port.Retrain(mad.Link{Width: mad.Width1x, Speed: mad.HDR})
			}
			for port, shares := range test.ports {
				s.measure(port, shares.load, shares.stall)
			}
			time.Sleep(lasting + sweep)
			assert.Len(s, s.open(), len(test.want), describe(s.open()))
			for _, text := range test.want {
				assert.True(s, slices.ContainsFunc(s.open(), func(f *finding.Finding) bool { return strings.Contains(f.Text, text) }), describe(s.open()))
			}
		})
	}
}

func TestCongestionThatCannotBeTracedSaysSo(t *testing.T) {
	congested(t, "bursts to one of two busy ports", func(s *site) {
		s.measure("node2", 0.2, 0.4)
		s.measure("leaf1:2", 0.6, 0)
		s.measure("leaf1:3", 0.5, 0)
		s.measure("leaf1:4", 0.3, 0)
		time.Sleep(lasting)
		f := s.expect(s.rootIn("leaf1"))[0]
		assert.Equal(s, []string{"leaf1"}, endNames(f.Ends))
		assert.Equal(s, []float64{60, 50}, evidence(f, "suspect_load_percent"))
	})
	congested(t, "a root that moves", func(s *site) {
		time.Sleep(sweep - 4*time.Second)
		for _, to := range []string{"node6", "node7", "node8", "node6", "node7"} {
			flows := s.slowReceiver(to, "node2")
			time.Sleep(sweep)
			flows.Stop()
		}
		s.expect(s.rootIn("leaf2"))
	})
	congested(t, "a root that moves and then stays", func(s *site) {
		time.Sleep(sweep - 4*time.Second)
		for _, to := range []string{"node6", "node7", "node8", "node8"} {
			flows := s.slowReceiver(to, "node2")
			time.Sleep(sweep)
			flows.Stop()
		}
		time.Sleep(time.Second)
		s.expect(s.rootAt("node8"))
	})
	congested(t, "more ticks than there can be", func(s *site) {
		s.measure("leaf1:1", 0.2, 3)
		time.Sleep(lasting)
		assert.NotEmpty(s, evidence(s.expect(s.rootAt("node2"))[0], "root_overrun"))
	})
	congested(t, "a switch without XmitWait", func(s *site) {
		s.fabric.Node("leaf2").SetModel(sim.ModelOld)
		s.collect()
		s.slowReceiver("node6", "node2")
		time.Sleep(lasting)
		assert.Contains(s, s.expect(s.rootIn("leaf2"))[0].Text, "cannot be followed further")
	})
	congested(t, "a chip whose tick is unknown", func(s *site) {
		s.fabric.AddNode(sim.NodeSpec{Name: "novel", DeviceID: 0x7777, Link: link4x(mad.HDR)}).Port(1).Connect(s.fabric.Port("leaf1:30"))
		s.collect()
		time.Sleep(lasting)
		assert.NotContains(s, strings.Join(s.ask(health.Question{}).Notes, " "), "Congestion")
		s.measure("novel", 0.2, 0.8)
		time.Sleep(lasting)
		assert.Contains(s, strings.Join(s.ask(health.Question{}).Notes, " "), "Congestion may be missed at 1 port")
		s.expect()

		const simulatedTickBytes = 128
		s.measure("novel", 0.2, 0.25*simulatedTickBytes)
		time.Sleep(lasting)
		require.Len(s, s.open(), 1, "no tick is so short that this is no congestion")
		assert.Contains(s, describe(s.open()), "novel port 1 is stalled at least 25% of the time")
		assert.NotContains(s, strings.Join(s.ask(health.Question{}).Notes, " "), "Congestion")
	})
	congested(t, "a credit loop", func(s *site) {
		for _, name := range []string{"node2", "leaf1:5", "spine1:2", "leaf2:6", "spine2:1"} {
			s.measure(name, 0, 1)
		}
		time.Sleep(lasting)
		f := s.expect(s.rootIn("leaf1"))[0]
		assert.Contains(s, f.Text, "circle")
		assert.Equal(s, []string{"node2"}, endNames(f.Behind))
	})
	run(t, "shares", threeLeaves(mad.HDR, sim.ModelNew), func(s *site) {
		s.fabric.SetLoad(0)
		s.forgetful = true
		s.share(s.ports("node1 node13")...)
		s.incast("node6", "node2 node3 node4 node7 node8 node10 node11")
		time.Sleep(lasting)
		unseen := []string{"congestion/unseen/1-of-2", "congestion/unseen/2-of-2"}
		for _, f := range s.expect(unseen...) { // The collector of leaf2 reads none of its victims.
			assert.Equal(s, []float64{2}, evidence(f, "shares"))
			assert.Contains(s, f.Text, "which this collector does not read")
			assert.NotEqual(s, f.ID == unseen[0], config.Share{Index: 1, Count: 2}.Owns(f.Ends[1].GUID))
		}
		s.fabric.Port("node6").SetIntake(0.5)
		time.Sleep(lasting)
		s.expect(append(unseen, s.rootAt("node6"))...)
	})
}

func TestCongestionEverywhereListsOnlyTheNearestVictims(t *testing.T) {
	testenv.Slow(t)
	run(t, "a random ring", fatTree(2500), func(s *site) {
		s.fabric.SetLoad(0)
		s.forgetful = true
		s.collect()
		hosts := s.fabric.Hosts()
		rand.New(rand.NewPCG(1, 1)).Shuffle(len(hosts), func(i, j int) { hosts[i], hosts[j] = hosts[j], hosts[i] })
		s.fabric.StartFlows(sim.Ring(1, hosts...)...)
		time.Sleep(lasting)
		victims := 0.0
		for _, f := range s.open() {
			victims += evidence(f, "victims")[0]
		}
		assert.LessOrEqual(s, victims, 10_000.0)
		assert.Contains(s, describe(s.open()), "only the nearest")
	})
}

func TestOnlyItsRootMutesCongestion(t *testing.T) {
	run(t, "incast", threeLeaves(mad.HDR, sim.ModelNew), func(s *site) {
		s.collect()
		s.slowReceiver("node6", "node2")
		time.Sleep(lasting)
		for _, target := range []string{"node2", "node6"} {
			_, err := health.Mute([]*health.Watcher{s.collectors[0].Watcher}, health.MuteRequest{Targets: []string{target}, For: time.Hour, Reason: "known"})
			require.NoError(s, err)
			time.Sleep(sweep)
			assert.Equal(s, target == "node6", s.expect(s.rootAt("node6"))[0].Muted)
		}
	})
}

func TestXmitWaitThatFillsBetweenSweepsHidesNoCongestion(t *testing.T) {
	run(t, "bursts", threeLeaves(mad.NDR, sim.ModelWideTraffic), func(s *site) {
		s.fabric.SetLoad(0)
		s.forgetful = true
		s.collect()
		for range 5 { // Each is over before the sweep, and so finds the collector unprepared.
			flows := s.slowReceiver("node6", "node2")
			time.Sleep(4 * time.Second)
			flows.Stop()
			time.Sleep(6 * time.Second)
		}
		f := s.expect(s.rootAt("node6"))[0]
		assert.NotEmpty(s, evidence(f, "root_overrun"))
		assert.Empty(s, evidence(f, "root_stall_percent"))
	})
	run(t, "never cleared", threeLeaves(mad.NDR, sim.ModelWideTraffic), func(s *site) {
		s.forgetful = true
		s.collect("clear = none")
		s.slowReceiver("node6", "node2")
		time.Sleep(lasting + 2*sweep)
		s.expect("blind/xmit_wait")
	})
}
