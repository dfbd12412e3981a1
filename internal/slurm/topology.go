package slurm

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math/big"
	"math/bits"
	"regexp"
	"slices"
	"strings"
	"sync"

	"pmdaib/internal/fabric"
	"pmdaib/internal/text/hostlist"
)

// A switch that reaches nearlyAll of the leaves is the root. The few that hang
// aside, such as those of the login nodes, would otherwise add levels for everyone.
const nearlyAll = 0.9

// These are compiled when they are first needed, since every command would pay for it at its start.
var (
	// plainName holds nothing that Slurm's parser would act on. A node chooses its own name.
	plainName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$`) })
	// factoryName is what an adapter is called until its host names it.
	factoryName = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)^(MT\d+ ConnectX|localhost\b|\(none\))|Mellanox Technologies$`)
	})
)

// Tree is the switches and hosts as topology/tree wants them.
type Tree struct {
	// Unnamed holds the adapters that are left out, since their names give no host.
	Unnamed []*fabric.Node

	lines []*line
}

// line is one SwitchName, which has hosts or children, and never both.
type line struct {
	name     string
	hosts    []string
	children []*line
	// leaves has a bit for each line with hosts that is or lies below this one.
	leaves *big.Int
}

// NewTree works the tree out from the cabling.
//
// Slurm only asks which hosts are near each other. So a host stands at one leaf
// however many rails it has, and switches that reach the same hosts in as many
// hops are one line. That also makes a tree of cabling that is none.
func NewTree(topology *fabric.Topology, names fabric.Names) (*Tree, error) {
	t := &Tree{}
	switches := slices.DeleteFunc(slices.Clone(topology.Nodes), func(node *fabric.Node) bool { return !node.IsSwitch() })
	nameOf := switchNames(switches, names)
	slices.SortFunc(switches, func(a, b *fabric.Node) int {
		return cmp.Or(len(nameOf[a])-len(nameOf[b]), strings.Compare(nameOf[a], nameOf[b]))
	})
	reach := t.addLeaves(switches, t.hostsBySwitch(topology, names), nameOf)
	if len(t.lines) == 0 {
		return nil, errors.New("no adapter on a switch bears the name of a host; have rdma-ndd name them, or give --node-name-map")
	}
	whole := reach
	for grew := true; grew; {
		whole, grew = widen(switches, whole)
	}
	for grew := true; grew; {
		reach, grew = widen(switches, reach)
		for _, node := range switches {
			if float64(size(reach[node])) > nearlyAll*float64(size(whole[node])) {
				reach[node] = whole[node]
			}
		}
		t.addLevel(switches, reach, nameOf)
	}
	return t, nil
}

// switchNames falls back on the GUID where a name is not plain, or not one switch's alone.
// Such a name ends in a letter, or Slurm would read its digits as a number.
func switchNames(switches []*fabric.Node, names fabric.Names) map[*fabric.Node]string {
	nameOf, bearers := map[*fabric.Node]string{}, map[string]int{}
	for _, node := range switches {
		nameOf[node] = fabric.HostName(names.Of(node))
		bearers[nameOf[node]]++
	}
	for _, node := range switches {
		if name := nameOf[node]; bearers[name] > 1 || !plainName().MatchString(name) || factoryName().MatchString(names.Of(node)) {
			nameOf[node] = fmt.Sprintf("sw-%016x-ib", uint64(node.GUID))
		}
	}
	return nameOf
}

func (t *Tree) hostsBySwitch(topology *fabric.Topology, names fabric.Names) map[*fabric.Node][]string {
	hosts := map[*fabric.Node][]string{}
	for _, node := range topology.Nodes {
		if node.Role() != fabric.CA {
			continue
		}
		host := fabric.HostName(names.Of(node))
		if !plainName().MatchString(host) || factoryName().MatchString(strings.TrimSpace(names.Of(node))) {
			t.Unnamed = append(t.Unnamed, node)
			continue
		}
		for port := range node.LinkedPorts() {
			if leaf := port.Peer.Node; !slices.Contains(hosts[leaf], host) {
				hosts[leaf] = append(hosts[leaf], host)
			}
		}
	}
	return hosts
}

