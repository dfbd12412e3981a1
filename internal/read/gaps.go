package read

import (
	"maps"
	"sync"

	"go.uber.org/zap"

	"pmdaib/internal/device/attach"
	"pmdaib/internal/fabric"
	"pmdaib/internal/pace"
	"pmdaib/mad"
)

// An SMP to a node that does not answer holds one of eight places for a second.
// So a discovery does not ask where silence is already known. One goroutine
// tries those cables, one at a time, and has a cable rediscovered once it answers.

// gaps is what is known of the places that discovery cannot see.
type gaps struct {
	wakeProber pace.Signal
	// silent holds the cables behind which nothing answered, by their near ends.
	silent map[fabric.Place]bool
	// hidden is failed once a keyed node has been found that no discovery has seen.
	hidden pace.Backoff
	// askedSA says that the last discovery was to take the SA's tables.
	askedSA bool
}

func (c *Collector) cablesToSkip() map[fabric.Place]fabric.Cause {
	skip := map[fabric.Place]fabric.Cause{}
	for place := range c.discovery.silent {
		skip[place] = fabric.Silent
	}
	for _, port := range c.slots {
		if port != nil && port.far != nil && port.node != nil && port.node.keyed.Failed() && !port.node.local {
			skip[port.far.Place()] = fabric.Avoided
		}
	}
	return skip
}

// noteGaps adds the silence that a discovery has met itself.
func (d *discovery) noteGaps(topology *fabric.Topology, skipped map[fabric.Place]fabric.Cause) {
	for _, gap := range topology.Gaps {
		if _, known := skipped[gap.Port.Place()]; gap.Cause == fabric.Silent && !known {
			d.silent[gap.Port.Place()] = true
		}
	}
	// A link that has been down, or out of sight, may well lead to something that answers now.
	maps.DeleteFunc(d.silent, func(place fabric.Place, _ bool) bool {
		return topology.Port(place) == nil || !topology.Port(place).LinkUp()
	})
	d.wakeProber.Send()
}

// needForSA says how far keyed nodes hide a part of the fabric, which only the
// SA's tables can then show. Those are the SM's heaviest work.
type needForSA uint8

const (
	noNeed needForSA = iota
	// forNextDiscovery is for a switch that has only just seemed keyed. A discovery
	// by SMPs would lose all that lies behind it.
	forNextDiscovery
	// atOnce is for a node that has kept it up for a minute.
	atOnce
)

func (c *Collector) needForSA() (need needForSA) {
	if c.discovery.hidden.Waiting() || c.keys.keyed.Failed() || c.hasPortKeys() {
		return atOnce
	}
	for _, n := range c.nodes {
		switch {
		case n.keyedForLong():
			return atOnce
		case n.keyed.Failed() && n.isSwitch():
			need = forNextDiscovery
		}
	}
	return need
}

// reviewKeys holds the last discovery to what is now known of keys, and has it
// made again if that has changed.
func (c *Collector) reviewKeys() {
	if need, asked := c.needForSA(), c.discovery.askedSA; need == atOnce && !asked || need == noNeed && asked {
		c.rediscoverAll()
	}
	skip := sync.OnceValue(c.cablesToSkip)
	for _, gap := range c.topology.Gaps {
		if gap.Cause == fabric.Avoided && skip()[gap.Port.Place()] == 0 {
			c.suspectAt(gap.Port.Node.GUID, c.heldOff())
		}
	}
}

func (c *Collector) keepProbing() {
	d := &c.discovery
	var rest pace.Backoff
	for c.life.Err() == nil {
		if len(d.silent) == 0 || c.topology == nil {
			rest.Reset()
		} else {
			for _, gap := range c.topology.Gaps {
				c.probeGap(c.uplink, gap)
			}
			rest.Fail(discoveryRetry, min(c.config.Rediscover, lastRetry))
		}
		c.await(c.life, d.wakeProber, rest.Until())
	}
}

// probeGap follows the wait for the last probe, during which the uplink and the topology may have gone.
func (c *Collector) probeGap(uplink *attach.Conn, gap fabric.Gap) {
	d, place, behind := &c.discovery, gap.Port.Place(), c.portAt(gap.Behind)
	known := behind != nil && behind.swept()
	probe := mad.DirectedGet(gap.Port.Node.Route.Then(gap.Port.Number), mad.AttrNodeInfo, 0)
	switch {
	case uplink == nil || c.topology == nil || c.life.Err() != nil:
	case !d.silent[place] || c.topology.Source == fabric.FromSA || known && behind.node.keyed.Failed():
	case c.answers(uplink, probe):
		delete(d.silent, place)
		c.suspectAt(place.Node, c.heldOff())
	case known: // If it still answers counter queries, its next visit finds out about a key.
		behind.node.unconfirm()
	default:
		far, err := c.linkFrom(uplink, linkEnd{gap.Port.LID, gap.Port.Number}, 0)
		query := mad.PMAGet(far.lid, mad.AttrClassPortInfo, 0)
		query.SL = c.levels[far.lid]
		if err == nil && c.answers(uplink, query) {
			c.log.Warn("a node ignores SMPs, so the topology now comes from the SA", zap.Stringer("behind", place), likelyCause(uplink))
			clear(d.silent)
			postpone(&d.hidden, firstKeyTrial, lastKeyTrial)
			c.rediscoverAll()
		}
	}
}
