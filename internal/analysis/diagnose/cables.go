package diagnose

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"pmdaib/internal/fabric"
	"pmdaib/internal/finding"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

const (
	// firstDayReadings is when a cable's first day ends.
	firstDayReadings = 6
	// shelfLife is how long a cable is remembered after it was last read.
	shelfLife = 180 * 24 * time.Hour
)

// cables follows each end of each cable, from one reading of it to the next.
type cables struct {
	// byID holds every end that is remembered, and seated those that are in a port.
	byID   map[string][]*cableEnd
	seated map[fabric.Place]*cableEnd
	// faulty holds those whose last reading showed a fault.
	faulty map[*cableEnd]bool
	// arrivals holds the reading of each device that is waiting or was last taken in.
	arrivals map[mad.GUID]arrival
	// hotElsewhere holds the hot devices of other shares, whose findings this tracker does not have.
	hotElsewhere map[mad.GUID]bool
}

// An arrival waits for the next sweep, which shows whether a link went down around the time
// that it was read. Pulling a cable makes errors, and a far end that is off sends no light.
type arrival struct {
	device *snapshot.Device
	at     time.Time
	taken  bool
}

// cableEnd is a record, and what is known of it only while the agent runs.
type cableEnd struct {
	finding.CableRecord
	// last is the reading that faults come from, or nil.
	last   *snapshot.PortDiagnostics
	faults []fault
	recent recentLight
}

// RecallCables has a new tracker carry on from the records of an earlier one.
func (t *Tracker) RecallCables(records []finding.CableRecord) {
	for _, record := range records {
		end := &cableEnd{CableRecord: record}
		t.cables.byID[end.ID] = append(t.cables.byID[end.ID], end)
		if !end.Removed {
			t.cables.seated[end.Place] = end
		}
	}
}

// CableRecords returns a copy of those that are to outlast a restart, and forgets the rest.
func (t *Tracker) CableRecords(now time.Time) (records []finding.CableRecord) {
	c := &t.cables
	for id, ends := range c.byID {
		for _, end := range ends {
			if now.Sub(end.Seen) > shelfLife {
				c.unseat(end)
			}
		}
		c.byID[id] = slices.DeleteFunc(ends, func(end *cableEnd) bool { return now.Sub(end.Seen) > shelfLife })
		for _, end := range c.byID[id] {
			record := end.CableRecord
			record.Days, record.Spans = slices.Clone(record.Days), slices.Clone(record.Spans)
			records = append(records, record)
		}
	}
	maps.DeleteFunc(c.byID, func(_ string, ends []*cableEnd) bool { return len(ends) == 0 })
	return records
}

func newCables() cables {
	return cables{
		byID: map[string][]*cableEnd{}, seated: map[fabric.Place]*cableEnd{}, faulty: map[*cableEnd]bool{}, arrivals: map[mad.GUID]arrival{},
		hotElsewhere: map[mad.GUID]bool{},
	}
}

// follow takes in the readings that a sweep has followed.
func (c *cables) follow(l *look) {
	if !l.watching || l.LastSweep() == nil {
		return
	}
	maps.DeleteFunc(c.arrivals, func(guid mad.GUID, _ arrival) bool { return l.Diagnostics[guid] == nil })
	for guid, newest := range l.Diagnostics {
		next := c.arrivals[guid]
		if next.device == nil || next.taken && next.device != newest {
			next = arrival{device: newest, at: l.Now}
			c.arrivals[guid] = next
		}
		if next.taken || l.LastSweep().Start.Before(next.at) && !l.tracker.OneLook {
			continue
		}
		next.taken = true
		c.arrivals[guid] = next
		for p := range l.portsOf(guid) {
			if reading := next.device.Port(p.Number); reading != nil && (!p.Foreign || l.JudgesCable(p)) {
				c.take(l, p, next.device, reading)
			}
		}
	}
}

