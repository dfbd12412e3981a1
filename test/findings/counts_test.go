package findings

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/analysis/diagnose"
	"pmdaib/internal/finding"
	"pmdaib/internal/sim"
	"pmdaib/internal/snapshot"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

func TestThresholdsAreRates(t *testing.T) {
	testenv.Slow(t)
	for _, c := range []struct {
		counter   mad.Counter
		kind      finding.Kind
		perMinute float64
		config    string
	}{
		{mad.SymbolErrors, finding.LinkErrors, 10, ""},
		{mad.SymbolErrors, finding.LinkErrors, 10, "sweep = 2s"},
		{mad.SymbolErrors, finding.LinkErrors, 10, "sweep = 2m"},
		{mad.SymbolErrors, finding.LinkErrors, 600, "max_symbol_errors = 600/m"},
		{mad.RcvErrors, finding.LinkErrors, 1, ""},
		{mad.LinkErrorRecovery, finding.LinkErrors, 0.2, ""},
		{mad.XmitDiscards, finding.Discards, 10, ""},
	} {
		run(t, fmt.Sprint(c.counter, " ", c.config), sim.Small, func(s *site) {
			s.forgetful = true
			port := s.fabric.Port("leaf2:2")
			s.collect(c.config, "hold = 15m")
			port.SetRate(c.counter, 0.95*c.perMinute/60)
			time.Sleep(time.Duration(min(30, max(5, 10/c.perMinute))) * time.Minute)
			require.Zero(s, s.opened(), describe(s.open()))
			port.SetRate(c.counter, max(1.3*c.perMinute, c.perMinute+min(2, c.perMinute))/60)
			time.Sleep(time.Duration(max(4, 2/c.perMinute)) * time.Minute)
			assert.Equal(s, finding.Warning, s.expect(linkID(c.kind, port))[0].Severity)
		})
	}
}

func TestABurstStaysForTheHoldAndSaysWhichEndHadIt(t *testing.T) {
	run(t, "40,000 symbol errors", sim.Small, func(s *site) {
		port := s.fabric.Port("node06:1")
		s.collect("hold = 5m")
		port.Add(mad.SymbolErrors, 40_000)
		time.Sleep(promptly)
		f := s.expect(linkID(finding.LinkErrors, port))[0]
		assert.Equal(s, finding.Critical, f.Severity)
		assert.Equal(s, "The link from leaf2 port 2 to node06 port 1 has errors.", f.Text)
		assert.Equal(s, []finding.Figure{{Name: "symbol_errors", Value: 40_000, Text: "40,000 symbol errors at node06 port 1 in 10s; the limit is 10 in 1m"}}, f.Evidence)

		time.Sleep(3 * time.Minute)
		port.Peer().Add(mad.RcvErrors, 5)
		time.Sleep(4 * time.Minute)
		later := s.expect(f.ID)[0]
		assert.Equal(s, f.Since, later.Since)
		assert.Equal(s, finding.Critical, later.Severity)
		assert.Equal(s, "receive_errors", later.Evidence[0].Name)
		time.Sleep(time.Minute + promptly)
		s.expect()
	})
}

func TestSteadyErrorsOutlastASlowSweep(t *testing.T) {
	run(t, "longer than the hold", sim.Small, func(s *site) {
		s.fabric.SetLoad(0)
		s.collect("sweep = 5m")
		s.fabric.Port("leaf1:2").SetRate(mad.SymbolErrors, 1)
		time.Sleep(time.Hour)
		assert.Equal(s, 1, s.opened())
	})
}

func TestErrorsAreFoundBesideAnotherToolsClears(t *testing.T) {
	run(t, "every sweep", sim.Small, func(s *site) {
		port := s.fabric.Port("node06:1")
		s.collect()
		for range 3 {
			port.Clear(mad.TrafficCounters)
			port.Add(mad.SymbolErrors, 8)
			time.Sleep(sweep)
		}
		s.expect(linkID(finding.LinkErrors, port))
	})
}

