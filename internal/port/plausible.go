package port

import "pmdaib/mad"

// fastestLink bounds the traffic of a link whose rate is unknown.
var fastestLink = mad.Link{Width: mad.Width12x, Speed: mad.XDR}

// plausible reports whether a reading follows from the last one so well that it
// can be believed without asking who gave it. A first reading, a fall, a jump
// beyond the link's rate and a new error all call for that question.
func (c *Counters) plausible(r *reading, from sources, link mad.Link) bool {
	if c.narrowAt.received == 0 && r.narrowAt.received != 0 || c.wideAt.received == 0 && r.wideAt.received != 0 {
		return false
	}
	if !link.Known() {
		link = fastestLink
	}
	// Packets are longer than one data unit, so one bound serves both.
	const margin = 1.1
	unitsPerNanosecond := link.BytesPerSecond() / mad.DataUnit * margin / 1e9
	steps := func(before, now uint64, counter mad.Counter, elapsed instant) bool {
		switch {
		case now <= before || mad.ErrorCounters.Has(counter):
			return now == before
		case counter == mad.XmitWait:
			return true
		default:
			return float64(now-before) <= unitsPerNanosecond*float64(elapsed)
		}
	}
	if r.narrowAt.startsAfter(c.narrowAt) && !r.narrowUnchanged {
		for counter := range from.narrow.All() {
			before, now := c.narrow(counter), uint64(r.narrow[counter])
			// A 32-bit traffic counter can reach any value within seconds, so the rate bounds nothing.
			if !steps(before, now, counter, r.narrowAt.received-c.narrowAt.sent) || mad.TrafficCounters.Has(counter) && now != before {
				return false
			}
		}
	}
	if r.wideAt.startsAfter(c.wideAt) {
		for counter := range from.wide.All() {
			if now := r.wide[counter]; now < insane && !steps(c.wideRaw[counter], now, counter, r.wideAt.received-c.wideAt.sent) {
				return false
			}
		}
	}
	return true
}

// rateTo returns the bytes a second that a reading of 64-bit counters implies.
func (c *Counters) rateTo(r *reading) (rate float64, ok bool) {
	if c.wideAt.received == 0 || !r.wideAt.follows(c.wideAt) || r.wideAt.received == c.wideAt.received {
		return 0, false
	}
	units := gain(c.wideRaw[mad.XmitData], r.wide[mad.XmitData]) + gain(c.wideRaw[mad.RcvData], r.wide[mad.RcvData])
	return float64(units) * mad.DataUnit * 1e9 / float64(r.wideAt.received-c.wideAt.received), true
}

// surge returns by how many bytes a second a plausible reading exceeds what the
// port has been carrying. Another node's slightly higher counters look like this.
func (c *Counters) surge(r *reading) float64 {
	const jitter, trickle = 1.1, 1e6
	rate, _ := c.rateTo(r)
	return max(0, rate-jitter*float64(c.rate)-trickle)
}