// addLeaves puts each host at the fullest of its switches. Those of one rail then
// stay together, even if some adapters are down. It returns what each switch reaches at once.
func (t *Tree) addLeaves(switches []*fabric.Node, hosts map[*fabric.Node][]string, nameOf map[*fabric.Node]string) map[*fabric.Node]*big.Int {
	fullestFirst, placedAt := slices.Clone(switches), map[string]*fabric.Node{}
	slices.SortStableFunc(fullestFirst, func(a, b *fabric.Node) int { return len(hosts[b]) - len(hosts[a]) })
	for _, node := range fullestFirst {
		for _, host := range hosts[node] {
			placedAt[host] = cmp.Or(placedAt[host], node)
		}
	}
	reach := map[*fabric.Node]*big.Int{}
	for _, node := range switches {
		placed := slices.DeleteFunc(slices.Clone(hosts[node]), func(host string) bool { return placedAt[host] != node })
		if len(placed) > 0 {
			reach[node] = new(big.Int).SetBit(new(big.Int), len(t.lines), 1)
			t.lines = append(t.lines, &line{name: t.unusedName(nameOf[node]), hosts: placed, leaves: reach[node]})
		}
	}
	for _, node := range switches {
		if reach[node] == nil {
			reach[node] = new(big.Int)
			for _, host := range hosts[node] {
				reach[node].Or(reach[node], reach[placedAt[host]])
			}
		}
	}
	return reach
}

// widen returns what each switch reaches with one more hop.
func widen(switches []*fabric.Node, reach map[*fabric.Node]*big.Int) (wider map[*fabric.Node]*big.Int, grew bool) {
	wider = make(map[*fabric.Node]*big.Int, len(reach))
	for _, node := range switches {
		wider[node] = new(big.Int).Set(reach[node])
		for port := range node.LinkedPorts() {
			if port.Peer.Node.IsSwitch() {
				wider[node].Or(wider[node], reach[port.Peer.Node])
			}
		}
		grew = grew || wider[node].Cmp(reach[node]) != 0
	}
	return wider, grew
}

func within(part, whole *big.Int) bool { return new(big.Int).AndNot(part, whole).Sign() == 0 }

func size(set *big.Int) (count int) {
	for _, word := range set.Bits() {
		count += bits.OnesCount(uint(word))
	}
	return count
}

// addLevel adds a line for each switch that reaches more than any other line does.
func (t *Tree) addLevel(switches []*fabric.Node, reach map[*fabric.Node]*big.Int, nameOf map[*fabric.Node]string) {
	widestFirst, below := slices.Clone(switches), slices.Clone(t.lines)
	slices.SortStableFunc(widestFirst, func(a, b *fabric.Node) int { return size(reach[b]) - size(reach[a]) })
	slices.SortStableFunc(below, func(a, b *line) int { return size(b.leaves) - size(a.leaves) })
	for _, node := range widestFirst {
		if slices.ContainsFunc(t.lines, func(l *line) bool { return within(reach[node], l.leaves) }) {
			continue
		}
		next := &line{name: t.unusedName(nameOf[node]), leaves: new(big.Int)}
		for _, child := range below {
			if within(child.leaves, reach[node]) && !within(child.leaves, next.leaves) {
				next.children = append(next.children, child)
				next.leaves.Or(next.leaves, child.leaves)
			}
		}
		t.lines = append(t.lines, next)
	}
}

// unusedName is for a switch that has both hosts and switches below it, and so needs two lines.
func (t *Tree) unusedName(name string) string {
	for slices.ContainsFunc(t.lines, func(l *line) bool { return l.name == name }) {
		name += "-up"
	}
	return name
}

// Write writes topology.conf.
func (t *Tree) Write(w io.Writer) error {
	out := bufio.NewWriter(w)
	fmt.Fprintln(out, "# From pmdaib discover --slurm, for TopologyPlugin=topology/tree.")
	fmt.Fprintln(out, "# Of the switches that reach the same hosts, one stands for all.")
	for _, l := range t.lines {
		key, members := "Nodes", l.hosts
		for _, child := range l.children {
			key, members = "Switches", append(members, child.name)
		}
		fmt.Fprintf(out, "SwitchName=%s %s=%s\n", l.name, key, hostlist.Fold(members))
	}
	return out.Flush()
}
