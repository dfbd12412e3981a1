// Package textfile reads text that people write, whatever their editor did to
// it: a byte order mark, UTF-16 or other line endings make no difference.
package textfile

import (
	"bufio"
	"bytes"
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

const maxBlockSize = MaxLineLength + len("\r\n")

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
	// blocks hold whole lines, with "\n" for every ending. Growing one string
	// would need several times the file's size.
	blocks []string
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
	scanner := bufio.NewScanner(transform.NewReader(limited, unicode.BOMOverride(transform.Nop)))
	scanner.Split(wholeLines)
	scanner.Buffer(nil, maxBlockSize)
	var fault error
	// After a fault nothing more is kept, but the stream may yet prove too large.
	for number := 1; scanner.Scan(); {
		if fault == nil {
			block := strings.ReplaceAll(strings.ReplaceAll(scanner.Text(), "\r\n", "\n"), "\r", "\n")
			file.blocks, fault = append(file.blocks, block), file.checkBlock(number, block)
			number += strings.Count(block, "\n")
		}
	}
	switch {
	case scanner.Err() != nil:
		return nil, &Error{File: name, Cause: scanner.Err()}
	case limited.N == 0:
		return nil, file.Errorf(0, "%w: the limit is %s", ErrTooLarge, formatSize(maxSize))
	case fault != nil:
		return nil, fault
	}
	return file, nil
}

// wholeLines splits a stream into blocks of whole lines, or else into pieces of
// a line that is too long.
func wholeLines(data []byte, atEOF bool) (int, []byte, error) {
	settled := bytes.TrimSuffix(data, []byte("\r")) // "\n" may follow
	size := max(bytes.LastIndexByte(settled, '\n'), bytes.LastIndexByte(settled, '\r')) + 1
	if atEOF || size == 0 && len(data) == maxBlockSize {
		size = len(data)
	}
	if size == 0 {
		return 0, nil, nil
	}
	return size, data[:size], nil
}

// checkBlock checks a block that begins on a line of this number. Only the
// first line has room in it to be too long.
func (f *File) checkBlock(number int, block string) error {
	if before, _, found := strings.Cut(block, "\x00"); found {
		return f.Errorf(number+strings.Count(before, "\n"), "%w", ErrNotText)
	}
	if line, _, _ := strings.Cut(block, "\n"); len(line) > MaxLineLength {
		return f.Errorf(number, "line %w: the limit is %s", ErrTooLarge, formatSize(MaxLineLength))
	}
	return nil
}

// Lines yields each line, without its ending, and its number counted from 1.
// The lines share the file's memory: clone a part that outlives the rest.
func (f *File) Lines() iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		number := 0
		for _, block := range f.blocks {
			for line := range strings.Lines(block) {
				number++
				if !yield(number, strings.TrimSuffix(line, "\n")) {
					return
				}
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
