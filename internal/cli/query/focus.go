package query

import (
	"strings"

	"pmdaib/internal/analysis"
	"pmdaib/internal/serve/fe"
)

func (s *session) window() fe.Window {
	return fe.Window{Select: s.Focus.Code, Start: s.Start, Range: s.Range}
}

func (s *session) focusPorts() error {
	s.set("group", text(s.Group))
	return s.links(fe.FocusPorts.Table(s.ctx, s.client, fe.FocusRequest{GroupRequest: s.groupRequest(), Window: s.window()}))
}

func (s *session) vfFocusPorts() error {
	s.set("vf", text(s.VF))
	return s.links(fe.VFFocusPorts.Table(s.ctx, s.client, fe.VFFocusRequest{VFRequest: s.vfRequest(), Window: s.window()}))
}

func (s *session) links(rows []fe.FocusRow, err error) error {
	s.set("focus", text(s.Focus.Name))
	if len(rows) > 0 {
		s.setImage(rows[0].Image)
	} else {
		s.explainNoLinks()
	}
	links := s.table("links", "rank", "value", "name", "port", "lid", "guid",
		"peer_value", "peer_name", "peer_port", "peer_lid", "peer_guid", "gbit_s", "remarks")
	saturated := false
	for n, row := range rows {
		peer := row.Neighbour.GUID != 0
		links.add(number(int(s.Start)+n+1),
			s.value(row.End, row.Doubts), text(row.End.Name.String()), number(row.Port), number(row.LID), guid(row.End.GUID),
			s.value(row.Neighbour, row.NeighbourDoubts), text(row.Neighbour.Name.String()).when(peer),
			number(row.NeighbourAddress.Port).when(peer), number(row.NeighbourAddress.LID).when(peer), guid(row.Neighbour.GUID),
			gbps(row.Rate), remarks(&row))
		saturated = saturated || row.Doubts.Saturated || row.NeighbourDoubts.Saturated
	}
	if saturated {
		s.note("A saturated counter scores at least the threshold until it is cleared, as by `pmdaib perfquery -R LID PORT`.")
	}
	return err
}

// explainNoLinks keeps an empty list from being taken for a healthy fabric.
func (s *session) explainNoLinks() {
	switch focus, _ := s.Focus.Focus(); {
	case s.Start > 0:
		s.note("The list has fewer than %d links.", uint64(s.Start)+1)
	case focus.Status != analysis.Answered:
		s.note("No link is in that state.")
	default:
		s.note("No link has a value. That takes two sweeps in which one of its ends answers.")
	}
}

func (s *session) value(end fe.FocusEnd, doubts fe.Doubts) cell {
	if focus, _ := s.Focus.Focus(); focus.Measure == analysis.Utilisation {
		return tenthsOfPercent(end.Value).when(!doubts.NoValue)
	}
	return number(end.Value).when(!doubts.NoValue)
}

func remarks(row *fe.FocusRow) cell {
	var words []string
	if row.Down {
		words = append(words, "down")
	}
	if row.Degraded {
		words = append(words, "degraded to "+row.Link.String())
	}
	for _, end := range []struct {
		prefix string
		status analysis.Status
		fe.Doubts
	}{{"", analysis.Status(row.Statuses >> 4), row.Doubts}, {"peer ", analysis.Status(row.Statuses & 0xF), row.NeighbourDoubts}} {
		if end.status != analysis.Answered {
			words = append(words, end.prefix+end.status.String())
		}
		if end.Saturated {
			words = append(words, end.prefix+"saturated")
		}
	}
	return text(strings.Join(words, ", ")).when(len(words) > 0)
}
