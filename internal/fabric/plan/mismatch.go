package plan

import (
	"cmp"
	"errors"
	"slices"

	"pmdaib/internal/fabric"
	"pmdaib/internal/finding"
)

// Kind is the shape of a mismatch.
type Kind string

// Kinds.
const (
	Swapped      Kind = "swapped"       // two or more cables are in each other's places
	Misplaced    Kind = "misplaced"     // one or more cables lead elsewhere, in some other way
	Unplanned    Kind = "unplanned"     // a cable joins two nodes of a plan that does not have it
	Replaced     Kind = "replaced"      // a planned node is absent, and its cables lead to one that no plan names
	MissingCable Kind = "missing_cable" // both ports of a planned cable are empty
	MissingNode  Kind = "missing_node"  // a planned node is absent
)

// Mismatch is one cause for which the cabling is not as it should be. All of
// its text is safe for a terminal.
type Mismatch struct {
	Kind Kind `json:"kind"`
	// Missing says that nothing is plugged in wrongly: the kind is [MissingCable] or [MissingNode].
	Missing bool `json:"missing"`
	// Baseline says that no plan has a part in it, so accepting the baseline ends it.
	Baseline bool `json:"baseline,omitempty"`
	// Ends is in order of place, and never empty. An absent node stands there if
	// its GUID is known, or else Peers does, or else the node with GUID 0.
	Ends []finding.End `json:"ends"`
	// Peers holds the ports that an absent node should be plugged into.
	Peers []finding.End `json:"peers,omitempty"`
	// Behind holds the absent nodes that are planned to be reached only through this one.
	Behind   []finding.End    `json:"behind,omitempty"`
	Evidence []finding.Figure `json:"evidence"`
	Text     string           `json:"text"`
	Advice   string           `json:"advice"`
	// Steps holds every step of a repair that is too long for Advice to spell out.
	Steps []string `json:"steps,omitempty"`
}

// ErrElsewhere says that a plan is about some other fabric.
var ErrElsewhere = errors.New("none of the plan's names is in this fabric")

// Miscabling sets the current topology against the plans and, where they do not
// cover it, against the baseline. Either may be nil. The result is in a stable
// order, with what is missing last.
//
// The error joins one for each fault of a plan: see [Faults]. What could be
// judged despite them is still returned.
func Miscabling(plans []*Plan, baseline, current *fabric.Topology, names fabric.Names) ([]Mismatch, error) {
	if current == nil {
		return nil, nil
	}
	s := newSurvey(baseline, current, names)
	var faults []error
	for _, p := range plans {
		faults = append(faults, s.wantPlan(p)...)
	}
	if baseline != nil {
		s.wantBaseline()
	}
	s.markUnseen()
	found := s.judge()
	slices.SortStableFunc(found, func(a, b Mismatch) int {
		switch {
		case a.Missing == b.Missing:
			return compareEnds(a.Ends[0], b.Ends[0])
		case a.Missing:
			return 1
		}
		return -1
	})
	return found, errors.Join(faults...)
}

// Faults takes apart the error of [Miscabling].
func Faults(err error) []error {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		return joined.Unwrap()
	}
	return nil
}

func compareEnds(a, b finding.End) int {
	return cmp.Or(fabric.ComparePlaces(a.Place(), b.Place()), cmp.Compare(a.Name, b.Name))
}

func sortedEnds(ends []finding.End) []finding.End {
	slices.SortFunc(ends, compareEnds)
	return slices.Compact(ends)
}
