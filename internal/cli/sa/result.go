package sa

import (
	"bufio"
	"io"
)

// Result is the whole answer to a query.
type Result struct {
	output  output
	records [][]byte
}

// Len returns the number of records.
func (r *Result) Len() int { return len(r.records) }

// write decodes one record at a time, and has format append it to a buffer.
func (r *Result) write(w io.Writer, start, end string, format func(out []byte, index int, row []cell) []byte) error {
	const bufferSize = 64 << 10
	buffered := bufio.NewWriterSize(w, bufferSize)
	fields := r.output.record.fields
	row, out := make([]cell, len(fields)), []byte(start)
	for index, record := range r.records {
		for i, decode := range fields {
			row[i] = decode(record)
		}
		out = format(out, index, row)
		if _, err := buffered.Write(out); err != nil {
			return err
		}
		out = out[:0]
	}
	if _, err := buffered.Write(append(out, end...)); err != nil {
		return err
	}
	return buffered.Flush()
}

// WriteText prints the records for a person, or as CSV for the CSV types. No
// records print nothing.
func (r *Result) WriteText(w io.Writer) error {
	formats := [...]func([]byte, int, []cell) []byte{blocks: appendBlock, list: appendListed, csv: appendCSV}
	return r.write(w, "", "", formats[r.output.style])
}

// WriteJSON prints an array with an object for each record.
func (r *Result) WriteJSON(w io.Writer) error {
	return r.write(w, "[", "\n]\n", func(out []byte, index int, row []cell) []byte {
		if index > 0 {
			out = append(out, ',')
		}
		return appendObject(append(out, '\n'), row)
	})
}

func appendListed(out []byte, _ int, row []cell) []byte {
	return append(append(out, row[0].text...), '\n')
}

func appendBlock(out []byte, index int, row []cell) []byte {
	if index > 0 {
		out = append(out, '\n')
	}
	return appendLines(out, "", row)
}

func appendLines(out []byte, indent string, cells []cell) []byte {
	const gap = 2
	width := 0
	for _, c := range cells {
		width = max(width, len(c.name))
	}
	for _, c := range cells {
		if c.kind == absentCell {
			continue
		}
		if c.kind == tableCell && len(c.entries) == 0 {
			c.text = "none"
		}
		out = append(append(out, indent...), c.name...)
		if c.text != "" {
			for range width + gap - len(c.name) {
				out = append(out, ' ')
			}
		}
		out = append(append(out, c.text...), '\n')
		out = appendLines(out, "  ", c.entries)
	}
	return out
}

// appendCSV needs no quoting: the CSV types hold only numbers and names that
// this package makes up, never text from the fabric.
func appendCSV(out []byte, index int, row []cell) []byte {
	if index == 0 {
		for _, c := range row {
			out = append(append(out, c.name...), ',')
		}
		out[len(out)-1] = '\n'
	}
	for _, c := range row {
		out = append(append(out, c.text...), ',')
	}
	out[len(out)-1] = '\n'
	return out
}

func appendObject(out []byte, cells []cell) []byte {
	out = append(out, '{')
	start := len(out)
	for _, c := range cells {
		if c.kind == absentCell {
			continue
		}
		if len(out) > start {
			out = append(out, ',')
		}
		out = append(appendString(out, c.name), ':')
		switch c.kind {
		case numberCell:
			out = append(out, c.text...)
		case tableCell:
			out = appendObject(out, c.entries)
		default:
			out = appendString(out, c.text)
		}
	}
	return append(out, '}')
}

// appendString quotes text that is valid UTF-8 and free of control characters,
// as every cell's is.
func appendString(out []byte, text string) []byte {
	out = append(out, '"')
	for _, b := range []byte(text) {
		if b == '"' || b == '\\' {
			out = append(out, '\\')
		}
		out = append(out, b)
	}
	return append(out, '"')
}
