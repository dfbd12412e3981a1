package read_test

import (
	"math"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"pmdaib/internal/sim"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

func TestAWatchedPortsOptionalCounterIsClearedAloneAtHalfOfItsRange(t *testing.T) {
	for name, c := range map[string]struct {
		fec    sim.FECMode
		layout *mad.Layout
		index  int
		field  snapshot.Field
	}{
		"RS-FEC":       {sim.RSFEC, mad.ExtendedSpeedsRSFEC, mad.RSUncorrectableBlocks, snapshot.RSUncorrectableBlocks},
		"a lane":       {sim.FirecodeFEC, mad.ExtendedSpeeds, mad.LaneUncorrectableBlocks + 2, snapshot.LaneUncorrectableBlocks.OfLane(2)},
		"sync headers": {sim.FirecodeFEC, mad.ExtendedSpeeds, mad.SyncHeaderErrors, snapshot.SyncHeaderErrors},
		"a detail":     {sim.RSFEC, mad.XmitDiscardDetails, 1, snapshot.Field{Group: snapshot.XmitDiscardDetails, Index: 1}},
	} {
		runAs(t, name, sim.Small, func(r *rig) {
			p, step := r.fabric.Port("leaf1:2"), c.layout.Fields[c.index].Max()/3
			p.SetFEC(c.fec)
			p.AddField(c.layout, c.index+1, 7)
			r.watch(p)
			for i := range uint64(6) {
				p.AddField(c.layout, c.index, step)
				r.fetch(snapshot.Lanes | snapshot.Details)
				total, valid := r.last.Configured(p).Optional.Total(c.field)
				assert.True(r, valid)
				assert.Equal(r, (i+1)*step, total)
				time.Sleep(time.Second)
			}
			assert.Equal(r, 3, r.fabric.Stats().Sets)
			assert.EqualValues(r, 3, r.Work().ClearsMade)
			assert.EqualValues(r, 7, p.Field(c.layout, c.index+1))
		})
	}
}

func TestAFabricsFECCounterIsClearedOnlyWhenItIsAboutToFill(t *testing.T) {
	run(t, small, func(r *rig) {
		slow, fast := r.fabric.Port("leaf1:7"), r.fabric.Port("leaf1:2")
		slow.AddField(mad.ExtendedSpeedsRSFEC, mad.RSCorrectableBlocks, math.MaxUint32-1000)
		r.collect("fabric_lanes = on")
		fast.SetFieldRate(mad.ExtendedSpeedsRSFEC, mad.RSCorrectableBlocks, 3e7)
		time.Sleep(5 * time.Minute)
		total, _ := r.oneOff(snapshot.Lanes, fast).Fabric[placeOf(fast)].Optional.Total(snapshot.RSCorrectableBlocks)
		assert.InEpsilon(r, fast.FieldTotal(mad.ExtendedSpeedsRSFEC, mad.RSCorrectableBlocks), total, 1e-4)
		assert.Equal(r, 2, r.fabric.Stats().Sets)
	})
}

func TestAPortThatIgnoresClearsOfItsFECCountersIsRarelyAsked(t *testing.T) {
	var sets atomic.Int32
	selectNothing := func(header mad.Header, packet *mad.Packet) bool {
		if header.Method == mad.MethodSet && header.Attribute == mad.AttrExtendedSpeedsCounters {
			mad.ExtendedSpeeds.SetSelect(packet.Data[mad.DataOffset:], 0)
			sets.Add(1)
		}
		return false
	}
	run(t, sim.Small, func(r *rig) {
		r.sift(selectNothing)
		p := r.fabric.Port("leaf1:7")
		p.AddField(mad.ExtendedSpeedsRSFEC, mad.RSUncorrectableBlocks, math.MaxUint32)
		r.watch(p)
		r.fetch(snapshot.Lanes)
		time.Sleep(time.Hour)
		assert.InDelta(r, 15, sets.Load(), 2)
		r.fetch(snapshot.Lanes)
		assert.True(r, r.last.Configured(p).Optional.Full(snapshot.RSUncorrectableBlocks))
		assert.Zero(r, r.Work().ClearsMade)
	})
}
