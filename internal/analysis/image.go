// Package analysis works out scores, statistics and totals from snapshots. It
// does no I/O.
//
// Its Administrator stands in for Omni-Path's performance administrator. It
// offers a fabric's last few sweeps as images, and says from them which links
// are hot or sick. A query cannot hold up the collector or another query.
package analysis

import (
	"cmp"
	"time"

	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// Counters holds those that an image offers.
const Counters = mad.AllCounters &^ (1<<mad.QP1Dropped | 1<<mad.UnicastXmitPkts | 1<<mad.UnicastRcvPkts)

// image is one sweep, and the one before it, which is nil for the first.
type image struct {
	before, sweep *snapshot.Sweep
}

func (i image) sequence() uint32 { return uint32(i.sweep.Count) }

// Image is one sweep, ready for queries.
type Image struct {
	image
	*index
	fabric *snapshot.Fabric
	admin  *Administrator
	number uint64
	newest bool
}

// ID returns the image's lasting name, and the start of its sweep.
func (i *Image) ID() ImageID { return ImageID{Number: i.number, Time: i.sweep.Start} }

// Newest reports whether no sweep has followed this one.
func (i *Image) Newest() bool { return i.newest }

// Ports returns the ports as they were at the sweep.
func (i *Image) Ports() *snapshot.Ports { return i.ports }

// Stale reports whether several sweeps should have followed this one by now.
func (i *Image) Stale() bool {
	const missed, slack = 3, 5 * time.Second
	return time.Since(i.sweep.Start) > missed*max(i.fabric.Config.Sweep, 2*i.sweep.Duration)+slack
}

// sample is one port in one image.
type sample struct {
	totals           [mad.NumCounters]uint64
	valid, saturated mad.CounterSet
	cleared          bool
	// The delta of a saturated counter is a lower bound, and is not in hasDelta.
	deltas   [mad.NumCounters]uint64
	hasDelta mad.CounterSet
	// interval is the time since the port's previous reading, or 0. XmitWait may
	// come in another attribute than the traffic, and so has its own.
	interval, waitInterval time.Duration
	// link is the rate at the sweep. steadyLink is zero unless the link ran at that rate throughout.
	link, steadyLink mad.Link
	tick             mad.Tick
	// waitRise is that of the total, even if waitWasFull at some time.
	waitRise    uint64
	waitWasFull bool
}

func (s *sample) answered() bool { return s.valid|s.saturated != 0 }

// sample fills in all of a port, or of a far end that has no slot.
func (i image) sample(slot int32, s *sample) {
	var before, after snapshot.Counters
	i.sweep.Counters(slot, &after)
	read := after.Read & Counters
	*s = sample{totals: after.Totals, valid: read &^ after.Saturated, saturated: read & after.Saturated, cleared: after.Cleared}
	if read == 0 || i.before == nil || !i.sweep.Ports.Holds(slot, i.before.Ports) {
		return
	}
	i.before.Counters(slot, &before)
	if before.Known == 0 {
		return
	}
	trafficInterval := i.between(before.At, after.At)
	s.waitInterval = i.between(before.WaitAt, after.WaitAt)
	if trafficInterval == 0 && s.waitInterval == 0 && after.Totals == before.Totals {
		*s = sample{} // A slow node's reading may stand in two sweeps, and is no news in the second.
		return
	}
	s.interval = cmp.Or(trafficInterval, s.waitInterval, i.between(0, 0))
	then, now := i.before.Ports.At(slot), i.sweep.Ports.At(slot)
	s.link = now.Link
	if then.Link == now.Link && then.Flaps == now.Flaps {
		s.steadyLink = now.Link
	}
	s.tick, s.waitRise = after.Tick, after.Totals[mad.XmitWait]-min(after.Totals[mad.XmitWait], before.Totals[mad.XmitWait])
	// Where every timed counter is lost, the cause is an uncertain time.
	s.waitWasFull = before.Known.Has(mad.XmitWait) && (before.Saturated|after.Saturated).Has(mad.XmitWait) ||
		after.Lost.Has(mad.XmitWait) && after.Lost&snapshot.Timed != snapshot.Timed
	// A timed counter's delta is set against the interval, so it must span both
	// readings and have lost nothing. An error's may reach further back, so that
	// no error goes uncounted.
	continued := read & (before.Known | ^snapshot.Timed) &^ (before.Saturated & snapshot.Timed)
	if trafficInterval == 0 {
		continued &^= mad.TrafficCounters
	}
	if s.waitInterval == 0 {
		continued &^= 1 << mad.XmitWait
	}
	for c := range continued.All() {
		if after.Totals[c] < before.Totals[c] {
			continued &^= 1 << c
		} else {
			s.deltas[c] = after.Totals[c] - before.Totals[c]
		}
	}
	s.hasDelta = continued & s.valid &^ (after.Lost & snapshot.Timed)
}

// between returns the time from a reading of the sweep before to one of this
// sweep, or 0 if the two are the same reading. Each sweep rounds its own times.
func (i image) between(before, after time.Duration) time.Duration {
	if interval := i.sweep.Start.Sub(i.before.Start) + after - before; interval > 2*snapshot.TimeResolution {
		return interval
	}
	return 0
}