func TestUncorrectableBlocksAreErrors(t *testing.T) {
	for _, mode := range []sim.FECMode{sim.FirecodeFEC, sim.RSFEC} {
		run(t, fmt.Sprint("mode ", mode), sim.Small, func(s *site) {
			port := s.fabric.Port("leaf1:2")
			port.SetFEC(mode)
			port.SetFieldRate(mad.ExtendedSpeedsRSFEC, mad.RSCorrectableBlocks, 1000)
			s.collect("fabric_lanes = on")
			time.Sleep(promptly)
			s.expect()
			port.AddField(mad.ExtendedSpeeds, mad.LaneUncorrectableBlocks+2, 1)
			port.AddField(mad.ExtendedSpeedsRSFEC, mad.RSUncorrectableBlocks, 1)
			time.Sleep(promptly)
			assert.Equal(s, "uncorrectable_blocks", s.expect(linkID(finding.LinkErrors, port))[0].Evidence[0].Name)
		})
	}
}

// addBlocks adds uncorrectable ones, whichever layout the port has.
func addBlocks(port *sim.Port, count uint64) {
	port.AddField(mad.ExtendedSpeeds, mad.LaneUncorrectableBlocks+2, count)
	port.AddField(mad.ExtendedSpeedsRSFEC, mad.RSUncorrectableBlocks, count)
}

func TestUncorrectableBlocksAreReadInTurns(t *testing.T) {
	testenv.Slow(t)
	const inTurn = snapshot.BlocksInterval + promptly
	for _, mode := range []sim.FECMode{sim.FirecodeFEC, sim.RSFEC} {
		run(t, fmt.Sprint("mode ", mode), sim.Small, func(s *site) {
			s.forgetful = true
			port, rebooted := s.fabric.Port("leaf1:2"), s.fabric.Port("leaf2:2")
			for _, p := range s.fabric.LinkedPorts() {
				p.SetFEC(mode)
				p.AddField(mad.ExtendedSpeedsRSFEC, mad.RSCorrectableBlocks, 1<<40)
				p.AddField(mad.ExtendedSpeeds, mad.LaneCorrectableBlocks, 1<<40)
			}
			s.collect("hold = 15m")
			time.Sleep(inTurn)
			s.expect()
			latest := s.collectors[0].Collectors()[0].Snapshot
			assert.Empty(s, latest().Optional, "a link without any costs no memory")

			rebooted.Peer().Node.Reboot()
			addBlocks(rebooted, 500)
			addBlocks(port, 1)
			time.Sleep(inTurn)
			evidence := s.expect(linkID(finding.LinkErrors, port))[0].Evidence[0]
			assert.Equal(s, "1 uncorrectable FEC blocks at leaf1 port 2 in 5m10s; the limit is 0 in 10m", evidence.Text)
			for _, slot := range latest().Ports.Listed {
				assert.False(s, latest().Saturated(slot), "corrected blocks fill their counter on any link")
			}

			time.Sleep(inTurn)
			addBlocks(rebooted, 1)
			time.Sleep(inTurn)
			s.expect(linkID(finding.LinkErrors, port), linkID(finding.LinkErrors, rebooted))
		})
	}
}

func TestAFullCounterOfUncorrectableBlocksHidesNoLaterFault(t *testing.T) {
	testenv.Slow(t)
	for name, collect := range map[string]func(*site){
		"one collector": func(s *site) { s.collect() },
		"shared cables": func(s *site) { s.shareSmall() },
	} {
		run(t, name, sim.Small, func(s *site) {
			s.forgetful = true
			collect(s)
			time.Sleep(snapshot.BlocksInterval / 2) // The collector that judges a shared cable then reads it before the one that clears it.
			var ports []*sim.Port
			var want []string
			for i := 5; i <= 7; i++ {
				host := s.fabric.Port(fmt.Sprintf("node%02d:1", i))
				addBlocks(host.Peer(), 1<<32)
				ports, want = append(ports, host.Peer()), append(want, linkID(finding.LinkErrors, host))
			}
			time.Sleep(2*snapshot.BlocksInterval + hold + promptly)
			s.expect()
			for _, port := range ports {
				addBlocks(port, 1)
			}
			seen := map[string]bool{}
			for range snapshot.BlocksInterval/sweep + 2 {
				time.Sleep(sweep)
				for _, f := range s.open() {
					seen[f.ID] = true
				}
			}
			assert.ElementsMatch(s, want, slices.Collect(maps.Keys(seen)))
		})
	}
}

