package sa

import (
	"io"

	"pmdaib/internal/cli/rows"
)

// Result is the whole answer to a query. It is not safe for concurrent use.
type Result struct {
	output  output
	records [][]byte
}

// Len returns the number of records.
func (r *Result) Len() int { return len(r.records) }

// decoded yields one record at a time, always in the same row.
func (r *Result) decoded(yield func(rows.Row) bool) {
	fields := r.output.record.fields
	row := make(rows.Row, len(fields))
	for i, field := range fields {
		row[i].Key = field.name
	}
	for _, record := range r.records {
		for i, field := range fields {
			row[i].Value = field.decode(record)
		}
		if !yield(row) {
			return
		}
	}
}

// WriteText prints the records for a person, or as CSV for the CSV types. No
// records print nothing.
func (r *Result) WriteText(w io.Writer) error {
	switch r.output.style {
	case list:
		return rows.WriteLines(w, r.decoded)
	case csv:
		return rows.WriteCSV(w, r.decoded)
	}
	return rows.WriteBlocks(w, r.decoded)
}

// WriteJSON prints an array with an object for each record.
func (r *Result) WriteJSON(w io.Writer) error { return rows.WriteJSON(w, r.decoded) }
