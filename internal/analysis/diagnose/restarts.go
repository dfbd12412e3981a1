package diagnose

import (
	"fmt"
	"maps"
	"time"

	"pmdaib/internal/fabric"
	"pmdaib/internal/finding"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// restarts finds the switches that have been down and come back between two sweeps.
type restarts struct {
	// found holds those of the newest sweep, until they have been sighted.
	found []restart
	// wasDown holds when each switch last had a finding for being down, which covers its return.
	wasDown map[mad.GUID]time.Time
}

type restart struct {
	node  *snapshot.Node
	links int
}

// noteOpen is called at every look, since a finding can come and go between two sweeps.
func (r *restarts) noteOpen(l *look) {
	r.found = nil
	for _, f := range l.tracker.open {
		if f.Kind == finding.SwitchDown && f.Seen.IsZero() && len(f.Ends) > 0 {
			r.wasDown[f.Ends[0].GUID] = l.Now
		}
	}
}

// follow takes a switch to have restarted if its counters have fallen and every neighbour
// has lost its link to it. Another tool's clear does only the first, and pulled cables only the second.
func (r *restarts) follow(l *look, before, now *snapshot.Sweep) {
	if before == nil {
		return
	}
	maps.DeleteFunc(r.wasDown, func(_ mad.GUID, at time.Time) bool { return at.Before(before.Start) })
	judged := map[mad.GUID]bool{}
	for _, slot := range now.Ports.Listed {
		p := now.Ports.At(slot)
		if !p.IsSwitch() || !now.Status(slot).Cleared || judged[p.Node.GUID] {
			continue
		}
		judged[p.Node.GUID] = true
		if links, all := l.linksLost(p.Node.GUID, before, now); all && links > 0 && r.wasDown[p.Node.GUID].IsZero() {
			r.found = append(r.found, restart{p.Node, links})
		}
	}
}

// linksLost counts a node's neighbours that have lost their link to it between two sweeps,
// and reports whether that is all of those that both sweeps have read. One whose counters
// have fallen too, as in a rack without power, cannot tell. It then takes a loss that
// the node itself has forgotten.
func (l *look) linksLost(node mad.GUID, before, now *snapshot.Sweep) (lost int, all bool) {
	flapped := func(slot int32) bool {
		return now.Ports.Holds(slot, before.Ports) && now.Ports.At(slot).Flaps != before.Ports.At(slot).Flaps
	}
	forgotten, unsure := false, false
	for p := range l.portsOf(node) {
		slot := p.PeerSlot
		switch {
		case !now.Ports.Holds(slot, before.Ports) || before.Status(slot).Read == 0 || now.Status(slot).Read == 0 || before.Ports.At(slot).Down():
		case flapped(slot):
			lost++
			forgotten = forgotten || !flapped(now.Ports.At(slot).PeerSlot)
		case now.Status(slot).Cleared:
			unsure = true
		default:
			return lost, false
		}
	}
	return lost, !unsure || forgotten
}

func (l *look) sightRestartedSwitches() {
	for _, r := range l.tracker.counts.restarts.found {
		id := finding.IDOf(finding.SwitchDown, fabric.Place{Node: r.node.GUID}) + "/restarted"
		l.sight(finding.SwitchDown, id, 0, func() finding.Finding {
			end := l.end(r.node, 0)
			return finding.Finding{
				Severity: finding.Warning, Seen: l.Now, Ends: []finding.End{end}, Text: fmt.Sprintf("Switch %v has restarted.", end),
				Evidence: []finding.Figure{figure("links_down", r.links, "its counters have started afresh, and %d neighbours lost their links to it", r.links)},
				Advice:   "It is running again, but jobs that crossed it may have failed. Unless that was planned, check its power supplies and its log.",
			}
		})
	}
}
