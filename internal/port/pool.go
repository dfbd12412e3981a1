package port

import "sync"

// pool runs jobs that wait on the fabric, a bounded number at a time. Workers
// exist only while there is work. The poller's mutex guards it.
type pool struct {
	mu      *sync.Mutex
	owner   *sync.WaitGroup
	limit   int
	queue   []func()
	workers int
	idle    chan struct{} // closed when the last worker ends; nil while there is none
}

func (p *pool) add(job func()) {
	p.queue = append(p.queue, job)
	if p.workers == 0 {
		p.idle = make(chan struct{})
	}
	if p.workers < p.limit {
		p.workers++
		p.owner.Go(p.work)
	}
}

func (p *pool) work() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.queue) > 0 {
		job := p.queue[0]
		p.queue = p.queue[1:]
		p.mu.Unlock()
		job()
		p.mu.Lock()
	}
	if p.workers--; p.workers == 0 {
		close(p.idle)
		p.queue, p.idle = nil, nil
	}
}
