package snapshot_test

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// anyCounters returns a reading with totals of every size, zero and the largest among them.
func anyCounters(random *rand.Rand) (c snapshot.Counters) {
	for counter := range c.Totals {
		c.Totals[counter] = [...]uint64{0, 0, math.MaxUint64, random.Uint64() >> random.UintN(64)}[random.IntN(4)]
	}
	set := func() mad.CounterSet { return mad.CounterSet(random.Uint32()) & mad.AllCounters }
	c.Status = snapshot.Status{
		Known: set(), Read: set(), Saturated: set(), Lost: set(), Groups: snapshot.GroupSet(random.Uint32()), Cleared: random.IntN(2) == 0,
	}
	const span = 1000 * time.Hour / snapshot.TimeResolution
	moment := func() time.Duration {
		return (time.Duration(random.Int64N(int64(span))) - span/2) * snapshot.TimeResolution
	}
	c.At, c.WaitAt = moment(), moment()
	return c
}

func TestASweepGivesBackWhatWasPutIn(t *testing.T) {
	random := seeded(3)
	for _, size := range []int{0, 1, 700, 3, 300} {
		want := make([]snapshot.Counters, size)
		for slot := range want {
			// Readings of one shape share it, whether or not they are neighbours.
			switch random.IntN(5) {
			case 0:
			case 1:
				want[slot] = want[max(0, slot-1)]
			case 2:
				want[slot] = want[random.IntN(slot+1)]
			default:
				want[slot] = anyCounters(random)
			}
		}
		sweep := &snapshot.Sweep{Ports: next(&snapshot.Ports{}, distinct(1, size))}
		sweep.Fill(func(slot int32, counters *snapshot.Counters) {
			require.Zero(t, *counters)
			*counters = want[slot]
		})
		for slot := int32(-1); int(slot) <= size; slot++ {
			var expected snapshot.Counters
			if slot >= 0 && int(slot) < size {
				expected = want[slot]
			}
			got := anyCounters(random)
			sweep.Counters(slot, &got)
			require.Equal(t, expected, got)
			require.Equal(t, expected.Status, sweep.Status(slot))
		}
	}
}

func TestABusyPortIsPackedSmall(t *testing.T) {
	const ports, bytes, packets = 1000, 1 << 55, 1 << 44
	sweep := &snapshot.Sweep{Ports: next(&snapshot.Ports{}, distinct(1, ports))}
	sweep.Fill(func(slot int32, c *snapshot.Counters) {
		c.Known, c.Read, c.At = mad.AllCounters, mad.AllCounters, time.Duration(slot)*time.Millisecond
		c.WaitAt = c.At
		c.Totals = [mad.NumCounters]uint64{
			mad.XmitData: bytes, mad.RcvData: bytes, mad.XmitPkts: packets, mad.RcvPkts: packets, mad.XmitWait: packets,
			mad.UnicastXmitPkts: packets - 100, mad.UnicastRcvPkts: packets - 99, mad.MulticastXmitPkts: 100, mad.MulticastRcvPkts: 100,
		}
	})
	assert.Less(t, sweep.Bytes()/ports, 44)
}
