package mad

import (
	"bytes"
	"encoding/hex"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRequestsOnTheWire(t *testing.T) {
	options := Options{MKey: 0x1122334455667788, PKeyIndex: 3, Manager: func() (LID, uint8) { return 9, 2 }}
	for name, test := range map[string]struct {
		request Request
		to      Address
		bytes   map[int]string // all but the transaction id; the rest is zeros
	}{
		"directed": {
			DirectedGet("\x02\x11", AttrPortInfo, 5), Address{LID: 0xffff},
			map[int]string{0: "0181010100000002", 16: "0015000000000005", 24: "1122334455667788ffffffff", 128: "000211"},
		},
		"by LID": {
			SMPGet(7, AttrNodeInfo, 0), Address{LID: 7},
			map[int]string{0: "01010101", 16: "0011", 24: "1122334455667788"},
		},
		"counters": {
			PortCountersExtended.Get(7, 33), Address{LID: 7, PKeyIndex: 3, QP: 1, QKey: 0x80010000},
			map[int]string{0: "01040101", 16: "001d", 64: "0021"},
		},
		"subnet administration": {
			NodeByPortGUID(0x0102030405060708), Address{LID: 9, SL: 2, PKeyIndex: 3, QP: 1, QKey: 0x80010000},
			map[int]string{0: "01030201", 16: "0011", 48: "0000000000000100", 80: "0102030405060708"},
		},
	} {
		scripted(t, options, echo, func(t *testing.T, client *Client, w *wire) {
			mustDo(t, client, test.request)
			got, want := w.sent()[0], make([]byte, Size)
			copy(want[12:16], got.Data[12:])
			for offset, digits := range test.bytes {
				_, err := hex.Decode(want[offset:], []byte(digits))
				require.NoError(t, err)
			}
			assert.Equal(t, want, got.Data, name)
			assert.Equal(t, test.to, got.Address, name)
		})
	}
}

func TestImpossibleRequestsAreNotSent(t *testing.T) {
	scripted(t, Options{}, echo, func(t *testing.T, client *Client, w *wire) {
		assert.Equal(t, []error{ErrNoLID, ErrNoLID, ErrNoSM, ErrTooLong, ErrTooLong}, doAll(t, client, []Request{
			PortCounters.Get(0, 1),
			SMPGet(PermissiveLID, AttrNodeInfo, 0),
			NodeByLID(1),
			DirectedGet(Route(strings.Repeat("\x01", MaxHops+1)), AttrNodeInfo, 0),
			{Class: ClassSMP, LID: 1, Data: make([]byte, SMPDataSize+1)},
		}))
		assert.Empty(t, w.sent())
	})
}

func atSM(request Request) Request {
	request.LID = 1
	return request
}

func TestKeysInRepliesAreBlanked(t *testing.T) {
	ones := bytes.Repeat([]byte{0xff}, 3*72)
	script := func(s sent) {
		mad := s.response(0, ones...)
		if s.Method == MethodGetTable {
			mad = append(mad[:SADataOffset], ones...)
			SAStride.Set(mad, 72/8)
		}
		s.wire.deliver(0, Packet{Data: mad})
	}
	scripted(t, Options{}, script, func(t *testing.T, client *Client, _ *wire) {
		for _, test := range []struct {
			request Request
			keys    []int
		}{
			{SMPGet(1, AttrPortInfo, 0), []int{0}},
			{DirectedGet("", AttrSMInfo, 0), []int{8}},
			{atSM(PortInfoRecordOf(1, 1)), []int{4}},
			{atSM(SAGetTable(AttrPortInfoRecord, 0, nil)), []int{4, 76, 148}},
			{atSM(SAGetTable(AttrSMInfoRecord, 0, nil)), []int{12, 84, 156}},
			{RcvErrorDetails.Get(1, 1), nil}, // has PortInfo's number, in another class
		} {
			got := mustDo(t, client, test.request).Data
			want := bytes.Clone(ones[:len(got)])
			for _, offset := range test.keys {
				clear(want[offset : offset+8])
			}
			assert.Equal(t, want, got, "attribute %#x", test.request.Attribute)
		}
	})
}

func TestTables(t *testing.T) {
	table := func(s sent, records int) []byte {
		mad := slices.Concat(s.response(0)[:SADataOffset], make([]byte, 112*records))
		SAStride.Set(mad, uint64(min(records, 1)*112/8))
		return mad
	}
	script := func(s sent) {
		s.wire.deliver(0, []Packet{
			{Data: table(s, 1000)}, {Data: table(s, 0)}, {Data: s.response(StatusNoRecords)}, {Data: table(s, 1), Truncated: true},
		}[s.number])
	}
	scripted(t, Options{}, script, func(t *testing.T, client *Client, _ *wire) {
		request := atSM(SAGetTable(AttrNodeRecord, 0, nil))
		for _, want := range []int{1000, 0, 0} {
			reply := mustDo(t, client, request)
			assert.Len(t, slices.Collect(reply.Records(NodeRecordSize)), want)
			assert.Empty(t, slices.Collect(reply.Records(113)), "records shorter than asked for")
		}
		_, err := client.Do(t.Context(), request)
		assert.ErrorIs(t, err, ErrTruncated)
	})
}

func TestBadRepliesAreErrorsOrIgnored(t *testing.T) {
	flip := func(offset int, bits byte) func([]byte) []byte {
		return func(mad []byte) []byte { mad[offset] ^= bits; return mad }
	}
	for name, test := range map[string]struct {
		spoil func([]byte) []byte
		want  error
	}{
		"cut short":         {func(mad []byte) []byte { return mad[:100] }, ErrMalformed},
		"no header":         {func(mad []byte) []byte { return mad[:20] }, ErrTimeout},
		"another attribute": {flip(17, 1), ErrMalformed},
		"another class":     {flip(1, 1), ErrTimeout},
		"another id":        {flip(12, 0x80), ErrTimeout},
		"a request":         {flip(3, 0x80), ErrTimeout},
		"refused":           {flip(5, 0x0c), StatusUnsupportedAttribute},
	} {
		script := func(s sent) { s.wire.deliver(0, Packet{Data: test.spoil(s.response(0))}) }
		scripted(t, Options{}, script, func(t *testing.T, client *Client, _ *wire) {
			assert.Equal(t, []error{test.want}, doAll(t, client, []Request{PortCounters.Get(1, 1)}), name)
		})
	}
}

// FuzzReply answers with any bytes, under the right class and transaction id.
func FuzzReply(f *testing.F) {
	requests := []Request{
		PortCounters.Get(1, 1), DirectedGet("", AttrPortInfo, 0), SMPGet(1, AttrSMInfo, 0), atSM(PortInfoRecordOf(1, 1)),
		atSM(SAGetTable(AttrPortInfoRecord, 0, nil)), atSM(SAGetTable(AttrSMInfoRecord, 0, nil)),
	}
	for i, request := range requests {
		for _, status := range []Status{0, StatusBusy, StatusRedirect} {
			for _, size := range []int{HeaderSize, SADataOffset + 9, Size, 3 * Size} {
				mad := bytes.Repeat([]byte{0, 9}, size)[:size]
				Header{Method: request.Method.Response(), Status: status, Attribute: request.Attribute}.Put(mad)
				f.Add(uint8(i), mad)
			}
		}
	}
	f.Fuzz(func(t *testing.T, which uint8, data []byte) {
		script := func(s sent) {
			mad := bytes.Clone(data)
			if len(mad) >= HeaderSize {
				mad[1] = byte(s.Class)
				copy(mad[8:16], s.Data[8:])
			}
			s.wire.deliver(0, Packet{Data: mad})
		}
		scripted(t, Options{}, script, func(t *testing.T, client *Client, w *wire) {
			reply, err := client.Do(t.Context(), requests[int(which)%len(requests)])
			assert.Less(t, len(w.sent()), 250)
			if err != nil {
				return
			}
			assert.True(t, reply.wantsTable() || len(reply.Data) >= SMPDataSize)
			for record := range reply.Records(SMInfoRecordSize) {
				assert.GreaterOrEqual(t, len(record), SMInfoRecordSize)
			}
		})
	})
}

func TestSeveralNodeRecordsCountAsOneOnlyIfTheyAreOnePorts(t *testing.T) {
	const stride = 112
	record := func(guid uint64, number uint64) []byte {
		data := make([]byte, stride)
		RecordLID.Set(data, 5)
		InRecord(NodePortGUID).Set(data, guid)
		InRecord(NodeLocalPort).Set(data, number)
		return data
	}
	for name, c := range map[string]struct {
		table  []byte
		status Status
		want   error
	}{
		"planes":          {slices.Concat(record(7, 1), record(7, 2), record(7, 3), record(7, 4)), 0, nil},
		"two nodes":       {slices.Concat(record(7, 1), record(8, 1)), 0, StatusTooManyRecords},
		"gone by then":    {nil, 0, StatusNoRecords},
		"said to be gone": {nil, StatusNoRecords, StatusNoRecords},
		"refused again":   {nil, StatusTooManyRecords, StatusTooManyRecords},
	} {
		script := func(s sent) {
			if s.Method == MethodGet {
				s.answer(StatusTooManyRecords)
				return
			}
			table := slices.Concat(s.response(c.status)[:SADataOffset], c.table)
			SAStride.Set(table, stride/8)
			s.wire.deliver(roundTripTime, Packet{Data: table})
		}
		scripted(t, Options{}, script, func(t *testing.T, client *Client, w *wire) {
			reply, err := client.Do(t.Context(), atSM(NodeByLID(5)))
			require.ErrorIs(t, err, c.want, name)
			assert.Len(t, w.sent(), 2, name)
			if err == nil {
				assert.Equal(t, append(record(7, 1), make([]byte, SADataSize-stride)...), reply.Data)
			}
			_, err = client.Do(t.Context(), atSM(SAGet(AttrNodeRecord, 0, nil)))
			assert.ErrorIs(t, err, StatusTooManyRecords, "a query that is passed on for another program keeps the SA's answer")
		})
	}
}
