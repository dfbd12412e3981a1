package store

import (
	"bytes"
	"cmp"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"pmdaib/internal/carry"
	"pmdaib/internal/config"
	"pmdaib/internal/fabric"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

func byPlace(a, b Link) int {
	return cmp.Or(cmp.Compare(a.GUID, b.GUID), cmp.Compare(a.Number, b.Number))
}

func allOf(f *FabricLinks) (links []Link) {
	for _, node := range f.Nodes() {
		links = append(links, f.Of(node)...)
	}
	slices.SortFunc(links, byPlace)
	return links
}

func filesIn(t testing.TB) FabricFiles {
	path := filepath.Join(t.TempDir(), "infiniband.links.mlx5_0.1")
	return FabricFiles{Links: path, Recent: path + ".recent"}
}

func (f FabricFiles) loadLinks() *FabricLinks {
	return new(f.Load(NewNumbers("", zap.NewNop()), zap.NewNop()).Links)
}

// releasedReading has a figure of its own for each form of each counter.
func releasedReading() Reading {
	r := Reading{LID: 0x1234, Unconfirmed: 720, Narrow: Form{Has: mad.NarrowCounters}, Wide: Form{Has: mad.AllCounters}}
	for counter := range mad.NumCounters {
		r.Wide.Values[counter] = uint64(counter) << 40
		if counter < mad.NumNarrowCounters {
			r.Narrow.Values[counter] = uint64(counter)
		}
	}
	return r
}

// releasedFabric is what the sample of v6 holds: a port that has left, one that packs, and one that carries something.
func releasedFabric() []Link {
	plain, carrying := releasedLinks[0], releasedLinks[1]
	plain.GUID, plain.Instance, plain.Last = carrying.GUID, "", new(releasedReading()).Pack()
	ahead := Carry{Counter: "PortXmitData", Hardware: 8, Wide: &carry.Count{Hardware: 8, Total: 8}, Floor: 4000}
	carrying.Last, carrying.Carried = plain.Last, &Carried{Counters: []Carry{ahead}, LID: 0x1234}
	return []Link{releasedLinks[2], plain, carrying}
}

func TestTheReleasedSampleOfAStoppedCollectorOpensWhole(t *testing.T) {
	links := allOf(FabricFiles{Links: fileOf(t, bytesOf(t, testenv.Data("released/v6/state/infiniband.links.mlx5_0.1")))}.loadLinks())
	require.Equal(t, releasedFabric(), links)
	reading, ok := links[1].Last.Unpack()
	assert.True(t, ok)
	assert.Equal(t, releasedReading(), reading)
}

func TestAFabricsLinksComeBackInWhateverOrderTheyWereSaved(t *testing.T) {
	want, files := anyLinks(2000), filesIn(t)
	for i := range want {
		want[i].GUID, want[i].Number = uint64(i/7%20), uint8(i/140*7+i%7)
		if i%3 != 0 {
			want[i].Instance, want[i].Node, want[i].Peer, want[i].LastSeen = "", nil, nil, 0
			want[i].Last = new(Reading{Unconfirmed: math.MaxUint64 - uint64(i)}).Pack()
		}
	}
	require.NoError(t, files.SaveLinks(each(want)))
	loaded := files.loadLinks()
	for _, link := range want {
		got, _ := loaded.Take(link.Place())
		require.Equal(t, link, got)
	}
	assert.Empty(t, loaded.Nodes())
}

func TestNoCutOrFlippedBitPassesForAnotherFabricsLinks(t *testing.T) {
	sound := bytesOf(t, testenv.Data("released/v6/state/infiniband.links.mlx5_0.1"))
	for i := 0; i < len(sound); i += 5 {
		_, err := readFabricLinks(bytes.NewReader(sound[:i]))
		require.Error(t, err, "cut at %d", i)

		flipped := slices.Clone(sound)
		flipped[i] ^= 1 << (i % 8)
		if got, err := readFabricLinks(bytes.NewReader(flipped)); err == nil {
			require.Equal(t, releasedFabric(), allOf(&got), "flipped at %d", i)
		}
	}
}

// Two bytes pack a link that takes a hundred times as many once it is unpacked.
func TestAFileWithMoreLinksThanAnyFabricIsKeptAsDamaged(t *testing.T) {
	for name, nodes := range map[string][]nodeLinks{
		"packed in one node": {{GUID: 1, Packed: make([]byte, 2*257)}},
		"whole in one node":  {{GUID: 1, Whole: make([]Link, 257)}},
		"in all":             slices.Repeat([]nodeLinks{{Packed: make([]byte, 2*256)}}, fabric.MaxPorts/256+1),
	} {
		t.Run(name, func(t *testing.T) {
			for i := range nodes {
				nodes[i].GUID = uint64(i)
			}
			files := filesIn(t)
			require.NoError(t, fabricLinksFile.save(files.Links, each(nodes)))
			assert.Zero(t, len(files.loadLinks().Nodes()))
			assert.FileExists(t, files.Links+".damaged")
		})
	}
}

func TestLinksAreKeptForAsLongAsTheirNodeMayReturn(t *testing.T) {
	topology, err := fabric.Load(testenv.Data("fabrics/mixed.topo"))
	require.NoError(t, err)
	synctest.Test(t, func(t *testing.T) {
		var links FabricLinks
		present := topology.Nodes[0].GUID
		links.Put(&Link{GUID: uint64(present)})
		links.Put(&Link{GUID: 1})
		for _, want := range [][]mad.GUID{{present, 1}, {present, 1}, {present}} {
			links.Expire(topology, time.Hour)
			assert.ElementsMatch(t, want, links.Nodes())
			time.Sleep(40 * time.Minute)
			files := Folder(t.TempDir()).Fabric(config.Via{})
			require.NoError(t, files.SaveLinks(each(allOf(&links))))
			links = *files.loadLinks() // A restart does not start the time again.
		}
		links.Put(&Link{GUID: uint64(present), LastSeen: 1})
		links.Expire(topology, time.Hour)
		assert.Zero(t, links.Of(present)[0].LastSeen, "a return does")
	})
}

// largestFabric yields the 288,000 ports of 48,000 busy nodes, as an orderly stop saves them.
func largestFabric(yield func(*Link) bool) {
	link := releasedFabric()[1]
	reading := Reading{LID: 0x1234, Unconfirmed: 1 << 30, Narrow: Form{Has: mad.NarrowCounters &^ mad.TrafficCounters}, Wide: Form{Has: mad.AllCounters}}
	for counter := range (mad.TrafficCounters | 1<<mad.XmitWait).All() {
		reading.Wide.Values[counter] = 1 << 45
	}
	for i := range 288_000 {
		link.GUID, link.Number, link.Last = 0x2c90300000000+uint64(i), 1, reading.Pack()
		if i >= 44_000 {
			link.GUID, link.Number = 0x2c90400000000+uint64(i/61), uint8(i%61+1)
		}
		if !yield(&link) {
			return
		}
	}
}

func BenchmarkSavingTheLargestFabricsLinks(b *testing.B) {
	files := filesIn(b)
	for b.Loop() {
		require.NoError(b, files.SaveLinks(largestFabric))
	}
	info, err := os.Stat(files.Links)
	require.NoError(b, err)
	b.ReportMetric(float64(info.Size())/1e6, "MB-file")
}

func BenchmarkLoadingTheLargestFabricsLinks(b *testing.B) {
	files := filesIn(b)
	require.NoError(b, files.SaveLinks(largestFabric))
	var links *FabricLinks
	for b.Loop() {
		links = files.loadLinks()
	}
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	b.ReportMetric(float64(memory.HeapAlloc)/1e6, "MB-held")
	runtime.KeepAlive(links)
}
