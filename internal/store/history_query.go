package store

import (
	"fmt"
	"slices"
	"time"

	"pmdaib/internal/finding"
)

// Ended returns the ended findings that were open at any time from since to
// until and that wanted accepts; nil accepts all. They are in the order of
// [finding.WorstFirst]. It also returns how far back they are complete.
//
// wanted sees only an outline: ID, Kind, Severity, Muted, Since, Until, Ends,
// Behind, MoreHeldUp and Fabric. It must not call the History.
func (h *History) Ended(since, until time.Time, wanted func(*finding.Finding) bool) (found []*finding.Finding, coverage Coverage, err error) {
	err = h.view(func(t *tables) {
		var outlines []*finding.Finding
		t.scan(since, until, func(outline *finding.Finding) {
			if wanted == nil || ask(wanted, outline) {
				outlines = append(outlines, outline)
			}
		})
		slices.SortFunc(outlines, finding.WorstFirst)
		found, coverage = h.fillIn(t, outlines), t.coverage()
	})
	if err != nil {
		return nil, Coverage{}, err
	}
	return found, coverage, nil
}

// ask keeps a bug in wanted from being taken for damage, which would cost the whole history.
func ask[Outline any](wanted func(*Outline) bool, outline *Outline) bool {
	defer func() {
		if cause := recover(); cause != nil {
			panic(callersPanic{fmt.Errorf("choosing from the history: %v", cause)})
		}
	}()
	return wanted(outline)
}

// scan visits the outlines of a period. A finding of that period may have ended at any later time.
func (t *tables) scan(since, until time.Time, visit func(*finding.Finding)) {
	for key, outline := range t.rows(t.outlines, timeBytes(since)) {
		if !timeAt(key[timeSize:]).After(until) {
			visit(readOutline(key, outline))
		}
	}
}

// fillIn returns the whole finding for each outline.
func (h *History) fillIn(t *tables, outlines []*finding.Finding) (found []*finding.Finding) {
	for _, outline := range outlines {
		value := t.get(t.ended, keyOf(outline))
		if value == nil {
			t.damaged("a finding is missing")
			return nil
		}
		if f := h.decode(value[timeSize:]); f != nil {
			f.MoreHeldUp = outline.MoreHeldUp
			found = append(found, f)
		}
	}
	return found
}
