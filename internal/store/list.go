package store

import (
	"bufio"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"slices"
	"sync"

	"github.com/klauspost/compress/gzip"

	"pmdaib/internal/fabric"
)

// list is a kind of file: its header and then, compressed by gzip for the sake of
// its checksum, one gob-encoded item after another. gob matches fields by name, so
// a field may be added to an item, but none may be renamed or change its meaning.
// No field may be a map, for which gob allocates whatever size a damaged file gives.
type list[T any] struct {
	header string
	// most and mostBytes bound what a file may unpack to.
	most      int
	mostBytes int64
}

func (l list[T]) save(path string, items iter.Seq[*T]) error {
	return replace(path, func(w io.Writer) error { return l.write(w, items) })
}

// packers spares each small batch of the journal a new writer, which takes 300 kB.
var packers = sync.Pool{New: func() any {
	packer, _ := gzip.NewWriterLevel(nil, gzip.NoCompression) // The level is valid.
	return packer
}}

func (l list[T]) write(w io.Writer, items iter.Seq[*T]) error {
	out := bufio.NewWriter(w)
	_, _ = out.WriteString(l.header) // Flush returns any error.
	packed := packers.Get().(*gzip.Writer)
	defer packers.Put(packed)
	packed.Reset(out)
	encoder := gob.NewEncoder(packed)
	for item := range items {
		if err := encoder.Encode(item); err != nil {
			return err
		}
	}
	return errors.Join(packed.Close(), out.Flush())
}

// each yields the items of a slice for save, without copying them.
func each[T any](items []T) iter.Seq[*T] {
	return func(yield func(*T) bool) {
		for i := range items {
			if !yield(&items[i]) {
				return
			}
		}
	}
}

func (l list[T]) load(path string) ([]T, error) { return load(path, l.read) }

// load reads a file that need not exist. One that cannot be
// understood is kept with .damaged after its name, since a save would destroy it.
func load[Content any](path string, read func(io.Reader) (Content, error)) (none Content, _ error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return none, nil
	}
	if err != nil {
		return none, err
	}
	defer file.Close()
	content, err := read(file)
	if err != nil {
		kept, keepErr := keepDamaged(path)
		return none, errors.Join(fmt.Errorf("%s is damaged, and is kept as %s: %w", path, kept, err), keepErr)
	}
	return content, nil
}

func (l list[T]) read(file io.Reader) (items []T, err error) {
	err = l.scan(file, func(item *T) error {
		if len(items) == cap(items) {
			items = slices.Grow(items, len(items)) // append would copy a long list five times over.
		}
		items = append(items, *item)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return items, nil
}

// scan hands over each item as it is read. None is to be believed if it then fails.
func (l list[T]) scan(file io.Reader, take func(*T) error) error {
	in := bufio.NewReader(file)
	if header, _ := in.ReadSlice('\n'); string(header) != l.header {
		return fmt.Errorf("it does not start with %q", l.header)
	}
	packed, err := gzip.NewReader(in)
	if err != nil {
		return err
	}
	// One byte more shows whether the end is the file's own, with its checksum, or the limit's.
	limited := &io.LimitedReader{R: packed, N: l.mostBytes + 1}
	decoder := gob.NewDecoder(limited)
	for range l.most + 1 {
		var item T
		switch err := decoder.Decode(&item); {
		case limited.N == 0:
			return fabric.ErrTooLarge
		case errors.Is(err, io.EOF):
			// gob also gives EOF for some damage within an item, so the checksum has yet to be reached.
			_, err = io.Copy(io.Discard, limited)
			if err == nil && limited.N == 0 {
				err = fabric.ErrTooLarge
			}
			return err
		case err != nil:
			return err
		}
		if err := take(&item); err != nil {
			return err
		}
	}
	return fabric.ErrTooLarge
}
