package web_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/fabric"
	"pmdaib/internal/serve/web"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

// tiersOf returns, for each tier, the names of its switches up to their first digit.
func tiersOf(t *testing.T, f *sim.Fabric) map[string][]string {
	s, stem := capture(t, sourceOf(t, f)), regexp.MustCompile(`^(?:MF0;)?(\D*)`)
	tiers := map[string][]string{}
	for node, tier := range s.Nodes.Tier {
		require.Equal(t, s.Nodes.Kind[node] != web.Switch, tier == web.None)
		if tier != web.None {
			name, own := s.Tiers[tier], stem.FindStringSubmatch(s.Nodes.Name[node])[1]
			if at, listed := slices.BinarySearch(tiers[name], own); !listed {
				tiers[name] = slices.Insert(tiers[name], at, own)
			}
		}
	}
	return tiers
}

func switchOffHosts(f *sim.Fabric, leaf string, keep int) {
	node := f.Node(leaf)
	for number := keep + 1; number <= node.PortCount(); number++ {
		if peer := node.Port(number).Peer(); peer != nil && !peer.Node.IsSwitch() {
			peer.Node.PowerOff()
		}
	}
}

func TestTiersOfFatTrees(t *testing.T) {
	two := map[string][]string{"Leaf": {"leaf"}, "Spine": {"spine"}}
	three := map[string][]string{"Leaf": {"leaf"}, "Spine": {"spine"}, "Core": {"core"}}
	addHost := func(port string) func(*sim.Fabric) {
		return func(f *sim.Fabric) { f.AddNode(sim.NodeSpec{Name: "manager"}).Port(1).Connect(f.Port(port)) }
	}
	emptyPod := func(f *sim.Fabric) {
		for leaf := 21; leaf <= 40; leaf++ {
			switchOffHosts(f, fmt.Sprint("leaf", leaf), 0)
		}
	}
	for _, c := range []struct {
		name   string
		nodes  int
		change func(*sim.Fabric)
		want   map[string][]string
	}{
		{"one switch", 10, nil, map[string][]string{"Switches": {"leaf"}}},
		{"two levels", 200, nil, two},
		{"three levels", 1300, nil, three},
		{"a host on a spine", 200, addHost("spine1:40"), two},
		{"a host on a core switch", 1300, addHost("core1:40"), three},
		{"an empty leaf of two levels", 200, func(f *sim.Fabric) { switchOffHosts(f, "leaf3", 0) }, two},
		{"an empty leaf of three levels", 1300, func(f *sim.Fabric) { switchOffHosts(f, "leaf3", 0) }, three},
		{"a leaf with one host", 1300, func(f *sim.Fabric) { switchOffHosts(f, "leaf3", 1) }, three},
		{"an empty pod", 1300, emptyPod, three},
		{"a cable between leaves", 200, func(f *sim.Fabric) { f.Port("leaf2:1").Connect(f.Port("leaf3:1")) }, two},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := fatTree(t, c.nodes)
			if c.change != nil {
				c.change(f)
			}
			assert.Equal(t, c.want, tiersOf(t, f))
		})
	}
}

// podsWithManagement returns four pods of hosts and a management pod with hardly
// any, under one core. Every switch has an aggregation node.
func podsWithManagement(t *testing.T) *sim.Fabric {
	type node struct {
		kind, name, device string
		guid               int
		cables             []string
	}
	var nodes []*node
	add := func(kind, name, device string) *node {
		nodes = append(nodes, &node{kind: kind, name: fmt.Sprint(name, len(nodes)), device: device, guid: 0x1000 + len(nodes)})
		return nodes[len(nodes)-1]
	}
	id := func(n *node) string {
		return fmt.Sprintf(`"%s-%016x"`, map[string]string{"Switch": "S", "Ca": "H"}[n.kind], n.guid)
	}
	cable := func(a, b *node) {
		portOfA, portOfB := len(a.cables)+1, len(b.cables)+1
		a.cables = append(a.cables, fmt.Sprintf("[%d] %s[%d]", portOfA, id(b), portOfB))
		b.cables = append(b.cables, fmt.Sprintf("[%d] %s[%d]", portOfB, id(a), portOfA))
	}
	addSwitch := func(name string, hosts int) *node {
		added := add("Switch", name, "0xd2f0")
		for range hosts {
			cable(added, add("Ca", "host", "0x101b"))
		}
		cable(added, add("Ca", "aggregation", "0xcf09"))
		return added
	}
	var cores []*node
	for range 8 {
		cores = append(cores, addSwitch("core", 0))
	}
	addPod := func(prefix string, hostsByLeaf ...int) {
		var leaves []*node
		for _, hosts := range hostsByLeaf {
			leaves = append(leaves, addSwitch(prefix+"leaf", hosts))
		}
		for pair := range slices.Chunk(cores, 2) {
			spine := addSwitch(prefix+"spine", 0)
			for _, neighbour := range slices.Concat(leaves, pair) {
				cable(spine, neighbour)
			}
		}
	}
	for range 4 {
		addPod("", 8, 8, 8, 8)
	}
	addPod("management ", 2, 1, 0)

	var text strings.Builder
	for _, n := range nodes {
		fmt.Fprintf(&text, "vendid=0x2c9\ndevid=%s\n%s %d %s # %q\n%s\n\n", n.device, n.kind, len(n.cables), id(n), n.name, strings.Join(n.cables, "\n"))
	}
	topology, err := fabric.Read("pods", strings.NewReader(text.String()))
	require.NoError(t, err)
	return sim.New(topology)
}

func TestAggregationNodesAndFewHostsMoveNoSwitch(t *testing.T) {
	f := podsWithManagement(t)
	require.Contains(t, capture(t, sourceOf(t, f)).Nodes.Kind, web.Aggregation)
	assert.Equal(t, map[string][]string{
		"Leaf": {"leaf", "management leaf"}, "Spine": {"management spine", "spine"}, "Core": {"core"},
	}, tiersOf(t, f))
}

// Selene has an aggregation node on every switch, and management leaves with few hosts or none.
func TestTiersOfSeleneMatchItsOwnersNames(t *testing.T) {
	testenv.Slow(t)
	assert.Equal(t, map[string][]string{"Leaf": {"LG", "MLG"}, "Spine": {"CSPINE", "MSPINE"}, "Core": {"CCORE"}}, tiersOf(t, selene(t)))
}

func TestAMeshIsNotCalledATree(t *testing.T) {
	for seed := range uint64(5) {
		f, err := sim.Irregular(300, seed)
		require.NoError(t, err)
		assert.Equal(t, []string{"Switches with hosts", "Switches without hosts"}, capture(t, sourceOf(t, f)).Tiers, "seed %d", seed)
	}
}

func TestALongChainIsNotCalledATree(t *testing.T) {
	f := fatTree(t, 10)
	end := f.Port("leaf1:40")
	for range 12 {
		next := f.AddNode(sim.NodeSpec{Name: "repeater", Type: mad.NodeSwitch, Ports: 2})
		next.Port(1).Connect(end)
		end = next.Port(2)
	}
	for _, port := range []*sim.Port{end, f.Port("leaf1:39")} {
		far := f.AddNode(sim.NodeSpec{Name: "far", Type: mad.NodeSwitch, Ports: 8})
		far.Port(8).Connect(port)
		for number := 1; number < 8; number++ {
			f.AddNode(sim.NodeSpec{Name: "host"}).Port(1).Connect(far.Port(number))
		}
	}
	assert.Equal(t, map[string][]string{"Switches with hosts": {"far", "leaf"}, "Switches without hosts": {"repeater"}}, tiersOf(t, f))
}
