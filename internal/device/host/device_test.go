package host

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"pmdaib/mad"
)

const (
	someGID = "fe80:0000:0000:0000:0002:c903:0001:0203"
	noSMI   = "0xa751ec48"
	withSMI = "0xa751e848"
)

func TestIdentityAndStatus(t *testing.T) {
	b := newBench(t)
	b.Add("ibp65s0", "mlx5_core", files{
		"node_guid": "0002:c903:0001:0200", "sys_image_guid": "0000:0000:0000:0000", "fw_ver": "",
		"node_desc": ` node "1" # HCA-1 `, "device/vendor": "0x15b3",
		"ports/1/gids/0": someGID, "ports/1/lid": "0x1f", "ports/1/sm_lid": "0x1", "ports/1/sm_sl": "3",
		"ports/1/lid_mask_count": "2", "ports/1/cap_mask": withSMI,
		"device/net/ib0.8001/dev_port": "0", "device/net/ib0.8001/parent": "ib1",
		"device/net/ib0/dev_port": "1", "device/net/ib1/dev_port": "0",
	})
	p := b.port()
	d := p.Device
	assert.Equal(t, "ibp65s0:1", p.String())
	assert.Equal(t, "mlx5_core", d.Driver)
	assert.Equal(t, mad.GUID(0x0002c90300010200), get(b, d.NodeGUID))
	assert.Nil(t, get(b, d.SystemGUID))
	assert.Nil(t, get(b, d.Firmware))
	assert.Nil(t, get(b, d.Model))
	assert.Equal(t, ` node "1" # HCA-1 `, get(b, d.Description))
	assert.Equal(t, uint32(0x2c9), get(b, d.VendorID))
	assert.Equal(t, mad.GUID(0x0002c90300010203), p.GUID)
	assert.Equal(t, GID{0xfe80 << 48, p.GUID}, get(b, p.GID))
	assert.Equal(t, mad.LID(31), get(b, p.LID))
	assert.Equal(t, mad.LID(1), get(b, p.SMLID))
	assert.Equal(t, uint8(3), get(b, p.SMSL))
	assert.Equal(t, uint8(2), get(b, p.LMC))
	assert.Equal(t, mad.PortCapabilities(0xa751e848), get(b, p.Capabilities))
	assert.Equal(t, "ib1", get(b, p.Netdev))
	assert.Nil(t, get(b, p.ActiveMTU))
}

func TestKindComesFromFilesNotNames(t *testing.T) {
	for _, test := range []struct {
		driver string
		files  files
		kind   Kind
	}{
		{"mlx5_core", files{"device/device": "0x101b"}, InfiniBand},
		{"mlx5_core", files{"ports/1/link_layer": "Ethernet"}, RoCE},
		{"mlx5_core", files{"device/physfn": ""}, VirtualFunction},
		{"mlx5_core", files{"device/device": "0x101c"}, VirtualFunction},
		{"hfi1", nil, OmniPath},
		{"irdma", files{"node_type": "4: RNIC", "ports/1/link_layer": "Ethernet"}, IWARP},
		{"efa", files{"node_type": "7: unspecified", "ports/1/link_layer": "Unknown"}, Proprietary},
		{"new", files{"ports/1/link_layer": "Unknown"}, UnknownKind},
	} {
		b := newBench(t)
		b.Add("hfi1_0", test.driver, test.files)
		assert.Equal(t, test.kind, b.port().Kind, "%v", test)
		if _, err := b.port().Nodes(); test.kind == InfiniBand {
			assert.ErrorIs(t, err, ErrCaptured)
		} else {
			assert.ErrorIs(t, err, ErrNotInfiniBand)
			assert.ErrorContains(t, err, test.kind.String())
		}
	}
}

