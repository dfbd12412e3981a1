package sa

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"pmdaib/internal/cli/rows"
	"pmdaib/mad"
)

// This file has Omni-Path's records of nodes and of the fabric as a whole.

func omniPathClassPortInfo() record {
	return record{attribute: mad.AttrClassPortInfo, method: mad.MethodGet, size: 80, omniPath: true, fields: []field{
		decimal("BaseVersion", mad.ClassBaseVersion), decimal("ClassVersion", mad.ClassVersion),
		hex("CapabilityMask", mad.ClassCapabilityMask), hex("CapabilityMask2", mad.ClassCapabilityMask2),
		decimal("ResponseTime", mad.ClassResponseTime),
		gid("RedirectGID", 8), decimal("RedirectTrafficClass", bits(192, 8)), decimal("RedirectSL", bits(256, 5)),
		decimal("RedirectFlowLabel", bits(204, 20)), decimal("RedirectLID", bits(224, 32)),
		hex("RedirectPKey", bits(592, 16)), decimal("RedirectQP", bits(264, 24)), hex("RedirectQKey", bits(288, 32)),
		gid("TrapGID", 40), decimal("TrapTrafficClass", bits(448, 8)), decimal("TrapSL", bits(608, 5)),
		decimal("TrapFlowLabel", bits(460, 20)), decimal("TrapLID", bits(480, 32)), hex("TrapPKey", bits(576, 16)),
		decimal("TrapHopLimit", bits(512, 8)), decimal("TrapQP", bits(520, 24)), hex("TrapQKey", bits(544, 32)),
	}}
}

func omniPathNodeType(code uint64) string { return oneOf("", "HFI", "Switch")(code) }

// nodeInfoFields describes a NodeInfo that starts at a bit.
func nodeInfoFields(start uint16) []field {
	at := func(offset, width uint16) mad.Field { return bits(start+offset, width) }
	return []field{
		coded("Type", at(16, 8), omniPathNodeType), decimal("Ports", at(24, 8)), decimal("Port", at(320, 8)),
		hex("SystemGUID", at(64, 64)), hex("NodeGUID", at(128, 64)), hex("PortGUID", at(192, 64)),
		decimal("PartitionCap", at(256, 16)), hex("VendorID", at(328, 24)), hex("DeviceID", at(272, 16)),
		hex("Revision", at(288, 32)), decimal("BaseVersion", at(0, 8)), decimal("ClassVersion", at(8, 8)),
	}
}

var (
	omniPathSystemGUID = mad.Field{Offset: 128, Width: 64}
	omniPathNodeGUID   = mad.Field{Offset: 192, Width: 64}
)

func omniPathNodeRecord() record {
	const descriptionByte = 52
	r := lidRecord(mad.AttrNodeRecord, 116, append([]field{text("Description", descriptionByte)}, nodeInfoFields(64)...)...)
	port := match{bits(256, 64), 1 << 9}
	r.matches = map[string]match{
		"lid": r.matches["lid"], "type": {bits(80, 8), 1 << 4},
		"sysguid": {omniPathSystemGUID, 1 << 7}, "nodeguid": {omniPathNodeGUID, 1 << 8},
		"portguid": port, "portgid": port, "desc": {bits(8*descriptionByte, 512), 1 << 15},
	}
	return r
}

func omniPathSMInfoRecord() record {
	return lidRecord(mad.AttrSMInfoRecord, 34,
		hex("PortGUID", bits(64, 64)), coded("State", bits(268, 4), managerState),
		decimal("Priority", bits(256, 4)), decimal("InitialPriority", bits(264, 4)), decimal("ElevatedPriority", bits(260, 4)),
		decimal("Activity", bits(192, 32)), decimal("ElapsedSeconds", bits(224, 32)))
}

// address is an IP address of 4 or 16 bytes.
func address(name string, firstByte, size int) field {
	return field{name, func(record []byte) rows.Value {
		ip, _ := netip.AddrFromSlice(record[firstByte : firstByte+size])
		return rows.Text(ip.String())
	}}
}

