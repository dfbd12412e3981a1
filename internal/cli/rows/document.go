package rows

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"pmdaib/internal/text/safetext"
)

// Document is an answer of single fields, tables and notes, shown in that order.
// Its keys are in snake case, and one that ends in _s is a rate. The zero value
// is empty and ready to use.
type Document struct {
	fields Row
	tables []*Table
	notes  []string
}

// Table is rows that have the same keys. Text shows its heading even if it has no rows.
type Table struct {
	key     string
	columns []string
	Rows    []Row
}

// Set adds a single field.
func (d *Document) Set(key string, value Value) { d.fields.Add(key, value) }

// Note adds a sentence for the reader.
func (d *Document) Note(format string, args ...any) {
	d.notes = append(d.notes, safetext.Terminal(fmt.Sprintf(format, args...)))
}

// Table adds an empty table.
func (d *Document) Table(key string, columns ...string) *Table {
	table := &Table{key: key, columns: columns}
	d.tables = append(d.tables, table)
	return table
}

// Add adds a row, which must have a value for each column.
func (t *Table) Add(values ...Value) {
	row := make(Row, len(t.columns))
	for i, key := range t.columns {
		row[i] = Field{key, values[i]}
	}
	t.Rows = append(t.Rows, row)
}

// WriteText prints the document in aligned columns.
func (d *Document) WriteText(w io.Writer) error {
	buffered := bufio.NewWriter(w)
	out := tabwriter.NewWriter(buffered, 0, 0, columnGap, ' ', 0)
	for _, field := range d.fields {
		fmt.Fprintf(out, "%s:\t%s\n", label(field.Key), field.Value)
	}
	for n, table := range d.tables {
		if n > 0 || len(d.fields) > 0 {
			fmt.Fprintln(out)
		}
		headings := make([]string, len(table.columns))
		for i, key := range table.columns {
			headings[i] = strings.ToUpper(label(key))
		}
		fmt.Fprintln(out, strings.Join(headings, "\t"))
		for _, row := range table.Rows {
			fmt.Fprintln(out, row.join("\t"))
		}
	}
	if len(d.notes) > 0 {
		fmt.Fprintf(out, "\n%s\n", strings.Join(d.notes, "\n"))
	}
	if err := out.Flush(); err != nil {
		return err
	}
	return buffered.Flush()
}

// label turns a key into words.
func label(key string) string {
	if unit, isRate := strings.CutSuffix(key, "_s"); isRate {
		key = unit + "/s"
	}
	return strings.ReplaceAll(key, "_", " ")
}

// WriteJSON prints one indented object, in which a table is an array of objects.
func (d *Document) WriteJSON(w io.Writer) error {
	whole := slices.Clone(d.fields)
	for _, table := range d.tables {
		whole.Add(table.key, List(table.Rows, Object))
	}
	if len(d.notes) > 0 {
		whole.Add("notes", List(d.notes, Text))
	}
	return WriteObject(w, whole)
}
