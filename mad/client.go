package mad

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"sync"
	"time"
)

// Defaults that keep a client gentle. SMPs travel on VL15, which has no flow
// control: a surplus is dropped, and the subnet manager's own are among it.
const (
	DefaultSMPsInFlight = 8
	QueriesInFlight     = 128
	QueriesPerNode      = 4
	DefaultTimeout      = time.Second
	DefaultTries        = 4

	saInFlight   = 4
	maxRedirects = 3
)

// Options configure a Client. The zero value of each is its default.
type Options struct {
	SMPsInFlight int
	Timeout      time.Duration
	// MKey is for the SMPs to any port that the Keyring has no key for.
	MKey    Key
	Keyring *Keyring
	// PKeyIndex is where the management P_Key stands in the port's table.
	PKeyIndex uint16
	// FindPKey returns the index of a P_Key that a redirection names.
	FindPKey func(pkey uint16) (index uint16, found bool)
	// Manager returns the SM's address, or LID 0 if there is none. It is asked
	// as each SA request that names no LID is sent. Like FindPKey, it must be
	// quick and must not use the client.
	Manager func() (lid LID, sl uint8)
	// Noticed, if set, has the client answer the SA's Reports, and is given
	// their notices. It too must be quick and must not use the client.
	Noticed func(Notice)
}

// Stats counts a client's work since it was made.
type Stats struct {
	Sent     uint64 // MADs, retries included
	SMPs     uint64 // those of Sent that were SMPs
	Retries  uint64
	Timeouts uint64 // requests that got no reply to any try
}

// Client exchanges MADs through one local port, for any number of goroutines.
// It keeps as many in flight as its limits allow, retries from the measured
// round trip, waits out BUSY and follows redirections.
//
// One goroutine, ended by Close, receives replies, runs their callbacks and
// sends what they make room for. A timer, armed only while something is in
// flight, does the same for losses.
type Client struct {
	transport Transport
	options   Options
	stopped   chan struct{}

	mu               sync.Mutex
	smp, queries, sa lane
	nodes            map[nodeKey]*node
	byTID            map[uint32]*call
	started          []*call // those that hold a place in their lane
	refused          queue   // to fail without being sent
	spare            queue
	spareNodes       []*node
	nextTID          uint32
	outbox           outbox
	alarm            alarm
	loss             lossDetector
	reply            Reply
	stats            Stats
	broken           error
}

// NewClient starts a client that owns the transport.
func NewClient(transport Transport, options Options) *Client {
	options.SMPsInFlight = cmp.Or(options.SMPsInFlight, DefaultSMPsInFlight)
	options.Timeout = cmp.Or(options.Timeout, DefaultTimeout)
	c := &Client{
		transport: transport,
		options:   options,
		stopped:   make(chan struct{}),
		smp:       newLane(options.SMPsInFlight, options.SMPsInFlight/2),
		queries:   newLane(QueriesInFlight, QueriesInFlight/4),
		sa:        newLane(saInFlight, saInFlight-1),
		nodes:     map[nodeKey]*node{},
		byTID:     map[uint32]*call{},
		nextTID:   rand.Uint32(),
	}
	go c.receive()
	return c
}

// Close fails every open request and closes the transport.
func (c *Client) Close() error {
	c.fail(ErrClosed)
	err := c.transport.Close()
	<-c.stopped
	return err
}

// Err returns why the client can no longer be used, or nil.
func (c *Client) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.broken
}

// Stats returns the counts so far.
func (c *Client) Stats() Stats {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.stats
}

func (c *Client) receive() {
	defer close(c.stopped)
	for {
		packets, err := c.transport.Receive()
		if err != nil {
			c.fail(err)
			return
		}
		c.mu.Lock()
		now := time.Now()
		for i := range packets {
			c.handle(&packets[i], now)
		}
		c.pump()
		c.mu.Unlock()
	}
}

func (c *Client) fail(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.broken = cmp.Or(c.broken, err)
	for len(c.started) > 0 {
		c.started[0].landTriesUpTo(time.Now())
		c.finishWithError(c.started[0], c.broken)
	}
	c.pump()
}

