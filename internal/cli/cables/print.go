package cables

import (
	"fmt"
	"io"
	"math"
	"slices"

	"pmdaib/internal/analysis/diagnose"
	"pmdaib/internal/cli/rows"
	"pmdaib/internal/finding"
	"pmdaib/internal/snapshot"
)

func text(s string) rows.Value { return rows.Text(s).When(s != "") }

// measured drops the digits that come from a module's binary units alone.
func measured(value float64) rows.Value { return rows.Decimal(math.Round(1e4*value) / 1e4) }

func maybe[T any](value *T, show func(T) rows.Value) rows.Value {
	if value == nil {
		return rows.None
	}
	return show(*value)
}

func addLaneList(row *rows.Row, key string, values []float64) {
	row.Add(key, rows.List(values, measured).When(len(values) > 0))
}

// laneColumns gives each lane a cell of its own, so that a spreadsheet has numbers. It holds their keys.
type laneColumns map[string][]string

func (c laneColumns) add(row *rows.Row, key string, values []float64) {
	for len(c[key]) < finding.CableLanes {
		c[key] = append(c[key], fmt.Sprint(key, "_", len(c[key])))
	}
	for lane, column := range c[key] {
		value := rows.None
		if lane < len(values) {
			value = measured(values[lane])
		}
		row.Add(column, value)
	}
}

// EndRow returns all that is known of an end.
func EndRow(end *diagnose.CableEnd) rows.Row {
	const fields = 25
	return appendEnd(make(rows.Row, 0, fields), end, addLaneList)
}

func appendEnd(row rows.Row, end *diagnose.CableEnd, addLanes func(*rows.Row, string, []float64)) rows.Row {
	row.Add("guid", rows.Hex(uint64(end.GUID), 16))
	row.Add("port", rows.Number(end.Port))
	row.Add("name", rows.Text(end.Name))
	row.Add("label", text(end.Label))
	row.Add("type", text(string(end.Role)))
	row.Add("lid", rows.Number(end.LID).When(end.LID != 0))
	row.Add("medium", text(end.Medium))
	row.Add("form", text(end.Form))
	row.Add("vendor", text(end.Vendor))
	row.Add("part", text(end.Part))
	row.Add("revision", text(end.Revision))
	row.Add("serial", text(end.Serial))
	row.Add("length_m", maybe(end.Length, measured))
	row.Add("temperature_c", maybe(end.Temperature, measured))
	row.Add("voltage_v", maybe(end.Voltage, measured))
	addLanes(&row, "rx_power_mw", end.RxPower)
	addLanes(&row, "tx_power_mw", end.TxPower)
	addLanes(&row, "bias_ma", end.Bias)
	row.Add("fec", text(end.FEC))
	row.Add("raw_ber", maybe(end.RawBER, rows.Ratio))
	row.Add("effective_ber", maybe(end.EffectiveBER, rows.Ratio))
	row.Add("symbol_ber", maybe(end.SymbolBER, rows.Ratio))
	row.Add("fec_margin", maybe(end.Margin, rows.Number[int]))
	row.Add("down_reason", text(end.DownReason))
	row.Add("unread", text(end.Unread))
	return row
}

func kinds(cable *diagnose.Cable) rows.Value {
	return rows.List(cable.Findings, func(f diagnose.CableFinding) rows.Value { return rows.Text(string(f.Kind)) }).When(len(cable.Findings) > 0)
}

// WriteJSON prints an array of cables.
func (inventory *Inventory) WriteJSON(w io.Writer) error {
	return rows.WriteJSON(w, func(yield func(rows.Row) bool) {
		for _, cable := range inventory.Cables {
			var row rows.Row
			row.Add("ends", rows.List(cable.Ends, func(end diagnose.CableEnd) rows.Value { return rows.Object(EndRow(&end)) }))
			row.Add("state", text(cable.State))
			row.Add("rate", text(cable.Rate))
			row.Add("findings", rows.List(cable.Findings, func(f diagnose.CableFinding) rows.Value {
				return rows.Object(rows.Row{
					{Key: "kind", Value: rows.Text(string(f.Kind))}, {Key: "severity", Value: rows.Text(f.Severity.String())},
					{Key: "muted", Value: rows.Bool(f.Muted)}, {Key: "text", Value: rows.Text(f.Text)},
				})
			}))
			if !yield(row) {
				return
			}
		}
	})
}

// WriteCSV prints a line for each end. Those of one cable have the same number.
func (inventory *Inventory) WriteCSV(w io.Writer) error {
	return rows.WriteCSV(w, func(yield func(rows.Row) bool) {
		row, addLanes := rows.Row{}, laneColumns{}.add
		for i, cable := range inventory.Cables {
			for side := range cable.Ends {
				row = appendEnd(append(row[:0], rows.Field{Key: "cable", Value: rows.Number(i + 1)}), &cable.Ends[side], addLanes)
				row.Add("state", text(cable.State))
				row.Add("rate", text(cable.Rate))
				row.Add("findings", kinds(&cable))
				if !yield(row) {
					return
				}
			}
		}
	})
}

// WriteText prints a table with a line for each end or, of a single cable, all that is known.
func (inventory *Inventory) WriteText(w io.Writer) error {
	if len(inventory.Cables) == 1 {
		return writeOne(w, &inventory.Cables[0])
	}
	var document rows.Document
	table := document.Table("cables", "cable", "end", "link", "vendor", "part", "serial", "metres", "temp_c", "rx_dbm", "raw_ber", "effective", "symbol", "findings")
	for i, cable := range inventory.Cables {
		number, link, found := rows.Number(i+1), linkOf(&cable), kinds(&cable)
		for _, end := range cable.Ends {
			dimmest := rows.None
			if len(end.RxPower) > 0 {
				dimmest = tenths(snapshot.DBm(slices.Min(end.RxPower)))
			}
			table.Add(number, rows.Text(end.String()), link, text(end.Vendor), text(end.Part), text(end.Serial), maybe(end.Length, measured), maybe(end.Temperature, tenths),
				dimmest, maybe(end.RawBER, rows.Ratio), maybe(end.EffectiveBER, rows.Ratio), maybe(end.SymbolBER, rows.Ratio), found)
			number, link, found = rows.Text(""), rows.Text(""), rows.Text("")
		}
	}
	return document.WriteText(w)
}

// tenths goes by way of an integer, which has no -0.
func tenths(value float64) rows.Value { return rows.Decimal(float64(int64(math.Round(10*value))) / 10) }

func linkOf(cable *diagnose.Cable) rows.Value {
	if cable.Rate != "" {
		return rows.Text(cable.Rate)
	}
	return text(cable.State)
}

func writeOne(w io.Writer, cable *diagnose.Cable) error {
	blocks := []rows.Row{{{Key: "state", Value: text(cable.State)}, {Key: "rate", Value: text(cable.Rate)}}}
	for _, f := range cable.Findings {
		blocks[0].Add(f.Severity.String(), rows.Text(fmt.Sprintf("%s: %s", f.Kind, f.Text)))
	}
	for _, end := range cable.Ends {
		blocks = append(blocks, slices.DeleteFunc(EndRow(&end), func(field rows.Field) bool { return field.Value.String() == rows.None.String() }))
	}
	return rows.WriteBlocks(w, slices.Values(blocks))
}
