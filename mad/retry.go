package mad

import (
	"cmp"
	"time"
)

// A needless retry burdens a node that is already slow, and a late one ages
// every other reading. So a try counts as lost soon after the measured round
// trip when there is evidence of loss, and only after slowRetry otherwise.
const (
	minQuickRetry = 3 * time.Millisecond
	slowRetry     = 40 * time.Millisecond
	lossMemory    = 30 * time.Second

	// The SA does real work for each query, and shares a processor with the SM.
	saRetry        = 200 * time.Millisecond
	saTableRetry   = 10 * time.Second
	saTableTimeout = 25 * time.Second

	// Recent kernels let 128 SMPs await a reply, and hold back any more. Repeats
	// to dead nodes must not take those places from the SMPs to live ones.
	repeatedSMPLife = 100 * time.Millisecond

	firstBusyWait = 2 * time.Millisecond
	// stall is how late the alarm must ring to show that this process did not run.
	stall = 10 * time.Millisecond
)

// roundTrip smooths samples as TCP does (RFC 6298).
type roundTrip struct {
	mean, deviation time.Duration
}

func (r *roundTrip) add(sample time.Duration) {
	if r.mean == 0 {
		r.mean, r.deviation = sample, sample/2
		return
	}
	r.deviation += ((sample - r.mean).Abs() - r.deviation) / 4
	r.mean += (sample - r.mean) / 8
}

func (r *roundTrip) limit() time.Duration { return max(2*r.mean, r.mean+4*r.deviation) }

// lossDetector tells a lost MAD from a pause that delays them all.
type lossDetector struct {
	newestAnswered time.Time // when the latest answered try was sent
	lossyUntil     time.Time
}

func (d *lossDetector) suspects(sent, now time.Time) bool {
	return d.newestAnswered.After(sent) || now.Before(d.lossyUntil)
}

// noteReply learns from a reply to one of a call's tries.
func (c *Client) noteReply(call *call, try int, now time.Time) {
	sent := call.tries[try].sent
	call.lane.roundTrip.add(now.Sub(sent))
	call.lane.grow()
	if call.node != nil {
		call.node.roundTrip.add(now.Sub(sent))
	}
	if sent.After(c.loss.newestAnswered) {
		c.loss.newestAnswered = sent
	}
	if try > 0 && call.lane != &c.sa {
		c.loss.lossyUntil = now.Add(lossMemory)
	}
	if try > 0 && call.lane == &c.smp { // the node is alive, so the fabric dropped an SMP
		c.smp.shrink(2)
	}
}

// noteLoss sends fewer SMPs at once, but no fewer than half: the cause may be a
// dead node, and the waits for several of those should overlap.
func (c *Client) noteLoss(call *call) {
	if call.lane == &c.smp {
		c.smp.shrink(c.smp.limit / 2)
	}
}

func (c *Client) timeoutOf(call *call) time.Duration {
	if call.Timeout == 0 && call.wantsTable() {
		return max(c.options.Timeout, saTableTimeout)
	}
	return cmp.Or(call.Timeout, c.options.Timeout)
}

// backOff spaces the tries 1, 1, 2, 4, 4, ... times the first wait apart.
func (c *call) backOff(first time.Duration) time.Duration {
	return first << min(max(len(c.tries)-2, 0), 2)
}

// quickRetry returns how long after its latest try a call may be sent again.
func (c *Client) quickRetry(call *call) time.Duration {
	wait := max(minQuickRetry, call.lane.roundTrip.limit())
	switch {
	case call.wantsTable():
		wait = saTableRetry
	case call.lane == &c.sa:
		wait = max(wait, saRetry)
	case call.node != nil:
		wait = max(wait, call.node.roundTrip.limit())
	}
	return call.backOff(wait)
}

// lifeOfTry returns how long the transport is to await a reply to the latest
// try. The first has all the time that is left, for the sake of a slow node.
func (c *Client) lifeOfTry(call *call, now time.Time) time.Duration {
	life := max(call.deadline.Sub(now), time.Millisecond)
	if call.lane == &c.smp && len(call.tries) > 1 {
		return min(life, max(repeatedSMPLife, c.quickRetry(call)))
	}
	return life
}