func TestBlocksFromAHostsStartAreNoErrors(t *testing.T) {
	testenv.Slow(t)
	for name, silence := range map[string]time.Duration{"it forgets its loss of the link": 0, "it misses its turn": snapshot.BlocksInterval + time.Minute} {
		run(t, name, sim.Small, func(s *site) {
			s.forgetful = true
			port := s.fabric.Port("node05:1")
			port.SetFEC(sim.RSFEC)
			s.collect("hold = 15m")
			time.Sleep(snapshot.BlocksInterval + time.Minute)
			port.Node.Reboot()
			port.AddField(mad.ExtendedSpeeds, mad.LaneUncorrectableBlocks, 50)
			port.AddField(mad.ExtendedSpeedsRSFEC, mad.RSUncorrectableBlocks, 50)
			port.Node.SetSilence(sim.Silent)
			time.Sleep(silence)
			port.Node.SetSilence(sim.Answers)
			time.Sleep(2 * snapshot.BlocksInterval)
			s.expect()

			port.AddField(mad.ExtendedSpeeds, mad.LaneUncorrectableBlocks, 1)
			port.AddField(mad.ExtendedSpeedsRSFEC, mad.RSUncorrectableBlocks, 1)
			time.Sleep(snapshot.BlocksInterval + promptly)
			s.expect(linkID(finding.LinkErrors, port))
		})
	}
}

// shareSmall starts three collectors at leaf1, and returns the ports of the other leaves' hosts.
func (s *site) shareSmall() (hosts []*sim.Port) {
	s.forgetful = true
	s.share(s.fabric.Origin(), s.fabric.Port("node02:1"), s.fabric.Port("node03:1"))
	time.Sleep(3 * sweep)
	for i := 5; i <= 12; i++ {
		hosts = append(hosts, s.fabric.Port(fmt.Sprintf("node%02d:1", i)))
	}
	return hosts
}

func TestOneCollectorJudgesASharedCable(t *testing.T) {
	testenv.Slow(t)
	run(t, "flaps, and the brief losses that follow", sim.Small, func(s *site) {
		hosts := s.shareSmall()
		var want []string
		for _, host := range hosts {
			want = append(want, linkID(finding.LinkFlapping, host))
		}
		for range 8 {
			for _, host := range hosts {
				bounce(host, 1)
			}
			time.Sleep(promptly)
		}
		s.expect(want...)
		for _, host := range hosts {
			host.Pull()
		}
		time.Sleep(2 * promptly)
		s.expect(want...)
	})
	run(t, "errors at the switch while the host hangs", sim.Small, func(s *site) {
		hosts := s.shareSmall()
		var want []string
		for _, host := range hosts {
			host.Node.SetSilence(sim.Silent)
			want = append(want, nodeID(finding.NodeSilent, host.Node), linkID(finding.LinkErrors, host))
		}
		time.Sleep(15 * time.Minute)
		for _, host := range hosts {
			host.Peer().Add(mad.SymbolErrors, 500)
		}
		time.Sleep(promptly)
		s.expect(want...)
	})
	run(t, "errors at either end, or both", fatTree(60), func(s *site) {
		s.forgetful = true
		s.share(s.fabric.Origin(), s.fabric.Port("node2:1"), s.fabric.Port("node50:1"))
		ports := s.fabric.LinkedPorts()
		for round, erring := range []func(*sim.Port) bool{
			func(p *sim.Port) bool { return p.Node.GUID < p.Peer().Node.GUID },
			func(p *sim.Port) bool { return p.Node.GUID > p.Peer().Node.GUID },
			func(*sim.Port) bool { return true },
		} {
			want := map[string]bool{}
			for _, port := range ports {
				if erring(port) {
					port.Add(mad.SymbolErrors, 100)
					want[linkID(finding.LinkErrors, port)] = true
				}
			}
			time.Sleep(promptly)
			for _, f := range s.expect(slices.Collect(maps.Keys(want))...) {
				assert.Len(s, f.Evidence, 1+round/2)
			}
			time.Sleep(hold + promptly)
			s.expect()
			for _, key := range []mad.Key{5, 0} { // Each collector must take the switch up again after its silence.
				s.fabric.Node("leaf2").SetPMKey(key)
				time.Sleep(45 * time.Second)
			}
		}
	})
}

