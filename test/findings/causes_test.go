package findings

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"pmdaib/internal/analysis/diagnose"
	"pmdaib/internal/config"
	"pmdaib/internal/finding"
	"pmdaib/internal/serve/health"
	"pmdaib/internal/sim"
	"pmdaib/internal/snapshot"
	"pmdaib/internal/testutil/readtest"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

func TestLostSwitches(t *testing.T) {
	run(t, "with one uplink it may be just the cable", sim.Small, func(s *site) {
		s.fabric.Port("leaf3:8").Pull()
		uplink := s.fabric.Port("leaf3:7")
		id := linkID(finding.LinkDown, uplink)
		s.collect()
		s.acceptBaseline()
		uplink.Pull()
		time.Sleep(promptly)
		assert.Len(s, s.expect(id)[0].Behind, 4)
	})
	run(t, "hosts that still answer are not cut off", sim.Small, func(s *site) {
		spine, uplink := s.fabric.Port("leaf3:8").Peer().Node, s.fabric.Port("leaf3:7")
		id := linkID(finding.LinkDown, uplink)
		s.collect()
		spine.SetSilence(sim.Silent)
		uplink.Pull()
		time.Sleep(2 * promptly)
		for _, f := range s.expect(id, nodeID(finding.NodeSilent, spine)) {
			assert.Empty(s, f.Behind)
		}
	})
	run(t, "one that hangs, loses a cable and then dies", sim.Small, func(s *site) {
		leaf, uplink := s.fabric.Node("leaf3"), s.fabric.Port("leaf3:7")
		down := linkID(finding.LinkDown, uplink)
		s.collect()
		leaf.SetSilence(sim.Silent)
		time.Sleep(promptly)
		uplink.Pull()
		time.Sleep(promptly)
		s.expect(down, nodeID(finding.NodeSilent, leaf))
		leaf.PowerOff()
		time.Sleep(promptly)
		s.expect(down, nodeID(finding.SwitchDown, leaf))
	})
	run(t, "one that is replaced", sim.Small, func(s *site) {
		old := s.fabric.Node("leaf3")
		cables := map[int]*sim.Port{}
		for _, port := range portsOf(old) {
			cables[int(port.Number)] = port.Peer()
		}
		s.collect()
		old.PowerOff()
		time.Sleep(promptly)
		s.expect(nodeID(finding.SwitchDown, old))
		spare := s.fabric.AddNode(sim.NodeSpec{Name: "spare", Type: mad.NodeSwitch, Ports: 8})
		for number, far := range cables {
			spare.Port(number).Connect(far)
		}
		time.Sleep(promptly)
		s.expect()
	})
	run(t, "a hung host behind one is still hung", sim.Small, func(s *site) {
		host, leaf := s.fabric.Node("node10"), s.fabric.Node("leaf3")
		s.collect()
		host.SetSilence(sim.Silent)
		time.Sleep(promptly)
		leaf.PowerOff()
		time.Sleep(promptly)
		s.expect(nodeID(finding.NodeSilent, host), nodeID(finding.SwitchDown, leaf))
	})
	for _, excluded := range []string{"name:leaf3", "type:switch"} {
		run(t, "one that is excluded by "+excluded, sim.Small, func(s *site) {
			host, leaf := s.fabric.Port("node10:1"), s.fabric.Node("leaf3")
			hostID := linkID(finding.LinkDown, host)
			s.collect("exclude_nodes = " + excluded)
			host.Pull()
			time.Sleep(promptly + time.Second) // Only the host's silence shows it.
			s.expect(hostID)
			leaf.PowerOff()
			time.Sleep(promptly + time.Second)
			lost := s.expect(hostID, nodeID(finding.SwitchDown, leaf))[0]
			if excluded == "name:leaf3" {
				assert.Contains(s, lost.Evidence[0].Text, "all 2 links", "the spines can tell, so its hosts' silence is not needed")
			}
			assert.Equal(s, 2, s.opened())
		})
	}
	run(t, "one that was first known by a single link", sim.Small, func(s *site) {
		spine, leaf := s.fabric.Node("spine1"), s.fabric.Node("leaf3")
		s.collect()
		for _, change := range []func(){spine.PowerOff, leaf.PowerOff, spine.PowerOn} {
			change()
			time.Sleep(promptly)
		}
		assert.Len(s, s.expect(nodeID(finding.SwitchDown, leaf))[0].Behind, 4)
	})
	run(t, "one whose links come back ahead of the next discovery", sim.Small, func(s *site) {
		leaf, uplink := s.fabric.Node("leaf3"), s.fabric.Port("leaf3:7").Peer()
		s.collect()
		leaf.PowerOff()
		time.Sleep(promptly)
		open := s.expect(nodeID(finding.SwitchDown, leaf))
		back := s.judge(0, open, func(f *snapshot.Fabric) {
			old := f.Ports
			f.Ports = old.Next(old.Len(), old.Listed, func(slot int32, into *snapshot.Port) {
				*into = *old.At(slot)
				if into.Place() == readtest.PlaceOf(uplink) {
					into.State = mad.StateInit
				}
			})
		})
		assert.Equal(s, idsOf(open), idsOf(back.Open), "its other link is not taken for a dead cable")
	})
	run(t, "one that is not in the baseline, with shares, across a restart", sim.Small, func(s *site) {
		s.forgetful = true
		s.share(s.fabric.Origin(), s.fabric.Port("node05:1"))
		owner := func(node *sim.Node) bool { return config.Share{Index: 1, Count: 2}.Owns(node.GUID) }
		spine := s.fabric.Node("spine1")
		added := spine
		for owner(added) == owner(spine) {
			added = s.fabric.AddNode(sim.NodeSpec{Name: "added", Type: mad.NodeSwitch, Ports: 8})
		}
		added.Port(1).Connect(spine.Port(7))
		added.Port(2).Connect(spine.Port(8))
		time.Sleep(6 * time.Minute)
		added.PowerOff()
		time.Sleep(promptly)
		for i, c := range s.collectors {
			s.start(c, fmt.Sprintf("share = %d/2", i+1))
		}
		time.Sleep(promptly)
		s.expect(nodeID(finding.SwitchDown, added))
	})
	run(t, "one that is seen to be down is not also said to have restarted", sim.Small, func(s *site) {
		leaf := s.fabric.Node("leaf3")
		s.collect("sweep = 5m", "rediscover = 10s")
		time.Sleep(6 * time.Minute)
		leaf.PowerOff()
		time.Sleep(30 * time.Second)
		s.expect(nodeID(finding.SwitchDown, leaf))
		leaf.PowerOn()
		time.Sleep(10 * time.Minute)
		assert.Equal(s, 1, s.opened(), describe(s.open()))
	})
	run(t, "each spine, with shares, across a restart", fatTree(90), func(s *site) {
		s.forgetful = true
		s.share(s.fabric.Origin(), s.fabric.Port("node2:1"), s.fabric.Port("node50:1"))
		for _, spine := range []*sim.Node{s.fabric.Node("spine1"), s.fabric.Node("spine2")} {
			links := len(portsOf(spine))
			spine.PowerOff()
			time.Sleep(promptly)
			for i, c := range s.collectors {
				s.start(c, fmt.Sprintf("share = %d/3", i+1))
			}
			time.Sleep(promptly)
			assert.EqualValues(s, links, s.expect(nodeID(finding.SwitchDown, spine))[0].Evidence[0].Value)
			spine.PowerOn()
			time.Sleep(promptly)
			s.expect()
		}
	})
}

