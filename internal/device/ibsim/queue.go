package ibsim

import (
	"container/heap"
	"time"
)

// Reply is a packet on its way back to a client.
type Reply struct {
	Packet Packet
	// Long, if set, is a message longer than one MAD, whose start is in Packet.
	Long []byte
	// Tag means something only to whoever queued the reply.
	Tag int

	due   time.Time
	order uint64
}

// Queue holds replies until they are due. It reuses their memory, and is not
// safe for concurrent use.
type Queue struct {
	// Delivered, if set, is told the tag of each reply that leaves the queue.
	Delivered func(tag int)

	waiting replyHeap
	spare   []*Reply
	added   uint64
}

// Add queues a reply, whose Packet the caller must overwrite.
func (q *Queue) Add(due time.Time) *Reply {
	var reply *Reply
	if last := len(q.spare) - 1; last >= 0 {
		reply, q.spare = q.spare[last], q.spare[:last]
	} else {
		reply = new(Reply)
	}
	q.added++
	reply.due, reply.order, reply.Tag, reply.Long = due, q.added, 0, nil
	heap.Push(&q.waiting, reply)
	return reply
}

// NextDue returns when the first reply is due, if there is one.
func (q *Queue) NextDue() (time.Time, bool) {
	if len(q.waiting) == 0 {
		return time.Time{}, false
	}
	return q.waiting[0].due, true
}

// Take removes the first reply if it is due, and otherwise returns nil. The
// reply is valid until the next Add.
func (q *Queue) Take(now time.Time) *Reply {
	if len(q.waiting) == 0 || q.waiting[0].due.After(now) {
		return nil
	}
	reply := q.waiting[0]
	heap.Pop(&q.waiting)
	q.spare = append(q.spare, reply)
	if q.Delivered != nil {
		q.Delivered(reply.Tag)
	}
	return reply
}

// Drain discards every reply, as when the client has gone.
func (q *Queue) Drain() {
	for len(q.waiting) > 0 {
		q.Take(q.waiting[0].due)
	}
}

type replyHeap []*Reply

func (h replyHeap) Len() int      { return len(h) }
func (h replyHeap) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *replyHeap) Push(x any)   { *h = append(*h, x.(*Reply)) }

func (h replyHeap) Less(i, j int) bool {
	if order := h[i].due.Compare(h[j].due); order != 0 {
		return order < 0
	}
	return h[i].order < h[j].order
}

func (h *replyHeap) Pop() any {
	*h = (*h)[:len(*h)-1]
	return nil
}
