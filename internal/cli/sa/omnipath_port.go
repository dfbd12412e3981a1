package sa

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"pmdaib/internal/cli/rows"
	"pmdaib/mad"
)

func omniPathPortInfoRecord() record {
	lanes, laneSpeeds := anyOf("1x", "2x", "3x", "4x"), anyOf("12.5G", "25G")
	linkModes, crcModes := oneOf([]string{4: "STL"}...), anyOf("14-bit", "16-bit", "48-bit", "12-16/lane")
	formats := anyOf("8B", "9B", "10B", "16B")
	// The arbitration figures mean nothing on a port that schedules its VLs itself.
	arbitrated := func(f field) field { return onlyIf(bits(1846, 2), 0, f) }
	inBytes := func(name string, flits mad.Field) field {
		return field{name, func(record []byte) rows.Value { return rows.Number(8 * flits.Get(record)) }}
	}
	// Each depth has grown a second byte, in another place.
	depth := func(name string, high, low uint16) field {
		return field{name, func(record []byte) rows.Value {
			return rows.Number(bits(high, 8).Get(record)<<8 | bits(low, 8).Get(record))
		}}
	}
	mtuOfVL := func(_ []byte, vl int, code uint64) (string, rows.Value) {
		if code == 0 {
			return "", rows.Absent
		}
		return strconv.Itoa(vl), named(code, omniPath.mtu)
	}
	return lidRecord(mad.AttrPortInfoRecord, 378, widePort(),
		coded("State", bits(220, 4), nameIn[mad.PortState]), coded("PhysicalState", bits(216, 4), omniPathPhysicalState),
		coded("InitReason", bits(256, 4), initReason), coded("OfflineReason", bits(204, 4), offlineReason),
		coded("LinkDownReason", bits(424, 8), linkDownReason), coded("NeighborLinkDownReason", bits(432, 8), linkDownReason),
		coded("PortType", bits(228, 4), portType), decimal("LED", bits(201, 1)),
		decimal("ConfigurationStarted", bits(202, 1)), decimal("NeighborNormal", bits(203, 1)),
		coded("WidthActive", bits(528, 16), lanes), coded("WidthEnabled", bits(512, 16), lanes), coded("WidthSupported", bits(496, 16), lanes),
		coded("DowngradeTxActive", bits(576, 16), lanes), coded("DowngradeRxActive", bits(592, 16), lanes),
		coded("DowngradeEnabled", bits(560, 16), lanes), coded("DowngradeSupported", bits(544, 16), lanes),
		coded("SpeedActive", bits(480, 16), laneSpeeds), coded("SpeedEnabled", bits(464, 16), laneSpeeds),
		coded("SpeedSupported", bits(448, 16), laneSpeeds),
		coded("LinkModeActive", bits(619, 5), linkModes), coded("LinkModeEnabled", bits(614, 5), linkModes),
		coded("LinkModeSupported", bits(609, 5), linkModes),
		coded("CRCActive", bits(636, 4), crcModes), coded("CRCEnabled", bits(632, 4), crcModes), coded("CRCSupported", bits(628, 4), crcModes),
		coded("PacketFormatsEnabled", bits(672, 16), formats), coded("PacketFormatsSupported", bits(656, 16), formats),
		hex("GIDPrefix", bits(1024, 64)), decimal("BaseLID", bits(64, 32)), decimal("LMC", bits(244, 4)),
		onlyIf(bits(1843, 1), 1, decimal("MaxLID", bits(768, 32))),
		decimal("SMLID", bits(928, 32)), decimal("SMSL", bits(251, 5)), decimal("LocalPort", bits(1976, 8)),
		decimal("TrapQP", bits(360, 24)), decimal("SAQP", bits(392, 24)),
		hex("NeighborNodeGUID", bits(1728, 64)), decimal("NeighborPort", bits(416, 8)),
		coded("NeighborType", bits(1958, 2), oneOf("HFI", "Switch")),
		decimal("ManagementAllowed", bits(1956, 1)), decimal("NeighborFirmwareBypass", bits(1957, 1)),
		decimal("BundleNextPort", bits(912, 8)), decimal("BundleLane", bits(920, 8)),
		hex("CapabilityMask", bits(1792, 32)), hex("CapabilityMask3", bits(1840, 16)), hex("DiagCode", bits(1920, 16)),
		address("IPv6", 184, 16), address("IPv4", 200, 4),
		coded("MTUCap", bits(1964, 4), omniPath.mtu), decimal("OperationalVLs", bits(267, 5)), decimal("VLCap", bits(139, 5)),
		arbitrated(decimal("VLHighLimit", bits(144, 16))), arbitrated(decimal("VLArbHighCap", bits(176, 8))),
		arbitrated(decimal("VLArbLowCap", bits(184, 8))),
		arbitrated(decimal("VLPreemptCap", bits(128, 8))), arbitrated(decimal("VLPreemptLimit", bits(160, 16))),
		hex("FlowControlOffMask", bits(96, 32)), decimal("MulticastMask", bits(237, 3)), decimal("CollectiveMask", bits(234, 3)),
		decimal("PartitionEnforcementIn", bits(260, 1)), decimal("PartitionEnforcementOut", bits(261, 1)),
		hex("PKey8B", bits(272, 16)), hex("PKey10B", bits(288, 16)),
		decimal("MKeyProtection", bits(240, 2)), decimal("MKeyLeasePeriod", bits(848, 16)), decimal("MKeyViolations", bits(304, 16)),
		decimal("PKeyViolations", bits(320, 16)), decimal("QKeyViolations", bits(336, 16)),
		decimal("ClientReregister", bits(440, 1)), decimal("MulticastPKeyTrapSuppression", bits(441, 2)),
		decimal("SubnetTimeout", bits(443, 5)), decimal("ResponseTime", bits(1971, 5)),
		decimal("ActiveOptimize", bits(649, 1)), decimal("PassThrough", bits(650, 1)),
		decimal("PassThroughPort", bits(832, 8)), decimal("VLMarker", bits(651, 1)), decimal("TrapQuery16B", bits(654, 1)),
		decimal("FlitDistanceEnabled", bits(692, 2)), decimal("FlitDistanceSupported", bits(690, 2)),
		decimal("NestLevelTxEnabled", bits(694, 5)), decimal("NestLevelRxSupported", bits(699, 5)),
		inBytes("PreemptMinInitialBytes", bits(704, 16)), inBytes("PreemptMinTailBytes", bits(720, 16)),
		decimal("LargePacketLimit", bits(736, 8)), decimal("SmallPacketLimit", bits(744, 8)),
		decimal("MaxSmallPacketLimit", bits(752, 8)), decimal("PreemptionLimit", bits(760, 8)), hex("ErrorActionMask", bits(800, 32)),
		decimal("BufferSpace", bits(1888, 16)), decimal("BufferAllocUnit", bits(893, 3)), decimal("CreditAckUnit", bits(890, 3)),
		decimal("VL15Init", bits(873, 12)), decimal("VL15CreditRate", bits(885, 5)),
		depth("ReplayBufferDepth", 1904, 1936), depth("ReplayWireDepth", 1912, 1944),
		table("MTUByVL", bits(1088, 4), channels, mtuOfVL),
		everyEntry("StallCountByVL", bits(1216, 8), channels, 5, 0x7), everyEntry("HOQLifeByVL", bits(1216, 8), channels, 0, 0x1F),
		field{"LinkDownLog", linkDownLog})
}

