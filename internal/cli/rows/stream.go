package rows

import (
	"bufio"
	"io"
	"iter"
)

const streamBufferSize = 64 << 10

// stream prints rows as they come, so that a long answer is never held whole.
func stream(w io.Writer, rows iter.Seq[Row], start, separator, end string, appendRow func([]byte, Row) []byte) error {
	out := bufio.NewWriterSize(w, streamBufferSize)
	_, _ = out.WriteString(start) // the writer keeps its first error for Flush
	var text []byte
	for row := range rows {
		text = appendRow(text, row)
		if _, err := out.Write(text); err != nil {
			return err
		}
		text = append(text[:0], separator...)
	}
	_, _ = out.WriteString(end)
	return out.Flush()
}
