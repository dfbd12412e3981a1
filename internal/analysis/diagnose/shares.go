package diagnose

import (
	"slices"

	"pmdaib/internal/fabric"
	"pmdaib/internal/finding"
)

// WithoutKnownLinks takes the findings of several collectors, and drops each former link that another of them names with
// both of its ends. The first collector cannot do that itself: nothing tells it whether the switch's own has ever seen the link.
func WithoutKnownLinks(findings []*finding.Finding) (kept []*finding.Finding) {
	known := map[fabric.Place][]*finding.Finding{}
	for _, f := range findings {
		if f.Kind == finding.SwitchDown || f.Kind == finding.LinkDown && !isOfFormerLinks(f) {
			for _, end := range slices.Concat(f.Ends, slices.Concat(f.Links...)) {
				known[end.Place()] = append(known[end.Place()], f)
			}
		}
	}
	for _, f := range findings {
		if !isOfFormerLinks(f) {
			kept = append(kept, f)
			continue
		}
		unknown := slices.DeleteFunc(slices.Clone(f.Ends), func(end finding.End) bool {
			return slices.ContainsFunc(known[end.Place()], func(other *finding.Finding) bool { return standsFor(other, f) })
		})
		if len(unknown) > 0 {
			kept = append(kept, narrowedTo(f, unknown))
		}
	}
	return kept
}

// standsFor reports whether one finding tells of a port to the end of another's time, and counts in the verdict if that does.
func standsFor(known, former *finding.Finding) bool {
	switch {
	case known.Muted && !former.Muted:
		return false
	case former.Open():
		return known.Open()
	}
	return known.During(former.Since, *former.Until)
}

// narrowedTo returns a finding of former links with only some of its ends.
func narrowedTo(f *finding.Finding, ends []finding.End) *finding.Finding {
	if len(ends) == len(f.Ends) {
		return f
	}
	narrowed := *f
	narrowed.Ends, narrowed.Evidence = ends, slices.Clone(f.Evidence)
	count := &narrowed.Evidence[slices.IndexFunc(f.Evidence, countsFormerLinks)]
	count.Value -= float64(len(f.Ends) - len(ends))
	narrowed.Text = formerText(ends[0], int(count.Value))
	return &narrowed
}
