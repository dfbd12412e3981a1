package read_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/sim"
	"pmdaib/internal/snapshot"
	"pmdaib/internal/testutil/readtest"
	"pmdaib/mad"
)

// Prometheus takes a fall for a start from 0, and so would count all that the hardware holds as new.
func TestAHostsTotalsCarryOnAcrossARestart(t *testing.T) {
	for _, name := range []string{"node02", "node09"} { // The second has only narrow counters.
		runAs(t, name, sim.Small, func(r *rig) {
			p := r.fabric.Port(name)
			count := func(symbols uint64) {
				p.Add(mad.SymbolErrors, symbols)
				p.Add(mad.LinkDowned, 1)
				r.fetch(snapshot.PerfData)
			}
			r.watch(p)
			count(500)
			p.Clear(mad.AllCounters)
			count(40)
			flaps := r.last.Configured(p).Flaps
			for _, want := range []uint64{540, 547} {
				r.watch(p)
				time.Sleep(2 * time.Second)
				r.fetch(snapshot.PerfData)
				assert.Equal(r, want, r.must(p, mad.SymbolErrors))
				assert.Equal(r, flaps, r.last.Configured(p).Flaps)
				p.Add(mad.SymbolErrors, 7)
			}

			r.Stop()
			p.Clear(mad.AllCounters)
			p.Add(mad.SymbolErrors, 3)
			r.watch(p)
			r.fetch(snapshot.PerfData)
			assert.EqualValues(r, 550, r.must(p, mad.SymbolErrors), "the 7 that nothing saw are lost")
		})
	}
}

// blocksAfter has a configured port count some uncorrectable blocks, and returns its total of them.
func (r *rig) blocksAfter(p *sim.Port, blocks uint64) uint64 {
	p.AddField(mad.ExtendedSpeedsRSFEC, mad.RSUncorrectableBlocks, blocks)
	r.fetch(snapshot.Lanes)
	total, valid := r.last.Configured(p).Optional.Total(snapshot.RSUncorrectableBlocks)
	require.True(r, valid)
	return total
}

func TestAHostsFECTotalsCarryOnAcrossARestart(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		p := r.fabric.Port("node02")
		r.watch(p)
		r.blocksAfter(p, 500)
		p.ClearFields(mad.ExtendedSpeedsRSFEC, ^uint64(0))
		require.EqualValues(r, 540, r.blocksAfter(p, 40))
		r.watch(p)
		assert.EqualValues(r, 547, r.blocksAfter(p, 7))
	})
}

func TestACollectorsTotalsCarryOnAcrossARestart(t *testing.T) {
	run(t, small, func(r *rig) {
		p := r.fabric.Port("node02")
		total := func() uint64 { return sent(r.oneOff(snapshot.PerfData, p))[readtest.PlaceOf(p)] }
		r.collect()
		time.Sleep(time.Minute)
		p.Node.Reboot()
		time.Sleep(time.Minute)
		before, start := total(), time.Now()
		require.Greater(r, before, p.Wide(mad.XmitData)*mad.DataUnit)
		r.collect()
		assert.InEpsilon(r, p.Traffic(), (float64(total())-float64(before))/time.Since(start).Seconds(), 0.02)
	})
}
