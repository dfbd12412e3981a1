package pcp

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"pmdaib/internal/analysis"
	"pmdaib/internal/serve/fe"
	"pmdaib/internal/serve/health"
	"pmdaib/internal/serve/web"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/readtest"
)

// Two fabric lines lead to one fabric, so one collector gives up its ports to the other.
func TestReportsAroundAFailover(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := sim.Small()
		f.SetRoundTrip(200 * time.Microsecond)
		f.StartSM(f.Port("node03:1"))
		machine := readtest.NewMachine(t, f.Port("node01:1"), f.Port("node01:2"))
		agent := machine.Start(machine.FabricLine(0))
		time.Sleep(5 * time.Second)
		agent.Apply(machine.Config(machine.FabricLine(0), machine.FabricLine(1)))
		var fabrics []*fe.Fabric
		sources := map[*fe.Fabric]web.Source{}
		for _, c := range agent.Collectors() {
			offered, watcher := fe.NewFabric(c.Snapshot().Via.String(), analysis.New(c.Snapshot), nil), health.Watch(c, "", zap.NewNop())
			defer watcher.Close()
			fabrics, sources[offered] = append(fabrics, offered), web.Source{Admin: offered.Admin, Watcher: watcher}
		}
		// report asks both all the while, and returns the errors of the last round.
		report := func(length time.Duration) (errs [2]error) {
			for range length / (5 * time.Second) {
				time.Sleep(5 * time.Second)
				for i, asked := range fabrics {
					_, errs[i] = reportHandler(func(f *fe.Fabric) web.Source { return sources[f] })(t.Context(), asked, nil)
				}
			}
			return errs
		}
		errs := report(time.Minute)
		require.NoError(t, errs[0])
		require.ErrorIs(t, errs[1], analysis.ErrNotReady)

		f.Port("node01:1").Pull()
		require.NoError(t, report(6 * time.Minute)[1])
		f.Port("node01:1").Restore()
		errs = report(time.Minute)
		assert.Contains(t, errs, error(nil), "one of them has the fabric")
		assert.ErrorIs(t, errors.Join(errs[:]...), analysis.ErrNotReady, "and the other has given it up")
	})
}
