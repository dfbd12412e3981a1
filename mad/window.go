package mad

import "time"

// The limits count packets, resends too. From here a lost packet looks like one
// that a slow node has yet to answer. So a packet keeps its place until it is
// answered, until a later one to the same node is, or until its time is up.

// lane limits one kind of MAD.
type lane struct {
	waiting backlog
	resends []*call // overdue, and waiting for one more place

	limit    int
	window   int // for first tries: at most limit, and less after a loss
	answered int // since the window last changed
	inFlight int
	// extra counts the places that resends hold beside their first tries. It
	// stays within maxExtra, or a few dead nodes would fill the lane; but see mayTakeExtra.
	extra, maxExtra int
	// reserve is the places kept for urgent calls, once there have been any.
	reserve   int
	roundTrip roundTrip
}

func newLane(limit, maxExtra int) lane { return lane{window: limit, limit: limit, maxExtra: maxExtra} }

// shrink halves the window, which then grows back by one for each window of replies.
func (l *lane) shrink() {
	const smallest = 2
	l.window, l.answered = max(l.window/2, min(l.window, smallest)), 0
}

func (l *lane) grow() {
	if l.window == l.limit {
		return
	}
	l.answered++
	if l.answered >= l.window {
		l.window, l.answered = l.window+1, 0
	}
}

// ceiling returns how many packets may be in flight for a call to be resent.
func (l *lane) ceiling(urgent bool) int {
	if urgent {
		return l.limit
	}
	return l.limit - l.reserve
}

// next returns the call to send, or nil if there is none or no room. It leaves
// a place free for each late call. Resends count against the limit but not the
// window, or one unanswered call would fill a small window until its timeout.
func (l *lane) next(late lateCalls) *call {
	firstTries := l.inFlight - l.extra
	switch {
	case l.waiting.urgent.length > 0 && firstTries < l.window+l.reserve && l.inFlight < l.ceiling(true)-late.urgent:
		return l.waiting.urgent.pop()
	case firstTries < l.window && l.inFlight < l.ceiling(false)-late.all:
		return l.waiting.others.pop()
	default:
		return nil
	}
}

// node limits the packets of one class to one LID, whose management processor may be slow.
type node struct {
	waiting backlog
	// admitted counts its packets in flight, and its calls that wait in the lane.
	admitted       int
	roundTrip      roundTrip
	newestAnswered time.Time // when the latest answered try was sent
	redirect       Address   // LID 0 if none
}

type nodeKey struct {
	lid   LID
	class Class
}

func (c *Client) nodeOf(call *call) *node {
	key := nodeKey{call.LID, call.Class}
	n := c.nodes[key]
	if n != nil {
		return n
	}
	if last := len(c.spareNodes) - 1; last >= 0 {
		n, c.spareNodes = c.spareNodes[last], c.spareNodes[:last]
	} else {
		n = new(node)
	}
	*n, c.nodes[key] = node{}, n
	return n
}

// forgetIfPlain drops an idle node that is neither slow nor redirected, so that
// the client's memory grows with what is in flight, and not with the fabric.
func (c *Client) forgetIfPlain(call *call) {
	if n := call.node; n.admitted == 0 && n.redirect.LID == 0 && n.roundTrip.limit() < minQuickRetry {
		delete(c.nodes, nodeKey{call.LID, call.Class})
		if len(c.spareNodes) < maxSpareCalls {
			c.spareNodes = append(c.spareNodes, n)
		}
	}
}

// hasRoom reports whether one more packet may go to a node, which is nil if it has no limit.
func (n *node) hasRoom() bool { return n == nil || n.admitted < QueriesPerNode }

// promote moves the node's next calls on to their lane, as far as the node has room.
func (n *node) promote() {
	for n.hasRoom() && !n.waiting.empty() {
		call := n.waiting.pop()
		n.admitted++
		call.lane.waiting.push(call)
	}
}

// admit queues a request. It runs no callback, since it is called from them.
func (c *Client) admit(batch *Batch, added *addition) {
	call := c.spare.pop()
	if call == nil {
		call = newCall()
	}
	call.Request, call.batch, call.done = added.request, batch, added.done
	if err := call.check(); err != nil {
		call.refusal = err
		c.refused.push(call)
		return
	}

	call.to = Address{LID: call.LID, SL: call.SL, PKeyIndex: c.options.PKeyIndex, QP: 1, QKey: DefaultQKey}
	switch call.Class {
	case ClassDirectedSMP:
		call.lane, call.to = &c.smp, Address{LID: PermissiveLID}
	case ClassSMP:
		call.lane, call.node, call.to = &c.smp, c.nodeOf(call), Address{LID: call.LID}
	case ClassSA:
		call.lane = &c.sa
	default:
		call.lane, call.node = &c.queries, c.nodeOf(call)
	}
	if call.Urgent && call.lane != &c.sa {
		const mostReserved = 8
		call.lane.reserve = min(call.lane.limit/4, mostReserved)
	}
	if call.node == nil {
		call.lane.waiting.push(call)
		return
	}
	call.node.waiting.push(call)
	call.node.promote()
}

