package umad

import (
	"errors"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"pmdaib/mad"
)

// refusing stands for a kernel that refuses some classes.
func refusing(refused func(mad.Class) bool, cause error) registrar {
	return func(_ uintptr, class mad.Class, _ bool) (uint32, error) {
		if refused(class) {
			return 0, cause
		}
		return uint32(class), nil
	}
}

func packetOf(class mad.Class) mad.Packet {
	packet, header := mad.Packet{Data: make([]byte, mad.Size)}, mad.Header{Class: class}
	header.Put(packet.Data)
	return packet
}

func TestCounterQueriesNeedNoQP0(t *testing.T) {
	for cause, want := range map[unix.Errno]string{
		unix.EACCES:          "the port cannot send SMPs: register on QP0: permission denied",
		unix.EPROTONOSUPPORT: "the port cannot send SMPs: it has no QP0",
	} {
		port, err := open(os.DevNull, Options{}, refusing(mad.Class.IsSMP, cause))
		require.NoError(t, err)
		assert.True(t, port.Carries(mad.ClassSA))
		assert.False(t, port.Carries(mad.ClassDirectedSMP))

		sent, err := port.Send([]mad.Packet{packetOf(mad.ClassPMA), packetOf(mad.ClassDirectedSMP)})
		assert.Equal(t, 1, sent)
		assert.ErrorIs(t, err, mad.ErrNoSMI)
		assert.EqualError(t, err, want)
		assert.Equal(t, err, port.Refusal(mad.ClassDirectedSMP))
		assert.Equal(t, cause == unix.EACCES, errors.Is(err, cause))
		require.NoError(t, port.Close())
	}
}

func TestOpenFailsWithoutQP1(t *testing.T) {
	_, err := open(os.DevNull, Options{}, refusing(func(class mad.Class) bool { return class == mad.ClassPMA }, unix.EACCES))
	assert.ErrorIs(t, err, unix.EACCES)
}

func TestOpenRefusesAnotherDevice(t *testing.T) {
	for _, classes := range [][]mad.Class{nil, {mad.ClassSMP}} {
		_, err := Open(os.DevNull, Options{Classes: classes})
		assert.ErrorIs(t, err, unix.ENOTTY)
	}
}
