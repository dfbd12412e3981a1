package sim_test

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/device/ibsim"
	"pmdaib/internal/fabric"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

// cabling describes every linked port of a topology, in a fixed order.
func cabling(topology *fabric.Topology) (lines []string) {
	for port := range topology.LinkedPorts() {
		lines = append(lines, fmt.Sprint(port.Place(), port.GUID, port.LID, port.Node.Description, port.Link, port.Peer.Place()))
	}
	return lines
}

// simulatedCabling is cabling, from the simulator's own truth.
func simulatedCabling(f *sim.Fabric) (lines []string) {
	place := func(port *sim.Port) fabric.Place { return fabric.Place{Node: port.Node.GUID, Port: port.Number} }
	for _, port := range f.LinkedPorts() {
		lines = append(lines, fmt.Sprint(place(port), port.GUID, port.LID(), port.Node.Name(), port.Link(), place(port.Peer())))
	}
	return lines
}

func assertSameCabling(t *testing.T, want, got []string) {
	t.Helper()
	slices.Sort(want)
	slices.Sort(got)
	require.Equal(t, len(want), len(got))
	for i := range want {
		require.Equal(t, want[i], got[i])
	}
}

func generators() map[string]func(nodes int) (*sim.Fabric, error) {
	return map[string]func(int) (*sim.Fabric, error){
		"fat tree":  sim.FatTree,
		"irregular": func(nodes int) (*sim.Fabric, error) { return sim.Irregular(nodes, uint64(nodes)) },
	}
}

func TestGeneratorsMakeOneSubnetOfTheSizeAsked(t *testing.T) {
	sizes := []int{2, 3, 6, 7, 21, 22, 43, 44, 100, 860, 861, 1000}
	if !testing.Short() {
		sizes = append(sizes, 16_000, sim.MaxNodes)
	}
	for name, generate := range generators() {
		for _, size := range sizes {
			synctest.Test(t, func(t *testing.T) {
				f, err := generate(size)
				require.NoError(t, err)
				require.Len(t, f.Nodes(), size, name)
				c := attach(t, f.Origin(), mad.Options{})
				require.Equal(t, len(f.LinkedPorts()), c.count(mad.AttrLinkRecord), "%s of %d", name, size)
				topology, err := fabric.Discover(t.Context(), c.client, fabric.Options{})
				require.NoError(t, err)
				require.Len(t, topology.Nodes, size, name)
				assertSameCabling(t, simulatedCabling(f), cabling(topology))
			})
		}
		for _, size := range []int{-1, 1, sim.MaxNodes + 1} {
			_, err := generate(size)
			assert.ErrorContains(t, err, "2 to 48000 nodes")
		}
	}
}

func TestTopologyFilesKeepTheirCablesAndLIDs(t *testing.T) {
	check := func(t *testing.T, path string) {
		topology, err := fabric.Load(path)
		require.NoError(t, err)
		assertSameCabling(t, cabling(topology), simulatedCabling(sim.New(topology)))
	}
	for _, name := range []string{"fabrics/small.topo", "fabrics/mixed.topo", "fabrics/labelled.topo"} {
		t.Run(name, func(t *testing.T) { check(t, testenv.Data(name)) })
	}
	for _, name := range []string{
		"ufm_sdk/small_topo_file", testenv.Selene,
		"ibtopotool/1.topo", "ibtopotool/2.topo", "ibtopotool/3.topo", "ibtopotool/4.topo",
	} {
		t.Run(name, func(t *testing.T) { check(t, testenv.Corpus(t, name)) })
	}
}

func TestFindPort(t *testing.T) {
	f := sim.Small()
	f.Node("leaf2").Rename("MF0;sw:1")
	for name, want := range map[string]*sim.Port{
		"node01":             f.Origin(),
		"H-0002c90300000600": f.Origin(),
		"0x2c90300000600:2":  f.Node("node01").Port(2),
		"MF0;sw:1":           f.NodeByGUID(0x2c90300000400).Port(0),
		"MF0;sw:1:3":         f.NodeByGUID(0x2c90300000400).Port(3),
	} {
		assert.Same(t, want, f.Port(name), name)
	}
	for name, want := range map[string]string{"leaf2": "no node", "leaf9:1": "no node", "node02:0": "no port 0", "leaf1:9": "no port 9"} {
		_, err := f.FindPort(name)
		assert.ErrorContains(t, err, want)
	}
}

func TestPlant(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := sim.Small()
		f.SetVariedLoad(0.2, 1)
		planted, err := f.Plant(1)
		require.NoError(t, err)
		time.Sleep(10 * time.Second)
		for _, port := range f.LinkedPorts() {
			assert.Equal(t, port == planted.Hot, port.Traffic() > 0.9*port.Link().BytesPerSecond())
			assert.Equal(t, port == planted.Bad, port.Total(mad.SymbolErrors) > 0)
			assert.Equal(t, port == planted.Congested, port.Total(mad.XmitWait) > 0)
		}
		assert.Equal(t, "1xHDR", planted.Bad.Link().String())

		tiny, err := sim.FatTree(3)
		require.NoError(t, err)
		_, err = tiny.Plant(1)
		assert.ErrorContains(t, err, "three cables")
	})
}

// FuzzServe feeds the fabric arbitrary MADs, as any client of its socket can.
func FuzzServe(f *testing.F) {
	for _, class := range []mad.Class{mad.ClassSMP, mad.ClassDirectedSMP, mad.ClassPMA, mad.ClassSA} {
		for _, attribute := range []mad.Attribute{0x11, 0x12, 0x15, 0x1d, 0x1f, 0x20, 0x33, 0x35} {
			for _, method := range []mad.Method{mad.MethodGet, mad.MethodSet, mad.MethodGetTable} {
				data := make([]byte, mad.Size)
				mad.Header{Class: class, Method: method, Attribute: attribute, TID: 7}.Put(data)
				mad.SMPSourceLID.Set(data, uint64(mad.PermissiveLID))
				f.Add(uint16(1), data)
			}
		}
	}
	simulated := sim.Small()
	var replies ibsim.Queue
	endpoint, err := simulated.Accept(ibsim.Client{}, &replies)
	require.NoError(f, err)
	f.Fuzz(func(t *testing.T, lid uint16, data []byte) {
		var request [1]ibsim.Packet
		request[0].Encode(&mad.Packet{Address: mad.Address{LID: mad.LID(lid), QP: 1}, Data: data})
		asked, _ := mad.ParseHeader(request[0].MAD()[:])
		endpoint.Serve(request[:], time.Time{})
		reply := replies.Take(time.Now())
		require.Equal(t, asked.Method.IsResponse(), reply == nil)
		if reply != nil {
			answered, _ := mad.ParseHeader(reply.Packet.MAD()[:])
			require.Equal(t, asked.TID, answered.TID)
			require.NotEqual(t, reply.Packet.TimedOut(), answered.Method.IsResponse())
		}
	})
}
