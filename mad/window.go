package mad

import "time"

// maxSpareCalls bounds the memory that one large batch leaves behind.
const maxSpareCalls = 1024

// call is a request on its way through the client. It waits for a place at its
// node, then for one in its lane, and is then sent until answered.
type call struct {
	Request
	batch *Batch
	done  Callback
	next  *call // in whichever queue holds it
	lane  *lane
	node  *node // of a counter query
	to    Address

	atNode, inLane bool // holds a place there
	position       int  // in Client.started, or -1
	refusal        error

	tries     []try // those whose reply would be accepted
	redirects uint8
	busies    uint8
	checkAt   time.Time // when to consider sending again
	deadline  time.Time
}

type try struct {
	tid  uint32
	sent time.Time
	lost bool // says the transport
}

func (c *call) reset() { *c = call{tries: c.tries[:0], position: -1} }

func (c *call) tryOf(tid uint32) int {
	for i, try := range c.tries {
		if try.tid == tid {
			return i
		}
	}
	panic("mad: transaction id filed under the wrong call")
}

func (c *call) replyTo(try int, now time.Time) Reply {
	return Reply{Request: c.Request, Sent: c.tries[try].sent, Received: now, Retried: try > 0 || c.busies > 0}
}

// queue is a first-in, first-out list of calls.
type queue struct {
	head, tail *call
	length     int
}

func (q *queue) push(c *call) {
	if q.length++; q.head == nil {
		q.head = c
	} else {
		q.tail.next = c
	}
	q.tail = c
}

func (q *queue) pushUpTo(c *call, limit int) {
	if q.length < limit {
		q.push(c)
	}
}

func (q *queue) pop() *call {
	c := q.head
	if c != nil {
		q.head, c.next = c.next, nil
		q.length--
	}
	return c
}

// lane limits one kind of MAD.
type lane struct {
	waiting, urgent queue
	inFlight        int
	window          int // at most limit, and less after a loss
	limit           int
	answered        int // since the window last changed
	roundTrip       roundTrip
}

func newLane(limit int) lane { return lane{window: limit, limit: limit} }

// shrink halves the window, but not below floor.
func (l *lane) shrink(floor int) { l.window, l.answered = max(l.window/2, min(l.window, floor), 1), 0 }

// urgentPlaces is how far urgent calls may exceed a shrunken window, which the
// waits for dead nodes can fill for seconds on end.
const urgentPlaces = 2

// next returns the call to send, or nil if there is none or no room.
func (l *lane) next() *call {
	switch {
	case l.urgent.length > 0 && l.inFlight < min(l.window+urgentPlaces, l.limit):
		return l.urgent.pop()
	case l.inFlight < l.window:
		return l.waiting.pop()
	default:
		return nil
	}
}

func (l *lane) grow() {
	if l.window < l.limit {
		if l.answered++; l.answered >= l.window {
			l.window, l.answered = l.window+1, 0
		}
	}
}

// node limits the counter queries to one LID, whose management processor may be slow.
type node struct {
	waiting   queue
	admitted  int
	roundTrip roundTrip
	redirect  Address // LID 0 if none
}

// admit queues a request. It runs no callback, since it is called from them.
func (c *Client) admit(batch *Batch, added *addition) {
	call := c.spare.pop()
	if call == nil {
		call = newCall()
	}
	call.Request, call.batch, call.done = added.request, batch, added.done
	if call.Class == ClassSA && call.LID == 0 {
		if c.options.Manager != nil {
			call.LID, call.SL = c.options.Manager()
		}
		if !call.LID.Assigned() {
			c.refuse(call, ErrNoSM)
			return
		}
	}
	if err := call.check(); err != nil {
		c.refuse(call, err)
		return
	}

	call.to = Address{LID: call.LID, SL: call.SL, PKeyIndex: c.options.PKeyIndex, QP: 1, QKey: DefaultQKey}
	switch call.Class {
	case ClassDirectedSMP:
		call.lane, call.to = &c.smp, Address{LID: PermissiveLID}
	case ClassSMP:
		call.lane, call.to = &c.smp, Address{LID: call.LID}
	case ClassSA:
		call.lane = &c.sa
	default:
		call.lane, call.node = &c.queries, c.nodeAt(call.LID)
		call.node.waiting.push(call)
		call.node.promote()
		return
	}
	if call.Urgent {
		call.lane.urgent.push(call)
	} else {
		call.lane.waiting.push(call)
	}
}

func newCall() *call { return &call{position: -1} }

func (c *Client) refuse(call *call, err error) {
	call.refusal = err
	c.refused.push(call)
}

func (c *Client) nodeAt(lid LID) *node {
	n := c.nodes[lid]
	if n == nil {
		n = &node{}
		c.nodes[lid] = n
	}
	return n
}

// promote moves the node's next call on to its lane, if the node has room.
func (n *node) promote() {
	if n.admitted < QueriesPerNode && n.waiting.length > 0 {
		call := n.waiting.pop()
		n.admitted++
		call.atNode = true
		call.lane.waiting.push(call)
	}
}

// release gives up a call's places.
func (c *Client) release(call *call) {
	if call.inLane {
		call.inLane = false
		call.lane.inFlight--
	}
	if call.atNode {
		call.atNode = false
		call.node.admitted--
		call.node.promote()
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
			for call := lane.next(); call != nil; call = lane.next() {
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

func (c *Client) start(call *call, now time.Time) {
	if call.batch.abandoned || c.broken != nil {
		c.finishWithError(call, c.broken)
		return
	}
	call.inLane = true
	call.lane.inFlight++
	call.position = len(c.started)
	c.started = append(c.started, call)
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
	call.tries = append(call.tries, try{tid: c.nextTID, sent: now})
	c.checkLater(call, now.Add(c.quickRetry(call)))

	out := &c.outbox
	if len(out.packets) == len(out.buffers) {
		out.buffers = append(out.buffers, new([Size]byte))
	}
	buffer := out.buffers[len(out.packets)]
	call.encode(buffer, c.nextTID, c.options.MKey)
	out.packets = append(out.packets, Packet{Address: call.to, Data: buffer[:], Timeout: c.lifeOfTry(call, now)})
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
			c.finishWithError(call, err)
			failed = true
		}
		rest = rest[sent+1:]
	}
	c.outbox.packets = c.outbox.packets[:0]
	return failed
}

func (c *Client) forgetTries(call *call) {
	for _, try := range call.tries {
		delete(c.byTID, try.tid)
	}
	call.tries = call.tries[:0]
}
