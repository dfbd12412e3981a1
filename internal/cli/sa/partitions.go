package sa

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"pmdaib/mad"
)

// A virtual fabric is a partition here. Its record is this package's own.
const (
	partitionRecordSize = 80
	partitionNameByte   = 16
)

var (
	partitionIndex   = mad.Field{Offset: 0, Width: 16}
	partitionKey     = mad.Field{Offset: 16, Width: 16}
	partitionFull    = mad.Field{Offset: 32, Width: 32}
	partitionLimited = mad.Field{Offset: 64, Width: 32}
	// The rest come from the partition's IPoIB broadcast group, if it has one.
	partitionHasGroup = mad.Field{Offset: 96, Width: 4}
	partitionSL       = mad.Field{Offset: 100, Width: 4}
	partitionMTU      = mad.Field{Offset: 104, Width: 8}
	partitionRate     = mad.Field{Offset: 112, Width: 8}
)

// notation is how the MTU and the rate are shown.
type notation bool

const (
	inUnits notation = false
	asCodes notation = true
)

func partitionRecord(shown notation) record {
	mtuField, rateField := coded("MTU", partitionMTU, infiniBand.mtu), coded("RateGbps", partitionRate, infiniBand.rate)
	if shown == asCodes {
		mtuField, rateField = decimal("MTUCode", partitionMTU), decimal("RateCode", partitionRate)
	}
	return record{
		fields: []field{
			text("Name", partitionNameByte), decimal("Index", partitionIndex), hex("PKey", partitionKey),
			onlyIf(partitionHasGroup, 1, decimal("SL", partitionSL)),
			onlyIf(partitionHasGroup, 1, mtuField), onlyIf(partitionHasGroup, 1, rateField),
			decimal("FullMembers", partitionFull), decimal("LimitedMembers", partitionLimited),
		},
		matches: map[string]match{"vfindex": {at: partitionIndex}, "pkey": {}, "desc": {}, "SL": {}},
	}
}

// partitions returns a record for each partition that has a member.
func (s *session) partitions(ctx context.Context) ([][]byte, error) {
	members, err := s.partitionMembers(ctx)
	if err != nil {
		return nil, err
	}
	groups, err := s.broadcastGroups(ctx)
	if err != nil {
		return nil, err
	}

	// The default partition is always index 0, and the others follow by key.
	keys := slices.SortedFunc(maps.Keys(members), func(a, b uint64) int {
		return cmp.Compare(a%mad.DefaultPartition, b%mad.DefaultPartition)
	})
	var records [][]byte
	for index, key := range keys {
		record := newPartition(index, key, members[key], groups[key])
		if !slices.ContainsFunc(s.filters, func(f filter) bool { return !f.selectsPartition(record) }) {
			records = append(records, record)
		}
	}
	return records, nil
}

func newPartition(index int, key uint64, members map[mad.LID]bool, group []byte) []byte {
	record := make([]byte, partitionRecordSize)
	partitionIndex.Set(record, uint64(index))
	partitionKey.Set(record, key)
	copy(record[partitionNameByte:], mad.PartitionName(uint16(key)))
	for _, full := range members {
		count := partitionLimited
		if full {
			count = partitionFull
		}
		count.Set(record, count.Get(record)+1)
	}
	if group != nil {
		_, sl, mtu, rate := groupTraits()
		partitionHasGroup.Set(record, 1)
		partitionSL.Set(record, sl.Get(group))
		partitionMTU.Set(record, mtu.Get(group))
		partitionRate.Set(record, rate.Get(group))
	}
	return record
}

func (f filter) selectsPartition(record []byte) bool {
	switch f.option {
	case "pkey":
		return partitionKey.Get(record) == f.number&^mad.FullMember
	case "desc":
		return mad.Description(record[partitionNameByte:]) == f.text
	case "SL":
		return partitionHasGroup.Get(record) != 0 && partitionSL.Get(record) == f.number
	default:
		return f.at.Get(record) == f.number
	}
}

// partitionMembers returns each partition's end ports, and whether they are
// full members. The tables of a switch's outer ports only filter traffic.
func (s *session) partitionMembers(ctx context.Context) (map[uint64]map[mad.LID]bool, error) {
	tables, err := s.all(ctx, pkeyTableRecord())
	if err != nil {
		return nil, fmt.Errorf("P_Key records: %w", err)
	}
	nodes, err := s.nodesByLID(ctx)
	if err != nil {
		return nil, err
	}
	members := make(map[uint64]map[mad.LID]bool)
	for _, table := range tables {
		lid := mad.LID(mad.RecordLID.Get(table))
		if node := nodes[lid]; node == nil || node.Type() == mad.NodeSwitch && pkeyPort().Get(table) != 0 {
			continue
		}
		for i := range uint16(pkeysPerBlock) {
			pkey := bits(blockOffset+16*i, 16).Get(table)
			key := pkey &^ mad.FullMember
			if key == 0 {
				continue
			}
			if members[key] == nil {
				members[key] = make(map[mad.LID]bool)
			}
			members[key][lid] = members[key][lid] || pkey&mad.FullMember != 0
		}
	}
	return members, nil
}

// broadcastGroups returns the record of each partition's IPoIB broadcast group.
func (s *session) broadcastGroups(ctx context.Context) (map[uint64][]byte, error) {
	// With the key, the SA would list every member and leave out empty groups.
	groupRecord := memberRecord(s.dialect)
	groupRecord.keyed = false
	records, err := s.all(ctx, groupRecord)
	if err != nil && !errors.Is(err, ErrNotOffered) {
		return nil, fmt.Errorf("multicast groups: %w", err)
	}
	const ipv4Signature, broadcastAddress = 0x401B, 0xFFFFFFFF
	pkey, _, _, _ := groupTraits()
	groups := make(map[uint64][]byte)
	for _, group := range records {
		if bits(16, 16).Get(group) == ipv4Signature && GID(group).GUID() == broadcastAddress {
			groups[pkey.Get(group)&^mad.FullMember] = group
		}
	}
	return groups, nil
}
