package fabric_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/fabric"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

func TestTheSAStandsInForSMPs(t *testing.T) {
	onSubnet(t, sim.New(mixed(t)), func(t *testing.T, s *subnet) {
		s.Origin().Node.SetMKey(7, true)
		topology := s.discover(fabric.Options{LocalPort: s.Origin().GUID})
		assert.Equal(t, fabric.FromSA, topology.Source)
		assert.Equal(t, report(t, mixed(t, "4xFDR10", "4xQDR")), report(t, topology))
		assert.Empty(t, kinds(mixed(t), parse(t, cache(t, topology)), fabric.AllChecks))

		s.Port("gateway").Pull()
		topology = s.rediscover(fabric.Options{Previous: topology, LocalPort: s.Origin().GUID}, "gateway")
		assert.Nil(t, topology.Node(gateway))
		assert.Zero(t, s.Stats().SMPs)

		s.StopSM()
		_, err := fabric.Discover(t.Context(), s.client, fabric.Options{LocalPort: s.Origin().GUID})
		assert.ErrorContains(t, err, "the local port answers no SMP: no reply; and asking the SA for the topology: ")
	})
}

func TestANodeInAnotherPartitionIsAGap(t *testing.T) {
	onSubnet(t, sim.Small(), func(t *testing.T, s *subnet) {
		s.Port("node10").SetPKeys(0x8001)
		topology := s.discover(fabric.Options{UseSA: true, LocalPort: s.Origin().GUID})
		assert.Equal(t, []string{is(fabric.Hidden, s.place("leaf3:2"))}, gaps(topology))
	})
}

// cutTable drops the last records of one table, and gives no sign of it.
type cutTable struct {
	mad.Transport
	table   mad.Attribute
	records int
}

func (c cutTable) Receive() ([]mad.Packet, error) {
	packets, err := c.Transport.Receive()
	for i, packet := range packets {
		if header, _ := mad.ParseHeader(packet.Data); header.Attribute == c.table {
			packets[i].Data = packet.Data[:len(packet.Data)-c.records*8*int(mad.SAStride.Get(packet.Data))]
		}
	}
	return packets, err
}

func TestACutTableNeverPassesForWhole(t *testing.T) {
	for table, records := range map[mad.Attribute]int{
		mad.AttrNodeRecord: 13, mad.AttrPortInfoRecord: 46, mad.AttrSwitchInfoRecord: 4, mad.AttrLinkRecord: 32,
	} {
		for cut := 1; cut <= records; cut++ {
			onSubnet(t, sim.New(mixed(t)), func(t *testing.T, s *subnet) {
				origin := s.Origin()
				client := mad.NewClient(cutTable{origin.Attach(), table, cut}, mad.Options{Manager: func() (mad.LID, uint8) { return origin.LID(), 0 }})
				defer client.Close()
				topology, err := fabric.Discover(t.Context(), client, fabric.Options{UseSA: true, LocalPort: origin.GUID})
				if err == nil {
					require.False(t, topology.Complete(), "table %v less %d records", table, cut)
				} else {
					require.ErrorContains(t, err, "tables disagree")
				}
			})
		}
	}
}

// editedTables replaces each record of the SA's tables with those that edit returns.
type editedTables struct {
	mad.Transport
	edit func(table mad.Attribute, record []byte) [][]byte
}

func (e editedTables) Receive() ([]mad.Packet, error) {
	packets, err := e.Transport.Receive()
	for i, packet := range packets {
		header, _ := mad.ParseHeader(packet.Data)
		table := slices.Clone(packet.Data[:mad.SADataOffset])
		for record := range slices.Chunk(packet.Data[mad.SADataOffset:], 8*int(mad.SAStride.Get(packet.Data))) {
			table = append(table, slices.Concat(e.edit(header.Attribute, slices.Clone(record))...)...)
		}
		packets[i].Data = table
	}
	return packets, err
}

