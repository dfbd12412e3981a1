package ibsim

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"pmdaib/mad"
)

// session is the server's side of one client's data socket.
type session struct {
	slot, clientID uint32
	fd             int
	native         bool
	gone           bool
	endpoint       Endpoint
	proxy          Proxy // nil unless the endpoint is one
	replies        Queue

	// outgoing.packets[sent:staged] are due, but the socket has not taken them.
	outgoing     *batch
	sent, staged int
	// rest is what remains to be staged of a long message.
	rest []byte
}

func openSession(name string, slot uint32, hello greeting, handler Handler) (*session, error) {
	fd, err := bindSocket(numberedAddress(name, "out", slot))
	if err != nil {
		return nil, err
	}
	s := &session{slot: slot, clientID: hello.id, fd: fd, native: hello.tables == wholeTablesWanted, outgoing: newBatch()}
	err = s.dial(name)
	if err == nil {
		s.endpoint, err = handler.Accept(Client{Node: hello.node, Native: s.native}, &s.replies)
	}
	if err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	// A proxy passes on tables that have been cut already.
	if proxy, ok := s.endpoint.(Proxy); ok {
		s.proxy, s.native = proxy, false
	}
	return s, nil
}

func (s *session) dial(name string) error {
	return unix.Connect(s.fd, numberedAddress(name, "in", s.clientID))
}

func (s *session) close() {
	s.replies.Drain()
	_ = s.endpoint.Close()
	_ = unix.Close(s.fd)
}

func (s *session) blocked() bool { return s.sent < s.staged }

func (s *session) receive(incoming *batch, now time.Time) {
	requests, err := incoming.receive(s.fd)
	s.check(err)
	s.endpoint.Serve(requests, now)
}

// flush sends the replies that are due, as far as the client has room.
func (s *session) flush(now time.Time) {
	for !s.gone {
		if !s.blocked() {
			s.stage(now)
		}
		if s.staged == 0 {
			return
		}
		count, err := s.outgoing.send(s.fd, s.sent, s.staged)
		if err != nil {
			s.check(err)
			return
		}
		s.sent += count
	}
}

func (s *session) check(err error) {
	if err != nil && !errors.Is(err, unix.EAGAIN) {
		s.gone = true
	}
}

func (s *session) stage(now time.Time) {
	for s.sent, s.staged = 0, 0; s.staged < batchSize; s.staged++ {
		packet := &s.outgoing.packets[s.staged]
		if len(s.rest) > 0 {
			s.rest = s.rest[copy(packet.MAD()[:], s.rest):]
			continue
		}
		s.rest = nil
		reply := s.replies.Take(now)
		if reply == nil {
			return
		}
		*packet = reply.Packet
		if s.native && len(reply.Long) > mad.Size {
			packet.SetHeader(packet.Path(), len(reply.Long))
			s.rest = reply.Long[mad.Size:]
		}
		reply.Long = nil
	}
}
