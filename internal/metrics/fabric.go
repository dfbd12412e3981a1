package metrics

import (
	"time"

	"github.com/performancecopilot/speed/v4"

	"pmdaib/internal/analysis"
	"pmdaib/internal/snapshot"
)

// fabricMetric returns the row for a metric that has one value a fabric.
func fabricMetric(leaf string, item uint32, k kind, help string, get func(*fabricView) value) metric {
	return metric{
		name: "fabric." + leaf, id: metricID{fabricSummaryCluster, item}, kind: k, inDom: fabricInDom, help: help,
		arm: awaitFabrics,
		emit: func(f *fetch) {
			selection := f.selection(fabricInDom)
			for _, swept := range f.fabrics() {
				if selection.Has(swept.instance) {
					f.add(swept.instance, get(swept))
				}
			}
		},
	}
}

// awaitFabrics has any wait for the first sweeps come before the reading.
func awaitFabrics(f *fetch) { f.fabrics() }

func fabricSummaryMetrics() []metric {
	type totals = analysis.Census
	total := func(leaf string, item uint32, help string, get func(*totals) uint32) metric {
		m := fabricMetric(leaf, item, gaugeKind, help, func(f *fabricView) value { return number(get(f.census)).when(f.Reachable) })
		m.arm = func(f *fetch) {
			for _, swept := range f.fabrics() {
				if swept.census == nil {
					swept.census = new(analysis.Count(swept.Fabric))
				}
			}
		}
		return m
	}
	manager := func(leaf string, item uint32, k kind, help string, get func(snapshot.Manager) value) metric {
		return fabricMetric("sm."+leaf, item, k, help, func(f *fabricView) value { return get(f.Manager).when(f.Reachable) })
	}
	sweep := func(leaf string, item uint32, help string, get func(*snapshot.Sweep) time.Duration) metric {
		return fabricMetric("sweep."+leaf, item, secondsKind, help, func(f *fabricView) value {
			if f.LastSweep() == nil {
				return noValue
			}
			return fraction(get(f.LastSweep()).Seconds())
		})
	}
	return []metric{
		total("nodes", 0, "Nodes that the last discovery found\nLike the other totals, this covers the collector's own share, less the nodes that the config leaves out.",
			(*totals).Nodes),
		total("switches", 1, "Switches that the last discovery found", func(t *totals) uint32 { return t.Switches }),
		total("hosts", 2, "Host adapters that the last discovery found\nThe aggregation nodes inside switches are not among them.", func(t *totals) uint32 { return t.Hosts }),
		total("routers", 3, "Routers that the last discovery found", func(t *totals) uint32 { return t.Routers }),
		total("links", 4, "Links that are up", func(t *totals) uint32 { return t.Links }),
		total("links_down", 5, "Links that are down, of those in the baseline or seen since\nAccepting a new baseline brings it back to 0.", func(t *totals) uint32 { return t.LinksDown }),
		total("links_degraded", 6, "Links that are narrower or slower than both of their ends have enabled", func(t *totals) uint32 { return t.LinksDegraded }),
		total("silent", 7, "Nodes that do not answer although their link is not known to be down", func(t *totals) uint32 { return t.SilentNodes }),
		total("saturated", 8, "Ports with a counter stuck at its maximum\nLane and FEC counters count once they have been read.", func(t *totals) uint32 { return t.SaturatedPorts }),
		fabricMetric("reachable", 9, flagKind, "1 if the local port is up and the last discovery succeeded",
			func(f *fabricView) value { return flag(f.Reachable) }),

		manager("lid", 10, discrete(speed.Uint32Type), "LID of the master subnet manager", func(m snapshot.Manager) value { return assignedLID(m.LID) }),
		manager("guid", 11, textKind, "GUID of the master subnet manager's port", func(m snapshot.Manager) value { return text(m.GUID.String()).when(m.Known) }),
		manager("name", 12, textKind, "Name of the master subnet manager's node", func(m snapshot.Manager) value { return text(m.Name).when(m.Known) }),
		manager("changes", 13, countKind, "Times that another port has become the master subnet manager", func(m snapshot.Manager) value { return number(m.Changes) }),

		fabricMetric("sweep.count", 20, countKind, "Complete sweeps of the fabric's counters", func(f *fabricView) value {
			if f.LastSweep() == nil {
				return number(0)
			}
			return number(f.LastSweep().Count)
		}),
		sweep("duration", 21, "Time that the newest complete sweep took", func(s *snapshot.Sweep) time.Duration { return s.Duration }),
		sweep("age", 22, "Time since the newest complete sweep ended", func(s *snapshot.Sweep) time.Duration { return time.Since(s.Start) - s.Duration }),
		fabricMetric("sweep.interval", 23, secondsKind, "Time between sweeps, from the sweep setting",
			func(f *fabricView) value { return fraction(f.Config.Sweep.Seconds()) }),
		fabricMetric("sweep.delay", 24, secondsKind, "Age of the traffic that is served from the sweeps\n"+
			"A fetch of more ports than sweep.spot_limit gets traffic and out.wait as they stood this long ago, and errors as the newest sweep found them.",
			func(f *fabricView) value { return fraction(f.Delay.Seconds()) }),
		fabricMetric("sweep.spot_limit", 25, gaugeKind, "Most ports that a fetch has read on the spot\nIt is 2048, or 8 on a fabric whose round trips are too long for that.",
			func(f *fabricView) value { return number(f.SpotLimit) }),

		fabricMetric("discovery.count", 30, countKind, "Discoveries, whole or local", func(f *fabricView) value { return number(f.Discovery.Count) }),
		fabricMetric("discovery.duration", 31, secondsKind, "Time that the last discovery took",
			func(f *fabricView) value { return fraction(f.Discovery.Duration.Seconds()).when(f.Discovery.Count > 0) }),
		fabricMetric("discovery.age", 32, secondsKind, "Time since the last discovery",
			func(f *fabricView) value {
				return fraction(time.Since(f.Discovery.At).Seconds()).when(f.Discovery.Topology != nil)
			}),
		fabricMetric("discovery.gaps", 33, gaugeKind, "Places beyond which the last discovery could not see", func(f *fabricView) value {
			if f.Discovery.Topology == nil {
				return noValue
			}
			return number(len(f.Discovery.Topology.Gaps))
		}),
	}
}
