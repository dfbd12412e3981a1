package rows

import (
	"encoding/csv"
	"io"
	"iter"
	"strings"
	"unicode/utf8"
)

// formulaSigns begin a formula in a spreadsheet. Some also take the full-width forms.
const formulaSigns = "=+-@＝＋－＠"

// WriteCSV prints the first row's keys, and then a line for each row. The rows
// must all have the same keys. No rows print nothing.
func WriteCSV(w io.Writer, rows iter.Seq[Row]) error {
	out := csv.NewWriter(w)
	var cells []string
	for row := range rows {
		if cells == nil {
			for _, field := range row {
				cells = append(cells, field.Key)
			}
			if err := out.Write(cells); err != nil {
				return err
			}
		}
		cells = cells[:0]
		for _, field := range row {
			cells = append(cells, field.Value.csvCell())
		}
		if err := out.Write(cells); err != nil {
			return err
		}
	}
	out.Flush()
	return out.Error()
}

func (v Value) csvCell() string {
	switch v.kind {
	case absentKind, noneKind:
		return ""
	case numberKind, percentKind, timeKind:
		return v.text
	}
	return withoutFormulas(v.String())
}

// withoutFormulas also minds the spreadsheets of those countries where a semicolon starts a cell.
func withoutFormulas(text string) string {
	if cell, rest, found := strings.Cut(text, ";"); found {
		return withoutFormulas(cell) + ";" + withoutFormulas(rest)
	}
	first, _ := utf8.DecodeRuneInString(strings.TrimLeft(text, ` "`))
	if strings.ContainsRune(formulaSigns, first) {
		return "'" + text // the apostrophe makes a spreadsheet take the rest as text
	}
	return text
}
