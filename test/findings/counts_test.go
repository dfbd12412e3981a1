package findings

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/analysis/diagnose"
	"pmdaib/internal/finding"
	"pmdaib/internal/sim"
	"pmdaib/mad"
)

func TestThresholdsAreRates(t *testing.T) {
	for _, c := range []struct {
		counter   mad.Counter
		kind      finding.Kind
		perMinute float64
		config    string
	}{
		{mad.SymbolErrors, finding.LinkErrors, 10, ""},
		{mad.SymbolErrors, finding.LinkErrors, 10, "sweep = 2s"},
		{mad.SymbolErrors, finding.LinkErrors, 10, "sweep = 2m"},
		{mad.SymbolErrors, finding.LinkErrors, 600, "max_symbol_errors = 600/m"},
		{mad.RcvErrors, finding.LinkErrors, 1, ""},
		{mad.LinkErrorRecovery, finding.LinkErrors, 0.2, ""},
		{mad.XmitDiscards, finding.Discards, 10, ""},
	} {
		run(t, fmt.Sprint(c.counter, " ", c.config), sim.Small, func(s *site) {
			s.forgetful = true
			port := s.fabric.Port("leaf2:2")
			s.collect(c.config, "hold = 15m")
			port.SetRate(c.counter, 0.95*c.perMinute/60)
			time.Sleep(time.Duration(min(30, max(5, 10/c.perMinute))) * time.Minute)
			require.Zero(s, s.opened(), describe(s.open()))
			port.SetRate(c.counter, max(1.3*c.perMinute, c.perMinute+min(2, c.perMinute))/60)
			time.Sleep(time.Duration(max(4, 2/c.perMinute)) * time.Minute)
			assert.Equal(s, finding.Warning, s.expect(linkID(c.kind, port))[0].Severity)
		})
	}
}

func TestABurstStaysForTheHoldAndSaysWhichEndHadIt(t *testing.T) {
	run(t, "40,000 symbol errors", sim.Small, func(s *site) {
		port := s.fabric.Port("node06:1")
		s.collect("hold = 5m")
		port.Add(mad.SymbolErrors, 40_000)
		time.Sleep(promptly)
		f := s.expect(linkID(finding.LinkErrors, port))[0]
		assert.Equal(s, finding.Critical, f.Severity)
		assert.Equal(s, "The link from leaf2 port 2 to node06 port 1 has errors.", f.Text)
		assert.Equal(s, []finding.Figure{{Name: "symbol_errors", Value: 40_000, Text: "40,000 symbol errors at node06 port 1 in 10s; the limit is 10 in 1m"}}, f.Evidence)

		time.Sleep(3 * time.Minute)
		port.Peer().Add(mad.RcvErrors, 5)
		time.Sleep(4 * time.Minute)
		later := s.expect(f.ID)[0]
		assert.Equal(s, f.Since, later.Since)
		assert.Equal(s, finding.Critical, later.Severity)
		assert.Equal(s, "receive_errors", later.Evidence[0].Name)
		time.Sleep(time.Minute + promptly)
		s.expect()
	})
}

func TestSteadyErrorsOutlastASlowSweep(t *testing.T) {
	run(t, "longer than the hold", sim.Small, func(s *site) {
		s.fabric.SetLoad(0)
		s.collect("sweep = 5m")
		s.fabric.Port("leaf1:2").SetRate(mad.SymbolErrors, 1)
		time.Sleep(time.Hour)
		assert.Equal(s, 1, s.opened())
	})
}

func TestErrorsAreFoundBesideAnotherToolsClears(t *testing.T) {
	run(t, "every sweep", sim.Small, func(s *site) {
		port := s.fabric.Port("node06:1")
		s.collect()
		for range 3 {
			port.Clear(mad.TrafficCounters)
			port.Add(mad.SymbolErrors, 8)
			time.Sleep(sweep)
		}
		s.expect(linkID(finding.LinkErrors, port))
	})
}

