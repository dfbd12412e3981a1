package rows

import (
	"io"
	"iter"
)

// columnGap is the least number of spaces between two columns.
const columnGap = 2

const spaces = "                                "

// WriteLines prints each row's values on one line, without their keys.
func WriteLines(w io.Writer, rows iter.Seq[Row]) error {
	return stream(w, rows, "", "", "", func(out []byte, row Row) []byte {
		return append(append(out, row.join(" ")...), '\n')
	})
}

// WriteBlocks prints a line for each field, and a blank line between rows.
func WriteBlocks(w io.Writer, rows iter.Seq[Row]) error {
	return stream(w, rows, "", "\n", "", func(out []byte, row Row) []byte { return appendBlock(out, "", row) })
}

func appendBlock(out []byte, indent string, row Row) []byte {
	width := 0
	for i := range row {
		width = max(width, len(row[i].Key))
	}
	for i := range row {
		field := &row[i]
		var text string
		var nested Row
		switch value := &field.Value; {
		case value.kind == absentKind:
			continue
		case value.kind != objectKind:
			text = value.String()
		case len(value.parts) == 0:
			text = "none"
		default:
			nested = value.parts
		}
		out = append(append(out, indent...), field.Key...)
		if text != "" {
			for gap := width + columnGap - len(field.Key); gap > 0; gap -= len(spaces) {
				out = append(out, spaces[:min(gap, len(spaces))]...)
			}
		}
		out = append(append(out, text...), '\n')
		if nested != nil {
			out = appendBlock(out, indent+"  ", nested)
		}
	}
	return out
}
