package attach

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"pmdaib/mad"
)

// spoolSize is several times the SMPs that a client has in flight by default.
const spoolSize = 64

// spool sends from a goroutine of its own, ended by Close.
//
// The kernel answers an SMP for the local port inside the write, by a firmware
// command. Where firmware hangs, that takes a minute. Where the command fails,
// so does the write, with EINVAL. The spool turns both into an unanswered
// query, which is how any other node's failure looks, and keeps the cause.
type spool struct {
	mad.Transport
	queue        chan spooled
	closed, done chan struct{}
	// failure holds why the last write failed, or nil.
	failure atomic.Pointer[error]
}

// errSMPsForbidden stands for EPERM from a write. mlx5 gives it for every SMP that
// would leave a port whose firmware has no SMI, although registering on QP0 succeeds.
var errSMPsForbidden = fmt.Errorf("%w: the adapter's firmware gives this host no use of QP0", mad.ErrNoSMI)

type spooled struct {
	packet  mad.Packet
	data    [mad.Size]byte
	expires time.Time
}

func newSpool(transport mad.Transport) *spool {
	s := &spool{Transport: transport, queue: make(chan spooled, spoolSize), closed: make(chan struct{}), done: make(chan struct{})}
	go s.drain()
	return s
}

func (s *spool) Send(packets []mad.Packet) (int, error) {
	for _, packet := range packets {
		next := spooled{packet: packet, expires: time.Now().Add(packet.Timeout)}
		copy(next.data[:], packet.Data)
		next.packet.Data = nil
		select {
		case s.queue <- next:
		default:
		}
	}
	return len(packets), nil
}

func (s *spool) drain() {
	defer close(s.done)
	var next spooled
	packets := make([]mad.Packet, 1)
	for {
		select {
		case next = <-s.queue:
			// Expired packets are dropped, so that the end of a hang does not release a burst.
			// So are those that are sure to be refused, as the driver logs a warning for each.
			if time.Now().After(next.expires) || errors.Is(s.fault(), mad.ErrNoSMI) {
				continue
			}
			packets[0] = next.packet
			packets[0].Data = next.data[:]
			_, err := s.Transport.Send(packets)
			s.note(err)
		case <-s.closed:
			return
		}
	}
}

func (s *spool) note(err error) {
	switch {
	case err == nil:
		s.failure.Store(nil)
	case errors.Is(err, unix.EPERM):
		s.failure.Store(&errSMPsForbidden)
	case errors.Is(err, unix.EINVAL):
		// The kernel does not pass on why the firmware has turned the command down.
		s.failure.Store(new(fmt.Errorf("the adapter fails to send an SMP: %w; either the port wants another M_Key, or its firmware is at fault", err)))
	default:
		s.failure.Store(new(fmt.Errorf("the adapter fails to send an SMP: %w", err)))
	}
}

func (s *spool) fault() error {
	if failure := s.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}

func (s *spool) Close() error {
	close(s.closed)
	err := s.Transport.Close()
	<-s.done
	return err
}
