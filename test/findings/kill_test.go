package findings

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"pmdaib/internal/finding"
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
