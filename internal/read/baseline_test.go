package read_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/read"
	"pmdaib/internal/sim"
	"pmdaib/mad"
)

func TestTheFirstDiscoveryIsTheBaselineUntilAnotherIsAccepted(t *testing.T) {
	run(t, small, func(r *rig) {
		f := r.fabric
		r.collect()
		f.Port("leaf3:7").Pull()
		r.collect()
		assert.Equal(r, []string{"cable_removed"}, r.differences())
		assert.EqualValues(r, 1, r.census().LinksDown)

		f.Node("spine2").SetSilence(sim.Silent)
		time.Sleep(noticed)
		require.ErrorIs(r, r.collector().AcceptBaseline(r.Context()), read.ErrIncomplete)
		f.Node("spine2").SetSilence(sim.Answers)
		time.Sleep(time.Minute)
		require.NoError(r, r.collector().AcceptBaseline(r.Context()))
		for range 2 {
			assert.Equal(r, []string{}, r.differences())
			assert.Zero(r, r.census().LinksDown)
			assert.Equal(r, mad.StateDown, r.port("leaf3:7").State)
			r.collect()
		}
	})
}

func TestADamagedStoredBaselineIsNotReplacedUnasked(t *testing.T) {
	run(t, small, func(r *rig) {
		r.collect()
		r.Stop()
		stored, err := filepath.Glob(filepath.Join(r.machine.Dir, "*baseline*"))
		require.NoError(r, err)
		require.Len(r, stored, 1)
		require.NoError(r, os.Truncate(stored[0], 500))

		r.collect()
		time.Sleep(time.Hour)
		assert.Nil(r, r.differences())
		assert.Equal(r, 1, r.Logs.FilterMessage("baseline not used").Len())
		assert.Equal(r, 1, r.Work().ConfigProblems)
		require.NoError(r, r.collector().AcceptBaseline(r.Context()))
		assert.Equal(r, []string{}, r.differences())
		assert.Zero(r, r.Work().ConfigProblems)
	})
}

func TestAcceptingAtOnceTakesTheNewCabling(t *testing.T) {
	for name, recable := range map[string]func(*sim.Fabric){
		"a moved cable":           func(f *sim.Fabric) { f.Port("leaf3:6").Connect(f.Port("node09:1")) },
		"a cable in a spare port": func(f *sim.Fabric) { f.AddNode(sim.NodeSpec{Name: "newcomer"}).Port(1).Connect(f.Port("leaf3:6")) },
		"a pulled cable":          func(f *sim.Fabric) { f.Port("leaf3:7").Pull() },
	} {
		t.Run(name, func(t *testing.T) {
			run(t, small, func(r *rig) {
				r.collect()
				recable(r.fabric)
				require.NoError(r, r.collector().AcceptBaseline(r.Context()))
				time.Sleep(10 * time.Minute)
				assert.Equal(r, []string{}, r.differences())
				assert.Zero(r, r.census().LinksDown)
			})
		})
	}
}

func TestAnAcceptanceOutlastsItsRequest(t *testing.T) {
	run(t, small, func(r *rig) {
		r.collect()
		r.fabric.SetRoundTrip(5 * time.Millisecond)
		r.fabric.Port("leaf3:7").Pull()
		ctx, cancel := context.WithTimeout(r.Context(), time.Millisecond)
		defer cancel()
		require.NoError(r, r.collector().AcceptBaseline(ctx))
		assert.Zero(r, r.Logs.FilterMessage("the present state is the new baseline").Len(), "the request does not wait for a long discovery")
		time.Sleep(time.Minute)
		assert.Equal(r, []string{}, r.differences())
	})
}

func TestASilenceThatNoSweepHasMetIsNotAccepted(t *testing.T) {
	run(t, small, func(r *rig) {
		r.collect()
		r.fabric.Node("spine2").SetSilence(sim.Silent)
		require.ErrorIs(r, r.collector().AcceptBaseline(r.Context()), read.ErrIncomplete)
	})
}
