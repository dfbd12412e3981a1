package check

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/capture"
	"pmdaib/internal/fabric"
	"pmdaib/internal/read/diagnostics"
	"pmdaib/internal/sim"
	"pmdaib/internal/snapshot"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

func readDevice(t *testing.T, f *sim.Fabric, name string) *snapshot.Device {
	client := f.Origin().Client(mad.Options{Timeout: time.Minute})
	defer client.Close()
	topology, err := fabric.Discover(t.Context(), client, fabric.Options{})
	require.NoError(t, err)
	found, err := diagnostics.Read(t.Context(), client, topology, diagnostics.Options{})
	require.NoError(t, err)
	return found[f.Node(name).GUID]
}

func TestACaptureHasNoKeyAndCanBeReplayed(t *testing.T) {
	f, keys := sim.Small(), ""
	for _, node := range f.Nodes() {
		node.SetVSKey(0x5ec2e75ec2e7)
		keys += fmt.Sprintf("%v 0x5ec2e75ec2e7\n", node.Port(1).GUID)
	}
	f.Port("leaf1:7").SetCable(sim.Cable{Kind: sim.CMIS, Serial: "CAPTURED"})
	f.Port("leaf1:7").DimLane(3, 6, 0)
	path := filepath.Join(t.TempDir(), "capture.json")
	r := runCheck(t, Options{Ibsim: ibtest.Serve(t, f).Name, ConfigPath: writeFile(t, "guid2vskey = "+writeFile(t, keys)), CapturePath: path})
	r.expect(0, `model 0xd2f0, leaf1: firmware 27.2012.1010, \d+ replies`, `model 0xbd36, leaf3: registers: not offered`, "replies of 7 devices")
	assert.Zero(t, f.Node("spine1").VendorStats(), "one device of each model")
	assert.Zero(t, f.Stats().Sets)
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	for _, secret := range []string{"5ec2e7", "leaf1", "0002c903"} {
		assert.NotContains(t, string(text), secret)
	}

	devices, err := capture.Load(path)
	require.NoError(t, err)
	other := sim.Small()
	assert.Len(t, other.Nodes(), other.Replay(devices))
	for _, device := range []*snapshot.Device{readDevice(t, sim.FromCapture(devices), "captured2"), readDevice(t, other, "leaf1")} {
		require.NotNil(t, device.Port(7))
		assert.Equal(t, "CAPTURED", device.Port(7).Module.Serial)
		assert.Equal(t, []float64{1, 1, 1, 0.251}, device.Port(7).Module.RxPower.Values)
		assert.Len(t, device.Fans, sim.Fans)
	}
}

func TestACaptureOfNothingLeavesTheFileAlone(t *testing.T) {
	f := sim.Small()
	for _, node := range f.Nodes() {
		node.SetVendorID(0x1175)
	}
	path := writeFile(t, "earlier")
	runCheck(t, Options{Ibsim: ibtest.Serve(t, f).Name, ConfigPath: writeFile(t, ""), CapturePath: path}).expect(1, "nothing is saved")
	text, _ := os.ReadFile(path)
	assert.Equal(t, "earlier", string(text))
}

func TestAReleasedCaptureIsReplayed(t *testing.T) {
	text, err := os.ReadFile(testenv.Data("released/v2/capture.json"))
	require.NoError(t, err)
	devices, err := capture.Read("mailed", strings.NewReader("\ufeff"+strings.ReplaceAll(string(text), "\n", "\r\n")))
	require.NoError(t, err)
	assert.Equal(t, "SAMPLE-1", readDevice(t, sim.FromCapture(devices), "captured1").Port(1).Module.Serial)
}

func TestACaptureSparesExcludedNodes(t *testing.T) {
	f := sim.Small()
	options := Options{Ibsim: ibtest.Serve(t, f).Name, ConfigPath: writeFile(t, "exclude_nodes = name:leaf1"), CapturePath: filepath.Join(t.TempDir(), "capture.json")}
	runCheck(t, options).expect(0, "model 0xd2f0, spine")
	assert.Zero(t, f.Node("leaf1").VendorStats())
}

func TestACaptureLearnsTheServiceLevelOfItsPath(t *testing.T) {
	f := sim.Small()
	far := f.Port("leaf2:1")
	far.SetPathSL(3)
	client := f.Origin().Client(mad.Options{Timeout: time.Minute})
	defer client.Close()
	topology, err := fabric.Discover(t.Context(), client, fabric.Options{})
	require.NoError(t, err)
	assert.Equal(t, map[mad.LID]uint8{far.LID(): 3}, levelsTo(t.Context(), client, topology.Origin, topology.Node(far.Node.GUID)))
}
