package collector_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/collector"
	"pmdaib/internal/fabric"
	"pmdaib/internal/sim"
	"pmdaib/mad"
)

// noticed is long enough for a sweep to see a change, and a rediscovery to follow.
const noticed = 15 * time.Second

var whole = collector.Totals{Switches: 5, Hosts: 12, Links: smallLinks}

func (r *rig) instances() map[fabric.Place]int32 {
	instances := map[fabric.Place]int32{}
	for place, p := range r.ports() {
		instances[place] = p.Instance
	}
	return instances
}

func (r *rig) requireWhole() {
	r.t.Helper()
	require.True(r.t, r.inTouch())
	require.Equal(r.t, whole, r.totals())
	for _, p := range r.ports() {
		require.True(r.t, p.Logical == mad.StateActive && p.Cabled && !p.InQuestion, p.Name())
	}
	r.requireTruth(2 * smallLinks)
}

func TestASteadyFabricGetsFewSMPsAndNoSets(t *testing.T) {
	for name, traffic := range map[string]float64{"busy": 1e5, "idle": 0} {
		bubble(t, name, func(t *testing.T) {
			f := small()
			f.SetModel(sim.ModelWideTraffic) // a node with 32-bit traffic counters is confirmed at each reading
			for _, p := range f.LinkedPorts() {
				p.SetTraffic(traffic)
			}
			r := start(t, f)
			r.requireWhole()
			f.ResetStats()
			time.Sleep(4 * time.Minute)
			perSweep := 5 // the local port, and four GUIDs
			if traffic == 0 {
				perSweep += 8
			}
			assert.LessOrEqual(t, f.Stats().SMPs, 24*perSweep)
			assert.Zero(t, f.Stats().Sets+f.Stats().SAQueries)
			assert.Equal(t, 1, r.discoveries())
			time.Sleep(time.Minute)
			assert.Equal(t, 2, r.discoveries())
			assert.Empty(t, r.logs.All())
		})
	}
}

func TestAPulledCableSaysDownAtBothEnds(t *testing.T) {
	for _, cable := range [][2]string{{"leaf3:7", "spine1:3"}, {"leaf1:2", "node02:1"}, {"leaf2:5", "node01:2"}} {
		for _, counted := range []bool{true, false} {
			name := cable[0]
			if !counted {
				name += " with LinkDowned full"
			}
			bubble(t, name, func(t *testing.T) {
				f := small()
				if !counted {
					f.SetModel(sim.ModelWideTraffic)
					f.Port(cable[0]).Add(mad.LinkDowned, 255)
					f.Port(cable[1]).Add(mad.LinkDowned, 255)
				}
				r := start(t, f)
				instances := r.instances()
				f.Port(cable[0]).Pull()
				time.Sleep(2 * noticed)
				for _, end := range cable {
					p := r.port(end)
					assert.True(t, p.Logical == mad.StateDown && !p.Cabled && !p.InQuestion && !p.Silent(), "%s: %+v", end, p)
				}
				totals := r.totals()
				assert.Equal(t, []uint32{smallLinks - 1, 1, 0}, []uint32{totals.Links, totals.LinksDown, totals.SilentNodes})
				assert.Contains(t, r.differences(), "cable_removed")
				assert.Equal(t, instances, r.instances())

				time.Sleep(10 * time.Minute)
				f.Port(cable[0]).Restore()
				time.Sleep(2 * noticed)
				assert.Equal(t, []string{}, r.differences())
				assert.Equal(t, instances, r.instances())
				r.requireTruth(2 * smallLinks)
			})
		}
	}
}

func TestAFlappingLinkIsRediscoveredAtALimitedRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := small()
		r := start(t, f, "sweep = 100ms")
		flap := func() {
			f.Port("leaf3:7").Pull()
			f.Port("leaf3:7").Restore()
		}
		flap()
		time.Sleep(450 * time.Millisecond)
		assert.True(t, r.port("spine1:3").InQuestion)
		assert.Equal(t, 1, r.discoveries(), "the SM goes first")
		time.Sleep(time.Second)
		assert.Equal(t, 2, r.discoveries())
		for range 200 {
			flap()
			time.Sleep(300 * time.Millisecond)
		}
		assert.InDelta(t, 2+60/2, r.discoveries(), 3)
		time.Sleep(noticed)
		r.requireWhole()
	})
}

func TestADegradedLink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := small()
		r := start(t, f)
		cable := f.Port("leaf1:7")
		cable.Pull()
		cable.Restore()
		cable.SetLink(mad.Link{Width: mad.Width1x, Speed: mad.HDR})
		time.Sleep(noticed)
		assert.True(t, r.port("leaf1:7").Degraded && r.port("spine1:1").Degraded)
		assert.EqualValues(t, 1, r.totals().LinksDegraded)
		assert.Equal(t, []string{"width_changed"}, r.differences())
	})
}

