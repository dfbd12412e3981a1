package sa

import (
	"strconv"

	"pmdaib/internal/cli/rows"
	"pmdaib/mad"
)

// The attributes that only this package asks for.
const (
	attrLinearForwardingRecord    mad.Attribute = 0x15
	attrMulticastForwardingRecord mad.Attribute = 0x17
	attrServiceRecord             mad.Attribute = 0x31
	attrVLArbitrationRecord       mad.Attribute = 0x36
	attrMemberRecord              mad.Attribute = 0x38
	attrTraceRecord               mad.Attribute = 0x39
	attrInformRecord              mad.Attribute = 0xF3
)

// record describes one type of record: how to ask for it and how to read it.
type record struct {
	attribute mad.Attribute
	method    mad.Method // 0 means GetTable
	size      int        // in bytes, before padding
	fields    []field
	// matches says where the value of each filter goes, by the option's name.
	matches map[string]match
	// parsers reads the filters whose range is not the usual one.
	parsers map[string]parser
	// always holds the filters that are part of every request.
	always []filter
	// keyed records differ for a requester that holds the SM_Key.
	keyed bool
	// ordered records mean something by their order, and are not sorted.
	ordered bool
	// omniPath records are asked for in Omni-Path's format.
	omniPath bool
}

// match is a place in a request's template, and its bits of the component mask.
type match struct {
	at         mad.Field
	components uint64
}

func byLID() map[string]match { return map[string]match{"lid": {mad.RecordLID, mad.ByLID}} }

func classPortInfo() record {
	return record{attribute: mad.AttrClassPortInfo, method: mad.MethodGet, size: 72, fields: []field{
		decimal("BaseVersion", mad.ClassBaseVersion), decimal("ClassVersion", mad.ClassVersion),
		hex("CapabilityMask", mad.ClassCapabilityMask), hex("CapabilityMask2", mad.ClassCapabilityMask2),
		decimal("ResponseTime", mad.ClassResponseTime),
		gid("RedirectGID", 8), decimal("RedirectTrafficClass", bits(192, 8)), decimal("RedirectSL", mad.RedirectSL),
		decimal("RedirectFlowLabel", bits(204, 20)), decimal("RedirectLID", mad.RedirectLID),
		hex("RedirectPKey", mad.RedirectPKey), decimal("RedirectQP", mad.RedirectQP), hex("RedirectQKey", mad.RedirectQKey),
		gid("TrapGID", 40), decimal("TrapTrafficClass", bits(448, 8)), decimal("TrapSL", bits(456, 4)),
		decimal("TrapFlowLabel", bits(460, 20)), decimal("TrapLID", bits(480, 16)), hex("TrapPKey", bits(496, 16)),
		decimal("TrapHopLimit", bits(512, 8)), decimal("TrapQP", bits(520, 24)), hex("TrapQKey", bits(544, 32)),
	}}
}

func nodeRecord() record {
	return record{
		attribute: mad.AttrNodeRecord, size: mad.NodeRecordSize,
		fields: []field{
			decimal("LID", mad.RecordLID), text("Description", mad.NodeRecordDescriptionOffset),
			coded("Type", mad.InRecord(mad.NodeTypeField), nameIn[mad.NodeType]),
			decimal("Ports", mad.InRecord(mad.NodePortCount)), decimal("Port", mad.InRecord(mad.NodeLocalPort)),
			hex("SystemGUID", mad.InRecord(mad.NodeSystemGUID)), hex("NodeGUID", mad.InRecord(mad.NodeGUID)),
			hex("PortGUID", mad.InRecord(mad.NodePortGUID)), decimal("PartitionCap", mad.InRecord(mad.NodePartitionCap)),
			hex("VendorID", mad.InRecord(mad.NodeVendorID)), hex("DeviceID", mad.InRecord(mad.NodeDeviceID)),
			hex("Revision", mad.InRecord(mad.NodeRevision)),
			decimal("BaseVersion", mad.InRecord(mad.NodeBaseVersion)), decimal("ClassVersion", mad.InRecord(mad.NodeClassVersion)),
		},
		matches: map[string]match{
			"lid":      {mad.RecordLID, mad.ByLID},
			"type":     {mad.InRecord(mad.NodeTypeField), 1 << 4},
			"sysguid":  {mad.InRecord(mad.NodeSystemGUID), 1 << 6},
			"nodeguid": {mad.InRecord(mad.NodeGUID), mad.ByNodeGUID},
			"portguid": {mad.InRecord(mad.NodePortGUID), mad.ByPortGUID},
			"portgid":  {mad.InRecord(mad.NodePortGUID), mad.ByPortGUID},
			"desc":     {bits(8*mad.NodeRecordDescriptionOffset, 512), 1 << 14},
		},
	}
}

