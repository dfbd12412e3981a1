package sim

import (
	"math"
	"math/bits"
	"time"

	"pmdaib/mad"
)

// Layouts returns every counter attribute that a node may have.
func Layouts() []*mad.Layout {
	return []*mad.Layout{
		mad.PortCounters, mad.PortCountersExtended, mad.ExtendedSpeeds, mad.ExtendedSpeedsRSFEC,
		mad.RcvErrorDetails, mad.XmitDiscardDetails, mad.XmitDataSL, mad.RcvDataSL, mad.VLXmitWait,
	}
}

// values holds one number for each field of the longest layout.
type values [mad.LaneUncorrectableBlocks + mad.MaxLanes]uint64

// field names one counter: an index into a layout's Fields.
type field struct {
	layout *mad.Layout
	index  int
}

func standard(counter mad.Counter) field { return field{mad.PortCountersExtended, int(counter)} }

// source returns the layout under which a layout's events are counted. The
// narrow and the wide counter count the same ones, though each is cleared alone.
func source(layout *mad.Layout) *mad.Layout {
	if layout == mad.PortCounters {
		return mad.PortCountersExtended
	}
	return layout
}

// rateScale lets whole numbers hold a rate, so that totals are exact.
const rateScale = 1e6

// meter is a count that grows with the clock.
type meter struct {
	field
	base  uint64
	since time.Duration
	rate  uint64 // in 1/rateScale a second
}

func (m *meter) at(now time.Duration) uint64 {
	const divisor = rateScale * uint64(time.Second)
	high, low := bits.Mul64(m.rate, uint64(now-m.since))
	count, _ := bits.Div64(high%divisor, low, divisor)
	return m.base + count
}

// mark is the total at which a field was last cleared.
type mark struct {
	field
	total uint64
}

// counters is all that one port has counted. Most fields never move, so it
// lists only those that have.
type counters struct {
	meters []meter
	marks  []mark
}

func (c *counters) find(f field) *meter {
	f.layout = source(f.layout)
	for i := range c.meters {
		if c.meters[i].field == f {
			return &c.meters[i]
		}
	}
	return nil
}

func (c *counters) meter(f field) *meter {
	if m := c.find(f); m != nil {
		return m
	}
	c.meters = append(c.meters, meter{field: field{source(f.layout), f.index}})
	return &c.meters[len(c.meters)-1]
}

func (c *counters) add(f field, count uint64) { c.meter(f).base += count }

func (c *counters) setRate(f field, perSecond float64, now time.Duration) {
	rate := uint64(math.Round(max(perSecond, 0) * rateScale))
	if rate == 0 && c.find(f) == nil {
		return
	}
	if m := c.meter(f); m.rate != rate {
		m.base, m.since, m.rate = m.at(now), now, rate
	}
}

func (c *counters) metered(f field, now time.Duration) uint64 {
	if m := c.find(f); m != nil {
		return m.at(now)
	}
	return 0
}

// multicastShare makes one packet in so many a multicast.
const multicastShare = 64

// totals returns what each field of a layout has ever counted.
func (c *counters) totals(layout *mad.Layout, now time.Duration) (totals values) {
	layout = source(layout)
	for i := range c.meters {
		if m := &c.meters[i]; m.layout == layout {
			totals[m.index] = m.at(now)
		}
	}
	// All traffic runs on SL 0 and VL 0.
	switch layout {
	case mad.PortCountersExtended:
		sent, received := totals[mad.XmitPkts], totals[mad.RcvPkts]
		totals[mad.MulticastXmitPkts] += sent / multicastShare
		totals[mad.UnicastXmitPkts] += sent - sent/multicastShare
		totals[mad.MulticastRcvPkts] += received / multicastShare
		totals[mad.UnicastRcvPkts] += received - received/multicastShare
	case mad.XmitDataSL:
		totals[0] += c.metered(standard(mad.XmitData), now)
	case mad.RcvDataSL:
		totals[0] += c.metered(standard(mad.RcvData), now)
	case mad.VLXmitWait:
		totals[0] += c.metered(standard(mad.XmitWait), now)
	}
	return totals
}

// read returns what each field has counted since its last clear. A field that
// is full stays so.
func (c *counters) read(layout *mad.Layout, now time.Duration) values {
	counts := c.totals(layout, now)
	for _, m := range c.marks {
		if m.layout == layout {
			counts[m.index] -= m.total
		}
	}
	for i := range layout.Fields {
		counts[i] = min(counts[i], layout.Fields[i].Max())
	}
	return counts
}

