package diagnose

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"pmdaib/internal/fabric"
	"pmdaib/internal/finding"
	"pmdaib/internal/snapshot"
)

// A port that waits is held up by the node at its far end. If that is a host, the
// host is the root. If it is a switch, one of that switch's exits had a backlog for
// at least as long: an exit that waits leads further on, and one that is full is
// the root, although it hardly waits itself. The ports on the way are victims.
// Only counters are used, since adaptive routing leaves the routes unknown.
const (
	// stalledShare is the share of the time from which a port's waiting shows a backlog, however little it sends.
	stalledShare = 0.2
	// waitingShare is that from which it can be told from the stray waits of any busy port.
	waitingShare = 0.01
	// strayShare is that below which even a full link is taken not to wait at all.
	strayShare = 0.001
	// slowShare is the part of its link's busy time from which a host is slow, where the link would otherwise just be full.
	slowShare = 0.1
	// slack is the part of a link's time that the counters may miss, such as that of flow control.
	slack = 0.02
	// sameLoad is how far two loads may differ that are equal but for the timing of the readings.
	sameLoad = 0.001
)

// cause is what is the matter at a root.
type cause uint8

// The causes that name links come first.
const (
	slowHost cause = iota
	fullLink
	degradedLink
	// The others name a switch, or with unread nothing at all.
	severalExits
	hiddenExits
	circle
	unread
)

// root is where back-pressure begins.
type root struct {
	id    string
	cause cause
	at    *snapshot.Node
	// links are to blame. Where none can be named, suspects may be.
	links, suspects []*sender
	// first holds the ports whose waiting was traced straight to it.
	first []*sender
}

// tracer follows the waiting of one sweep to its roots.
type tracer struct {
	*look
	roots map[string]*root
	// fullest is the highest load in the sweep. No link shows all of its rate, so that is the measure of a full one.
	fullest float64
}

// trace returns the roots of some stalled ports, in order of ID.
func (t *tracer) trace(stalled []*sender) []*root {
	for _, s := range stalled {
		t.visit(s)
	}
	t.settleDoubts()
	for _, r := range t.roots {
		markExplained(r.first)
	}
	for _, s := range stalled {
		if !s.explained {
			markExplained(t.blameCircle(s).first)
		}
	}
	return slices.SortedFunc(maps.Values(t.roots), func(a, b *root) int { return cmp.Compare(a.id, b.id) })
}

func (t *tracer) visit(in *sender) {
	if in.visited {
		return
	}
	in.visited, in.onward = true, t.explain(in)
	for _, exit := range in.onward {
		exit.backward = append(exit.backward, in)
		t.visit(exit)
	}
}

func markExplained(senders []*sender) {
	for _, s := range senders {
		if !s.explained {
			s.explained = true
			markExplained(s.backward)
		}
	}
}

// explain blames what holds a port up, and returns the exits that wait in their turn.
func (t *tracer) explain(in *sender) (onward []*sender) {
	if !in.toSwitch() {
		t.blameLink(in, in)
		return nil
	}
	if in.leadsOutOfSight() {
		t.blame(unread, unreadID(t.Config.Share.Index, t.Config.Share.Count), nil, in)
		return nil
	}
	exits := in.exits()
	backlogged := t.backloggedAmong(exits)
	certain := where(backlogged, func(exit *sender) bool { return !exit.mayBeMerelyBusy })
	switch {
	case len(certain) > 0:
		return t.blameOrFollow(certain, in)
	case in.stall() < waitingShare: // The little that it waits is the link's own doing.
		t.blameLink(in, in)
		return nil
	case len(backlogged) > 0 && in.next.steady:
		return t.blameOneOf(backlogged, in)
	}
	return t.explainBursts(in, exits)
}

// backloggedAmong returns the exits that are stalled, or always have something to
// send. One that sends less than another without waiting had room to spare.
//
// Where an exit that waits explains the waiting anyway, a busy one beside it may hold
// nobody up. It then counts only if no link of the whole fabric shows more.
func (t *tracer) backloggedAmong(exits []*sender) []*sender {
	fullest := 0.0
	for _, exit := range exits {
		fullest = max(fullest, exit.Sending)
	}
	backlogged := where(exits, func(exit *sender) bool {
		return exit.stall() >= stalledShare || exit.occupied() >= max(1-slack, fullest-sameLoad)
	})
	if !slices.ContainsFunc(backlogged, func(exit *sender) bool { return exit.stall() >= waitingShare }) {
		return backlogged
	}
	return where(backlogged, func(exit *sender) bool { return exit.stall() >= strayShare || exit.Sending >= t.fullest-sameLoad })
}

