// Package ibsim speaks the socket protocol of ibsim, the InfiniBand simulator.
// Conn is the client's end, a mad.Transport. Server is the simulator's end, to
// which programs built on libibumad attach through the libumad2sim shim.
//
// Both ends use abstract Unix datagram sockets: one pair for control calls and
// one for packets, each of which carries one MAD.
package ibsim

import (
	"bytes"
	"encoding/binary"
	"strconv"

	"golang.org/x/sys/unix"

	"pmdaib/mad"
)

const (
	madOffset  = 32
	packetSize = madOffset + mad.Size
)

// Packet is one datagram on a data socket: an address, then a MAD.
type Packet [packetSize]byte

// Path is where a packet comes from and goes to.
type Path struct {
	DestinationLID, SourceLID mad.LID
	DestinationQP, SourceQP   uint32
}

// Reversed returns the path of the reply.
func (r Path) Reversed() Path {
	return Path{
		DestinationLID: r.SourceLID, SourceLID: r.DestinationLID,
		DestinationQP: r.SourceQP, SourceQP: r.DestinationQP,
	}
}

// Path returns the packet's addresses.
func (p *Packet) Path() Path {
	return Path{
		DestinationLID: readLID(p[0:]),
		SourceLID:      readLID(p[4:]),
		DestinationQP:  binary.BigEndian.Uint32(p[8:]),
		SourceQP:       binary.BigEndian.Uint32(p[12:]),
	}
}

// SetHeader addresses a packet that carries a message of that many bytes.
func (p *Packet) SetHeader(path Path, length int) {
	writeLID(p[0:], path.DestinationLID)
	writeLID(p[4:], path.SourceLID)
	binary.BigEndian.PutUint32(p[8:], path.DestinationQP)
	binary.BigEndian.PutUint32(p[12:], path.SourceQP)
	clear(p[16:24])
	binary.BigEndian.PutUint64(p[24:], uint64(length))
}

// A LID is a big-endian 16-bit value, widened to 32 bits in host order.
func readLID(field []byte) mad.LID {
	var lid [2]byte
	binary.NativeEndian.PutUint16(lid[:], uint16(binary.NativeEndian.Uint32(field)))
	return mad.LID(binary.BigEndian.Uint16(lid[:]))
}

func writeLID(field []byte, value mad.LID) {
	var lid [2]byte
	binary.BigEndian.PutUint16(lid[:], uint16(value))
	binary.NativeEndian.PutUint32(field, uint32(binary.NativeEndian.Uint16(lid[:])))
}

// MAD returns the packet's payload.
func (p *Packet) MAD() *[mad.Size]byte { return (*[mad.Size]byte)(p[madOffset:]) }

// TimedOut reports whether the packet is a request that came back unanswered.
func (p *Packet) TimedOut() bool { return binary.BigEndian.Uint32(p[16:]) != 0 }

// SetTimedOut marks a copy of a request as unanswered.
func (p *Packet) SetTimedOut() { binary.BigEndian.PutUint32(p[16:], uint32(unix.ETIMEDOUT)) }

func (p *Packet) length() uint64 { return binary.BigEndian.Uint64(p[24:]) }

// Encode fills the packet with a request from a mad.Client.
func (p *Packet) Encode(from *mad.Packet) {
	// Source LID 0 leaves it to the simulator.
	path := Path{DestinationLID: from.LID, DestinationQP: from.QP, SourceQP: min(from.QP, 1)}
	if from.LID == mad.PermissiveLID {
		path.SourceLID = mad.PermissiveLID
	}
	length := copy(p.MAD()[:], from.Data)
	clear(p.MAD()[length:])
	p.SetHeader(path, length)
	binary.BigEndian.PutUint16(p[20:], from.PKeyIndex)
}

// PKeyIndex returns what Encode put in the header's padding. The protocol has
// no such field, so from any client but a Conn it means nothing.
func (p *Packet) PKeyIndex() uint16 { return binary.BigEndian.Uint16(p[20:]) }

