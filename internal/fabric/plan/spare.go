package plan

import "pmdaib/internal/fabric"

// addSpare takes a row with one end empty. One that names no port is a heading or a note.
func (b *builder) addSpare(device, port string) {
	if device == "" || port == "" || len(b.spares) == MaxCables {
		return
	}
	if spare, err := parseEnd(device, port); err == nil {
		b.spares = append(b.spares, spare)
	}
}

// Spares returns the ports that some plans list with no cable. That a plan
// leaves a port out says nothing, since it may be of a part of the fabric.
func Spares(plans []*Plan, current *fabric.Topology, names fabric.Names) map[fabric.Place]bool {
	var (
		now    *directory
		spares = map[fabric.Place]bool{}
	)
	for _, p := range plans {
		for i := range p.spares {
			if now == nil {
				now = newDirectory(current, names)
			}
			if _, port, _ := now.find(&p.spares[i], p.spares[i].number); port != nil {
				spares[port.Place()] = true
			}
		}
	}
	return spares
}
