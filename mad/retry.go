package mad

import (
	"cmp"
	"slices"
	"time"
)

// A needless retry burdens a node that is already slow, and a late one ages
// every other reading. So a try counts as lost soon after the measured round
// trip when there is evidence of loss, and only after slowRetry otherwise.
const (
	minQuickRetry = 3 * time.Millisecond
	slowRetry     = 40 * time.Millisecond
	// lossMemory is how long one lost packet counts as evidence of further losses.
	lossMemory = 30 * time.Second

	// The SA does real work for each query, and shares a processor with the SM.
	saRetry        = 200 * time.Millisecond
	saTableRetry   = 10 * time.Second
	saTableTimeout = 25 * time.Second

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
	lastLoss       time.Time // when a resend last showed that a packet was lost
}

func (d *lossDetector) lossy(now time.Time) bool { return now.Sub(d.lastLoss) < lossMemory }

// losing reports whether packets are being lost right now, and not just lately.
func (d *lossDetector) losing(now time.Time) bool { return now.Sub(d.lastLoss) < slowRetry }

// noteReply learns from a reply to one of a call's tries.
func (c *Client) noteReply(call *call, try int, now time.Time) {
	sent := call.tries[try].sent
	call.lane.grow()
	if !call.Slow {
		call.lane.roundTrip.add(now.Sub(sent))
	}
	if call.node != nil {
		call.node.roundTrip.add(now.Sub(sent))
		call.node.newestAnswered = latest(call.node.newestAnswered, sent)
	}
	c.loss.newestAnswered = latest(c.loss.newestAnswered, sent)
	// The node is alive and an earlier try got no answer, so the fabric dropped it.
	if try > call.firstValid && !call.finished && call.lane != &c.sa {
		c.loss.lastLoss = now
		if call.lane == &c.smp {
			c.smp.shrink()
		}
	}
	for i := range call.tries[:try+1] {
		call.tries[i].inFlight = false
	}
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func (c *Client) timeoutOf(call *call) time.Duration {
	if call.Timeout == 0 && call.wantsTable() {
		return max(c.options.Timeout, saTableTimeout)
	}
	return cmp.Or(call.Timeout, c.options.Timeout)
}

// backOff spaces the tries 1, 1, 2, 4, 4, ... times the first wait apart.
func (c *call) backOff(first time.Duration) time.Duration {
	return first << min(max(c.validTries()-2, 0), 2)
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
	if call.Slow && !c.loss.lossy(time.Now()) {
		wait = max(wait, slowRetry)
	}
	return call.backOff(wait)
}

// handleLost acts on the transport's word that a try will get no reply.
func (c *Client) handleLost(call *call, try int, now time.Time) {
	call.tries[try].inFlight = false
	switch {
	case call.finished || call.triesInFlight() > 0 || call.validTries() == 0:
		c.recount(call)
	case call.outOfTries() || call.batch.abandoned || !now.Before(call.deadline):
		c.finishWithError(call, ErrTimeout)
	default:
		c.resendWhenRoom(call)
	}
}

// waitOutBusy schedules a fresh set of tries, further apart each time.
func (c *Client) waitOutBusy(call *call, now time.Time) {
	again := now.Add(firstBusyWait << min(call.busies, 6))
	call.busies++
	if !again.Before(call.deadline) {
		c.finishWithError(call, StatusBusy)
		return
	}
	c.startAfresh(call)
	c.checkLater(call, again)
}

// startAfresh makes the answers to a call's tries so far count for nothing.
func (c *Client) startAfresh(call *call) {
	call.firstValid = len(call.tries)
	c.cancelResend(call)
	c.recount(call)
}

// check decides what becomes of a call whose reply is overdue.
func (c *Client) check(call *call, now time.Time) {
	call.landTriesUpTo(now.Add(-c.timeoutOf(call)))
	switch {
	case call.finished:
		c.holdPlaces(call)
	case !now.Before(call.deadline):
		c.finishWithError(call, ErrTimeout)
	case call.batch.abandoned:
		c.finishWithError(call, ErrClosed)
	case call.validTries() > 0 && !c.presumedLost(call, now):
		c.checkLater(call, now.Add(c.quickRetry(call)))
	case call.outOfTries():
		c.checkLater(call, call.deadline)
	default:
		c.resendWhenRoom(call)
	}
}

func (c *Client) presumedLost(call *call, now time.Time) bool {
	sent := call.tries[len(call.tries)-1].sent
	return c.loss.newestAnswered.After(sent) || c.loss.lossy(now) || now.Sub(sent) >= slowRetry
}

// holdPlaces keeps a finished call until its last try has landed or timed out.
func (c *Client) holdPlaces(call *call) {
	first := slices.IndexFunc(call.tries, func(t try) bool { return t.inFlight })
	if first >= 0 {
		call.checkAt = call.tries[first].sent.Add(c.timeoutOf(call))
		c.setAlarm(call.checkAt)
	}
	c.recount(call)
}

func (c *Client) resendWhenRoom(call *call) {
	c.recount(call)
	c.checkLater(call, call.deadline)
	if !call.wantsResend {
		call.wantsResend = true
		call.lane.resends = append(call.lane.resends, call)
	}
}

func (c *Client) cancelResend(cancelled *call) {
	if cancelled.wantsResend {
		cancelled.wantsResend = false
		cancelled.lane.resends = slices.DeleteFunc(cancelled.lane.resends, func(other *call) bool { return other == cancelled })
	}
}

func (c *Client) sendResends(lane *lane, now time.Time) {
	waiting := lane.resends[:0]
	for _, call := range lane.resends {
		if !c.mayResend(call, now) {
			waiting = append(waiting, call)
			continue
		}
		call.wantsResend = false
		c.stats.Retries++
		c.send(call, now)
	}
	lane.resends = waiting
}

// deservesResend is false after two silences where nothing else gets lost and
// others wait for a place, since the node is then taken to be dead.
func (c *Client) deservesResend(call *call, now time.Time) bool {
	return !call.outOfTries() && (call.validTries() < 2 || call.lane.waiting.empty() || c.loss.lossy(now))
}

// mayResend reports whether there is a place for one more try of a call.
func (c *Client) mayResend(call *call, now time.Time) bool {
	lane, node := call.lane, call.node
	if node != nil { // A node answers in order, so whatever it has passed over is lost.
		call.landTriesUpTo(node.newestAnswered.Add(-time.Nanosecond))
	}
	switch {
	case call.batch.abandoned:
		return false
	case call.triesInFlight() < call.places:
		return true
	case !c.deservesResend(call, now):
		return false
	default:
		return lane.inFlight < lane.ceiling(call.Urgent) && c.mayTakeExtra(call, now) && node.hasRoom()
	}
}

// mayTakeExtra lifts maxExtra for an urgent SMP while packets are being lost. One
// unanswered call uses up nearly all of it. Each SMP that could then not be resent
// would hold its place until its timeout, and the lane would soon be full of them.
func (c *Client) mayTakeExtra(call *call, now time.Time) bool {
	return call.lane.extra < call.lane.maxExtra || call.lane == &c.smp && call.Urgent && c.loss.losing(now)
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
	a.at = at
	if a.timer == nil {
		a.timer = time.AfterFunc(time.Until(at), c.ring)
	} else {
		a.timer.Reset(time.Until(at))
	}
}

func (c *Client) checkLater(call *call, at time.Time) {
	call.checkAt = at
	if call.deadline.Before(at) {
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
	c.alarm.deferred = !c.alarm.deferred && now.Sub(due) > stall
	if c.alarm.deferred {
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
