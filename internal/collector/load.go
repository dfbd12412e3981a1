package collector

import (
	"time"

	"pmdaib/internal/port"
	"pmdaib/mad"
)

// minLoadInterval keeps the error in a reading's time out of the utilisation.
const minLoadInterval = 500 * time.Millisecond

// load is a port's utilisation between two sweeps.
type load struct {
	at      time.Time
	in, out uint64
	clears  uint32
	link    mad.Link
	valid   bool
	shares  [2]float32
}

func (l *load) update(state *port.Port, since time.Time) {
	counters := &state.Counters
	if counters.Fresh(since)&mad.DataCounters != mad.DataCounters || !state.Link.Known() {
		*l = load{}
		return
	}
	now := load{at: counters.ReadAt(), in: counters.Total(mad.RcvData), out: counters.Total(mad.XmitData), clears: counters.Clears, link: state.Link}
	// A clear loses an unknown amount, and a new rate leaves no one figure to divide by.
	if !l.at.IsZero() && now.clears == l.clears && now.link == l.link {
		elapsed := now.at.Sub(l.at)
		if elapsed < minLoadInterval {
			return
		}
		capacity := now.link.BytesPerSecond() * elapsed.Seconds()
		share := func(bytes uint64) float32 { return float32(min(float64(bytes)/capacity, 1)) }
		now.valid, now.shares = true, [2]float32{share(now.in - l.in), share(now.out - l.out)}
	}
	*l = now
}

// Utilisation returns the share of the link's capacity, from 0 to 1, that was
// used in each direction between the last two sweeps.
func (p *Port) Utilisation() (in, out float32, known bool) {
	return p.load.shares[0], p.load.shares[1], p.load.valid
}
