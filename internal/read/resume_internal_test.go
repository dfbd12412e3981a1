package read

import (
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/config"
	"pmdaib/internal/snapshot"
	"pmdaib/internal/store"
	"pmdaib/mad"
)

func (f *feeder) restartFrom(saved []store.Carry) {
	f.totals = totals{carries: &carries{resuming: resumingFrom(saved, 0)}}
}

// Each form is cleared by itself, the wide one may give nonsense, and a record may be of any age.
func TestNoRestartMakesATotalTooHigh(t *testing.T) {
	for seed := range uint64(200) {
		random, f := rand.New(rand.NewPCG(seed, 0)), feeder{capabilities: allWide}
		var (
			narrow, wide, counted uint64
			saved                 []store.Carry
		)
		for range 100 {
			least := f.total(mad.SymbolErrors)
			switch random.IntN(8) {
			case 0:
				narrow = 0
			case 1:
				wide = 0
			case 2:
				saved = f.carried(false, false)
			case 3:
				f.restartFrom(saved)
				least = 0
			case 4:
				f.restartFrom(f.carried(true, true))
			}
			step := random.Uint64N(100)
			narrow, wide, counted = narrow+step, wide+step, counted+step
			switch random.IntN(8) {
			case 0:
				f.feed(mad.SymbolErrors, uint32(narrow), insane)
			case 1: // Nothing reads it before the next event.
				continue
			default:
				f.feed(mad.SymbolErrors, uint32(narrow), wide)
			}
			require.LessOrEqual(t, f.total(mad.SymbolErrors), counted, "seed %d", seed)
			require.GreaterOrEqual(t, f.total(mad.SymbolErrors), least, "seed %d", seed)
		}
	}
}

func TestManyRecentCarriesAreSavedRarely(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &Collector{poller: &poller{core: newCore(t.Context())}, life: t.Context()}
		defer c.stop()
		now := &snapshot.Fabric{Ports: &snapshot.Ports{}}
		c.carries.linksOf = now.Ports
		for range 20_000 {
			c.carries.add(&port{})
		}
		require.NoError(t, c.saveLinks(now))
		c.carries.add(&port{})
		time.Sleep(19 * time.Second)
		assert.False(t, c.recentIsDue())
		time.Sleep(time.Second)
		assert.True(t, c.recentIsDue())
	})
}

func TestAReadingFromBeforeARestartCallsForNoClear(t *testing.T) {
	full := mad.SetOf(mad.SymbolErrors)
	p := &poller{core: &core{clear: config.ClearAll}}
	port := &port{roles: watched, totals: totals{sources: sources{narrow: full}, narrowFull: full}}
	assert.Zero(t, p.overdue(port))
	port.totals.last.narrowAt = window{1, 2}
	assert.Equal(t, full, p.overdue(port))
}