func TestBondAndMTU(t *testing.T) {
	b := newBench(t)
	b.Add("roce0", "bnxt_en", files{"ports/1/link_layer": "Ethernet", "ports/1/gid_attrs/ndevs/0": "uplink"})
	b.Write("../net/uplink", files{"mtu": "9000", "bonding/mode": "802.3ad 4"})
	p := b.port()
	assert.True(t, p.Bond)
	assert.Equal(t, 4096, get(b, p.ActiveMTU))
	b.Write("../net/uplink", files{"mtu": "4096"})
	assert.Equal(t, 2048, get(b, p.ActiveMTU))
}

func TestManyFunctionsWithoutGUIDStayApart(t *testing.T) {
	b := newBench(t)
	for i := range 130 {
		b.Add(fmt.Sprint("mlx5_", i), "mlx5_core", files{
			"ports/1/gids/0": "fe80:0000:0000:0000:0000:0000:0000:0000", "ports/1/cap_mask": []string{noSMI, withSMI}[i%2],
		})
	}
	assert.Len(t, b.list(), 130)
}

func TestExcludedDeviceIsNeverOpened(t *testing.T) {
	b := newBench(t)
	b.Add("mlx5_0", "mlx5_core", nil)
	b.Add("mlx5_1", "mlx5_core", nil)
	b.include = func(name string) bool { return name != "mlx5_1" }
	watch, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	require.NoError(t, err)
	defer unix.Close(watch)
	for _, dir := range []string{"mlx5_1", "mlx5_1/ports/1"} {
		_, err = unix.InotifyAddWatch(watch, b.Path(dir), unix.IN_OPEN)
		require.NoError(t, err)
	}

	assert.Equal(t, "mlx5_0:1", b.port().String())
	_, err = unix.Read(watch, make([]byte, 4096))
	assert.ErrorIs(t, err, unix.EAGAIN)
}

func TestHotPlugAndReload(t *testing.T) {
	b := newBench(t)
	assert.Empty(t, b.list())
	b.Write("mlx5_0", files{"node_type": "1: CA"})
	assert.Empty(t, b.list(), "the driver has yet to add its ports")

	b.Add("mlx5_0", "mlx5_core", nil)
	first := b.port().Device
	generation := first.Generation
	b.pass(time.Hour)
	require.Same(t, first, b.port().Device)
	assert.Equal(t, generation, first.Generation)

	require.NoError(t, os.Rename(b.Path("mlx5_0"), b.Root+"/unloaded"))
	b.Add("mlx5_0", "mlx5_core", nil)
	assert.Greater(t, b.port().Device.Generation, generation)

	b.Remove("mlx5_0")
	assert.Empty(t, b.list())
}

func TestLateFilesAreFound(t *testing.T) {
	b := newBench(t)
	b.Add("mlx5_0", "mlx5_core", nil)
	generation := b.port().Device.Generation
	b.Write("mlx5_0/ports/1", files{"gids/0": someGID, "hw_counters/out_of_buffer": "1", "counters/link_downed": "2"})
	b.pass(time.Second)
	p := b.port()
	assert.NotZero(t, p.GUID)
	assert.Greater(t, p.Device.Generation, generation)
	assert.Equal(t, uint64(1), get(b, p.HW.Find("out_of_buffer")))
	assert.Equal(t, Reading{Value: 2}, get(b, p.Counter(mad.LinkDowned)))
}