func (c *call) outOfTries() bool { return len(c.tries) >= int(cmp.Or(c.Tries, DefaultTries)) }

func (c *Client) retry(call *call, now time.Time) {
	c.stats.Retries++
	c.send(call, now)
}

// handleLost acts on the transport's word that a try will get no reply.
func (c *Client) handleLost(call *call, try int, now time.Time) {
	if call.tries[try].lost = true; try != len(call.tries)-1 {
		return
	}
	c.noteLoss(call)
	switch {
	case !call.outOfTries() && !call.batch.abandoned && now.Before(call.deadline):
		c.retry(call, now)
	case call.tries[0].lost:
		c.finishWithError(call, ErrTimeout)
	}
}

// waitOutBusy schedules a fresh set of tries, further apart each time.
func (c *Client) waitOutBusy(call *call, now time.Time) {
	again := now.Add(firstBusyWait << min(call.busies, 6))
	if call.busies++; !again.Before(call.deadline) || !call.inLane {
		c.finishWithError(call, StatusBusy)
		return
	}
	c.forgetTries(call)
	c.checkLater(call, again)
}

// check decides what becomes of a call whose reply is overdue.
func (c *Client) check(call *call, now time.Time) {
	switch {
	case call.batch.abandoned && !call.inLane:
		c.finishWithError(call, ErrClosed)
	case !now.Before(call.deadline):
		c.finishWithError(call, ErrTimeout)
	case len(call.tries) == 0 && !call.batch.abandoned: // the node was busy
		c.retry(call, now)
	case len(call.tries) > 0 && !c.presumedLost(call, now):
		c.checkLater(call, now.Add(c.quickRetry(call)))
	default:
		c.noteLoss(call)
		if !call.outOfTries() && !call.batch.abandoned {
			c.retry(call, now)
			return
		}
		// A late reply still counts, but others need not wait for it.
		c.release(call)
		c.checkLater(call, call.deadline)
	}
}

func (c *Client) presumedLost(call *call, now time.Time) bool {
	sent := call.tries[len(call.tries)-1].sent
	return c.loss.suspects(sent, now) || now.Sub(sent) >= slowRetry
}

// alarm is the client's one timer, set for the earliest checkAt.
type alarm struct {
	timer    *time.Timer
	at       time.Time // zero while stopped
	deferred bool      // the last ring was put off after a stall
}

func (a *alarm) stop() {
	if !a.at.IsZero() {
		a.timer.Stop()
		a.at = time.Time{}
	}
}

func (c *Client) setAlarm(at time.Time) {
	a := &c.alarm
	if !a.at.IsZero() && !at.Before(a.at) {
		return
	}
	if a.at = at; a.timer == nil {
		a.timer = time.AfterFunc(time.Until(at), c.ring)
	} else {
		a.timer.Reset(time.Until(at))
	}
}

func (c *Client) checkLater(call *call, at time.Time) {
	if call.checkAt = at; call.deadline.Before(at) {
		call.checkAt = call.deadline
	}
	c.setAlarm(call.checkAt)
}

func (c *Client) ring() {
	c.mu.Lock()
	defer c.mu.Unlock()
	now, due := time.Now(), c.alarm.at
	if due.IsZero() {
		return
	}
	c.alarm.at = time.Time{}
	// After a stall the replies are likely to be waiting, unread.
	if c.alarm.deferred = !c.alarm.deferred && now.Sub(due) > stall; c.alarm.deferred {
		c.setAlarm(now.Add(minQuickRetry))
		return
	}
	for i := len(c.started) - 1; i >= 0; i-- { // backwards, as finishing moves the last call forward
		if call := c.started[i]; now.Before(call.checkAt) {
			c.setAlarm(call.checkAt)
		} else {
			c.check(call, now)
		}
	}
	c.pump()
}
