package diagnostics_test

import (
	"math/rand/v2"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/fabric"
	"pmdaib/internal/progress"
	"pmdaib/internal/read/diagnostics"
	"pmdaib/internal/sim"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

func TestAnOpticalCable(t *testing.T) {
	onSmall(t, func(t *testing.T, f *sim.Fabric) {
		f.Port("leaf1:7").SetCable(sim.Cable{Kind: sim.AOC, Vendor: "Acme\x1b[2J", Part: "P-1", Serial: "S 1", Metres: 100})
		f.Port("leaf1:7").DimLane(2, 3, 0)
		r := readOnce(t, f)
		module := r.port("leaf1:7").Module
		require.NotNil(t, module)
		assert.Equal(t, snapshot.Cable{
			Medium: snapshot.ActiveOptical, Form: "QSFP28", Vendor: "Acme?[2J", Part: "P-1", Revision: "A1", Serial: "S 1",
			Length: snapshot.Some(100.0), Wavelength: snapshot.Some[uint16](850),
		}, module.Cable)
		assert.Equal(t, module.Cable, r.port("spine1:1").Module.Cable)
		assert.Equal(t, snapshot.Gauge{Maybe: snapshot.Some(42.5), Limits: snapshot.Some(snapshot.Limits{Low: -10, High: 80})}, module.Temperature)
		assert.Equal(t, snapshot.Gauge{Maybe: snapshot.Some(3.28), Limits: snapshot.Some(snapshot.Limits{Low: 3.1, High: 3.5})}, module.Voltage)
		assert.Equal(t, snapshot.LaneGauge{Values: []float64{1, 1, 0.501, 1}, Limits: snapshot.Some(snapshot.Limits{Low: 0.079, High: 3.162})}, module.RxPower)
		assert.Equal(t, []float64{1.259, 1.288, 1.318, 1.349}, module.TxPower.Values)
		assert.Equal(t, []float64{7, 7.1, 7.2, 7.3}, module.Bias.Values)
		assert.False(t, module.WholeDBm)
	})
}

func TestCopperHasNoLight(t *testing.T) {
	onSmall(t, func(t *testing.T, f *sim.Fabric) {
		f.Port("leaf1:3").SetCable(sim.Cable{Kind: sim.ActiveCopper, Metres: 2.5})
		r := readTampered(t, f, func(register *mad.Register, data []byte, _ *mad.Status) bool {
			if register == mad.RegModule {
				mad.ModuleMonitors.Set(data, 0xff)
				mad.ModuleWavelength.Set(data, 0x0507)
			}
			return true
		})
		passive, active := r.port("leaf1:2").Module, r.port("leaf1:3").Module
		assert.Equal(t, &snapshot.Module{Cable: passive.Cable}, passive)
		assert.Equal(t, snapshot.PassiveCopper, passive.Medium)
		assert.Equal(t, &snapshot.Module{Cable: active.Cable, Temperature: active.Temperature, Voltage: active.Voltage}, active)
		assert.Equal(t, snapshot.ActiveCopper, active.Medium)
		assert.True(t, active.Temperature.Known)
		assert.Equal(t, snapshot.Some(2.5), active.Length)
		assert.False(t, active.Wavelength.Known)
	})
}

func TestPortsThatShareAModuleGetTheirOwnLanes(t *testing.T) {
	onSmall(t, func(t *testing.T, f *sim.Fabric) {
		f.Port("leaf1:7").SetCable(sim.Cable{Kind: sim.CMIS})
		f.Port("leaf1:8").SetCable(sim.Cable{Kind: sim.CMIS})
		f.Port("leaf1:8").DimLane(0, 10, 0)
		f.Port("leaf1:4").SetCable(sim.Cable{Kind: sim.AOC})
		f.Port("leaf1:4").DimLane(1, 10, 0)
		f.Port("leaf1:2").SetCable(sim.Cable{Kind: sim.AOC})
		f.Port("leaf1:2").SetLink(mad.Link{Width: mad.Width1x, Speed: mad.HDR})
		r := readOnce(t, f)
		assert.Equal(t, r.port("leaf1:7").Module.Serial, r.port("leaf1:8").Module.Serial)
		assert.Equal(t, []float64{1, 1, 1, 1}, r.port("leaf1:7").Module.RxPower.Values)
		assert.Equal(t, []float64{0.1, 1, 1, 1}, r.port("leaf1:8").Module.RxPower.Values)
		assert.Equal(t, []float64{7, 7.1, 7.2, 7.3}, r.port("leaf1:8").Module.Bias.Values, "CMIS scales the bias")
		assert.Equal(t, []float64{1, 0.1}, r.port("leaf1:4").Module.RxPower.Values, "a split port")
		assert.Len(t, r.port("leaf1:2").Module.RxPower.Values, 1, "a link that uses one lane")

		r = readTampered(t, f, func(register *mad.Register, _ []byte, status *mad.Status) bool {
			if register == mad.RegIBPort {
				*status = mad.StatusUnknownRegister
			}
			return true
		})
		cable, _ := f.Port("leaf1:8").Cable()
		assert.Equal(t, cable.Serial, r.port("leaf1:8").Module.Serial, "a switch without PLIB is asked by InfiniBand port")
		assert.Nil(t, r.port("leaf1:8").Module.RxPower.Values, "which lanes are the port's is then unknown")
		assert.Len(t, r.port("spine1:2").Module.RxPower.Values, 4, "unless it has them all")
	})
}

func TestOldFirmwareGivesWholeDBm(t *testing.T) {
	onSmall(t, func(t *testing.T, f *sim.Fabric) {
		f.Port("leaf2:7").DimLane(1, 3, 0)
		f.Port("leaf2:7").DimLane(2, 40, 0)
		module := readTampered(t, f, func(register *mad.Register, data []byte, _ *mad.Status) bool {
			if register == mad.RegModule {
				mad.ModuleMonitors.Set(data, 0) // Nor does it say what is measured.
			}
			return true
		}).port("leaf2:7").Module
		assert.True(t, module.WholeDBm)
		assert.InDeltaSlice(t, []float64{1, 0.501, 0, 1}, module.RxPower.Values, 0.001)
		assert.InDelta(t, 3.162, module.RxPower.Limits.Value.High, 0.001)
	})
}

func TestLightInAnUnknownUnitHasNoValue(t *testing.T) {
	onSmall(t, func(t *testing.T, f *sim.Fabric) {
		module := readTampered(t, f, func(register *mad.Register, data []byte, _ *mad.Status) bool {
			if register == mad.RegModule {
				mad.ModuleRxPower.Low.Set(data, 0xfff6) // -10 dBm, among µW
			}
			return true
		}).port("leaf1:7").Module
		assert.Nil(t, module.RxPower.Values)
		assert.NotNil(t, module.Bias.Values)
	})
}

func TestBitErrorsAndMargins(t *testing.T) {
	onSmall(t, func(t *testing.T, f *sim.Fabric) {
		f.Port("leaf1:7").SetFEC(sim.LowLatencyRSFEC)
		f.Port("leaf1:7").SetBER(sim.BER{Raw: 2e-5, Effective: 3e-11, Symbol: 4e-14})
		r := readOnce(t, f)
		bad, good := r.port("leaf1:7"), r.port("leaf1:8")
		assert.Equal(t, snapshot.Some(mad.FECLowLatencyPLR), bad.FEC)
		assert.Equal(t, []float64{2e-5, 3e-11, 4e-14}, []float64{bad.Errors.Raw.Value, bad.Errors.Effective.Value, bad.Errors.Symbol.Value})
		counts := bad.Errors.SinceClear
		assert.InEpsilon(t, 200e9*bad.Errors.Age.Seconds(), counts.Received, 0.01)
		assert.InEpsilon(t, 2e-5, float64(counts.Raw())/float64(counts.Received), 0.01)
		assert.InEpsilon(t, 3e-11, float64(counts.Effective.Value)/float64(counts.Received), 0.01)
		assert.Equal(t, counts.Effective.Value, bad.Retransmissions.Rejected)
		assert.NotZero(t, r.port("spine1:1").Retransmissions.Resent)
		margin, known := bad.Margin()
		assert.True(t, known && margin == 0)

		assert.Equal(t, snapshot.Some(0.0), good.Errors.Symbol, "15E-255 means none")
		assert.Nil(t, good.Retransmissions, "its FEC has no PLR")
		assert.Len(t, good.Histogram, 16)
		margin, _ = good.Margin()
		assert.Equal(t, 12, margin)
		assert.Nil(t, r.port("spine1:3").Histogram, "QDR has no FEC")
	})
}

func TestWhyALinkWentDown(t *testing.T) {
	onSmall(t, func(t *testing.T, f *sim.Fabric) {
		f.Port("leaf1:7").Flap(mad.DownTooHot)
		f.Port("leaf1:2").Pull()
		r := readThrough(t, f, f.Origin().Attach(), mad.Options{}, diagnostics.Options{Ports: func(p *fabric.Port) bool { return p.Node.IsSwitch() }})
		assert.Equal(t, &snapshot.LinkDown{Local: mad.DownTooHot, Remote: mad.DownUnknown, Blame: mad.BlameLocal}, r.port("leaf1:7").LinkDown)
		assert.Equal(t, mad.BlameRemote, r.port("spine1:1").LinkDown.Blame)
		pulled := r.port("leaf1:2")
		assert.Equal(t, &snapshot.PortDiagnostics{At: pulled.At, Unplugged: true, LinkDown: &snapshot.LinkDown{Local: mad.DownUnplugged}}, pulled)
		assert.Zero(t, f.Node("node03").VendorStats().Received, "it was not picked")
	})
}

func TestTheHealthOfASwitch(t *testing.T) {
	onSmall(t, func(t *testing.T, f *sim.Fabric) {
		f.Node("leaf1").SetTemperature(110)
		f.Node("leaf1").SetTemperature(-3.25)
		f.Node("leaf1").SetFan(6, 0)
		r := readOnce(t, f)
		leaf := r.device("leaf1")
		assert.Equal(t, "27.2012.1010 SIM_0000054000 SD00002 SIM-D2F0", leaf.Firmware.String()+" "+leaf.PSID+" "+leaf.Serial+" "+leaf.Part)
		assert.Equal(t, snapshot.Some(24*time.Hour), leaf.Uptime)
		assert.Equal(t, []snapshot.Sensor{
			{Temperature: -3.25, Peak: snapshot.Some(110.0), Limit: snapshot.Some(105.0)}, {Number: 1, Temperature: 27, Peak: snapshot.Some(27.0)},
		}, leaf.Sensors)
		require.Len(t, leaf.Fans, sim.Fans)
		assert.Equal(t, []snapshot.Fan{{Number: 5, RPM: 5200, TooSlow: snapshot.Some(false)}, {Number: 6, TooSlow: snapshot.Some(true)}}, leaf.Fans[4:])
		assert.Len(t, r.device("node02").Sensors, 1)
		assert.Empty(t, r.device("node02").Fans)
	})
}

func TestOnlyGetsAreSentAndOnlyWhereTheyAreOffered(t *testing.T) {
	onSmall(t, func(t *testing.T, f *sim.Fabric) {
		f.Node("node02").SetVendorID(0x1175)
		f.Node("spine2").SetFirmware(sim.Firmware{Major: 27, Minor: 1, Patch: 2, NoRegisters: true})
		r := readOnce(t, f)
		assert.Equal(t, snapshot.OtherVendor, r.device("node02").Access)
		assert.Zero(t, f.Node("node02").VendorStats())
		for _, name := range []string{"spine2", "leaf3", "node07"} {
			assert.Equal(t, snapshot.NoRegisters, r.device(name).Access)
			assert.NotZero(t, r.device(name).Firmware)
			assert.Equal(t, sim.VendorStats{Received: 1}, f.Node(name).VendorStats())
		}
		sent := vendorMADs(f)
		assert.Greater(t, sent.Registers, 100)
		assert.Zero(t, sent.Harmful+sent.Overlapping+f.Stats().Sets)
	})
}

func TestAModelWhoseFirstDevicesStaySilentIsSpared(t *testing.T) {
	for name, ignoresRegisters := range map[string]bool{"for want of a key": false, "when asked for registers": true} {
		t.Run(name, func(t *testing.T) {
			onSmall(t, func(t *testing.T, _ *sim.Fabric) {
				f, err := sim.FatTree(21)
				require.NoError(t, err)
				for _, node := range f.Nodes() {
					if !ignoresRegisters {
						node.SetVSKey(7)
					}
				}
				r := readTampered(t, f, func(*mad.Register, []byte, *mad.Status) bool { return false })
				count := map[snapshot.Access]int{}
				for _, node := range f.Nodes() {
					count[r.Diagnostics[node.GUID].Access]++
					if r.Diagnostics[node.GUID].Access == snapshot.Spared {
						assert.Zero(t, node.VendorStats().Registers+node.KeyViolations())
					}
				}
				assert.Equal(t, map[snapshot.Access]int{snapshot.Unanswered: 3 + 1, snapshot.Spared: 17}, count, "three hosts, and the switch")
			})
		})
	}
}

func TestEachDeviceGetsItsOwnVSKey(t *testing.T) {
	onSmall(t, func(t *testing.T, f *sim.Fabric) {
		var ring mad.Keyring
		f.Node("leaf1").SetVSKey(11)
		f.Node("node02").SetVSKey(12)
		f.Node("node03").SetVSKey(13)
		ring.Replace(mad.ClassVendor, map[mad.GUID]mad.Key{f.Port("leaf1").GUID: 11, f.Port("node02").GUID: 12})
		r := readThrough(t, f, f.Origin().Attach(), mad.Options{Keyring: &ring}, diagnostics.Options{})
		assert.NotNil(t, r.port("leaf1:2").Module)
		assert.NotNil(t, r.port("node02").Module)
		assert.Equal(t, snapshot.Unanswered, r.device("node03").Access)
		assert.Equal(t, 2, f.Node("node03").KeyViolations())
	})
}

func TestAStuckModuleCostsOnlyItsOwnValues(t *testing.T) {
	onSmall(t, func(t *testing.T, f *sim.Fabric) {
		f.Port("leaf1:1").SetCable(sim.Cable{Serial: "STUCK"})
		r := readTampered(t, f, func(register *mad.Register, data []byte, _ *mad.Status) bool {
			return register != mad.RegModule || mad.ModuleSerial.Get(data) != "STUCK"
		})
		assert.Nil(t, r.port("leaf1:1").Module)
		assert.NotNil(t, r.port("leaf1:1").Errors)
		assert.NotNil(t, r.port("leaf1:2").Module)
	})
}

func TestARegisterThatADeviceLacksIsAskedForOnlyAFewTimes(t *testing.T) {
	onSmall(t, func(t *testing.T, f *sim.Fabric) {
		asked := map[*mad.Register]int{}
		only := diagnostics.Options{Ports: func(p *fabric.Port) bool { return p.Node.Description == "leaf1" && p.Peer != nil }}
		r := readThrough(t, f, tampered{f.Origin().Attach(), func(register *mad.Register, _ []byte, status *mad.Status) bool {
			asked[register]++
			if register == mad.RegBins {
				*status = mad.StatusUnknownRegister
			}
			return register != mad.RegLinkDown
		}}, mad.Options{}, only)
		assert.Equal(t, []int{1, 4 * 2, 6}, []int{asked[mad.RegBins], asked[mad.RegLinkDown], asked[mad.RegModule]})
		assert.NotNil(t, r.port("leaf1:8").Errors)
	})
}

func FuzzRegisters(f *testing.F) {
	f.Add(uint64(1), uint8(255))
	f.Add(uint64(2), uint8(20))
	f.Fuzz(func(t *testing.T, seed uint64, share uint8) {
		onSmall(t, func(t *testing.T, f *sim.Fabric) {
			random := rand.New(rand.NewPCG(seed, 0))
			r := readTampered(t, f, func(_ *mad.Register, data []byte, _ *mad.Status) bool {
				for i := range data {
					if random.UintN(255) < uint(share) {
						data[i] = byte(random.Uint32())
					}
				}
				return true
			})
			for _, device := range r.Diagnostics {
				assert.NotRegexp(t, `[\x00-\x1f\x7f]`, device.Serial+device.Part+device.Product)
			}
		})
	})
}

func TestAReadingCountsItsPorts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := sim.Small()
		f.SetRoundTrip(100 * time.Millisecond)
		client := mad.NewClient(f.Origin().Attach(), mad.Options{Timeout: time.Minute})
		defer client.Close()
		topology, err := fabric.Discover(t.Context(), client, fabric.Options{})
		require.NoError(t, err)
		var terminal strings.Builder
		_, err = diagnostics.Read(progress.To(t.Context(), &terminal), client, topology, diagnostics.Options{})
		require.NoError(t, err)
		assert.Regexp(t, `reading the cables: [1-9]\d* of \d+ ports`, terminal.String())
	})
}
