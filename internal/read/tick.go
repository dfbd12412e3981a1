package read

import (
	"pmdaib/mad"
)

// tickTries bounds the queries for a tick that a node leaves unanswered.
const tickTries = 3

// tickQuery is what has come of asking a node for the tick of its XmitWait.
type tickQuery struct {
	code, tries uint8
}

// tick returns what the node has said, or else what is published of its chip.
// It is unknown while the node may still say otherwise.
func (n *node) tick() mad.Tick {
	if n == nil || n.wantsTick() {
		return mad.Tick{}
	}
	tick := n.familyTick
	if n.tickQuery.code != 0 {
		tick.Code = n.tickQuery.code
	}
	return tick
}

func (n *node) wantsTick() bool {
	if c := n.poller.collector; c != nil && c.options.OneSweep {
		return false
	}
	return n.tickQuery.tries < tickTries && n.knownFamily && n.confirmed() && len(n.ports) > 0 &&
		n.capabilities != nil && n.capabilities.mask.Has(mad.PMAXmitWait)
}

// inFirstSweep holds back the queries for ticks, which are of no use before there are two readings.
func (p *poller) inFirstSweep() bool {
	return p.collector != nil && p.collector.sweeper.running && p.collector.sweeper.count == 0
}

// learnTick asks one port for the whole node, since the tick is the chip's.
func (v *visit) learnTick() {
	n := v.node
	if !n.wantsTick() {
		return
	}
	lid, port := n.lid, max(n.ports[0].Number, 1)
	reply, err := v.begin(n, nil, nil).ask(mad.PMAGet(lid, mad.AttrPortSamplesControl, port))
	n.tickQuery.tries++
	if mad.IsRefusal(err) {
		n.tickQuery.tries = tickTries
	}
	// The mlx5 driver answers with PortCounters, which has 0 in that place.
	if err == nil && n.lid == lid && n.confirmed() {
		n.tickQuery = tickQuery{uint8(mad.SamplesTick.Get(reply.Data)), tickTries}
	}
}
