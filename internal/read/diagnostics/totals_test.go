package diagnostics_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/read"
	"pmdaib/internal/sim"
	"pmdaib/internal/snapshot"
	"pmdaib/internal/testutil/readtest"
)

func TestACollectorsTotalsOutlastAKill(t *testing.T) {
	onSmall(t, func(t *testing.T, f *sim.Fabric) {
		port, machine := f.Port("leaf1:7"), readtest.NewMachine(t, f.Origin())
		port.SetFEC(sim.LowLatencyRSFEC)
		port.SetBER(sim.BER{Effective: 1e-10})
		lines := []string{"diagnostics = 1m", "sweep = 1m", machine.FabricLine(0)}
		agent := machine.Start(lines...)
		carried := func() []uint64 {
			time.Sleep(90 * time.Second)
			p := agent.Collectors()[0].Snapshot().Diagnostics[port.Node.GUID].Port(port.Number)
			return []uint64{p.Errors.Total.Received - p.Errors.SinceClear.Received, p.Histogram[1].Total - p.Histogram[1].SinceClear}
		}
		carried()
		port.ClearBitErrors()
		before := carried()
		require.NotContains(t, before, uint64(0))
		machine.Kill(agent.Stop)
		agent = machine.Start(lines...)
		assert.Equal(t, before, carried())
	})
}

func TestAHostsTotalsOutlastAClearWhileItsAgentIsStopped(t *testing.T) {
	onSmall(t, func(t *testing.T, f *sim.Fabric) {
		machine := readtest.NewMachine(t, f.Origin())
		runFor := func(length time.Duration) *snapshot.BitErrors {
			agent := machine.Start()
			defer agent.Stop()
			time.Sleep(length)
			request := &snapshot.AdapterRequest{Links: true, Wants: func(*snapshot.HostPort) bool { return true }}
			agent.Serve(func(s read.Session) { s.Read(t.Context(), &snapshot.Request{Adapters: request}) })
			return request.Readings[0].Port(1).Errors
		}
		before := runFor(time.Minute)
		require.Positive(t, before.Total.Received)
		f.Origin().ClearBitErrors()
		now := runFor(time.Second)
		assert.Equal(t, before.Total.Received+now.SinceClear.Received, now.Total.Received)
	})
}
