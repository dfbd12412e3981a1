package read_test

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/fabric"
	"pmdaib/internal/sim"
	"pmdaib/internal/snapshot"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/mad"
)

func switchPorts(node *sim.Node) []*sim.Port {
	var ports []*sim.Port
	for number := 1; number <= node.PortCount(); number++ {
		ports = append(ports, node.Port(number))
	}
	return ports
}

func TestSumSparesQueriesAndHidesNoError(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		r.fabric.SetLoad(0.5)
		ports := switchPorts(r.fabric.Node("leaf2")) // its errors are narrow only
		r.watch(ports...)
		narrowQueries := func() int {
			time.Sleep(time.Second)
			r.fabric.ResetStats()
			r.fetch(snapshot.PerfData)
			return r.fabric.Stats().Count(mad.ClassPMA, mad.AttrPortCounters)
		}
		narrowQueries()
		assert.Equal(r, 1, narrowQueries())

		for counter := range (mad.ErrorCounters&^mad.SetOf(mad.QP1Dropped) | mad.SetOf(mad.XmitWait)).All() {
			ports[2].Add(counter, 1)
			want := 1 + len(ports)
			if counter != mad.XmitWait {
				want++ // A new error is read twice.
			}
			assert.Equal(r, want, narrowQueries())
			assert.EqualValues(r, 1, r.must(ports[2], counter))
		}

		// A full sum says nothing.
		for _, p := range ports[3:6] {
			p.Add(mad.LocalLinkIntegrityErrors, 5)
		}
		narrowQueries()
		ports[0].Add(mad.LocalLinkIntegrityErrors, 1)
		narrowQueries()
		assert.EqualValues(r, 1, r.must(ports[0], mad.LocalLinkIntegrityErrors))
	})
}

func TestErrorMaskedByAClearShowsWithinAMinute(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		ports := switchPorts(r.fabric.Node("leaf2"))
		ports[0].Add(mad.SymbolErrors, 3)
		r.watch(ports...)
		r.fetch(snapshot.Errors)
		ports[0].Clear(mad.SetOf(mad.SymbolErrors))
		ports[1].Add(mad.SymbolErrors, 3)
		time.Sleep(time.Minute)
		r.fetch(snapshot.Errors)
		assert.EqualValues(r, 3, r.must(ports[0], mad.SymbolErrors))
		assert.EqualValues(r, 3, r.must(ports[1], mad.SymbolErrors))
	})
}

// sumsLeaveOutSymbolErrors is a transport behind which every switch does so.
type sumsLeaveOutSymbolErrors struct{ mad.Transport }

func (s sumsLeaveOutSymbolErrors) Receive() ([]mad.Packet, error) {
	packets, err := s.Transport.Receive()
	for _, packet := range packets {
		header, _ := mad.ParseHeader(packet.Data)
		if data := packet.Data[mad.DataOffset:]; header.Class == mad.ClassPMA && header.Attribute == mad.AttrPortCounters && mad.PortSelect.Get(data) == mad.AllPorts {
			mad.PortCounters.Fields[mad.SymbolErrors].Set(data, 0)
		}
	}
	return packets, err
}

func TestASumThatLeavesOutACounterIsNotTrusted(t *testing.T) {
	const switchX, unknown = 0xc738, 0x1234
	for device, errorsAtFirst := range map[uint16]uint64{switchX: 0, unknown: 2} {
		build := func() *sim.Fabric {
			topology, err := fabric.Load(ibtest.SmallTopology())
			require.NoError(t, err)
			for _, node := range topology.Nodes {
				node.DeviceID = device
			}
			return sim.New(topology)
		}
		run(t, build, func(r *rig) {
			r.fabric.SetModel(sim.ModelWideTraffic)
			r.machine.Transport = func(local *sim.Port) mad.Transport { return sumsLeaveOutSymbolErrors{local.Attach()} }
			ports := switchPorts(r.fabric.Node("leaf2"))
			ports[0].Add(mad.SymbolErrors, errorsAtFirst)
			r.watch(ports...)
			time.Sleep(time.Second)
			r.fetch(snapshot.Errors)
			ports[1].Add(mad.SymbolErrors, 3)
			r.fetch(snapshot.Errors)
			assert.EqualValues(r, 3, r.must(ports[1], mad.SymbolErrors))
		})
	}
}

func TestASumThatIsFullHidesNoErrorOnAPortThatIsNotRead(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		ports := switchPorts(r.fabric.Node("leaf2"))
		ports[7].Add(mad.SymbolErrors, 65535)
		r.watch(ports[:6]...)
		time.Sleep(time.Second)
		r.fetch(snapshot.Errors)
		ports[0].Add(mad.SymbolErrors, 3)
		r.fetch(snapshot.Errors)
		assert.EqualValues(r, 3, r.must(ports[0], mad.SymbolErrors))
	})
}

func TestCongestionDoesNotSpoilTheSumWhereXmitWaitIsWide(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		ports := switchPorts(r.fabric.Node("leaf1"))
		r.watch(ports...)
		time.Sleep(time.Second)
		ports[0].SetRate(mad.XmitWait, 1e6)
		time.Sleep(time.Second)
		r.fabric.ResetStats()
		r.fetch(snapshot.Errors)
		assert.Equal(r, 1, r.fabric.Stats().Count(mad.ClassPMA, mad.AttrPortCounters))
		assert.InEpsilon(r, 1e6, r.must(ports[0], mad.XmitWait), 0.01)
	})
}

