// Package umad carries MADs through Linux's /dev/infiniband/umad devices.
//
// A [Port] is a [mad.Transport]:
//
//	port, err := umad.Open("/dev/infiniband/umad0", umad.Options{})
//	if err != nil {
//		return err
//	}
//	client := mad.NewClient(port, mad.Options{})
//	defer client.Close()
package umad

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"pmdaib/mad"
)

// Errors of a port, beside those of [mad.Transport].
var (
	ErrRemoved = errors.New("the device has been removed")
	ErrNoAgent = errors.New("the port was not opened for that class of MAD")
)

// Options say what a port is opened for.
type Options struct {
	// Classes lists the classes to send. Nil means all that package mad speaks.
	Classes []mad.Class
	// GID, if set, is where every packet goes, from the port's first GID. RoCE
	// has no LIDs, and refuses a packet without one.
	GID *[16]byte
}

// Port is an open umad device.
type Port struct {
	file   *os.File
	raw    syscall.RawConn
	agents map[mad.Class]uint32
	gid    *[16]byte
	closed atomic.Bool

	// Each direction keeps its state here, and its callback bound in advance,
	// so that neither allocates.
	out struct {
		*batch
		count, bytes int
		err          error
		write        func(fd uintptr)
	}
	in struct {
		*batch
		packets []mad.Packet
		err     error
		read    func(fd uintptr) bool
	}
}

// Open opens a device and registers with it. A port without QP0 opens too, and
// cannot send SMPs; see [Port.Carries].
func Open(path string, options Options) (*Port, error) {
	// The kernel does not wake a blocking read when the device goes.
	file, err := os.OpenFile(path, os.O_RDWR|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	p := &Port{file: file, agents: map[mad.Class]uint32{}, gid: options.GID}
	if options.Classes == nil {
		options.Classes = []mad.Class{mad.ClassPMA, mad.ClassSA, mad.ClassSMP, mad.ClassDirectedSMP}
	}
	if err := p.register(options.Classes); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", path, err), file.Close())
	}
	p.out.batch, p.out.write = newBatch(), p.write
	p.in.batch, p.in.read = newBatch(), p.read
	return p, nil
}

func (p *Port) register(classes []mad.Class) (err error) {
	if p.raw, err = p.file.SyscallConn(); err != nil {
		return err
	}
	for _, class := range classes {
		var agent uint32
		if controlErr := p.raw.Control(func(fd uintptr) { agent, err = register(fd, class) }); controlErr != nil {
			return controlErr
		}
		switch {
		case err == nil:
			p.agents[class] = agent
		case !class.IsSMP() || !errors.Is(err, unix.EPROTONOSUPPORT):
			return fmt.Errorf("register for class %#02x: %w", uint8(class), err)
		}
	}
	return nil
}

// Carries reports whether the port can send MADs of a class.
func (p *Port) Carries(class mad.Class) bool {
	_, registered := p.agents[class]
	return registered
}

// Close ends a blocked Receive. The kernel cancels what is in flight.
func (p *Port) Close() error {
	if p.closed.Swap(true) {
		return nil
	}
	return p.file.Close()
}

// Send implements [mad.Transport]. The kernel refuses a transaction id that is
// still in flight, and a directed route that starts from another port.
func (p *Port) Send(packets []mad.Packet) (sent int, err error) {
	for sent < len(packets) {
		// A packet that cannot be encoded ends this batch, and fails the next.
		if p.out.count, err = p.encode(packets[sent:]); p.out.count == 0 {
			return sent, err
		}
		if p.raw.Control(p.out.write) != nil {
			return sent, mad.ErrClosed
		}
		if p.out.err != nil {
			return sent, p.failure("send", p.out.err)
		}
		sent += p.out.bytes / len(message{})
	}
	return sent, nil
}

func (p *Port) encode(packets []mad.Packet) (count int, err error) {
	packets = packets[:min(len(packets), batchSize)]
	for i := range packets {
		header, whole := mad.ParseHeader(packets[i].Data)
		agent, registered := p.agents[header.Class]
		switch {
		case !whole || len(packets[i].Data) > mad.Size:
			return i, fmt.Errorf("%d bytes do not make a MAD", len(packets[i].Data))
		case !registered && header.Class.IsSMP():
			return i, mad.ErrNoSMI
		case !registered:
			return i, ErrNoAgent
		}
		p.out.messages[i].encode(&packets[i], agent, p.gid)
	}
	return len(packets), nil
}

func (p *Port) write(fd uintptr) {
	p.out.bytes, p.out.err = p.out.transfer(unix.SYS_WRITEV, fd, p.out.count)
}

// Receive implements [mad.Transport]. A request that times out comes back Lost.
func (p *Port) Receive() ([]mad.Packet, error) {
	clear(p.in.packets) // lets go of a long table
	p.in.packets = p.in.packets[:0]
	if p.raw.Read(p.in.read) != nil {
		// Short of Close, only the device's removal makes Go's poller fail, and
		// it then gives no errno.
		p.in.err = unix.EIO
	}
	if p.in.err != nil {
		return nil, p.failure("receive", p.in.err)
	}
	return p.in.packets, nil
}

func (p *Port) read(fd uintptr) (done bool) {
	in := &p.in
	var n int
	n, in.err = in.transfer(unix.SYS_READV, fd, batchSize)
	switch {
	case errors.Is(in.err, unix.EAGAIN):
		return false
	case errors.Is(in.err, unix.ENOSPC):
		// A table is waiting, and the header that did fit has its length.
		table := make([]byte, binary.NativeEndian.Uint32(in.messages[0][atLength:]))
		if n, in.err = unix.Read(int(fd), table); in.err == nil {
			in.packets = append(in.packets, decode(table[:n]))
		}
	default:
		for i := 0; n >= headerSize; i, n = i+1, n-len(message{}) {
			in.packets = append(in.packets, decode(in.messages[i][:min(n, len(message{}))]))
		}
	}
	return true
}

func (p *Port) failure(operation string, cause error) error {
	switch {
	case p.closed.Load():
		return mad.ErrClosed
	case errors.Is(cause, unix.EIO):
		cause = ErrRemoved
	}
	return &os.PathError{Op: operation, Path: p.file.Name(), Err: cause}
}
