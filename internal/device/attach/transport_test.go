package attach

import (
	"bytes"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"pmdaib/internal/testutil/hosttest"
	"pmdaib/mad"
)

// echo answers each MAD with its own mark.
type echo struct {
	mark    byte
	lose    bool
	replies chan mad.Packet
	broken  chan error
}

func newEcho(mark byte) *echo {
	return &echo{mark: mark, replies: make(chan mad.Packet, 1024), broken: make(chan error, 2)}
}

func (e *echo) Send(packets []mad.Packet) (int, error) {
	for _, packet := range packets {
		packet.Data, packet.Lost = bytes.Clone(packet.Data), e.lose
		packet.Data[3] = byte(mad.MethodGetResp)
		packet.Data[mad.DataOffset] = e.mark
		e.replies <- packet
	}
	return len(packets), nil
}

func (e *echo) Receive() ([]mad.Packet, error) {
	select {
	case packet := <-e.replies:
		return []mad.Packet{packet}, nil
	case err := <-e.broken:
		return nil, err
	}
}

func (e *echo) Close() error {
	e.broken <- mad.ErrClosed
	return nil
}

func TestTwinsRouteByClass(t *testing.T) {
	general, smp := newEcho('g'), newEcho('s')
	client := mad.NewClient(joinTwins(general, smp), mad.Options{Timeout: time.Minute})
	defer client.Close()
	batch, marks := client.NewBatch(), map[mad.Class]string{}
	note := func(reply *mad.Reply, err error) {
		if assert.NoError(t, err) {
			marks[reply.Class] += string(reply.Data[:1])
		}
	}
	for range 3 {
		batch.Go(mad.DirectedGet("", mad.AttrNodeInfo, 0), note)
		batch.Go(mad.PMAGet(1, mad.AttrPortCounters, 1), note)
		batch.Go(mad.SMPGet(1, mad.AttrNodeInfo, 0), note)
	}
	require.NoError(t, batch.Wait(t.Context()))
	assert.Equal(t, map[mad.Class]string{mad.ClassDirectedSMP: "sss", mad.ClassSMP: "sss", mad.ClassPMA: "ggg"}, marks)

	removed := errors.New("removed")
	smp.broken <- removed
	assert.Eventually(t, func() bool { return errors.Is(client.Err(), removed) }, time.Minute, time.Millisecond)
}

func TestPKeyIsFollowedAfterALoss(t *testing.T) {
	tree := newTree(t)
	tree.Add("a", "mlx5_core", hosttest.Files{"ports/1/pkeys/0": "0xffff", "ports/1/pkeys/1": "0x0000"})
	synctest.Test(t, func(t *testing.T) {
		port, err := NewSource(Options{}).Find("", 0)
		require.NoError(t, err)
		far := newEcho(0)
		follower := &pkeyFollower{Transport: far, table: port.NewSubnet()}
		exchange := func(index uint16) uint16 {
			_, err := follower.Send([]mad.Packet{{Address: mad.Address{PKeyIndex: index}, Data: make([]byte, mad.Size)}})
			require.NoError(t, err)
			replies, err := follower.Receive()
			require.NoError(t, err)
			return replies[0].PKeyIndex
		}

		tree.Write("a/ports/1/pkeys", hosttest.Files{"0": "0x8001", "1": "0x7fff"})
		time.Sleep(time.Hour)
		assert.Zero(t, exchange(managementPKey))
		far.lose = true
		assert.Zero(t, exchange(managementPKey))
		assert.EqualValues(t, 1, exchange(managementPKey))
		assert.EqualValues(t, 5, exchange(5), "a redirection's own index")
	})
}

// firmware is an echo whose every send first waits for a command's outcome.
type firmware struct {
	*echo
	outcomes chan error
}

func (f firmware) Send(packets []mad.Packet) (int, error) {
	if err := <-f.outcomes; err != nil {
		return 0, err
	}
	return f.echo.Send(packets)
}

func TestFailingFirmwareIsSilenceAndHoldsUpNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		local := firmware{newEcho('s'), make(chan error)}
		client := mad.NewClient(joinTwins(newEcho('g'), newSpool(local)), mad.Options{})
		defer client.Close()
		ask := func(request mad.Request) error {
			_, err := client.Do(t.Context(), request)
			return err
		}
		smp := mad.DirectedGet("", mad.AttrNodeInfo, 0)

		for range spoolSize { // it hangs, for long enough to fill the spool
			require.ErrorIs(t, ask(smp), mad.ErrTimeout)
			require.NoError(t, ask(mad.PMAGet(1, mad.AttrPortCounters, 1)))
		}
		local.outcomes <- unix.EINVAL
		synctest.Wait()
		select {
		case local.outcomes <- nil:
			t.Error("an SMP that nobody awaits was sent")
		default:
		}
		close(local.outcomes)
		reply, err := client.Do(t.Context(), smp)
		require.NoError(t, err)
		assert.EqualValues(t, 's', reply.Data[0])
	})
}

// refusing is an echo whose sends fail, in one way for the local port and in another beyond it.
type refusing struct {
	*echo
	local, beyond error
	writes        int
}

func (r *refusing) Send(packets []mad.Packet) (int, error) {
	const atHopCount = 7
	r.writes++
	err := r.local
	if packets[0].Data[atHopCount] > 0 {
		err = r.beyond
	}
	if err != nil {
		return 0, err
	}
	return r.echo.Send(packets)
}

func TestTheCauseOfAFailedSMPIsKept(t *testing.T) {
	newTree(t).Add("a", "mlx5_core", nil)
	for name, c := range map[string]struct{ local, beyond, want error }{
		"healthy":          {nil, nil, nil},
		"failing firmware": {unix.EINVAL, nil, unix.EINVAL},
		"no SMI":           {unix.EINVAL, unix.EPERM, mad.ErrNoSMI},
	} {
		synctest.Test(t, func(t *testing.T) {
			source := NewSource(Options{})
			port, err := source.Find("", 0)
			require.NoError(t, err)
			smp := &refusing{echo: newEcho('s'), local: c.local, beyond: c.beyond}
			conn := source.Connect(port, LinkWithSMPs(newEcho('g'), smp, 1))
			defer conn.Close()
			// ask returns how many writes an SMP for the local port has led to.
			ask := func() int {
				synctest.Wait()
				before := smp.writes
				_, err := conn.Do(t.Context(), mad.DirectedGet("", mad.AttrNodeInfo, 0))
				assert.Equal(t, c.local != nil, errors.Is(err, mad.ErrTimeout), name)
				synctest.Wait()
				return smp.writes - before
			}
			require.NoError(t, conn.SMPFault(), name)
			ask()
			require.ErrorIs(t, conn.SMPFault(), c.local, name)
			require.ErrorIs(t, conn.DiagnoseSMPs(t.Context()), c.want, name)
			assert.Equal(t, c.beyond != nil, ask() == 0, "%s: only a refusal for good ends the writes", name)
		})
	}
}
