package umad

import (
	"encoding/binary"
	"math/rand/v2"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/mad"
)

// The tests in test/kernel cover the device itself. These cover the LID, SL
// and P_Key index, which soft-RoCE ignores.

func TestHeaderFollowsTheKernelsStruct(t *testing.T) {
	var header struct {
		ID, Status, TimeoutMS, Retries, Length    uint32
		QP, QKey                                  [4]byte
		LID                                       [2]byte
		SL, PathBits, GRH, GIDIndex, Hops, TClass uint8
		GID                                       [16]byte
		Flow                                      [4]byte
		PKeyIndex                                 uint16
		_                                         [6]byte
	}
	var m message
	m.encode(&mad.Packet{
		Address: mad.Address{LID: 0x0102, SL: 3, PKeyIndex: 4, QP: 1, QKey: mad.DefaultQKey},
		Timeout: 1500 * time.Microsecond, Data: []byte{9},
	}, 7, nil)
	size, err := binary.Decode(m[:], binary.NativeEndian, &header)
	require.NoError(t, err)

	want := header
	want.ID, want.TimeoutMS, want.Retries, want.SL, want.PKeyIndex, want.GRH = 7, 2, 0, 3, 4, 0
	want.QP, want.QKey, want.LID = [4]byte{3: 1}, [4]byte{0x80, 1}, [2]byte{1, 2}
	assert.Equal(t, want, header)
	assert.EqualValues(t, 9, m[size])
}

func TestAddressSurvivesTheHeader(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		address := mad.Address{
			LID: mad.LID(random.Uint32()), SL: uint8(random.IntN(16)), PKeyIndex: uint16(random.Uint32()),
			QP: random.Uint32(), QKey: random.Uint32(),
		}
		var m message
		m.encode(&mad.Packet{Address: address}, 0, nil)
		require.Equal(t, mad.Packet{Address: address, Data: make([]byte, mad.Size)}, decode(m[:]))
	}
}

func TestIoctlNumberHoldsTheSizeOfItsArgument(t *testing.T) {
	assert.EqualValues(t, registerAgent2>>16&0x1FFF, unsafe.Sizeof(registration{}))
}
