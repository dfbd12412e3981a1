package ibsim

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"pmdaib/mad"
)

// maxClients bounds the clients attached at once. Real ibsim takes ten.
const maxClients = 128

// maxWakeUp bounds the time for which the server polls before a reply is due.
const maxWakeUp = 40 * time.Microsecond

// Handler is a fabric that a Server can offer.
type Handler interface {
	// Accept attaches a new client, whose replies the endpoint puts in replies.
	Accept(client Client, replies *Queue) (Endpoint, error)
}

// Client describes a program that attaches.
type Client struct {
	// Node is where it wants to attach. Empty leaves the choice to the fabric.
	Node string
	// Native is set for a Conn, which takes long messages whole and keeps its
	// own deadlines. Other clients wait for the fabric to report a timeout.
	Native bool
}

// Endpoint is the port at which one client is attached. The server calls it
// from one goroutine, and it must not block.
type Endpoint interface {
	// Node returns the name of the node.
	Node() string
	Vendor() (Vendor, error)
	NodeInfo() (mad.NodeInfo, error)
	// PortInfo describes one of the node's ports. Zero means the client's own.
	PortInfo(port uint8) (mad.PortInfo, error)
	// PKeys returns the first block of the port's P_Key table.
	PKeys() ([64]byte, error)
	// SetSM says whether the client is a subnet manager.
	SetSM(isSM bool) error
	// Serve handles requests that arrived at now.
	Serve(requests []Packet, now time.Time)
	Close() error
}

// Proxy is an Endpoint whose replies arrive later, from another simulator.
type Proxy interface {
	// Socket returns the descriptor that is readable when replies have arrived.
	Socket() int
	// Collect queues the replies that have arrived.
	Collect(now time.Time)
}

// Server offers a Handler on ibsim's sockets. One goroutine does all the work,
// and a client that stops reading holds up only itself.
type Server struct {
	name    string
	handler Handler
	control int
	// stop is an eventfd, which Close writes to end the goroutine.
	stop int
	done chan error

	sessions []*session
	incoming *batch
	polled   []unix.PollFd
	wakeUp   time.Duration // how late a sleep ends, on average
}

// Listen starts serving under a name, as IBSIM_SOCKNAME and --ibsim take it.
func Listen(name string, handler Handler) (*Server, error) {
	control, err := bindSocket(address(name, "ctl"))
	if err != nil {
		return nil, fmt.Errorf("serve ibsim socket %q: %w", name, err)
	}
	stop, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("eventfd: %w", err), unix.Close(control))
	}
	s := &Server{name: name, handler: handler, control: control, stop: stop, done: make(chan error), incoming: newBatch()}
	go func() { s.done <- s.run() }()
	return s, nil
}

// Close detaches every client and ends the server. Call it once.
func (s *Server) Close() error {
	if _, err := unix.Write(s.stop, []byte{1, 0, 0, 0, 0, 0, 0, 1}); err != nil {
		return err
	}
	err := <-s.done
	for _, session := range s.sessions {
		session.close()
	}
	return errors.Join(err, unix.Close(s.control), unix.Close(s.stop))
}

func (s *Server) run() error {
	// Go's timers are too coarse for a round trip of microseconds. ppoll's are
	// not, on a thread that has given up the default 50 µs of timer slack.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := unix.Prctl(unix.PR_SET_TIMERSLACK, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("set timer slack: %w", err)
	}
	defer func() { _ = unix.Prctl(unix.PR_SET_TIMERSLACK, 0, 0, 0, 0) }()

	for {
		if err := s.wait(); err != nil && !errors.Is(err, unix.EINTR) {
			return fmt.Errorf("ppoll: %w", err)
		}
		if s.polled[0].Revents != 0 {
			return nil
		}
		now := time.Now()
		for i, session := range s.sessions {
			events := s.polled[2+2*i:]
			if events[0].Revents&^unix.POLLOUT != 0 {
				session.receive(s.incoming, now)
			}
			if events[1].Revents != 0 {
				session.proxy.Collect(now)
			}
			session.flush(now)
		}
		if s.polled[1].Revents != 0 {
			s.answerControl()
		}
		s.dropGone()
	}
}

