package mad

import (
	"math/bits"
	"strconv"
	"strings"
)

// Width is a link's width, in PortInfo's code. 0 means unknown.
type Width uint8

// Widths.
const (
	Width1x  Width = 1
	Width4x  Width = 2
	Width8x  Width = 4
	Width12x Width = 8
	Width2x  Width = 16
)

// MaxLanes is the widest link.
const MaxLanes = 12

var widestFirst = [...]struct {
	width Width
	lanes int
}{{Width12x, 12}, {Width8x, 8}, {Width4x, 4}, {Width2x, 2}, {Width1x, 1}}

// WidthOf returns the width with so many lanes, or 0 if there is none.
func WidthOf(lanes int) Width {
	for _, row := range widestFirst {
		if row.lanes == lanes {
			return row.width
		}
	}
	return 0
}

// Lanes returns the number of lanes, or 0 for an unknown code.
func (w Width) Lanes() int {
	for _, row := range widestFirst {
		if row.width == w {
			return row.lanes
		}
	}
	return 0
}

// String returns such as 4x, or ?? for an unknown code.
func (w Width) String() string {
	if w.Lanes() == 0 {
		return "??"
	}
	return strconv.Itoa(w.Lanes()) + "x"
}

// WidthSet is the bitwise or of widths.
type WidthSet uint8

// Widest returns the widest member, or 0.
func (s WidthSet) Widest() Width {
	for _, row := range widestFirst {
		if s&WidthSet(row.width) != 0 {
			return row.width
		}
	}
	return 0
}

// Speed is the speed of one lane. Speeds sort by rate, and 0 means unknown.
type Speed uint8

// Speeds.
const (
	SDR Speed = iota + 1
	DDR
	QDR
	FDR10
	FDR
	EDR
	HDR
	NDR
	XDR
)

// Gb/s of one lane: on the wire, as advertised, and left after line coding.
var speedTable = [...]struct {
	name                    string
	signal, nominal, usable float64
}{
	0:     {name: "???"},
	SDR:   {"SDR", 2.5, 2.5, 2},
	DDR:   {"DDR", 5, 5, 4},
	QDR:   {"QDR", 10, 10, 8},
	FDR10: {"FDR10", 10.3125, 10, 10},
	FDR:   {"FDR", 14.0625, 14, 14.0625 * 64 / 66},
	EDR:   {"EDR", 25.78125, 25, 25},
	HDR:   {"HDR", 53.125, 50, 50},
	NDR:   {"NDR", 106.25, 100, 100},
	XDR:   {"XDR", 212.5, 200, 200},
}

// ParseSpeed returns the speed with that name in any letter case, or 0.
func ParseSpeed(name string) Speed {
	for speed := SDR; speed <= XDR; speed++ {
		if strings.EqualFold(name, speedTable[speed].name) {
			return speed
		}
	}
	return 0
}

func (s Speed) row() int {
	if s > XDR {
		return 0
	}
	return int(s)
}

// String returns such as HDR, or ??? for an unknown speed.
func (s Speed) String() string { return speedTable[s.row()].name }

// SignalGbps returns the signalling rate of one lane.
func (s Speed) SignalGbps() float64 { return speedTable[s.row()].signal }

// SpeedSet has bit 1<<speed set for each member.
type SpeedSet uint16

// Fastest returns the fastest member, or 0.
func (s SpeedSet) Fastest() Speed { return Speed(bits.Len16(uint16(s) >> 1)) }

// Link is the width and speed that a link runs at.
type Link struct {
	Width Width
	Speed Speed
}

// Known reports whether the link has a rate.
func (l Link) Known() bool { return l.Gbps() > 0 }

// Gbps returns the nominal rate, as sysfs and ibstat print it.
func (l Link) Gbps() float64 { return float64(l.Width.Lanes()) * speedTable[l.Speed.row()].nominal }

// BytesPerSecond returns the most data that the link carries in one direction.
func (l Link) BytesPerSecond() float64 {
	return float64(l.Width.Lanes()) * speedTable[l.Speed.row()].usable * 1e9 / 8
}

// String returns such as 4xHDR.
func (l Link) String() string { return l.Width.String() + l.Speed.String() }

// Offer is the widths and speeds that one end of a link has enabled.
type Offer struct {
	Widths WidthSet
	Speeds SpeedSet
}

// Best returns the best link that both ends have enabled. It is not Known if
// either offer is.
func (o Offer) Best(other Offer) Link {
	return Link{(o.Widths & other.Widths).Widest(), (o.Speeds & other.Speeds).Fastest()}
}

// Below reports whether the link is narrower or slower than best, which is
// what degraded means. Both must be Known for the answer to mean anything.
func (l Link) Below(best Link) bool {
	return l.Width.Lanes() < best.Width.Lanes() || l.Speed < best.Speed
}