func omniPathSwitchInfoRecord() record {
	modes := anyOf("linear")
	return lidRecord(mad.AttrSwitchInfoRecord, 92,
		decimal("LinearFDBCap", bits(64, 32)), decimal("LinearFDBTop", bits(160, 32)),
		decimal("MulticastFDBCap", bits(128, 32)), hex("MulticastFDBTop", bits(192, 32)), decimal("MulticastMask", bits(685, 3)),
		decimal("CollectiveCap", bits(224, 32)), hex("CollectiveTop", bits(256, 32)), decimal("CollectiveMask", bits(682, 3)),
		decimal("PortGroupFDBCap", bits(96, 32)), decimal("PortGroupCap", bits(640, 8)), decimal("PortGroupTop", bits(648, 8)),
		decimal("LifeTime", bits(600, 5)), decimal("PortStateChange", bits(605, 1)),
		decimal("PartitionEnforcementCap", bits(624, 16)), decimal("EnhancedPort0", bits(676, 1)),
		address("IPv6", 40, 16), address("IPv4", 56, 4),
		coded("RoutingSupported", bits(656, 8), modes), coded("RoutingEnabled", bits(664, 8), modes),
		decimal("AdaptiveRoutingCap", bits(719, 1)), decimal("AdaptiveRouting", bits(688, 1)),
		decimal("AdaptivePaused", bits(689, 1)), decimal("AdaptiveAlgorithm", bits(690, 3)),
		decimal("AdaptiveFrequency", bits(693, 3)), decimal("AdaptiveLostRoutesOnly", bits(696, 1)),
		decimal("AdaptiveThreshold", bits(697, 3)),
		decimal("AddressRangeCap", bits(717, 1)), decimal("ExtendedSCToSCCap", bits(716, 1)))
}

func omniPathLinkRecord() record {
	r := lidRecord(mad.AttrLinkRecord, 12, decimal("FromPort", bits(32, 8)), decimal("ToLID", bits(64, 32)), decimal("ToPort", bits(40, 8)))
	r.fields[0].name = "FromLID"
	return r
}

func omniPathInformRecord() record {
	generic := bits(256, 8)
	r := lidRecord(attrInformRecord, 48,
		decimal("Enum", bits(32, 16)), gid("GID", 8), decimal("FirstLID", bits(192, 32)), decimal("LastLID", bits(224, 32)),
		decimal("Generic", generic), decimal("Subscribe", bits(264, 8)), hex("Type", bits(272, 16)),
		onlyIf(generic, 1, decimal("Trap", bits(304, 16))), onlyIf(generic, 1, hex("ProducerType", bits(360, 24))),
		onlyIf(generic, 0, hex("DeviceID", bits(304, 16))), onlyIf(generic, 0, hex("VendorID", bits(360, 24))),
		decimal("ResponseTime", bits(347, 5)), subscriberQP(bits(320, 24)))
	r.fields[0].name = "SubscriberLID"
	return r
}

func omniPathTraceRecord() record {
	// The SA disguises each GUID, always in the same way.
	const disguise = 0x5555_5555
	id := func(name string, firstByte int, order binary.ByteOrder) field {
		return field{name, func(record []byte) rows.Value { return hexadecimal(order.Uint64(record[firstByte:])^disguise, 64) }}
	}
	r := asExecutiveWants(traceRecord())
	r.size, r.omniPath, r.fields = 40, true, []field{
		coded("Type", bits(24, 8), omniPathNodeType),
		id("NodeID", 8, binary.LittleEndian), // The manager leaves this one in the byte order of its x86 host.
		id("ChassisID", 16, binary.BigEndian),
		decimal("EntryPort", bits(32, 8)), id("EntryPortID", 24, binary.BigEndian),
		decimal("ExitPort", bits(40, 8)), id("ExitPortID", 32, binary.BigEndian),
		decimal("IDGeneration", bits(0, 16)),
	}
	return r
}

func fabricInfoRecord() record {
	// sum adds some of the record's counts, which have 32 bits each.
	sum := func(name string, counts ...uint16) field {
		return field{name, func(record []byte) rows.Value {
			var total uint64
			for _, count := range counts {
				total += bits(32*count, 32).Get(record)
			}
			return rows.Number(total)
		}}
	}
	return record{attribute: attrFabricInfoRecord, method: mad.MethodGet, size: 408, omniPath: true, fields: []field{
		sum("Adapters", 0), sum("Switches", 1), sum("Links", 2, 3, 4, 5),
		sum("AdapterLinks", 2, 3), sum("InternalAdapterLinks", 2), sum("ExternalAdapterLinks", 3),
		sum("SwitchLinks", 4, 5), sum("InternalSwitchLinks", 4), sum("ExternalSwitchLinks", 5),
		sum("DegradedLinks", 6, 7), sum("DegradedAdapterLinks", 6), sum("DegradedSwitchLinks", 7),
		sum("OmittedLinks", 8, 9), sum("OmittedAdapterLinks", 8), sum("OmittedSwitchLinks", 9),
	}}
}