// wait sleeps until a socket is ready or a reply is due. It polls the stop and
// control descriptors, then each session's own socket and that of its proxy.
func (s *Server) wait() error {
	s.polled = append(s.polled[:0], pollFor(s.stop, unix.POLLIN), pollFor(s.control, unix.POLLIN))
	var first time.Time
	for _, session := range s.sessions {
		events, upstream := int16(unix.POLLIN), -1
		if session.blocked() {
			events |= unix.POLLOUT
		} else if due, ok := session.replies.NextDue(); ok && (first.IsZero() || due.Before(first)) {
			first = due
		}
		if session.proxy != nil {
			upstream = session.proxy.Socket()
		}
		s.polled = append(s.polled, pollFor(session.fd, events), pollFor(upstream, unix.POLLIN))
	}
	if first.IsZero() {
		_, err := unix.Ppoll(s.polled, nil, nil)
		return err
	}
	// Waking takes time, so sleep that much less, and poll through what is left.
	alarm := first.Add(-s.wakeUp)
	sleep := max(0, time.Until(alarm))
	ready, err := unix.Ppoll(s.polled, new(unix.NsecToTimespec(sleep.Nanoseconds())), nil)
	if ready == 0 && sleep > 0 {
		s.wakeUp += (min(time.Since(alarm), maxWakeUp) - s.wakeUp) / 8
	}
	return err
}

func pollFor(fd int, events int16) unix.PollFd {
	return unix.PollFd{Fd: int32(fd), Events: events}
}

func (s *Server) dropGone() {
	s.sessions = slices.DeleteFunc(s.sessions, func(session *session) bool {
		if session.gone {
			session.close()
		}
		return session.gone
	})
}

func (s *Server) answerControl() {
	var request control
	size, from, err := unix.Recvfrom(s.control, request[:], 0)
	sender, named := from.(*unix.SockaddrUnix)
	if err != nil || size != controlSize || !request.valid() || !named {
		return
	}
	sender.Name += "\x00" // Recvfrom drops the final NUL
	kind := request.call()
	data, err := s.perform(&request, sender.Name)
	if err != nil {
		kind, data = callFailed, [64]byte{}
	}
	reply := newControl(kind, request.slot(), data)
	_ = unix.Sendto(s.control, reply[:], 0, sender) // a client that has gone needs no reply
}

func (s *Server) perform(request *control, sender string) ([64]byte, error) {
	data := request.data()
	if request.call() == callConnect {
		return s.connect(decodeGreeting(data))
	}
	// A client that has closed its data socket may already have lost its slot to another.
	session := s.session(request.slot())
	if session == nil || sender != numberedAddress(s.name, "ctl", session.clientID).Name {
		return *data, unix.ENOTCONN
	}
	switch request.call() {
	case callDisconnect:
		session.gone = true
		s.dropGone()
		return *data, nil
	case callVendor:
		vendor, err := session.endpoint.Vendor()
		return vendor.encode(), err
	case callNodeInfo:
		return session.endpoint.NodeInfo()
	case callPortInfo:
		return session.endpoint.PortInfo(data[0])
	case callPKeys:
		return session.endpoint.PKeys()
	case callSetSM:
		return *data, session.endpoint.SetSM([4]byte(data[:]) != [4]byte{})
	default:
		return *data, errors.ErrUnsupported
	}
}

func (s *Server) session(slot uint32) *session {
	for _, session := range s.sessions {
		if session.slot == slot {
			return session
		}
	}
	return nil
}

func (s *Server) connect(hello greeting) ([64]byte, error) {
	// A killed client says nothing, but its socket can no longer be reached.
	for _, session := range s.sessions {
		session.gone = session.gone || session.clientID == hello.id || session.dial(s.name) != nil
	}
	s.dropGone()
	if len(s.sessions) == maxClients {
		return [64]byte{}, unix.EUSERS
	}
	session, err := s.openInFreeSlot(hello)
	if err != nil {
		return [64]byte{}, err
	}
	s.sessions = append(s.sessions, session)
	welcome := greeting{id: session.slot, node: session.endpoint.Node()}
	if session.native {
		welcome.tables = wholeTablesGranted
	}
	return welcome.encode(), nil
}

// openInFreeSlot passes over a slot whose socket is still bound, as it is while
// a child of this process is between fork and exec.
func (s *Server) openInFreeSlot(hello greeting) (*session, error) {
	for slot := uint32(0); ; slot++ {
		if s.session(slot) != nil {
			continue
		}
		if session, err := openSession(s.name, slot, hello, s.handler); !errors.Is(err, unix.EADDRINUSE) {
			return session, err
		}
	}
}
