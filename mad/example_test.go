package mad_test

import (
	"context"
	"fmt"
	"log"
	"slices"

	"pmdaib/mad"
)

var xmitData = mad.PortCountersExtended.Fields[mad.XmitData]

// fakeSwitch stands in for the port that umad.Open returns. Each of its ports
// has sent 1,000 bytes times the port's number.
type fakeSwitch struct {
	replies chan mad.Packet
	closed  chan struct{}
}

func (s fakeSwitch) Send(packets []mad.Packet) (int, error) {
	for _, packet := range packets {
		reply := slices.Clone(packet.Data)
		header, _ := mad.ParseHeader(reply)
		header.Method = header.Method.Response()
		header.Put(reply)
		counters := reply[mad.DataOffset:]
		xmitData.Set(counters, 1000*mad.PortSelect.Get(counters)/mad.DataUnit)
		select {
		case s.replies <- mad.Packet{Address: packet.Address, Data: reply}:
		default: // Send must never wait.
		}
	}
	return len(packets), nil
}

func (s fakeSwitch) Receive() ([]mad.Packet, error) {
	select {
	case reply := <-s.replies:
		return []mad.Packet{reply}, nil
	case <-s.closed:
		return nil, mad.ErrClosed
	}
}

func (s fakeSwitch) Close() error {
	close(s.closed)
	return nil
}

// A batch reads several ports of a switch at once, within the client's limits.
func Example() {
	transport := fakeSwitch{replies: make(chan mad.Packet, mad.QueriesInFlight), closed: make(chan struct{})}
	client := mad.NewClient(transport, mad.Options{})
	defer client.Close()

	const lid = 7
	var sent [3]uint64
	batch := client.NewBatch()
	for i := range sent {
		port := uint8(i + 1)
		batch.Go(mad.PortCountersExtended.Get(lid, port), func(reply *mad.Reply, err error) {
			if err != nil {
				log.Printf("port %d: %v", port, err)
				return
			}
			sent[i] = xmitData.Get(reply.Data) * mad.DataUnit
		})
	}
	if err := batch.Wait(context.Background()); err != nil {
		log.Panic(err)
	}
	fmt.Println("bytes sent:", sent)
	// Output: bytes sent: [1000 2000 3000]
}
