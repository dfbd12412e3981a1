package plan

import (
	"archive/zip"
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/thedatashed/xlsxreader"

	"pmdaib/internal/text/textfile"
)

// Limits on a workbook, beyond its size. Columns further right are not looked at.
const (
	maxParts   = 4096
	maxColumns = 256
)

// readWorkbook takes the cables of every sheet that has a header. The others hold notes.
func (b *builder) readWorkbook(r io.Reader) error {
	packed, err := io.ReadAll(io.LimitReader(r, MaxSize+1))
	if err != nil {
		return &textfile.Error{File: b.Path, Cause: err}
	}
	if len(packed) > MaxSize {
		return &textfile.Error{File: b.Path, Cause: fmt.Errorf("%w: the limit is %d MiB", textfile.ErrTooLarge, MaxSize>>20)}
	}
	book, err := openWorkbook(packed)
	if errors.Is(err, textfile.ErrTooLarge) {
		return &textfile.Error{File: b.Path, Cause: err}
	}
	if err != nil {
		return b.errorf(position{}, "this is no sound .xlsx workbook; save it again as one, or as CSV: %.200v", err)
	}
	anyHeader := false
	for _, sheet := range book.Sheets {
		t := table{builder: b}
		if err := t.readSheet(sheet, book.ReadRows(sheet)); err != nil {
			return err
		}
		if !t.hasHeader && t.nearHeader.line != 0 { // Its cables would go unchecked.
			return b.errorf(t.nearHeader, "this header lacks a column; it must name a device and a port for each end, as StartDevice,StartPort,EndDevice,EndPort does")
		}
		anyHeader = anyHeader || t.hasHeader
	}
	if !anyHeader {
		return b.errorf(position{}, noHeader)
	}
	return nil
}

// readSheet takes every row even after a fault, since only that ends the library's goroutine.
func (t *table) readSheet(sheet string, rows <-chan xlsxreader.Row) (err error) {
	var cells []string
	for row := range rows {
		at := position{sheet, row.Index}
		switch {
		case err != nil || t.hopeless():
		case row.Error != nil:
			err = t.errorf(at, "%.200v", row.Error)
		default:
			cells = spread(cells[:0], row.Cells)
			err = t.addRow(at, cells)
		}
	}
	return err
}

// spread puts each cell in its column, since a sheet leaves out the empty ones.
func spread(row []string, cells []xlsxreader.Cell) []string {
	for _, cell := range cells {
		column := max(cell.ColumnIndex(), len(row))
		if column >= maxColumns {
			break
		}
		row = append(append(row, make([]string, column-len(row))...), cell.Value)
	}
	return row
}

func openWorkbook(packed []byte) (*xlsxreader.XlsxFile, error) {
	archive, err := zip.NewReader(bytes.NewReader(packed), int64(len(packed)))
	if err != nil {
		return nil, err
	}
	if len(archive.File) > maxParts {
		return nil, fmt.Errorf("%w: the limit is %d parts", textfile.ErrTooLarge, maxParts)
	}
	// These sizes can be trusted, since package zip fails a part that outgrows its own.
	var size uint64
	for _, part := range archive.File {
		size += min(part.UncompressedSize64, MaxUnpackedSize+1)
	}
	if size > MaxUnpackedSize {
		return nil, fmt.Errorf("%w: the limit is %d MiB once unpacked; save it as CSV", textfile.ErrTooLarge, MaxUnpackedSize>>20)
	}
	for _, part := range archive.File {
		if !strings.HasSuffix(part.Name, ".xml") {
			continue
		}
		if err := vetPart(part); err != nil {
			return nil, fmt.Errorf("%s: %w", part.Name, err)
		}
	}
	return xlsxreader.NewReaderZip(archive)
}

// vetPart finds the damage that the library does not. It takes a broken sheet
// for a short one, and it panics at a false count of strings or a negative index of one.
func vetPart(part *zip.File) error {
	content, err := part.Open()
	if err != nil {
		return err
	}
	defer content.Close()
	decoder := xml.NewDecoder(content)
	for depth, inIndex := 0, false; ; {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		switch token := token.(type) {
		case xml.StartElement:
			depth++
			if token.Name.Local == "c" {
				inIndex = attribute(token, "t") == "s"
			}
			if depth == 1 && !isSoundCount(attribute(token, "count")) {
				return errors.New("the count of strings is impossible")
			}
		case xml.EndElement:
			depth--
		case xml.CharData:
			if inIndex && bytes.HasPrefix(token, []byte("-")) {
				return errors.New("a cell refers to a string that cannot exist")
			}
		}
	}
}

func isSoundCount(text string) bool {
	const smallestCell = len(`<c t="s"><v>0</v></c>`)
	count, err := strconv.Atoi(text)
	return err != nil || count >= 0 && count <= MaxUnpackedSize/smallestCell
}

func attribute(element xml.StartElement, name string) (value string) {
	for _, attr := range element.Attr {
		if attr.Name.Local == name {
			value = attr.Value
		}
	}
	return value
}