// Decode returns the packet as a mad.Client receives it, sharing its memory.
func (p *Packet) Decode() mad.Packet {
	path, data := p.Path(), p.MAD()[:min(p.length(), mad.Size)]
	// OpenSM leaves it to the kernel to pad anything but a table to a whole MAD.
	if header, _ := mad.ParseHeader(data); header.Method != mad.MethodGetTableResp {
		clear(p.MAD()[len(data):])
		data = p.MAD()[:]
	}
	return mad.Packet{
		Address: mad.Address{LID: path.SourceLID, QP: path.SourceQP},
		Data:    data,
		Lost:    p.TimedOut(),
	}
}

// call names a control call.
type call uint32

const (
	callFailed     call = 0
	callConnect    call = 1
	callDisconnect call = 2
	callVendor     call = 4
	callNodeInfo   call = 7
	callPortInfo   call = 8
	callSetSM      call = 9
	callPKeys      call = 10
)

const (
	controlMagic = 0xdeadbeef
	controlSize  = 80
)

// control is one datagram on the control socket, in host order. The reply is
// the request with its data replaced, or with callFailed as its call.
type control [controlSize]byte

func newControl(kind call, slot uint32, data [64]byte) (c control) {
	binary.NativeEndian.PutUint32(c[0:], controlMagic)
	binary.NativeEndian.PutUint32(c[4:], slot)
	binary.NativeEndian.PutUint32(c[8:], uint32(kind))
	binary.NativeEndian.PutUint32(c[12:], uint32(len(data)))
	*c.data() = data
	return c
}

func (c *control) valid() bool     { return binary.NativeEndian.Uint32(c[0:]) == controlMagic }
func (c *control) slot() uint32    { return binary.NativeEndian.Uint32(c[4:]) }
func (c *control) call() call      { return call(binary.NativeEndian.Uint32(c[8:])) }
func (c *control) data() *[64]byte { return (*[64]byte)(c[16:]) }

// maxNodeName is the longest node name that a greeting holds.
const maxNodeName = 31

// greeting is the data of callConnect.
type greeting struct {
	// id names the client's sockets in the request, and is its slot in the reply.
	id   uint32
	node string
	// takesRequests has real ibsim deliver the requests that it cannot answer itself, as it does to a subnet manager.
	takesRequests bool
	// tables extends the protocol, in bytes that real ibsim sends back unread.
	tables uint32
}

// Once both ends agree on whole tables, a packet whose length exceeds one MAD
// is followed by as many packets as the rest of the message fills.
const (
	wholeTablesWanted  = 0x57414e54
	wholeTablesGranted = 0x474f4f44
)

func (g greeting) encode() (data [64]byte) {
	binary.NativeEndian.PutUint32(data[0:], g.id)
	if g.takesRequests {
		binary.NativeEndian.PutUint32(data[8:], 1)
	}
	copy(data[12:12+maxNodeName], g.node)
	binary.NativeEndian.PutUint32(data[44:], g.tables)
	return data
}

func decodeGreeting(data *[64]byte) greeting {
	node, _, _ := bytes.Cut(data[12:44], []byte{0})
	return greeting{
		id:     binary.NativeEndian.Uint32(data[0:]),
		node:   string(node),
		tables: binary.NativeEndian.Uint32(data[44:]),
	}
}

// Vendor identifies the simulated adapter.
type Vendor struct {
	VendorID, DeviceID, Revision uint32
	Firmware                     uint64
}

func (v Vendor) encode() (data [64]byte) {
	binary.NativeEndian.PutUint32(data[0:], v.VendorID)
	binary.NativeEndian.PutUint32(data[4:], v.DeviceID)
	binary.NativeEndian.PutUint32(data[8:], v.Revision)
	binary.NativeEndian.PutUint64(data[16:], v.Firmware)
	return data
}

func decodeVendor(data *[64]byte) Vendor {
	return Vendor{
		VendorID: binary.NativeEndian.Uint32(data[0:]),
		DeviceID: binary.NativeEndian.Uint32(data[4:]),
		Revision: binary.NativeEndian.Uint32(data[8:]),
		Firmware: binary.NativeEndian.Uint64(data[16:]),
	}
}

// address returns an abstract socket address. ibsim counts the final NUL.
func address(name, role string) *unix.SockaddrUnix {
	return &unix.SockaddrUnix{Name: "@" + name + ":" + role + "\x00"}
}

func numberedAddress(name, role string, number uint32) *unix.SockaddrUnix {
	return address(name, role+strconv.FormatUint(uint64(number), 10))
}
