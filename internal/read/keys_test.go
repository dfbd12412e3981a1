package read_test

import (
	"fmt"
	"slices"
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

// trialSMPs is how often one trial of a keyed node is sent.
const trialSMPs = 2

func TestProtectedNodeIsSparedFurtherSMPs(t *testing.T) {
	for _, name := range []string{"node02", "node01:1"} {
		run(t, sim.Small, func(r *rig) {
			protected := r.fabric.Port(name)
			protected.Node.SetMKey(0x1234, true)
			protected.Add(mad.SymbolErrors, 9)
			r.watch(protected)
			time.Sleep(10 * time.Second)
			r.fetch(snapshot.PerfData | snapshot.PortInfo)
			violations := protected.Node.KeyViolations()
			assert.LessOrEqual(r, violations, 3*mad.DefaultTries)
			for range 60 {
				time.Sleep(5 * time.Second)
				assert.Less(r, r.fetch(snapshot.PerfData|snapshot.PortInfo), 5*roundTrip)
				assert.EqualValues(r, 9, r.must(protected, mad.SymbolErrors))
			}
			assert.Equal(r, violations+2*trialSMPs, protected.Node.KeyViolations(), "trials after one minute, and after five")
		})
	}
}

func TestProtectedLocalPortIsTriedEverMoreRarely(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		local := r.fabric.Origin()
		local.Node.SetMKey(0x1234, true)
		r.watch(local)
		time.Sleep(time.Minute)
		atFirst := local.Node.KeyViolations()
		time.Sleep(time.Hour)
		assert.Equal(r, 3*trialSMPs, local.Node.KeyViolations()-atFirst, "after 1, 5 and 21 minutes")
		r.fetch(snapshot.Traffic)
		r.must(local, mad.XmitData)
	})
}

func TestKeyedNodesAreTriedOneAtATime(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		violations := r.watchThreeKeyedHosts()
		before := violations()
		for range 120 {
			last := violations()
			time.Sleep(mad.DefaultTimeout / 2)
			assert.LessOrEqual(r, violations()-last, trialSMPs)
		}
		assert.Equal(r, before+3*trialSMPs, violations(), "each has had its trial")
	})
}

// watchThreeKeyedHosts returns once they are known to be keyed. violations counts the SMPs that they have ignored.
func (r *rig) watchThreeKeyedHosts() (violations func() int) {
	keyed := []*sim.Port{r.fabric.Port("node02"), r.fabric.Port("node03"), r.fabric.Port("node04")}
	violations = func() (sum int) {
		for _, p := range keyed {
			sum += p.Node.KeyViolations()
		}
		return sum
	}
	for _, p := range keyed {
		p.Node.SetMKey(0x1234, true)
	}
	r.watch(keyed...)
	time.Sleep(30 * time.Second)
	return violations
}

// queueForTrials returns at the moment when the first of those hosts has been sent its trial.
func (r *rig) queueForTrials() (violations func() int, before int) {
	violations = r.watchThreeKeyedHosts()
	for before = violations(); violations() == before; {
		time.Sleep(100 * time.Millisecond)
	}
	return violations, before
}

func TestANodeThatLeavesTheConfigGetsNoTrial(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		violations, before := r.queueForTrials()
		r.Apply(r.machine.Config(r.machine.PortLines(r.fabric.Origin())...))
		time.Sleep(time.Minute)
		assert.Equal(r, before+trialSMPs, violations(), "only the trial that was under way")
	})
}

func TestTrialsOutlastALossOfTheLocalLink(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		violations, _ := r.queueForTrials()
		r.fabric.Origin().Pull()
		r.fetch(snapshot.PerfData)
		time.Sleep(10 * time.Second)
		before := violations()
		r.fabric.Origin().Restore()
		time.Sleep(time.Minute)
		assert.Equal(r, before+2*trialSMPs, violations(), "the two that were waiting")
	})
}

func TestAHostThatWaitsForItsTrialDoesNotMoveTheCollectorToTheSA(t *testing.T) {
	run(t, small, func(r *rig) {
		r.collect("sweep = 1s")
		deafen := func(names ...string) {
			for _, name := range names {
				host := r.fabric.Port(name)
				host.Node.SetSilence(sim.SilentToSMPs)
				host.Add(mad.SymbolErrors, 1) // This has its GUID asked for.
				time.AfterFunc(25*time.Second, func() { host.Node.SetSilence(sim.Answers) })
			}
		}
		deafen("node07:1")
		time.Sleep(58 * time.Second) // Its trial falls due during the second looks at the others.
		deafen("node02:1", "node03:1", "node04:1", "node05:1")
		time.Sleep(3 * time.Minute)
		assert.Zero(r, r.fabric.Stats().Count(mad.ClassSA, mad.AttrLinkRecord))
	})
}

