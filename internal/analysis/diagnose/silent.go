package diagnose

import (
	"fmt"
	"slices"
	"time"

	"pmdaib/internal/fabric"
	"pmdaib/internal/finding"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// secondTry is how long it takes to ask a node again whose packets were merely lost.
const secondTry = 400 * time.Millisecond

// keyVerdict is how long it takes to find that a node which was never seen only lacks its M_Key.
const keyVerdict = 5 * time.Second

// On a fabric that has lost every try of a query within lossMemory, a silence must last for manyTries.
const lossMemory, manyTries = 10 * time.Minute, time.Minute

// silences learns from the nodes that answer at the second try that the fabric loses packets.
type silences struct {
	// suspects holds the slots of the ports whose silence was not yet a finding at the last look.
	suspects   []int32
	ports      *snapshot.Ports
	lossyUntil time.Time
}

// noteAnswers passes over what follows a change of any link, since nodes are out of reach until the routes are mended.
func (s *silences) noteAnswers(l *look) {
	answers := func(slot int32) bool { return l.Ports.Holds(slot, s.ports) && !l.Ports.At(slot).Silent }
	if slices.ContainsFunc(s.suspects, answers) && !l.anyLinkChangedSince(l.Now.Add(-manyTries)) {
		s.lossyUntil = l.Now.Add(lossMemory)
	}
	s.suspects, s.ports = nil, l.Ports
}

func (l *look) anyLinkChangedSince(at time.Time) bool {
	for _, p := range l.ports() {
		if p.Changed >= at.Unix() {
			return true
		}
	}
	return false
}

// outlastLosses returns how long a silence must last to be a finding.
func (l *look) outlastLosses(usual time.Duration) time.Duration {
	if l.Now.Before(l.tracker.silences.lossyUntil) {
		return manyTries
	}
	return usual
}

// sightSilentNodes takes only those whose link is shown to be up from the other
// end. The rest are silent for the sake of another fault.
func sightSilentNodes(l *look) {
	silences := &l.tracker.silences
	silences.noteAnswers(l)
	for slot, p := range l.ports() {
		if !p.Silent {
			continue
		}
		far, id := l.Ports.At(p.PeerSlot), finding.IDOf(finding.NodeSilent, fabric.Place{Node: p.Node.GUID})
		if far != nil && far.Present && !far.Silent && isActive(far) && (far.IsSwitch() || far.Place() == l.topology.Origin.Place()) {
			l.sightSilentNode(l.end(p.Node, p.Number), l.end(far.Node, far.Number), secondTry)
			if l.sighted[id] == nil {
				silences.suspects = append(silences.suspects, slot)
			}
		} else if since, waits := l.tracker.waiting[id]; waits && l.Now.Sub(since) < l.outlastLosses(0) {
			l.stillWaiting[id] = since // The neighbour's answers are lost at times too, which must not restart the wait.
		}
	}
	var unseen []finding.End
	for _, gap := range l.topology.Gaps {
		if gap.Cause != fabric.Silent {
			continue
		}
		switch near, known := finding.EndOf(gap.Port, l.Discovery.Names), l.portAt(gap.Port.Place()); {
		case known == nil:
		case known.Peer != nil:
			l.sightUnswept(known, near)
		case !known.Foreign && known.StateKnown && !known.Down():
			unseen = append(unseen, near)
		}
	}
	l.sightUnseen(unseen)
}

// sightUnseen is given the ports behind which nothing has ever answered. Each is taken
// for a hung host, unless they lie as the links to one switch would.
func (l *look) sightUnseen(ports []finding.End) {
	var listed []finding.End
	id, mark := l.listID(finding.NodeSilent), l.markOfSwitch(ports)
	members := l.membersOf(id)
	for _, port := range ports {
		if _, isMember := members[port.Place()]; isMember || mark.neighbours[port.GUID] {
			listed = append(listed, port)
		} else {
			l.sightSilentNode(finding.End{}, port, keyVerdict)
		}
	}
	l.sightList(finding.NodeSilent, id, listed, l.outlastLosses(keyVerdict), func(listed []finding.End) finding.Finding {
		f := finding.Finding{
			Severity: finding.Warning, Text: unseenText(listed),
			Advice: "See where their cables lead. One switch may have hung, or several hosts: check their consoles. A node that wants a key which the config lacks looks the same.",
		}
		if mark.twin != nil {
			f.Evidence = []finding.Figure{l.describeMark(mark)}
		}
		return f
	})
}

func unseenText(ports []finding.End) string {
	if len(ports) == 1 {
		return fmt.Sprintf("Nothing answers behind %v, although its link is up.", ports[0])
	}
	return fmt.Sprintf("Nothing answers behind %s ports, although their links are up; the first is %v.", commas(len(ports)), ports[0])
}

// sightUnswept is for a node that no sweep can ask, since its LID is unknown.
func (l *look) sightUnswept(known *snapshot.Port, near finding.End) {
	behind := l.portAt(known.PeerPlace())
	if (behind == nil || !behind.LID.Assigned()) && !known.Down() && l.reads(known.Peer) {
		l.sightSilentNode(l.end(known.Peer, known.PeerNumber), near, keyVerdict)
	}
}

func (l *look) reads(node *snapshot.Node) bool {
	return l.Config.Share.Owns(node.GUID) && !l.excludes(node)
}

// sightSilentNode is given a zero end for a node that was never seen.
func (l *look) sightSilentNode(silent, neighbour finding.End, patience time.Duration) {
	place := fabric.Place{Node: silent.GUID}
	if silent.GUID == 0 {
		place = neighbour.Place()
	}
	l.sight(finding.NodeSilent, finding.IDOf(finding.NodeSilent, place), l.outlastLosses(patience), func() finding.Finding {
		f := finding.Finding{
			Severity: finding.Warning, Ends: []finding.End{silent, neighbour}, Text: fmt.Sprintf("%v does not answer, although its link is up.", silent.Node()),
			Evidence: []finding.Figure{figure("state", int(mad.StateActive), "the link is up at %v", neighbour)},
			Advice:   "The host or its adapter has probably hung: check its console. A node that wants a key which the config lacks looks the same.",
		}
		switch {
		case silent.GUID == 0:
			f.Ends, f.Text = f.Ends[1:], unseenText(f.Ends[1:])
		case silent.Role == fabric.Switch:
			f.Severity, f.Ends = finding.Critical, []finding.End{silent.Node()}
			f.Text = fmt.Sprintf("Switch %v does not answer, although its links are up.", silent.Node())
			f.Advice = "It may still forward, but cannot be watched or rerouted. Check its console, and restart it if it has hung. One that wants a key which the config lacks can look the same."
		}
		return f
	})
}

func nodeMayBeSilent(l *look, f *finding.Finding) bool {
	for p := range l.portsOf(f.Ends[0].GUID) {
		if p.Silent {
			return f.ID == finding.IDOf(f.Kind, fabric.Place{Node: p.Node.GUID}) && l.findLosses().switches[p.Node.GUID] == nil
		}
	}
	return false
}
