package mad

import (
	"bytes"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const roundTripTime = 200 * time.Microsecond

// wire is a transport whose far end is a script.
type wire struct {
	script func(sent)
	refuse func(Header) error
	in     chan Packet
	closed chan struct{}

	mu    sync.Mutex
	log   []sent
	cause error
}

// sent is one MAD that the client has sent.
type sent struct {
	Packet
	Header
	wire   *wire
	number int // from 0
	at     time.Time
}

// scripted runs a test in a bubble, whose clock moves only while all is idle.
func scripted(t *testing.T, options Options, script func(sent), test func(*testing.T, *Client, *wire)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := &wire{script: script, in: make(chan Packet, 1<<12), closed: make(chan struct{})}
		client := NewClient(w, options)
		defer client.Close()
		test(t, client, w)

		// Whatever has happened, the client ends up holding nothing.
		time.Sleep(time.Minute)
		client.mu.Lock()
		defer client.mu.Unlock()
		assert.Empty(t, client.byTID)
		assert.Empty(t, client.started)
		assert.Zero(t, client.smp.inFlight+client.queries.inFlight+client.sa.inFlight)
		assert.Zero(t, client.smp.extra+client.queries.extra+client.sa.extra)
		assert.Zero(t, client.alarm.at)
		for _, node := range client.nodes {
			assert.Zero(t, node.admitted)
			assert.True(t, node.waiting.empty())
		}
	})
}

func (w *wire) Send(packets []Packet) (int, error) {
	for i, packet := range packets {
		packet.Data = bytes.Clone(packet.Data)
		header, _ := ParseHeader(packet.Data)
		if w.refuse != nil {
			if err := w.refuse(header); err != nil {
				return i, err
			}
		}
		w.mu.Lock()
		s := sent{packet, header, w, len(w.log), time.Now()}
		w.log = append(w.log, s)
		w.mu.Unlock()
		w.script(s)
	}
	return len(packets), nil
}

func (w *wire) Receive() ([]Packet, error) {
	select {
	case packet := <-w.in:
		return []Packet{packet}, nil
	case <-w.closed:
		return nil, w.cause
	}
}

func (w *wire) Close() error {
	w.fail(ErrClosed)
	return nil
}

func (w *wire) fail(cause error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.cause == nil {
		w.cause = cause
		close(w.closed)
	}
}

func (w *wire) sent() []sent {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.log
}

func (w *wire) deliver(after time.Duration, packet Packet) {
	time.AfterFunc(after, func() { w.in <- packet })
}

// response returns the MAD that answers with this attribute, or with the request's own.
func (s sent) response(status Status, attribute ...byte) []byte {
	mad, header := bytes.Clone(s.Data), s.Header
	header.Method, header.Status = header.Method.Response(), status
	header.TID |= 0xabcd << 32 // as the kernel does
	if header.Class == ClassDirectedSMP {
		header.Status |= StatusReturning
	}
	header.Put(mad)
	copy(mad[header.Class.DataOffset():], attribute)
	return mad
}

func (s sent) answerAfter(delay time.Duration, status Status, attribute ...byte) {
	s.wire.deliver(delay, Packet{Data: s.response(status, attribute...)})
}

func (s sent) answer(status Status, attribute ...byte) {
	s.answerAfter(roundTripTime, status, attribute...)
}

func echo(s sent) { s.answer(0) }

func ignore(sent) {}

func mustDo(t *testing.T, client *Client, request Request) *Reply {
	t.Helper()
	reply, err := client.Do(t.Context(), request)
	require.NoError(t, err)
	return reply
}

// doAll returns each request's error, having checked that it had one callback.
func doAll(t *testing.T, client *Client, requests []Request) []error {
	t.Helper()
	errs, calls, batch := make([]error, len(requests)), make([]int, len(requests)), client.NewBatch()
	for i, request := range requests {
		request.Tag = i
		batch.Go(request, func(reply *Reply, err error) {
			errs[reply.Tag] = err
			calls[reply.Tag]++
		})
	}
	require.NoError(t, batch.Wait(t.Context()))
	for i, count := range calls {
		require.Equal(t, 1, count, "callbacks of request %d", i)
	}
	return errs
}

func repeat(count int, request func(i int) Request) []Request {
	requests := make([]Request, count)
	for i := range requests {
		requests[i] = request(i)
	}
	return requests
}

// mostAtOnce returns the most MADs that were sent at one instant. With a steady
// round trip, that is the most in flight.
func mostAtOnce(log []sent) (most int) {
	counts := map[time.Time]int{}
	for _, s := range log {
		counts[s.at]++
		most = max(most, counts[s.at])
	}
	return most
}
