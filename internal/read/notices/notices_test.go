package notices_test

import (
	"encoding/binary"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"pmdaib/internal/device/attach"
	"pmdaib/internal/read"
	"pmdaib/internal/read/notices"
	"pmdaib/internal/sim"
	"pmdaib/internal/snapshot"
	"pmdaib/internal/testutil/readtest"
	"pmdaib/mad"
)

// administrator is the part of an SA that keeps subscriptions, and a transport to it.
type administrator struct {
	arrivals chan mad.Packet
	closed   chan struct{}

	mu                     sync.Mutex
	subscribed             map[mad.Trap]bool
	refusal                mad.Status
	silent                 bool
	requests, acknowledged int
}

func (a *administrator) with(change func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change()
}

func (a *administrator) subscriptions() (count int) {
	a.with(func() { count = len(a.subscribed) })
	return count
}

func (a *administrator) open(_ *attach.Conn, noticed func(mad.Notice)) (*mad.Client, error) {
	a.closed = make(chan struct{})
	return mad.NewClient(a, mad.Options{Noticed: noticed, Manager: func() (mad.LID, uint8) { return 1, 0 }}), nil
}

func (a *administrator) Send(packets []mad.Packet) (int, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, packet := range packets {
		header, _ := mad.ParseHeader(packet.Data)
		if header.Method == mad.MethodReportResp {
			a.acknowledged++
			continue
		}
		a.requests++
		info := packet.Data[mad.SADataOffset:]
		switch trap := mad.Trap(binary.BigEndian.Uint16(info[26:])); {
		case a.silent:
			continue
		case a.refusal != 0:
		case info[23] == 1:
			a.subscribed[trap] = true
		default:
			delete(a.subscribed, trap)
		}
		header.Method, header.Status = mad.MethodGetResp, a.refusal
		reply := make([]byte, mad.Size)
		header.Put(reply)
		a.arrivals <- mad.Packet{Data: reply}
	}
	return len(packets), nil
}

func (a *administrator) Receive() ([]mad.Packet, error) {
	select {
	case packet := <-a.arrivals:
		return []mad.Packet{packet}, nil
	case <-a.closed:
		return nil, mad.ErrClosed
	}
}

func (a *administrator) Close() error {
	close(a.closed)
	return nil
}

func (a *administrator) report(trap mad.Trap, about *sim.Port) {
	data := make([]byte, mad.Size)
	mad.Header{Class: mad.ClassSA, Method: mad.MethodReport, Attribute: mad.AttrNotice}.Put(data)
	notice := data[mad.SADataOffset:]
	notice[0] = 0x81
	binary.BigEndian.PutUint16(notice[4:], uint16(trap))
	binary.BigEndian.PutUint16(notice[10:], uint16(about.LID()))
	binary.BigEndian.PutUint16(notice[12:], uint16(about.LID()))
	binary.BigEndian.PutUint64(notice[24:], uint64(about.GUID))
	a.arrivals <- mad.Packet{Data: data}
}

// site is a collector that sweeps so rarely that only a notice can bring news.
type site struct {
	*sim.Fabric
	sa        *administrator
	collector *read.Collector
	stop      func()
}

func start(t *testing.T, f *sim.Fabric, sweep string, prepare func(*administrator)) *site {
	f.SetRoundTrip(200 * time.Microsecond)
	machine := readtest.NewMachine(t, f.Origin())
	s := &site{Fabric: f, sa: &administrator{arrivals: make(chan mad.Packet, 64), subscribed: map[mad.Trap]bool{}}}
	s.collector = machine.Start(machine.FabricLine(0), "sweep = "+sweep).Collectors()[0]
	if prepare != nil {
		prepare(s.sa)
	}
	s.stop = sync.OnceFunc(notices.Listen(s.collector, s.sa.open, zap.NewNop()))
	t.Cleanup(s.stop)
	time.Sleep(5 * time.Second)
	return s
}

func (s *site) seen(port *sim.Port) *snapshot.Port {
	ports := s.collector.Snapshot().Ports
	for _, slot := range ports.Listed {
		if ports.At(slot).Place() == readtest.PlaceOf(port) {
			return ports.At(slot)
		}
	}
	return nil
}

