package diagnose

import (
	"fmt"
	"slices"

	"pmdaib/internal/finding"
	"pmdaib/internal/snapshot"
)

// A dim lane makes bit errors, and those show on the standard counters too. So a cable has
// one finding of these kinds: the first that applies, with the evidence of the others.
var causesFirst = []finding.Kind{finding.Optics, finding.BER, finding.LinkErrors}

// trouble is one thing that can be wrong at an end of a cable.
type trouble struct {
	kind     finding.Kind
	severity finding.Severity
	// verb completes "The link from A to B", and advice takes the likelier end.
	verb, advice string
	// arrives says that it is in what the end receives, and so may come from the other.
	arrives bool
}

const (
	cleanAdvice   = "Reseat the cable and clean any optical connectors, at %v first. If that does not mend it, replace the cable."
	replaceAdvice = "Replace the module at %v, or the whole cable if it is in one piece."
)

var (
	hotModule      = trouble{finding.Optics, finding.Critical, "has a module that is too hot", "Check the airflow at %v. If the modules beside it are cool, replace it.", false}
	badSupply      = trouble{finding.Optics, finding.Warning, "has a module whose supply is out of range", "Reseat the module at %v. If another does no better there, the port is at fault.", false}
	failingModule  = trouble{finding.Optics, finding.Warning, "has a module that is past its limits", replaceAdvice, false}
	darkLaser      = trouble{finding.Optics, finding.Critical, "has a laser that is too dim", replaceAdvice, false}
	fadingLaser    = trouble{finding.Optics, finding.Warning, "has a laser that is fading", replaceAdvice, false}
	tooLittleLight = trouble{finding.Optics, finding.Critical, "has too little light", cleanAdvice, true}
	tooMuchLight   = trouble{finding.Optics, finding.Warning, "has too much light", "Check that the module at %v is of the same type as the other, and suits the fibre's length.", false}
	fadingLight    = trouble{finding.Optics, finding.Warning, "is losing light", cleanAdvice, true}
	veryHighBER    = trouble{finding.BER, finding.Critical, "has too many bit errors", cleanAdvice, true}
	highBER        = trouble{finding.BER, finding.Warning, "has too many bit errors", cleanAdvice, true}
	oldBER         = trouble{finding.BER, finding.Warning, "has had too many bit errors", "These are of unknown age, so see whether more come. If so: " + cleanAdvice, true}
	risingBER      = trouble{finding.BER, finding.Warning, "has ever more bit errors, which FEC still corrects", cleanAdvice, true}
)

// fault is a trouble as one reading shows it.
type fault struct {
	*trouble
	lane   int
	figure finding.Figure
}

// seatedFault is a fault and where it is.
type seatedFault struct {
	fault
	// side is the index of its end in the link.
	side int
}

func sightCableFaults(kind finding.Kind) func(*look) {
	return func(l *look) {
		for end := range l.tracker.cables.faulty {
			p := l.portAt(end.Place)
			if l.Config.Diagnostics == 0 || p == nil || !l.JudgesCable(p) || !end.had(kind) || l.isOutdated(end.last, p) {
				continue
			}
			l.sight(kind, linkID(kind, p), 0, func() finding.Finding { return l.describeCable(kind, p) })
		}
	}
}

// seatedAt returns what is in a link's ports. Either may be nil, as it is at a node that is no longer read.
func (l *look) seatedAt(ends link) (seated [2]*cableEnd) {
	for side, end := range ends {
		if !l.Config.ExcludeNodes.Match(end.Role, end.Name, end.GUID) {
			seated[side] = l.tracker.cables.seated[end.Place()]
		}
	}
	return seated
}

// hasFault reports whether an end of a link had a fault of a kind when it was last read.
func (l *look) hasFault(kind finding.Kind, p *snapshot.Port) bool {
	ends := l.seatedAt(l.linkAt(p))
	return l.Config.Diagnostics > 0 && slices.ContainsFunc(ends[:], func(end *cableEnd) bool { return end != nil && end.had(kind) })
}

