package port_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/port"
	"pmdaib/internal/port/porttest"
	"pmdaib/internal/sim"
	"pmdaib/mad"
)

// sieve is a transport that loses the MADs that it picks.
type sieve struct {
	mad.Transport
	loses func(mad.Header, mad.LID) bool
}

func (s sieve) Send(packets []mad.Packet) (int, error) {
	for i := range packets {
		if header, _ := mad.ParseHeader(packets[i].Data); s.loses(header, packets[i].LID) {
			continue
		}
		if _, err := s.Transport.Send(packets[i : i+1]); err != nil {
			return i, err
		}
	}
	return len(packets), nil
}

func losing(loses func(mad.Header, mad.LID) bool) func(*sim.Port) *port.Uplink {
	return func(local *sim.Port) *port.Uplink { return through(local, sieve{local.Attach(), loses}) }
}

// through opens the port at which the subnet manager runs.
func through(local *sim.Port, transport mad.Transport) *port.Uplink {
	manager := func() (mad.LID, uint8) { return local.LID(), 0 }
	return porttest.UplinkThrough(local, mad.NewClient(transport, mad.Options{Manager: manager}))
}

func TestUnansweredClearsAreSpacedOut(t *testing.T) {
	var lost atomic.Int32
	var heeded atomic.Bool
	ignoreSets := losing(func(header mad.Header, _ mad.LID) bool {
		return header.Method == mad.MethodSet && !heeded.Load() && lost.Add(1) > 0
	})
	runThrough(t, sim.Small, ignoreSets, func(r *rig) {
		host := r.fabric.Port("node05")
		host.Add(mad.SymbolErrors, 40_000)
		r.watch(host)
		time.Sleep(10 * time.Minute)
		assert.Less(r, lost.Load(), int32(25))

		heeded.Store(true)
		time.Sleep(70 * time.Second)
		assert.Zero(r, host.Narrow(mad.SymbolErrors))
	})
}

func TestOneLostClearIsSoonRepeated(t *testing.T) {
	var sets atomic.Int32
	loseFirst := losing(func(header mad.Header, _ mad.LID) bool { return header.Method == mad.MethodSet && sets.Add(1) == 1 })
	runThrough(t, sim.Small, loseFirst, func(r *rig) {
		host := r.fabric.Port("node05")
		host.Add(mad.SymbolErrors, 40_000)
		r.watch(host)
		time.Sleep(time.Second)
		assert.Zero(r, host.Narrow(mad.SymbolErrors))
	})
}

// A switch behaves so towards a host that lacks its partition or its PM_Key.
func TestNeighbourThatAnswersOnlySMPsDelaysFewFetches(t *testing.T) {
	onlyOwnCounters := losing(func(header mad.Header, lid mad.LID) bool { return header.Class == mad.ClassPMA && lid != 1 })
	runThrough(t, sim.Small, onlyOwnCounters, func(r *rig) {
		local := r.fabric.Origin()
		r.watch(local)
		var waited time.Duration
		for range 60 {
			waited += r.fetch(port.Traffic | port.Switch)
			r.must(local, mad.XmitData)
			time.Sleep(time.Second)
		}
		assert.Less(r, waited, time.Second/2)
	})
}

func TestSwitchTotalsDoNotJumpBetweenGenerations(t *testing.T) {
	for host, spare := range map[string]string{"node09": "leaf1:6", "node02": "leaf3:6"} {
		run(t, sim.Small, func(r *rig) {
			host, spare := r.fabric.Port(host), r.fabric.Port(spare)
			spare.Add(mad.RcvPkts, 1_000_000)
			host.Peer().Add(mad.RcvPkts, 50)
			r.watch(host)
			r.fetch(port.Switch)

			host.Connect(spare)
			time.Sleep(10 * time.Second)
			r.fetch(port.Switch)
			spare.Add(mad.RcvPkts, 7)
			r.fetch(port.Switch)
			total, ok := r.peerValue(host, mad.RcvPkts)
			require.True(r, ok)
			assert.EqualValues(r, 57, total)
		})
	}
}

func TestTotalsKeepCountingUnderNewFirmware(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		host := r.fabric.Port("node09")
		host.Add(mad.RcvPkts, 1_000_000)
		r.watch(host)
		r.fetch(port.Traffic)

		host.Node.PowerOff()
		time.Sleep(20 * time.Second)
		host.Node.SetModel(sim.ModelNew)
		host.Node.PowerOn()
		time.Sleep(time.Minute)
		host.Add(mad.RcvPkts, 7)
		r.fetch(port.Traffic)
		assert.EqualValues(r, 1_000_007, r.must(host, mad.RcvPkts))
	})
}

func TestProtectedLocalPortIsTriedEverMoreRarely(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		local := r.fabric.Origin()
		local.Node.SetMKey(0x1234, true)
		r.watch(local)
		time.Sleep(time.Minute)
		atFirst := local.Node.MKeyViolations()
		time.Sleep(time.Hour)
		assert.Equal(r, 2*mad.DefaultTries, local.Node.MKeyViolations()-atFirst, "after 15 and 45 minutes")
		r.fetch(port.Traffic)
		r.must(local, mad.XmitData)
	})
}

// deafToOneCounter is a transport behind which no node clears its symbol errors.
type deafToOneCounter struct{ mad.Transport }

func (d deafToOneCounter) Send(packets []mad.Packet) (int, error) {
	for _, packet := range packets {
		if header, _ := mad.ParseHeader(packet.Data); header.Method == mad.MethodSet {
			data := packet.Data[mad.DataOffset:]
			mad.PortCounters.SetSelect(data, mad.PortCounters.Select(data)&^uint64(mad.SetOf(mad.SymbolErrors)))
		}
	}
	return d.Transport.Send(packets)
}

func TestCounterThatWillNotClearHoldsUpNoOther(t *testing.T) {
	open := func(local *sim.Port) *port.Uplink { return through(local, deafToOneCounter{local.Attach()}) }
	runThrough(t, sim.Small, open, func(r *rig) {
		busy, idle := r.fabric.Port("node09"), r.fabric.Port("node10")
		busy.Add(mad.SymbolErrors, 40_000)
		idle.Add(mad.SymbolErrors, 40_000)
		r.watch(busy, idle)
		r.fetch(port.Traffic)
		busy.SetLoad(1)
		time.Sleep(5 * time.Minute)
		r.fetch(port.Traffic)
		assert.InEpsilon(r, porttest.Truth(busy, mad.XmitData), r.must(busy, mad.XmitData), 0.001)
		sets, _ := idle.Sets()
		assert.LessOrEqual(r, sets, 6)
	})
}
