package host

import (
	"os"
	"path/filepath"
	"strings"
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

// Succeeds reports whether the port's device is in the seat of one that was seen
// earlier, or is the bond that it has joined. The kernel numbers devices as it
// finds them, so a name counts only where the bus is unknown.
func (p *Port) Succeeds(old Seat) bool {
	bus := p.Seat().Bus
	if bus == "" || old.Bus == "" {
		return p.Device.Name == old.Device
	}
	card, _, _ := strings.Cut(bus, ".")
	return bus == old.Bus || p.Bond && strings.HasPrefix(old.Bus, card+".")
}
