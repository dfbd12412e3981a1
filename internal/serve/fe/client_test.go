package fe

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/analysis"
	"pmdaib/mad"
)

// foreign returns a client of a server that is not pmdaib: it sends a notice
// before each reply, and signs nothing.
func foreign(t *testing.T, answer func(reply *frame)) *Client {
	near, far := net.Pipe()
	var serving sync.WaitGroup
	serving.Go(func() {
		for {
			reply, err := readFrame(far, MaxRequestSize)
			if err != nil {
				return
			}
			const methodReport = 0x06
			notice := &frame{header: header{Class: mad.ClassSA, Method: methodReport, TID: reply.TID}, payload: make([]byte, 96)}
			reply.Method = reply.Method.Response()
			answer(reply)
			if notice.writeTo(far) != nil || reply.writeTo(far) != nil {
				return
			}
		}
	})
	t.Cleanup(func() {
		near.Close()
		serving.Wait()
	})
	return &Client{conn: near}
}

func TestAForeignServersLongerRecordsAreNoExtension(t *testing.T) {
	client := foreign(t, func(reply *frame) { reply.Stride, reply.payload = 26, bytes.Repeat([]byte{1}, 2*208) })
	rows, err := FocusPorts.Table(t.Context(), client, FocusRequest{})
	require.NoError(t, err)
	require.Len(t, rows, 2)
	assert.False(t, client.Native())
	assert.EqualValues(t, 0x01010101, rows[1].LID)
	assert.Zero(t, rows[1].Doubts)
}

func TestAForeignServersFaultsAreErrors(t *testing.T) {
	for want, answer := range map[error]func(*frame){
		analysis.ErrNoGroup:      func(reply *frame) { reply.Status = 0x0B00 },
		mad.StatusBusy:           func(reply *frame) { reply.Status = mad.StatusBusy },
		mad.ErrMalformed:         func(reply *frame) { reply.Stride, reply.payload = 12, make([]byte, 100) },
		context.DeadlineExceeded: func(reply *frame) { reply.TID++ },
	} {
		wait := patience
		if want == context.DeadlineExceeded { //nolint:errorlint // a key of the table
			wait = 20 * time.Millisecond
		}
		ctx, cancel := context.WithTimeout(t.Context(), wait)
		require.ErrorIs(t, second(GroupConfig.Table(ctx, foreign(t, answer), GroupRequest{})), want)
		cancel()
	}
}

func TestAReplyOfAnImpossibleSizeIsRefused(t *testing.T) {
	whole := bytesOf(t, &frame{payload: make([]byte, 100)})
	for _, size := range []uint32{headerSize - 1, maxReplySize + 1} {
		announcement := binary.BigEndian.AppendUint32(whole[:4:4], size)
		require.ErrorIs(t, second(readFrame(bytes.NewReader(announcement), maxReplySize)), ErrBadFrame)
	}
	require.ErrorIs(t, second(readFrame(bytes.NewReader(whole[:len(whole)-1]), maxReplySize)), io.ErrUnexpectedEOF)
}

func TestRecordsHaveOmniPathsSizes(t *testing.T) {
	assert.Equal(t, headerSize, binary.Size(header{}))
	for _, c := range [][2]int{
		{ClassPortInfo.size, binary.Size(ClassInfo{})},
		{GroupInfo.size, binary.Size(GroupStatistics{}) - 8},
		{GroupConfig.size, binary.Size(Member{})},
		{PortCounters.size, binary.Size(Counters{}) - binary.Size(ExactCounters{})},
		{ClearPortCounters.size, binary.Size(Clear{})},
		{PMConfig.size, binary.Size(Settings{}) - 8},
		{FocusPorts.size, binary.Size(FocusRow{}) - 10},
		{ImageInfo.size, binary.Size(ImageSummary{})},
		{VFInfo.size, binary.Size(VFStatistics{}) - 4},
		{VFPortCounters.size, binary.Size(VFCounters{}) - binary.Size(ExactCounters{}) - 8},
		{ClearVFCounters.size, binary.Size(VFClear{})},
		{92, binary.Size(FocusRequest{})}, {100, binary.Size(VFFocusRequest{})},
	} {
		assert.Equal(t, c[0], c[1])
	}
}

func TestNamesStayText(t *testing.T) {
	assert.Equal(t, "a?[2J b", NameOf("a\x1b[2J\nb").String())
	assert.Equal(t, "?x", Name{0x1b, 'x'}.String())
	full := string(bytes.Repeat([]byte("n"), 64))
	assert.Equal(t, full, NameOf(full+"more").String())
	assert.Equal(t, full[1:], NameOf(full[1:]+"é").String())
}

func FuzzReply(f *testing.F) {
	f.Add(bytesOf(f, &frame{header: header{Method: mad.MethodGetTableResp, Stride: 25}, payload: make([]byte, 400)}))
	f.Add(bytesOf(f, &frame{header: header{Method: mad.MethodGetResp, Key: [8]byte([]byte(signature))}, payload: make([]byte, 300)}))
	f.Fuzz(func(t *testing.T, data []byte) {
		reply, err := readFrame(bytes.NewReader(data), maxReplySize)
		if err != nil {
			return
		}
		rows, _ := FocusPorts.decode(reply)
		counters, _ := PortCounters.decode(reply)
		require.LessOrEqual(t, max(len(rows), len(counters))*FocusPorts.size, len(data))
	})
}