// fromEditedSA discovers the mixed fabric through an SA whose records are edited.
func fromEditedSA(t *testing.T, edit func(table mad.Attribute, record []byte) [][]byte) (topology *fabric.Topology) {
	onSubnet(t, sim.New(mixed(t)), func(t *testing.T, s *subnet) {
		origin := s.Origin()
		client := mad.NewClient(editedTables{origin.Attach(), edit}, mad.Options{Manager: func() (mad.LID, uint8) { return origin.LID(), 0 }})
		defer client.Close()
		var err error
		topology, err = fabric.Discover(t.Context(), client, fabric.Options{UseSA: true, LocalPort: origin.GUID})
		require.NoError(t, err)
	})
	return topology
}

// moveLID gives the records of one LID another, and reports whether this one was its own.
func moveLID(table mad.Attribute, record []byte, from, to uint64) bool {
	if table == mad.AttrLinkRecord && mad.LinkToLID.Get(record) == from {
		mad.LinkToLID.Set(record, to)
	}
	if mad.RecordLID.Get(record) != from {
		return false
	}
	mad.RecordLID.Set(record, to)
	if table == mad.AttrPortInfoRecord {
		mad.InRecord(mad.PortLID).Set(record, to)
	}
	return true
}

// The LIDs of the two ports of node1, and that of node2.
const node1LID, node1SecondLID, node2LID = 12, 14, 16

func TestPlanesThatShareALIDEachKeepTheirCable(t *testing.T) {
	for _, nodeRecordForEach := range []bool{true, false} {
		topology := fromEditedSA(t, func(table mad.Attribute, record []byte) [][]byte {
			if moveLID(table, record, node1SecondLID, node1LID) && table == mad.AttrNodeRecord {
				if !nodeRecordForEach {
					return nil
				}
				mad.InRecord(mad.NodePortGUID).Set(record, uint64(node1+1))
			}
			return [][]byte{record}
		})
		want := mixed(t, "4xFDR10", "4xQDR", "lid 14 ", "lid 12 ", "2c90300001102", "2c90300001101")
		assert.Equal(t, report(t, want), report(t, topology))
		assert.Equal(t, at(node1, 1), topology.Origin.Place())
	}
}

func TestPlanesThatShareAPortKeepOneCable(t *testing.T) {
	topology := fromEditedSA(t, func(table mad.Attribute, record []byte) [][]byte {
		if table == mad.AttrLinkRecord && mad.LinkToLID.Get(record) == node1SecondLID {
			mad.LinkToPort.Set(record, 1)
		}
		switch moved := moveLID(table, record, node1SecondLID, node1LID); {
		case moved && table == mad.AttrNodeRecord:
			return nil
		case moved:
			mad.RecordPort.Set(record, 1)
		}
		return [][]byte{record}
	})
	assert.Equal(t, at(leaf1, 1), topology.Origin.Peer.Place())
	assert.Equal(t, []string{is(fabric.Hidden, at(leaf2, 3))}, gaps(topology))
}

func TestRepeatedRecordsChangeNothing(t *testing.T) {
	topology := fromEditedSA(t, func(table mad.Attribute, record []byte) [][]byte {
		repeat := slices.Clone(record)
		if table == mad.AttrPortInfoRecord && mad.RecordLID.Get(record) == node2LID { // One plane is down.
			mad.InRecord(mad.PortPhysicalState).Set(repeat, uint64(mad.PhysicalPolling))
		}
		return [][]byte{repeat, record, repeat}
	})
	assert.Equal(t, report(t, mixed(t, "4xFDR10", "4xQDR")), report(t, topology))
}

func TestNodesThatClaimOneLIDBecomeGaps(t *testing.T) {
	const node5LID = 24
	topology := fromEditedSA(t, func(table mad.Attribute, record []byte) [][]byte {
		moveLID(table, record, node5LID, node2LID)
		return [][]byte{record}
	})
	assert.Equal(t, []string{is(fabric.Hidden, at(leaf1, 2)), is(fabric.Hidden, at(oldSwitch, 3))}, gaps(topology))
	assert.Len(t, topology.Nodes, len(mixed(t).Nodes)-2)
}