// blameOrFollow returns the exits that wait in their turn, and blames the others.
func (t *tracer) blameOrFollow(exits []*sender, in *sender) (onward []*sender) {
	for _, exit := range exits {
		if exit.stall() >= strayShare {
			onward = append(onward, exit)
		} else {
			t.blameLink(exit, in)
		}
	}
	return onward
}

// explainBursts is for a switch none of whose exits had a backlog throughout. Any
// may be to blame that was occupied for as long as an entrance waited.
func (t *tracer) explainBursts(in *sender, exits []*sender) (onward []*sender) {
	suspects := where(exits, func(exit *sender) bool { return exit.occupied() >= in.next.longestStall-slack })
	onward = where(suspects, func(exit *sender) bool { return exit.stall() >= waitingShare })
	switch {
	case len(onward) > 0:
		return onward
	case slices.ContainsFunc(exits, func(exit *sender) bool { return !exit.measured() }):
		t.blameSwitch(hiddenExits, in.Peer, in)
		return nil
	}
	return t.blameOneOf(suspects, in)
}

// blameOneOf names a link only if it is the one suspect.
func (t *tracer) blameOneOf(suspects []*sender, in *sender) (onward []*sender) {
	if len(suspects) == 1 {
		return t.blameOrFollow(suspects, in)
	}
	r := t.blameSwitch(severalExits, in.Peer, in)
	r.suspects = union(r.suspects, suspects...)
	return nil
}

// blameLink makes one root of all of a switch's full links to other switches,
// since adaptive routing fills them together, and the load moves among them.
func (t *tracer) blameLink(link, in *sender) {
	if link.root != nil {
		link.root.first = append(link.root.first, in)
		return
	}
	cause, id := fullLink, linkID(finding.Congestion, link.Port)
	switch {
	case !link.toSwitch() && link.stall() >= slowShare*link.occupied():
		cause = slowHost
	case link.degraded():
		cause = degradedLink
	case link.toSwitch() && link.IsSwitch():
		id = switchID(link.Node)
	}
	link.root = t.blame(cause, id, link.Node, in)
	link.root.links = append(link.root.links, link)
}

func (t *tracer) blameSwitch(cause cause, at *snapshot.Node, in *sender) *root {
	return t.blame(cause, switchID(at), at, in)
}

// settleDoubts drops the doubt about a switch where another of its entrances has
// shown one of the suspects to be a root.
func (t *tracer) settleDoubts() {
	for id, doubt := range t.roots {
		for _, suspect := range doubt.suspects {
			if named := suspect.root; doubt.cause == severalExits && named != nil {
				named.first = append(named.first, doubt.first...)
				delete(t.roots, id)
			}
		}
	}
}

// blameCircle is for a port that leads to no root, and so into a circle.
func (t *tracer) blameCircle(from *sender) *root {
	var walked []*sender
	for ; !slices.Contains(walked, from); from = from.onward[0] {
		walked = append(walked, from)
	}
	first := slices.MinFunc(walked[slices.Index(walked, from):], func(a, b *sender) int { return cmp.Compare(a.Peer.GUID, b.Peer.GUID) })
	return t.blameSwitch(circle, first.Peer, first)
}

// blame keeps the most exact of the causes that a root is given.
func (t *tracer) blame(cause cause, id string, at *snapshot.Node, victim *sender) *root {
	r := t.roots[id]
	if r == nil {
		r = &root{id: id, cause: cause, at: at}
		t.roots[id] = r
	}
	r.cause, r.first = min(r.cause, cause), append(r.first, victim)
	return r
}

// merge returns one root for some at a switch, whose links become suspects.
func merge(at *snapshot.Node, roots []*root) *root {
	merged := &root{id: switchID(at), cause: severalExits, at: at}
	for _, r := range roots {
		merged.suspects, merged.first = union(merged.suspects, slices.Concat(r.links, r.suspects)...), append(merged.first, r.first...)
	}
	return merged
}

func union(set []*sender, more ...*sender) []*sender {
	return append(set, where(more, func(s *sender) bool { return !slices.Contains(set, s) })...)
}

func switchID(node *snapshot.Node) string {
	return finding.IDOf(finding.Congestion, fabric.Place{Node: node.GUID})
}

func unreadID(share, shares int) string {
	return fmt.Sprintf("%s/unseen/%d-of-%d", finding.Congestion, max(share, 1), max(shares, 1))
}
