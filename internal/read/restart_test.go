package read_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/read"
	"pmdaib/internal/sim"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

func (r *rig) failed() (names []string) {
	for place, p := range r.ports() {
		if p.StateKnown && p.Failed() {
			names = append(names, r.simulated(place).String())
		}
	}
	return names
}

func TestFailedOutlastsARestartButNotANewBaseline(t *testing.T) {
	run(t, small, func(r *rig) {
		r.collect()
		// The second cable is in no baseline, so only the saved links can tell of it.
		r.fabric.Port("leaf1:6").Connect(r.fabric.Port("spine1:6"))
		time.Sleep(6 * time.Minute)
		r.fabric.Port("leaf1:6").Pull()
		r.fabric.Port("node06:1").Pull()
		time.Sleep(noticed)
		failed, changed := []string{"leaf1:6", "spine1:6", "leaf2:2", "node06:1"}, r.port("leaf1:6").Changed
		for range 2 {
			assert.ElementsMatch(r, failed, r.failed())
			assert.EqualValues(r, 2, r.census().LinksDown)
			assert.EqualValues(r, 1, r.port("leaf1:6").Flaps)
			assert.Equal(r, changed, r.port("leaf1:6").Changed)
			r.collect()
		}

		assert.Regexp(r, `^links down: 2 \(.*leaf2:2 to node06:1.*\); nodes gone: 1 \(node06\); differences: 2$`, r.snapshot().Unaccepted())
		require.NoError(r, r.collector().AcceptBaseline(r.Context()))
		assert.Contains(r, r.Logs.FilterMessageSnippet("new baseline").All()[0].ContextMap()["accepted"], "node06")
		for range 2 {
			assert.Empty(r, r.failed())
			assert.Zero(r, r.census().LinksDown)
			r.collect()
		}
	})
}

func TestAReplacedLeafLeavesNothingFailedOnceAccepted(t *testing.T) {
	run(t, small, func(r *rig) {
		r.collect()
		old, spare := r.fabric.Node("leaf3"), r.fabric.AddNode(sim.NodeSpec{Name: "spare", Type: mad.NodeSwitch, Ports: 8})
		for number := 1; number <= old.PortCount(); number++ {
			if far := old.Port(number).Peer(); far != nil {
				far.Connect(spare.Port(number))
			}
		}
		time.Sleep(time.Minute)
		assert.Len(r, r.failed(), 6)
		require.NoError(r, r.collector().AcceptBaseline(r.Context()))
		assert.Empty(r, r.failed())
		r.requireTruth(2 * smallLinks)
	})
}

func TestWhatHappensWhileTheAgentIsStoppedIsCounted(t *testing.T) {
	run(t, small, func(r *rig) {
		r.collect()
		r.Stop()
		for range 3 {
			r.fabric.Port("leaf1:7").Pull()
			r.fabric.Port("leaf1:7").Restore()
		}
		r.fabric.Port("leaf2:8").Pull()
		r.collect()
		assert.EqualValues(r, 3, r.port("leaf1:7").Flaps)
		assert.EqualValues(r, 1, r.port("leaf2:8").Flaps)
		assert.Zero(r, r.port("leaf1:8").Flaps)
		assert.ElementsMatch(r, []string{"leaf2:8", "spine2:2"}, r.failed())
	})
}

func TestSweepsBeginFromTheSavedTopologyAndServeNothingStale(t *testing.T) {
	run(t, loaded(fatTree(300)), func(r *rig) {
		r.collect()
		r.Stop()
		r.fabric.Port("leaf2:30").Pull()
		r.fabric.SwapLIDs(r.fabric.Port("node20:1"), r.fabric.Port("node40:1"))
		r.stallDiscovery()
		r.start(r.machine.FabricLine(0))
		time.Sleep(500 * time.Millisecond)
		require.Zero(r, r.discoveries())
		require.True(r, r.snapshot().Reachable)
		known := 0
		for place, p := range r.ports() {
			if p.StateKnown {
				known++
				assert.Equal(r, r.simulated(place).Peer() == nil, p.Down(), "%v", r.simulated(place))
			}
		}
		assert.Equal(r, len(r.ports())-2, known, "all but the two whose LIDs are lost")
		assert.Nil(r, r.differences(), "nothing has been compared yet")
	})
}

