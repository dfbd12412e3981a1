package pmda_test

import (
	"bytes"
	"io"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/pcp/pdu"
	"pmdaib/pmda"
)

const null = math.MaxUint32

func message(t pdu.Type, words ...uint32) pdu.Buffer {
	var b pdu.Buffer
	b.Begin(t)
	b.Words(words...)
	b.Seal(0)
	return b
}

func fetch(items ...uint32) pdu.Buffer {
	words := []uint32{0, 0, 0, uint32(len(items))}
	for _, item := range items {
		words = append(words, uint32(toyID(item)))
	}
	return message(pdu.Fetch, words...)
}

func storeU32() pdu.Buffer {
	return message(pdu.Result, 0, 0, 1, uint32(toyID(itemU32)), 1, pdu.Inline, null, 7)
}

func attribute(kind uint32, value string) pdu.Buffer {
	b := append(message(pdu.Attribute, kind), value+"\x00"...)
	b.Seal(0)
	return b
}

func errorPDU(code pmda.Error) pdu.Buffer { return message(pdu.Error, uint32(code)) }

func greeting() pdu.Buffer { return message(pdu.Creds, 1, pdu.Version2) }

// converse plays pmcd, and returns the replies that follow the handshake.
func converse(t testing.TB, handler pmda.Handler, requests ...pdu.Buffer) []pdu.PDU {
	t.Helper()
	var out bytes.Buffer
	require.NoError(t, pmda.Serve(bytes.NewReader(append(greeting(), slices.Concat(requests...)...)), &out, handler))
	var replies []pdu.PDU
	for in := pdu.NewReader(&out, math.MaxInt32); ; {
		reply, err := in.Next()
		if err != nil {
			require.ErrorIs(t, err, io.EOF)
			return replies[1:]
		}
		reply.Body = slices.Clone(reply.Body)
		replies = append(replies, reply)
	}
}

func codeOf(t testing.TB, reply pdu.PDU) pmda.Error {
	t.Helper()
	require.Equal(t, pdu.Error, reply.Type)
	d := pdu.NewDecoder(reply.Body)
	return pmda.Error(d.Int32())
}

func setsOf(t testing.TB, reply pdu.PDU) []pdu.ValueSet {
	t.Helper()
	require.Equal(t, pdu.Result, reply.Type)
	stamp, sets, err := pdu.DecodeResult(reply.Body, nil)
	require.NoError(t, err)
	require.Zero(t, stamp.UnixNano())
	return sets
}

// scripted is the toy with some of its methods replaced.
type scripted struct {
	*toy
	fetch  func(*pmda.FetchRequest, *pmda.Result)
	labels func(*pmda.Labels)
}

func (s scripted) Fetch(request *pmda.FetchRequest, result *pmda.Result) error {
	s.fetch(request, result)
	return nil
}

func (s scripted) Labels(_ pmda.LabelRequest, labels *pmda.Labels) error {
	s.labels(labels)
	return nil
}

func TestBrokenStreamsEndServe(t *testing.T) {
	for stream, want := range map[string]string{
		"":                              "awaiting pmcd's greeting: EOF",
		string(fetch(0)):                "type 0x7003",
		string(greeting()) + "\x00\x00": "unexpected EOF",
		string(greeting()) + string(fetch(0)[:20]):      "unexpected EOF",
		string(greeting()) + string(make([]byte, 12)):   "length 0",
		string(greeting()) + strings.Repeat("\xff", 12): "length -1",
	} {
		assert.ErrorContains(t, pmda.Serve(strings.NewReader(stream), io.Discard, nil), want)
	}
}

