package local

import (
	"testing"
	"time"

	"pmdaib/internal/finding"
	"pmdaib/internal/store"
	"pmdaib/internal/testutil/hosttest"
	"pmdaib/mad"
)

func TestAClearAtTheSwitchIsNoRestart(t *testing.T) {
	for _, cleared := range []mad.Counter{mad.RcvPkts, mad.LinkDowned} {
		t.Run(cleared.String(), func(t *testing.T) {
			n, f := onOldFabric(t)
			far := f.Origin().Peer()
			flap(far)
			f.Origin().Transfer(1 << 30)
			n.healthy()
			far.Clear(mad.SetOf(cleared))
			far.Add(mad.SymbolErrors, 5000)
			n.after(5 * time.Minute).warns(finding.LinkErrors).says("leaf1 port 1 counted 5000")
		})
	}
}

func TestARebootOfTheSwitchIsExcusedWhateverTheAdapterCounts(t *testing.T) {
	for _, losses := range []uint64{0, 1, 255} {
		n, f := onOldFabric(t)
		n.configure("clear = none")
		own := f.Origin()
		own.Add(mad.LinkDowned, losses)
		own.Transfer(1 << 30)
		n.healthy()
		f.Node("leaf1").Reboot()
		if losses == 0 {
			own.Clear(mad.SetOf(mad.LinkDowned))
		}
		own.Peer().Add(mad.SymbolErrors, 5000)
		n.after(5 * time.Minute).healthy()
	}
}

func TestACountOfLossesThatIsAsBeforeARestartVouchesForNothing(t *testing.T) {
	t.Run("at the switch", func(t *testing.T) {
		n, f := onFabric(t)
		for range 4 {
			f.Origin().Peer().Add(mad.LinkDowned, 1)
			n.after(time.Minute).healthy()
			f.Origin().Transfer(1 << 30)
			n.healthy()
			f.Node("leaf1").Reboot()
		}
	})
	t.Run("at the only end that is read", func(t *testing.T) {
		n, tree := onTree(t)
		tree.Write("mlx5_0/ports/1/counters", hosttest.Files{"link_downed": "1"})
		n.healthy()
		tree.Write("mlx5_0/ports/1/counters", hosttest.Files{"port_rcv_packets": "5", "symbol_error": "900"})
		n.healthy()
	})
}

func TestAFallenCounterIsWatchedForErrorsThatGoOn(t *testing.T) {
	n, f := onOldFabric(t)
	far, symbols := f.Origin().Peer(), mad.SetOf(mad.SymbolErrors)
	far.Add(mad.SymbolErrors, 1)
	n.healthy()
	far.Clear(symbols)
	n.after(5 * time.Minute).healthy() // An operator may have cleared it.

	far.Add(mad.SymbolErrors, 1)
	n.after(5 * time.Minute).healthy()
	far.Add(mad.SymbolErrors, 1<<20)
	far.Clear(symbols)
	n.meanwhile(func() { far.Add(mad.SymbolErrors, 40) })
	n.after(5 * time.Minute).warns(finding.LinkErrors).says("counted 40 symbol errors in 1s")
}

func TestAWideCounterKeepsABurstThatTheNarrowOneHasLost(t *testing.T) {
	n, f := onFabric(t)
	far := f.Origin().Peer()
	n.healthy()
	far.Add(mad.SymbolErrors, 1<<20)
	far.ClearFields(mad.PortCounters, uint64(mad.SetOf(mad.SymbolErrors)))
	n.after(5 * time.Minute).warns(finding.LinkErrors).says("counted 1048576 symbol errors")
}

func TestABurstThatTheAgentHasClearedAtTheSwitchStillCounts(t *testing.T) {
	n, f := onOldFabric(t)
	agentClears := func(number uint8) {
		cleared := store.Cleared{{Counter: mad.SymbolErrors.String(), At: n.after(time.Minute).clock, Held: 40000}}
		n.saveForAgent(&store.Link{GUID: uint64(f.Node("leaf1").GUID), Number: number, Cleared: &cleared})
	}
	n.healthy()
	agentClears(2)
	n.healthy()
	agentClears(1)
	n.warns(finding.LinkErrors).says("leaf1 port 1 counted 40000")
}
