package ibsim

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"pmdaib/mad"
)

// maxMessage bounds a long table. The ports of 48,000 nodes fill about 20 MB.
const maxMessage = 256 << 20

// Conn is a client's connection to a simulator, and a mad.Transport. A datagram
// socket learns of its peer's end only by sending, so a Send is what fails
// first when the simulator has gone; Receive then fails too.
type Conn struct {
	*attachment
	name   string
	data   *os.File
	socket syscall.RawConn

	closing sync.Once
	ended   atomic.Pointer[error] // why the connection ended

	// The two directions keep their state here, and their callbacks bound in
	// advance, so that neither allocates.
	out struct {
		*batch
		count int
		err   error
		write func(fd uintptr)
	}
	in struct {
		*batch
		packets  []Packet
		err      error
		read     func(fd uintptr) bool
		received []mad.Packet
		// long is a table that lacks its last missing bytes.
		long    mad.Packet
		missing int
	}
}

// Dial attaches to the simulator with that socket name, at the node with that
// ID or description. An empty node leaves the choice to the simulator.
func Dial(name, node string) (*Conn, error) {
	return dial(name, greeting{node: node, tables: wholeTablesWanted})
}

// DialForReports is [Dial] for a client that is to receive the SA's Reports. Real
// ibsim takes one such client at a node, and a subnet manager counts as one.
func DialForReports(name, node string) (*Conn, error) {
	return dial(name, greeting{node: node, tables: wholeTablesWanted, takesRequests: true})
}

func dial(name string, hello greeting) (*Conn, error) {
	attached, fd, err := attach(name, hello)
	if err != nil {
		return nil, fmt.Errorf("ibsim socket %q: %w", name, err)
	}
	c := &Conn{attachment: attached, name: name, data: os.NewFile(uintptr(fd), "ibsim")}
	c.socket, err = c.data.SyscallConn()
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	c.out.batch, c.out.write = newBatch(), c.write
	c.in.batch, c.in.read = newBatch(), c.read
	return c, nil
}

// Close frees the client's slot in the simulator.
func (c *Conn) Close() (err error) {
	c.closing.Do(func() {
		_ = c.end(mad.ErrClosed)
		err = c.detach()
	})
	return err
}

// end closes the data socket, and returns the first cause that it was given.
func (c *Conn) end(cause error) error {
	if c.ended.CompareAndSwap(nil, &cause) {
		_ = c.data.Close()
	}
	return *c.ended.Load()
}

func (c *Conn) lost(cause error) error {
	return c.end(fmt.Errorf("ibsim socket %q: the simulator has gone: %w", c.name, cause))
}

// Send implements mad.Transport.
func (c *Conn) Send(packets []mad.Packet) (int, error) {
	for sent := 0; sent < len(packets); sent += c.out.count {
		c.out.count = min(len(packets)-sent, batchSize)
		for i := range c.out.count {
			packet := packets[sent+i]
			if !c.wholeTables && endangersSM(packet.Data) {
				packet.LID = 0 // which ibsim hands straight back as unanswered
			}
			c.out.packets[i].Encode(&packet)
		}
		if err := cmp.Or(c.socket.Control(c.out.write), c.out.err); err != nil {
			return sent, c.lost(err)
		}
	}
	return len(packets), nil
}

// endangersSM reports whether a MAD is a query that real ibsim does not implement.
// It passes those to any subnet manager at the destination, and OpenSM's shim
// crashes on a class that OpenSM has not registered for.
func endangersSM(request []byte) bool {
	header, _ := mad.ParseHeader(request)
	if header.Class != mad.ClassPMA {
		return header.Class == mad.ClassVendor || header.Class == mad.ClassCongestion
	}
	switch attribute := header.Attribute; attribute {
	case mad.AttrClassPortInfo, mad.AttrPortCounters:
		return false
	default:
		return attribute < mad.AttrRcvErrorDetails || attribute > mad.AttrPortCountersExtended
	}
}

func (c *Conn) write(fd uintptr) { c.out.err = c.out.sendOrDrop(int(fd), c.out.count) }

// Receive implements mad.Transport.
func (c *Conn) Receive() ([]mad.Packet, error) {
	clear(c.in.received)
	for c.in.received = c.in.received[:0]; len(c.in.received) == 0; {
		if err := cmp.Or(c.socket.Read(c.in.read), c.in.err); err != nil {
			return nil, c.lost(err)
		}
		for i := range c.in.packets {
			c.accept(&c.in.packets[i])
		}
	}
	return c.in.received, nil
}

func (c *Conn) read(fd uintptr) bool {
	c.in.packets, c.in.err = c.in.receive(int(fd))
	return !errors.Is(c.in.err, unix.EAGAIN)
}

func (c *Conn) accept(packet *Packet) {
	in := &c.in
	if length := packet.length(); in.missing == 0 && c.wholeTables && length > mad.Size && length <= maxMessage {
		in.long, in.missing = packet.Decode(), int(length)
		in.long.Data = make([]byte, 0, length)
	}
	if in.missing > 0 {
		part := packet.MAD()[:min(in.missing, mad.Size)]
		in.long.Data = append(in.long.Data, part...)
		in.missing -= len(part)
		if in.missing == 0 {
			in.received, in.long = append(in.received, in.long), mad.Packet{}
		}
		return
	}

	received := packet.Decode()
	// Real ibsim cuts a table to one MAD and leaves no trace of it.
	if length := packet.length(); length > mad.Size || length == mad.Size && !c.wholeTables {
		header, _ := mad.ParseHeader(received.Data)
		received.Truncated = header.Method == mad.MethodGetTableResp && header.Status == 0
	}
	in.received = append(in.received, received)
}
