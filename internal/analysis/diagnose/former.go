package diagnose

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"pmdaib/internal/fabric"
	"pmdaib/internal/finding"
)

// A former link is a port that is down and has been up, with nothing to tell what it led to.
// Any two of them may be the ends of one cable, and any number the links to one switch.
// So they are one finding, which says what their pattern suggests and no more.

// formerEvidence names the evidence that marks such a finding.
const formerEvidence = "far_ends_unknown"

func isOfFormerLinks(f *finding.Finding) bool {
	return slices.ContainsFunc(f.Evidence, func(figure finding.Figure) bool { return figure.Name == formerEvidence })
}

func (l *look) sightFormerLinks() {
	byPlace, downed := l.lastingFormerLinks(), map[fabric.Place]uint64{}
	for _, former := range l.FormerLinks() {
		place := former.Port.Place()
		byPlace[place], downed[place] = finding.EndOf(former.Port, l.Discovery.Names), former.Downed
	}
	if len(byPlace) == 0 {
		return
	}
	for _, mismatch := range l.Miscabling { // A plan knows where they should lead, so its finding says more.
		for _, end := range slices.Concat(mismatch.Ends, mismatch.Peers) {
			if !l.hasBeenUp(end) {
				delete(byPlace, end.Place())
			}
		}
	}
	var older, watched []finding.End
	for _, place := range slices.SortedFunc(maps.Keys(byPlace), fabric.ComparePlaces) {
		if end := byPlace[place]; l.hasBeenUp(end) {
			watched = append(watched, end)
		} else {
			older = append(older, end)
		}
	}
	// A loss that the collector has watched has a known time, and must not be taken for a leftover of recabling.
	l.sightFormerList(l.listID(finding.LinkDown), older, downed)
	l.sightFormerList(l.listID(finding.LinkDown)+"/watched", watched, downed)
}

func (l *look) sightFormerList(id string, ends []finding.End, downed map[fabric.Place]uint64) {
	describe := func(ends []finding.End) finding.Finding {
		if len(ends) == 1 {
			return l.describeFormerLink(ends[0], downed[ends[0].Place()])
		}
		return l.describeFormerLinks(ends)
	}
	if len(ends) == 1 && l.tracker.open[id] == nil {
		l.sight(finding.LinkDown, finding.IDOf(finding.LinkDown, ends[0].Place()), 0, func() finding.Finding { return describe(ends) })
	} else {
		l.sightList(finding.LinkDown, id, ends, 0, describe)
	}
}

// lastingFormerLinks returns the ports of the open finding that are not known to be mended. A counter
// is not read until some time after a restart, and neither a clear nor a switch's death mends a cable.
func (l *look) lastingFormerLinks() map[fabric.Place]finding.End {
	lasting := map[fabric.Place]finding.End{}
	for _, f := range l.tracker.open {
		if f.Kind != finding.LinkDown || !isOfFormerLinks(f) {
			continue
		}
		for _, end := range f.AllEnds() {
			if l.mayStillBeFormer(end) {
				end.Since, end.Muted = time.Time{}, false // These belong to the list, which it may be leaving.
				lasting[end.Place()] = end
			}
		}
	}
	return lasting
}

func (l *look) mayStillBeFormer(end finding.End) bool {
	port, listed := l.topology.Port(end.Place()), l.portAt(end.Place())
	switch {
	case !l.Config.Share.Owns(end.GUID), l.Config.ExcludeNodes.Match(end.Role, end.Name, end.GUID):
		return false
	case port == nil: // Its switch is out of sight, and its loss may have been accepted.
		return l.hasBeenUp(end.Node()) || l.Baseline != nil && l.Baseline.Node(end.GUID) != nil && l.topology.Node(end.GUID) == nil
	}
	return l.MayBeFormerLink(port, listed)
}

// describeFormerLink is given 0 if the counter no longer shows the loss.
func (l *look) describeFormerLink(end finding.End, downed uint64) finding.Finding {
	f := finding.Finding{
		Severity: finding.Warning, Ends: []finding.End{end}, Text: formerText(end, 1),
		Advice: reseatAdvice + " If the port is meant to be free, " + l.wayToFree("its"),
	}
	if downed > 0 {
		f.Evidence = append(f.Evidence, figure("flaps", downed, "times that it has gone down since its counters were cleared: %d", downed))
	}
	f.Evidence = append(f.Evidence, figure(formerEvidence, 1, "what it led to was never seen"))
	return f
}

func (l *look) describeFormerLinks(ends []finding.End) finding.Finding {
	f := finding.Finding{
		Severity: finding.Warning, Text: formerText(ends[0], len(ends)),
		Evidence: []finding.Figure{figure(formerEvidence, len(ends), "what they led to was never seen, so they may have one cause or several")},
		Advice:   "See where their cables lead, and check that those devices have power. If the ports are meant to be free, " + l.wayToFree("their"),
	}
	if mark := l.markOfSwitch(ends); mark.twin != nil {
		f.Evidence = append(f.Evidence, l.describeMark(mark))
		f.Advice = "Look first for a switch that has no power. " + f.Advice
	}
	return f
}

func formerText(first finding.End, count int) string {
	if count == 1 {
		return fmt.Sprintf("The link %v is down, and has been up.", link{first})
	}
	return fmt.Sprintf("The links at %s ports are down, and have been up; the first is %v.", commas(count), first)
}

func (l *look) wayToFree(whose string) string {
	if l.tracker.OneLook {
		return "clear " + whose + " counters."
	}
	return "accept the baseline."
}
