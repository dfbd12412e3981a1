package fe

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"pmdaib/internal/analysis"
	"pmdaib/internal/fabric"
	membership "pmdaib/internal/read/partitions"
	"pmdaib/internal/sim"
	"pmdaib/internal/snapshot"
	"pmdaib/internal/testutil/patest"
	"pmdaib/internal/testutil/readtest"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const patience = 20 * time.Second

// closedSubnet is that of a collector whose port is not open.
type closedSubnet struct{}

var errClosed = errors.New("the port is not open")

func (closedSubnet) AskSA(context.Context, mad.Request) (*mad.Reply, error) { return nil, errClosed }
func (closedSubnet) ReadPKeys(context.Context) (snapshot.PKeys, error)      { return nil, errClosed }
func (closedSubnet) ServiceLevel(context.Context, mad.LID, uint16) (uint8, error) {
	return 0, errClosed
}
func (closedSubnet) ReadLevels(context.Context, fabric.Place) *snapshot.Sample {
	return &snapshot.Sample{}
}

// fabricOf returns a fabric that has its images, and can be asked nothing more.
func fabricOf(name string, f *patest.Fabric) *Fabric {
	f.Publish(func(next *snapshot.Fabric) { next.Reachable = false })
	return NewFabric(name, f.Administrator, closedSubnet{})
}

// collecting returns the fabric of a real collector on a simulated subnet, once it has rates.
func collecting(t *testing.T, subnet *sim.Fabric, config ...string) *Fabric {
	machine := readtest.NewMachine(t, subnet.Origin())
	collector := machine.Start(append(config, machine.FabricLine(0))...).Collectors()[0]
	require.True(t, testenv.Until(func() bool { return len(collector.Snapshot().Sweeps) >= 2 }))
	return NewFabric("sim0:1", analysis.New(collector.Snapshot), membership.Reader{Collector: collector})
}

func serverOf(fabrics ...*Fabric) *Server {
	return NewServer(func() []*Fabric { return fabrics }, zap.NewNop())
}

func troubledServer() *Server { return serverOf(fabricOf("ibsim0:1", patest.Troubled())) }

func serveOn(t *testing.T, s *Server, listener net.Listener) net.Addr {
	var serving sync.WaitGroup
	serving.Go(func() { s.Serve(t.Context(), listener) })
	t.Cleanup(serving.Wait)
	return listener.Addr()
}

func serve(t *testing.T, s *Server) net.Addr {
	listener, err := ListenUnix(filepath.Join(t.TempDir(), "s"), NoGroup)
	require.NoError(t, err)
	return serveOn(t, s, listener)
}

func dial(t *testing.T, address net.Addr) *Client {
	client, err := Dial(t.Context(), address.Network(), address.String(), nil)
	require.NoError(t, err)
	t.Cleanup(func() { client.Close() })
	return client
}

func answers(ctx context.Context, client *Client) bool {
	_, err := GroupList.Table(ctx, client, Empty{})
	return err == nil
}

func requireDropped(t *testing.T, conn net.Conn) {
	t.Helper()
	require.NoError(t, conn.SetReadDeadline(time.Now().Add(patience)))
	_, err := io.Copy(io.Discard, conn)
	require.NotErrorIs(t, err, os.ErrDeadlineExceeded)
}

func bytesOf(t testing.TB, f *frame) []byte {
	var buffer bytes.Buffer
	require.NoError(t, f.writeTo(&buffer))
	return buffer.Bytes()
}

func TestEachBadQueryGetsItsStatusAndTheConnectionCarriesOn(t *testing.T) {
	f := patest.Troubled()
	f.Port(11, 1).Silent = true
	f.Sweep(1)
	client := dial(t, serve(t, serverOf(fabricOf("ibsim0:1", f))))
	ctx, all := t.Context(), GroupRequest{Name: NameOf("All")}
	counters := func(lid uint32, flags uint32) error {
		_, err := PortCounters.One(ctx, client, CountersRequest{PortAddress: PortAddress{LID: lid, Port: 1}, Flags: flags})
		return err
	}
	for _, c := range []struct {
		err    error
		status mad.Status
		reason string
	}{
		{second(GroupInfo.One(ctx, client, GroupRequest{Name: NameOf("Some")})), 0x0B00, "there are All, HFIs, SWs"},
		{counters(99, 0), 0x0C00, "LID 99"},
		{counters(1<<16|1, 0), 0x0C00, "16 bits"},
		{counters(11, 0), 0x1100, "not answered"},
		{counters(1, FlagDelta|FlagUserCounters), 0x0E00, "no deltas"},
		{second(ImageInfo.One(ctx, client, ImageID{Offset: 1})), 0x0F00, "outside the history"},
		{second(RenewImage.One(ctx, client, ImageID{Number: 1 << 32})), 0x0F00, "lease"},
		{second(FocusPorts.Table(ctx, client, FocusRequest{all, Window{0x20001, 0, 0}})), 0x0E00, "range"},
		{second(FocusPorts.Table(ctx, client, FocusRequest{all, Window{0x30004, 0, 1}})), 0x1000, "no meaning on InfiniBand"},
		{second(FocusPorts.Table(ctx, client, FocusRequest{all, Window{7, 0, 1}})), 0x0E00, "no focus"},
		{second(VFList.Table(ctx, client, Empty{})), 0x0A00, "not open"},
		{second(client.Vendor(ctx, 0xB4, nil)), mad.StatusUnsupportedAttribute, ""},
		{second(client.Vendor(ctx, FreezeImage.attribute, nil)), mad.StatusUnsupportedAttribute, ""},
		{second(client.Vendor(ctx, PortCounters.attribute, []byte{1})), 0x0E00, "cut short"},
	} {
		require.ErrorIs(t, c.err, c.status)
		require.ErrorContains(t, c.err, c.reason)
	}
	rows, err := FocusPorts.Table(ctx, client, FocusRequest{all, Window{0x20001, 0, math.MaxUint32}})
	require.NoError(t, err)
	assert.Len(t, rows, 6)
}

