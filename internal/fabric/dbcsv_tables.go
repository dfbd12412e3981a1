package fabric

import (
	"fmt"
	"strings"

	"pmdaib/mad"
)

// dbcsvTable is a table of ibdiagnet's db_csv that describes the topology.
type dbcsvTable struct {
	name     string
	required bool
	columns  []string // those that it must have
	read     func(*builder, *csvRow) error
}

// dbcsvTables may come in any order after NODES.
var dbcsvTables = []*dbcsvTable{
	{"NODES", true, []string{"NodeGUID", "NodeType", "NumPorts", "NodeDesc"}, readNodeRow},
	{"PORTS", true, []string{"NodeGuid", "PortNum", "PortGuid", "LID", "PortState", "PortPhyState", "LinkWidthActv", "LinkSpeedActv"}, readPortRow},
	{"LINKS", true, []string{"NodeGuid1", "PortNum1", "NodeGuid2", "PortNum2"}, readLinkRow},
	{"SWITCHES", false, []string{"NodeGUID"}, readSwitchRow},
	{"PORT_HIERARCHY_INFO", false, []string{"NodeGUID", "PortNum"}, readLabelRow},
}

func readNodeRow(b *builder, row *csvRow) error {
	node, err := b.addNode(row.guid("NodeGUID"), mad.NodeType(row.uint8("NodeType")), int(row.uint8("NumPorts")))
	if err != nil {
		return err
	}
	node.Description, node.SystemGUID = strings.Clone(row.text("NodeDesc")), row.guid("SystemImageGUID")
	node.VendorID, node.DeviceID = uint32(row.number("VendorID", 24)), uint16(row.number("DeviceID", 16))
	entry := node.Port(row.uint8("LocalPortNum"))
	if node.IsSwitch() || entry == nil {
		entry = node.portWithGUID(0)
	}
	entry.GUID = row.guid("PortGUID")
	if b.topology.Origin == nil { // ibdiagnet lists the nodes as it finds them, starting with its own.
		b.topology.Origin = entry
	}
	return nil
}

// portIn returns the port that two columns of a row name.
func (b *builder) portIn(row *csvRow, guidColumn, numberColumn string) (*Port, error) {
	place := Place{row.guid(guidColumn), row.uint8(numberColumn)}
	if port := b.topology.Port(place); port != nil {
		return port, nil
	}
	return nil, fmt.Errorf("port %v belongs to no node in the NODES table above", place)
}

func readPortRow(b *builder, row *csvRow) error {
	port, err := b.portIn(row, "NodeGuid", "PortNum")
	if err != nil {
		return err
	}
	if port.Number == 0 || !port.Node.IsSwitch() {
		port.GUID, port.LID, port.LMC = row.guid("PortGuid"), mad.LID(row.number("LID", 16)), uint8(row.number("LMC", 3))
	}
	if port.Number == 0 {
		port.setUp() // A base port 0 has no state of its own.
		return nil
	}
	port.State, port.Physical = mad.PortState(row.number("PortState", 4)), mad.PhysicalState(row.number("PortPhyState", 4))
	port.VLCap = uint8(row.number("VLCap", 4))
	port.Offer = mad.Offer{Widths: mad.WidthSet(row.uint8("LinkWidthEn")), Speeds: enabledSpeeds(row.number("LinkSpeedEn", 32))}
	if port.LinkUp() {
		port.Link = mad.Link{Width: mad.Width(row.uint8("LinkWidthActv")), Speed: activeSpeed(row.number("LinkSpeedActv", 32))}
	}
	return nil
}

// speedBits is ibdiagnet's code for speeds. It has a byte each for PortInfo's
// base speeds, its extended ones, the vendor's, and the second extended ones.
var speedBits = [...]uint64{
	mad.SDR: 0x1, mad.DDR: 0x2, mad.QDR: 0x4,
	mad.FDR: 0x100, mad.EDR: 0x200, mad.HDR: 0x400, mad.NDR: 0x800,
	mad.FDR10: 0x10000, mad.XDR: 0x1000000,
}

// decodeSpeeds returns the speeds in a code, and the bits that stand for none.
func decodeSpeeds(code uint64) (speeds mad.SpeedSet, unknown uint64) {
	for speed, bit := range speedBits {
		if code&bit != 0 {
			speeds |= 1 << speed
			code &^= bit
		}
	}
	return speeds, code
}

// activeSpeed takes the fastest, since a fast link shows a base speed as well.
// For the same reason, a code with an unknown bit gives no speed.
func activeSpeed(code uint64) mad.Speed {
	if speeds, unknown := decodeSpeeds(code); unknown == 0 {
		return speeds.Fastest()
	}
	return 0
}

func enabledSpeeds(code uint64) mad.SpeedSet {
	const extendedByte, extendedOff = 0xff00, 30 << 8
	if code&extendedByte == extendedOff {
		code &^= extendedByte
	}
	speeds, _ := decodeSpeeds(code)
	return speeds
}

func readLinkRow(b *builder, row *csvRow) error {
	near, err := b.portIn(row, "NodeGuid1", "PortNum1")
	if err != nil {
		return err
	}
	far, err := b.portIn(row, "NodeGuid2", "PortNum2")
	switch {
	case err != nil:
		return err
	case near == far || near.Number == 0 || far.Number == 0:
		return fmt.Errorf("no cable can join port %v to port %v", near.Place(), far.Place())
	case near.Peer != far && (near.Peer != nil || far.Peer != nil):
		return fmt.Errorf("port %v or port %v already has another cable", near.Place(), far.Place())
	}
	connect(near, far)
	return nil
}

func readSwitchRow(b *builder, row *csvRow) error {
	if node := b.topology.Node(row.guid("NodeGUID")); node != nil && node.IsSwitch() {
		node.EnhancedPort0 = row.number("ENP0", 1) == 1
	}
	return nil
}

// readLabelRow passes over a port that the node lacks, since labels are only an aid.
func readLabelRow(b *builder, row *csvRow) error {
	if port, err := b.portIn(row, "NodeGUID", "PortNum"); err == nil {
		port.setLabel(strings.TrimSpace(row.text("Label")))
	}
	return nil
}

// finishDBCSV fills in what the tables leave unsaid. ibdiagnet lists no port
// that is down, and none that failed to answer; only the latter has a cable.
func (b *builder) finishDBCSV() *Topology {
	for _, node := range b.topology.Nodes {
		if !node.IsSwitch() {
			continue
		}
		node.spreadPort0()
		for i := 1; i < len(node.Ports); i++ {
			if port := &node.Ports[i]; port.State == 0 && port.Peer == nil {
				port.setDown()
			}
		}
	}
	b.topology.lacks = exactNames
	b.addLooseEnds(Silent)
	b.addUnknownPorts(Unread)
	b.addOriginGap()
	return b.finish()
}