// changedSince reports whether a link may have gone down, come up or changed its rate since a time.
func (l *look) changedSince(p *snapshot.Port, at time.Time) bool {
	if !isActive(p) {
		return true
	}
	far := l.Ports.At(p.PeerSlot)
	return p.Changed >= at.Unix() || far != nil && far.Changed >= at.Unix()
}

// isOutdated spares a reading from the very second of a change, since the change is what has prompted it.
func (l *look) isOutdated(reading *snapshot.PortDiagnostics, p *snapshot.Port) bool {
	return l.changedSince(p, reading.At.Add(time.Second))
}

func (c *cables) take(l *look, p *snapshot.Port, device *snapshot.Device, reading *snapshot.PortDiagnostics) {
	end := c.seated[p.Place()]
	if end != nil && reading.Unplugged {
		c.unseat(end)
	}
	switch {
	case reading.Module == nil && reading.Errors == nil || l.isOutdated(reading, p):
		return
	case end != nil && (end.last == reading || reading.Module == nil && end.had(finding.Optics)): // A module that is busy is not mended.
		return
	}
	// A port's counts may reach back to a cable that was there before this one.
	ownsOldCounts := end == nil && p.Changed == 0
	if id := cableID(reading.LastCable, p.Place()); end == nil || end.ID != id && reading.LastCable != nil {
		end = c.seat(l, p, id, reading)
	}
	end.Where, end.Seen = l.end(p.Node, p.Number).String(), reading.At
	end.noteFarEnd(l, p)
	if fec, known := reading.FEC.Get(); known {
		end.FEC = fec
	}
	steady := end.last != nil && !l.changedSince(p, end.last.At)
	if !steady && end.had(finding.Optics) {
		end.recent = recentLight{}
	}
	end.beginReading(reading.At)
	end.addLight(reading.Module, judgedLanes(p))
	switch {
	case reading.Errors == nil:
	case steady && end.last.Errors != nil:
		end.addErrors(spanBetween(end.last, reading))
	case ownsOldCounts && len(end.Spans) == 0:
		end.addErrors(oldSpan(reading.Errors))
	}
	end.last = reading
	end.faults = end.judgeModule(l, p, device)
	if len(end.faults) == 0 && end.had(finding.Optics) { // The errors that it caused are mended with it.
		end.Spans = nil
	}
	end.faults = append(end.faults, end.judgeErrors()...)
	end.Faults = nil
	for _, fault := range end.faults {
		if !end.had(fault.kind) {
			end.Faults = append(end.Faults, fault.kind)
		}
	}
	delete(c.faulty, end)
	if len(end.faults) > 0 {
		c.faulty[end] = true
	}
}

func (e *cableEnd) had(kind finding.Kind) bool { return slices.Contains(e.Faults, kind) }

// cableID lets the port stand for a cable that has no serial number.
func cableID(cable *snapshot.Cable, place fabric.Place) string {
	if cable == nil {
		cable = &snapshot.Cable{}
	}
	return cable.Vendor + "\t" + cable.Part + "\t" + cmp.Or(cable.Serial, "\t"+snapshot.Key(place))
}

func (c *cables) unseat(end *cableEnd) {
	if c.seated[end.Place] == end {
		delete(c.seated, end.Place)
	}
	delete(c.faulty, end)
	end.Removed, end.last, end.recent = true, nil, recentLight{}
}

// seat puts an end in a port: one that is remembered if there is one, or else a clean one.
func (c *cables) seat(l *look, p *snapshot.Port, id string, reading *snapshot.PortDiagnostics) *cableEnd {
	if former := c.seated[p.Place()]; former != nil {
		c.unseat(former)
	}
	end := c.recognise(l, p, id, reading)
	if end == nil {
		end = &cableEnd{CableRecord: finding.CableRecord{ID: id, Place: p.Place()}}
		c.byID[id] = append(c.byID[id], end)
	}
	c.unseat(end)
	if end.Place != p.Place() {
		end.MovedFrom, end.MovedAt = end.Where, end.Seen
	}
	end.Place, end.Removed = p.Place(), false
	c.seated[end.Place] = end
	return end
}

