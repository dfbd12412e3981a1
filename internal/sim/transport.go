package sim

import (
	"sync"
	"time"

	"pmdaib/internal/device/ibsim"
	"pmdaib/mad"
)

// Transport is a client's way into the fabric within one process. It waits on
// Go's timers: inside a synctest bubble the round trip is exact, but outside
// one it may take a millisecond. For real microseconds, use an ibsim.Server.
type Transport struct {
	endpoint *endpoint
	queued   chan struct{}
	closed   chan struct{}

	mu      sync.Mutex // taken before the fabric's
	replies ibsim.Queue
	request [1]ibsim.Packet

	// These belong to Receive.
	timer    *time.Timer
	arrived  []ibsim.Packet
	received []mad.Packet
}

// Attach returns a mad.Transport at the port, or on a switch at its port 0.
func (p *Port) Attach() *Transport {
	const batch = 64
	t := &Transport{
		queued:  make(chan struct{}, 1),
		closed:  make(chan struct{}),
		timer:   time.NewTimer(0),
		arrived: make([]ibsim.Packet, batch),
	}
	t.endpoint = newEndpoint(p, true, &t.replies)
	return t
}

// Client returns a client attached at the port, for the caller to close. Unless
// the options say otherwise, it finds the subnet manager by itself.
func (p *Port) Client(options mad.Options) *mad.Client {
	if options.Manager == nil {
		options.Manager = func() (mad.LID, uint8) {
			info := p.addressee().PortInfo()
			return info.SMLID(), 0
		}
	}
	return mad.NewClient(p.Attach(), options)
}

// Send implements mad.Transport.
func (t *Transport) Send(packets []mad.Packet) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.isClosed() {
		return 0, mad.ErrClosed
	}
	now := time.Now()
	for i := range packets {
		t.request[0].Encode(&packets[i])
		t.endpoint.Serve(t.request[:], now)
	}
	select {
	case t.queued <- struct{}{}:
	default:
	}
	return len(packets), nil
}

// Receive implements mad.Transport.
func (t *Transport) Receive() ([]mad.Packet, error) {
	for !t.isClosed() {
		t.collect()
		if len(t.received) > 0 {
			return t.received, nil
		}
		select {
		case <-t.timer.C:
		case <-t.queued:
		case <-t.closed:
		}
	}
	return nil, mad.ErrClosed
}

// collect takes the replies that are due, or else sets the timer for the next.
func (t *Transport) collect() {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	clear(t.received)
	t.received = t.received[:0]
	for i := range t.arrived {
		reply := t.replies.Take(now)
		if reply == nil {
			break
		}
		t.arrived[i] = reply.Packet
		packet := t.arrived[i].Decode()
		if reply.Long != nil {
			packet.Data, reply.Long = reply.Long, nil
		}
		t.received = append(t.received, packet)
	}
	if due, waiting := t.replies.NextDue(); waiting && len(t.received) == 0 {
		t.timer.Reset(due.Sub(now))
	}
}

// Close implements mad.Transport.
func (t *Transport) Close() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.isClosed() {
		close(t.closed)
		t.timer.Stop()
		t.replies.Drain()
	}
	return nil
}

func (t *Transport) isClosed() bool {
	select {
	case <-t.closed:
		return true
	default:
		return false
	}
}