func TestALinkThatMakesRoomForAnotherIsDown(t *testing.T) {
	for name, c := range map[string]struct{ port, newcomer, lost string }{
		"an uplink's port goes to a new host": {"spine1:3", "newhost", "leaf3 port 7"},
		"a host's port goes to a new host":    {"leaf3:1", "newhost", "node09 port 1"},
		"a host gets a new adapter":           {"leaf3:1", "node09 mlx5_0", ""},
		"a host's port goes to its neighbour": {"leaf3:1", "", "node09 port 1"},
	} {
		run(t, name, sim.Small, func(s *site) {
			port, newcomer := s.fabric.Port(c.port), s.fabric.Port("node10:1")
			s.collect()
			if c.newcomer != "" {
				newcomer = s.fabric.AddNode(sim.NodeSpec{Name: c.newcomer, Link: port.Link()}).Port(1)
			}
			port.Connect(newcomer)
			time.Sleep(promptly)
			if c.lost == "" {
				s.expect()
				return
			}
			down := slices.DeleteFunc(slices.Clone(s.open()), func(f *finding.Finding) bool { return f.Kind == finding.Miscabled && c.newcomer == "" })
			require.Len(s, down, 1, describe(down))
			assert.Contains(s, namesOf(down[0].Ends), c.lost)
		})
	}
}

