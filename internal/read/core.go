package read

import (
	"context"
	"sync"
	"time"

	"pmdaib/internal/carry"
	"pmdaib/internal/config"
	"pmdaib/internal/device/attach"
	"pmdaib/internal/fabric"
	"pmdaib/internal/pace"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// core is what all parts of an agent share: the lock, the clock and the rules.
// It owns the goroutines of visits, which exist only while there is work.
type core struct {
	started time.Time
	ctx     context.Context
	stop    context.CancelFunc
	tasks   sync.WaitGroup
	// unsaved says that the link of a local or configured port may have changed.
	unsaved pace.Signal
	// book holds the totals of drivers' counters and of diagnostics. It is nil where nothing is kept.
	book *carry.Book
	// noBackground is set where ports are only ever read on the spot.
	noBackground bool

	mu    sync.Mutex
	clear config.ClearPolicy
	// interval is how far apart the readings of a discovered port are.
	interval time.Duration
	work     snapshot.Agent
	// claims keeps two collectors from sweeping the same fabric, as they would if
	// both ports of an adapter were named and cabled to it. It holds nil for one that sees no fabric.
	claims map[*Collector]*fabric.Topology
	// spareVisits keeps the buffers that would otherwise be most of what a fetch or a sweep allocates.
	// A sync.Pool would lose them between sweeps, to the garbage collector.
	spareVisits []*visit
}

// newCore returns a core that clears nothing, with each hiwat at half of its counter's range.
// It takes only the values of ctx, and is ended by close.
func newCore(ctx context.Context) *core {
	c := &core{started: time.Now().Add(-time.Nanosecond), unsaved: pace.NewSignal(), claims: map[*Collector]*fabric.Topology{}}
	c.ctx, c.stop = context.WithCancel(context.WithoutCancel(ctx))
	for counter, field := range mad.PortCounters.Fields {
		c.work.Hiwat[counter] = 1 << (field.Width - 1)
	}
	return c
}

// close is called without the lock.
func (c *core) close() {
	c.locked(c.stop)
	c.tasks.Wait()
}

func (c *core) now() instant { return time.Since(c.started) }

func (c *core) instantOf(t time.Time) instant { return max(0, t.Sub(c.started)) }

func (c *core) windowOf(reply *mad.Reply) window {
	return window{c.instantOf(reply.Sent), c.instantOf(reply.Received)}
}

func (c *core) locked(work func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	work()
}

// unlocked lets others work while this goroutine waits, or uses a file.
func (c *core) unlocked(wait func()) {
	c.mu.Unlock()
	defer c.mu.Lock()
	wait()
}

// start runs a task in a new goroutine, unless the core is closing.
func (c *core) start(task func()) {
	if c.ctx.Err() == nil {
		c.tasks.Go(func() { c.locked(task) })
	}
}

// await is [pace.Signal.Wait] without the lock.
func (c *core) await(ctx context.Context, signal pace.Signal, until time.Time) {
	c.unlocked(func() { signal.Wait(ctx, until) })
}

// do exchanges one request without the lock.
func (c *core) do(uplink *attach.Conn, request mad.Request) (reply *mad.Reply, err error) {
	c.unlocked(func() { reply, err = uplink.Do(c.ctx, request) })
	return reply, err
}

// answers sends a request that will probably go unanswered, and so only twice.
func (c *core) answers(uplink *attach.Conn, request mad.Request) bool {
	request.Tries = 2
	_, err := c.do(uplink, request)
	return err == nil
}
