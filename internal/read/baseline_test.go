package read_test

import (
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
		require.ErrorIs(r, r.collector().AcceptBaseline(), read.ErrIncomplete)
		f.Node("spine2").SetSilence(sim.Answers)
		time.Sleep(time.Minute)
		require.NoError(r, r.collector().AcceptBaseline())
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
		require.NoError(r, r.collector().AcceptBaseline())
		assert.Equal(r, []string{}, r.differences())
		assert.Zero(r, r.Work().ConfigProblems)
	})
}
