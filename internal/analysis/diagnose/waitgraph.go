package diagnose

import (
	"slices"

	"pmdaib/internal/analysis"
	"pmdaib/internal/fabric"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// sender is a port that sends over a link, as one sweep shows it.
type sender struct {
	*snapshot.Port
	analysis.Activity

	// home is its switch, and next the one that it sends to. Each is nil for a host,
	// and for a switch that is not read.
	home, next *junction
	// far is the other end of a switch's port. It has no Activity if it is not read.
	far *sender
	// climbs and descends say whether the link leads away from the hosts or towards them.
	climbs, descends bool
	// mayBeMerelyBusy says that it hardly waits, and that one entrance which hardly waits
	// either could bring in nearly all that it sends. A backlog would hold that one up first.
	mayBeMerelyBusy bool

	// onward holds the exits that it waits for, and backward the ports that wait for it.
	onward, backward   []*sender
	visited, explained bool
	// root is set once the link is blamed.
	root *root
}

// senderIn takes the least stall of a port with an unknown tick for its stall, if even that is above
// maxStall. A smaller one may be a thousandth of the truth, and would have a blocked link pass for a full one.
func senderIn(before, after *snapshot.Sweep, slot int32, maxStall float64) sender {
	s := sender{Port: after.Ports.At(slot), Activity: analysis.ActivityOf(before, after, slot)}
	if s.LeastStall > maxStall {
		s.Stall = s.LeastStall
	}
	return s
}

// stall takes a port that waited too much to be measured to have waited whenever it did not send.
func (s *sender) stall() float64 {
	if s.Overrun {
		return 1 - s.Sending
	}
	return s.Stall
}

// occupied returns the share of the time for which the port had something to send.
func (s *sender) occupied() float64 { return min(1, s.Sending+s.stall()) }

func (s *sender) measured() bool { return s.HasTraffic && (s.HasStall || s.Overrun) }

func (s *sender) degraded() bool {
	degraded, _ := s.Degraded()
	return degraded
}

func (s *sender) toSwitch() bool { return s.Peer.Role == fabric.Switch }

func (s *sender) leadsOutOfSight() bool { return s.toSwitch() && s.next == nil }

// exits returns those that the port's packets may take at the next switch. In a
// tree, what has begun to descend does not climb again. A fabric may be no tree,
// so that counts only if there is a way down that could explain the wait.
func (s *sender) exits() []*sender {
	keepsDown := s.descends && slices.ContainsFunc(s.next.exits, func(exit *sender) bool {
		return !exit.climbs && exit.occupied() >= s.Stall-slack
	})
	return where(s.next.exits, func(exit *sender) bool { return exit.Peer.GUID != s.Node.GUID && (!keepsDown || !exit.climbs) })
}

func where(senders []*sender, keep func(*sender) bool) []*sender {
	return slices.DeleteFunc(slices.Clone(senders), func(s *sender) bool { return !keep(s) })
}

// junction is a switch.
type junction struct {
	slots []int32
	// exits is nil until the switch is entered.
	exits []*sender
	// longestStall is the most that any port waited to send to it. steady says that
	// one of those was never idle, as it would be between bursts.
	longestStall float64
	steady       bool
}

// waitGraph is the part of a sweep that lies around its stalled ports.
type waitGraph struct {
	before, after *snapshot.Sweep
	maxStall      float64
	junctions     map[mad.GUID]*junction // of the switches that are read
	heights       map[mad.GUID]int
	senders       map[int32]*sender
}

func newWaitGraph(before, after *snapshot.Sweep, topology *fabric.Topology, maxStall float64) *waitGraph {
	g := &waitGraph{before, after, maxStall, map[mad.GUID]*junction{}, heightsIn(topology), map[int32]*sender{}}
	for _, slot := range after.Ports.Listed {
		if p := after.Ports.At(slot); p.IsSwitch() && p.Peer != nil && p.Link.Known() {
			if g.junctions[p.Node.GUID] == nil {
				g.junctions[p.Node.GUID] = &junction{}
			}
			j := g.junctions[p.Node.GUID]
			j.slots = append(j.slots, slot)
		}
	}
	return g
}

// heightsIn returns the hops from each switch to the nearest host.
func heightsIn(topology *fabric.Topology) map[mad.GUID]int {
	heights := map[mad.GUID]int{}
	queue := slices.DeleteFunc(slices.Clone(topology.Nodes), func(n *fabric.Node) bool { return n.Role() != fabric.CA })
	for ; len(queue) > 0; queue = queue[1:] {
		for port := range queue[0].LinkedPorts() {
			if far := port.Peer.Node; far.IsSwitch() && heights[far.GUID] == 0 {
				heights[far.GUID], queue = heights[queue[0].GUID]+1, append(queue, far)
			}
		}
	}
	return heights
}

// sender returns one without a Port for a slot that is vacant.
func (g *waitGraph) sender(slot int32) *sender {
	s := g.senders[slot]
	if s == nil {
		s = new(senderIn(g.before, g.after, slot, g.maxStall))
		g.senders[slot] = s
		if s.Port != nil && s.Peer != nil {
			rise := g.heights[s.Peer.GUID] - g.heights[s.Node.GUID]
			s.home, s.next, s.climbs, s.descends = g.junctions[s.Node.GUID], g.junctions[s.Peer.GUID], rise > 0, rise < 0
		}
	}
	return s
}

// enter returns the ports in some slots, and describes every switch that their waiting can lead to.
func (g *waitGraph) enter(slots []int32) (senders []*sender) {
	for _, slot := range slots {
		s := g.sender(slot)
		senders = append(senders, s)
		g.describe(s.home)
		g.describe(s.next)
	}
	return senders
}

func (g *waitGraph) describe(j *junction) {
	if j == nil || j.exits != nil {
		return
	}
	for _, slot := range j.slots {
		exit := g.sender(slot)
		exit.far = g.sender(exit.PeerSlot)
		j.exits, j.longestStall = append(j.exits, exit), max(j.longestStall, exit.far.Stall)
		j.steady = j.steady || exit.far.Stall >= stalledShare && exit.far.occupied() >= 1-slack
	}
	for _, exit := range j.exits {
		exit.mayBeMerelyBusy = exit.stall() < waitingShare && !exit.degraded() && slices.ContainsFunc(j.exits, exit.couldBeFedFreelyBy)
		if exit.stall() >= strayShare {
			g.describe(exit.next)
		}
	}
}

func (s *sender) couldBeFedFreelyBy(entrance *sender) bool {
	const mostOfIt = 0.9
	return entrance.far.stall() < waitingShare && entrance.Peer.GUID != s.Peer.GUID && (!entrance.climbs || !s.climbs) &&
		entrance.Receiving*entrance.Link.BytesPerSecond() >= mostOfIt*s.Sending*s.Link.BytesPerSecond()
}
