package read_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/sim"
	"pmdaib/internal/snapshot"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

func TestAPulledCableSaysDownAtBothEnds(t *testing.T) {
	for _, cable := range [][2]string{{"leaf3:7", "spine1:3"}, {"leaf1:2", "node02:1"}, {"leaf2:5", "node01:2"}} {
		for _, counted := range []bool{true, false} {
			name := cable[0]
			if !counted {
				name += " with LinkDowned full"
			}
			runAs(t, name, small, func(r *rig) {
				f := r.fabric
				if !counted {
					f.SetModel(sim.ModelWideTraffic)
					f.Port(cable[0]).Add(mad.LinkDowned, 255)
					f.Port(cable[1]).Add(mad.LinkDowned, 255)
				}
				r.collect()
				instances := r.instances()
				f.Port(cable[0]).Pull()
				time.Sleep(2 * noticed)
				for _, end := range cable {
					p := r.port(end)
					assert.True(r, p.State == mad.StateDown && !p.Cabled && p.StateKnown && !p.Silent, "%s: %+v", end, p)
				}
				totals := r.census()
				assert.Equal(r, []uint32{smallLinks - 1, 1, 0}, []uint32{totals.Links, totals.LinksDown, totals.SilentNodes})
				assert.Contains(r, r.differences(), "cable_removed")
				assert.Equal(r, instances, r.instances())

				time.Sleep(10 * time.Minute)
				f.Port(cable[0]).Restore()
				time.Sleep(2 * noticed)
				assert.Equal(r, []string{}, r.differences())
				assert.Equal(r, instances, r.instances())
				r.requireTruth(2 * smallLinks)
			})
		}
	}
}

func TestAFlappingLinkIsRediscoveredAtALimitedRate(t *testing.T) {
	run(t, small, func(r *rig) {
		f := r.fabric
		r.collect("sweep = 100ms")
		flap := func() {
			f.Port("leaf3:7").Pull()
			f.Port("leaf3:7").Restore()
		}
		flap()
		time.Sleep(450 * time.Millisecond)
		assert.False(r, r.port("spine1:3").Cabled, "the cable may have been moved")
		assert.Equal(r, 1, r.discoveries(), "the SM goes first")
		time.Sleep(time.Second)
		assert.Equal(r, 2, r.discoveries())
		for range 200 {
			flap()
			time.Sleep(300 * time.Millisecond)
		}
		assert.InDelta(r, 2+60/2, r.discoveries(), 3)
		time.Sleep(noticed)
		r.requireWhole()
	})
}

func TestADegradedLink(t *testing.T) {
	run(t, small, func(r *rig) {
		f := r.fabric
		r.collect()
		cable := f.Port("leaf1:7")
		cable.Pull()
		cable.Restore()
		cable.SetLink(mad.Link{Width: mad.Width1x, Speed: mad.HDR})
		time.Sleep(noticed)
		for _, end := range []string{"leaf1:7", "spine1:1"} {
			degraded, known := r.port(end).Degraded()
			assert.True(r, degraded && known, end)
		}
		assert.EqualValues(r, 1, r.census().LinksDegraded)
		assert.Equal(r, []string{"width_changed"}, r.differences())
	})
}

func TestASwitchLosesPower(t *testing.T) {
	run(t, small, func(r *rig) {
		f := r.fabric
		r.collect()
		f.Node("leaf3").PowerOff()
		time.Sleep(noticed)
		assert.Equal(r, mad.StateDown, r.port("leaf3:7").State)
		assert.False(r, r.port("node09:1").StateKnown, "nothing shows what became of it")
		totals := r.census()
		assert.Equal(r, []uint32{4, 8, 13, 2}, []uint32{totals.Switches, totals.Hosts, totals.Links, totals.LinksDown})
		time.Sleep(10 * time.Minute)
		f.Node("leaf3").PowerOn()
		time.Sleep(2 * noticed)
		assert.Equal(r, whole, r.census())
		assert.Len(r, sent(r.oneOff(snapshot.PerfData)), 2*smallLinks)
	})
}