func portInfoRecord(d dialect) record {
	count := func(name string, f mad.Field) field { return decimal(name, mad.InRecord(f)) }
	flags := func(name string, f mad.Field) field { return hex(name, mad.InRecord(f)) }
	code := func(name string, f mad.Field, nameOf func(uint64) string) field {
		return coded(name, mad.InRecord(f), nameOf)
	}
	// Omni-Path's manager would match the option against its records, and find none.
	var always []filter
	if d == infiniBand {
		always = []filter{{match: match{mad.RecordOptions, mad.ByOptions}, value: value{number: mad.ExtendedSpeedsOption}}}
	}
	return record{
		attribute: mad.AttrPortInfoRecord, size: mad.PortInfoRecordSize, matches: byLID(), always: always,
		fields: []field{
			decimal("LID", mad.RecordLID), decimal("Port", mad.RecordPort),
			code("State", mad.PortStateField, nameIn[mad.PortState]),
			code("PhysicalState", mad.PortPhysicalState, nameIn[mad.PhysicalState]),
			code("DownDefaultState", mad.PortDownDefaultState, nameIn[mad.PhysicalState]),
			code("WidthActive", mad.PortWidthActive, widths), code("WidthEnabled", mad.PortWidthEnabled, widths),
			code("WidthSupported", mad.PortWidthSupported, widths),
			code("SpeedActive", mad.PortSpeedActive, speeds), code("SpeedEnabled", mad.PortSpeedEnabled, speeds),
			code("SpeedSupported", mad.PortSpeedSupported, speeds),
			code("SpeedExtActive", mad.PortSpeedExtActive, extendedSpeeds),
			code("SpeedExtEnabled", mad.PortSpeedExtEnabled, extendedSpeeds),
			code("SpeedExtSupported", mad.PortSpeedExtSupported, extendedSpeeds),
			code("SpeedExt2Active", mad.PortSpeedExt2Active, anyOf("XDR")),
			code("SpeedExt2Enabled", mad.PortSpeedExt2Enabled, anyOf("XDR")),
			code("SpeedExt2Supported", mad.PortSpeedExt2Supported, anyOf("XDR")),
			flags("GIDPrefix", mad.PortGIDPrefix), count("BaseLID", mad.PortLID), count("LMC", mad.PortLMC),
			count("SMLID", mad.PortSMLID), count("SMSL", mad.PortSMSL), count("LocalPort", mad.PortLocalPort),
			flags("CapabilityMask", mad.PortCapabilityMask), flags("CapabilityMask2", mad.PortCapabilityMask2),
			flags("DiagCode", bits(192, 16)),
			code("NeighborMTU", mad.PortNeighbourMTU, d.mtu), code("MTUCap", mad.PortMTUCap, d.mtu),
			code("OperationalVLs", mad.PortOperationalVLs, virtualLanes), code("VLCap", mad.PortVLCap, virtualLanes),
			count("VLHighLimit", bits(304, 8)), count("VLArbHighCap", bits(312, 8)), count("VLArbLowCap", bits(320, 8)),
			count("VLStallCount", bits(336, 3)), count("HOQLife", bits(339, 5)),
			flags("InitType", bits(300, 4)), flags("InitTypeReply", bits(328, 4)),
			count("PartitionEnforcementIn", bits(348, 1)), count("PartitionEnforcementOut", bits(349, 1)),
			count("FilterRawIn", bits(350, 1)), count("FilterRawOut", bits(351, 1)),
			count("MKeyProtection", mad.PortMKeyProtection), count("MKeyLeasePeriod", bits(208, 16)),
			count("MKeyViolations", mad.PortMKeyViolations),
			count("PKeyViolations", bits(368, 16)), count("QKeyViolations", bits(384, 16)),
			count("GUIDCap", bits(400, 8)), count("ClientReregister", bits(408, 1)),
			count("MulticastPKeyTrapSuppression", bits(409, 2)), count("SubnetTimeout", bits(411, 5)),
			count("ResponseTime", bits(419, 5)),
			count("LocalPhysicalErrorLimit", bits(424, 4)), count("OverrunErrorLimit", bits(428, 4)),
			count("MaxCreditHint", bits(432, 16)), count("RoundTripLatency", bits(456, 24)),
		},
	}
}

func smInfoRecord() record {
	return record{attribute: mad.AttrSMInfoRecord, size: mad.SMInfoRecordSize, matches: byLID(), fields: []field{
		decimal("LID", mad.RecordLID), hex("PortGUID", mad.InRecord(mad.SMGUID)),
		coded("State", mad.InRecord(mad.SMState), managerState),
		decimal("Priority", mad.InRecord(mad.SMPriority)), decimal("Activity", mad.InRecord(mad.SMActivity)),
	}}
}

