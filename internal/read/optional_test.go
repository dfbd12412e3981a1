package read_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"pmdaib/internal/sim"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

func TestOptionalCountersThatANodeLacksHaveNoValueAndAreNotAskedForAgain(t *testing.T) {
	for name, c := range map[string]struct {
		model   sim.Model
		ignores bool
	}{
		"refused":                {model: sim.ModelOld},
		"ignored":                {model: sim.ModelNew, ignores: true},
		"answered by the driver": {model: sim.ModelMLX5Driver},
	} {
		runAs(t, name, sim.Small, func(r *rig) {
			var asked atomic.Int32
			r.sift(func(header mad.Header, _ *mad.Packet) bool {
				details := header.Attribute == mad.RcvErrorDetails.Attribute || header.Attribute == mad.XmitDiscardDetails.Attribute
				return header.Class == mad.ClassPMA && details && asked.Add(1) > 0 && c.ignores
			})
			host := r.fabric.Port("node02")
			host.Node.SetModel(c.model)
			r.watch(host)
			for range 10 {
				r.fetch(snapshot.Details)
				assert.Zero(r, r.last.Configured(host).Groups)
				time.Sleep(2 * time.Second)
			}
			assert.Positive(r, asked.Load())
			assert.LessOrEqual(r, asked.Load(), int32(2*mad.DefaultTries))
		})
	}
}

func TestLaneCountersAreDecodedOnlyInAKnownLayout(t *testing.T) {
	const unpublished = sim.RS544FEC + 1
	for mode, want := range map[sim.FECMode]*mad.Layout{
		sim.NoFEC: mad.ExtendedSpeeds, sim.FirecodeFEC: mad.ExtendedSpeeds,
		sim.RSFEC: mad.ExtendedSpeedsRSFEC, sim.LowLatencyRSFEC: mad.ExtendedSpeedsRSFEC, sim.RS544FEC: mad.ExtendedSpeedsRSFEC, unpublished: nil,
	} {
		run(t, sim.Small, func(r *rig) {
			p := r.fabric.Port("leaf1:2")
			p.SetFEC(mode)
			p.AddField(mad.ExtendedSpeeds, mad.LaneUncorrectableBlocks, 5)
			p.AddField(mad.ExtendedSpeedsRSFEC, mad.RSUncorrectableBlocks, 9)
			r.watch(p)
			r.fetch(snapshot.Lanes | snapshot.PerfData)
			r.must(p, mad.RcvErrors)
			got, ok := r.last.Configured(p).Optional.Total(snapshot.LaneUncorrectableBlocks)
			if !ok {
				got, ok = r.last.Configured(p).Optional.Total(snapshot.RSUncorrectableBlocks)
			}
			assert.Equal(r, want != nil, ok, "mode %d", mode)
			assert.Equal(r, map[*mad.Layout]uint64{mad.ExtendedSpeeds: 5, mad.ExtendedSpeedsRSFEC: 9}[want], got, "mode %d", mode)
		})
	}
}
