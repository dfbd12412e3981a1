package diagnose

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"pmdaib/internal/fabric"
	"pmdaib/internal/finding"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// onlyCable returns the end of a lost switch's link if just that one is down, since
// nothing then tells a dead switch from a dead cable.
func onlyCable(links map[string]*snapshot.Port) *snapshot.Port {
	for _, p := range links {
		if len(links) == 1 && p.Down() {
			return p
		}
	}
	return nil
}

func sightCutOffSwitches(l *look) {
	l.sightRestartedSwitches()
	for lost, links := range l.findLosses().switches {
		if id := finding.IDOf(finding.SwitchDown, fabric.Place{Node: lost}); onlyCable(links) == nil {
			l.sight(finding.SwitchDown, id, 0, func() finding.Finding { return l.describeLostSwitch(id, lost, links) })
		}
	}
}

func (l *look) describeLostSwitch(id string, lost mad.GUID, links map[string]*snapshot.Port) finding.Finding {
	const mostNamed = 4
	var (
		node       *snapshot.Node
		neighbours []string
		lostLinks  [][]finding.End
	)
	for _, link := range slices.Sorted(maps.Keys(links)) {
		p := links[link]
		far := l.end(p.Node, p.Number)
		node = p.Peer
		if p.Node.GUID == lost {
			far, node = l.end(p.Peer, p.PeerNumber), p.Node
		}
		neighbours, lostLinks = append(neighbours, far.String()), append(lostLinks, l.linkAt(p))
	}
	if len(neighbours) > mostNamed {
		neighbours = append(neighbours[:mostNamed], "and more")
	}
	f := finding.Finding{
		Severity: finding.Critical, Ends: []finding.End{l.end(node, 0)}, Text: fmt.Sprintf("Switch %v is down, or cut off.", l.end(node, 0)),
		Evidence: []finding.Figure{figure("links_down", len(links), "all %d links to it are down, at %s", len(links), strings.Join(neighbours, ", "))},
		Advice:   "Check the switch's power and its console. If it is running, check its cables to the other switches.",
		Links:    lostLinks,
	}
	l.addBehind(&f, id, lost)
	return f
}

// addBehind lists the nodes that have left the fabric with a switch. A host is
// listed if any of its adapter's ports has. One that was listed stays so until
// it is seen again, even once the collector has forgotten its ports.
func (l *look) addBehind(f *finding.Finding, id string, lost mad.GUID) {
	behind := map[mad.GUID]finding.End{}
	if old := l.tracker.open[id]; old != nil {
		for _, node := range old.AllBehind() {
			if l.topology.Node(node.GUID) == nil {
				behind[node.GUID] = node
			}
		}
	}
	for _, p := range l.losses.switches[lost] {
		if !p.Present && p.Node.GUID != lost {
			behind[p.Node.GUID] = l.end(p.Node, 0)
		}
	}
	met, sweep := map[mad.GUID]bool{lost: true}, l.newestSweep()
	for queue := []mad.GUID{lost}; len(queue) > 0; queue = queue[1:] {
		for p := range l.portsOf(queue[0]) {
			if p.Peer == nil || !p.Expected || p.Down() || met[p.Peer.GUID] || l.losses.hidden[p.Peer.GUID] {
				continue
			}
			if far := l.Ports.At(p.PeerSlot); far != nil && (far.Present || !far.Silent && sweep.Status(p.PeerSlot).Read != 0) {
				continue
			}
			met[p.Peer.GUID], behind[p.Peer.GUID] = true, l.end(p.Peer, 0)
			if p.Peer.Role == fabric.Switch {
				queue = append(queue, p.Peer.GUID)
			}
		}
	}
	// An aggregation node is a part of its switch.
	maps.DeleteFunc(behind, func(_ mad.GUID, node finding.End) bool { return node.Role == fabric.Aggregation })
	if len(behind) == 0 {
		return
	}
	sorted := slices.SortedFunc(maps.Values(behind), func(a, b finding.End) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.GUID, b.GUID)) })
	f.Evidence = append(f.Evidence, figure("nodes_cut_off", len(behind), "nodes cut off with it: %s", commas(len(behind))))
	f.Behind, f.MoreBehind = finding.Split(sorted)
}

// switchMayBeDown ends the finding once the switch is back, or others have taken all of its cables.
func switchMayBeDown(l *look, f *finding.Finding) bool {
	if l.topology.Node(f.Ends[0].GUID) != nil {
		return false
	}
	for p := range l.portsOf(f.Ends[0].GUID) {
		if p.Expected && p.Peer != nil && l.usurperOf(p) == nil {
			return true
		}
	}
	return false
}
