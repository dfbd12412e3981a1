package read_test

import (
	"math"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/fabric"
	"pmdaib/internal/sim"
	"pmdaib/mad"
)

// asksAbout reports whether a MAD is a query for a port's narrow counters.
func (r *rig) asksAbout(name string) func(mad.Header, *mad.Packet) bool {
	const pmaData = 64
	port := r.fabric.Port(name)
	lid := port.LID()
	return func(header mad.Header, packet *mad.Packet) bool {
		return header.Class == mad.ClassPMA && header.Attribute == mad.PortCounters.Attribute && packet.LID == lid &&
			mad.PortSelect.Get(packet.Data[pmaData:]) == uint64(port.Number)
	}
}

func TestAFreePortIsReadOnceAndAfterTheFirstSweep(t *testing.T) {
	run(t, small, func(r *rig) {
		var asked, first atomic.Int64
		r.fabric.Port("leaf3:1").Pull()
		r.fabric.Node("node05").SetDelay(20 * time.Millisecond) // It draws out the sweep.
		isQuery := r.asksAbout("spine1:4")
		r.sift(func(header mad.Header, packet *mad.Packet) bool {
			if isQuery(header, packet) && asked.Add(1) == 1 {
				first.Store(time.Now().UnixNano())
			}
			return false
		})
		r.collect("rediscover = 30s")
		sweep := r.snapshot().Sweeps[0]
		require.EqualValues(r, 1, sweep.Count)
		assert.GreaterOrEqual(r, first.Load(), sweep.Start.Add(sweep.Duration).UnixNano())
		time.Sleep(2 * time.Minute)
		assert.EqualValues(r, 1, asked.Load())
		assert.Equal(r, map[fabric.Place]uint64{placeOf(r.fabric.Port("leaf3:1")): 1}, r.snapshot().Downed)

		r.fabric.Port("leaf3:1").Restore()
		time.Sleep(time.Minute)
		assert.Empty(r, r.snapshot().Downed)
	})
}

func TestAFreePortThatGivesNoAnswerIsAskedEverMoreRarely(t *testing.T) {
	run(t, small, func(r *rig) {
		var (
			asked   atomic.Int64
			answers atomic.Bool
		)
		r.fabric.Port("leaf3:1").Pull()
		isQuery := r.asksAbout("leaf3:1")
		r.sift(func(header mad.Header, packet *mad.Packet) bool {
			return isQuery(header, packet) && asked.Add(1) > 0 && !answers.Load()
		})
		r.collect("rediscover = 30s")
		time.Sleep(100 * time.Second)
		before := asked.Load()
		time.Sleep(2 * time.Minute)
		assert.Equal(r, before, asked.Load())
		answers.Store(true)
		time.Sleep(3 * time.Minute)
		assert.Len(r, r.snapshot().Downed, 1)
	})
}

func TestAnotherSwitchsCounterIsNotAFreePorts(t *testing.T) {
	run(t, small, func(r *rig) {
		r.fabric.Port("leaf2:6").Add(mad.LinkDowned, 1)
		isQuery, swapped := r.asksAbout("leaf3:6"), false
		r.sift(func(header mad.Header, packet *mad.Packet) bool {
			if isQuery(header, packet) && !swapped {
				swapped = r.fabric.SwapLIDs(r.fabric.Node("leaf2").Port(0), r.fabric.Node("leaf3").Port(0))
			}
			return false
		})
		r.collect()
		time.Sleep(2 * time.Minute)
		assert.Equal(r, map[fabric.Place]uint64{placeOf(r.fabric.Port("leaf2:6")): 1}, r.snapshot().Downed)
	})
}

func TestEveryModelShowsWhichFreePortsHaveBeenUp(t *testing.T) {
	for _, model := range sim.Models() {
		runAs(t, model.Name, small, func(r *rig) {
			r.fabric.Node("leaf3").SetModel(model)
			r.fabric.Port("leaf3:1").Pull()
			r.fabric.Port("leaf1:2").Pull()
			r.fabric.Port("leaf1:2").ClearFields(mad.PortCounters, math.MaxUint64) // The wide form still has it.
			r.collect()
			assert.Equal(r, map[fabric.Place]uint64{placeOf(r.fabric.Port("leaf3:1")): 1, placeOf(r.fabric.Port("leaf1:2")): 1}, r.snapshot().Downed)
		})
	}
}
