package read_test

import (
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/fabric"
	"pmdaib/internal/sim"
	"pmdaib/internal/snapshot"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

// twoLIDsAPort has an LMC of 1, and switches with odd and even LIDs.
func twoLIDsAPort() *sim.Fabric {
	topology, err := fabric.Load(testenv.Data("fabrics/mixed.topo"))
	if err != nil {
		panic(err)
	}
	return sim.New(topology)
}

// hideLinksOfOddLIDs has the SA act as OpenSM does with an LMC of 1. It counts the requests for all links.
func (r *rig) hideLinksOfOddLIDs() *atomic.Int32 {
	const unusedLID = 0xbffe
	var tables atomic.Int32
	r.sift(func(header mad.Header, packet *mad.Packet) bool {
		switch template := packet.Data[mad.SADataOffset:]; {
		case header.Class != mad.ClassSA || header.Attribute != mad.AttrLinkRecord:
		case header.Method == mad.MethodGetTable:
			tables.Add(1)
		case mad.RecordLID.Get(template)%2 == 1:
			mad.RecordLID.Set(template, unusedLID)
		}
		return false
	})
	return &tables
}

func TestLinksThatAnLMCHidesAreFoundInTheWholeTable(t *testing.T) {
	run(t, twoLIDsAPort, func(r *rig) {
		tables := r.hideLinksOfOddLIDs()
		ports := slices.DeleteFunc(r.fabric.LinkedPorts(), func(p *sim.Port) bool { return !p.Node.IsSwitch() })
		expectPeers := func() {
			r.fetch(snapshot.PeerTraffic)
			for _, p := range ports {
				far := r.last.Configured(p).Far
				require.NotNil(r, far, "%v", p)
				assert.Equal(r, p.Peer().GUID, far.GUID, "%v", p)
				assert.Equal(r, p.Peer().Number, far.Number, "%v", p)
			}
		}
		r.watch(ports...)
		expectPeers()
		assert.EqualValues(r, 1, tables.Load(), "one table serves every port")

		first, second := r.fabric.Port("leaf1:2"), r.fabric.Port("leaf2:1")
		require.EqualValues(r, 1, first.LID()%2)
		firstPeer, secondPeer := first.Peer(), second.Peer()
		first.Connect(secondPeer)
		second.Connect(firstPeer)
		time.Sleep(noticed)
		expectPeers()
		assert.EqualValues(r, 2, tables.Load())
	})
}

func TestWithoutAnLMCAnEmptyPortCostsNoTableOfLinks(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		tables := r.hideLinksOfOddLIDs()
		empty := r.fabric.Port("leaf2:6")
		require.EqualValues(r, 1, empty.LID()%2)
		r.watch(empty)
		r.fetch(snapshot.PeerTraffic)
		assert.Positive(r, r.fabric.Stats().Count(mad.ClassSA, mad.AttrLinkRecord))
		assert.Zero(r, tables.Load())
	})
}

// recordForEachPlane is an SA that lists each port twice, as one may for an adapter with several planes.
type recordForEachPlane struct{ mad.Transport }

func (p recordForEachPlane) Receive() ([]mad.Packet, error) {
	packets, err := p.Transport.Receive()
	for i, packet := range packets {
		switch header, _ := mad.ParseHeader(packet.Data); {
		case header.Class != mad.ClassSA || header.Attribute != mad.AttrNodeRecord || header.Status != 0:
		case header.Method == mad.MethodGetTableResp:
			packets[i].Data = slices.Concat(packet.Data, packet.Data[mad.SADataOffset:])
		default:
			header.Status = mad.StatusTooManyRecords
			header.Put(packet.Data)
		}
	}
	return packets, err
}

func TestAPortWithARecordForEachPlaneIsFoundAndRead(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		r.machine.Transport = func(local *sim.Port) mad.Transport { return recordForEachPlane{local.Attach()} }
		open, keyed := r.fabric.Port("node02"), r.fabric.Port("node03")
		keyed.Node.SetMKey(7, true) // Only the SA can then say who has its LID.
		open.Add(mad.SymbolErrors, 2)
		keyed.Add(mad.SymbolErrors, 3)
		r.watch(open, keyed)
		time.Sleep(noticed)
		r.fetch(snapshot.PerfData | snapshot.PeerTraffic)
		assert.EqualValues(r, 2, r.must(open, mad.SymbolErrors))
		assert.EqualValues(r, 3, r.must(keyed, mad.SymbolErrors))
		_, ok := r.peerValue(open, mad.RcvData)
		assert.True(r, ok)
	})
}

func TestFastClientDoesNotHaveTheTableOfLinksReadOften(t *testing.T) {
	run(t, twoLIDsAPort, func(r *rig) {
		tables := r.hideLinksOfOddLIDs()
		port, other := r.fabric.Port("leaf1:2"), r.fabric.Port("leaf2:1")
		r.watch(port)
		tablesIn := func(length time.Duration) int {
			tables.Store(0)
			for range length / (2 * time.Second) {
				r.fetch(snapshot.PeerTraffic)
				time.Sleep(2 * time.Second)
			}
			require.NotNil(r, r.last.Configured(port).Far)
			assert.Equal(r, port.Peer().GUID, r.last.Configured(port).Far.GUID)
			return int(tables.Load())
		}
		assert.Equal(r, 2, tablesIn(15*time.Minute))
		port.Connect(other.Peer())
		assert.Positive(r, tablesIn(noticed))
		assert.Less(r, tablesIn(15*time.Minute), 10)
	})
}
