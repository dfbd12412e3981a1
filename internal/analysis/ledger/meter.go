package ledger

import (
	"slices"
	"time"

	"pmdaib/internal/analysis"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// mostHeld bounds the readings of one port that wait for a list of jobs.
const mostHeld = 16

// usage is what a port has done, or does in a second. All but in and out are in seconds.
type usage [6]float64

const (
	in = iota
	out
	stalled
	judged
	// overrun is the time in which XmitWait filled, and cleared that in which somebody else's clear took some of the traffic.
	overrun
	cleared
)

func (u usage) times(factor float64) usage {
	for i := range u {
		u[i] *= factor
	}
	return u
}

// reading is a port's totals at one time.
type reading struct {
	at                                instant
	in, out                           uint64
	stalled, judged, overrun, cleared float64
	// series changes whenever the rise since the reading before is not known.
	series uint32
}

// since returns what the port did after an earlier reading.
func (r reading) since(earlier reading) (_ usage, known bool) {
	return usage{
		in: float64(r.in - earlier.in), out: float64(r.out - earlier.out), stalled: r.stalled - earlier.stalled,
		judged: r.judged - earlier.judged, overrun: r.overrun - earlier.overrun, cleared: r.cleared - earlier.cleared,
	}, r.series == earlier.series
}

// meter follows one port of a host.
type meter struct {
	atSwitch bool
	series   uint32
	// readings starts with the last whose traffic has been given to jobs.
	readings []reading
	// downAt is when the link was first seen to be down, or never while it is up.
	downAt instant

	// idleRate is of the last interval without a job. lastRate is of the interval
	// before readings[0], if that was steady: no job began or ended in it.
	idleRate, lastRate usage
	steady             bool

	// newest is the rate between the last two readings, of which the first was at
	// newestFrom. That is never if the last sweep gave no rate.
	newest     usage
	newestFrom instant
}

// source is the end of the link that is read. That is the switch's only if the config leaves the host out.
type source struct {
	slot     int32
	atSwitch bool
}

func newMeter() *meter { return &meter{downAt: never, newestFrom: never} }

// read takes in a sweep. before is the one before it, or nil.
func (m *meter) read(from source, before, sweep *snapshot.Sweep) {
	var counters snapshot.Counters
	sweep.Counters(from.slot, &counters)
	switch live := sweep.Ports.At(from.slot).Live(); {
	case live:
		m.downAt = never
	case m.downAt == never:
		m.downAt = instantOf(sweep.Start)
	}
	if from.atSwitch != m.atSwitch || (counters.Lost|counters.Saturated)&mad.DataCounters != 0 {
		m.atSwitch = from.atSwitch
		m.series++
	}
	m.newestFrom = never
	if counters.Valid()&mad.DataCounters != mad.DataCounters {
		return
	}
	next := reading{at: instantOf(sweep.Start.Add(counters.At)), in: counters.Totals[mad.RcvData], out: counters.Totals[mad.XmitData]}
	if from.atSwitch {
		next.in, next.out = next.out, next.in
	}
	if len(m.readings) == 0 {
		next.series = m.series
		m.readings = append(m.readings, next)
		return
	}
	last := m.readings[len(m.readings)-1]
	if next.at <= last.at { // A straggler's reading is repeated.
		return
	}
	if next.in < last.in || next.out < last.out {
		m.series++
	}
	seconds := last.at.secondsTo(next.at)
	next.series, next.stalled, next.judged, next.overrun, next.cleared = m.series, last.stalled, last.judged, last.overrun, last.cleared
	if before != nil && !from.atSwitch {
		switch activity := analysis.ActivityOf(before, sweep, from.slot); {
		case activity.HasStall:
			next.stalled, next.judged = last.stalled+activity.Stall*seconds, last.judged+seconds
		case activity.Overrun:
			next.overrun += seconds
		}
	}
	if counters.DataCleared {
		next.cleared += seconds
	} else if used, known := next.since(last); known {
		m.newest, m.newestFrom = used.times(1/seconds), last.at
	}
	m.hold(next)
}

// hold makes room by joining the two shortest neighbouring intervals, which loses no traffic.
func (m *meter) hold(next reading) {
	if len(m.readings) == mostHeld {
		closest := 1
		for i := 2; i < len(m.readings)-1; i++ {
			if m.readings[i+1].at-m.readings[i-1].at < m.readings[closest+1].at-m.readings[closest-1].at {
				closest = i
			}
		}
		m.readings = slices.Delete(m.readings, closest, closest+1)
	}
	m.readings = append(m.readings, next)
}

// settledTo returns the time up to which the port's traffic should be in the totals. A
// port that has given no reading for longer than patience is waited for no longer.
func (m *meter) settledTo(listedAt instant, patience time.Duration) instant {
	if len(m.readings) > 0 && m.readings[0].at >= listedAt.add(-patience) {
		return min(m.readings[0].at, m.downAt)
	}
	return min(listedAt, m.downAt)
}
