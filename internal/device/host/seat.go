package host

import (
	"os"
	"path/filepath"
	"strings"

	"pmdaib/mad"
)

// A Seat is where a port's device sits in the machine.
type Seat struct {
	Device string
	// Bus is the address of a PCI function, such as 0000:3b:00.1, or "" if that is unknown.
	Bus string
	// Fixed says that the device is hardware, which does not come and go on purpose.
	Fixed bool
}

// Seat returns where the port's device sits.
func (p *Port) Seat() Seat {
	d := p.Device
	seat := Seat{Device: d.Name}
	if p.adapter != nil {
		return seat
	}
	if parent, err := os.Readlink(d.dir + "/device"); err == nil {
		seat.Bus = filepath.Base(parent)
	}
	isSubfunction := exists(d.dir + "/device/sfnum")
	seat.Fixed = !p.driver.comesAndGoes && !d.isVirtualFunction() && !isSubfunction
	return seat
}

// Succeeds reports whether the port has taken the place of one that was seen in a
// seat: as its replacement, under a new name, or as the bond that it has joined.
func (p *Port) Succeeds(old Seat, guid mad.GUID) bool {
	if p.Device.Name == old.Device || guid != 0 && p.GUID == guid {
		return true
	}
	bus := p.Seat().Bus
	card, _, _ := strings.Cut(bus, ".")
	return bus != "" && (bus == old.Bus || p.Bond && strings.HasPrefix(old.Bus, card+"."))
}
