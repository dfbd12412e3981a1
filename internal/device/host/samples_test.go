package host

import (
	"fmt"
	"os"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/testutil/hosttest"
	"pmdaib/mad"
)

func TestSampleHostsEqualTheirFiles(t *testing.T) {
	for name, ports := range map[string]int{hosttest.EightAdapters: 9, hosttest.MixedDrivers: 4} {
		hosttest.Sample(t, name, func(t *testing.T, tree hosttest.Tree) {
			b, found := benchOn(t, tree), 0
			for _, d := range b.list() {
				checkSampleDevice(t, b, d)
				for _, p := range d.Ports {
					checkSamplePort(t, b, p)
				}
				found += len(d.Ports)
			}
			assert.Equal(t, ports, found)
		})
	}
}

func checkSampleDevice(t *testing.T, b *bench, d *Device) {
	for file, value := range map[string]*Value[string]{
		"hca_type": d.Model, "fw_ver": d.Firmware, "hw_rev": d.Revision, "board_id": d.BoardID, "node_desc": d.Description,
	} {
		assert.Equal(t, optional(b.Text(d.Name+"/"+file)), get(b, value), "%s/%s", d.Name, file)
	}
	guid, _ := get(b, d.NodeGUID).(mad.GUID)
	assert.Equal(t, optional(b.Text(d.Name+"/node_guid")), optional(guid.Colons(), guid != 0))
	assert.Nil(t, get(b, d.Resources), "the running kernel says nothing of a capture")
}

func checkSamplePort(t *testing.T, b *bench, p *Port) {
	dir := fmt.Sprintf("%s/ports/%d/", p.Device.Name, p.Number)
	kind, unit := InfiniBand, uint64(4)
	switch p.Device.Name {
	case "hfi1_0":
		kind, unit = OmniPath, 8
	case "mlx5_bond_0":
		kind = RoCE
	}
	assert.Equal(t, kind, p.Kind, dir)
	assert.Equal(t, kind == RoCE, p.Bond, dir)
	assert.Nil(t, get(b, p.LID), dir)
	assert.Nil(t, get(b, p.CM("cm_rx_msgs", "req")), dir)

	state, _ := b.Text(dir + "state")
	assert.EqualValues(t, state[0]-'0', get(b, p.State), dir)
	link, _ := get(b, p.Link).(mad.Link)
	assert.Equal(t, optional(b.Text(dir+"rate")), fmt.Sprintf("%g Gb/sec (%dX %s)", link.Gbps(), link.Width.Lanes(), link.Speed))

	want, got := map[string]uint64{}, map[string]uint64{}
	for _, file := range b.Glob(dir + "*counters/*") {
		if number, ok := b.Number(file); ok && path.Base(file) != "lifespan" {
			if strings.HasSuffix(file, "_data") {
				number *= unit
			}
			want[strings.TrimPrefix(file, dir)] = number
		}
	}
	if kind == OmniPath {
		for _, unfilled := range hosttest.UnfilledByHfi1 {
			delete(want, "counters/"+unfilled)
		}
	}
	for c, reading := range b.counters(p) {
		got["counters/"+counterFiles[c]] = reading.Value
		assert.Equal(t, reading.Value == 15 && c == mad.ExcessiveBufferOverruns || reading.Value == 255 && c == mad.LinkDowned,
			reading.Saturated, "%s %s", dir, c)
	}
	for _, counter := range p.HW.All {
		got["hw_counters/"+counter.Name], _ = get(b, counter.Value).(uint64)
	}
	assert.Equal(t, want, got, dir)
}

// BenchmarkEightAdapters reads every counter, through Read and plainly.
func BenchmarkEightAdapters(b *testing.B) {
	tree := hosttest.MadeUp(b, hosttest.EightAdapters)
	h := New(tree.Root, nil)
	b.Run("Read", func(b *testing.B) {
		for b.Loop() {
			devices, err := h.Devices()
			require.NoError(b, err)
			for _, d := range devices {
				for c := range mad.AllCounters.All() {
					d.Ports[0].Counter(c).Want()
				}
				for _, counter := range d.Ports[0].HW.All {
					counter.Want()
				}
			}
			h.Read()
		}
	})
	b.Run("os.ReadFile", func(b *testing.B) {
		paths := tree.Glob("*/ports/1/*counters/*")
		for i := range paths {
			paths[i] = tree.Path(paths[i])
		}
		for b.Loop() {
			for _, path := range paths {
				_, _ = os.ReadFile(path)
			}
		}
	})
}
