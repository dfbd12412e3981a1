package host

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"pmdaib/mad"
)

// NodeType is the kernel's kind of device. The first three are InfiniBand's.
type NodeType uint8

// Node types beyond those of package mad.
const (
	NodeRNIC        NodeType = 4
	NodeUSNIC       NodeType = 5
	NodeUSNICUDP    NodeType = 6
	NodeUnspecified NodeType = 7 // as Amazon's EFA is
)

func (t NodeType) String() string {
	switch t {
	case NodeRNIC:
		return "iWARP RNIC"
	case NodeUSNIC, NodeUSNICUDP:
		return "usNIC"
	case NodeUnspecified:
		return "Unspecified"
	default:
		return mad.NodeType(t).String()
	}
}

// Transport names the transport of the verbs, which for RoCE is InfiniBand's.
func (t NodeType) Transport() string {
	switch t {
	case NodeType(mad.NodeCA), NodeType(mad.NodeSwitch), NodeType(mad.NodeRouter):
		return "InfiniBand"
	case NodeRNIC:
		return "iWARP"
	default:
		return t.String()
	}
}

// Device is one folder of /sys/class/infiniband.
type Device struct {
	Name string
	// Generation is a number that no other device has had. It changes when the
	// driver is reloaded, or its Twin or a port's GUID or Kind changes;
	// counters may then have started again, and an open port is stale.
	Generation uint64
	Driver     string // such as mlx5_core, or "" if unknown
	Ports      []*Port
	// Twin is the device that carries this one's SMPs, as on ConnectX-8, or nil.
	Twin *Device

	NodeType    *Value[NodeType]
	Model       *Value[string] // hca_type
	Firmware    *Value[string]
	Revision    *Value[string] // hw_rev
	BoardID     *Value[string]
	NodeGUID    *Value[mad.GUID] // absent rather than 0
	SystemGUID  *Value[mad.GUID]
	Description *Value[string] // as the host set it, so not safe to print
	VendorID    *Value[uint32] // as the verbs report it
	Resources   *Value[Resources]

	// HW holds the driver's counters for the device as a whole.
	HW HWCounters

	host     *Host
	dir      string
	stamp    stamp
	queue    *queue
	resurvey backoff
}

// stamp identifies a device's folder. It changes when the driver is reloaded.
type stamp struct{ inode, links uint64 }

func newDevice(h *Host, name, dir string, stamp stamp) *Device {
	q := &queue{reader: h.reader}
	word := func(file string) *Value[string] {
		return newValue(q, longBackoff, parseWord, firstFile(dir+"/"+file))
	}
	d := &Device{
		Name:        name,
		NodeType:    newValue(q, longBackoff, parseNumber[NodeType], firstFile(dir+"/node_type")),
		Model:       word("hca_type"),
		Firmware:    word("fw_ver"),
		Revision:    word("hw_rev"),
		BoardID:     word("board_id"),
		NodeGUID:    newValue(q, longBackoff, parseGUID, firstFile(dir+"/node_guid")),
		SystemGUID:  newValue(q, longBackoff, parseGUID, firstFile(dir+"/sys_image_guid")),
		Description: newValue(q, longBackoff, parseLine, firstFile(dir+"/node_desc")),

		host: h, dir: dir, stamp: stamp, queue: q,
		resurvey: backoff{limit: longBackoff},
	}
	if driver, err := os.Readlink(dir + "/device/driver"); err == nil {
		d.Driver = filepath.Base(driver)
	}
	d.VendorID = newValue(q, longBackoff, d.parseVendor, firstFile(dir+"/device/vendor"))
	if !h.Captured() {
		d.Resources = newValue(q, statusBackoff, parseResources, resourceLoader(name))
	}
	for _, entry := range list(dir + "/ports") {
		if number, err := strconv.ParseUint(entry, 10, 8); err == nil {
			d.Ports = append(d.Ports, newPort(d, uint8(number), dir+"/ports/"+entry))
		}
	}
	slices.SortFunc(d.Ports, func(a, b *Port) int { return cmp.Compare(a.Number, b.Number) })
	return d
}

// Port returns the port with that number, or nil.
func (d *Device) Port(number uint8) *Port {
	for _, p := range d.Ports {
		if p.Number == number {
			return p
		}
	}
	return nil
}

func (d *Device) wantSurvey() {
	d.NodeType.Want()
	d.BoardID.Want()
	for _, p := range d.Ports {
		p.wantSurvey()
	}
}

// survey updates the plain fields, and reports whether any port's GUID or Kind has changed.
func (d *Device) survey() (changed bool) {
	d.HW.update(d, d.dir)
	for _, p := range d.Ports {
		changed = p.survey() || changed
	}
	return changed
}

// drivenBy reports whether the driver's name starts with prefix. Names are a
// last resort, since udev changes them, for captures that left out the link.
func (d *Device) drivenBy(prefix string) bool {
	return strings.HasPrefix(cmp.Or(d.Driver, d.Name), prefix)
}

// parseVendor turns a PCI vendor into what the driver gives the verbs: an IEEE
// OUI on InfiniBand hardware, and the PCI vendor itself elsewhere.
func (d *Device) parseVendor(text []byte) (uint32, bool) {
	const mellanoxPCI, mellanoxOUI, qlogicOUI = 0x15b3, 0x0002c9, 0x001175
	vendor, ok := parseNumber[uint32](text)
	switch {
	case vendor == mellanoxPCI:
		return mellanoxOUI, ok
	case d.drivenBy("hfi1"), d.drivenBy("ib_qib"):
		return qlogicOUI, ok
	default:
		return vendor, ok
	}
}

func parseGUID(text []byte) (mad.GUID, bool) {
	word, _ := parseWord(text)
	guid, err := mad.ParseGUID(word)
	return guid, err == nil && guid != 0
}

// pairTwins drops from the list each device that only carries the SMPs of
// another, with which it shares a port GUID.
func (h *Host) pairTwins(devices []*Device) []*Device {
	withoutSMI, twins := map[mad.GUID]*Device{}, map[*Device]*Device{}
	for _, d := range devices {
		for _, p := range d.Ports {
			if p.Kind == InfiniBand && p.noSMI && p.GUID != 0 {
				withoutSMI[p.GUID] = d
			}
		}
	}
	devices = slices.DeleteFunc(devices, func(d *Device) bool {
		for _, p := range d.Ports {
			if main := withoutSMI[p.GUID]; main != nil && main != d && p.Kind == InfiniBand && !p.noSMI {
				twins[main] = d
				return true
			}
		}
		return false
	})
	for _, d := range devices {
		if d.Twin != twins[d] {
			d.Twin = twins[d]
			h.renew(d)
		}
	}
	return devices
}
