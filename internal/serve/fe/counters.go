package fe

import (
	"fmt"
	"math"

	"pmdaib/internal/analysis"
	"pmdaib/mad"
)

func (s *Server) routeCounters() {
	serveOne(s, PortCounters, portCounters)
	serveOne(s, VFPortCounters, vfPortCounters)
	serveOne(s, ClearPortCounters, func(q *query, request Clear, record *Clear) error {
		*record = request
		lid, err := q.openPort(ImageID{}, request.PortAddress)
		if err != nil {
			return err
		}
		return q.image.Clear(lid, request.Port, selectedCounters(CounterFields[:], request.Select))
	})
	serveOne(s, ClearAllCounters, func(q *query, mask uint32, record *uint32) error {
		*record = mask
		if err := q.compute(); err != nil {
			return err
		}
		if err := q.open(ImageID{}); err != nil {
			return err
		}
		q.image.ClearAll(selectedCounters(CounterFields[:], mask))
		return nil
	})
	serveOne(s, ClearVFCounters, func(q *query, request VFClear, record *VFClear) error {
		*record = request
		lid, err := q.openPort(ImageID{}, request.PortAddress)
		if err != nil {
			return err
		}
		counters := selectedCounters(VFCounterFields[:], request.Select)
		return q.partitions.clear(q.ctx, q.image, request.Name.String(), lid, request.Port, counters)
	})
}

// openPort opens an image, and narrows a LID from Omni-Path's 32 bits.
func (q *query) openPort(id ImageID, address PortAddress) (mad.LID, error) {
	if address.LID > math.MaxUint16 {
		return 0, fmt.Errorf("%w: LID %d is beyond InfiniBand's 16 bits", analysis.ErrNoPort, address.LID)
	}
	return mad.LID(address.LID), q.open(id)
}

// openCounters is openPort, and reads the flags.
func (q *query) openCounters(id ImageID, address PortAddress, flags uint32) (lid mad.LID, kind analysis.Kind, err error) {
	switch flags & (FlagDelta | FlagUserCounters) {
	case FlagDelta:
		kind = analysis.Deltas
	case FlagUserCounters:
		kind = analysis.UserTotals
	case FlagDelta | FlagUserCounters:
		return 0, 0, fmt.Errorf("%w: user-controlled counters have no deltas", analysis.ErrInvalid)
	}
	lid, err = q.openPort(id, address)
	return lid, kind, err
}

func exactOf(c *analysis.PortCounters) ExactCounters {
	return ExactCounters{
		GUID: c.Port.Node.GUID, Name: NameOf(c.Port.Node.Name), Valid: c.Valid, Saturated: c.Saturated,
		IntervalMicros: uint64(c.Interval.Microseconds()), Values: c.Values,
	}
}

func portCounters(q *query, request CountersRequest, record *Counters) error {
	lid, kind, err := q.openCounters(request.Image, request.PortAddress, request.Flags)
	if err != nil {
		return err
	}
	c, err := q.image.Counters(lid, request.Port, kind)
	if err != nil {
		return err
	}
	*record = Counters{
		CountersRequest:   request,
		LinkErrorRecovery: clamp32(c.Values[mad.LinkErrorRecovery]), LinkDowned: clamp32(c.Values[mad.LinkDowned]),
		LanesDownAndQuality: uint8(c.Port.LanesDown()) << 4, Exact: exactOf(c),
	}
	record.Image, record.Flags = q.imageID(), request.Flags&(FlagDelta|FlagUserCounters)
	if c.Cleared {
		record.Flags |= FlagUnexpectedClear
	}
	putCounters(record.Wide[:], CounterFields[:], c)
	return nil
}

func vfPortCounters(q *query, request VFCountersRequest, record *VFCounters) error {
	lid, kind, err := q.openCounters(request.Image, request.PortAddress, request.Flags)
	if err != nil {
		return err
	}
	c, err := q.partitions.counters(q.ctx, q.image, request.Name.String(), lid, request.Port, kind)
	if err != nil {
		return err
	}
	*record = VFCounters{VFCountersRequest: request, Exact: exactOf(&c.PortCounters), Level: c.Level}
	record.Name, record.Image, record.Flags = NameOf(c.Name), q.imageID(), request.Flags&FlagUserCounters
	if c.Shared {
		record.Flags |= FlagSharedLane
	}
	putCounters(record.Wide[:], VFCounterFields[:], &c.PortCounters)
	return nil
}
