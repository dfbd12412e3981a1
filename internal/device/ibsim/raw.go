package ibsim

import (
	"encoding/binary"
	"errors"

	"golang.org/x/sys/unix"
)

// RawConn is a client's connection that carries packets as they are and never
// blocks, which is what a [Proxy] needs. It is not safe for concurrent use.
type RawConn struct {
	*attachment
	fd    int
	batch *batch
}

// DialRaw attaches as [Dial] does, but leaves long tables cut to one MAD.
func DialRaw(name, node string) (*RawConn, error) {
	attached, fd, err := attach(name, greeting{node: node})
	if err != nil {
		return nil, err
	}
	return &RawConn{attachment: attached, fd: fd, batch: newBatch()}, nil
}

// Socket returns the descriptor that is readable when Receive has packets.
func (c *RawConn) Socket() int { return c.fd }

// Send writes at most as many packets as one call of [Endpoint.Serve] is given,
// and drops those that find no room.
func (c *RawConn) Send(packets []Packet) error {
	return c.batch.sendOrDrop(c.fd, copy(c.batch.packets[:], packets))
}

// Receive returns the waiting packets, which are valid until the next Send or Receive.
func (c *RawConn) Receive() ([]Packet, error) { return c.batch.receive(c.fd) }

// SetSM tells the simulator whether the client is a subnet manager.
func (c *RawConn) SetSM(isSM bool) error {
	var data [64]byte
	if isSM {
		binary.NativeEndian.PutUint32(data[:], 1)
	}
	_, err := c.call(callSetSM, data)
	return err
}

// Close frees the client's slot in the simulator.
func (c *RawConn) Close() error { return errors.Join(c.detach(), unix.Close(c.fd)) }
