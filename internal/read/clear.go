package read

import (
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"

	"pmdaib/internal/config"
	"pmdaib/internal/pace"
	"pmdaib/internal/store"
	"pmdaib/mad"
)

const (
	// clearRetry spaces the clears of a counter that stays as it is.
	clearRetry = time.Minute
	// nearlyFull is the share of its range that a discovered port's counter may
	// reach. OpenSM's PerfMgr clears at the same share, and so goes first.
	nearlyFull = 0.75
	// fillMargin is the share of a counter's time to fill after which it is read again.
	fillMargin = 0.75
	// idleTrafficPoll is the least time between readings of 32-bit traffic
	// counters that are not moving, however little room they have left.
	idleTrafficPoll = time.Second
)

// oldLink is the fastest that devices with only 32-bit counters are known to run.
var oldLink = mad.Link{Width: mad.Width4x, Speed: mad.QDR}

// clearing is the state of a port whose narrow counters need attention.
type clearing struct {
	// filling holds the counters that would fill before the next regular reading.
	filling mad.CounterSet
	// readBy is when the port needs a reading ahead of that, or 0.
	readBy instant
	// retry spaces out clears that go unanswered, since a node may answer every
	// Get and drop every Set.
	retry pace.Backoff
	// stubborn holds the counters on which a clear had no effect.
	stubborn      mad.CounterSet
	stubbornUntil instant
	// made is saved with the link of a watched port.
	made *store.Cleared
}

func (p *port) ownClearing() *clearing {
	if p.clearing == nil {
		p.clearing = &clearing{}
	}
	return p.clearing
}

// clearsAtHiwat reports whether a port's counters are cleared as the stock agent would.
func (c *core) clearsAtHiwat(p *port) bool {
	return p.is(watched) && c.clear >= config.ClearPorts || p.swept() && c.clear == config.ClearAll
}

// clearsWhenFull reports whether they are cleared at least when that cannot be put off.
func (c *core) clearsWhenFull(p *port) bool {
	return c.clearsAtHiwat(p) || p.swept() && c.clear == config.ClearAuto
}

// forecast works out, from a port's new narrow counters and the last
// ones, which must be cleared now and when the rest must be read again.
func (p *poller) forecast(port *port, before *[mad.NumNarrowCounters]uint32, elapsed time.Duration, hasBefore bool) {
	t := &port.totals
	if port.clearing == nil && !t.sources.narrowTraffic() && *before == t.last.narrow || !p.clearsWhenFull(port) {
		return
	}
	regular := p.interval
	if port.is(watched) {
		regular = watchedPoll
	}
	var filling mad.CounterSet
	next := regular
	for counter := range t.clearable().All() {
		value, limit := float64(t.last.narrow[counter]), float64(mad.PortCounters.Fields[counter].Max())
		rise := value - float64(before[counter])
		moved := hasBefore && rise > 0
		perSecond, soonest := rise/max(elapsed, minPoll).Seconds(), minPoll
		switch {
		case mad.DataCounters.Has(counter): // Traffic comes in bursts, so only the link's rate bounds it.
			perSecond = port.linkOr(oldLink).BytesPerSecond() / mad.DataUnit
			if !moved {
				soonest = idleTrafficPoll
			}
		case !moved:
			continue
		}
		readIn := time.Duration(min(fillMargin*(limit-value)/perSecond, regular.Seconds()) * float64(time.Second))
		if moved && readIn < regular && value > nearlyFull*limit {
			filling |= 1 << counter
		}
		next = min(next, max(readIn, soonest))
	}
	if port.clearing == nil && next == regular && filling == 0 {
		return
	}
	c, readBy := port.ownClearing(), instant(0)
	if next < regular {
		readBy = t.last.narrowAt.sent + next
	}
	if elapsed < minPoll && c.readBy != 0 && (readBy == 0 || c.readBy < readBy) {
		return // So short a time cannot show that a counter has slowed down.
	}
	c.filling, c.readBy = filling, readBy
}

func (p *port) linkOr(otherwise mad.Link) mad.Link {
	if p.Link.Known() {
		return p.Link
	}
	return otherwise
}

// overdue returns the counters of a port that are to be cleared.
func (p *poller) overdue(port *port) mad.CounterSet {
	t := &port.totals
	if !p.clearsWhenFull(port) || !t.last.narrowAt.taken() { // The last reading may be from before a restart.
		return 0
	}
	overdue := t.saturated() & t.sources.narrow
	if p.clearsAtHiwat(port) {
		for counter := range t.clearable().All() {
			if t.last.narrow[counter] > p.work.Hiwat[counter] {
				overdue |= 1 << counter
			}
		}
	}
	if c := port.clearing; c != nil {
		overdue |= c.filling
		if p.now() < c.stubbornUntil {
			overdue &^= c.stubborn
		}
	}
	return overdue
}

// clearDue returns when the port needs a clear, or never.
func (p *poller) clearDue(port *port) instant {
	due := never
	if p.overdue(port) != 0 {
		due = p.instantOf(port.ownClearing().retry.Until())
	}
	if p.overdueGroups(port) != 0 {
		due = min(due, p.instantOf(port.optional.retry.Until()))
	}
	return due
}