func TestTheFirstSweepReadsLeavesFirstAndSpinesAmongTheAdapters(t *testing.T) {
	run(t, fatTree(700), func(r *rig) {
		var (
			mu       sync.Mutex
			answered []mad.LID
		)
		r.restartAfter(func() {
			r.fabric.Port("node30:1").Pull()
			r.sift(func(header mad.Header, packet *mad.Packet) bool {
				mu.Lock()
				defer mu.Unlock()
				if header.Class == mad.ClassPMA && header.Attribute == mad.AttrClassPortInfo {
					answered = append(answered, packet.LID)
				}
				return false
			})
		})
		assert.Zero(r, r.Logs.FilterMessage("no counters from node").Len(), "its leaf has shown the adapter to be gone")
		mu.Lock()
		defer mu.Unlock()
		turn := func(port string) int { return slices.Index(answered, r.fabric.Port(port).LID()) }
		spines := 0
		for _, node := range r.fabric.Nodes() {
			if strings.HasPrefix(node.Name(), "spine") && turn(node.Name()+":1") > len(answered)/2 {
				spines++
			}
		}
		assert.Positive(r, spines)
	})
}

func TestASavedTopologyOfAnotherPortIsNotUsed(t *testing.T) {
	run(t, small, func(r *rig) {
		r.collect()
		r.Stop()
		other, err := sim.FatTree(30)
		require.NoError(r, err)
		other.SetRoundTrip(roundTrip)
		r.machine.Adapters = []*sim.Port{other.Port("node9:1")}
		r.start(r.machine.FabricLine(0))
		time.Sleep(roundTrip)
		assert.Empty(r, r.ports())
	})
}

func TestDamagedStateCostsOnlyItsHistory(t *testing.T) {
	run(t, small, func(r *rig) {
		r.collect()
		r.Stop()
		for _, name := range []string{"infiniband.links.sim0.1", "infiniband.topology.sim0.1"} {
			require.NoError(r, os.Truncate(filepath.Join(r.machine.Dir, name), 100))
		}
		r.collect()
		r.requireWhole()
		assert.Equal(r, 2, r.Logs.Len())
	})
}

func TestALocalLinkStaysFailedUntilItsLossIsAccepted(t *testing.T) {
	run(t, small, func(r *rig) {
		local := func() *snapshot.Sample {
			sample := r.FetchHost(snapshot.PortInfo | snapshot.Errors).Host["sim0:1"]
			require.True(r, sample.StateKnown)
			return sample
		}
		r.start()
		assert.False(r, local().Failed())
		r.fabric.Origin().Pull()
		for range 2 {
			assert.True(r, local().Failed())
			assert.EqualValues(r, 1, local().Flaps)
			r.start()
		}
		local()
		r.Serve(func(s read.Session) { s.AcceptLoss(0) })
		for range 2 {
			assert.False(r, local().Failed())
			r.start()
		}
	})
}

func TestALinkThatRetrainedWhileTheAgentWasStoppedIsNotServedAsItWas(t *testing.T) {
	for name, retrain := range map[string]func(*sim.Port){
		"by a recovery": func(p *sim.Port) { p.Add(mad.LinkErrorRecovery, 1) },
		"by a reboot": func(p *sim.Port) {
			p.Node.Reboot()
			p.Clear(mad.SetOf(mad.LinkDowned))
			p.Peer().Clear(mad.SetOf(mad.LinkDowned))
		},
	} {
		runAs(t, name, loaded(fatTree(100)), func(r *rig) {
			r.collect()
			r.Stop()
			cable := r.fabric.Port("leaf4:30")
			retrain(cable)
			cable.SetLink(mad.Link{Width: mad.Width1x, Speed: mad.HDR})
			r.stallDiscovery()
			r.start(r.machine.FabricLine(0))
			time.Sleep(500 * time.Millisecond)
			assert.Equal(r, cable.Link(), r.port("leaf4:30").Link)
		})
	}
}

// stallDiscovery loses all SMPs that leave the local port by directed route.
func (r *rig) stallDiscovery() {
	r.sift(func(header mad.Header, packet *mad.Packet) bool {
		const hopCount = 7
		return header.Class == mad.ClassDirectedSMP && packet.Data[hopCount] > 0
	})
}
