package ibsim

import (
	"errors"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"pmdaib/mad"
)

// Relay is a Handler that passes everything on to another simulator, and holds
// back each reply for a set time. Real ibsim answers at once; hardware does not.
type Relay struct {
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

// NewRelay returns a relay to the simulator with that socket name.
func NewRelay(target string, roundTrip time.Duration) *Relay {
	return &Relay{target: target, roundTrip: roundTrip}
}

// SetRoundTrip changes the time added to each exchange.
func (r *Relay) SetRoundTrip(roundTrip time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.roundTrip = roundTrip
}

// Load returns the counts since the relay started, or since ResetLoad.
func (r *Relay) Load() Load {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.load
}

// ResetLoad starts the counts again. Call it while nothing is in flight.
func (r *Relay) ResetLoad() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.load = Load{}
}

// Accept implements Handler.
func (r *Relay) Accept(client Client, replies *Queue) (Endpoint, error) {
	attached, fd, err := attach(r.target, client.Node, 0)
	if err != nil {
		return nil, err
	}
	replies.Delivered = r.delivered
	return &relayed{attachment: attached, relay: r, fd: fd, batch: newBatch(), replies: replies}, nil
}

func (r *Relay) delivered(class int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if flow := r.load.flow(mad.Class(class)); flow != nil && flow.inFlight > 0 {
		flow.inFlight--
		flow.Last = time.Now()
	}
}

// relayed is one client's own attachment to the target.
type relayed struct {
	*attachment
	relay   *Relay
	fd      int
	batch   *batch
	replies *Queue
}

func (e *relayed) SetSM(isSM bool) error { return e.setSM(isSM) }
func (e *relayed) Close() error          { return errors.Join(e.detach(), unix.Close(e.fd)) }
func (e *relayed) upstream() int         { return e.fd }

func (e *relayed) Serve(requests []Packet, now time.Time) {
	// If the target has gone, the client sees what it would of a dead fabric.
	_ = e.batch.sendOrDrop(e.fd, copy(e.batch.packets[:], requests))

	e.relay.mu.Lock()
	defer e.relay.mu.Unlock()
	for i := range requests {
		header, _ := mad.ParseHeader(requests[i].MAD()[:])
		flow := e.relay.load.flow(header.Class)
		if flow == nil || header.Method.IsResponse() {
			continue
		}
		if flow.Requests++; flow.Requests == 1 {
			flow.First = now
		}
		flow.inFlight++
		flow.MostInFlight = max(flow.MostInFlight, flow.inFlight)
	}
}

func (e *relayed) collect(now time.Time) {
	packets, _ := e.batch.receive(e.fd)
	e.relay.mu.Lock()
	due := now.Add(e.relay.roundTrip)
	e.relay.mu.Unlock()
	for i := range packets {
		reply := e.replies.Add(due)
		reply.Packet = packets[i]
		// A subnet manager also gets requests, which end no exchange of its own.
		if header, _ := mad.ParseHeader(packets[i].MAD()[:]); header.Method.IsResponse() || packets[i].TimedOut() {
			reply.Tag = int(header.Class)
		}
	}
}