func second[T any](_ T, err error) error { return err }

func TestAQueryChoosesItsFabric(t *testing.T) {
	s := serverOf(fabricOf("mlx5_0:1", patest.Troubled()), fabricOf("mlx5_1:1", patest.Small()))
	s.Handle(FirstVendorAttribute, func(_ context.Context, fabric *Fabric, request []byte) ([]byte, error) {
		return append([]byte(fabric.Name), request...), nil
	})
	client := dial(t, serve(t, s))
	reply, err := client.Vendor(t.Context(), FirstVendorAttribute, []byte("!"))
	require.NoError(t, err)
	assert.Equal(t, "mlx5_0:1!", string(reply))

	require.ErrorContains(t, client.UseFabric(t.Context(), "mlx5_2:1"), "mlx5_0:1 and mlx5_1:1")
	require.NoError(t, client.UseFabric(t.Context(), "mlx5_1:1"))
	require.ErrorIs(t, second(ImageInfo.One(t.Context(), client, ImageID{})), analysis.ErrNotReady)
}

func TestTheDefaultFabricIsNotALineThatStandsBy(t *testing.T) {
	standby := patest.New()
	standby.Publish(func(f *snapshot.Fabric) { f.Reachable, f.Standby = false, true })
	client := dial(t, serve(t, serverOf(fabricOf("mlx5_0:1", standby), fabricOf("mlx5_1:1", patest.Troubled()))))
	require.NoError(t, second(ImageInfo.One(t.Context(), client, ImageID{})))
	require.NoError(t, client.UseFabric(t.Context(), "mlx5_0:1"))
	require.ErrorIs(t, second(ImageInfo.One(t.Context(), client, ImageID{})), analysis.ErrNotReady)
}

func TestAnAttributeCannotHaveTwoHandlers(t *testing.T) {
	assert.Panics(t, func() { serverOf().Handle(Addresses.attribute, nil) })
}

func TestAPanicCostsOnlyItsQuery(t *testing.T) {
	var faulty atomic.Bool
	f := patest.Troubled()
	admin := analysis.New(func() *snapshot.Fabric {
		if faulty.Load() {
			return nil
		}
		return f.Snapshot()
	})
	core, logs := observer.New(zap.ErrorLevel)
	fabrics := []*Fabric{NewFabric("ibsim0:1", admin, closedSubnet{})}
	s := NewServer(func() []*Fabric { return fabrics }, zap.New(core))
	s.Handle(FirstVendorAttribute, func(context.Context, *Fabric, []byte) ([]byte, error) { panic("out of order") })
	client := dial(t, serve(t, s))
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	groupInfo := func() error { return second(GroupInfo.One(ctx, client, GroupRequest{Name: NameOf("All")})) }

	require.ErrorContains(t, second(client.Vendor(ctx, FirstVendorAttribute, nil)), "fault of the agent")
	require.NoError(t, groupInfo())
	// This one panics while it holds both the processor and the administrator's lock.
	faulty.Store(true)
	require.ErrorContains(t, groupInfo(), "fault of the agent")
	faulty.Store(false)
	require.NoError(t, groupInfo())

	require.Equal(t, 2, logs.Len())
	assert.Equal(t, "out of order", logs.All()[0].ContextMap()["fault"])
	assert.Contains(t, logs.All()[0].ContextMap()["stack"], t.Name())
}

func TestBadFramesAreDroppedAndOthersCarryOn(t *testing.T) {
	address := serve(t, troubledServer())
	bystander := dial(t, address)
	for name, word := range map[string]struct{ offset, value uint32 }{
		"magic": {0, 0x47455420}, "too small": {4, 8}, "too large": {4, math.MaxUint32},
		"version": {8, 1}, "MAD too long": {12, 57}, "MAD too short": {12, 55},
	} {
		request := bytesOf(t, paRequest(GroupList.method, GroupList.attribute, nil))
		binary.BigEndian.PutUint32(request[word.offset:], word.value)
		conn := dial(t, address).conn
		_, err := conn.Write(request)
		require.NoError(t, err, name)
		requireDropped(t, conn)
		assert.True(t, answers(t.Context(), bystander), name)
	}
}