func TestASilentSwitch(t *testing.T) {
	for _, name := range []string{"spine2", "leaf3"} {
		bubble(t, name, func(t *testing.T) {
			f := small()
			r := start(t, f)
			instances := r.instances()
			f.Node(name).SetSilence(sim.Silent)
			for _, wait := range []time.Duration{noticed, 20 * time.Minute} {
				time.Sleep(wait)
				own := 0
				for place, p := range r.ports() {
					if place.Node == f.Node(name).GUID {
						own++
					}
					assert.Equal(t, place.Node == f.Node(name).GUID, p.Silent(), p.Name())
					assert.NotEqual(t, mad.StateDown, p.Logical, p.Name())
				}
				r.requireTruth(2*smallLinks - own)
				assert.EqualValues(t, 1, r.totals().SilentNodes)
				assert.Zero(t, r.totals().LinksDown)
				assert.Subset(t, []string{"unreachable"}, r.differences())
			}
			f.Node(name).SetSilence(sim.Answers)
			time.Sleep(time.Minute)
			r.requireWhole()
			assert.Equal(t, instances, r.instances())
		})
	}
}

func TestASwitchLosesPower(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := small()
		r := start(t, f)
		f.Node("leaf3").PowerOff()
		time.Sleep(noticed)
		assert.Equal(t, mad.StateDown, r.port("leaf3:7").Logical)
		assert.Zero(t, r.port("node09:1").Logical, "nothing shows what became of it")
		totals := r.totals()
		assert.Equal(t, []uint32{4, 8, 13, 2}, []uint32{totals.Switches, totals.Hosts, totals.Links, totals.LinksDown})
		time.Sleep(10 * time.Minute)
		f.Node("leaf3").PowerOn()
		time.Sleep(2 * noticed)
		assert.Equal(t, whole, r.totals())
		assert.Len(t, r.fetch(1).values, 2*smallLinks)
	})
}

func TestANewSMWithNewLIDs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := small()
		f.SetVariedLoad(1e-5, 1)
		r := start(t, f)
		instances := r.instances()
		assert.Equal(t, "node01", locked(r, r.Manager).Name)
		f.NewSM(f.Port("node05:1"))
		r.requireTruth(2 * smallLinks)
		time.Sleep(noticed)
		sm := f.Port("node05:1")
		assert.Equal(t, collector.Manager{LID: sm.LID(), Known: true, GUID: sm.GUID, Name: "node05", Changes: 1}, locked(r, r.Manager))
		assert.Equal(t, f.Port("node12:1").LID(), r.port("node12:1").LID)
		assert.Equal(t, instances, r.instances())
		r.requireWhole()
	})
}

func TestVanishedNodesExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := small()
		r := start(t, f, "expire = 1h")
		instance := r.port("node02:1").Instance
		f.Node("node02").PowerOff()
		time.Sleep(55 * time.Minute)
		assert.Equal(t, mad.StateDown, r.port("node02:1").Logical)
		time.Sleep(11 * time.Minute)
		assert.NotContains(t, r.ports(), placeOf(f.Port("node02:1")))
		assert.Equal(t, mad.StateDown, r.port("leaf1:2").Logical)
		f.Node("node02").PowerOn()
		time.Sleep(2 * noticed)
		assert.Equal(t, instance, r.port("node02:1").Instance)
	})
}

func TestNoSMAtTheStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := small()
		f.Unconfigure()
		r := start(t, f)
		time.Sleep(20 * time.Minute)
		assert.Len(t, r.ports(), 2*smallLinks)
		assert.Equal(t, mad.StateInit, r.port("leaf1:7").Logical)
		assert.Empty(t, r.fetch(1).values)
		assert.Nil(t, r.differences(), "no baseline yet")
		assert.Less(t, r.discoveries(), 20)
		assert.Less(t, r.logs.Len(), 3)

		f.StartSM(f.Port("node03:1"))
		time.Sleep(noticed)
		r.requireWhole()
		assert.Equal(t, []string{}, r.differences())
	})
}

func TestTheLocalLinkGoesDownAndComesBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := small()
		f.StartSM(f.Port("node03:1"))
		r := start(t, f, "expire = 10m")
		instances := r.instances()
		f.Origin().Pull()
		time.Sleep(10 * time.Second)
		for range 1200 {
			require.False(t, r.inTouch())
			time.Sleep(time.Second)
		}
		assert.LessOrEqual(t, len(r.fetch(1).values), 1)
		assert.Equal(t, instances, r.instances(), "nothing expires for our own blindness")
		assert.Less(t, r.logs.Len(), 6)

		f.Origin().Restore()
		time.Sleep(noticed)
		r.requireWhole()
		assert.Equal(t, []string{}, r.differences())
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
			bubble(t, name+" "+when, func(t *testing.T) {
				f := small()
				lock := func() {
					for _, node := range f.Nodes() {
						if keyed(node) {
							node.SetMKey(0x1234, true)
						}
					}
				}
				violations := func() (sum int) {
					for _, node := range f.Nodes() {
						sum += node.MKeyViolations()
					}
					return sum
				}
				if !late {
					lock()
				}
				r := start(t, f)
				lock()
				time.Sleep(6 * time.Minute)
				assert.Equal(t, fabric.FromSA, locked(r, func() fabric.Source {
					topology, _ := r.Topology()
					return topology.Source
				}))
				r.requireWhole()
				settled := violations()
				time.Sleep(30 * time.Minute)
				assert.Equal(t, settled, violations(), "SMPs have stopped")

				f.Port("leaf3:7").Pull()
				time.Sleep(noticed)
				assert.EqualValues(t, 1, r.totals().LinksDown)
			})
		}
	}
}
