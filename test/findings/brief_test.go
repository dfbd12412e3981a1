package findings

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/analysis/diagnose"
	"pmdaib/internal/finding"
	"pmdaib/internal/serve/health"
	"pmdaib/internal/sim"
)

func (s *site) brief() []string { return idsOf(s.collectors[0].Board().Brief) }

// outage pulls a cable for some time, and waits until its return is known.
func (s *site) outage(p *sim.Port, length time.Duration) {
	p.Pull()
	time.Sleep(length)
	p.Restore()
	time.Sleep(promptly)
}

func TestAFaultThatIsSoonMendedCanStillBeSeen(t *testing.T) {
	run(t, "for five minutes from its start", sim.Small, func(s *site) {
		cable := s.fabric.Port("leaf2:2")
		s.collect()
		s.outage(cable, promptly)
		s.expect()
		assert.Equal(s, []string{linkID(finding.LinkDown, cable)}, s.brief())
		time.Sleep(diagnose.BriefFor)
		assert.Empty(s, s.brief())

		s.outage(cable, diagnose.BriefFor+promptly)
		assert.Empty(s, s.brief(), "every sampler has seen this one")
	})
	run(t, "until it returns", sim.Small, func(s *site) {
		cable := s.fabric.Port("leaf2:2")
		down := linkID(finding.LinkDown, cable)
		s.collect()
		s.outage(cable, promptly)
		cable.Pull()
		time.Sleep(promptly)
		s.expect(down)
		assert.Empty(s, s.brief())
	})
	run(t, "unless it was muted", sim.Small, func(s *site) {
		s.collect()
		_, err := health.Mute([]*health.Watcher{s.collectors[0].Watcher}, health.MuteRequest{Targets: []string{"node06"}, For: time.Minute, Reason: "new cable"})
		require.NoError(s, err)
		s.outage(s.fabric.Port("leaf2:2"), promptly)
		assert.Equal(s, 1, s.opened())
		assert.Empty(s, s.brief())
	})
	run(t, "unless it has only grown into another", sim.Small, func(s *site) {
		host, cable := s.fabric.Node("node06"), s.fabric.Port("leaf2:2")
		down := linkID(finding.LinkDown, cable)
		s.collect()
		host.SetSilence(sim.Silent)
		time.Sleep(2 * promptly)
		s.expect(nodeID(finding.NodeSilent, host))
		cable.Pull()
		time.Sleep(promptly)
		s.expect(down)
		assert.Empty(s, s.brief())
	})
}
