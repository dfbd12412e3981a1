package mad

import (
	"cmp"
	"time"
)

// maxSpareCalls bounds the memory that one large batch leaves behind.
const maxSpareCalls = 1024

// call is a request on its way through the client. It waits for a place at its
// node, then for one in its lane, and is then sent until it is answered.
type call struct {
	Request
	batch *Batch
	done  Callback
	next  *call // in whichever queue holds it
	lane  *lane
	node  *node // nil for a directed route or the SA
	to    Address

	// places is how many it holds in its lane, and as many at its node: one for
	// each try in flight, and at least one until it has finished.
	places   int
	extra    int // those of places that only resends account for
	position int // in Client.started, or -1
	refusal  error
	// finished says that the callback has run. The call then lives on only to
	// hold the places of its tries that are still in flight.
	finished    bool
	wantsResend bool // it is in its lane's list of resends

	tries []try
	// firstValid is the first try whose answer counts. Those before it were
	// made before a BUSY or a redirection.
	firstValid int
	redirects  uint8
	busies     uint8
	checkAt    time.Time // when to consider sending again
	deadline   time.Time
}

// try is one packet of a call.
type try struct {
	tid      uint32
	sent     time.Time
	inFlight bool
}

func newCall() *call { return &call{position: -1} }

func (c *call) reset() { *c = call{tries: c.tries[:0], position: -1} }

func (c *call) tryOf(tid uint32) int {
	for i, try := range c.tries {
		if try.tid == tid {
			return i
		}
	}
	panic("mad: transaction id filed under the wrong call")
}

func (c *call) validTries() int { return len(c.tries) - c.firstValid }

func (c *call) outOfTries() bool { return c.validTries() >= int(cmp.Or(c.Tries, DefaultTries)) }

func (c *call) triesInFlight() int {
	count := 0
	for i := range c.tries {
		if c.tries[i].inFlight {
			count++
		}
	}
	return count
}

// landTriesUpTo records that no try sent at or before a time is in flight any more.
func (c *call) landTriesUpTo(sent time.Time) {
	for i := range c.tries {
		if !c.tries[i].sent.After(sent) {
			c.tries[i].inFlight = false
		}
	}
}

func (c *call) replyTo(try int, now time.Time) Reply {
	return Reply{Request: c.Request, Sent: c.tries[try].sent, Received: now, Sends: len(c.tries)}
}

// queue is a first-in, first-out list of calls.
type queue struct {
	head, tail *call
	length     int
}

func (q *queue) push(c *call) {
	if q.head == nil {
		q.head = c
	} else {
		q.tail.next = c
	}
	q.tail = c
	q.length++
}

func (q *queue) pop() *call {
	c := q.head
	if c != nil {
		q.head, c.next = c.next, nil
		q.length--
	}
	return c
}

// backlog holds the calls that wait for a place, the urgent ones ahead.
type backlog struct {
	urgent, others queue
}

func (b *backlog) push(c *call) {
	if c.Urgent {
		b.urgent.push(c)
	} else {
		b.others.push(c)
	}
}

func (b *backlog) pop() *call {
	if b.urgent.length > 0 {
		return b.urgent.pop()
	}
	return b.others.pop()
}

func (b *backlog) empty() bool { return b.urgent.length+b.others.length == 0 }