func TestBadRequestsFailAlone(t *testing.T) {
	tooLong := func(kind pdu.Type) pdu.Buffer { return message(kind, make([]uint32, pmda.MaxRequest/4)...) }
	u64 := uint32(toyID(itemU64))
	for name, c := range map[string]struct {
		requests []pdu.Buffer
		want     pmda.Error
	}{
		"short fetch":       {[]pdu.Buffer{message(pdu.Fetch, 0, 0, 0, 1<<30)}, pmda.ErrGeneric},
		"long fetch":        {[]pdu.Buffer{tooLong(pdu.Fetch)}, pmda.ErrTooBig},
		"long profile":      {[]pdu.Buffer{tooLong(pdu.Profile), fetch(0)}, pmda.ErrProfile},
		"short profile":     {[]pdu.Buffer{message(pdu.Profile, 0, 0, 1, 0), fetch(0)}, pmda.ErrProfile},
		"unknown type":      {[]pdu.Buffer{message(0x7fff), message(pdu.PMIDs)}, pmda.ErrPMID},
		"unknown level":     {[]pdu.Buffer{message(pdu.LabelRequest, 0, 64)}, pmda.ErrType},
		"empty store":       {[]pdu.Buffer{message(pdu.Result, 0, 0, 0)}, pmda.ErrBadStore},
		"store, wrong type": {[]pdu.Buffer{message(pdu.Result, 0, 0, 1, u64, 1, pdu.Inline, null, 7)}, pmda.ErrType},
		"store, no block":   {[]pdu.Buffer{message(pdu.Result, 0, 0, 1, u64, 1, pdu.InBlock, null, 99)}, pmda.ErrGeneric},
	} {
		t.Run(name, func(t *testing.T) {
			replies := converse(t, newToy(0), append(c.requests, message(pdu.Profile, 0, 0, 0, 0), fetch(itemU32))...)
			require.Len(t, replies, 2)
			assert.Equal(t, c.want, codeOf(t, replies[0]))
			assert.Equal(t, 1, setsOf(t, replies[1])[0].Count)
		})
	}
}

func TestCallerNeedsPeerCredentials(t *testing.T) {
	const name, uid, pid, notConnected = 5, 11, 14, -12391
	root, process := attribute(uid, "0"), attribute(pid, "99")
	elsewhere := slices.Clone(root)
	elsewhere.Set(8, 1)
	for what, c := range map[string]struct {
		before []pdu.Buffer
		isRoot bool
	}{
		"Unix socket":  {[]pdu.Buffer{process, root}, true},
		"sent again":   {[]pdu.Buffer{process, root, process, root}, true},
		"anonymous":    {nil, false},
		"another user": {[]pdu.Buffer{process, attribute(uid, "1000")}, false},
		"another slot": {[]pdu.Buffer{process, elsewhere}, false},
		"departed":     {[]pdu.Buffer{process, root, errorPDU(notConnected)}, false},
		"no process":   {[]pdu.Buffer{root}, false},
		"SASL":         {[]pdu.Buffer{attribute(name, "root"), root, process}, false},
		"two users":    {[]pdu.Buffer{process, attribute(uid, "1000"), root}, false},
		"not a number": {[]pdu.Buffer{process, attribute(uid, "")}, false},
	} {
		agent := newToy(0)
		assert.Zero(t, codeOf(t, converse(t, agent, append(c.before, storeU32())...)[0]), what)
		assert.Equal(t, c.isRoot, agent.caller.IsRoot(), what)
	}
}

func TestFetchNamesItsClient(t *testing.T) {
	request := fetch(itemU32)
	request.Set(8, 5)
	request.Set(pdu.HeaderSize, 9)
	var client pmda.Client
	converse(t, scripted{toy: newToy(0), fetch: func(r *pmda.FetchRequest, _ *pmda.Result) { client = r.Client }}, request)
	assert.Equal(t, pmda.Client{Slot: 5, Context: 9}, client)
}

// replay is a pmcd that repeats its requests for as long as more says.
type replay struct {
	requests, rest []byte
	more           func() bool
}

