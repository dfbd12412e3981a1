package host

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"pmdaib/mad"
)

func (q *queue) running() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.workers
}

func TestHungFileCostsOnlyItself(t *testing.T) {
	b := newBench(t)
	b.Add("mlx5_0", "mlx5_core", files{"ports/1/counters/port_rcv_errors": "3"})
	release := b.Hang("mlx5_0/ports/1/counters/symbol_error")
	p := b.port()
	for range 20 {
		assert.Equal(t, map[mad.Counter]Reading{mad.RcvErrors: {Value: 3}}, b.counters(p))
		b.pass(longBackoff)
	}
	require.Eventually(t, func() bool { return p.Device.queue.running() == 1 }, time.Minute, time.Millisecond)

	release()
	b.Write("mlx5_0/ports/1/counters", files{"symbol_error": "1"})
	require.Eventually(t, func() bool {
		b.pass(longBackoff)
		return len(b.counters(p)) == 2
	}, time.Minute, time.Millisecond)
}

func TestDeadDeviceHoldsFewThreads(t *testing.T) {
	b := newBench(t)
	b.Add("dead", "mlx5_core", nil)
	b.Add("live", "mlx5_core", nil)
	for i := range 3 * maxWorkers {
		b.Hang(fmt.Sprint("dead/ports/1/hw_counters/", i))
	}
	devices := b.list()
	for range 5 {
		for _, counter := range devices[0].Ports[0].HW.All {
			counter.Want()
		}
		assert.Equal(t, mad.StateActive, get(b, devices[1].Ports[0].State))
		b.pass(longBackoff)
	}
	assert.Equal(t, maxWorkers, devices[0].queue.running())
}

func TestValuesAreReadAgainAfterAStall(t *testing.T) {
	b := newBench(t)
	q, stuck := &queue{reader: b.reader}, make(chan struct{})
	defer close(stuck)
	var loads atomic.Int32
	fresh := newValue(q, longBackoff, parseWord, lookup(func() string { return fmt.Sprint(loads.Add(1)) }))
	newValue(q, longBackoff, parseWord, lookup(func() string { <-stuck; return "" })).Want()
	assert.Equal(t, "2", get(b, fresh))
}

func TestRefusedReadBacksOff(t *testing.T) {
	b := newBench(t)
	var loads atomic.Int32
	refused := newValue(&queue{reader: b.reader}, longBackoff, parseWord, func([]byte) (int, error) {
		loads.Add(1)
		return 0, unix.EPERM
	})
	for range 3600 {
		assert.Nil(t, get(b, refused))
		b.pass(time.Second)
	}
	assert.EqualValues(t, 20, loads.Load(), "in an hour")
}

func TestFailedReadGivesNoOldValueAndRecovers(t *testing.T) {
	b := newBench(t)
	b.Add("mlx5_0", "mlx5_core", nil)
	p := b.port()
	require.NotNil(t, get(b, p.Link))
	b.Refuse("mlx5_0/ports/1/rate")
	for range 20 {
		assert.Nil(t, get(b, p.Link))
		assert.NotNil(t, get(b, p.State))
		b.pass(statusBackoff)
	}
	b.Write("mlx5_0/ports/1", files{"rate": "40 Gb/sec (4X QDR)"})
	assert.Equal(t, mad.Link{Width: mad.Width4x, Speed: mad.QDR}, get(b, p.Link))
}
