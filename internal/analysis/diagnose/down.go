package diagnose

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"pmdaib/internal/fabric"
	"pmdaib/internal/finding"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// activation is how long a subnet manager may take to bring up a link that has trained.
const activation = time.Minute

const reseatAdvice = "Check that both devices have power, and reseat the cable at both ends. If the link stays down, replace the cable."

// losses is the links that are down, sorted by cause.
type losses struct {
	// cables holds one end of each link between nodes that are still there, or to an adapter.
	cables []*snapshot.Port
	// switches holds, for each switch that has left the fabric, one end of each link that led to it.
	switches map[mad.GUID]map[string]*snapshot.Port
	// hidden holds the nodes behind the gaps of discovery.
	hidden map[mad.GUID]bool
}

// findLosses leaves each to one collector: a switch that is gone to its own, and
// any other link to the one that counts it.
func (l *look) findLosses() *losses {
	if l.losses != nil {
		return l.losses
	}
	l.losses = &losses{switches: map[mad.GUID]map[string]*snapshot.Port{}, hidden: map[mad.GUID]bool{}}
	for _, gap := range l.topology.Gaps {
		l.losses.hidden[gap.Behind.Node] = true
	}
	var returning []mad.GUID
	for slot := range l.Ports.Len() {
		p := l.Ports.At(slot)
		switch {
		case p == nil || p.Cabled && !p.Down() || !p.Expected || p.Peer == nil || l.isCabledElsewhere(p):
		case !p.Down():
			if p.Present && l.isGone(p.Peer) { // Discovery has yet to follow a link that has just come up.
				returning = append(returning, p.Peer.GUID)
			}
		case !p.Present:
			if l.isGone(p.Node) && l.topology.Node(p.Peer.GUID) != nil {
				l.addLostSwitch(p.Node, p)
			}
		case l.isGone(p.Peer):
			l.addLostSwitch(p.Peer, p)
		case p.Peer.Role == fabric.Switch && !l.outlivedLink(p):
		case p.CountsLink, p.Foreign && l.excludes(p.Node):
			l.losses.cables = append(l.losses.cables, p)
		}
	}
	for _, guid := range returning {
		delete(l.losses.switches, guid)
	}
	return l.losses
}

func (l *look) addLostSwitch(lost *snapshot.Node, p *snapshot.Port) {
	if !l.Config.Share.Owns(lost.GUID) {
		return
	}
	if l.losses.switches[lost.GUID] == nil {
		l.losses.switches[lost.GUID] = map[string]*snapshot.Port{}
	}
	l.losses.switches[lost.GUID][linkID(finding.LinkDown, p)] = p
}

// isCabledElsewhere reports whether the far end has another peer now, which makes it a matter of cabling.
func (l *look) isCabledElsewhere(p *snapshot.Port) bool {
	far := l.topology.Port(p.PeerPlace())
	return far != nil && far.Peer != nil && far.Peer.Place() != p.Place()
}

func (l *look) isGone(node *snapshot.Node) bool {
	return node.Role == fabric.Switch && l.topology.Node(node.GUID) == nil && !l.losses.hidden[node.GUID] && !l.excludes(node)
}

// outlivedLink reports whether the switch at the far end is known not to have
// died with the link: it has itself said that it is down, or discovery has been there since.
func (l *look) outlivedLink(p *snapshot.Port) bool {
	far, seen := l.Ports.At(p.PeerSlot), l.topology.Port(p.Place())
	return far != nil && far.Down() && far.Physical != 0 && p.Physical != 0 || seen != nil && !seen.LinkUp()
}

func sightDeadLinks(l *look) {
	for _, p := range l.findLosses().cables {
		l.sightDeadLink(p, 0)
	}
	for lost, links := range l.losses.switches {
		if len(links) == 1 { // Nothing tells a dead switch from its only cable.
			l.sightDeadLink(slices.Collect(maps.Values(links))[0], lost)
		}
	}
	for slot, p := range l.ports() {
		switch {
		case !p.StateKnown || p.State == mad.StateActive || !p.CountsLink:
		case !p.Down() && l.Managers.Asked && !l.Managers.Missing:
			l.sightInactiveLink(p)
		case p.Down() && p.Peer == nil && l.tracker.OneLook:
			l.sightFormerLink(slot, p)
		}
	}
}

// sightDeadLink is given the switch that has left the fabric with the link, or 0.
func (l *look) sightDeadLink(p *snapshot.Port, lost mad.GUID) {
	l.sight(finding.LinkDown, linkID(finding.LinkDown, p), 0, func() finding.Finding {
		ends := l.linkAt(p)
		f := finding.Finding{Severity: finding.Critical, Ends: ends, Text: fmt.Sprintf("The link %v is down.", ends), Advice: reseatAdvice}
		f.Evidence = []finding.Figure{figure("flaps", p.Flaps, "%v is Down; times that it has gone down: %d", l.end(p.Node, p.Number), p.Flaps)}
		if p.Physical == mad.PhysicalDisabled {
			f.Advice = fmt.Sprintf("%v has been disabled. Enable it, or accept the baseline if it is to stay so.", l.end(p.Node, p.Number))
		}
		if lost != 0 {
			l.addBehind(&f, lost)
		}
		return f
	})
}

