package plan

import (
	"encoding/csv"
	"io"
	"strconv"
	"strings"

	"pmdaib/internal/fabric"
	"pmdaib/internal/text/safetext"
)

// Write puts a topology's cables in an NDT CSV file. A node goes by its GUID
// unless its name is its own and a spreadsheet would leave that alone. The last
// two columns then say what the node calls itself.
func Write(w io.Writer, topology *fabric.Topology, names fabric.Names) error {
	d := newDirectory(topology, names)
	rows := [][]string{{"#StartDevice", "StartPort", "EndDevice", "EndPort", "LinkType", "StartDescription", "EndDescription"}}
	for port := range topology.Cables() {
		if port.Node.IsAggregationNode() || port.Peer.Node.IsAggregationNode() {
			continue // That link is inside a switch.
		}
		a, b := d.spell(port, names.Of(port.Node)), d.spell(port.Peer, names.Of(port.Peer.Node))
		rows = append(rows, []string{a.device, a.port, b.device, b.port, "Data", a.note, b.note})
	}
	return csv.NewWriter(w).WriteAll(rows)
}

type spelling struct{ device, port, note string }

// spell returns the shortest name that leads back to the port. It uses no
// label, since a spreadsheet would take 1/2/1 for a date.
func (d *directory) spell(port *fabric.Port, name string) spelling {
	number := strconv.Itoa(int(port.Number))
	whole := spelling{device: strings.Join(strings.Fields(name), " "), port: "Port " + number}
	short := whole
	if words := strings.Fields(name); len(words) == 2 && !port.Node.IsSwitch() {
		short = spelling{device: words[0], port: words[1] + "/P" + number}
	} else if system, managed := strings.CutPrefix(whole.device, "MF0;"); managed {
		short.device, _, _ = strings.Cut(system, ":")
		if chip := shortKey(fold(name), port.Node).part; chip != "" {
			short.port = strings.ToUpper(chip) + "/P" + number
		}
	}
	for _, s := range []spelling{short, whole} {
		if !isInert(s.device) || !isInert(s.port) || isBlank(s.device) || isNameless(port.Node) && name == port.Node.Description {
			continue
		}
		if e, err := parseEnd(s.device, s.port); err == nil {
			if _, found, _ := d.find(&e, ^uint8(0)); found == port {
				return s
			}
		}
	}
	note := strings.Map(inertRune, safetext.Label(whole.device))
	if note != "" && !isInert(note) {
		note = "'" + note
	}
	return spelling{port.Node.GUID.String(), whole.port, note}
}

// isInert reports whether a spreadsheet takes a cell for plain text, whatever
// separator it splits the line at.
func isInert(cell string) bool {
	startsWithLetter := cell != "" && lowerLetter(rune(cell[0])) > 0
	return startsWithLetter && cell == strings.Map(inertRune, safetext.Label(cell))
}

// inertRune replaces what could begin a new cell, and so a formula.
func inertRune(r rune) rune {
	if strings.ContainsRune(",;|=", r) {
		return '_'
	}
	return r
}
