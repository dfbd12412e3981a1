package findings

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/finding"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

// treeShape is a fat tree. It has two levels if there is one pod.
type treeShape struct {
	pods, leaves, spines, cores int // leaves and spines are a pod's, and cores a spine's
	hosts, cables               int // a leaf's, and those between two switches
	link, hostLink              mad.Link
	model                       sim.Model
}

func link4x(speed mad.Speed) mad.Link { return mad.Link{Width: mad.Width4x, Speed: speed} }

func (shape treeShape) build() *sim.Fabric {
	f := must(sim.FatTree(2)) // Its one host is moved to the first leaf.
	used, named := map[*sim.Node]int{}, map[string]int{"node": 1}
	add := func(name string, count int, spec sim.NodeSpec) (nodes []*sim.Node) {
		for range count {
			named[name]++
			spec.Name, spec.Model = fmt.Sprint(name, named[name]), shape.model
			nodes = append(nodes, f.AddNode(spec))
		}
		return nodes
	}
	join := func(lower, upper []*sim.Node, cables int) {
		for _, a := range lower {
			for _, b := range slices.Repeat(upper, cables) {
				used[a], used[b] = used[a]+1, used[b]+1
				a.Port(used[a]).Connect(b.Port(used[b]))
			}
		}
	}
	f.Node("leaf1").Rename("unused")
	aSwitch := sim.NodeSpec{Type: mad.NodeSwitch, Ports: 40, Link: shape.link}
	planes := make([][]*sim.Node, shape.spines)
	for range shape.pods {
		leaves, spines := add("leaf", shape.leaves, aSwitch), add("spine", shape.spines, aSwitch)
		for _, leaf := range leaves {
			join(add("node", shape.hosts, sim.NodeSpec{Link: shape.hostLink}), []*sim.Node{leaf}, 1)
		}
		join(leaves, spines, shape.cables)
		for i, spine := range spines {
			planes[i] = append(planes[i], spine)
		}
	}
	for _, plane := range planes {
		if shape.pods > 1 {
			join(plane, add("core", shape.cores, aSwitch), shape.cables)
		}
	}
	f.Origin().Connect(f.Port("leaf1:40"))
	return f
}

// scenarioSet is what some scenarios have in common.
type scenarioSet struct {
	name      string
	firstSeed uint64
	count     uint64
	large     bool
	// crowded lets the planted flows make further roots on their way, which then count as planted.
	crowded bool
	// bursts has them send for 60% to 90% of every three seconds.
	bursts bool
}

// scenario is some congestion among other traffic.
type scenario struct {
	*rand.Rand
	fabric *sim.Fabric
	hosts  []*sim.Port
	// planted holds the senders of the links that are meant to be roots, and flows what fills them.
	planted []*sim.Port
	flows   []sim.Flow
	scenarioSet
}

func (c *scenario) between(least, most int) int { return least + c.IntN(most-least+1) }

func (c *scenario) drawShape() treeShape {
	speed := pick(c.Rand, []mad.Speed{mad.FDR, mad.EDR, mad.HDR, mad.NDR})
	shape := treeShape{
		pods: 1, leaves: c.between(3, 6), spines: c.between(2, 4), cores: c.between(1, 2), hosts: c.between(4, 8), cables: 1,
		link: link4x(speed), hostLink: link4x(speed), model: pick(c.Rand, []sim.Model{sim.ModelForSpeed(speed), sim.ModelWideTraffic}),
	}
	if c.large {
		shape.leaves, shape.spines, shape.hosts, shape.cables = c.between(8, 14), c.between(2, 7), c.between(9, 14), c.between(1, 2)
		shape.cores = c.between(1, 3)
	}
	if c.IntN(2) == 0 {
		shape.pods, shape.leaves = c.between(2, 3), (shape.leaves+1)/2
	}
	if speed >= mad.HDR && c.IntN(4) == 0 {
		shape.hostLink.Width = mad.Width2x
	}
	return shape
}

func (c *scenario) someHosts(count int) (hosts []*sim.Port) {
	for _, i := range c.Perm(len(c.hosts))[:count] {
		hosts = append(hosts, c.hosts[i])
	}
	return hosts
}

func (c *scenario) portsWhere(keep func(*sim.Port) bool) []*sim.Port {
	return slices.DeleteFunc(c.fabric.LinkedPorts(), func(p *sim.Port) bool { return !keep(p) })
}