func switchInfoRecord() record {
	return record{attribute: mad.AttrSwitchInfoRecord, size: mad.SwitchInfoRecordSize, matches: byLID(), fields: []field{
		decimal("LID", mad.RecordLID),
		decimal("LinearFDBCap", bits(32, 16)), decimal("RandomFDBCap", bits(48, 16)), decimal("MulticastFDBCap", bits(64, 16)),
		decimal("LinearFDBTop", bits(80, 16)), hex("MulticastFDBTop", bits(176, 16)), decimal("DefaultPort", bits(96, 8)),
		decimal("DefaultMulticastPrimaryPort", bits(104, 8)), decimal("DefaultMulticastNotPrimaryPort", bits(112, 8)),
		decimal("LifeTime", bits(120, 5)), decimal("PortStateChange", mad.InRecord(mad.SwitchPortStateChange)),
		decimal("OptimizedSLToVL", bits(126, 2)), decimal("LIDsPerPort", bits(128, 16)),
		decimal("PartitionEnforcementCap", bits(144, 16)),
		decimal("EnforcementInCap", bits(160, 1)), decimal("EnforcementOutCap", bits(161, 1)),
		decimal("FilterRawInCap", bits(162, 1)), decimal("FilterRawOutCap", bits(163, 1)),
		decimal("EnhancedPort0", mad.InRecord(mad.SwitchEnhancedPort0)),
	}}
}

func linkRecord() record {
	return record{attribute: mad.AttrLinkRecord, size: mad.LinkRecordSize, matches: byLID(), fields: []field{
		decimal("FromLID", mad.RecordLID), decimal("FromPort", mad.RecordPort),
		decimal("ToLID", mad.LinkToLID), decimal("ToPort", mad.LinkToPort),
	}}
}

// The tables that come in blocks hold their 64 bytes from this bit on.
const (
	blockOffset   = 64
	blockSize     = 72
	pkeysPerBlock = 32
)

func pkeyPort() mad.Field { return bits(32, 8) }

// pkeyBlock allows for OpenSM, which writes this one field in its host's byte
// order. No port has the 8,192 P_Keys that would make that ambiguous.
func pkeyBlock(record []byte) uint64 {
	block := bits(16, 16).Get(record)
	if block&0xFF == 0 {
		return block >> 8
	}
	return block
}

func pkeyTableRecord() record {
	block := field{"Block", func(record []byte) rows.Value { return rows.Number(pkeyBlock(record)) }}
	return record{attribute: mad.AttrPKeyTableRecord, size: blockSize, matches: byLID(), keyed: true, fields: []field{
		decimal("LID", mad.RecordLID), decimal("Port", pkeyPort()), block, pkeys(pkeyBlock),
	}}
}

func pkeys(blockOf func(record []byte) uint64) field {
	pkey := func(record []byte, index int, pkey uint64) (string, rows.Value) {
		if pkey&^mad.FullMember == 0 {
			return "", rows.Absent
		}
		return strconv.Itoa(int(blockOf(record))*pkeysPerBlock + index), hexadecimal(pkey, 16)
	}
	return table("PKeyByIndex", bits(blockOffset, 16), pkeysPerBlock, pkey)
}

// weighted is one part of each entry of an arbitration table. An entry with no
// weight is left out, because the port skips it too.
func weighted(name string, count int, shift, mask uint64) field {
	return table(name, bits(blockOffset, 16), count, func(_ []byte, index int, entry uint64) (string, rows.Value) {
		if entry&0xFF == 0 {
			return "", rows.Absent
		}
		return strconv.Itoa(index), rows.Number(entry >> shift & mask)
	})
}

func vlArbitrationRecord() record {
	return record{attribute: attrVLArbitrationRecord, size: blockSize, matches: byLID(), fields: []field{
		decimal("LID", mad.RecordLID), decimal("Port", mad.RecordPort), decimal("Block", bits(24, 8)),
		coded("Priority", bits(24, 8), oneOf("", "low", "low", "high", "high")),
		weighted("VLByEntry", 32, 8, 0xF), weighted("WeightByEntry", 32, 0, 0xFF),
	}}
}

func linearForwardingRecord() record {
	block := bits(16, 16)
	return record{attribute: attrLinearForwardingRecord, size: blockSize, matches: byLID(), fields: []field{
		decimal("LID", mad.RecordLID), decimal("Block", block), routes("PortByLID", block),
	}}
}

