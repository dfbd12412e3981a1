package attach

import (
	"time"

	"pmdaib/mad"
)

// spoolSize is several times the SMPs that a client has in flight by default.
const spoolSize = 64

// spool sends from a goroutine of its own, ended by Close.
//
// The kernel answers an SMP for the local port inside the write, by a firmware
// command. Where firmware hangs, that takes a minute. Where the command fails,
// so does the write, with EINVAL. The spool turns both into an unanswered
// query, which is how any other node's failure looks.
type spool struct {
	mad.Transport
	queue        chan spooled
	closed, done chan struct{}
}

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
			if time.Now().After(next.expires) {
				continue
			}
			packets[0] = next.packet
			packets[0].Data = next.data[:]
			_, _ = s.Transport.Send(packets) // Receive reports a device that has gone
		case <-s.closed:
			return
		}
	}
}

func (s *spool) Close() error {
	close(s.closed)
	err := s.Transport.Close()
	<-s.done
	return err
}
