package findings

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/config"
	"pmdaib/internal/finding"
	"pmdaib/internal/serve/health"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/readtest"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

const (
	day = 24 * time.Hour
	// reading is how soon a fault is read and judged, at the pace of watchCables.
	reading = 5*time.Minute + 2*time.Minute + 15*time.Second
	// settled is long enough for a first day to compare with.
	settled = 40 * time.Minute
)

// optical returns two switches that four optical cables join, at their ports 1 to 4, and a host on each.
func optical() *sim.Fabric {
	f := must(sim.FatTree(sim.MinNodes))
	hdr := mad.Link{Width: mad.Width4x, Speed: mad.HDR}
	var switches []*sim.Node
	for _, name := range []string{"a", "b"} {
		switches = append(switches, f.AddNode(sim.NodeSpec{Name: name, Type: mad.NodeSwitch, Ports: 8, Link: hdr}))
	}
	switches[0].Port(8).Connect(f.Origin())
	switches[1].Port(8).Connect(f.AddNode(sim.NodeSpec{Name: "host", Link: hdr}).Port(1))
	for number := 1; number <= 4; number++ {
		switches[0].Port(number).Connect(switches[1].Port(number))
	}
	f.StartSM(f.Origin())
	return f
}

func (s *site) watchCables() {
	s.fabric.SetLoad(0) // Traffic would have narrow counters read between the sweeps, all week.
	s.collect("diagnostics = 5m", "sweep = 1m")
}

func wordsOf(f *finding.Finding, name string) (texts string) {
	for _, figure := range f.Evidence {
		if figure.Name == name {
			texts += figure.Text + "\n"
		}
	}
	return texts
}

func TestALaneThatDimsIsFoundDaysBeforeItsLinkDrops(t *testing.T) {
	testenv.Slow(t)
	run(t, "", optical, func(s *site) {
		dimming := s.fabric.Port("b:2")
		id := linkID(finding.Optics, dimming)
		s.fabric.SetOpticalNoise(1.5)
		s.fabric.SetLoad(0)
		s.forgetful = true
		s.collect("diagnostics = 5m", "sweep = 5m", "rediscover = 1d")
		dimming.DimLane(2, 0, sim.FatalLoss/7.0)
		drops := time.Now().Add(7 * day)

		time.Sleep(time.Until(drops) - time.Minute)
		found := s.expect(id)[0]
		s.Logf("found %v ahead", drops.Sub(found.Since))
		assert.Greater(s, drops.Sub(found.Since), 2*day)
		assert.Equal(s, finding.Critical, found.Severity, "its bit errors are part of it")
		assert.Contains(s, wordsOf(found, "light_lost_db"), "on lane 2")
		assert.NotEmpty(s, wordsOf(found, "effective_ber"))
		assert.Contains(s, wordsOf(found, "likelier_end"), "b port 2")
		assert.Equal(s, 1, s.opened(), "there has been no other, on this link or the noisy ones")
		require.Zero(s, dimming.Total(mad.LinkDowned))

		time.Sleep(3 * time.Hour)
		require.NotZero(s, dimming.Total(mad.LinkDowned))
		assert.True(s, slices.ContainsFunc(s.open(), func(f *finding.Finding) bool { return f.ID == id && f.Since.Equal(found.Since) }))
	})
}

