package diagnostics_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/sim"
	"pmdaib/internal/snapshot"
	"pmdaib/internal/testutil/readtest"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

func TestNoVendorMADIsSentWithoutTheSetting(t *testing.T) {
	onSmall(t, func(t *testing.T, f *sim.Fabric) {
		c := collect(t, f)
		assert.Nil(t, c.after(time.Minute).Diagnostics)
		assert.Zero(t, vendorMADs(f))

		c.Apply(c.machine.Config(c.machine.FabricLine(0), "diagnostics = 5m"))
		assert.NotNil(t, c.after(2*time.Second).port("spine2:3").Module, "the first pass is quick")

		c.Apply(c.machine.Config(c.machine.FabricLine(0), "diagnostics = off"))
		assert.Nil(t, c.after(time.Second).Diagnostics)
		sent := vendorMADs(f)
		c.after(10 * time.Minute)
		assert.Equal(t, sent, vendorMADs(f))
	})
}

func TestVisitsAreSpreadOverTheInterval(t *testing.T) {
	onSmall(t, func(t *testing.T, _ *sim.Fabric) {
		f, err := sim.FatTree(21)
		require.NoError(t, err)
		c := collect(t, f, "diagnostics = 5m", "sweep = 1m")
		before := c.after(time.Minute)
		now := c.after(5 * time.Minute)
		var times []time.Time
		for _, port := range f.LinkedPorts() {
			at := now.Port(readtest.PlaceOf(port)).At
			require.True(t, at.After(before.Port(readtest.PlaceOf(port)).At), port)
			times = append(times, at)
		}
		slices.SortFunc(times, time.Time.Compare)
		for i := range times[1:] {
			assert.Less(t, times[i+1].Sub(times[i]), 15*time.Second)
		}
		assert.Greater(t, times[len(times)-1].Sub(times[0]), 4*time.Minute)
		assert.Greater(t, now.port("leaf1:20").At.Sub(now.port("leaf1:1").At).Abs(), time.Minute, "a switch is read a part at a time")
		assert.Len(t, now.device("leaf1").Fans, sim.Fans)
	})
}

func TestVisitsToALargerFabricShareTheirWakeUps(t *testing.T) {
	onSmall(t, func(t *testing.T, _ *sim.Fabric) {
		f, err := sim.FatTree(200)
		require.NoError(t, err)
		c := collect(t, f, "diagnostics = 10m", "sweep = 10m")
		c.after(time.Minute)
		readAt := map[int64]int{}
		for _, device := range c.after(10 * time.Minute).Diagnostics {
			readAt[device.At.Unix()]++
		}
		assert.Equal(t, 3, slices.Max(slices.Collect(maps.Values(readAt))), "about a hundredth of the visits")
	})
}

func TestSweepsKeepTheirPaceBesideSlowModules(t *testing.T) {
	onSmall(t, func(t *testing.T, f *sim.Fabric) {
		var (
			mu    sync.Mutex
			swept []time.Duration
		)
		m := readtest.NewMachine(t, f.Origin())
		m.Swept = func(took time.Duration) {
			mu.Lock()
			defer mu.Unlock()
			swept = append(swept, took)
		}
		c := collector{m.Start(m.FabricLine(0), "sweep = 1s"), m, f}
		sweepsOver := func(while time.Duration) []time.Duration {
			c.after(while)
			mu.Lock()
			defer mu.Unlock()
			defer func() { swept = nil }()
			return swept
		}
		sweepsOver(5500 * time.Millisecond)
		alone := sweepsOver(10 * time.Second)

		f.Node("leaf1").SetModuleDelay(200 * time.Millisecond)
		c.Apply(m.Config(m.FabricLine(0), "sweep = 1s", "diagnostics = 1s"))
		sweepsOver(2 * time.Second)
		beside := sweepsOver(10 * time.Second)
		assert.Len(t, beside, len(alone))
		assert.LessOrEqual(t, slices.Max(beside), slices.Max(alone))

		r := c.after(0)
		assert.WithinDuration(t, time.Now(), r.port("leaf1:8").At, 3*time.Second)
		assert.NotNil(t, r.port("leaf1:8").Module)
		assert.WithinDuration(t, time.Now(), r.port("spine1:1").At, 1500*time.Millisecond, "other devices keep their pace too")
		sent := vendorMADs(f)
		assert.Zero(t, sent.Overlapping+sent.Harmful+f.Stats().Sets)
		assert.Zero(t, f.Node("leaf3").VendorStats().Registers)
	})
}

