package kernel

import (
	"cmp"
	"encoding/binary"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"pmdaib/mad"
	"pmdaib/umad"
)

func testUmad(t *testing.T) {
	plug(t)
	t.Run("no QP0", testNoQP0)
	t.Run("the kernel's own refusal", testRefusal)
	t.Run("close", testClose)
	t.Run("notices", testNotices)
	t.Run("answered", func(t *testing.T) {
		respond(t)
		t.Run("exchange", testExchange)
		t.Run("batches", testBatches)
		t.Run("a bad packet in a batch", testBadPacket)
		t.Run("timeout", testTimeout)
		t.Run("tables", testTables)
		t.Run("allocation", testAllocation)
	})
	t.Run("removal", testRemoval)
}

func open(t *testing.T) *umad.Port {
	port, err := umad.Open(umadPath, umad.Options{GID: &ownGID})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, port.Close()) })
	return port
}

func newClient(t *testing.T) *mad.Client {
	client := mad.NewClient(open(t), mad.Options{Timeout: patience})
	t.Cleanup(func() { assert.NoError(t, client.Close()) })
	return client
}

// queries returns counter queries whose transaction ids count from first.
func queries(first, count int) []mad.Packet {
	packets := make([]mad.Packet, count)
	for i := range packets {
		packets[i] = mad.Packet{Address: mad.Address{QP: 1, QKey: mad.DefaultQKey}, Data: make([]byte, mad.Size), Timeout: patience}
		mad.Header{Class: mad.ClassPMA, Method: mad.MethodGet, TID: uint64(first + i), Attribute: mad.AttrPortCounters}.Put(packets[i].Data)
	}
	return packets
}

func ignored(packet *mad.Packet, timeout time.Duration) {
	binary.BigEndian.PutUint32(packet.Data[20:], ignoreMe)
	packet.Timeout = timeout
}

func send(t *testing.T, port *umad.Port, packets []mad.Packet) {
	sent, err := port.Send(packets)
	require.NoError(t, err)
	require.Len(t, packets, sent)
}

// receive returns the transaction ids of so many answers and losses.
func receive(t *testing.T, port *umad.Port, count int) (answered, lost []int) {
	for len(answered)+len(lost) < count {
		packets, err := port.Receive()
		require.NoError(t, err)
		for _, packet := range packets {
			header, ok := mad.ParseHeader(packet.Data)
			require.True(t, ok)
			if tid := int(uint32(header.TID)); packet.Lost {
				lost = append(lost, tid)
			} else {
				require.Len(t, packet.Data, mad.Size)
				answered = append(answered, tid)
			}
		}
	}
	return answered, lost
}

// packetsReceived counts what has reached the port, which hears both ends.
func packetsReceived(t *testing.T) uint64 { return hwCounters(t)["rcvd_pkts"] }

func testNoQP0(t *testing.T) {
	port := open(t)
	assert.True(t, port.Carries(mad.ClassPMA))
	assert.True(t, port.Carries(mad.ClassSA))
	assert.False(t, port.Carries(mad.ClassDirectedSMP))
	_, err := newClient(t).Do(t.Context(), mad.DirectedGet("", mad.AttrNodeInfo, 0))
	assert.ErrorIs(t, err, mad.ErrNoSMI)
}

func testRefusal(t *testing.T) {
	_, err := newClient(t).Do(t.Context(), mad.PMAGet(1, mad.AttrPortCounters, 1))
	assert.ErrorIs(t, err, mad.StatusUnsupportedAttribute)
}

func blockInReceive(port *umad.Port) <-chan error {
	result := make(chan error, 1)
	go func() {
		_, err := port.Receive()
		result <- err
	}()
	time.Sleep(poll) // either order must work, and this makes the harder one likely
	return result
}

func testClose(t *testing.T) {
	port := open(t)
	result := blockInReceive(port)
	require.NoError(t, port.Close())
	assert.ErrorIs(t, <-result, mad.ErrClosed)
	_, err := port.Send(queries(1, 1))
	assert.ErrorIs(t, err, mad.ErrClosed)
}

func testExchange(t *testing.T) {
	batch, answered := newClient(t).NewBatch(), 0
	for i := range 255 {
		batch.Go(mad.PMAGet(mad.LID(1+i), mad.AttrPortCounters, uint8(i)), func(reply *mad.Reply, err error) {
			if assert.NoError(t, err) && assert.EqualValues(t, i, mad.PortSelect.Get(reply.Data)) {
				answered++
			}
		})
	}
	require.NoError(t, batch.Wait(t.Context()))
	assert.Equal(t, 255, answered)
}