func (r *replay) Read(p []byte) (int, error) {
	if len(r.rest) == 0 {
		if !r.more() {
			return 0, io.EOF
		}
		r.rest = r.requests
	}
	n := copy(p, r.rest)
	r.rest = r.rest[n:]
	return n, nil
}

func repeat(t testing.TB, handler pmda.Handler, more func() bool, requests ...pdu.Buffer) {
	require.NoError(t, pmda.Serve(&replay{slices.Concat(requests...), greeting(), more}, io.Discard, handler))
}

func everyOther(count uint32) pdu.Buffer {
	words := []uint32{0, 0, 1, 0, uint32(wide), 1, count, 0}
	for i := range count {
		words = append(words, 2*i)
	}
	return message(pdu.Profile, words...)
}

func TestSteadyFetchesAllocateNothing(t *testing.T) {
	agent := newToy(10_000)
	allocations := func(rounds int) float64 {
		return testing.AllocsPerRun(3, func() {
			left := rounds
			repeat(t, agent, func() bool { left--; return left >= 0 },
				everyOther(5000), fetch(itemWide, itemString), fetch(itemU32, itemAgain))
		})
	}
	assert.InDelta(t, allocations(2), allocations(52), 10)
}

func BenchmarkServe(b *testing.B) {
	eight := fetch(slices.Repeat([]uint32{itemWide}, 8)...)
	for _, c := range []struct {
		name     string
		width    int
		requests []pdu.Buffer
	}{
		{"fetch 8", 1, []pdu.Buffer{eight}},
		{"fetch 2M", 250_000, []pdu.Buffer{eight}},
		{"fetch 16k of 250k", 250_000, []pdu.Buffer{everyOther(16_000), fetch(itemWide)}},
		{"instances 250k", 250_000, []pdu.Buffer{message(pdu.InDomRequest, uint32(wide), 0, 0, null, 0)}},
		{"labels 250k", 250_000, []pdu.Buffer{instanceLabels()}},
	} {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			repeat(b, newToy(c.width), b.Loop, c.requests...)
		})
	}
}

func FuzzServe(f *testing.F) {
	replyTypes := map[pdu.Type]pdu.Type{
		pdu.Fetch: pdu.Result, pdu.Result: pdu.Error, pdu.DescRequest: pdu.Desc, pdu.InDomRequest: pdu.InDom,
		pdu.TextRequest: pdu.Text, pdu.LabelRequest: pdu.Labels,
		pdu.PMIDs: pdu.Error, pdu.Names: pdu.Error, pdu.Children: pdu.Error, pdu.Traverse: pdu.Error,
	}
	for _, seed := range []pdu.Buffer{
		fetch(itemWide, itemString), storeU32(), everyOther(3), instanceLabels(), attribute(11, "0"), errorPDU(-12391),
		message(pdu.Result, 0, 0, 1, uint32(toyID(itemString)), 1, pdu.InBlock, null, 11, 6<<24|6, 'a'<<24),
		message(pdu.InDomRequest, uint32(colours), 0, 0, null, 4, 0x626c7565),
		message(pdu.TextRequest, uint32(toyID(itemColour)), 5), message(pdu.DescRequest, uint32(toyID(itemWide))),
	} {
		f.Add(seed[7], []byte(seed[pdu.HeaderSize:]))
	}
	f.Fuzz(func(t *testing.T, low byte, body []byte) {
		kind := pdu.Error + pdu.Type(low)
		request := append(message(kind), body...)
		request.Seal(0)
		replies := converse(t, newToy(5), request, fetch(itemWide))
		if want, ok := replyTypes[kind]; ok {
			require.Len(t, replies, 2)
			require.Contains(t, []pdu.Type{want, pdu.Error}, replies[0].Type)
		} else {
			require.Len(t, replies, 1)
		}
		// As a raw stream, the same bytes may end Serve but must not panic.
		_ = pmda.Serve(bytes.NewReader(append(greeting(), body...)), io.Discard, newToy(5))
	})
}
