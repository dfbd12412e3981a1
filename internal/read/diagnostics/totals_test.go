package diagnostics_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/carry"
	"pmdaib/internal/fabric"
	"pmdaib/internal/read"
	"pmdaib/internal/read/diagnostics"
	"pmdaib/internal/sim"
	"pmdaib/internal/snapshot"
	"pmdaib/internal/testutil/readtest"
	"pmdaib/mad"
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

func TestACollectorsTotalsOutlastTheirFirstClearWhileItIsStopped(t *testing.T) {
	onSmall(t, func(t *testing.T, f *sim.Fabric) {
		port, machine := f.Port("leaf1:7"), readtest.NewMachine(t, f.Origin())
		port.SetFEC(sim.LowLatencyRSFEC)
		port.SetBER(sim.BER{Effective: 1e-10})
		runOnce := func(killed bool) (totals, carried []uint64) {
			agent := machine.Start("diagnostics = 1m", "sweep = 1m", machine.FabricLine(0))
			time.Sleep(30 * time.Second)
			p := agent.Collectors()[0].Snapshot().Diagnostics[port.Node.GUID].Port(port.Number)
			if killed {
				machine.Kill(agent.Stop)
			} else {
				agent.Stop()
			}
			bits, bin := p.Errors, p.Histogram[1]
			return []uint64{bits.Total.Received, bin.Total}, []uint64{bits.Total.Received - bits.SinceClear.Received, bin.Total - bin.SinceClear}
		}
		time.Sleep(time.Hour)
		runOnce(false)
		_, carried := runOnce(true)
		require.Equal(t, []uint64{0, 0}, carried, "a restart is no clear")
		port.ClearBitErrors()
		_, carried = runOnce(true)
		require.Equal(t, []uint64{0, 0}, carried, "a last reading serves only once")

		time.Sleep(time.Hour)
		before, _ := runOnce(false)
		require.NotContains(t, before, uint64(0))
		machine.Start().Stop() // A run that reads no diagnostics keeps them.
		port.ClearBitErrors()
		_, carried = runOnce(false)
		assert.Equal(t, before, carried)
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

// twoReaders returns a way to read an adapter by either of two readers with one book, as those of two local ports are.
// meanwhile runs after the registers have been read, and before they are believed.
func twoReaders(t *testing.T, f *sim.Fabric, p *sim.Port) func(reader int, meanwhile func()) *snapshot.BitErrors {
	client, book := mad.NewClient(f.Origin().Attach(), mad.Options{}), carry.NewBook(nil)
	t.Cleanup(func() { _ = client.Close() })
	topology, err := fabric.Discover(t.Context(), client, fabric.Options{})
	require.NoError(t, err)
	seen, readers := topology.Port(readtest.PlaceOf(p)), [2]diagnostics.Reader{{Book: book}, {Book: book}}
	return func(reader int, meanwhile func()) *snapshot.BitErrors {
		time.Sleep(time.Second)
		return readers[reader].Peek(t.Context(), &diagnostics.Target{
			Client: client, LID: seen.LID, PortGUID: seen.GUID, Node: seen.Node, Parts: diagnostics.BER, Local: true,
			Ports:   []diagnostics.Port{{Number: seen.Number, Link: seen.Link}},
			IsThere: func() bool { meanwhile(); return true },
		}).Port(seen.Number).Errors
	}
}

func TestAReadingThatAnotherReaderHasOvertakenIsNoClear(t *testing.T) {
	onSmall(t, func(t *testing.T, f *sim.Fabric) {
		readBy := twoReaders(t, f, f.Port("node02"))
		got := readBy(0, func() { readBy(1, func() {}) })
		require.Positive(t, got.SinceClear.Received)
		assert.Equal(t, got.SinceClear, got.Total)
	})
}

func TestAReaderThatTakesOverAgainKnowsOfTheClearsMeanwhile(t *testing.T) {
	onSmall(t, func(t *testing.T, f *sim.Fabric) {
		p := f.Port("node02")
		readBy := twoReaders(t, f, p)
		readBy(0, func() {})
		time.Sleep(time.Hour)
		before := readBy(1, func() {})
		p.ClearBitErrors()
		readBy(1, func() {})
		now := readBy(0, func() {})
		assert.Equal(t, before.Total.Received+now.SinceClear.Received, now.Total.Received)
	})
}