func TestLightIsHeldToItsBestDay(t *testing.T) {
	testenv.Slow(t)
	run(t, "", optical, func(s *site) {
		port := s.fabric.Port("a:1")
		id := linkID(finding.Optics, port)
		s.watchCables()
		time.Sleep(settled)
		for _, step := range []struct {
			loss float64
			open []string
		}{{1.8, nil}, {2.1, []string{id}}, {1.7, []string{id}}, {1.7, []string{id}}, {1.7, []string{id}}, {1.4, []string{id}}, {1.4, []string{id}}, {1.4, nil}} {
			port.DimLane(0, step.loss, 0)
			time.Sleep(3 * reading)
			s.expect(step.open...)
		}

		port.DimLane(0, 5, 0)
		time.Sleep(5 * time.Minute)
		port.DimLane(0, 0, 0)
		time.Sleep(3 * reading)
		assert.Equal(s, 1, s.opened(), "one odd reading is no finding")

		port.DimLane(0, 5, 0)
		time.Sleep(3 * reading)
		s.expect(id)
		port.DimLane(0, 0, 0)
		port.Flap(mad.DownUnplugged)
		time.Sleep(reading)
		s.expect() // A cleaning shows at once.
	})
}

func TestARecordFollowsItsCable(t *testing.T) {
	testenv.Slow(t)
	for name, test := range map[string]struct {
		kind  finding.Kind
		cable sim.CableKind
		spoil func(*sim.Port)
	}{
		// The loss is within the module's limits, so only the record can show it.
		"light":      {finding.Optics, sim.AOC, func(p *sim.Port) { p.DimLane(1, 3, 0) }},
		"bit errors": {finding.BER, sim.Copper, func(p *sim.Port) { p.SetBER(sim.BER{Symbol: 2e-14}) }},
	} {
		run(t, name, optical, func(s *site) {
			old, moved := s.fabric.Port("a:1"), s.fabric.Port("b:6")
			plug := func(near, far *sim.Port, serial string) {
				near.Connect(far)
				near.SetCable(sim.Cable{Kind: test.cable, Serial: serial})
			}
			plug(old, old.Peer(), "BAD")
			s.watchCables()
			time.Sleep(settled)
			test.spoil(old)
			time.Sleep(3 * time.Hour)
			assert.Equal(s, "BAD", s.expect(linkID(test.kind, old))[0].Ends[0].Serial)

			plug(old, old.Peer(), "NEW")
			time.Sleep(reading)
			s.expect()

			// It lies in a drawer through a restart, and comes back the other way round.
			s.watchCables()
			time.Sleep(time.Hour)
			plug(moved, s.fabric.Port("a:6"), "BAD")
			test.spoil(moved)
			time.Sleep(reading)
			found := s.expect(linkID(test.kind, moved))[0]
			assert.Contains(s, wordsOf(found, "moved"), "was at a port 1")
		})
	}
}

func TestBERIsHeldToNVIDIAsLimits(t *testing.T) {
	testenv.Slow(t)
	for name, test := range map[string]struct {
		fec  sim.FECMode
		ber  sim.BER
		want finding.Severity
	}{
		"symbol errors below the limit":     {sim.RS544FEC, sim.BER{Symbol: 3e-15}, 0},
		"symbol errors":                     {sim.RS544FEC, sim.BER{Symbol: 7e-15}, finding.Warning},
		"many symbol errors":                {sim.LowLatencyRSFEC, sim.BER{Symbol: 2e-14}, finding.Critical},
		"effective errors":                  {sim.RS544FEC, sim.BER{Effective: 7e-15}, finding.Warning},
		"effective errors that PLR mends":   {sim.LowLatencyRSFEC, sim.BER{Effective: 3e-12}, 0},
		"more than PLR should have to mend": {sim.LowLatencyRSFEC, sim.BER{Effective: 7e-12}, finding.Warning},
		"far more":                          {sim.LowLatencyRSFEC, sim.BER{Effective: 2e-11}, finding.Critical},
		"a code without limits":             {sim.RSFEC, sim.BER{Effective: 1e-13}, 0},
		"raw errors that were always many":  {sim.RS544FEC, sim.BER{Raw: 2e-5}, 0},
	} {
		run(t, name, optical, func(s *site) {
			port := s.fabric.Port("b:3")
			port.SetFEC(test.fec)
			port.SetBER(sim.BER{Raw: test.ber.Raw})
			s.forgetful = true
			s.watchCables()
			time.Sleep(time.Minute)
			port.SetBER(test.ber)
			time.Sleep(30 * time.Minute)
			s.expect() // There have not been enough bits to tell.
			time.Sleep(2 * time.Hour)
			if test.want == 0 {
				s.expect()
				return
			}
			found := s.expect(linkID(finding.BER, port))[0]
			assert.Equal(s, test.want, found.Severity)
			assert.Contains(s, found.Advice, "at b port 3 first")

			port.SetBER(sim.BER{})
			time.Sleep(3 * time.Hour)
			s.expect()
			assert.Equal(s, 1, s.opened())
		})
	}
}

