// Package pdu holds the framing and encodings that both sides of Performance
// Co-Pilot's protocol use: an agent towards pmcd, and a client towards pmcd.
package pdu

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
)

// Type says what a PDU holds.
type Type uint32

// The PDU types in use.
const (
	Error        Type = 0x7000
	Result       Type = 0x7001
	Profile      Type = 0x7002
	Fetch        Type = 0x7003
	DescRequest  Type = 0x7004
	Desc         Type = 0x7005
	InDomRequest Type = 0x7006
	InDom        Type = 0x7007
	TextRequest  Type = 0x7008
	Text         Type = 0x7009
	Creds        Type = 0x700c
	PMIDs        Type = 0x700d
	Names        Type = 0x700e
	Children     Type = 0x700f
	Traverse     Type = 0x7010
	Attribute    Type = 0x7011
	LabelRequest Type = 0x7012
	Labels       Type = 0x7013
)

const (
	// HeaderSize covers a PDU's length, type and sender.
	HeaderSize = 12
	// Version2 is the credential that opens a connection. Its low 16 bits are flags.
	Version2 = 0x01020000
)

var (
	// ErrMalformed reports a PDU whose contents contradict its length.
	ErrMalformed = errors.New("malformed PDU")
	// ErrTooLong reports a PDU that was skipped because of its length.
	ErrTooLong = errors.New("PDU too long")
)

// PDU is one message.
type PDU struct {
	Type Type
	From int32 // in a request to an agent, pmcd's slot for the client
	Body []byte
}

// Reader splits a stream into PDUs. A small one costs one system call.
type Reader struct {
	in    *bufio.Reader
	limit int
	body  []byte
}

// NewReader returns a Reader that accepts PDUs of up to limit bytes.
func NewReader(in io.Reader, limit int) *Reader {
	return &Reader{in: bufio.NewReader(in), limit: limit}
}

// Next returns a PDU whose body is valid until the next call. It returns
// io.EOF only between PDUs. With ErrTooLong, the type and sender are set and
// the stream is still usable.
func (r *Reader) Next() (PDU, error) {
	header, err := r.in.Peek(HeaderSize)
	if err != nil {
		if len(header) > 0 {
			err = midway(err)
		}
		return PDU{}, err
	}
	d := NewDecoder(header)
	length := int(d.Int32())
	p := PDU{Type: Type(d.Uint32()), From: d.Int32()}
	if length < HeaderSize {
		return PDU{}, fmt.Errorf("%w: length %d", ErrMalformed, length)
	}
	if length > r.limit {
		if _, err := r.in.Discard(length); err != nil {
			return PDU{}, midway(err)
		}
		return p, ErrTooLong
	}
	r.body = slices.Grow(r.body[:0], length)[:length]
	if _, err := io.ReadFull(r.in, r.body); err != nil {
		return PDU{}, midway(err)
	}
	p.Body = r.body[HeaderSize:]
	return p, nil
}

func midway(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// Decoder reads the fields of a body. Once it has run out it returns zeroes,
// so one check of Err at the end is enough.
type Decoder struct {
	rest   []byte
	failed bool
}

// NewDecoder returns a Decoder at the start of body.
func NewDecoder(body []byte) Decoder { return Decoder{rest: body} }

// Err returns ErrMalformed if any field lay outside the body.
func (d *Decoder) Err() error {
	if d.failed {
		return ErrMalformed
	}
	return nil
}

// Bytes returns the next n bytes without copying them.
func (d *Decoder) Bytes(n int) []byte {
	if n < 0 || n > len(d.rest) {
		d.rest, d.failed = nil, true
		return nil
	}
	field := d.rest[:n]
	d.rest = d.rest[n:]
	return field
}

// Rest returns all that has not been read.
func (d *Decoder) Rest() []byte { return d.Bytes(len(d.rest)) }

// Uint32 reads a word.
func (d *Decoder) Uint32() uint32 {
	if word := d.Bytes(4); word != nil {
		return binary.BigEndian.Uint32(word)
	}
	return 0
}

// Int32 reads a signed word.
func (d *Decoder) Int32() int32 { return int32(d.Uint32()) }

// Count reads the length of a list whose items take at least size bytes each.
// It fails if they cannot fit, so the result is safe to allocate by.
func (d *Decoder) Count(size int) int {
	n := int(d.Int32())
	if n < 0 || n > len(d.rest)/size {
		d.rest, d.failed = nil, true
		return 0
	}
	return n
}

// Text reads a length and that many bytes, and skips their padding.
func (d *Decoder) Text() []byte {
	text := d.Bytes(d.Count(1))
	d.Bytes(min(padding(len(text)), len(d.rest)))
	return text
}

func padding(n int) int { return -n & 3 }

// Buffer is a PDU, or a part of one, under construction.
type Buffer []byte

// Begin empties the buffer and writes a header, which Seal completes.
func (b *Buffer) Begin(t Type) {
	*b = (*b)[:0]
	b.Words(0, uint32(t), 0)
}

// Seal sets the PDU's length, given how many more bytes follow this buffer.
func (b *Buffer) Seal(following int) { b.Set(0, uint32(len(*b)+following)) }

// Extend adds n bytes and returns them, for the caller to fill. The buffer
// doubles, as append's gentler growth would copy a huge reply many times over.
func (b *Buffer) Extend(n int) []byte {
	start := len(*b)
	*b = slices.Grow(*b, n)[:start+n]
	return (*b)[start:]
}

// Words adds words.
func (b *Buffer) Words(words ...uint32) {
	space := b.Extend(4 * len(words))
	for i, word := range words {
		binary.BigEndian.PutUint32(space[4*i:], word)
	}
}

// Text adds a length and that many bytes, padded to a word.
func (b *Buffer) Text(text string) {
	b.Words(uint32(len(text)))
	b.Padded(text, 0)
}

// Padded adds text and that many NULs, padded to a word.
func (b *Buffer) Padded(text string, nuls int) {
	n := len(text) + nuls
	space := b.Extend(n + padding(n))
	clear(space[copy(space, text):])
}

// Get returns the word at a byte offset.
func (b *Buffer) Get(offset int) uint32 { return binary.BigEndian.Uint32((*b)[offset:]) }

// Set replaces the word at a byte offset.
func (b *Buffer) Set(offset int, word uint32) { binary.BigEndian.PutUint32((*b)[offset:], word) }
