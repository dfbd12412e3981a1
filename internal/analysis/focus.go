package analysis

import (
	"fmt"
	"math"
	"slices"

	"pmdaib/internal/snapshot"
)

// Focus is a way to list links: ranked by a measure, or else those with an end
// in some status.
type Focus struct {
	Name        string
	Measure     Measure
	LowestFirst bool
	Status      Status // other than Answered, it replaces the measure
}

// Foci lists every Focus. The numbers of metrics follow from the order, as they
// do from that of the categories, so add only at the end.
var Foci = [...]Focus{
	{Name: "utilhigh", Measure: Utilisation},
	{Name: "utillow", Measure: Utilisation, LowestFirst: true},
	{Name: "pktrate", Measure: PacketRate},
	{Name: "integrity", Measure: Integrity},
	{Name: "congestion", Measure: Congestion},
	{Name: "smacongestion", Measure: SMACongestion},
	{Name: "security", Measure: Security},
	{Name: "routing", Measure: Routing},
	{Name: "norespport", Status: Unanswered},
	{Name: "unexpclrport", Status: Cleared},
	{Name: "skippedport", Status: Skipped},
}

// Ranks reports whether the focus has values.
func (f Focus) Ranks() bool { return f.Status == Answered }

// End is one end of a listed link.
type End struct {
	Port  *snapshot.Port // nil if the end is not described
	Score Score
}

// Row is a listed link. Port is a selected end: of two, the one that earned
// the link its place.
type Row struct{ Port, Neighbour End }

// Ends returns the end that earned a link its place, selected or not, and then the other.
func (f Focus) Ends(row *Row) (first, other *End) {
	if f.rank(&row.Neighbour.Score) < f.rank(&row.Port.Score) {
		return &row.Neighbour, &row.Port
	}
	return &row.Port, &row.Neighbour
}

// unlisted is the rank of an end that gives its link no place in a list.
const unlisted = math.MaxUint32

// rank returns an end's place in a list, lowest first.
func (f *Focus) rank(s *Score) uint32 {
	value, known := s.Value(f.Measure)
	switch {
	case !f.Ranks() && s.Status == f.Status:
		return 0
	case !f.Ranks() || !known:
		return unlisted
	case f.LowestFirst:
		return value
	}
	return rankOfZero - min(value, rankOfZero)
}

const rankOfZero = unlisted - 1

// Focus lists count links of a selection, after skipping start. Links rank by
// their worse end, and then by their lower LID. A link with no value at either
// end is left out, and so is one that is down, unless it has errors to show.
func (i *Image) Focus(selection *Selection, focus Focus, start, count int) ([]Row, error) {
	if count <= 0 || start < 0 {
		return nil, fmt.Errorf("%w: the range must be at least 1", ErrInvalid)
	}
	all, err := i.Scores()
	if err != nil {
		return nil, err
	}
	scores := all.byEnd
	links := i.links
	wanted := min(start, len(links)) + min(count, len(links))

	// A key is a link's rank and then its index. Candidates pile up to twice
	// what is wanted; the better half stays, and sets the bar for the rest.
	keys := make([]uint64, 0, min(2*wanted, len(links)))
	bar := uint32(unlisted)
	for n, l := range links {
		rank := min(focus.rank(&scores[l.near]), focus.rank(&scores[l.far]))
		if rank >= bar || !selection.reads(l.near) && !selection.reads(l.far) {
			continue
		}
		if i.down(l) && (!focus.Ranks() || focus.Measure >= NumCategories || rank == rankOfZero) {
			continue
		}
		keys = append(keys, uint64(rank)<<32|uint64(n))
		if len(keys) == 2*wanted {
			slices.Sort(keys)
			keys = keys[:wanted]
			bar = uint32(keys[wanted-1] >> 32)
		}
	}
	slices.Sort(keys)
	keys = keys[min(start, len(keys)):min(wanted, len(keys))]

	rows := make([]Row, len(keys))
	for n, key := range keys {
		l := links[uint32(key)]
		if !selection.reads(l.near) || selection.reads(l.far) && focus.rank(&scores[l.far]) < focus.rank(&scores[l.near]) {
			l.near, l.far = l.far, l.near
		}
		rows[n] = Row{End{i.ports.At(l.near), scores[l.near]}, End{i.ports.At(l.far), scores[l.far]}}
	}
	return rows, nil
}