func TestARawBERThatRisesIsFound(t *testing.T) {
	testenv.Slow(t)
	for _, test := range []struct {
		from, to float64
		found    bool
	}{{1e-8, 8e-7, false}, {1e-8, 2e-6, true}, {1e-7, 8e-6, false}, {1e-6, 2e-5, true}, {4e-6, 2e-5, false}} {
		run(t, fmt.Sprint(test.from, " to ", test.to), optical, func(s *site) {
			port := s.fabric.Port("a:3")
			port.SetBER(sim.BER{Raw: test.from})
			s.forgetful = true
			s.watchCables()
			time.Sleep(settled)
			port.SetBER(sim.BER{Raw: test.to})
			time.Sleep(3 * time.Hour)
			if test.found {
				assert.NotEmpty(s, wordsOf(s.expect(linkID(finding.BER, port))[0], "raw_ber"))
			} else {
				s.expect()
			}
		})
	}
}

func TestErrorsOfUnknownAgeAreOnlyAWarning(t *testing.T) {
	run(t, "", optical, func(s *site) {
		port := s.fabric.Port("a:2")
		port.SetBER(sim.BER{Symbol: 1e-10})
		s.watchCables()
		assert.Equal(s, finding.Warning, s.expect(linkID(finding.BER, port))[0].Severity)
		time.Sleep(reading)
		assert.Equal(s, finding.Critical, s.expect(linkID(finding.BER, port))[0].Severity, "very many need no waiting for")
	})
}

func TestErrorsFromPullingACableAreNoBER(t *testing.T) {
	run(t, "", optical, func(s *site) {
		port := s.fabric.Port("a:2")
		s.collect("diagnostics = 10s", "sweep = 1m") // The errors are read before a sweep shows the loss.
		time.Sleep(2*time.Minute + 10*time.Second)
		port.SetBER(sim.BER{Symbol: 1e-6})
		time.Sleep(10 * time.Millisecond)
		port.SetBER(sim.BER{})
		port.Flap(mad.DownUnplugged)
		time.Sleep(4 * time.Minute)
		assert.Zero(s, s.collectors[0].Board().Opened[finding.BER])
	})
}

func TestACableHasOneFindingForACauseAndItsEffects(t *testing.T) {
	run(t, "", optical, func(s *site) {
		port := s.fabric.Port("b:1")
		s.watchCables()
		time.Sleep(3 * time.Minute)
		erring := func(length time.Duration) {
			for range length / time.Minute {
				port.Add(mad.SymbolErrors, 50)
				time.Sleep(time.Minute)
			}
		}
		erring(2 * time.Minute)
		assert.Contains(s, wordsOf(s.expect(linkID(finding.LinkErrors, port))[0], "cable"), "20 m, active optical")

		port.SetBER(sim.BER{Symbol: 1e-11})
		erring(reading)
		assert.NotEmpty(s, wordsOf(s.expect(linkID(finding.BER, port))[0], "symbol_errors"))

		port.DimLane(3, 14, 0)
		erring(reading)
		found := s.expect(linkID(finding.Optics, port))[0]
		assert.Contains(s, found.Text, "too little light")
		for _, name := range []string{"rx_power_dbm", "symbol_ber", "symbol_errors"} {
			assert.NotEmpty(s, wordsOf(found, name), name)
		}

		s.watchCables()
		erring(reading)
		assert.WithinDuration(s, found.Since, s.expect(found.ID)[0].Since, 0, "a restart changes nothing")

		port.DimLane(3, 0, 0)
		port.SetBER(sim.BER{})
		opened := s.opened()
		time.Sleep(2 * reading)
		s.expect()
		assert.Equal(s, opened, s.opened(), "the errors that the light has caused end with it")
	})
}

