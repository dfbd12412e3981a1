package metrics

import (
	"fmt"
	"strings"

	"github.com/performancecopilot/speed/v4"

	"pmdaib/internal/analysis"
	"pmdaib/internal/text/safetext"
	"pmdaib/pmda"
)

// portGroup is an instance of the group domain.
type portGroup struct {
	instance    int32
	name, group string
	fabric      *fabricView
}

func (v *View) groups() []portGroup {
	var groups []portGroup
	for _, swept := range v.fabrics() {
		for _, group := range analysis.GroupNames(swept.Fabric) {
			name := swept.name + "/" + strings.ReplaceAll(safetext.Label(group), " ", "_")
			if instance, ok := v.groupNumbers.Number(name); ok {
				groups = append(groups, portGroup{instance, name, group, swept})
			}
		}
	}
	if len(groups) > 0 {
		v.groupNumbers.Save()
	}
	return groups
}

// groupDomain has an instance for each group or, given buckets, for each of those in each group.
type groupDomain struct {
	serial  inDomSerial
	buckets []string
}

func (d groupDomain) each(v *View, visit func(instance int32, g portGroup, bucket int)) {
	for _, g := range v.groups() {
		if d.buckets == nil {
			visit(g.instance, g, 0)
		}
		for bucket := range d.buckets {
			visit(g.instance<<4|int32(bucket), g, bucket)
		}
	}
}

func (d groupDomain) describe(help string) instanceDomain {
	return instanceDomain{
		serial: d.serial, help: help,
		list: func(v *View, list *pmda.InstanceList) {
			d.each(v, func(instance int32, g portGroup, bucket int) {
				if d.buckets != nil {
					g.name += "/" + d.buckets[bucket]
				}
				list.Add(instance, g.name)
			})
		},
		labels: func(v *View, labels *pmda.Labels) {
			d.each(v, func(instance int32, g portGroup, bucket int) {
				labels.Begin(instance)
				labels.Add("fabric", g.fabric.name)
				labels.Add("group", g.group)
				if d.buckets != nil {
					labels.Add("bucket", d.buckets[bucket])
				}
			})
		},
	}
}

func (d groupDomain) metric(leaf string, item uint32, k kind, help string, get func(stats *analysis.Statistics, bucket int) value) metric {
	return metric{
		name: "fabric.group." + leaf, id: metricID{fabricGroupCluster, item}, kind: k, inDom: d.serial, help: help, arm: armGroups,
		emit: func(f *fetch) {
			selection := f.selection(d.serial)
			d.each(f.View, func(instance int32, g portGroup, bucket int) {
				if scored := g.fabric.scored; scored.groups[g.group] != nil && selection.Has(instance) {
					f.add(instance, get(scored.groups[g.group], bucket))
				}
			})
		},
	}
}

func armGroups(f *fetch) {
	f.eachImage(func(swept *fabricView) {
		scored := swept.scored
		if scored.groups != nil {
			return
		}
		scored.groups = map[string]*analysis.Statistics{}
		for _, name := range analysis.GroupNames(swept.Fabric) {
			if selection, err := scored.image.Group(name); err == nil && f.ctx.Err() == nil {
				scored.groups[name], _ = scored.image.Statistics(selection) // It fails only without scores.
			}
		}
	})
}

var (
	wholeGroups        = groupDomain{serial: groupInDom}
	utilisationBuckets = groupDomain{utilisationBucketInDom, []string{"0-10", "10-20", "20-30", "30-40", "40-50", "50-60", "60-70", "70-80", "80-90", "90-100"}}
	scoreBuckets       = groupDomain{scoreBucketInDom, []string{"0-25", "25-50", "50-75", "75-100", "over"}}
)

func groupDomains() []instanceDomain {
	return []instanceDomain{
		wholeGroups.describe("Groups of ports\nEach is named FABRIC/GROUP. All, HFIs and SWs always exist, and the config adds others."),
		utilisationBuckets.describe("Ranges of utilisation in each group\nEach is named FABRIC/GROUP/FROM-TO, in percent of the link's capacity."),
		scoreBuckets.describe("Ranges of score in each group\nEach is named FABRIC/GROUP/FROM-TO, in percent of the threshold. The last, named over, is at or over the threshold."),
	}
}

// worst returns the higher of a measure among a group's internal and external ports.
func worst(stats *analysis.Statistics, m analysis.Measure) value {
	internal, _ := stats.Internal.Worst.Value(m)
	if external, known := stats.External.Worst.Value(m); known && external >= internal {
		return measure(&stats.External.Worst, m)
	}
	return measure(&stats.Internal.Worst, m)
}

