package sa

import (
	"errors"
	"slices"

	"pmdaib/internal/cli/lookup"
	"pmdaib/internal/cli/rows"
	"pmdaib/mad"
)

// The attributes that only Omni-Path has, or that mean something else on InfiniBand.
const (
	attrSCToSCRecord           mad.Attribute = 0x13
	attrSLToSCRecord           mad.Attribute = 0x80
	attrSCToSLRecord           mad.Attribute = 0x81
	attrSCToVLntRecord         mad.Attribute = 0x82
	attrSCToVLtRecord          mad.Attribute = 0x83
	attrPortGroupRoutesRecord  mad.Attribute = 0x85
	attrCableRecord            mad.Attribute = 0x88
	attrVirtualFabricRecord    mad.Attribute = 0x89
	attrPortGroupRecord        mad.Attribute = 0x8B
	attrBufferControlRecord    mad.Attribute = 0x8C
	attrFabricInfoRecord       mad.Attribute = 0x8D
	attrQuarantineRecord       mad.Attribute = 0x90
	attrCongestionInfoRecord   mad.Attribute = 0x91
	attrSwitchCongestionRecord mad.Attribute = 0x92
	attrHFICongestionRecord    mad.Attribute = 0x94
	attrHFIControlTableRecord  mad.Attribute = 0x95
)

// firstWideMLID is firstMLID among Omni-Path's LIDs, which have 32 bits.
const firstWideMLID = 0xF000_0000

func omniPathOutputs() []output {
	return slices.Concat(
		[]output{{name: "saclassPortInfo", record: omniPathClassPortInfo()}},
		nodeOutputs(omniPathNodeRecord(), omniPathNodeGUID, omniPathSystemGUID),
		[]output{
			{name: "path", record: asExecutiveWants(pathRecord(omniPath))},
			{name: "portinfo", record: omniPathPortInfoRecord()},
			{name: "sminfo", record: omniPathSMInfoRecord()},
			{name: "swinfo", record: omniPathSwitchInfoRecord()},
			{name: "link", record: omniPathLinkRecord()},
			{name: "scsc", record: lidRecord(attrSCToSCRecord, 40, decimal("InputPort", bits(32, 8)),
				decimal("OutputPort", bits(40, 8)), decimal("Secondary", bits(48, 1)), channelMap("OutputSCBySC"))},
			{name: "slsc", record: lidRecord(attrSLToSCRecord, 40, channelMap("SCBySL"))},
			{name: "scsl", record: lidRecord(attrSCToSLRecord, 40, channelMap("SLBySC"))},
			{name: "scvlt", record: lidRecord(attrSCToVLtRecord, 40, widePort(), channelMap("VLBySC"))},
			{name: "scvlnt", record: lidRecord(attrSCToVLntRecord, 40, widePort(), channelMap("VLBySC"))},
			{name: "vlarb", record: omniPathArbitrationRecord()},
			{name: "pkey", record: omniPathPKeyRecord()},
			{name: "service", record: serviceRecord()},
			{name: "mcmember", record: executiveMemberRecord()},
			{name: "inform", record: omniPathInformRecord()},
			{name: "linfdb", record: omniPathRoutesRecord(attrLinearForwardingRecord, "PortByLID")},
			{name: "mcfdb", record: omniPathMulticastRecord()},
			{name: "trace", record: omniPathTraceRecord()},
			{name: "vfinfo", record: virtualFabricRecord()},
			{name: "vfinfocsv", record: virtualFabricColumns(inUnits), style: csv},
			{name: "vfinfocsv2", record: virtualFabricColumns(asCodes), style: csv},
			{name: "fabricinfo", record: fabricInfoRecord()},
			{name: "quarantine", record: quarantineRecord()},
			{name: "conginfo", record: lidRecord(attrCongestionInfoRecord, 12,
				append(congestionInfoFields(), decimal("LogEntries", inAttribute(24, 8)))...)},
			{name: "swcongset", record: lidRecord(attrSwitchCongestionRecord, 84, switchCongestionFields()...)},
			{name: "hficongset", record: hfiCongestionRecord()},
			{name: "hficongcon", record: lidRecord(attrHFIControlTableRecord, 138, controlTableFields(omniPath)...)},
			{name: "bfrctrl", record: bufferControlRecord()},
			{name: "cableinfo", record: cableRecord(), derive: (*session).cablePages},
			{name: "portgroup", record: portGroupRecord()},
			{name: "portgroupfdb", record: omniPathRoutesRecord(attrPortGroupRoutesRecord, "GroupByLID")},
		})
}

// compatibleOutputs returns the types that Omni-Path's SA has in InfiniBand's format.
func compatibleOutputs() []output {
	inform := informRecord()
	inform.fields = append(inform.fields, subscriberQP(bits(416, 24)))
	return append(basicOutputs(omniPathAsInfiniBand),
		output{name: "path", record: asExecutiveWants(pathRecord(omniPathAsInfiniBand))},
		output{name: "mcmember", record: executiveMemberRecord()},
		output{name: "inform", record: inform},
	)
}

// lidRecord returns a record in Omni-Path's format that starts with a LID, and is chosen by it.
func lidRecord(attribute mad.Attribute, size int, fields ...field) record {
	lid := bits(0, 32)
	return record{
		attribute: attribute, size: size, omniPath: true, fields: append([]field{decimal("LID", lid)}, fields...),
		matches: map[string]match{"lid": {lid, mad.ByLID}}, parsers: map[string]parser{"lid": parseWideLID},
	}
}

// widePort follows the LID in most records of a port.
func widePort() field { return decimal("Port", bits(32, 8)) }

func parseWideLID(text string) (value, error) {
	if lookup.IsName(text) {
		return value{}, errors.New("a Fabric Executive cannot find nodes by name; give a LID, which -o lid -d NAME shows")
	}
	return numberIn(1, 0xFFFF_FFFE)(text)
}

// asExecutiveWants makes a query for paths the one that Omni-Path's tools put.
func asExecutiveWants(r record) record {
	const mostPaths = 32
	r.always = []filter{{match: pathReversible, value: value{number: 1}}, {match: pathCount, value: value{number: mostPaths}}}
	// They take a source beside a pair of GUIDs, for the sake of its subnet prefix.
	r.matches["sourcegid"] = match{}
	return r
}

// executiveMemberRecord is InfiniBand's, with its multicast LID as mcfdb shows it.
func executiveMemberRecord() record {
	const mlids = 0x3FFF // which is also the mask of one's place among them
	r := memberRecord(omniPath)
	r.fields[r.indexOf("MLID")].decode = func(record []byte) rows.Value {
		return hexadecimal(firstWideMLID|memberMLID().Get(record)&mlids, 32)
	}
	r.parsers = map[string]parser{"lid": func(text string) (value, error) {
		number, err := parseNumber(text)
		if base := number &^ mlids; err != nil || base != firstMLID && base != firstWideMLID || number&mlids == mlids {
			return value{}, errors.New("a multicast group's LID is from 0xf0000000 to 0xf0003ffe, or from 0xc000 to 0xfffe")
		}
		return value{number: firstMLID | number&mlids}, nil
	}}
	return r
}

// subscriberQP has no value where the SA has blanked it, as it does for those without its key.
func subscriberQP(at mad.Field) field {
	return field{"QP", func(record []byte) rows.Value { return rows.Number(at.Get(record)).When(at.Get(record) != 0) }}
}
