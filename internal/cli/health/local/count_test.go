package local

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/finding"
	"pmdaib/internal/sim"
	"pmdaib/internal/store"
	"pmdaib/internal/testutil/hosttest"
	"pmdaib/mad"
)

func TestEachSymptomCountsAboveItsThresholdAtEitherEnd(t *testing.T) {
	for counter, allowed := range map[mad.Counter]uint64{
		mad.SymbolErrors: 10, mad.RcvErrors: 1, mad.LinkErrorRecovery: 2, mad.LocalLinkIntegrityErrors: 0, mad.ExcessiveBufferOverruns: 0,
	} {
		for _, end := range []string{"node01:1", "leaf1:1"} {
			t.Run(counter.String()+" at "+end, func(t *testing.T) {
				n, f := onFabric(t)
				f.Port(end).Add(counter, 5)
				n.healthy()
				f.Port(end).Add(counter, allowed)
				n.after(time.Second).healthy()
				f.Port(end).Add(counter, 1)
				r := n.after(time.Second).warns(finding.LinkErrors).says(f.Port(end).Node.Name() + " port 1 counted")
				assert.EqualValues(t, allowed+1, r.Findings[0].Evidence[0].Value)
			})
		}
	}
}

func TestUncorrectableBlocksCountAtEitherEnd(t *testing.T) {
	n, f := onFabric(t)
	n.healthy()
	f.Origin().AddField(mad.ExtendedSpeedsRSFEC, mad.RSUncorrectableBlocks, 1)
	f.Origin().Peer().AddField(mad.ExtendedSpeedsRSFEC, mad.RSUncorrectableBlocks, 2)
	n.warns(finding.LinkErrors).says("node01 port 1 counted 1 uncorrectable").says("leaf1 port 1 counted 2 uncorrectable")
}

func TestThresholdsAreRates(t *testing.T) {
	n, f := onFabric(t)
	n.configure("max_symbol_errors = 100/1m")
	n.healthy()
	f.Origin().Add(mad.SymbolErrors, 6000)
	n.after(time.Hour).healthy()
	for range 3 * maxRises {
		f.Origin().Add(mad.SymbolErrors, 1)
		n.after(time.Second).healthy()
	}
	saved, err := (&stateFile{path: n.statePath()}).load()
	require.NoError(t, err)
	assert.Len(t, saved.Ports[0].Tallies[near].Rises["symbol_errors"], maxRises)

	// A long quiet time before a burst must not dilute it.
	f.Origin().Add(mad.SymbolErrors, 1)
	n.after(time.Hour).healthy()
	f.Origin().Add(mad.SymbolErrors, 101)
	n.after(time.Second).warns(finding.LinkErrors)
}

func TestABurstIsHeld(t *testing.T) {
	n, f := onFabric(t)
	n.configure("hold = 5m")
	n.healthy()
	f.Origin().Add(mad.SymbolErrors, 100)
	first := n.after(time.Minute).warns(finding.LinkErrors)
	f.Origin().Add(mad.SymbolErrors, 200)
	second := n.after(time.Minute).warns(finding.LinkErrors)
	assert.Equal(t, first.reason(), second.reason())
	assert.Equal(t, []time.Time{first.At, second.At}, []time.Time{second.Findings[0].Since, second.Findings[0].Seen})
	n.boot = "second"
	n.after(5*time.Minute - time.Second).warns(finding.LinkErrors)
	n.after(time.Second).healthy()

	f.Origin().Add(mad.SymbolErrors, 100)
	assert.Equal(t, n.clock, n.warns(finding.LinkErrors).Findings[0].Since)
	n.forget()
	n.healthy()
}

func TestAClockThatIsSetBackHoldsNothing(t *testing.T) {
	n, f := onFabric(t)
	n.healthy()
	f.Origin().Add(mad.SymbolErrors, 100)
	n.warns(finding.LinkErrors)
	f.Origin().Add(mad.SymbolErrors, 100)
	n.after(-24 * time.Hour).healthy()
}

func TestDiscardsAreNotTheHostsFault(t *testing.T) {
	n, f := onFabric(t)
	n.healthy()
	f.Origin().Add(mad.XmitDiscards, 10000)
	f.Origin().Peer().Add(mad.XmitDiscards, 10000)
	n.healthy()
}

func flap(p *sim.Port) {
	p.Pull()
	p.Restore()
}

