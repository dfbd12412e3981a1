package mad

import (
	"encoding/hex"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestSubscriptionsAreThoseThatOpenSMTakes(t *testing.T) {
	anyGID := strings.Repeat("00", 16)
	assert.Equal(t, anyGID+"ffff000000000101ffff00400000001200ffffff", hex.EncodeToString(Subscribe(TrapPortJoined).Data))
	assert.Equal(t, anyGID+"ffff000000000100ffff00800000011200ffffff", hex.EncodeToString(Unsubscribe(TrapLinkChanged).Data))
}

func FuzzParseNotice(f *testing.F) {
	for _, trap := range []byte{64, 65, 128, 144, 129} {
		f.Add(append([]byte{0x81, 0, 0, 2, 0, trap}, strings.Repeat("\x07", SADataSize-6)...))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		notice, known := ParseNotice(data)
		assert.True(t, notice.LID == 0 || notice.Port == 0, "the bytes that a trap does not use hold stray memory")
		assert.Equal(t, known, notice != Notice{})
	})
}
