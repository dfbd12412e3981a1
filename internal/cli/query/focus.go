package query

import (
	"slices"
	"strings"

	"pmdaib/internal/analysis"
	"pmdaib/internal/cli/rows"
	"pmdaib/internal/serve/fe"
)

func (s *session) window() fe.Window {
	return fe.Window{Select: s.Focus.Code, Start: s.Start, Range: s.Range}
}

func (s *session) focusPorts() error {
	s.Set("group", rows.Text(s.Group))
	return s.links(fe.FocusPorts.Table(s.ctx, s.client, fe.FocusRequest{GroupRequest: s.groupRequest(), Window: s.window()}))
}

func (s *session) vfFocusPorts() error {
	s.Set("vf", rows.Text(s.VF))
	return s.links(fe.VFFocusPorts.Table(s.ctx, s.client, fe.VFFocusRequest{VFRequest: s.vfRequest(), Window: s.window()}))
}

func (s *session) links(listed []fe.FocusRow, err error) error {
	s.Set("focus", rows.Text(s.Focus.Name))
	if len(listed) > 0 {
		s.setImage(listed[0].Image)
	} else {
		s.explainNoLinks()
	}
	listed = s.withoutZeroScores(listed)
	links := s.Table("links", "rank", "value", "name", "port", "lid", "guid",
		"peer_value", "peer_name", "peer_port", "peer_lid", "peer_guid", "gbit_s", "remarks")
	saturated, untimed := false, false
	for n, row := range listed {
		peer := row.Neighbour.GUID != 0
		links.Add(rows.Number(int(s.Start)+n+1),
			s.value(row.End, row.Doubts), rows.Text(row.End.Name.String()), rows.Number(row.Port), lid(row.LID), guid(row.End.GUID),
			s.value(row.Neighbour, row.NeighbourDoubts), rows.Text(row.Neighbour.Name.String()).When(peer),
			rows.Number(row.NeighbourAddress.Port).When(peer), lid(row.NeighbourAddress.LID).When(peer), guid(row.Neighbour.GUID),
			s.gbps(row.Rate), remarks(&row))
		saturated = saturated || row.Doubts.Saturated || row.NeighbourDoubts.Saturated
		untimed = untimed || row.Untimed || row.NeighbourUntimed
	}
	if untimed {
		s.Note("Where a chip's tick is unknown, its score is the least that it can be. `-o portCounters -f 1` shows its XmitWait.")
	}
	if saturated {
		s.Note("A saturated counter scores at least the threshold until it is cleared, as by `pmdaib perfquery -R LID PORT`.")
	}
	return err
}

// withoutZeroScores ends a list of the worst links where the sound ones begin. A
// server fills the range with those, as Omni-Path's clients expect.
func (s *session) withoutZeroScores(listed []fe.FocusRow) []fe.FocusRow {
	focus, _ := s.Focus.Focus()
	end := slices.IndexFunc(listed, func(row fe.FocusRow) bool { return row.End.Value == 0 && row.Neighbour.Value == 0 })
	switch {
	case !focus.Ranks() || focus.Measure >= analysis.NumCategories || end < 0:
		return listed
	case end == 0 && s.Start == 0:
		s.Note("No link scores above 0.")
	default:
		s.Note("No other link scores above 0.")
	}
	return listed[:end]
}

// explainNoLinks keeps an empty list from being taken for a healthy fabric.
func (s *session) explainNoLinks() {
	switch focus, _ := s.Focus.Focus(); {
	case s.Start > 0:
		s.Note("The list has fewer than %d links.", uint64(s.Start)+1)
	case focus.Status != analysis.Answered:
		s.Note("No link is in that state.")
	default:
		s.Note("No link has a value. That takes two sweeps in which one of its ends answers.")
	}
}

func (s *session) value(end fe.FocusEnd, doubts fe.Doubts) rows.Value {
	if focus, _ := s.Focus.Focus(); focus.Measure == analysis.Utilisation {
		return tenthsOfPercent(end.Value).When(!doubts.NoValue)
	}
	return rows.Number(end.Value).When(!doubts.NoValue)
}

func remarks(row *fe.FocusRow) rows.Value {
	var words []string
	if row.Down {
		words = append(words, "down")
	}
	if row.Degraded {
		words = append(words, "degraded to "+row.Link.String())
	}
	for _, end := range []struct {
		prefix  string
		status  analysis.Status
		untimed bool
		fe.Doubts
	}{
		{"", analysis.Status(row.Statuses >> 4), row.Untimed, row.Doubts},
		{"peer ", analysis.Status(row.Statuses & 0xF), row.NeighbourUntimed, row.NeighbourDoubts},
	} {
		if end.status != analysis.Answered {
			words = append(words, end.prefix+end.status.String())
		}
		if end.Saturated {
			words = append(words, end.prefix+"saturated")
		}
		if end.untimed {
			words = append(words, end.prefix+"lower bound")
		}
	}
	return rows.Text(strings.Join(words, ", ")).When(len(words) > 0)
}
