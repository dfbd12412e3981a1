package store

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"iter"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/fabric"
	"pmdaib/internal/snapshot"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

func anyLinks(count int) []Link {
	random := rand.New(rand.NewPCG(1, 0))
	// Half of the fields are zero, which gob leaves out and must not fill in from the link before.
	number := func() uint64 { return random.Uint64() * random.Uint64N(2) }
	end := func() *End {
		if random.IntN(2) == 0 {
			return nil
		}
		return &End{GUID: number(), Number: uint8(number()), Name: fmt.Sprint("nœud\n", number()), Role: fabric.Roles[random.IntN(len(fabric.Roles))]}
	}
	links := make([]Link, count)
	for i := range links {
		links[i] = Link{
			GUID: number(), Number: uint8(number()), Instance: strings.Repeat("x", random.IntN(3)),
			State: mad.PortState(number()), Link: mad.Link{Width: mad.Width(number()), Speed: mad.Speed(number())},
			Expected: number() != 0, Flaps: uint32(number()), Changed: int64(number()),
			Witness: Witness{Valid: number() != 0, Downed: number(), Recoveries: number(), Packets: number()},
			Node:    end(), Peer: end(), LastSeen: int64(number()),
		}
	}
	return links
}

func saved(t *testing.T, links iter.Seq[*Link]) (path string, content []byte) {
	path = filepath.Join(t.TempDir(), "not yet made", "infiniband.links")
	require.NoError(t, SaveLinks(path, links))
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return path, content
}

func TestLinksComeBackAsTheyWereSaved(t *testing.T) {
	for _, count := range []int{0, 1, 2000} {
		want := anyLinks(count)
		path, _ := saved(t, each(want))
		got, err := LoadLinks(path)
		require.NoError(t, err)
		require.Equal(t, want, append([]Link{}, got...))
	}
}

func TestNoFileIsNoLinks(t *testing.T) {
	links, err := LoadLinks(filepath.Join(t.TempDir(), "infiniband.links"))
	require.NoError(t, err)
	assert.Empty(t, links)
}

func TestAFileThatCannotBeUnderstoodIsKept(t *testing.T) {
	path, sound := saved(t, each(anyLinks(20)))
	flipped := slices.Clone(sound)
	flipped[len(sound)/2] ^= 1
	for name, content := range map[string][]byte{
		"empty":           {},
		"cut":             sound[:len(sound)/2],
		"a flipped bit":   flipped,
		"more at the end": append(slices.Clone(sound), "and then some text"...),
		"a later version": bytes.Replace(sound, []byte("links 1"), []byte("links 2"), 1),
		"another file":    bytes.Repeat([]byte("text "), 5000),
	} {
		require.NoError(t, os.WriteFile(path, content, 0o644))
		links, err := LoadLinks(path)
		require.ErrorContains(t, err, "is kept as "+path+".damaged", name)
		assert.Empty(t, links, name)
		assert.NoFileExists(t, path, name)

		require.NoError(t, SaveLinks(path, each[Link](nil)))
		kept, err := os.ReadFile(path + ".damaged")
		require.NoError(t, err)
		assert.Equal(t, content, kept, name)
		require.NoError(t, os.Remove(path+".damaged"))
	}
}

func TestNoCutOrFlippedBitPassesForOtherLinks(t *testing.T) {
	want := anyLinks(3)
	_, sound := saved(t, each(want))
	for i := range sound {
		_, err := linksFile.read(bytes.NewReader(sound[:i]))
		require.Error(t, err, "cut at %d", i)

		flipped := slices.Clone(sound)
		flipped[i] ^= 1 << (i % 8)
		// gzip's header has a few bytes that mean nothing here.
		if got, err := linksFile.read(bytes.NewReader(flipped)); err == nil {
			require.Equal(t, want, got, "flipped at %d", i)
		}
	}
}

func TestAFileOverTheLimitsIsRefusedWhole(t *testing.T) {
	_, content := saved(t, each(anyLinks(3)))
	unpacking, err := gzip.NewReader(bytes.NewReader(content[len(linksFile.header):]))
	require.NoError(t, err)
	size, err := io.Copy(io.Discard, unpacking)
	require.NoError(t, err)

	links, err := list[Link]{linksFile.header, 3, size}.read(bytes.NewReader(content))
	require.NoError(t, err)
	assert.Len(t, links, 3)
	_, err = list[Link]{linksFile.header, 2, size}.read(bytes.NewReader(content))
	require.ErrorIs(t, err, fabric.ErrTooLarge)
	// Some of these end exactly where a link does.
	for limit := range size {
		_, err = list[Link]{linksFile.header, 3, limit}.read(bytes.NewReader(content))
		require.ErrorIs(t, err, fabric.ErrTooLarge, "%d bytes", limit)
	}
}

func TestTheLimitsHoldTheLargestFabric(t *testing.T) {
	const most, links = math.MaxUint64, 1000
	end := &End{GUID: most, Number: 255, Name: strings.Repeat("n", 64), Role: fabric.Aggregation}
	largest := Link{
		GUID: most, Number: 255, State: mad.StateActive, Link: mad.Link{Width: mad.Width12x, Speed: mad.XDR}, Expected: true,
		Flaps: math.MaxUint32, Changed: 1 << 32, Witness: Witness{true, most, most, most}, Node: end, Peer: end, LastSeen: 1 << 32,
	}
	_, content := saved(t, each(slices.Repeat([]Link{largest}, links)))
	assert.Less(t, int64(len(content)/links*fabric.MaxPorts), linksFile.mostBytes)
	assert.Equal(t, fabric.MaxPorts, linksFile.most)
}

