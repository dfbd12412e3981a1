package kernel

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/mad"
	"pmdaib/test/kernel/relay"
	"pmdaib/umad"
)

// These tests are of the relay itself, on which the others rely.

func testSysfs(t *testing.T) {
	f, own := smallFabric()
	plugRelay(t, own, 0)
	require.Equal(t, mad.LID(8), own.LID())
	require.Equal(t, mad.LID(1), f.Origin().LID())
	for file, want := range map[string]string{
		"node_guid":                       own.Node.GUID.Colons(),
		"node_desc":                       "node02",
		"ports/1/link_layer":              "InfiniBand",
		"ports/1/state":                   "4: ACTIVE",
		"ports/1/rate":                    "200 Gb/sec (4X HDR)",
		"ports/1/lid":                     "0x8",
		"ports/1/sm_lid":                  "0x1",
		"ports/1/gids/0":                  "fe80:0000:0000:0000:" + own.GUID.Colons(),
		"ports/1/pkeys/0":                 "0xffff",
		"ports/1/counters/port_xmit_data": decimal(own.Total(mad.XmitData)),
		"ports/1/counters/symbol_error":   decimal(own.Total(mad.SymbolErrors)),
	} {
		assert.Equal(t, want, readFile(t, relayDir+"/"+file), file)
	}
}

// testStrictness sends one counter query with each mistake that ib_umad lets through.
func testStrictness(t *testing.T) {
	f, own := smallFabric()
	adapter := plugRelay(t, own, 0)
	port, err := umad.Open(umadPath, umad.Options{})
	require.NoError(t, err)
	defer port.Close()

	packets := queries(0, 4)
	for i := range packets {
		packets[i].LID = f.Port("node03").LID()
	}
	packets[0].QP = 0
	packets[1].PKeyIndex = 1
	packets[2].LID = mad.PermissiveLID
	for i := range packets[:3] {
		packets[i].Timeout = 100 * time.Millisecond
	}
	send(t, port, packets)
	answered, lost := receive(t, port, 4)
	assert.Equal(t, []int{3}, answered)
	assert.ElementsMatch(t, []int{0, 1, 2}, lost)
	assert.Equal(t, 1, f.Stats().Count(mad.ClassPMA, mad.AttrPortCounters))

	mistakes := adapter.TakeMistakes()
	require.Len(t, mistakes, 3)
	for i, want := range []error{relay.ErrQP, relay.ErrPKeyIndex, relay.ErrLID} {
		assert.ErrorIs(t, mistakes[i], want)
	}
}
