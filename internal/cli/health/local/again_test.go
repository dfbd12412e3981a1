package local

import (
	"context"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/finding"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/hosttest"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/mad"
)

// meanwhile has something happen whenever a check waits to look again.
func (n *node) meanwhile(event func()) {
	n.pause = func(_ context.Context, wait time.Duration) {
		n.after(wait)
		event()
	}
}

// onOldFabric is onFabric with narrow counters, which a check may clear.
func onOldFabric(t *testing.T) (*node, *sim.Fabric) {
	n, f := newNode(t), sim.Small()
	f.SetModel(sim.ModelOld)
	n.Ibsim = ibtest.Serve(t, f).Name
	return n, f
}

func TestErrorsThatGoOnAreFoundWithoutAnEarlierReading(t *testing.T) {
	for name, history := range map[string]func(*node, *sim.Fabric){
		"the first check": func(*node, *sim.Fabric) {},
		"a flap":          func(n *node, f *sim.Fabric) { n.healthy(); flap(f.Origin()) },
		"a new boot":      func(n *node, _ *sim.Fabric) { n.healthy(); n.boot = "second" },
		"a state that cannot be saved": func(n *node, _ *sim.Fabric) {
			n.healthy()
			require.NoError(n.t, os.Mkdir(n.statePath()+".new", 0o700))
		},
	} {
		for _, end := range []string{"node01:1", "leaf1:1"} {
			t.Run(name+" at "+end, func(t *testing.T) {
				n, f := onFabric(t)
				history(n, f)
				f.Port(end).Add(mad.SymbolErrors, 5000)
				n.meanwhile(func() { f.Port(end).Add(mad.SymbolErrors, 40) })
				n.after(5 * time.Minute).warns(finding.LinkErrors).says("counted 40 symbol errors in 1s")
			})
		}
	}
}

func TestASecondLookIsRemembered(t *testing.T) {
	n, tree := onTree(t)
	write := func(count string) { tree.Write("mlx5_0/ports/1/counters", hosttest.Files{"symbol_error": count}) }
	write("500")
	n.meanwhile(func() { write("600") })
	n.warns(finding.LinkErrors).says("counted 100 symbol errors")
	n.after(time.Minute).warns(finding.LinkErrors)
}

func TestOnlyErrorsOfUnknownAgeCostAWait(t *testing.T) {
	n, f := onFabric(t)
	waits := 0
	n.meanwhile(func() { waits++ })
	n.healthy()
	assert.Zero(t, waits)
	n.boot = "second"
	f.Origin().Add(mad.SymbolErrors, 5000)
	for range 3 {
		n.after(time.Minute).healthy()
	}
	assert.Equal(t, 1, waits)
}

func TestAFullCounterIsClearedAndCountsAgain(t *testing.T) {
	for _, end := range []string{"node01:1", "leaf1:1"} {
		t.Run(end, func(t *testing.T) {
			n, f := onOldFabric(t)
			port := f.Port(end)
			n.healthy()
			port.Transfer(1 << 40)
			port.Add(mad.RcvErrors, 1)
			for range 2 {
				port.Add(mad.SymbolErrors, 1<<20)
				n.after(time.Hour).warns(finding.LinkErrors).says("counted 65535 symbol errors")
			}
			_, cleared := port.Sets()
			assert.Equal(t, mad.SetOf(mad.SymbolErrors), cleared)

			port.Add(mad.SymbolErrors, 50)
			n.after(time.Minute).warns(finding.LinkErrors).says("counted 50 symbol errors")
			assert.NotContains(t, n.after(time.Hour).healthy().text, "full")
		})
	}
}

func TestACounterThatIsFullAtTheFirstCheckHidesNothing(t *testing.T) {
	n, f := onOldFabric(t)
	fill := func() { f.Port("leaf1:1").Add(mad.LocalLinkIntegrityErrors, 100) }
	fill()
	n.meanwhile(fill)
	n.warns(finding.LinkErrors).says("counted 15 integrity errors")
}

func TestAFullCounterThatMayNotBeClearedKeepsItsFinding(t *testing.T) {
	for setting, end := range map[string]string{"clear = none": "node01:1", "clear = ports": "leaf1:1", "clear = nnoe": "node01:1"} {
		t.Run(setting, func(t *testing.T) {
			n, f := onOldFabric(t)
			n.configure(setting)
			n.healthy()
			f.Port(end).Add(mad.SymbolErrors, 1<<20)
			n.warns(finding.LinkErrors)
			n.after(time.Hour).warns(finding.LinkErrors).says("full counters, which hide new errors until they are cleared: SymbolErrorCounter")
			assert.Zero(t, f.Stats().Sets)
			f.Port(end).Clear(mad.SetOf(mad.SymbolErrors))
			n.after(time.Hour).healthy()
		})
	}
}

func TestAConfigProgramThatIsNotRunMayForbidClears(t *testing.T) {
	n, f := onOldFabric(t)
	n.configure("#!/bin/sh\necho clear = none\n")
	require.NoError(t, os.Chmod(n.ConfigPath, 0o700))
	n.Agent.ConfigPath, n.ConfigPath = n.ConfigPath, ""
	f.Origin().Add(mad.SymbolErrors, 1<<20)
	n.healthy()
	assert.Zero(t, f.Stats().Sets)
}

func TestAFullCounterOfUncorrectableBlocksIsClearedAndHidesNothing(t *testing.T) {
	n, f := newNode(t), sim.Small()
	n.Ibsim = ibtest.Serve(t, f).Name
	far := f.Origin().Peer()
	far.AddField(mad.ExtendedSpeedsRSFEC, mad.RSUncorrectableBlocks, 1<<32)
	far.AddField(mad.ExtendedSpeedsRSFEC, mad.RSCorrectableBlocks, 1<<32)
	n.configure("clear = ports")
	n.healthy().says("until they are cleared: PortFECUncorrectableBlockCtr")
	assert.Zero(t, f.Stats().Sets)

	n.configure("")
	n.after(time.Minute).healthy()
	assert.NotZero(t, far.Field(mad.ExtendedSpeedsRSFEC, mad.RSCorrectableBlocks))
	far.AddField(mad.ExtendedSpeedsRSFEC, mad.RSUncorrectableBlocks, 3)
	n.after(time.Minute).warns(finding.LinkErrors).says("counted 3 uncorrectable")
}
