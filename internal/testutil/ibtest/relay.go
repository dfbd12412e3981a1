package ibtest

import (
	"sync"
	"time"

	"pmdaib/internal/device/ibsim"
	"pmdaib/mad"
)

// Relay is a second way into a fabric, which counts MADs and holds back each
// reply for a set time. Real ibsim answers at once; hardware does not.
type Relay struct {
	Fabric
	*forwarder
}

// Relay puts a relay in front of the fabric.
func (f Fabric) Relay(roundTrip time.Duration) Relay {
	f.t.Helper()
	handler := &forwarder{target: f.Name, roundTrip: roundTrip}
	return Relay{Fabric: Serve(f.t, handler).At(f.Host), forwarder: handler}
}

// forwarder is an ibsim.Handler that passes everything on to another simulator.
type forwarder struct {
	target string

	mu        sync.Mutex
	roundTrip time.Duration
	load      Load
}

// Flow counts the requests of one kind.
type Flow struct {
	Requests     int
	MostInFlight int
	// First is when the first request came, and Last when the latest reply left.
	First, Last time.Time

	inFlight int
}

// Load is what has passed through a relay, from all of its clients.
type Load struct {
	SMPs, CounterQueries, SAQueries Flow
}

func (l *Load) flow(class mad.Class) *Flow {
	switch class {
	case mad.ClassSMP, mad.ClassDirectedSMP:
		return &l.SMPs
	case mad.ClassPMA:
		return &l.CounterQueries
	case mad.ClassSA:
		return &l.SAQueries
	}
	return nil
}

// SetRoundTrip changes the time added to each exchange.
func (r *forwarder) SetRoundTrip(roundTrip time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.roundTrip = roundTrip
}

// Load returns the counts since the relay started, or since ResetLoad.
func (r *forwarder) Load() Load {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.load
}

// ResetLoad starts the counts again. Call it while nothing is in flight.
func (r *forwarder) ResetLoad() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.load = Load{}
}

// Accept implements ibsim.Handler.
func (r *forwarder) Accept(client ibsim.Client, replies *ibsim.Queue) (ibsim.Endpoint, error) {
	conn, err := ibsim.DialRaw(r.target, client.Node)
	if err != nil {
		return nil, err
	}
	replies.Delivered = r.delivered
	return &relayed{RawConn: conn, relay: r, replies: replies}, nil
}

func (r *forwarder) delivered(class int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if flow := r.load.flow(mad.Class(class)); flow != nil && flow.inFlight > 0 {
		flow.inFlight--
		flow.Last = time.Now()
	}
}

// relayed is one client's own connection to the target, and an ibsim.Proxy.
type relayed struct {
	*ibsim.RawConn
	relay   *forwarder
	replies *ibsim.Queue
}

var _ ibsim.Proxy = (*relayed)(nil)

func (e *relayed) Serve(requests []ibsim.Packet, now time.Time) {
	// If the target has gone, the requests go unanswered, as on a dead fabric.
	_ = e.Send(requests)

	e.relay.mu.Lock()
	defer e.relay.mu.Unlock()
	for i := range requests {
		header, _ := mad.ParseHeader(requests[i].MAD()[:])
		flow := e.relay.load.flow(header.Class)
		if flow == nil || header.Method.IsResponse() {
			continue
		}
		flow.Requests++
		if flow.Requests == 1 {
			flow.First = now
		}
		flow.inFlight++
		flow.MostInFlight = max(flow.MostInFlight, flow.inFlight)
	}
}

func (e *relayed) Collect(now time.Time) {
	packets, _ := e.Receive()
	e.relay.mu.Lock()
	due := now.Add(e.relay.roundTrip)
	e.relay.mu.Unlock()
	for i := range packets {
		reply := e.replies.Add(due)
		reply.Packet = packets[i]
		// A subnet manager also receives requests, and those must not be counted as replies.
		if header, _ := mad.ParseHeader(packets[i].MAD()[:]); header.Method.IsResponse() || packets[i].TimedOut() {
			reply.Tag = int(header.Class)
		}
	}
}
