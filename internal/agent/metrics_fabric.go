package agent

import (
	"time"

	"github.com/performancecopilot/speed/v4"

	"pmdaib/internal/collector"
)

// fabricMetric returns the row for a metric that has one value a fabric.
func fabricMetric(leaf string, item uint32, k kind, help string, get func(*fetch, *collector.Collector) value) metric {
	return metric{
		name: "fabric." + leaf, id: metricID{fabricSummaryCluster, item}, kind: k, inDom: fabricInDom, help: help,
		arm: awaitFabrics,
		emit: func(f *fetch) {
			selection := f.selection(fabricInDom)
			for _, swept := range f.agent.fabrics() {
				if selection.Has(swept.instance) {
					f.add(swept.instance, get(f, swept.Collector))
				}
			}
		},
	}
}

func awaitFabrics(f *fetch) { f.agent.awaitCollectors(f.ctx) }

func (f *fetch) totalsOf(c *collector.Collector) *collector.Totals {
	if f.totals[c] == nil {
		if f.totals == nil {
			f.totals = map[*collector.Collector]*collector.Totals{}
		}
		f.totals[c] = new(c.Totals())
	}
	return f.totals[c]
}

func fabricSummaryMetrics() []metric {
	type totals = collector.Totals
	total := func(leaf string, item uint32, help string, get func(*totals) uint32) metric {
		return fabricMetric(leaf, item, gaugeKind, help, func(f *fetch, c *collector.Collector) value {
			if !c.InTouch() {
				return noValue
			}
			return number(get(f.totalsOf(c)))
		})
	}
	manager := func(leaf string, item uint32, k kind, help string, get func(collector.Manager) value) metric {
		return fabricMetric("sm."+leaf, item, k, help, func(_ *fetch, c *collector.Collector) value { return get(c.Manager()).when(c.InTouch()) })
	}
	sweep := func(leaf string, item uint32, help string, get func(collector.Sweep) time.Duration) metric {
		return fabricMetric("sweep."+leaf, item, secondsKind, help, func(_ *fetch, c *collector.Collector) value {
			return fraction(get(c.LastSweep()).Seconds()).when(c.LastSweep().Count > 0)
		})
	}
	return []metric{
		total("nodes", 0, "Nodes that the last discovery found\nLike the other totals, this covers the collector's own share, less the nodes that the config leaves out.",
			func(t *totals) uint32 { return t.Switches + t.Hosts + t.Routers + t.AggregationNodes }),
		total("switches", 1, "Switches that the last discovery found", func(t *totals) uint32 { return t.Switches }),
		total("hosts", 2, "Host adapters that the last discovery found\nThe aggregation nodes inside switches are not among them.", func(t *totals) uint32 { return t.Hosts }),
		total("routers", 3, "Routers that the last discovery found", func(t *totals) uint32 { return t.Routers }),
		total("links", 4, "Links that are up", func(t *totals) uint32 { return t.Links }),
		total("links_down", 5, "Links that are down, of those in the baseline or seen since\nAccepting a new baseline brings it back to 0.", func(t *totals) uint32 { return t.LinksDown }),
		total("links_degraded", 6, "Links that are narrower or slower than both of their ends have enabled", func(t *totals) uint32 { return t.LinksDegraded }),
		total("silent", 7, "Nodes that do not answer although their link is not known to be down", func(t *totals) uint32 { return t.SilentNodes }),
		total("saturated", 8, "Ports with a standard counter stuck at its maximum", func(t *totals) uint32 { return t.SaturatedPorts }),
		fabricMetric("reachable", 9, flagKind, "1 if the local port is up and the last discovery succeeded",
			func(_ *fetch, c *collector.Collector) value { return flag(c.InTouch()) }),

		manager("lid", 10, discrete(speed.Uint32Type), "LID of the master subnet manager", func(m collector.Manager) value { return assignedLID(m.LID) }),
		manager("guid", 11, textKind, "GUID of the master subnet manager's port", func(m collector.Manager) value { return text(m.GUID.String()).when(m.Known) }),
		manager("name", 12, textKind, "Name of the master subnet manager's node", func(m collector.Manager) value { return text(m.Name).when(m.Known) }),
		manager("changes", 13, countKind, "Times that another port has become the master subnet manager", func(m collector.Manager) value { return number(m.Changes) }),

		fabricMetric("sweep.count", 20, countKind, "Complete sweeps of the fabric's counters",
			func(_ *fetch, c *collector.Collector) value { return number(c.LastSweep().Count) }),
		sweep("duration", 21, "Time that the newest complete sweep took\nOne that is timed for a client's next fetch is stretched a little on purpose.",
			func(s collector.Sweep) time.Duration { return s.End.Sub(s.Start) }),
		sweep("age", 22, "Time since the newest complete sweep ended", func(s collector.Sweep) time.Duration { return time.Since(s.End) }),
		fabricMetric("sweep.interval", 23, secondsKind, "Time between background sweeps, from the sweep setting",
			func(f *fetch, _ *collector.Collector) value {
				return fraction(f.agent.monitor.Config().Sweep.Seconds())
			}),

		fabricMetric("discovery.count", 30, countKind, "Discoveries, whole or local", func(_ *fetch, c *collector.Collector) value {
			count, _ := c.Discoveries()
			return number(count)
		}),
		fabricMetric("discovery.duration", 31, secondsKind, "Time that the last discovery took", func(_ *fetch, c *collector.Collector) value {
			count, took := c.Discoveries()
			return fraction(took.Seconds()).when(count > 0)
		}),
		fabricMetric("discovery.age", 32, secondsKind, "Time since the last discovery", func(_ *fetch, c *collector.Collector) value {
			topology, at := c.Topology()
			return fraction(time.Since(at).Seconds()).when(topology != nil)
		}),
		fabricMetric("discovery.gaps", 33, gaugeKind, "Places beyond which the last discovery could not see", func(_ *fetch, c *collector.Collector) value {
			if topology, _ := c.Topology(); topology != nil {
				return number(len(topology.Gaps))
			}
			return noValue
		}),
	}
}