// routes is a block of a forwarding table that has a byte for each LID.
func routes(name string, block mad.Field) field {
	route := func(record []byte, index int, port uint64) (string, rows.Value) {
		if port == mad.NoRoute {
			return "", rows.Absent
		}
		return strconv.Itoa(int(block.Get(record))*mad.LIDsPerBlock + index), rows.Number(port)
	}
	return table(name, bits(blockOffset, 8), mad.LIDsPerBlock, route)
}

func multicastForwardingRecord() record {
	const lidsPerBlock, portsPerPosition = 32, 16
	position, block := bits(16, 4), bits(23, 9)
	route := func(record []byte, index int, mask uint64) (string, rows.Value) {
		if mask == 0 {
			return "", rows.Absent
		}
		mlid := hexadecimal(firstMLID+block.Get(record)*lidsPerBlock+uint64(index), 16)
		return mlid.String(), numberList(appendMembers(nil, mask, position.Get(record)*portsPerPosition))
	}
	return record{attribute: attrMulticastForwardingRecord, size: blockSize, matches: byLID(), fields: []field{
		decimal("LID", mad.RecordLID), decimal("Position", position), decimal("Block", block),
		table("PortsByMLID", bits(blockOffset, 16), lidsPerBlock, route),
	}}
}

func serviceRecord() record {
	id, pkey, port := bits(0, 64), bits(192, 16), match{bits(64, gidBits), 1 << 1}
	return record{
		attribute: attrServiceRecord, size: 176,
		fields: []field{
			hex("ServiceID", id), text("Name", 48), gid("PortGID", 8), hex("PKey", pkey), decimal("Lease", bits(224, 32)),
			words("Data8", bits(896, 8), 16), words("Data16", bits(1024, 16), 8),
			words("Data32", bits(1152, 32), 4), words("Data64", bits(1280, 64), 2),
		},
		matches: map[string]match{"serviceId": {id, 1 << 0}, "portguid": port, "portgid": port, "pkey": {pkey, 1 << 2}},
	}
}

// groupTraits returns the fields of a multicast group that vfinfo shows for its partition.
func groupTraits() (pkey, sl, mtu, rate mad.Field) {
	return bits(320, 16), bits(352, 4), bits(306, 6), bits(338, 6)
}

const firstMLID = 0xC000

func memberMLID() mad.Field { return bits(288, 16) }

func memberRecord(d dialect) record {
	pkey, sl, mtuCode, rateCode := groupTraits()
	mlid, port := memberMLID(), match{bits(128, gidBits), 1 << 1}
	return record{
		attribute: attrMemberRecord, size: 52, keyed: true,
		fields: []field{
			gid("MGID", 0), hex("MLID", mlid), gid("PortGID", 16), hex("JoinState", bits(388, 4)),
			decimal("ProxyJoin", bits(392, 1)), hex("PKey", pkey), hex("QKey", bits(256, 32)), decimal("SL", sl),
			coded("MTUSelector", bits(304, 2), selector), coded("MTU", mtuCode, d.mtu),
			coded("RateSelector", bits(336, 2), selector), coded("RateGbps", rateCode, d.rate),
			coded("PacketLifeSelector", bits(344, 2), selector), decimal("PacketLife", bits(346, 6)),
			decimal("TrafficClass", bits(312, 8)), decimal("FlowLabel", bits(356, 20)),
			decimal("HopLimit", bits(376, 8)), decimal("Scope", bits(384, 4)),
		},
		matches: map[string]match{
			"mcgid": {bits(0, gidBits), 1 << 0}, "portguid": port, "portgid": port,
			"lid": {mlid, 1 << 3}, "pkey": {pkey, 1 << 7}, "SL": {sl, 1 << 12},
		},
	}
}

func informRecord() record {
	generic, subscriber := bits(368, 8), match{bits(0, gidBits), 1 << 0}
	return record{
		attribute: attrInformRecord, size: 60,
		fields: []field{
			gid("SubscriberGID", 0), decimal("Enum", bits(128, 16)), gid("GID", 24),
			decimal("FirstLID", bits(320, 16)), decimal("LastLID", bits(336, 16)),
			decimal("Generic", generic), decimal("Subscribe", bits(376, 8)), hex("Type", bits(384, 16)),
			onlyIf(generic, 1, decimal("Trap", bits(400, 16))), onlyIf(generic, 1, hex("ProducerType", bits(456, 24))),
			onlyIf(generic, 0, hex("DeviceID", bits(400, 16))), onlyIf(generic, 0, hex("VendorID", bits(456, 24))),
			decimal("ResponseTime", bits(443, 5)),
		},
		matches: map[string]match{"portguid": subscriber, "portgid": subscriber},
	}
}
