package sa

import (
	"strconv"

	"pmdaib/internal/cli/rows"
	"pmdaib/mad"
)

// This file has Omni-Path's records that hold a table.

// channels is how many SLs, service channels (SCs) and VLs there are.
const channels = 32

// channelMap has an SL, an SC or a VL for each of another of the three.
func channelMap(name string) field {
	return everyEntry(name, bits(blockOffset, 8), channels, 0, channels-1)
}

// masks is a table of sets, whose lowest bit stands for first. It leaves out the empty ones.
func masks(name string, width uint16, count int, key func(record []byte, index uint64) (key string, first uint64)) field {
	return table(name, bits(blockOffset, width), count, func(record []byte, index int, mask uint64) (string, rows.Value) {
		if mask == 0 {
			return "", rows.Absent
		}
		name, first := key(record, uint64(index))
		return name, numberList(appendMembers(nil, mask, first))
	})
}

func omniPathArbitrationRecord() record {
	const matrix, entries = 3, 128
	section := bits(40, 8)
	isList := func(record []byte) bool { return section.Get(record) < matrix }
	byVL := func(_ []byte, vl uint64) (string, uint64) { return strconv.FormatUint(vl, 10), 0 }
	return lidRecord(attrVLArbitrationRecord, 264,
		widePort(), coded("Table", section, oneOf("low priority", "high priority", "preemption", "preemption matrix")),
		onlyWhen(isList, weighted("VLByEntry", entries, 8, channels-1)), onlyWhen(isList, weighted("WeightByEntry", entries, 0, 0xFF)),
		onlyIf(section, matrix, masks("PreemptedByVL", 32, channels, byVL)))
}

func omniPathPKeyRecord() record {
	block := bits(32, 16)
	r := lidRecord(mad.AttrPKeyTableRecord, blockSize, decimal("Port", bits(48, 8)), decimal("Block", block), pkeys(block.Get))
	r.keyed = true
	return r
}

func omniPathRoutesRecord(attribute mad.Attribute, name string) record {
	block := bits(46, 18)
	return lidRecord(attribute, blockSize, decimal("Block", block), routes(name, block))
}

// A block of multicast routes or of port groups has so many masks, each of so many ports.
const masksPerBlock, portsPerMask = 8, 64

func omniPathMulticastRecord() record {
	position, block := bits(32, 2), bits(43, 21)
	byMLID := func(record []byte, index uint64) (string, uint64) {
		return hexadecimal(firstWideMLID+block.Get(record)*masksPerBlock+index, 32).String(), position.Get(record) * portsPerMask
	}
	return lidRecord(attrMulticastForwardingRecord, blockSize,
		decimal("Position", position), decimal("Block", block), masks("PortsByMLID", portsPerMask, masksPerBlock, byMLID))
}

func portGroupRecord() record {
	// The manager leaves the word with the block in the byte order of its x86 host.
	block := bits(35, 5)
	byGroup := func(record []byte, index uint64) (string, uint64) {
		const firstPort = 1
		return strconv.FormatUint(block.Get(record)*masksPerBlock+index, 10), firstPort
	}
	return lidRecord(attrPortGroupRecord, blockSize, decimal("Block", block), masks("PortsByGroup", portsPerMask, masksPerBlock, byGroup))
}

// bufferControlRecord counts in the port's allocation units.
func bufferControlRecord() record {
	limits := bits(96, 32)
	return lidRecord(attrBufferControlRecord, 140, widePort(), decimal("SharedLimit", bits(80, 16)),
		everyEntry("DedicatedLimitByVL", limits, channels, 16, 0xFFFF), everyEntry("SharedLimitByVL", limits, channels, 0, 0xFFFF))
}

func hfiCongestionRecord() record {
	controlled := inAttribute(0, 32)
	bySL := func(name string, shift, mask uint64) field {
		return table(name, inAttribute(48, 48), channels, func(record []byte, sl int, entry uint64) (string, rows.Value) {
			if controlled.Get(record)>>sl&1 == 0 {
				return "", rows.Absent
			}
			return strconv.Itoa(sl), rows.Number(entry >> shift & mask)
		})
	}
	return lidRecord(attrHFICongestionRecord, 206,
		hex("PortControl", inAttribute(32, 16)), coded("ControlledBy", inAttribute(47, 1), oneOf("QP", "SL")), hex("ControlMap", controlled),
		bySL("TimerBySL", 16, 0xFFFF), bySL("IncreaseBySL", 40, 0xFF), bySL("TriggerThresholdBySL", 8, 0xFF), bySL("MinimumBySL", 0, 0xFF))
}