func TestUncorrectableBlocksAreErrors(t *testing.T) {
	for _, mode := range []sim.FECMode{sim.FirecodeFEC, sim.RSFEC} {
		run(t, fmt.Sprint("mode ", mode), sim.Small, func(s *site) {
			port := s.fabric.Port("leaf1:2")
			port.SetFEC(mode)
			port.SetFieldRate(mad.ExtendedSpeedsRSFEC, mad.RSCorrectableBlocks, 1000)
			s.collect("fabric_lanes = on")
			time.Sleep(promptly)
			s.expect()
			port.AddField(mad.ExtendedSpeeds, mad.LaneUncorrectableBlocks+2, 1)
			port.AddField(mad.ExtendedSpeedsRSFEC, mad.RSUncorrectableBlocks, 1)
			time.Sleep(promptly)
			assert.Equal(s, "uncorrectable_blocks", s.expect(linkID(finding.LinkErrors, port))[0].Evidence[0].Name)
		})
	}
}

func TestOldErrorsAreFoundOnce(t *testing.T) {
	run(t, "first start", sim.Small, func(s *site) {
		many, few, rebooted := s.fabric.Port("leaf3:2"), s.fabric.Port("leaf3:3"), s.fabric.Port("leaf1:3")
		many.Add(mad.SymbolErrors, 40_000)
		few.Add(mad.SymbolErrors, 600)
		few.Add(mad.LocalLinkIntegrityErrors, 2)
		for range 50 {
			rebooted.Peer().Node.Reboot()
			rebooted.Add(mad.XmitDiscards, 100)
		}
		s.collect()
		f := s.expect(linkID(finding.LinkErrors, many))[0]
		assert.Equal(s, finding.Warning, f.Severity)
		assert.Contains(s, f.Evidence[0].Text, "40,000 symbol errors at leaf3 port 2 were on the counter")
		time.Sleep(hold)

		s.collect()
		s.expect()

		s.collectors[0].stop()
		many.Add(mad.SymbolErrors, 700)
		s.collect()
		assert.EqualValues(s, 700, s.expect(f.ID)[0].Evidence[0].Value, "those that came while nothing watched")
	})
}

func TestTwoLossesAreNoFlapping(t *testing.T) {
	run(t, "and a third is", sim.Small, func(s *site) {
		port := s.fabric.Port("spine1:2")
		s.collect()
		for range 2 {
			bounce(port, 1)
			time.Sleep(4 * time.Minute)
		}
		require.Zero(s, s.opened())
		bounce(port, 1)
		time.Sleep(promptly)
		s.expect(linkID(finding.LinkFlapping, port))
	})
}

func TestFlapsAreFoundWhereTheFarCounterIsFull(t *testing.T) {
	run(t, "with no clears", sim.Small, func(s *site) {
		port := s.fabric.Port("leaf2:2")
		port.Peer().Add(mad.LinkDowned, 255)
		s.collect("clear = none")
		time.Sleep(3 * sweep)
		bounce(port, 3)
		time.Sleep(promptly)
		s.expect("blind/saturated", linkID(finding.LinkFlapping, port))
	})
}

func TestAStormIsBounded(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	run(t, "errors on every link", fatTree(4500), func(s *site) {
		s.collect()
		linked := s.fabric.LinkedPorts()
		require.Greater(s, len(linked)/2, diagnose.MaxOfOneKind)
		for _, port := range linked {
			port.Add(mad.SymbolErrors, 100)
		}
		time.Sleep(promptly)
		open := s.open()
		require.Len(s, open, diagnose.MaxOfOneKind+1)
		assert.Equal(s, "link_errors/more", open[0].ID)
		assert.EqualValues(s, len(linked)/2-diagnose.MaxOfOneKind, open[0].Evidence[0].Value)

		pulled := s.fabric.Port("node70:1")
		id := linkID(finding.LinkDown, pulled)
		pulled.Pull()
		time.Sleep(promptly)
		assert.Equal(s, id, s.open()[0].ID, "a storm of one kind hides no other")
		time.Sleep(hold)
		s.expect(id)
	})
}