// addBackground tries a flow for each host, and keeps those that hold nobody up.
// The first few are at full rate, and so make links that are merely busy.
func (c *scenario) addBackground() {
	for i := range c.hosts {
		pair, load := c.someHosts(2), 0.05+0.35*c.Float64()
		if i < 3 {
			load = 0.97 + 0.03*float64(c.IntN(2))
		}
		started := c.fabric.StartFlows(sim.Flow{From: pair[0], To: pair[1], Load: load})
		if route, _ := pair[0].Route(pair[1]); slices.ContainsFunc(route, (*sim.Port).Bottleneck) {
			started.Stop()
		}
	}
}

// plantings each draw a root and its flows. They also return what undoes the rest of their work.
var plantings = []struct {
	name  string
	plant func(*scenario) (root *sim.Port, flows []sim.Flow, undo func())
}{
	{"incast", func(c *scenario) (*sim.Port, []sim.Flow, func()) {
		hosts := c.someHosts(c.between(3, 10))
		return hosts[0].Peer(), sim.Incast(hosts[0], hosts[1:]...), func() {}
	}},
	{"slow receiver", func(c *scenario) (*sim.Port, []sim.Flow, func()) {
		hosts := c.someHosts(c.between(2, 4))
		hosts[0].SetIntake(0.05 + 0.55*c.Float64())
		return hosts[0].Peer(), sim.Incast(hosts[0], hosts[1:]...), func() { hosts[0].SetIntake(1) }
	}},
	{"oversubscribed uplink", func(c *scenario) (*sim.Port, []sim.Flow, func()) {
		uplink := c.anyUplink()
		flows, _ := uplink.Oversubscription() // With none, the draw is not kept.
		return uplink, flows, func() {}
	}},
	{"degraded link", func(c *scenario) (*sim.Port, []sim.Flow, func()) {
		uplink := c.anyUplink()
		link := uplink.Link()
		uplink.SetLink(mad.Link{Width: mad.Width1x, Speed: link.Speed})
		hosts := c.someHosts(len(c.hosts))
		flows := slices.DeleteFunc(sim.Ring(0.6, hosts...), func(flow sim.Flow) bool {
			route, _ := flow.From.Route(flow.To)
			return !slices.Contains(route, uplink)
		})
		return uplink, flows, func() { uplink.SetLink(link) }
	}},
}

func (c *scenario) anyUplink() *sim.Port {
	return pick(c.Rand, c.portsWhere(func(p *sim.Port) bool { return p.Node.IsSwitch() && p.Peer().Node.IsSwitch() }))
}

// plant draws until every root is one by the simulator's own account, and stalls
// some sender for half of the time.
func (c *scenario) plant(t require.TestingT, kind int) {
	for range 1000 {
		root, flows, undo := plantings[kind].plant(c)
		started := c.fabric.StartFlows(slices.Concat(c.flows, flows)...)
		roots := c.portsWhere((*sim.Port).Bottleneck)
		holds := root.Bottleneck() && !slices.Contains(c.planted, root) && (c.crowded || len(roots) == len(c.planted)+1) &&
			!slices.ContainsFunc(c.planted, func(p *sim.Port) bool { return !p.Bottleneck() }) &&
			slices.ContainsFunc(flows, func(flow sim.Flow) bool { return flow.From.Stall() >= 0.5 })
		started.Stop()
		if holds {
			c.planted, c.flows = roots, append(c.flows, flows...)
			return
		}
		undo()
	}
	require.NotEmpty(t, c.planted, "no draw makes a root")
}

// namedSenders returns the sending port of each link that a finding blames.
func namedSenders(f *sim.Fabric, found *finding.Finding) (senders []*sim.Port) {
	for i := 0; i+1 < len(found.Ends); i += 2 {
		senders = append(senders, f.NodeByGUID(found.Ends[i].GUID).Port(int(found.Ends[i].Port)))
	}
	return senders
}

// score counts what came of some scenarios.
type score struct {
	scenarios, first, firstOrItsSwitch, roots, rootsNamed, victimsNamed int
	// The rest are named and are no roots either. A tied link is at least 99% full, and feeds a root that is hardly any slower.
	tiedNamed, busyNamed, otherSwitchesNamed int
}

func (total *score) wronglyNamed() int {
	return total.victimsNamed + total.tiedNamed + total.busyNamed + total.otherSwitchesNamed
}