func TestALostLinkNamesItsCableAndTheReason(t *testing.T) {
	run(t, "", optical, func(s *site) {
		port := s.fabric.Port("a:4")
		port.SetCable(sim.Cable{Kind: sim.AOC, Vendor: "Acme", Part: "X-1", Serial: "S123", Metres: 15})
		id := linkID(finding.LinkDown, port)
		s.watchCables()
		time.Sleep(3 * time.Minute)
		port.Pull()
		time.Sleep(reading)
		found := s.expect(id)[0]
		assert.Equal(s, "the cable at a port 4 is Acme X-1, serial S123, 15 m, active optical\n", wordsOf(found, "cable"))
		assert.Equal(s, "S123", found.Ends[1].Serial)
		assert.Contains(s, wordsOf(found, "down_reason"), "cable unplugged")

		s.watchCables()
		time.Sleep(reading)
		assert.Equal(s, wordsOf(found, "cable"), wordsOf(s.expect(id)[0], "cable"), "a restart does not forget it")
		assert.Equal(s, found.Ends, s.expect(id)[0].Ends)
	})
}

func TestAHostThatIsOffIsNoFaultOfItsOptics(t *testing.T) {
	run(t, "", optical, func(s *site) {
		host := s.fabric.Port("host")
		host.SetCable(sim.Cable{Kind: sim.AOC})
		s.watchCables()
		time.Sleep(settled)
		host.Node.PowerOff()
		time.Sleep(4 * reading)
		host.Node.PowerOn()
		time.Sleep(reading)
		s.expect()
		assert.Zero(s, s.collectors[0].Board().Opened[finding.Optics])
	})
}

func TestAHotModuleIsOneFinding(t *testing.T) {
	run(t, "for both of its ports", optical, func(s *site) {
		first, second := s.fabric.Port("a:1"), s.fabric.Port("a:2")
		heat := func(celsius float64) {
			first.SetModuleTemperature(celsius)
			second.SetModuleTemperature(celsius)
			time.Sleep(reading)
		}
		first.SetCable(sim.Cable{Kind: sim.CMIS})
		second.SetCable(sim.Cable{Kind: sim.CMIS})
		s.watchCables()
		heat(79)
		s.expect()
		heat(81)
		assert.Equal(s, finding.Critical, s.expect(linkID(finding.Optics, first))[0].Severity)
		heat(79)
		s.expect(linkID(finding.Optics, first))
		heat(77)
		s.expect()
	})
	run(t, "at its other port, once the first is out of use", optical, func(s *site) {
		first, second := s.fabric.Port("a:1"), s.fabric.Port("a:2")
		spare := s.fabric.AddNode(sim.NodeSpec{Name: "spare", Link: mad.Link{Width: mad.Width4x, Speed: mad.HDR}})
		first.Connect(spare.Port(1))
		s.fabric.Port("b:1").Clear(mad.SetOf(mad.LinkDowned)) // It is meant to be free.
		for _, port := range []*sim.Port{first, second} {
			port.SetCable(sim.Cable{Kind: sim.CMIS})
			port.SetModuleTemperature(85)
		}
		s.watchCables()
		time.Sleep(reading)
		s.expect(linkID(finding.Optics, first))
		spare.PowerOff()
		time.Sleep(reading)
		require.NoError(s, s.collectors[0].Collectors()[0].AcceptBaseline(s.Context()))
		time.Sleep(reading)
		s.expect(linkID(finding.Optics, second))
	})
	run(t, "of its switch, if that is hot", optical, func(s *site) {
		hot := s.fabric.Node("a")
		hot.SetTemperature(sim.ChipLimit - 5)
		hot.Port(1).SetModuleTemperature(85)
		hot.Port(3).SetModuleTemperature(85)
		s.watchCables()
		time.Sleep(reading)
		assert.Contains(s, wordsOf(s.expect(nodeID(finding.SwitchHealth, hot))[0], "hot_modules"), ": 2")
	})
}

