package fabric_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/fabric"
	"pmdaib/internal/sim"
	"pmdaib/mad"
)

// subnet is a simulated fabric and a client on it, within a synctest bubble.
type subnet struct {
	*sim.Fabric
	mad.Transport
	t      *testing.T
	client *mad.Client
	// meddle, if set, may change each reply, or have it lost by returning false.
	meddle func(attribute mad.Attribute, route mad.Route, modifier uint32, data []byte) bool
}

// onSubnet runs a test at a fabric's origin, with a round trip of 200 µs.
func onSubnet(t *testing.T, simulated *sim.Fabric, test func(t *testing.T, s *subnet)) {
	t.Helper()
	onSubnetAt(t, simulated, simulated.Origin(), test)
}

func onSubnetAt(t *testing.T, simulated *sim.Fabric, origin *sim.Port, test func(t *testing.T, s *subnet)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		simulated.SetRoundTrip(200 * time.Microsecond)
		s := &subnet{Fabric: simulated, Transport: origin.Attach(), t: t}
		s.client = mad.NewClient(s, mad.Options{Manager: func() (mad.LID, uint8) { return simulated.Origin().LID(), 0 }})
		defer s.client.Close()
		test(t, s)
	})
}

func (s *subnet) Receive() ([]mad.Packet, error) {
	packets, err := s.Transport.Receive()
	return slices.DeleteFunc(packets, func(packet mad.Packet) bool {
		header, _ := mad.ParseHeader(packet.Data)
		if s.meddle == nil || packet.Lost || header.Class != mad.ClassDirectedSMP {
			return false
		}
		route := mad.Route(packet.Data[mad.RouteOffset+1:][:mad.SMPHopCount.Get(packet.Data)])
		return !s.meddle(header.Attribute, route, header.Modifier, packet.Data[mad.DataOffset:])
	}), err
}

func (s *subnet) discover(options fabric.Options) *fabric.Topology {
	s.t.Helper()
	s.ResetStats()
	topology, err := fabric.Discover(s.t.Context(), s.client, options)
	require.NoError(s.t, err)
	return topology
}

func (s *subnet) sent(attribute mad.Attribute) int {
	return s.Stats().Count(mad.ClassDirectedSMP, attribute)
}

func (s *subnet) place(name string) fabric.Place {
	port := s.Port(name)
	return at(port.Node.GUID, port.Number)
}

// requireTruth checks each port of a topology against the simulator, and that
// its route leads to it.
func (s *subnet) requireTruth(topology *fabric.Topology) {
	s.t.Helper()
	for port := range topology.LinkedPorts() {
		truth := s.NodeByGUID(port.Node.GUID).Port(int(port.Number))
		require.NotNil(s.t, truth.Peer(), truth)
		require.Equal(s.t,
			[]any{truth.Node.Name(), truth.GUID, truth.LID(), truth.Link(), at(truth.Peer().Node.GUID, truth.Peer().Number), mad.StateActive},
			[]any{port.Node.Description, port.GUID, port.LID, port.Link, port.Peer.Place(), port.State}, truth)
		reply, err := s.client.Do(s.t.Context(), mad.DirectedGet(port.Route(), mad.AttrNodeInfo, 0))
		require.NoError(s.t, err, truth)
		require.Equal(s.t, port.GUID, (*mad.NodeInfo)(reply.Data).PortGUID(), truth)
	}
}

func gaps(topology *fabric.Topology) []string {
	var found []string
	for _, gap := range topology.Gaps {
		found = append(found, is(gap.Cause, gap.Port.Place()))
	}
	return found
}

func countPorts(topology *fabric.Topology) int { return len(slices.Collect(topology.LinkedPorts())) }

func TestDiscoverFindsEverythingFromAnywhere(t *testing.T) {
	for _, origin := range []fabric.Place{at(node1, 1), at(node1, 2), at(node3, 2), at(oldSwitch, 0), at(gateway, 1)} {
		simulated := sim.New(mixed(t))
		onSubnetAt(t, simulated, simulated.NodeByGUID(origin.Node).Port(int(origin.Port)), func(t *testing.T, s *subnet) {
			topology := s.discover(fabric.Options{})
			assert.Equal(t, origin, topology.Origin.Place())
			assert.Equal(t, fabric.FromSMPs, topology.Source)
			assert.Empty(t, kinds(mixed(t), topology, fabric.AllChecks))
			assert.Equal(t, uint8(1), topology.Port(at(node4, 1)).LMC)
			assert.False(t, topology.Node(oldSwitch).EnhancedPort0)
			s.requireTruth(topology)
		})
	}
}

