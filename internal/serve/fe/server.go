package fe

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"pmdaib/internal/analysis"
	"pmdaib/internal/fabric"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// Limits on clients.
const (
	maxConnections = 32               // of each listener, so that TCP cannot lock out the Unix socket
	idleTimeout    = 2 * time.Minute  // between requests; longer than a freeze's lease
	frameTimeout   = 10 * time.Second // for the first request, and for the rest of one begun
	answerTimeout  = 30 * time.Second // to work out a reply
	replyTimeout   = 30 * time.Second // for the client to take it
	// Replies over smallReply share replyBudget until they are taken.
	smallReply  = 64 << 10
	replyBudget = 32 << 20
)

// Subnet is what the server needs of a fabric's collector, besides its snapshots.
type Subnet interface {
	// AskSA passes a request to the subnet administrator.
	AskSA(context.Context, mad.Request) (*mad.Reply, error)
	ReadPKeys(context.Context) (snapshot.PKeys, error)
	// ServiceLevel returns the SL of the partition with a key, of which a LID is a full member.
	ServiceLevel(ctx context.Context, member mad.LID, key uint16) (uint8, error)
	// ReadLevels reads a port's data counters by service level, if it has them.
	ReadLevels(context.Context, fabric.Place) *snapshot.Sample
}

// Fabric is what the server answers from for one fabric.
type Fabric struct {
	Name  string // DEV:PORT
	Admin *analysis.Administrator

	subnet     Subnet
	partitions *partitions
}

// NewFabric returns a fabric for a server to offer.
func NewFabric(name string, admin *analysis.Administrator, subnet Subnet) *Fabric {
	return &Fabric{Name: name, Admin: admin, subnet: subnet, partitions: newPartitions(admin, subnet)}
}

// Handler answers a vendor attribute. An error reaches the client as a [Refusal] with its text.
type Handler func(ctx context.Context, asked *Fabric, request []byte) (reply []byte, err error)

// route answers one attribute of the PA class.
type route struct {
	method mad.Method
	answer func(q *query, payload []byte, reply *frame) error
}

// Server answers queries about a collector's fabrics.
type Server struct {
	fabrics func() []*Fabric
	log     *zap.Logger
	routes  map[mad.Attribute]route

	// processor lets one query compute at a time, which leaves the other
	// cores to sweeps and fetches.
	processor *semaphore.Weighted
	unsent    *semaphore.Weighted // bytes of large replies
	saLimiter *rate.Limiter
	logDrops  rate.Sometimes

	idleTimeout, frameTimeout, replyTimeout time.Duration
}

// NewServer returns a server that calls fabrics for each query.
func NewServer(fabrics func() []*Fabric, log *zap.Logger) *Server {
	s := &Server{
		fabrics: func() []*Fabric { return standbysLast(fabrics()) }, log: log, routes: map[mad.Attribute]route{},
		processor: semaphore.NewWeighted(1), unsent: semaphore.NewWeighted(replyBudget),
		saLimiter: rate.NewLimiter(saQueriesPerSecond, saBurst), logDrops: rate.Sometimes{Interval: time.Minute},
		idleTimeout: idleTimeout, frameTimeout: frameTimeout, replyTimeout: replyTimeout,
	}
	s.routeGroups()
	s.routeImages()
	s.routeCounters()
	s.routePartitions()
	serveTable(s, Addresses, addresses)
	return s
}

// standbysLast keeps a line that only stands by for another from being the default, which is the first.
func standbysLast(fabrics []*Fabric) []*Fabric {
	if len(fabrics) < 2 {
		return fabrics
	}
	var watching, standbys []*Fabric
	for _, f := range fabrics {
		if f.Admin.Snapshot().Standby {
			standbys = append(standbys, f)
		} else {
			watching = append(watching, f)
		}
	}
	return append(watching, standbys...)
}

// Handle adds an attribute, from [FirstVendorAttribute] up, that [Client.Vendor]
// can ask for. Call it before Serve. Several packages choose their own numbers,
// so it panics if one is taken, rather than let one question answer another.
func (s *Server) Handle(attribute mad.Attribute, handler Handler) {
	if _, taken := s.routes[attribute]; taken {
		panic(fmt.Sprintf("fe: attribute %#x has a handler already", uint16(attribute)))
	}
	s.routes[attribute] = route{mad.MethodGet, func(q *query, payload []byte, reply *frame) (err error) {
		reply.payload, err = handler(q.ctx, q.Fabric, payload)
		return err
	}}
}

// Serve answers a listener's clients until ctx ends. It then closes the
// listener and every connection, and returns once they are all done.
func (s *Server) Serve(ctx context.Context, listener net.Listener) {
	var connections sync.WaitGroup
	defer connections.Wait()
	defer listener.Close()
	defer context.AfterFunc(ctx, func() { listener.Close() })()
	room := semaphore.NewWeighted(maxConnections)
	for {
		conn, err := listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			s.logDrop(listener.Addr(), err)
			time.Sleep(100 * time.Millisecond) // out of descriptors, which may pass
		case !room.TryAcquire(1):
			s.logDrop(conn.RemoteAddr(), fmt.Errorf("%d clients are connected already", maxConnections))
			conn.Close()
		default:
			connections.Go(func() {
				defer conn.Close()
				defer room.Release(1)
				defer context.AfterFunc(ctx, func() { conn.Close() })()
				if err := s.converse(withPeer(ctx, conn), conn); !errors.Is(err, io.EOF) && ctx.Err() == nil {
					s.logDrop(conn.RemoteAddr(), err)
				}
			})
		}
	}
}

