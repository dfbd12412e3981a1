// Package plan reads cabling plans, which say by name what should be plugged
// into what, and sets them and a baseline against a topology.
//
// Nothing changes a [Plan] once it is loaded, so any number of goroutines may use one.
package plan

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"

	"pmdaib/internal/fabric"
	"pmdaib/internal/text/safetext"
	"pmdaib/internal/text/textfile"
)

// Limits on one plan. A cable takes about 60 bytes as CSV, and 400 in an unpacked workbook.
const (
	MaxSize         = 32 << 20
	MaxUnpackedSize = 128 << 20
	MaxCables       = fabric.MaxPorts / 2
	maxCellLength   = 256
)

// Plan is the cables that one file asks for.
type Plan struct {
	// Path is the file that the plan came from.
	Path   string
	cables []cable
	spares []end
}

// Cables returns the number of cables. One that is listed from both ends counts once.
func (p *Plan) Cables() int { return len(p.cables) }

type cable struct {
	ends [2]end
	at   position
}

// position is a line of a text file, or a row of a sheet.
type position struct {
	sheet string
	line  int
}

func (p position) String() string {
	if p.sheet == "" {
		return "line " + strconv.Itoa(p.line)
	}
	return fmt.Sprintf("row %d of sheet %.40q", p.line, p.sheet)
}

// errorf describes a fault at a position, in words that are safe to print.
func (p *Plan) errorf(at position, format string, args ...any) error {
	text := safetext.Terminal(fmt.Sprintf(format, args...))
	if at.sheet != "" {
		return &textfile.Error{File: p.Path, Cause: fmt.Errorf("%v: %s", at, text)}
	}
	return &textfile.Error{File: p.Path, Line: at.line, Cause: errors.New(text)}
}

// Load reads a CSV file, an .xlsx workbook or ibdm's .topo. The content tells
// them apart. A fault in the content is a [*textfile.Error].
func Load(path string) (*Plan, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return Read(path, file)
}

// Read is [Load] for a stream, which name stands for in errors.
func Read(name string, r io.Reader) (*Plan, error) {
	b := &builder{Plan: &Plan{Path: name}, used: map[endKey]int{}}
	in := bufio.NewReader(r)
	head, _ := in.Peek(4) // The next read meets the same error.
	var err error
	switch {
	case bytes.Equal(head, []byte("PK\x03\x04")):
		err = b.readWorkbook(in)
	case bytes.Equal(head, []byte("\xd0\xcf\x11\xe0")):
		err = b.errorf(position{}, "this is an .xls workbook, or one with a password; save it as plain .xlsx or as CSV")
	default:
		err = b.readText(in)
	}
	if err != nil {
		return nil, err
	}
	if len(b.cables) == 0 {
		return nil, b.errorf(position{}, "the plan holds no cable")
	}
	return b.Plan, nil
}

// builder is a plan while it is being read.
type builder struct {
	*Plan
	used map[endKey]int // the index of the cable in each port
}

func (b *builder) readText(r io.Reader) error {
	file, err := textfile.Read(b.Path, r, MaxSize)
	if err != nil {
		return err
	}
	text := file.Text()
	if separator, found := findSeparator(text); found {
		return b.readCSV(text, separator)
	}
	if isTopo(file) {
		return b.readTopo(file)
	}
	return b.errorf(position{}, "%s, nor is this an ibdm .topo file", noHeader)
}

// add takes a cable as a device and a port for each end.
func (b *builder) add(at position, cells [4]string) error {
	added := cable{at: at}
	for side := range added.ends {
		parsed, err := parseEnd(cells[2*side], cells[2*side+1])
		if err != nil {
			return b.errorf(at, "%v", err)
		}
		added.ends[side] = parsed
	}
	if added.ends[0].endKey == added.ends[1].endKey {
		return b.errorf(at, "%v is cabled to itself", &added.ends[0])
	}
	for side := range added.ends {
		near, far := &added.ends[side], &added.ends[1-side]
		index, taken := b.used[near.endKey]
		if !taken {
			continue
		}
		earlier := &b.cables[index]
		other := &earlier.ends[0]
		if other.endKey == near.endKey {
			other = &earlier.ends[1]
		}
		if other.endKey == far.endKey {
			return nil
		}
		return b.errorf(at, "%v is in two cables: to %v here, and to %v in %v", near, far, other, earlier.at)
	}
	if len(b.cables) == MaxCables {
		return b.errorf(at, "%v: the limit is %d cables", textfile.ErrTooLarge, MaxCables)
	}
	b.used[added.ends[0].endKey], b.used[added.ends[1].endKey] = len(b.cables), len(b.cables)
	b.cables = append(b.cables, added)
	return nil
}
