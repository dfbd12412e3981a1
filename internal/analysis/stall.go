package analysis

import (
	"time"

	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// timingSlack is how far above 1 the timing of two readings may put a share.
const timingSlack = 1.05

// StallShare returns the share of a time, from 0 to 1, for which a port that
// counted so many ticks of XmitWait was kept from sending. There is none if the
// tick or the link is unknown, or if the count shows the tick to be wrong.
func StallShare(waits uint64, elapsed time.Duration, tick mad.Tick, link mad.Link) (share float64, known bool) {
	most := tick.PerSecond(link) * elapsed.Seconds()
	if most <= 0 || float64(waits) > timingSlack*most {
		return 0, false
	}
	return min(float64(waits)/most, 1), true
}

// LeastStallShare is what StallShare would be with the shortest tick that there can be. It is 0 for an unknown link.
func LeastStallShare(waits uint64, elapsed time.Duration, link mad.Link) float64 {
	return shareOfLink(float64(waits)*mad.ShortestTickBytes, elapsed, link)
}

func shareOfLink(bytes float64, elapsed time.Duration, link mad.Link) float64 {
	if most := link.BytesPerSecond() * elapsed.Seconds(); most > 0 {
		return min(bytes/most, 1)
	}
	return 0
}

// Activity is how a port spent the time between two sweeps, in shares from 0 to 1.
type Activity struct {
	// Sending and Receiving are of the link's capacity. They are set if HasTraffic is.
	Sending, Receiving float64
	// Stall is the time with data to send and no credit. It is set if HasStall is.
	Stall                float64
	HasTraffic, HasStall bool
	// LeastStall and MostStall are what Stall would be with the shortest and with the
	// longest tick that there can be. They are set only if the tick is unknown.
	LeastStall, MostStall float64
	// Overrun says that the port waited too much to be measured: its 32-bit
	// XmitWait filled, or it counted more than its tick allows.
	Overrun bool
	// Stuck says that XmitWait was full throughout, and so shows nothing.
	Stuck bool
}

// ActivityOf returns that of the port in a slot of the later sweep.
func ActivityOf(before, after *snapshot.Sweep, slot int32) Activity {
	var s sample
	image{before, after}.sample(slot, &s)
	return s.activity()
}

func (s *sample) activity() (a Activity) {
	if !s.steadyLink.Known() || s.cleared {
		return a
	}
	sent, knowsSent := s.perSecond(mad.XmitData)
	received, knowsReceived := s.perSecond(mad.RcvData)
	if capacity := s.steadyLink.BytesPerSecond(); knowsSent && knowsReceived {
		a.Sending, a.Receiving, a.HasTraffic = min(sent/capacity, 1), min(received/capacity, 1), true
	}
	if s.hasDelta.Has(mad.XmitWait) {
		a.Stall, a.HasStall = StallShare(s.deltas[mad.XmitWait], s.waitInterval, s.tick, s.steadyLink)
		a.Overrun = !a.HasStall && s.tick.Known()
		if waits := s.deltas[mad.XmitWait]; !s.tick.Known() {
			a.LeastStall = LeastStallShare(waits, s.waitInterval, s.steadyLink)
			a.MostStall = shareOfLink(float64(waits)*float64(mad.LongestTick.Bytes(s.steadyLink)), s.waitInterval, s.steadyLink)
		}
		return a
	}
	// A counter that has crept up to its limit has risen by little.
	a.Overrun = s.waitRise > mad.PortCounters.Fields[mad.XmitWait].Max()/2 && s.waitWasFull
	a.Stuck = s.saturated.Has(mad.XmitWait) && s.waitRise == 0
	return a
}