func TestStalledClientsAreDropped(t *testing.T) {
	request := bytesOf(t, paRequest(GroupList.method, GroupList.attribute, nil))
	for name, c := range map[string]struct {
		sent  []byte
		limit func(*Server) *time.Duration
	}{
		"never speaks":     {nil, func(s *Server) *time.Duration { return &s.frameTimeout }},
		"stops in a frame": {request[:30], func(s *Server) *time.Duration { return &s.frameTimeout }},
		"falls idle":       {request, func(s *Server) *time.Duration { return &s.idleTimeout }},
	} {
		t.Run(name, func(t *testing.T) {
			s := troubledServer()
			s.frameTimeout = time.Hour
			*c.limit(s) = 30 * time.Millisecond
			conn := dial(t, serve(t, s)).conn
			_, _ = conn.Write(c.sent) // on a slow machine it is dropped already
			requireDropped(t, conn)
		})
	}
}

func TestASlowReaderHoldsOnlyItsBudget(t *testing.T) {
	s := troubledServer()
	s.replyTimeout = time.Hour
	large := make([]byte, replyBudget)
	s.Handle(FirstVendorAttribute, func(context.Context, *Fabric, []byte) ([]byte, error) { return large, nil })
	address := serve(t, s)
	slow, other := dial(t, address).conn, dial(t, address)
	require.NoError(t, paRequest(mad.MethodGet, FirstVendorAttribute, nil).writeTo(slow))
	_, err := slow.Read(make([]byte, 1))
	require.NoError(t, err)

	assert.True(t, answers(t.Context(), other))
	require.ErrorIs(t, second(other.Vendor(t.Context(), FirstVendorAttribute, nil)), analysis.ErrBusy)
	slow.Close()
	require.Eventually(t, func() bool { return second(other.Vendor(t.Context(), FirstVendorAttribute, nil)) == nil }, patience, time.Millisecond)
}

func TestAClientThatNeverReadsIsDropped(t *testing.T) {
	s := troubledServer()
	s.replyTimeout = 30 * time.Millisecond
	conn := dial(t, serve(t, s)).conn
	require.NoError(t, conn.SetWriteDeadline(time.Now().Add(patience)))
	var err error
	for err == nil {
		err = paRequest(GroupList.method, GroupList.attribute, nil).writeTo(conn)
	}
	require.NotErrorIs(t, err, os.ErrDeadlineExceeded)
}

func TestConnectionsAreLimited(t *testing.T) {
	address := serve(t, troubledServer())
	var last *Client
	for range maxConnections {
		last = dial(t, address)
		require.True(t, answers(t.Context(), last))
	}
	requireDropped(t, dial(t, address).conn)
	last.Close()
	require.Eventually(t, func() bool { return answers(t.Context(), dial(t, address)) }, patience, 10*time.Millisecond)
}

func TestOnlyQueriesReachTheSA(t *testing.T) {
	subnet, err := sim.FatTree(100)
	require.NoError(t, err)
	direct := subnet.Origin().Client(mad.Options{Timeout: patience})
	defer direct.Close()
	client := dial(t, serve(t, serverOf(collecting(t, subnet, "sweep = 1h"))))

	for _, request := range []mad.Request{
		mad.SAGetTable(mad.AttrNodeRecord, 0, nil), mad.NodeByLID(3), mad.SAGetTable(mad.AttrNodeRecord, mad.ByLID, []byte{0x70, 0}),
	} {
		want, err := direct.Do(t.Context(), request)
		require.NoError(t, err)
		got, err := client.Do(t.Context(), request)
		require.NoError(t, err)
		assert.Equal(t, want.Stride, got.Stride)
		assert.True(t, bytes.Equal(want.Data, got.Data))
	}
	require.ErrorIs(t, second(client.Do(t.Context(), mad.NodeByLID(0x7000))), mad.StatusNoRecords)

	subnet.ResetStats()
	const methodDelete = 0x15
	for _, method := range []mad.Method{mad.MethodSet, methodDelete} {
		request := mad.NodeByLID(3)
		request.Method = method
		require.ErrorIs(t, second(client.Do(t.Context(), request)), mad.StatusUnsupportedMethod)
	}
	assert.Zero(t, subnet.Stats().SAQueries)
}

func FuzzServer(f *testing.F) {
	s := troubledServer()
	all := NameOf("All")
	for attribute, route := range s.routes {
		f.Add(bytesOf(f, paRequest(route.method, attribute, padded(all[:], 128))))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		request, err := readFrame(bytes.NewReader(data), MaxRequestSize)
		if err != nil {
			return
		}
		reply, err := readFrame(bytes.NewReader(bytesOf(t, s.answer(t.Context(), request))), maxReplySize)
		require.NoError(t, err)
		require.Equal(t, request.TID, reply.TID)
		require.NotContains(t, string(reply.payload), "fault of the agent", "a handler has panicked")
	})
}
