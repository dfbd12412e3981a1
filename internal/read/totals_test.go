package read

import (
	"math"
	"math/rand/v2"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/mad"
)

const allWide = mad.PMAExtended | mad.PMAWideErrors | mad.PMAXmitWait

// feeder adds readings one after another.
type feeder struct {
	totals
	capabilities mad.PMACapabilities
	clock        instant
}

func (f *feeder) feed(counter mad.Counter, narrow uint32, wide uint64) {
	f.clock += 1e9
	r := reading{narrowAt: window{f.clock, f.clock + 1}, wideAt: window{f.clock, f.clock + 1}}
	var values [mad.NumCounters]uint64
	r.narrow[counter], values[counter] = narrow, wide
	r.wide = wideValuesOf(&values)
	f.add(&r, sourcesOf(f.capabilities), 0)
}

func (f *feeder) valid() mad.CounterSet { return f.readSince(0) &^ f.saturated() }

func TestTotalIsAllThatWasSeenCounted(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for counter := range (mad.NarrowCounters &^ mad.SetOf(mad.QP1Dropped)).All() {
		f := feeder{capabilities: mad.PMAXmitWait}
		limit := mad.PortCounters.Fields[counter].Max()
		var hardware, counted uint64
		for range 500 {
			step := random.Uint64N(limit - hardware)
			if hardware > 0 && random.IntN(4) == 0 { // This is a clear, and a count that shows it.
				step, hardware = random.Uint64N(hardware), 0
			}
			hardware, counted = hardware+step, counted+step
			f.feed(counter, uint32(hardware), 0)
			require.Equal(t, counted*f.unit(counter), f.total(counter), "%v", counter)
			require.True(t, f.valid().Has(counter))
		}
	}
}

func TestTotalNeverFallsWhateverIsRead(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	f := feeder{capabilities: allWide}
	var before uint64
	for range 5000 {
		wide := []uint64{0, random.Uint64N(1 << 20), math.MaxUint64, math.MaxUint64 - 39}[random.IntN(4)]
		if random.IntN(50) == 0 {
			f.rebase(mad.AllCounters)
		}
		f.feed(mad.SymbolErrors, random.Uint32N(1<<16), wide)
		require.GreaterOrEqual(t, f.total(mad.SymbolErrors), before)
		before = f.total(mad.SymbolErrors)
	}
}

func TestWideErrorCounterIsTrustedOnlyWhenSane(t *testing.T) {
	for name, c := range map[string]struct {
		narrow           uint32
		wide, want       uint64
		valid, clearable bool
	}{
		"both agree":                  {7, 7, 7, true, false},
		"wide has outgrown narrow":    {65535, 90000, 90000, true, false},
		"wide stays at 0":             {14, 0, 14, true, true},
		"wide is absurd":              {14, math.MaxUint64 - 39, 14, true, true},
		"narrow alone, past its mark": {40000, 0, 40000, true, true},
		"narrow alone, full":          {65535, 0, 65535, false, true},
	} {
		f := feeder{capabilities: allWide}
		f.feed(mad.RcvErrors, c.narrow, c.wide)
		assert.Equal(t, c.want, f.total(mad.RcvErrors), name)
		assert.Equal(t, c.valid, f.valid().Has(mad.RcvErrors), name)
		assert.Equal(t, !c.valid, f.saturated().Has(mad.RcvErrors), name)
		assert.Equal(t, c.clearable, f.clearable().Has(mad.RcvErrors), name)
	}
}

func TestUnsupportedCounterHasNoValue(t *testing.T) {
	f := feeder{capabilities: mad.PMAExtendedNoIETF}
	f.feed(mad.XmitWait, 5, 5)
	assert.Zero(t, f.valid()&mad.SetOf(mad.XmitWait, mad.QP1Dropped, mad.UnicastRcvPkts))
	assert.True(t, f.valid().Has(mad.XmitData))
}

func TestOverlappingReadingIsNotTakenForAClear(t *testing.T) {
	var c totals
	from := sourcesOf(mad.PMAExtended)
	newer, older := reading{wideAt: window{10, 30}}, reading{wideAt: window{20, 40}}
	newer.wide, older.wide = wideValuesOf(&[mad.NumCounters]uint64{mad.XmitPkts: 1000}), wideValuesOf(&[mad.NumCounters]uint64{mad.XmitPkts: 990})
	c.add(&newer, from, 0)
	c.add(&older, from, 0)
	assert.EqualValues(t, 1000, c.total(mad.XmitPkts))
}

// The allocator's next size would add 9 MB to the largest fabric.
func TestAPortFitsInto384Bytes(t *testing.T) {
	assert.LessOrEqual(t, int(unsafe.Sizeof(port{})), 384)
}