// recount brings a started call's places in line with its tries, and recycles
// a finished call that holds none.
func (c *Client) recount(call *call) {
	places := call.triesInFlight()
	if !call.finished {
		places = max(places, 1)
	}
	extra := max(places-1, 0)
	call.lane.inFlight += places - call.places
	call.lane.extra += extra - call.extra
	if call.node != nil {
		call.node.admitted += places - call.places
		call.node.promote()
		c.forgetIfPlain(call)
	}
	call.places, call.extra = places, extra
	if places > 0 {
		return
	}
	last := c.started[len(c.started)-1]
	c.started[call.position], last.position = last, call.position
	c.started = c.started[:len(c.started)-1]
	for _, try := range call.tries {
		delete(c.byTID, try.tid)
	}
	c.recycle(call)
}

func (c *Client) recycle(call *call) {
	call.reset()
	if c.spare.length < maxSpareCalls {
		c.spare.push(call)
	}
}

// pump sends whatever there is room for. Every entry to the client ends with it.
func (c *Client) pump() {
	now := time.Now()
	for progress := true; progress; {
		progress = false
		for call := c.refused.pop(); call != nil; call = c.refused.pop() {
			c.finishWithError(call, call.refusal)
		}
		for _, lane := range [...]*lane{&c.smp, &c.queries, &c.sa} {
			c.sendResends(lane, now)
			late := c.lateCalls(lane, now)
			for call := lane.next(late); call != nil; call = lane.next(late) {
				c.start(call, now)
				progress = true
			}
		}
		progress = c.flush() || progress
	}
	if len(c.started) == 0 {
		c.alarm.stop()
	}
}

// lateCalls counts those that may soon need a place for a resend.
type lateCalls struct{ urgent, all int }

// lateCalls is for the narrow lanes, which lost packets could fill before the
// first of them is sent again. It counts up to half of the lane.
func (c *Client) lateCalls(lane *lane, now time.Time) (late lateCalls) {
	if lane == &c.queries || lane.waiting.empty() {
		return late
	}
	due := now.Add(-lane.roundTrip.limit())
	for _, call := range c.started {
		if call.lane == lane && !call.finished && call.tries[0].sent.Before(due) && c.deservesResend(call, now) && call.node.hasRoom() {
			late.all++
			if call.Urgent {
				late.urgent++
			}
		}
	}
	return lateCalls{min(late.urgent, lane.limit/2), min(late.all, lane.limit/2)}
}

func (c *Client) start(call *call, now time.Time) {
	call.places = 1 // promote has counted it at the node
	call.lane.inFlight++
	call.position = len(c.started)
	c.started = append(c.started, call)
	if call.batch.abandoned || c.broken != nil {
		c.finishWithError(call, c.broken)
		return
	}
	// The subnet manager may have moved while the call waited, and a whole queue would then time out in turn.
	if call.isForManager() && c.options.Manager != nil {
		call.LID, call.SL = c.options.Manager()
		call.to.LID, call.to.SL = call.LID, call.SL
	}
	if call.Class == ClassSA && !call.LID.Assigned() {
		c.finishWithError(call, ErrNoSM)
		return
	}
	call.deadline = now.Add(c.timeoutOf(call))
	if call.node != nil && call.node.redirect.LID != 0 {
		call.to = call.node.redirect
	}
	c.send(call, now)
}

// outbox gathers MADs, so that many can share one system call.
type outbox struct {
	packets []Packet
	buffers []*[Size]byte
}

// send puts one more try of a call in the outbox. Each has its own transaction
// id, since the kernel refuses one that is still in flight.
func (c *Client) send(call *call, now time.Time) {
	c.nextTID++
	c.byTID[c.nextTID] = call
	call.tries = append(call.tries, try{tid: c.nextTID, sent: now, inFlight: true})
	if len(call.tries) > 1 {
		c.recount(call)
	}
	c.checkLater(call, now.Add(c.quickRetry(call)))

	out := &c.outbox
	if len(out.packets) == len(out.buffers) {
		out.buffers = append(out.buffers, new([Size]byte))
	}
	buffer := out.buffers[len(out.packets)]
	call.encode(buffer, c.nextTID, c.keyOf(&call.Request))
	out.packets = append(out.packets, Packet{Address: call.to, Data: buffer[:], Timeout: c.timeoutOf(call)})
	c.stats.Sent++
	if call.lane == &c.smp {
		c.stats.SMPs++
	}
}

// flush empties the outbox, and reports whether that failed any call.
func (c *Client) flush() (failed bool) {
	for rest := c.outbox.packets; len(rest) > 0; {
		sent, err := c.transport.Send(rest)
		if err == nil {
			break
		}
		header, _ := ParseHeader(rest[sent].Data)
		if call := c.byTID[uint32(header.TID)]; call != nil {
			call.tries[call.tryOf(uint32(header.TID))].inFlight = false
			c.finishWithError(call, err)
			failed = true
		}
		rest = rest[sent+1:]
	}
	c.outbox.packets = c.outbox.packets[:0]
	return failed
}