// linkDownLog lists the last times that the link went down, oldest first.
func linkDownLog(record []byte) rows.Value {
	const firstByte, entries, entrySize = 250, 8, 16
	seconds, reason, neighborReason := bits(64, 64), bits(56, 8), bits(48, 8)
	events := slices.SortedStableFunc(slices.Chunk(record[firstByte:firstByte+entries*entrySize], entrySize),
		func(a, b []byte) int { return cmp.Compare(seconds.Get(a), seconds.Get(b)) })
	var log rows.Row
	for _, event := range events {
		if seconds.Get(event) == 0 {
			continue
		}
		var entry rows.Row
		entry.Add("Time", rows.Text(time.Unix(int64(seconds.Get(event)), 0).UTC().Format(time.RFC3339)))
		entry.Add("Reason", named(reason.Get(event), linkDownReason))
		entry.Add("NeighborReason", named(neighborReason.Get(event), linkDownReason))
		log.Add(strconv.Itoa(len(log)), rows.Object(entry))
	}
	return rows.Object(log)
}

func omniPathPhysicalState(code uint64) string {
	return cmp.Or(oneOf([]string{9: "Offline", 11: "Test"}...)(code), nameIn[mad.PhysicalState](code))
}

func portType(code uint64) string {
	return oneOf("unknown", "disconnected", "fixed", "variable", "standard", "silicon photonics")(code)
}

func initReason(code uint64) string {
	return oneOf([]string{1: "link up", "flapping", 8: "out of policy", "quarantined", "insufficient capability"}...)(code)
}

var offlineReasons = []string{
	1: "disconnected", "no local media", "not installed", "chassis configuration", 6: "no end to end",
	8: "power policy", "speed policy", "width policy", 12: "switch management", "SMA disabled", 15: "transient",
}

func offlineReason(code uint64) string { return oneOf(offlineReasons...)(code) }

var linkDownReasons = []string{
	2: "bad packet length", "packet too long", "packet too short", "bad SLID", "bad DLID", "bad L2", "bad SC",
	10: "bad mid tail", 12: "preemption error", "preempted VL15", "bad VL marker",
	17: "bad head distance", "bad tail distance", "bad control distance", "bad credit ack", "unsupported VL marker",
	"bad preemption", "bad control flit", "exceeded multicast limit",
	32: "excessive buffer overrun", "unknown", 35: "reboot", "neighbor unknown",
	39: "FM bounce", "speed policy", "width policy",
}

func linkDownReason(code uint64) string {
	const lastReceiveError, offlineBase = 31, 48
	name := oneOf(linkDownReasons...)(code)
	switch {
	case code > offlineBase:
		return offlineReason(code - offlineBase)
	case name == "" && code > 0 && code <= lastReceiveError:
		return "receive error " + strconv.FormatUint(code-1, 10)
	}
	return name
}