func TestDiscoverIrregularFabricsThroughFaults(t *testing.T) {
	for seed := range uint64(5) {
		simulated, err := sim.Irregular(80, seed)
		require.NoError(t, err)
		onSubnet(t, simulated, func(t *testing.T, s *subnet) {
			s.SetFaults(sim.Faults{Loss: 0.02, Duplicate: 0.05, Reorder: 0.2, Seed: seed})
			topology := s.discover(fabric.Options{})
			s.SetFaults(sim.Faults{})
			assert.Empty(t, gaps(topology))
			assert.Len(t, topology.Nodes, 80)
			assert.Equal(t, len(s.LinkedPorts()), countPorts(topology))
			s.requireTruth(topology)
		})
	}
}

func TestDiscoverSendsNoNeedlessSMP(t *testing.T) {
	simulated, err := sim.FatTree(1000)
	require.NoError(t, err)
	onSubnet(t, simulated, func(t *testing.T, s *subnet) {
		topology := s.discover(fabric.Options{})
		cables, switches, ports := countPorts(topology)/2, 0, 0
		for _, node := range topology.Nodes {
			if node.IsSwitch() {
				switches, ports = switches+1, ports+len(node.Ports)
			}
		}
		adapters := len(topology.Nodes) - switches
		assert.Equal(t, len(s.LinkedPorts()), 2*cables)
		assert.Equal(t, len(topology.Nodes), s.sent(mad.AttrNodeDescription))
		assert.Equal(t, switches, s.sent(mad.AttrSwitchInfo))
		assert.Zero(t, s.sent(mad.AttrVendorPortInfo))
		// A few cables are in flight from both ends at once.
		assert.InEpsilon(t, 1+cables, s.sent(mad.AttrNodeInfo), 0.01)
		assert.InEpsilon(t, ports+adapters-(cables-adapters), s.sent(mad.AttrPortInfo), 0.01)
		assert.Equal(t, mad.DefaultSMPsInFlight, s.Stats().MostSMPs)

		s.discover(fabric.Options{EveryPort: true})
		assert.Equal(t, ports+adapters, s.sent(mad.AttrPortInfo))
	})
}

func TestDegradedIsBelowWhatBothEndsOffer(t *testing.T) {
	onSubnet(t, sim.Small(), func(t *testing.T, s *subnet) {
		s.Port("leaf1:7").SetLink(mad.Link{Width: mad.Width1x, Speed: mad.HDR})
		s.Port("node08").SetLink(mad.Link{Width: mad.Width4x, Speed: mad.QDR})
		topology := s.discover(fabric.Options{})
		var found []fabric.Place
		for port := range topology.LinkedPorts() {
			degraded, known := port.Degraded()
			assert.True(t, known, port.Place())
			if degraded {
				found = append(found, port.Place())
			}
		}
		assert.ElementsMatch(t, []fabric.Place{s.place("leaf1:7"), s.place("spine1:1"), s.place("node08"), s.place("leaf2:4")}, found)
	})
}

func TestASilentSwitchIsNamedAndUnreachable(t *testing.T) {
	onSubnet(t, sim.Small(), func(t *testing.T, s *subnet) {
		whole := s.discover(fabric.Options{})
		s.Node("leaf3").SetSilence(sim.Silent)
		s.Port("node02").Pull()

		start := time.Now()
		partial := s.discover(fabric.Options{Previous: whole})
		assert.Less(t, time.Since(start), mad.DefaultTimeout*3/2, "the waits overlap")
		assert.Equal(t, []string{is(fabric.Silent, s.place("spine1:3")), is(fabric.Silent, s.place("spine2:3"))}, gaps(partial))
		later := s.discover(fabric.Options{Previous: partial, Skip: map[fabric.Place]fabric.Cause{s.place("leaf3:0"): fabric.Silent}})
		asked, _ := s.Node("leaf3").Received()
		assert.Zero(t, asked, "it is known to be silent")
		assert.Equal(t, fmt.Sprintf(`no answer: %v "leaf3", behind %v "spine1"`, s.place("leaf3:7"), s.place("spine1:3")), later.Gaps[0].String())

		want := []string{is(fabric.NodeRemoved, at(s.Node("node02").GUID, 0)), is(fabric.CableRemoved, s.place("leaf1:2"))}
		for _, name := range []string{"leaf3", "node09", "node10", "node11", "node12"} {
			want = append(want, is(fabric.Unreachable, at(s.Node(name).GUID, 0)))
		}
		for _, after := range []*fabric.Topology{partial, parse(t, report(t, partial)), parse(t, cache(t, partial))} {
			assert.Equal(t, gaps(partial), gaps(after))
			assert.ElementsMatch(t, want, kinds(whole, after, fabric.AllChecks))
		}
		assert.Empty(t, kinds(partial, later, fabric.AllChecks))
	})
}

