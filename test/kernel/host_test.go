package kernel

import (
	"os"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"pmdaib/internal/device/attach"
	"pmdaib/internal/device/host"
	"pmdaib/mad"
)

func onlyDevice(t *testing.T, h *host.Host) *host.Device {
	devices, err := h.Devices()
	require.NoError(t, err)
	require.Len(t, devices, 1)
	return devices[0]
}

func read[T any](t *testing.T, h *host.Host, value *host.Value[T]) T {
	t.Helper()
	var result T
	require.Eventually(t, func() (ok bool) { // an emulated processor can stall past the reader's patience
		value.Want()
		h.Read()
		result, ok = value.Get()
		return ok
	}, patience, poll)
	return result
}

func testHost(t *testing.T) {
	plug(t)
	h := host.New("", nil)
	device := onlyDevice(t, h)
	port := device.Port(1)
	assert.Equal(t, host.RoCE, port.Kind)
	assert.Equal(t, mad.GUID(0x00ff_fe00_0001), port.GUID)
	assert.Equal(t, mad.StateActive, read(t, h, port.State))
	assert.Equal(t, mad.PhysicalLinkUp, read(t, h, port.PhysicalState))
	assert.Equal(t, "dummy0", read(t, h, port.Netdev))
	assert.Equal(t, 1024, read(t, h, port.ActiveMTU))
	assert.Zero(t, read(t, h, port.CM("cm_tx_msgs", "req")))
	assert.Nil(t, port.Counter(mad.SymbolErrors))
	assert.NotNil(t, port.Counter(mad.RcvPkts))

	for range 2 { // first among all devices, then by index
		resources, counts := read(t, h, device.Resources), map[string]uint64{}
		for kind, known := range resources.Known {
			if known {
				counts[host.Resource(kind).String()] = resources.Counts[kind]
			}
		}
		assert.Equal(t, rdmaResources(t), counts)
	}

	// A device must keep its identity when the kernel drops its inodes, and lose it when it is replaced.
	require.NoError(t, os.WriteFile("/proc/sys/vm/drop_caches", []byte("2"), 0))
	assert.Same(t, device, onlyDevice(t, h))
	unplug(t)
	plug(t)
	assert.NotEqual(t, device.Generation, onlyDevice(t, h).Generation)
}

// poseAsInfiniBand covers link_layer, so that the port's umad device is opened.
func poseAsInfiniBand(t *testing.T) {
	const linkLayer = deviceDir + "/ports/1/link_layer"
	cover := t.TempDir() + "/link_layer"
	require.NoError(t, os.WriteFile(cover, []byte("InfiniBand\n"), 0o644))
	require.NoError(t, unix.Mount(cover, linkLayer, "", unix.MS_BIND, ""))
	t.Cleanup(func() { assert.NoError(t, unix.Unmount(linkLayer, 0)) })
}

func testAttach(t *testing.T) {
	dial := func() (*attach.Conn, error) { return attach.Dial(attach.Options{}, "", 0) }
	_, err := dial()
	require.ErrorIs(t, err, attach.ErrNoDevices)
	plug(t)
	_, err = dial()
	require.ErrorContains(t, err, "rxe0:1 (RoCE)")

	poseAsInfiniBand(t)
	conn, err := dial()
	require.NoError(t, err)
	assert.Equal(t, "rxe0:1", conn.String())
	assert.False(t, conn.HasSMI)
	assert.ErrorContains(t, conn.SMPFault(), "it has no QP0")
	index, found := conn.Subnet.FindPKey(0x7FFF)
	assert.True(t, found)
	assert.Zero(t, index)
	_, err = conn.Do(t.Context(), mad.NodeByLID(1))
	assert.ErrorIs(t, err, mad.ErrNoSM)
	require.NoError(t, conn.Close())

	runtime.LockOSThread()
	require.NoError(t, unix.Setfsuid(1000))
	_, err = dial()
	require.NoError(t, unix.Setfsuid(0))
	runtime.UnlockOSThread()
	assert.ErrorContains(t, err, "permission denied; run as root")

	run(t, "rmmod", "ib_umad")
	_, err = dial()
	run(t, "insmod", "/modules/ib_umad")
	assert.ErrorContains(t, err, "modprobe ib_umad")
}