// portClear is the work of clearing some counters of one attribute of a port.
type portClear struct {
	number   uint8
	layout   *mad.Layout
	selected uint64
	// mayGoAhead is given the reply before the Set. A counter that has fallen in
	// it has just been cleared, or shows that this is another node.
	mayGoAhead func(*mad.Reply) bool
	takeAfter  func(*mad.Reply)
	// commit is told whether the replies were the node's, and whether it answered the Set.
	commit       func(believed, acknowledged bool)
	acknowledged bool
}

// clearOverdue zeroes the overdue counters of the node's ports, and no others.
func (v *visit) clearOverdue() {
	n := v.node
	var clears []*portClear
	for _, port := range n.ports {
		if overdue := v.overdue(port); overdue != 0 && !port.ownClearing().retry.Waiting() {
			clears = append(clears, v.narrowClear(port, overdue))
		}
		clears = v.appendGroupClears(clears, port)
	}
	v.makeClears(clears)
}

// makeClears confirms the node's GUID before and after.
func (v *visit) makeClears(clears []*portClear) {
	n := v.node
	if len(clears) == 0 || n.capabilities == nil {
		return
	}
	err := v.begin(n, nil, nil).confirm()
	if err == nil {
		n.clearing = make(chan struct{})
		v.unlocked(func() { err = v.sendClears(clears) })
		err = errors.Join(err, v.confirm())
		close(n.clearing)
		n.clearing = nil
	}
	believed := err == nil && v.commitIdentity()
	for _, c := range clears {
		c.commit(believed, c.acknowledged)
	}
	if err != nil {
		v.fail(err)
	}
}

// sendClears reads, clears and reads each port again. What the hardware counts
// between the first two is lost, so they go back to back. The third is the
// proof, since a Set may be lost, or be acknowledged and ignored.
func (v *visit) sendClears(clears []*portClear) error {
	batch, next := v.uplink.NewBatch(), 0
	var startNext func()
	startNext = func() {
		if next == len(clears) {
			return
		}
		c := clears[next]
		next++
		get := v.prepare(c.layout.Get(v.lid, c.number))
		set := v.prepare(c.layout.Clear(v.lid, c.number, c.selected))
		set.Tries, set.Timeout, set.Urgent = 1, patience, true
		batch.Go(get, func(reply *mad.Reply, err error) {
			if err != nil {
				return // The node's other ports would fare no better.
			}
			if !c.mayGoAhead(reply) {
				startNext()
				return
			}
			batch.Go(set, func(_ *mad.Reply, err error) {
				c.acknowledged = !errors.Is(err, mad.ErrTimeout)
				batch.Go(get, func(reply *mad.Reply, err error) {
					if err == nil {
						c.takeAfter(reply)
						startNext()
					}
				})
			})
		})
	}
	for range mad.QueriesPerNode {
		startNext()
	}
	return batch.Wait(v.ctx)
}

func (v *visit) narrowClear(port *port, counters mad.CounterSet) *portClear {
	var before, after reading
	last := port.totals.last.narrow
	return &portClear{
		number: port.Number, layout: mad.PortCounters, selected: uint64(counters),
		mayGoAhead: func(reply *mad.Reply) bool {
			v.takeNarrow(&before, reply)
			return !anyFell(last[:], before.narrow[:])
		},
		takeAfter: func(reply *mad.Reply) { v.takeNarrow(&after, reply) },
		commit: func(believed, acknowledged bool) {
			if believed && v.commitClear(port, counters, &before, &after, acknowledged) {
				port.clearing.retry.Reset()
			} else {
				port.clearing.retry.Fail(minPoll, clearRetry)
			}
		},
	}
}

// commitClear reports whether the Set is known to have reached the node.
func (v *visit) commitClear(port *port, counters mad.CounterSet, before, after *reading, acknowledged bool) bool {
	p := v.poller
	p.addReading(port, before, v.sources(), true, counters)
	forecast := port.clearing.readBy
	port.clearing.filling, port.clearing.readBy = 0, 0
	p.addReading(port, after, v.sources(), true, counters)
	if !after.narrowAt.taken() {
		return false
	}
	p.recordClears(port, counters, before, after)
	// The clear's own readings are too close together to show a rate, so the next comes soon.
	if port.clearing.readBy == 0 && forecast != 0 {
		port.clearing.readBy = forecast
	}
	for counter := range counters.All() {
		if after.narrow[counter] < before.narrow[counter] {
			p.noteOwnClear(port)
			return true
		}
	}
	if acknowledged {
		port.clearing.stubborn, port.clearing.stubbornUntil = counters, p.now()+clearRetry
		p.log.Warn("port does not clear its counters", zap.Stringer("guid", v.node.guid), zap.Uint8("port", port.Number))
	}
	return acknowledged
}

// recordClears tells `pmdaib health --local` of the errors that it will not find on the counters.
func (p *poller) recordClears(port *port, counters mad.CounterSet, before, after *reading) {
	for counter := range (counters & mad.ErrorCounters).All() {
		if !port.is(watched) || after.narrow[counter] >= before.narrow[counter] {
			continue
		}
		var made store.Cleared
		if older := port.clearing.made; older != nil {
			made = slices.DeleteFunc(slices.Clone(*older), func(c store.Clear) bool { return c.Counter == counter.String() })
		}
		made = append(made, store.Clear{Counter: counter.String(), At: time.Now(), Held: uint64(before.narrow[counter])})
		port.clearing.made = &made
		p.unsaved.Send()
	}
}