func TestTotalsOutlastAClear(t *testing.T) {
	onSmall(t, func(t *testing.T, f *sim.Fabric) {
		port := f.Port("leaf1:7")
		port.SetFEC(sim.LowLatencyRSFEC)
		port.SetBER(sim.BER{Effective: 1e-10})
		c := collect(t, f, "diagnostics = 1m", "sweep = 1m")
		after := func(last *snapshot.PortDiagnostics) *snapshot.PortDiagnostics {
			for {
				if now := c.after(time.Second).port("leaf1:7"); now != last {
					return now
				}
			}
		}
		last := after(c.after(2 * time.Second).port("leaf1:7"))
		for round, wait := range []time.Duration{50 * time.Second, 10 * time.Second, 0} {
			c.after(time.Until(last.At.Add(wait)))
			port.ClearBitErrors()
			now := after(last)
			// From the second round on, the counts have passed their old values.
			assert.Equal(t, last.Errors.Total.Received+now.Errors.SinceClear.Received, now.Errors.Total.Received, round)
			assert.Equal(t, last.Errors.Total.Raw()+now.Errors.SinceClear.Raw(), now.Errors.Total.Raw(), round)
			assert.Greater(t, now.Histogram[1].Total, last.Histogram[1].Total)
			assert.Greater(t, now.Retransmissions.Rejected, last.Retransmissions.Rejected)
			last = now
		}
		now := c.after(2 * time.Minute).port("leaf1:7")
		assert.Equal(t, now.Errors.SinceClear.Received-last.Errors.SinceClear.Received, now.Errors.Total.Received-last.Errors.Total.Received)
	})
}

func TestALinkThatChangesIsReadOutOfTurn(t *testing.T) {
	onSmall(t, func(t *testing.T, f *sim.Fabric) {
		c := collect(t, f, "diagnostics = 1d", "sweep = 5s")
		serial := c.after(10 * time.Second).port("leaf1:2").Module.Serial
		f.Port("leaf1:2").Pull()
		r := c.after(15 * time.Second)
		assert.True(t, r.port("leaf1:2").Unplugged)
		assert.Equal(t, mad.DownUnplugged, r.port("leaf1:2").LinkDown.Local)
		assert.Equal(t, serial, r.port("leaf1:2").LastCable.Serial)
		assert.Equal(t, snapshot.Unanswered, r.device("node02").Access)
		assert.Nil(t, r.port("node02").Errors, "a host out of reach has no values")
		assert.Equal(t, serial, r.port("node02").LastCable.Serial)

		f.Port("leaf1:2").Restore()
		f.Port("leaf1:2").SetCable(sim.Cable{Serial: "NEW"})
		r = c.after(15 * time.Second)
		assert.Equal(t, "NEW", r.port("leaf1:2").Module.Serial)
		assert.Equal(t, "NEW", r.port("node02").Module.Serial)
		assert.NotEmpty(t, r.device("node02").Sensors)
		assert.NotEmpty(t, r.device("leaf1").Fans)

		f.Origin().Pull()
		assert.Nil(t, c.after(15*time.Second).port("spine1:1").Module, "a collector that is cut off has no values")
	})
}

func TestAnotherDevicesAnswersAreNotBelieved(t *testing.T) {
	onSmall(t, func(t *testing.T, f *sim.Fabric) {
		c := collect(t, f, "diagnostics = 2s", "sweep = 1m")
		serial := c.after(3 * time.Second).device("node02").Serial
		require.NotEmpty(t, serial)
		require.True(t, f.SwapLIDs(f.Port("node02"), f.Port("node03")))
		for range 70 {
			assert.Contains(t, []string{serial, ""}, c.after(time.Second).device("node02").Serial)
		}
		assert.Equal(t, serial, c.after(0).device("node02").Serial)
	})
}

func TestASilentDeviceIsLeftAloneUntilItHasAKey(t *testing.T) {
	onSmall(t, func(t *testing.T, f *sim.Fabric) {
		keys := filepath.Join(t.TempDir(), "guid2vskey")
		give := func(key int) {
			require.NoError(t, os.WriteFile(keys, fmt.Appendf(nil, "%v %#x\n", f.Port("spine1").GUID, key), 0o600))
		}
		give(1)
		f.Node("spine1").SetVSKey(0x55)
		c := collect(t, f, "diagnostics = 2m", "sweep = 10m", "guid2vskey = "+keys)
		r := c.after(25 * time.Minute)
		assert.Equal(t, snapshot.Unanswered, r.device("spine1").Access)
		assert.Equal(t, snapshot.Readable, r.device("spine2").Access)
		assert.Equal(t, 2*2, f.Node("spine1").KeyViolations(), "at once, and after ten minutes")
		give(0x55)
		assert.Equal(t, snapshot.Readable, c.after(150*time.Second).device("spine1").Access)
	})
}