func TestTwinsAreOneDevice(t *testing.T) {
	b := newBench(t)
	b.Add("mlx5_0", "mlx5_core", files{"ports/1/gids/0": someGID, "ports/1/cap_mask": noSMI})
	b.Write("../infiniband_mad", files{
		"issm0/ibdev": "mlx5_0", "issm0/port": "1", "umad7/ibdev": "mlx5_0", "umad7/port": "1",
		"umad1/ibdev": "a_smi", "umad1/port": "1", "umad2/ibdev": "a_smi", "umad2/port": "2",
	})
	nodes, err := b.port().findNodes()
	require.NoError(t, err)
	assert.Equal(t, Nodes{General: "/dev/infiniband/umad7", FirstHop: 1}, nodes, "alone, it has no QP0")

	alone := b.port().Device.Generation
	b.Add("a_smi", "mlx5_core", nil)
	for plane, state := range []string{"1: DOWN", "4: ACTIVE"} {
		b.Write(fmt.Sprint("a_smi/ports/", plane+1), files{"link_layer": "InfiniBand", "state": state, "rate": "200 Gb/sec (1X XDR)", "gids/0": someGID, "cap_mask": withSMI})
	}
	p := b.port()
	assert.Equal(t, "mlx5_0:1", p.String())
	assert.Greater(t, p.Device.Generation, alone, "it must be opened again")
	assert.Equal(t, "a_smi", p.Device.Twin.Name)
	nodes, err = p.findNodes()
	require.NoError(t, err)
	assert.Equal(t, Nodes{General: "/dev/infiniband/umad7", SMP: "/dev/infiniband/umad2", FirstHop: 2}, nodes)

	b.Remove("../infiniband_mad")
	_, err = p.findNodes()
	assert.ErrorIs(t, err, ErrNoUmad)
}

func TestRates(t *testing.T) {
	for text, want := range map[string]string{
		"2.5 Gb/sec (1X SDR)": "1xSDR", "10 Gb/sec (4X)": "4xSDR", "40 Gb/sec (4X FDR10)": "4xFDR10",
		"100 Gb/sec (2X HDR)\r\n": "2xHDR", "800 Gb/sec (4X XDR)": "4xXDR", "168 Gb/sec (12X FDR)": "12xFDR",
		"0 Gb/sec (4X)": "", "1600 Gb/sec (4X GDR)": "", "invalid": "", "": "",
	} {
		link, ok := parseRate([]byte(text))
		assert.Equal(t, optional(want, want != ""), optional(link.String(), ok), text)
	}
}

func TestSubnet(t *testing.T) {
	b := newBench(t)
	b.Add("mlx5_0", "mlx5_core", nil)
	b.Write("mlx5_0/ports/1", files{
		"sm_lid": "0x5", "sm_sl": "1", "pkeys/0": "0x8001", "pkeys/1": "0x7fff", "pkeys/2": "0xffff", "pkeys/3": "0x0000",
	})
	subnet := b.port().NewSubnet()
	assert.EqualValues(t, 2, subnet.PKeyIndex())
	assert.Equal(t, uint16(0), optional(subnet.FindPKey(0x0001)))
	assert.Nil(t, optional(subnet.FindPKey(0x8002)))
	assert.Nil(t, optional(subnet.FindPKey(0)))
	lid, sl := subnet.Manager()
	assert.Equal(t, []any{mad.LID(5), uint8(1)}, []any{lid, sl})

	b.Write("mlx5_0/ports/1", files{"sm_lid": "0x6", "pkeys/2": "0x0000"})
	subnet.DoubtPKeys()
	assert.EqualValues(t, 2, subnet.PKeyIndex(), "losses come in bursts, and the table is costly")
	b.pass(pkeysLife)
	subnet.DoubtPKeys()
	assert.EqualValues(t, 1, subnet.PKeyIndex())
	lid, _ = subnet.Manager()
	assert.EqualValues(t, 6, lid)
}

func FuzzParsers(f *testing.F) {
	for _, seed := range []string{someGID, "200 Gb/sec (4X HDR)", "4: ACTIVE", "0x1f", "\x08\x00\x0f\x00\x04\x00\x10\x00"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		if link, ok := parseRate(text); ok {
			assert.Positive(t, link.BytesPerSecond())
		}
		if gid, ok := parseGID(text); ok {
			assert.NotZero(t, gid)
		}
		if small, ok := parseNumber[uint8](text); ok {
			assert.Equal(t, uint64(small), optional(parseNumber[uint64](text)))
		}
		_, _ = decodeSummary(text)
	})
}
