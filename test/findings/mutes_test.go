package findings

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"pmdaib/internal/finding"
	"pmdaib/internal/sim"
)

func TestMutingAllUplinksCoversTheSwitchThatTheyCutOff(t *testing.T) {
	farEnd := func(p *sim.Port) string { return fmt.Sprintf("%v:%d", p.Peer().Node.GUID, p.Peer().Number) }
	for name, c := range map[string]struct {
		targets func(second *sim.Port) []string
		muted   bool
	}{
		"its own ports":     {func(*sim.Port) []string { return []string{"leaf3:7", "leaf3:8"} }, true},
		"either end":        {func(second *sim.Port) []string { return []string{"leaf3:7", farEnd(second)} }, true},
		"only one of them":  {func(*sim.Port) []string { return []string{"leaf3:7"} }, false},
		"all spines, whole": {func(*sim.Port) []string { return []string{"spine[1-2]"} }, false},
	} {
		run(t, name, sim.Small, func(s *site) {
			first, second := s.fabric.Port("leaf3:7"), s.fabric.Port("leaf3:8")
			s.collect()
			for _, target := range c.targets(second) {
				s.mustMute(time.Hour, target)
			}
			first.Pull()
			second.Pull()
			time.Sleep(promptly)
			id := nodeID(finding.SwitchDown, first.Node)
			assert.Equal(s, c.muted, s.expect(id)[0].Muted)
			s.collect()
			assert.Len(s, s.expect(id)[0].Changes, 1, "a restart changes nothing")
		})
	}
}