// quarantineRecord starts with what the trusted port at the other end of the
// cable knows. The rest is the node's own word, which may be false.
func quarantineRecord() record {
	const wrongNodeGUID, wrongDescription, wrongPortGUID = 1, 2, 3
	reasons := bits(1056, 32)
	because := func(reason uint16, f field) field { return onlyIf(bits(reasons.Offset+31-reason, 1), 1, f) }
	return record{attribute: attrQuarantineRecord, size: 216, omniPath: true, fields: slices.Concat([]field{
		decimal("TrustedLID", bits(0, 32)), decimal("TrustedPort", bits(32, 8)), hex("TrustedNodeGUID", bits(64, 64)),
		hex("ActualNodeGUID", bits(128, 64)),
		coded("Reasons", reasons, anyOf("spoofing", "wrong node GUID", "wrong description", "wrong port GUID",
			"undefined link", "wrong VL count", "small MTU", "bad packet formats", "maximum LID")),
		because(wrongDescription, text("ExpectedDescription", 136)),
		because(wrongNodeGUID, hex("ExpectedNodeGUID", bits(1600, 64))),
		because(wrongPortGUID, hex("ExpectedPortGUID", bits(1664, 64))),
		text("Description", 24),
	}, nodeInfoFields(704))}
}

var (
	fabricHasMTU, fabricMTU   = mad.Field{Offset: 776, Width: 1}, mad.Field{Offset: 778, Width: 6}
	fabricHasRate, fabricRate = mad.Field{Offset: 784, Width: 1}, mad.Field{Offset: 786, Width: 6}
)

// virtualFabricRecord has no MTU or rate for a virtual fabric that limits none.
func virtualFabricRecord() record {
	const nameByte = 8
	index, pkey, service, sl := bits(0, 16), bits(16, 16), bits(576, 64), bits(771, 5)
	lifeFactor := field{"PacketLifeFactor", func(record []byte) rows.Value { return rows.Number(1 << bits(797, 3).Get(record)) }}
	return record{
		attribute: attrVirtualFabricRecord, size: 128, omniPath: true,
		fields: []field{
			text("Name", nameByte), decimal("Index", index), hex("PKey", pkey), decimal("SL", sl),
			onlyIf(fabricHasMTU, 1, coded("MTU", fabricMTU, omniPath.mtu)),
			onlyIf(fabricHasRate, 1, coded("RateGbps", fabricRate, omniPath.rate)),
			hex("OptionMask", bits(800, 8)), onlyIf(bits(856, 1), 1, decimal("MulticastSL", bits(859, 5))),

			onlyIf(bits(848, 1), 1, decimal("ResponseSL", bits(851, 5))), decimal("RoutingSLs", bits(824, 8)),
			decimal("Security", bits(807, 1)), decimal("QoS", bits(806, 1)), decimal("FlowControlOff", bits(805, 1)),
			decimal("BandwidthPercent", bits(808, 8)), decimal("HighPriority", bits(823, 1)),
			decimal("PreemptionRank", bits(833, 7)), decimal("HOQLife", bits(843, 5)), onlyIf(bits(792, 1), 1, lifeFactor),
			coded("SelectedBy", bits(768, 2), anyOf("PKey", "SL")), hex("ServiceID", service), gid("MGID", 80),
		},
		matches: map[string]match{
			"vfindex": {index, 1 << 0}, "pkey": {pkey, 1 << 1}, "desc": {bits(8*nameByte, 512), 1 << 3},
			"serviceId": {service, 1 << 4}, "mcgid": {bits(640, gidBits), 1 << 5}, "SL": {sl, 1 << 7},
		},
		parsers: map[string]parser{"SL": numberIn(0, sl.Max())},
	}
}

// virtualFabricColumns keeps the fields that Omni-Path's own CSV has.
func virtualFabricColumns(shown notation) record {
	r := virtualFabricRecord()
	r.fields = r.fields[:r.indexOf("MulticastSL")+1]
	if shown == asCodes {
		r.fields[r.indexOf("MTU")] = onlyIf(fabricHasMTU, 1, decimal("MTUCode", fabricMTU))
		r.fields[r.indexOf("RateGbps")] = onlyIf(fabricHasRate, 1, decimal("RateCode", fabricRate))
	}
	return r
}
