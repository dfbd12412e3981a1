package fe

import (
	"fmt"
	"math"
	"slices"

	"pmdaib/internal/analysis"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

func (s *Server) routeGroups() {
	serveTable(s, GroupList, func(q *query, _ Empty) (names []Name, _ error) {
		for _, name := range analysis.GroupNames(q.Admin.Snapshot()) {
			names = append(names, NameOf(name))
		}
		return names, nil
	})
	serveOne(s, GroupInfo, groupInfo)
	serveTable(s, GroupConfig, func(q *query, request GroupRequest) ([]Member, error) {
		return q.members(q.group(request))
	})
	serveTable(s, FocusPorts, func(q *query, request FocusRequest) ([]FocusRow, error) {
		group, err := q.group(request.GroupRequest)
		if err != nil {
			return nil, err
		}
		return q.focus(group, request.Window)
	})
}

func (s *Server) routePartitions() {
	serveTable(s, VFList, func(q *query, _ Empty) (records []VFName, _ error) {
		if err := q.open(ImageID{}); err != nil {
			return nil, err
		}
		names, undecided, err := q.partitions.list(q.ctx, q.image)
		for _, name := range names {
			records = append(records, VFName{NameOf(name), uint32(undecided)})
		}
		return records, err
	})
	serveOne(s, VFInfo, vfInfo)
	serveTable(s, VFConfig, func(q *query, request VFRequest) ([]Member, error) {
		return q.members(q.partition(request))
	})
	serveTable(s, VFFocusPorts, func(q *query, request VFFocusRequest) ([]FocusRow, error) {
		partition, err := q.partition(request.VFRequest)
		if err != nil {
			return nil, err
		}
		return q.focus(partition, request.Window)
	})
}

func (q *query) group(request GroupRequest) (*analysis.Selection, error) {
	if err := q.compute(); err != nil {
		return nil, err
	}
	if err := q.open(request.Image); err != nil {
		return nil, err
	}
	return q.image.Group(request.Name.String())
}

func (q *query) partition(request VFRequest) (*analysis.Selection, error) {
	if err := q.open(request.Image); err != nil {
		return nil, err
	}
	selection, err := q.partitions.members(q.ctx, q.image, request.Name.String())
	if err != nil {
		return nil, err
	}
	return selection, q.compute()
}

func (q *query) members(selection *analysis.Selection, err error) ([]Member, error) {
	if err != nil {
		return nil, err
	}
	ports := selection.Members()
	records := make([]Member, len(ports))
	for n, port := range ports {
		records[n] = Member{q.imageID(), port.Node.GUID, NameOf(port.Node.Name), q.addressOf(port)}
	}
	return records, nil
}

func (q *query) addressOf(port *snapshot.Port) PortAddress {
	return PortAddress{LID: uint32(q.image.LID(port)), Port: port.Number}
}

func groupInfo(q *query, request GroupRequest, record *GroupStatistics) error {
	group, err := q.group(request)
	if err != nil {
		return err
	}
	stats, err := q.image.Statistics(group)
	if err != nil {
		return err
	}
	internal, external := &stats.Internal, &stats.External
	*record = GroupStatistics{
		GroupRequest:  GroupRequest{NameOf(group.Name), q.imageID()},
		InternalPorts: uint32(internal.Ports), ExternalPorts: uint32(external.Ports),
		Within: trafficOf(&stats.Within), Sent: trafficOf(&stats.Sent), Received: trafficOf(&stats.Received),
		Internal: troubleOf(internal), External: troubleOf(external),
		FastestInternal: internal.Fastest.RateCode(), SlowestInternal: internal.Slowest.RateCode(),
		FastestExternal: external.Fastest.RateCode(), SlowestExternal: external.Slowest.RateCode(),
		InternalMBps: capacityOf(internal.Fastest), ExternalMBps: capacityOf(external.Fastest),
		InternalUntimed: uint32(internal.Untimed), ExternalUntimed: uint32(external.Untimed),
	}
	return nil
}

func vfInfo(q *query, request VFRequest, record *VFStatistics) error {
	partition, err := q.partition(request)
	if err != nil {
		return err
	}
	stats, err := q.image.Statistics(partition)
	if err != nil {
		return err
	}
	// The record has no place for ports whose far end is unknown, save this count.
	stats.Within.Undescribed += partition.Undecided + stats.External.Ports
	*record = VFStatistics{
		VFRequest: VFRequest{Name: NameOf(partition.Name), Image: q.imageID()},
		Ports:     uint32(stats.Internal.Ports), Traffic: trafficOf(&stats.Within), Trouble: troubleOf(&stats.Internal),
		Fastest: stats.Internal.Fastest.RateCode(), Slowest: stats.Internal.Slowest.RateCode(), MBps: capacityOf(stats.Internal.Fastest),
		Untimed: uint32(stats.Internal.Untimed),
	}
	return nil
}

func capacityOf(link mad.Link) uint32 { return uint32(link.BytesPerSecond() / 1e6) }

func trafficOf(t *analysis.Traffic) Traffic {
	return Traffic{
		TotalMBps: t.Data.Total, MeanMBps: t.Data.Mean(), MinMBps: t.Data.Min, MaxMBps: t.Data.Max,
		TotalKPps: t.Packets.Total, MeanKPps: t.Packets.Mean(), MinKPps: t.Packets.Min, MaxKPps: t.Packets.Max,
		BucketCount: analysis.UtilisationBuckets, Buckets: t.Buckets,
		Unanswered: clamp16(t.Unanswered), Undescribed: clamp16(t.Undescribed),
	}
}

func categoriesOf(figure func(analysis.Measure) uint32) Categories {
	return Categories{
		figure(analysis.Integrity), figure(analysis.Congestion), figure(analysis.SMACongestion),
		Bubbles: 0, figure(analysis.Security), figure(analysis.Routing),
	}
}

func troubleOf(side *analysis.Side) Trouble {
	worst := func(m analysis.Measure) uint32 {
		value, _ := side.Worst.Value(m)
		return value
	}
	trouble := Trouble{Worst: categoriesOf(worst), Utilisation: uint16(worst(analysis.Utilisation)), Discards: uint16(worst(analysis.Discards))}
	for bucket := range trouble.Buckets {
		trouble.Buckets[bucket] = categoriesOf(func(m analysis.Measure) uint32 { return side.Buckets[m][bucket] })
	}
	return trouble
}

func (q *query) focus(selection *analysis.Selection, window Window) ([]FocusRow, error) {
	index := slices.IndexFunc(Selectors[:], func(s Selector) bool { return s.Code == window.Select })
	if index < 0 {
		return nil, fmt.Errorf("%w: there is no focus %#x", analysis.ErrInvalid, window.Select)
	}
	focus, exists := Selectors[index].Focus()
	if !exists {
		return nil, fmt.Errorf("%w: %s have no meaning on InfiniBand, which counts no idle flits; try congestion",
			analysis.ErrNotAvailable, Selectors[index].Name)
	}
	rows, err := q.image.Focus(selection, focus, int(min(window.Start, math.MaxInt32)), int(min(window.Range, math.MaxInt32)))
	records := make([]FocusRow, len(rows))
	for n, row := range rows {
		port, record := row.Port.Port, &records[n]
		degraded, _ := port.Degraded()
		*record = FocusRow{
			Image: q.imageID(), LID: uint32(q.image.LID(port)), Port: port.Number, Rate: port.Link.RateCode(), MTU: port.MTU,
			Statuses: uint8(row.Port.Score.Status<<4 | row.Neighbour.Score.Status),
			Link:     port.Link, Degraded: degraded, Down: !port.Live(),
			Untimed: row.Port.Score.Untimed(focus.Measure), NeighbourUntimed: row.Neighbour.Score.Untimed(focus.Measure),
		}
		record.End, record.Doubts = endOf(&row.Port, focus)
		record.Neighbour, record.NeighbourDoubts = endOf(&row.Neighbour, focus)
		if row.Neighbour.Port != nil {
			record.NeighbourAddress = q.addressOf(row.Neighbour.Port)
		} else if port.Peer != nil && (!port.Present || port.Down()) {
			// Another collector's node has no slot once it has gone, but is still the last peer.
			record.Neighbour.GUID, record.Neighbour.Name = port.Peer.GUID, NameOf(port.Peer.Name)
			record.NeighbourAddress.Port = port.PeerNumber
		}
	}
	return records, err
}

func endOf(end *analysis.End, focus analysis.Focus) (record FocusEnd, doubts Doubts) {
	if end.Port != nil {
		record.GUID, record.Name = end.Port.Node.GUID, NameOf(end.Port.Node.Name)
	}
	value, known := end.Score.Value(focus.Measure)
	if !known || !focus.Ranks() {
		return record, Doubts{NoValue: true}
	}
	record.Value = uint64(value)
	return record, Doubts{Saturated: end.Score.Saturated(focus.Measure)}
}