func TestNoSingleLostAnswerPassesForAChange(t *testing.T) {
	type query struct {
		attribute mad.Attribute
		route     mad.Route
		modifier  uint32
	}
	onSubnet(t, sim.New(mixed(t)), func(t *testing.T, s *subnet) {
		var queries []query
		s.meddle = func(attribute mad.Attribute, route mad.Route, modifier uint32, _ []byte) bool {
			queries = append(queries, query{attribute, route, modifier})
			return true
		}
		whole := s.discover(fabric.Options{})
		for _, lost := range queries[1:] {
			s.meddle = func(attribute mad.Attribute, route mad.Route, modifier uint32, _ []byte) bool {
				return lost != query{attribute, route, modifier}
			}
			partial := s.discover(fabric.Options{})
			for _, after := range []*fabric.Topology{partial, parse(t, report(t, partial)), parse(t, cache(t, partial))} {
				for _, difference := range fabric.Diff(whole, after, fabric.AllChecks, nil) {
					require.Equal(t, fabric.Unreachable, difference.Kind, "%v: %s", lost, difference.Text)
				}
			}
		}
	})
}

func TestASwitchThatDiesMidwayIsGivenUp(t *testing.T) {
	onSubnet(t, sim.New(parse(t, netFile(200, cable{"h", 1, "s", 1}))), func(t *testing.T, s *subnet) {
		s.meddle = func(attribute mad.Attribute, _ mad.Route, modifier uint32, _ []byte) bool {
			return attribute != mad.AttrPortInfo || modifier < 10
		}
		assert.Contains(t, gaps(s.discover(fabric.Options{})), is(fabric.Unread, s.place("s:0")))
		assert.Less(t, s.sent(mad.AttrPortInfo), 200)
	})
}

func TestAvoidedPlacesGetNoSMP(t *testing.T) {
	onSubnet(t, sim.Small(), func(t *testing.T, s *subnet) {
		whole := s.discover(fabric.Options{})
		names := []string{"leaf3", "node02", "node03"}
		for _, name := range names {
			s.Node(name).SetMKey(7, true)
		}
		options := fabric.Options{Previous: whole, Skip: map[fabric.Place]fabric.Cause{
			s.place("leaf3:0"): fabric.Avoided, s.place("node02:1"): fabric.Avoided, s.place("leaf1:3"): fabric.Avoided,
		}}
		for range 2 {
			options.Previous = s.discover(options)
			want := gaps(options.Previous)
			assert.Len(t, want, 4)
			assert.Contains(t, want, is(fabric.Avoided, s.place("spine2:3")))
			options.Previous = s.rediscover(options, "leaf1", "spine1")
			assert.Equal(t, want, gaps(options.Previous))
		}
		for _, name := range names {
			assert.Zero(t, s.Node(name).KeyViolations(), name)
			s.Node(name).SetMKey(0, false)
		}
		assert.Empty(t, kinds(whole, s.rediscover(fabric.Options{Previous: options.Previous}), fabric.AllChecks))
	})
}

func TestDuplicateAndImpossibleNodesLeaveGaps(t *testing.T) {
	for _, test := range []struct {
		node, twin string
		field      mad.Field
		value      uint64
		want       fabric.Cause
	}{
		{node: "node10", twin: "node02", want: fabric.DuplicateGUID},
		{node: "node10", twin: "spine1", want: fabric.DuplicateGUID},
		{node: "leaf3", twin: "leaf2", want: fabric.DuplicateGUID},
		{node: "leaf3", twin: "leaf1", want: fabric.DuplicateGUID},
		{node: "node10", field: mad.NodeGUID, want: fabric.Nonsense},
		{node: "node10", field: mad.NodeLocalPort, value: 9, want: fabric.Nonsense},
		{node: "leaf3", field: mad.NodeLocalPort, want: fabric.Nonsense},
		{node: "leaf3", field: mad.NodeTypeField, value: 7, want: fabric.Nonsense},
	} {
		onSubnet(t, sim.Small(), func(t *testing.T, s *subnet) {
			if test.twin != "" {
				test.field, test.value = mad.NodeGUID, uint64(s.Node(test.twin).GUID)
			}
			s.meddle = func(attribute mad.Attribute, _ mad.Route, _ uint32, data []byte) bool {
				if attribute == mad.AttrNodeInfo && mad.GUID(mad.NodeGUID.Get(data)) == s.Node(test.node).GUID {
					test.field.Set(data, test.value)
				}
				return true
			}
			topology := s.discover(fabric.Options{})
			require.NotEmpty(t, topology.Gaps, test)
			assert.Equal(t, test.want, topology.Gaps[0].Cause, test)
			assert.Len(t, parse(t, report(t, topology)).Nodes, len(topology.Nodes))
		})
	}
}

