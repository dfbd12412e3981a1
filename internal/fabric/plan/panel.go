package plan

import (
	"strings"

	"pmdaib/internal/fabric"
)

// portLabelled returns the port that bears the end's label, or nil. Plans tend
// to leave out the first number of a switch's label, which is that of its only chip.
func portLabelled(node *fabric.Node, e *end) *fabric.Port {
	var short *fabric.Port
	for i := range node.Ports {
		switch label := node.Ports[i].Label(); {
		case label == "":
		case label == e.panel || strings.EqualFold(label, e.port):
			return &node.Ports[i]
		case strings.TrimPrefix(label, "1/") == e.panel:
			short = &node.Ports[i]
		}
	}
	return short
}

// panelNumber works out which port of a switch is at a place such as 1/3 or
// 1/2/1 when no label says so. It returns 0 if there is no telling.
func panelNumber(node *fabric.Node, panel string) uint8 {
	var place []int
	for field := range strings.SplitSeq(panel, "/") {
		number, _ := parseByte(field)
		place = append(place, int(number))
	}
	// An odd port at the end leads to the SHARP engine, and has no cage.
	ports := node.PortCount() &^ 1
	isSplitHDR := ports == 80
	twinCages := ports == 64 || ports == 144 || isSplitHDR
	if len(place) == 3 && place[0] == 1 && twinCages && place[2] <= 2 {
		place = place[1:]
	}
	number := 0
	switch {
	case !node.IsSwitch() || len(place) != 2 || place[0] == 0 || place[1] == 0:
	case twinCages && place[1] <= 2:
		number = 2*(place[0]-1) + place[1]
	case place[0] == 1 && (ports < 64 || twinCages && !isSplitHDR):
		number = place[1]
	}
	if number > node.PortCount() {
		return 0
	}
	return uint8(number)
}
