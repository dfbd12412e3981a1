package mad

import (
	"errors"
	"time"
)

// DefaultQKey is the Q_Key of every QP1.
const DefaultQKey = 0x80010000

// Errors of a transport.
var (
	ErrClosed = errors.New("the port is closed")
	// ErrNoSMI is what Send returns for an SMP on a port without QP0.
	ErrNoSMI = errors.New("the port cannot send SMPs")
)

// Address is the far end of a packet.
type Address struct {
	LID       LID
	SL        uint8
	PKeyIndex uint16
	QP        uint32
	QKey      uint32
}

// Packet is one MAD, or one reassembled table, on its way in or out.
type Packet struct {
	Address
	Data []byte
	// Timeout is how long a sent request's reply is still wanted.
	Timeout time.Duration
	// Lost marks a received packet as the transport's notice that a request
	// will get no reply. Data then holds at least that request's header.
	Lost bool
	// Truncated marks a table of which the transport may have lost the end.
	Truncated bool
}

// Transport carries MADs to and from one local port. It may overwrite the
// high 32 bits of a transaction id. One goroutine at a time calls Send, and
// one calls Receive; the two may overlap.
type Transport interface {
	// Send sends packets in order, without retries, and keeps none of their
	// memory. It never waits: a packet that finds no room is dropped, as on a
	// wire. If it returns an error, that concerns packets[sent] alone.
	Send(packets []Packet) (sent int, err error)
	// Receive waits for at least one packet. The caller may read and change
	// them until its next call. An error is final.
	Receive() ([]Packet, error)
	// Close makes a blocked or later Receive fail.
	Close() error
}
