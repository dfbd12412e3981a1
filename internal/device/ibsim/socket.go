package ibsim

import (
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"
)

// sendBuffer bounds the datagrams that the peer has not read yet. Even cut down
// to the kernel's default limit, it holds over 256 packets.
const sendBuffer = 2 << 20

// bindSocket returns a non-blocking datagram socket.
func bindSocket(local *unix.SockaddrUnix) (int, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	err = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_SNDBUF, sendBuffer)
	if err == nil {
		err = unix.Bind(fd, local)
	}
	if err != nil {
		_ = unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

// batchSize is the most packets that one system call moves.
const batchSize = 64

// mmsghdr is the kernel's struct of that name.
type mmsghdr struct {
	header unix.Msghdr
	length uint32
}

// batch moves several packets with one system call, and never blocks.
type batch struct {
	packets [batchSize]Packet
	vectors [batchSize]unix.Iovec
	headers [batchSize]mmsghdr
}

func newBatch() *batch {
	b := new(batch)
	for i := range b.headers {
		b.vectors[i].Base = &b.packets[i][0]
		b.vectors[i].SetLen(packetSize)
		b.headers[i].header.Iov = &b.vectors[i]
		b.headers[i].header.SetIovlen(1)
	}
	return b
}

// send writes packets[from:to], and returns how many the socket took.
func (b *batch) send(fd, from, to int) (int, error) {
	return transfer(unix.SYS_SENDMMSG, fd, b.headers[from:to])
}

// receive returns the waiting packets, less datagrams too short to be one.
func (b *batch) receive(fd int) ([]Packet, error) {
	count, err := transfer(unix.SYS_RECVMMSG, fd, b.headers[:])
	kept := 0
	for i := range count {
		if b.headers[i].length != packetSize {
			continue
		}
		if kept != i {
			b.packets[kept] = b.packets[i]
		}
		kept++
	}
	return b.packets[:kept], err
}

func transfer(trap uintptr, fd int, headers []mmsghdr) (int, error) {

	count, _, errno := unix.RawSyscall6(trap, uintptr(fd), uintptr(unsafe.Pointer(&headers[0])), uintptr(len(headers)), unix.MSG_NOSIGNAL, 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(count), nil
}

// sendOrDrop writes the first count packets, and drops those that find no room.
func (b *batch) sendOrDrop(fd, count int) error {
	for sent := 0; sent < count; {
		more, err := b.send(fd, sent, count)
		if errors.Is(err, unix.EAGAIN) {
			return nil
		}
		if err != nil {
			return err
		}
		sent += more
	}
	return nil
}