func TestSharingACableCostsFewQueries(t *testing.T) {
	var queries [2]int
	for i, collectors := range []int{1, 3} {
		run(t, fmt.Sprint(collectors, " collectors"), fatTree(200), func(s *site) {
			s.forgetful = true
			at := slices.DeleteFunc(s.fabric.LinkedPorts(), func(p *sim.Port) bool { return p.Node.IsSwitch() })
			s.fabric.SetModel(sim.ModelWideTraffic) // XmitWait then moves a switch's sum of narrow counters.
			for _, port := range s.fabric.LinkedPorts() {
				port.SetRate(mad.XmitWait, 1000)
			}
			s.share(at[:collectors]...)
			s.fabric.ResetStats()
			time.Sleep(time.Minute)
			for _, node := range s.fabric.Nodes() {
				_, count := node.Received()
				queries[i] += count
			}
		})
	}
	t.Log(queries)
	assert.Greater(t, queries[1], queries[0])
	assert.Less(t, queries[1], queries[0]*115/100)
}

func TestASwitchThatRestartsBetweenSweepsIsFound(t *testing.T) {
	testenv.Slow(t)
	run(t, "and neither a clear nor its cables pass for that", sim.Small, func(s *site) {
		s.forgetful = true
		leaf := s.fabric.Node("leaf3")
		s.collect()
		for _, port := range portsOf(leaf) {
			bounce(port, 1)
		}
		time.Sleep(promptly)
		for _, port := range portsOf(leaf) {
			port.Clear(mad.AllCounters)
		}
		leaf.Port(1).Peer().Node.Reboot()
		time.Sleep(11 * time.Minute)
		require.Zero(s, s.opened(), describe(s.open()))

		leaf.Reboot()
		time.Sleep(promptly)
		f := s.expect(nodeID(finding.SwitchDown, leaf) + "/restarted")[0]
		assert.Equal(s, "Switch leaf3 has restarted.", f.Text)
		time.Sleep(11 * time.Minute)
		s.expect()
	})
	run(t, "with the hosts of its rack", sim.Small, func(s *site) {
		s.forgetful = true
		s.collect()
		for _, name := range []string{"leaf3", "node09", "node10", "node11", "node12"} {
			s.fabric.Node(name).Reboot()
		}
		time.Sleep(promptly)
		s.expect(nodeID(finding.SwitchDown, s.fabric.Node("leaf3")) + "/restarted")
	})
	run(t, "with its neighbour, among several collectors", sim.Small, func(s *site) {
		s.shareSmall()
		leaf, spine := s.fabric.Node("leaf3"), s.fabric.Node("spine2")
		leaf.Reboot()
		spine.Reboot()
		time.Sleep(promptly)
		s.expect(nodeID(finding.SwitchDown, leaf)+"/restarted", nodeID(finding.SwitchDown, spine)+"/restarted")
	})
	run(t, "but not in a clear of the whole fabric and two loose cables", sim.Small, func(s *site) {
		s.forgetful = true
		s.collect()
		for _, port := range s.fabric.LinkedPorts() {
			port.Clear(mad.AllCounters)
		}
		bounce(s.fabric.Port("leaf2:1"), 1)
		bounce(s.fabric.Port("leaf2:2"), 1)
		time.Sleep(promptly)
		s.expect()
	})
}