// writeCalls counts the write system calls of this thread.
func writeCalls(t *testing.T) int {
	_, rest, _ := strings.Cut(readFile(t, "/proc/thread-self/io"), "syscw: ")
	calls, err := strconv.Atoi(strings.Fields(rest)[0])
	require.NoError(t, err)
	return calls
}

func testBatches(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	port, packets := open(t), queries(0, 64)
	received, calls := packetsReceived(t), writeCalls(t)
	send(t, port, packets)
	assert.Equal(t, 2, writeCalls(t)-calls)

	require.Eventually(t, func() bool { return packetsReceived(t) >= received+128 }, patience, poll)
	first, err := port.Receive()
	require.NoError(t, err)
	assert.Greater(t, len(first), 1)
	answered, _ := receive(t, port, 64-len(first))
	assert.Len(t, answered, 64-len(first))
}

func testBadPacket(t *testing.T) {
	port, packets := open(t), queries(0, 6)
	ignored(&packets[0], patience)
	copy(packets[2].Data, packets[0].Data) // its id is still in flight
	packets[4].Data = packets[4].Data[:10]

	sent, err := port.Send(packets)
	assert.Equal(t, 2, sent)
	require.ErrorIs(t, err, unix.EINVAL)
	sent, err = port.Send(packets[3:])
	assert.Equal(t, 1, sent)
	require.ErrorContains(t, err, "10 bytes")
	send(t, port, packets[5:])
	answered, _ := receive(t, port, 3)
	assert.ElementsMatch(t, []int{1, 3, 5}, answered)
}

func testTimeout(t *testing.T) {
	port, packets := open(t), queries(0, 5)
	// This timeout must be rounded up to 1 ms, because the kernel reports no loss for a timeout of 0.
	ignored(&packets[1], time.Microsecond)
	ignored(&packets[3], 50*time.Millisecond)
	send(t, port, packets)
	answered, lost := receive(t, port, 5)
	assert.ElementsMatch(t, []int{0, 2, 4}, answered)
	assert.ElementsMatch(t, []int{1, 3}, lost)

	request := mad.PMAGet(1, mad.AttrPortCounters, 1)
	request.Modifier, request.Timeout = ignoreMe, 200*time.Millisecond
	_, err := newClient(t).Do(t.Context(), request)
	assert.ErrorIs(t, err, mad.ErrTimeout)
}

// testTables mixes tables of one segment, two and many with plain replies.
func testTables(t *testing.T) {
	batch, whole := newClient(t).NewBatch(), 0
	sizes := []uint32{1, 25, 26, 125, 12_500}
	for _, size := range sizes {
		request := mad.SAGetTable(mad.AttrLinkRecord, 0, nil)
		request.LID, request.Modifier = 1, size
		batch.Go(request, func(reply *mad.Reply, err error) {
			next := uint64(0)
			for record := range reply.Records(recordSize) {
				if binary.BigEndian.Uint64(record) == next {
					next++
				}
			}
			if assert.NoError(t, err) && assert.EqualValues(t, size, next) && assert.Len(t, reply.Data, int(size)*recordSize) {
				whole++
			}
		})
		batch.Go(mad.PMAGet(1, mad.AttrPortCounters, 1), func(_ *mad.Reply, err error) { assert.NoError(t, err) })
	}
	require.NoError(t, batch.Wait(t.Context()))
	assert.Len(t, sizes, whole)
}

func testAllocation(t *testing.T) {
	port, packets, tid := open(t), queries(0, 16), uint32(0)
	var failure error
	assert.Zero(t, testing.AllocsPerRun(20, func() {
		for i := range packets {
			tid++
			binary.BigEndian.PutUint32(packets[i].Data[12:], tid)
		}
		pending, err := port.Send(packets)
		for pending > 0 && err == nil {
			var replies []mad.Packet
			replies, err = port.Receive()
			pending -= len(replies)
		}
		failure = cmp.Or(failure, err)
	}))
	assert.NoError(t, failure)
}

func testRemoval(t *testing.T) {
	waiting, idle, client := open(t), open(t), newClient(t)
	result := blockInReceive(waiting)
	unplug(t)

	assert.ErrorIs(t, <-result, umad.ErrRemoved)
	_, err := idle.Receive()
	assert.ErrorIs(t, err, umad.ErrRemoved)
	_, err = idle.Send(queries(1, 1))
	assert.ErrorIs(t, err, umad.ErrRemoved)
	_, err = client.Do(t.Context(), mad.PMAGet(1, mad.AttrPortCounters, 1))
	assert.ErrorIs(t, err, umad.ErrRemoved)
	_, err = umad.Open(umadPath, umad.Options{})
	assert.ErrorIs(t, err, unix.ENOENT)

	plug(t)
	testRefusal(t)
}
