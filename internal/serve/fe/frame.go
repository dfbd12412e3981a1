// Package fe speaks the protocol of Omni-Path's Fabric Executive, as a server
// and as a client: management datagrams of any length, framed on a stream.
//
// pmdaib extends the protocol only in ways that other clients ignore:
//   - Its replies carry a signature in the SM key field.
//   - A signed reply's records may be longer, and its errors carry a sentence.
//   - A request's attribute modifier chooses among a collector's fabrics.
//   - Attributes from [FirstVendorAttribute] up are its own.
package fe

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"

	"pmdaib/mad"
)

// DefaultPort is the TCP port of a Fabric Executive.
const DefaultPort = 3245

// Limits on a whole frame, in bytes.
const (
	MaxRequestSize = 256 << 10
	maxReplySize   = 512 << 20
)

const (
	frameMagic    = 0x31E0CC01
	headerVersion = 0x80
	framePrefix   = 24 // bytes before the MAD
	headerSize    = framePrefix + mad.SADataOffset

	classPA         mad.Class = 0x32
	omniPathVersion           = 0x80 // both the base version and the class version
	signature                 = "pmdaib\x00\x01"
)

// omniPathOUI marks a PA request as the vendor class that it is in band.
var omniPathOUI = [3]byte{0x00, 0x06, 0x6A}

// ErrBadFrame means that the other side does not speak this protocol.
var ErrBadFrame = errors.New("not a Fabric Executive frame")

// header starts every frame, in both directions.
type header struct {
	Magic, FrameSize uint32
	Version, MADSize uint32
	_                [8]byte

	BaseVersion  uint8
	Class        mad.Class
	ClassVersion uint8
	Method       mad.Method
	Status       mad.Status
	_            uint16
	TID          uint64
	Attribute    mad.Attribute
	_            uint16
	Modifier     uint32

	_             [12]byte // RMPP, which a stream does not need
	Key           [8]byte
	Stride        uint16 // between records, in units of 8 bytes
	_             uint16
	ComponentMask uint64
}

type frame struct {
	header
	payload []byte
}

func (f *frame) signed() bool { return string(f.Key[:]) == signature }

// readFrame returns io.EOF only if the stream ends between frames.
func readFrame(r io.Reader, limit uint32) (*frame, error) {
	// The first words are checked before more is waited for.
	var start [8]byte
	if _, err := io.ReadFull(r, start[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(start[4:])
	if binary.BigEndian.Uint32(start[:]) != frameMagic {
		return nil, fmt.Errorf("%w: it begins % x; does only one side use TLS?", ErrBadFrame, start)
	}
	if size < headerSize || size > limit {
		return nil, fmt.Errorf("%w: its size of %d bytes is outside %d to %d", ErrBadFrame, size, headerSize, limit)
	}
	// The buffer grows with what arrives, not with what is announced.
	buffer := bytes.NewBuffer(start[:])
	if _, err := io.CopyN(buffer, r, int64(size)-int64(len(start))); err != nil {
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		return nil, err
	}
	f := &frame{}
	if _, err := binary.Decode(buffer.Bytes(), binary.BigEndian, &f.header); err != nil {
		return nil, err
	}
	if f.Version != headerVersion || f.MADSize < mad.SADataOffset || f.MADSize > size-framePrefix {
		return nil, fmt.Errorf("%w: version %#x, with a MAD of %d bytes in %d", ErrBadFrame, f.Version, f.MADSize, size)
	}
	// Omni-Path's clients leave stray bytes after the MAD.
	f.payload = buffer.Bytes()[headerSize : framePrefix+f.MADSize]
	return f, nil
}

func (f *frame) writeTo(w io.Writer) error {
	f.Magic, f.Version = frameMagic, headerVersion
	f.FrameSize = uint32(headerSize + len(f.payload))
	f.MADSize = f.FrameSize - framePrefix
	head, err := binary.Append(nil, binary.BigEndian, &f.header)
	if err != nil {
		return err
	}
	_, err = (&net.Buffers{head, f.payload}).WriteTo(w)
	return err
}