func TestMKeys(t *testing.T) {
	cases := map[string]func(*sim.Node) bool{
		"all nodes":  func(*sim.Node) bool { return true },
		"all others": func(n *sim.Node) bool { return n.Name() != "node01" },
		"one switch": func(n *sim.Node) bool { return n.Name() == "leaf3" },
		"one host":   func(n *sim.Node) bool { return n.Name() == "node07" },
	}
	for name, keyed := range cases {
		for when, late := range map[string]bool{"from the start": false, "later": true} {
			runAs(t, name+" "+when, small, func(r *rig) {
				f := r.fabric
				lock := func() {
					for _, node := range f.Nodes() {
						if keyed(node) {
							node.SetMKey(0x1234, true)
						}
					}
				}
				violations := func() (sum int) {
					for _, node := range f.Nodes() {
						sum += node.KeyViolations()
					}
					return sum
				}
				if !late {
					lock()
				}
				r.collect()
				lock()
				time.Sleep(7 * time.Minute)
				assert.Equal(r, fabric.FromSA, r.snapshot().Discovery.Topology.Source)
				r.requireWhole()
				settled := violations()
				time.Sleep(30 * time.Minute)
				assert.LessOrEqual(r, violations()-settled, 2*trialSMPs*len(slices.DeleteFunc(f.Nodes(), func(n *sim.Node) bool { return !keyed(n) })), "only trials are left")

				f.Port("leaf3:7").Pull()
				time.Sleep(noticed)
				assert.EqualValues(r, 1, r.census().LinksDown)
			})
		}
	}
}

func TestAHostThatIgnoresSMPsForAWhileDoesNotMoveTheCollectorToTheSA(t *testing.T) {
	for name, deaf := range map[string]time.Duration{"25 s": 25 * time.Second, "10 minutes": 10 * time.Minute} {
		runAs(t, name, small, func(r *rig) {
			r.collect()
			host := r.fabric.Port("node07:1")
			host.Node.SetSilence(sim.SilentToSMPs)
			host.Pull()
			host.Restore()
			time.Sleep(deaf)
			host.Node.SetSilence(sim.Answers)
			time.Sleep(3 * deaf)
			r.requireWhole()
			assert.Equal(r, fabric.FromSMPs, r.snapshot().Discovery.Topology.Source)
			if deaf < time.Minute {
				assert.Zero(r, r.fabric.Stats().Count(mad.ClassSA, mad.AttrLinkRecord), "its tables were never needed")
			}
		})
	}
}

func TestAKeyedSubnetIsNotTriedNodeByNode(t *testing.T) {
	run(t, fatTree(300), func(r *rig) {
		var hosts []*sim.Port
		for n := 2; n < 200; n++ {
			hosts = append(hosts, r.fabric.Port(fmt.Sprintf("node%d:1", n)))
			hosts[len(hosts)-1].Node.SetMKey(0x1234, true)
		}
		r.watch(hosts...)
		time.Sleep(time.Minute)
		r.fetch(snapshot.PerfData)
		tried := 0
		for _, p := range hosts {
			r.must(p, mad.XmitData)
			tried += min(1, p.Node.KeyViolations())
		}
		assert.Less(r, tried, 30)
	})
}

func TestANodeThatSeemedKeyedIsFoundAgainAfterASilence(t *testing.T) {
	run(t, small, func(r *rig) {
		r.collect()
		host := r.fabric.Port("node07:1")
		host.Node.SetSilence(sim.SilentToSMPs)
		host.Add(mad.SymbolErrors, 1) // This has its GUID asked for.
		time.Sleep(noticed)
		host.Node.SetSilence(sim.Silent)
		time.Sleep(noticed)
		r.fabric.NewSM(r.fabric.Port("node03:1"))
		time.Sleep(noticed)
		host.Node.SetSilence(sim.Answers)
		time.Sleep(2 * time.Minute)
		r.requireWhole()
	})
}

