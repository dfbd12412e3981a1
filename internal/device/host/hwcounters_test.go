package host

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestADriversCounterNeverFalls(t *testing.T) {
	b := newBench(t)
	const dir, nearTheTop = "ports/1/hw_counters/", uint64(1<<32 - 10)
	counts := func(count uint64) files {
		return files{dir + "rx_write_requests": fmt.Sprint(count), dir + "active_qps": fmt.Sprint(count)}
	}
	expect := func(total, level uint64, why string) {
		assert.Equal(t, total, get(b, b.port().HW.Find("rx_write_requests")), why)
		assert.Equal(t, level, get(b, b.port().HW.Find("active_qps")), why)
	}
	b.Add("mlx5_0", "mlx5_core", counts(nearTheTop))
	expect(nearTheTop, nearTheTop, "it starts from the file")
	b.Write("mlx5_0", counts(5))
	expect(nearTheTop+15, 5, "a wrap loses nothing")
	b.Write("mlx5_0", counts(2))
	expect(nearTheTop+17, 2, "a small fall is a fresh start")
	b.Write("mlx5_0", counts(nearTheTop))
	expect(2*nearTheTop+15, nearTheTop, "a rise")

	b.Remove("mlx5_0")
	assert.Empty(t, b.list())
	b.Add("mlx5_0", "mlx5_core", counts(1))
	expect(2*nearTheTop+16, 1, "a reload is no wrap")
}

func TestACountThatHasPassed32BitsIsNotFollowed(t *testing.T) {
	b := newBench(t)
	b.Add("mlx5_0", "mlx5_core", files{"ports/1/hw_counters/wide": fmt.Sprint(1 << 32), "ports/1/hw_counters/narrow": "1"})
	get(b, b.port().HW.Find("wide"))
	assert.False(t, b.FollowWraps(nil))
	get(b, b.port().HW.Find("narrow"))
	assert.True(t, b.FollowWraps(nil))
}
