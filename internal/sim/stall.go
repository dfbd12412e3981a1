package sim

import (
	"cmp"
	"time"

	"pmdaib/mad"
)

// tick returns what the node's chip counts in XmitWait. Where none is published,
// it takes that of the switches of the same age.
func (n *Node) tick() mad.Tick {
	tick, known := mad.FamilyTick(n.deviceID)
	if tick.PerLane || !known {
		return mad.Tick{Code: cmp.Or(tick.Code, 31), PerLane: true}
	}
	return mad.Tick{Code: cmp.Or(tick.Code, 7)}
}

// SetStall makes XmitWait count as on a port that waits for that share of the
// time, at the link's present rate. Nothing else feels it.
func (p *Port) SetStall(share float64) {
	defer p.fabric().lock().Unlock()
	p.setStall(share, p.fabric().now())
}

func (p *Port) setStall(share float64, now time.Duration) {
	p.counters.setRate(standard(mad.XmitWait), share*p.Node.tick().PerSecond(p.link), now)
}
