package sim_test

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/sim"
	"pmdaib/mad"
)

// onSmall runs a test under a fake clock, where timeouts take no time.
func onSmall(t *testing.T, test func(t *testing.T, f *sim.Fabric, c tester)) {
	synctest.Test(t, func(t *testing.T) {
		f := sim.Small()
		test(t, f, attach(t, f.Origin(), mad.Options{}))
	})
}

func nodeInfoAt(route mad.Route) mad.Request { return mad.DirectedGet(route, mad.AttrNodeInfo, 0) }

func TestDirectedRoutes(t *testing.T) {
	onSmall(t, func(t *testing.T, f *sim.Fabric, c tester) {
		info := mad.NodeInfo(c.ask(nodeInfoAt("\x01\x08\x02")).Data)
		assert.Equal(t, f.Node("leaf2").GUID, info.GUID())
		assert.EqualValues(t, 8, info.LocalPort())
		for why, route := range map[string]mad.Route{
			"another local port":        "\x02",
			"a free port":               "\x01\x05",
			"no such port":              "\x01\x09",
			"an adapter cannot forward": "\x01\x07\x02\x05\x01",
		} {
			assert.ErrorIs(t, c.try(nodeInfoAt(route)), mad.ErrTimeout, why)
		}
		second := attach(t, f.Port("node01:2"), mad.Options{})
		assert.NoError(t, second.try(nodeInfoAt("\x02")))
	})
}

func TestCables(t *testing.T) {
	onSmall(t, func(t *testing.T, f *sim.Fabric, c tester) {
		host, socket := f.Port("node05"), f.Port("leaf2:1")
		f.Port("leaf2:7").Pull()
		assert.NoError(t, c.try(counterQuery(host)), "one uplink is enough")
		f.Port("leaf2:8").Pull()
		assert.ErrorIs(t, c.try(counterQuery(host)), mad.ErrTimeout)
		assert.Equal(t, 12, c.count(mad.AttrNodeRecord))
		require.True(t, f.Port("spine1:2").Restore())
		assert.NoError(t, c.try(counterQuery(host)))

		host.Connect(f.Port("leaf3:5"))
		assert.Equal(t, "4xQDR", host.Link().String())
		assert.Equal(t, mad.StateDown, stateOf(socket))
		assert.EqualValues(t, 1, c.read(socket, mad.PortCounters, mad.LinkDowned))

		added := f.AddNode(sim.NodeSpec{Name: "newcomer"}).Port(1)
		added.Connect(socket)
		assert.Equal(t, "newcomer", c.nameAt(added.LID()))
	})
}

func TestPower(t *testing.T) {
	onSmall(t, func(t *testing.T, f *sim.Fabric, c tester) {
		port := f.Port("leaf3:1")
		port.Add(mad.SymbolErrors, 4)
		port.Node.PowerOff()
		assert.ErrorIs(t, c.try(counterQuery(port)), mad.ErrTimeout)
		assert.Equal(t, mad.StateDown, stateOf(port.Peer()))
		port.Node.PowerOn()
		assert.Zero(t, c.read(port, mad.PortCounters, mad.SymbolErrors))
		assert.EqualValues(t, 4, port.Total(mad.SymbolErrors))
		assert.EqualValues(t, 1, c.read(port.Peer(), mad.PortCounters, mad.LinkDowned))
	})
}

func TestSilence(t *testing.T) {
	onSmall(t, func(t *testing.T, f *sim.Fabric, c tester) {
		leaf := f.Port("leaf1:1")
		leaf.Node.SetSilence(sim.SilentToSMPs)
		assert.ErrorIs(t, c.try(nodeInfoAt("\x01")), mad.ErrTimeout)
		assert.ErrorIs(t, c.try(nodeInfoAt("\x01\x02")), mad.ErrTimeout)
		assert.NoError(t, c.try(counterQuery(leaf)))
		leaf.Node.SetSilence(sim.Silent)
		assert.ErrorIs(t, c.try(counterQuery(leaf)), mad.ErrTimeout)
		assert.Equal(t, "node09", c.nameAt(f.Port("node09").LID()))
		smps, queries := leaf.Node.Received()
		assert.Equal(t, []int{mad.DefaultTries, 1 + mad.DefaultTries}, []int{smps, queries})
	})
}

func TestSubnetManager(t *testing.T) {
	onSmall(t, func(t *testing.T, f *sim.Fabric, c tester) {
		a, b := f.Port("node02"), f.Port("node03")
		f.SwapLIDs(a, b)
		assert.Equal(t, "node03", c.nameAt(8))

		before := map[*sim.Port]mad.LID{}
		for _, port := range f.LinkedPorts() {
			before[port] = port.LID()
		}
		f.NewSM(f.Port("spine2"))
		for port, lid := range before {
			require.NotEqual(t, lid, port.LID())
			require.Equal(t, port.Node.Name(), c.nameAt(port.LID()))
		}
		record := c.ask(mad.SAGet(mad.AttrSMInfoRecord, 0, nil)).Data
		assert.EqualValues(t, f.Node("spine2").GUID, mad.SMGUID.Get(record[mad.RecordInfoOffset:]))

		f.StopSM()
		assert.ErrorIs(t, c.try(mad.NodeByLID(a.LID())), mad.ErrTimeout)
		a.Node.Reboot()
		assert.Equal(t, []mad.PortState{mad.StateInit, mad.StateActive}, []mad.PortState{stateOf(a), stateOf(b)})
		assert.ErrorIs(t, c.try(counterQuery(a)), mad.ErrTimeout)

		f.Unconfigure()
		assert.Zero(t, b.LID())
		assert.ErrorIs(t, c.try(mad.NodeByLID(1)), mad.ErrNoSM)
		assert.NoError(t, c.try(nodeInfoAt("\x01\x02")))
		f.StartSM(f.Origin())
		assert.NoError(t, c.try(counterQuery(a)))
	})
}

