package sim

import (
	"cmp"
	"fmt"

	"pmdaib/mad"
)

// CableKind is how a cable is built.
type CableKind uint8

// Kinds of cable.
const (
	// Copper is passive, and measures nothing.
	Copper CableKind = iota + 1
	// ActiveCopper measures its temperature and voltage, but has no light.
	ActiveCopper
	// AOC is an active optical cable with QSFP28 plugs that follow SFF-8636.
	AOC
	// CMIS is a fibre between two OSFP transceivers, each of which two switch ports share.
	CMIS
)

// Cable describes one. Each zero field has a default.
type Cable struct {
	// Kind is by default Copper to a host, and between switches AOC or, from NDR on, CMIS.
	Kind         CableKind
	Vendor, Part string
	// Serial is that of both ends, but for CMIS of the end at which it is set.
	Serial string
	Metres float64
}

var cableDefaults = [...]Cable{
	Copper:       {Part: "SIM-DAC-002", Metres: 2},
	ActiveCopper: {Part: "SIM-ACC-004", Metres: 4},
	AOC:          {Part: "SIM-AOC-020", Metres: 20},
	CMIS:         {Part: "SIM-OSFP-SR8"},
}

// SetCable swaps the cable for a healthy one, without a flap. Follow it with
// Pull and Restore for that.
func (p *Port) SetCable(cable Cable) {
	defer p.fabric().lock().Unlock()
	for _, end := range p.ends() {
		phy := end.settledPhy()
		phy.condition = condition{cable: cable}
		if end != p && cable.Kind == CMIS {
			phy.cable.Serial = ""
		}
	}
}

// Cable returns what is plugged into the port, or false if nothing is.
func (p *Port) Cable() (Cable, bool) {
	defer p.fabric().lock().Unlock()
	if p.peer == nil {
		return Cable{}, false
	}
	return p.cable(), true
}

// cable is for a port that has a peer.
func (p *Port) cable() Cable {
	cable := p.phy().cable
	switch {
	case cable.Kind != 0:
	case !p.Node.IsSwitch() || !p.peer.Node.IsSwitch():
		cable.Kind = Copper
	case p.offer.Best(p.peer.offer).Speed >= mad.NDR:
		cable.Kind = CMIS
	default:
		cable.Kind = AOC
	}
	usual := cableDefaults[cable.Kind]
	cable.Vendor, cable.Part, cable.Metres = cmp.Or(cable.Vendor, "Simulated"), cmp.Or(cable.Part, usual.Part), cmp.Or(cable.Metres, usual.Metres)
	if cable.Serial == "" {
		end := p
		if cable.Kind != CMIS && p.peer.namesCable() {
			end = p.peer
		}
		module, _ := end.cage(cable.Kind)
		cable.Serial = fmt.Sprintf("S%c%05dM%03d", " CAOT"[cable.Kind], end.Node.index, module)
	}
	return cable
}

// namesCable picks one end, a switch's if there is one, so that the legs of a splitter share a serial number.
func (p *Port) namesCable() bool {
	if p.Node.IsSwitch() != p.peer.Node.IsSwitch() {
		return p.Node.IsSwitch()
	}
	return cmp.Or(cmp.Compare(p.Node.index, p.peer.Node.index), cmp.Compare(p.Number, p.peer.Number)) < 0
}

// lanes returns how many the port has. One whose link cannot be wider than 2x is a split port.
func (p *Port) lanes() int {
	if p.peer != nil && p.offer.Best(p.peer.offer).Width == mad.Width2x {
		return 2
	}
	return 4
}

// cage returns the port's module, and the first of the module's lanes that is
// the port's. Of two switch ports that share one, the even has the upper lanes.
func (p *Port) cage(kind CableKind) (module, firstLane int) {
	index := int(p.Number) - 1
	if p.Node.IsSwitch() && (kind == CMIS || p.lanes() == 2) {
		return index &^ 1, index % 2 * p.lanes()
	}
	return index, 0
}