func TestEachTrapBringsItsNewsBeforeTheNextSweep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := start(t, sim.Small(), "1m", nil)
		require.Equal(t, 4, s.sa.subscriptions())
		trunk, host := s.Port("spine1:3"), s.Port("node06:1")
		trunk.Pull()
		host.Pull()
		time.Sleep(time.Second)
		require.False(t, s.seen(trunk).Down() || s.seen(host).Down(), "no notice, no news")

		s.sa.report(mad.TrapPortLeft, host)
		time.Sleep(100 * time.Millisecond)
		assert.True(t, s.seen(host).Down())
		time.Sleep(300 * time.Millisecond)
		s.sa.report(mad.TrapLinkChanged, trunk)
		time.Sleep(100 * time.Millisecond)
		assert.True(t, s.seen(trunk).Down())

		time.Sleep(5 * time.Second)
		host.Restore()
		s.sa.report(mad.TrapPortJoined, host)
		s.Node("node03").Rename("renamed")
		s.sa.report(mad.TrapNodeChanged, s.Port("renamed"))
		time.Sleep(2 * time.Second)
		assert.Equal(t, mad.StateActive, s.seen(host).State)
		assert.Equal(t, "renamed", s.seen(s.Port("renamed")).Node.Name)
		s.sa.with(func() { assert.Equal(t, 4, s.sa.acknowledged) })

		s.stop()
		assert.Zero(t, s.sa.subscriptions())
	})
}

func TestAFalseNoticeChangesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := start(t, sim.Small(), "1m", nil)
		before := s.collector.Snapshot().Ports
		s.ResetStats()
		s.sa.report(mad.TrapPortLeft, s.Port("node06:1"))
		s.sa.report(mad.TrapLinkChanged, s.Port("leaf1"))
		time.Sleep(5 * time.Second)
		assert.NotZero(t, s.Stats().SMPs)
		assert.Same(t, before, s.collector.Snapshot().Ports)
	})
}

func TestLostSubscriptionsAreMadeAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := start(t, sim.Small(), "2s", nil)
		forget := func() { s.sa.with(func() { clear(s.sa.subscribed) }) }
		forget()
		s.StartSM(s.Port("node05"))
		time.Sleep(6 * time.Second)
		assert.Equal(t, 4, s.sa.subscriptions(), "at once, for a new subnet manager")
		forget()
		time.Sleep(61 * time.Second)
		assert.Equal(t, 4, s.sa.subscriptions(), "within a minute, for one that has restarted unseen")
	})
}

func TestARefusingSAIsRarelyAskedAndSweepsCarryOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := start(t, sim.Small(), "1m", func(sa *administrator) { sa.refusal = mad.StatusInvalidRequest })
		s.Port("node06:1").Pull()
		time.Sleep(10 * time.Minute)
		assert.True(t, s.seen(s.Port("node06:1")).Down())
		s.stop()
		assert.Equal(t, 4, s.sa.requests, "at the start, and after 1, 3 and 7 minutes")
	})
}

func TestASilentSADoesNotHoldUpTheEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := start(t, sim.Small(), "1m", nil)
		s.sa.with(func() { s.sa.silent = true })
		begun := time.Now()
		s.stop()
		assert.LessOrEqual(t, time.Since(begun), 500*time.Millisecond)
	})
}

func TestAPortWhoseReportsAreTakenIsTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := start(t, sim.Small(), "1m", nil)
		s.stop()
		freed := time.Now().Add(time.Minute)
		defer notices.Listen(s.collector, func(conn *attach.Conn, noticed func(mad.Notice)) (*mad.Client, error) {
			if time.Now().Before(freed) {
				return nil, errors.New("taken")
			}
			return s.sa.open(conn, noticed)
		}, zap.NewNop())()
		time.Sleep(59 * time.Second)
		assert.Zero(t, s.sa.subscriptions())
		time.Sleep(time.Minute)
		assert.Equal(t, 4, s.sa.subscriptions())
	})
}

func TestAStormOfNoticesStaysWithinTheLimits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, err := sim.FatTree(200)
		require.NoError(t, err)
		s := start(t, f, "1m", nil)
		quiet := s.Port("node150").Peer()
		s.ResetStats()
		const seconds = 12
		for range seconds * 10 {
			for _, node := range f.Nodes() {
				if node.IsSwitch() && node != quiet.Node {
					s.sa.report(mad.TrapLinkChanged, node.Port(0))
				}
			}
			time.Sleep(100 * time.Millisecond)
		}
		stats := s.Stats()
		assert.Less(t, stats.SMPs, 1000*seconds, "eight in flight could send forty times as many")
		assert.LessOrEqual(t, stats.MostSMPs, mad.DefaultSMPsInFlight)

		quiet.Pull()
		s.sa.report(mad.TrapLinkChanged, quiet)
		time.Sleep(500 * time.Millisecond)
		assert.True(t, s.seen(quiet).Down(), "the storm does not drown another switch's news")
	})
}