// The twin's one cable enters by a port that leads to a host on the original, so no two cables meet.
func TestATwinSwitchThatTheManagerHasNotActivatedLeavesAGap(t *testing.T) {
	cables := []cable{{"h", 1, "spine", 1}, {"spine", 2, "s1", 1}, {"spine", 3, "s2", 2}, {"s1", 2, "h1", 1}, {"s2", 3, "h2", 1}}
	onSubnet(t, sim.New(parse(t, netFile(3, cables...))), func(t *testing.T, s *subnet) {
		s.meddle = func(attribute mad.Attribute, route mad.Route, modifier uint32, data []byte) bool {
			if attribute == mad.AttrNodeInfo && mad.GUID(mad.NodeGUID.Get(data)) == s.Node("s2").GUID {
				mad.NodeGUID.Set(data, uint64(s.Node("s1").GUID))
			}
			if attribute == mad.AttrPortInfo && route == mad.Route("").Then(1) && modifier == 3 {
				mad.PortStateField.Set(data, uint64(mad.StateInit))
			}
			return true
		}
		topology := s.discover(fabric.Options{})
		for _, after := range []*fabric.Topology{topology, parse(t, report(t, topology)), s.discover(fabric.Options{Previous: topology})} {
			assert.Equal(t, []string{is(fabric.DuplicateGUID, s.place("spine:3"))}, gaps(after))
			assert.Equal(t, s.place("h1:1"), after.Port(s.place("s1:2")).Peer.Place())
		}
	})
}

func TestRoutesEndAt63Hops(t *testing.T) {
	cables := []cable{{"h", 1, "s1", 1}}
	for i := 1; i < 70; i++ {
		cables = append(cables, cable{fmt.Sprint("s", i), 2, fmt.Sprint("s", i+1), 1})
	}
	onSubnet(t, sim.New(parse(t, netFile(2, cables...))), func(t *testing.T, s *subnet) {
		topology := s.discover(fabric.Options{})
		assert.Len(t, topology.Nodes, 1+mad.MaxHops)
		assert.Equal(t, []string{is(fabric.TooFar, s.place("s63:2"))}, gaps(topology))
		assert.Equal(t, gaps(topology), gaps(s.rediscover(fabric.Options{Previous: topology}, "s5")))
	})
}

func TestAnUnpluggedOriginSeesNothingAsRemoved(t *testing.T) {
	onSubnet(t, sim.Small(), func(t *testing.T, s *subnet) {
		whole := s.discover(fabric.Options{})
		s.Origin().Pull()
		alone := s.discover(fabric.Options{})
		assert.Equal(t, []string{is(fabric.Unplugged, whole.Origin.Place())}, gaps(alone))
		for _, after := range []*fabric.Topology{alone, parse(t, report(t, alone)), parse(t, cache(t, alone))} {
			differences := fabric.Diff(whole, after, fabric.AllChecks, nil)
			assert.Len(t, differences, len(whole.Nodes)-1)
			for _, difference := range differences {
				assert.Equal(t, fabric.Unreachable, difference.Kind, difference.Text)
			}
		}
	})
}

func TestTheCacheHoldsNoMKey(t *testing.T) {
	onSubnet(t, sim.Small(), func(t *testing.T, s *subnet) {
		for _, node := range s.Nodes() {
			node.SetMKey(0x5345435245542121, false)
		}
		assert.NotContains(t, cache(t, s.discover(fabric.Options{EveryPort: true})), "SECRET!!")
	})
}

func TestLocalFailuresAreErrors(t *testing.T) {
	onSubnet(t, sim.Small(), func(t *testing.T, s *subnet) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		_, err := fabric.Discover(ctx, s.client, fabric.Options{})
		assert.ErrorIs(t, err, context.DeadlineExceeded)

		time.AfterFunc(2*time.Millisecond, func() { _ = s.Close() })
		_, err = fabric.Discover(t.Context(), s.client, fabric.Options{})
		assert.ErrorIs(t, err, mad.ErrClosed)
	})
}
