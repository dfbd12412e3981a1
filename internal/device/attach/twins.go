package attach

import (
	"errors"
	"sync"

	"pmdaib/mad"
)

// twins is one port that two files carry: SMPs on one, the rest on the other.
// A goroutine for each, ended by Close, waits in its Receive.
type twins struct {
	general, smp mad.Transport

	arrivals  chan arrival
	lent      chan<- struct{} // tells a receiver that its packets are free again
	closed    chan struct{}
	closing   sync.Once
	receivers sync.WaitGroup
}

type arrival struct {
	packets []mad.Packet
	err     error
	free    chan<- struct{}
}

func joinTwins(general, smp mad.Transport) *twins {
	t := &twins{general: general, smp: smp, arrivals: make(chan arrival), closed: make(chan struct{})}
	t.receivers.Go(func() { t.forward(general) })
	t.receivers.Go(func() { t.forward(smp) })
	return t
}

func (t *twins) forward(from mad.Transport) {
	free := make(chan struct{}, 1)
	for {
		packets, err := from.Receive()
		select {
		case t.arrivals <- arrival{packets, err, free}:
		case <-t.closed:
			return
		}
		select {
		case <-free:
		case <-t.closed:
			return
		}
	}
}

func (t *twins) Receive() ([]mad.Packet, error) {
	if t.lent != nil {
		t.lent <- struct{}{}
		t.lent = nil
	}
	select {
	case a := <-t.arrivals:
		t.lent = a.free
		return a.packets, a.err
	case <-t.closed:
		return nil, mad.ErrClosed
	}
}

func (t *twins) Send(packets []mad.Packet) (sent int, err error) {
	for sent < len(packets) && err == nil {
		to, end := t.carrier(&packets[sent]), sent+1
		for end < len(packets) && t.carrier(&packets[end]) == to {
			end++
		}
		var n int
		n, err = to.Send(packets[sent:end])
		sent += n
	}
	return sent, err
}

func (t *twins) carrier(packet *mad.Packet) mad.Transport {
	if header, _ := mad.ParseHeader(packet.Data); header.Class.IsSMP() {
		return t.smp
	}
	return t.general
}

func (t *twins) Close() (err error) {
	t.closing.Do(func() {
		close(t.closed)
		err = errors.Join(t.general.Close(), t.smp.Close())
		t.receivers.Wait()
	})
	return err
}