func TestErrorsThatComeWithTheLinkAreNotCounted(t *testing.T) {
	for name, event := range map[string]func(*node, *sim.Fabric){
		"a flap":            func(_ *node, f *sim.Fabric) { flap(f.Origin()) },
		"a new boot":        func(n *node, _ *sim.Fabric) { n.boot = "second" },
		"a reset adapter":   func(_ *node, f *sim.Fabric) { f.Node("node01").Reboot() },
		"a rebooted switch": func(_ *node, f *sim.Fabric) { f.Node("leaf1").Reboot() },
		"a moved cable": func(_ *node, f *sim.Fabric) {
			f.Port("leaf1:6").Add(mad.LinkDowned, 50)
			f.Origin().Connect(f.Port("leaf1:6"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			n, f := onFabric(t)
			addErrors := func() {
				f.Origin().Add(mad.SymbolErrors, 500)
				f.Origin().Peer().Add(mad.SymbolErrors, 500)
			}
			n.healthy()
			event(n, f)
			addErrors()
			n.after(time.Minute).healthy()
			addErrors()
			n.after(time.Minute).warns(finding.LinkErrors)
		})
	}
}

func TestFlapsAddUpAcrossChecks(t *testing.T) {
	n, f := onFabric(t)
	n.healthy()
	for range 5 {
		flap(f.Origin())
		n.after(6 * time.Minute).healthy()
	}
	n.after(time.Hour).healthy()
	flap(f.Origin())
	n.after(time.Minute).healthy()
	f.Origin().Pull()
	n.after(time.Minute).hasLost()
	f.Origin().Restore()
	n.after(time.Minute).healthy()
	flap(f.Origin())
	n.after(time.Minute).expect(finding.Verdict(finding.Critical), finding.LinkFlapping).says("3 losses of the link")
}

func TestRebootsAreNoFlaps(t *testing.T) {
	n, f := onFabric(t)
	for range 5 {
		f.Origin().Peer().Transfer(1 << 20)
		n.after(time.Second).healthy()
		f.Node("node01").Reboot()
		n.after(time.Second).healthy()
	}
}

func TestAfterAClearOnlyNewErrorsCount(t *testing.T) {
	n, f := onFabric(t)
	own, symbols := f.Origin(), mad.SetOf(mad.SymbolErrors)
	own.Add(mad.SymbolErrors, 5000)
	n.healthy()
	own.Clear(symbols)
	n.healthy()
	own.Add(mad.SymbolErrors, 500)
	n.after(time.Hour).healthy()
	own.Clear(symbols)
	own.Add(mad.SymbolErrors, 50)
	n.after(time.Minute).warns(finding.LinkErrors).says("counted 50 symbol errors")
}

func TestABurstThatTheAgentHasClearedStillCounts(t *testing.T) {
	n, tree := onTree(t)
	write := func(count string) { tree.Write("mlx5_1/ports/1/counters", hosttest.Files{"symbol_error": count}) }
	agentClears := func(held uint64) {
		link := secondPort()
		link.Expected, link.Cleared = true, &store.Cleared{{Counter: "SymbolErrorCounter", At: n.after(time.Minute).clock, Held: held}}
		n.saveForAgent(link)
		write("0")
	}
	write("32765")
	n.healthy()
	agentClears(32770)
	n.after(time.Minute).healthy()
	agentClears(65535)
	n.after(time.Minute).warns(finding.LinkErrors).says("counted 65535 symbol errors")
	n.after(15 * time.Minute).healthy()
}

func TestEveryModelOfDeviceShowsErrorsAndNoOthers(t *testing.T) {
	for _, model := range sim.Models() {
		t.Run(model.Name, func(t *testing.T) {
			n, f := onFabric(t)
			f.SetModel(model)
			f.Origin().Add(mad.RcvErrors, 100)
			n.healthy()
			n.healthy()
			f.Origin().Add(mad.RcvErrors, 7)
			n.warns(finding.LinkErrors).says("counted 7 damaged packets")
		})
	}
}

func TestErrorsComeFromSysfsAlone(t *testing.T) {
	n, tree := onTree(t)
	const counters = "mlx5_0/ports/1/counters"
	tree.Write(counters, hosttest.Files{"link_downed": "255"})
	n.healthy()
	tree.Write(counters, hosttest.Files{"symbol_error": "18446744073709551615"})
	n.healthy()
	tree.Write(counters, hosttest.Files{"symbol_error": "400"})
	n.healthy()

	// With LinkDowned full, only a check that saw the link down can excuse the errors.
	setDown(tree, "mlx5_0")
	n.hasLost()
	setUp(tree, "mlx5_0", hdr)
	tree.Write(counters, hosttest.Files{"symbol_error": "800"})
	n.healthy()
	tree.Write(counters, hosttest.Files{"symbol_error": "900"})
	n.warns(finding.LinkErrors).says("counted 100 symbol errors")
}

func TestSysfsIsNotComparedWithMADs(t *testing.T) {
	n, tree := onTree(t)
	n.healthy()
	file := &stateFile{path: n.statePath()}
	saved, err := file.load()
	require.NoError(t, err)
	saved.Ports[0].Tallies[near].Last.Sysfs = false
	require.NoError(t, file.save(saved))
	tree.Write("mlx5_0/ports/1/counters", hosttest.Files{"symbol_error": "900"})
	n.healthy()
}

func TestAClearOfLinkDownedMayHideAFlap(t *testing.T) {
	n, tree := onTree(t)
	tree.Write("mlx5_0/ports/1/counters", hosttest.Files{"link_downed": "3"})
	n.healthy()
	tree.Write("mlx5_0/ports/1/counters", hosttest.Files{"link_downed": "0", "symbol_error": "900"})
	n.healthy()
}

func TestTwoSwitchPortsDoNotAddUp(t *testing.T) {
	n, f := onFabric(t)
	for _, peer := range []string{"leaf1:1", "leaf1:6"} {
		f.Origin().Connect(f.Port(peer))
		n.healthy()
		f.Port(peer).Add(mad.SymbolErrors, 8)
		n.healthy()
	}
}
