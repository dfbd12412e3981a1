package fabric

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"pmdaib/internal/text/textfile"
)

// Limits on ibdiagnet's db_csv. Most of it is tables of counters, so it is read
// as a stream, and only the topology is kept. It takes about 2 KiB for each port.
const (
	MaxDBCSVSize  = 1 << 30
	maxDBCSVLines = 1 << 25
	maxTableRows  = MaxPorts + MaxNodes // of a table that is read
)

var errDBCSVTooLarge = fmt.Errorf("%w: the limit for a db_csv is %d GiB or %d lines; use the .ibnetdiscover file of the same run",
	textfile.ErrTooLarge, MaxDBCSVSize>>30, maxDBCSVLines)

// Each table is a START_NAME line, a header, the rows and an END_NAME line.
var (
	tableStart = pattern(`(?im)(?:^|\r)[ \t"]*START_(\w+)[ \t",;]*(?:$|\r)`)
	tableEnd   = pattern(`(?i)^[ \t"]*END_(\w+)[ \t",;]*$`)
)

func decoded(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// isDBCSV reports whether a table begins within the first bytes of a file.
func isDBCSV(head []byte) bool {
	text, _ := io.ReadAll(decoded(bytes.NewReader(head)))
	return tableStart().Match(text)
}

// dbcsvReader follows the tables of a db_csv, and hands the rows of those in
// dbcsvTables to their readers.
type dbcsvReader struct {
	*builder
	seen map[*dbcsvTable]bool

	table *dbcsvTable // nil outside the tables that are read
	row   *csvRow     // nil until the table's header
	rows  int
}

// readDBCSV reads a db_csv from in. source is the reader beneath, which may know its size.
func readDBCSV(name string, in, source io.Reader) (*Topology, error) {
	fault := func(line int, cause error) error { return &textfile.Error{File: name, Line: line, Cause: cause} }
	if file, ok := source.(fs.File); ok {
		if info, err := file.Stat(); err == nil && info.Size() > MaxDBCSVSize {
			return nil, fault(0, errDBCSVTooLarge)
		}
	}
	d := dbcsvReader{builder: newBuilder(FromFile), seen: map[*dbcsvTable]bool{}}
	limited := &io.LimitedReader{R: in, N: MaxDBCSVSize + 1}
	lines := bufio.NewScanner(decoded(limited))
	lines.Buffer(make([]byte, textfile.MaxLineLength), textfile.MaxLineLength)
	lines.Split(scanLines)
	number := 0
	for lines.Scan() {
		number++
		if limited.N == 0 || number > maxDBCSVLines {
			return nil, fault(0, errDBCSVTooLarge)
		}
		if err := d.readLine(bytes.TrimSpace(lines.Bytes())); err != nil {
			return nil, fault(number, err)
		}
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return nil, fault(number+1, fmt.Errorf("line %w: the limit is %d KiB", textfile.ErrTooLarge, textfile.MaxLineLength>>10))
	case err != nil:
		return nil, fault(0, err)
	}
	if err := d.checkWhole(); err != nil {
		return nil, fault(0, err)
	}
	return d.finishDBCSV(), nil
}

// scanLines is [bufio.ScanLines], but a carriage return alone ends a line too.
func scanLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	end := bytes.IndexAny(data, "\r\n")
	if end >= 0 && end+1 < len(data) && data[end] == '\r' && data[end+1] != '\n' {
		return end + 1, data[:end], nil
	}
	return bufio.ScanLines(data, atEOF)
}

// markedTable returns the name of the table that a line starts or ends, or "".
func markedTable(mark func() *regexp.Regexp, line []byte) string {
	// Nearly every line is a row, and this spares those the cost of a match.
	if bytes.IndexByte(line[:min(len(line), len(`"START_`))], '_') < 0 {
		return ""
	}
	if match := mark().FindSubmatch(line); match != nil {
		return strings.ToUpper(string(match[1]))
	}
	return ""
}

func (d *dbcsvReader) readLine(line []byte) error {
	started := markedTable(tableStart, line)
	switch {
	case d.table == nil:
		return d.startTable(started)
	case started != "":
		return fmt.Errorf("a table starts before END_%s; are lines missing?", d.table.name)
	case markedTable(tableEnd, line) == d.table.name:
		d.table = nil
		return nil
	case len(bytes.Trim(line, ",;\t ")) == 0 || line[0] == '#':
		return nil
	}
	return d.readRow(string(line))
}

func (d *dbcsvReader) startTable(name string) error {
	if name == "" {
		return nil
	}
	i := slices.IndexFunc(dbcsvTables, func(table *dbcsvTable) bool { return table.name == name })
	switch {
	case i < 0:
		return nil
	case d.seen[dbcsvTables[i]]:
		return fmt.Errorf("a second %s table starts here; keep one run of ibdiagnet in a file", name)
	}
	d.table, d.row, d.rows = dbcsvTables[i], nil, 0
	d.seen[d.table] = true
	return nil
}

func (d *dbcsvReader) readRow(line string) (err error) {
	if d.row == nil {
		d.row, err = newCSVRow(line, d.table.columns)
		return err
	}
	d.rows++
	if d.rows > maxTableRows {
		return errTooLarge()
	}
	if err := d.row.load(line); err != nil {
		return err
	}
	err = d.table.read(d.builder, d.row)
	// A bad field reads as 0, which may well have caused the other error.
	return cmp.Or(d.row.err, err)
}

func (d *dbcsvReader) checkWhole() error {
	if d.table != nil {
		return fmt.Errorf("the file ends before END_%s; is it cut short?", d.table.name)
	}
	for _, table := range dbcsvTables {
		if table.required && !d.seen[table] {
			return fmt.Errorf("this db_csv has no %s table; is it cut short?", table.name)
		}
	}
	if len(d.topology.Nodes) == 0 {
		return errors.New("this db_csv lists no node")
	}
	return nil
}
