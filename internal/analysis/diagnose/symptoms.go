package diagnose

import (
	"fmt"
	"time"

	"pmdaib/internal/finding"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// countedKinds holds the kinds of finding that come from [finding.Symptoms].
var countedKinds = map[finding.Kind]struct {
	// verb completes "The link from A to B".
	verb, advice string
	// usual is the severity of a rate above its threshold, and excessive that of one far above.
	usual, excessive finding.Severity
	// confirms reports whether the other end bears the symptom out. Nil needs no second opinion.
	confirms func(*look, *snapshot.Port) bool
}{
	finding.LinkErrors: {
		verb: "has errors", usual: finding.Warning, excessive: finding.Critical,
		advice: "Reseat the cable at both ends, and clean any optical connectors. If the errors go on, replace the cable.",
	},
	finding.LinkFlapping: {
		verb: "keeps going down", usual: finding.Critical, excessive: finding.Critical, confirms: farEndFlapsToo,
		advice: "Each time makes the subnet manager reroute. Reseat the cable or replace it, and disable the port until then.",
	},
	finding.Discards: {
		verb: "discards packets", usual: finding.Warning, excessive: finding.Warning,
		advice: "The far end does not take packets in time. Look there for a hung or overloaded host, or for congestion further on.",
	},
}

func sightCounts(kind finding.Kind) func(*look) {
	return func(l *look) {
		row := countedKinds[kind]
		for _, slot := range l.tracker.counts.passed[kind] {
			if p := l.Ports.At(slot); row.confirms == nil || row.confirms(l, p) {
				l.sight(kind, linkID(kind, p), 0, func() finding.Finding { return l.describeCounts(kind, p) })
			}
		}
	}
}

func (l *look) describeCounts(kind finding.Kind, p *snapshot.Port) finding.Finding {
	row, ends := countedKinds[kind], l.linkAt(p)
	f := finding.Finding{Severity: row.usual, Seen: l.Now, Ends: ends, Text: fmt.Sprintf("The link %v %s.", ends, row.verb), Advice: row.advice}
	allOld := true
	for _, end := range ends {
		for symptom, about := range finding.Symptoms {
			t := l.tracker.counts.tallies[tallyKey{end.Place(), finding.Symptom(symptom)}]
			if about.Kind != kind || t == nil || t.overAt.IsZero() {
				continue
			}
			when := fmt.Sprintf("in %s; the limit is %v", finding.Span(t.excess.Span()), l.Config.Thresholds[symptom])
			if t.old {
				when = "were on the counter when it was first read"
			}
			f.Evidence = append(f.Evidence, figure(about.Name, t.excess.Count, "%s %s at %v %s", commas(t.excess.Count), about.Noun, end, when))
			allOld = allOld && t.old
			if t.critical {
				f.Severity = row.excessive
			}
		}
	}
	if losses := l.runOf(kind, ends); losses > 0 {
		limit := finding.RunLimit(l.Config.Thresholds[finding.Flaps])
		f.Evidence = append(f.Evidence, figure(finding.RunName, losses, "%s losses of the link in a row; the limit is %s", commas(losses), limit))
		f.Seen, allOld = time.Time{}, false // It is now a state, which lasts as long as the run.
	}
	if allOld {
		f.Severity, f.Advice = finding.Warning, "These are of unknown age, so see whether more come. If so: "+f.Advice
	}
	return f
}

func farEndFlapsToo(l *look, p *snapshot.Port) bool {
	c := &l.tracker.counts
	return c.passesMaxFlaps(p) && l.farEndAgrees(p, c.passesMaxFlaps) || c.neverSettles(p) && l.farEndAgrees(p, c.neverSettles)
}

// farEndAgrees tells a bad cable, whose losses both ends count, from a node
// that restarts, and so forgets its own. Where the config leaves the far end out, this one decides.
func (l *look) farEndAgrees(p *snapshot.Port, flaps func(*snapshot.Port) bool) bool {
	far, sweep := l.Ports.At(p.PeerSlot), l.tracker.counts.sweep
	if far == nil || l.excludes(far.Node) {
		return p.Peer != nil && (l.excludes(p.Peer) || p.JudgesLink())
	}
	if status := sweep.Status(p.PeerSlot); status.Saturated.Has(mad.LinkDowned) {
		return true
	}
	return flaps(far)
}
