package plan

import (
	"fmt"
	"strconv"
	"strings"

	"pmdaib/mad"
)

// endKey is one end of a planned cable, freed of its spelling.
type endKey struct {
	// name is the device's, folded.
	name string
	// part is an adapter of a host, such as mlx5_0, or a chip of a director switch, such as l16/u2.
	part string
	// panel is a place on the front panel, such as 2/1. With it, number is 0.
	panel  string
	number uint8
}

// end is one end of a planned cable.
type end struct {
	endKey
	// guid is set if the device is given as one.
	guid mad.GUID
	// device and port are as the plan spells them, but for a part that the device's cell held.
	device, port string
}

// String is for errors, which make it safe to print.
func (e *end) String() string { return e.nodeName() + " port " + e.portName() }

func (e *end) nodeName() string {
	if e.part == "" {
		return e.device
	}
	return e.device + " " + e.part
}

func (e *end) portName() string {
	if e.panel != "" {
		return e.panel
	}
	return strconv.Itoa(int(e.number))
}

// fold makes names equal that differ only in case or in spacing.
func fold(name string) string {
	return strings.ToLower(strings.Join(strings.Fields(name), " "))
}

func parseEnd(device, port string) (end, error) {
	if len(device) > maxCellLength || len(port) > maxCellLength {
		return end{}, fmt.Errorf("a device or a port is over %d bytes long", maxCellLength)
	}
	// The copies let go of the row, whose other cells may be long.
	e := end{device: strings.Clone(device), port: strings.Clone(port)}
	e.name = fold(e.device)
	// NDT files repeat a host's name before that of its adapter.
	if !e.setPort(strings.TrimPrefix(fold(e.port), e.name+" ")) {
		return end{}, fmt.Errorf("%.40q is no port of %.80s; if a spreadsheet has made a date of it, format the column as text", port, device)
	}
	if host, adapter, _ := strings.Cut(e.name, " "); isAdapterName(adapter) && (e.part == "" || e.part == adapter) {
		e.name, e.part, e.device = host, adapter, strings.Fields(e.device)[0]
	}
	if guid, ok := parseGUID(e.name); ok {
		e.guid, e.name = guid, guid.String()
	}
	return e, nil
}

// parseGUID wants 0x or all sixteen digits, since a name such as c001 is hexadecimal too.
func parseGUID(name string) (mad.GUID, bool) {
	const digits, digitsAndColons = 16, 19
	if !strings.HasPrefix(name, "0x") && len(name) != digits && len(name) != digitsAndColons {
		return 0, false
	}
	guid, err := mad.ParseGUID(name)
	return guid, err == nil && guid != 0
}

// isAdapterName knows the names that drivers and rdma-ndd give, such as mlx5_0 and hca-1.
func isAdapterName(word string) bool {
	stem := strings.TrimRight(word, "0123456789")
	return stem != word && (stem == "mlx5_" || stem == "mlx4_" || stem == "hca-")
}

// setPort reports whether folded text can be a port at all.
func (e *end) setPort(text string) bool {
	if number, ok := parsePortNumber(text); ok {
		e.number = number
		return number != 0
	}
	if panel, ok := parsePanel(text); ok {
		e.panel = panel
		return true
	}
	if text == "" || text[0] < 'a' || text[0] > 'z' {
		return false
	}
	if rest, ok := strings.CutPrefix(text, "blade"); ok {
		blade, rest, _ := strings.Cut(rest, "port")
		text = "l" + strings.Trim(blade, " _") + "/u" + strings.TrimSpace(rest)
	}
	e.part, e.number = text, 1
	text = strings.Replace(text, " port ", "/", 1)
	if cut := strings.LastIndexAny(text, "/: "); cut > 0 {
		if number, ok := parsePortNumber(text[cut+1:]); ok && number != 0 {
			e.part, e.number = strings.TrimSpace(text[:cut]), number
		}
	}
	e.part = plainChip(e.part)
	return true
}

// parsePortNumber reads 7, port 7, p7, and the 7.0 of a spreadsheet.
func parsePortNumber(text string) (uint8, bool) {
	if rest, ok := strings.CutPrefix(text, "p"); ok {
		text = strings.TrimLeft(strings.TrimPrefix(rest, "ort"), " _-#")
	}
	if cut := strings.IndexAny(text, ".,"); cut > 0 && strings.Trim(text[cut+1:], "0") == "" {
		text = text[:cut]
	}
	return parseByte(text)
}

func parseByte(text string) (uint8, bool) {
	if text == "" || text[0] < '0' || text[0] > '9' {
		return 0, false // This spares the error that strconv would allocate.
	}
	number, err := strconv.ParseUint(text, 10, 8)
	return uint8(number), err == nil
}

// parsePanel reads 2/1, ib1/2/1, port 2/1 and sw2p1, and returns the numbers with slashes between them.
func parsePanel(text string) (string, bool) {
	if rest, ok := strings.CutPrefix(text, "sw"); ok {
		text = strings.Replace(strings.Replace(rest, "p", "/", 1), "s", "/", 1)
	}
	fields := strings.Split(strings.TrimPrefix(strings.TrimPrefix(text, "port"), "ib"), "/")
	for i, field := range fields {
		number, ok := parseByte(strings.TrimSpace(field))
		if !ok {
			return "", false
		}
		fields[i] = strconv.Itoa(int(number))
	}
	return strings.Join(fields, "/"), len(fields) > 1
}

// plainChip spells a chip of a director switch in one way, so that l01/u1 and
// l1 are both l1/u1. Any other part comes back as it is.
func plainChip(part string) string {
	if part == "" || part[0] != 'l' && part[0] != 's' {
		return part
	}
	board, chip, hasChip := strings.Cut(part[1:], "/u")
	if !hasChip {
		chip = "1"
	}
	boardNumber, boardOK := parseByte(board)
	chipNumber, chipOK := parseByte(chip)
	if !boardOK || !chipOK {
		return part
	}
	return fmt.Sprintf("%c%d/u%d", part[0], boardNumber, chipNumber)
}
