package pcp

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/readtest"
)

func TestTotalsAreSavedWhileAnotherPartIsSlowToStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, options := readtest.NewMachine(t, sim.Small().Origin()), Options{Log: zap.NewNop()}
		a := &Agent{options: options, monitor: m.Start(m.FabricLine(0)).Monitor, queries: newQueries(options, "")}
		time.Sleep(time.Minute)
		synctest.Wait()
		links := filepath.Join(m.Dir, "infiniband.links.sim0.1")
		require.NoError(t, os.Remove(links))

		a.queries.stopUnix = func() {
			time.Sleep(time.Second)
			assert.FileExists(t, links)
		}
		a.Close()
	})
}