// releasedLinks is what the released sample holds: a local port, a cabled port, and one whose node has left.
var releasedLinks = []Link{
	{
		GUID: 0x2c90300001101, Number: 1, Instance: "mlx5_0:1", State: mad.StateActive, Link: mad.Link{Width: mad.Width4x, Speed: mad.HDR},
		Expected: true, Flaps: 2, Changed: 1_790_000_000, Witness: Witness{Valid: true, Downed: 2, Recoveries: 5, Packets: 1 << 40},
	},
	{GUID: 0x2c9030000a100, Number: 7, State: mad.StateInit, Link: mad.Link{Width: mad.Width1x, Speed: mad.FDR10}, Expected: true},
	{
		GUID: 0x2c90300001400, Number: 1, State: mad.StateDown, Flaps: 1, Changed: 1_790_000_100, LastSeen: 1_790_000_090,
		Node: &End{GUID: 0x2c90300001400, Number: 1, Name: "node4", Role: fabric.CA},
		Peer: &End{GUID: 0x2c9030000a200, Number: 2, Name: "leaf2", Role: fabric.Switch},
	},
}

// This fails if a field is renamed, or if the constants of a state, a width or a speed change their values.
func TestTheReleasedSampleOpensWhole(t *testing.T) {
	// A file that fails to load is renamed, so the sample itself must not be the one.
	folder := t.TempDir()
	require.NoError(t, os.CopyFS(folder, os.DirFS(testenv.Data("released/v2/state"))))
	links, err := LoadLinks(filepath.Join(folder, "infiniband.links"))
	require.NoError(t, err)
	assert.Equal(t, releasedLinks, links)
}

// releasedCounters is how a file of links names the counters, and releasedGroups what each number of a group stands for.
var (
	releasedCounters = []string{
		"SymbolErrorCounter", "LinkErrorRecoveryCounter", "LinkDownedCounter", "PortRcvErrors",
		"PortRcvRemotePhysicalErrors", "PortRcvSwitchRelayErrors", "PortXmitDiscards", "PortXmitConstraintErrors",
		"PortRcvConstraintErrors", "LocalLinkIntegrityErrors", "ExcessiveBufferOverrunErrors", "VL15Dropped",
		"PortXmitData", "PortRcvData", "PortXmitPkts", "PortRcvPkts",
		"PortXmitWait", "QP1Dropped", "PortUnicastXmitPkts", "PortUnicastRcvPkts",
		"PortMulticastXmitPkts", "PortMulticastRcvPkts",
	}
	releasedGroups = []struct {
		first, last string
		fields      int
	}{
		{"SyncHeaderErrorCounter", "UnknownBlockCounter", 2},
		{"ErrorDetectionCounterLane0", "FECUncorrectableBlockCtrLane11", 36},
		{"FECCorrectableSymbolCtrLane0", "PortFECCorrectedSymbolCtr", 15},
		{"PortLocalPhysicalErrors", "PortLoopingErrors", 6},
		{"PortInactiveDiscards", "PortSwHOQLifetimeLimitDiscards", 4},
		{"XmtDataSL0", "XmtDataSL15", 16},
		{"RcvDataSL0", "RcvDataSL15", 16},
	}
)

// carriedLink is what the sample holds: a carry for every counter and every group, each with figures of its own.
func carriedLink() Link {
	link := releasedLinks[0]
	link.Carried = &Carried{}
	for i, name := range releasedCounters {
		link.Carried.Counters = append(link.Carried.Counters, Carry{Counter: name, Hardware: uint64(i), Beyond: 1<<40 + uint64(i)})
	}
	for number, group := range releasedGroups {
		carry := GroupCarry{Group: number}
		for i := range group.fields {
			carry.Hardware, carry.Beyond = append(carry.Hardware, uint32(100*number+i)), append(carry.Beyond, 1<<33+uint64(i))
		}
		link.Carried.Groups = append(link.Carried.Groups, carry)
	}
	link.Cleared = &Cleared{{Counter: releasedCounters[0], At: time.Unix(1_790_000_200, 0).UTC(), Held: 40_000}}
	return link
}

func TestTheReleasedSampleWithCarriesOpensWhole(t *testing.T) {
	links, err := LoadLinks(fileOf(t, bytesOf(t, testenv.Data("released/v4/state/infiniband.links"))))
	require.NoError(t, err)
	assert.Equal(t, []Link{carriedLink()}, links)
}

// A counter that is renamed would lose its carry, and a group that moves would get another's.
func TestSavedNamesAndNumbersKeepTheirMeanings(t *testing.T) {
	for counter, name := range releasedCounters {
		assert.Equal(t, name, mad.Counter(counter).String())
	}
	for number, want := range releasedGroups {
		fields := snapshot.GroupLayouts[number].Fields
		require.Len(t, fields, want.fields, "group %d", number)
		assert.Equal(t, []string{want.first, want.last}, []string{fields[0].Name, fields[len(fields)-1].Name})
	}
}
