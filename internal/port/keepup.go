package port

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"pmdaib/mad"
)

const (
	// idlePoll paces ports with 64-bit traffic counters. The quickest of their
	// narrow ones is XmitWait, which at its shortest known tick, 4 ns, takes
	// 8.6 s from the default mark to full.
	idlePoll = 8 * time.Second
	minPoll  = 100 * time.Millisecond
	// clearRetry spaces the clears of a counter that stays as it is.
	clearRetry = time.Minute
)

// oldLink is the fastest that devices with only 32-bit counters are known to run.
var oldLink = mad.Link{Width: mad.Width4x, Speed: mad.QDR}

var backgroundPace = Pace{Settle: patience}

// keepUp is the background work: it retries silent nodes, polls often enough
// that narrow counters do not fill, and clears those past their mark. It sleeps
// until something is due, as each wake-up is jitter on a compute node.
func (p *Poller) keepUp() {
	timer := time.NewTimer(0)
	defer timer.Stop()
	var polls []Target
	for {
		select {
		case <-p.ctx.Done():
			return
		case <-p.wake:
		case <-timer.C:
		}
		p.mu.Lock()
		var (
			clears []*Port
			next   time.Time
		)
		polls, clears, next = p.due(polls[:0], time.Now())
		p.mu.Unlock()

		p.clear(p.ctx, clears)
		if len(polls) > 0 {
			p.Refresh(p.ctx, polls, backgroundPace)
		}
		switch {
		case len(polls)+len(clears) > 0:
			timer.Reset(0)
		case next.IsZero():
			timer.Stop()
		default:
			timer.Reset(time.Until(next))
		}
	}
}

// due starts the retries that are due, and returns the ports to poll and to
// clear, and when to look again.
func (p *Poller) due(polls []Target, now time.Time) (_ []Target, clears []*Port, next time.Time) {
	if p.uplink == nil {
		return polls, nil, next
	}
	later := func(at time.Time) {
		if next.IsZero() || at.Before(next) {
			next = at
		}
	}
	rules := p.policy.rules.Load()
	p.failing = 0
	for _, node := range p.nodes {
		if node.problem != nil {
			p.failing++
		}
		if node.problem != nil && !node.settling && p.reachable(node) {
			if node.retry.waiting(now) {
				later(node.retry.until)
			} else {
				p.startSettling(node)
			}
		}
		for _, port := range node.ports {
			if p.trusts(node) && node.counting && p.wantsClear(port, rules, now) {
				clears = append(clears, port)
				continue
			}
			if port.badClears > 0 && port.clearAfter > instantOf(now) {
				later(port.clearAfter.time())
			}
			period, polled := port.pollPeriod(rules)
			if !polled {
				continue
			}
			// Ports that are nearly due come along, to share the wake-up.
			if at := port.lastPolled().Add(period); at.Sub(now) > period/4 {
				later(at)
			} else {
				port.polled = instantOf(now)
				polls = append(polls, Target{port, port.pollUpdate()})
			}
		}
	}
	return polls, clears, next
}

func (p *Port) narrowTraffic() bool { return p.Node.sources.narrow&mad.TrafficCounters != 0 }

// pollPeriod returns how long after a reading the port needs another.
func (p *Port) pollPeriod(rules *Rules) (period time.Duration, polled bool) {
	if !p.narrowTraffic() || !rules.allowsClear(p.role) {
		return idlePoll, p.role == Watched
	}
	if p.Node.problem != nil || p.Counters.Saturated()&mad.DataCounters != 0 {
		return idlePoll, true
	}
	link := p.Link
	if !link.Known() {
		link = oldLink
	}
	const margin = 0.75
	room := mad.PortCounters.Fields[mad.XmitData].Max() - max(p.Counters.narrow(mad.XmitData), p.Counters.narrow(mad.RcvData))
	untilFull := float64(room) * mad.DataUnit / link.BytesPerSecond()
	return min(max(time.Duration(margin*untilFull*float64(time.Second)), minPoll), idlePoll), true
}

func (p *Port) lastPolled() time.Time {
	return max(p.Counters.narrowAt.sent, p.polled).time()
}

func (p *Port) pollUpdate() Update {
	if p.role == Watched && p.narrowTraffic() && !p.Link.Known() {
		return PerfData | PortInfo
	}
	return PerfData
}

