package agent

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"pmdaib/internal/collector"
	"pmdaib/internal/text/safetext"
	"pmdaib/pmda"
)

// fabricIndex is the ports of all fabrics in order of instance. It is made again
// only when a collector has a new list.
type fabricIndex struct {
	entries []fabricEntry
	from    [][]*collector.Port
}

type fabricEntry struct {
	*collector.Port
	collector *collector.Collector
}

func (a *Agent) awaitCollectors(ctx context.Context) []*collector.Collector {
	collectors := a.monitor.Collectors()
	for _, c := range collectors {
		c.AwaitStart(ctx)
	}
	return collectors
}

// fabricIndex needs the monitor locked, and the collectors not.
func (a *Agent) fabricIndex(ctx context.Context) []fabricEntry {
	collectors := a.awaitCollectors(ctx)
	defer a.lockState()()
	index := &a.fabricPorts
	if slices.EqualFunc(collectors, index.from, func(c *collector.Collector, ports []*collector.Port) bool {
		now := c.Ports()
		return len(now) == len(ports) && (len(now) == 0 || &now[0] == &ports[0])
	}) {
		return index.entries
	}
	*index = fabricIndex{}
	for _, c := range collectors {
		index.from = append(index.from, c.Ports())
		index.entries = slices.Grow(index.entries, len(c.Ports()))
		for _, p := range c.Ports() {
			index.entries = append(index.entries, fabricEntry{p, c})
		}
	}
	// A port that has been moved to another fabric is in both, and present in one.
	// So is every port when a second local port has taken over from one that is down.
	absent := func(e fabricEntry) uint64 { return flag(!e.Present || !e.collector.InTouch()).bits }
	slices.SortStableFunc(index.entries, func(a, b fabricEntry) int {
		return cmp.Or(cmp.Compare(a.Instance, b.Instance), cmp.Compare(absent(a), absent(b)))
	})
	index.entries = slices.CompactFunc(index.entries, func(a, b fabricEntry) bool { return a.Instance == b.Instance })
	return index.entries
}

// eachFabricPort visits the ports with the state locked.
func (a *Agent) eachFabricPort(ctx context.Context, visit func(fabricEntry)) {
	entries := a.fabricIndex(ctx)
	defer a.lockState()()
	for _, entry := range entries {
		visit(entry)
	}
}

func addFabricPortLabels(labels *pmda.Labels, e fabricEntry) {
	guid, _, _ := strings.Cut(e.Name(), ":")
	labels.Add("guid", guid)
	labels.AddInt("port", int64(e.Place.Port))
	labels.Add("node_type", string(e.Node.Role))
	// Names and cables change, and must not start a new series in pmseries.
	labels.AddOptional("node_name", safetext.Label(e.Node.Name))
	if e.Peer != nil {
		labels.AddOptional("peer", e.PeerKey())
		labels.AddOptional("peer_name", safetext.Label(e.Peer.Name))
	}
}

func fabricDomains() []instanceDomain {
	return []instanceDomain{
		{
			serial: fabricPortInDom,
			help:   "Ports of the fabric that are or were linked\nEach is named 0xNODEGUID:PORT, followed by the node's name. It keeps its number for life.",
			list:   listFabricPorts,
			labels: func(ctx context.Context, a *Agent, labels *pmda.Labels) {
				a.eachFabricPort(ctx, func(e fabricEntry) {
					labels.Begin(e.Instance)
					addFabricPortLabels(labels, e)
				})
			},
		},
		{
			serial: fabricLaneInDom,
			help:   "Active lanes of the fabric's ports\nEach is named 0xNODEGUID:PORT/laneN. Only links at FDR or faster have lane counters.",
			list: func(ctx context.Context, a *Agent, list *pmda.InstanceList) {
				a.eachFabricPort(ctx, func(e fabricEntry) {
					key, _, _ := strings.Cut(e.Name(), " ")
					for lane := range countedLanes(e.State) {
						list.Add(laneInstance(e.Instance, lane), laneName(key, lane))
					}
				})
			},
			labels: func(ctx context.Context, a *Agent, labels *pmda.Labels) {
				a.eachFabricPort(ctx, func(e fabricEntry) {
					for lane := range countedLanes(e.State) {
						labels.Begin(laneInstance(e.Instance, lane))
						addFabricPortLabels(labels, e)
						labels.AddInt("lane", int64(lane))
					}
				})
			},
		},
		{
			serial: fabricInDom,
			help:   "Fabrics that the agent sweeps\nThere is one for each fabric line of the config, named for its local port.",
			list: func(_ context.Context, a *Agent, list *pmda.InstanceList) {
				for _, f := range a.fabrics() {
					list.Add(f.instance, f.name)
				}
			},
			labels: func(_ context.Context, a *Agent, labels *pmda.Labels) {
				for _, f := range a.fabrics() {
					labels.Begin(f.instance)
					labels.Add("fabric", f.name)
				}
			},
		},
	}
}

func listFabricPorts(ctx context.Context, a *Agent, list *pmda.InstanceList) {
	entries := a.fabricIndex(ctx)
	wanted, one := list.WantedNumber()
	if name, byName := list.WantedName(); byName {
		if wanted, one = a.fabricPortNumbers.Lookup(name); !one {
			return
		}
	}
	if one {
		i, _ := slices.BinarySearchFunc(entries, wanted, func(e fabricEntry, instance int32) int { return cmp.Compare(e.Instance, instance) })
		entries = entries[i:min(i+1, len(entries))]
	}
	defer a.lockState()()
	for _, e := range entries {
		list.Add(e.Instance, e.Name())
	}
}

// sweptFabric is an instance of the fabric domain.
type sweptFabric struct {
	instance int32
	name     string
	*collector.Collector
}

// fabrics needs the monitor locked.
func (a *Agent) fabrics() []sweptFabric {
	var fabrics []sweptFabric
	for _, c := range a.monitor.Collectors() {
		name := c.Via().String()
		if instance, ok := a.fabricNumbers.Number(name); ok {
			fabrics = append(fabrics, sweptFabric{instance, name, c})
		}
	}
	if len(fabrics) > 0 {
		a.fabricNumbers.Save()
	}
	return fabrics
}