func TestASwitchThatGetsAKeyIsSoonSparedFurtherSMPs(t *testing.T) {
	for name, want := range map[string]snapshot.Update{"its ports": snapshot.PortInfo, "its counters": snapshot.Traffic, "as a neighbour": snapshot.PeerTraffic} {
		runAs(t, name, fatTree(60), func(r *rig) {
			leaf := r.fabric.Origin().Peer().Node
			if want == snapshot.PeerTraffic {
				r.watch(r.fabric.Origin())
			} else {
				r.watch(switchPorts(leaf)...)
			}
			r.fetch(want)
			leaf.SetMKey(0x1234, true)
			for range 40 {
				time.Sleep(time.Second)
				r.fetch(want)
			}
			assert.Positive(r, leaf.KeyViolations())
			assert.LessOrEqual(r, leaf.KeyViolations(), 16)
		})
	}
}

func TestRediscoveriesLeaveAKeyedNodeAlone(t *testing.T) {
	run(t, small, func(r *rig) {
		r.collect("rediscover = 3s")
		host := r.fabric.Node("node07")
		host.SetMKey(0x1234, true)
		time.Sleep(25 * time.Second)
		violations := host.KeyViolations()
		r.fabric.Port("node07:1").Pull()
		r.fabric.Port("node07:1").Restore()
		time.Sleep(25 * time.Second)
		assert.Equal(r, violations, host.KeyViolations())
	})
}

func TestWithoutAnSAWhatLiesAroundAKeyedNodeIsStillDiscovered(t *testing.T) {
	run(t, small, func(r *rig) {
		r.fabric.Node("node07").SetMKey(0x1234, true)
		r.collect()
		time.Sleep(2 * time.Minute)
		r.fabric.StopSM()
		time.Sleep(10 * time.Minute)
		assert.True(r, r.snapshot().Reachable)
		assert.Equal(r, fabric.FromSMPs, r.snapshot().Discovery.Topology.Source)
	})
}

func (r *rig) keyEveryNode() {
	for _, node := range r.fabric.Nodes() {
		node.SetMKey(0x1234, true)
	}
}

func TestSweepsAskTheSAOnlyAboutTheSwitchesOfAKeyedSubnet(t *testing.T) {
	run(t, loaded(fatTree(100)), func(r *rig) {
		r.keyEveryNode()
		r.collect()
		time.Sleep(30 * time.Second)
		assert.LessOrEqual(r, r.sentIn(10*time.Second).Count(mad.ClassSA, mad.AttrNodeRecord), int(r.census().Switches)+1)
	})
}

func TestKeyedNodesThatTradeLIDsKeepTheirOwnTotals(t *testing.T) {
	for name, c := range map[string]struct {
		one, other string
		lead       uint64
		swept      bool
	}{
		"a configured host, far behind":      {"node02:1", "node03:1", 1 << 50, false},
		"a configured host, a little behind": {"node02:1", "node03:1", 2 << 20, false},
		"a configured host with 32 bits":     {"node09:1", "node10:1", 2 << 20, false},
		"a configured switch":                {"leaf1:2", "leaf2:2", 2 << 20, false},
		"a swept host":                       {"node02:1", "node03:1", 8 << 20, true},
		"a swept switch":                     {"leaf1:2", "leaf2:2", 2 << 20, true},
	} {
		runAs(t, name, sim.Small, func(r *rig) {
			one, other := r.fabric.Port(c.one), r.fabric.Port(c.other)
			r.keyEveryNode()
			total := func() (uint64, bool) {
				time.Sleep(10 * time.Second)
				if c.swept {
					counters := countersIn(r.snapshot().LastSweep(), one)
					return counters.Totals[mad.XmitData], counters.Read.Has(mad.XmitData)
				}
				r.fetch(snapshot.Traffic)
				return r.value(one, mad.XmitData)
			}
			if c.swept {
				r.collect()
			} else {
				r.watch(one)
			}
			for range 2 {
				total()
			}

			// Both go forward, so that no fall gives the trade away.
			one.Transfer(100 << 20)
			other.Transfer(100<<20 + c.lead)
			require.True(r, r.fabric.SwapLIDs(one, other))
			atOnce, _ := total()
			assert.LessOrEqual(r, atOnce, truth(one, mad.XmitData))
			later, served := total()
			assert.True(r, served)
			assert.Equal(r, truth(one, mad.XmitData), later)
		})
	}
}

