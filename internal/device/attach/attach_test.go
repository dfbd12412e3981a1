package attach

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"pmdaib/internal/device/host"
	"pmdaib/internal/testutil/hosttest"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/mad"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func newTree(t *testing.T) hosttest.Tree {
	tree := hosttest.NewTree(t)
	t.Setenv(host.RootVariable, tree.Root)
	return tree
}

func TestFind(t *testing.T) {
	tree := newTree(t)
	source := NewSource(Options{})
	_, err := source.Find("", 0)
	require.ErrorIs(t, err, ErrNoDevices)

	const gid = "fe80:0000:0000:0000:0002:c903:0001:0203"
	tree.Add("a", "mlx5_core", hosttest.Files{"ports/1/link_layer": "Ethernet"})
	tree.Add("b", "mlx4_core", hosttest.Files{"ports/1/state": "1: DOWN", "ports/2/link_layer": "InfiniBand", "ports/2/state": "2: INIT"})
	tree.Add("c", "mlx5_core", hosttest.Files{"ports/1/gids/0": gid, "ports/1/cap_mask": "0x400"})
	tree.Add("smi", "mlx5_core", hosttest.Files{"ports/1/gids/0": gid, "ports/1/cap_mask": "0x0"})
	for _, test := range []struct {
		device string
		port   uint8
		want   string
	}{
		{"", 0, "c:1"}, {"", 2, "b:2"}, {"b", 0, "b:2"}, {"b", 1, "b:1"}, {"smi", 0, "c:1"},
		{"a", 0, "MADs need a physical InfiniBand port, and there is only a:1 (RoCE)"},
		{"c", 2, `no port 2 on a device "c"; there is a:1 (RoCE), b:1 (InfiniBand), b:2 (InfiniBand), c:1 (InfiniBand)`},
	} {
		if port, err := source.Find(test.device, test.port); err != nil {
			assert.EqualError(t, err, test.want)
		} else {
			assert.Equal(t, test.want, port.String())
		}
	}

	_, err = Dial(Options{}, "", 0)
	assert.ErrorIs(t, err, host.ErrCaptured)
}

func TestSimulatorThatIsNotRunning(t *testing.T) {
	_, err := Dial(Options{Ibsim: ibtest.SocketName()}, "", 0)
	assert.ErrorContains(t, err, "no simulator is running")
}

func TestRealIbsimAgreesWithSmpquery(t *testing.T) {
	sim := ibtest.StartIbsim(t, ibtest.SmallTopology())
	sim.OpenSM()
	t.Setenv("SIM_HOST", "node3")
	source := NewSource(Options{Ibsim: sim.Name, Client: mad.Options{Timeout: time.Minute}})
	defer source.Close()
	port, err := source.Find("", 0)
	require.NoError(t, err)
	assert.Equal(t, "ibsim0:1", port.String())

	node := ibtest.Fields(sim.At("node3").Run("smpquery", "-D", "nodeinfo", "0"))
	assert.Equal(t, node["PortGuid"], port.GUID.String())
	guid, _ := port.Device.NodeGUID.Get()
	assert.Equal(t, node["Guid"], guid.String())
	description, _ := port.Device.Description.Get()
	assert.Equal(t, "node3", description)
	require.Eventually(t, func() bool {
		port.LID.Want()
		source.Read()
		lid, _ := port.LID.Get()
		return lid == 13
	}, time.Minute, 10*time.Millisecond)

	for range 2 { // on the source's own slot, then on another
		conn, err := source.Open(port)
		require.NoError(t, err)
		defer conn.Close()
		reply, err := conn.Do(t.Context(), mad.DirectedGet(mad.Route("").Then(conn.FirstHop), mad.AttrNodeDescription, 0))
		require.NoError(t, err)
		assert.Equal(t, "leaf2", mad.Description(reply.Data))
		reply, err = conn.Do(t.Context(), mad.NodeByPortGUID(conn.GUID))
		require.NoError(t, err)
		assert.EqualValues(t, 13, mad.RecordLID.Get(reply.Data))
	}

	for range 12 { // more than ibsim has slots for
		conn, err := Dial(source.options, "ibsim0", 1)
		require.NoError(t, err)
		require.NoError(t, conn.Close())
	}

	sim.Stop()
	require.Eventually(t, func() bool {
		_, err := source.Devices()
		return err != nil
	}, time.Minute, 10*time.Millisecond)
}
