package fabric

import (
	"bufio"
	"encoding/csv"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"pmdaib/mad"
)

// csvRow gives the fields of one row of a table by the names of their columns.
// It keeps the first fault in err, and gives zeros for whatever is at fault.
type csvRow struct {
	columns   map[string]int // by name, in lower case
	width     int
	separator string
	fields    []string
	err       error

	buffer *bufio.Reader // Every row's csv.Reader shares this one.
}

// newCSVRow reads a table's header. A spreadsheet may have changed its commas.
func newCSVRow(header string, required []string) (*csvRow, error) {
	row := &csvRow{columns: map[string]int{}, separator: ",", buffer: bufio.NewReader(nil)}
	if at := strings.IndexAny(header, ",;\t"); at >= 0 {
		row.separator = header[at : at+1]
	}
	names := row.split(header)
	for i, name := range names {
		row.columns[strings.ToLower(strings.TrimSpace(name))] = i
	}
	row.width = len(names)
	for _, name := range required {
		if !row.has(name) {
			return nil, fmt.Errorf("the table has no %s column", name)
		}
	}
	return row, nil
}

// split reads each line alone, so that a stray quote cannot swallow the next.
func (r *csvRow) split(line string) []string {
	r.buffer.Reset(strings.NewReader(line))
	reader := csv.NewReader(r.buffer)
	reader.Comma, reader.LazyQuotes, reader.TrimLeadingSpace = rune(r.separator[0]), true, r.separator != "\t"
	fields, _ := reader.Read() // With lazy quotes, only an empty line fails.
	// A spreadsheet pads every row to the length of the longest.
	for len(fields) > r.width && strings.TrimSpace(fields[len(fields)-1]) == "" {
		fields = fields[:len(fields)-1]
	}
	return fields
}

// load makes a line the current row.
func (r *csvRow) load(line string) error {
	r.fields = r.split(line)
	// A node chooses its description, and quotes within it may not be escaped.
	if before, text, after, quoted := splitAtName(line); quoted && len(r.fields) != r.width && before.atEnd() {
		r.fields = slices.Concat([]string{text}, strings.Split(after.rest, r.separator)[1:])
	}
	if len(r.fields) != r.width {
		return fmt.Errorf("the row has %d fields, but the table has %d columns; is the line cut short?", len(r.fields), r.width)
	}
	return nil
}

func (r *csvRow) has(column string) bool {
	_, found := r.columns[strings.ToLower(column)]
	return found
}

// text returns a field as it stands, or "" if the table lacks the column.
func (r *csvRow) text(column string) string {
	if i, found := r.columns[strings.ToLower(column)]; found {
		return r.fields[i]
	}
	return ""
}

// number returns a decimal or 0x number of so many bits, or 0 if the table
// lacks the column or ibdiagnet marks the value as missing.
func (r *csvRow) number(column string, bits int) uint64 {
	text := strings.ToLower(strings.TrimSpace(r.text(column)))
	if !r.has(column) || text == "n/a" || text == "-1" {
		return 0
	}
	base := 10
	digits, isHex := strings.CutPrefix(text, "0x")
	if isHex {
		base = 16
	}
	value, err := strconv.ParseUint(digits, base, bits)
	if err != nil {
		if r.err == nil {
			r.err = fmt.Errorf("%s wants a number of %d bits; got %.40q", column, bits, r.text(column))
		}
		return 0
	}
	return value
}

func (r *csvRow) uint8(column string) uint8   { return uint8(r.number(column, 8)) }
func (r *csvRow) guid(column string) mad.GUID { return mad.GUID(r.number(column, 64)) }
