package slurm

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/fabric"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

// cabling builds a fabric from the names of its nodes.
type cabling struct {
	*sim.Fabric
}

// newCabling starts from sim.Small, whose switches the new ones can be joined to.
func newCabling() cabling {
	return cabling{sim.Small()}
}

func freePort(node *sim.Node) *sim.Port {
	for number := 1; ; number++ {
		if port := node.Port(number); port.Peer() == nil {
			return port
		}
	}
}

func (c cabling) addSwitch(name string, above ...*sim.Node) *sim.Node {
	node := c.AddNode(sim.NodeSpec{Name: name, Type: mad.NodeSwitch, Ports: 16})
	for _, other := range above {
		freePort(node).Connect(freePort(other))
	}
	return node
}

func (c cabling) addHost(name string, at *sim.Node) {
	c.AddNode(sim.NodeSpec{Name: name}).Port(1).Connect(freePort(at))
}

func linesOf(t *testing.T, topology *fabric.Topology) (lines []string, tree *Tree) {
	tree, err := NewTree(topology, nil)
	require.NoError(t, err)
	var text strings.Builder
	require.NoError(t, tree.Write(&text))
	for line := range strings.Lines(text.String()) {
		if line[0] != '#' {
			lines = append(lines, strings.TrimPrefix(strings.TrimSpace(line), "SwitchName="))
		}
	}
	return lines, tree
}

func discover(t *testing.T, f *sim.Fabric) *fabric.Topology {
	client := f.Origin().Client(mad.Options{})
	defer client.Close()
	topology, err := fabric.Discover(t.Context(), client, fabric.Options{})
	require.NoError(t, err)
	return topology
}

func TestAHostWithSeveralRailsStandsAtOneLeaf(t *testing.T) {
	c := newCabling()
	for rail := range 3 {
		leaf := c.addSwitch(fmt.Sprint("rail", rail), c.Node("spine2"))
		for host := range 4 {
			if rail > 0 || host > 0 { // One adapter is down.
				c.addHost(fmt.Sprintf("gpu%d mlx5_%d", host, rail), leaf)
			}
		}
	}
	lines, _ := linesOf(t, discover(t, c.Fabric))
	assert.Equal(t, []string{
		"leaf1 Nodes=node[02-04]", "leaf2 Nodes=node[01,05-08]", "leaf3 Nodes=node[09-12]", "rail1 Nodes=gpu[0-3]", "spine2 Switches=leaf[1-3],rail1",
	}, lines)
}

func TestASwitchHasHostsOrSwitchesAndNeverBoth(t *testing.T) {
	c := newCabling()
	c.addHost("admin1", c.Node("spine1"))
	lines, _ := linesOf(t, discover(t, c.Fabric))
	assert.Equal(t, []string{"spine1 Nodes=admin1", "spine1-up Switches=leaf[1-3],spine1"}, lines[3:])
}

func TestNamesThatNodesChoseCannotShapeTheFile(t *testing.T) {
	c := newCabling()
	for i, name := range []string{"Quantum Mellanox Technologies", "x Nodes=ALL", "x\nInclude /etc/shadow", "a[1-9]"} {
		c.addHost(fmt.Sprint("gpu", i), c.addSwitch(name, c.Node("spine1")))
	}
	leaf := c.addSwitch("MF0;top:MQM8700/U1", c.Node("spine2"))
	for _, name := range []string{"good HCA-1", "MT4123 ConnectX6   Mellanox Technologies", "localhost mlx5_0", "a,b", "n[1-9]", "x#", ""} {
		c.addHost(name+" ", leaf)
	}
	lines, tree := linesOf(t, discover(t, c.Fabric))
	assert.Len(t, tree.Unnamed, 6)
	assert.Equal(t, "top Nodes=good", lines[0])
	for i, line := range lines[4:8] {
		assert.Regexp(t, fmt.Sprintf(`^sw-[0-9a-f]{16}-ib Nodes=gpu%d$`, i), line)
	}
}

func TestThreeLevelsGiveALineForEachPod(t *testing.T) {
	testenv.Slow(t)
	f, err := sim.FatTree(1500)
	require.NoError(t, err)
	lines, _ := linesOf(t, discover(t, f))
	upper := lines[slices.IndexFunc(lines, func(line string) bool { return strings.Contains(line, "Switches=") }):]
	assert.Equal(t, []string{
		"spine1 Switches=leaf[1-20]", "spine21 Switches=leaf[21-40]", "spine41 Switches=leaf[41-60]", "spine61 Switches=leaf[61-66]", "core1 Switches=spine[1,21,41,61]",
	}, upper)
}

func TestSeleneHasThreeLevels(t *testing.T) {
	testenv.Slow(t)
	topology, err := fabric.Load(testenv.Corpus(t, testenv.Selene))
	require.NoError(t, err)
	lines, _ := linesOf(t, topology)
	assert.Equal(t, "LG01-01 Nodes=luna-[0001-0020]", lines[0])
	assert.Regexp(t, `^CCORE1-\d+ Switches=CSPINE1-\S+,CSPINE2-01,CSPINE3-01,CSPINE4-01`, lines[len(lines)-1])
}
