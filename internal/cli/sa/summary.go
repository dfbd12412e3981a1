package sa

import (
	"context"
	"encoding/binary"
	"fmt"

	"pmdaib/mad"
)

// The 32-bit counts that make up the record of fabricinfo.
const (
	adapterCount = iota
	switchCount
	routerCount
	linkCount
	adapterLinkCount
	internalAdapterLinkCount
	switchLinkCount
	internalSwitchLinkCount
	unknownLinkCount
	summaryCounts
)

func summaryRecord() record {
	var fields []field
	for i, name := range [summaryCounts]string{
		adapterCount: "Adapters", switchCount: "Switches", routerCount: "Routers", linkCount: "Links",
		adapterLinkCount: "AdapterLinks", internalAdapterLinkCount: "InternalAdapterLinks",
		switchLinkCount: "SwitchLinks", internalSwitchLinkCount: "InternalSwitchLinks",
		unknownLinkCount: "LinksToUnknownNodes",
	} {
		fields = append(fields, decimal(name, bits(uint16(32*i), 32)))
	}
	return record{fields: fields}
}

func (s *session) nodesByLID(ctx context.Context) (map[mad.LID]*mad.NodeInfo, error) {
	records, err := s.all(ctx, nodeRecord())
	if err != nil {
		return nil, fmt.Errorf("node records: %w", err)
	}
	nodes := make(map[mad.LID]*mad.NodeInfo, len(records))
	for _, record := range records {
		node := mad.NodeRecord(record)
		nodes[node.LID()] = node.Info()
	}
	return nodes, nil
}

// summary counts nodes and links.
func (s *session) summary(ctx context.Context) ([][]byte, error) {
	nodes, err := s.nodesByLID(ctx)
	if err != nil {
		return nil, err
	}
	links, err := s.all(ctx, linkRecord())
	if err != nil {
		return nil, fmt.Errorf("link records: %w", err)
	}

	var counts [summaryCounts]uint32
	countNodes(&counts, nodes)
	countLinks(&counts, nodes, links)
	record, err := binary.Append(nil, binary.BigEndian, counts)
	return [][]byte{record}, err
}

// countNodes counts an adapter once, though each of its ports has a record.
func countNodes(counts *[summaryCounts]uint32, nodes map[mad.LID]*mad.NodeInfo) {
	types := make(map[mad.GUID]mad.NodeType, len(nodes))
	for _, node := range nodes {
		types[node.GUID()] = node.Type()
	}
	for _, nodeType := range types {
		switch nodeType {
		case mad.NodeCA:
			counts[adapterCount]++
		case mad.NodeSwitch:
			counts[switchCount]++
		case mad.NodeRouter:
			counts[routerCount]++
		}
	}
}

// countLinks counts a cable once, though each direction has a record.
func countLinks(counts *[summaryCounts]uint32, nodes map[mad.LID]*mad.NodeInfo, links [][]byte) {
	seen := make(map[uint64]bool, len(links)/2)
	for _, link := range links {
		fromLID, toLID := mad.RecordLID.Get(link), mad.LinkToLID.Get(link)
		lowerEnd := min(fromLID<<8|mad.RecordPort.Get(link), toLID<<8|mad.LinkToPort.Get(link))
		if seen[lowerEnd] {
			continue
		}
		seen[lowerEnd] = true
		counts[linkCount]++

		from, to := nodes[mad.LID(fromLID)], nodes[mad.LID(toLID)]
		if from == nil || to == nil {
			counts[unknownLinkCount]++
			continue
		}
		all, internal := adapterLinkCount, internalAdapterLinkCount
		if from.Type() == mad.NodeSwitch && to.Type() == mad.NodeSwitch {
			all, internal = switchLinkCount, internalSwitchLinkCount
		}
		counts[all]++
		if from.SystemGUID() != 0 && from.SystemGUID() == to.SystemGUID() {
			counts[internal]++
		}
	}
}
