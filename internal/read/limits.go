package read

import (
	"math"
	"time"

	"go.uber.org/zap"

	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// A fetch of a few fabric ports is read on the spot, and a larger one is served
// from the sweeps at a fixed delay. This file sets the two figures.
const (
	maxOnTheSpot = 2048
	// On a fabric whose quickest round trip is over slowFabric, that many ports
	// would take most of a second. The limit is then maxOnTheSpotIfSlow, until
	// the round trip is under half of that.
	slowFabric         = 8 * time.Millisecond
	maxOnTheSpotIfSlow = 8
	// pauseLength is a little more than the interval of the slowest usual client.
	pauseLength = 65 * time.Second
)

// delayFor returns a delay at which every port has a later reading, given that
// a sweep takes at most half of its interval.
func delayFor(interval time.Duration) time.Duration { return interval * 3 / 2 }

func (c *Collector) setDelay(delay time.Duration) {
	s := &c.sweeper
	if len(s.complete) >= 2 && delay != s.delay {
		c.pause(snapshot.Timed, s.spotLimit, math.MaxInt, max(pauseLength, delay-s.delay))
	}
	s.delay = delay
}

func (c *Collector) pause(counters mad.CounterSet, above, upTo int, length time.Duration) {
	pause := &c.sweeper.pause
	if time.Now().Before(pause.Until) {
		counters, above, upTo = counters|pause.Counters, min(above, pause.Above), max(upTo, pause.UpTo)
	}
	*pause = snapshot.Pause{Until: time.Now().Add(max(length, time.Until(pause.Until))), Counters: counters, Above: above, UpTo: upTo}
}

// adaptToPace lengthens the delay if two sweeps in a row were too slow
// for the interval, and lowers the limit of ports if the fabric itself is slow.
func (c *Collector) adaptToPace() {
	s := &c.sweeper
	interval := max(c.config.Sweep, 2*min(s.busy[0], s.busy[1]))
	if needed := delayFor(interval); needed > s.delay {
		c.setDelay(needed + needed/4) // A change costs the clients a pause, so it leaves room.
		c.log.Warn("sweeps take over half of their interval, so traffic is served later", zap.Duration("delay", s.delay))
	}

	quickest := never
	for _, n := range c.sweepOrder {
		if roundTrip := n.roundTrip(); roundTrip != 0 && n.state != silent {
			quickest = min(quickest, roundTrip)
		}
	}
	switch {
	case quickest <= slowFabric/2:
		s.spotLimit = maxOnTheSpot
	case quickest > slowFabric && quickest != never && s.spotLimit == maxOnTheSpot:
		s.spotLimit = maxOnTheSpotIfSlow
		c.log.Warn("the fabric is too slow to be read during a fetch, so fetches are served from the sweeps", zap.Duration("round_trip", quickest))
	}
}

// pauseIfWayChanges finds the fetches that one snapshot has read on the
// spot and the next serves from the sweeps, or the other way round.
func (c *Collector) pauseIfWayChanges(last, next *snapshot.Fabric) {
	if len(last.Sweeps) == 0 {
		return
	}
	length := max(pauseLength, next.Delay)
	if last.SpotLimit != next.SpotLimit {
		c.pause(mad.AllCounters, maxOnTheSpotIfSlow, maxOnTheSpot, length)
	}
	if before, now := len(last.Ports.Listed), len(next.Ports.Listed); (before > next.SpotLimit) != (now > next.SpotLimit) && now > 0 {
		c.pause(mad.AllCounters, min(now-1, next.SpotLimit), max(now, before), length)
	}
}