func TestTheLocalLinkGoesDownAndComesBack(t *testing.T) {
	run(t, small, func(r *rig) {
		f := r.fabric
		f.StartSM(f.Port("node03:1"))
		r.collect("expire = 10m")
		instances := r.instances()
		f.Origin().Pull()
		time.Sleep(10 * time.Second)
		for range 1200 {
			require.False(r, r.snapshot().Reachable)
			time.Sleep(time.Second)
		}
		assert.LessOrEqual(r, len(sent(r.oneOff(snapshot.PerfData))), 1)
		assert.Equal(r, instances, r.instances(), "nothing expires for our own blindness")
		assert.Less(r, r.Logs.Len(), 12)

		f.Origin().Restore()
		time.Sleep(noticed)
		r.requireWhole()
		assert.Equal(r, []string{}, r.differences())
	})
}

// within waits for a condition, and fails if that takes longer than a limit.
func (r *rig) within(limit time.Duration, what string, holds func() bool) {
	r.Helper()
	start := time.Now()
	for !holds() {
		require.Less(r, time.Since(start), limit, what)
		time.Sleep(250 * time.Millisecond)
	}
}

func TestADeadCableShowsWithinASweepHoweverManyNodesAreHung(t *testing.T) {
	for hung, nodes := range map[int]int{100: 1000, 600: 1000, 2500: 3000} {
		for _, after := range []time.Duration{time.Second, 12 * time.Second, 5 * time.Minute} {
			runAs(t, fmt.Sprintf("%d hung for %v", hung, after), loaded(fatTree(nodes)), func(r *rig) {
				if hung != 600 || after != 12*time.Second {
					testenv.Slow(r.T)
				}
				r.collect()
				for n := range hung {
					r.fabric.Node(fmt.Sprint("node", n+2)).SetSilence(sim.Silent)
				}
				time.Sleep(after)
				for _, name := range []string{"leaf40:30", "leaf39:3", "leaf2:3"} {
					cable := r.fabric.Port(name)
					far := cable.Peer().String()
					cable.Pull()
					r.within(12*time.Second, name, func() bool {
						near, far := r.port(name), r.port(far)
						return near.StateKnown && near.Down() && near.Failed() && far.StateKnown && far.Down()
					})
				}
				assert.EqualValues(r, 3, r.census().LinksDown)
				r.within(time.Minute, "differences", func() bool { return slices.Contains(r.differences(), "cable_removed") })
				r.requireGentle()
			})
		}
	}
}

func TestErrorsPromptALookAtTheLink(t *testing.T) {
	run(t, small, func(r *rig) {
		r.collect()
		r.fabric.Port("leaf1:7").MakeBad()
		r.within(12*time.Second, "degraded", func() bool {
			near, _ := r.port("leaf1:7").Degraded()
			far, _ := r.port("spine1:1").Degraded()
			return near && far
		})
		assert.Equal(r, mad.Width1x, r.port("leaf1:7").Link.Width)
	})
}

func TestFlapsAreCountedOnceAndOutlastAFullLinkDowned(t *testing.T) {
	run(t, small, func(r *rig) {
		cable := r.fabric.Port("leaf2:7")
		cable.Add(mad.LinkDowned, 255)
		r.collect()
		time.Sleep(noticed)
		for range 4 {
			cable.Pull()
			cable.Restore()
		}
		time.Sleep(noticed)
		assert.EqualValues(r, 4, r.port("leaf2:7").Flaps)

		cable.Pull()
		time.Sleep(2 * noticed)
		cable.Restore()
		time.Sleep(2 * noticed)
		for _, end := range []string{"leaf2:7", "spine1:2"} {
			assert.EqualValues(r, 5, r.port(end).Flaps, end)
			assert.True(r, r.port(end).FlapsKnown, end)
		}
	})
}