func TestSwitchHealth(t *testing.T) {
	run(t, "cooling", optical, func(s *site) {
		node := s.fabric.Node("b")
		id := nodeID(finding.SwitchHealth, node)
		s.watchCables()
		for _, step := range []struct {
			celsius float64
			rpm     uint16
			want    finding.Severity
		}{{94, 5000, 0}, {95, 5000, finding.Warning}, {93, 5000, finding.Warning}, {91, 5000, 0}, {50, 0, finding.Warning}, {96, 0, finding.Critical}, {50, 5000, 0}, {105, 5000, finding.Critical}} {
			node.SetTemperature(step.celsius)
			node.SetFan(3, step.rpm)
			time.Sleep(reading)
			if step.want == 0 {
				s.expect()
			} else {
				assert.Equal(s, step.want, s.expect(id)[0].Severity, "%+v", step)
			}
		}

		node.SetVSKey(7)
		time.Sleep(reading)
		s.expect(id) // Its silence does not cool it.
		assert.Contains(s, s.ask(health.Question{}).Notes, "Optics are not being watched at some devices: 1 of 4 (no answer).")
		s.collect()
		s.expect()
	})
	run(t, "firmware", optical, func(s *site) {
		odd := s.fabric.Node("host")
		usual := odd.Firmware()
		odd.SetFirmware(sim.Firmware{Major: usual.Major, Minor: usual.Minor - 1})
		s.watchCables()
		time.Sleep(time.Minute)
		require.Len(s, s.open(), 1)
		found := s.open()[0]
		assert.Equal(s, finding.SwitchHealth, found.Kind)
		require.Len(s, found.Ends, 1)
		assert.Equal(s, "host", found.Ends[0].Name)

		s.watchCables()
		assert.WithinDuration(s, found.Since, s.expect(found.ID)[0].Since, 0, "it stays open while the devices are read anew")
		odd.SetFirmware(usual)
		time.Sleep(reading)
		s.expect()
		assert.Empty(s, s.ask(health.Question{}).Notes)
	})
}

func TestUnwatchedOpticsAreANoteAndNoFinding(t *testing.T) {
	run(t, "", sim.Small, func(s *site) {
		s.fabric.Port("spine1:1").DimLane(0, 20, 0)
		s.collect()
		answer := s.ask(health.Question{})
		assert.Equal(s, finding.Healthy, answer.Verdict)
		require.Len(s, answer.Notes, 1)
		assert.Contains(s, answer.Notes[0], "not being watched")
	})
}

func TestANewTransceiverClearsWhatTheOtherHasReceived(t *testing.T) {
	run(t, "", optical, func(s *site) {
		near, far := s.fabric.Port("a:1"), s.fabric.Port("b:1")
		far.SetCable(sim.Cable{Kind: sim.CMIS, Serial: "OLD"})
		s.watchCables()
		near.SetBER(sim.BER{Symbol: 1e-11})
		time.Sleep(2 * reading)
		assert.Contains(s, wordsOf(s.expect(linkID(finding.BER, near))[0], "cable"), "the transceiver at b port 1 is Simulated SIM-OSFP-SR8, serial OLD")
		far.SetCable(sim.Cable{Kind: sim.CMIS, Serial: "NEW"})
		far.Flap(mad.DownUnplugged)
		time.Sleep(2 * reading)
		s.expect()
	})
}

