package metrics

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestABurstIsCountedOverASlidingWindow(t *testing.T) {
	last := &reading{at: time.Now(), total: 7}
	fetch := func(after time.Duration, events uint64) value {
		before := last
		last = &reading{at: before.at.Add(after), total: before.total + events}
		return burstOf(nil, before, last)
	}
	for i, sample := range []struct{ events, want uint64 }{{0, 0}, {0, 0}, {1, 1}, {0, 0}, {1, 2}, {1, 3}, {0, 0}, {0, 0}, {0, 0}, {1, 2}} {
		assert.Equal(t, number(sample.want), fetch(2*time.Minute, sample.events), "sample %d", i)
	}
	for range 3600 {
		fetch(time.Second, 1)
	}
	assert.LessOrEqual(t, len(last.rises), int(burstPeriod/burstGrain))
}
