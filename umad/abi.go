package umad

import (
	"encoding/binary"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"pmdaib/mad"
)

// registerAgent2 is IB_USER_MAD_REGISTER_AGENT2, of Linux 3.17. It selects the
// header with a P_Key index by itself, and unlike the device's other ioctls it
// has the same number on amd64, arm64 and ppc64le.
const registerAgent2 = 0xC0281B04

// registration is struct ib_user_mad_reg_req2. With no methods set, an agent
// receives only replies to its own requests.
type registration struct {
	id, qp         uint32
	class, version uint8
	_              uint16
	_              uint32 // flags
	methods        [2]uint64
	_              uint32 // OUI
	rmppVersion    uint8
	_              [3]uint8
}

func register(fd uintptr, class mad.Class, reports bool) (agent uint32, err error) {
	request := registration{qp: 1, class: uint8(class), version: class.Version()}
	if class.IsSMP() {
		request.qp = 0
	}
	if class == mad.ClassSA { // the kernel then reassembles tables
		request.rmppVersion = 1
	}
	if reports {
		request.methods[0] = 1 << mad.MethodReport
	}
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, fd, registerAgent2, uintptr(unsafe.Pointer(&request))); errno != 0 {
		return 0, errno
	}
	return request.id, nil
}

// Offsets in struct ib_user_mad_hdr, which precedes each MAD. The QP, Q_Key
// and LID are big-endian, and the rest is in the host's order.
const (
	atAgent     = 0
	atStatus    = 4
	atTimeout   = 8
	atLength    = 16
	atQP        = 20
	atQKey      = 24
	atLID       = 28
	atSL        = 30
	atHasGRH    = 32
	atHopLimit  = 34
	atGID       = 36
	atPKeyIndex = 56
	headerSize  = 64
)

// A message is a header and one MAD, as one read or write carries them.
type message [headerSize + mad.Size]byte

func (m *message) encode(packet *mad.Packet, agent uint32, gid *[16]byte) {
	clear(m[:])
	// Rounded up, since a timeout of 0 makes the kernel discard the reply.
	timeout := min((packet.Timeout+time.Millisecond-1)/time.Millisecond, 1<<31-1)
	binary.NativeEndian.PutUint32(m[atAgent:], agent)
	binary.NativeEndian.PutUint32(m[atTimeout:], uint32(max(timeout, 0)))
	binary.BigEndian.PutUint32(m[atQP:], packet.QP)
	binary.BigEndian.PutUint32(m[atQKey:], packet.QKey)
	binary.BigEndian.PutUint16(m[atLID:], uint16(packet.LID))
	m[atSL] = packet.SL
	binary.NativeEndian.PutUint16(m[atPKeyIndex:], packet.PKeyIndex)
	if gid != nil {
		m[atHasGRH], m[atHopLimit] = 1, 0xFF
		copy(m[atGID:], gid[:])
	}
	copy(m[headerSize:], packet.Data)
}

// decode reads what the kernel delivered: a MAD, a whole table, or the header
// of a request whose time ran out.
func decode(data []byte) mad.Packet {
	return mad.Packet{
		Address: mad.Address{
			LID:       mad.LID(binary.BigEndian.Uint16(data[atLID:])),
			SL:        data[atSL],
			PKeyIndex: binary.NativeEndian.Uint16(data[atPKeyIndex:]),
			QP:        binary.BigEndian.Uint32(data[atQP:]),
			QKey:      binary.BigEndian.Uint32(data[atQKey:]),
		},
		Data: data[headerSize:],
		Lost: binary.NativeEndian.Uint32(data[atStatus:]) != 0,
	}
}

// batchSize is how many messages share a system call.
const batchSize = 32

// A batch is messages for readv or writev. The device takes one message a
// call, so the kernel calls it for each vector in turn. It stops at the first
// that is short or fails, and reports a failure only if that is the very first.
type batch struct {
	messages [batchSize]message
	vectors  [batchSize]unix.Iovec
}

func newBatch() *batch {
	b := &batch{}
	for i := range b.vectors {
		b.vectors[i].Base = &b.messages[i][0]
		b.vectors[i].SetLen(len(message{}))
	}
	return b
}

// transfer reads or writes the first count messages, and returns the bytes moved.
func (b *batch) transfer(call, fd uintptr, count int) (int, error) {
	n, _, errno := unix.Syscall(call, fd, uintptr(unsafe.Pointer(&b.vectors)), uintptr(count))
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}
