package host

import (
	"fmt"
	"strconv"
	"strings"

	"pmdaib/mad"
)

// Kind is what sort of port something is. Only InfiniBand takes MADs.
type Kind uint8

// Kinds of port.
const (
	UnknownKind Kind = iota
	InfiniBand
	VirtualFunction // of an InfiniBand adapter
	OmniPath
	RoCE
	IWARP
	Proprietary // EFA and usNIC
)

func (k Kind) String() string {
	return [...]string{
		UnknownKind: "unknown", InfiniBand: "InfiniBand", VirtualFunction: "virtual function",
		OmniPath: "Omni-Path", RoCE: "RoCE", IWARP: "iWARP", Proprietary: "EFA or usNIC",
	}[k]
}

// GID is the first entry of a port's GID table.
type GID struct {
	Prefix uint64
	GUID   mad.GUID
}

// Port is one port of a device.
type Port struct {
	Device *Device
	Number uint8
	Kind   Kind
	GUID   mad.GUID // 0 if it has none
	// LinkLayer is the kernel's word: InfiniBand, Ethernet or Unknown. It is
	// "" if that cannot be read.
	LinkLayer string
	// Bond marks a port that counts the traffic of several links, but reports
	// the rate of one.
	Bond bool

	Status
	Netdev *Value[string]

	// HW holds the driver's own counters.
	HW HWCounters

	dir       string
	driver    *driver
	adapter   *Adapter // A simulated port has this instead of a folder.
	noSMI     bool
	linkLayer *Value[string]
	// netdevSpeed is in megabits a second. It is nil if the network interface
	// has never been seen, as in a container.
	netdevSpeed *Value[uint32]
	counters    [mad.NumCounters]*Counter
	cm          map[cmKey]*Value[uint64]
}

// Status is the part of PortInfo that sysfs shows.
type Status struct {
	State         *Value[mad.PortState]
	PhysicalState *Value[mad.PhysicalState]
	// Link means nothing while the port is down, when it may claim any rate.
	Link *Value[mad.Link]
	GID  *Value[GID]
	// The LIDs read 0 on a port that has no use for them.
	LID, SMLID   *Value[mad.LID]
	LMC, SMSL    *Value[uint8]
	Capabilities *Value[mad.PortCapabilities] // the first 32 bits
	// ActiveMTU is in bytes. Only for RoCE can it be worked out from sysfs.
	ActiveMTU *Value[int]
}

func statusFile[T any](q *queue, path string, parse func([]byte) (T, bool)) *Value[T] {
	return newValue(q, statusBackoff, parse, firstFile(path))
}

func statusFiles(q *queue, dir string) Status {
	return Status{
		State:         statusFile(q, dir+"/state", parseNumber[mad.PortState]),
		PhysicalState: statusFile(q, dir+"/phys_state", parseNumber[mad.PhysicalState]),
		Link:          statusFile(q, dir+"/rate", parseRate),
		GID:           statusFile(q, dir+"/gids/0", parseGID),
		LID:           statusFile(q, dir+"/lid", parseNumber[mad.LID]),
		SMLID:         statusFile(q, dir+"/sm_lid", parseNumber[mad.LID]),
		LMC:           statusFile(q, dir+"/lid_mask_count", parseNumber[uint8]),
		SMSL:          statusFile(q, dir+"/sm_sl", parseNumber[uint8]),
		Capabilities:  statusFile(q, dir+"/cap_mask", parseNumber[mad.PortCapabilities]),
	}
}

func newPort(d *Device, number uint8, dir string) *Port {
	q := d.queue
	return &Port{
		Device:    d,
		Number:    number,
		Status:    statusFiles(q, dir),
		Netdev:    newValue(q, statusBackoff, parseWord, lookup(func() string { return findNetdev(d.dir, number) })),
		dir:       dir,
		driver:    otherDriver,
		linkLayer: statusFile(q, dir+"/link_layer", parseWord),
	}
}

// String returns the port's name, such as mlx5_0:1.
func (p *Port) String() string { return fmt.Sprintf("%s:%d", p.Device.Name, p.Number) }

func (p *Port) wantSurvey() {
	p.linkLayer.Want()
	p.GID.Want()
	p.Capabilities.Want()
}

// survey updates the port's plain fields, and reports whether its GUID or Kind
// has changed. A field whose file cannot be read this time stays as it was.
func (p *Port) survey() (changed bool) {
	guid, kind := p.GUID, p.Kind
	if layer, ok := p.linkLayer.Get(); ok {
		p.LinkLayer = layer
		p.Kind = p.classify()
	}
	// RoCE's first GID follows the addresses of the interface, so keep the first seen.
	if gid, ok := p.GID.Get(); ok && (p.GUID == 0 || p.LinkLayer == "InfiniBand") {
		p.GUID = gid.GUID
	}
	if capabilities, ok := p.Capabilities.Get(); ok {
		p.noSMI = capabilities.Has(mad.PortHasNoSMI)
	}
	p.driver = p.findDriver()
	if p.LinkLayer == "Ethernet" {
		p.surveyEthernet()
	}
	p.HW.update(p.Device, p.dir)
	p.findCounters()
	return p.GUID != guid || p.Kind != kind
}

func (p *Port) classify() Kind {
	d := p.Device
	nodeType, _ := d.NodeType.Get()
	board, _ := d.BoardID.Get()
	switch {
	case nodeType == NodeRNIC:
		return IWARP
	case nodeType > NodeRNIC:
		return Proprietary
	case p.LinkLayer == "Ethernet":
		return RoCE
	case p.LinkLayer != "InfiniBand":
		return UnknownKind
	case d.drivenBy("hfi1") || strings.Contains(board, "Omni-Path"):
		return OmniPath
	case d.isVirtualFunction():
		return VirtualFunction
	default:
		return InfiniBand
	}
}

func (d *Device) isVirtualFunction() bool {
	return exists(d.dir+"/device/physfn") || isVirtualModel(readWord(d.dir+"/device/device"))
}

// isVirtualModel knows the PCI IDs of Mellanox's virtual functions, for a
// guest, which cannot see the physical one.
func isVirtualModel(pciDevice string) bool {
	switch pciDevice {
	case "0x1002", "0x1004", "0x1012", "0x1014", "0x1016", "0x1018", "0x101a", "0x101c", "0x101e", "0xa2d3":
		return true
	default:
		return false
	}
}

// parseRate reads "200 Gb/sec (4X HDR)". Older kernels leave out "SDR".
func parseRate(text []byte) (mad.Link, bool) {
	rate, detail, _ := strings.Cut(strings.TrimSpace(string(text)), " Gb/sec (")
	lanes, speed, _ := strings.Cut(strings.TrimSuffix(detail, ")"), "X")
	count, _ := strconv.Atoi(lanes)
	link := mad.Link{Width: mad.WidthOf(count), Speed: mad.SDR}
	if speed != "" {
		link.Speed = mad.ParseSpeed(strings.TrimSpace(speed))
	}
	gbps, _ := strconv.ParseFloat(rate, 64)
	return link, link.Known() && gbps > 0
}

// parseGID reads eight groups of four digits. An unused entry is all zeros.
func parseGID(text []byte) (GID, bool) {
	const half = len("fe80:0000:0000:0000")
	word, _ := parseWord(text)
	if len(word) != 2*half+1 {
		return GID{}, false
	}
	prefix, prefixErr := mad.ParseGUID(word[:half])
	guid, guidErr := mad.ParseGUID(word[half+1:])
	return GID{uint64(prefix), guid}, prefixErr == nil && guidErr == nil && (prefix != 0 || guid != 0)
}
