package host

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"pmdaib/internal/testutil/hosttest"
	"pmdaib/mad"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type files = hosttest.Files

// bench is a host on a tree, with a clock that moves only when told.
type bench struct {
	*Host
	hosttest.Tree
	t       testing.TB
	elapsed atomic.Int64
}

func newBench(t testing.TB) *bench { return benchOn(t, hosttest.NewTree(t)) }

func benchOn(t testing.TB, tree hosttest.Tree) *bench {
	b := &bench{Host: New(tree.Root, nil), Tree: tree, t: t}
	start := time.Now()
	b.reader.now = func() time.Time { return start.Add(time.Duration(b.elapsed.Load())) }
	return b
}

func (b *bench) pass(d time.Duration) { b.elapsed.Add(int64(d)) }

func (b *bench) list() []*Device {
	devices, err := b.Devices()
	require.NoError(b.t, err)
	return devices
}

// port returns the first port of the only device.
func (b *bench) port() *Port {
	devices := b.list()
	require.Len(b.t, devices, 1)
	return devices[0].Ports[0]
}

type readable[T any] interface {
	Want()
	Get() (T, bool)
}

// get reads one value, and returns nil if it is absent.
func get[T any](b *bench, value readable[T]) any {
	value.Want()
	b.Read()
	return optional(value.Get())
}

func optional[T any](value T, ok bool) any {
	if !ok {
		return nil
	}
	return value
}

// counters returns those of the port's standard counters that have a value.
func (b *bench) counters(p *Port) map[mad.Counter]Reading {
	for c := range mad.AllCounters.All() {
		p.Counter(c).Want()
	}
	b.Read()
	readings := map[mad.Counter]Reading{}
	for c := range mad.AllCounters.All() {
		if reading, ok := p.Counter(c).Get(); ok {
			readings[c] = reading
		}
	}
	return readings
}
