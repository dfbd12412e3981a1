package query

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
)

// A Document is an answer, described once for both of its forms.
type Document struct {
	fields []field
	tables []*table
	notes  []string
}

type field struct {
	key string
	cell
}

type table struct {
	key     string
	columns []string
	rows    [][]cell
}

// cell is one value, as text and as JSON.
type cell struct{ text, json string }

// none is a value that is missing, which is never shown as 0.
var none = cell{"-", "null"}

type integer interface {
	~int | ~int32 | ~uint8 | ~uint16 | ~uint32 | ~uint64
}

func number[T integer](n T) cell {
	digits := fmt.Sprintf("%d", n)
	return cell{digits, digits}
}

func decimal(n float64) cell {
	digits := strconv.FormatFloat(n, 'f', -1, 64)
	return cell{digits, digits}
}

func tenthsOfPercent[T integer](n T) cell {
	digits := fmt.Sprintf("%d.%d", n/10, n%10)
	return cell{digits + "%", digits}
}

func text(s string) cell {
	quoted, _ := json.Marshal(s) // a string always encodes
	return cell{s, string(quoted)}
}

func hex[T integer](n T) cell { return text(fmt.Sprintf("%#x", n)) }

func boolean(b bool) cell {
	if b {
		return cell{"yes", "true"}
	}
	return cell{"no", "false"}
}

func numbers(list []uint32) cell {
	digits := make([]string, len(list))
	for n, value := range list {
		digits[n] = number(value).text
	}
	return cell{strings.Join(digits, " "), "[" + strings.Join(digits, ",") + "]"}
}

// when returns the cell if it holds, and otherwise none.
func (c cell) when(holds bool) cell {
	if holds {
		return c
	}
	return none
}

func (d *Document) set(key string, value cell) { d.fields = append(d.fields, field{key, value}) }

func (d *Document) note(format string, args ...any) {
	d.notes = append(d.notes, fmt.Sprintf(format, args...))
}

func (d *Document) table(key string, columns ...string) *table {
	t := &table{key: key, columns: columns}
	d.tables = append(d.tables, t)
	return t
}

func (t *table) add(row ...cell) { t.rows = append(t.rows, row) }

// label turns a JSON key into words. A key that ends in _s is a rate.
func label(key string) string {
	if unit, isRate := strings.CutSuffix(key, "_s"); isRate {
		key = unit + "/s"
	}
	return strings.ReplaceAll(key, "_", " ")
}

// WriteText prints the fields, the tables and the notes, in aligned columns.
func (d *Document) WriteText(w io.Writer) error {
	buffered := bufio.NewWriter(w)
	out := tabwriter.NewWriter(buffered, 0, 0, 2, ' ', 0)
	for _, f := range d.fields {
		fmt.Fprintf(out, "%s:\t%s\n", label(f.key), f.text)
	}
	for n, t := range d.tables {
		if n > 0 || len(d.fields) > 0 {
			fmt.Fprintln(out)
		}
		texts := make([]string, len(t.columns))
		for column, key := range t.columns {
			texts[column] = strings.ToUpper(label(key))
		}
		fmt.Fprintln(out, strings.Join(texts, "\t"))
		for _, row := range t.rows {
			for column, value := range row {
				texts[column] = value.text
			}
			fmt.Fprintln(out, strings.Join(texts, "\t"))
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

// WriteJSON prints one object, in which a table is an array of objects.
func (d *Document) WriteJSON(w io.Writer) error {
	member := func(key, value string) string { return strconv.Quote(key) + ":" + value }
	var members []string
	for _, f := range d.fields {
		members = append(members, member(f.key, f.json))
	}
	for _, t := range d.tables {
		rows := make([]string, len(t.rows))
		for n, row := range t.rows {
			cells := make([]string, len(row))
			for column, value := range row {
				cells[column] = member(t.columns[column], value.json)
			}
			rows[n] = "{" + strings.Join(cells, ",") + "}"
		}
		members = append(members, member(t.key, "["+strings.Join(rows, ",")+"]"))
	}
	if len(d.notes) > 0 {
		notes, _ := json.Marshal(d.notes) // strings always encode
		members = append(members, member("notes", string(notes)))
	}
	var indented bytes.Buffer
	if err := json.Indent(&indented, []byte("{"+strings.Join(members, ",")+"}\n"), "", "  "); err != nil {
		return err
	}
	_, err := indented.WriteTo(w)
	return err
}
