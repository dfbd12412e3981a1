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
	"pmdaib/mad"
)

// hostOf starts an agent, and returns a fetch of all that its adapter tells.
func hostOf(t *testing.T, f *sim.Fabric) (fetch func() (reading *snapshot.PortDiagnostics, held time.Duration)) {
	agent := readtest.NewMachine(t, f.Origin()).Start()
	return func() (*snapshot.PortDiagnostics, time.Duration) {
		start := time.Now()
		request := &snapshot.AdapterRequest{Modules: true, Links: true, Health: true, Wants: func(*snapshot.HostPort) bool { return true }}
		agent.Serve(func(s read.Session) { s.Read(t.Context(), &snapshot.Request{Adapters: request}) })
		return request.Readings[0].Port(1), time.Since(start)
	}
}

func TestEndlessFetchesSendAnAdapterFewMADs(t *testing.T) {
	onSmall(t, func(t *testing.T, f *sim.Fabric) {
		f.Origin().SetCable(sim.Cable{Kind: sim.AOC})
		fetch := hostOf(t, f)
		for range 20 {
			time.Sleep(time.Second)
			reading, held := fetch()
			assert.WithinDuration(t, time.Now(), reading.At, held, "at an ordinary pace, each has its own counts")
		}

		before := f.Origin().Node.VendorStats().Received
		const seconds = 30
		for end := time.Now().Add(seconds * time.Second); time.Now().Before(end); time.Sleep(20 * time.Millisecond) {
			reading, _ := fetch()
			require.NotNil(t, reading.Module)
			require.NotNil(t, reading.Errors)
			require.WithinDuration(t, time.Now(), reading.At, 550*time.Millisecond)
		}
		assert.Less(t, f.Origin().Node.VendorStats().Received-before, 25*seconds)
	})
}

func TestASlowModuleCostsAHostOnlyItsOwnValues(t *testing.T) {
	onSmall(t, func(t *testing.T, f *sim.Fabric) {
		fetch, adapter := hostOf(t, f), f.Origin().Node
		adapter.SetModuleDelay(200 * time.Millisecond)
		time.Sleep(time.Second)
		reading, _ := fetch()
		require.NotNil(t, reading.Module)

		for delay, everRead := range map[time.Duration]bool{1500 * time.Millisecond: true, time.Minute: false} {
			adapter.SetModuleDelay(delay)
			time.Sleep(11 * time.Minute)
			var held time.Duration
			hadModule := false
			for range 100 {
				reading, wait := fetch()
				require.NotNil(t, reading.Errors)
				assert.LessOrEqual(t, wait, 300*time.Millisecond)
				held, hadModule = held+wait, hadModule || reading.Module != nil
				time.Sleep(200 * time.Millisecond)
			}
			assert.Equal(t, everRead, hadModule)
			assert.Less(t, held, 2*time.Second)
		}
	})
}

func TestASlowModuleHasValuesForAClientThatFetchesOnceAMinute(t *testing.T) {
	onSmall(t, func(t *testing.T, f *sim.Fabric) {
		fetch := hostOf(t, f)
		f.Origin().Node.SetModuleDelay(500 * time.Millisecond)
		hasModule := func() bool {
			time.Sleep(time.Minute)
			reading, _ := fetch()
			return reading.Module != nil
		}
		assert.Equal(t, []bool{false, true, true}, []bool{hasModule(), hasModule(), hasModule()})
		time.Sleep(5 * time.Second)
		f.Origin().Flap(mad.DownUnplugged)
		assert.Equal(t, []bool{false, true}, []bool{hasModule(), hasModule()}, "the cable may have been replaced")
	})
}

func TestAHostNeverShowsANewCableWithTheOldOnesErrors(t *testing.T) {
	onSmall(t, func(t *testing.T, f *sim.Fabric) {
		port := f.Origin()
		port.SetCable(sim.Cable{Kind: sim.AOC, Serial: "OLD"})
		port.SetBER(sim.BER{Raw: 1e-4})
		fetch := hostOf(t, f)
		time.Sleep(time.Minute)
		reading, _ := fetch()
		require.InEpsilon(t, 1e-4, reading.Errors.Raw.Value, 0.2)

		port.SetCable(sim.Cable{Kind: sim.AOC, Serial: "NEW"})
		port.SetBER(sim.BER{})
		for _, known := range []bool{false, true} {
			time.Sleep(time.Minute)
			reading, _ = fetch()
			assert.Equal(t, "NEW", reading.Module.Serial)
			assert.Equal(t, known, reading.Errors.Raw.Known)
			assert.Less(t, reading.Errors.Raw.Value, 1e-7)
		}
	})
}

func TestAHostLeavesASilentAdapterAlone(t *testing.T) {
	onSmall(t, func(t *testing.T, f *sim.Fabric) {
		fetch, adapter := hostOf(t, f), f.Origin().Node
		fetch()
		adapter.SetVSKey(1)
		time.Sleep(time.Minute)
		var waits []time.Duration
		for range 4 {
			reading, held := fetch()
			assert.Nil(t, reading)
			waits = append(waits, held)
			time.Sleep(time.Second)
		}
		assert.Equal(t, []time.Duration{300 * time.Millisecond, 0, 0, 0}, waits)
		time.Sleep(time.Minute)
		fetch()
		assert.Equal(t, 2*2, adapter.KeyViolations(), "at once, and at a second look")

		f.Origin().Pull()
		sent := adapter.VendorStats()
		time.Sleep(11 * time.Minute)
		fetch()
		assert.Equal(t, sent, adapter.VendorStats(), "the LID of a port that is down may be another's")
	})
}
