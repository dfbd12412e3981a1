// Package textfile reads text that people write, whatever their editor did to
// it: a byte order mark, UTF-16 or other line endings make no difference.
package textfile

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxLineLength is the longest line accepted, in bytes.
const MaxLineLength = 64 << 10

const pieceSize = 16 << 10

// Causes for refusing a whole file.
var (
	ErrTooLarge = errors.New("too large")
	ErrNotText  = errors.New("holds a NUL byte, so it is not text; save it as UTF-8")
)

// Error is a fault at one place in a file.
type Error struct {
	File  string
	Line  int // counted from 1; 0 for the file as a whole
	Cause error
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return fmt.Sprintf("%s: %v", e.File, e.Cause)
	}
	return fmt.Sprintf("%s:%d: %v", e.File, e.Line, e.Cause)
}

func (e *Error) Unwrap() error { return e.Cause }

// File is decoded text, held in memory.
type File struct {
	Name string
	text string // with "\n" for every line ending
}

// ReadFile reads the file at path. See [Read].
func ReadFile(path string, maxSize int64) (*File, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return Read(path, f, maxSize)
}

// Read decodes a stream, which name stands for in errors. It reads no further
// than maxSize bytes, and refuses binary data and lines over [MaxLineLength].
func Read(name string, r io.Reader, maxSize int64) (*File, error) {
	file := &File{Name: name}
	limited := &io.LimitedReader{R: r, N: maxSize + 1}
	pieces, err := readPieces(transform.NewReader(limited, unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return nil, &Error{File: name, Cause: err}
	}
	if limited.N == 0 {
		return nil, file.Errorf(0, "%w: the limit is %s", ErrTooLarge, formatSize(maxSize))
	}
	file.text = strings.ReplaceAll(strings.ReplaceAll(strings.Join(pieces, ""), "\r\n", "\n"), "\r", "\n")
	for number, line := range file.Lines() {
		if strings.Contains(line, "\x00") {
			return nil, file.Errorf(number, "%w", ErrNotText)
		}
		if len(line) > MaxLineLength {
			return nil, file.Errorf(number, "line %w: the limit is %s", ErrTooLarge, formatSize(MaxLineLength))
		}
	}
	return file, nil
}

// readPieces is io.ReadAll without the joining, which would double the memory
// that an endless stream takes before it is refused.
func readPieces(r io.Reader) ([]string, error) {
	var pieces []string
	buffer := make([]byte, pieceSize)
	for {
		size, err := io.ReadFull(r, buffer)
		pieces = append(pieces, string(buffer[:size]))
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return pieces, nil
		}
		if err != nil {
			return nil, err
		}
	}
}

// Text returns all of the file, with "\n" for every line ending.
func (f *File) Text() string { return f.text }

// Lines yields each line, without its ending, and its number counted from 1.
// The lines share the file's memory: clone a part that outlives the rest.
func (f *File) Lines() iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		number := 0
		for line := range strings.Lines(f.text) {
			number++
			if !yield(number, strings.TrimSuffix(line, "\n")) {
				return
			}
		}
	}
}

// Errorf describes a fault on a line of the file, or in all of it for line 0.
func (f *File) Errorf(line int, format string, args ...any) *Error {
	return &Error{File: f.Name, Line: line, Cause: fmt.Errorf(format, args...)}
}

func formatSize(size int64) string {
	switch {
	case size%(1<<20) == 0:
		return fmt.Sprintf("%d MiB", size>>20)
	case size%(1<<10) == 0:
		return fmt.Sprintf("%d KiB", size>>10)
	}
	return fmt.Sprintf("%d bytes", size)
}
