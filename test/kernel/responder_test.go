package kernel

import (
	"encoding/binary"
	"os"
	"sync"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"pmdaib/mad"
)

// ignoreMe is the modifier of a counter query that the responder drops.
const ignoreMe = 0xDEAD

const (
	umadHeader = 64
	recordSize = 8
)

// respond plays the far end on the same port until the test ends. A counter
// query comes back as it went, and a table has as many records as its modifier
// says, each holding its index. It uses the older ioctls, and shares no code
// with package umad.
func respond(t *testing.T) {
	file, err := os.OpenFile(umadPath, os.O_RDWR, 0)
	require.NoError(t, err)
	const enablePKey, registerAgent = 0x1B03, 0xC01C1B01
	ioctl(t, file, enablePKey, nil)
	for class, method := range map[mad.Class]mad.Method{mad.ClassPMA: mad.MethodGet, mad.ClassSA: mad.MethodGetTable} {
		var request [28]byte
		binary.NativeEndian.PutUint32(request[4:], 1<<method)
		request[20], request[21], request[22] = 1, byte(class), class.Version()
		if class == mad.ClassSA {
			request[26] = 1
		}
		ioctl(t, file, registerAgent, unsafe.Pointer(&request))
	}

	var running sync.WaitGroup
	running.Go(func() {
		message := make([]byte, umadHeader+mad.Size)
		for {
			if _, err := file.Read(message); err != nil {
				return
			}
			if reply := answer(message); reply != nil {
				_, err := file.Write(reply)
				assert.NoError(t, err)
			}
		}
	})
	t.Cleanup(func() {
		assert.NoError(t, file.Close())
		running.Wait()
	})
}

func ioctl(t *testing.T, file *os.File, number uintptr, argument unsafe.Pointer) {
	raw, err := file.SyscallConn()
	require.NoError(t, err)
	require.NoError(t, raw.Control(func(fd uintptr) {
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, fd, number, uintptr(argument))
		require.Zero(t, errno)
	}))
}

func answer(message []byte) []byte {
	header, _ := mad.ParseHeader(message[umadHeader:])
	if header.Method.IsResponse() || header.Modifier == ignoreMe {
		return nil
	}
	header.Method = header.Method.Response()
	header.Put(message[umadHeader:])
	binary.BigEndian.PutUint32(message[24:], mad.DefaultQKey)
	if header.Class != mad.ClassSA {
		return message
	}

	reply := append([]byte(nil), message[:umadHeader+mad.SADataOffset]...)
	binary.NativeEndian.PutUint32(reply[8:], 10_000) // milliseconds to wait for each acknowledgement
	body := reply[umadHeader:]
	body[24], body[25], body[26] = 1, 1, 1 // RMPP: version 1, data, active
	mad.SAStride.Set(body, recordSize/8)
	for i := range uint64(header.Modifier) {
		reply = binary.BigEndian.AppendUint64(reply, i)
	}
	return reply
}