// An unmanaged Quantum-2 switch leaves both states of its port 0 at zero.
func TestABasePort0NeedsNoState(t *testing.T) {
	clearStates := func(portInfo []byte) {
		mad.PortStateField.Set(portInfo, 0)
		mad.PortPhysicalState.Set(portInfo, 0)
	}
	bySA := fromEditedSA(t, func(table mad.Attribute, record []byte) [][]byte {
		if table == mad.AttrPortInfoRecord && mad.RecordPort.Get(record) == 0 {
			clearStates(record[mad.RecordInfoOffset:])
		}
		return [][]byte{record}
	})
	assert.Empty(t, gaps(bySA))

	onSubnet(t, sim.New(mixed(t)), func(t *testing.T, s *subnet) {
		s.meddle = func(attribute mad.Attribute, route mad.Route, port uint32, data []byte) bool {
			if attribute == mad.AttrPortInfo && port == 0 && route != "" {
				clearStates(data)
			}
			return true
		}
		assert.Equal(t, report(t, mixed(t)), report(t, parse(t, cache(t, s.discover(fabric.Options{})))))
	})
}

// tablesByRecord gets round ibsim's lack of RMPP: it answers each request for a
// table with the records that the real SA gives one at a time.
type tablesByRecord struct {
	sa      *mad.Client
	replies chan mad.Packet
}

func (b tablesByRecord) Send(packets []mad.Packet) (int, error) {
	const stride, lids, ports = 112, 64, 10
	for _, packet := range packets {
		header, _ := mad.ParseHeader(packet.Data)
		header.Method = mad.MethodGetTableResp
		table := make([]byte, mad.SADataOffset)
		header.Put(table)
		mad.SAStride.Set(table, stride/8)
		for lid := mad.LID(1); lid < lids; lid++ {
			node, err := b.sa.Do(context.Background(), mad.NodeByLID(lid))
			if err != nil || (*mad.NodeRecord)(node.Data).LID() != lid {
				continue
			}
			requests := []mad.Request{mad.SAGet(header.Attribute, mad.ByLID, node.Data[:2])}
			if byPort := map[mad.Attribute]func(mad.LID, uint8) mad.Request{
				mad.AttrPortInfoRecord: mad.PortInfoRecordOf, mad.AttrLinkRecord: mad.LinkFrom,
			}[header.Attribute]; byPort != nil {
				requests = nil
				for port := range uint8(ports) {
					requests = append(requests, byPort(lid, port))
				}
			}
			for _, request := range requests {
				if reply, err := b.sa.Do(context.Background(), request); err == nil {
					table = append(table, reply.Data[:stride]...)
				}
			}
		}
		b.replies <- mad.Packet{Data: table}
	}
	return len(packets), nil
}

func (b tablesByRecord) Receive() ([]mad.Packet, error) {
	if packet, open := <-b.replies; open {
		return []mad.Packet{packet}, nil
	}
	return nil, mad.ErrClosed
}

func (b tablesByRecord) Close() error {
	close(b.replies)
	return nil
}

func TestOpenSMsRecordsGiveTheTopologyThatSMPsDo(t *testing.T) {
	testenv.Slow(t)
	ibsim := ibtest.StartIbsim(t, testenv.Data("fabrics/mixed.topo"))
	ibsim.OpenSM() // with an LMC, it finds no link by a switch's odd LID
	direct := ibsim.Client()
	want, err := fabric.Discover(t.Context(), direct, fabric.Options{})
	require.NoError(t, err)

	client := mad.NewClient(tablesByRecord{direct, make(chan mad.Packet, mad.DefaultTries)},
		mad.Options{Manager: func() (mad.LID, uint8) { return 1, 0 }})
	defer client.Close()
	got, err := fabric.Discover(t.Context(), client, fabric.Options{UseSA: true, LocalPort: want.Origin.GUID})
	require.NoError(t, err)
	assert.Equal(t, strings.ReplaceAll(report(t, want), "FDR10", "QDR"), report(t, got))
}
