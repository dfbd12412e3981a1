package sa

import (
	"io"
	"iter"
	"slices"

	"pmdaib/internal/cli/rows"
)

// Result is the whole answer to a query. It is not safe for concurrent use.
type Result struct {
	style style
	count int
	rows  iter.Seq[rows.Row]
	notes []string
}

func resultOfRows(all []rows.Row) *Result { return &Result{count: len(all), rows: slices.Values(all)} }

// resultOfRecords decodes one record at a time as it is printed, always into the same row.
func resultOfRecords(output output, records [][]byte) *Result {
	fields := output.record.fields
	row := make(rows.Row, len(fields))
	for i, field := range fields {
		row[i].Key = field.name
	}
	return &Result{style: output.style, count: len(records), rows: func(yield func(rows.Row) bool) {
		for _, record := range records {
			for i, field := range fields {
				row[i].Value = field.decode(record)
			}
			if !yield(row) {
				return
			}
		}
	}}
}

// Len returns the number of records.
func (r *Result) Len() int { return r.count }

// Notes returns sentences about what the answer lacks.
func (r *Result) Notes() []string { return r.notes }

// WriteText prints the records for a person, or as CSV for the CSV types. No
// records print nothing.
func (r *Result) WriteText(w io.Writer) error {
	switch r.style {
	case list:
		return rows.WriteLines(w, r.rows)
	case csv:
		return rows.WriteCSV(w, r.rows)
	}
	return rows.WriteBlocks(w, r.rows)
}

// WriteJSON prints an array with an object for each record.
func (r *Result) WriteJSON(w io.Writer) error { return rows.WriteJSON(w, r.rows) }