func (l *look) sightInactiveLink(p *snapshot.Port) {
	l.sight(finding.LinkDown, linkID(finding.LinkDown, p), activation, func() finding.Finding {
		ends := l.linkAt(p)
		return finding.Finding{
			Severity: finding.Critical, Ends: ends, Text: fmt.Sprintf("The link %v has trained, but carries no traffic.", ends),
			Evidence: []finding.Figure{figure("state", int(p.State), "its state is %v, not Active", p.State)},
			Advice:   "The subnet manager has not activated it. Its log should say why.",
		}
	})
}

// sightFormerLink is for a port that was never seen linked. Only its counter shows that it was.
func (l *look) sightFormerLink(slot int32, p *snapshot.Port) {
	var counters snapshot.Counters
	l.Recent[len(l.Recent)-1].Counters(slot, &counters)
	downed := counters.Totals[mad.LinkDowned]
	if downed == 0 {
		return
	}
	l.sight(finding.LinkDown, linkID(finding.LinkDown, p), 0, func() finding.Finding {
		ends := l.linkAt(p)
		return finding.Finding{
			Severity: finding.Warning, Ends: ends, Text: fmt.Sprintf("The link %v is down, and has been up.", ends),
			Evidence: []finding.Figure{figure("flaps", downed, "times that it has gone down since its counters were cleared: %d", downed)},
			Advice:   reseatAdvice + " If the port is meant to be free, clear its counters.",
		}
	})
}

// linkMayBeDown ends the finding once either end is Active, or its loss has been accepted.
func linkMayBeDown(l *look, f *finding.Finding) bool {
	expected := false
	for _, end := range f.Ends {
		p := l.portAt(end.Place())
		if isActive(p) && p.Present {
			return false
		}
		expected = expected || p != nil && p.Expected && !p.Foreign
	}
	return expected
}

func sightCutOffSwitches(l *look) {
	for lost, links := range l.findLosses().switches {
		if len(links) > 1 {
			l.sight(finding.SwitchDown, finding.IDOf(finding.SwitchDown, fabric.Place{Node: lost}), 0, func() finding.Finding { return l.describeLostSwitch(lost, links) })
		}
	}
}

func (l *look) describeLostSwitch(lost mad.GUID, links map[string]*snapshot.Port) finding.Finding {
	const mostNamed = 4
	f := finding.Finding{Severity: finding.Critical, Advice: "Check the switch's power and its console. If it is running, check its cables to the other switches."}
	var node *snapshot.Node
	neighbours := ""
	for i, id := range slices.Sorted(maps.Keys(links)) {
		p := links[id]
		alive := l.end(p.Node, p.Number)
		node = p.Peer
		if p.Node.GUID == lost {
			alive, node = l.end(p.Peer, p.PeerNumber), p.Node
		}
		if i < mostNamed {
			neighbours += ", " + alive.String()
		} else if i == mostNamed {
			neighbours += " and more"
		}
	}
	f.Ends = []finding.End{l.end(node, 0)}
	f.Text = fmt.Sprintf("Switch %v is down, or cut off.", f.Ends[0])
	f.Evidence = []finding.Figure{figure("links_down", len(links), "all %d links to it are down, at %s", len(links), neighbours[len(", "):])}
	l.addBehind(&f, lost)
	return f
}

// addBehind lists the nodes that have left the fabric with a switch. A host is
// listed if any of its adapter's ports has.
func (l *look) addBehind(f *finding.Finding, lost mad.GUID) {
	var behind []finding.End
	met := map[mad.GUID]bool{lost: true}
	for queue := []mad.GUID{lost}; len(queue) > 0; queue = queue[1:] {
		for p := range l.portsOf(queue[0]) {
			if p.Peer == nil || !p.Expected || p.Down() || met[p.Peer.GUID] || l.losses.hidden[p.Peer.GUID] {
				continue
			}
			if far := l.Ports.At(p.PeerSlot); far != nil && (far.Present || !far.Silent) {
				continue
			}
			met[p.Peer.GUID], behind = true, append(behind, l.end(p.Peer, 0))
			if p.Peer.Role == fabric.Switch {
				queue = append(queue, p.Peer.GUID)
			}
		}
	}
	if len(behind) == 0 {
		return
	}
	slices.SortFunc(behind, func(a, b finding.End) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.GUID, b.GUID)) })
	f.Evidence = append(f.Evidence, figure("nodes_cut_off", len(behind), "nodes cut off with it: %s", commas(len(behind))))
	f.Behind = slices.Clone(behind[:min(len(behind), finding.MaxBehind)])
}

// switchMayBeDown ends the finding once the switch is back, or others have taken all of its cables.
func switchMayBeDown(l *look, f *finding.Finding) bool {
	if l.topology.Node(f.Ends[0].GUID) != nil {
		return false
	}
	for p := range l.portsOf(f.Ends[0].GUID) {
		if p.Expected && p.Peer != nil && !l.isCabledElsewhere(p) {
			return true
		}
	}
	return false
}
