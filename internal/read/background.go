package read

import (
	"math"
	"slices"
	"time"

	"pmdaib/internal/snapshot"
)

// Each node that needs anything between fetches and sweeps has a timer, and no
// other has. A compute node's agent thus wakes only when its port is due.
const (
	// watchedPoll paces local and configured ports. A narrow counter that is seen
	// to move so fast that it would fill meanwhile is read sooner; see forecast.
	watchedPoll = 8 * time.Second
	// minPoll is the least time between two background visits to a node.
	minPoll = 100 * time.Millisecond
	// retriesPerSecond bounds the attempts to reach silent nodes that fail.
	retriesPerSecond = 32

	never = instant(math.MaxInt64)
)

// background is a node's part in this.
type background struct {
	// timer starts the next visit, at dueAt. tending says that one is queued or under way.
	timer   *time.Timer
	dueAt   instant
	tending bool
	// blocksDue says that it is the node's turn to have its FEC blocks read.
	blocksDue bool
	// tendedAt is when the last one began, and polledAt the last that polled the watched ports.
	tendedAt, polledAt instant
}

// queue holds the nodes whose background visits are due. Its workers exist only while there is work.
type queue struct {
	waiting        []*node
	workers, limit int
}

// pollDue returns when the port needs a reading, or never.
func (p *port) pollDue() instant {
	due := never
	if last := max(p.totals.last.narrowAt.sent, p.node.polledAt); p.is(watched) && last == 0 {
		due = 0
	} else if p.is(watched) {
		due = last + watchedPoll
	}
	if p.clearing != nil && p.clearing.readBy != 0 {
		due = min(due, p.clearing.readBy)
	}
	return due
}

// due returns when the node needs a background visit, or never.
func (n *node) due() instant {
	p, due := n.poller, never
	switch {
	case p.nodes[n.guid] != n || !n.reachable() || n.state == silent && !n.local && len(n.retryTargets()) == 0:
		return never
	case n.state == silent:
		return p.instantOf(n.retry.Until())
	case n.keyed.Failed() && !n.awaitsTrial:
		due = p.instantOf(n.keyed.Until())
	}
	due = min(due, n.levelDue())
	if n.blocksDue || n.wantsTick() && !p.inFirstSweep() {
		due = 0
	}
	if n.local && p.watched > 0 { // Its link decides whether the others can be reached.
		due = min(due, max(p.subnet.at, n.tendedAt)+watchedPoll)
	}
	if n.local && p.uncounted.trial.Failed() {
		due = min(due, p.instantOf(p.uncounted.trial.Until()))
	}
	for _, port := range n.ports {
		due = min(due, port.pollDue())
		if port.checkLink {
			due = 0
		}
		if n.capabilities != nil {
			due = min(due, p.clearDue(port))
		}
	}
	return due
}

// schedule queues the node's visit if that is due, and otherwise sets its timer, unless that is set for sooner.
func (n *node) schedule() {
	if n == nil || n.tending || n.poller.noBackground {
		return
	}
	due := n.due()
	if n.tendedAt != 0 {
		due = max(due, n.tendedAt+minPoll)
	}
	if due == never || n.timer != nil && n.dueAt <= due {
		return
	}
	n.stopTimer()
	if due <= n.poller.now() { // A timer would cost a goroutine, and a whole fabric can fall due at once.
		n.enqueue()
		return
	}
	n.dueAt, n.timer = due, time.AfterFunc(due-n.poller.now(), func() {
		n.poller.locked(func() {
			n.stopTimer()
			n.schedule() // A fetch may have done the work meanwhile.
		})
	})
}

func (n *node) stopTimer() {
	if n.timer != nil {
		n.timer.Stop()
		n.timer = nil
	}
}

func (n *node) enqueue() {
	p, q := n.poller, &n.poller.tending
	if n.state == silent {
		q = &p.retrying
	}
	n.tending, q.waiting = true, append(q.waiting, n)
	if q.workers < q.limit {
		q.workers++
		p.start(func() { p.tendAll(q) })
	}
}

func (p *poller) tendAll(q *queue) {
	v := p.takeVisit()
	defer p.giveBack(v)
	for len(q.waiting) > 0 && p.ctx.Err() == nil {
		n, started := q.waiting[0], time.Now()
		q.waiting = q.waiting[1:]
		n.tendedAt = p.now()
		if n.reachable() {
			v.tend(n)
		}
		n.tending = false
		n.schedule()
		// It rests even if none is waiting, or else nodes that fall due one by one would escape the limit.
		if q == &p.retrying && n.state == silent {
			p.await(p.ctx, nil, started.Add(time.Second))
		}
	}
	q.workers--
}

func (v *visit) tend(n *node) {
	if n.state == silent {
		v.begin(n, n.retryTargets(), nil).retry()
	} else if len(v.begin(n, n.takeDuePorts(), nil).items) > 0 || n.local {
		v.run()
	}
	v.followUp()
	for _, step := range [...]func(*visit){(*visit).clearOverdue, (*visit).renewLevel, (*visit).learnTick, (*visit).readBlocks} {
		if n.reachable() { // The adapter may have gone during the step before.
			step(v)
		}
	}
}

// takeDuePorts returns what a background visit is to read.
func (n *node) takeDuePorts() (targets []target) {
	for _, port := range n.ports {
		if port.pollDue() > n.tendedAt {
			continue
		}
		if port.clearing != nil {
			port.clearing.readBy = 0
		}
		targets = append(targets, target{port, snapshot.PerfData})
	}
	if slices.ContainsFunc(targets, func(t target) bool { return t.port.is(watched) }) {
		n.polledAt = n.tendedAt
	}
	return targets
}

// retryTargets returns what shows whether the node is back from silence.
func (n *node) retryTargets() (targets []target) {
	for _, port := range n.ports {
		if port.is(watched|neighbour) || port.swept() || port.borrowed() {
			targets = append(targets, target{port, snapshot.PerfData})
		}
	}
	return targets
}