func TestANewCableThatMovesAlongItsSwitchIsNoLoss(t *testing.T) {
	run(t, "between switches", sim.Small, func(s *site) {
		s.collect()
		s.fabric.Port("leaf1:6").Connect(s.fabric.Port("spine1:7"))
		time.Sleep(6 * time.Minute)
		s.fabric.Port("leaf1:6").Connect(s.fabric.Port("spine1:8"))
		time.Sleep(2 * promptly)
		s.expect()
	})
}

func TestAFlappingCableIsNotAlsoDownAtEachLoss(t *testing.T) {
	for _, excluded := range []string{"name:nothing", "type:ca"} {
		run(t, "without "+excluded, sim.Small, func(s *site) {
			port := s.fabric.Port("leaf3:1")
			flapping, down := linkID(finding.LinkFlapping, port), linkID(finding.LinkDown, port)
			s.collect("exclude_nodes = "+excluded, "hold = 15m")
			for range 12 {
				port.Pull()
				time.Sleep(15 * time.Second)
				port.Restore()
				time.Sleep(15 * time.Second)
			}
			s.expect(flapping)
			assert.Equal(s, 4, s.opened(), "three losses, and then this")
			port.Pull()
			time.Sleep(time.Minute + promptly)
			s.expect(flapping, down)
		})
	}
}

func TestLostPacketsAreNoSilentNode(t *testing.T) {
	testenv.Slow(t)
	run(t, "all tries of one query", sim.Small, func(s *site) {
		s.forgetful = true
		s.collect()
		port, dropped := s.fabric.Port("node06:1"), false
		port.Node.SetSilence(sim.Silent)
		for !dropped {
			time.Sleep(10 * time.Millisecond)
			dropped = s.collectors[0].Logs.FilterMessage("no counters from node").Len() > 0
		}
		port.Node.SetSilence(sim.Answers)
		time.Sleep(promptly)
		assert.Zero(s, s.opened())
	})
	run(t, "nor do they slow the next finding, if a link has just changed", sim.Small, func(s *site) {
		s.forgetful = true
		s.collect()
		time.Sleep(2 * time.Minute)
		uplink, rerouted, hung := s.fabric.Port("leaf2:7"), s.fabric.Node("node06"), s.fabric.Node("node10")
		id := linkID(finding.LinkDown, uplink)
		uplink.Pull()
		rerouted.SetSilence(sim.Silent)
		for s.collectors[0].Logs.FilterMessage("no counters from node").Len() == 0 {
			time.Sleep(10 * time.Millisecond)
		}
		rerouted.SetSilence(sim.Answers)
		time.Sleep(sweep)
		hung.SetSilence(sim.Silent)
		time.Sleep(promptly)
		s.expect(id, nodeID(finding.NodeSilent, hung))
	})
	run(t, "a tenth of all packets", sim.Small, func(s *site) {
		s.forgetful = true
		s.collect()
		s.fabric.SetFaults(sim.Faults{Loss: 0.1, Seed: 1})
		time.Sleep(time.Hour)
		assert.Zero(s, s.opened(), "%v", s.collectors[0].Board().Opened)
		assert.True(s, s.collectors[0].Board().Watching)
	})
	run(t, "nearly a third, though one that hangs is still found", sim.Small, func(s *site) {
		s.forgetful = true
		s.collect()
		time.Sleep(2 * time.Minute)
		s.fabric.SetFaults(sim.Faults{Loss: 0.3, Seed: 1})
		time.Sleep(2 * time.Minute) // The first losses cannot be told from a hang.
		// Discovery does fail at times, and so it is true that the collector is blind.
		untrue := func() int { return s.opened() - int(s.collectors[0].Board().Opened[finding.Blind]) }
		early := untrue()
		time.Sleep(10 * time.Minute)
		assert.Equal(s, early, untrue(), "%v", s.collectors[0].Board().Opened)
		hung := s.fabric.Node("node06")
		hung.SetSilence(sim.Silent)
		for since := time.Now(); !slices.Contains(idsOf(s.open()), nodeID(finding.NodeSilent, hung)); time.Sleep(time.Second) {
			require.Less(s, time.Since(since), 10*time.Minute, "it was not found")
		}
	})
}

