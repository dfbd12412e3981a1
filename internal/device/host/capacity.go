package host

import (
	"math"

	"pmdaib/mad"
)

// Bytes a second in the units that sysfs uses.
const (
	megabit = 1e6 / 8
	gigabit = 1e9 / 8
)

// WantCapacity asks the next Read for all that [Port.Capacity] needs.
func (p *Port) WantCapacity() {
	p.State.Want()
	p.Link.Want()
	p.netdevSpeed.Want()
}

// Capacity returns the most bytes a second that the link carries in one
// direction. It is false if the link is down, or if sysfs does not truly tell.
//
// The kernel words every rate in InfiniBand's widths and speeds, but their line
// coding applies to InfiniBand alone.
func (p *Port) Capacity() (bytesPerSecond float64, ok bool) {
	if state, _ := p.State.Get(); state <= mad.StateDown || p.Bond || p.driver.rateIsNoLimit {
		return 0, false
	}
	link, _ := p.Link.Get()
	switch {
	case p.Kind == OmniPath:
		bytesPerSecond = omniPathCapacity(link)
	case p.LinkLayer == "InfiniBand":
		bytesPerSecond = link.BytesPerSecond()
	case p.LinkLayer == "Ethernet":
		bytesPerSecond = p.ethernetCapacity(link)
	}
	return bytesPerSecond, bytesPerSecond > 0
}

// omniPathCapacity undoes hfi1's translation, which calls a lane of 12.5 Gb/s
// FDR, and a link of one, two or three lanes 1X.
func omniPathCapacity(link mad.Link) float64 {
	switch {
	case link.Width == mad.Width1x:
		return 0
	case link.Speed == mad.FDR:
		return float64(link.Width.Lanes()) * 12.5 * gigabit
	}
	return link.Gbps() * gigabit
}

// ethernetCapacity prefers the speed of the network interface, because most
// drivers round it to get their rate. Ethernet's speeds are net of line coding.
func (p *Port) ethernetCapacity(link mad.Link) float64 {
	switch {
	case p.netdevSpeed != nil:
		speed, _ := p.netdevSpeed.Get()
		return float64(speed) * megabit
	case link.Speed == mad.SDR: // Drivers give this for any speed that they have no name for.
		return 0
	}
	return link.Gbps() * gigabit
}

// parseNetdevSpeed reads megabits a second. An unknown speed is -1, which some
// kernels and drivers print as an unsigned number of 32 or 16 bits.
func parseNetdevSpeed(text []byte) (uint32, bool) {
	speed, ok := parseNumber[uint32](text)
	if !ok || speed == math.MaxUint32 || speed == math.MaxUint16 {
		return 0, false
	}
	return speed, true
}
