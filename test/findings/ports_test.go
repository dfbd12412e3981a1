package findings

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"pmdaib/internal/finding"
	"pmdaib/internal/serve/health"
	"pmdaib/internal/sim"
	"pmdaib/mad"
)

func TestAPortCoversItsLinkAndTheNodesAtItsEnds(t *testing.T) {
	run(t, "the small fabric", sim.Small, func(s *site) {
		pulled, noisy, leaf := s.fabric.Port("leaf2:2"), s.fabric.Port("leaf2:3"), s.fabric.Node("leaf3")
		down, errors, dead := linkID(finding.LinkDown, pulled), linkID(finding.LinkErrors, noisy), nodeID(finding.SwitchDown, leaf)
		toLeaf := s.fabric.Port("leaf3:7").Peer()
		s.collect()
		pulled.Pull()
		noisy.Add(mad.SymbolErrors, 100)
		leaf.PowerOff()
		time.Sleep(promptly)
		about := func(words ...string) []string {
			answer := s.ask(health.Question{Nodes: words})
			assert.Empty(s, answer.Unmatched)
			return idsOf(answer.Findings)
		}
		assert.Equal(s, []string{down}, about("leaf2:2"))
		assert.Equal(s, []string{down}, about("node06:1"))
		assert.Empty(s, about("leaf2:1"))
		assert.Equal(s, []string{down, errors}, about("leaf2:3", "node06"))
		for _, word := range []string{"leaf3:1", "node09:1", toLeaf.String()} {
			assert.Equal(s, []string{dead}, about(word), word)
		}
		assert.Equal(s, []string{"leaf2:99"}, s.ask(health.Question{Nodes: []string{"leaf2:99"}}).Unmatched)
	})
}