func TestALineThatHasBeenTakenOverKeepsNoFindings(t *testing.T) {
	run(t, "two lines to one fabric", sim.Small, func(s *site) {
		own, pulled := []*sim.Port{s.fabric.Port("node02:1"), s.fabric.Port("node05:1")}, s.fabric.Port("leaf3:1")
		machine := readtest.NewMachine(s, own...)
		agent := machine.Start(machine.FabricLine(0), machine.FabricLine(1), "rediscover = 30s")
		for _, c := range agent.Collectors() {
			s.collectors = append(s.collectors, &collector{Watcher: health.Watch(c, "", zap.NewNop())})
			s.Cleanup(s.collectors[len(s.collectors)-1].Close)
		}
		time.Sleep(promptly)
		active := own[slices.IndexFunc(s.collectors, func(c *collector) bool { return c.Board().Watching })]
		pulledID, activeID := linkID(finding.LinkDown, pulled), linkID(finding.LinkDown, active)
		pulled.Pull()
		time.Sleep(promptly)
		active.Pull()
		time.Sleep(time.Minute)
		s.expect(pulledID, activeID)
		pulled.Restore()
		time.Sleep(promptly)
		s.expect(activeID)
	})
}

func TestADeadUplinkShowsWhileHundredsOfHostsHang(t *testing.T) {
	run(t, "all at once", fatTree(700), func(s *site) {
		s.forgetful = true
		s.collect()
		for _, node := range s.fabric.Nodes() {
			if !node.IsSwitch() && node != s.fabric.Origin().Node {
				node.SetSilence(sim.Silent)
			}
		}
		uplink := s.fabric.Port("leaf5:30")
		id := linkID(finding.LinkDown, uplink)
		uplink.Pull()
		time.Sleep(promptly - 5*time.Second) // The last sweep began 4 s ago.
		assert.Contains(s, idsOf(s.open()), id)
	})
}

func TestWhatComesWithALinksChangeIsNoFaultOfItsOwn(t *testing.T) {
	testenv.Slow(t)
	for name, change := range map[string]func(host, leaf *sim.Port){
		"discards to a dead link": func(host, leaf *sim.Port) {
			host.Pull()
			leaf.SetRate(mad.XmitDiscards, 100)
			time.Sleep(time.Minute)
			leaf.SetRate(mad.XmitDiscards, 0)
			host.Restore()
		},
		"a host's errors as it restarts": func(host, _ *sim.Port) {
			host.Node.Reboot()
			host.Add(mad.SymbolErrors, 500)
		},
		"the same, from a host that is slow to answer": func(host, _ *sim.Port) {
			host.Node.PowerOff()
			time.Sleep(promptly)
			host.Node.SetSilence(sim.Silent)
			host.Node.PowerOn()
			host.Add(mad.SymbolErrors, 500)
			time.Sleep(3 * sweep)
			host.Node.SetSilence(sim.Answers)
		},
		"two boots in ten minutes": func(host, _ *sim.Port) {
			for range 2 {
				host.Node.Reboot()
				time.Sleep(promptly)
				bounce(host, 2)
				time.Sleep(3 * time.Minute)
			}
		},
		"changes of rate": func(host, _ *sim.Port) {
			for _, link := range slices.Repeat([]mad.Link{narrow, host.Link()}, 2) {
				host.Retrain(link)
				time.Sleep(promptly)
			}
		},
	} {
		for _, shares := range []int{1, 2} {
			if shares > 1 && strings.HasSuffix(name, "as it restarts") { // Only the switch sees so brief a loss.
				continue
			}
			run(t, fmt.Sprint(name, " ", shares), sim.Small, func(s *site) {
				s.forgetful = true
				s.share([]*sim.Port{s.fabric.Origin(), s.fabric.Port("node02:1")}[:shares]...)
				for _, host := range []*sim.Port{s.fabric.Port("node05:1"), s.fabric.Port("node06:1"), s.fabric.Port("node07:1")} {
					change(host, host.Peer())
					time.Sleep(time.Minute)
					s.expect()
				}
				for _, c := range s.collectors {
					opened := c.Board().Opened
					assert.Zero(s, opened[finding.LinkErrors]+opened[finding.LinkFlapping]+opened[finding.Discards], "%v", opened)
				}
			})
		}
	}
	run(t, "old errors on a link that is down", sim.Small, func(s *site) {
		port := s.fabric.Port("leaf3:1")
		id := linkID(finding.LinkDown, port)
		s.collect()
		s.collectors[0].stop()
		port.Add(mad.SymbolErrors, 5000)
		port.Pull()
		s.collect()
		s.expect(id)
	})
	run(t, "FDR10 at a switch that cannot tell it from QDR", sim.Small, func(s *site) {
		far := s.fabric.AddNode(sim.NodeSpec{Type: mad.NodeSwitch, Ports: 2, Link: mad.Link{Width: mad.Width4x, Speed: mad.NDR}}).Port(1)
		fdr10 := mad.Offer{Widths: mad.WidthSet(mad.Width4x), Speeds: 1<<mad.QDR | 1<<mad.FDR10}
		far.SetOffer(fdr10)
		s.fabric.Port("leaf2:6").SetOffer(fdr10)
		far.Connect(s.fabric.Port("leaf2:6"))
		s.collect()
		far.Add(mad.SymbolErrors, 1)
		time.Sleep(promptly)
		assert.Zero(s, s.opened())
	})
}

