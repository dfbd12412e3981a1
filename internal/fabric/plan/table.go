package plan

import (
	"slices"
	"strings"
	"unicode"
)

// maxTitleRows is how many rows that are not empty may stand above the header.
const maxTitleRows = 100

const noHeader = "no row names a device and a port for each end, as StartDevice,StartPort,EndDevice,EndPort does"

// The words of a header. The earlier of two words for a device wins, so that
// a column of devices is preferred to one of hosts beside it.
const (
	nearWords   = "start source src from local a"
	farWords    = "end destination dest dst to remote peer target b z"
	deviceWords = "device devicename name nodename node hostname host switchname switch systemname system server guid nodeguid"
	portWords   = "port portnumber portnum portno portname portlabel interface hcaport nameport deviceport nodeport hostport switchport serverport"
)

// header holds the columns of the first device, its port, the second device and its port.
type header [4]int

// parseHeader also returns whether a row names all four columns, or at least three.
func parseHeader(row []string) (columns header, whole, nearly bool) {
	titles := make([]string, len(row))
	for i, cell := range row {
		titles[i] = strings.Map(lowerLetter, cell)
		titles[i] = strings.Replace(titles[i], "side", "", 1)
	}
	// A title such as Source, with no more to it, is that of a device.
	devices, haveDevices := findColumns(titles, append(strings.Fields(deviceWords), ""))
	ports, havePorts := findColumns(titles, strings.Fields(portWords))
	namesOne := func(columns [2]int, words string) bool {
		return max(columns[0], columns[1]) >= 0 || slices.ContainsFunc(strings.Fields(words), func(word string) bool { return slices.Contains(titles, word) })
	}
	nearly = haveDevices && namesOne(ports, portWords) || havePorts && namesOne(devices, deviceWords)
	return header{devices[0], ports[0], devices[1], ports[1]}, haveDevices && havePorts, nearly
}

func lowerLetter(r rune) rune {
	if !unicode.IsLetter(r) {
		return -1
	}
	return unicode.ToLower(r)
}

// findColumns returns the column of each end whose title is one of the words. If
// the titles do not say which end they are about, their order does.
func findColumns(titles, words []string) (columns [2]int, found bool) {
	columns = [2]int{findSided(titles, words, nearWords), findSided(titles, words, farWords)}
	if columns[0] >= 0 && columns[1] >= 0 {
		return columns, true
	}
	var plain []int
	for i, title := range titles {
		if title != "" && slices.Contains(words, title) {
			plain = append(plain, i)
		}
	}
	switch {
	case len(plain) == 2:
		return [2]int(plain), true
	case len(plain) == 1 && columns[1] >= 0: // such as Port and Peer Port
		return [2]int{plain[0], columns[1]}, true
	}
	return columns, false
}

func findSided(titles, words []string, sides string) int {
	for _, word := range words {
		for side := range strings.FieldsSeq(sides) {
			if i := max(slices.Index(titles, side+word), slices.Index(titles, word+side)); i >= 0 {
				return i
			}
		}
	}
	return -1
}

// table takes the rows of a CSV file or of one sheet.
type table struct {
	*builder
	header    header
	titles    [4]string
	hasHeader bool
	titleRows int
	// nearHeader is the last row that lacked one of a header's columns, if any did.
	nearHeader position
}

// hopeless reports whether the header should have come by now.
func (t *table) hopeless() bool { return !t.hasHeader && t.titleRows > maxTitleRows }

func (t *table) cells(row []string) (cells [4]string) {
	for i, column := range t.header {
		if column < len(row) && !isBlank(row[column]) {
			cells[i] = strings.TrimSpace(row[column])
		}
	}
	return cells
}

func isBlank(cell string) bool {
	cell = strings.TrimSpace(cell)
	return cell == "" || cell == "-" || strings.EqualFold(cell, "n/a")
}

func (t *table) addRow(at position, row []string) error {
	if !slices.ContainsFunc(row, func(cell string) bool { return !isBlank(cell) }) {
		return nil
	}
	if !t.hasHeader {
		var nearly bool
		t.header, t.hasHeader, nearly = parseHeader(row)
		t.titleRows++
		if t.hasHeader {
			t.titles = t.cells(row)
		} else if nearly {
			t.nearHeader = at
		}
		return nil
	}
	cells := t.cells(row)
	isComment := strings.HasPrefix(strings.TrimSpace(row[0]), "#") && (t.header[0] == 0 || slices.Contains(cells[:], ""))
	switch {
	case isComment, strings.EqualFold(cells[1], t.titles[1]) && strings.EqualFold(cells[3], t.titles[3]):
		return nil
	case cells[0] == "" && cells[1] == "", cells[2] == "" && cells[3] == "":
		t.addSpare(cells[0]+cells[2], cells[1]+cells[3])
		return nil
	case slices.Contains(cells[:], ""):
		return t.errorf(at, "the cell under %.40q is empty; a cable needs a device and a port for each end", t.titles[slices.Index(cells[:], "")])
	}
	return t.add(at, cells)
}
