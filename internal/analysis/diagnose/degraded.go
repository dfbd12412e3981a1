package diagnose

import (
	"fmt"

	"pmdaib/internal/finding"
)

func sightDegradedLinks(l *look) {
	for _, p := range l.ports() {
		if p.Link == p.Best || !p.CountsLink || !p.StateKnown {
			continue
		}
		if degraded, _ := p.Degraded(); !degraded {
			continue
		}
		l.sight(finding.LinkDegraded, linkID(finding.LinkDegraded, p), 0, func() finding.Finding {
			ends := l.linkAt(p)
			f := finding.Finding{
				Severity: finding.Warning, Ends: ends, Text: fmt.Sprintf("The link %v runs at %v, and should at %v.", ends, p.Link, p.Best),
				Evidence: []finding.Figure{
					figure("rate_gbps", p.Link.Gbps(), "it runs at %g Gb/s", p.Link.Gbps()),
					figure("enabled_gbps", p.Best.Gbps(), "both ends have enabled %g Gb/s", p.Best.Gbps()),
				},
				Advice: "Check that the cable is rated for the higher speed, and reseat it at both ends. If the link stays slow, replace the cable.",
			}
			if p.LanesDown() > 0 {
				f.Advice = "Some of its lanes did not train. Reseat the cable at both ends. If the link stays narrow, replace the cable."
			}
			return f
		})
	}
}

// linkMayBeDegraded holds while nothing shows the link's rate. One that is down has a finding of its own.
func linkMayBeDegraded(l *look, f *finding.Finding) bool {
	for _, end := range f.Ends {
		p := l.portAt(end.Place())
		if p == nil || p.Foreign {
			continue
		}
		degraded, known := p.Degraded()
		return !p.Down() && p.Peer != nil && linkID(f.Kind, p) == f.ID && (!p.StateKnown || !known || degraded)
	}
	return false
}
