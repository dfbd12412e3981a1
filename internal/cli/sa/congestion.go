package sa

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"golang.org/x/sync/errgroup"

	"pmdaib/internal/cli/rows"
	"pmdaib/mad"
)

// Omni-Path's SA keeps each node's settings for congestion control. On
// InfiniBand the nodes are asked, and each answer is made a record of the same
// shape: a LID, a block, and from blockOffset on the attribute.

var (
	congestionBlock = mad.Field{Offset: 32, Width: 16}
	// congestionSilent marks the record of a node that has not answered.
	congestionSilent = mad.Field{Offset: 48, Width: 8}
)

// nodesAtOnce keeps a query of the whole fabric gentle, and each node has one request at a time.
const nodesAtOnce = 32

func inAttribute(offset, width uint16) mad.Field { return bits(blockOffset+offset, width) }

func congestionInfoFields() []field {
	return []field{
		hex("Capabilities", inAttribute(0, 16)), decimal("CreditStarvation", inAttribute(15, 1)),
		decimal("ControlTableBlocks", inAttribute(16, 8)),
	}
}

func switchCongestionFields() []field {
	// A mask has 256 bits, and port 0 is the last.
	ports := func(name string, offset uint16) field {
		return field{name, func(record []byte) rows.Value {
			var numbers []string
			for first := uint16(0); first < 256; first += 64 {
				numbers = appendMembers(numbers, inAttribute(offset+192-first, 64).Get(record), uint64(first))
			}
			return numberList(numbers)
		}}
	}
	return []field{
		hex("ControlMap", inAttribute(0, 32)), ports("VictimPorts", 32), ports("CreditStarvationPorts", 288),
		decimal("Threshold", inAttribute(544, 4)), decimal("PacketSize", inAttribute(552, 8)),
		decimal("CreditStarvationThreshold", inAttribute(560, 4)), decimal("CreditStarvationReturnDelay", inAttribute(576, 16)),
		decimal("MarkingRate", inAttribute(592, 16)),
	}
}

func adapterCongestionFields() []field {
	bySL := func(name string, shift, mask uint64) field {
		return everyEntry(name, inAttribute(32, 64), 16, shift, mask)
	}
	return []field{
		hex("PortControl", inAttribute(0, 16)), coded("ControlledBy", inAttribute(15, 1), oneOf("QP", "SL")),
		hex("ControlMap", inAttribute(16, 16)),
		bySL("TimerBySL", 48, 0xFFFF), bySL("IncreaseBySL", 40, 0xFF),
		bySL("TriggerThresholdBySL", 32, 0xFF), bySL("MinimumBySL", 24, 0xFF),
	}
}

func controlTableFields(d dialect) []field {
	lastIndex, first := inAttribute(0, 16), inAttribute(32, 16)
	if d != infiniBand {
		first = inAttribute(16, 16)
	}
	part := func(name string, shift, mask uint64) field {
		return table(name, first, mad.CongestionTableBlock, func(record []byte, i int, entry uint64) (string, rows.Value) {
			index, last := congestionBlock.Get(record)*mad.CongestionTableBlock+uint64(i), lastIndex.Get(record)
			// A last index of 0 stands for no table. Omni-Path's tools show whole blocks.
			if last == 0 || d == infiniBand && index > last {
				return "", rows.Absent
			}
			return strconv.FormatUint(index, 10), rows.Number(entry >> shift & mask)
		})
	}
	return []field{
		decimal("Block", congestionBlock), decimal("LastIndex", lastIndex),
		part("ShiftByIndex", 14, 0x3), part("MultiplierByIndex", 0, 0x3FFF),
	}
}

// fromNodes returns an output that asks each node of some types for an attribute.
func fromNodes(name string, attribute mad.Attribute, settings []field, types ...mad.NodeType) output {
	fields := []field{
		decimal("LID", mad.RecordLID),
		onlyIf(congestionSilent, 1, field{"Error", func([]byte) rows.Value { return rows.Text("no answer") }}),
	}
	for _, setting := range settings {
		fields = append(fields, onlyIf(congestionSilent, 0, setting))
	}
	return output{
		name: name, record: record{fields: fields, matches: byLID()}, fromNodes: true,
		derive: func(s *session, ctx context.Context) ([][]byte, error) {
			lids, err := s.chosenLIDs(ctx, types)
			if err != nil {
				return nil, err
			}
			return s.askNodes(ctx, lids, attribute)
		},
	}
}

// chosenLIDs returns those of the nodes that are of some types, and pass the filters.
func (s *session) chosenLIDs(ctx context.Context, types []mad.NodeType) ([]mad.LID, error) {
	nodes, err := s.chosenNodes(ctx)
	if err != nil {
		return nil, err
	}
	var lids []mad.LID
	for _, node := range nodes {
		if slices.Contains(types, node.Info().Type()) {
			lids = append(lids, node.LID())
		}
	}
	slices.Sort(lids)
	return slices.Compact(lids), nil // The planes of an adapter share one LID.
}

// askNodes leaves out a node that says it lacks the attribute. One that fails in
// another way is listed without values, so that it is not taken for such a node.
func (s *session) askNodes(ctx context.Context, lids []mad.LID, attribute mad.Attribute) ([][]byte, error) {
	answers, failures := make([][][]byte, len(lids)), make([]error, len(lids))
	var group errgroup.Group
	group.SetLimit(nodesAtOnce)
	for i, lid := range lids {
		group.Go(func() error {
			answers[i], failures[i] = s.askNode(ctx, lid, attribute)
			if status, refused := errors.AsType[mad.Status](failures[i]); failures[i] != nil && (!refused || !status.Unsupported()) {
				answers[i] = [][]byte{newCongestionRecord(lid, 0, nil)}
				congestionSilent.Set(answers[i][0], 1)
			}
			return context.Cause(ctx)
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	if len(lids) > 0 && !slices.Contains(failures, nil) {
		return nil, fmt.Errorf("no node gives its congestion control, for want of support or of its CC_Key; LID %d: %w", lids[0], failures[0])
	}
	return slices.Concat(answers...), nil
}

// askNode returns one record, or for the control table one a block.
func (s *session) askNode(ctx context.Context, lid mad.LID, attribute mad.Attribute) (records [][]byte, err error) {
	for block, lastBlock := uint64(0), uint64(0); block <= lastBlock; block++ {
		request := mad.CongestionGet(lid, attribute, uint32(block))
		request.Tries = 2 // A node that wants a key raises a trap for each.
		reply, err := s.source.Do(ctx, request)
		if err != nil {
			return nil, err
		}
		if attribute == mad.AttrCongestionControlTable && block == 0 {
			lastBlock = mad.CongestionTableLimit.Get(reply.Data) / mad.CongestionTableBlock
		}
		records = append(records, newCongestionRecord(lid, block, reply.Data))
	}
	return records, nil
}

func newCongestionRecord(lid mad.LID, block uint64, attribute []byte) []byte {
	record := append(make([]byte, blockOffset/8), attribute...)
	mad.RecordLID.Set(record, uint64(lid))
	congestionBlock.Set(record, block)
	return record
}
