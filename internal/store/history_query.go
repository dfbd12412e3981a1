package store

import (
	"fmt"
	"slices"
	"time"

	"go.etcd.io/bbolt"

	"pmdaib/internal/finding"
)

// Ended returns the ended findings that were open at any time from since to
// until and that wanted accepts; nil accepts all. It returns the first limit of
// them in the order of [finding.WorstFirst], how many more there were, and the
// time from which none has been lost.
//
// wanted sees only an outline: ID, Kind, Severity, Muted, Since, Until, Ends,
// Behind and Fabric. It must not call the History.
func (h *History) Ended(since, until time.Time, wanted func(*finding.Finding) bool, limit int) (found []*finding.Finding, more int, wholeFrom time.Time, err error) {
	err = h.use(func(db *bbolt.DB) error {
		return db.View(func(tx *bbolt.Tx) error {
			return withTables(tx, func(t *tables) {
				best := shortlist{limit: max(limit, 0)}
				t.scan(since, until, func(outline *finding.Finding) {
					if wanted == nil || ask(wanted, outline) {
						best.offer(outline)
					}
				})
				best.trim()
				found = h.fillIn(t, best.kept)
				more, wholeFrom = best.offered-len(found), t.wholeFrom()
			})
		})
	})
	if err != nil {
		return nil, 0, time.Time{}, err
	}
	return found, more, wholeFrom, nil
}

// ask keeps a bug in wanted from being taken for damage, which would cost the whole history.
func ask(wanted func(*finding.Finding) bool, outline *finding.Finding) bool {
	defer func() {
		if cause := recover(); cause != nil {
			panic(callersPanic{fmt.Errorf("choosing among findings: %v", cause)})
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
			found = append(found, f)
		}
	}
	return found
}

// shortlist keeps the worst of what it is offered, in memory for twice its limit.
type shortlist struct {
	limit, offered int
	kept           []*finding.Finding
}

func (s *shortlist) offer(f *finding.Finding) {
	s.offered++
	s.kept = append(s.kept, f)
	if len(s.kept)/2 > s.limit {
		s.trim()
	}
}

func (s *shortlist) trim() {
	slices.SortFunc(s.kept, finding.WorstFirst)
	s.kept = s.kept[:min(len(s.kept), s.limit)]
}
