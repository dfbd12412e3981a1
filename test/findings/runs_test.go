package findings

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"pmdaib/internal/finding"
	"pmdaib/internal/sim"
	"pmdaib/internal/snapshot"
	"pmdaib/internal/store"
	"pmdaib/mad"
)

// collectSlowly keeps the hours of these tests cheap.
func (s *site) collectSlowly() {
	s.fabric.SetLoad(0)
	s.collect("sweep = 1m", "rediscover = 1h", "hold = 15m")
}

// repeat waits before each time, and for a sweep after it, so that each round takes the interval.
func repeat(times int, interval time.Duration, do func()) {
	for range times {
		time.Sleep(interval - time.Minute)
		do()
		time.Sleep(time.Minute)
	}
}

func TestALinkThatNeverSettlesIsFlapping(t *testing.T) {
	for _, interval := range []time.Duration{6 * time.Minute, 20 * time.Minute} {
		run(t, fmt.Sprint("every ", interval), sim.Small, func(s *site) {
			s.forgetful = true
			port := s.fabric.Port("leaf2:2")
			flap := func() { bounce(port, 1) }
			s.collectSlowly()
			repeat(6, interval, flap)
			require.Zero(s, s.opened(), describe(s.open()))
			repeat(1, interval, flap)
			f := s.expect(linkID(finding.LinkFlapping, port))[0]
			assert.Equal(s, finding.Critical, f.Severity)
			assert.Equal(s, "7 losses of the link in a row; the limit is 6 without a steady 1h", f.Evidence[0].Text)
			repeat(2, interval, flap)
			time.Sleep(58 * time.Minute)
			s.expect(f.ID)
			time.Sleep(3 * time.Minute)
			s.expect()
			repeat(1, interval, flap)
			assert.Equal(s, 1, s.opened())
		})
	}
}

func TestARunOutlastsTheCollectorButNotTheHost(t *testing.T) {
	run(t, "restarts", sim.Small, func(s *site) {
		port := s.fabric.Port("node06:1")
		flap := func() { bounce(port, 1) }
		s.collectSlowly()
		repeat(1, time.Minute, port.Node.Reboot) // Only the switch counts this one.
		repeat(7, 6*time.Minute, flap)
		s.collectSlowly()
		repeat(2, 40*time.Minute, flap)
		assert.EqualValues(s, 9, s.expect(linkID(finding.LinkFlapping, port))[0].Evidence[0].Value)
		assert.Zero(s, s.opened())
		repeat(1, time.Minute, port.Node.Reboot)
		s.expect()
	})
}

func TestABurstOfLossesEndsAfterTheHold(t *testing.T) {
	run(t, "however many they are", sim.Small, func(s *site) {
		s.forgetful = true
		port := s.fabric.Port("leaf2:2")
		s.collectSlowly()
		repeat(8, time.Minute, func() { bounce(port, 1); port.Add(mad.SymbolErrors, 5000) })
		s.expect(linkID(finding.LinkFlapping, port))
		time.Sleep(16 * time.Minute)
		s.expect()
	})
}

func TestAHostThatKeepsRebootingIsNoBadCable(t *testing.T) {
	run(t, "even after a few losses", sim.Small, func(s *site) {
		s.forgetful = true
		port := s.fabric.Port("node06:1")
		s.collectSlowly()
		repeat(3, 6*time.Minute, func() { bounce(port, 1) })
		repeat(9, 6*time.Minute, func() { port.Node.Reboot(); port.Peer().Add(mad.SymbolErrors, 5000) })
		assert.Zero(s, s.opened(), describe(s.open()))
	})
}

func TestOnlyOneReseatingExcusesErrors(t *testing.T) {
	for _, end := range []string{"node06:1", "leaf2:2"} {
		run(t, end, sim.Small, func(s *site) {
			s.forgetful = true
			port := s.fabric.Port(end)
			flap := func() { bounce(port, 1); port.Add(mad.SymbolErrors, 5000); port.Add(mad.XmitDiscards, 5000) }
			s.collectSlowly()
			repeat(2, 6*time.Minute, flap)
			require.Zero(s, s.opened(), describe(s.open()))
			repeat(1, 6*time.Minute, flap)
			assert.EqualValues(s, 5000, s.expect(linkID(finding.LinkErrors, port))[0].Evidence[0].Value)
			repeat(7, 6*time.Minute, flap)
			s.expect(linkID(finding.LinkFlapping, port))
		})
	}
}

func TestRetrainsInEveryTurnHideNoLinkThatLosesBlocks(t *testing.T) {
	for kind, retrain := range map[finding.Kind]func(*sim.Port){
		finding.LinkFlapping: func(p *sim.Port) { bounce(p, 1) },
		finding.LinkErrors:   func(p *sim.Port) { p.Add(mad.LinkErrorRecovery, 1) },
	} {
		run(t, string(kind), sim.Small, func(s *site) {
			s.forgetful = true
			port := s.fabric.Port("leaf2:2")
			s.collectSlowly()
			// That is as seldom as will spoil every turn, and too seldom for max_flaps and max_link_recoveries.
			repeat(7, snapshot.BlocksInterval+time.Minute, func() { addBlocks(port, 1); retrain(port) })
			s.expect(linkID(kind, port))
		})
	}
}

func TestAHostThatIsSwitchedOffDuringARunHasNoErrors(t *testing.T) {
	run(t, "though it has yet to forget its losses", sim.Small, func(s *site) {
		s.forgetful = true
		port := s.fabric.Port("leaf2:2")
		host, id := port.Peer().Node, linkID(finding.LinkDown, port)
		s.collectSlowly()
		repeat(3, 6*time.Minute, func() { bounce(port, 1) })
		repeat(1, 6*time.Minute, func() { host.PowerOff(); port.Add(mad.SymbolErrors, 5000) })
		s.expect(id)
	})
}

func TestARunThatIsNoFindingYetOutlastsTheCollector(t *testing.T) {
	run(t, "with the losses while it was stopped", sim.Small, func(s *site) {
		port := s.fabric.Port("node06:1")
		flap := func() { bounce(port, 1) }
		s.collectSlowly()
		repeat(4, 6*time.Minute, flap)
		s.collectSlowly()
		repeat(2, 6*time.Minute, flap)
		require.Zero(s, s.opened(), describe(s.open()))
		s.collectors[0].stop()
		flap()
		s.collectSlowly()
		time.Sleep(time.Minute)
		assert.EqualValues(s, 7, s.expect(linkID(finding.LinkFlapping, port))[0].Evidence[0].Value)
	})
}

func TestOnlyTheRunsThatBothEndsCountAreStored(t *testing.T) {
	run(t, "and so none of a host that reboots", sim.Small, func(s *site) {
		s.collectSlowly()
		repeat(1, time.Minute, func() { s.fabric.Node("node07").Reboot(); bounce(s.fabric.Port("node06:1"), 1) })
		s.collectors[0].stop()
		history, err := store.OpenHistory(filepath.Join(s.collectors[0].machine.Dir, "findings"), zap.NewNop())
		require.NoError(s, err)
		defer history.Close()
		_, memory, _, err := history.Recall()
		require.NoError(s, err)
		assert.Len(s, memory.Runs, 2)
	})
}