// dropEffects withdraws the sightings of effects on the cables for which a cause has a finding.
func (l *look) dropEffects() {
	for end := range l.tracker.cables.faulty {
		p := l.portAt(end.Place)
		if p == nil {
			continue
		}
		for i, cause := range causesFirst {
			if id := linkID(cause, p); l.sighted[id] == nil && (l.tracker.open[id] == nil || !l.hasFault(cause, p)) {
				continue
			}
			for _, effect := range causesFirst[i+1:] {
				delete(l.sighted, linkID(effect, p))
				l.explained[linkID(effect, p)] = true
			}
		}
	}
}

// cableMayBeFaulty holds until a reading shows the cable mended or gone, the loss of its link is
// accepted, or another collector judges it.
func cableMayBeFaulty(l *look, f *finding.Finding) bool {
	return slices.ContainsFunc(f.Ends, func(end finding.End) bool {
		p := l.portAt(end.Place())
		return p != nil && !p.Foreign && p.Expected && (l.JudgesCable(p) || !isActive(p)) && linkID(f.Kind, p) == f.ID && l.hasFault(f.Kind, p)
	})
}

func (l *look) describeCable(kind finding.Kind, p *snapshot.Port) finding.Finding {
	ends := l.linkAt(p)
	seated := l.seatedAt(ends)
	var faults []seatedFault
	for side, end := range seated {
		if end == nil {
			continue
		}
		for _, fault := range end.faults {
			faults = append(faults, seatedFault{fault, side})
		}
	}
	rank := func(f seatedFault) int {
		rank := 4*slices.Index(causesFirst, f.kind) - int(f.severity)
		if f.arrives {
			rank += 2
		}
		return rank
	}
	slices.SortStableFunc(faults, func(a, b seatedFault) int { return rank(a) - rank(b) })

	f := finding.Finding{Ends: ends, Text: fmt.Sprintf("The link %v %s.", ends, faults[0].verb)}
	for _, fault := range faults {
		f.Severity, f.Evidence = max(f.Severity, fault.severity), append(f.Evidence, fault.figure)
	}
	if counted := l.describeCounts(finding.LinkErrors, p); len(counted.Evidence) > 0 {
		f.Severity, f.Evidence = max(f.Severity, counted.Severity), append(f.Evidence, counted.Evidence...)
	}
	side, why := likelierEnd(faults, seated)
	f.Evidence = append(f.Evidence, figure("likelier_end", side, "the likelier fault is at %v: %s", ends[side], why))
	f.Advice = fmt.Sprintf(faults[0].advice, ends[side])
	for _, end := range seated {
		if end != nil && end.MovedFrom != "" && end.had(kind) {
			f.Evidence = append(f.Evidence, figure("moved", 1, "it has been moved, and its record with it: an end was at %s until %s", end.MovedFrom, dateOf(end.MovedAt)))
		}
	}
	return f
}

// likelierEnd returns the side of a link at which its first fault most likely lies, and why.
func likelierEnd(faults []seatedFault, seated [2]*cableEnd) (side int, why string) {
	first := faults[0]
	far := seated[1-first.side]
	switch {
	case !first.arrives:
		return first.side, "its module says so itself"
	case slices.ContainsFunc(faults, func(f seatedFault) bool { return f.side != first.side && f.kind == first.kind }):
		return first.side, "but both directions suffer, which points to the cable between them"
	case first.kind == finding.BER:
		return first.side, "only what it receives is damaged"
	case far == nil || far.recent.readings[0].sent[first.lane] == 0:
		return first.side, "the loss shows there, and nothing tells how much the other end sends"
	}
	if fall, _ := far.fall(sending, first.lane); fall >= fallDB/2 {
		return 1 - first.side, fmt.Sprintf("its laser on lane %d has lost %.1f dB", first.lane, fall)
	}
	return first.side, fmt.Sprintf("the other end still sends %.1f dBm, so the light is lost in the fibre, a connector or this receiver", dBmOf(far.recent.readings[0].sent[first.lane]))
}