func TestHostsThatWereOffAreReadOnceTheyAreBack(t *testing.T) {
	onSmall(t, func(t *testing.T, f *sim.Fabric) {
		c := collect(t, f, "sweep = 1m")
		c.after(5 * time.Second)
		off := []string{"node02", "node03", "node04"}
		for _, name := range off {
			f.Node(name).PowerOff()
		}
		c.Apply(c.machine.Config(c.machine.FabricLine(0), "sweep = 1m", "diagnostics = 1m"))
		require.Equal(t, snapshot.Unanswered, c.after(90*time.Second).device("node02").Access)
		for _, name := range off {
			f.Node(name).PowerOn()
		}
		r := c.after(2 * time.Minute)
		for _, name := range off {
			assert.Equal(t, snapshot.Readable, r.device(name).Access, name)
		}
	})
}

func TestANewCableHasNoneOfTheOldOnesErrors(t *testing.T) {
	onSmall(t, func(t *testing.T, f *sim.Fabric) {
		const name = "leaf1:7"
		port := f.Port(name)
		port.SetBER(sim.BER{Raw: 1e-4, Effective: 1e-9})
		c := collect(t, f, "diagnostics = 1m", "sweep = 1m")
		old := c.after(time.Hour).port(name)
		require.Greater(t, old.Errors.Effective.Value, 1e-10)

		port.SetCable(sim.Cable{Kind: sim.AOC, Serial: "NEW"})
		port.SetBER(sim.BER{Raw: 1e-8})
		fresh := c.after(5 * time.Minute).port(name)
		assert.InEpsilon(t, 1e-8, fresh.Errors.Raw.Value, 0.1)
		assert.Equal(t, snapshot.Some(0.0), fresh.Errors.Effective)
		assert.Less(t, fresh.Errors.Age, 5*time.Minute)
		assert.Greater(t, fresh.Errors.Total.Raw(), old.Errors.Total.Raw())
		oldMargin, _ := old.Margin()
		margin, _ := fresh.Margin()
		assert.Greater(t, margin, oldMargin)

		port.ClearBitErrors()
		assert.InEpsilon(t, 1e-8, c.after(3*time.Minute).port(name).Errors.Raw.Value, 0.1, "after a clear, there is nothing to take off")
	})
}

func TestABriefSilenceCostsNoValues(t *testing.T) {
	onSmall(t, func(t *testing.T, f *sim.Fabric) {
		c := collect(t, f, "diagnostics = 2s", "sweep = 1h")
		c.after(3 * time.Second)
		f.Node("spine1").SetSilence(sim.Silent)
		c.after(5 * time.Second)
		f.Node("spine1").SetSilence(sim.Answers)
		for range 10 {
			require.NotNil(t, c.after(time.Second).port("spine1:1").Module)
		}
		assert.WithinDuration(t, time.Now(), c.after(0).port("spine1:1").At, 3*time.Second)
	})
}

func TestASwitchIsLearntAgainAfterARestart(t *testing.T) {
	testenv.Slow(t)
	onSmall(t, func(t *testing.T, f *sim.Fabric) {
		var hasBins atomic.Bool
		m := readtest.NewMachine(t, f.Origin())
		m.Transport = func(port *sim.Port) mad.Transport {
			return tampered{port.Attach(), func(register *mad.Register, _ []byte, status *mad.Status) bool {
				if register == mad.RegBins && !hasBins.Load() {
					*status = mad.StatusUnknownRegister
				}
				return true
			}}
		}
		c := collector{m.Start(m.FabricLine(0), "diagnostics = 30m", "sweep = 30m", "rediscover = 1d"), m, f}
		assert.Nil(t, c.after(time.Minute).port("spine1:1").Histogram)
		hasBins.Store(true)
		f.Node("spine2").Reboot()
		r := c.after(time.Hour)
		assert.Nil(t, r.port("spine1:1").Histogram, "a refusal stands")
		assert.NotNil(t, r.port("spine2:1").Histogram)
		assert.NotNil(t, c.after(6*time.Hour).port("spine1:1").Histogram, "but not for ever")
	})
}

func TestAFaultyFabricGivesNoWrongValue(t *testing.T) {
	onSmall(t, func(t *testing.T, f *sim.Fabric) {
		c := collect(t, f, "diagnostics = 20s")
		c.after(time.Second)
		f.SetFaults(sim.Faults{Loss: 0.03, Late: 0.01, LateBy: 3 * time.Second, Duplicate: 0.05, Reorder: 0.1, Seed: 1})
		served := 0
		for range 15 {
			r := c.after(20 * time.Second)
			for _, port := range f.LinkedPorts() {
				if reading := r.Port(readtest.PlaceOf(port)); reading != nil && reading.Module != nil {
					cable, _ := port.Cable()
					require.Equal(t, cable.Serial, reading.Module.Serial)
					require.NotContains(t, reading.Module.RxPower.Values, 0.0)
					served++
				}
			}
		}
		assert.Greater(t, served, 15*20, "of 26 ports")
	})
}