func TestKeys(t *testing.T) {
	onSmall(t, func(t *testing.T, f *sim.Fabric, c tester) {
		f.Node("leaf1").SetMKey(0xfeed, true)
		assert.ErrorIs(t, c.try(nodeInfoAt("\x01")), mad.ErrTimeout)
		assert.NoError(t, attach(t, f.Origin(), mad.Options{MKey: 0xfeed}).try(nodeInfoAt("\x01")))
		assert.Equal(t, mad.DefaultTries, f.Node("leaf1").KeyViolations())

		limited, other := f.Port("node02"), f.Port("node03")
		limited.SetPKeys(0x8001, 0x7fff)
		other.SetPKeys(0x7fff)
		wrong, right := attach(t, limited, mad.Options{}), attach(t, limited, mad.Options{PKeyIndex: 1})
		assert.ErrorIs(t, wrong.try(counterQuery(f.Origin())), mad.ErrTimeout)
		assert.NoError(t, right.try(counterQuery(f.Origin())))
		assert.ErrorIs(t, right.try(counterQuery(other)), mad.ErrTimeout, "two limited members")
		assert.ErrorIs(t, right.try(mad.NodeByLID(other.LID())), mad.StatusNoRecords)
	})
}

func TestBusyRedirectAndDelay(t *testing.T) {
	onSmall(t, func(t *testing.T, f *sim.Fabric, c tester) {
		port := f.Port("node02")
		f.SetRoundTrip(200 * time.Microsecond)
		port.Node.SetDelay(time.Millisecond)
		port.Node.SetBusy(2)
		port.Node.SetRedirect(true)
		reply := c.ask(counterQuery(port))
		assert.Equal(t, 1200*time.Microsecond, reply.Received.Sub(reply.Sent))
		assert.Equal(t, 4, f.Stats().Count(mad.ClassPMA, mad.AttrPortCounters))
	})
}

func TestMostInFlight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, err := sim.FatTree(300)
		require.NoError(t, err)
		f.SetRoundTrip(time.Millisecond)
		batch := attach(t, f.Origin(), mad.Options{}).client.NewBatch()
		ports := f.LinkedPorts()
		succeed := func(_ *mad.Reply, err error) { assert.NoError(t, err) }
		for _, port := range ports {
			batch.Go(counterQuery(port), succeed)
			batch.Go(mad.SMPGet(port.LID(), mad.AttrNodeInfo, 0), succeed)
		}
		require.NoError(t, batch.Wait(t.Context()))
		stats := f.Stats()
		stats.MADs = nil
		assert.Equal(t, sim.Stats{
			SMPs: len(ports), CounterQueries: len(ports),
			MostSMPs: mad.DefaultSMPsInFlight, MostCounterQueries: mad.QueriesInFlight, MostToOneNode: mad.QueriesPerNode,
		}, stats)
	})
}

const queryCount = 4000

// arrivals sends numbered queries, and returns the numbers that come back
// within a second, and then those that come later.
func arrivals(t *testing.T, faults sim.Faults) (prompt, late []int) {
	synctest.Test(t, func(t *testing.T) {
		f := sim.Small()
		f.SetFaults(faults)
		transport, start := f.Origin().Attach(), time.Now()
		for i := range queryCount {
			packet := mad.Packet{Address: mad.Address{LID: 8, QP: 1}, Data: make([]byte, mad.Size)}
			mad.Header{Class: mad.ClassPMA, Method: mad.MethodGet, Attribute: mad.AttrClassPortInfo, TID: uint64(i)}.Put(packet.Data)
			_, err := transport.Send([]mad.Packet{packet})
			require.NoError(t, err)
		}
		time.AfterFunc(time.Minute, func() { _ = transport.Close() })
		for packets, err := transport.Receive(); err == nil; packets, err = transport.Receive() {
			for _, packet := range packets {
				if header, _ := mad.ParseHeader(packet.Data); time.Since(start) < time.Second {
					prompt = append(prompt, int(header.TID))
				} else {
					late = append(late, int(header.TID))
				}
			}
		}
	})
	return prompt, late
}

func TestFaults(t *testing.T) {
	kept, _ := arrivals(t, sim.Faults{Loss: 0.5, Seed: 1})
	assert.InDelta(t, queryCount/2, len(kept), 100)
	assert.IsIncreasing(t, kept)
	again, _ := arrivals(t, sim.Faults{Loss: 0.5, Seed: 1})
	assert.Equal(t, kept, again)
	none, _ := arrivals(t, sim.Faults{Loss: 1})
	assert.Empty(t, none)

	prompt, late := arrivals(t, sim.Faults{Late: 0.1})
	assert.InDelta(t, queryCount/10, len(late), 60)
	assert.Len(t, prompt, queryCount-len(late))
	twice, _ := arrivals(t, sim.Faults{Duplicate: 1})
	assert.Len(t, twice, 2*queryCount)
	shuffled, _ := arrivals(t, sim.Faults{Reorder: 0.1})
	assert.Len(t, shuffled, queryCount)
	assert.False(t, slices.IsSorted(shuffled))
}
