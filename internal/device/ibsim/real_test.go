package ibsim_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/device/ibsim"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/mad"
)

func TestConnOnRealIbsim(t *testing.T) {
	fabric := ibtest.StartIbsim(t, ibtest.SmallTopology())
	fabric.OpenSM()

	t.Run("control calls", func(t *testing.T) {
		conn := fabric.For(t).At("node3").Dial()
		assert.Equal(t, "H-0002c90300001300", conn.Node())
		vendor, err := conn.Vendor()
		require.NoError(t, err)
		assert.Equal(t, ibsim.Vendor{VendorID: 0x2c9, DeviceID: 0x101b, Revision: 0xa1, Firmware: 1}, vendor)
		node, err := conn.NodeInfo()
		require.NoError(t, err)
		assert.Equal(t, mad.GUID(0x2c90300001300), node.GUID())
		port, err := conn.PortInfo(0)
		require.NoError(t, err)
		assert.Equal(t, []mad.LID{13, 11}, []mad.LID{port.LID(), port.SMLID()})
		keys, err := conn.PKeys()
		require.NoError(t, err)
		assert.Equal(t, []byte{0xff, 0xff}, keys[:2])
	})

	t.Run("each class", func(t *testing.T) {
		client := fabric.For(t).At("node2").Client()
		reply, err := client.Do(t.Context(), mad.DirectedGet("\x01\x07", mad.AttrNodeDescription, 0))
		require.NoError(t, err)
		assert.Equal(t, "leaf2", mad.Description(reply.Data))
		reply, err = client.Do(t.Context(), mad.NodeByLID(14))
		require.NoError(t, err)
		assert.Equal(t, "node4", (*mad.NodeRecord)(reply.Data).Description())
		fabric.SetCounter("S-0002c9030000a200", 1, "PortCounters.SymbolErrorCounter", 7)
		reply, err = client.Do(t.Context(), mad.PortCounters.Get(2, 1))
		require.NoError(t, err)
		assert.EqualValues(t, 7, mad.PortCounters.Fields[mad.SymbolErrors].Get(reply.Data))
		_, err = client.Do(t.Context(), mad.PortCounters.Get(99, 1))
		assert.ErrorIs(t, err, mad.ErrTimeout)
	})

	t.Run("a cut table is never taken for whole", func(t *testing.T) {
		for _, way := range []ibtest.Fabric{fabric.For(t), fabric.For(t).Relay(0).Fabric} {
			client := way.At("node2").Client()
			_, err := client.Do(t.Context(), mad.SAGetTable(mad.AttrNodeRecord, 0, nil))
			assert.ErrorIs(t, err, mad.ErrTruncated)
			reply, err := client.Do(t.Context(), mad.SAGetTable(mad.AttrLinkRecord, 0, nil))
			require.NoError(t, err)
			assert.Len(t, reply.Data, 12*mad.LinkRecordSize)
		}
	})

	t.Run("no counter query kills OpenSM", func(t *testing.T) {
		const smLID = 11
		for _, way := range []ibtest.Fabric{fabric.For(t), fabric.For(t).Relay(0).Fabric} {
			client := way.At("node2").Client()
			var answered []mad.Attribute
			for attribute := range mad.Attribute(0x100) {
				if _, err := client.Do(t.Context(), mad.PMAGet(smLID, attribute, 1)); err == nil {
					answered = append(answered, attribute)
				} else {
					require.ErrorIs(t, err, mad.ErrTimeout)
				}
			}
			assert.Equal(t, []mad.Attribute{0x01, 0x12, 0x15, 0x16, 0x17, 0x18, 0x19, 0x1a, 0x1b, 0x1c, 0x1d}, answered)
			_, err := client.Do(t.Context(), mad.NodeByLID(14))
			require.NoError(t, err)
		}
	})

	t.Run("256 written before any is read", func(t *testing.T) {
		conn := fabric.For(t).Dial()
		_, err := conn.Send(counterQueries(256))
		require.NoError(t, err)
		receive(t, conn, 256)
	})

	t.Run("closing frees the slot", func(t *testing.T) {
		for range 25 {
			require.NoError(t, fabric.For(t).Dial().Close())
		}
		_, err := ibsim.Dial(fabric.Name, "nobody")
		assert.ErrorContains(t, err, `no node "nobody"`)
	})

	t.Run("a vanished server is an error", func(t *testing.T) {
		client := fabric.For(t).Client()
		fabric.Stop()
		_, err := client.Do(t.Context(), mad.PortCounters.Get(1, 1))
		assert.ErrorContains(t, err, "the simulator has gone")
	})
}
