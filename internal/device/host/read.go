package host

import (
	"slices"
	"sync"
	"time"
)

// A read of sysfs can be a firmware command, and cannot be interrupted. So
// the caller never reads: each device gets one worker, and another at each
// tick while it has a backlog. Ticks are counted rather than timed, so that a
// process that was not running does not blame the files.
const (
	tick       = 10 * time.Millisecond
	stallTicks = 15 // give up when no device has moved for this long
	roundTicks = 35 // give up regardless

	// maxWorkers bounds the threads that a device with dead firmware can hold.
	maxWorkers = 8

	// quickLoad is how fast a slow source must load to be waited for again.
	quickLoad = 5 * tick
)

// A reader loads the wanted sources of several queues, in bounded time.
type reader struct {
	now    func() time.Time
	active []*queue // those with something wanted
	done   chan struct{}
	timer  *time.Timer
}

func newReader(now func() time.Time) *reader {
	return &reader{now: now, done: make(chan struct{}, 1)}
}

// read loads what is wanted. Waiting for a stuck file ages the other values
// and would spoil their rates, so they are then loaded afresh without it.
func (r *reader) read() {
	if stalled := r.round(); stalled {
		r.round()
	}
	for _, q := range r.active {
		for _, s := range q.wanted {
			s.wanted = false
		}
		q.wanted = q.wanted[:0]
	}
	clear(r.active)
	r.active = r.active[:0]
}

func (r *reader) round() (stalled bool) {
	now := r.now()
	for _, q := range r.active {
		q.open(now)
	}
	stalled = r.wait()
	for _, q := range r.active {
		q.close(now)
	}
	return stalled
}

func (r *reader) wait() (stalled bool) {
	if !r.unfinished() {
		return false
	}
	if r.timer == nil {
		r.timer = time.NewTimer(tick)
	}
	r.timer.Reset(tick)
	defer r.timer.Stop()
	for ticks, idle := 0, 0; r.unfinished(); {
		select {
		case <-r.done:
		case <-r.timer.C:
			ticks++
			idle++
			for _, q := range r.active {
				if q.checkProgress() {
					idle = 0
				}
			}
			if idle == stallTicks || ticks == roundTicks {
				return idle == stallTicks
			}
			r.timer.Reset(tick)
		}
	}
	return false
}

func (r *reader) unfinished() bool {
	return slices.ContainsFunc(r.active, (*queue).unfinished)
}

// A queue holds the reads of one device. Its workers end when it is empty. One
// that is stuck in a read stays until the kernel returns.
type queue struct {
	reader *reader
	wanted []*source

	mu       sync.Mutex
	round    uint64    // changes as a round closes, which voids late results
	todo     []*source // of this round
	next     int       // index in todo of the first that no worker has taken
	awaited  int       // how many of todo the round still waits for
	progress bool      // a load has ended since the last tick
	workers  int
}

func (q *queue) add(s *source) {
	if len(q.wanted) == 0 {
		q.reader.active = append(q.reader.active, q)
	}
	q.wanted = append(q.wanted, s)
}

// open starts a round. A slow source is tried on the side, and not waited for.
func (q *queue) open(now time.Time) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, s := range q.wanted {
		s.valid = false
		switch {
		case s.busy || !s.backoff.due(now) || q.workers == maxWorkers:
		case !s.slow:
			q.todo = append(q.todo, s)
		case q.workers < maxWorkers/2:
			s.busy = true
			q.workers++
			go q.probe(s)
		}
	}
	q.awaited = len(q.todo)
	q.addWorker()
}

func (q *queue) close(now time.Time) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, s := range q.todo[:q.next] {
		if s.busy {
			s.slow = true
			s.backoff.extend(now)
		}
	}
	q.round++
	q.todo, q.next, q.awaited = q.todo[:0], 0, 0
}

func (q *queue) unfinished() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.awaited > 0
}

// checkProgress reports whether a load has ended since the last call. It also
// starts another worker if any source is still waiting its turn.
func (q *queue) checkProgress() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	moved := q.progress
	q.progress = false
	q.addWorker()
	return moved
}

func (q *queue) addWorker() {
	if q.next < len(q.todo) && q.workers < maxWorkers {
		q.workers++
		go q.work()
	}
}

// texts keeps workers' buffers, which escape to the heap through the loaders.
var texts = sync.Pool{New: func() any { return new([maxText]byte) }}

func (q *queue) work() {
	buf := texts.Get().(*[maxText]byte)
	defer texts.Put(buf)
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.next < len(q.todo) {
		s, round := q.todo[q.next], q.round
		q.next++
		s.busy = true
		q.mu.Unlock()
		n, err := s.load(buf[:])
		q.mu.Lock()
		s.busy = false
		if round == q.round {
			q.finish(s, buf[:n], err)
		}
	}
	q.workers--
}

func (q *queue) finish(s *source, text []byte, err error) {
	if err != nil {
		s.backoff.extend(q.reader.now())
	} else {
		s.backoff.reset()
		s.text, s.valid = append(s.text[:0], text...), true
	}
	q.progress = true
	q.awaited--
	if q.awaited == 0 {
		select {
		case q.reader.done <- struct{}{}:
		default:
		}
	}
}

// probe finds out whether a slow source has recovered.
func (q *queue) probe(s *source) {
	start := time.Now()
	_, _ = s.load(make([]byte, maxText)) // only the time matters
	slow := time.Since(start) > quickLoad

	q.mu.Lock()
	defer q.mu.Unlock()
	q.workers--
	s.busy, s.slow = false, slow
	if slow {
		s.backoff.extend(q.reader.now())
	}
}
