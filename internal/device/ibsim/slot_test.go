package ibsim

import (
	"crypto/rand"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// idle is a node that only says who made it.
type idle struct{ Endpoint }

func (i idle) Accept(Client, *Queue) (Endpoint, error) { return i, nil }
func (idle) Node() string                              { return "idle" }
func (idle) Vendor() (Vendor, error)                   { return Vendor{}, nil }
func (idle) Close() error                              { return nil }

func TestLateGoodbyeSparesTheSlotsNextOwner(t *testing.T) {
	name := rand.Text()
	server, err := Listen(name, idle{})
	require.NoError(t, err)
	defer server.Close()

	first, data, err := attach(name, greeting{})
	require.NoError(t, err)
	require.NoError(t, unix.Close(data))
	second, err := Dial(name, "")
	require.NoError(t, err)
	defer second.Close()

	require.NoError(t, first.detach())
	_, err = second.Vendor()
	require.NoError(t, err)
}

func TestSlotWhoseSocketLingersIsPassedOver(t *testing.T) {
	name := rand.Text()
	server, err := Listen(name, idle{})
	require.NoError(t, err)
	defer server.Close()
	lingering, err := bindSocket(numberedAddress(name, "out", 0))
	require.NoError(t, err)
	defer unix.Close(lingering)

	conn, err := Dial(name, "")
	require.NoError(t, err)
	require.NoError(t, conn.Close())
}