func (total *score) play(s *site, c *scenario, seed uint64) {
	c.addBackground()
	c.plant(s, int(seed)%len(plantings))
	if c.IntN(4) == 0 {
		c.plant(s, c.IntN(len(plantings)))
	}
	duty := 1.0
	if c.bursts {
		duty = 0.6 + 0.3*c.Float64()
	}
	s.fabric.SetFaults(sim.Faults{Loss: 0.001, Seed: seed})
	s.collect()

	// Other traffic may congest something of its own, during the bursts or between them.
	// A port that waits less than a hundredth of the time is no victim.
	roots, victims, blocked := map[*sim.Port]bool{}, map[*sim.Port]bool{}, map[*sim.Port]bool{}
	spend := func(share float64, learn bool) {
		if learn && share > 0 {
			for _, p := range s.fabric.LinkedPorts() {
				roots[p], victims[p], blocked[p] = roots[p] || p.Bottleneck(), victims[p] || p.Stall() >= 0.01, blocked[p] || p.Blocked()
			}
		}
		time.Sleep(time.Duration(share * float64(3*time.Second)))
	}
	for burst := range 15 {
		started := s.fabric.StartFlows(c.flows...)
		spend(duty, burst == 0)
		started.Stop()
		spend(1-duty, burst == 0)
	}

	found := slices.DeleteFunc(s.open(), func(f *finding.Finding) bool { return f.Kind != finding.Congestion })
	var named []*sim.Port
	for _, f := range found {
		named = append(named, namedSenders(s.fabric, f)...)
	}
	before := *total
	total.scenarios++
	if len(found) > 0 && slices.ContainsFunc(namedSenders(s.fabric, found[0]), func(p *sim.Port) bool { return slices.Contains(c.planted, p) }) {
		total.first++
		total.firstOrItsSwitch++
	} else if len(found) > 0 && len(found[0].Ends) == 1 && slices.ContainsFunc(c.planted, func(p *sim.Port) bool { return p.Node.GUID == found[0].Ends[0].GUID }) {
		total.firstOrItsSwitch++
	}
	for _, p := range c.planted {
		total.roots++
		if slices.Contains(named, p) {
			total.rootsNamed++
		}
	}
	for _, p := range named {
		switch {
		case roots[p]:
		case victims[p]:
			total.victimsNamed++
		case blocked[p]:
			total.tiedNamed++
		default:
			total.busyNamed++
		}
	}
	for _, f := range found {
		hasRoot := func(p *sim.Port) bool { return roots[p] && p.Node.GUID == f.Ends[0].GUID }
		if len(f.Ends) == 1 && !slices.ContainsFunc(s.fabric.LinkedPorts(), hasRoot) {
			total.otherSwitchesNamed++
		}
	}
	if total.first == before.first && !c.bursts || total.firstOrItsSwitch == before.firstOrItsSwitch || total.wronglyNamed() > before.wronglyNamed() {
		s.Logf("%s: planted %v for %.2f of the time, named %v; first %d, wrongly %d:%s", s.Name(), c.planted, duty, named,
			total.first-before.first, total.wronglyNamed()-before.wronglyNamed(), describe(found))
	}
}

// The figures in the manual are from the large sets, whose seeds the rule was not tuned on.
// After a change to the rule, take them from new seeds.
func TestPlantedRootsOfCongestionAreNamed(t *testing.T) {
	for _, set := range []scenarioSet{
		{name: "small", firstSeed: 1, count: 120},
		{name: "large", firstSeed: 81_001, count: 240, large: true},
		{name: "large and crowded", firstSeed: 82_001, count: 100, large: true, crowded: true},
		{name: "large with bursts", firstSeed: 83_001, count: 100, large: true, bursts: true},
	} {
		t.Run(set.name, func(t *testing.T) {
			testenv.Slow(t)
			var total score
			for seed := set.firstSeed; seed < set.firstSeed+set.count; seed++ {
				c := &scenario{Rand: rand.New(rand.NewPCG(seed, 0)), scenarioSet: set}
				run(t, fmt.Sprint(seed, " ", plantings[int(seed)%len(plantings)].name), c.drawShape().build, func(s *site) {
					s.forgetful, c.fabric, c.hosts = true, s.fabric, s.fabric.Hosts()[1:]
					s.fabric.SetLoad(0)
					total.play(s, c, seed)
				})
			}
			t.Logf("%+v", total)
			right := total.first
			if set.bursts {
				right = total.firstOrItsSwitch
			}
			assert.GreaterOrEqual(t, 100*right, 95*total.scenarios, "named first")
			assert.Zero(t, total.victimsNamed)
			if !set.bursts {
				assert.LessOrEqual(t, 50*total.busyNamed, total.scenarios, "links that are merely busy")
			}
		})
	}
}
