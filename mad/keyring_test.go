package mad

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// keysSent returns the keys of a directed SMP, an SMP by LID and a counter query to a port.
func keysSent(t *testing.T, options Options, to GUID) (keys [3]uint64) {
	scripted(t, options, echo, func(t *testing.T, client *Client, w *wire) {
		for _, request := range []Request{DirectedGet("\x01", AttrNodeInfo, 0), SMPGet(5, AttrNodeInfo, 0), PortCounters.Get(5, 1)} {
			request.To = to
			mustDo(t, client, request)
		}
		log := w.sent()
		keys = [3]uint64{SMPKey.Get(log[0].Data), SMPKey.Get(log[1].Data), PMAKey.Get(log[2].Data)}
	})
	return keys
}

func TestEachRequestBearsTheKeyOfItsPortAndClass(t *testing.T) {
	const subnetKey = 0x99
	ring := func(mKeys, pmKeys map[GUID]Key) *Keyring {
		var k Keyring
		k.Replace(ClassSMP, mKeys)
		k.Replace(ClassPMA, pmKeys)
		return &k
	}
	own := ring(map[GUID]Key{1: 0x11, 2: 0x12, 3: 0}, map[GUID]Key{1: 0x21, 2: 0x22})
	common := ring(map[GUID]Key{1: 0x10, 2: 0x10}, map[GUID]Key{1: 0x20, 2: 0x20})
	for name, c := range map[string]struct {
		ring *Keyring
		to   GUID
		want [3]uint64
	}{
		"no keyring":                    {nil, 1, [3]uint64{subnetKey, subnetKey, 0}},
		"an empty keyring":              {&Keyring{}, 1, [3]uint64{subnetKey, subnetKey, 0}},
		"a listed port":                 {own, 2, [3]uint64{0x12, 0x12, 0x22}},
		"a port that is listed as open": {own, 3, [3]uint64{}},
		"an unlisted port":              {own, 4, [3]uint64{subnetKey, subnetKey, 0}},
		"an unnamed port":               {own, 0, [3]uint64{subnetKey, subnetKey, 0}},
		"one key for all":               {common, 0, [3]uint64{0x10, 0x10, 0x20}},
		"a lone port's key is its own":  {ring(map[GUID]Key{1: 0x11}, nil), 2, [3]uint64{subnetKey, subnetKey, 0}},
	} {
		assert.Equal(t, c.want, keysSent(t, Options{MKey: subnetKey, Keyring: c.ring}, c.to), name)
	}
}

func TestKeyringReportsChangesAndWhetherKeysVary(t *testing.T) {
	var ring Keyring
	for i, step := range []struct {
		keys            map[GUID]Key
		changed, varies bool
	}{
		{nil, false, false},
		{map[GUID]Key{1: 7}, true, true},
		{map[GUID]Key{1: 7, 2: 7}, true, false},
		{map[GUID]Key{1: 7, 2: 8}, true, true},
		{map[GUID]Key{1: 7, 2: 8}, false, true},
		{nil, true, false},
	} {
		assert.Equal(t, step.changed, ring.Replace(ClassDirectedSMP, step.keys), "step %d", i)
		assert.Equal(t, step.varies, ring.VariesByPort(ClassSMP), "step %d", i)
		assert.False(t, ring.VariesByPort(ClassPMA))
	}
	assert.False(t, (*Keyring)(nil).VariesByPort(ClassSMP))
}