func TestBusyKeyedNodesHaveARationOfQuestionsToTheSA(t *testing.T) {
	const perSecond, atOnce = 200, 2000
	run(t, loaded(fatTree(60)), func(r *rig) {
		hosts := r.hosts(2, 40)
		r.keyEveryNode()
		r.collect("sweep = 1s")
		time.Sleep(20 * time.Second)
		// The switches would vouch for the hosts only if they were fetched too.
		fetch := func() (served int) {
			time.Sleep(20 * time.Millisecond)
			for place, total := range sent(r.oneOff(snapshot.Traffic, hosts...)) {
				p := r.simulated(place)
				require.InDelta(r, truth(p, mad.XmitData), total, p.Traffic()/100)
				served++
			}
			return served
		}
		r.fabric.ResetStats()
		start, sweeps := time.Now(), r.snapshot().LastSweep().Count
		require.Equal(r, len(hosts), fetch())
		for range 100 {
			fetch()
		}
		assert.Less(r, fetch(), len(hosts)/2, "the others have no value")
		assert.InDelta(r, atOnce+time.Since(start).Seconds()*perSecond, r.fabric.Stats().Count(mad.ClassSA, mad.AttrNodeRecord), perSecond/2)
		assert.Zero(r, r.Logs.FilterMessageSnippet("no counters from node").Len())

		sweep := r.snapshot().LastSweep()
		require.Greater(r, sweep.Count, sweeps+1)
		for _, p := range r.fabric.LinkedPorts() {
			require.True(r, countersIn(sweep, p).Read.Has(mad.XmitData), "the sweeps have their own ration for %v", p)
		}
		time.Sleep(time.Second)
		assert.Equal(r, len(hosts), fetch())
	})
}

func TestAKeyedNodeIsNotBlamedForAPauseOfTheSA(t *testing.T) {
	run(t, loaded(sim.Small), func(r *rig) {
		host := r.fabric.Port("node02:1")
		host.Node.SetMKey(0x1234, true)
		r.watch(host)
		time.Sleep(10 * time.Second)
		r.fetch(snapshot.Traffic)

		r.fabric.StopSM()
		for range 5 {
			time.Sleep(2 * time.Second)
			r.fetch(snapshot.Traffic)
			_, served := r.value(host, mad.XmitData)
			assert.False(r, served)
		}
		r.fabric.StartSM(r.fabric.Origin())
		time.Sleep(2 * time.Second)
		r.fetch(snapshot.Traffic)
		r.must(host, mad.XmitData)
		assert.Zero(r, r.Logs.FilterMessageSnippet("no counters from node").Len())
	})
}

func TestSweepsOfAKeyedSubnetGoOnWithoutAnSA(t *testing.T) {
	run(t, loaded(fatTree(100)), func(r *rig) {
		idle := r.fabric.Port("node50:1")
		idle.SetLoad(0)
		idle.Peer().SetLoad(0)
		r.keyEveryNode()
		r.collect()
		time.Sleep(90 * time.Second) // The switches have vouched for the adapters all this time.

		r.fabric.StopSM()
		time.Sleep(20 * time.Second)
		before := r.snapshot().LastSweep().Count
		time.Sleep(30 * time.Second)
		sweep := r.snapshot().LastSweep()
		assert.Equal(r, before+3, sweep.Count)
		assert.True(r, countersIn(sweep, idle).Read.Has(mad.XmitData))
		assert.False(r, countersIn(sweep, r.fabric.Port("node51:1")).Read.Has(mad.XmitData))
		assert.Zero(r, r.Logs.FilterMessageSnippet("no counters from node").Len())

		r.fabric.StartSM(r.fabric.Origin())
		time.Sleep(20 * time.Second)
		r.requireTruth(len(r.fabric.LinkedPorts()))
	})
}

func TestAKeyedNodeThatWaitsForTheSAIsNotShownAsSilent(t *testing.T) {
	run(t, loaded(small), func(r *rig) {
		r.keyEveryNode()
		r.collect()
		r.fabric.StopSM()
		// Its silence has the link looked at from the switch, which only the SA can speak for.
		dead := r.fabric.Node("node07")
		dead.SetSilence(sim.Silent)
		time.Sleep(2 * time.Minute)
		for place, p := range r.ports() {
			assert.Equal(r, r.simulated(place).Node == dead, p.Silent, "%v", r.simulated(place))
		}
	})
}

