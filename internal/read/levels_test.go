package read_test

import (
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

// levelWatch holds the SL that each LID's counter queries and vendor MADs must use, and counts those that do not.
type levelWatch struct {
	sync.Mutex
	levels            map[mad.LID]uint8
	right, wrong, sas int
}

func (r *rig) watchLevels() *levelWatch {
	w := &levelWatch{}
	w.reroute(r, 0)
	r.sift(func(header mad.Header, packet *mad.Packet) bool {
		w.Lock()
		defer w.Unlock()
		switch {
		case header.Attribute == mad.AttrPathRecord && header.Class == mad.ClassSA:
			w.sas++
		case header.Class != mad.ClassPMA && header.Class != mad.ClassVendor:
		case packet.SL == w.levels[packet.LID]:
			w.right++
		default:
			w.wrong++
		}
		return false
	})
	return w
}

// reroute gives every path a level from 0 to 7, but for that to the local port.
func (w *levelWatch) reroute(r *rig, shift int) {
	w.Lock()
	defer w.Unlock()
	w.levels = map[mad.LID]uint8{}
	for _, p := range r.fabric.LinkedPorts() {
		if p != r.fabric.Origin() {
			w.levels[p.LID()] = uint8((int(p.LID()) + shift) % 8)
			p.SetPathSL(w.levels[p.LID()])
		}
	}
}

// take returns the counts since the last call.
func (w *levelWatch) take() (right, wrong, sas int) {
	w.Lock()
	defer w.Unlock()
	right, wrong, sas = w.right, w.wrong, w.sas
	w.right, w.wrong, w.sas = 0, 0, 0
	return right, wrong, sas
}

func TestRegistersAreReadOnEachPathsServiceLevel(t *testing.T) {
	run(t, small, func(r *rig) {
		w := r.watchLevels()
		agent := r.machine.Start(r.machine.FabricLine(0), "diagnostics = 5m")
		time.Sleep(5 * time.Second)
		f, err := read.Survey(r.Context(), agent.Collectors()[0].Uplink(), r.machine.Config("diagnostics = 5m"))
		require.NoError(r, err)
		require.NotNil(r, f.Diagnostics[r.fabric.Node("spine1").GUID].Port(1).Module)
		_, wrong, _ := w.take()
		assert.Zero(r, wrong)
	})
}

func TestSweepsUseEachPathsServiceLevel(t *testing.T) {
	run(t, small, func(r *rig) {
		w := r.watchLevels()
		expectRight := func(mostQuestions int) {
			r.Helper()
			time.Sleep(time.Minute)
			right, wrong, questions := w.take()
			assert.Greater(r, right, 100)
			assert.Zero(r, wrong)
			assert.LessOrEqual(r, questions, mostQuestions)
		}
		r.fabric.Origin().Node.SetDelay(100 * time.Millisecond) // The SA is slower than the discovery of a small fabric.
		r.collect()
		expectRight(1)
		r.fabric.Origin().Node.SetDelay(0)
		r.collect() // This time it sweeps from the saved topology.
		expectRight(2)

		w.reroute(r, 3)
		r.fabric.Port("leaf1:7").Pull()
		time.Sleep(noticed)
		w.take()
		expectRight(0)

		r.fabric.StopSM()
		time.Sleep(10 * time.Minute)
		expectRight(100)
	})
}

func TestConfiguredPortsAndTheirPeersUseTheirServiceLevels(t *testing.T) {
	run(t, small, func(r *rig) {
		w := r.watchLevels()
		ports := []*sim.Port{r.fabric.Port("node05"), r.fabric.Port("leaf3:1"), r.fabric.Port("leaf3:2")}
		r.watch(ports...)
		for range 20 {
			time.Sleep(3 * time.Second)
			r.fetch(snapshot.PerfData | snapshot.PeerTraffic)
		}
		for _, p := range ports {
			_, ok := r.peerValue(p, mad.RcvData)
			require.True(r, ok)
		}
		right, wrong, questions := w.take()
		assert.Greater(r, right, 100)
		assert.Zero(r, wrong)
		assert.LessOrEqual(r, questions, 5, "one for each node")
	})
}

func TestConfiguredPortsLearnOfAReroute(t *testing.T) {
	run(t, small, func(r *rig) {
		w := r.watchLevels()
		r.watch(r.fabric.Port("node05"), r.fabric.Port("leaf3:1"))
		const nodesFoundBySA = 4 // two, and the far ends of their cables
		expectRightAfter := func(wait time.Duration) {
			r.Helper()
			w.take()
			time.Sleep(wait)
			_, _, questions := w.take()
			assert.LessOrEqual(r, questions, 2*nodesFoundBySA)
			r.fetch(snapshot.PerfData | snapshot.PeerTraffic)
			right, wrong, _ := w.take()
			assert.Positive(r, right)
			assert.Zero(r, wrong)
		}
		r.fetch(snapshot.PerfData | snapshot.PeerTraffic)
		w.reroute(r, 3)
		expectRightAfter(time.Hour)

		w.reroute(r, 5)
		r.fabric.StartSM(r.fabric.Port("node03:1"))
		expectRightAfter(6 * time.Minute)
	})
}

func TestHostWithNoConfigNeverAsksForAPath(t *testing.T) {
	run(t, small, func(r *rig) {
		w := r.watchLevels()
		r.start()
		for range 3 {
			r.fetch(snapshot.PerfData | snapshot.PeerTraffic)
			require.NotNil(r, r.last.Host["sim0:1"].Far)
			time.Sleep(time.Hour)
		}
		_, _, questions := w.take()
		assert.Zero(r, questions)
	})
}
