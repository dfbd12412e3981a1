package pmda

import (
	"io"
	"sync"
	"time"

	"pmdaib/internal/pcp/pdu"
)

const (
	// maxReply stays clear of the signed 32-bit lengths in pmcd, which makes a
	// copy of each reply that is larger than the reply.
	maxReply = 1 << 30
	// A reply of up to smallReply bytes goes out in one write, and its memory
	// is kept for good.
	smallReply = 64 << 10
	// The memory of larger ones is let go when none has been sent for this
	// long, which outlasts the interval of a periodic client.
	keepLargeFor = 3 * time.Minute
)

// reply is the PDU being built. Results and labels both have a table in front
// that points into data behind it, so the two parts grow separately.
type reply struct {
	mu         sync.Mutex // held from begin to send, against the release timer
	head, tail pdu.Buffer
	release    *time.Timer
}

func (r *reply) begin(t pdu.Type, words ...uint32) {
	r.head.Begin(t)
	r.head.Words(words...)
	r.tail = r.tail[:0]
}

func (r *reply) size() int { return len(r.head) + len(r.tail) }

func (r *reply) send(out io.Writer) error {
	r.head.Seal(len(r.tail))
	if r.size() <= smallReply {
		copy(r.head.Extend(len(r.tail)), r.tail)
		r.tail = r.tail[:0]
	}
	// A large reply that ended as an error has left large buffers too.
	if r.size() > smallReply || r.release == nil && cap(r.head)+cap(r.tail) > 4*smallReply {
		r.postponeRelease()
	}
	_, err := out.Write(r.head)
	if err == nil && len(r.tail) > 0 {
		_, err = out.Write(r.tail)
	}
	return err
}

func (r *reply) postponeRelease() {
	if r.release != nil {
		r.release.Reset(keepLargeFor)
		return
	}
	r.release = time.AfterFunc(keepLargeFor, r.close)
}

// close lets the memory go. The reply can still be used.
func (r *reply) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.release != nil {
		r.release.Stop()
	}
	r.head, r.tail, r.release = nil, nil, nil
}
