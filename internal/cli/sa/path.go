package sa

import (
	"context"
	"errors"
	"time"

	"pmdaib/mad"
)

// Bits of a PathRecord's component mask.
const (
	byServiceID      = 1<<0 | 1<<1
	byDestinationGID = 1 << 2
	bySourceGID      = 1 << 3
	byDestinationLID = 1 << 4
	byReversible     = 1 << 11
	byPathCount      = 1 << 12
	byPathPKey       = 1 << 13
	byPathSL         = 1 << 15
)

// traceTimeout is short because OpenSM answers a trace with silence.
const traceTimeout = 2 * time.Second

var (
	pathDestination = match{mad.Field{Offset: 64, Width: gidBits}, byDestinationGID}
	pathSource      = match{mad.Field{Offset: 192, Width: gidBits}, bySourceGID}
	pathReversible  = match{mad.Field{Offset: 392, Width: 1}, byReversible}
	pathCount       = match{mad.Field{Offset: 393, Width: 7}, byPathCount}
)

func pathRecord(d dialect) record {
	service, pkey := bits(0, 64), mad.PathPKey
	return record{
		attribute: mad.AttrPathRecord, size: mad.PathRecordSize,
		always: []filter{{match: pathCount, value: value{number: pathCount.at.Max()}}},
		fields: []field{
			gid("SourceGID", 24), gid("DestinationGID", 8), decimal("SourceLID", mad.PathSourceLID), decimal("DestinationLID", mad.PathDestinationLID),
			hex("PKey", pkey), decimal("SL", mad.PathSL), decimal("QoSClass", bits(416, 12)),
			coded("MTUSelector", bits(432, 2), selector), coded("MTU", bits(434, 6), d.mtu),
			coded("RateSelector", bits(440, 2), selector), coded("RateGbps", bits(442, 6), d.rate),
			coded("PacketLifeSelector", bits(448, 2), selector), decimal("PacketLife", bits(450, 6)),
			decimal("Reversible", pathReversible.at), decimal("Preference", bits(456, 8)), hex("ServiceID", service),
			decimal("RawTraffic", bits(352, 1)), decimal("TrafficClass", bits(384, 8)),
			decimal("FlowLabel", bits(356, 20)), decimal("HopLimit", bits(376, 8)),
		},
		matches: map[string]match{
			"lid": {mad.PathDestinationLID, byDestinationLID}, "pkey": {pkey, byPathPKey}, "SL": {mad.PathSL, byPathSL},
			"serviceId": {service, byServiceID}, "sourcegid": pathSource,
			"portguid": pathDestination, "portgid": pathDestination,
			"guidpair": pathDestination, "gidpair": pathDestination,
			"guidlist": pathDestination, "gidlist": pathDestination,
		},
	}
}

// traceRecord is asked for with the PathRecord of the one path to follow.
func traceRecord() record {
	matches := pathRecord(infiniBand).matches
	delete(matches, "guidlist")
	delete(matches, "gidlist")
	return record{
		attribute: attrTraceRecord, method: mad.MethodGetTraceTable, size: 46, ordered: true, matches: matches,
		always: []filter{{match: pathCount, value: value{number: 1}}},
		fields: []field{
			coded("Type", bits(88, 8), nameIn[mad.NodeType]), hex("NodeID", bits(96, 64)), hex("ChassisID", bits(160, 64)),
			decimal("EntryPort", bits(352, 8)), hex("EntryPortID", bits(224, 64)),
			decimal("ExitPort", bits(360, 8)), hex("ExitPortID", bits(288, 64)),
			hex("GIDPrefix", bits(0, 64)), decimal("IDGeneration", bits(64, 16)),
		},
	}
}

// errNoSource keeps a path query from asking for every pair of ports, which
// would stall the subnet manager of a large fabric.
var errNoSource = errors.New("paths need a source, and there is no local port: give --sourcegid, a pair or a list")

// paths returns the records of a request that lacks only the ends of its path.
func (s *session) paths(ctx context.Context, request mad.Request) ([][]byte, error) {
	sources, destinations := []value{{gid: s.origin}}, []value(nil)
	for _, f := range s.filters {
		if f.sources != nil {
			sources, destinations = f.sources, f.destinations
		}
	}
	if destinations == nil {
		if s.origin.isZero() {
			return nil, errNoSource
		}
		pathSource.put(&request, sources[0])
		return s.fetch(ctx, s.output.record, request)
	}

	var all [][]byte
	for _, source := range sources {
		for _, destination := range destinations {
			if err := s.put(ctx, &request, filter{match: pathSource, value: source}, filter{match: pathDestination, value: destination}); err != nil {
				return nil, err
			}
			records, err := s.fetch(ctx, s.output.record, request)
			if err != nil {
				return nil, err
			}
			all = append(all, records...)
		}
	}
	return all, nil
}
