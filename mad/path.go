package mad

import (
	"fmt"
	"slices"
)

// Parts of a P_Key.
const (
	DefaultPartition = 0x7FFF
	FullMember       = 0x8000
)

// PartitionName returns "Default", or else the key in hexadecimal, since the
// names in a subnet manager's config never reach the wire.
func PartitionName(key uint16) string {
	key &^= FullMember
	if key != DefaultPartition {
		return fmt.Sprintf("0x%04x", key)
	}
	return "Default"
}

// RateCode is a rate as a path or a multicast group gives it. 0 means unknown.
type RateCode uint8

var gbpsOfRateCode = [...]float64{
	2: 2.5, 10, 30, 5, 20, 40, 60, 80, 120, 14, 56, 112, 168, 25, 100, 200, 300, 28, 50, 400, 600, 800, 1200,
}

// RateCode returns the code of the link's nominal rate.
func (l Link) RateCode() RateCode { return RateCode(max(0, slices.Index(gbpsOfRateCode[:], l.Gbps()))) }

// Gbps returns 0 for an unknown code.
func (r RateCode) Gbps() float64 {
	if int(r) >= len(gbpsOfRateCode) {
		return 0
	}
	return gbpsOfRateCode[r]
}

// Fields of a PathRecord.
var (
	PathDestinationLID = Field{320, 16}
	PathSourceLID      = Field{336, 16}
	PathPKey           = Field{400, 16}
	PathSL             = Field{428, 4}
)

var (
	pathDestinationPrefix, pathDestinationGUID = Field{64, 64}, Field{128, 64}
	pathSourcePrefix, pathSourceGUID           = Field{192, 64}, Field{256, 64}
)

// PathRecordSize is the size of a PathRecord.
const PathRecordSize = 64

// PathsFrom returns the request for one PathRecord to each port that can be
// reached from a port, in the default partition.
func PathsFrom(prefix uint64, source GUID) Request {
	const bySourceCountAndPKey = 1<<3 | 1<<12 | 1<<13
	template := make([]byte, PathRecordSize)
	pathSourcePrefix.Set(template, prefix)
	pathSourceGUID.Set(template, uint64(source))
	Field{393, 7}.Set(template, 1)
	PathPKey.Set(template, FullMember|DefaultPartition)
	return SAGetTable(AttrPathRecord, bySourceCountAndPKey, template)
}

// PathToPort returns the request for one PathRecord between two ports of a subnet.
func PathToPort(prefix uint64, source, destination GUID) Request {
	const byGIDs = 1<<2 | 1<<3
	template := make([]byte, PathRecordSize)
	pathSourcePrefix.Set(template, prefix)
	pathSourceGUID.Set(template, uint64(source))
	pathDestinationPrefix.Set(template, prefix)
	pathDestinationGUID.Set(template, uint64(destination))
	return SAGet(AttrPathRecord, byGIDs, template)
}

// PathBetween returns the request for the PathRecord between two LIDs in a partition.
func PathBetween(source, destination LID, key uint16) Request {
	const byLIDsAndPKey = 1<<4 | 1<<5 | 1<<13
	template := make([]byte, PathRecordSize)
	PathSourceLID.Set(template, uint64(source))
	PathDestinationLID.Set(template, uint64(destination))
	PathPKey.Set(template, uint64(key))
	return SAGet(AttrPathRecord, byLIDsAndPKey, template)
}
