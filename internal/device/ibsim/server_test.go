package ibsim_test

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"pmdaib/internal/device/ibsim"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/mad"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// echo sends each request back after a delay, with table in its place if set.
type echo struct {
	ibsim.Endpoint
	delay   time.Duration
	table   []byte
	replies *ibsim.Queue
}

func (e echo) Accept(_ ibsim.Client, replies *ibsim.Queue) (ibsim.Endpoint, error) {
	e.replies = replies
	return e, nil
}

func (echo) Node() string { return "echo" }
func (echo) Close() error { return nil }

func (e echo) Serve(requests []ibsim.Packet, now time.Time) {
	for i := range requests {
		reply := e.replies.Add(now.Add(e.delay))
		reply.Packet, reply.Long = requests[i], e.table
		copy(reply.Packet.MAD()[:], e.table)
	}
}

func counterQueries(count int) []mad.Packet {
	packets := make([]mad.Packet, count)
	for i := range packets {
		packets[i] = mad.Packet{Address: mad.Address{LID: 1, QP: 1}, Data: make([]byte, mad.Size)}
		mad.Header{Class: mad.ClassPMA, Method: mad.MethodGet, Attribute: mad.AttrPortCounters, TID: uint64(i)}.Put(packets[i].Data)
		mad.PortSelect.Set(packets[i].Data[mad.DataOffset:], 1)
	}
	return packets
}

// receive expects the replies to counterQueries, in order.
func receive(t testing.TB, conn *ibsim.Conn, count int) {
	for next := 0; next < count; {
		packets, err := conn.Receive()
		if err != nil {
			t.Fatal(err)
		}
		for _, packet := range packets {
			if header, _ := mad.ParseHeader(packet.Data); int(uint32(header.TID)) != next || packet.Lost {
				t.Fatalf("reply %d is %+v", next, packet)
			}
			next++
		}
	}
}

func TestExchangeAllocatesNothing(t *testing.T) {
	conn := ibtest.Serve(t, echo{}).Dial()
	requests := counterQueries(256)
	allocations := testing.AllocsPerRun(50, func() {
		if _, err := conn.Send(requests); err != nil {
			t.Fatal(err)
		}
		receive(t, conn, len(requests))
	})
	assert.Zero(t, allocations)
}

func TestLongTablesArriveWhole(t *testing.T) {
	for _, size := range []int{mad.Size + 1, 2 * mad.Size, 64 * mad.Size, 3_000_001} {
		table := make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{}).Read(table)
		conn := ibtest.Serve(t, echo{table: table}).Dial()
		_, err := conn.Send(counterQueries(2))
		require.NoError(t, err)
		for received := 0; received < 2; {
			packets, err := conn.Receive()
			require.NoError(t, err)
			for _, packet := range packets {
				require.True(t, string(table) == string(packet.Data), "table of %d bytes", size)
				received++
			}
		}
	}
}

func TestClientThatStopsReadingHoldsUpNoOther(t *testing.T) {
	fabric := ibtest.Serve(t, echo{table: make([]byte, 4<<20)})
	_, err := fabric.Dial().Send(counterQueries(8))
	require.NoError(t, err)

	conn := fabric.Dial()
	_, err = conn.Send(counterQueries(1))
	require.NoError(t, err)
	receive(t, conn, 1)
}

func TestCloseEndsReceive(t *testing.T) {
	conn := ibtest.Serve(t, echo{}).Dial()
	failed := make(chan error)
	go func() {
		_, err := conn.Receive()
		failed <- err
	}()
	require.NoError(t, conn.Close())
	assert.ErrorIs(t, <-failed, mad.ErrClosed)
	_, err := conn.Send(counterQueries(1))
	assert.ErrorIs(t, err, mad.ErrClosed)
}

func TestErrorsNameTheirCause(t *testing.T) {
	_, err := ibsim.Dial(ibtest.SocketName(), "")
	assert.ErrorContains(t, err, "no simulator is running")

	fabric := ibtest.Serve(t, echo{})
	_, err = ibsim.Dial(fabric.Name, strings.Repeat("x", 32))
	assert.ErrorContains(t, err, "over 31 bytes")
	_, err = ibsim.Listen(fabric.Name, echo{})
	assert.ErrorContains(t, err, "already in use")
}

// BenchmarkRoundTrip shows how close one exchange comes to the set delay.
func BenchmarkRoundTrip(b *testing.B) {
	for _, delay := range []time.Duration{0, 200 * time.Microsecond} {
		b.Run(delay.String(), func(b *testing.B) {
			conn, request := ibtest.Serve(b, echo{delay: delay}).Dial(), counterQueries(1)
			for b.Loop() {
				_, _ = conn.Send(request)
				receive(b, conn, 1)
			}
		})
	}
}
