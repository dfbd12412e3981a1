package sim_test

import (
	"math"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/sim"
	"pmdaib/mad"
)

func TestTrafficFollowsTheClockAndSaturates(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := sim.Small()
		c, port := attach(t, f.Origin(), mad.Options{}), f.Port("node02")
		port.SetLoad(2) // more than the link carries
		time.Sleep(time.Minute)

		const words = 60 * 25e9 / mad.DataUnit
		assert.EqualValues(t, words, c.read(port, mad.PortCountersExtended, mad.XmitData))
		assert.EqualValues(t, words, c.read(port.Peer(), mad.PortCountersExtended, mad.RcvData))
		assert.EqualValues(t, math.MaxUint32, c.read(port, mad.PortCounters, mad.XmitData))
		assert.Zero(t, c.read(port, mad.PortCountersExtended, mad.RcvData), "MADs are no traffic")

		c.ask(mad.PortCounters.Clear(port.LID(), 1, 1<<mad.XmitData))
		time.Sleep(100 * time.Millisecond)
		assert.EqualValues(t, words/600, c.read(port, mad.PortCounters, mad.XmitData))
		assert.EqualValues(t, words+words/600, port.Total(mad.XmitData))
		assert.Equal(t, port.Total(mad.XmitData), port.Wide(mad.XmitData))
		sets, cleared := port.Sets()
		assert.Equal(t, 1, sets)
		assert.Equal(t, mad.SetOf(mad.XmitData), cleared)
	})
}

func TestCableEndsAgreeAndTotalsNeverFall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, random := sim.Small(), rand.New(rand.NewPCG(1, 2))
		near, far := f.Port("leaf1:7"), f.Port("spine1:1")
		changes := []func(){
			func() { near.SetLoad(random.Float64()) },
			func() { far.SetTraffic(random.Float64() * 1e9) },
			func() { near.SetLink(mad.Link{Width: mad.Width1x, Speed: mad.FDR}) },
			func() { near.Clear(mad.AllCounters) },
			func() { far.Restore() },
			near.Pull, near.Node.Reboot, far.Node.PowerOff, far.Node.PowerOn, f.Unconfigure,
			func() { f.NewSM(f.Origin()) },
		}
		var before [mad.NumCounters]uint64
		for range 2000 {
			changes[random.IntN(len(changes))]()
			time.Sleep(time.Duration(random.Int64N(int64(time.Second))))
			require.Equal(t, near.Total(mad.XmitData), far.Total(mad.RcvData))
			require.Equal(t, far.Total(mad.XmitPkts), near.Total(mad.UnicastRcvPkts)+near.Total(mad.MulticastRcvPkts))
			for counter := range mad.AllCounters.All() {
				total := near.Total(counter)
				require.GreaterOrEqual(t, total, before[counter])
				require.LessOrEqual(t, near.Wide(counter), total)
				before[counter] = total
			}
		}
		assert.NotZero(t, before[mad.XmitData])
	})
}

func TestEachSelectBitClearsOneField(t *testing.T) {
	for _, layout := range sim.Layouts() {
		for target, field := range layout.Fields {
			f := sim.Small()
			port := f.Port("node02")
			if layout == mad.ExtendedSpeeds {
				port.SetFEC(sim.FirecodeFEC)
			}
			for i := range layout.Fields {
				port.AddField(layout, i, 3)
			}
			c := attach(t, f.Origin(), mad.Options{})
			reply := c.ask(layout.Clear(port.LID(), 1, field.Select))
			for i, other := range layout.Fields {
				require.Equal(t, i == target, other.Get(reply.Data) == 0, "%s after clearing %s", other.Name, field.Name)
			}
		}
	}
}

func TestModels(t *testing.T) {
	const absent = math.MaxUint64
	for _, test := range []struct {
		model sim.Model
		// XmitData, RcvErrors and XmitWait, narrow and then wide
		want [6]uint64
	}{
		{sim.ModelNew, [6]uint64{100, 7, 9, 100, 7, 9}},
		{sim.ModelWideTraffic, [6]uint64{100, 7, 9, 100, 0, 0}},
		{sim.ModelOld, [6]uint64{100, 7, 0, absent, absent, absent}},
		{sim.ModelMLX5Driver, [6]uint64{0, 7, 9, 100, 0, 0}},
		{sim.ModelStuckErrors, [6]uint64{100, 7, 9, 100, 0, 9}},
		{sim.ModelWildErrors, [6]uint64{100, 7, 9, 100, 1<<64 - 40, 9}},
	} {
		f := sim.Small()
		c, port := attach(t, f.Origin(), mad.Options{}), f.Port("node02")
		port.Node.SetModel(test.model)
		port.Transfer(400)
		port.Add(mad.RcvErrors, 7)
		port.Add(mad.XmitWait, 9)
		var got [6]uint64
		for i := range got {
			layout := []*mad.Layout{mad.PortCounters, mad.PortCountersExtended}[i/3]
			got[i] = absent
			if c.try(layout.Get(port.LID(), 1)) == nil {
				got[i] = c.read(port, layout, []mad.Counter{mad.XmitData, mad.RcvErrors, mad.XmitWait}[i%3])
			}
		}
		assert.Equal(t, test.want, got, test.model.Name)
	}
}

func TestQuirks(t *testing.T) {
	f := sim.Small()
	c, port := attach(t, f.Origin(), mad.Options{}), f.Port("node02")
	port.Add(mad.SymbolErrors, 5)
	port.Transfer(4000)

	port.Node.SetModel(sim.ModelMLX5Driver)
	reply := c.ask(mad.RcvErrorDetails.Get(port.LID(), 77))
	assert.EqualValues(t, 5, mad.RcvErrorDetails.Fields[0].Get(reply.Data), "PortCounters under another name")

	joint := sim.ModelWideTraffic
	joint.Quirks = sim.JointClear
	port.Node.SetModel(joint)
	c.ask(mad.PortCounters.Clear(port.LID(), 1, 1<<mad.XmitData))
	assert.Equal(t, []uint64{0, 2}, []uint64{port.Wide(mad.XmitData), port.Wide(mad.XmitPkts)})
}

func TestPortSelect(t *testing.T) {
	f := sim.Small()
	c, leaf := attach(t, f.Origin(), mad.Options{}), f.Port("leaf1")
	assert.NoError(t, c.try(mad.PortCounters.Get(leaf.LID(), 0)))
	leaf.Node.SetEnhancedPort0(false)
	assert.ErrorIs(t, c.try(mad.PortCounters.Get(leaf.LID(), 0)), mad.StatusBadValue)
	assert.ErrorIs(t, c.try(mad.PortCounters.Get(leaf.LID(), 9)), mad.StatusBadValue)
	assert.ErrorIs(t, c.try(mad.PortCounters.Get(f.Port("node02").LID(), mad.AllPorts)), mad.StatusBadValue)
}
