package fe

import (
	"math"
	"time"

	"pmdaib/internal/analysis"
	"pmdaib/mad"
)

func (id ImageID) decode() analysis.ImageID {
	return analysis.ImageID{Number: id.Number, Offset: id.Offset, Time: time.Unix(int64(id.Time), 0)}
}

func encodeImageID(id analysis.ImageID) ImageID {
	return ImageID{Number: id.Number, Offset: id.Offset, Time: uint32(id.Time.Unix())}
}

func (q *query) imageID() ImageID { return encodeImageID(q.image.ID()) }

func (s *Server) routeImages() {
	serveOne(s, ClassPortInfo, func(_ *query, _ Empty, record *ClassInfo) error {
		const aboutFourSeconds = 20 // 4.096 µs times 2 to this power
		*record = ClassInfo{
			BaseVersion: omniPathVersion, ClassVersion: omniPathVersion,
			Capabilities: CapabilityTimeQueries, MoreAndResponseTime: aboutFourSeconds,
		}
		return nil
	})
	serveTable(s, fabricList, func(*query, Empty) (names []Name, _ error) {
		for _, fabric := range s.fabrics() {
			names = append(names, NameOf(fabric.Name))
		}
		return names, nil
	})
	serveOne(s, PMConfig, settings)
	serveOne(s, ImageInfo, imageInfo)
	serveOne(s, FreezeImage, func(q *query, id ImageID, record *ImageID) error {
		frozen, err := q.Admin.Freeze(id.decode())
		*record = encodeImageID(frozen)
		return err
	})
	serveOne(s, ReleaseImage, func(q *query, id ImageID, record *ImageID) error {
		*record = id
		return q.Admin.Release(id.decode())
	})
	serveOne(s, RenewImage, func(q *query, id ImageID, record *ImageID) error {
		*record = id
		return q.Admin.Renew(id.decode())
	})
	serveOne(s, MoveFreeze, func(q *query, move Move, record *Move) error {
		frozen, err := q.Admin.MoveFreeze(move.From.decode(), move.To.decode())
		*record = Move{move.From, encodeImageID(frozen)}
		return err
	})
}

func wholeSeconds(d time.Duration) uint32 {
	if d <= 0 {
		return 0
	}
	return uint32(max(1, math.Round(d.Seconds())))
}

func settings(q *query, _ Empty, record *Settings) error {
	const readsAdapters = 0x2
	cfg := q.Admin.Snapshot().Config
	*record = Settings{
		SweepSeconds: wholeSeconds(cfg.Sweep), MaxClients: maxConnections, Flags: readsAdapters,
		Images: uint32(cfg.Images), FrozenImages: analysis.MaxFrozen, LeaseSeconds: wholeSeconds(analysis.Lease),
		Thresholds: categoriesOf(analysis.Measure.Threshold), MemoryBytes: uint64(q.Admin.Bytes()),
		Tries: mad.DefaultTries, TimeoutMillis: uint32(mad.DefaultTimeout.Milliseconds()),
		ParallelNodes: mad.QueriesInFlight, QueriesPerNode: mad.QueriesPerNode,
		SymbolErrorWeight: analysis.Weight(mad.SymbolErrors), VL15DroppedWeight: analysis.Weight(mad.VL15Dropped),
	}
	record.Congestion.Wait, record.Congestion.Discards = analysis.WaitWeight, analysis.Weight(mad.XmitDiscards)
	weights := &record.Integrity
	weights.LocalLinkIntegrity = analysis.Weight(mad.LocalLinkIntegrityErrors)
	weights.RcvErrors = analysis.Weight(mad.RcvErrors)
	weights.BufferOverruns = analysis.Weight(mad.ExcessiveBufferOverruns)
	weights.LinkErrorRecovery = analysis.Weight(mad.LinkErrorRecovery)
	weights.LinkDowned = analysis.Weight(mad.LinkDowned)
	weights.LaneDown = analysis.LaneDownWeight
	return nil
}

func imageInfo(q *query, id ImageID, record *ImageSummary) error {
	if err := q.compute(); err != nil {
		return err
	}
	if err := q.open(id); err != nil {
		return err
	}
	s := q.image.Summary()
	*record = ImageSummary{
		Image: q.imageID(), Start: uint64(s.Start.Unix()), DurationMicros: clamp32(uint64(s.Duration.Microseconds())),
		AdapterPorts: clamp16(s.AdapterPorts), Switches: clamp16(s.Switches), SwitchPorts: uint32(s.SwitchPorts),
		Links:           uint32(s.Links),
		UnansweredNodes: uint32(s.UnansweredNodes), UnansweredPorts: uint32(s.UnansweredPorts),
		SkippedNodes: uint32(s.SkippedNodes), SkippedPorts: uint32(s.SkippedPorts),
		ClearedPorts: uint32(s.ClearedPorts), IntervalSeconds: wholeSeconds(s.Interval),
	}
	if sm := s.Manager; sm.Known {
		const master = 3
		record.ManagerCount = 1
		record.Managers[0] = Manager{LID: uint32(sm.LID), PriorityAndState: master, GUID: sm.GUID, Name: NameOf(sm.Name)}
	}
	return nil
}
