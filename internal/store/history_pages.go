package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"math"
	"slices"
)

// The layout of a bbolt file, whose numbers are in the host's byte order.
const (
	boltMagic, boltVersion = 0xed0cdaed, 2

	branchPage, leafPage, freelistPage = 0x01, 0x02, 0x10
	bucketElement                      = 0x01

	pageHeaderSize, elementSize, bucketHeaderSize, metaSize = 16, 16, 16, 64
	// deepest is far more levels than any real tree has.
	deepest = 32
)

var native = binary.NativeEndian

// boltMeta is the content of each of the first two pages.
type boltMeta struct {
	Magic, Version, PageSize, _                     uint32
	Root, _, Freelist, Pages, Transaction, Checksum uint64
}

// checkPages makes sure that a bbolt file is a tree, and that every page is
// either in it once or free. bbolt trusts its pages: a loop among them or a wild
// count exhausts the stack or the memory, from which Go cannot recover. Its own
// Tx.Check has the same trust, and faults in a goroutine that we cannot guard.
func checkPages(file io.ReaderAt, size int64) error {
	meta, err := newestMeta(file)
	if err == nil && (meta.Version != boltVersion || meta.Freelist == math.MaxUint64) {
		return ErrHistoryTooNew
	}
	if err == nil {
		err = checkTree(file, size, meta)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", errDamaged, err)
	}
	return nil
}

// newestMeta wants both copies whole. With one, bbolt might go back a transaction and not say so.
func newestMeta(file io.ReaderAt) (newest boltMeta, err error) {
	for page := range int64(2) {
		raw := make([]byte, metaSize)
		if _, err := file.ReadAt(raw, page*int64(newest.PageSize)+pageHeaderSize); err != nil {
			return newest, fmt.Errorf("reading its header: %w", err)
		}
		var meta boltMeta
		_, _ = binary.Decode(raw, native, &meta) // The sizes are the same.
		sum := fnv.New64a()
		sum.Write(raw[:metaSize-8])
		if meta.Magic != boltMagic || meta.Checksum != sum.Sum64() || meta.PageSize < pageHeaderSize+metaSize {
			return newest, errors.New("its header is not valid")
		}
		if meta.Transaction >= newest.Transaction {
			newest = meta
		}
	}
	return newest, nil
}

// pageCheck reads with system calls, which fail where a mapping would fault.
type pageCheck struct {
	file     io.ReaderAt
	pageSize uint64
	claimed  []bool
	buffers  [deepest][]byte // one for each level
}

func checkTree(file io.ReaderAt, size int64, meta boltMeta) error {
	c := pageCheck{file: file, pageSize: uint64(meta.PageSize)}
	if meta.Pages > uint64(size)/c.pageSize {
		return errors.New("its end is missing")
	}
	c.claimed = make([]bool, meta.Pages)
	if err := errors.Join(c.claim(0), c.claim(1), c.freelist(meta.Freelist)); err != nil {
		return err
	}
	if _, err := c.tree(meta.Root, 0); err != nil {
		return err
	}
	if lost := slices.Index(c.claimed, false); lost >= 0 {
		return fmt.Errorf("page %d is neither used nor free", lost)
	}
	return nil
}

func (c *pageCheck) claim(id uint64) error {
	if id >= uint64(len(c.claimed)) || c.claimed[id] {
		return fmt.Errorf("page %d is past the end, or is used twice", id)
	}
	c.claimed[id] = true
	return nil
}

// read claims and returns a page, together with those into which it overflows.
func (c *pageCheck) read(id uint64, depth int) ([]byte, error) {
	page := c.buffers[depth][:0]
	for next, last := id, id; next <= last; next++ {
		if err := c.claim(next); err != nil {
			return nil, err
		}
		start := len(page)
		page = slices.Grow(page, int(c.pageSize))[:start+int(c.pageSize)]
		if _, err := c.file.ReadAt(page[start:], int64(next*c.pageSize)); err != nil {
			return nil, err
		}
		if native.Uint64(page) != id {
			return nil, fmt.Errorf("page %d has been overwritten", id)
		}
		last = id + uint64(native.Uint32(page[12:]))
	}
	c.buffers[depth] = page
	return page, nil
}