func TestWithoutAnSAAKeyedNodeGetsOnlyItsTrials(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		host := r.fabric.Port("node02:1")
		host.SetLoad(0.1)
		host.Node.SetMKey(0x1234, true)
		r.watch(host)
		time.Sleep(10 * time.Second)
		violations := host.Node.KeyViolations()
		r.fabric.StopSM()
		time.Sleep(3 * time.Minute)
		assert.Equal(r, violations+trialSMPs, host.Node.KeyViolations())

		host.Node.SetMKey(0, false)
		time.Sleep(4 * time.Minute)
		r.fetch(snapshot.Traffic)
		r.must(host, mad.XmitData)
	})
}

func TestANodeThatMissedOneSMPIsNotAvoidedForLong(t *testing.T) {
	run(t, small, func(r *rig) {
		r.collect("rediscover = 3s")
		host := r.fabric.Node("node07")
		host.SetSilence(sim.SilentToSMPs)
		for r.Logs.FilterMessageSnippet("but not SMPs").Len() == 0 {
			time.Sleep(100 * time.Millisecond)
		}
		host.SetSilence(sim.Answers)
		time.Sleep(noticed)
		r.requireWhole()
	})
}

// deafenFirstSwitch has the switch that all SMPs pass through taken for a keyed one.
func (r *rig) deafenFirstSwitch() *sim.Node {
	first := r.fabric.Origin().Peer()
	first.Node.SetSilence(sim.SilentToSMPs)
	first.Add(mad.SymbolErrors, 1) // This has its GUID asked for.
	time.Sleep(noticed)
	require.Equal(r, 1, r.Logs.FilterMessageSnippet("but not SMPs").Len())
	first.Node.SetSilence(sim.Answers)
	return first.Node
}

func TestASwitchThatSeemsKeyedHidesNothingBehindIt(t *testing.T) {
	run(t, loaded(small), func(r *rig) {
		r.collect()
		r.deafenFirstSwitch()
		assert.Zero(r, r.fabric.Stats().Count(mad.ClassSA, mad.AttrLinkRecord), "no discovery has been needed")
		r.fabric.Port("leaf3:7").Pull()
		time.Sleep(noticed)
		r.fabric.Port("leaf3:7").Restore()
		time.Sleep(2 * noticed)
		r.requireWhole()
		time.Sleep(time.Minute)
		assert.Equal(r, fabric.FromSMPs, r.snapshot().Discovery.Topology.Source)
	})
}

func TestWhatAKeyedSwitchHidesIsFoundSoonAfterTheSAIsBack(t *testing.T) {
	testenv.Slow(t)
	run(t, loaded(small), func(r *rig) {
		r.collect()
		r.deafenFirstSwitch().SetSilence(sim.SilentToSMPs)
		r.fabric.StopSM()
		time.Sleep(11 * time.Minute)
		require.EqualValues(r, 1, r.census().Links)
		r.fabric.StartSM(r.fabric.Origin())
		time.Sleep(90 * time.Second)
		r.requireWhole()
	})
}

func TestWhatAKeyedSwitchHidIsFoundWheneverItFallsSilent(t *testing.T) {
	testenv.Slow(t)
	for after := time.Duration(0); after < 6*time.Second; after += time.Second {
		runAs(t, after.String(), loaded(small), func(r *rig) {
			r.collect()
			first := r.deafenFirstSwitch()
			r.fabric.StopSM()
			r.fabric.Port("leaf3:7").Pull()
			time.Sleep(after)
			first.SetSilence(sim.Silent)
			time.Sleep(noticed)
			first.SetSilence(sim.Answers)
			r.fabric.Port("leaf3:7").Restore()
			r.fabric.StartSM(r.fabric.Origin())
			time.Sleep(90 * time.Second)
			r.requireWhole()
		})
	}
}

func TestALongQueueForTrialsDoesNotKeepTheCollectorFromTheSA(t *testing.T) {
	run(t, fatTree(400), func(r *rig) {
		r.collect("sweep = 1s")
		for n := 2; n < 340; n += 2 { // A host that answers comes between any two, so the subnet does not seem keyed.
			keyed := r.fabric.Port(fmt.Sprintf("node%d:1", n))
			keyed.Node.SetMKey(0x1234, true)
			keyed.Add(mad.SymbolErrors, 1) // This has its GUID asked for.
			r.fabric.Port(fmt.Sprintf("node%d:1", n+1)).Add(mad.SymbolErrors, 1)
			time.Sleep(300 * time.Millisecond)
		}
		time.Sleep(time.Minute)
		assert.Equal(r, fabric.FromSA, r.snapshot().Discovery.Topology.Source)
	})
}
