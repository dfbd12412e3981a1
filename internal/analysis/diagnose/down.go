package diagnose

import (
	"fmt"
	"slices"
	"time"

	"pmdaib/internal/finding"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// activation is how long a subnet manager may take to bring up a link that has trained.
const activation = time.Minute

// onlyLink names the evidence of a link that stands for the switch behind it.
const onlyLink = "only_link"

const reseatAdvice = "Check that both devices have power, and reseat the cable at both ends. If the link stays down, replace the cable."

func sightDeadLinks(l *look) {
	for _, p := range l.findLosses().cables {
		l.sightDeadLink(p, 0)
	}
	for lost, links := range l.losses.switches {
		if p := onlyCable(links); p != nil {
			l.sightDeadLink(p, lost)
		}
	}
	for _, p := range l.ports() {
		if p.StateKnown && p.State != mad.StateActive && p.CountsLink && !p.Down() && l.Managers.Asked && !l.Managers.Missing {
			l.sightInactiveLink(p)
		}
	}
	l.sightFormerLinks()
}

// sightDeadLink is given the switch that has left the fabric with the link, or 0.
func (l *look) sightDeadLink(p *snapshot.Port, lost mad.GUID) {
	id, patience := linkID(finding.LinkDown, p), time.Duration(0)
	if l.isFlapping(p) { // That finding stands for each brief loss.
		patience = activation
	}
	l.sight(finding.LinkDown, id, patience, func() finding.Finding {
		ends := l.linkAt(p)
		f := finding.Finding{Severity: finding.Critical, Ends: ends, Text: fmt.Sprintf("The link %v is down.", ends), Advice: reseatAdvice}
		f.Evidence = []finding.Figure{figure("flaps", p.Flaps, "%v is Down; times that it has gone down: %d", l.end(p.Node, p.Number), p.Flaps)}
		if p.Physical == mad.PhysicalDisabled {
			f.Advice = fmt.Sprintf("%v has been disabled. Enable it, or accept the baseline if it is to stay so.", l.end(p.Node, p.Number))
		}
		if usurper := l.usurperOf(p); usurper != nil {
			f.Evidence = append(f.Evidence, figure("recabled", 1, "%v now leads to %v", l.end(p.Peer, p.PeerNumber), finding.EndOf(usurper, l.Discovery.Names)))
			f.Advice = "Its cable has made room for another. Plug it in again, or accept the baseline if it is to stay so."
		}
		if lost != 0 {
			f.Evidence = append(f.Evidence, figure(onlyLink, 1, "it was the only link to a switch, which may itself be down"))
			l.addBehind(&f, id, lost)
		}
		return f
	})
}

// isFlapping goes by this end alone where that finding is another collector's to raise.
func (l *look) isFlapping(p *snapshot.Port) bool {
	return l.tracker.open[linkID(finding.LinkFlapping, p)] != nil ||
		!p.JudgesLink() && !l.Config.Share.Owns(p.Peer.GUID) && l.tracker.counts.flapsTooOften(p)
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

// linkMayBeDown ends the finding once either end is Active, its loss has been
// accepted, or the switch that it stood for has a finding of its own.
func linkMayBeDown(l *look, f *finding.Finding) bool {
	if isOfFormerLinks(f) { // It is sighted for as long as it may hold.
		return false
	}
	expected, stoodForSwitch := false, slices.ContainsFunc(f.Evidence, func(figure finding.Figure) bool { return figure.Name == onlyLink })
	for _, end := range f.Ends {
		p := l.portAt(end.Place())
		if isActive(p) && p.Present || stoodForSwitch && len(l.findLosses().switches[end.GUID]) > 1 {
			return false
		}
		expected = expected || p != nil && p.Expected && !p.Foreign
	}
	return expected
}