// shareCables starts three collectors that read diagnostics.
func (s *site) shareCables() {
	s.forgetful = true
	s.fabric.SetLoad(0)
	for i, at := range []*sim.Port{s.fabric.Origin(), s.fabric.Port("node2:1"), s.fabric.Port("node20:1")} {
		s.collectors = append(s.collectors, &collector{machine: readtest.NewMachine(s, at)})
		s.start(s.collectors[i], fmt.Sprintf("share = %d/3", i+1), "diagnostics = 5m", "sweep = 1m")
	}
}

func TestOneCollectorJudgesTheLightAndBitErrorsOfASharedCable(t *testing.T) {
	testenv.Slow(t)
	for name, isSpoilt := range map[string]func(*sim.Port) bool{
		"one end":       func(p *sim.Port) bool { return p.Node.GUID < p.Peer().Node.GUID },
		"the other end": func(p *sim.Port) bool { return p.Node.GUID > p.Peer().Node.GUID },
		"both":          func(*sim.Port) bool { return true },
	} {
		run(t, name, fatTree(44), func(s *site) {
			s.shareCables()
			time.Sleep(time.Minute)
			want := map[string]bool{}
			for _, port := range s.fabric.LinkedPorts() {
				kind := finding.BER
				if cable, _ := port.Cable(); cable.Kind == sim.AOC {
					kind = finding.Optics
				}
				if isSpoilt(port) {
					port.SetBER(sim.BER{Symbol: 1e-10})
					if kind == finding.Optics {
						port.DimLane(1, 12, 0)
					}
					want[linkID(kind, port)] = true
				}
			}
			time.Sleep(2 * reading)
			for _, f := range s.expect(slices.Collect(maps.Keys(want))...) {
				assert.Equal(s, name == "both", strings.Contains(wordsOf(f, "likelier_end"), "both directions"), f.Evidence)
				assert.NotEmpty(s, f.Ends[0].Serial)
				assert.NotEmpty(s, f.Ends[1].Serial)
			}
			for _, node := range s.fabric.Nodes() {
				assert.Zero(s, node.VendorStats().Harmful)
			}
		})
	}
}

func TestOneCollectorTellsOfAHotSwitchAndItsModules(t *testing.T) {
	testenv.Slow(t)
	run(t, "", fatTree(44), func(s *site) {
		var want []string
		heat := func(celsius float64) {
			want = nil
			for _, port := range s.fabric.LinkedPorts() {
				if cable, _ := port.Cable(); cable.Kind == sim.AOC {
					port.SetModuleTemperature(85)
					port.Node.SetTemperature(celsius)
					want = append(want, nodeID(finding.SwitchHealth, port.Node))
				}
			}
			slices.Sort(want)
		}
		heat(sim.ChipLimit - 5)
		s.shareCables()
		time.Sleep(reading)
		s.expect(slices.Compact(want)...)
		heat(sim.ChipLimit - 11) // It has yet to cool enough.
		time.Sleep(2 * reading)
		s.expect(slices.Compact(want)...)
	})
}

func TestFirmwareIsComparedAcrossShares(t *testing.T) {
	testenv.Slow(t)
	for name, isOdd := range map[string]func(mad.GUID) bool{
		"each share has one version": config.Share{Index: 3, Count: 3}.Owns,
		"each share has two":         func(guid mad.GUID) bool { return guid>>8%4 == 0 },
	} {
		run(t, name, fatTree(44), func(s *site) {
			usual, odd := s.fabric.Origin().Node.Firmware(), map[mad.GUID]*sim.Node{}
			for _, node := range s.fabric.Nodes() {
				if node.Firmware() == usual && isOdd(node.GUID) {
					node.SetFirmware(sim.Firmware{Major: usual.Major, Minor: usual.Minor - 1})
					odd[node.GUID] = node
				}
			}
			s.shareCables()
			time.Sleep(reading)
			require.Len(s, s.open(), 1, describe(s.open()))
			assert.Len(s, s.open()[0].Ends, len(odd))
			for _, end := range s.open()[0].Ends {
				require.Contains(s, odd, end.GUID)
				odd[end.GUID].SetFirmware(usual)
			}
			time.Sleep(reading)
			s.expect()
		})
	}
}