// recognise chooses among the ends that share a serial number, as both ends of
// one cable do, and the two ports of one module. Of those that have moved, light
// tells them apart where there is any. Otherwise the worse is taken, so that no fault is forgotten.
func (c *cables) recognise(l *look, p *snapshot.Port, id string, reading *snapshot.PortDiagnostics) *cableEnd {
	loose := slices.DeleteFunc(slices.Clone(c.byID[id]), func(end *cableEnd) bool {
		there := l.Diagnostics.Port(end.Place)
		stillThere := there != nil && there.Module != nil && cableID(there.LastCable, end.Place) == id &&
			(there.At.Unix() > p.Changed || !l.isOutdated(there, l.portAt(end.Place)))
		return end.Place != p.Place() && (!end.Removed && stillThere || p.Peer != nil && end.Place == p.PeerPlace())
	})
	if len(loose) == 0 {
		return nil
	}
	if i := slices.IndexFunc(loose, func(end *cableEnd) bool { return end.Place == p.Place() }); i >= 0 {
		return loose[i]
	}
	received, sent := lightOf(reading.Module, finding.CableLanes)
	distance := func(end *cableEnd) (sum float64) {
		for lane := range finding.CableLanes {
			sum += math.Abs(float64(end.Today.Received[lane])-float64(received[lane])) + math.Abs(float64(end.Today.Sent[lane])-float64(sent[lane]))
		}
		return sum
	}
	return slices.MinFunc(loose, func(a, b *cableEnd) int {
		return cmp.Or(cmp.Compare(distance(a), distance(b)), cmp.Compare(len(b.Faults), len(a.Faults)))
	})
}

// noteFarEnd forgets all that has been received, once it comes from another transceiver.
func (e *cableEnd) noteFarEnd(l *look, p *snapshot.Port) {
	if p.Peer == nil {
		return
	}
	far := l.Diagnostics.Port(p.PeerPlace())
	if far == nil || far.Module == nil || l.isOutdated(far, p) {
		return
	}
	id := cableID(far.LastCable, p.PeerPlace())
	if e.FarID != "" && e.FarID != id {
		for i := range e.Days {
			e.Days[i].Received, e.Days[i].RawBER = finding.Light{}, 0
		}
		e.Spans, e.Today, e.recent = nil, finding.OpenDay{}, recentLight{}
	}
	e.FarID = id
}

// beginReading ends the day if that is due.
func (e *cableEnd) beginReading(at time.Time) {
	today := &e.Today
	if today.Readings >= firstDayReadings && (len(e.Days) == 0 || at.Sub(startOf(today.CableDay)) >= 24*time.Hour) {
		if today.Bits > 0 {
			today.RawBER = float32(max(today.RawErrors, 1) / today.Bits)
		}
		e.Days = append(e.Days, today.CableDay)
		if len(e.Days) > finding.MaxCableDays {
			e.dropDay()
		}
		*today = finding.OpenDay{}
	}
	if today.Readings == 0 {
		today.Start = uint32(at.Unix())
	}
	today.Readings++
}

// dropDay forgets the oldest day that is the best in nothing. Otherwise a slow
// decline would never show, and a finding would end with its fault still there.
func (e *cableEnd) dropDay() {
	best := []finding.CableDay{e.bestRawDay()}
	for lane := range finding.CableLanes {
		best = append(best, e.brightestDay(sending, lane), e.brightestDay(receiving, lane))
	}
	oldest := slices.IndexFunc(e.Days, func(day finding.CableDay) bool { return !slices.Contains(best, day) })
	e.Days = slices.Delete(e.Days, max(0, oldest), max(0, oldest)+1)
}

func startOf(day finding.CableDay) time.Time { return time.Unix(int64(day.Start), 0) }

func dateOf(at time.Time) string { return at.Local().Format(time.DateOnly) }
