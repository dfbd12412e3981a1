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
	// Reports has the port receive the SA's Reports. The kernel lets only one
	// program on a port do that, and refuses the next with EINVAL.
	Reports bool
}

// Port is an open umad device.
type Port struct {
	file   *os.File
	raw    syscall.RawConn
	agents map[mad.Class]uint32
	noSMI  error // why SMPs cannot be sent, if they cannot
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

// Open opens a device and registers with it. A port that has no QP0, or whose
// QP0 the caller is denied, opens too, and carries all but SMPs; see [Port.Refusal].
func Open(path string, options Options) (*Port, error) { return open(path, options, register) }

// A registrar registers an open device for a class, and returns the agent's number.
type registrar func(fd uintptr, class mad.Class, reports bool) (agent uint32, err error)

func open(path string, options Options, register registrar) (*Port, error) {
	// The kernel does not wake a blocking read when the device goes.
	file, err := os.OpenFile(path, os.O_RDWR|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	p := &Port{file: file, agents: map[mad.Class]uint32{}, noSMI: mad.ErrNoSMI, gid: options.GID}
	if options.Classes == nil {
		options.Classes = []mad.Class{mad.ClassPMA, mad.ClassSA, mad.ClassVendor, mad.ClassCongestion, mad.ClassSMP, mad.ClassDirectedSMP}
	}
	if err := p.registerAll(options, register); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", path, err), file.Close())
	}
	p.out.batch, p.out.write = newBatch(), p.write
	p.in.batch, p.in.read = newBatch(), p.read
	return p, nil
}

func (p *Port) registerAll(options Options, register registrar) (err error) {
	p.raw, err = p.file.SyscallConn()
	if err != nil {
		return err
	}
	for _, class := range options.Classes {
		var agent uint32
		reports := options.Reports && class == mad.ClassSA
		if controlErr := p.raw.Control(func(fd uintptr) { agent, err = register(fd, class, reports) }); controlErr != nil {
			return controlErr
		}
		switch {
		case err == nil:
			p.agents[class] = agent
		case !class.IsSMP() || errors.Is(err, unix.ENOTTY): // ENOTTY means that this is no umad device.
			return fmt.Errorf("register for class %#02x: %w", uint8(class), err)
		case errors.Is(err, unix.EPROTONOSUPPORT):
			p.noSMI = fmt.Errorf("%w: it has no QP0", mad.ErrNoSMI)
		default:
			p.noSMI = fmt.Errorf("%w: register on QP0: %w", mad.ErrNoSMI, err)
		}
	}
	return nil
}

// Carries reports whether the port can send MADs of a class.
func (p *Port) Carries(class mad.Class) bool { return p.Refusal(class) == nil }

// Refusal returns the error that Send gives for a class which the port does not
// carry, or nil. For SMPs it is [mad.ErrNoSMI]. If the port has a QP0 but
// registering on it failed, the error also wraps the kernel's: EACCES there
// means that a security module such as SELinux denies managing the subnet.
func (p *Port) Refusal(class mad.Class) error {
	switch _, registered := p.agents[class]; {
	case registered:
		return nil
	case class.IsSMP():
		return p.noSMI
	}
	return ErrNoAgent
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
		p.out.count, err = p.encode(packets[sent:])
		if p.out.count == 0 {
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
		case !registered:
			return i, p.Refusal(header.Class)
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
	clear(p.in.packets) // This frees a long table from the last call.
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
		// The next message is an SA table too long for the buffer. Its header did
		// fit, and gives the length.
		table := make([]byte, binary.NativeEndian.Uint32(in.messages[0][atLength:]))
		n, in.err = unix.Read(int(fd), table)
		if in.err == nil {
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