func TestFlapsHaveNoValueWhileLinkDownedIsFull(t *testing.T) {
	run(t, small, func(r *rig) {
		r.fabric.Port("leaf2:7").Add(mad.LinkDowned, 255)
		r.collect("clear = none")
		assert.False(r, r.port("leaf2:7").FlapsKnown)
		assert.True(r, r.port("spine1:2").FlapsKnown)
	})
}

func TestAQuietLinkThatChangesWithoutASignIsLookedAtInTurn(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		r.collect()
		r.fabric.Port("leaf1:7").SetLink(mad.Link{Width: mad.Width1x, Speed: mad.HDR})
		r.within(25*time.Second, "degraded", func() bool { return r.census().LinksDegraded == 1 })
	})
}

func TestAHostThatIsPluggedInAgainIsReadWithoutWaitingForItsRetry(t *testing.T) {
	for wait := range 3 {
		run(t, small, func(r *rig) {
			r.collect()
			host := r.fabric.Port("node06:1")
			host.Node.SetSilence(sim.Silent)
			time.Sleep(3 * time.Minute)
			host.Pull()
			time.Sleep(time.Duration(20+10*wait) * time.Second)
			host.Node.SetSilence(sim.Answers)
			host.Restore()
			time.Sleep(noticed)
			r.requireTruth(2 * smallLinks)
		})
	}
}

func TestASweepThatSeesTheLocalLinkDownMakesTheFabricUnreachable(t *testing.T) {
	run(t, small, func(r *rig) {
		r.fabric.StartSM(r.fabric.Port("node03:1"))
		r.collect()
		r.fabric.Origin().Pull()
		r.oneOff(snapshot.Traffic)
		time.Sleep(100 * time.Millisecond)
		assert.False(r, r.snapshot().Reachable)
	})
}

func TestALateAnswerDoesNotBringADeadLinkBack(t *testing.T) {
	run(t, small, func(r *rig) {
		cable := r.fabric.Port("leaf1:7")
		r.start(append(r.machine.PortLines(cable), r.machine.FabricLine(0))...)
		time.Sleep(5 * time.Second)
		cable.Node.SetDelay(400 * time.Millisecond)
		r.fetch(snapshot.PortInfo) // It gives up on the answer, which says Active.
		cable.Pull()
		r.oneOff(snapshot.Errors, r.fabric.Port("spine1:1"))
		for range 10 {
			time.Sleep(100 * time.Millisecond)
			assert.True(r, r.port("leaf1:7").Down())
		}
	})
}

func TestLinksAreWatchedWhileASweepWadesThroughHungNodes(t *testing.T) {
	run(t, large, func(r *rig) {
		r.collect("sweep = 1s")
		for _, p := range r.hosts(2, 500) {
			p.Node.SetSilence(sim.Silent)
		}
		time.Sleep(1500 * time.Millisecond)
		r.fabric.Port("leaf20:30").Pull()
		r.within(2*time.Second, "down", func() bool { return r.port("leaf20:30").Down() })
		assert.Contains(r, sent(r.oneOff(snapshot.Traffic)), placeOf(r.fabric.Port("leaf20:31")))
	})
}

func TestALongSweepThatIsAnsweredReadsEachPortOnce(t *testing.T) {
	run(t, large, func(r *rig) {
		r.fabric.SetRoundTrip(9 * time.Millisecond)
		r.start("sweep = 1s", r.machine.FabricLine(0))
		r.within(time.Minute, "swept", func() bool { return len(r.snapshot().Sweeps) > 0 })
		require.Greater(r, r.snapshot().LastSweep().Duration, 500*time.Millisecond, "it must outlast the wait for stragglers")
		const localReadings = 10
		assert.InDelta(r, len(r.fabric.LinkedPorts()), r.fabric.Stats().Count(mad.ClassPMA, mad.AttrPortCountersExtended), localReadings)
	})
}