// restartAfter returns the queries for narrow counters in the first sweep after a stop, during which something happens.
func (r *rig) restartAfter(meanwhile func()) int {
	r.collect()
	r.Stop()
	meanwhile()
	r.fabric.ResetStats()
	r.start(r.machine.FabricLine(0))
	for r.snapshot().LastSweep() == nil {
		time.Sleep(roundTrip)
	}
	return r.fabric.Stats().Count(mad.ClassPMA, mad.AttrPortCounters)
}

func (r *rig) swept(p *sim.Port, counter mad.Counter) uint64 {
	var counters snapshot.Counters
	sweep := r.snapshot().LastSweep()
	for _, slot := range sweep.Ports.Listed {
		if sweep.Ports.At(slot).Place() == placeOf(p) {
			sweep.Counters(slot, &counters)
		}
	}
	require.True(r, counters.Read.Has(counter))
	return counters.Totals[counter]
}

func TestTheFirstSweepSparesThePortsThatTheSumShowsToHaveNoErrors(t *testing.T) {
	const nodes = 300
	run(t, loaded(fatTree(nodes)), func(r *rig) {
		bad := r.fabric.Port("leaf2:3")
		bad.Add(mad.SymbolErrors, 3)
		for _, p := range switchPorts(r.fabric.Node("leaf3")) {
			p.Add(mad.XmitWait, 1<<33)
		}
		assert.InDelta(r, nodes, r.restartAfter(func() {}), 5)
		assert.EqualValues(r, 3, r.swept(bad, mad.SymbolErrors))
		time.Sleep(2 * time.Second)
		assert.Less(r, r.fabric.Stats().Count(mad.ClassPMA, mad.AttrPortCounters), 5*nodes/2, "nor does the second sweep read them")
	})
}

func TestTheFirstSweepReadsWhatASumCannotVouchFor(t *testing.T) {
	for name, c := range map[string]struct {
		model   sim.Model
		counter mad.Counter
		badSum  bool
	}{
		"errors whose 64-bit form is stuck": {sim.ModelStuckErrors, mad.SymbolErrors, false},
		"a sum that leaves errors out":      {sim.ModelNew, mad.SymbolErrors, true},
		"the same, with no 64-bit errors":   {sim.ModelWideTraffic, mad.SymbolErrors, true},
	} {
		runAs(t, name, fatTree(100), func(r *rig) {
			r.fabric.SetModel(c.model)
			if c.badSum {
				r.machine.Transport = func(local *sim.Port) mad.Transport { return sumsLeaveOutSymbolErrors{local.Attach()} }
			}
			p := r.fabric.Port("leaf2:3")
			r.restartAfter(func() { p.Add(c.counter, 3) })
			assert.EqualValues(r, 3, r.swept(p, c.counter))
		})
	}
}

func TestTheFirstSweepReadsANarrowCounterThatIsAheadOfTheWideOne(t *testing.T) {
	// The other port's count fills the sum of a counter of 4 bits.
	for counter, other := range map[mad.Counter]uint64{mad.XmitWait: 0, mad.LocalLinkIntegrityErrors: 15} {
		runAs(t, counter.String(), fatTree(100), func(r *rig) {
			p := r.fabric.Port("leaf2:3")
			r.restartAfter(func() {
				r.fabric.Port("leaf2:4").Add(counter, other)
				p.Add(counter, 5)
				p.ClearFields(mad.PortCountersExtended, math.MaxUint64)
			})
			assert.EqualValues(r, 5, r.swept(p, counter))
		})
	}
}

func TestTheFirstSweepSeesANarrowCounterClearedDuringAStop(t *testing.T) {
	run(t, fatTree(100), func(r *rig) {
		r.fabric.SetModel(sim.ModelStuckErrors)
		p := r.fabric.Port("leaf2:3")
		p.Add(mad.SymbolErrors, 3)
		r.restartAfter(func() { p.Clear(mad.SetOf(mad.SymbolErrors)) })
		p.Add(mad.SymbolErrors, 4)
		time.Sleep(2 * time.Second)
		assert.EqualValues(r, 7, r.swept(p, mad.SymbolErrors))
	})
}

func TestTheFirstSweepAfterAKillReadsANarrowCounterThatHasACarry(t *testing.T) {
	run(t, fatTree(100), func(r *rig) {
		p := r.fabric.Port("leaf2:3")
		p.Add(mad.XmitWait, 100)
		p.ClearFields(mad.PortCountersExtended, math.MaxUint64)
		r.collect()
		p.Clear(mad.SetOf(mad.XmitWait))
		time.Sleep(time.Minute)
		p.Add(mad.XmitWait, 5)
		r.kill()
		r.start(r.machine.FabricLine(0))
		for r.snapshot().LastSweep() == nil {
			time.Sleep(roundTrip)
		}
		assert.EqualValues(r, 105, r.swept(p, mad.XmitWait))
	})
}
