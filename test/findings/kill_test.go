package findings

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/finding"
	"pmdaib/internal/serve/health"
	"pmdaib/internal/sim"
	"pmdaib/mad"
)

func TestErrorsAreNotFoundAgainAfterAKill(t *testing.T) {
	run(t, "just after they were cleared", sim.Small, func(s *site) {
		port := s.fabric.Port("leaf3:2")
		s.collect()
		port.Add(mad.SymbolErrors, 40_000)
		time.Sleep(12 * time.Second)
		port.Clear(1 << mad.SymbolErrors)
		time.Sleep(12 * time.Second)
		id := s.expect(linkID(finding.LinkErrors, port))[0].ID
		s.collectors[0].machine.Kill(s.collectors[0].stop)
		time.Sleep(2 * hold)
		port.Add(mad.SymbolErrors, 700)
		s.collect()
		assert.EqualValues(s, 700, s.expect(id)[0].Evidence[0].Value, "those that came while nothing watched")
	})
}

func TestARunOfLossesOutlastsAKillJustAfterItsFirst(t *testing.T) {
	run(t, "within a minute", sim.Small, func(s *site) {
		port := s.fabric.Port("node06:1")
		flap := func() { bounce(port, 1) }
		s.collect()
		flap()
		time.Sleep(12 * time.Second)
		s.collectors[0].machine.Kill(s.collectors[0].stop)
		s.collectSlowly()
		repeat(6, 6*time.Minute, flap)
		assert.EqualValues(s, 7, s.expect(linkID(finding.LinkFlapping, port))[0].Evidence[0].Value)
	})
}

func TestAPortThatHasLeftAListStaysOutOfItAfterAKill(t *testing.T) {
	run(t, "though the list had no room to show it", sim.Small, func(s *site) {
		s.addManyFormerLinks()
		s.collect("rediscover = 30s")
		question := health.Question{Nodes: []string{"wide4:210"}}
		require.Len(s, s.ask(question).Findings, 1)
		s.fabric.AddNode(sim.NodeSpec{Name: "late"}).Port(1).Connect(s.fabric.Port("wide4:210"))
		for len(s.ask(question).Findings) > 0 {
			time.Sleep(time.Second)
		}
		time.Sleep(time.Second)
		question.Since, question.Until = time.Now(), time.Now()
		s.collectors[0].machine.Kill(s.collectors[0].stop)
		s.collect()
		time.Sleep(sweep)
		assert.Empty(s, s.ask(question).Findings)
	})
}
