package fabric_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/fabric"
	"pmdaib/internal/sim"
	"pmdaib/mad"
)

func (s *subnet) rediscover(options fabric.Options, names ...string) *fabric.Topology {
	s.t.Helper()
	var suspects []mad.GUID
	for _, name := range names {
		suspects = append(suspects, s.Node(name).GUID)
	}
	s.ResetStats()
	topology, err := fabric.Rediscover(s.t.Context(), s.client, suspects, options)
	require.NoError(s.t, err)
	return topology
}

func TestRediscoverAsksOnlyNearTheSuspects(t *testing.T) {
	simulated, err := sim.FatTree(1000)
	require.NoError(t, err)
	onSubnet(t, simulated, func(t *testing.T, s *subnet) {
		whole := s.discover(fabric.Options{})
		full, unchanged := s.Stats().SMPs, report(t, whole)

		s.Port("node500").Pull()
		pulled := s.rediscover(fabric.Options{Previous: whole}, "node500")
		assert.Less(t, s.Stats().SMPs, 10)
		assert.Nil(t, pulled.Node(s.Node("node500").GUID))
		assert.Len(t, pulled.Nodes, len(whole.Nodes)-1)

		s.Port("node500").Restore()
		restored := s.rediscover(fabric.Options{Previous: pulled}, s.Port("node500").Peer().Node.Name())
		assert.Less(t, s.Stats().SMPs, full/20)
		assert.Equal(t, unchanged, report(t, restored))
		assert.Equal(t, unchanged, report(t, whole))
	})
}

func TestRediscoverWidensWhenARouteIsStale(t *testing.T) {
	onSubnet(t, sim.Small(), func(t *testing.T, s *subnet) {
		whole := s.discover(fabric.Options{})
		// leaf3's route now leads to leaf2, and nobody has noticed.
		s.Port("spine1:3").Connect(s.Port("leaf2:6"))
		s.Port("node09").Pull()
		topology := s.rediscover(fabric.Options{Previous: whole}, "node09")
		assert.Empty(t, kinds(s.discover(fabric.Options{}), topology, fabric.AllChecks))
		s.requireTruth(topology)
	})
}

func TestRediscoverFollowsACableToATrustedSwitch(t *testing.T) {
	for _, to := range []string{"leaf2:6", "leaf2:8", "node12:1"} {
		onSubnet(t, sim.Small(), func(t *testing.T, s *subnet) {
			whole := s.discover(fabric.Options{})
			s.Port("leaf1:6").Connect(s.Port(to))
			topology := s.rediscover(fabric.Options{Previous: whole}, "leaf1")
			assert.Empty(t, kinds(s.discover(fabric.Options{}), topology, fabric.AllChecks), to)
			s.requireTruth(topology)
		})
	}
}

// disturb changes a fabric at random, and returns the nodes that an agent would suspect.
func disturb(s *subnet, random *rand.Rand) []*sim.Node {
	nodes, linked := s.Nodes(), s.LinkedPorts()
	port, node := linked[random.IntN(len(linked))], nodes[random.IntN(len(nodes))]
	free := node.Port(1 + random.IntN(node.PortCount()))
	suspects := []*sim.Node{port.Node, port.Peer().Node}
	switch choice := random.IntN(6); {
	case node == s.Origin().Node || slices.Contains(suspects, s.Origin().Node):
	case choice == 0:
		port.Pull()
	case choice == 1 && free.Peer() == nil:
		port.Connect(free)
		suspects = append(suspects, node)
	case choice == 2 && free.Peer() == nil && node.IsSwitch():
		free.Connect(s.AddNode(sim.NodeSpec{Name: "new", Type: mad.NodeSwitch, Ports: 4}).Port(2))
		return []*sim.Node{node}
	case choice == 3 && node.Name() != s.Origin().Peer().Node.Name():
		node.SetSilence(sim.Silent)
		return []*sim.Node{node}
	case choice == 4:
		node.SetSilence(sim.Answers)
		node.Rename(node.Name() + "+")
		return []*sim.Node{node}
	default:
		port.SetLink(mad.Link{Width: mad.Width1x, Speed: mad.SDR})
	}
	return suspects
}

func TestRediscoverAgreesWithDiscover(t *testing.T) {
	for seed := range uint64(12) {
		simulated, err := sim.Irregular(40, seed)
		require.NoError(t, err)
		onSubnet(t, simulated, func(t *testing.T, s *subnet) {
			random := rand.New(rand.NewPCG(seed, 0))
			topology := s.discover(fabric.Options{})
			for step := range 25 {
				var suspects []mad.GUID
				for _, node := range disturb(s, random) {
					suspects = append(suspects, node.GUID)
				}
				var err error
				topology, err = fabric.Rediscover(t.Context(), s.client, suspects, fabric.Options{Previous: topology})
				require.NoError(t, err)
				want := s.discover(fabric.Options{})
				require.Empty(t, fabric.Diff(want, topology, fabric.AllChecks, nil), "seed %d, step %d", seed, step)
				require.Equal(t, gaps(want), gaps(topology), "seed %d, step %d", seed, step)
			}
			s.requireTruth(topology)
		})
	}
}

func TestAHungSwitchIsTriedThroughTwoCables(t *testing.T) {
	simulated, err := sim.FatTree(120)
	require.NoError(t, err)
	onSubnet(t, simulated, func(t *testing.T, s *subnet) {
		previous := s.discover(fabric.Options{})
		spine := s.Node("spine1")
		spine.SetSilence(sim.Silent)
		start := time.Now()
		topology := s.discover(fabric.Options{Previous: previous})
		assert.Less(t, time.Since(start), 3*time.Second)
		assert.Len(t, topology.Gaps, len(slices.Collect(previous.Node(spine.GUID).LinkedPorts())))

		spine.SetSilence(sim.Answers)
		bad := previous.Node(spine.GUID).Route
		s.meddle = func(_ mad.Attribute, route mad.Route, _ uint32, _ []byte) bool { return route != bad }
		assert.Len(t, s.discover(fabric.Options{Previous: previous}).Nodes, len(previous.Nodes), "one bad cable does not hide it")
	})
}