func TestOldErrorsAreFoundOnce(t *testing.T) {
	run(t, "first start", sim.Small, func(s *site) {
		many, few, rebooted := s.fabric.Port("leaf3:2"), s.fabric.Port("leaf3:3"), s.fabric.Port("leaf1:3")
		many.Add(mad.SymbolErrors, 40_000)
		few.Add(mad.SymbolErrors, 600)
		few.Add(mad.LocalLinkIntegrityErrors, 2)
		for range 50 {
			rebooted.Peer().Node.Reboot()
			rebooted.Add(mad.XmitDiscards, 100)
		}
		s.collect()
		f := s.expect(linkID(finding.LinkErrors, many))[0]
		assert.Equal(s, finding.Warning, f.Severity)
		assert.Contains(s, f.Evidence[0].Text, "40,000 symbol errors at leaf3 port 2 were on the counter")
		time.Sleep(hold)

		s.collect()
		s.expect()

		s.collectors[0].stop()
		many.Add(mad.SymbolErrors, 700)
		s.collect()
		assert.EqualValues(s, 700, s.expect(f.ID)[0].Evidence[0].Value, "those that came while nothing watched")
	})
}

func TestTwoLossesAreNoFlapping(t *testing.T) {
	run(t, "and a third is", sim.Small, func(s *site) {
		port := s.fabric.Port("spine1:2")
		s.collect()
		for range 2 {
			bounce(port, 1)
			time.Sleep(4 * time.Minute)
		}
		require.Zero(s, s.opened())
		bounce(port, 1)
		time.Sleep(promptly)
		s.expect(linkID(finding.LinkFlapping, port))
	})
}

func TestFlapsAreFoundWhereTheFarCounterIsFull(t *testing.T) {
	run(t, "with no clears", sim.Small, func(s *site) {
		port := s.fabric.Port("leaf2:2")
		port.Peer().Add(mad.LinkDowned, 255)
		s.collect("clear = none")
		time.Sleep(3 * sweep)
		bounce(port, 3)
		time.Sleep(promptly)
		s.expect("blind/saturated", linkID(finding.LinkFlapping, port))
	})
}

func TestAStormIsBounded(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	run(t, "errors on every link", fatTree(4500), func(s *site) {
		s.collect()
		linked := s.fabric.LinkedPorts()
		require.Greater(s, len(linked)/2, diagnose.MaxOfOneKind)
		for _, port := range linked {
			port.Add(mad.SymbolErrors, 100)
		}
		time.Sleep(promptly)
		open := s.open()
		require.Len(s, open, diagnose.MaxOfOneKind+1)
		assert.Equal(s, "link_errors/more", open[0].ID)
		assert.EqualValues(s, len(linked)/2-diagnose.MaxOfOneKind, open[0].Evidence[0].Value)

		pulled := s.fabric.Port("node70:1")
		id := linkID(finding.LinkDown, pulled)
		pulled.Pull()
		time.Sleep(promptly)
		assert.Equal(s, id, s.open()[0].ID, "a storm of one kind hides no other")
		time.Sleep(hold)
		s.expect(id)
	})
}

func TestBlocksFromWhileTheCollectorWasStoppedAreNotTakenForNew(t *testing.T) {
	testenv.Slow(t)
	run(t, "with a carry or without", sim.Small, func(s *site) {
		s.forgetful = true
		cleared, other := s.fabric.Port("leaf1:2"), s.fabric.Port("leaf2:2")
		s.collect()
		addBlocks(cleared, 1)
		time.Sleep(snapshot.BlocksInterval + promptly)
		cleared.ClearFields(mad.ExtendedSpeedsRSFEC, ^uint64(0))
		time.Sleep(3*snapshot.BlocksInterval + hold)
		s.expect()

		s.collectors[0].stop()
		addBlocks(cleared, 1)
		addBlocks(other, 1)
		time.Sleep(7 * 24 * time.Hour)
		s.collect()
		for range snapshot.BlocksInterval/sweep + 2 {
			time.Sleep(sweep)
			s.expect()
		}
	})
}
