package relay

import (
	"slices"

	"pmdaib/mad"
)

// The simulator gives an SA table in one piece. On a real link it comes by RMPP:
// in segments, and no more of them than the kernel has said that it has room for.

// These are the fields of the RMPP header, counted from the start of the MAD.
var (
	rmppVersion = mad.Field{Offset: 192, Width: 8}
	rmppType    = mad.Field{Offset: 200, Width: 8}
	rmppLast    = mad.Field{Offset: 213, Width: 1}
	rmppFirst   = mad.Field{Offset: 214, Width: 1}
	rmppActive  = mad.Field{Offset: 215, Width: 1}
	rmppSegment = mad.Field{Offset: 224, Width: 32}
	// A segment has a length where an acknowledgement has the end of its window.
	rmppLength    = mad.Field{Offset: 256, Width: 32}
	rmppWindowEnd = rmppLength
)

const (
	rmppData = 1
	rmppAck  = 2

	rmppHeaderEnd = 36
	// saHeaderSize is what each segment repeats after that, and counts in its length.
	saHeaderSize = mad.SADataOffset - rmppHeaderEnd
)

// isRMPPControl reports whether a packet steers a transfer, and so is no request.
func isRMPPControl(packet *frame) bool {
	return packet.header().Class == mad.ClassSA && rmppActive.Get(packet.mad[:]) != 0 && rmppType.Get(packet.mad[:]) != rmppData
}

// A transfer is a table on its way to the kernel.
type transfer struct {
	segments []frame
	sent     int
}

// newTransfer cuts a table into packets, each of which has the address of the one given.
func newTransfer(address frame, table []byte) *transfer {
	headers, records := table[:mad.SADataOffset], table[mad.SADataOffset:]
	pieces := slices.Collect(slices.Chunk(records, mad.SADataSize))
	if len(pieces) == 0 {
		// An empty table still takes one segment.
		pieces = [][]byte{nil}
	}
	t := &transfer{segments: slices.Repeat([]frame{address}, len(pieces))}
	for i, piece := range pieces {
		segment := t.segments[i].mad[:]
		copy(segment, headers)
		clear(segment[mad.HeaderSize:rmppHeaderEnd])
		copy(segment[mad.SADataOffset:], piece)
		rmppVersion.Set(segment, 1)
		rmppType.Set(segment, rmppData)
		rmppActive.Set(segment, 1)
		rmppSegment.Set(segment, uint64(i+1))
		// The first segment gives the length of the whole, and the last its own.
		if i == 0 {
			rmppFirst.Set(segment, 1)
			rmppLength.Set(segment, uint64(len(pieces)*saHeaderSize+len(records)))
		}
		if i == len(pieces)-1 {
			rmppLast.Set(segment, 1)
			rmppLength.Set(segment, uint64(saHeaderSize+len(piece)))
		}
	}
	return t
}

// upTo returns the unsent segments of a window, which then count as sent.
func (t *transfer) upTo(windowEnd int) []frame {
	from := t.sent
	t.sent = max(from, min(windowEnd, len(t.segments)))
	return t.segments[from:t.sent]
}

// steer returns the segments that a packet from the kernel makes room for, and
// reports whether the transfer is over. All but an acknowledgement call it off.
func (t *transfer) steer(packet *frame) (next []frame, over bool) {
	message := packet.mad[:]
	if rmppType.Get(message) != rmppAck || int(rmppSegment.Get(message)) == len(t.segments) {
		return nil, true
	}
	return t.upTo(int(rmppWindowEnd.Get(message))), false
}
