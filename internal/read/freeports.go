package read

import (
	"cmp"
	"maps"
	"time"

	"pmdaib/internal/fabric"
	"pmdaib/internal/pace"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// Sweeps pass free ports by, so a cable that died before the collector started
// would look like a spare port. Only its LinkDowned counter tells the two apart.
// That is read once for each switch, after the first sweep and one query at a time.
// With a share, that is left to the switch's own collector, which alone knows whether it has seen the link.

// firstSweepPoll is how often the end of the first sweep is looked for.
const firstSweepPoll = 250 * time.Millisecond

// freePorts is what has been read of them.
type freePorts struct {
	wake pace.Signal
	// read holds the switches that are done, and failed the waits of those that gave no answer.
	read   map[mad.GUID]bool
	failed map[mad.GUID]pace.Backoff
	// downed is that of snapshot.Fabric. It is replaced, never changed.
	downed map[fabric.Place]uint64
}

func newFreePorts() freePorts {
	return freePorts{wake: pace.NewSignal(), read: map[mad.GUID]bool{}, failed: map[mad.GUID]pace.Backoff{}}
}

// keepReadingFreePorts has nothing to do where sweeps read every port.
func (c *Collector) keepReadingFreePorts() {
	for again := (time.Time{}); c.life.Err() == nil && !c.options.EveryPort; {
		c.await(c.life, c.freePorts.wake, again)
		switch topology := c.Snapshot().Discovery.Topology; {
		case topology == nil || !c.reachable():
			again = time.Time{}
		case len(c.sweeper.complete) == 0:
			again = time.Now().Add(firstSweepPoll)
		default:
			again = c.readFreePorts(topology)
		}
	}
}

// readFreePorts returns when to try a switch again, or zero. It publishes only
// at its end, or a list of ports would first be a finding about one.
func (c *Collector) readFreePorts(topology *fabric.Topology) (again time.Time) {
	f, downed := &c.freePorts, map[fabric.Place]uint64{}
	for place, count := range f.downed {
		switch port := topology.Port(place); {
		case port == nil || !c.readsFreePortsOf(port.Node):
			delete(f.read, place.Node)
		case isFree(port):
			downed[place] = count
		}
	}
	for _, node := range topology.Nodes {
		if !node.IsSwitch() || f.read[node.GUID] || !c.readsFreePortsOf(node) || !c.canAsk(&node.Ports[0]) {
			continue
		}
		wait := f.failed[node.GUID]
		if !wait.Waiting() {
			counts, err := c.askFreePorts(node)
			if err == nil {
				maps.Copy(downed, counts)
				delete(f.failed, node.GUID)
				f.read[node.GUID] = true
				continue
			}
			postpone(&wait, secondLook, lastKeyTrial) // A switch that wants a key raises a trap at each try.
			f.failed[node.GUID] = wait
		}
		if again.IsZero() || wait.Until().Before(again) {
			again = wait.Until()
		}
	}
	if !maps.Equal(downed, f.downed) {
		f.downed = downed
		c.news.Send()
	}
	return again
}

func isFree(port *fabric.Port) bool { return port.Peer == nil && !port.LinkUp() }

func (c *Collector) readsFreePortsOf(seen *fabric.Node) bool {
	return c.covers(new(c.describeNode(seen)))
}

// canAsk leaves a switch that is out of reach until the discovery that follows its return.
func (c *Collector) canAsk(port0 *fabric.Port) bool {
	n := c.nodes[port0.GUID]
	return c.life.Err() == nil && c.reachable() && port0.LID.Assigned() && n != nil && n.state != silent
}

// askFreePorts returns the counters that are not 0, once the switch's LID has given its GUID.
func (c *Collector) askFreePorts(seen *fabric.Node) (map[fabric.Place]uint64, error) {
	var ports []*fabric.Port
	for i := 1; i < len(seen.Ports); i++ {
		if port := &seen.Ports[i]; isFree(port) && c.portAt(port.Place()) == nil {
			ports = append(ports, port)
		}
	}
	downed := map[fabric.Place]uint64{}
	if len(ports) == 0 {
		return downed, nil
	}
	v := new(visit).begin(c.nodes[seen.Ports[0].GUID], nil, nil)
	v.aim(seen.Ports[0].LID)
	v.wanted = snapshot.PerfData
	if err := v.readCapabilities(); err != nil {
		return nil, err
	}
	for _, port := range ports {
		count, err := v.askLinkDowned(port.Number)
		if err != nil || c.life.Err() != nil {
			return nil, cmp.Or(err, c.life.Err())
		}
		if count > 0 {
			downed[port.Place()] = count
		}
	}
	if err := v.confirm(); err != nil {
		return nil, err
	}
	return downed, nil
}

// askLinkDowned takes the greater of the counter's two forms, as a total does, since a clear may have spared either.
func (v *visit) askLinkDowned(port uint8) (count uint64, _ error) {
	layouts := []*mad.Layout{mad.PortCounters}
	if v.sources().wide.Has(mad.LinkDowned) {
		layouts = append(layouts, mad.PortCountersExtended)
	}
	for _, layout := range layouts {
		reply, err := v.ask(layout.Get(v.lid, port))
		switch {
		case mad.IsRefusal(err): // It keeps no such counter.
		case err != nil:
			return 0, err
		default:
			if downed := layout.Fields[mad.LinkDowned].Get(reply.Data); downed < insane {
				count = max(count, downed)
			}
		}
	}
	return count, nil
}
