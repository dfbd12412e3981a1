package sa

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"pmdaib/internal/analysis/diagnose"
	"pmdaib/internal/cli/cables"
	"pmdaib/internal/cli/rows"
	"pmdaib/mad"
)

// CableReader gets InfiniBand's cables, of which the SA knows nothing. Its
// words are those of [cables.Direct].
type CableReader func(ctx context.Context, words []string) (*cables.Inventory, error)

// cableFieldNames picks what cableinfo shows of an end, under Omni-Path's names where it has them.
var cableFieldNames = [][2]string{
	{"lid", "LID"}, {"port", "Port"}, {"guid", "NodeGUID"}, {"name", "Name"},
	{"vendor", "Vendor"}, {"part", "Part"}, {"revision", "Revision"}, {"serial", "Serial"},
	{"form", "Form"}, {"medium", "Medium"}, {"length_m", "LengthM"},
	{"temperature_c", "TemperatureC"}, {"voltage_v", "VoltageV"},
	{"rx_power_mw", "RxPowerMW"}, {"tx_power_mw", "TxPowerMW"}, {"bias_ma", "BiasMA"},
}

// cableEnds answers cableinfo on InfiniBand, with a row for each end.
func (s *session) cableEnds(ctx context.Context) (*Result, error) {
	if s.Cables == nil {
		return nil, errors.New("cables cannot be read this way")
	}
	var words []string
	var chosen mad.LID
	if len(s.filters) > 0 {
		nodes, err := s.chosenNodes(ctx)
		if err != nil || len(nodes) == 0 {
			return resultOfRows(nil), err
		}
		words, chosen = []string{nodes[0].Info().GUID().String()}, nodes[0].LID()
	}
	inventory, err := s.Cables(ctx, words)
	if err != nil {
		return nil, err
	}
	var ends []diagnose.CableEnd
	for _, cable := range inventory.Cables {
		ends = append(ends, cable.Ends...)
	}
	ends = slices.DeleteFunc(ends, func(end diagnose.CableEnd) bool { return chosen != 0 && end.LID != chosen })
	slices.SortStableFunc(ends, func(a, b diagnose.CableEnd) int {
		return cmp.Or(cmp.Compare(a.LID, b.LID), cmp.Compare(a.Port, b.Port))
	})
	listed := make([]rows.Row, len(ends))
	for i := range ends {
		listed[i] = cableRow(&ends[i])
	}
	result := resultOfRows(listed)
	result.notes = inventory.Notes()
	return result, nil
}

func cableRow(end *diagnose.CableEnd) (row rows.Row) {
	known := cables.EndRow(end)
	for _, names := range cableFieldNames {
		row.Add(names[1], known[slices.IndexFunc(known, func(f rows.Field) bool { return f.Key == names[0] })].Value)
	}
	if end.Unread != "" {
		row.Add("Error", rows.Text(end.Unread))
	}
	return row
}