func pageHeader(page []byte) (kind uint16, count uint64) {
	return native.Uint16(page[8:]), uint64(native.Uint16(page[10:]))
}

func (c *pageCheck) freelist(id uint64) error {
	page, err := c.read(id, 0)
	if err != nil {
		return err
	}
	kind, count := pageHeader(page)
	ids := page[pageHeaderSize:]
	if count == math.MaxUint16 { // The real count did not fit in the header.
		count, ids = native.Uint64(ids), ids[8:]
	}
	if kind != freelistPage || count > uint64(len(ids)/8) {
		return errors.New("its list of free pages is not valid")
	}
	for i := range count {
		if err := c.claim(native.Uint64(ids[8*i:])); err != nil {
			return err
		}
	}
	return nil
}

// tree checks a page and all below it. The first key that it returns holds until the next call.
func (c *pageCheck) tree(id uint64, depth int) (first []byte, err error) {
	if depth >= deepest {
		return nil, errors.New("its tree is too deep")
	}
	page, err := c.read(id, depth)
	if err != nil {
		return nil, err
	}
	return c.elements(page, depth)
}

func (c *pageCheck) elements(page []byte, depth int) (first []byte, err error) {
	kind, count := pageHeader(page)
	if kind != leafPage && (kind != branchPage || count == 0) || pageHeaderSize+count*elementSize > uint64(len(page)) {
		return nil, errors.New("a page has no valid header")
	}
	if !countAgrees(page[pageHeaderSize:], kind, count) {
		return nil, errors.New("a page has the wrong count of records")
	}
	check := c.leafElement
	if kind == branchPage {
		check = c.branchElement
	}
	var previous []byte
	for i := range count {
		key, err := check(page[pageHeaderSize+i*elementSize:], depth)
		if err != nil {
			return nil, err
		}
		if bytes.Compare(previous, key) >= 0 {
			return nil, errors.New("its keys are out of order")
		}
		if i == 0 {
			first = key
		}
		previous = key
	}
	return first, nil
}

// countAgrees catches a count that would hide records. The first key follows the last element at once.
func countAgrees(elements []byte, kind uint16, count uint64) bool {
	switch {
	case count == 0:
		return len(bytes.TrimLeft(elements, "\x00")) == 0
	case kind == leafPage:
		return uint64(native.Uint32(elements[4:])) == count*elementSize
	default:
		return uint64(native.Uint32(elements)) == count*elementSize
	}
}

var errPastPage = errors.New("a record runs past its page")

// branchElement is given the page from the element on, as offsets count from there.
func (c *pageCheck) branchElement(element []byte, depth int) ([]byte, error) {
	start := uint64(native.Uint32(element))
	end := start + uint64(native.Uint32(element[4:]))
	if end > uint64(len(element)) {
		return nil, errPastPage
	}
	first, err := c.tree(native.Uint64(element[8:]), depth+1)
	if err == nil && !bytes.Equal(first, element[start:end]) {
		err = errors.New("a branch leads to the wrong page")
	}
	return element[start:end], err
}

func (c *pageCheck) leafElement(element []byte, depth int) (key []byte, err error) {
	start := uint64(native.Uint32(element[4:]))
	middle := start + uint64(native.Uint32(element[8:]))
	end := middle + uint64(native.Uint32(element[12:]))
	if end > uint64(len(element)) {
		return nil, errPastPage
	}
	if native.Uint32(element)&bucketElement != 0 {
		err = c.bucket(element[middle:end], depth+1)
	}
	return element[start:middle], err
}

// bucket checks either the tree that a bucket names, or the one small leaf that it holds inline.
func (c *pageCheck) bucket(value []byte, depth int) (err error) {
	switch {
	case len(value) == bucketHeaderSize:
		_, err = c.tree(native.Uint64(value), depth)
	case len(value) >= bucketHeaderSize+pageHeaderSize && native.Uint64(value) == 0 && depth < deepest:
		_, err = c.elements(value[bucketHeaderSize:], depth)
	default:
		err = errors.New("a bucket has no valid header")
	}
	return err
}