func (p *Poller) wantsClear(port *Port, rules *Rules, now time.Time) bool {
	if !rules.allowsClear(port.role) || instantOf(now) < port.clearAfter {
		return false
	}
	overdue := port.Counters.overdue(&rules.Marks)
	if now.Sub(port.stubbornAt.time()) < clearRetry {
		overdue &^= port.stubborn
	}
	return overdue != 0
}

// clear zeroes the overdue counters of each port, and no others.
func (p *Poller) clear(ctx context.Context, ports []*Port) {
	eachConcurrently(len(ports), func(i int) {
		port := ports[i]
		p.mu.Lock()
		port.clearAfter = instantOf(time.Now().Add(minPoll))
		if p.uplink == nil || !p.trusts(port.Node) {
			p.mu.Unlock()
			return
		}
		c := p.contact(port.Node, min(port.Timeout, maxPatience))
		p.mu.Unlock()
		answered := c.stillThere(ctx) && c.clear(ctx, port)
		c.locked(func() { port.noteClear(answered) })
	})
}

// noteClear doubles the wait after each clear that goes unanswered, since a node may
// answer every Get and drop every Set.
func (p *Port) noteClear(answered bool) {
	if answered {
		p.badClears = 0
		return
	}
	wait := min(minPoll<<p.badClears, clearRetry)
	if wait < clearRetry {
		p.badClears++
	}
	p.clearAfter = max(p.clearAfter, instantOf(time.Now().Add(wait)))
}

// clear reads, clears and reads again. What the hardware counts between the
// first two is lost, so they go back to back. The third is the proof, since a
// Set may be lost, or be acknowledged and ignored.
func (c *contact) clear(ctx context.Context, port *Port) (answered bool) {
	p := c.poller
	var (
		mask          mad.CounterSet
		last          narrowValues
		before, after reading
	)
	c.locked(func() {
		if rules := p.policy.rules.Load(); c.epoch == p.epoch && rules.allowsClear(port.role) {
			mask, last = port.Counters.overdue(&rules.Marks), port.Counters.narrowRaw
		}
	})
	if mask == 0 {
		return true
	}
	get := mad.PortCounters.Get(c.lid, port.Number)
	set := mad.PortCounters.Clear(c.lid, port.Number, uint64(mask))
	get.Timeout, set.Timeout, set.Tries = c.timeout, min(c.timeout, patience), 1
	acknowledged := false
	batch := c.uplink.Client.NewBatch()
	batch.Go(get, func(reply *mad.Reply, err error) {
		if err != nil {
			return
		}
		before.takeNarrow(reply)
		if !noneFell(last[:], before.narrow[:]) { // it has just been cleared, or this is another node
			return
		}
		batch.Go(set, func(_ *mad.Reply, err error) {
			acknowledged = !errors.Is(err, mad.ErrTimeout)
			batch.Go(get, func(reply *mad.Reply, err error) {
				if err == nil {
					after.takeNarrow(reply)
				}
			})
		})
	})
	if batch.Wait(ctx) != nil || before.narrowAt.received == 0 {
		return false
	}
	// The second reading is a fall, and needs the GUID confirmed like any other.
	confirmed := c.stillThere(ctx)
	c.locked(func() {
		if !confirmed || c.epoch != p.epoch {
			return
		}
		port.keepSwept()
		p.commitReading(port, &before, port.Node.sources, mask)
		p.commitReading(port, &after, port.Node.sources, mask)
		port.afterReading(time.Now())
		answered = after.narrowAt.received != 0 && c.judgeClear(port, mask, &before, &after, acknowledged)
	})
	return answered
}

// judgeClear reports whether the Set is known to have reached the node.
func (c *contact) judgeClear(port *Port, mask mad.CounterSet, before, after *reading, acknowledged bool) (answered bool) {
	for counter := range mask.All() {
		if after.narrow[counter] < before.narrow[counter] {
			c.poller.policy.ClearsMade.Add(1)
			return true
		}
	}
	if acknowledged {
		port.stubborn, port.stubbornAt = mask, instantOf(time.Now())
		c.poller.log.Warn("port does not clear its counters", zap.Stringer("guid", c.node.GUID), zap.Uint8("port", port.Number))
	}
	return acknowledged
}
