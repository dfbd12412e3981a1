package patest

import (
	"encoding/binary"
	"io"
	"net"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"pmdaib/mad"
)

// Executive stands in for Omni-Path's Fabric Executive. It shares no code with
// package fe, and refuses what the source of the real one's SA refuses.
type Executive struct {
	Address string // HOST:PORT

	lock     sync.Mutex
	tables   map[mad.Attribute][][]byte
	requests [][]byte
}

// Places in a frame, and in the MAD that follows its first bytes.
const (
	framePrefix  = 24
	omniPathBase = 0x80
)

// StartExecutive serves until the test ends.
func StartExecutive(t testing.TB) *Executive {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	e := &Executive{Address: listener.Addr().String(), tables: map[mad.Attribute][][]byte{}}
	var running sync.WaitGroup
	running.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() { e.converse(conn) })
		}
	})
	t.Cleanup(func() {
		listener.Close()
		running.Wait()
	})
	return e
}

// Hold sets the records that answer every query for an attribute, whatever its filter.
func (e *Executive) Hold(attribute mad.Attribute, records ...[]byte) {
	e.lock.Lock()
	defer e.lock.Unlock()
	e.tables[attribute] = records
}

// TakeRequests returns the MADs received since the last call, with their transaction IDs blanked.
func (e *Executive) TakeRequests() [][]byte {
	e.lock.Lock()
	defer e.lock.Unlock()
	requests := e.requests
	e.requests = nil
	return requests
}

// converse ends when the client closes the connection.
func (e *Executive) converse(conn net.Conn) {
	defer conn.Close()
	for {
		prefix := make([]byte, framePrefix)
		if _, err := io.ReadFull(conn, prefix); err != nil {
			return
		}
		rest := make([]byte, binary.BigEndian.Uint32(prefix[4:])-framePrefix)
		if _, err := io.ReadFull(conn, rest); err != nil {
			return
		}
		reply := e.answer(rest[:binary.BigEndian.Uint32(prefix[12:])])
		binary.BigEndian.PutUint32(prefix[4:], uint32(framePrefix+len(reply)))
		binary.BigEndian.PutUint32(prefix[12:], uint32(len(reply)))
		if _, err := conn.Write(append(prefix, reply...)); err != nil {
			return
		}
	}
}

func (e *Executive) answer(request []byte) []byte {
	e.lock.Lock()
	defer e.lock.Unlock()
	e.requests = append(e.requests, slices.Concat(request[:8], make([]byte, 8), request[16:]))

	reply := slices.Clone(request[:mad.SADataOffset])
	method, attribute := mad.Method(request[3]), mad.Attribute(binary.BigEndian.Uint16(request[16:]))
	reply[3] = byte(method.Response())
	mad.SAKey.Set(reply, 0)
	refuse := func(status mad.Status) []byte {
		binary.BigEndian.PutUint16(reply[4:], uint16(status))
		return reply
	}
	records, isInfiniBand := e.tables[attribute], request[0] != omniPathBase
	inBothFormats := []mad.Attribute{mad.AttrClassPortInfo, mad.AttrNodeRecord, mad.AttrPortInfoRecord, mad.AttrPathRecord, 0x31, 0x38, 0xF3}
	switch {
	case isInfiniBand && !slices.Contains(inBothFormats, attribute):
		return refuse(mad.StatusBadVersion)
	case len(records) == 0, isInfiniBand && attribute == mad.AttrPortInfoRecord && mad.SAComponentMask.Get(request)&mad.ByOptions != 0:
		return refuse(mad.StatusNoRecords)
	case mad.Class(request[1]) == mad.ClassSA && len(request)-mad.SADataOffset < len(records[0]):
		return refuse(mad.StatusInvalidRequest)
	case method == mad.MethodGet:
		records = records[:1]
	}
	stride := (len(records[0]) + 7) &^ 7
	mad.SAStride.Set(reply, uint64(stride/8))
	for _, record := range records {
		reply = append(append(reply, record...), make([]byte, stride-len(record))...)
	}
	return reply
}
