package mad

import "bytes"

// Subnet management attributes.
const (
	AttrNodeDescription  Attribute = 0x0010
	AttrNodeInfo         Attribute = 0x0011
	AttrSwitchInfo       Attribute = 0x0012
	AttrPortInfo         Attribute = 0x0015
	AttrPKeyTable        Attribute = 0x0016
	AttrSMInfo           Attribute = 0x0020
	AttrPortInfoExtended Attribute = 0x0033
	AttrVendorPortInfo   Attribute = 0xFF90 // Mellanox's, the only place that tells FDR10 from QDR
)

// NodeType is what NodeInfo says a node is.
type NodeType uint8

// Node types.
const (
	NodeCA     NodeType = 1
	NodeSwitch NodeType = 2
	NodeRouter NodeType = 3
)

func (t NodeType) String() string {
	return nameOf(t, []string{NodeCA: "CA", NodeSwitch: "Switch", NodeRouter: "Router"})
}

func nameOf[Code ~uint8](code Code, names []string) string {
	if int(code) >= len(names) || names[code] == "" {
		return "Unknown"
	}
	return names[code]
}

// Description returns the text of a NodeDescription, which need not end in a
// NUL. Any host can set it to anything.
func Description(data []byte) string {
	text, _, _ := bytes.Cut(data[:min(len(data), SMPDataSize)], []byte{0})
	return string(text)
}

// NodeInfo is the attribute that says who a node is. Convert a reply's data
// with NodeInfo(reply.Data).
type NodeInfo [SMPDataSize]byte

// Fields of NodeInfo.
var (
	NodeBaseVersion  = Field{0, 8}
	NodeClassVersion = Field{8, 8}
	NodeTypeField    = Field{16, 8}
	NodePortCount    = Field{24, 8}
	NodeSystemGUID   = Field{32, 64}
	NodeGUID         = Field{96, 64}
	NodePortGUID     = Field{160, 64}
	NodePartitionCap = Field{224, 16}
	NodeDeviceID     = Field{240, 16}
	NodeRevision     = Field{256, 32}
	NodeLocalPort    = Field{288, 8}
	NodeVendorID     = Field{296, 24}
)

// Get returns one of NodeInfo's fields.
func (n *NodeInfo) Get(f Field) uint64 { return f.Get(n[:]) }

// Set changes one of NodeInfo's fields.
func (n *NodeInfo) Set(f Field, value uint64) { f.Set(n[:], value) }

// Type returns the kind of node.
func (n *NodeInfo) Type() NodeType { return NodeType(n.Get(NodeTypeField)) }

// PortCount returns the number of physical ports.
func (n *NodeInfo) PortCount() uint8 { return uint8(n.Get(NodePortCount)) }

// GUID returns the node's GUID.
func (n *NodeInfo) GUID() GUID { return GUID(n.Get(NodeGUID)) }

// PortGUID returns the GUID of the port that answered; a switch has one for all.
func (n *NodeInfo) PortGUID() GUID { return GUID(n.Get(NodePortGUID)) }

// SystemGUID returns the GUID that the nodes of one chassis share.
func (n *NodeInfo) SystemGUID() GUID { return GUID(n.Get(NodeSystemGUID)) }

// LocalPort returns the port that the query came in by.
func (n *NodeInfo) LocalPort() uint8 { return uint8(n.Get(NodeLocalPort)) }

// MayRunFDR10 reports whether the device is of a family that answers
// AttrVendorPortInfo. Others must not be sent a foreign vendor's attribute.
func (n *NodeInfo) MayRunFDR10() bool {
	const bull = 0x119f
	switch id := n.Get(NodeDeviceID); {
	case id >= 0x1003 && id <= 0x101b, id == 0xa2d2: // ConnectX-3 onward, BlueField
		return true
	case id >= 0xc738 && id <= 0xc73b, id == 0xc839, id == 0xcb20, id == 0xcf08, id == 0xcf09, id == 0xd2f0: // SwitchX to Quantum
		return true
	default: // Bull numbers its builds of the same chips in one block
		return n.Get(NodeVendorID) == bull && id>>8 == 0x1b
	}
}

// Fields of SwitchInfo, SMInfo, PortInfoExtended and the vendor's PortInfo. In
// the last, each speed field has bit 0 for FDR10.
var (
	SwitchPortStateChange = Field{93, 1}
	SwitchEnhancedPort0   = Field{132, 1}

	SMGUID     = Field{0, 64}
	SMKey      = Field{64, 64}
	SMActivity = Field{128, 32}
	SMPriority = Field{160, 4}
	SMState    = Field{164, 4}

	ExtendedHasFECMode = Field{31, 1}
	ExtendedFECMode    = Field{32, 16}

	VendorSpeedSupported = Field{56, 8}
	VendorSpeedEnabled   = Field{88, 8}
	VendorSpeedActive    = Field{120, 8}
)

// Values of SMState.
const (
	SMStandby = 2
	SMMaster  = 3
)

// SwitchInfo is the attribute that describes a switch's tables and port 0.
type SwitchInfo [SMPDataSize]byte

// EnhancedPort0 reports whether port 0 has counters of its own.
func (s *SwitchInfo) EnhancedPort0() bool { return SwitchEnhancedPort0.Get(s[:]) != 0 }

// RunsRSFEC reports whether a PortInfoExtended shows a mode that selects the
// RS-FEC layout of the lane counters.
func RunsRSFEC(portInfoExtended []byte) bool {
	mode := ExtendedFECMode.Get(portInfoExtended)
	return ExtendedHasFECMode.Get(portInfoExtended) != 0 && (mode == 2 || mode == 4)
}

// LaneLayout returns the layout of the lane counters in the FEC mode that a
// PortInfoExtended shows, or nil for a mode whose layout is not published.
// Unlike perfquery's rule, [RunsRSFEC], it counts low-latency RS-FEC as RS-FEC.
func LaneLayout(portInfoExtended []byte) *Layout {
	const firecode, lastRS = 1, 4
	switch mode := ExtendedFECMode.Get(portInfoExtended); {
	case ExtendedHasFECMode.Get(portInfoExtended) == 0 || mode <= firecode:
		return ExtendedSpeeds
	case mode <= lastRS:
		return ExtendedSpeedsRSFEC
	default:
		return nil
	}
}

// RunsFDR10 reports whether the vendor's PortInfo shows FDR10 as active.
func RunsFDR10(vendorPortInfo []byte) bool { return VendorSpeedActive.Get(vendorPortInfo)&1 != 0 }