func TestARestartKeepsWhatIsKnownOfAFinding(t *testing.T) {
	run(t, "its start and its severity", sim.Small, func(s *site) {
		port := s.fabric.Port("leaf2:2")
		s.collect()
		port.Add(mad.SymbolErrors, 40_000)
		s.fabric.StopSM()
		time.Sleep(promptly)
		s.start(s.collectors[0])
		time.Sleep(promptly)
		port.Add(mad.SymbolErrors, 20)
		time.Sleep(promptly)
		for _, f := range s.expect(linkID(finding.LinkErrors, port), "subnet_manager/missing") {
			assert.Equal(s, finding.Critical, f.Severity)
		}
		assert.Zero(s, s.opened())
	})
}

// judge returns the findings of the collector's snapshot after a change that the simulator cannot make.
func (s *site) judge(after time.Duration, open []*finding.Finding, change func(*snapshot.Fabric)) *diagnose.Board {
	tracker, f := diagnose.New(open, nil), *s.collectors[0].Collectors()[0].Snapshot()
	change(&f)
	tracker.Update(&f, diagnose.Input{Now: time.Now()})
	time.Sleep(after)
	return tracker.Update(&f, diagnose.Input{Now: time.Now()}).Board
}

func changeLink(port *sim.Port, change func(*snapshot.Port)) func(*snapshot.Fabric) {
	ends := []*sim.Port{port, port.Peer()}
	return func(f *snapshot.Fabric) {
		old := f.Ports
		f.Ports = old.Next(old.Len(), old.Listed, func(slot int32, into *snapshot.Port) {
			*into = *old.At(slot)
			if slices.ContainsFunc(ends, func(end *sim.Port) bool { return readtest.PlaceOf(end) == into.Place() }) {
				change(into)
			}
		})
	}
}

func TestStatesThatTheSimulatorLacks(t *testing.T) {
	run(t, "made-up snapshots", sim.Small, func(s *site) {
		s.collect()
		port := s.fabric.Port("leaf3:1")
		inactive := changeLink(port, func(p *snapshot.Port) { p.State = mad.StateInit })
		assert.Empty(s, s.judge(50*time.Second, nil, inactive).Open)
		assert.Contains(s, describe(s.judge(time.Minute, nil, inactive).Open), "has trained, but carries no traffic")

		disabled := s.judge(0, nil, changeLink(port, func(p *snapshot.Port) { p.State, p.Physical = mad.StateDown, mad.PhysicalDisabled })).Open
		require.Len(s, disabled, 1)
		assert.Contains(s, disabled[0].Advice, "has been disabled")

		starting := s.judge(0, disabled, func(f *snapshot.Fabric) { f.Reachable = false })
		assert.Len(s, starting.Open, 1)
		assert.Equal(s, finding.Unknown, starting.Verdict(nil))
		assert.Empty(s, s.judge(0, disabled, func(f *snapshot.Fabric) { f.Reachable, f.Standby = false, true }).Open, "another port watches now")

		assert.Equal(s, []string{"blind/stale"}, idsOf(s.judge(2*time.Minute, nil, func(*snapshot.Fabric) {}).Open))
	})
}
