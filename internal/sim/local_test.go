package sim_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/sim"
	"pmdaib/mad"
)

func TestALocalAnswerNeedsNoLinkOrPartitionButTheMKey(t *testing.T) {
	port := sim.Small().Port("node02")
	port.Add(mad.SymbolErrors, 7)
	port.Pull()
	port.SetPKeys(0x8012)
	port.Node.SetMKey(42, true)
	assert.Equal(t, []uint16{0x8012}, port.PKeys())

	var message [mad.Size]byte
	mad.Header{Class: mad.ClassPMA, Method: mad.MethodGet, Attribute: mad.AttrPortCounters}.Put(message[:])
	require.True(t, port.AnswerLocally(&message))
	assert.EqualValues(t, 7, mad.PortCounters.Fields[mad.SymbolErrors].Get(message[mad.DataOffset:]))

	mad.Header{Class: mad.ClassDirectedSMP, Method: mad.MethodGet, Attribute: mad.AttrNodeDescription}.Put(message[:])
	assert.False(t, port.AnswerLocally(&message))
	mad.SMPKey.Set(message[:], 42)
	require.True(t, port.AnswerLocally(&message))
	assert.Equal(t, "node02", mad.Description(message[mad.DataOffset:][:mad.SMPDataSize]))
}