// clear zeroes the fields whose select bits are in mask.
func (c *counters) clear(layout *mad.Layout, mask uint64, now time.Duration) {
	totals := c.totals(layout, now)
	for i := range layout.Fields {
		if mask&layout.Fields[i].Select != 0 && totals[i] != 0 {
			c.mark(field{layout, i}).total = totals[i]
		}
	}
}

func (c *counters) mark(f field) *mark {
	for i := range c.marks {
		if c.marks[i].field == f {
			return &c.marks[i]
		}
	}
	c.marks = append(c.marks, mark{field: f})
	return &c.marks[len(c.marks)-1]
}

func (c *counters) clearAll(now time.Duration) {
	for _, layout := range Layouts() {
		c.clear(layout, ^uint64(0), now)
	}
}

// Add counts events on this port alone. Data counters count in mad.DataUnit.
func (p *Port) Add(counter mad.Counter, count uint64) {
	p.AddField(mad.PortCountersExtended, int(counter), count)
}

// AddField is Add for any counter: an index into a layout's Fields.
func (p *Port) AddField(layout *mad.Layout, index int, count uint64) {
	defer p.fabric().lock().Unlock()
	p.counters.add(field{layout, index}, count)
}

// SetRate makes an error counter or XmitWait grow steadily. For data and
// packets, see SetTraffic.
func (p *Port) SetRate(counter mad.Counter, perSecond float64) {
	p.SetFieldRate(mad.PortCountersExtended, int(counter), perSecond)
}

// SetFieldRate is SetRate for any counter: an index into a layout's Fields.
func (p *Port) SetFieldRate(layout *mad.Layout, index int, perSecond float64) {
	defer p.fabric().lock().Unlock()
	p.counters.setRate(field{layout, index}, perSecond, p.fabric().now())
}

// Clear zeroes counters as another tool would, both narrow and wide.
func (p *Port) Clear(set mad.CounterSet) {
	p.ClearFields(mad.PortCounters, selectBits(mad.PortCounters, set))
	p.ClearFields(mad.PortCountersExtended, selectBits(mad.PortCountersExtended, set))
}

// ClearFields zeroes the fields of one attribute whose select bits are in mask,
// as another tool would.
func (p *Port) ClearFields(layout *mad.Layout, mask uint64) {
	defer p.fabric().lock().Unlock()
	p.clear(layout, mask, p.fabric().now())
}

func (p *Port) clear(layout *mad.Layout, mask uint64, now time.Duration) {
	p.counters.clear(layout, mask, now)
	if layout == mad.PortCounters && p.Node.has(JointClear) {
		twins := selected(layout, mask) & mad.TrafficCounters
		p.counters.clear(mad.PortCountersExtended, selectBits(mad.PortCountersExtended, twins), now)
	}
}

// selectBits and selected convert between a set and a standard attribute's mask.
func selectBits(layout *mad.Layout, set mad.CounterSet) (mask uint64) {
	for i, f := range layout.Fields {
		if set.Has(mad.Counter(i)) {
			mask |= f.Select
		}
	}
	return mask
}

func selected(layout *mad.Layout, mask uint64) (set mad.CounterSet) {
	for i, f := range layout.Fields {
		if mask&f.Select != 0 {
			set |= mad.SetOf(mad.Counter(i))
		}
	}
	return set
}

// Total returns all that a counter has ever counted, whatever has filled,
// cleared or rebooted since. Data counters count in mad.DataUnit.
func (p *Port) Total(counter mad.Counter) uint64 {
	return p.FieldTotal(mad.PortCountersExtended, int(counter))
}

// FieldTotal is Total for any counter: an index into a layout's Fields.
func (p *Port) FieldTotal(layout *mad.Layout, index int) uint64 {
	defer p.fabric().lock().Unlock()
	return p.counters.totals(layout, p.fabric().now())[index]
}

// Narrow returns what a Get of PortCounters would show now.
func (p *Port) Narrow(counter mad.Counter) uint64 { return p.Field(mad.PortCounters, int(counter)) }

// Wide returns what a Get of PortCountersExtended would show now.
func (p *Port) Wide(counter mad.Counter) uint64 {
	return p.Field(mad.PortCountersExtended, int(counter))
}

// Field returns what a Get would show now in one of a layout's Fields.
func (p *Port) Field(layout *mad.Layout, index int) uint64 {
	defer p.fabric().lock().Unlock()
	return p.show(layout, p.fabric().now())[index]
}

// Sets returns how many counter Sets the port has obeyed, and which of the
// standard counters any of them cleared.
func (p *Port) Sets() (count int, cleared mad.CounterSet) {
	defer p.fabric().lock().Unlock()
	return p.sets, p.cleared
}
