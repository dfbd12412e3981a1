package mad

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func bitAt(data []byte, bit int) uint64 { return uint64(data[bit/8]>>(7-bit%8)) & 1 }

func TestFieldAgreesWithReadingBitByBit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 20_000 {
		offset := random.IntN(100)
		width := 1 + random.IntN(64-offset%8)
		field := Field{uint16(offset), uint16(width)}
		// Both with and without room for a whole word after the field.
		data := make([]byte, (offset+width+7)/8+random.IntN(9))
		for i := range data {
			data[i] = byte(random.Uint32())
		}
		var want uint64
		for bit := offset; bit < offset+width; bit++ {
			want = want<<1 | bitAt(data, bit)
		}
		if got := field.Get(data); got != want {
			require.Equal(t, want, got, "%v of %x", field, data)
		}

		value, changed := random.Uint64(), bytes.Clone(data)
		field.Set(changed, value)
		for bit := range 8 * len(data) {
			want := bitAt(data, bit)
			if bit >= offset && bit < offset+width {
				want = value >> (offset + width - 1 - bit) & 1
			}
			if bitAt(changed, bit) != want {
				require.Failf(t, "wrong bit", "bit %d after setting %v of %x to %#x", bit, field, data, value)
			}
		}
	}
}

func TestFieldBeyondTheDataReadsZero(t *testing.T) {
	assert.Zero(t, Field{8, 16}.Get([]byte{0xff, 0xff}))
	assert.Zero(t, Field{0, 1}.Get(nil))
}

func TestParseGUID(t *testing.T) {
	for _, text := range []string{"0x0002c90300a1b2c3", "2c90300a1b2c3", "0X2C90300A1B2C3", "0002:c903:00a1:b2c3", "00:02:c9:03:00:a1:b2:c3"} {
		guid, err := ParseGUID(text)
		require.NoError(t, err, text)
		assert.Equal(t, GUID(0x2c90300a1b2c3), guid, text)
	}
	for _, text := range []string{"", "0x", "-1", "+1", "1_0", "2:c903:a1:b2c3", "0x10002c90300a1b2c3", "node1"} {
		_, err := ParseGUID(text)
		assert.ErrorContains(t, err, fmt.Sprintf("%q is not a GUID", text))
	}
}

func FuzzParseGUID(f *testing.F) {
	f.Add("0x0002c90300a1b2c3")
	f.Add("0002:c903:00a1:b2c3")
	f.Fuzz(func(t *testing.T, text string) {
		guid, err := ParseGUID(text)
		if err != nil {
			return
		}
		for _, form := range []string{guid.String(), guid.Colons()} {
			again, err := ParseGUID(form)
			require.NoError(t, err)
			assert.Equal(t, guid, again)
		}
	})
}

func TestKeyNeverPrints(t *testing.T) {
	const key = 0x1234567
	for _, verb := range []string{"%v", "%+v", "%#v", "%d", "%x", "%s"} {
		text := fmt.Sprintf(verb+verb+verb, Key(key), Options{MKey: key}, Request{SAKey: key})
		assert.NotContains(t, text, "1234567", verb)
		assert.NotContains(t, text, fmt.Sprint(key), verb)
	}
	text, err := Key(key).MarshalText()
	require.NoError(t, err)
	assert.Equal(t, "(hidden)", string(text))
}

func TestAddresses(t *testing.T) {
	assert.Equal(t, "0,1,200", Route("").Then(1).Then(200).String())
	for lid, assigned := range map[LID]bool{0: false, 1: true, 0xBFFF: true, 0xC000: false, PermissiveLID: false} {
		assert.Equal(t, assigned, lid.Assigned(), lid)
	}
}