func TestADeviceThatWasNeverReachedKeepsNoFindingOfFirmwareOpen(t *testing.T) {
	testenv.Slow(t)
	run(t, "", fatTree(44), func(s *site) {
		first, odd := config.Share{Index: 1, Count: 3}, s.fabric.Node("node3")
		usual := odd.Firmware()
		odd.SetFirmware(sim.Firmware{Major: usual.Major, Minor: usual.Minor - 1})
		for _, node := range s.fabric.Nodes() {
			if node.Type == mad.NodeSwitch && !first.Owns(node.GUID) {
				node.SetPMKey(5)
			}
		}
		s.collect("share = 1/3", "sweep = 1m")
		time.Sleep(time.Minute)
		c := s.collectors[0]
		c.Apply(c.machine.Config(c.machine.FabricLine(0), "share = 1/3", "sweep = 1m", "diagnostics = 5m"))
		time.Sleep(reading)
		isOfFirmware := func(f *finding.Finding) bool { return f.Kind == finding.SwitchHealth }
		assert.True(s, slices.ContainsFunc(s.open(), isOfFirmware))
		odd.SetFirmware(usual)
		time.Sleep(reading)
		assert.False(s, slices.ContainsFunc(s.open(), isOfFirmware))
	})
}

func TestExcludingANodeEndsTheFindingsOfItsModules(t *testing.T) {
	run(t, "", optical, func(s *site) {
		port := s.fabric.Port("b:1")
		port.SetModuleTemperature(85)
		s.watchCables()
		time.Sleep(reading)
		s.expect(linkID(finding.Optics, port))
		s.collect("diagnostics = 5m", "sweep = 1m", "exclude_nodes = name:b")
		time.Sleep(reading)
		s.expect()
	})
}

// busyAt has a device answer that it is busy when asked for one register.
type busyAt struct {
	mad.Transport
	register *atomic.Pointer[mad.Register]
}

func (b busyAt) Receive() ([]mad.Packet, error) {
	packets, err := b.Transport.Receive()
	for _, packet := range packets {
		header, _ := mad.ParseHeader(packet.Data)
		if busy := b.register.Load(); busy != nil && header.Attribute == mad.AttrRegister && header.Modifier == uint32(busy.ID) {
			header.Status = mad.StatusBusy
			header.Put(packet.Data)
		}
	}
	return packets, err
}

func TestABusyDeviceMendsNothing(t *testing.T) {
	run(t, "", optical, func(s *site) {
		var busy atomic.Pointer[mad.Register]
		machine := readtest.NewMachine(s, s.fabric.Origin())
		machine.Transport = func(port *sim.Port) mad.Transport { return busyAt{port.Attach(), &busy} }
		s.collectors, s.forgetful = []*collector{{machine: machine}}, true
		dim := s.fabric.Port("a:2")
		dim.SetCable(sim.Cable{Kind: sim.CMIS})
		dim.DimLane(1, 14, 0)
		dim.SetBER(sim.BER{})
		s.fabric.Node("a").SetTemperature(sim.ChipLimit)
		s.fabric.Node("b").SetFan(2, 0)
		s.watchCables()
		for _, register := range []*mad.Register{nil, mad.RegFan, mad.RegSensor, mad.RegLanes} {
			busy.Store(register)
			time.Sleep(reading)
			s.expect(linkID(finding.Optics, dim), nodeID(finding.SwitchHealth, s.fabric.Node("a")), nodeID(finding.SwitchHealth, s.fabric.Node("b")))
		}
	})
}