// handle matches a packet to its call. Duplicates and strays are dropped.
func (c *Client) handle(packet *Packet, now time.Time) {
	header, ok := ParseHeader(packet.Data)
	if header.Method == MethodReport {
		c.takeReport(packet, header)
		return
	}
	call := c.byTID[uint32(header.TID)]
	if !ok || call == nil || header.Class != call.Class {
		return
	}
	try := call.tryOf(uint32(header.TID))
	if packet.Lost {
		c.handleLost(call, try, now)
		return
	}
	if !header.Method.IsResponse() {
		return
	}
	c.noteReply(call, try, now)

	status := header.Status
	if call.Class == ClassDirectedSMP {
		status &^= StatusReturning
	}
	switch {
	case call.finished || try < call.firstValid:
		c.recount(call)
	case status&StatusBusy != 0:
		c.waitOutBusy(call, now)
	case status&StatusRedirect != 0 && !call.Class.IsSMP():
		c.redirect(call, packet.Data)
	case status == StatusTooManyRecords && call.anyPlane && !call.wantsTable() && !call.batch.abandoned:
		call.Method = MethodGetTable
		c.startAfresh(call)
		c.resendWhenRoom(call)
	case status == StatusNoRecords && call.wantsTable() && !call.anyPlane:
		c.reply = call.replyTo(try, now)
		c.finish(call, nil)
	case status != 0:
		c.finishWithError(call, status)
	case header.Attribute != call.Attribute:
		c.finishWithError(call, ErrMalformed)
	default:
		c.reply = call.replyTo(try, now)
		c.finish(call, c.reply.decode(packet))
	}
}

// redirect resends a call where the ClassPortInfo in the reply points, and
// remembers the place for the node's later queries.
func (c *Client) redirect(call *call, mad []byte) {
	if call.node != nil {
		call.node.redirect = Address{}
	}
	call.redirects++
	if call.redirects > maxRedirects || len(mad) < Size || call.batch.abandoned {
		c.finishWithError(call, StatusRedirect)
		return
	}
	info := mad[call.Class.DataOffset():]
	to := Address{
		LID:       cmp.Or(LID(RedirectLID.Get(info)), call.to.LID),
		SL:        uint8(RedirectSL.Get(info)),
		PKeyIndex: c.options.PKeyIndex,
		QP:        uint32(RedirectQP.Get(info)),
		QKey:      uint32(RedirectQKey.Get(info)),
	}
	if !to.LID.Assigned() || to.QP == 0 {
		c.finishWithError(call, ErrMalformed)
		return
	}
	if c.options.FindPKey != nil {
		if index, found := c.options.FindPKey(uint16(RedirectPKey.Get(info))); found {
			to.PKeyIndex = index
		}
	}
	call.to = to
	if call.node != nil {
		call.node.redirect = to
	}
	c.startAfresh(call)
	c.resendWhenRoom(call)
}

// ForgetRedirects drops what the client has learnt about each LID's
// redirection. Call it when the LIDs may have changed hands.
func (c *Client) ForgetRedirects() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, node := range c.nodes {
		node.redirect = Address{}
	}
}

func (c *Client) finishWithError(call *call, err error) {
	if call.finished {
		c.recount(call)
		return
	}
	if errors.Is(err, ErrTimeout) {
		c.stats.Timeouts++
		if call.node != nil {
			call.node.redirect = Address{}
		}
	}
	c.reply = Reply{Request: call.Request, Sends: len(call.tries)}
	c.finish(call, err)
}

// finish hands c.reply to a call's callback.
func (c *Client) finish(call *call, err error) {
	batch, done := call.batch, call.done
	call.finished = true
	if call.position < 0 {
		c.recycle(call)
	} else {
		c.cancelResend(call)
		c.holdPlaces(call)
	}
	if !batch.abandoned {
		done(&c.reply, err)
		batch.finishOne()
	}
}
