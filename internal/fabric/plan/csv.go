package plan

import (
	"encoding/csv"
	"errors"
	"io"
	"strings"

	"pmdaib/internal/text/textfile"
)

func newCSVReader(text string, separator rune) *csv.Reader {
	reader := csv.NewReader(strings.NewReader(text))
	reader.Comma, reader.FieldsPerRecord, reader.ReuseRecord = separator, -1, true
	reader.TrimLeadingSpace = separator != '\t' // It would swallow empty cells.
	return reader
}

// findSeparator returns the one with which some early row is a header.
func findSeparator(text string) (separator rune, found bool) {
	const headSize = 4 * textfile.MaxLineLength
	for _, separator := range ",;\t|" {
		reader := newCSVReader(text[:min(len(text), headSize)], separator)
		for t := new(table); !t.hopeless(); {
			row, err := reader.Read()
			if errors.Is(err, io.EOF) || t.addRow(position{}, row) != nil {
				break
			}
			if t.hasHeader {
				return separator, true
			}
		}
	}
	return 0, false
}

func (b *builder) readCSV(text string, separator rune) error {
	t, reader := table{builder: b}, newCSVReader(text, separator)
	for {
		start := reader.InputOffset()
		row, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return nil
		}
		var at position
		if fault, failed := errors.AsType[*csv.ParseError](err); failed {
			at.line = fault.StartLine
		} else {
			at.line, _ = reader.FieldPos(0)
		}
		// A quotation mark inside a note is harmless. The whole file is not read
		// so leniently, because one that is left open would swallow the cables after it.
		if errors.Is(err, csv.ErrBareQuote) {
			lenient := newCSVReader(text[start:reader.InputOffset()], separator)
			lenient.LazyQuotes = true
			row, err = lenient.Read()
		}
		if err != nil && t.hasHeader { // A title may hold anything.
			return b.errorf(at, "a quotation mark is not closed at the end of its cell")
		}
		if err := t.addRow(at, row); err != nil {
			return err
		}
	}
}