func (s *Server) logDrop(client net.Addr, cause error) {
	s.logDrops.Do(func() {
		s.log.Warn("dropped a query client (logged once a minute)", zap.Stringer("client", client), zap.Error(cause))
	})
}

// converse answers requests in order, and returns why it stopped.
func (s *Server) converse(ctx context.Context, conn net.Conn) error {
	requests := bufio.NewReader(conn)
	// The first wait, which includes a TLS handshake, is short: a stranger cannot hold a place for long.
	for wait := s.frameTimeout; ; wait = s.idleTimeout {
		if err := conn.SetDeadline(time.Now().Add(wait)); err != nil {
			return err
		}
		if _, err := requests.Peek(1); err != nil {
			return err
		}
		if err := conn.SetDeadline(time.Now().Add(s.frameTimeout)); err != nil {
			return err
		}
		request, err := readFrame(requests, MaxRequestSize)
		if err != nil {
			return err
		}
		if request.Method.IsResponse() {
			continue
		}
		if err := s.send(conn, s.answer(ctx, request)); err != nil {
			return err
		}
	}
}

func (s *Server) send(conn net.Conn, reply *frame) error {
	if size := min(int64(len(reply.payload)), replyBudget); size > smallReply {
		if s.unsent.TryAcquire(size) {
			defer s.unsent.Release(size)
		} else {
			reply.refuse(fmt.Errorf("%w: other clients have yet to take their large replies; try again", analysis.ErrBusy))
		}
	}
	if err := conn.SetDeadline(time.Now().Add(s.replyTimeout)); err != nil {
		return err
	}
	return reply.writeTo(conn)
}

func (f *frame) refuse(cause error) {
	f.Status, f.Stride, f.payload = statusOf(f.Class, cause), 0, []byte(cause.Error())
}

func (s *Server) answer(ctx context.Context, request *frame) *frame {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	reply := &frame{header: request.header}
	reply.Method, reply.Status, reply.Stride, reply.Key = request.Method.Response(), 0, 0, [8]byte([]byte(signature))
	if err := s.dispatch(ctx, request, reply); err != nil {
		reply.refuse(err)
	}
	return reply
}

// dispatch survives a fault in a handler. Queries only read, so that spoils no
// state, and the agent must not lose its totals for one client's sake.
func (s *Server) dispatch(ctx context.Context, request, reply *frame) (err error) {
	defer func() {
		if fault := recover(); fault != nil {
			s.log.Error("a query met a fault of the agent", zap.Any("fault", fault), zap.Stack("stack"))
			err = errors.New("the query met a fault of the agent, which its log describes")
		}
	}()
	fabrics := s.fabrics()
	switch {
	case len(fabrics) == 0:
		return fmt.Errorf("%w: the agent collects no fabric; its config needs a line such as `fabric via mlx5_0:1`", analysis.ErrNotReady)
	case request.Modifier >= uint32(len(fabrics)):
		return fmt.Errorf("%w: the collector has only %d fabrics", analysis.ErrInvalid, len(fabrics))
	}
	asked := fabrics[request.Modifier]
	route, known := s.routes[request.Attribute]
	switch {
	case request.Class == mad.ClassSA:
		return s.relay(ctx, asked, request, reply)
	case request.Class != classPA || request.ClassVersion != omniPathVersion:
		return mad.StatusBadVersion
	case !known || route.method != request.Method:
		return mad.StatusUnsupportedAttribute
	}
	q := &query{ctx: ctx, Fabric: asked, server: s}
	defer q.finish()
	return route.answer(q, request.payload, reply)
}

// query is one request on its way through a handler.
type query struct {
	*Fabric
	ctx       context.Context
	server    *Server
	image     *analysis.Image
	computing bool
}

// open sets the query's image.
func (q *query) open(id ImageID) (err error) {
	q.image, err = q.Admin.Open(id.decode())
	return err
}

// compute waits for the processor. A handler calls it once it has no more to ask of the fabric.
func (q *query) compute() error {
	err := q.server.processor.Acquire(q.ctx, 1)
	q.computing = err == nil
	return err
}

func (q *query) finish() {
	if q.computing {
		q.server.processor.Release(1)
	}
}

// serveTable routes an operation to its handler.
func serveTable[Request, Record any](s *Server, op Operation[Request, Record], handler func(*query, Request) ([]Record, error)) {
	s.routes[op.attribute] = route{op.method, func(q *query, payload []byte, reply *frame) error {
		var request Request
		if _, err := binary.Decode(payload, binary.BigEndian, &request); err != nil {
			return fmt.Errorf("%w: the request is cut short", analysis.ErrInvalid)
		}
		records, err := handler(q, request)
		if err != nil {
			return err
		}
		return op.encode(records, reply)
	}}
}

// serveOne is serveTable for an operation with one record.
func serveOne[Request, Record any](s *Server, op Operation[Request, Record], handler func(*query, Request, *Record) error) {
	serveTable(s, op, func(q *query, request Request) ([]Record, error) {
		records := make([]Record, 1)
		return records, handler(q, request, &records[0])
	})
}
