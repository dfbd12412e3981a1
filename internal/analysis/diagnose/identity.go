package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"pmdaib/internal/finding"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// The names of the evidence that is added here.
const (
	cableEvidence  = "cable"
	reasonEvidence = "down_reason"
)

// mostDetailed bounds each sort of such evidence, since a finding may list many ports.
const mostDetailed = 8

func namesCable(figure finding.Figure) bool { return figure.Name == cableEvidence }

// identify adds to a link's finding which cable it is about. That stays when the cable is later replaced.
// old is the finding as it stood before, or nil.
func (l *look) identify(f, old *finding.Finding) {
	if l.Config.Diagnostics == 0 || slices.ContainsFunc(f.Evidence, namesCable) {
		return
	}
	f.Ends, f.Evidence = slices.Clone(f.Ends), slices.Clip(f.Evidence)
	var named []snapshot.Cable
	for i := range f.Ends {
		end := &f.Ends[i]
		reading := l.Diagnostics.Port(end.Place())
		if reading == nil || reading.LastCable == nil {
			continue
		}
		cable := *reading.LastCable
		end.Vendor, end.Part, end.Serial = cable.Vendor, cable.Part, cable.Serial
		if !slices.Contains(named, cable) && len(named) < mostDetailed {
			named = append(named, cable)
			f.Evidence = append(f.Evidence, figure(cableEvidence, cable.Length.Value, "%s", describeIdentity(cable, *end)))
		}
	}
	if len(named) > 0 || old == nil {
		return
	}
	// After a restart, only the finding itself knows a cable that has been pulled.
	for i := range min(len(f.Ends), len(old.Ends)) {
		if end, was := &f.Ends[i], old.Ends[i]; end.Place() == was.Place() {
			end.Vendor, end.Part, end.Serial = was.Vendor, was.Part, was.Serial
		}
	}
	for _, figure := range old.Evidence {
		if namesCable(figure) {
			f.Evidence = append(f.Evidence, figure)
		}
	}
}

func describeIdentity(cable snapshot.Cable, at finding.End) string {
	noun, words := "cable", []string{cmp.Or(strings.TrimSpace(cable.Vendor+" "+cable.Part), "of unknown make")}
	if cable.Serial != "" {
		words = append(words, "serial "+cable.Serial)
	}
	if cable.Length.Known {
		words = append(words, fmt.Sprintf("%g m", cable.Length.Value))
	}
	switch cable.Medium {
	case snapshot.Transceiver:
		noun = cable.Medium.String()
	case snapshot.UnknownMedium:
	default:
		words = append(words, cable.Medium.String())
	}
	return fmt.Sprintf("the %s at %v is %s", noun, at, strings.Join(words, ", "))
}

// explainLoss adds why each end says that the link went down. A reading from before that would tell of an earlier loss.
func (l *look) explainLoss(f *finding.Finding) {
	var reasons []finding.Figure
	for _, end := range f.Ends {
		reading := l.Diagnostics.Port(end.Place())
		if reading == nil || reading.LinkDown == nil || reading.At.Before(f.Since) && !l.tracker.OneLook {
			continue
		}
		if reason := reading.LinkDown.Local; reason > mad.DownUnknown && len(reasons) < mostDetailed {
			reasons = append(reasons, figure(reasonEvidence, int(reason), "%v gives as the reason for the last loss: %v", end, reason))
		}
	}
	if len(reasons) > 0 {
		others := slices.DeleteFunc(slices.Clone(f.Evidence), func(figure finding.Figure) bool { return figure.Name == reasonEvidence })
		f.Evidence = slices.Concat(others, reasons)
	}
}
