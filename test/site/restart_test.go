package site

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"pmdaib/internal/sim"
	"pmdaib/mad"
)

// The agent's own port is both a local and a fabric port, and so is saved in two files.
func TestNoTotalFallsWhenPmcdRestarts(t *testing.T) {
	t.Parallel()
	const local, swept = "infiniband.port.total.errors.symbol", "infiniband.fabric.port.total.errors.symbol"
	f := healthyFabric()
	s, ports := startCollector(t, f, ""), []*sim.Port{f.Origin(), f.Port("node06")}
	awaitTotals := func(want int) {
		for _, p := range ports {
			s.await(fmt.Sprint(want, " errors at ", p), func() bool { return s.Info(swept)[swept][key(p)+" "+p.Node.Name()] == fmt.Sprint(want) })
		}
		assert.Equal(t, fmt.Sprint(want), s.Info(local)[local][localPort])
	}
	for _, p := range ports {
		p.Add(mad.SymbolErrors, 500)
	}
	awaitTotals(500)
	for _, p := range ports {
		p.Clear(mad.SetOf(mad.SymbolErrors))
		p.Add(mad.SymbolErrors, 40)
	}
	awaitTotals(540)
	for range 2 {
		s.Restart()
		awaitTotals(540)
	}
}