func groupMetrics() []metric {
	row := func(leaf string, item uint32, k kind, help string, get func(*analysis.Statistics) value) metric {
		return wholeGroups.metric(leaf, item, k, help, func(s *analysis.Statistics, _ int) value { return get(s) })
	}
	metrics := []metric{
		row("internal.ports", 0, gaugeKind, "Ports of the group that are up and whose peer is in the group too",
			func(s *analysis.Statistics) value { return number(s.Internal.Ports) }),
		row("external.ports", 1, gaugeKind, "Ports of the group that are up and whose peer is not in the group",
			func(s *analysis.Statistics) value { return number(s.External.Ports) }),
		row("unanswered", 2, gaugeKind, "Ports of the group that are up and gave no traffic in the newest sweep\nEither they did not answer, or a counter was full. The rates lack those whose far end did not make up for it.",
			func(s *analysis.Statistics) value { return number(s.Within.Unanswered + s.Sent.Unanswered) }),
		row("utilisation.max", 3, percentKind, "Percentage of its capacity that the group's busiest link used, in either direction",
			func(s *analysis.Statistics) value { return worst(s, analysis.Utilisation) }),
		utilisationBuckets.metric("utilisation.ports", 4, gaugeKind, "Ports of the group, by the share of their link that they used to send",
			func(s *analysis.Statistics, bucket int) value {
				return number(s.Within.Buckets[bucket] + s.Sent.Buckets[bucket]).when(s.Within.Data.Ports+s.Sent.Data.Ports > 0)
			}),
		row("discards.max", 5, percentKind, "Highest percentage of its packets that either end of one of the group's links discarded",
			func(s *analysis.Statistics) value { return worst(s, analysis.Discards) }),
		row("congestion.untimed", 6, gaugeKind, "Ports of the group whose congestion score is only a lower bound\n"+
			"They have waited, and their tick is unknown. While there are any, congestion.max and congestion.over may be too low. "+
			"Those below the threshold are not in congestion.ports.",
			func(s *analysis.Statistics) value { return number(s.Internal.Untimed + s.External.Untimed) }),
	}

	perSecond := func(unit speed.MetricUnit) kind { return instant(speed.Uint64Type, unit.Time(speed.SecondUnit, -1)) }
	for n, flow := range []struct {
		leaf, what string
		of         func(*analysis.Statistics) *analysis.Traffic
	}{
		{"internal", "sent to each other", func(s *analysis.Statistics) *analysis.Traffic { return &s.Within }},
		{"out", "sent out of the group", func(s *analysis.Statistics) *analysis.Traffic { return &s.Sent }},
		{"in", "received from outside the group", func(s *analysis.Statistics) *analysis.Traffic { return &s.Received }},
	} {
		item := 10 + 2*uint32(n)
		metrics = append(metrics,
			row(flow.leaf+".byte_rate", item, perSecond(speed.ByteUnit),
				"Data that the group's ports "+flow.what+"\nIt covers the newest sweep, with each port rounded to a million bytes a second.",
				func(s *analysis.Statistics) value {
					return number(flow.of(s).Data.Total * 1e6).when(flow.of(s).Data.Ports > 0)
				}),
			row(flow.leaf+".packet_rate", item+1, perSecond(speed.OneUnit),
				"Packets that the group's ports "+flow.what+"\nIt covers the newest sweep, with each port rounded to a thousand a second.",
				func(s *analysis.Statistics) value {
					return number(flow.of(s).Packets.Total * 1e3).when(flow.of(s).Packets.Ports > 0)
				}),
		)
	}

	const worseEnd = "\nA link that leaves the group counts with its worse end."
	for n, category := range categories {
		m, item := analysis.Measure(n), 20+3*uint32(n)
		ports := func(s *analysis.Statistics, bucket int) value {
			return number(s.Internal.Buckets[m][bucket] + s.External.Buckets[m][bucket]).when(worst(s, m).ok)
		}
		metrics = append(metrics,
			row(category.name+".max", item, scoreKind, "Highest "+category.name+" score among the group's ports"+worseEnd,
				func(s *analysis.Statistics) value { return worst(s, m) }),
			row(category.name+".over", item+1, gaugeKind,
				fmt.Sprintf("Ports of the group whose %s score is %d or more%s", category.name, m.Threshold(), worseEnd),
				func(s *analysis.Statistics) value { return ports(s, analysis.CategoryBuckets-1) }),
			scoreBuckets.metric(category.name+".ports", item+2, gaugeKind, "Ports of the group, by their "+category.name+" score"+worseEnd, ports),
		)
	}
	return metrics
}
